//! Computes a correlated bag without its step of keys, where equalities give the keys anyway.
//!
//! The bag then also has rows for keys that no outer row has. They never meet an outer row, and a
//! fault in one of them is not believed, like any other in a reordered plan.

use std::collections::HashMap;

use itertools::Itertools;

use super::Sizes;
use super::formula::{Formula, Id};
use crate::siql::{Form, Pathway, StepId};

/// Whether a step of keys has those of nearly all rows of a source, or of one of the `others`, so that joining it to them
/// would rule out little.
pub fn has_all_keys(pathway: &Pathway, step: StepId, others: &[StepId]) -> bool {
    let is_under = |other: &StepId| {
        let input = |step: &StepId| if let Form::Map(input, _) = pathway[*step].form { Some(input) } else { None };
        std::iter::successors(Some(*other), input).contains(&step)
    };
    match &pathway[step].form {
        _ if others.iter().any(is_under) => true,
        Form::Keys(input) | Form::Map(input, _) | Form::Group(_, input) | Form::Outer { left: input, .. } => {
            has_all_keys(pathway, *input, others)
        }
        form => matches!(form, Form::Source(..)),
    }
}

/// The most rows that a step has, if it only filters and maps one source in files.
pub fn light_size(pathway: &Pathway, mut step: StepId, sizes: Sizes) -> Option<usize> {
    loop {
        step = match &pathway[step].form {
            Form::Source(source, _) => return sizes(*source),
            Form::Map(input, _) => *input,
            Form::Join(inputs, _) if inputs.len() == 1 => inputs[0],
            _ => return None,
        }
    }
}

/// Rewrites a join's row and conditions not to read the columns of `keys`, and says whether it could.
pub fn substitute_keys(keys: &[Formula], row: &mut [Formula], conditions: &mut Vec<Formula>) -> bool {
    let columns: Vec<Id> = keys.iter().flat_map(Formula::columns).collect();
    let (mut equal_to, mut rest) = (HashMap::new(), Vec::new());
    for condition in conditions.iter() {
        let definition = condition.as_equality().and_then(|(a, b, nulls)| {
            let is_inner = |side: &Formula| !side.columns().is_empty() && side.reads_only(|id| !columns.contains(&id));
            let defines = |(key, value): (&Formula, &Formula)| {
                Some((
                    key.as_column()
                        .filter(|id| columns.contains(id) && !equal_to.contains_key(id) && is_inner(value))?,
                    value.clone(),
                    nulls,
                ))
            };
            [(a, b), (b, a)].into_iter().find_map(defines)
        });
        match definition {
            Some((key, value, nulls)) => {
                rest.extend((!nulls).then(|| value.is_present()));
                equal_to.insert(key, value);
            }
            None => rest.push(condition.clone()),
        }
    }
    if columns.is_empty() || !columns.iter().all(|column| equal_to.contains_key(column)) {
        return false;
    }
    row.iter_mut().chain(&mut rest).for_each(|formula| *formula = formula.substitute(&|id| equal_to.get(&id).cloned()));
    *conditions = rest;
    true
}
