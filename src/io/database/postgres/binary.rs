//! PostgreSQL's binary format. A value is read exactly, or the reason is given why it cannot be.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, LargeBinaryArray,
    LargeBinaryBuilder, ListArray, StringViewArray, TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use fallible_iterator::FallibleIterator;
use postgres_protocol::types::array_from_sql;

use crate::io::arrow_type;
use crate::io::columnar::widen;
use crate::io::database::driver::each_cell;
use crate::value::time::{DAYS, MICROS_PER_DAY};
use crate::value::{Decimal, Float, Type};

/// PostgreSQL counts time from 2000-01-01.
pub const EPOCH_DAYS: i64 = 10_957;
const DAMAGED: &str = "the server sent a value that is not of the column's type";

pub fn decode(cells: &LargeBinaryArray, ty: &Type) -> Result<ArrayRef, String> {
    Ok(match ty {
        Type::Bool => Arc::new(each_cell::<_, BooleanArray>(cells, |cell| Ok(cell != [0]))?),
        Type::Int => Arc::new(each_cell::<_, Int64Array>(cells, int)?),
        Type::Float => Arc::new(each_cell::<_, Float64Array>(cells, float)?),
        Type::Decimal(scale) => {
            let units: Decimal128Array = each_cell(cells, |cell| {
                let too_long =
                    || format!("with the column's {scale} after the point, a number has more than 38 digits");
                numeric(cell)?.units_at(*scale).ok_or_else(too_long)
            })?;
            Arc::new(units.with_data_type(arrow_type(ty)))
        }
        Type::Date => Arc::new(each_cell::<_, Date32Array>(cells, |cell| Ok(time(cell, 1, i32::MAX.into())? as i32))?),
        Type::Timestamp => {
            Arc::new(each_cell::<_, TimestampMicrosecondArray>(cells, |cell| time(cell, MICROS_PER_DAY, i64::MAX))?)
        }
        Type::Bag { element, .. } => {
            let (mut flat, mut lengths) = (LargeBinaryBuilder::new(), Vec::new());
            for cell in cells {
                let elements = cell.map(elements).transpose()?.unwrap_or_default();
                lengths.push(elements.len());
                flat.extend(elements);
            }
            let (field, values) = (Field::new_list_field(arrow_type(element), true), decode(&flat.finish(), element)?);
            Arc::new(ListArray::new(field.into(), OffsetBuffer::from_lengths(lengths), values, cells.nulls().cloned()))
        }
        _ => Arc::new(each_cell::<_, StringViewArray>(cells, |cell| {
            str::from_utf8(cell).map_err(|_| "it holds bytes that are not UTF-8".into())
        })?),
    })
}

fn int(cell: &[u8]) -> Result<i64, String> {
    match *cell {
        [a, b] => Ok(i16::from_be_bytes([a, b]).into()),
        [a, b, c, d] => Ok(i32::from_be_bytes([a, b, c, d]).into()),
        _ => Ok(i64::from_be_bytes(cell.try_into().map_err(|_| DAMAGED)?)),
    }
}

fn float(cell: &[u8]) -> Result<f64, String> {
    let bits = int(cell)?;
    Ok(Float::new(if cell.len() == 4 { widen(f32::from_bits(bits as u32)) } else { f64::from_bits(bits as u64) }).get())
}

/// Days or microseconds since 1970. The greatest and the least count are the infinities.
fn time(cell: &[u8], per_day: i64, infinity: i64) -> Result<i64, String> {
    let ticks = int(cell)?;
    match ticks.div_euclid(per_day) + EPOCH_DAYS {
        _ if ticks == infinity => Err("it holds infinity".into()),
        _ if ticks == !infinity => Err("it holds -infinity".into()),
        day if day < (*DAYS.start()).into() => Err("it holds a date BC".into()),
        day if day > (*DAYS.end()).into() => Err("it holds a date after the year 9999".into()),
        _ => Ok(ticks + EPOCH_DAYS * per_day),
    }
}

/// The number without the zeros that end its fraction. A cell is pairs of bytes: a count, the first digit's weight,
/// the sign, the scale that it is shown with, and then digits of base 10,000.
fn numeric(cell: &[u8]) -> Result<Decimal, String> {
    let ([_, weight, sign, _, digits @ ..], []) = cell.as_chunks() else { return Err(DAMAGED.into()) };
    let sign = match u16::from_be_bytes(*sign) {
        0 => 1,
        0x4000 => -1,
        0xc000 => return Err("it holds NaN".into()),
        _ => return Err("it holds an infinite number".into()),
    };
    let Some((last, others)) = digits.split_last() else { return Ok(Decimal { units: 0, scale: 0 }) };
    let (mut last, mut base) = (u16::from_be_bytes(*last), 10_000);
    let mut scale = 4 * (others.len() as i64 - i64::from(i16::from_be_bytes(*weight)));
    while scale > 0 && base > 1 && last % 10 == 0 {
        (last, base, scale) = (last / 10, base / 10, scale - 1);
    }
    let exact = || {
        let append = |units: i128, base: i128, digit: u16| units.checked_mul(base)?.checked_add(digit.into());
        let units = others.iter().try_fold(0, |units, digit| append(units, 10_000, u16::from_be_bytes(*digit)))?;
        let units = append(units, base, last)?.checked_mul(10i128.checked_pow((-scale).max(0) as u32)?)?;
        (Decimal::fits(units) && scale <= Decimal::DIGITS.into())
            .then(|| Decimal { units: sign * units, scale: scale.max(0) as u8 })
    };
    exact().ok_or_else(|| "it holds a number of more than 38 digits".into())
}

/// A number's digits after the point, as it is shown or else `trimmed` of zeros, unless they are too many.
pub fn scale(cell: &[u8], trimmed: bool) -> Option<u8> {
    let shown = || u8::try_from(int(cell.get(6..8)?).ok()?).ok().filter(|scale| *scale <= Decimal::DIGITS);
    if trimmed { Some(numeric(cell).ok()?.scale) } else { shown() }
}

pub fn elements(cell: &[u8]) -> Result<Vec<Option<&[u8]>>, String> {
    let array = array_from_sql(cell).map_err(|_| DAMAGED)?;
    match array.dimensions().collect::<Vec<_>>().map_err(|_| DAMAGED)?[..] {
        [only] if only.lower_bound != 1 => Err("it holds an array whose first index is not 1".into()),
        [_, _, ..] => Err("it holds an array of more than one dimension".into()),
        _ => Ok(array.values().collect().map_err(|_| DAMAGED)?),
    }
}
