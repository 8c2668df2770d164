//! The transaction that loads a SQLite file.

use std::cell::Cell as Flag;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rusqlite::types::Value as Stored;
use rusqlite::{Connection, Error, ErrorCode, OpenFlags, ffi};

use super::connection::first_read;
use super::types::Intent;
use crate::control::Control;
use crate::io::ReadError;
use crate::io::database::link::POLL;
use crate::io::database::load::{self, Description, Holds, Slot};
use crate::io::database::sql::TableName;
use crate::io::write::{self, Cell, Column, Data, Staging, sqlite as rows};

const DEPENDENTS: &str = "
    SELECT list.name FROM pragma_table_list AS list, pragma_foreign_key_list(list.name) AS link
    WHERE list.schema = 'main' AND link.\"table\" = ?1 COLLATE NOCASE AND link.on_delete NOT IN ('NO ACTION', 'RESTRICT')";

const HAS_CONFLICT_RULE: &str = "SELECT count(*) > 0 FROM sqlite_schema WHERE name = ?1 AND sql LIKE '%ON%CONFLICT%'";

pub struct Writer {
    connection: Connection,
    identity: (String, String),
    shown: String,
    is_dry: bool,
    control: Control,
    /// While it lives, a thread interrupts the statement of a run that is cancelled.
    watching: Flag<Option<mpsc::Sender<()>>>,
    /// It comes after the connection, so that it is dropped once that has rolled back.
    _new: NewFile,
}

/// A database that this run makes, with its folders. They go again if nothing is committed.
#[derive(Default)]
struct NewFile(Option<PathBuf>, Staging);

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some(path) = self.0.take().filter(|path| path.metadata().is_ok_and(|file| file.len() == 0)) {
            _ = std::fs::remove_file(path);
        }
    }
}

impl Drop for Writer {
    /// After a write has failed, only the next read restores the file from its journal.
    fn drop(&mut self) {
        self.watching.take();
        _ = self.connection.execute_batch("ROLLBACK");
        _ = self.connection.busy_timeout(Duration::ZERO).and_then(|()| first_read(&self.connection));
    }
}

impl Writer {
    pub fn open(path: &Path, shown: &str, is_dry: bool, control: &Control) -> io::Result<Self> {
        let (mut new, exists) = (NewFile::default(), path.exists());
        if !exists && !is_dry {
            new.1.make_way(path)?;
            new.0 = Some(path.into());
        }
        let writing = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let connection = match (is_dry, exists) {
            (true, false) => Connection::open_in_memory(),
            (true, true) => Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY),
            (false, _) => Connection::open_with_flags(path, writing | OpenFlags::SQLITE_OPEN_NO_MUTEX),
        };
        let connection = connection.map_err(|error| failure(shown, &error))?;
        let ((watching, ended), interrupt, watched) =
            (mpsc::channel(), connection.get_interrupt_handle(), control.clone());
        std::thread::Builder::new().spawn(move || {
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                watched.is_cancelled().then(|| interrupt.interrupt());
            }
        })?;
        let (identity, shown, control) = ((format!("{path:?}"), String::new()), shown.into(), control.clone());
        let writer = Self { connection, identity, shown, is_dry, control, watching: Some(watching).into(), _new: new };
        // With the lock taken now, no reader can make the commit fail.
        let begin =
            "PRAGMA foreign_keys = ON; PRAGMA cache_size = -16000; BEGIN EXCLUSIVE; PRAGMA defer_foreign_keys = ON";
        writer.ask(|connection| connection.execute_batch(if is_dry { "BEGIN" } else { begin }))?;
        Ok(writer)
    }

    fn ask<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> io::Result<T> {
        work(&self.connection).map_err(|error| failure(&self.shown, &error))
    }
}

pub fn breaks_foreign_keys(connection: &Connection) -> bool {
    let (mut count, mut most) = (0, 0);
    // SAFETY: the connection is open, and the call only writes the two numbers.
    unsafe { ffi::sqlite3_db_status(connection.handle(), ffi::SQLITE_DBSTATUS_DEFERRED_FKS, &mut count, &mut most, 0) };
    count > 0
}

/// What follows a verb, so that a table's own rule for conflicts drops no row. Saying so for every table would also
/// overrule the statements in its triggers.
pub fn on_conflict(connection: &Connection, table: &str) -> rusqlite::Result<&'static str> {
    Ok(if connection.query_row(HAS_CONFLICT_RULE, [table], |row| row.get(0))? { " OR ABORT" } else { "" })
}

impl load::Writer for Writer {
    fn identity(&self) -> &(String, String) {
        &self.identity
    }

    fn execute(&self, sql: &str) -> io::Result<u64> {
        self.ask(|connection| connection.execute(sql, [])).map(|rows| rows as u64)
    }

