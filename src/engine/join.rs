//! Joins. The largest input streams past hash tables of the others, whose keys first narrow its scan.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::JoinType;
use datafusion::error::Result;
use itertools::{Either, Itertools};

use super::execute::{Run, Wanted, with};
use super::flow::{Flow, Stored};
use super::pair::Key;
use crate::optimize::{Column, Formula, Id, KeyColumns, Node, Origin, Sequence, push_down};

fn ids(columns: &[Column]) -> Wanted {
    columns.iter().map(|column| column.id).collect()
}

fn as_key(condition: &Formula, probe: &Wanted, build: &Wanted) -> Option<Key> {
    let (a, b, nulls) = condition.as_equality()?;
    let is_from =
        |side: &Formula, columns: &Wanted| !side.columns().is_empty() && side.reads_only(|id| columns.contains(&id));
    let (probe, build) = [(a, b), (b, a)].into_iter().find(|(a, b)| is_from(a, probe) && is_from(b, build))?;
    Some(Key { probe: probe.clone(), build: build.clone(), nulls })
}

/// Removes the conditions that these columns can test.
fn testable(conditions: &mut Vec<Formula>, columns: &Wanted) -> Vec<Formula> {
    conditions.extract_if(.., |condition| condition.reads_only(|id| columns.contains(&id))).collect()
}

