//! A table, view or query of a SQLite file.

pub mod connection;
mod filter;
pub mod types;
pub mod writer;

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, LargeBinaryArray};
use itertools::Itertools;
use rusqlite::params_from_iter;

use super::driver::{Chunk, ChunkBuilder, Described, Description, Driver, Identity, Subject};
use super::link::{Replies, Reply};
use super::sql::{Dialect, TableName, find_table, quoted};
use crate::io::{Filter, ReadError, Request};
use crate::value::{Name, Type};
pub use connection::{Connection, find, open_to_read};
use types::{Intent, Stored, Survey};
pub use writer::Writer;

/// A result has no more, so that of the widest table has no room for the rowid.
const MOST_COLUMNS: usize = 2000;

struct Sqlite {
    connection: Arc<Connection>,
    /// A quoted table, or else the whole statement.
    from: String,
    is_query: bool,
    /// The name of the rowid that no column hides.
    rowid: Option<&'static str>,
    /// What keeps the rows of a table without one in the same order, whichever index is read.
    order: String,
    columns: Vec<Column>,
}

struct Column {
    quoted: String,
    intent: Intent,
    stored: OnceLock<Stored>,
}

#[derive(Clone)]
pub struct Listed {
    pub name: TableName,
    /// Whether it is neither a view nor virtual.
    pub stores_rows: bool,
    pub has_rowid: bool,
    is_strict: bool,
    /// A primary key that needs no index is the rowid.
    indexes_key: bool,
}

const TABLES: &str = "
    SELECT name, type, wr, strict, EXISTS (SELECT 1 FROM pragma_index_list(list.name) WHERE origin = 'pk')
    FROM pragma_table_list AS list WHERE schema = 'main'";

pub fn tables(connection: &rusqlite::Connection) -> rusqlite::Result<Vec<Listed>> {
    let mut statement = connection.prepare(TABLES)?;
    let listed = statement.query_map([], |row| {
        let (name, kind, lacks_rowid, is_strict, indexes_key): (String, String, bool, _, _) = row.try_into()?;
        let is_internal = kind == "shadow" || name.starts_with("sqlite_") || name.starts_with("iql_");
        let is_view = kind == "view";
        let name = TableName { schema: "main".into(), name, is_visible: true, is_internal, is_view };
        let stores_rows = !is_view && kind != "virtual";
        Ok(Listed { name, stores_rows, has_rowid: stores_rows && !lacks_rowid, is_strict, indexes_key })
    });
    listed?.collect()
}

/// The name and declared type of each column of a statement, which only reads.
fn columns_of(connection: &Connection, sql: String) -> Result<Vec<(Name, String)>, ReadError> {
    let (columns, reads_only) = connection.ask(move |connection| {
        let statement = connection.prepare(&sql)?;
        let column =
            |column: rusqlite::Column| (column.name().into(), column.decl_type().unwrap_or_default().to_uppercase());
        Ok((statement.columns().map(column).collect_vec(), statement.readonly()))
    })?;
    if reads_only && !columns.is_empty() { Ok(columns) } else { Err(super::driver::not_a_query(connection.shown())) }
}

/// The name of the rowid that none of these columns hides.
pub fn rowid_among(columns: &[Name]) -> Option<&'static str> {
    ["rowid", "_rowid_", "oid"].into_iter().find(|alias| !columns.iter().any(|name| name.eq_ignore_ascii_case(alias)))
}

