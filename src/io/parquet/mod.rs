//! Parquet files. Opening reads only the footer; each row group is a part.

mod bounds;
mod convert;
mod retype;
mod schema;
mod source;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{SchemaRef, TimeUnit};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use itertools::Itertools;

use super::{BATCH_ROWS, Batches, Input, Place, ReadError, Request, Spot, Table, batch_schema};
use crate::control::Control;
use crate::value::{Name, Type, Value};
use schema::Column;
use source::Source;

/// Where a selection's runs are shorter than this on average, decoding every row and filtering beats skipping.
const SHORTEST_SKIPPED_RUN: usize = 16;

#[derive(Debug)]
pub struct ParquetTable {
    file: Arc<ParquetFile>,
    schema: Vec<(Name, Type)>,
    parts: Vec<Range<u64>>,
}

/// What a table shares with the readers of its parts.
#[derive(Debug)]
struct ParquetFile {
    source: Source,
    columns: Vec<Column>,
    decoding: ArrowReaderMetadata,
    /// INT96 timestamps lose digits when decoded as microseconds and overflow as nanoseconds, so both are compared.
    nanosecond_decoding: Option<ArrowReaderMetadata>,
}

pub fn open(inputs: &[Input], request: &Request, control: &Control) -> Result<ParquetTable, ReadError> {
    request.allow_options(&[])?;
    let [input] = inputs else { return Err(request.error("several files match")) };
    let source = Source::new(input)?;
    let footer = Arc::new(decode(&source, || ParquetMetaDataReader::new().parse_and_finish(&source))?);
    let parts = parts(&footer).ok_or_else(|| damaged(&source, "the row counts in its footer disagree"))?;
    let columns = decode(&source, || schema::columns(footer.file_metadata(), &request.declared))?;
    let names = columns.iter().map(|column| column.name.clone()).collect_vec();
    if let Some(name) = names.iter().duplicates().next() {
        return Err(request.error(format!("two columns are named `{name}`")));
    }
    let decoding = |int96_unit| decode(&source, || schema::decoding(&footer, &columns, int96_unit));
    let has_int96 = columns.iter().any(|column| column.is_int96);
    let nanosecond_decoding = has_int96.then(|| decoding(TimeUnit::Nanosecond)).transpose()?;
    let decoding = decoding(TimeUnit::Microsecond)?;
    let schema = columns.iter().map(|column| (column.name.clone(), column.ty.clone())).collect();
    let file = Arc::new(ParquetFile { source, columns, decoding, nanosecond_decoding });
    let mut table = ParquetTable { file, schema, parts };
    for (column, declared) in request.declared_types(&names)?.into_iter().enumerate() {
        if let Some(declared) = declared {
            table.schema[column].1 = table.declare(column, declared, request, control)?;
        }
    }
    Ok(table)
}

fn parts(footer: &ParquetMetaData) -> Option<Vec<Range<u64>>> {
    let mut end = 0u64;
    let parts = footer.row_groups().iter().map(|group| {
        let start = end;
        end = start.checked_add(group.num_rows().try_into().ok()?)?;
        Some(start..end)
    });
    parts.collect::<Option<_>>().filter(|_| footer.file_metadata().num_rows().try_into() == Ok(end))
}

impl ParquetTable {
    /// The final type of a column that is declared as `declared`.
    fn declare(&self, index: usize, declared: &Type, request: &Request, control: &Control) -> Result<Type, ReadError> {
        let column = &self.file.columns[index];
        column.check_readable().map_err(|cause| self.file.error(index, cause))?;
        if !retype::is_possible(&column.ty, declared) {
            return Err(self.file.error(index, format!("its type, {}, does not convert to {declared}", column.ty)));
        }
        match (declared, &column.ty) {
            (Type::Decimal(_), Type::Float | Type::Text) => {}
            (Type::Decimal(_), stored) => return Ok(Type::Decimal(stored.scale())),
            _ => return Ok(declared.clone()),
        }
        let mut scale = 0;
        for part in 0..self.parts.len() {
            for batch in self.read(part, &[index], None)? {
                request.stop_if_cancelled(control)?;
                let batch = batch?;
                control.count_rows(batch.num_rows());
                scale = scale.max(retype::scale(batch.column(0)));
            }
        }
        Ok(Type::Decimal(scale))
    }
}

