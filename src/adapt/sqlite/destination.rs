//! Applies messages to a SQLite file, one by one and in order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use rusqlite::types::Value as Stored;
use rusqlite::{ErrorCode, params_from_iter};

use super::{File, cells, triggers};
use crate::adapt::capture::{fields, marker, table_of};
use crate::adapt::{Destination, Fault, Outgoing, Progress, Result, Side};
use crate::io::database::sql::quoted;
use crate::io::database::sqlite::{rowid_among, writer};
use crate::propagate::Action;
use crate::propagate::network::Endpoint;
use crate::value::{Name, Value};

pub struct Writer {
    file: File,
    name: String,
    is_strict: bool,
    /// By schema, for the columns that it was last given.
    statements: HashMap<Name, Arc<Statements>>,
    fatal: Arc<Mutex<HashMap<i64, String>>>,
}

/// `insert` takes a body. `delete` takes a key, and `update` a body and a key. A table without one has whole rows as keys.
struct Statements {
    /// The places among the table's columns of those in a body, and the places in a body of those in a key.
    columns: Vec<usize>,
    key: Vec<usize>,
    insert: String,
    update: String,
    delete: String,
}

impl Statements {
    fn new(file: &File, to: &Endpoint, body: &Value) -> Result<Self> {
        let (table, names) = (table_of(to), to.fields().iter().map(|(name, _)| name.clone()).collect_vec());
        let columns =
            fields(body).iter().filter_map(|(name, _)| names.iter().position(|own| own == name)).collect_vec();
        let key = columns.iter().positions(|column| to.key.is_empty() || to.key.contains(column)).collect_vec();
        let (on, rule) = (&table.quoted, file.ask(|connection| writer::on_conflict(connection, &table.name))?);
        let column = |place: usize| quoted(&names[columns[place]]);
        let matching = |first: usize| {
            // The column's own collation finds the row by its index, but may take another key for this one.
            let same = |(place, number)| format!("{0} IS ?{number} AND {0} IS ?{number} COLLATE BINARY", column(place));
            let test = key.iter().copied().zip(first..).map(same).join(" AND ");
            match rowid_among(&names).filter(|_| to.key.is_empty()) {
                Some(rowid) => format!("{rowid} = (SELECT {rowid} FROM {on} WHERE {test} LIMIT 1)"),
                None => test,
            }
        };
        let (all, count) = ((0..columns.len()).map(column).join(", "), columns.len());
        // Setting the key would have SQLite look for the rows that refer to it.
        let set = (0..count).filter(|place| key.len() == count || !key.contains(place));
        let set = set.map(|place| format!("{} = ?{}", column(place), place + 1)).join(", ");
        Ok(Self {
            insert: format!("INSERT{rule} INTO {on} ({all}) VALUES ({})", vec!["?"; count].join(", ")),
            update: format!("UPDATE{rule} {on} SET {set} WHERE {}", matching(count + 1)),
            delete: format!("DELETE FROM {on} WHERE {}", matching(1)),
            columns,
            key,
        })
    }

    fn fits(&self, to: &Endpoint, body: &Value) -> bool {
        fields(body).iter().map(|(name, _)| name).eq(self.columns.iter().map(|column| &to.fields()[*column].0))
    }

    /// Some of a body's cells, by their places in it.
    fn cells(&self, to: &Endpoint, body: &Value, places: impl Iterator<Item = usize>) -> Result<Vec<Stored>> {
        let cell = |place: usize| cells::stored(&fields(body)[place].1, &table_of(to).slots[self.columns[place]]);
        places.map(cell).try_collect().map_err(|error| Fault::Refused(error.to_string()))
    }
}

impl Writer {
    pub fn new(file: File, side: &Side, fatal: Arc<Mutex<HashMap<i64, String>>>) -> Result<Self> {
        file.execute("PRAGMA foreign_keys = ON; PRAGMA cache_size = -8000")?;
        Ok(Self { file, name: side.name.clone(), is_strict: false, statements: HashMap::new(), fatal })
    }

