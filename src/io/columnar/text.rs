//! The exact text of values that the language has no type for.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit};

use super::convert::{cast, ticks};
use super::types::{Mark, places};
use crate::value::Decimal;

pub fn array(decoded: &ArrayRef, mark: Option<Mark>) -> Result<ArrayRef, String> {
    use DataType::*;
    match (decoded.data_type(), mark) {
        (FixedSizeBinary(16), Some(Mark::Uuid)) => Ok(each(decoded.as_fixed_size_binary(), uuid)),
        (FixedSizeBinary(12), Some(Mark::Interval)) => Ok(each(decoded.as_fixed_size_binary(), |bytes| {
            // Unsigned by the specification, but writers store negative intervals all the same.
            let count = |index: usize| i32::from_le_bytes(bytes.as_chunks().0[index]);
            interval(count(0), count(1), Decimal { units: count(2).into(), scale: 3 })
        })),
        // Parquet's decoder leaves some `Utf8` unchecked.
        (Utf8 | FixedSizeBinary(_), _) => {
            let mark = if *decoded.data_type() == Utf8 { Some(Mark::Text) } else { mark };
            array(&cast(decoded, &Binary)?, mark)
        }
        (Binary | LargeBinary | BinaryView, Some(Mark::Text)) => {
            cast(&cast(decoded, &BinaryView)?, &Utf8View).map_err(|_| "it holds bytes that are not UTF-8".into())
        }
        (Binary | LargeBinary | BinaryView, _) => {
            Ok(each(cast(decoded, &BinaryView)?.as_binary_view(), |bytes| hex("\\x", bytes)))
        }
        (Duration(unit), _) => {
            Ok(each(&ticks(decoded)?, |ticks| interval(0, 0, Decimal { units: ticks.into(), scale: places(*unit) })))
        }
        (Interval(_), _) => {
            let intervals = cast(decoded, &Interval(IntervalUnit::MonthDayNano))?;
            Ok(each(intervals.as_primitive::<IntervalMonthDayNanoType>(), |span| {
                interval(span.months, span.days, Decimal { units: span.nanoseconds.into(), scale: 9 })
            }))
        }
        // Without its zone, the time is in UTC.
        (Timestamp(unit, Some(_)), _) => array(&cast(&cast(decoded, &Int64)?, &Timestamp(*unit, None))?, mark),
        _ => cast(decoded, &Utf8View),
    }
}

fn each<T>(values: impl IntoIterator<Item = Option<T>>, text: impl Fn(T) -> String) -> ArrayRef {
    Arc::new(values.into_iter().map(|value| value.map(&text)).collect::<StringViewArray>())
}

pub fn hex(prefix: &str, bytes: &[u8]) -> String {
    let mut text = String::from(prefix);
    bytes.iter().for_each(|byte| write!(text, "{byte:02x}").expect("a string takes any text"));
    text
}

fn uuid(bytes: &[u8]) -> String {
    let hex = hex("", bytes);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// ISO 8601, as in `P14M3DT90.5S`. Equal spans have equal text, whatever unit they were stored in.
fn interval(months: i32, days: i32, seconds: Decimal) -> String {
    let part = |count: i32, unit: char| if count == 0 { String::new() } else { format!("{count}{unit}") };
    let date = part(months, 'M') + &part(days, 'D');
    let digits = seconds.to_string();
    let digits = if seconds.scale > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    if seconds.units == 0 && !date.is_empty() { format!("P{date}") } else { format!("P{date}T{digits}S") }
}
