//! Parquet files. Opening reads only the footer; each row group is a part.

mod bounds;
mod footer;
mod pages;
mod plain;
mod runs;
mod schema;
mod source;
#[cfg(test)]
mod tests;

use std::ops::Range;

use arrow::array::{ArrayRef, make_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Fields, TimeUnit};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::basic::Type as Physical;

use super::columnar::{Decoded, Decoder, Finish, column_error, ticks, too_fine};
use super::{BATCH_ROWS, Input, Pages, ReadError};
use source::Source;

/// Where a selection's runs are shorter than this on average, decoding every row and filtering beats skipping.
const SHORTEST_SKIPPED_RUN: usize = 16;

#[derive(Debug)]
pub struct ParquetFile {
    source: Source,
    /// The leaf columns that hold each field.
    leaves: Vec<Range<usize>>,
    decoding: ArrowReaderMetadata,
    /// INT96 timestamps lose digits when decoded as microseconds and overflow as nanoseconds, so both are compared.
    nanosecond_decoding: Option<ArrowReaderMetadata>,
}

impl Decoder for ParquetFile {
    const FORMAT: &str = "Parquet";

    fn open(input: &Input) -> Result<Self, ReadError> {
        let (source, (footer, stored)) = (Source::new(input)?, footer::read(input)?);
        let damaged = |error| Self::damaged(input, error);
        let decoding = |int96_unit| schema::decoding(&footer, stored.columns(), int96_unit).map_err(damaged);
        let has_int96 = stored.columns().iter().any(|leaf| leaf.physical_type() == Physical::INT96);
        let nanosecond_decoding = has_int96.then(|| decoding(TimeUnit::Nanosecond)).transpose()?;
        // A group with no leaves has no Arrow field.
        let roots = (0..stored.num_columns()).map(|leaf| stored.get_column_root_idx(leaf)).dedup_with_count();
        let leaves = roots.scan(0, |end, (count, _)| Some(std::mem::replace(end, *end + count)..*end)).collect();
        Ok(Self { leaves, decoding: decoding(TimeUnit::Microsecond)?, nanosecond_decoding, source })
    }

    fn fields(&self) -> &Fields {
        self.decoding.schema().fields()
    }

    fn part_rows(&self) -> Vec<u64> {
        self.decoding.metadata().row_groups().iter().map(|group| group.num_rows() as u64).collect()
    }

    fn bounds(&self, part: usize, field: usize) -> Option<(ArrayRef, ArrayRef)> {
        bounds::find(self.decoding.metadata(), part, self.leaves[field].start, &self.fields()[field])
    }

    fn is_full(&self, part: usize, field: usize) -> bool {
        let stored = self.decoding.metadata().row_group(part).columns().get(self.leaves[field].start);
        // Arrow before 6.0 counted no nulls in a dictionary of text.
        let stored = stored.filter(|stored| stored.column_type() != Physical::BYTE_ARRAY);
        let (nulls, field) = (stored.and_then(|stored| stored.statistics()?.null_count_opt()), &self.fields()[field]);
        !field.data_type().is_nested() && (!field.is_nullable() || nulls == Some(0))
    }

    fn pages(&self, part: usize, field: usize, finish: Finish) -> Option<Box<dyn Pages>> {
        let group = self.decoding.metadata().row_group(part);
        let (stored, ty) = (group.columns().get(self.leaves[field].start)?, self.fields()[field].data_type());
        Some(Box::new(pages::Chunk::new(&self.source.input, stored, group.num_rows() as usize, ty, finish)?))
    }

    fn decode(&self, part: usize, fields: &[usize], selection: Option<&BooleanBuffer>) -> Result<Decoded, ReadError> {
        let (group, leaves) =
            (self.decoding.metadata().row_group(part), fields.iter().map(|it| self.leaves[*it].clone()));
        self.source.prefetch(leaves.flatten().map(|leaf| group.column(leaf)))?;
        let batches = self.batches(&self.decoding, part, fields, selection)?;
        let Some(decoding) = &self.nanosecond_decoding else { return Ok(batches) };
        let has_int96 = |field: &usize| decoding.schema().fields()[*field] != self.fields()[*field];
        let (places, again): (Vec<_>, Vec<_>) = fields.iter().enumerate().filter(|(_, it)| has_int96(it)).unzip();
        if again.is_empty() {
            return Ok(batches);
        }
        let (input, names) = (self.source.input.clone(), self.fields().clone());
        Ok(Box::new(batches.zip(self.batches(decoding, part, &again, selection)?).map(move |(micros, nanos)| {
            let micros = micros?;
            for (place, field, nanos) in itertools::izip!(&places, &again, nanos?) {
                let checked = check_int96(&micros[*place], &nanos);
                checked.map_err(|cause| column_error(&input, names[*field].name(), cause))?;
            }
            Ok(micros)
        })))
    }
}

impl ParquetFile {
    fn batches(
        &self,
        decoding: &ArrowReaderMetadata,
        part: usize,
        fields: &[usize],
        selection: Option<&BooleanBuffer>,
    ) -> Result<Decoded, ReadError> {
        let leaves = fields.iter().flat_map(|field| self.leaves[*field].clone());
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.source.clone(), decoding.clone())
            .with_row_groups(vec![part])
            .with_projection(ProjectionMask::leaves(decoding.parquet_schema(), leaves))
            .with_row_selection_policy(RowSelectionPolicy::Auto { threshold: SHORTEST_SKIPPED_RUN })
            .with_batch_size(BATCH_ROWS);
        if let Some(rows) = selection {
            builder = builder.with_row_selection(RowSelection::from_boolean_buffer(rows.clone()));
        }
        let input = self.source.input.clone();
        let batches = builder.build().map_err(|error| Self::damaged(&input, error))?;
        Ok(Box::new(batches.map(move |batch| Ok(batch.map_err(|error| Self::damaged(&input, error))?.into_parts().1))))
    }
}

/// Checks that decoding INT96 timestamps as microseconds lost nothing. The nanoseconds wrap far from 1970.
fn check_int96(micros: &ArrayRef, nanos: &ArrayRef) -> Result<(), String> {
    if micros.data_type() == nanos.data_type() {
        return Ok(());
    }
    if !matches!(micros.data_type(), DataType::Timestamp(..)) {
        let inner = |array: &ArrayRef| array.to_data().child_data().iter().cloned().map(make_array).collect_vec();
        return inner(micros).iter().zip(inner(nanos)).try_for_each(|(micros, nanos)| check_int96(micros, &nanos));
    }
    let (micros, nanos) = (ticks(micros)?, ticks(nanos)?);
    let lossy = micros.iter().zip(&nanos).find(|(micros, nanos)| micros.map(|time| time.wrapping_mul(1000)) != *nanos);
    lossy.and_then(|(micros, _)| micros).map_or(Ok(()), |micros| Err(too_fine(micros)))
}