    /// Gives how many rows it changed.
    fn run(&self, sql: &str, cells: impl IntoIterator<Item = impl rusqlite::ToSql>) -> Result<usize> {
        let changed = self.file.connection.prepare_cached(sql).and_then(|mut it| it.execute(params_from_iter(cells)));
        changed.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
                Fault::Refused(error.to_string())
            }
            _ => self.file.fault(&error),
        })
    }

    fn mark(&self, message: Option<&Outgoing>) -> Result<()> {
        let sql = format!("INSERT INTO {}_changes (kind, c0) VALUES ({}, ?)", self.name, triggers::MARKER);
        self.run(&sql, [marker(message)]).map(drop)
    }

    fn apply_one(&mut self, Outgoing { to, change, .. }: &Outgoing) -> Result<()> {
        let statements = match self.statements.get(&to.schema).filter(|it| it.fits(to, &change.body)) {
            Some(statements) => statements.clone(),
            None => {
                let made = Arc::new(Statements::new(&self.file, to, &change.body)?);
                self.statements.insert(to.schema.clone(), made.clone());
                made
            }
        };
        let key = |row| statements.cells(to, row, statements.key.iter().copied());
        let old = match (change.action, to.key.is_empty()) {
            (Action::Delete, _) => return self.run(&statements.delete, key(&change.body)?).map(drop),
            (_, false) => Some(&change.body),
            (Action::Insert, true) => None,
            (Action::Update, true) => {
                Some(change.before.as_ref().filter(|it| statements.fits(to, it)).ok_or_else(Fault::lacks_before)?)
            }
        };
        let cells = statements.cells(to, &change.body, 0..statements.columns.len())?;
        if old.map_or(Ok(0), |old| self.run(&statements.update, cells.iter().chain(&key(old)?)))? == 0 {
            self.run(&statements.insert, cells)?;
        }
        Ok(())
    }

    fn apply_all(&mut self, side: &Side, messages: &[Outgoing]) -> Result<()> {
        let mut is_marked = false;
        for message in messages {
            let is_read = side.network.is_read(&message.to);
            if is_read || is_marked {
                self.mark(Some(message).filter(|_| is_read))?;
                is_marked = is_read;
            }
            match self.apply_one(message) {
                Err(Fault::Refused(reason)) if self.file.connection.is_autocommit() => {
                    self.fatal.lock().expect("no holder panics").insert(message.seq, reason);
                    return Err(Fault::RolledBack);
                }
                outcome => outcome?,
            }
        }
        if self.is_strict && writer::breaks_foreign_keys(&self.file.connection) {
            return Err(Fault::Refused("FOREIGN KEY constraint failed".into()));
        }
        if is_marked { self.mark(None) } else { Ok(()) }
    }
}

impl Destination for Writer {
    fn begin(&mut self, is_strict: bool) -> Result<Option<Progress>> {
        self.file.check_identity()?;
        self.is_strict = is_strict;
        self.file.execute(
            "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS iql_applied (name TEXT PRIMARY KEY, progress TEXT)",
        )?;
        self.file.execute(if is_strict { "" } else { "PRAGMA defer_foreign_keys = ON" })?;
        let mut rows: Vec<(String,)> =
            self.file.all("SELECT progress FROM iql_applied WHERE name = ?", [&self.name])?;
        Ok(rows.pop().map(|(progress,)| serde_json::from_str(&progress)).transpose()?)
    }

    fn apply(&mut self, side: &Side, messages: &[Outgoing]) -> Result<()> {
        let fatal = self.fatal.lock().expect("no holder panics");
        if let Some(reason) = messages.iter().find_map(|message| fatal.get(&message.seq)) {
            return Err(Fault::Refused(reason.clone()));
        }
        drop(fatal);
        self.file.execute("SAVEPOINT iql")?;
        let outcome = self.apply_all(side, messages);
        match outcome {
            Ok(()) => self.file.execute("RELEASE iql"),
            Err(Fault::Refused(_)) => self.file.execute("ROLLBACK TO iql; RELEASE iql").and(outcome),
            _ => outcome,
        }
    }

    fn commit(&mut self, progress: &Progress) -> Result<()> {
        self.run("INSERT OR REPLACE INTO iql_applied VALUES (?, ?)", [&self.name, &serde_json::to_string(progress)?])?;
        self.run("COMMIT", [0; 0])?;
        self.fatal.lock().expect("no holder panics").retain(|seq, _| *seq > progress.seq);
        Ok(())
    }

    fn probe(&mut self) -> Result<()> {
        self.file.check_identity()
    }
}