pub fn describe(connection: Arc<Connection>, subject: Subject, request: &Request) -> Result<Described, ReadError> {
    let (table, from) = match subject {
        Subject::Query(query) => (None, query.to_owned()),
        Subject::Table(wanted) => {
            let all = connection.tables()?;
            let found = find_table(&all.iter().map(|it| &it.name).collect_vec(), wanted, connection.shown())?;
            let from = all[found].name.quoted();
            (Some(all[found].clone()), from)
        }
    };
    let listed = columns_of(&connection, if table.is_some() { format!("SELECT * FROM {from}") } else { from.clone() })?;
    let names = listed.iter().map(|(name, _)| name.clone()).collect_vec();

    let name = table.as_ref().map(|table| table.name.name.clone());
    let key: Vec<String> = connection.ask(move |connection| {
        let mut statement = connection.prepare("SELECT name FROM pragma_table_info(?1) WHERE pk > 0 ORDER BY pk")?;
        statement.query_map([name], |row| row.get(0))?.collect()
    })?;
    let primary_key = key.iter().filter_map(|key| names.iter().position(|name| **name == **key)).collect();
    let has_rowid = table.as_ref().is_some_and(|it| it.has_rowid) && names.len() < MOST_COLUMNS;
    let rowid = rowid_among(&names).filter(|_| has_rowid);
    let order = match rowid {
        None if !key.is_empty() => format!(" ORDER BY {}", key.iter().map(|name| quoted(name)).join(", ")),
        _ => String::new(),
    };

    let columns = listed.iter().zip(request.declared_types(&names)?).map(|((name, spelled), declared)| {
        let intent = declared.map_or_else(|| Intent::of_sql(spelled), Intent::of_type);
        let is_enforced = |table: &Listed| table.is_strict || table.has_rowid && !table.indexes_key && key == [&**name];
        let own = table.as_ref().filter(|table| table.stores_rows && intent == Intent::of_sql(spelled));
        let promised = own.and_then(|table| Stored::promised(spelled, is_enforced(table)));
        Column { quoted: quoted(name), intent, stored: promised.map(OnceLock::from).unwrap_or_default() }
    });
    let (columns, is_query) = (columns.collect(), table.is_none());
    let about = Description {
        database: request.shown().into(),
        table: table.map(|table| table.name.name.into()),
        columns: names,
        primary_key,
        identity: if rowid.is_some() { Identity::Rowid } else { Identity::None },
    };
    Ok((about, Box::new(Sqlite { connection, from, is_query, rowid, order, columns })))
}

impl Driver for Sqlite {
    fn stored(&self, column: usize) -> Type {
        let Column { stored, intent, .. } = &self.columns[column];
        stored.get().cloned().unwrap_or_else(|| Survey::new(*intent).verdict()).ty
    }

    fn is_certain(&self, column: usize) -> bool {
        self.columns[column].stored.get().is_some()
    }

    fn survey(&self, columns: &[usize], held: Option<&[Chunk]>) -> Result<(), ReadError> {
        let mut surveys = columns.iter().map(|column| Survey::new(self.columns[*column].intent)).collect_vec();
        match held {
            Some(held) => held.iter().for_each(|chunk| {
                surveys.iter_mut().zip(columns).for_each(|(survey, column)| survey.add(&chunk.columns[*column]));
            }),
            None => {
                for chunk in self.fetch(columns, false, &Filter::EVERYTHING) {
                    surveys.iter_mut().zip(&chunk?.columns).for_each(|(survey, cells)| survey.add(cells));
                }
            }
        }
        columns.iter().zip(surveys).for_each(|(column, survey)| _ = self.columns[*column].stored.set(survey.verdict()));
        Ok(())
    }

    fn fetch(&self, columns: &[usize], with_identity: bool, filter: &Filter) -> Replies<Chunk> {
        let names = columns.iter().map(|column| &*self.columns[*column].quoted);
        let list = names.chain(self.rowid.filter(|_| with_identity)).join(", ");
        let whole = if self.is_query { self.from.clone() } else { format!("SELECT {list} FROM {}", self.from) };
        let ((condition, parameters), width) = (self.where_clause(filter), columns.len());
        // Only rows that are held get numbers, and those are read whole.
        let order =
            if width == self.columns.len() && condition.is_empty() { self.order.clone() } else { String::new() };

        self.connection.stream(async move |connection: &rusqlite::Connection, reply: &Reply<Chunk>| {
            // SQLite refuses a condition that is too large, or needs a collation that only its owner's program has.
            let (mut statement, parameters) = match connection.prepare(&format!("{whole}{condition}{order}")) {
                Ok(statement) => (statement, parameters),
                Err(_) => (connection.prepare(&whole)?, Vec::new()),
            };
            let (mut rows, mut chunk) = (statement.query(params_from_iter(parameters))?, ChunkBuilder::new(width));
            while let Some(row) = rows.next()? {
                for (index, cells) in chunk.columns.iter_mut().enumerate() {
                    types::append(cells, row.get_ref(index)?);
                }
                if let Some(full) = chunk.end_row(with_identity.then(|| row.get(width)).transpose()?)
                    && !reply.send(full).await
                {
                    return Ok(());
                }
            }
            if let Some(last) = chunk.finish() {
                reply.send(last).await;
            }
            Ok(())
        })
    }

    fn decode(&self, column: usize, cells: &LargeBinaryArray) -> Result<ArrayRef, String> {
        types::decode(cells, &self.stored(column))
    }

    fn count(&self) -> Result<u64, ReadError> {
        let sql = format!("SELECT count(*) FROM {}", self.from);
        self.connection.ask(move |connection| connection.query_row(&sql, [], |row| row.get(0))).map(i64::unsigned_abs)
    }
}
