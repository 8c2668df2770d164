//! Joins of several inputs. The smallest are computed first, and their keys narrow the scans of the others.
//! The last then streams past them all.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::Result;
use itertools::{Either, Itertools};

use super::execute::{Run, Wanted, with};
use super::flow::Flow;
use super::pair::{Key, Unmatched};
use super::stored::Stored;
use crate::optimize::{Column, Formula, Id, KeyColumns, Node, Origin, push_down};

/// How many other inputs may narrow one. Each costs a test of its rows, and later ones rule out few.
const MOST_NARROWINGS: usize = 8;

/// An input that is not computed yet.
struct Pending {
    node: Node,
    columns: Wanted,
    /// The rows that it reads, and a guess of those that it gives.
    size: usize,
    estimate: Option<usize>,
    narrowings: usize,
}

pub fn ids(columns: &[Column]) -> Wanted {
    columns.iter().map(|column| column.id).collect()
}

fn is_from(formula: &Formula, columns: &Wanted) -> bool {
    match formula.as_column() {
        Some(id) => columns.contains(&id),
        None => !formula.columns().is_empty() && formula.reads_only(|id| columns.contains(&id)),
    }
}

pub fn as_key(condition: &Formula, probe: &Wanted, build: &Wanted) -> Option<Key> {
    let (a, b, nulls) = condition.as_equality()?;
    let (probe, build) = [(a, b), (b, a)].into_iter().find(|(a, b)| is_from(a, probe) && is_from(b, build))?;
    Some(Key { probe: probe.clone(), build: build.clone(), nulls })
}

/// Removes the conditions that these columns can test.
pub fn testable(conditions: &mut Vec<Formula>, columns: &Wanted) -> Vec<Formula> {
    conditions.extract_if(.., |condition| condition.reads_only(|id| columns.contains(&id))).collect()
}

/// The sets of formulas that the conditions make equal.
pub fn classes(conditions: &[Formula]) -> Vec<Vec<Formula>> {
    let mut classes: Vec<Vec<Formula>> = Vec::new();
    for (a, b, _) in conditions.iter().filter_map(Formula::as_equality) {
        let met = classes.extract_if(.., |class| class.contains(a) || class.contains(b)).flatten().collect_vec();
        classes.push(met.into_iter().chain([a.clone(), b.clone()]).unique().collect());
    }
    classes
}

/// The pairs of one of the `own` columns and a formula of the `other` ones that have to be equal.
pub fn linked<'a>(classes: &'a [Vec<Formula>], own: &Wanted, other: &Wanted) -> Vec<(&'a Formula, &'a Formula)> {
    let pairs = classes.iter().flat_map(|class| {
        let own = class.iter().find(|formula| formula.as_column().is_some_and(|id| own.contains(&id)));
        class.iter().filter(|key| is_from(key, other)).filter_map(move |key| Some((own?, key)))
    });
    pairs.collect()
}

/// For each pair of a stage's column and another input's key: a test that the key is in that column, if the stage's
/// `rows` make it cheap beside the `size` of that input.
pub fn worth_testing<'k>(
    stage: Id,
    rows: usize,
    keys: impl Iterator<Item = (&'k Formula, &'k Formula)>,
    size: usize,
) -> Vec<Formula> {
    keys.filter(|(own, _)| *own.ty() == DataType::Int64 || rows * 100 < size)
        .filter_map(|(own, other)| {
            Some(Formula::among(KeyColumns { stage, columns: vec![own.as_column()?] }, vec![other.clone()]))
        })
        .collect()
}

