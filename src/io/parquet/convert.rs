//! Turns a decoded column into the one Arrow type that holds its type in the language.

use std::io::{Cursor, Write};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringViewArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Date64Type, Decimal128Type, Float32Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, UInt64Type,
};

use crate::io::arrow_type;
use crate::value::time::{DAYS, MICROS_PER_DAY, format_timestamp};
use crate::value::{Float, Type};

const OUT_OF_RANGE: &str = "it holds a day outside the years 1 to 9999";

/// Fails with the cause, rather than change a value.
pub fn array(decoded: &ArrayRef, ty: &Type) -> Result<ArrayRef, String> {
    Ok(match decoded.data_type() {
        DataType::Null => Arc::new(BooleanArray::new_null(decoded.len())),
        DataType::UInt64 => Arc::new(decoded.as_primitive::<UInt64Type>().try_unary::<_, Int64Type, _>(|int| {
            int.try_into().map_err(|_| format!("{int} is too large for an int"))
        })?),
        DataType::Decimal128(..) => {
            Arc::new(decoded.as_primitive::<Decimal128Type>().clone().with_data_type(arrow_type(ty)))
        }
        DataType::Float16 => array(&cast(decoded, &DataType::Float32)?, ty)?,
        DataType::Float32 => Arc::new(decoded.as_primitive::<Float32Type>().unary::<_, Float64Type>(widen)),
        DataType::Float64 => {
            Arc::new(decoded.as_primitive::<Float64Type>().unary::<_, Float64Type>(|float| Float::new(float).get()))
        }
        DataType::Date32 => check_days(decoded)?,
        DataType::Date64 => {
            let days = decoded.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(|millis| {
                let days = i32::try_from(millis / (MICROS_PER_DAY / 1000)).map_err(|_| OUT_OF_RANGE)?;
                if millis % (MICROS_PER_DAY / 1000) == 0 { Ok(days) } else { Err("it holds a date with a time of day") }
            })?;
            check_days(&(Arc::new(days) as ArrayRef))?
        }
        DataType::Timestamp(unit, _) => timestamps(&ticks(decoded)?, *unit)?,
        DataType::FixedSizeBinary(_) => {
            Arc::new(decoded.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid)).collect::<StringViewArray>())
        }
        DataType::Utf8 => array(&cast(&cast(decoded, &DataType::Binary)?, &DataType::BinaryView)?, ty)?,
        _ => cast(decoded, &arrow_type(ty))?,
    })
}

/// Checks that decoding INT96 timestamps as microseconds lost nothing. The nanoseconds wrap far from 1970.
pub fn check_int96(micros: &ArrayRef, nanos: &ArrayRef) -> Result<(), String> {
    let (micros, nanos) = (ticks(micros)?, ticks(nanos)?);
    let lossy = micros.iter().zip(&nanos).find(|(micros, nanos)| micros.map(|time| time.wrapping_mul(1000)) != *nanos);
    lossy.and_then(|(micros, _)| micros).map_or(Ok(()), |micros| Err(too_fine(micros)))
}

pub fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|error| error.to_string())
}

fn ticks(timestamps: &ArrayRef) -> Result<Int64Array, String> {
    Ok(cast(timestamps, &DataType::Int64)?.as_primitive().clone())
}

fn timestamps(ticks: &Int64Array, unit: TimeUnit) -> Result<ArrayRef, String> {
    let micros = match unit {
        TimeUnit::Second => ticks.unary(|seconds| seconds.saturating_mul(1_000_000)),
        TimeUnit::Millisecond => ticks.unary(|millis| millis.saturating_mul(1000)),
        TimeUnit::Microsecond => ticks.reinterpret_cast(),
        TimeUnit::Nanosecond => ticks.try_unary::<_, TimestampMicrosecondType, _>(|nanos| {
            if nanos % 1000 == 0 { Ok(nanos / 1000) } else { Err(too_fine(nanos.div_euclid(1000))) }
        })?,
    };
    let range = i64::from(*DAYS.start()) * MICROS_PER_DAY..(i64::from(*DAYS.end()) + 1) * MICROS_PER_DAY;
    check_range(micros.values(), &micros, |micros| range.contains(micros))?;
    Ok(Arc::new(micros))
}

fn check_days(days: &ArrayRef) -> Result<ArrayRef, String> {
    check_range(days.as_primitive::<Date32Type>().values(), days, |day| DAYS.contains(day))?;
    Ok(days.clone())
}

fn check_range<T>(values: &[T], array: &dyn Array, in_range: impl Fn(&T) -> bool) -> Result<(), String> {
    // The first test has no branch, so it vectorises. The second passes over whatever lies under a null.
    let is_valid = values.iter().fold(true, |all, value| all & in_range(value))
        || values.iter().enumerate().all(|(row, value)| in_range(value) || array.is_null(row));
    if is_valid { Ok(()) } else { Err(OUT_OF_RANGE.into()) }
}

fn too_fine(micros: i64) -> String {
    format!("a timestamp just after {} has digits finer than a microsecond", format_timestamp(micros))
}

/// The float with the digits that the narrow one prints: 0.1, not 0.10000000149011612.
fn widen(narrow: f32) -> f64 {
    let mut digits = Cursor::new([0; 24]);
    write!(digits, "{narrow:e}").expect("a float has fewer digits than that");
    let printed = str::from_utf8(&digits.get_ref()[..digits.position() as usize]).ok();
    Float::new(printed.and_then(|printed| printed.parse().ok()).unwrap_or(narrow.into())).get()
}

fn uuid(bytes: &[u8]) -> String {
    let hex = format!("{:032x}", bytes.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte)));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
