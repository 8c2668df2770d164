//! A view's operators, planned once, and one step of changes through them.

use std::collections::HashMap;

use itertools::Itertools;

use super::Result;
use super::delta::{Cause, Causes, Delta, Diff, consolidate};
use super::fault::Faults;
use super::join::{Pairs, join};
use super::node::{Input, Need, Node, Operator, all_of, part_of};
use super::reader::Reader;
use super::row::{self, MARK, Row};
use super::rules::{self, Check};
use super::space::{Space, Spaces};
use super::take::take;
use crate::engine::Engine;
use crate::siql::{Expr, Op, Pathway, SourceId, StepId};
use crate::value::{Name, Type};

const SPACES_A_NODE: usize = 4;

pub struct Circuit {
    /// There is none for a node that nothing reads.
    stages: Vec<Option<Stage>>,
}

struct Stage {
    node: Node,
    readers: Vec<Reader>,
    /// For a join, what tests its pairs.
    conditions: Option<Reader>,
    /// The last stage that reads it.
    last_reader: usize,
}

pub struct Work<'w> {
    pub engine: &'w Engine,
    pub causes: &'w mut Causes,
    pub faults: &'w mut Faults,
    /// Whether its spaces are yet to be filled, so that what there is of no rows is new.
    pub is_first: bool,
}

fn widen(need: &mut Option<Need>, more: &[bool]) {
    let need = need.get_or_insert_with(|| more.to_vec());
    need.iter_mut().zip(more).for_each(|(own, more)| *own |= more);
}

/// The rows of a step with null in the parts that are not needed, so that those are never read from its files.
fn narrowed(pathway: &mut Pathway, step: StepId, need: &[bool]) -> StepId {
    let (row, ty) = (pathway.row(step), pathway[step].ty.clone());
    let is_needed = (0..ty.parts().len()).map(|index| part_of(need, &ty, index)[0]).collect_vec();
    if !is_needed.contains(&false) {
        return step;
    }
    let part = |(index, is_needed)| if is_needed { row.part(index) } else { Expr::null(ty.part(index).clone()) };
    let parts = Expr::pack(&ty, is_needed.into_iter().enumerate().map(part).collect());
    let narrowed = Expr::plain(Op::If, vec![row.is_null(), Expr::null(ty.clone()), parts], ty);
    pathway.map(step, |_| narrowed, pathway[step].span)
}

impl Circuit {
    /// `schema` gives the schema that a source follows, if it is live.
    pub fn new(
        pathway: &mut Pathway,
        view: StepId,
        checks: &[Check],
        schema: &dyn Fn(SourceId) -> Option<Name>,
    ) -> Self {
        let nodes = rules::nodes(pathway, view, checks, schema);
        let types = nodes.iter().map(|node| node.ty.clone()).collect_vec();
        let (mut needs, mut last_readers) = (vec![None; nodes.len()], vec![0; nodes.len()]);
        let mut stage = |(place, mut node): (usize, Node)| {
            if place == types.len() - 1 || matches!(node.operator, Operator::Report(_)) {
                needs[place] = Some(all_of(&node.ty));
            }
            let mut need: Need = needs[place].take()?;
            let conditions = match &mut node.operator {
                Operator::Join { conditions, .. } if !conditions.is_empty() => {
                    let (conditions, payload) = (std::mem::take(conditions), Expr::row(node.ty.clone()));
                    let input = Input { node: place, conditions, key: None, order: Vec::new(), payload };
                    let reader = Reader::new(&input, &node.ty, need, [place, 2], node.span);
                    need = reader.reads.clone();
                    Some(reader)
                }
                Operator::Fixed(step) => {
                    *step = narrowed(pathway, *step, &need);
                    None
                }
                _ => None,
            };
            let reader = |(index, input): (usize, &Input)| {
                let reader = Reader::new(input, &types[input.node], node.need(index, &need), [place, index], node.span);
                widen(&mut needs[input.node], &reader.reads);
                last_readers[input.node] = place.max(last_readers[input.node]);
                reader
            };
            let readers = node.inputs.iter().enumerate().map(reader).collect();
            Some(Stage { node, readers, conditions, last_reader: last_readers[place] })
        };
        let mut stages = nodes.into_iter().enumerate().rev().map(&mut stage).collect_vec();
        stages.reverse();
        Self { stages }
    }

    fn nodes(&self) -> impl Iterator<Item = (usize, &Node)> {
        self.stages.iter().enumerate().filter_map(|(place, stage)| Some((place, &stage.as_ref()?.node)))
    }

    /// The type of the view's rows.
    pub fn ty(&self) -> &Type {
        &self.stages.last().and_then(Option::as_ref).expect("the last node is the view's").node.ty
    }

    /// The schemas that it reads.
    pub fn sources(&self) -> impl Iterator<Item = &Name> {
        let schemas = self.nodes().filter_map(|(_, node)| match &node.operator {
            Operator::Source(schema) => Some(schema),
            _ => None,
        });
        schemas.unique()
    }

    /// The steps that the engine computes whole, each with its node and the type of its rows.
    pub fn fixed(&self) -> impl Iterator<Item = (usize, StepId, &Type)> {
        self.nodes().filter_map(|(place, node)| match node.operator {
            Operator::Fixed(step) => Some((place, step, &node.ty)),
            _ => None,
        })
    }

