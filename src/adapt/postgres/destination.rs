//! Applies messages to PostgreSQL, a group of rows with each statement.

use std::collections::HashMap;
use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use itertools::Itertools;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::{ToSql, Type as Sql};

use super::batch::{Group, Ties, groups};
use super::catalog::describe;
use super::{Link, text};
use crate::adapt::capture::{marker, table_of};
use crate::adapt::{Destination, Fault, Outgoing, Progress, Result, Side};
use crate::io::database::load::Slot;
use crate::io::database::postgres::{Address, copy};
use crate::io::database::sql::quoted;
use crate::io::write::Cell;
use crate::propagate::network::{Endpoint, Field};
use crate::value::{Name, Type, Value};

/// Rows are found by their keys. For a few thousand, the planner would rather read a whole table.
const WRITING: [(&str, &str); 5] = [
    ("enable_seqscan", "off"),
    ("enable_mergejoin", "off"),
    ("random_page_cost", "1"),
    ("jit", "off"),
    ("extra_float_digits", "3"),
];

/// So many inserts are first tried as a `COPY`.
const FEWEST_COPIED: usize = 64;

/// `$2` has the key's columns, in order and with commas between them.
const TIES: &str = "
    WITH family AS (SELECT to_regclass($1) AS oid UNION SELECT relid FROM pg_partition_tree(to_regclass($1))),
        indexes AS (SELECT indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL AND NOT indisexclusion AND $2 =
                (SELECT string_agg(attname::text, ',' ORDER BY attname COLLATE \"C\") FROM pg_attribute
                 WHERE attrelid = indrelid AND attnum = ANY (indkey)) AS is_key, indrelid
            FROM pg_index JOIN family ON indrelid = oid WHERE indisunique OR indisexclusion)
    SELECT ARRAY(SELECT confrelid FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'f' ORDER BY oid),
        ARRAY(SELECT confupdtype IN ('c', 'n', 'd') FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'f' ORDER BY oid),
        EXISTS (SELECT FROM pg_trigger JOIN family ON tgrelid = family.oid WHERE NOT tgisinternal),
        EXISTS (SELECT FROM indexes WHERE is_key IS NOT TRUE),
        EXISTS (SELECT FROM indexes WHERE is_key AND indrelid = to_regclass($1))";

pub struct Writer {
    link: Link,
    name: String,
    /// By schema.
    targets: HashMap<Name, Target>,
}

struct Target {
    ties: Ties,
    /// The type of each column, without a length to which a cast would cut a value.
    casts: Vec<String>,
    /// Whether the table itself refuses a second row with a key.
    guards_key: bool,
}

/// A column of a group's rows.
struct Given<'t> {
    quoted: String,
    slot: &'t Slot,
    cast: &'t str,
    is_key: bool,
    is_text: bool,
}

impl Target {
    fn of(link: &Link, to: &Endpoint, side: &Side) -> Result<Self> {
        let (table, key) = (table_of(to), to.key.iter().map(|place| &to.fields()[*place].0).sorted().join(","));
        let (described, row) = (describe(link, &table.quoted)??, link.row(TIES, &[&table.quoted, &key])?);
        let cast = |slot: &Slot| match described.table.slots.iter().position(|own| own.name == slot.name) {
            Some(place) => {
                format!("{}.{}", quoted(described.bases[place].schema()), quoted(described.bases[place].name()))
            }
            None => "text".into(),
        };
        let (oid, parents) =
            (described.oid, row.get::<_, Vec<u32>>(0).into_iter().zip(row.get::<_, Vec<bool>>(1)).collect());
        let ties = Ties {
            oid,
            parents,
            has_triggers: row.get(2),
            has_other_keys: row.get(3),
            is_read: side.network.is_read(to),
        };
        Ok(Self { ties, casts: table.slots.iter().map(cast).collect(), guards_key: row.get(4) })
    }
}

/// Gives `write` a value as its column holds it.
fn fitted<T>(value: &Value, slot: &Slot, write: impl FnOnce(Cell) -> T) -> Result<T> {
    match value {
        Value::Bag(elements) => Ok(write(Cell::Text(&text::array(elements)))),
        single => slot.fit(single.into()).map(write).map_err(|error| Fault::Refused(error.to_string())),
    }
}

