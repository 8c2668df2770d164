//! The exact type of a value, once functions are inlined.

use std::fmt::{self, Display};
use std::sync::Arc;

use itertools::Itertools;

use super::{Name, Quoted, Value};

#[derive(Clone, Debug, Eq, Hash)]
#[expect(clippy::derived_hash_with_manual_eq, reason = "its equality is the derived one, with a short cut")]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Type {
    /// The type of `null` and of the elements of `[]`. It widens to every other type.
    Null,
    Bool,
    Int,
    /// Up to 38 digits, this many of them after the point.
    Decimal(u8),
    Float,
    Text,
    /// A text that is XML, and widens to any other. Paths start at a node itself, and above a document's element.
    Xml {
        is_node: bool,
    },
    Date,
    Timestamp,
    Tuple(Arc<[Type]>),
    Record(Arc<[(Name, Type)]>),
    /// An `ordered` bag remembers the order in which it prints. Comparisons ignore that order.
    Bag {
        element: Arc<Type>,
        ordered: bool,
    },
}

impl Type {
    pub const XML: Self = Self::Xml { is_node: false };

    pub fn tuple(parts: impl IntoIterator<Item = Type>) -> Self {
        Self::Tuple(parts.into_iter().collect())
    }

    pub fn pair(first: Type, second: Type) -> Self {
        Self::tuple([first, second])
    }

    pub fn bag(element: Type, ordered: bool) -> Self {
        let element = Arc::new(element);
        Self::Bag { element, ordered }
    }

    /// The type of a single value; tuples, records and bags are typed by their parts instead.
    pub fn of_scalar(value: &Value) -> Self {
        match value {
            Value::Bool(_) => Self::Bool,
            Value::Int(_) => Self::Int,
            Value::Decimal(decimal) => Self::Decimal(decimal.scale),
            Value::Float(_) => Self::Float,
            Value::Text(_) => Self::Text,
            Value::Date(_) => Self::Date,
            Value::Timestamp(_) => Self::Timestamp,
            Value::Null | Value::Tuple(_) | Value::Record(_) | Value::Bag(_) => Self::Null,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Decimal(_) | Self::Float)
    }

    pub fn is_compound(&self) -> bool {
        matches!(self, Self::Tuple(_) | Self::Record(_))
    }

    /// The digits after the point of a decimal, and 0 for anything else.
    pub fn scale(&self) -> u8 {
        match self {
            Self::Decimal(scale) => *scale,
            _ => 0,
        }
    }

