//! Values, in the order in which they print, and their types.

use std::cmp::Ordering;

/// Fields and columns are named by their position.
pub const FIELDS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Bool,
    Int,
    Decimal,
    Float,
    Text,
    Tuple(Vec<Type>),
    Record(Vec<Type>),
    Bag(Box<Type>),
}

impl Type {
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Decimal | Self::Float)
    }

    pub fn is_scalar(&self) -> bool {
        self.is_number() || matches!(self, Self::Bool | Self::Text)
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Tuple(parts) | Self::Record(parts) => parts,
            _ => &[],
        }
    }

    pub fn holds_bag(&self) -> bool {
        matches!(self, Self::Bag(_)) || self.parts().iter().any(Self::holds_bag)
    }
}

/// `==` is the sameness of bag operations, under which null equals null.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Bool(bool),
    Int(i64),
    /// In hundredths.
    Decimal(i64),
    Float(Float),
    Text(String),
    Tuple(Vec<Value>),
    Record(Vec<Value>),
    /// In ascending order.
    Bag(Vec<Value>),
    /// The last variant, since nulls sort last.
    Null,
}

impl Value {
    pub fn float(value: f64) -> Self {
        // Adding zero turns -0.0 into 0.0.
        Self::Float(Float(value + 0.0))
    }

    pub fn pair(first: Self, second: Self) -> Self {
        Self::Tuple(vec![first, second])
    }

    /// A part of null is null.
    pub fn part(&self, index: usize) -> &Self {
        match self {
            Self::Tuple(parts) | Self::Record(parts) => &parts[index],
            _ => &Self::Null,
        }
    }

    pub fn is_true(&self) -> bool {
        *self == Self::Bool(true)
    }

    pub fn to_float(&self) -> Option<f64> {
        match *self {
            Self::Int(int) => Some(int as f64),
            Self::Decimal(hundredths) => Some(hundredths as f64 / 100.0),
            Self::Float(Float(float)) => Some(float),
            _ => None,
        }
    }
}

impl From<iql::Value> for Value {
    fn from(value: iql::Value) -> Self {
        match value {
            iql::Value::Null => Self::Null,
            iql::Value::Bool(bool) => Self::Bool(bool),
            iql::Value::Int(int) => Self::Int(int),
            iql::Value::Decimal(decimal) => Self::Decimal(decimal.units_at(2).expect("at most two places") as i64),
            iql::Value::Float(float) => Self::float(float.get()),
            iql::Value::Text(text) => Self::Text(text.to_string()),
            iql::Value::Tuple(parts) => Self::Tuple(parts.into_iter().map(Self::from).collect()),
            iql::Value::Record(fields) => Self::Record(fields.into_iter().map(|(_, value)| value.into()).collect()),
            iql::Value::Bag(elements) => Self::Bag(elements.into_iter().map(Self::from).collect()),
            iql::Value::Date(_) | iql::Value::Timestamp(_) => panic!("no generated query gives {value}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Float(pub f64);

impl Eq for Float {}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
