//! A value as bytes that sort as it does, and of which none is the start of another. They are part of the store's format.
//!
//! A null is one byte above all others. A tuple or record is a mark and its parts, and a bag a mark and each element after a 1,
//! up to a 0. A text is a mark and its bytes plus one, up to a 0. All else is a whole number, after a byte for its sign and length.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use itertools::Itertools;

use crate::engine::{ordinal, values};
use crate::io::{arrow_type, bags, nested_type, records};
use crate::value::{Decimal, Type, Value};

pub type Row = Vec<u8>;

pub const NULL: u8 = 0xfe;
/// No value starts with it.
pub const BEYOND: u8 = 0xff;
pub const MARK: u8 = 0x80;

pub fn pair(first: &[u8], second: &[u8]) -> Row {
    [&[MARK], first, second].concat()
}

pub fn put_whole(whole: i128, out: &mut Row) {
    let length = 16 - (if whole < 0 { !whole } else { whole }).leading_zeros() as u8 / 8;
    out.push(if whole < 0 { MARK - 1 - length } else { MARK + length });
    out.extend(&whole.to_be_bytes()[16 - usize::from(length)..]);
}

pub fn whole(value: &[u8]) -> Option<i128> {
    let (tag, digits) = present(value)?.split_first()?;
    Some(digits.iter().fold(if *tag < MARK { -1 } else { 0 }, |whole, digit| whole << 8 | i128::from(*digit)))
}

/// The parts of a null are no bytes at all.
fn present(value: &[u8]) -> Option<&[u8]> {
    value.first().is_some_and(|tag| *tag != NULL).then_some(value)
}

fn inside(value: &[u8]) -> &[u8] {
    present(value).map_or(&[], |value| &value[1..])
}

fn of_float(float: f64) -> i128 {
    ordinal(float.to_bits() as i64).into()
}

fn to_float(whole: i128) -> f64 {
    f64::from_bits(ordinal(whole as i64) as u64)
}

pub fn number(value: &[u8], ty: &Type) -> Value {
    whole(value).map_or(Value::Null, |whole| match *ty {
        Type::Float => Value::float(to_float(whole)),
        Type::Decimal(scale) => Value::Decimal(Decimal { units: whole, scale }),
        _ => Value::Int(whole as i64),
    })
}

pub fn put_number(number: &Value, out: &mut Row) {
    match number {
        Value::Int(int) => put_whole((*int).into(), out),
        Value::Decimal(decimal) => put_whole(decimal.units, out),
        Value::Float(float) => put_whole(of_float(float.get()), out),
        _ => out.push(NULL),
    }
}

/// Takes the first value off some bytes.
pub fn take<'b>(bytes: &mut &'b [u8], ty: &Type) -> &'b [u8] {
    let (all, mut rest) = (*bytes, inside(bytes));
    let length = match (all.first(), ty) {
        (None, _) => 0,
        (Some(&NULL), _) => 1,
        (_, Type::Text | Type::Xml { .. }) => 2 + memchr::memchr(0, rest).expect("a text ends"),
        (_, Type::Bag { element, .. }) => 2 + elements(all, element).map(|it| 1 + it.len()).sum::<usize>(),
        (_, Type::Tuple(_) | Type::Record(_)) => 1 + ty.parts().map(|ty| take(&mut rest, ty).len()).sum::<usize>(),
        (Some(&tag), _) => 1 + usize::from(if tag < MARK { MARK - 1 - tag } else { tag - MARK }),
    };
    *bytes = &all[length..];
    &all[..length]
}

pub fn parts<'b>(value: &'b [u8], ty: &Type) -> impl Iterator<Item = &'b [u8]> {
    let mut rest = inside(value);
    ty.parts().map(move |ty| take(&mut rest, ty))
}

pub fn elements<'b>(bag: &'b [u8], element: &Type) -> impl Iterator<Item = &'b [u8]> {
    let mut rest = inside(bag);
    std::iter::from_fn(move || {
        rest = rest.strip_prefix(&[1])?;
        Some(take(&mut rest, element))
    })
}

