//! SQLite's values as a schema's. The types are the declared ones, since they have to hold for rows that are yet to come.

use rusqlite::types::{Value as Stored, ValueRef};

use crate::io::database::load::{Holds, Slot};
use crate::io::database::sqlite::types::{self, Intent};
use crate::io::database::sqlite::writer;
use crate::io::excerpt;
use crate::propagate::network::Field;
use crate::value::{Decimal, Type, Value};

/// From a declared type in capitals.
pub fn field(spelled: &str) -> Field {
    Field::Single(match Intent::of_sql(spelled) {
        Intent::Unknown => return Field::Untyped(Type::Text),
        Intent::Decimal(None) => return Field::OpenDecimal,
        Intent::Decimal(Some(scale)) => Type::Decimal(scale),
        Intent::Bool => Type::Bool,
        Intent::Int => Type::Int,
        Intent::Float => Type::Float,
        Intent::Text => Type::Text,
        Intent::Date => Type::Date,
        Intent::Timestamp => Type::Timestamp,
    })
}

pub fn read(cell: ValueRef, field: &Field) -> Result<Value, String> {
    let value = match (field, cell) {
        (_, ValueRef::Null) => Some(Value::Null),
        (Field::Single(Type::Int) | Field::Untyped(_), ValueRef::Integer(int)) => Some(Value::Int(int)),
        (Field::Single(Type::Float), _) | (Field::Untyped(_), ValueRef::Real(_)) => {
            types::to_float(cell).map(Value::float)
        }
        (Field::Single(Type::Text) | Field::Untyped(_), _) => Some(Value::text(&types::to_text(cell)?)),
        (Field::Single(Type::Bool), _) => types::to_bool(cell).map(Value::Bool),
        (Field::Single(Type::Date), _) => types::to_date(cell).map(Value::Date),
        (Field::Single(Type::Timestamp), _) => types::to_timestamp(cell).map(Value::Timestamp),
        (Field::Single(Type::Decimal(scale)), _) => at_scale(cell, *scale).map(Value::Decimal),
        (Field::OpenDecimal, _) => types::to_decimal(cell).map(Value::Decimal),
        _ => None,
    };
    value.ok_or_else(|| {
        format!("{} is not of the type `{}`", excerpt(&types::to_text(cell).unwrap_or_default()), field.spelling())
    })
}

/// SQLite reckons with decimals as floats, so 0.1 + 0.2 is a little off. Less than a thousandth of the last digit is no digit.
fn at_scale(cell: ValueRef, scale: u8) -> Option<Decimal> {
    let near = || {
        let units = cell.as_f64().ok()? * 10f64.powi(scale.into());
        (units.abs() < 1e15 && (units - units.round()).abs() < 1e-3).then(|| units.round() as i128)
    };
    let units = types::to_decimal(cell).and_then(|exact| exact.units_at(scale)).or_else(near)?;
    Some(Decimal { units, scale })
}

/// Bytes are read as `\x` and their digits, and go back the same way. A timestamp is spelled as SQLite spells its own.
pub fn stored(value: &Value, slot: &Slot) -> std::io::Result<Stored> {
    let bytes = |text: &str| {
        let (pairs, []) = text.strip_prefix("\\x")?.as_bytes().as_chunks() else { return None };
        let digit = |digit: &u8| char::from(*digit).to_digit(16).filter(|_| !digit.is_ascii_uppercase());
        pairs.iter().map(|[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect::<Option<Vec<_>>>()
    };
    match value {
        Value::Text(text)
            if (slot.holds == Holds::Anything || slot.spelled.contains("BLOB"))
                && let Some(bytes) = bytes(text) =>
        {
            Ok(Stored::Blob(bytes))
        }
        Value::Timestamp(_) if matches!(slot.holds, Holds::Timestamp { .. }) => {
            Ok(value.plain().replace('T', " ").into())
        }
        _ => writer::store(slot, value.into()),
    }
}
