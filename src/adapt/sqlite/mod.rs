//! A SQLite file. Triggers copy its changes to a table, which the source reads and trims.

mod cells;
mod destination;
mod source;
mod triggers;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use rusqlite::{Connection, OpenFlags, Params};

use super::{Adaptor, Destination, Fault, Names, Result, Side, Source};
use crate::control::Control;
use crate::io::database::sql::{find_table, quoted};
use crate::io::database::sqlite::{self, Listed, connection::failure, writer};
use crate::io::{Connections, ReadError, Request};
use crate::propagate::Store;
use crate::propagate::network::{Field, Table};
use crate::value::{Name, Type, Value};

pub struct Sqlite {
    path: PathBuf,
    request: Request,
    /// By `seq`, why a message has made a trigger roll back a whole transaction. It is not tried again in the next.
    fatal: Arc<Mutex<HashMap<i64, String>>>,
}

/// A connection, which knows if its file is replaced.
struct File {
    connection: Connection,
    path: PathBuf,
    shown: String,
    identity: Option<u64>,
}

impl Sqlite {
    pub fn new(path: &str, request: &Request) -> std::result::Result<Self, ReadError> {
        request.allow_options(&[])?;
        Ok(Self { path: sqlite::find(path, request)?, request: request.clone(), fatal: Arc::default() })
    }

    fn open(&self) -> Result<File> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        self.open_by(|path| Connection::open_with_flags(path, flags))
    }

    fn open_by(&self, connect: impl FnOnce(&std::path::Path) -> rusqlite::Result<Connection>) -> Result<File> {
        let (shown, identity, connection) = (self.request.shown(), identity(&self.path), connect(&self.path));
        // SQLite's own waits grow so long that a busy writer would never let it in.
        let wait = |tries| {
            std::thread::sleep(Duration::from_millis(1));
            tries < 5000
        };
        let connection = connection.and_then(|mut connection| connection.busy_handler(Some(wait)).map(|()| connection));
        let connection = connection.map_err(|error| failure(&shown, &error))?;
        connection.set_prepared_statement_cache_capacity(256);
        Ok(File { connection, path: self.path.clone(), shown, identity })
    }

    /// The type that a source would give a column, from the values that it has now.
    fn surveyed(&self, table: &str, column: &Name, control: &Control) -> Result<Type> {
        let request = Request { options: vec![("table".into(), Value::text(table))], ..self.request.clone() };
        let connections = Connections::default();
        let survey = || {
            let table = connections.open(&request, control)?.table;
            let place = table.columns().iter().position(|(name, _)| name == column).unwrap_or_default();
            Ok(table.settle(&[place], control)?.unwrap_or(table).columns()[place].1.clone())
        };
        let ty: Result<Type> = survey();
        connections.close();
        ty.map(|ty| if ty == Type::Null { Type::Text } else { ty })
    }
}

#[cfg(unix)]
fn identity(path: &std::path::Path) -> Option<u64> {
    path.metadata().ok().as_ref().map(std::os::unix::fs::MetadataExt::ino)
}

/// An open file cannot be replaced there.
#[cfg(not(unix))]
fn identity(_: &std::path::Path) -> Option<u64> {
    None
}

impl File {
    fn fault(&self, error: &rusqlite::Error) -> Fault {
        Fault::Broken(failure(&self.shown, error).message)
    }