    /// The types of a tuple's parts or a record's fields.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = &Type> {
        let count = match self {
            Self::Tuple(parts) => parts.len(),
            Self::Record(fields) => fields.len(),
            _ => 0,
        };
        (0..count).map(|index| self.part(index))
    }

    /// The type of one part or field. A part of null is null.
    pub fn part(&self, index: usize) -> &Type {
        match self {
            Self::Tuple(parts) => &parts[index],
            Self::Record(fields) => &fields[index].1,
            _ => &Self::Null,
        }
    }

    /// A record's fields; anything else has none.
    pub fn fields(&self) -> &[(Name, Type)] {
        if let Self::Record(fields) = self { fields } else { &[] }
    }

    /// Where a record keeps the field with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields().iter().position(|(field, _)| **field == *name)
    }

    /// Where `other` keeps this type's part `index`: records match by name, tuples by place.
    pub fn counterpart(&self, index: usize, other: &Self) -> usize {
        self.fields().get(index).and_then(|(name, _)| other.position(name)).unwrap_or(index)
    }

    /// How many columns hold a value: one for a single value or a bag; for a tuple or record, its
    /// parts' columns after one that is true, or null when the whole is null.
    pub fn width(&self) -> usize {
        1 + self.parts().map(Self::width).sum::<usize>()
    }

    /// The type of each of those columns.
    pub fn columns(&self) -> Vec<Type> {
        let own = if self.is_compound() || *self == Self::Null { Self::Bool } else { self.clone() };
        [own].into_iter().chain(self.parts().flat_map(Self::columns)).collect()
    }

    /// The type of a bag's elements.
    pub fn element(&self) -> &Type {
        match self {
            Self::Bag { element, .. } => element,
            _ => &Self::Null,
        }
    }

    /// The same tuple or record type over other parts.
    pub fn with_parts(&self, parts: impl IntoIterator<Item = Type>) -> Self {
        match self {
            Self::Record(fields) => {
                let names = fields.iter().map(|(name, _)| name.clone());
                Self::Record(names.zip(parts).collect())
            }
            _ => Self::tuple(parts),
        }
    }

    /// This type with every bag's order forgotten, which is how values are compared.
    pub fn unordered(&self) -> Self {
        match self {
            Self::Bag { element, .. } => Self::bag(element.unordered(), false),
            _ if self.is_compound() => self.with_parts(self.parts().map(Self::unordered)),
            _ => self.clone(),
        }
    }

    /// This type with text in place of XML, which is how files hold it.
    pub fn as_stored(&self) -> Self {
        match self {
            Self::Xml { .. } => Self::Text,
            Self::Bag { element, ordered } => Self::bag(element.as_stored(), *ordered),
            _ if self.is_compound() => self.with_parts(self.parts().map(Self::as_stored)),
            _ => self.clone(),
        }
    }

    /// The narrowest type that holds the values of both. A record keeps `self`'s field order.
    pub fn widen(&self, other: &Self) -> Option<Self> {
        use Type::*;
        Some(match (self, other) {
            (a, b) if a == b => a.clone(),
            (Null, only) | (only, Null) => only.clone(),
            (Float, number) | (number, Float) if number.is_number() => Float,
            (Int | Decimal(_), Int | Decimal(_)) => Decimal(self.scale().max(other.scale())),
            (Text, Xml { .. }) | (Xml { .. }, Text) => Text,
            (Date, Timestamp) | (Timestamp, Date) => Timestamp,
            (Tuple(a), Tuple(b)) if a.len() == b.len() => {
                let parts = a.iter().zip(b.iter()).map(|(a, b)| a.widen(b));
                Tuple(parts.collect::<Option<_>>()?)
            }
            (Record(a), Record(b)) if a.len() == b.len() => {
                let fields =
                    a.iter().map(|(name, part)| Some((name.clone(), part.widen(other.part(other.position(name)?))?)));
                Record(fields.collect::<Option<_>>()?)
            }
            (Bag { ordered: a, .. }, Bag { ordered: b, .. }) => {
                Self::bag(self.element().widen(other.element())?, *a && *b)
            }
            _ => return None,
        })
    }
}

/// Copies of a type share their parts, and need not compare them, however many there are.
impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        use Type::*;
        match (self, other) {
            (Tuple(a), Tuple(b)) => Arc::ptr_eq(a, b) || a == b,
            (Record(a), Record(b)) => Arc::ptr_eq(a, b) || a == b,
            (Bag { element: a, ordered: x }, Bag { element: b, ordered: y }) => x == y && a == b,
            (Decimal(a), Decimal(b)) => a == b,
            (Xml { is_node: a }, Xml { is_node: b }) => a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool => f.write_str("bool"),
            Self::Int => f.write_str("int"),
            Self::Decimal(_) => f.write_str("decimal"),
            Self::Float => f.write_str("float"),
            Self::Text => f.write_str("string"),
            Self::Xml { is_node } => f.write_str(if *is_node { "xml node" } else { "xml" }),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Tuple(parts) => write!(f, "({})", parts.iter().format(", ")),
            Self::Record(fields) => {
                let fields = fields.iter().map(|(name, part)| format!("{}: {part}", Quoted(name)));
                write!(f, "{{{}}}", fields.format(", "))
            }
            Self::Bag { element, .. } => write!(f, "[{element}]"),
        }
    }
}
