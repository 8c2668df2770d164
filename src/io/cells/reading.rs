//! Turns the cells of a column into values.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, PrimitiveArray, StringViewBuilder};
use datafusion::arrow::array::{ArrowPrimitiveType, NullBufferBuilder};
use datafusion::arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};

use super::date::{Dates, Order};
use super::number::{Mark, Number, plain_int};
use crate::io::arrow_type;
use crate::value::Type;
use crate::value::time::MICROS_PER_DAY;

/// A column's type, with the spelling of its cells.
#[derive(Clone)]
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

impl Reading {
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
        match self {
            Self::Null => Arc::new(BooleanArray::new_null(cells.len())),
            Self::Bool => Arc::new(cells.map(|cell| lenient_bool(cell.as_ref())).collect::<BooleanArray>()),
            Self::Int(mark) => {
                self.parsed::<Int64Type>(cells, |cell| plain_int(cell).or_else(|| Number::parse(cell, *mark)?.to_int()))
            }
            Self::Decimal(mark, scale) => self.parsed::<Decimal128Type>(cells, |cell| {
                let decimal = Number::parse(cell, *mark)?.to_decimal()?;
                if decimal.scale == *scale { Some(decimal.units) } else { decimal.units_at(*scale) }
            }),
            Self::Float(mark) => self.parsed::<Float64Type>(cells, |cell| Number::parse(cell, *mark)?.to_float()),
            Self::Date(dates) => {
                self.parsed::<Date32Type>(cells, |cell| Some((dates.parse(cell)?.micros / MICROS_PER_DAY) as i32))
            }
            Self::Timestamp(dates) => {
                self.parsed::<TimestampMicrosecondType>(cells, |cell| Some(dates.parse(cell)?.micros))
            }
            Self::Text => {
                let mut texts = StringViewBuilder::with_capacity(cells.len());
                for cell in cells {
                    texts.append_option(Some(cell.as_ref()).filter(|cell| !cell.is_empty()));
                }
                Arc::new(texts.finish())
            }
        }
    }

    fn parsed<T: ArrowPrimitiveType>(
        &self,
        cells: impl ExactSizeIterator<Item: AsRef<str>>,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> ArrayRef {
        let mut nulls = NullBufferBuilder::new(cells.len());
        let values = cells.map(|cell| {
            let value = parse(cell.as_ref());
            nulls.append(value.is_some());
            value.unwrap_or_default()
        });
        let values: Vec<_> = values.collect();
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
