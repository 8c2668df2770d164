//! The least and greatest value of a column in a row group, where the footer's statistics can be trusted.

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, Type as Physical};
use parquet::file::metadata::ParquetMetaData;

pub fn find(footer: &ParquetMetaData, part: usize, leaf: usize, field: &Field) -> Option<(ArrayRef, ArrayRef)> {
    let (file, group) = (footer.file_metadata(), footer.row_group(part));
    let statistics = group.column(leaf).statistics()?;
    if field.data_type().is_nested() || statistics.physical_type() == Physical::INT96 {
        return None;
    }
    // Before files named their order, writers compared everything as signed numbers or signed bytes.
    let is_signed = matches!(statistics.physical_type(), Physical::BOOLEAN | Physical::INT32 | Physical::INT64)
        && !field.data_type().is_unsigned_integer();
    let names_order = matches!(file.column_order(leaf), ColumnOrder::TYPE_DEFINED_ORDER(_));
    if !is_signed && (!names_order || statistics.is_min_max_deprecated()) {
        return None;
    }
    let converter = StatisticsConverter::from_column_index(leaf, field, file.schema_descr()).ok()?;
    Some((converter.row_group_mins([group]).ok()?, converter.row_group_maxes([group]).ok()?))
}
