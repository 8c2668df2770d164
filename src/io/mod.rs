//! Reads source files as tables. Each format has a module of its own and an arm in [`open`].

mod csv;
mod error;
mod file;
mod parquet;
mod request;
mod table;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};

pub use error::excerpt;
pub use request::Request;
pub use table::{BATCH_ROWS, Batches, ReadError, Table, arrow_type};

use crate::control::Control;
use file::Compression;

/// Opens a file in the format that its extension names.
pub fn open(request: &Request, control: &Control) -> Result<Arc<dyn Table>, ReadError> {
    let file = file::open(request)?;
    let (extension, compression) = extension(request.path);
    Ok(match (extension.as_str(), compression) {
        ("csv" | "txt", _) => Arc::new(csv::open(file, compression, b',', request, control)?),
        ("tsv", _) => Arc::new(csv::open(file, compression, b'\t', request, control)?),
        ("parquet", Compression::None) => Arc::new(parquet::open(file, request, control)?),
        _ => {
            let error = request.error("the extension names no known format");
            return Err(error.hint("use .csv, .tsv or .txt (each also with .gz), or .parquet"));
        }
    })
}

/// The schema of the batches that hold some of a table's columns.
fn batch_schema(table: &dyn Table, columns: &[usize]) -> SchemaRef {
    let columns = columns.iter().map(|&column| &table.columns()[column]);
    Arc::new(Schema::new(columns.map(|(name, ty)| Field::new(&**name, arrow_type(ty), true)).collect::<Fields>()))
}

/// The extension that names the format, in lower case, and the compression that follows it.
fn extension(path: &Path) -> (String, Compression) {
    let last = |path: &Path| path.extension().and_then(OsStr::to_str).unwrap_or_default().to_ascii_lowercase();
    match last(path) {
        extension if extension == "gz" => (last(&path.with_extension("")), Compression::Gzip),
        extension => (extension, Compression::None),
    }
}
