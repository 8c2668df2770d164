//! Loads rows into tables. The tables of one database change in one transaction, whose commit is a step of its own.

mod slot;
mod table;

use std::io::{self, ErrorKind};

use itertools::Itertools;

use super::sql::{TableName, quoted, table_named};
use super::{postgres, sqlite};
use crate::control::Control;
use crate::io::ReadError;
use crate::io::write::{self, Column, Data};
pub use slot::{Holds, Slot, slot_named};
use table::Database;
pub use table::{Mode, Table};

/// What each kind of database provides, inside one transaction. That of a dry run only reads. Dropping it rolls back.
pub trait Writer: Send {
    /// What tells its database from any other, and then the user and settings that it works with there.
    fn identity(&self) -> &(String, String);

    fn execute(&self, sql: &str) -> io::Result<u64>;

    /// Waits for other runs that load a table of this name, and holds them off until the commit.
    fn reserve(&self, _table: &str) -> io::Result<()> {
        Ok(())
    }

    fn tables(&self) -> io::Result<Vec<TableName>>;

    /// The type of a new table's column.
    fn declared(&self, column: &Column, data: &Data) -> io::Result<String>;

    fn describe(&self, table: &TableName) -> io::Result<Description>;

    /// Adds the rows, as their slots hold them. A dry run only tries them against the slots.
    fn insert(&self, table: &str, description: &Description, columns: &[Column], data: &Data) -> io::Result<()>;

    /// The quoted name of a table that lasts as long as the connection.
    fn scratch(&self) -> &'static str;

    /// Does all that could make the commit fail.
    fn settle(&self) -> io::Result<()>;

    fn commit(&self) -> io::Result<()>;
}

pub struct Description {
    pub slots: Vec<Slot>,
    /// The tables whose rows go or change when one of this table's is deleted.
    pub dependents: Vec<TableName>,
    /// What follows the verb, so that the table's own rule for conflicts drops no row.
    pub on_conflict: &'static str,
    /// What follows the columns, so that given values win over those that the table would generate.
    pub overriding: &'static str,
}

impl Description {
    /// The slots' names, as SQL lists them.
    pub fn list(&self) -> String {
        self.slots.iter().map(|slot| quoted(&slot.name)).join(", ")
    }
}

/// What a load did to its table, besides adding the other rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Effect {
    pub is_created: bool,
    /// The old rows that `replace` removed.
    pub removed: u64,
    /// The given rows whose key `merge` found there.
    pub updated: u64,
}

/// An error, after the number of the load that it is about.
pub type Fault = (usize, ReadError);

/// One table's load. Its description has a slot for each of the rows' columns, in their order.
struct Load<'a> {
    number: usize,
    table: &'a Table,
    data: &'a Data,
    columns: Vec<Column<'a>>,
    name: TableName,
    description: Description,
}

/// Loads that are done but for their commit.
pub struct Transaction {
    writer: Box<dyn Writer>,
    shown: String,
    /// By the loads' numbers.
    pub effects: Vec<(usize, Effect)>,
}

/// The error in the words of the database, or of the check that refused a row.
fn failure(shown: &str, error: io::Error) -> ReadError {
    match error.downcast::<ReadError>() {
        Ok(told) => told,
        Err(error) if error.kind() == ErrorKind::InvalidData => write::failure(shown, &error),
        Err(error) => ReadError::at(shown, error),
    }
}

