//! The triggers that copy a table's changes to `NAME_changes`. A row there has the table's name, a kind and the cells.
//!
//! `REPLACE` deletes the rows in its way and fires no trigger for them. So the rows that a new one would collide with are
//! first put in `NAME_suspects`, and those of them that are gone afterwards are logged as replaced.

use itertools::Itertools;
use sqlparser::ast::Statement;
use sqlparser::dialect::SQLiteDialect;
use sqlparser::parser::Parser;

use super::File;
use crate::adapt::Result;
use crate::io::ReadError;
use crate::io::database::sql::quoted;
use crate::io::database::sqlite::{Listed, rowid_among};
use crate::propagate::network::Table;
use crate::value::Name;

/// The kinds of row. An update is its old row and then its new one, and a marker says which message is being applied.
pub const INSERTED: i64 = 1;
pub const DELETED: i64 = 2;
pub const REPLACED: i64 = 3;
pub const OLD: i64 = 4;
pub const NEW: i64 = 5;
pub const MARKER: i64 = 6;

/// The name and the statement of each trigger, or why a table can have none.
pub type Wanted = std::result::Result<Vec<(String, String)>, ReadError>;

/// For each unique index, what a row has to meet to collide with `NEW` in it.
fn collisions(file: &File, table: &Table, columns: &[Name]) -> Result<std::result::Result<Vec<String>, ReadError>> {
    let sql = "SELECT name, partial, (SELECT sql FROM sqlite_schema WHERE name = list.name)
        FROM pragma_index_list(?) AS list WHERE \"unique\" ORDER BY name";
    let new = columns.iter().map(|column| format!("NEW.{0} AS {0}", quoted(column))).join(", ");
    let mut all = Vec::new();
    for (index, is_partial, statement) in file.all::<(String, bool, Option<String>)>(sql, [&table.name])? {
        let parts: Vec<(Option<String>, String)> =
            file.all("SELECT name, coll FROM pragma_index_xinfo(?) WHERE key", [&index])?;
        let parsed = statement.and_then(|sql| Parser::parse_sql(&SQLiteDialect {}, &sql).ok()?.pop());
        let parsed = if let Some(Statement::CreateIndex(index)) = parsed { Some(index) } else { None };
        let tests = parts.iter().enumerate().map(|(place, (column, collation))| {
            let (own, given) = match column {
                Some(column) => (quoted(column), format!("NEW.{}", quoted(column))),
                None => {
                    let expression = &parsed.as_ref()?.columns.get(place)?.column.expr;
                    (format!("({expression})"), format!("(SELECT {expression} FROM (SELECT {new}))"))
                }
            };
            Some(format!("{own} = {given} COLLATE {}", quoted(collation)))
        });
        let condition = is_partial.then(|| Some(format!("({})", parsed.as_ref()?.predicate.as_ref()?)));
        let Some(tests) = tests.chain(condition).collect::<Option<Vec<_>>>() else {
            let cause =
                format!("the unique index `{index}` cannot be read, so what `REPLACE` deletes by it would be missed");
            return Ok(Err(ReadError::at(&file.shown, cause).hint("index a generated column instead")));
        };
        all.push(tests.join(" AND "));
    }
    Ok(Ok(all))
}

