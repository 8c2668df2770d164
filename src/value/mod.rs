//! Values and their types, as every layer sees them.

mod decimal;
mod name;
pub mod time;
mod types;

use std::fmt::{self, Display, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;

pub use decimal::Decimal;
pub use name::{Name, Quoted, unquoted};
pub use types::Type;

/// One value. `Display` writes it as IQL source that gives the value back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Decimal(Decimal),
    Float(Float),
    Text(Arc<str>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since 1970-01-01T00:00:00 UTC.
    Timestamp(i64),
    Tuple(Vec<Value>),
    Record(Vec<(Name, Value)>),
    /// The elements, in the order in which they print.
    Bag(Vec<Value>),
}

impl Value {
    pub fn float(value: f64) -> Self {
        Self::Float(Float::new(value))
    }

    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    /// Of a tuple or record; anything else has none.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        (0..).map_while(|index| self.part(index)).collect()
    }

    fn part(&self, index: usize) -> Option<&Self> {
        match self {
            Self::Tuple(parts) => parts.get(index),
            Self::Record(fields) => fields.get(index).map(|(_, field)| field),
            _ => None,
        }
    }

    /// What is reached by taking a part at each level. A part of null is null.
    pub(crate) fn at(&self, path: &[usize]) -> &Self {
        path.iter().try_fold(self, |whole, index| whole.part(*index)).unwrap_or(&Self::Null)
    }

    /// The same single value in a wider type, unless it overflows there.
    pub fn widen(&self, ty: &Type) -> Option<Self> {
        Some(match (self, ty) {
            (Self::Int(int), Type::Decimal(_)) => {
                Self::Decimal(Decimal { units: (*int).into(), scale: 0 }).widen(ty)?
            }
            (Self::Decimal(decimal), &Type::Decimal(scale)) => {
                Self::Decimal(Decimal { units: decimal.units_at(scale)?, scale })
            }
            (Self::Int(int), Type::Float) => Self::float(*int as f64),
            (Self::Decimal(decimal), Type::Float) => Self::float(decimal.to_f64()),
            (Self::Date(days), Type::Timestamp) => Self::Timestamp(i64::from(*days) * time::MICROS_PER_DAY),
            _ => self.clone(),
        })
    }

    /// The value as a table cell shows it: text, dates and floats without their source syntax.
    pub fn plain(&self) -> String {
        match self {
            Self::Text(text) => text.to_string(),
            Self::Float(float) => float.to_string(),
            Self::Date(days) => time::format_date(*days),
            Self::Timestamp(micros) => time::format_timestamp(*micros),
            other => other.to_string(),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Decimal(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{:e}", value.get()),
            Self::Text(text) => write_quoted(f, text),
            Self::Date(_) => write!(f, "date \"{}\"", self.plain()),
            Self::Timestamp(_) => write!(f, "timestamp \"{}\"", self.plain()),
            Self::Tuple(parts) => write!(f, "({})", parts.iter().format(", ")),
            Self::Record(fields) => {
                let fields = fields.iter().map(|(name, value)| format!("{}: {value}", Quoted(name)));
                write!(f, "{{{}}}", fields.format(", "))
            }
            Self::Bag(elements) => write!(f, "[{}]", elements.iter().format(", ")),
        }
    }
}

fn write_quoted(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    f.write_char('"')?;
    for character in text.chars() {
        match character {
            '"' | '\\' => write!(f, "\\{character}")?,
            _ if character.is_control() => write!(f, "{}", character.escape_default())?,
            _ => f.write_char(character)?,
        }
    }
    f.write_char('"')
}

/// A float with one zero and one NaN, so that equal values have equal bits.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Float(f64);

impl Float {
    pub fn new(value: f64) -> Self {
        Self(if value.is_nan() { f64::NAN } else { value + 0.0 })
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl Hash for Float {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

impl Display for Float {
    /// The shortest digits that read back as the same float, always with a point or an exponent.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