impl Table for ParquetTable {
    fn columns(&self) -> &[(Name, Type)] {
        &self.schema
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn bounds(&self, part: usize, column: usize) -> Option<(Value, Value)> {
        let find =
            || bounds::find(self.file.decoding.metadata(), part, &self.file.columns[column], &self.schema[column].1);
        catch_unwind(AssertUnwindSafe(find)).ok()?
    }

    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError> {
        let file = &self.file;

        for &column in columns {
            file.columns[column].check_readable().map_err(|cause| file.error(column, cause))?;
        }
        let all = (self.parts[part].end - self.parts[part].start) as usize;
        let remaining = selection.map_or(all, BooleanBuffer::count_set_bits);
        if remaining == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let selection = selection.filter(|_| remaining < all);
        let int96 = columns.iter().copied().filter(|&column| file.columns[column].is_int96).collect_vec();
        let nanoseconds = file.nanosecond_decoding.as_ref().filter(|_| !int96.is_empty());
        Ok(Box::new(PartReader {
            file: file.clone(),
            columns: columns.iter().map(|&column| (column, self.schema[column].1.clone())).collect(),
            schema: batch_schema(self, columns),
            batches: file.reader(&file.decoding, part, columns, selection)?,
            nanoseconds: nanoseconds.map(|decoding| file.reader(decoding, part, &int96, selection)).transpose()?,
            remaining,
        }))
    }

    fn places(&self, rows: &[u64]) -> Result<Vec<Place>, ReadError> {
        Ok(rows.iter().map(|row| Place { file: self.file.source.shown().clone(), spot: Spot::Row(row + 1) }).collect())
    }
}

impl ParquetFile {
    fn reader(
        &self,
        decoding: &ArrowReaderMetadata,
        part: usize,
        columns: &[usize],
        selection: Option<&BooleanBuffer>,
    ) -> Result<ParquetRecordBatchReader, ReadError> {
        let leaves = columns.iter().filter_map(|&column| self.columns[column].leaf);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.source.clone(), decoding.clone())
            .with_row_groups(vec![part])
            .with_projection(ProjectionMask::leaves(decoding.parquet_schema(), leaves))
            .with_row_selection_policy(RowSelectionPolicy::Auto { threshold: SHORTEST_SKIPPED_RUN })
            .with_batch_size(BATCH_ROWS);
        decode(&self.source, || match selection {
            Some(rows) => builder.with_row_selection(RowSelection::from_boolean_buffer(rows.clone())).build(),
            None => builder.build(),
        })
    }

    fn error(&self, column: usize, cause: impl Display) -> ReadError {
        ReadError::at(format!("{}, column `{}`", self.source.shown(), self.columns[column].name), cause)
    }
}

struct PartReader {
    file: Arc<ParquetFile>,
    columns: Vec<(usize, Type)>,
    schema: SchemaRef,
    batches: ParquetRecordBatchReader,
    /// The INT96 columns once more.
    nanoseconds: Option<ParquetRecordBatchReader>,
    remaining: usize,
}

impl PartReader {
    fn batch(&mut self) -> Result<RecordBatch, ReadError> {
        let source = &self.file.source;
        let next = |reader: &mut ParquetRecordBatchReader| {
            let batch = decode(source, || reader.next().transpose())?;
            let batch = batch.filter(|batch| (1..=self.remaining).contains(&batch.num_rows()));
            batch.ok_or_else(|| damaged(source, "a row group does not have the rows that the footer counts"))
        };
        let decoded = next(&mut self.batches)?;
        let nanoseconds = self.nanoseconds.as_mut().map(next).transpose()?;
        self.remaining -= decoded.num_rows();

        let finish = |array: &ArrayRef, column: &Column, ty: &Type| {
            if let Some(nanoseconds) = nanoseconds.as_ref().and_then(|batch| batch.column_by_name(&column.name)) {
                convert::check_int96(array, nanoseconds)?;
            }
            retype::array(convert::array(array, &column.ty)?, &column.ty, ty)
        };
        let arrays = decoded.columns().iter().zip(&self.columns).map(|(array, (column, ty))| {
            finish(array, &self.file.columns[*column], ty).map_err(|cause| self.file.error(*column, cause))
        });
        RecordBatch::try_new(self.schema.clone(), arrays.try_collect()?).map_err(|error| damaged(source, error))
    }
}

impl Iterator for PartReader {
    type Item = Result<RecordBatch, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.remaining > 0).then(|| self.batch().inspect_err(|_| self.remaining = 0))
    }
}

/// Runs the Parquet decoder, which panics on some damaged files.
fn decode<T, E: Display>(source: &Source, work: impl FnOnce() -> Result<T, E>) -> Result<T, ReadError> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| damaged(source, error)),
        Err(_) => Err(damaged(source, "its data cannot be decoded")),
    }
}

/// A file that was rewritten while it was read only seems damaged.
fn damaged(source: &Source, cause: impl Display) -> ReadError {
    let error = || ReadError::at(source.shown(), format!("the file is damaged, or is not Parquet: {cause}"));
    source.check_unchanged().err().unwrap_or_else(error)
}
