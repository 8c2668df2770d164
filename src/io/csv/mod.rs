//! Delimited text. Opening checks every cell and notes where each row starts; reading converts only what is asked for.

mod header;
mod layout;
mod options;
mod scan;
mod survey;
#[cfg(test)]
mod tests;
mod text;
mod typing;

use std::fmt::{self, Debug};

use std::ops::Range;
use std::sync::OnceLock;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::cells::Reading;
use super::{BATCH_ROWS, Batches, Input, Place, ReadError, Request, Spot, Table, batch_schema};
use crate::control::Control;
use crate::value::{Name, Type};
use options::Options;
use scan::{Dialect, Scanner};
use text::Text;

struct Column {
    /// Which cell of a row is this column's.
    position: usize,
    reading: Reading,
}

pub struct CsvTable {
    text: Text,
    dialect: Dialect,
    schema: Vec<(Name, Type)>,
    columns: Vec<Column>,
    parts: Vec<Range<u64>>,
    /// The offset in the text of each row.
    starts: Vec<usize>,
    /// The line of each row. Few scripts ask for one.
    lines: OnceLock<Vec<u64>>,
}

/// `usual_delimiter` is the one that the file's extension promises.
pub fn open(
    inputs: &[Input],
    usual_delimiter: u8,
    request: &Request,
    control: &Control,
) -> Result<CsvTable, ReadError> {
    let options = Options::of(request)?;
    let [input] = inputs else { return Err(request.error("several files match")) };
    let text = Text::decode(input.bytes(0..input.size()?)?.into(), options.encoding, input.shown())?;
    let layout = layout::find(&text, &options, usual_delimiter)?;
    let header = header::read(&text, &layout, &options)?;
    let declared = request.declared_types(&header.names)?;
    let survey = survey::run(&text, &header, &declared, &options, &|rows| {
        control.count_rows(rows);
        request.stop_if_cancelled(control)
    })?;
    let columns = typing::decide(&text, &header, &survey, &options)?;
    let schema = columns.iter().map(|column| (header.names[column.position].clone(), column.reading.ty())).collect();
    let (parts, starts) = (survey.parts, survey.starts);
    Ok(CsvTable { text, dialect: header.dialect, schema, columns, parts, starts, lines: OnceLock::new() })
}

impl CsvTable {
    fn batch(&self, starts: &[usize], columns: &[usize], schema: SchemaRef) -> Result<RecordBatch, ReadError> {
        let columns = columns.iter().map(|&column| &self.columns[column]).collect_vec();
        let mut cells = columns.iter().map(|_| Vec::with_capacity(starts.len())).collect_vec();
        for &start in starts {
            let mut scanner = Scanner::new(&self.text, self.dialect, start..self.text.len());
            let mut position = 0;
            for (column, cells) in columns.iter().zip(&mut cells) {
                for _ in position..column.position {
                    scanner.cell()?;
                }
                cells.push(scanner.cell()?);
                position = column.position + 1;
            }
        }
        let arrays = columns
            .iter()
            .zip(&cells)
            .map(|(column, cells)| column.reading.array(cells.iter().map(|cell| self.dialect.unescape(*cell))));
        RecordBatch::try_new(schema, arrays.collect()).map_err(|error| self.text.error(error))
    }
}

impl Table for CsvTable {
    fn columns(&self) -> &[(Name, Type)] {
        &self.schema
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError> {
        let rows = &self.parts[part];
        let starts = &self.starts[rows.start as usize..rows.end as usize];
        let selected = selection.map(|selection| selection.set_indices().map(|row| starts[row]).collect_vec());
        let schema = batch_schema(self, columns);
        let batches = selected.as_deref().unwrap_or(starts).chunks(BATCH_ROWS);
        let batches = batches.map(|starts| self.batch(starts, columns, schema.clone())).collect_vec();
        Ok(Box::new(batches.into_iter()))
    }

    fn places(&self, rows: &[u64]) -> Result<Vec<Place>, ReadError> {
        let lines = self.lines.get_or_init(|| self.text.lines_at(&self.starts));
        Ok(rows
            .iter()
            .map(|row| Place { file: self.text.shown.clone(), spot: Spot::Line(lines[*row as usize]) })
            .collect())
    }
}

impl Debug for CsvTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CsvTable").field("schema", &self.schema).field("parts", &self.parts).finish_non_exhaustive()
    }
}