pub fn wanted(file: &File, name: &str, table: &Table, listed: &Listed) -> Result<Wanted> {
    let all: Vec<(String,)> = file.all("SELECT name FROM pragma_table_xinfo(?)", [&table.name])?;
    let all = all.into_iter().map(|(column,)| Name::from(column)).collect_vec();
    let (rowid, columns) =
        (rowid_among(&all).filter(|_| listed.has_rowid), table.slots.iter().map(|it| quoted(&it.name)).collect_vec());
    // What tells a row from all others, as the table and as a suspect has it.
    let identity = match rowid {
        Some(rowid) => vec![(rowid.to_owned(), "place".to_owned())],
        None => table.primary_key.iter().map(|place| (columns[*place].clone(), format!("c{place}"))).collect(),
    };
    let mut collisions = match collisions(file, table, &all)? {
        Ok(_) if identity.is_empty() => {
            return Ok(Err(ReadError::at(&file.shown, "the table has no primary key, and hides its rowid")));
        }
        Ok(collisions) => collisions,
        Err(error) => return Ok(Err(error)),
    };
    collisions.extend(rowid.map(|rowid| format!("{rowid} = NEW.{rowid}")));

    let (on, label) = (&table.quoted, format!("'{}'", table.name.replace('\'', "''")));
    let (changes, suspects) = (format!("{name}_changes"), format!("{name}_suspects"));
    let cells = (0..columns.len()).map(|place| format!("c{place}")).join(", ");
    let log = |kind: i64, row: &str| {
        let values = columns.iter().map(|column| format!("{row}.{column}")).join(", ");
        format!("INSERT INTO {changes} (tab, kind, {cells}) VALUES ({label}, {kind}, {values});")
    };
    let is = |row: &str| identity.iter().map(|(own, kept)| format!("{row}.{own} = {suspects}.{kept}")).join(" AND ");
    let colliding = |unless: &str| {
        let list = format!("{label}, {}, {}", rowid.unwrap_or("NULL"), columns.join(", "));
        collisions.iter().map(|test| format!("SELECT {list} FROM {on} WHERE {test}{unless}")).join(" UNION ")
    };
    let acquit = |test: &str| format!("DELETE FROM {suspects} WHERE tab = {label} AND {test};");
    let suspect = |rows: &str| format!("{} INSERT INTO {suspects} (tab, place, {cells}) {rows};", acquit("1"));
    let is_gone = format!("({} OR NOT EXISTS (SELECT 1 FROM {on} AS present WHERE {}))", is("NEW"), is("present"));
    let convict = format!(
        "INSERT INTO {changes} (tab, kind, {cells}) SELECT tab, {REPLACED}, {cells} FROM {suspects} WHERE tab = {label} AND {is_gone}; {}",
        acquit(&is_gone)
    );
    let others = colliding(&format!(
        " AND NOT ({})",
        identity.iter().map(|(own, _)| format!("{own} = OLD.{own}")).join(" AND ")
    ));
    let triggers = [
        ("BEFORE INSERT", String::new(), suspect(&colliding(""))),
        ("BEFORE UPDATE", format!(" WHEN EXISTS ({others})"), suspect(&others)),
        ("AFTER INSERT", String::new(), format!("{convict} {}", log(INSERTED, "NEW"))),
        (
            "AFTER UPDATE",
            String::new(),
            format!("{} {convict} {} {}", acquit(&is("OLD")), log(OLD, "OLD"), log(NEW, "NEW")),
        ),
        ("AFTER DELETE", String::new(), format!("{} {}", acquit(&is("OLD")), log(DELETED, "OLD"))),
    ];
    let statements = triggers.into_iter().map(|(event, when, body)| {
        let trigger = format!("{name}_{}_{}", event.to_lowercase().replace(' ', "_"), table.name);
        let statement = format!("CREATE TRIGGER {} {event} ON {on}{when} BEGIN {body} END", quoted(&trigger));
        (trigger, statement)
    });
    Ok(Ok(statements.collect()))
}

/// Whether a table has just these triggers of the adaptor's, and none of its owner's that is newer. SQLite fires the newest
/// first, and one that changes the row again would be logged ahead of the change that fired it.
pub fn are_in_place(file: &File, name: &str, table: &str, wanted: &[(String, String)]) -> Result<bool> {
    let sql =
        "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY rowid";
    let mut present: Vec<(String, String)> = file.all(sql, [table])?;
    present.retain(|(trigger, _)| trigger.starts_with(name) || !trigger.starts_with("iql_"));
    Ok(present.ends_with(wanted))
}

/// Makes the two tables, with room for so many cells.
pub fn make_tables(file: &File, name: &str, width: usize) -> Result<()> {
    file.execute(&format!(
        "CREATE TABLE IF NOT EXISTS {name}_changes (id INTEGER PRIMARY KEY, nonce DEFAULT (random()), tab, kind, c0);
        CREATE TABLE IF NOT EXISTS {name}_suspects (tab, place, c0);
        INSERT INTO {name}_changes (kind) SELECT {MARKER} WHERE NOT EXISTS (SELECT 1 FROM {name}_changes)"
    ))?;
    for table in [format!("{name}_changes"), format!("{name}_suspects")] {
        let present: Vec<(i64,)> =
            file.all("SELECT cid FROM pragma_table_info(?) WHERE name GLOB 'c[0-9]*'", [&table])?;
        (present.len()..width)
            .try_for_each(|place| file.execute(&format!("ALTER TABLE {table} ADD COLUMN c{place}")))?;
    }
    Ok(())
}

/// SQLite looks into a trigger only when it is to fire, and a faulty one would then stop its table's owner from writing.
pub fn install(file: &File, name: &str, table: &Table, triggers: &[(String, String)]) -> Result<()> {
    let (on, first) = (&table.quoted, quoted(&table.slots[0].name));
    let writes = [
        format!("INSERT INTO {on} DEFAULT VALUES"),
        format!("UPDATE {on} SET {first} = {first}"),
        format!("DELETE FROM {on}"),
    ];
    let compile = |sql: &String| file.ask(|connection| connection.prepare(sql).map(drop));
    let sound = writes.iter().filter(|sql| compile(sql).is_ok()).collect_vec();
    make_tables(file, name, table.slots.len())?;
    triggers.iter().try_for_each(|(_, statement)| file.execute(statement))?;
    sound.into_iter().try_for_each(compile)
}
