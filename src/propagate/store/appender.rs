//! Adds rows to a table many at a time, since starting a statement costs SQLite more than a row does.

use std::ops::Range;

use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use super::Store;
use crate::propagate::error::Result;
use crate::value::Value;

/// A statement takes so many rows, unless they have so many bytes before.
const FULL: (usize, usize) = (32, 1 << 20);

/// Rows of `WIDTH` cells. They are in the table once it is flushed.
pub struct Appender<const WIDTH: usize> {
    table: &'static str,
    cells: Vec<Kept>,
    texts: Vec<u8>,
}

pub enum Cell<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Json(Option<&'a Value>),
}

enum Kept {
    Null,
    Int(i64),
    Text(Range<usize>),
}

impl From<i64> for Cell<'_> {
    fn from(int: i64) -> Self {
        Self::Int(Some(int))
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl<const WIDTH: usize> Appender<WIDTH> {
    pub fn new(table: &'static str) -> Self {
        Self { table, cells: Vec::new(), texts: Vec::new() }
    }

    pub fn add(&mut self, store: &Store, row: [Cell; WIDTH]) -> Result<()> {
        for cell in row {
            let start = self.texts.len();
            match cell {
                Cell::Text(Some(text)) => self.texts.extend_from_slice(text.as_bytes()),
                Cell::Json(Some(value)) => crate::io::write::json::value(value, &mut self.texts),
                _ => {}
            }
            self.cells.push(match cell {
                Cell::Int(Some(int)) => Kept::Int(int),
                Cell::Text(Some(_)) | Cell::Json(Some(_)) => Kept::Text(start..self.texts.len()),
                _ => Kept::Null,
            });
        }
        if self.cells.len() < FULL.0 * WIDTH && self.texts.len() < FULL.1 { Ok(()) } else { self.flush(store) }
    }

    pub fn flush(&mut self, store: &Store) -> Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let rows = if self.cells.len() == FULL.0 * WIDTH { FULL.0 } else { 1 };
        let values = format!(",({}?)", "?,".repeat(WIDTH - 1)).repeat(rows);
        // An error ends the whole transaction, so the statement need not keep a journal to undo itself by.
        let mut insert =
            store.0.prepare_cached(&format!("insert or fail into {} values {}", self.table, &values[1..]))?;
        for cells in self.cells.chunks(rows * WIDTH) {
            insert.execute(params_from_iter(cells.iter().map(|cell| match cell {
                Kept::Null => ValueRef::Null,
                Kept::Int(int) => ValueRef::Integer(*int),
                Kept::Text(range) => ValueRef::Text(&self.texts[range.clone()]),
            })))?;
        }
        self.cells.clear();
        self.texts.clear();
        Ok(())
    }
}