/// It takes an array of texts for each column.
fn statement(group: &Group, columns: &[Given], must_write: bool) -> String {
    let (table, is_keyed) = (&table_of(group.to).quoted, !group.to.key.is_empty());
    let list = |spell: &dyn Fn(usize, &Given) -> String| {
        columns.iter().enumerate().map(|(place, it)| spell(place, it)).join(", ")
    };
    let (names, cells) = (list(&|_, it| it.quoted.clone()), list(&|place, _| format!("c{place}")));
    let cast = |place, it: &Given| {
        format!("c{place}::{} AS c{place}", if is_keyed || !group.is_delete { it.cast } else { &it.slot.spelled })
    };
    let given = format!(
        "SELECT {}, n FROM unnest({}) WITH ORDINALITY AS u ({cells}, n)",
        list(&cast),
        list(&|place, _| format!("${}", place + 1))
    );
    let keys = columns.iter().enumerate().filter(|(_, it)| it.is_key);
    // The column's own equality finds the row by its index, but that of `citext` or a collation may take another key for this one.
    let same = |(place, it): (usize, &Given)| match it.is_text {
        true => format!("t.{0} = g.c{place} AND t.{0}::text COLLATE \"C\" = g.c{place}::text", it.quoted),
        false => format!("t.{} = g.c{place}", it.quoted),
    };
    let matches = keys.map(same).join(" AND ");
    let insert = format!("INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {cells} FROM given g");
    let is_new = format!("NOT EXISTS (SELECT FROM {table} t WHERE {matches})");
    let is_all_key = columns.iter().all(|it| it.is_key);
    let set = columns.iter().enumerate().filter(|(_, it)| is_all_key || !it.is_key);
    let set = set.map(|(place, it)| format!("{} = g.c{place}", it.quoted)).join(", ");
    let rest = match (group.is_delete, is_keyed) {
        (true, true) => format!("DELETE FROM {table} t USING given g WHERE {matches}"),
        (true, false) => format!(
            ", gone AS (SELECT ROW({cells})::text AS whole, count(*) AS times FROM given GROUP BY 1),
            found AS (SELECT t.tableoid AS part, t.ctid AS place, gone.times, row_number() OVER (PARTITION BY gone.whole) AS n
                FROM {table} t JOIN gone ON gone.whole = ROW({})::text)
            DELETE FROM {table} t USING found WHERE t.tableoid = found.part AND t.ctid = found.place AND found.n <= found.times",
            list(&|_, it| format!("t.{}", it.quoted))
        ),
        (false, false) => format!("{insert} ORDER BY n"),
        (false, true) if is_all_key && !must_write => format!("{insert} WHERE {is_new} ORDER BY n"),
        // `ON CONFLICT` would need a unique index, and a value for every column that cannot be null.
        (false, true) => format!(
            ", changed AS (UPDATE {table} t SET {set} FROM given g WHERE {matches} RETURNING g.n)
            {insert} WHERE n NOT IN (SELECT n FROM changed) AND {is_new} ORDER BY n"
        ),
    };
    format!("WITH given AS MATERIALIZED ({given}) {rest}")
}

impl Writer {
    pub fn open(address: &Address, side: &Side) -> Result<Self> {
        let link = Link::open(address, &WRITING, &side.control)?;
        if !link.has_progress_table()? {
            link.execute("CREATE TABLE IF NOT EXISTS iql_applied (name text PRIMARY KEY, progress text)")?;
        }
        Ok(Self { link, name: side.name.clone(), targets: HashMap::new() })
    }

    /// Does all of the work or none.
    fn atomically(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.link.execute("SAVEPOINT iql")?;
        let outcome = work();
        match outcome {
            Ok(()) => self.link.execute("RELEASE iql"),
            Err(Fault::Refused(_)) => self.link.execute("ROLLBACK TO iql; RELEASE iql").and(outcome),
            _ => outcome,
        }
    }

