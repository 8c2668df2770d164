//! Values in Parquet's plain encoding, for the types that most columns have.

use std::sync::Arc;

use arrow::array::{ArrayRef, MAX_INLINE_VIEW_LEN, PrimitiveArray, StringViewArray, make_view};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
};
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

/// Reads so many values.
pub type Reading = Box<dyn Fn(Bytes, usize) -> Result<ArrayRef> + Send + Sync>;

/// How to read a column as `ty`, or as a wider type that means the same.
pub fn reading(column: &ColumnDescriptor, ty: &DataType) -> Option<Reading> {
    use DataType::*;
    Some(match (column.physical_type(), ty) {
        (Physical::INT32, Int8 | Int16 | Int32 | UInt8 | UInt16) => {
            fixed::<Int64Type, _>(&Int64, |int| i32::from_le_bytes(int).into())
        }
        (Physical::INT32, Date32) => fixed::<Date32Type, _>(ty, i32::from_le_bytes),
        (Physical::INT32, Decimal128(..)) => fixed::<Decimal128Type, _>(ty, |units| i32::from_le_bytes(units).into()),
        (Physical::INT64, Int64) => fixed::<Int64Type, _>(ty, i64::from_le_bytes),
        (Physical::INT64, Decimal128(..)) => fixed::<Decimal128Type, _>(ty, |units| i64::from_le_bytes(units).into()),
        (Physical::INT64, Timestamp(TimeUnit::Millisecond, _)) => {
            fixed::<TimestampMillisecondType, _>(ty, i64::from_le_bytes)
        }
        (Physical::INT64, Timestamp(TimeUnit::Microsecond, _)) => {
            fixed::<TimestampMicrosecondType, _>(ty, i64::from_le_bytes)
        }
        (Physical::INT64, Timestamp(TimeUnit::Nanosecond, _)) => {
            fixed::<TimestampNanosecondType, _>(ty, i64::from_le_bytes)
        }
        (Physical::FLOAT, Float32) => fixed::<Float32Type, _>(ty, f32::from_le_bytes),
        (Physical::DOUBLE, Float64) => fixed::<Float64Type, _>(ty, f64::from_le_bytes),
        (Physical::BYTE_ARRAY, Utf8View) => Box::new(texts),
        (Physical::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) => {
            macro_rules! by_length {
                ($($length:literal)*) => {
                    match column.type_length() { $($length => fixed::<Decimal128Type, $length>(ty, big_endian),)* _ => return None }
                };
            }
            by_length!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
        }
        _ => return None,
    })
}

fn cut_short() -> ParquetError {
    ParquetError::EOF("a page has too few values".into())
}

fn fixed<T: ArrowPrimitiveType, const N: usize>(
    ty: &DataType,
    value: impl Fn([u8; N]) -> T::Native + Send + Sync + 'static,
) -> Reading {
    let ty = ty.clone();
    Box::new(move |bytes, count| {
        let values: Vec<_> =
            bytes.as_chunks().0.get(..count).ok_or_else(cut_short)?.iter().map(|bytes| value(*bytes)).collect();
        Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), None).with_data_type(ty.clone())))
    })
}

fn big_endian<const N: usize>(bytes: [u8; N]) -> i128 {
    let mut padded = [0; 16];
    padded[..N].copy_from_slice(&bytes);
    i128::from_be_bytes(padded) >> (8 * (16 - N))
}

fn texts(bytes: Bytes, count: usize) -> Result<ArrayRef> {
    let (mut views, mut end, mut lengths, mut longest) = (Vec::with_capacity(count.min(bytes.len())), 0, 0, 0);
    for _ in 0..count {
        let (length, rest) = bytes[end..].split_first_chunk().ok_or_else(cut_short)?;
        let length = u32::from_le_bytes(*length);
        views.push(make_view(rest.get(..length as usize).ok_or_else(cut_short)?, 0, end as u32 + 4));
        (end, lengths, longest) = (end + 4 + length as usize, lengths | length, length.max(longest));
    }
    let is_text = lengths & 0x8080_8080 == 0 && simdutf8::basic::from_utf8(&bytes[..end]).is_ok();
    let buffers = if longest <= MAX_INLINE_VIEW_LEN { Vec::new() } else { vec![bytes.into()] };
    Ok(Arc::new(match is_text {
        // SAFETY: each view was made from a slice of the buffer. The lengths between the slices are ASCII, so each
        // slice starts and ends between two characters of the whole, which is UTF-8.
        true => unsafe { StringViewArray::new_unchecked(views.into(), buffers, None) },
        false => StringViewArray::try_new(views.into(), buffers, None)?,
    }))
}
