//! Rows on their way to a page and back, and into a pattern. Only values of the row's own type are ever spelled.

use itertools::Itertools;
use serde_json::{Value as Json, json};
use twox_hash::XxHash3_128;

use crate::value::{Decimal, Quoted, Type, Value, time};

/// A longer cell would make too long an address, so a digest stands for it.
const LONGEST_CELL: usize = 1000;

/// What names a row exactly. Numbers are text in it, since JavaScript would round them.
pub fn key(row: &Value) -> Json {
    fn whole(value: &Value) -> Json {
        match value {
            Value::Null => Json::Null,
            Value::Bag(elements) => elements.iter().map(whole).collect(),
            Value::Tuple(_) | Value::Record(_) => value.parts().into_iter().map(whole).collect(),
            single => single.plain().into(),
        }
    }
    if let Value::Tuple(_) | Value::Record(_) = row {
        return row.parts().into_iter().map(key).collect();
    }
    match whole(row) {
        cell if cell.to_string().len() <= LONGEST_CELL => cell,
        cell => json!({"digest": format!("{:032x}", XxHash3_128::oneshot(cell.to_string().as_bytes()))}),
    }
}

/// The single value of a type that a text spells, as a table shows it.
pub fn parse(text: &str, ty: &Type) -> Option<Value> {
    match ty {
        Type::Text | Type::Xml { .. } => Some(Value::text(text)),
        Type::Bool => text.parse().ok().map(Value::Bool),
        Type::Int => text.parse().ok().map(Value::Int),
        Type::Decimal(_) => Decimal::parse(text).map(Value::Decimal),
        Type::Float => text.parse().ok().map(Value::float),
        Type::Date => time::parse_date(text).map(Value::Date),
        Type::Timestamp => time::parse_timestamp(text).map(Value::Timestamp),
        Type::Null | Type::Tuple(_) | Type::Record(_) | Type::Bag { .. } => None,
    }
}

/// The value that a key without digests names.
fn value(key: &Json, ty: &Type) -> Option<Value> {
    match (key, ty) {
        (Json::Null, _) => Some(Value::Null),
        (Json::String(text), _) => parse(text, ty),
        (Json::Array(keys), Type::Bag { element, .. }) => {
            keys.iter().map(|key| value(key, element)).collect::<Option<_>>().map(Value::Bag)
        }
        (Json::Array(keys), _) if ty.is_compound() && keys.len() == ty.parts().len() => {
            let parts: Vec<_> = keys.iter().zip(ty.parts()).map(|(key, ty)| value(key, ty)).collect::<Option<_>>()?;
            let names = ty.fields().iter().map(|(name, _)| name.clone());
            Some(if let Type::Record(_) = ty { Value::Record(names.zip(parts).collect()) } else { Value::Tuple(parts) })
        }
        _ => None,
    }
}

/// An expression for a value, which may be an argument if it is put in brackets.
pub fn literal(value: &Value) -> String {
    const SPLIT: i128 = 1_000_000_000_000_000_000;
    match value {
        Value::Float(float) if float.get().is_nan() => "floatDivide 0 0".into(),
        Value::Float(float) if float.get().is_infinite() => format!("floatDivide ({}) 0", float.get().signum()),
        Value::Int(i64::MIN) => format!("{} - 1", i64::MIN + 1),
        // Without a point it would be an int, and with one it might have too many digits.
        Value::Decimal(Decimal { units, scale: 0 }) if units.unsigned_abs() > i64::MAX as u128 => {
            format!("round ({}.0) 0 * {SPLIT} + ({})", units / SPLIT, units % SPLIT)
        }
        Value::Tuple(parts) => format!("({})", parts.iter().map(literal).format(", ")),
        Value::Bag(elements) => format!("[{}]", elements.iter().map(literal).format(", ")),
        Value::Record(fields) => {
            format!("{{{}}}", fields.iter().map(|(name, it)| format!("{}: {}", Quoted(name), literal(it))).format(", "))
        }
        other => other.to_string(),
    }
}

/// What is asked of a row, or of a part of one.
pub enum Wanted {
    Any,
    Is(Value),
    Parts(Vec<Wanted>),
}

/// What stands round the query in a trace.
pub struct Pattern {
    pub pattern: String,
    /// Empty, or from ` where` on.
    pub condition: String,
}

impl Wanted {
    /// Any value may stand where the key has a digest. None if it names no row of the type.
    pub fn of_key(key: &Json, ty: &Type) -> Option<Self> {
        match (value(key, ty), key) {
            (Some(value), _) => Some(Self::Is(value)),
            (_, Json::Object(_)) => Some(Self::Any),
            (_, Json::Array(keys)) if keys.len() == ty.parts().len() => keys
                .iter()
                .zip(ty.parts())
                .map(|(key, ty)| Self::of_key(key, ty))
                .collect::<Option<_>>()
                .map(Self::Parts),
            _ => None,
        }
    }

    /// Asks for a value at a path too.
    pub fn fix(&mut self, path: &[usize], ty: &Type, value: Value) {
        let Some((index, rest)) = path.split_first() else { return *self = Self::Is(value) };
        if let Self::Any = self {
            *self = Self::Parts(ty.parts().map(|_| Self::Any).collect());
        }
        if let Self::Parts(parts) = self {
            parts[*index].fix(rest, ty.part(*index), value);
        }
    }

    pub fn pattern(&self, ty: &Type) -> Pattern {
        let mut conditions = Vec::new();
        let pattern = self.spell(ty, &mut conditions);
        let condition =
            if conditions.is_empty() { String::new() } else { format!(" where {}", conditions.join(" and ")) };
        Pattern { pattern, condition }
    }

    /// What no pattern can say is added to the `conditions`.
    fn spell(&self, ty: &Type, conditions: &mut Vec<String>) -> String {
        match self {
            Self::Any => "_".into(),
            Self::Is(value) if is_pattern(value) => value.to_string(),
            Self::Is(value) if !is_hollow(value) && ty.is_compound() => {
                Self::Parts(value.parts().into_iter().cloned().map(Self::Is).collect()).spell(ty, conditions)
            }
            Self::Is(value) => {
                conditions.push(format!("same x{} ({})", conditions.len() + 1, literal(value)));
                format!("x{}", conditions.len())
            }
            Self::Parts(parts) => {
                let spelled = parts.iter().zip(ty.parts()).map(|(part, ty)| part.spell(ty, conditions)).collect_vec();
                if let Type::Tuple(_) = ty {
                    return format!("({})", spelled.join(", "));
                }
                let fields = ty.fields().iter().zip(spelled).filter(|(_, pattern)| pattern != "_");
                format!(
                    "{{{}}}",
                    fields.map(|((name, _), pattern)| format!("{}: {pattern}", Quoted(name))).format(", ")
                )
            }
        }
    }
}

/// Whether it is a tuple or record of nothing but nulls. As a pattern, that would also match null itself.
fn is_hollow(value: &Value) -> bool {
    matches!(value, Value::Tuple(_) | Value::Record(_))
        && value.parts().iter().all(|it| **it == Value::Null || is_hollow(it))
}

/// Whether the value's own text is a pattern that matches it alone.
fn is_pattern(value: &Value) -> bool {
    match value {
        Value::Tuple(_) | Value::Record(_) => !is_hollow(value) && value.parts().into_iter().all(is_pattern),
        other => literal(other) == other.to_string(),
    }
}