impl Run<'_> {
    pub fn join(&mut self, inputs: Vec<Node>, mut conditions: Vec<Formula>, wanted: &Wanted) -> Result<Flow> {
        if self.careful {
            return self.join_as_written(inputs, conditions, wanted);
        }
        let mut pending = Vec::new();
        for node in self.merge_scans(inputs, &mut conditions, wanted)? {
            let (columns, size) = (ids(&node.columns()), self.size(&node)?);
            pending.push(Pending { node, columns, size, estimate: None, narrowings: 0 });
        }
        let (needed, classes, mut built) = (with(wanted, &conditions), classes(&conditions), Vec::new());
        while pending.len() > 1 {
            let next = self.smallest(&mut pending)?;
            let Pending { node, columns, size, .. } = pending.remove(next);
            let is_whole = matches!(node, Node::Scan { origin: Origin::Source(_), .. });
            let flow = self.flow(node, &needed)?.only(|column| needed.contains(&column.id));
            let stored = Arc::new(self.collect(flow)?);
            if stored.rows == 0 {
                let others = pending.iter().flat_map(|input| input.node.columns());
                let own = built.iter().chain([&stored]).flat_map(|stored: &Arc<Stored>| stored.columns.clone());
                return Ok(Flow::empty(others.chain(own).collect()));
            }
            // A whole table of about the other's size would rule out few of its rows.
            let open = pending.iter_mut().filter(|other| other.narrowings < MOST_NARROWINGS);
            for other in open.filter(|other| !is_whole || size.saturating_mul(20) < other.size) {
                let keys = linked(&classes, &columns, &other.columns).into_iter();
                if let narrowing @ [_, ..] = &self.narrowing(&stored, keys, other.size)[..] {
                    (other.node, other.estimate) =
                        (push_down(std::mem::take(&mut other.node), narrowing.to_vec()), None);
                    other.narrowings += 1;
                }
            }
            built.push(stored);
        }
        let last = self.flow(pending.remove(0).node, &needed)?;
        self.stream_past(last, built, &mut conditions, wanted)
    }

    /// The input that is likely to give the fewest rows. A large one is sampled only if that could change the choice.
    fn smallest(&mut self, pending: &mut [Pending]) -> Result<usize> {
        let largest = pending.iter().map(|input| input.size).max().unwrap_or(0);
        let mut best = (usize::MAX, 0);
        for index in (0..pending.len()).sorted_by_key(|index| pending[*index].size) {
            let input = &mut pending[index];
            if input.estimate.is_none() && best.0.saturating_mul(64) > input.size {
                let is_cheap = input.size.saturating_mul(16) < largest;
                input.estimate = Some(if is_cheap { self.guess(&input.node)? } else { self.estimate(&input.node)? });
            }
            best = best.min((input.estimate.unwrap_or(usize::MAX), index));
        }
        Ok(best.1)
    }

    /// Joins the flow to each of `built`, always next to the one that gives a row the fewest partners.
    fn stream_past(
        &mut self,
        mut flow: Flow,
        mut built: Vec<Arc<Stored>>,
        conditions: &mut Vec<Formula>,
        wanted: &Wanted,
    ) -> Result<Flow> {
        loop {
            let joined = ids(&flow.columns);
            let ready = testable(conditions, &joined);
            flow = self.filter_at_once(flow, &ready, &with(wanted, &*conditions))?;
            let keys_to = |stored: &Stored, from: &Wanted, conditions: &[Formula]| {
                let own = ids(&stored.columns);
                conditions.iter().filter_map(|condition| as_key(condition, from, &own)).collect_vec()
            };
            let linked = built.iter().enumerate().map(|(index, stored)| (index, keys_to(stored, &joined, conditions)));
            let mut linked = linked.filter(|(index, keys)| !keys.is_empty() || built[*index].rows == 1).peekable();
            let first = linked.next();
            let mut best = (f64::INFINITY, first.as_ref().map(|(index, _)| *index));
            for (index, keys) in first.filter(|_| linked.peek().is_some()).into_iter().chain(linked) {
                if !self.is_too_large(&built[index]) {
                    let keys = self.index(&built[index], &keys.iter().map(|key| key.build.clone()).collect_vec())?;
                    let partners = built[index].rows as f64 / keys.set.count() as f64;
                    best = if partners < best.0 { (partners, Some(index)) } else { best };
                }
                if best.0 <= 1.0 {
                    break;
                }
            }
            let next = match best.1 {
                Some(index) => built.remove(index),
                None if built.len() <= 1 => match built.pop() {
                    Some(only) => only,
                    None => return Ok(flow),
                },
                // No key leads to the rest, so they are joined among themselves before every row meets them.
                None => {
                    let (last, needed) = (built.remove(built.len() - 1).flow(), with(wanted, &*conditions));
                    let rest = self.stream_past(last, std::mem::take(&mut built), conditions, &needed)?;
                    Arc::new(self.collect(rest)?)
                }
            };
            let (keys, others): (Vec<_>, Vec<_>) = conditions.drain(..).partition_map(|condition| {
                as_key(&condition, &joined, &ids(&next.columns)).map_or(Either::Right(condition), Either::Left)
            });
            *conditions = others;
            flow = self.pair(flow, next, &keys, Unmatched::Dropped, &with(wanted, &*conditions))?;
        }
    }

    /// The tests by which stored rows narrow another input of this `size`.
    pub fn narrowing<'k>(
        &mut self,
        stored: &Arc<Stored>,
        keys: impl Iterator<Item = (&'k Formula, &'k Formula)>,
        size: usize,
    ) -> Vec<Formula> {
        if self.is_too_large(stored) {
            return Vec::new();
        }
        let stage = Id::fresh();
        self.stored.insert(stage, stored.clone());
        worth_testing(stage, stored.rows, keys, size)
    }

    /// Left to right. An input is not computed if no row reaches it, and only a condition that cannot fail is tested early.
    fn join_as_written(&mut self, inputs: Vec<Node>, mut conditions: Vec<Formula>, wanted: &Wanted) -> Result<Flow> {
        let (all, needed) = (inputs.iter().flat_map(Node::columns).collect_vec(), with(wanted, &conditions));
        let mut inputs = inputs.into_iter();
        let first = inputs.next().expect("a join has inputs");
        let mut joined = ids(&first.columns());
        let mut flow = self.flow(first, &needed)?;
        for input in inputs {
            // Conditions go in their order as far as they can; past one that has to wait, only safe ones go.
            let ready =
                conditions.iter().take_while(|condition| condition.reads_only(|id| joined.contains(&id))).count();
            let mut early = conditions.drain(..ready).collect_vec();
            early.extend(
                conditions.extract_if(.., |condition| {
                    !condition.can_fail() && condition.reads_only(|id| joined.contains(&id))
                }),
            );
            let so_far = self.filter(flow, early, &needed)?;
            let so_far = self.collect(so_far)?;
            if so_far.rows == 0 {
                return Ok(Flow::empty(all));
            }
            let own = ids(&input.columns());
            let keys = conditions
                .iter()
                .filter(|condition| !condition.can_fail())
                .filter_map(|condition| as_key(condition, &joined, &own))
                .collect_vec();
            let build = self.flow(input, &needed)?;
            let build = Arc::new(self.collect(build)?);
            flow = self.pair(so_far.into_flow(), build, &keys, Unmatched::Dropped, &needed)?;
            joined.extend(own);
        }
        self.filter(flow, conditions, wanted)
    }

    pub fn outer_join(
        &mut self,
        [left, mut right]: [Node; 2],
        keys: Vec<(Formula, Formula)>,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let needed = with(wanted, keys.iter().flat_map(|(left, right)| [left, right]));
        let size = if self.careful { 0 } else { self.work(&right)? };
        let is_small = !self.careful && self.guess(&left)?.saturating_mul(4) < size;
        let mut left = self.flow(left, &needed)?;
        if self.careful || is_small {
            let stored = Arc::new(self.collect(left)?);
            if stored.rows == 0 {
                return Ok(Flow::empty([stored.columns.clone(), right.columns()].concat()));
            }
            if is_small {
                right = push_down(right, self.narrowing(&stored, keys.iter().map(|(left, right)| (left, right)), size));
            }
            left = stored.flow();
        }
        let right = self.flow(right, &needed)?.only(|column| needed.contains(&column.id));
        let keys = keys.into_iter().map(|(probe, build)| Key { probe, build, nulls: true }).collect_vec();
        self.pair(left, Arc::new(self.collect(right)?), &keys, Unmatched::Padded, wanted)
    }
}
