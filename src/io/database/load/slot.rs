//! Whether rows fit a table's columns. A database would round or retype much in silence, so each value is tried first.

use std::io;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::io::columnar::widen;
use crate::io::write::{Cell, Column, refusal};
use crate::io::{ReadError, excerpt};
use crate::spelling::place_among;
use crate::value::time::MICROS_PER_DAY;
use crate::value::{Decimal, Type};

/// A column of a table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    /// Its type, as the database spells it.
    pub spelled: String,
    pub holds: Holds,
    /// Whether it is one of SQLite's, which has no truth values, dates or long decimals of its own.
    pub is_loose: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Holds {
    Bool,
    Int {
        bits: u32,
    },
    /// The digits after the point, if they are limited. Fewer than none are zeros before it.
    Decimal {
        scale: Option<i32>,
    },
    Float {
        is_single: bool,
    },
    Text {
        length: Option<usize>,
    },
    Date,
    /// Multiples of so many microseconds.
    Timestamp {
        unit: i64,
    },
    /// A type that the language lacks, which the database reads from text.
    Parsed,
    Anything,
}

pub fn slot_named(slots: &[Slot], name: &str) -> Option<usize> {
    place_among(name, slots.iter().map(|slot| &*slot.name))
}

/// The slot for each column.
pub fn assign(slots: &[Slot], columns: &[Column], table: &str, database: &str) -> io::Result<Vec<Slot>> {
    let refuse = |cause: String| ReadError::at(database, cause);
    let find = |Column { heading, ty, .. }: &Column| {
        let Some(slot) = slot_named(slots, heading).map(|place| &slots[place]) else {
            let known = slots.iter().map(|slot| &*slot.name).collect_vec();
            let error = refuse(format!("the table `{table}` has no column `{heading}`"));
            return Err(error.suggest(heading, "columns", &known));
        };
        if !slot.takes(ty) {
            let cause =
                format!("column `{}` of `{table}` is {}, and the target gives it {ty}", slot.name, slot.spelled);
            return Err(refuse(cause).hint("convert the values in the query, or alter the table"));
        }
        Ok(slot.clone())
    };
    let found: Vec<_> = columns.iter().map(find).try_collect().map_err(io::Error::other)?;
    match found.iter().map(|slot| &slot.name).duplicates().next() {
        Some(name) => Err(refusal(format!("two columns would go in `{name}` of `{table}`; rename one of the fields"))),
        None => Ok(found),
    }
}

impl Slot {
    pub fn takes(&self, ty: &Type) -> bool {
        use Holds::*;
        match (self.holds, ty) {
            (_, Type::Bag { .. } | Type::Record(_) | Type::Tuple(_)) => false,
            (Anything, _) | (_, Type::Null) => true,
            (Bool, Type::Bool) | (Text { .. } | Parsed, Type::Text) => true,
            (Int { .. } | Decimal { .. } | Float { .. }, _) if ty.is_number() => true,
            (Date | Timestamp { .. }, Type::Date) | (Timestamp { .. }, Type::Timestamp) => true,
            (Int { .. } | Decimal { .. }, Type::Bool) | (Bool, Type::Int) => self.is_loose,
            (Text { .. }, Type::Decimal(_)) | (Date | Timestamp { .. }, Type::Text) => self.is_loose,
            (Text { .. } | Decimal { .. } | Date, Type::Date | Type::Timestamp) => self.is_loose,
            _ => false,
        }
    }

    /// The same value in the slot's own type, unless the slot would change it.
    #[inline]
    pub fn fit<'a>(&self, cell: Cell<'a>) -> io::Result<Cell<'a>> {
        let is_int = |int: &i64, bits: u32| matches!(int >> (bits - 1), 0 | -1);
        let fitted = match (self.holds, cell) {
            (Holds::Int { bits }, Cell::Int(int)) => is_int(&int, bits).then_some(cell),
            (Holds::Int { bits }, Cell::Decimal(_) | Cell::Float(_)) => {
                let whole = exact(cell).and_then(|number| i64::try_from(number.units_at(0)?).ok());
                whole.filter(|int| is_int(int, bits)).map(Cell::Int)
            }
            (Holds::Decimal { scale }, Cell::Int(_) | Cell::Decimal(_) | Cell::Float(_)) => {
                exact(cell).filter(|number| scale.is_none_or(|scale| has_scale(*number, scale))).map(Cell::Decimal)
            }
            (Holds::Float { is_single }, Cell::Int(_) | Cell::Decimal(_) | Cell::Float(_)) => {
                let float = match cell {
                    Cell::Float(float) => Some(float),
                    _ => exact(cell).filter(|number| number.is_float()).map(Decimal::to_f64),
                };
                let is_short = |it: &f64| it.is_nan() || f64::from(*it as f32) == *it || widen(*it as f32) == *it;
                float.filter(|float| !is_single || is_short(float)).map(Cell::Float)
            }
            (Holds::Text { length: Some(most) }, Cell::Text(text)) => {
                (text.len() <= most || text.chars().count() <= most).then_some(cell)
            }
            (Holds::Timestamp { unit }, Cell::Timestamp(micros)) => (micros % unit == 0).then_some(cell),
            (Holds::Timestamp { .. }, Cell::Date(days)) => Some(Cell::Timestamp(i64::from(days) * MICROS_PER_DAY)),
            _ => Some(cell),
        };
        fitted.ok_or_else(|| self.misfit(cell))
    }

    #[cold]
    pub fn misfit(&self, cell: Cell) -> io::Error {
        let value = if let Cell::Text(text) = cell { excerpt(text) } else { cell.spelling(false) };
        let ty = if self.spelled.is_empty() { "of no type" } else { &self.spelled };
        let cause = format!("column `{}` is {ty}, and cannot hold {value} exactly", self.name);
        refusal(format!("{cause}; round or convert the values in the query, or alter the table"))
    }
}

/// A float counts as the shortest digits that give it back.
#[inline]
fn exact(number: Cell) -> Option<Decimal> {
    match number {
        Cell::Int(int) => Some(Decimal { units: int.into(), scale: 0 }),
        Cell::Decimal(decimal) => Some(decimal),
        Cell::Float(float) => Decimal::parse(&float.to_string()),
        _ => None,
    }
}

#[inline]
fn has_scale(number: Decimal, scale: i32) -> bool {
    let Ok(surplus @ 1..) = u32::try_from(i32::from(number.scale) - scale) else { return true };
    10i128.checked_pow(surplus).map_or(number.units == 0, |unit| number.units % unit == 0)
}
