//! Writes a run's targets. All are staged before any is committed.

use std::path::Path;

use itertools::Itertools;

use super::database::load::Transaction;
pub use super::database::load::{Effect, Fault, Mode, Table};
use super::write::{self, Column, Data, Staging, resolve};
use super::{ReadError, Request};
use crate::control::Control;
use crate::value::Type;

/// Where a target's rows go.
#[derive(Clone)]
pub enum Destination {
    File(write::Target),
    Table(Table),
}

impl Destination {
    /// It fails for rows of a type that cannot go there.
    pub fn of(request: &Request, row: &Type) -> Result<Self, ReadError> {
        if let Some(table) = Table::of(request)? {
            Column::flat(row, "a table").map_err(|error| write::failure(&table.shown, &error))?;
            return Ok(Self::Table(table));
        }
        if request.location.is_empty() || !request.is_path() || request.location.ends_with(std::path::is_separator) {
            let error = request.error("a target is a file on this machine, or a table");
            return Err(error.hint("name a file, such as \"out/rows.csv\", a SQLite file or a `postgres://` URL"));
        }
        let mut file = write::Target::new(request)?;
        file.path = resolve(&file.path);
        file.check(row).map(|()| Self::File(file))
    }

    /// How messages name the file or the database.
    pub fn shown(&self) -> &str {
        match self {
            Self::File(file) => &file.shown,
            Self::Table(table) => &table.shown,
        }
    }

    pub fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The one true path of the file that it is, or is in.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(file) => Some(&file.path),
            Self::Table(table) => table.file(),
        }
    }

    /// Whether the one would overwrite the other. Only a database can tell that two spellings name one table.
    pub fn collides_with(&self, other: &Self) -> bool {
        match self.table().zip(other.table()) {
            Some((one, other)) => one.is_beside(other) && one.name == other.name,
            None => self.file() == other.file(),
        }
    }
}

/// Targets that are written but for their commits. Dropped, it leaves them all as they were.
pub struct Delivery {
    staging: Staging,
    /// The numbers of the targets that are files.
    files: Vec<usize>,
    transactions: Vec<Transaction>,
    /// What users should hear of once the targets are there.
    pub notes: Vec<String>,
}

impl Delivery {
    /// Files come first, so that tables are locked for as short a time as can be.
    pub fn stage(targets: &[(&Destination, Data)], is_dry: bool, control: &Control) -> Result<Self, Fault> {
        let (mut staging, mut files, mut tables, mut notes) =
            (Staging::new(is_dry), Vec::new(), Vec::new(), Vec::new());
        for (number, (destination, data)) in targets.iter().enumerate() {
            match destination {
                Destination::Table(table) => tables.push((number, table, data)),
                Destination::File(file) => {
                    control.begin(format!("writing {}", file.shown));
                    notes.extend(staging.write(&[(file.clone(), data.clone())], control).map_err(|it| (number, it))?);
                    files.push(number);
                }
            }
        }
        Ok(Self { transactions: Transaction::stage(&tables, is_dry, control)?, staging, files, notes })
    }

    /// What loading a table does to it.
    pub fn effect(&self, number: usize) -> Option<Effect> {
        let mut effects = self.transactions.iter().flat_map(|transaction| &transaction.effects);
        effects.find_map(|(own, effect)| (*own == number).then_some(*effect))
    }

    /// Databases come first, since a commit is likelier to fail than a rename. A failure also gives the numbers of
    /// the targets that are committed all the same.
    pub fn commit(mut self) -> Result<(), (Fault, Vec<usize>)> {
        let mut done = Vec::new();
        for transaction in &self.transactions {
            let numbers = transaction.effects.iter().map(|(number, _)| *number).collect_vec();
            transaction.commit().map_err(|error| ((numbers[0], error), done.clone()))?;
            done.extend(numbers);
        }
        self.staging.commit().map_err(|error| {
            let (moved, waiting) = self.files.split_at(self.files.len() - self.staging.waiting());
            ((waiting[0], error), [&done, moved].concat())
        })
    }
}
