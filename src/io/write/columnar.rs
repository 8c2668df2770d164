//! Parquet and Arrow files. Their schema marks what Arrow's types leave unsaid, so that they read back exactly.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, NullArray, RecordBatch, RecordBatchWriter, StructArray};
use arrow::compute::{cast, concat, max, min};
use arrow::datatypes::{DataType, Decimal128Type, Field, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::data::{Piece, in_order};
use super::{Column, Data, Result, refusal};
use crate::io::arrow_type;
use crate::io::columnar::{MOST_DEPTH, Mark};
use crate::value::{Decimal, Type};

/// The rows of a row group or record batch.
const GROUP_ROWS: usize = 1 << 17;

pub fn check(row: &Type, format: &str) -> Result<()> {
    /// `levels` is how many more the file could be read back with.
    fn holds(ty: &Type, levels: usize, format: &str) -> Result<()> {
        let inner = |part: &Type| match levels.checked_sub(1) {
            Some(levels) => holds(part, levels, format),
            None => Err(refusal(format!("a column of {format} may nest {MOST_DEPTH} deep, and this one nests deeper"))),
        };
        match ty {
            Type::Bag { element, .. } => inner(element),
            _ if ty.is_compound() && ty.parts().len() == 0 => {
                Err(refusal(format!("{format} cannot hold a record without fields; leave it out, or use JSON")))
            }
            _ => ty.parts().try_for_each(inner),
        }
    }
    // The parts of a row are the columns, and any other value is one itself.
    holds(row, MOST_DEPTH - usize::from(!row.is_compound()), format)
}

pub fn parquet(out: &mut (dyn Write + Send), data: &Data) -> Result<()> {
    let schema = schema(data, "Parquet")?;
    // A column with many distinct values gives up its dictionary early, as it would save little.
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_dictionary_page_size_limit(64 << 10);
    let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build()));
    let (mut file, groups) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(from_parquet)?;
    let encode = |piece: &Piece| {
        let (mut writers, mut chunks) =
            (groups.create_column_writers(piece.start / GROUP_ROWS)?.into_iter(), Vec::new());
        let arrays = piece.arrays()?;
        for (column, field) in Column::split(&data.ty, 1).iter().zip(schema.fields()) {
            for (leaf, mut writer) in compute_leaves(field, &whole(&arrays, column, field)?)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
                chunks.push(writer.close()?);
            }
        }
        Ok(chunks)
    };
    in_order(
        &data.pieces(GROUP_ROWS),
        2,
        |piece| encode(piece).map_err(from_parquet),
        |chunks| {
            let mut group = file.next_row_group().map_err(from_parquet)?;
            let appended = chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group));
            appended.and_then(|()| group.close()).map(drop).map_err(from_parquet)
        },
    )?;
    file.close().map(drop).map_err(from_parquet)
}

pub fn arrow(out: &mut dyn Write, data: &Data, is_stream: bool) -> Result<()> {
    fn fill(file: Result<impl RecordBatchWriter, ArrowError>, schema: &SchemaRef, data: &Data) -> Result<()> {
        let (mut file, columns) = (file.map_err(from_arrow)?, Column::split(&data.ty, 1));
        let batch = |piece: &Piece| {
            let rows = piece.arrays()?;
            let arrays = columns.iter().zip(schema.fields()).map(|(column, field)| whole(&rows, column, field));
            arrays.try_collect().and_then(|arrays| RecordBatch::try_new(schema.clone(), arrays)).map_err(from_arrow)
        };
        in_order(&data.pieces(GROUP_ROWS), 1, batch, |batch| file.write(&batch).map_err(from_arrow))?;
        file.close().map_err(from_arrow)
    }
    let schema = schema(data, "Arrow")?;
    if is_stream {
        fill(StreamWriter::try_new(out, &schema), &schema, data)
    } else {
        fill(FileWriter::try_new(out, &schema), &schema, data)
    }
}

