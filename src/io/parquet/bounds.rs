//! The least and greatest value of a column in a row group, where the footer's statistics can be trusted.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::{ColumnOrder, Type as Physical};
use datafusion::parquet::file::metadata::ParquetMetaData;

use super::schema::Column;
use super::{convert, retype};
use crate::value::{Type, Value};

pub fn find(footer: &ParquetMetaData, part: usize, column: &Column, ty: &Type) -> Option<(Value, Value)> {
    let leaf = column.leaf.filter(|_| column.is_readable() && !column.is_int96 && keeps_order(column, ty))?;
    let (file, group) = (footer.file_metadata(), footer.row_group(part));
    let statistics = group.column(leaf).statistics()?;
    // Before files named their order, writers compared everything as signed numbers or signed bytes.
    let is_signed = matches!(statistics.physical_type(), Physical::BOOLEAN | Physical::INT32 | Physical::INT64)
        && !column.decoded.data_type().is_unsigned_integer();
    let names_order = matches!(file.column_order(leaf), ColumnOrder::TYPE_DEFINED_ORDER(_));
    if !is_signed && (!names_order || statistics.is_min_max_deprecated()) {
        return None;
    }
    let converter = StatisticsConverter::from_column_index(leaf, &column.decoded, file.schema_descr()).ok()?;
    let value = |bound: ArrayRef| {
        retype::value(&retype::array(convert::array(&bound, &column.ty).ok()?, &column.ty, ty).ok()?, 0)
    };
    Some((value(converter.row_group_mins([group]).ok()?)?, value(converter.row_group_maxes([group]).ok()?)?))
}

/// Whether the stored values sort as the final ones do. Statistics leave NaN out, so floats never qualify.
fn keeps_order(column: &Column, ty: &Type) -> bool {
    match (&column.ty, ty) {
        (Type::Float | Type::Null, _) | (_, Type::Float) => false,
        (Type::Text, Type::Text) => *column.decoded.data_type() == DataType::Utf8View,
        (from, to) => *from != Type::Text && *to != Type::Text,
    }
}
