//! A table that is held whole.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;

use super::{BATCH_ROWS, Batches, Place, ReadError, Reject, Table, batch_schema, batches};
use crate::value::{Name, Type};

const PART_ROWS: usize = 4 * BATCH_ROWS;

#[derive(Debug)]
pub struct MemoryTable {
    columns: Vec<(Name, Type)>,
    arrays: Vec<ArrayRef>,
    places: Vec<Place>,
    rejects: Vec<Reject>,
    parts: Vec<Range<u64>>,
}

impl MemoryTable {
    /// There is an array for each column, and a place for each row.
    pub fn new(columns: Vec<(Name, Type)>, arrays: Vec<ArrayRef>, places: Vec<Place>, rejects: Vec<Reject>) -> Self {
        let part = |start: usize| start as u64..places.len().min(start + PART_ROWS) as u64;
        let parts = (0..places.len()).step_by(PART_ROWS).map(part).collect();
        Self { columns, arrays, places, rejects, parts }
    }
}

impl Table for MemoryTable {
    fn columns(&self) -> &[(Name, Type)] {
        &self.columns
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError> {
        const FITS: &str = "each array has its column's type, and a value for each place";
        let (start, rows) = (self.parts[part].start as usize, (self.parts[part].end - self.parts[part].start) as usize);
        let arrays = columns.iter().map(|column| self.arrays[*column].slice(start, rows)).collect();
        let mut whole = RecordBatch::try_new(batch_schema(self, columns), arrays).expect(FITS);
        if let Some(selection) = selection {
            whole = filter_record_batch(&whole, &BooleanArray::new(selection.clone(), None)).expect(FITS);
        }
        Ok(batches(whole))
    }

    fn places(&self, rows: &[u64]) -> Result<Vec<Place>, ReadError> {
        Ok(rows.iter().map(|row| self.places[*row as usize].clone()).collect())
    }

    fn rejects(&self) -> &[Reject] {
        &self.rejects
    }
}