impl Transaction {
    /// Does the numbered loads, in a transaction for each database.
    pub fn stage(loads: &[(usize, &Table, &Data)], is_dry: bool, control: &Control) -> Result<Vec<Self>, Fault> {
        let mut databases = Vec::<(Box<dyn Writer>, Vec<(usize, &Table, &Data)>)>::new();
        for load @ &(number, table, _) in loads {
            if let Some((_, own)) = databases.iter_mut().find(|(_, own)| own.iter().any(|it| it.1.is_beside(table))) {
                own.push(*load);
                continue;
            }
            control.begin(format!("opening {}", table.shown));
            let writer: io::Result<Box<dyn Writer>> = match &table.database {
                Database::Sqlite(path) => {
                    sqlite::Writer::open(path, &table.shown, is_dry, control).map(|it| Box::new(it) as _)
                }
                Database::Postgres(address) => {
                    postgres::Writer::open(address, is_dry, control).map(|it| Box::new(it) as _)
                }
            };
            let writer = writer.map_err(|error| (number, failure(&table.shown, error)))?;
            // Two transactions in one database could wait for each other for ever.
            match databases.iter_mut().find(|(other, _)| other.identity().0 == writer.identity().0) {
                Some((other, own)) if other.identity() == writer.identity() => own.push(*load),
                Some(_) => {
                    let cause = "an earlier target reaches this database as another user, or with another search path";
                    let hint = "one transaction writes all targets in a database, so give them the same location";
                    return Err((number, ReadError::at(&table.shown, cause).hint(hint)));
                }
                None => databases.push((writer, vec![*load])),
            }
        }
        databases.into_iter().map(|(writer, own)| Self::of(writer, &own, is_dry, control)).collect()
    }

    fn of(
        writer: Box<dyn Writer>,
        asked: &[(usize, &Table, &Data)],
        is_dry: bool,
        control: &Control,
    ) -> Result<Self, Fault> {
        let (first, shown) = (asked[0].0, asked[0].1.shown.clone());
        let at = |number: usize| {
            let shown = &shown;
            move |error| (number, failure(shown, error))
        };
        // In one order for all runs, so that none waits for another that waits for it.
        for (number, table, _) in asked.iter().filter(|_| !is_dry).sorted_by_key(|it| it.1.plain_name()) {
            writer.reserve(&table.plain_name()).map_err(at(*number))?;
        }
        let (mut loads, mut effects) = (Vec::<Load>::new(), Vec::new());
        for &(number, table, data) in asked {
            let (load, is_created) = Load::prepare(&*writer, number, table, data, is_dry).map_err(at(number))?;
            if let Some(load) = &load
                && loads.iter().any(|other| other.name.quoted() == load.name.quoted())
            {
                let cause = format!("an earlier target also writes the table `{}`", load.name.shown());
                return Err((number, ReadError::at(&shown, cause).hint("make one target of both, with `++`")));
            }
            loads.extend(load);
            effects.push((number, Effect { is_created, ..Effect::default() }));
        }
        fn effect(effects: &mut [(usize, Effect)], number: usize) -> &mut Effect {
            &mut effects.iter_mut().find(|(own, _)| *own == number).expect("each load has an effect").1
        }
        // Rows that refer to others are declared later, so they go first and come last.
        for load in loads.iter().rev().filter(|load| load.table.mode == Mode::Replace) {
            control.begin(format!("emptying {}", load.table.name));
            effect(&mut effects, load.number).removed =
                load.empty(&*writer, &loads, is_dry).map_err(at(load.number))?;
        }
        for load in &loads {
            control.begin(format!("loading {}", load.table.name));
            let updated = match load.table.mode {
                Mode::Merge if !is_dry => load.merge(&*writer),
                _ => writer.insert(&load.name.quoted(), &load.description, &load.columns, load.data).map(|()| 0),
            };
            effect(&mut effects, load.number).updated = updated.map_err(at(load.number))?;
        }
        writer.settle().map_err(at(first))?;
        Ok(Self { writer, shown, effects })
    }

    pub fn commit(&self) -> Result<(), ReadError> {
        self.writer.commit().map_err(|error| failure(&self.shown, error))
    }
}