    fn tables(&self) -> io::Result<Vec<TableName>> {
        Ok(self.ask(super::tables)?.into_iter().map(|table| table.name).collect())
    }

    fn declared(&self, column: &Column, data: &Data) -> io::Result<String> {
        rows::declared(column, data)
    }

    fn describe(&self, table: &TableName) -> io::Result<Description> {
        let (name, tables) = ([&table.name], self.tables()?);
        self.ask(|connection| {
            let mut columns = connection.prepare("SELECT name, upper(type) FROM pragma_table_info(?1)")?;
            let slots = columns.query_map(name, |row| Ok(slot(row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?;
            let mut dependents = connection.prepare(DEPENDENTS)?;
            let dependents: Vec<String> = dependents.query_map(name, |row| row.get(0))?.collect::<Result<_, _>>()?;
            let dependents = tables.into_iter().filter(|table| dependents.contains(&table.name)).collect();
            Ok(Description { slots, dependents, on_conflict: on_conflict(connection, &table.name)?, overriding: "" })
        })
    }

    fn insert(&self, table: &str, description: &Description, columns: &[Column], data: &Data) -> io::Result<()> {
        let Description { slots, on_conflict, .. } = description;
        if self.is_dry {
            let check = |rows: &_| {
                columns.iter().zip(slots).try_for_each(|(column, slot)| {
                    column.cells(std::slice::from_ref(rows)).try_for_each(|cell| store(slot, cell).map(drop))
                })
            };
            return data.survey(check).map(drop);
        }
        let into = format!("INSERT{on_conflict} INTO {table} ({})", description.list());
        let inserted = rows::insert(&self.connection, &into, columns, data, |index, cell| {
            write::check_cancelled(&self.control).and_then(|()| store(&slots[index], cell))
        });
        inserted.map_err(|error| error.downcast().map_or_else(|other| other, |told| failure(&self.shown, &told)))
    }

    fn scratch(&self) -> &'static str {
        "temp.iql_given"
    }

    fn settle(&self) -> io::Result<()> {
        self.watching.take();
        if breaks_foreign_keys(&self.connection) {
            let sql = "SELECT \"table\", parent FROM pragma_foreign_key_check";
            let (child, parent): (String, String) = self.ask(|it| it.query_row(sql, [], |row| row.try_into()))?;
            let cause = format!("a row of `{child}` would refer to one that `{parent}` lacks");
            return Err(write::refusal(format!("{cause}; load that row too, or reject those that refer to it")));
        }
        // A full disk shows now, and not in the commit.
        self.ask(Connection::cache_flush)
    }

    fn commit(&self) -> io::Result<()> {
        self.ask(|connection| connection.execute_batch("COMMIT"))
    }
}

pub fn slot(name: String, spelled: String) -> Slot {
    let holds = match Intent::of_sql(&spelled) {
        Intent::Unknown => Holds::Anything,
        Intent::Bool => Holds::Bool,
        Intent::Int => Holds::Int { bits: 64 },
        Intent::Decimal(_) => Holds::Decimal { scale: None },
        Intent::Float => Holds::Float { is_single: false },
        Intent::Text => Holds::Text { length: None },
        Intent::Date => Holds::Date,
        Intent::Timestamp => Holds::Timestamp { unit: 1 },
    };
    Slot { name, spelled, holds, is_loose: true }
}

/// SQLite makes null of NaN, and in most kinds of column a number of any text that looks like one.
pub fn store(slot: &Slot, cell: Cell) -> io::Result<Stored> {
    let is_text = matches!(slot.holds, Holds::Text { .. });
    let is_converted = |text: &str| {
        let is_number = || text.trim().parse::<f64>().is_ok() && text.contains(|it: char| it.is_ascii_digit());
        !is_text && !slot.spelled.is_empty() && slot.spelled != "ANY" && is_number()
    };
    let stored = match slot.fit(cell)? {
        Cell::Decimal(decimal) if is_text => decimal.to_string().into(),
        Cell::Float(float) if float.is_nan() => return Err(slot.misfit(cell)),
        fitted => rows::stored(fitted),
    };
    match &stored {
        Stored::Text(text) if is_converted(text) => Err(slot.misfit(cell)),
        _ => Ok(stored),
    }
}

fn failure(database: &str, error: &Error) -> io::Error {
    let at = |cause: &str| ReadError::at(database, cause);
    io::Error::other(match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => at("another connection has kept the database locked for 5 seconds")
            .hint("run this again later; with `PRAGMA journal_mode = WAL`, readers never hold a writer up"),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
            at(&format!("the file cannot be written: {error}")).hint("SQLite has to write the file, and in its folder")
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => at(&format!("the file cannot be written: {error}"))
            .hint("a load needs room for its rows, and for a journal of the pages that it changes"),
        _ => super::connection::failure(database, error),
    })
}