impl Run<'_> {
    pub fn join(&mut self, mut inputs: Vec<Node>, mut conditions: Vec<Formula>, wanted: &Wanted) -> Result<Flow> {
        if self.careful {
            return self.join_as_written(inputs, conditions, wanted);
        }
        let sizes: Vec<_> = inputs.iter().map(|input| self.size(input)).try_collect()?;
        let columns = inputs.iter().map(|input| ids(&input.columns())).collect_vec();
        let root = sizes.iter().position_max().expect("a join has inputs");
        let linked = |a: usize, b: usize| {
            conditions.iter().any(|condition| as_key(condition, &columns[a], &columns[b]).is_some())
        };
        let branches = branches(inputs.len(), root, linked);

        // Each branch is joined by itself and held in memory, with the share of its first input that it keeps.
        let (mut built, mut narrowing) = (Vec::new(), Vec::new());
        for branch in branches {
            let own: Wanted = branch.iter().flat_map(|input| &columns[*input]).copied().collect();
            let (nodes, inside) = (
                branch.iter().map(|input| std::mem::take(&mut inputs[*input])).collect(),
                testable(&mut conditions, &own),
            );
            let flow = self.join(nodes, inside, &with(wanted, &conditions))?;
            let stored = Arc::new(self.collect(flow)?);
            let share = stored.rows() as f64 / sizes[branch[0]].max(1) as f64;
            if stored.rows() == 0 {
                narrowing.push(Formula::bool(false));
            } else if share < 0.5 || (stored.rows() < 100 && sizes[root] > 100_000) {
                let keys =
                    conditions.iter().filter_map(|condition| as_key(condition, &columns[root], &own)).collect_vec();
                narrowing.extend(self.narrowing(&stored, keys.iter().map(|key| (&key.build, &key.probe))));
            }
            built.push((share, own, stored));
        }
        built.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut joined = columns[root].clone();
        narrowing.extend(testable(&mut conditions, &joined));
        let root = std::mem::take(&mut inputs[root]);
        let mut flow = self
            .flow(if narrowing.is_empty() { root } else { push_down(root, narrowing) }, &with(wanted, &conditions))?;
        while !built.is_empty() {
            let has_key = |own: &Wanted| conditions.iter().any(|condition| as_key(condition, &joined, own).is_some());
            let (_, own, stored) =
                built.remove(built.iter().position(|(_, own, stored)| has_key(own) || stored.rows() <= 1).unwrap_or(0));
            let (keys, others): (Vec<_>, Vec<_>) = conditions.into_iter().partition_map(|condition| {
                as_key(&condition, &joined, &own).map_or(Either::Right(condition), Either::Left)
            });
            conditions = others;
            flow = self.pair(flow, Arc::unwrap_or_clone(stored), keys, JoinType::Inner, &with(wanted, &conditions))?;
            joined.extend(own);
            let ready = testable(&mut conditions, &joined);
            flow = self.filter_at_once(flow, &ready, &with(wanted, &conditions))?;
        }
        Ok(flow)
    }

    /// For each pair of a stored column and the other side's key: a cheap test that the key is in that column.
    fn narrowing<'k>(
        &mut self,
        stored: &Arc<Stored>,
        keys: impl Iterator<Item = (&'k Formula, &'k Formula)>,
    ) -> Vec<Formula> {
        let stage = Id::fresh();
        self.stored.insert(stage, stored.clone());
        let cheap = keys.filter(|(own, _)| *own.ty() == DataType::Int64 || stored.rows() == 1);
        cheap
            .filter_map(|(own, other)| {
                Some(Formula::among(KeyColumns { stage, columns: vec![own.as_column()?] }, vec![other.clone()]))
            })
            .collect()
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
            if so_far.rows() == 0 {
                return Stored { columns: all, batches: Vec::new() }.flow(1);
            }
            let own = ids(&input.columns());
            let keys = conditions
                .iter()
                .filter(|condition| !condition.can_fail())
                .filter_map(|condition| as_key(condition, &joined, &own))
                .collect();
            let build = self.flow(input, &needed)?;
            let build = self.collect(build)?;
            flow = self.pair(so_far.flow(1)?, build, keys, JoinType::Inner, &needed)?;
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
        let is_small = !self.careful && self.size(&left)?.saturating_mul(4) < self.work(&right)?;
        let mut left = self.flow(left, &needed)?;
        if self.careful || is_small {
            let stored = self.collect(left)?;
            if stored.rows() == 0 {
                return Stored { columns: [stored.columns, right.columns()].concat(), batches: Vec::new() }.flow(1);
            }
            if is_small {
                let narrowing =
                    self.narrowing(&Arc::new(stored.clone()), keys.iter().map(|(left, right)| (left, right)));
                right = push_down(right, narrowing);
            }
            left = stored.flow(self.threads)?;
        }
        let right = self.flow(right, &needed)?;
        let mut keys = keys.into_iter().map(|(probe, build)| Key { probe, build, nulls: true }).collect_vec();
        if keys.is_empty() {
            keys.push(Key { probe: Formula::int(0), build: Formula::int(0), nulls: false });
        }
        let right = self.collect(right)?;
        self.pair(left, right, keys, JoinType::Right, wanted)
    }

    /// A rough count of the rows that a node reads before it groups them.
    fn work(&mut self, node: &Node) -> Result<usize> {
        match node {
            Node::Filter(input, _)
            | Node::Compute(input, _)
            | Node::Aggregate { input, .. }
            | Node::Sorted { input, .. } => self.work(input),
            _ => self.size(node),
        }
    }

    /// A rough count of the rows that a node gives, as if no condition dropped any.
    pub fn size(&mut self, node: &Node) -> Result<usize> {
        Ok(match node {
            Node::Unit | Node::Values(..) => 1,
            Node::Scan { origin: Origin::Stage(stage), .. } => self.stage(*stage)?.rows(),
            Node::Scan { origin: Origin::Source(source), .. } => self.engine.sources[source].size()?,
            Node::Filter(input, _) | Node::Compute(input, _) | Node::Repeat(input, _) => self.size(input)?,
            Node::Unnest { input, .. } => self.size(input)?.saturating_mul(10),
            Node::Outer(sides, _) => self.size(&sides[0])?,
            Node::Join(inputs, _) => inputs.iter().map(|input| self.size(input)).fold_ok(0, usize::max)?,
            Node::Union(_, inputs) => {
                inputs.iter().map(|(input, _)| self.size(input)).fold_ok(0, usize::saturating_add)?
            }
            Node::Aggregate { keys, .. } if keys.is_empty() => 1,
            Node::Sorted { input, then, .. } if !matches!(then, Sequence::Take(_) | Sequence::Collect { .. }) => {
                self.size(input)?
            }
            Node::Aggregate { input, .. } | Node::Sorted { input, .. } => self.size(input)? / 10,
        })
    }
}

/// Splits the inputs other than `root` into trees: one for each input linked to the root, holding what
/// a breadth-first search reaches through it, and one for each part that no link connects.
fn branches(count: usize, root: usize, linked: impl Fn(usize, usize) -> bool) -> Vec<Vec<usize>> {
    let mut branches =
        (0..count).filter(|input| *input != root && linked(root, *input)).map(|input| vec![input]).collect_vec();
    let mut unseen = (0..count).filter(|input| *input != root && !branches.contains(&vec![*input])).collect_vec();
    let mut queue: VecDeque<_> = branches.iter().enumerate().map(|(branch, inputs)| (branch, inputs[0])).collect();
    while !unseen.is_empty() {
        let (branch, input) = queue.pop_front().unwrap_or_else(|| {
            branches.push(vec![unseen.remove(0)]);
            (branches.len() - 1, branches[branches.len() - 1][0])
        });
        for next in unseen.extract_if(.., |next| linked(input, *next)) {
            branches[branch].push(next);
            queue.push_back((branch, next));
        }
    }
    branches
}
