//! Turns the cells of a column into values.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveArray, StringViewBuilder};
use arrow::array::{ArrowPrimitiveType, NullBufferBuilder};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use serde::{Deserialize, Serialize};

use super::date::{Dates, Moment, Order, parse_iso};
use super::number::{Mark, Number, Plain};
use crate::io::arrow_type;
use crate::value::time::MICROS_PER_DAY;
use crate::value::{Decimal, Float, Type};

/// A column's type, with the spelling of its cells.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    Null,
    Bool,
    Int(Mark),
    Decimal(Mark, u8),
    Float(Mark),
    Date(Dates),
    Timestamp(Dates),
    Text,
}

/// Under one reading, cells of a kind all say the same about their column's type.
#[derive(Clone, Copy)]
pub enum Kind {
    Bool,
    Number { whole_digits: usize, scale: usize },
    Moment(Moment),
}

impl Kind {
    pub const COUNT: usize = 9 + (Plain::DIGITS + 1).pow(2);

    #[inline(always)]
    pub fn index(self) -> usize {
        match self {
            Self::Moment(Moment { has_time, needs_order, short_year, .. }) => {
                usize::from(has_time) + 2 * usize::from(needs_order) + 4 * usize::from(short_year)
            }
            Self::Bool => 8,
            Self::Number { whole_digits, scale } => 9 + whole_digits * (Plain::DIGITS + 1) + scale,
        }
    }

    #[inline(always)]
    fn of(&Plain { whole_digits, scale, .. }: &Plain) -> Option<Self> {
        Some(Self::Number { whole_digits, scale })
    }
}

const POWERS: [i64; Plain::DIGITS + 1] = {
    let (mut powers, mut exponent) = ([1; _], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

impl Reading {
    /// The reading of cells that [`iso_has_time`] knows.
    pub fn iso(has_time: bool) -> Self {
        (if has_time { Self::Timestamp } else { Self::Date })(Dates::Ordered(Order::DayFirst))
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Decimal(_, scale) => Type::Decimal(*scale),
            Self::Float(_) => Type::Float,
            Self::Date(_) => Type::Date,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Text => Type::Text,
        }
    }

    /// Every cell has been seen as evidence, so one that does not parse is a missing value.
    pub fn array(&self, cells: impl ExactSizeIterator<Item: AsRef<str>>) -> ArrayRef {
        self.array_seen(cells, |_, _, _| {})
    }

    /// Also shows each cell to `see`, with its index and with its kind if it has one.
    pub(super) fn array_seen(
        &self,
        cells: impl ExactSizeIterator<Item: AsRef<str>>,
        mut see: impl FnMut(usize, &str, Option<Kind>),
    ) -> ArrayRef {
        match *self {
            Self::Null | Self::Bool => {
                let values = cells.enumerate().map(|(index, cell)| {
                    see(index, cell.as_ref(), is_bool(cell.as_ref()).then_some(Kind::Bool));
                    lenient_bool(cell.as_ref())
                });
                Arc::new(values.collect::<BooleanArray>())
            }
            Self::Int(mark) => self.parsed::<Int64Type>(cells, see, |cell| match Plain::parse(cell, mark) {
                Some(plain) if plain.scale == 0 => Some((plain.units, Kind::of(&plain))),
                _ => Some((Number::parse(cell, mark)?.to_int()?, None)),
            }),
            Self::Decimal(mark, scale) => self.parsed::<Decimal128Type>(cells, see, |cell| {
                if let Some(plain) = Plain::parse(cell, mark)
                    && let Some(&factor) = POWERS.get(usize::from(scale).wrapping_sub(plain.scale))
                {
                    return Some((i128::from(plain.units) * i128::from(factor), Kind::of(&plain)));
                }
                Some((Number::parse(cell, mark)?.to_decimal()?.units_at(scale)?, None))
            }),
            Self::Float(mark) => self.parsed::<Float64Type>(cells, see, |cell| match Plain::parse(cell, mark) {
                Some(plain) if plain.units.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => {
                    let decimal = Decimal { units: plain.units.into(), scale: plain.scale as u8 };
                    Some((Float::new(decimal.to_f64()).get(), Kind::of(&plain)))
                }
                Some(plain) if mark == Mark::Point => Some((cell.parse().ok()?, Kind::of(&plain))),
                plain => Some((Number::parse(cell, mark)?.to_float()?, plain.as_ref().and_then(Kind::of))),
            }),
            Self::Date(ref dates) => self.parsed::<Date32Type>(cells, see, |cell| {
                let moment = dates.parse(cell)?;
                // Whether a time fits a declared date depends on the time.
                Some(((moment.micros / MICROS_PER_DAY) as i32, (!moment.has_time).then_some(Kind::Moment(moment))))
            }),
            Self::Timestamp(ref dates) => self.parsed::<TimestampMicrosecondType>(cells, see, |cell| {
                dates.parse(cell).map(|moment| (moment.micros, Some(Kind::Moment(moment))))
            }),
            Self::Text => {
                let mut texts = StringViewBuilder::with_capacity(cells.len());
                for (index, cell) in cells.enumerate() {
                    see(index, cell.as_ref(), None);
                    texts.append_option(Some(cell.as_ref()).filter(|cell| !cell.is_empty()));
                }
                Arc::new(texts.finish())
            }
        }
    }

    fn parsed<T: ArrowPrimitiveType>(
        &self,
        cells: impl ExactSizeIterator<Item: AsRef<str>>,
        mut see: impl FnMut(usize, &str, Option<Kind>),
        parse: impl Fn(&str) -> Option<(T::Native, Option<Kind>)>,
    ) -> ArrayRef {
        let (count, mut nulls) = (cells.len(), NullBufferBuilder::new(cells.len()));
        let values = cells.enumerate().map(|(index, cell)| {
            let parsed = parse(cell.as_ref());
            if parsed.is_none() {
                nulls.append_n_non_nulls(index - nulls.len());
                nulls.append_null();
            }
            let (value, kind) = parsed.unwrap_or_default();
            see(index, cell.as_ref(), kind);
            value
        });
        let values: Vec<_> = values.collect();
        nulls.append_n_non_nulls(count - nulls.len());
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(arrow_type(&self.ty())))
    }
}

/// Whether a cell is null in a column that is not text.
#[inline]
pub fn is_missing(cell: &str) -> bool {
    cell.is_empty() || is_any_of(cell, &["NA", "N/A", "NULL"])
}

pub fn is_number_or_date(cell: &str) -> bool {
    Mark::ALL.iter().any(|&mark| Number::parse(cell, mark).is_some_and(|number| !number.is_word())) || is_date(cell)
}

pub fn is_date(cell: &str) -> bool {
    Order::ALL.iter().any(|&order| Dates::Ordered(order).parse(cell).is_some())
}

/// Whether an ISO date is followed by a time. `None` for any other text.
#[inline]
pub fn iso_has_time(cell: &str) -> Option<bool> {
    parse_iso(cell).map(|moment| moment.has_time)
}

pub fn is_bool(cell: &str) -> bool {
    is_any_of(cell, &["true", "false"])
}

/// Also reads the spellings that are a bool only in a column declared as one.
pub fn lenient_bool(cell: &str) -> Option<bool> {
    let is_true = is_any_of(cell, &["true", "t", "yes", "y", "1"]);
    (is_true || is_any_of(cell, &["false", "f", "no", "n", "0"])).then_some(is_true)
}

#[inline]
pub fn is_any_of(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}
