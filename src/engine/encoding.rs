//! Several columns as one value that sorts as they do, ascending with nulls last.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, new_null_array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion_common::Result;

pub fn converter(types: impl IntoIterator<Item = DataType>) -> Result<RowConverter> {
    let options = SortOptions { descending: false, nulls_first: false };
    Ok(RowConverter::new(types.into_iter().map(|ty| SortField::new_with_options(ty, options)).collect())?)
}

pub fn to_rows(columns: &[ArrayRef]) -> Result<Rows> {
    Ok(converter(columns.iter().map(|column| column.data_type().clone()))?.convert_columns(columns)?)
}

pub fn from_rows<'a>(
    rows: impl IntoIterator<Item = &'a [u8]>,
    types: impl IntoIterator<Item = DataType>,
) -> Result<Vec<ArrayRef>> {
    let converter = converter(types)?;
    let parser = converter.parser();
    Ok(converter.convert_rows(rows.into_iter().map(|bytes| parser.parse(bytes)))?)
}

/// Flips a negative float's bits so that they order as the floats do. It is its own inverse.
pub fn ordinal(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// One float becomes an int, anything else bytes. The result is null where the first column is.
pub fn encode(columns: &[ArrayRef], encoding: &DataType) -> Result<ArrayRef> {
    if *encoding == DataType::Int64 {
        return Ok(Arc::new(
            columns[0].as_primitive::<Float64Type>().unary::<_, Int64Type>(|float| ordinal(float.to_bits() as i64)),
        ));
    }
    let rows = to_rows(columns)?;
    Ok(Arc::new(
        rows.iter()
            .enumerate()
            .map(|(index, row)| columns[0].is_valid(index).then(|| row.data()))
            .collect::<LargeBinaryArray>(),
    ))
}

pub fn decode(encoded: &ArrayRef, types: &[DataType]) -> Result<Vec<ArrayRef>> {
    if let Some(ordinals) = encoded.as_primitive_opt::<Int64Type>() {
        return Ok(vec![Arc::new(ordinals.unary::<_, Float64Type>(|int| f64::from_bits(ordinal(int) as u64)))]);
    }
    let null = to_rows(&types.iter().map(|ty| new_null_array(ty, 1)).collect::<Vec<_>>())?;
    from_rows(encoded.as_binary::<i64>().iter().map(|bytes| bytes.unwrap_or(null.row(0).data())), types.iter().cloned())
}