pub fn encode(array: &ArrayRef, ty: &Type) -> Vec<Row> {
    let mut rows = (0..array.len()).map(|_| Row::with_capacity(32)).collect_vec();
    append(array, ty, false, &mut rows);
    rows
}

/// Adds each value to its row. Those that are `descending` sort the other way but for nulls, and cannot be read again.
pub fn append(array: &ArrayRef, ty: &Type, descending: bool, rows: &mut [Row]) {
    fn each<T>(values: impl Iterator<Item = Option<T>>, flips: bool, rows: &mut [Row], put: impl Fn(T, &mut Row)) {
        for (value, row) in values.zip(rows) {
            let start = row.len();
            let Some(value) = value else {
                row.push(NULL);
                continue;
            };
            put(value, row);
            if flips {
                row[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
    }
    macro_rules! wholes {
        ($array:expr, $whole:expr) => {
            each($array.iter(), descending, rows, |value, row| put_whole($whole(value), row))
        };
    }
    match ty {
        Type::Null | Type::Bool => wholes!(array.as_boolean(), i128::from),
        Type::Int => wholes!(array.as_primitive::<Int64Type>(), i128::from),
        Type::Decimal(_) => wholes!(array.as_primitive::<Decimal128Type>(), std::convert::identity),
        Type::Float => wholes!(array.as_primitive::<Float64Type>(), of_float),
        Type::Date => wholes!(array.as_primitive::<Date32Type>(), i128::from),
        Type::Timestamp => wholes!(array.as_primitive::<TimestampMicrosecondType>(), i128::from),
        Type::Text | Type::Xml { .. } => each(array.as_string_view().iter(), descending, rows, |text, row| {
            row.extend([MARK].into_iter().chain(text.bytes().map(|byte| byte + 1)).chain([0]))
        }),
        Type::Bag { element, .. } => {
            let lists = array.as_list::<i32>();
            let (all, ends) = (encode(lists.values(), element), lists.value_offsets().iter().tuple_windows());
            let bags = ends
                .enumerate()
                .map(|(row, (start, end))| lists.is_valid(row).then(|| &all[*start as usize..*end as usize]));
            each(bags, descending, rows, |elements, row| {
                row.push(MARK);
                elements.iter().for_each(|element| row.extend([1].iter().chain(element)));
                row.push(0);
            })
        }
        Type::Tuple(_) | Type::Record(_) => {
            let nulls =
                (0..rows.len()).filter(|row| array.is_null(*row)).map(|row| (row, rows[row].len())).collect_vec();
            rows.iter_mut().for_each(|row| row.push(MARK));
            let parts = array.as_struct().columns().iter().zip(ty.parts());
            parts.for_each(|(part, ty)| append(part, ty, descending, rows));
            for (row, start) in nulls {
                rows[row].truncate(start);
                rows[row].push(NULL);
            }
        }
    }
}

/// `wanted` says which flat columns to read. The others are null, and so is all that they hold.
pub fn decode(values: &[&[u8]], ty: &Type, wanted: &[bool]) -> ArrayRef {
    let wholes = || values.iter().map(|value| whole(value));
    let valid = || values.iter().map(|value| present(value).is_some()).collect::<NullBuffer>();
    match ty {
        _ if !wanted[0] => new_null_array(&nested_type(ty), values.len()),
        Type::Null | Type::Bool => Arc::new(BooleanArray::from_iter(wholes().map(|it| Some(it? != 0)))),
        Type::Int => Arc::new(Int64Array::from_iter(wholes().map(|it| Some(it? as i64)))),
        Type::Decimal(_) => Arc::new(Decimal128Array::from_iter(wholes()).with_data_type(arrow_type(ty))),
        Type::Float => Arc::new(Float64Array::from_iter(wholes().map(|it| it.map(to_float)))),
        Type::Date => Arc::new(Date32Array::from_iter(wholes().map(|it| Some(it? as i32)))),
        Type::Timestamp => Arc::new(TimestampMicrosecondArray::from_iter(wholes().map(|it| Some(it? as i64)))),
        Type::Text | Type::Xml { .. } => {
            let (mut texts, mut bytes) = (StringViewBuilder::with_capacity(values.len()), Vec::new());
            for value in values {
                bytes.clear();
                bytes.extend(inside(value).iter().map_while(|byte| byte.checked_sub(1)));
                texts.append_option(present(value).map(|_| str::from_utf8(&bytes).expect("a text was stored")));
            }
            Arc::new(texts.finish())
        }
        Type::Bag { element, .. } => {
            let mut all = Vec::new();
            let lengths = values.iter().map(|bag| elements(bag, element).map(|it| all.push(it)).count()).collect();
            bags(decode_whole(&all, element), lengths, Some(valid()))
        }
        Type::Tuple(_) | Type::Record(_) => {
            let DataType::Struct(fields) = nested_type(ty) else { unreachable!("it has parts") };
            let (mut rests, mut start) = (values.iter().map(|value| inside(value)).collect_vec(), 1);
            let columns = ty.parts().map(|ty| {
                let (own, start) = (rests.iter_mut().map(|rest| take(rest, ty)), advance(&mut start, ty.width()));
                decode(&own.collect_vec(), ty, &wanted[start..])
            });
            records(fields.iter().map(|field| &**field.name()).zip(columns), valid())
        }
    }
}

fn advance(place: &mut usize, by: usize) -> usize {
    std::mem::replace(place, *place + by)
}

pub fn decode_whole(values: &[&[u8]], ty: &Type) -> ArrayRef {
    decode(values, ty, &vec![true; ty.width()])
}

pub fn to_values(rows: &[&[u8]], ty: &Type) -> Vec<Value> {
    values(&decode_whole(rows, ty), ty)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::array_of;

    fn expect_ascending(ty: &Type, all: impl IntoIterator<Item = Value>) {
        let all = all.into_iter().chain([Value::Null]).collect_vec();
        let array = array_of(&all.iter().collect_vec(), ty).unwrap();
        let (rows, mut flipped) = (encode(&array, ty), vec![Row::new(); all.len()]);
        assert!(rows.is_sorted_by(|a, b| a < b), "{ty}");
        assert_eq!(to_values(&rows.iter().map(|row| &row[..]).collect_vec(), ty), all);
        assert!(rows.iter().all(|row| take(&mut &[&row[..], &[7]].concat()[..], ty) == row));
        append(&array, ty, true, &mut flipped);
        flipped[..all.len() - 1].reverse();
        assert!(flipped.is_sorted_by(|a, b| a < b), "{ty}");
    }

    #[test]
    fn bytes_sort_as_their_values_and_give_them_back() {
        expect_ascending(&Type::Int, [i64::MIN, -257, -256, -2, -1, 0, 1, 255, 256, i64::MAX].map(Value::Int));
        let units = [1 - 10i128.pow(38), -1, 1 << 64, 10i128.pow(38) - 1];
        expect_ascending(&Type::Decimal(2), units.map(|units| Value::Decimal(Decimal { units, scale: 2 })));
        let floats = [f64::NEG_INFINITY, -1.5, -5e-324, 0.0, 1e-9, f64::INFINITY, f64::NAN];
        expect_ascending(&Type::Float, floats.map(Value::float));
        expect_ascending(&Type::Text, ["", "\0", "\0a", "a", "a\0", "ab", "\u{10ffff}"].map(Value::text));
        let pair = |(a, b)| Value::Tuple(vec![Value::text(a), Value::Date(b)]);
        let ty = Type::pair(Type::Text, Type::Date);
        expect_ascending(&ty, [("", 9), ("a", -1), ("a", 0)].map(pair));
        let bags = [vec![], vec![pair(("a", 1))], vec![pair(("a", 1)), Value::Null], vec![Value::Null]];
        expect_ascending(&Type::bag(ty, true), bags.map(Value::Bag));
    }
}
