//! SQLite stores any value in any column. So a column's declared type only says what was meant, and the column gets the
//! nearest type that holds every value in it.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, LargeBinaryArray,
    LargeBinaryBuilder, StringViewArray, TimestampMicrosecondArray,
};
use rusqlite::types::ValueRef::{self, Blob, Integer, Null, Real, Text};

use crate::io::arrow_type;
use crate::io::columnar::hex;
use crate::io::database::driver::each_cell;
use crate::value::time::{parse_date, parse_timestamp};
use crate::value::{Decimal, Float, Type};

/// A cell is one byte for its storage class, and then its value.
pub fn append(cells: &mut LargeBinaryBuilder, value: ValueRef) {
    let (class, bytes) = match value {
        Null => return cells.append_null(),
        Integer(int) => (b'i', &int.to_le_bytes()[..]),
        Real(float) => (b'r', &float.to_le_bytes()[..]),
        Text(bytes) => (b't', bytes),
        Blob(bytes) => (b'b', bytes),
    };
    cells.write_all(&[class]).expect("writing to memory cannot fail");
    cells.append_value(bytes);
}

fn value(cell: &[u8]) -> ValueRef<'_> {
    let number = || cell[1..].try_into().expect("a number has 8 bytes");
    match cell[0] {
        b'i' => Integer(i64::from_le_bytes(number())),
        b'r' => Real(f64::from_le_bytes(number())),
        b't' => Text(&cell[1..]),
        _ => Blob(&cell[1..]),
    }
}

/// What a column was meant to hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Unknown,
    Bool,
    Int,
    /// With at least this scale. Without one, whole numbers are ints.
    Decimal(Option<u8>),
    Float,
    Text,
    Date,
    Timestamp,
}

impl Intent {
    /// From a declared type in capitals.
    pub fn of_sql(spelled: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| spelled.contains(word));
        let scale = spelled.split([',', ')']).nth(1).and_then(|scale| scale.trim().parse().ok());
        match () {
            _ if has(&["INT"]) => Self::Int,
            _ if has(&["CHAR", "CLOB", "TEXT", "BLOB"]) => Self::Text,
            _ if has(&["REAL", "FLOA", "DOUB"]) => Self::Float,
            _ if has(&["BOOL"]) => Self::Bool,
            _ if has(&["DATETIME", "TIMESTAMP"]) => Self::Timestamp,
            _ if has(&["DATE"]) => Self::Date,
            _ if has(&["DEC", "NUMERIC", "NUMBER", "MONEY"]) => {
                Self::Decimal(scale.filter(|it| *it <= Decimal::DIGITS))
            }
            _ => Self::Unknown,
        }
    }

    pub fn of_type(declared: &Type) -> Self {
        match declared {
            Type::Bool => Self::Bool,
            Type::Int => Self::Int,
            Type::Decimal(_) => Self::Decimal(Some(0)),
            Type::Float => Self::Float,
            Type::Date => Self::Date,
            Type::Timestamp => Self::Timestamp,
            _ => Self::Text,
        }
    }
}

/// A column's type, and the storage classes that may be in it.
#[derive(Clone)]
pub struct Stored {
    pub ty: Type,
    pub has_numbers: bool,
    pub has_text: bool,
    pub has_blobs: bool,
}

impl Stored {
    /// What SQLite guarantees of a table's column: a text column holds no numbers, and an `enforced` one only its type.
    pub fn promised(spelled: &str, enforced: bool) -> Option<Self> {
        let ty = match Intent::of_sql(spelled) {
            Intent::Text if !spelled.contains("BLOB") => Type::Text,
            Intent::Int if enforced => Type::Int,
            Intent::Float if enforced => Type::Float,
            _ => return None,
        };
        Some(Self { has_numbers: ty.is_number(), has_text: ty == Type::Text, has_blobs: !enforced, ty })
    }
}

/// What has been seen of a column.
pub struct Survey {
    intent: Intent,
    has_ints: bool,
    has_reals: bool,
    has_text: bool,
    has_blobs: bool,
    /// Whether each value so far can be one of these. Those that the intent rules out are never tried.
    may_be_bool: bool,
    may_be_date: bool,
    may_be_timestamp: bool,
    may_be_float: bool,
    may_be_decimal: bool,
    /// The most digits after the point, and the greatest magnitude.
    scale: u8,
    largest: f64,
}

impl Survey {
    pub fn new(intent: Intent) -> Self {
        Self {
            intent,
            has_ints: false,
            has_reals: false,
            has_text: false,
            has_blobs: false,
            may_be_bool: intent == Intent::Bool,
            may_be_date: intent == Intent::Date,
            may_be_timestamp: matches!(intent, Intent::Date | Intent::Timestamp),
            may_be_float: true,
            may_be_decimal: intent != Intent::Float,
            scale: if let Intent::Decimal(Some(scale)) = intent { scale } else { 0 },
            largest: 0.0,
        }
    }

    pub fn add(&mut self, cells: &LargeBinaryArray) {
        for value in cells.iter().flatten().map(value) {
            match value {
                Integer(_) => self.has_ints = true,
                Real(_) => self.has_reals = true,
                Text(_) => self.has_text = true,
                _ => self.has_blobs = true,
            }
            self.may_be_bool = self.may_be_bool && to_bool(value).is_some();
            self.may_be_date = self.may_be_date && to_date(value).is_some();
            self.may_be_timestamp = self.may_be_date || self.may_be_timestamp && to_timestamp(value).is_some();
            self.may_be_float = self.may_be_float && to_float(value).is_some();
            match self.may_be_decimal.then(|| to_decimal(value)).flatten() {
                Some(decimal) => {
                    (self.scale, self.largest) =
                        (self.scale.max(decimal.scale), self.largest.max(decimal.to_f64().abs()));
                }
                None => self.may_be_decimal = false,
            }
        }
    }

