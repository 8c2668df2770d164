//! Where a person would look for a row.

use std::fmt::{self, Display};

use crate::value::{Name, Quoted};

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The file as the script names it, or the script itself for rows written in it.
    pub file: Name,
    pub spot: Spot,
}

/// Each counts from 1.
#[derive(Clone, Debug, PartialEq)]
pub enum Spot {
    /// The line on which the row starts.
    Line(u64),
    /// Its position in a file that has no lines.
    Row(u64),
    /// A row as the spreadsheet numbers it.
    Sheet { name: Name, row: u64 },
    /// A table of a database, and what finds the row in it: `id = 7`, or `row 3`.
    Key { table: Name, key: String },
}

impl Place {
    /// What `lineOf` gives for a file. A database numbers its rows only when it is asked to.
    pub fn number(&self) -> u64 {
        match self.spot {
            Spot::Line(number) | Spot::Row(number) | Spot::Sheet { row: number, .. } => number,
            Spot::Key { .. } => 0,
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spot {
            Spot::Line(line) => write!(f, "{}:{line}", self.file),
            Spot::Row(row) => write!(f, "{} row {row}", self.file),
            Spot::Sheet { name, row } => write!(f, "{} sheet {} row {row}", self.file, Quoted(name)),
            Spot::Key { table, key } => write!(f, "{table} {key}"),
        }
    }
}
