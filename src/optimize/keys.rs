//! Computes a correlated bag without its step of keys, where equalities give the keys anyway.
//!
//! The bag then also has rows for keys that no outer row has. They never meet an outer row, and a
//! fault in one of them is not believed, like any other in a reordered plan.

use std::collections::HashMap;

use super::formula::{Formula, Id};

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