    fn ask<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|error| self.fault(&error))
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.ask(|connection| connection.execute_batch(sql))
    }

    fn all<T: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        self.ask(|it| it.prepare_cached(sql)?.query_map(parameters, |row| row.try_into())?.collect())
    }

    fn check_identity(&self) -> Result<()> {
        if identity(&self.path) == self.identity {
            Ok(())
        } else {
            Err(ReadError::at(&self.shown, "the file has been replaced").into())
        }
    }

    /// The inner error says why there is no such table.
    fn describe(&self, wanted: &str) -> Result<std::result::Result<(Table, Listed), ReadError>> {
        let mut all = self.ask(sqlite::tables)?;
        let listed = match find_table(&all.iter().map(|it| &it.name).collect_vec(), Some(wanted), &self.shown) {
            Ok(place) if all[place].stores_rows => all.swap_remove(place),
            Ok(_) => return Ok(Err(ReadError::at(&self.shown, format!("`{wanted}` is a view or a virtual table")))),
            Err(error) => return Ok(Err(error)),
        };
        let name = listed.name.name.clone();
        let columns: Vec<(String, String, i64)> =
            self.all("SELECT name, upper(type), pk FROM pragma_table_info(?)", [&name])?;
        let parents: Vec<(String,)> = self.all(
            "SELECT list.name FROM pragma_foreign_key_list(?) AS link JOIN pragma_table_list AS list ON list.name = link.\"table\" COLLATE NOCASE",
            [&name],
        )?;
        let mut table = Table {
            quoted: quoted(&name),
            name,
            fields: columns.iter().map(|(name, spelled, _)| (name.as_str().into(), cells::field(spelled))).collect(),
            primary_key: (0..columns.len())
                .filter(|it| columns[*it].2 > 0)
                .sorted_by_key(|it| columns[*it].2)
                .collect(),
            slots: columns.into_iter().map(|(name, spelled, _)| writer::slot(name, spelled)).collect(),
            parents: parents.iter().map(|(parent,)| quoted(parent)).collect(),
            uncapturable: None,
        };
        table.uncapturable = triggers::wanted(self, "", &table, &listed)?.err();
        Ok(Ok((table, listed)))
    }
}

impl Adaptor for Sqlite {
    fn has_tables(&self) -> bool {
        true
    }

    fn table(&self, name: &str, _: Option<&Store>, control: &Control) -> Result<Table> {
        let file =
            if control.is_confined() { self.open_by(|path| sqlite::open_to_read(path, true)) } else { self.open() }?;
        let (mut table, _) = file.describe(name)??;
        for (column, field) in &mut table.fields {
            // Many programs keep their times as numbers, or their truth values as words, whatever the column declares.
            let first = format!("SELECT {0} FROM {1} WHERE {0} IS NOT NULL LIMIT 1", quoted(column), table.quoted);
            if let Field::Single(Type::Date | Type::Timestamp | Type::Bool) = field
                && let [(value,)] = &file.all::<(rusqlite::types::Value,)>(&first, [])?[..]
                && cells::read(value.into(), field).is_err()
            {
                *field = Field::Untyped(Type::Text);
            }
            if let Field::Untyped(ty) = field {
                *ty = self.surveyed(&table.name, column, control)?;
            }
        }
        Ok(table)
    }

    fn source(&self, side: &Side) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::Reader::new(self.open()?, side)))
    }

    fn destination(&self, side: &Side) -> Result<Box<dyn Destination>> {
        Ok(Box::new(destination::Writer::new(self.open()?, side, self.fatal.clone())?))
    }

    fn remove(&self, names: &Names, _: &Control) -> Result<Vec<String>> {
        let (file, mut removed) = (self.open()?, Vec::new());
        file.execute("BEGIN IMMEDIATE")?;
        let objects: Vec<(String, String)> =
            file.all("SELECT type, name FROM sqlite_schema WHERE type IN ('trigger', 'table') ORDER BY type DESC", [])?;
        for (kind, name) in objects.iter().filter(|(_, name)| names.has(name)) {
            file.execute(&format!("DROP {kind} {}", quoted(name)))?;
            removed.push(format!("the {kind} {name}"));
        }
        if objects.iter().any(|(_, name)| name == "iql_applied") {
            let (own, others): (Vec<(String,)>, Vec<_>) = file
                .all("SELECT name FROM iql_applied", [])?
                .into_iter()
                .partition(|(name,): &(String,)| names.has(name));
            for (name,) in own {
                file.ask(|it| it.execute("DELETE FROM iql_applied WHERE name = ?", [&name]))?;
                removed.push(format!("the row {name} of iql_applied"));
            }
            if others.is_empty() {
                file.execute("DROP TABLE iql_applied")?;
                removed.push("the table iql_applied".into());
            }
        }
        file.execute("COMMIT").map(|()| removed)
    }
}
