//! Turns an array of any Arrow type into the one Arrow type that holds its type in the language.

use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options, take, union_extract};
use arrow::datatypes::{
    DataType, Date32Type, Date64Type, Decimal128Type, Field, Float32Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, UInt64Type,
};
use itertools::{Itertools, izip};

use super::text;
use super::types::{Mark, children};
use crate::io::{arrow_type, nested_type};
use crate::value::time::{DAYS, MICROS_PER_DAY, format_timestamp};
use crate::value::{Decimal, Float, Type};

const OUT_OF_RANGE: &str = "it holds a day outside the years 1 to 9999";
const AS_TEXT: &str = "declare the column a `string` to keep every digit";

/// `ty` is the array's [`super::types::language_type`]. It fails with the cause, rather than change a value.
pub fn array(decoded: &ArrayRef, mark: Option<Mark>, ty: &Type) -> Result<ArrayRef, String> {
    match (decoded.data_type(), ty) {
        (_, Type::Null) if decoded.logical_null_count() < decoded.len() => {
            Err("its metadata says that it is all null, but it holds values".into())
        }
        (_, Type::Null) => Ok(Arc::new(BooleanArray::new_null(decoded.len()))),
        (DataType::Dictionary(..), _) => {
            let dictionary = decoded.as_any_dictionary();
            array(&take(dictionary.values(), dictionary.keys(), None).map_err(|error| error.to_string())?, mark, ty)
        }
        (DataType::RunEndEncoded(_, values), _) => array(&cast(decoded, values.data_type())?, mark, ty),
        (_, Type::Tuple(_) | Type::Record(_)) => compound(decoded, ty),
        (_, Type::Bag { .. }) => bag(decoded, ty),
        (_, Type::Text) => text::array(decoded, mark),
        _ => single(decoded, ty),
    }
}

/// A union is a record in which at most one field is not null.
fn compound(decoded: &ArrayRef, ty: &Type) -> Result<ArrayRef, String> {
    let fields = children(decoded.data_type());
    let parts = match decoded.as_union_opt() {
        Some(union) => fields.iter().map(|field| union_extract(union, field.name())).try_collect(),
        None => Ok(decoded.as_struct().columns().to_vec()),
    };
    let parts = izip!(parts.map_err(|error| error.to_string())?, fields, ty.parts());
    let parts = parts.map(|(part, field, ty)| array(&part, Mark::of(field), ty)).try_collect()?;
    Ok(join_parts(decoded, parts, ty))
}

fn bag(decoded: &ArrayRef, ty: &Type) -> Result<ArrayRef, String> {
    let item = children(decoded.data_type())[0];
    let lists = match decoded.as_map_opt() {
        Some(map) => list(map.offsets().clone(), Arc::new(map.entries().clone()), map.nulls()),
        None => cast(decoded, &DataType::List(item.clone()))?,
    };
    map_elements(&lists, |elements| array(elements, Mark::of(item), ty.element()))
}

/// The tuples or records with these parts, null where `whole` is.
pub fn join_parts(whole: &ArrayRef, parts: Vec<ArrayRef>, ty: &Type) -> ArrayRef {
    let DataType::Struct(fields) = nested_type(ty) else { unreachable!("the type is compound") };
    let joined = StructArray::try_new_with_length(fields, parts, whole.logical_nulls(), whole.len());
    Arc::new(joined.expect("each part has its field's type and the whole's length"))
}

/// The same lists with other elements. `convert` sees only those that the lists hold.
pub fn map_elements(
    lists: &ArrayRef,
    convert: impl FnOnce(&ArrayRef) -> Result<ArrayRef, String>,
) -> Result<ArrayRef, String> {
    let lists = lists.as_list::<i32>();
    let (first, end) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
    let elements = convert(&lists.values().slice(first, end - first))?;
    Ok(list(OffsetBuffer::from_lengths(lists.offsets().lengths()), elements, lists.nulls()))
}

fn list(offsets: OffsetBuffer<i32>, elements: ArrayRef, nulls: Option<&NullBuffer>) -> ArrayRef {
    let item = Field::new_list_field(elements.data_type().clone(), true);
    Arc::new(ListArray::new(item.into(), offsets, elements, nulls.cloned()))
}

fn single(decoded: &ArrayRef, ty: &Type) -> Result<ArrayRef, String> {
    Ok(match decoded.data_type() {
        DataType::UInt64 if *ty == Type::Int => {
            Arc::new(decoded.as_primitive::<UInt64Type>().try_unary::<_, Int64Type, _>(|int| {
                int.try_into().map_err(|_| format!("{int} is too large for an int; declare the column a `decimal`"))
            })?)
        }
        DataType::Decimal128(_, scale) if *scale == ty.scale() as i8 => {
            Arc::new(decoded.as_primitive::<Decimal128Type>().clone().with_data_type(arrow_type(ty)))
        }
        DataType::Decimal256(..) => cast(decoded, &arrow_type(ty))
            .map_err(|_| format!("it holds a number of more than {} digits; {AS_TEXT}", Decimal::DIGITS))?,
        DataType::Duration(_) => {
            Arc::new(ticks(decoded)?.unary::<_, Decimal128Type>(i128::from).with_data_type(arrow_type(ty)))
        }
        DataType::Float16 => single(&cast(decoded, &DataType::Float32)?, ty)?,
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
        _ => cast(decoded, &arrow_type(ty))?,
    })
}

pub fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|error| error.to_string())
}

pub fn ticks(timestamps: &ArrayRef) -> Result<Int64Array, String> {
    Ok(cast(timestamps, &DataType::Int64)?.as_primitive().clone())
}

fn timestamps(ticks: &Int64Array, unit: TimeUnit) -> Result<ArrayRef, String> {
    let micros = match unit {
        TimeUnit::Second => ticks.unary(|seconds| seconds.saturating_mul(1_000_000)),
        TimeUnit::Millisecond => ticks.unary(|millis| millis.saturating_mul(1000)),
        TimeUnit::Microsecond => ticks.reinterpret_cast(),
        TimeUnit::Nanosecond => ticks.try_unary::<_, TimestampMicrosecondType, _>(|nanos| {
            let error = || format!("{}; {AS_TEXT}", too_fine(nanos.div_euclid(1000)));
            if nanos % 1000 == 0 { Ok(nanos / 1000) } else { Err(error()) }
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

pub fn too_fine(micros: i64) -> String {
    format!("a timestamp just after {} has digits finer than a microsecond", format_timestamp(micros))
}

/// The float with the digits that the narrow one prints: 0.1, not 0.10000000149011612.
pub fn widen(narrow: f32) -> f64 {
    let mut digits = Cursor::new([0; 24]);
    write!(digits, "{narrow:e}").expect("a float has fewer digits than that");
    let printed = str::from_utf8(&digits.get_ref()[..digits.position() as usize]).ok();
    Float::new(printed.and_then(|printed| printed.parse().ok()).unwrap_or(narrow.into())).get()
}
