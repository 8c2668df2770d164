//! Which of the language's types each Arrow type has.

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use itertools::Itertools;

use crate::value::{Decimal, Name, Type};

/// Arrow's own schemas cannot nest much deeper.
pub const MOST_DEPTH: usize = 60;

/// What a field's Arrow type does not say about it. It is kept in the field's metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// A struct whose names mean nothing.
    Tuple,
    /// A list whose order means nothing.
    Bag,
    Null,
    /// Wanted as text: bytes are UTF-8, and what no number or timestamp can hold keeps all its digits.
    Text,
    /// Wanted as a number: a duration is its seconds.
    Number,
    Uuid,
    /// Twelve bytes that count months, days and milliseconds.
    Interval,
}

impl Mark {
    const KEY: &str = "iql.type";
    const NAMES: [(Self, &str); 7] = [
        (Self::Tuple, "tuple"),
        (Self::Bag, "bag"),
        (Self::Null, "null"),
        (Self::Text, "string"),
        (Self::Number, "number"),
        (Self::Uuid, "uuid"),
        (Self::Interval, "interval"),
    ];

    pub fn of(field: &Field) -> Option<Self> {
        let named = |name: &String| Self::NAMES.iter().find(|(_, known)| known == name).map(|(mark, _)| *mark);
        let uuid = || (field.extension_type_name() == Some("arrow.uuid")).then_some(Self::Uuid);
        field.metadata().get(Self::KEY).and_then(named).or_else(uuid)
    }

    pub fn put_on(self, mut field: Field) -> Field {
        let names = Self::NAMES.iter().filter(|(mark, _)| *mark == self);
        field.metadata_mut().extend(names.map(|(_, name)| (Self::KEY.into(), (*name).into())));
        field
    }

    /// The mark for a column that is declared to have a type.
    pub fn asked_by(declared: &Type) -> Option<Self> {
        if *declared == Type::Text { Some(Self::Text) } else { declared.is_number().then_some(Self::Number) }
    }
}

/// The fields directly inside a type.
pub fn children(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            vec![item]
        }
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        _ => Vec::new(),
    }
}

pub fn language_type(data_type: &DataType, mark: Option<Mark>) -> Result<Type, String> {
    use DataType::*;
    let inner = children(data_type);
    let types: Vec<_> = inner.iter().map(|field| language_type(field.data_type(), Mark::of(field))).try_collect()?;
    Ok(match (data_type, mark) {
        (Null, _) | (_, Some(Mark::Null)) => Type::Null,
        (Dictionary(_, values), _) => language_type(values, mark)?,
        (RunEndEncoded(_, values), _) => language_type(values.data_type(), mark)?,
        (Struct(_), Some(Mark::Tuple)) => Type::tuple(types),
        (Struct(_) | Union(..), _) => {
            let names = inner.iter().map(|field| Name::from(field.name().as_str()));
            if let Some(name) = names.clone().duplicates().next() {
                return Err(format!("two of its fields are named `{name}`"));
            }
            Type::Record(names.zip(types).collect())
        }
        (Map(..), _) => {
            let names = ["key", "value"].map(Name::from);
            Type::bag(Type::Record(names.into_iter().zip(types[0].parts().cloned()).collect()), false)
        }
        _ if !types.is_empty() => Type::bag(types[0].clone(), mark != Some(Mark::Bag)),
        (UInt64 | Decimal256(..) | Timestamp(TimeUnit::Nanosecond, _), Some(Mark::Text)) => Type::Text,
        (UInt64, Some(Mark::Number)) => Type::Decimal(0),
        (Duration(unit), Some(Mark::Number)) => Type::Decimal(places(*unit)),
        (Boolean, _) => Type::Bool,
        _ if data_type.is_integer() => Type::Int,
        _ if data_type.is_floating() => Type::Float,
        // At such a scale, a decimal could not hold even 1.
        (Decimal256(digits, scale), _) if *digits > Decimal::DIGITS && *scale >= Decimal::DIGITS as i8 => Type::Text,
        (Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale), _) => {
            Type::Decimal((*scale).clamp(0, Decimal::DIGITS as i8) as u8)
        }
        (Date32 | Date64, _) => Type::Date,
        (Timestamp(..), _) => Type::Timestamp,
        _ => Type::Text,
    })
}

/// How many digits of a second a unit has.
pub fn places(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}