    pub fn verdict(self) -> Stored {
        let has_numbers = self.has_ints || self.has_reals;
        let is_numbers = !self.has_text && !self.has_blobs;
        let fits_decimal = self.may_be_decimal && self.largest < 10f64.powi((Decimal::DIGITS - self.scale).into());
        let ty = match self.intent {
            Intent::Text => Type::Text,
            Intent::Unknown if is_numbers && !has_numbers => Type::Null,
            _ if self.may_be_bool => Type::Bool,
            _ if self.may_be_date => Type::Date,
            _ if self.may_be_timestamp => Type::Timestamp,
            _ if !is_numbers => Type::Text,
            Intent::Decimal(scale) if fits_decimal && (self.has_reals || scale.is_some()) => Type::Decimal(self.scale),
            Intent::Float if self.may_be_float => Type::Float,
            _ if !self.has_reals => Type::Int,
            _ if self.may_be_float => Type::Float,
            _ if fits_decimal => Type::Decimal(self.scale),
            _ => Type::Text,
        };
        Stored { ty, has_numbers, has_text: self.has_text, has_blobs: self.has_blobs }
    }
}

pub fn decode(cells: &LargeBinaryArray, ty: &Type) -> Result<ArrayRef, String> {
    fn each<T, A: FromIterator<Option<T>>>(
        cells: &LargeBinaryArray,
        read: impl Fn(ValueRef) -> Option<T>,
    ) -> Result<A, String> {
        // Only a view that gives other values each time it is read gets past its survey.
        each_cell(cells, |cell| read(value(cell)).ok_or_else(|| "the column has changed its type".into()))
    }
    Ok(match ty {
        Type::Null => Arc::new(each::<bool, BooleanArray>(cells, |_| None)?),
        Type::Bool => Arc::new(each::<_, BooleanArray>(cells, to_bool)?),
        Type::Int => Arc::new(each::<_, Int64Array>(cells, |value| value.as_i64().ok())?),
        Type::Float => Arc::new(each::<_, Float64Array>(cells, to_float)?),
        Type::Decimal(scale) => {
            let units: Decimal128Array = each(cells, |value| to_decimal(value)?.units_at(*scale))?;
            Arc::new(units.with_data_type(arrow_type(ty)))
        }
        Type::Date => Arc::new(each::<_, Date32Array>(cells, to_date)?),
        Type::Timestamp => Arc::new(each::<_, TimestampMicrosecondArray>(cells, to_timestamp)?),
        _ => Arc::new(each_cell::<_, StringViewArray>(cells, |cell| to_text(value(cell)))?),
    })
}

pub fn to_bool(value: ValueRef) -> Option<bool> {
    match value {
        Integer(int @ (0 | 1)) => Some(int == 1),
        Text(b"true" | b"True" | b"TRUE" | b"t") => Some(true),
        Text(b"false" | b"False" | b"FALSE" | b"f") => Some(false),
        _ => None,
    }
}

pub fn to_float(value: ValueRef) -> Option<f64> {
    match value {
        Integer(int) => (int.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(int as f64),
        Real(float) => Some(Float::new(float).get()),
        _ => None,
    }
}

/// A real counts as the shortest digits that give it back, which are those that were inserted.
pub fn to_decimal(value: ValueRef) -> Option<Decimal> {
    let Real(float) = value else { return Some(Decimal { units: value.as_i64().ok()?.into(), scale: 0 }) };
    // Prices have few digits, and finding them needs no printing.
    let few = [1e0, 1e1, 1e2, 1e3, 1e4].into_iter().zip(0..).find_map(|(one, scale)| {
        let units = (float * one).round();
        (units.abs() < 1e15 && units / one == float).then(|| Decimal { units: (units as i64).into(), scale })
    });
    few.or_else(|| Decimal::parse(&float.to_string()))
}

/// Text that starts with `2024-01-31`, and so sorts by its day.
fn dated<'a>(value: ValueRef<'a>) -> Option<&'a str> {
    let Text(bytes) = value else { return None };
    let is_shaped = bytes.get(..10)?.iter().zip(b"0000-00-00").all(|(byte, shape)| match shape {
        b'-' => byte == shape,
        _ => byte.is_ascii_digit(),
    });
    str::from_utf8(bytes).ok().filter(|_| is_shaped)
}

pub fn to_date(value: ValueRef) -> Option<i32> {
    parse_date(dated(value).filter(|text| text.len() == 10)?)
}

pub fn to_timestamp(value: ValueRef) -> Option<i64> {
    parse_timestamp(dated(value)?)
}

pub fn to_text(value: ValueRef<'_>) -> Result<Cow<'_, str>, String> {
    Ok(match value {
        Text(bytes) => str::from_utf8(bytes).map_err(|_| "it holds bytes that are not UTF-8")?.into(),
        Integer(int) => int.to_string().into(),
        Real(float) => Float::new(float).to_string().into(),
        Blob(bytes) => hex("\\x", bytes).into(),
        Null => unreachable!("a null has no cell"),
    })
}