    /// What its state rests on besides its steps.
    pub fn outline(&self) -> String {
        let readers = self.stages.iter().flatten().flat_map(|stage| &stage.readers);
        let types = self.nodes().map(|(place, node)| format!("{place} {:?}", node.ty));
        types.chain(readers.map(|reader| format!("{:?}", reader.reads))).join("\n")
    }

    /// The spaces of a node. Those after the last node's are free for others.
    pub fn spaces<'s>(spaces: Spaces<'s>, node: usize) -> [Space<'s>; SPACES_A_NODE] {
        std::array::from_fn(|place| spaces.get(SPACES_A_NODE * node + place))
    }

    pub fn free_space<'s>(&self, spaces: Spaces<'s>) -> Space<'s> {
        Self::spaces(spaces, self.stages.len())[0]
    }

    /// Keeps the `rows` of a fixed step in its space, and gives how they differ from those that were there.
    pub fn replace(space: Space, rows: impl Iterator<Item = Row>, causes: &mut Causes) -> Result<Delta> {
        let mut delta = rows.map(|row| Diff::new(row, 1, Cause::default())).collect_vec();
        space.each(&[], |row, count| {
            delta.push(Diff::new(row.to_vec(), -count, Cause::default()));
            Ok(())
        })?;
        consolidate(&mut delta, causes);
        delta.iter().try_for_each(|diff| space.add(&diff.row, diff.times))?;
        Ok(delta)
    }

    /// The changes to the view, from those to its sources and to its fixed steps.
    pub fn step(
        &self,
        sources: &HashMap<Name, Delta>,
        mut fixed: HashMap<usize, Delta>,
        spaces: Spaces,
        work: &mut Work,
    ) -> Result<Delta> {
        let mut deltas = vec![Delta::new(); self.stages.len()];
        for (place, stage) in self.stages.iter().enumerate().filter_map(|(place, it)| Some((place, it.as_ref()?))) {
            let mut inputs = vec![Delta::new(); stage.readers.len()];
            for ((input, reader), read) in stage.node.inputs.iter().zip(&stage.readers).zip(&mut inputs) {
                let changes = match self.stages[input.node].as_ref().map(|it| &it.node.operator) {
                    Some(Operator::Source(schema)) => sources.get(schema).map_or(&[][..], |delta| delta),
                    _ => &deltas[input.node],
                };
                reader.read(changes, work, read)?;
                consolidate(read, work.causes);
            }
            let is_spent = |input: &&Input| self.stages[input.node].as_ref().is_some_and(|it| it.last_reader == place);
            stage.node.inputs.iter().filter(is_spent).for_each(|input| deltas[input.node] = Delta::new());
            deltas[place] = match fixed.remove(&place) {
                Some(delta) => delta,
                None if work.is_first || inputs.iter().any(|input| !input.is_empty()) => {
                    stage.step(place, inputs, Self::spaces(spaces, place), work)?
                }
                None => continue,
            };
        }
        Ok(deltas.pop().unwrap_or_default())
    }
}

impl Stage {
    fn step(&self, place: usize, inputs: Vec<Delta>, spaces: [Space; SPACES_A_NODE], work: &mut Work) -> Result<Delta> {
        let (node, two) = (&self.node, [spaces[0], spaces[1]]);
        Ok(match &node.operator {
            Operator::Source(_) | Operator::Fixed(_) => Delta::new(),
            Operator::Unit => vec![Diff::new(vec![MARK], 1, Cause::default())],
            Operator::Append => inputs.into_iter().concat(),
            Operator::Count { most } => count(inputs, *most, spaces[0], work.causes)?,
            Operator::Join { is_outer, .. } => {
                join([&inputs[0], &inputs[1]], two, *is_outer, Pairs::new(self.conditions.as_ref(), node.span), work)?
            }
            Operator::Unnest => inputs[0].iter().flat_map(|diff| unnest(diff, node.inputs[0].payload.ty())).collect(),
            Operator::Totals(totals) => totals.step(&inputs[0], two, place, node.span, work)?,
            Operator::Take => take([&inputs[0], &inputs[1]], spaces, work)?,
            Operator::Rerun(rerun) => rerun.step(&inputs[0], spaces[0], place, node.span, work)?,
            Operator::Report(error) => {
                for Diff { row, times, cause, .. } in &inputs[0] {
                    work.faults.add([place, 1], (row, node.inputs[0].payload.ty()), error.clone(), *times, *cause);
                }
                Delta::new()
            }
        })
    }
}

fn count(mut inputs: Vec<Delta>, most: i64, counts: Space, causes: &mut Causes) -> Result<Delta> {
    inputs.iter_mut().skip(1).flatten().for_each(|diff| diff.times = -diff.times);
    let mut delta = inputs.into_iter().concat();
    consolidate(&mut delta, causes);
    for diff in &mut delta {
        let old = counts.count(&diff.row)?;
        counts.set(&diff.row, old + diff.times, None)?;
        diff.times = (old + diff.times).clamp(0, most) - old.clamp(0, most);
    }
    delta.retain(|diff| diff.times != 0);
    Ok(delta)
}

fn unnest<'d>(diff: &'d Diff, ty: &'d Type) -> impl Iterator<Item = Diff> {
    let (row, bag) = row::parts(&diff.row, ty).collect_tuple().expect("it is a pair");
    row::elements(bag, ty.part(1).element())
        .map(move |element| Diff::new(row::pair(row, element), diff.times, diff.cause))
}
