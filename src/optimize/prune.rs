//! Removes the columns that nothing reads, across stages.

use std::collections::HashSet;

use super::formula::{Formula, Id, Kernel, Term};
use super::node::{Node, Origin, Sequence, Shape};
use super::{Hubs, Plan};

/// Ids are unique in the whole plan, so one set serves every stage; readers are visited before what they read.
pub fn prune(plan: &mut Plan, hubs: &Hubs) {
    let needed = &mut plan.needed;
    plan.results.values().flat_map(Shape::formulas).for_each(|formula| need(formula, needed));
    for (step, shape) in &plan.hubs {
        hubs[step].iter().for_each(|place| need(&shape.row[*place], needed));
    }
    for stage in plan.stages.values_mut().rev() {
        stage.outputs.retain(|(column, _)| needed.contains(&column.id));
        stage.outputs.iter().for_each(|(_, formula)| need(formula, needed));
        prune_node(&mut stage.node, needed);
    }
}

fn need(formula: &Formula, needed: &mut HashSet<Id>) {
    formula.walk(&mut |part| match part.term() {
        Term::Column(id) => drop(needed.insert(*id)),
        Term::Call(Kernel::In(keys), ..) => needed.extend(&keys.columns),
        _ => {}
    });
}

fn prune_node(node: &mut Node, needed: &mut HashSet<Id>) {
    match node {
        Node::Scan { origin, columns, positions } => {
            columns.retain(|(_, column)| needed.contains(&column.id));
            positions.retain(|column| needed.contains(&column.id));
            if let Origin::Stage(_) = origin {
                needed.extend(columns.iter().map(|(stored, _)| Id(*stored)));
            }
        }
        Node::Compute(_, computed) => computed.retain(|(column, _)| needed.contains(&column.id)),
        Node::Union(columns, inputs) => {
            for (_, formulas) in inputs {
                let mut columns = columns.iter();
                formulas.retain(|_| columns.next().is_some_and(|column| needed.contains(&column.id)));
            }
            columns.retain(|column| needed.contains(&column.id));
        }
        Node::Aggregate { keys, measures, .. } => {
            measures.retain(|(column, _)| needed.contains(&column.id));
            if keys.is_empty() && measures.is_empty() {
                *node = Node::Unit;
            }
        }
        Node::Sorted { then: Sequence::Take(count), .. } => need(&count.row[0], needed),
        Node::Sorted { then: Sequence::Collect { bag, element, .. }, order, .. } if !needed.contains(&bag.id) => {
            *element = vec![Formula::bool(true)];
            order.clear();
        }
        Node::Sorted { then: Sequence::Neighbour { columns, values, .. }, .. } => {
            (*columns, *values) =
                columns.drain(..).zip(values.drain(..)).filter(|(column, _)| needed.contains(&column.id)).unzip();
        }
        _ => {}
    }
    node.formulas().into_iter().for_each(|formula| need(formula, needed));
    node.inputs_mut().into_iter().for_each(|input| prune_node(input, needed));
}
