//! Single values, read straight from columns, and how each is spelled in text.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use chrono::{Datelike, NaiveDate};

use crate::value::time::{self, MICROS_PER_DAY};
use crate::value::{Decimal, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Decimal(Decimal),
    Float(f64),
    Text(&'a str),
    Date(i32),
    Timestamp(i64),
}

/// A column of single values.
pub struct Cells<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Bool(&'a BooleanArray),
    Int(&'a [i64]),
    Decimal(&'a [i128], u8),
    Float(&'a [f64]),
    Text(&'a StringViewArray),
    Date(&'a [i32]),
    Timestamp(&'a [i64]),
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let values = match array.data_type() {
            DataType::Boolean => Values::Bool(array.as_boolean()),
            DataType::Int64 => Values::Int(array.as_primitive::<Int64Type>().values()),
            DataType::Decimal128(_, scale) => {
                Values::Decimal(array.as_primitive::<Decimal128Type>().values(), *scale as u8)
            }
            DataType::Float64 => Values::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Date32 => Values::Date(array.as_primitive::<Date32Type>().values()),
            DataType::Timestamp(..) => Values::Timestamp(array.as_primitive::<TimestampMicrosecondType>().values()),
            _ => Values::Text(array.as_string_view()),
        };
        Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), values }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Cell<'a> {
        match self.values {
            _ if self.nulls.is_some_and(|nulls| nulls.is_null(row)) => Cell::Null,
            Values::Bool(bools) => Cell::Bool(bools.value(row)),
            Values::Int(ints) => Cell::Int(ints[row]),
            Values::Decimal(units, scale) => Cell::Decimal(Decimal { units: units[row], scale }),
            Values::Float(floats) => Cell::Float(floats[row]),
            Values::Text(texts) => Cell::Text(texts.value(row)),
            Values::Date(days) => Cell::Date(days[row]),
            Values::Timestamp(micros) => Cell::Timestamp(micros[row]),
        }
    }
}

impl<'a> From<&'a Value> for Cell<'a> {
    /// A tuple, record or bag is no cell, and reads as null.
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Bool(bool) => Self::Bool(*bool),
            Value::Int(int) => Self::Int(*int),
            Value::Decimal(decimal) => Self::Decimal(*decimal),
            Value::Float(float) => Self::Float(float.get()),
            Value::Text(text) => Self::Text(text),
            Value::Date(days) => Self::Date(*days),
            Value::Timestamp(micros) => Self::Timestamp(*micros),
            Value::Null | Value::Tuple(_) | Value::Record(_) | Value::Bag(_) => Self::Null,
        }
    }
}

impl Cell<'_> {
    /// Appends what [`Value::plain`] gives, or nothing for a null. With `exponents`, every finite float has one, by
    /// which a reader tells it from a decimal.
    #[inline(always)]
    pub fn spell(self, exponents: bool, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Bool(bool) => out.extend_from_slice(if bool { b"true" } else { b"false" }),
            Self::Int(int) => fixed_point(int, 0, out),
            Self::Decimal(decimal) => match i64::try_from(decimal.units) {
                Ok(units) if decimal.scale <= 18 => fixed_point(units, decimal.scale.into(), out),
                _ => out.extend(decimal.to_string().bytes()),
            },
            Self::Float(value) => float(value, exponents, out),
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Date(days) => date(days, out),
            Self::Timestamp(micros) => timestamp(micros, out),
        }
    }

    pub fn spelling(self, exponents: bool) -> String {
        let mut bytes = Vec::new();
        self.spell(exponents, &mut bytes);
        String::from_utf8(bytes).expect("a cell is spelled in UTF-8")
    }
}

#[inline(always)]
fn fixed_point(units: i64, scale: usize, out: &mut Vec<u8>) {
    const ROOM: usize = 24;
    let mut rest = units.unsigned_abs();
    let (sign, whole) = (usize::from(units < 0), (1 + (rest | 1).ilog10() as usize).saturating_sub(scale).max(1));
    // Appending a fixed length and cutting it back is much faster than a copy whose length varies.
    let start = out.len();
    out.extend_from_slice(&[b'-'; ROOM]);
    let (text, mut length) = (&mut out[start..], sign + whole);
    if scale > 0 {
        text[length] = b'.';
        rest = digits(rest, &mut text[length + 1..length + 1 + scale]);
        length += 1 + scale;
    }
    digits(rest, &mut text[sign..sign + whole]);
    out.truncate(start + length);
}

/// Fills the text with a number's last digits, and gives the number that is left.
#[inline(always)]
fn digits(mut number: u64, text: &mut [u8]) -> u64 {
    const PAIRS: [[u8; 2]; 100] = {
        let (mut pairs, mut pair) = ([[0; 2]; 100], 0);
        while pair < 100 {
            pairs[pair as usize] = [b'0' + pair / 10, b'0' + pair % 10];
            pair += 1;
        }
        pairs
    };
    let (odd, pairs) = text.as_rchunks_mut();
    for pair in pairs.iter_mut().rev() {
        (*pair, number) = (PAIRS[(number % 100) as usize], number / 100);
    }
    if let [first] = odd {
        (*first, number) = (b'0' + (number % 10) as u8, number / 10);
    }
    number
}

fn float(value: f64, exponent: bool, out: &mut Vec<u8>) {
    const IN_MEMORY: &str = "writing to memory cannot fail";
    match value.abs() {
        _ if exponent => write!(out, "{value:e}").expect(IN_MEMORY),
        // In this range the faster routine spells a float as `Debug` does.
        0.0 | 1e-4..1e15 => serde_json::to_writer(out, &value).expect(IN_MEMORY),
        _ => write!(out, "{value:?}").expect(IN_MEMORY),
    }
}

#[inline(always)]
fn date(days: i32, out: &mut Vec<u8>) {
    let Some(date) = NaiveDate::from_epoch_days(days).filter(|_| time::DAYS.contains(&days)) else {
        return out.extend(time::format_date(days).bytes());
    };
    let mut text = *b"0000-00-00";
    digits(date.year() as u64, &mut text[..4]);
    digits(date.month().into(), &mut text[5..7]);
    digits(date.day().into(), &mut text[8..]);
    out.extend_from_slice(&text);
}

fn timestamp(micros: i64, out: &mut Vec<u8>) {
    date(micros.div_euclid(MICROS_PER_DAY) as i32, out);
    let (mut text, micros) = (*b"T00:00:00.000000", micros.rem_euclid(MICROS_PER_DAY) as u64);
    let seconds = digits(micros, &mut text[10..]);
    digits(seconds / 3600, &mut text[1..3]);
    digits(seconds / 60 % 60, &mut text[4..6]);
    digits(seconds % 60, &mut text[7..9]);
    let unsaid = [(1_000_000, ".000000"), (1000, "000")].into_iter().find(|(unit, _)| micros % unit == 0);
    out.extend_from_slice(&text[..text.len() - unsaid.map_or(0, |(_, zeros)| zeros.len())]);
}
