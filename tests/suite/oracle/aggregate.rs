//! Aggregates, each with its tracing rule.

use super::bag::{Row, lineage_of};
use super::operator::apply;
use super::tree::{Aggregate, Aggregates, Operator};
use super::value::{Type, Value};

pub fn aggregate(aggregate: &Aggregate, rows: &[Row]) -> Row {
    let present: Vec<_> = rows.iter().map(|row| &row.value).filter(|value| **value != Value::Null).collect();
    let value = match (aggregate, &present[..]) {
        (Aggregate::Count, _) => Value::Int(rows.len() as i64),
        (Aggregate::CountValues, _) => Value::Int(present.len() as i64),
        (Aggregate::Sum(Type::Int), []) => Value::Int(0),
        (Aggregate::Sum(Type::Decimal), []) => Value::Decimal(0),
        (Aggregate::Sum(_), _) => sum(&present),
        (_, []) => Value::Null,
        (Aggregate::SumOrNull, _) => sum(&present),
        (Aggregate::Avg, _) => apply(Operator::Divide, &sum(&present), &Value::Int(present.len() as i64)),
        (Aggregate::Max, _) => present.into_iter().max().unwrap().clone(),
        (Aggregate::Min, _) => present.into_iter().min().unwrap().clone(),
    };
    let origin = lineage_of(rows.iter().filter(|row| match aggregate {
        Aggregate::Count | Aggregate::CountValues | Aggregate::Avg => true,
        Aggregate::Sum(_) | Aggregate::SumOrNull => row.value.to_float().is_some_and(|number| number != 0.0),
        Aggregate::Max | Aggregate::Min => row.value == value,
    }));
    Row { value, lineage: origin.and(lineage_of(rows).affect_only()) }
}

pub fn aggregate_all(aggregates: &Aggregates, rows: &[Row]) -> Row {
    let (parts, whole): (_, fn(_) -> _) = match aggregates {
        Aggregates::One(only) => return aggregate(only, rows),
        Aggregates::Tuple(parts) => (parts, Value::Tuple),
        Aggregates::Record(parts) => (parts, Value::Record),
    };
    let column = |index| rows.iter().map(|row| row.part(index)).collect::<Vec<_>>();
    let parts: Vec<_> = parts.iter().enumerate().map(|(index, part)| aggregate(part, &column(index))).collect();
    Row { lineage: lineage_of(&parts), value: whole(parts.into_iter().map(|part| part.value).collect()) }
}

/// Floats are added in fixed point and rounded once, so that their order cannot matter.
fn sum(numbers: &[&Value]) -> Value {
    const ONE: f64 = (1u128 << 80) as f64;
    let units = numbers.iter().map(|number| match number {
        Value::Int(units) | Value::Decimal(units) => i128::from(*units),
        float => (float.to_float().unwrap() * ONE) as i128,
    });
    let total: i128 = units.sum();
    match numbers.first() {
        Some(Value::Int(_)) => Value::Int(total as i64),
        Some(Value::Decimal(_)) => Value::Decimal(total as i64),
        _ => Value::float(total as f64 / ONE),
    }
}
