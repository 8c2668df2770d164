//! Moves each condition as close to the scans as it can go.
//!
//! A moved condition may meet a row that an earlier one would have removed, and fail on it. The
//! engine therefore believes an error only after a run without this pass has met it too.

use std::collections::HashSet;
use std::mem::take;

use itertools::Itertools;

use super::formula::{Column, Formula, Id, Kernel, KeyColumns, Term};
use super::node::Node;
use crate::siql::Op;

/// The node, filtered by the conditions.
pub fn push_down(mut node: Node, conditions: Vec<Formula>) -> Node {
    let above = match &mut node {
        Node::Filter(input, own) => return push_down(take(input), [take(own), conditions].concat()),
        Node::Join(..) => return push_into_join(node, conditions),
        Node::Union(columns, inputs) => {
            for (input, formulas) in inputs {
                let definitions = columns.iter().cloned().zip(formulas.iter().cloned()).collect_vec();
                *input = push_down(take(input), inlined(&conditions, &definitions));
            }
            Vec::new()
        }
        Node::Aggregate { input, keys, .. } if !keys.is_empty() => {
            let (below, above) = split(conditions, &keys.iter().map(|(column, _)| column.id).collect());
            **input = push_down(take(input), inlined(&below, keys));
            above
        }
        Node::Sorted { input, partition, .. } => {
            // Whole partitions may be left out.
            let (below, above) = split(conditions, &partition.iter().filter_map(Formula::as_column).collect());
            let (below, constant): (Vec<_>, Vec<_>) =
                below.into_iter().partition(|condition| !condition.columns().is_empty());
            **input = push_down(take(input), below);
            [constant, above].concat()
        }
        Node::Compute(..) | Node::Unnest { .. } | Node::Repeat(..) | Node::Outer(..) => {
            let mut inputs = node.inputs_mut().into_iter();
            let first = inputs.next().expect("these have an input");
            let (below, above) = split(conditions, &ids(first));
            *first = push_down(take(first), below);
            inputs.for_each(|other| *other = push_down(take(other), Vec::new()));
            above
        }
        Node::Unit | Node::Scan { .. } | Node::Values(..) | Node::Aggregate { .. } => {
            node.inputs_mut().into_iter().for_each(|input| *input = push_down(take(input), Vec::new()));
            conditions
        }
    };
    node.filter(above.into_iter().unique().collect())
}

/// Makes one join of nested ones, so that the engine may order all their inputs.
fn push_into_join(join: Node, outer: Vec<Formula>) -> Node {
    fn gather(node: Node, inputs: &mut Vec<Node>, conditions: &mut Vec<Formula>) {
        let (nested, own) = match node {
            Node::Join(nested, own) => (nested, own),
            Node::Filter(input, own) => (vec![*input], own),
            other => return inputs.push(other),
        };
        nested.into_iter().for_each(|input| gather(input, inputs, conditions));
        conditions.extend(own);
    }
    let (mut inputs, mut conditions) = (Vec::new(), Vec::new());
    gather(join, &mut inputs, &mut conditions);
    conditions.extend(outer);
    conditions.extend(common_to_alternatives(&conditions));
    conditions.extend(carried_over(&conditions));
    for input in &mut inputs {
        let below;
        (below, conditions) = split(conditions, &ids(input));
        *input = push_down(take(input), below);
    }
    Node::Join(inputs, conditions.into_iter().unique().collect())
}

/// What every alternative of an `or` demands, which may be the key of the join.
fn common_to_alternatives(conditions: &[Formula]) -> Vec<Formula> {
    let common = |alternatives: Vec<Vec<Formula>>| {
        alternatives[0]
            .iter()
            .filter(|demand| alternatives.iter().all(|other| other.contains(demand)))
            .cloned()
            .collect_vec()
    };
    conditions.iter().filter_map(Formula::alternatives).flat_map(common).collect()
}

/// Where `a = b`, what is demanded of `a` alone is demanded of `b` too.
fn carried_over(conditions: &[Formula]) -> Vec<Formula> {
    let equalities = conditions
        .iter()
        .filter_map(Formula::as_equality)
        .filter(|(a, b, _)| a.as_column().is_some() && b.as_column().is_some());
    let carried = equalities.flat_map(|(a, b, _)| [(a, b), (b, a)]).flat_map(|(from, to)| {
        let implied = conditions.iter().filter(|condition| !condition.can_fail());
        let only_from = HashSet::from_iter(from.columns());
        let demands =
            split(implied.cloned().collect(), &only_from).0.into_iter().filter(|demand| !demand.columns().is_empty());
        demands.map(|demand| demand.substitute(&|_| Some(to.clone())))
    });
    carried.collect()
}

fn ids(node: &Node) -> HashSet<Id> {
    node.columns().iter().map(|column| column.id).collect()
}

fn inlined(conditions: &[Formula], definitions: &[(Column, Formula)]) -> Vec<Formula> {
    let definition = |id| definitions.iter().find(|(column, _)| column.id == id).map(|(_, formula)| formula.clone());
    conditions.iter().flat_map(|condition| condition.substitute(&definition).conjuncts()).collect()
}

/// The conditions that can be tested with these columns, and those that cannot. A membership or `or` that
/// cannot may still say something of the columns that are there, which joins the first kind.
fn split(conditions: Vec<Formula>, available: &HashSet<Id>) -> (Vec<Formula>, Vec<Formula>) {
    let is_available = |formula: &Formula| formula.reads_only(|id| available.contains(&id));
    let (mut below, above): (Vec<_>, Vec<_>) = conditions.into_iter().partition(is_available);
    for condition in &above {
        if let Some(alternatives) = condition.alternatives() {
            let known = alternatives
                .iter()
                .map(|demands| {
                    demands.iter().filter(|demand| is_available(demand) && !demand.can_fail()).cloned().collect_vec()
                })
                .collect_vec();
            if known.iter().all(|demands| !demands.is_empty()) {
                below.push(Formula::test(Op::Or, known.into_iter().map(|demands| Formula::test(Op::And, demands))));
            }
        }
        if let Term::Call(Kernel::In(keys), probe, _) = condition.term() {
            let known =
                keys.columns.iter().copied().zip(probe.iter().cloned()).filter(|(_, value)| is_available(value));
            let (columns, probe): (Vec<_>, Vec<_>) = known.unzip();
            if probe.iter().any(|value| !value.columns().is_empty()) {
                below.push(Formula::among(KeyColumns { stage: keys.stage, columns }, probe));
            }
        }
    }
    (below, above)
}
