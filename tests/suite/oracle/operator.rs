//! Operators on single values, with SQL's null.

use std::cmp::Ordering;

use super::tree::Operator::{self, *};
use super::value::Value::{self, Bool, Decimal, Int, Null, Record, Text, Tuple};

/// Whether the left operand is the result, so that the right one is not evaluated.
pub fn settles(operator: Operator, left: &Value) -> bool {
    match operator {
        Or => *left == Bool(true),
        And => *left == Bool(false),
        Coalesce => *left != Null,
        _ => false,
    }
}

pub fn fails(operator: Operator, left: &Value, right: &Value) -> bool {
    matches!(operator, Divide | Div | Mod) && *left != Null && *right == Int(0)
}

/// The result where the left operand does not settle it.
pub fn apply(operator: Operator, left: &Value, right: &Value) -> Value {
    let ordered = |holds: fn(Ordering) -> bool| compare(left, right).map(holds).map_or(Null, Bool);
    match (operator, left, right) {
        (Coalesce, ..) | (Or, _, Bool(true)) | (And, _, Bool(false)) => right.clone(),
        (_, Null, _) | (_, _, Null) => Null,
        (Or | And, ..) => right.clone(),
        (Equal, ..) => equal(left, right).map_or(Null, Bool),
        (Unequal, ..) => equal(left, right).map_or(Null, |equal| Bool(!equal)),
        (Less, ..) => ordered(Ordering::is_lt),
        (AtMost, ..) => ordered(Ordering::is_le),
        (Greater, ..) => ordered(Ordering::is_gt),
        (AtLeast, ..) => ordered(Ordering::is_ge),
        (Concatenate, Text(left), Text(right)) => Text(format!("{left}{right}")),
        _ => arithmetic(operator, left, right),
    }
}

fn arithmetic(operator: Operator, left: &Value, right: &Value) -> Value {
    match (operator, left, right) {
        (Add, Int(left), Int(right)) => Int(left + right),
        (Subtract, Int(left), Int(right)) => Int(left - right),
        (Multiply, Int(left), Int(right)) => Int(left * right),
        (Div, Int(left), Int(right)) => Int(left / right),
        (Mod, Int(left), Int(right)) => Int(left % right),
        (Add, Decimal(left), Decimal(right)) => Decimal(left + right),
        (Subtract, Decimal(left), Decimal(right)) => Decimal(left - right),
        (Multiply, Decimal(left), Int(right)) => Decimal(left * right),
        // The exact quotient, rounded once.
        (Divide, Decimal(left), Int(right)) => arithmetic(Divide, &Int(*left), &Int(right * 100)),
        (Add | Subtract, Decimal(_), Int(right)) => arithmetic(operator, left, &Decimal(right * 100)),
        _ => {
            let (left, right) = (left.to_float().unwrap(), right.to_float().unwrap());
            Value::float(match operator {
                Add => left + right,
                Subtract => left - right,
                Multiply => left * right,
                Divide if right != 0.0 => left / right,
                _ => panic!("no generated query computes {left} {operator} {right}"),
            })
        }
    }
}

/// `None` where a null leaves it unknown.
pub fn equal(left: &Value, right: &Value) -> Option<bool> {
    match (left, right) {
        (Tuple(left), Tuple(right)) | (Record(left), Record(right)) => {
            let parts: Vec<_> = left.iter().zip(right).map(|(left, right)| equal(left, right)).collect();
            if parts.contains(&Some(false)) { Some(false) } else { (!parts.contains(&None)).then_some(true) }
        }
        _ => compare(left, right).map(Ordering::is_eq),
    }
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Null, _) | (_, Null) => None,
        (Tuple(left), Tuple(right)) | (Record(left), Record(right)) => {
            let mut parts = left.iter().zip(right).map(|(left, right)| compare(left, right));
            parts.find(|order| *order != Some(Ordering::Equal)).unwrap_or(Some(Ordering::Equal))
        }
        _ => match (left.to_float(), right.to_float()) {
            (Some(left), Some(right)) => left.partial_cmp(&right),
            _ => Some(left.cmp(right)),
        },
    }
}
