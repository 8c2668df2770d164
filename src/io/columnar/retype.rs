//! Converts a column to its declared type, or to the wider one of another file, exactly or not at all.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringViewArray,
    TimestampMicrosecondArray, new_null_array,
};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use itertools::Itertools;

use super::convert::{cast, join_parts, map_elements};
use crate::io::error::excerpt;
use crate::io::{arrow_type, nested_type};
use crate::value::time::{MICROS_PER_DAY, parse_timestamp};
use crate::value::{Decimal, Float, Type, Value};

pub fn is_possible(from: &Type, to: &Type) -> bool {
    use Type::*;
    if from.is_compound() || matches!(from, Bag { .. }) {
        return false;
    }
    from == to
        || from.is_number() && to.is_number()
        || matches!((from, to), (Null | Text, _) | (_, Text) | (Int, Bool) | (Date | Timestamp, Date | Timestamp))
}

/// Whether stored values sort as the final ones do. Statistics leave NaN out, so floats never qualify.
pub fn keeps_order(stored: &DataType, from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Float | Type::Null, _) | (_, Type::Float) => false,
        (Type::Text, Type::Text) => *stored == DataType::Utf8View,
        _ => *from != Type::Text && *to != Type::Text,
    }
}

pub fn array(array: ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef, String> {
    Ok(match (from, to) {
        _ if from == to => array,
        (Type::Null, _) => new_null_array(&nested_type(to), array.len()),
        (_, Type::Bag { .. }) => {
            map_elements(&array, |elements| self::array(elements.clone(), from.element(), to.element()))?
        }
        (_, Type::Tuple(_) | Type::Record(_)) => {
            let parts = to.parts().enumerate().map(|(index, ty)| {
                let own = to.counterpart(index, from);
                self::array(array.as_struct().column(own).clone(), from.part(own), ty)
            });
            join_parts(&array, parts.try_collect()?, to)
        }
        (Type::Int, Type::Decimal(_)) | (Type::Date, Type::Timestamp) => cast(&array, &arrow_type(to))?,
        (_, Type::Bool) => Arc::new(each::<_, BooleanArray>(&array, to, to_bool)?),
        (_, Type::Int) => {
            Arc::new(each::<_, Int64Array>(&array, to, |value| i64::try_from(to_decimal(value)?.units_at(0)?).ok())?)
        }
        (_, Type::Decimal(scale)) => {
            let units: Decimal128Array = each(&array, to, |value| to_decimal(value)?.units_at(*scale))?;
            Arc::new(units.with_data_type(arrow_type(to)))
        }
        (_, Type::Float) => Arc::new(each::<_, Float64Array>(&array, to, to_float)?),
        (_, Type::Date) => Arc::new(each::<_, Date32Array>(&array, to, |value| {
            to_micros(value)
                .filter(|micros| micros % MICROS_PER_DAY == 0)
                .map(|micros| (micros / MICROS_PER_DAY) as i32)
        })?),
        (_, Type::Timestamp) => Arc::new(each::<_, TimestampMicrosecondArray>(&array, to, to_micros)?),
        _ => Arc::new(each::<_, StringViewArray>(&array, to, |value| Some(value.plain()))?),
    })
}

/// The most digits after the point in a column that is to be read as decimals.
pub fn scale(array: &ArrayRef) -> u8 {
    (0..array.len()).filter_map(|row| Some(to_decimal(&value(array, row)?)?.scale)).max().unwrap_or(0)
}

/// One single value of a column that is held as the language holds it, unless it is null.
pub fn value(array: &dyn Array, row: usize) -> Option<Value> {
    Some(match array.data_type() {
        _ if array.is_null(row) => return None,
        DataType::Boolean => Value::Bool(array.as_boolean().value(row)),
        DataType::Int64 => Value::Int(array.as_primitive::<Int64Type>().value(row)),
        DataType::Decimal128(_, scale) => {
            Value::Decimal(Decimal { units: array.as_primitive::<Decimal128Type>().value(row), scale: *scale as u8 })
        }
        DataType::Float64 => Value::float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Date32 => Value::Date(array.as_primitive::<Date32Type>().value(row)),
        DataType::Timestamp(..) => Value::Timestamp(array.as_primitive::<TimestampMicrosecondType>().value(row)),
        DataType::Utf8View => Value::text(array.as_string_view().value(row)),
        _ => return None,
    })
}

fn each<T, A: FromIterator<Option<T>>>(
    array: &ArrayRef,
    to: &Type,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<A, String> {
    let misfit = |value: &Value| format!("{} does not fit the type {to}", excerpt(&value.plain()));
    let converted = (0..array.len())
        .map(|row| value(array, row).map(|value| convert(&value).ok_or_else(|| misfit(&value))).transpose());
    // Arrow's builders want to know the length, which an iterator that may fail does not tell.
    Ok(converted.collect::<Result<Vec<_>, _>>()?.into_iter().collect())
}

fn to_bool(value: &Value) -> Option<bool> {
    match value.plain().trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

/// A float counts as the digits that it prints.
fn to_decimal(value: &Value) -> Option<Decimal> {
    match value {
        Value::Int(int) => Some(Decimal { units: (*int).into(), scale: 0 }),
        Value::Decimal(decimal) => Some(*decimal),
        Value::Float(float) => Decimal::parse(&float.get().to_string()),
        Value::Text(text) => Decimal::parse(text.trim()),
        _ => None,
    }
}

/// An int or a decimal must have the digits that its float prints.
fn to_float(value: &Value) -> Option<f64> {
    if let Value::Text(text) = value {
        let float: f64 = text.trim().parse().ok()?;
        let overflows = float.is_infinite() && text.contains(|character: char| character.is_ascii_digit());
        return (!overflows).then(|| Float::new(float).get());
    }
    let decimal = to_decimal(value)?;
    let float = decimal.to_f64();
    let has_few_digits = decimal.units.unsigned_abs() < 10u128.pow(f64::DIGITS);
    (has_few_digits || to_decimal(&Value::float(float))?.units_at(decimal.scale)? == decimal.units).then_some(float)
}

fn to_micros(value: &Value) -> Option<i64> {
    match value {
        Value::Timestamp(micros) => Some(*micros),
        Value::Text(text) => parse_timestamp(text.trim()),
        _ => None,
    }
}