fn schema(data: &Data, format: &str) -> Result<SchemaRef> {
    let found = data.survey(|rows| {
        if data.ty.is_compound() && rows.null_count() > 0 {
            let cause = format!("{format} cannot tell a row that is null from a row of nulls");
            return Err(refusal(format!(
                "{cause}; leave such rows out, or wrap each row, as in `[{{row}} | row <- rows]`"
            )));
        }
        Ok(magnitudes(&data.ty, rows))
    })?;
    let mut largest = (0..).map(|decimal| found.iter().map(|each| each[decimal]).max().unwrap_or(0));
    Ok(Arc::new(Schema::new(fields(&data.ty, &mut largest, format == "Parquet"))))
}

/// The largest units of each decimal in a type, from left to right.
fn magnitudes(ty: &Type, array: &ArrayRef) -> Vec<i128> {
    match ty {
        Type::Decimal(_) => {
            let units = array.as_primitive::<Decimal128Type>();
            vec![min(units).unwrap_or(0).abs().max(max(units).unwrap_or(0).abs())]
        }
        Type::Bag { element, .. } => magnitudes(element, array.as_list::<i32>().values()),
        _ => ty.parts().enumerate().flat_map(|(index, ty)| magnitudes(ty, array.as_struct().column(index))).collect(),
    }
}

fn fields(ty: &Type, largest: &mut dyn Iterator<Item = i128>, is_parquet: bool) -> Fields {
    Column::split(ty, 1).into_iter().map(|column| field(&column.heading, column.ty, largest, is_parquet)).collect()
}

/// How values are stored. `largest` has the [`magnitudes`] of their decimals.
fn field(name: &str, ty: &Type, largest: &mut dyn Iterator<Item = i128>, is_parquet: bool) -> Field {
    let (stored, mark) = match ty {
        Type::Null => (DataType::Null, Some(Mark::Null)),
        Type::Text => (DataType::Utf8, None),
        Type::Decimal(scale) => {
            (DataType::Decimal128(precision(largest.next().unwrap_or(0), *scale), *scale as i8), None)
        }
        Type::Tuple(_) => (DataType::Struct(fields(ty, largest, is_parquet)), Some(Mark::Tuple)),
        Type::Record(_) => (DataType::Struct(fields(ty, largest, is_parquet)), None),
        Type::Bag { element, ordered } => {
            let element = field(if is_parquet { "element" } else { "item" }, element, largest, is_parquet);
            (DataType::List(element.into()), (!ordered).then_some(Mark::Bag))
        }
        _ => (arrow_type(ty), None),
    };
    mark.into_iter().fold(Field::new(name, stored, true), |field, mark| mark.put_on(field))
}

/// The digits of the narrowest storage that holds the decimals: 32, 64 or 128 bits.
fn precision(largest: i128, scale: u8) -> u8 {
    [9, 18].into_iter().find(|digits| scale <= *digits && largest < Decimal::power(*digits)).unwrap_or(Decimal::DIGITS)
}

/// One column of some rows, in one array and as it is stored.
fn whole(rows: &[ArrayRef], column: &Column, field: &Field) -> Result<ArrayRef, ArrowError> {
    let arrays = rows.iter().map(|rows| &**column.array(rows)).collect_vec();
    stored(&concat(&arrays)?, field.data_type())
}

fn stored(array: &ArrayRef, ty: &DataType) -> Result<ArrayRef, ArrowError> {
    Ok(match ty {
        DataType::Null => Arc::new(NullArray::new(array.len())),
        DataType::Decimal128(..) => Arc::new(array.as_primitive::<Decimal128Type>().clone().with_data_type(ty.clone())),
        DataType::Struct(fields) => {
            let parts = array.as_struct().columns().iter().zip(fields);
            let parts = parts.map(|(part, field)| stored(part, field.data_type())).try_collect()?;
            Arc::new(StructArray::try_new(fields.clone(), parts, array.nulls().cloned())?)
        }
        DataType::List(element) => {
            let (_, offsets, elements, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(element.clone(), offsets, stored(&elements, element.data_type())?, nulls)?)
        }
        _ => cast(array, ty)?,
    })
}

/// A full disk keeps its own words.
fn from_parquet(error: ParquetError) -> std::io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(std::io::Error::other, |error| *error),
        other => std::io::Error::other(other),
    }
}

fn from_arrow(error: ArrowError) -> std::io::Error {
    if let ArrowError::IoError(_, error) = error { error } else { std::io::Error::other(error) }
}
