//! Decides where each operator runs: on the cluster if its rows are there and a worker can run it, and otherwise here.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::Result;
use itertools::Itertools;

use super::client::{Client, Remote};
use super::fragment::{Arrival, End, Input};
use super::groups::Grouped;
use super::part::{Part, scan};
use super::travel::{Reads, memberships, set_of};
use crate::diagnostic::Span;
use crate::engine::execute::{Run, Wanted, with};
use crate::optimize::{Column, Formula, Id, Kernel, KeyColumns, Node, Origin, Sequence, Stage, Term};
use crate::siql::Op;

/// The rows of the largest source in one share. A task's work should fit in memory, and outweigh its start.
const SHARE_ROWS: usize = 8 << 20;

/// A run's state on the cluster.
pub struct Away {
    pub(super) shares: usize,
    pub(super) stages: HashMap<Id, Remote>,
}

impl<'a> Run<'a> {
    /// Has the run use the engine's cluster, if there is one and its workers can read a source of the plan.
    pub fn use_cluster(&mut self) -> Result<()> {
        let Some(client) = self.engine.cluster.as_ref().filter(|_| !self.careful) else { return Ok(()) };
        let sources = self.waiting.values_mut().flat_map(|stage| Reads::below(&mut stage.node).sources.into_keys());
        let sizes = sources.filter(|id| client.recipes.contains_key(id)).map(|id| self.engine.sources[&id].size());
        if let Some(largest) = sizes.process_results(|sizes| sizes.max())? {
            let shares = largest.div_ceil(SHARE_ROWS).max(2).next_multiple_of(client.slots()?);
            self.away = Some(Away { shares, stages: HashMap::new() });
        }
        Ok(())
    }

    /// Has a stage's rows here, if the cluster is to compute them.
    pub fn bring_stage(&mut self, id: Id) -> Result<()> {
        if self.away.is_some() && !self.stored.contains_key(&id) {
            self.place(id)?;
            if let Some(remote) = self.away().stages.get(&id) {
                self.stored.insert(id, Arc::new(self.fetch_remote(remote)?));
            }
        }
        Ok(())
    }

