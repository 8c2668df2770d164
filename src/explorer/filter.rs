//! What is typed above a column, as a condition on the row `r`. The text is read as a value, and never as code.

use super::column::Column;
use super::spell::{literal, parse};
use crate::session::explore::Problem;
use crate::value::{Type, Value};

/// Longer ones come before those that they start with.
const COMPARISONS: [&str; 6] = ["<=", ">=", "!=", "<", ">", "="];

/// A value for a column. Quotes keep a text's spaces, and tell the word `null` from null.
pub fn typed(column: &Column, text: &str) -> Result<Value, Problem> {
    let text = text.trim();
    let unquoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    let as_decimal = || parse(unquoted, &Type::Decimal(0)).filter(|_| column.ty == Type::Int);
    let value = if text == "null" { Some(Value::Null) } else { parse(unquoted, &column.ty).or_else(as_decimal) };
    let expected = match column.ty {
        Type::Int | Type::Decimal(_) | Type::Float => "a number, such as 12.5",
        Type::Bool => "true or false",
        Type::Date => "a date, such as 2024-01-31",
        Type::Timestamp => "a time, such as 2024-01-31T10:00",
        _ => "only `null` here",
    };
    value.ok_or_else(|| Problem::new(format!("the column `{}` takes {expected}, not `{text}`", column.heading())))
}

/// Whether it may be a date, or the start of one.
fn is_start_of_time(text: &str) -> bool {
    text.len() <= "2024-01-31".len() && text.chars().all(|it| it.is_ascii_digit() || it == '-')
}

pub fn condition(column: &Column, text: &str) -> Result<String, Problem> {
    let (cell, text) = (&column.expression, text.trim());
    let compared = |comparison: &str, operand: &str| match (comparison, typed(column, operand)?) {
        ("=", Value::Null) => Ok(format!("isNull {cell}")),
        ("!=", Value::Null) => Ok(format!("not (isNull {cell})")),
        (_, Value::Null) => Err(Problem::new("only `=` and `!=` compare with null")),
        (_, value) if column.ty == Type::Timestamp && is_start_of_time(operand.trim()) => {
            // A day stands for all its times.
            let (first, last) =
                (literal(&value), literal(&typed(column, &format!("{}T23:59:59.999999", operand.trim()))?));
            Ok(match comparison {
                "=" => format!("{cell} >= {first} and {cell} <= {last}"),
                "!=" => format!("({cell} < {first} or {cell} > {last})"),
                "<" | ">=" => format!("{cell} {comparison} {first}"),
                _ => format!("{cell} {comparison} {last}"),
            })
        }
        (_, value) => Ok(format!("{cell} {comparison} {}", literal(&value))),
    };
    if let Some((comparison, operand)) = COMPARISONS.iter().find_map(|it| Some((it, text.strip_prefix(it)?))) {
        return compared(comparison, operand);
    }
    match (typed(column, text), &column.ty, text.split_once("..")) {
        // In lower case, a Greek letter depends on whether it ends the word.
        (Ok(Value::Text(part)), ..) => Ok(format!("contains (upper {cell}) {}", Value::text(&part.to_uppercase()))),
        (_, _, Some((low, high))) => Ok(format!("{} and {}", compared(">=", low)?, compared("<=", high)?)),
        (Err(_), Type::Date, _) | (_, Type::Timestamp, _) if is_start_of_time(text) => {
            Ok(format!("startsWith (toString {cell}) {}", Value::text(text)))
        }
        _ => compared("=", text),
    }
}