impl<'a> Load<'a> {
    /// Finds or creates the table, and says whether it is new. A dry run has nothing to do for one that is.
    fn prepare(
        writer: &dyn Writer,
        number: usize,
        table: &'a Table,
        data: &'a Data,
        is_dry: bool,
    ) -> io::Result<(Option<Self>, bool)> {
        let columns = Column::flat(&data.ty, "a table")?;
        let find = || {
            let mut all = writer.tables()?;
            io::Result::Ok(
                table_named(&all.iter().collect_vec(), Some(&table.name)).map(|found| all.swap_remove(found)),
            )
        };
        let (name, is_new) = match find()? {
            Some(name) => (name, false),
            None if is_dry => return Ok((None, true)),
            None => {
                let define = |it: &Column| Ok(format!("{} {}", quoted(&it.heading), writer.declared(it, data)?));
                let mut parts = columns.iter().map(define).collect::<io::Result<Vec<_>>>()?;
                let key = table.key.iter().map(|column| quoted(column)).join(", ");
                parts.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({key})")));
                writer.execute(&format!("CREATE TABLE {} ({})", table.quoted_name(), parts.join(", ")))?;
                let lost = || write::refusal(format!("the database changes the name `{}`; shorten it", table.name));
                (find()?.ok_or_else(lost)?, true)
            }
        };
        let mut description = writer.describe(&name)?;
        description.slots = slot::assign(&description.slots, &columns, &name.shown(), &table.shown)?;
        Ok((Some(Self { number, table, data, columns, name, description }), is_new))
    }

    /// Deletes the old rows, which others go on seeing until the commit. Gives their number.
    fn empty(&self, writer: &dyn Writer, all: &[Self], is_dry: bool) -> io::Result<u64> {
        let is_replaced = |table: &&TableName| {
            all.iter().any(|load| load.table.mode == Mode::Replace && load.name.quoted() == table.quoted())
        };
        if let Some(dependent) = self.description.dependents.iter().find(|table| !is_replaced(table)) {
            let (table, dependent) = (self.name.shown(), dependent.shown());
            let cause =
                format!("replacing `{table}` would delete or change the rows of `{dependent}` that refer to it");
            return Err(write::refusal(format!("{cause}; use `mode: \"merge\"`, or replace both tables in one run")));
        }
        if is_dry { Ok(0) } else { writer.execute(&format!("DELETE FROM {}", self.name.quoted())) }
    }

    /// Updates the rows that have a given key, and adds the others. The table needs no index on the key.
    /// Gives the number of given rows that were not added.
    fn merge(&self, writer: &dyn Writer) -> io::Result<u64> {
        let Description { slots, on_conflict, overriding, .. } = &self.description;
        let (table, scratch, list) = (self.name.quoted(), writer.scratch(), self.description.list());
        writer.execute(&format!("CREATE TABLE {scratch} AS SELECT {list} FROM {table} WHERE 1 = 0"))?;
        writer.insert(scratch, &self.description, &self.columns, self.data)?;
        writer.execute(&format!("ANALYZE {scratch}"))?;

        let names = slots.iter().map(|slot| quoted(&slot.name)).collect_vec();
        let is_key = |(_, column): &(&String, &Column)| self.table.key.iter().any(|key| **key == column.heading);
        let (key, others): (Vec<_>, Vec<_>) = names.iter().zip(&self.columns).partition(is_key);
        let same_key = key.iter().map(|(name, _)| format!("present.{name} = given.{name}")).join(" AND ");
        let changes = others.iter().map(|(name, _)| format!("{name} = given.{name}")).join(", ");
        let update =
            format!("UPDATE{on_conflict} {table} AS present SET {changes} FROM {scratch} AS given WHERE {same_key}");
        let updated = (!others.is_empty()).then(|| writer.execute(&update)).transpose()?;
        let added = writer.execute(&format!(
            "INSERT{on_conflict} INTO {table} ({list}){overriding} SELECT {} FROM {scratch} AS given
             LEFT JOIN {table} AS present ON {same_key} WHERE present.{} IS NULL",
            names.iter().map(|name| format!("given.{name}")).format(", "),
            key[0].0
        ))?;
        writer.execute(&format!("DROP TABLE {scratch}"))?;

        let found = self.data.count() as u64 - added;
        if updated.is_some_and(|updated| updated < found) {
            let cause = format!("the table `{}` takes different keys for one, or passes over rows", self.name.shown());
            return Err(write::refusal(format!("{cause}; make the keys differ as the table compares them")));
        }
        Ok(found)
    }
}
