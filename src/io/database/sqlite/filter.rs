//! The tests that SQLite answers as the language does, or more generously.

use itertools::{Itertools, MinMaxResult};
use rusqlite::types::Value as Sql;

use super::Sqlite;
use crate::io::Test;
use crate::io::database::sql::{Dialect, Parameters, approximately};
use crate::siql::Comparison;
use crate::value::time::{DAYS, MICROS_PER_DAY, format_date};
use crate::value::{Type, Value};

/// SQLite binds 32,766 values in one statement.
const LONGEST_LIST: usize = 10_000;

impl Dialect for Sqlite {
    type Parameter = Sql;

    fn test(&self, column: usize, test: &Test, parameters: &mut Parameters<Sql>) -> Option<String> {
        let (name, stored) = (&self.columns[column].quoted, self.columns[column].stored.get()?);
        let mut bind = |value: Sql| format!("?{}", parameters.bind(value));
        match (test, &stored.ty) {
            (Test::Null, _) => Some(format!("{name} IS NULL")),
            (Test::Present, _) => Some(format!("{name} IS NOT NULL")),
            // Numbers and blobs do not compare as their text does.
            (_, Type::Text) if stored.has_numbers => None,
            (_, Type::Bool) if stored.has_text => None,
            (Test::Among(values), _) if stored.has_blobs && values.iter().any(|it| it.plain().starts_with("\\x")) => {
                None
            }
            (_, Type::Decimal(_)) => approximately(name, test, around_decimal, |bound| bind(bound.into())),
            (_, Type::Timestamp) => approximately(name, test, around_timestamp, |bound| bind(bound.into())),
            // Whatever its collation, a column equals its own bytes.
            (Test::Among(values), _) => among(name, values.iter().map(exactly).collect::<Option<_>>()?, parameters),
            (Test::Compare(comparison, Value::Text(text)), _) => {
                // Text that spells a number becomes one beside a numeric column, unless `+` takes the column's affinity.
                let plus = if text.trim().parse::<f64>().is_ok() { "+" } else { "" };
                let value = bind(exactly(&Value::Text(text.clone())).filter(|_| self.connection.is_utf8)?);
                let test = format!("{plus}{name} COLLATE BINARY {} {value}", comparison.symbol());
                // Blobs sort after all text.
                let misses_blobs = stored.has_blobs && matches!(comparison, Comparison::Less | Comparison::LessEqual);
                Some(if misses_blobs { format!("({test} OR {name} >= x'')") } else { test })
            }
            (Test::Compare(comparison, value), _) => {
                Some(format!("{name} {} {}", comparison.symbol(), bind(exactly(value)?)))
            }
        }
    }

    fn positions(&self, positions: &[i64], parameters: &mut Parameters<Sql>) -> Option<String> {
        among(self.rowid?, positions.iter().copied().map(Sql::Integer).collect(), parameters)
    }
}

/// A long list of ints is tested by its range.
fn among(column: &str, values: Vec<Sql>, parameters: &mut Parameters<Sql>) -> Option<String> {
    let mut bind = |value: Sql| format!("?{}", parameters.bind(value));
    if values.len() <= LONGEST_LIST {
        // A bare `?` takes the next number, and is far quicker to prepare.
        return Some(format!("{column} IN ({})", values.into_iter().map(bind).map(|_| "?").join(", ")));
    }
    let ints: Vec<_> =
        values.iter().map(|it| if let Sql::Integer(int) = it { Some(*int) } else { None }).collect::<Option<_>>()?;
    let MinMaxResult::MinMax(low, high) = ints.into_iter().minmax() else { return None };
    Some(format!("{column} BETWEEN {} AND {}", bind(low.into()), bind(high.into())))
}

fn exactly(value: &Value) -> Option<Sql> {
    match value {
        Value::Bool(bool) => Some((*bool).into()),
        Value::Int(int) => Some((*int).into()),
        Value::Float(float) if !float.get().is_nan() => Some(float.get().into()),
        Value::Text(text) if !text.contains('\0') => Some(value.plain().into()),
        Value::Date(_) => Some(value.plain().into()),
        _ => None,
    }
}

fn around_decimal(value: &Value) -> Option<(f64, f64)> {
    let Value::Decimal(decimal) = value else { return None };
    Some((decimal.to_f64().next_down(), decimal.to_f64().next_up()))
}

/// With its offset, the text of a time may start with the day before or after.
fn around_timestamp(value: &Value) -> Option<(String, String)> {
    let Value::Timestamp(micros) = value else { return None };
    let day = |offset: i32| Some(micros.div_euclid(MICROS_PER_DAY) as i32 + offset).filter(|day| DAYS.contains(day));
    Some((format_date(day(-1)?), format_date(day(2)?)))
}
