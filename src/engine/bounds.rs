//! Rules out the parts of a source whose least and greatest values show that no row meets a condition.

use std::cmp::Ordering;

use datafusion_common::Result;
use itertools::Itertools;

use super::execute::Run;
use super::source::Source;
use crate::optimize::{Column, Formula, Kernel, Term};
use crate::siql::{Comparison, Op};
use crate::value::Value;

impl Run<'_> {
    /// The parts whose bounds leave room for a row that meets the condition.
    pub fn possible_parts(
        &mut self,
        source: &Source,
        columns: &[(usize, Column)],
        condition: &Formula,
        mut parts: Vec<usize>,
    ) -> Result<Vec<usize>> {
        let bounds = |formula: &Formula, part: usize| match (formula.term(), &source.table.parts()[part]) {
            (Term::Constant(value), _) => Some((value.clone(), value.clone())),
            (Term::Column(id), rows) => match columns.iter().find(|(_, column)| column.id == *id) {
                Some((index, _)) => source.bounds(part, *index),
                None => Some((Value::Int(rows.start as i64 + 1), Value::Int(rows.end as i64))),
            },
            _ => None,
        };
        match condition.term() {
            Term::Constant(value) if *value != Value::Bool(true) => parts.clear(),
            Term::Call(Kernel::In(keys), probe, _) if probe.len() == 1 => {
                let set = self.set(keys)?;
                parts.retain(|part| !matches!(bounds(&probe[0], *part), Some((Value::Int(low), Value::Int(high))) if !set.set.may_meet(low, high)));
            }
            // Bounds say nothing of nulls, so two columns could be the same outside them.
            Term::Call(Kernel::Op(op), sides, _)
                if sides.len() == 2 && sides.iter().any(|side| side.as_constant().is_some()) =>
            {
                parts.retain(|part| {
                    bounds(&sides[0], *part)
                        .zip(bounds(&sides[1], *part))
                        .and_then(|(a, b)| may_hold(*op, &a, &b))
                        .unwrap_or(true)
                });
            }
            Term::Call(Kernel::Op(Op::Or), alternatives, _) => {
                let mut possible = Vec::new();
                for demands in alternatives.iter().map(Formula::conjuncts) {
                    let narrow = |parts, demand| self.possible_parts(source, columns, demand, parts);
                    possible.extend(demands.iter().try_fold(parts.clone(), narrow)?);
                }
                parts = possible.into_iter().sorted().dedup().collect();
            }
            _ => {}
        }
        Ok(parts)
    }
}

/// Whether some value within the bounds `a` compares so with some value within `b`, where that can be told.
fn may_hold(op: Op, a: &(Value, Value), b: &(Value, Value)) -> Option<bool> {
    let (lowest, highest) = (compare(&a.0, &b.1)?, compare(&a.1, &b.0)?);
    match op {
        Op::Same | Op::Compare(Comparison::Equal) => Some(lowest.is_le() && highest.is_ge()),
        Op::Compare(Comparison::Less) => Some(lowest.is_lt()),
        Op::Compare(Comparison::LessEqual) => Some(lowest.is_le()),
        Op::Compare(Comparison::Greater) => Some(highest.is_gt()),
        Op::Compare(Comparison::GreaterEqual) => Some(highest.is_ge()),
        _ => None,
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) | (Value::Timestamp(a), Value::Timestamp(b)) => Some(a.cmp(b)),
        (Value::Date(a), Value::Date(b)) => Some(a.cmp(b)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Decimal(a), Value::Decimal(b)) if a.scale == b.scale => Some(a.units.cmp(&b.units)),
        _ => None,
    }
}