    fn copy(&self, group: &Group, columns: &[Given]) -> Result<()> {
        let (link, mut lines) = (&self.link, Vec::new());
        for row in &group.rows {
            row.iter()
                .zip(columns)
                .try_for_each(|((_, value), it)| fitted(value, it.slot, |cell| copy::text(cell, &mut lines)))?;
            lines.pop();
            lines.push(b'\n');
        }
        let sql = format!(
            "COPY {} ({}) FROM STDIN",
            table_of(group.to).quoted,
            columns.iter().map(|it| &it.quoted).join(", ")
        );
        let copied = link.attempt(async {
            let mut sink = pin!(link.client.copy_in(&sql).await?);
            sink.send(Bytes::from(lines)).await?;
            sink.finish().await
        });
        // Whatever keeps it from a table, such as a policy for rows, the other way is still to be tried.
        copied.map(drop).map_err(|fault| if let Fault::Broken(cause) = fault { Fault::Refused(cause) } else { fault })
    }

    fn apply_group(&self, group: &Group) -> Result<()> {
        let (link, to, target) = (&self.link, group.to, &self.targets[&group.to.schema]);
        if target.ties.is_read {
            link.query(
                "SELECT pg_logical_emit_message(true, $1, $2)",
                &[&self.name, &marker(group.messages.iter().copied())],
            )?;
        }
        let is_wanted = |(_, it): &(usize, Given)| it.is_key || !group.is_delete || to.key.is_empty();
        let columns = group.rows[0]
            .iter()
            .filter_map(|(name, _)| to.fields().iter().position(|(own, _)| own == name))
            .map(|place| {
                let (slot, cast) = (&table_of(to).slots[place], &*target.casts[place]);
                let (is_key, is_text) = (to.key.contains(&place), to.fields()[place].1 == Field::Single(Type::Text));
                Given { quoted: quoted(&slot.name), slot, cast, is_key, is_text }
            });
        let (places, columns): (Vec<_>, Vec<_>) = columns.enumerate().filter(is_wanted).unzip();
        if group.are_inserts && group.rows.len() >= FEWEST_COPIED && (target.guards_key || to.key.is_empty()) {
            match self.atomically(|| self.copy(group, &columns)) {
                Err(Fault::Refused(_)) => {}
                outcome => return outcome,
            }
        }
        let array = |(place, it): (&usize, &Given)| {
            group.rows.iter().map(|row| fitted(&row[*place].1, it.slot, text::spelled)).collect()
        };
        let arrays: Vec<Vec<Option<String>>> = places.iter().zip(&columns).map(array).collect::<Result<_>>()?;
        let parameters = arrays.iter().map(|array| (array as &(dyn ToSql + Sync), Sql::TEXT_ARRAY)).collect_vec();
        link.attempt(link.client.execute_typed(&statement(group, &columns, target.ties.is_read), &parameters)).map(drop)
    }
}

impl Destination for Writer {
    /// The row's lock makes it wait for a transaction that a killed process has left running.
    fn begin(&mut self, is_strict: bool) -> Result<Option<Progress>> {
        let sql = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL {};
            INSERT INTO iql_applied VALUES ('{}') ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING progress",
            if is_strict { "IMMEDIATE" } else { "DEFERRED" },
            self.name
        );
        let answers = self.link.ask(self.link.client.simple_query(&sql))?;
        let progress =
            answers.iter().find_map(|it| if let SimpleQueryMessage::Row(row) = it { row.get(0) } else { None });
        Ok(progress.map(serde_json::from_str).transpose()?)
    }

    fn apply(&mut self, side: &Side, messages: &[Outgoing]) -> Result<()> {
        for to in messages.iter().map(|message| &message.to).dedup_by(|a, b| std::sync::Arc::ptr_eq(a, b)) {
            if !self.targets.contains_key(&to.schema) {
                self.targets.insert(to.schema.clone(), Target::of(&self.link, to, side)?);
            }
        }
        let groups = groups(messages, |to| &self.targets[&to.schema].ties)?;
        self.atomically(|| groups.iter().try_for_each(|group| self.apply_group(group)))
    }

    fn commit(&mut self, progress: &Progress) -> Result<()> {
        let (progress, name) = (serde_json::to_string(progress)?, &self.name);
        let sql = format!("UPDATE iql_applied SET progress = '{progress}' WHERE name = '{name}'; COMMIT");
        self.link.attempt(self.link.client.batch_execute(&sql))
    }

    fn probe(&mut self) -> Result<()> {
        self.link.execute("")
    }

    fn starts_early(&self) -> bool {
        true
    }
}
