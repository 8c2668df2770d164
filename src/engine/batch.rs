//! Some rows, as one array for each column.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::compute::{concat, take_arrays};
use arrow::datatypes::{Field, Fields, Int64Type, Schema, SchemaRef};
use datafusion_common::Result;
use itertools::Itertools;

use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Id};

/// It knows its number of rows even without columns.
#[derive(Clone, Debug)]
pub struct Batch {
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
}

pub fn place(columns: &[Column], id: Id) -> usize {
    columns.iter().position(|column| column.id == id).expect("a plan reads only columns that it has")
}

pub fn schema(columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| Field::new(format!("c{}", column.id.0), column.ty.clone(), true));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

impl Batch {
    pub fn empty(columns: &[Column]) -> Self {
        Self { arrays: columns.iter().map(|column| new_empty_array(&column.ty)).collect(), rows: 0 }
    }

    /// The rows of one or more batches, one after another.
    pub fn concat(batches: &[Batch]) -> Result<Self> {
        let column = |place: usize| concat(&batches.iter().map(|batch| &*batch.arrays[place]).collect_vec());
        let arrays = (0..batches[0].arrays.len()).map(column).try_collect()?;
        Ok(Self { arrays, rows: batches.iter().map(|batch| batch.rows).sum() })
    }

    pub fn project(&self, places: &[usize]) -> Self {
        Self { arrays: places.iter().map(|place| self.arrays[*place].clone()).collect(), rows: self.rows }
    }

    /// With the other's columns after its own.
    pub fn beside(mut self, other: Vec<ArrayRef>) -> Self {
        self.arrays.extend(other);
        self
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self { arrays: self.arrays.iter().map(|array| array.slice(rows.start, rows.len())).collect(), rows: rows.len() }
    }

    /// Its rows in batches of the usual size.
    pub fn chunks(self) -> impl Iterator<Item = Self> {
        (0..self.rows).step_by(BATCH_ROWS).map(move |start| self.slice(start..self.rows.min(start + BATCH_ROWS)))
    }

    /// A null pick gives a row of nulls.
    pub fn take(&self, picks: &UInt32Array) -> Result<Self> {
        Ok(Self { arrays: take_arrays(&self.arrays, picks, None)?, rows: picks.len() })
    }

    pub fn filter(self, passing: &BooleanBuffer) -> Result<Self> {
        match passing.count_set_bits() {
            rows if rows == self.rows || self.arrays.is_empty() => Ok(Self { rows, ..self }),
            _ => self.take(&UInt32Array::from_iter_values(passing.set_indices_u32())),
        }
    }

    /// The same rows, without keeping alive the text of rows that were dropped.
    pub fn compact(mut self) -> Self {
        for array in &mut self.arrays {
            if let Some(texts) = array.as_string_view_opt()
                && let held @ 4096.. = texts.data_buffers().iter().map(|buffer| buffer.capacity()).sum()
                && held > 3 * texts.total_buffer_bytes_used()
            {
                *array = Arc::new(texts.gc());
            }
        }
        self
    }

    pub fn has_nulls(&self) -> bool {
        self.arrays.iter().any(|array| array.null_count() > 0)
    }

    /// Whether each row is greater than the one before, and nothing is null.
    pub fn ascends(&self) -> Result<bool> {
        if let Some(ints) = self.arrays.iter().map(|it| it.as_primitive_opt::<Int64Type>()).collect::<Option<Vec<_>>>()
            && let [first] | [first, _] = ints[..]
        {
            let (first, last) = (first.values(), ints[ints.len() - 1].values());
            // Without a branch, it vectorises.
            let steps = itertools::izip!(first, &first[1..], last, &last[1..]);
            return Ok(!self.has_nulls() && steps.fold(true, |all, (a, b, c, d)| all & ((a < b) | (a == b) & (c < d))));
        }
        let (earlier, later) = (self.slice(0..self.rows - 1), self.slice(1..self.rows));
        let mut is_greater = BooleanBuffer::new_unset(earlier.rows);
        for (a, b) in earlier.arrays.iter().zip(&later.arrays).rev() {
            let tied = (is_greater.count_set_bits() > 0).then(|| cmp::eq(a, b)).transpose()?;
            let tied = tied.map_or(is_greater.clone(), |tied| tied.values() & &is_greater);
            is_greater = cmp::lt(a, b)?.values() | &tied;
        }
        Ok(!self.has_nulls() && is_greater.count_set_bits() == earlier.rows)
    }

    pub fn bytes(&self) -> usize {
        let bytes = |array: &ArrayRef| match (array.as_string_view_opt(), array.data_type().primitive_width()) {
            (Some(texts), _) => 16 * texts.len() + texts.total_buffer_bytes_used(),
            (_, Some(width)) => width * array.len(),
            _ => array.get_buffer_memory_size(),
        };
        self.arrays.iter().map(bytes).sum()
    }

    pub fn into_record(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), self.arrays, &options)?)
    }
}

impl From<RecordBatch> for Batch {
    fn from(record: RecordBatch) -> Self {
        let (_, arrays, rows) = record.into_parts();
        Self { arrays, rows }
    }
}
