//! From one type to another: the widenings that lowering inserts, and the conversions that users call.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    DataType, Date32Type as Date, Decimal128Type as Exact, Float64Type as Float, Int64Type as Int,
    TimestampMicrosecondType as Timestamp,
};

use super::number::{product, whole};
use super::{Call, Cause, OVERFLOW, TRY};
use crate::engine::vector::scale;
use crate::value::time::{MICROS_PER_DAY, parse_timestamp};
use crate::value::{Decimal, Value};

const NOT_AN_INT: Cause = Cause { title: "this text is not an int", hint: TRY };
const NOT_A_NUMBER: Cause = Cause { title: "this text is not a number", hint: TRY };
const TOO_PRECISE: Cause =
    Cause { title: "`toDecimal` keeps 10 digits after the point, and this has more", hint: "use `toFloat`" };
const NOT_A_DATE: Cause = Cause {
    title: "this text is not a date",
    hint: "write \"2024-01-31\" or \"2024-01-31T10:00:00\"; `parseDate` reads other spellings, and `try` gives null instead",
};

pub fn convert(call: &mut Call) -> ArrayRef {
    let operand = &call.operands[0];
    let (from, to) = (scale(operand.ty()), scale(call.ty));
    match (operand.ty(), call.ty) {
        (from, to) if from == to => operand.array.clone(),
        (_, DataType::Utf8View) => call
            .each_text(|row| Some(operand.value(row)).filter(|value| *value != Value::Null).map(|value| value.plain())),
        (DataType::Utf8View, _) => parse(call),
        (DataType::Int64, DataType::Float64) => call.pairwise::<Int, Float>(|int, _| Ok(int as f64)),
        (DataType::Int64, _) => {
            let power = Decimal::power(to);
            call.pairwise::<Int, Exact>(|int, _| product(int.into(), power))
        }
        (DataType::Float64, DataType::Int64) => call.pairwise::<Float, Int>(|float, _| whole(float)),
        (DataType::Float64, _) => call.pairwise::<Float, Exact>(|float, _| {
            // The digits that the float prints with, where they fit; rounded otherwise.
            let units = |digits: String| Decimal::parse(&digits)?.units_at(to);
            units(float.to_string()).or_else(|| units(format!("{float:.0$}", to.into()))).ok_or(OVERFLOW)
        }),
        (DataType::Decimal128(..), DataType::Int64) => {
            call.pairwise::<Exact, Int>(|units, _| (units / Decimal::power(from)).try_into().map_err(|_| OVERFLOW))
        }
        (DataType::Decimal128(..), DataType::Float64) => {
            call.pairwise::<Exact, Float>(|units, _| Ok(Decimal { units, scale: from }.to_f64()))
        }
        (DataType::Decimal128(..), _) => {
            let power = Decimal::power(to - from);
            call.pairwise::<Exact, Exact>(|units, _| product(units, power))
        }
        (DataType::Date32, _) => {
            call.pairwise::<Date, Timestamp>(|days, _| i64::from(days).checked_mul(MICROS_PER_DAY).ok_or(OVERFLOW))
        }
        _ => call.pairwise::<Timestamp, Date>(|micros, _| Ok(day_of(micros))),
    }
}

fn day_of(micros: i64) -> i32 {
    micros.div_euclid(MICROS_PER_DAY) as i32
}

fn parse(call: &mut Call) -> ArrayRef {
    let texts = call.operands[0].texts();
    let text = |row| texts(row).map(str::trim);
    match call.ty {
        DataType::Int64 => call.each::<Int>(|row| Some(text(row)?.parse().map_err(|_| NOT_AN_INT))),
        DataType::Float64 => call.each::<Float>(|row| {
            Some(
                text(row)?
                    .parse()
                    .ok()
                    .filter(|float: &f64| float.is_finite())
                    .map(|float| float + 0.0)
                    .ok_or(NOT_A_NUMBER),
            )
        }),
        DataType::Date32 => call.each::<Date>(|row| Some(parse_timestamp(text(row)?).map(day_of).ok_or(NOT_A_DATE))),
        DataType::Timestamp(..) => call.each::<Timestamp>(|row| Some(parse_timestamp(text(row)?).ok_or(NOT_A_DATE))),
        ty => call.each::<Exact>(|row| {
            let at_scale = |decimal: Decimal| {
                decimal.units_at(scale(ty)).ok_or(if decimal.scale > scale(ty) { TOO_PRECISE } else { OVERFLOW })
            };
            Some(Decimal::parse(text(row)?).ok_or(NOT_A_NUMBER).and_then(at_scale))
        }),
    }
}