    pub(super) fn client(&self) -> &'a Client {
        self.engine.cluster.as_ref().expect("the run uses a cluster")
    }

    pub(super) fn away(&self) -> &Away {
        self.away.as_ref().expect("the run uses a cluster")
    }

    pub(super) fn away_mut(&mut self) -> &mut Away {
        self.away.as_mut().expect("the run uses a cluster")
    }

    /// Computes a stage that is waiting, and leaves its rows where they are.
    pub(super) fn place(&mut self, id: Id) -> Result<()> {
        let Some(Stage { node, outputs }) = self.waiting.remove(&id) else { return Ok(()) };
        let read = with(&Wanted::new(), outputs.iter().map(|(_, formula)| formula));
        let (columns, mut formulas): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        let mut part = self.spread(node, &read)?;
        if part.is_away && !self.can_evaluate(&formulas)? {
            part = Part::here(self.bring_home(part, &read)?);
        }
        if part.is_away {
            part = self.test_large_sets(part, &mut formulas, &Wanted::new())?;
        }
        self.compute_part(id, part, columns.into_iter().zip(formulas).collect())
    }

    pub(super) fn spread(&mut self, mut node: Node, wanted: &Wanted) -> Result<Part> {
        let below = with(wanted, node.formulas());
        crate::stack::grow(|| match node {
            Node::Scan { origin: Origin::Source(source), ref columns, .. } => {
                let is_away = self.is_shared(source, columns.iter().map(|(leaf, _)| *leaf));
                Ok(Part { is_away, ..Part::here(node) })
            }
            Node::Scan { origin: Origin::Stage(stage), columns, positions } if positions.is_empty() => {
                let held = self.held(stage)?;
                let part = if held.is_away { self.deal(&held)? } else { Part::here(Node::Unit) };
                let origin = Origin::Stage(part.shared.first().map_or(stage, |(input, _)| input.stage));
                Ok(part.map(|_| Node::Scan { origin, columns, positions }))
            }
            Node::Join(inputs, conditions) => self.spread_join(inputs, conditions, wanted),
            Node::Outer(sides, keys) => self.spread_outer_join(*sides, keys, wanted),
            Node::Filter(input, conditions) => {
                let part = self.spread(*input, &below)?;
                self.spread_filter(part, conditions, wanted)
            }
            _ => {
                let parts: Vec<_> =
                    node.inputs_mut().into_iter().map(|input| self.spread(take(input), &below)).try_collect()?;
                if parts.iter().any(|part| part.is_away) && self.can_run(&node)? {
                    self.run_away(node, parts, wanted)
                } else {
                    self.run_here(node, parts, &below)
                }
            }
        })
    }

    /// Puts a node over the parts that were its inputs, in this process.
    pub(super) fn run_here(&mut self, mut node: Node, parts: Vec<Part>, below: &Wanted) -> Result<Part> {
        for (input, part) in node.inputs_mut().into_iter().zip(parts) {
            *input = self.bring_home(part, below)?;
        }
        Ok(Part::here(node))
    }

    /// The same on the cluster, as far as its work can be shared.
    fn run_away(&mut self, node: Node, mut parts: Vec<Part>, wanted: &Wanted) -> Result<Part> {
        let below = with(wanted, node.formulas());
        match node {
            Node::Aggregate { keys, measures, .. } => {
                self.spread_groups(parts.remove(0), Grouped::new(keys, measures)?)
            }
            Node::Compute(_, computed) => {
                let (columns, mut formulas): (Vec<_>, Vec<_>) = computed.into_iter().unzip();
                let part = self.test_large_sets(parts.remove(0), &mut formulas, wanted)?;
                Ok(part.map(|input| Node::Compute(Box::new(input), columns.into_iter().zip(formulas).collect())))
            }
            Node::Sorted { ref partition, .. } if !partition.is_empty() => {
                let part = self.shuffle(parts.remove(0), partition, &below)?;
                Ok(over(node, vec![part]))
            }
            // The first rows of all are among the first of each share.
            Node::Sorted { then: Sequence::Take(_), .. } => {
                self.run_here(node.clone(), vec![over(node, parts)], &below)
            }
            Node::Sorted { .. } => self.run_here(node, parts, &below),
            _ => {
                let parts: Vec<_> = parts.into_iter().map(|part| self.send(part, &below)).try_collect()?;
                if parts.iter().all(|part| part.is_away) {
                    Ok(over(node, parts))
                } else {
                    self.run_here(node, parts, &below)
                }
            }
        }
    }

    /// The conditions that a worker can test go first.
    pub(super) fn spread_filter(&mut self, mut part: Part, conditions: Vec<Formula>, wanted: &Wanted) -> Result<Part> {
        if !part.is_away && self.large_set(&conditions)?.is_some() {
            part = self.send(part, &with(wanted, &conditions))?;
        }
        let (mut away, mut here) = (Vec::new(), Vec::new());
        for condition in conditions {
            if part.is_away && self.can_evaluate([&condition])? { &mut away } else { &mut here }.push(condition);
        }
        let wanted = with(wanted, &here);
        let part = self.test_large_sets(part, &mut away, &wanted)?.map(|input| input.filter(away));
        Ok(if here.is_empty() { part } else { Part::here(self.bring_home(part, &wanted)?.filter(here)) })
    }

    /// A test among more keys than every share should get.
    fn large_set(&mut self, formulas: &[Formula]) -> Result<Option<Formula>> {
        for test in formulas.iter().flat_map(memberships).rev() {
            let set = self.held(set_of(&test).expect("it is such a test"))?;
            if set.is_away && !set.is_small {
                return Ok(Some(test));
            }
        }
        Ok(None)
    }

    /// Makes each such test a column, which is computed where a row meets the keys that it could equal.
    fn test_large_sets(&mut self, mut part: Part, formulas: &mut [Formula], wanted: &Wanted) -> Result<Part> {
        while let Some(test) = self.large_set(formulas)? {
            let Term::Call(Kernel::In(KeyColumns { stage, columns }), probe, _) = test.term() else { unreachable!() };
            let mut answer = Formula::bool(true);
            if !columns.is_empty() {
                let (set, is_member) = (self.held(*stage)?, Column::fresh(DataType::Boolean));
                let key = |id: &Id| Formula::from(&set.columns[crate::engine::batch::place(&set.columns, *id)]);
                let keys = self.deal(&set)?;
                let keys =
                    self.shuffle(keys, &columns.iter().map(key).collect_vec(), &columns.iter().copied().collect())?;
                // A guard may keep a row from the test, so a probe that fails does so only where the test stood.
                let tried = |probe: &Formula| match probe.can_fail() {
                    true => {
                        Formula::call(Kernel::Op(Op::Try), vec![probe.clone()], probe.ty().clone(), Span::default())
                    }
                    false => probe.clone(),
                };
                let computed =
                    probe.iter().filter(|it| it.can_fail()).map(|it| Formula::test(Op::Same, [it.clone(), it.clone()]));
                answer = Formula::test(Op::And, computed.chain([Formula::from(&is_member)]));
                let (set, probe) = (keys.shared[0].0.stage, probe.iter().map(tried).collect_vec());
                part = self.shuffle(part, &probe, &with(wanted, &*formulas))?;
                let among = Formula::among(KeyColumns { stage: set, columns: columns.clone() }, probe);
                part = part.beside(keys, |rows, _| Node::Compute(Box::new(rows), vec![(is_member, among)]));
            }
            formulas.iter_mut().for_each(|formula| *formula = replaced(formula, &test, &answer));
        }
        Ok(part)
    }

    fn spread_groups(&mut self, part: Part, grouped: Grouped) -> Result<Part> {
        if grouped.states.is_empty() {
            return Ok(Part::here(Node::Unit));
        }
        let (stage, keys, results) = (Id::fresh(), grouped.keys.len(), grouped.results());
        let part = self.shallow(part, &with(&Wanted::new(), grouped.formulas()))?;
        let (plan, columns) = self.fragment(part, End::States(grouped.clone()))?;
        if keys > 0 {
            let input = Input { stage, columns, arrival: Arrival::States(grouped) };
            return Ok(Part::arriving(&results, input, Some(self.by_hash(plan, 0..keys)?)));
        }
        let states = self.fetch_remote(&self.client().run(plan, columns)?)?;
        self.stored.insert(stage, Arc::new(self.merge_states(states, grouped)?));
        Ok(Part::here(scan(stage, &results)))
    }
}

/// Puts a node over the parts that were its inputs, in each share.
fn over(mut node: Node, parts: Vec<Part>) -> Part {
    let mut shared = Vec::new();
    for (input, part) in node.inputs_mut().into_iter().zip(parts) {
        *input = part.node;
        shared.extend(part.shared);
    }
    Part { node, is_away: true, shared }
}

fn replaced(formula: &Formula, old: &Formula, new: &Formula) -> Formula {
    if formula == old {
        return new.clone();
    }
    formula.with_operands(formula.operands().iter().map(|operand| replaced(operand, old, new)).collect())
}
