//! Reads sources as tables. Each format has a module of its own and an arm in [`open`].

mod cache;
mod cells;
mod columnar;
mod csv;
pub mod database;
mod dataset;
pub mod delivery;
mod error;
mod excel;
pub mod fingerprint;
mod format;
mod input;
mod ipc;
pub mod json;
mod listed;
mod memory;
mod nested;
mod parquet;
mod permitted;
mod place;
#[cfg(feature = "cluster")]
mod recipe;
mod reject;
mod request;
pub mod secret;
mod selection;
mod table;
#[cfg(test)]
mod tests;
mod text;
pub mod write;
mod xml;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use itertools::Itertools;

pub use cache::Entry;
pub use columnar::{hex, value_at};
pub use database::Connections;
pub use dataset::Dataset;
pub use error::{ReadError, excerpt};
pub use input::Input;
pub use memory::MemoryTable;
pub use nested::{array_of, bags, records};
pub use permitted::{Permitted, locate, locate_folder};
pub use place::{Place, Spot};
#[cfg(feature = "cluster")]
pub use recipe::Recipe;
pub use reject::Reject;
pub use request::Request;
pub use selection::{Filter, Selectable, Test};
pub use table::{BATCH_ROWS, Batches, Pages, Table, arrow_type, nested_type};

use crate::control::Control;
use crate::value::Name;
use format::Format;
use input::Files;

/// One version of what a `source` statement names.
#[derive(Clone, Debug)]
pub struct Source {
    pub table: Arc<dyn Table>,
    /// A database has none. What is read of one is a snapshot, which ends with the run.
    files: Option<Files>,
}

impl Source {
    /// Whether opening it again would give the same rows.
    pub fn is_current(&self, request: &Request) -> bool {
        self.files.as_ref().is_some_and(|files| files.are_current(request))
    }

    /// The columns to settle in it, now that it replaces the `old` version. Earlier scripts may rest on their types.
    pub fn relied_on(&self, old: &Self) -> Vec<usize> {
        let was_guessed = |name: &Name| {
            let column = old.table.columns().iter().position(|(own, _)| own == name);
            old.table.selectable().is_some_and(|table| column.is_none_or(|column| !table.is_certain(column)))
        };
        self.table.columns().iter().positions(|(name, _)| !was_guessed(name)).collect()
    }

    /// Whether it has neither rows nor columns, as an empty JSON array has.
    pub fn is_blank(&self) -> bool {
        let table = &self.table;
        table.columns().is_empty() && table.is_settled() && table.parts().iter().all(|rows| rows.is_empty())
    }

    /// Where it is noted from one run to the next whether some columns are a key.
    pub fn key_entry(&self, request: &Request, key: &[usize]) -> Option<Entry> {
        let files = self.files.as_ref().filter(|_| !key.is_empty())?;
        Some(Entry::of(&cache::folder()?, &files.inputs, request)?.about(&format!("key {key:?}")))
    }

    /// The rows of `rejects R`.
    pub fn rejects(&self) -> Arc<dyn Table> {
        reject::table(self.table.rejects())
    }
}

/// Whether a file's extension names a format.
pub fn has_known_format(name: &str) -> bool {
    Format::by_name(name).is_some()
}

/// Opens files, and never a database.
pub fn open(request: &Request, control: &Control) -> Result<Source, ReadError> {
    let files = Files::find(request, control)?;
    let table: Arc<dyn Table> = match files.format {
        Format::Csv => csv::open(&files.inputs, b',', request, control)?,
        Format::Tsv => csv::open(&files.inputs, b'\t', request, control)?,
        Format::Excel => Arc::new(excel::open(&files.inputs, request, control)?),
        Format::Json => json::open(&files.inputs, false, request, control)?,
        Format::JsonLines => json::open(&files.inputs, true, request, control)?,
        Format::Xml => Arc::new(xml::open(&files.inputs, request, control)?),
        Format::Parquet => Arc::new(columnar::open::<parquet::ParquetFile>(&files.inputs, request, control)?),
        Format::Arrow => Arc::new(columnar::open::<ipc::IpcFile>(&files.inputs, request, control)?),
    };
    Ok(Source { table, files: Some(files) })
}

/// Cuts some rows into batches.
fn batches(whole: RecordBatch) -> Batches {
    let starts = (0..whole.num_rows()).step_by(BATCH_ROWS);
    Box::new(starts.map(move |start| Ok(whole.slice(start, BATCH_ROWS.min(whole.num_rows() - start)))))
}

/// The schema of the batches that hold some of a table's columns.
fn batch_schema(table: &dyn Table, columns: &[usize]) -> SchemaRef {
    let columns = columns.iter().map(|&column| &table.columns()[column]);
    Arc::new(Schema::new(columns.map(|(name, ty)| Field::new(&**name, nested_type(ty), true)).collect::<Fields>()))
}
