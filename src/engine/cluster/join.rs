//! Joins on the cluster. As in one process, the smaller inputs are computed first and narrow the others. Their real sizes
//! then say which go whole to every share, and which are shuffled.

use std::mem::take;

use datafusion_common::Result;
use itertools::Itertools;

use super::part::{Held, Part};
use super::travel::memberships;
use crate::engine::estimate::{GUESSED_SHARE, count_rows};
use crate::engine::execute::{Run, Wanted, with};
use crate::engine::join::{as_key, classes, ids, linked, testable, worth_testing};
use crate::engine::pair::Key;
use crate::optimize::{Formula, Node, Origin, push_down};

impl Run<'_> {
    /// The rows that a node reads, and a guess of those that it gives.
    fn sizes(&mut self, node: &Node) -> Result<(usize, usize)> {
        let mut rows = |origin: Origin| match origin {
            Origin::Stage(stage) => Ok(self.held(stage)?.rows),
            Origin::Source(source) => self.engine.sources[&source].size(),
        };
        Ok((count_rows(node, 1, &mut rows)?, count_rows(node, GUESSED_SHARE, &mut rows)?))
    }

    pub(super) fn spread_join(
        &mut self,
        inputs: Vec<Node>,
        mut conditions: Vec<Formula>,
        wanted: &Wanted,
    ) -> Result<Part> {
        let (needed, classes) = (with(wanted, &conditions), classes(&conditions));
        let mut pending: Vec<_> =
            inputs.into_iter().map(|node| self.sizes(&node).map(|sizes| (node, sizes))).try_collect()?;
        let mut built = Vec::new();
        while pending.len() > 1 {
            let (node, (size, _)) =
                pending.remove(pending.iter().position_min_by_key(|(_, (_, guess))| *guess).unwrap_or(0));
            let is_whole = matches!(node, Node::Scan { origin: Origin::Source(_), .. });
            let held = self.spread(node, &needed).and_then(|part| self.hold(part, &needed))?;
            for (other, (other_size, guess)) in pending.iter_mut().filter(|_| held.is_small) {
                let keys = linked(&classes, &ids(&held.columns), &ids(&other.columns()));
                let tests = worth_testing(held.stage, held.rows, keys.into_iter(), *other_size);
                // All of a table's keys would rule out little, unless there are hardly any.
                if !tests.is_empty() && (!is_whole || held.rows == 0) {
                    *other = push_down(take(other), tests);
                    *guess = (*guess as u128 * held.rows as u128 / size.max(1) as u128) as usize;
                }
            }
            built.push(held);
        }
        let mut part = self.spread(pending.remove(0).0, &needed)?;
        if !part.is_away
            && let Some(largest) = built.iter().positions(|held| held.is_away).max_by_key(|place| built[*place].rows)
        {
            let here = self.hold(part, &needed)?;
            part = self.deal(&std::mem::replace(&mut built[largest], here))?;
        }
        if !(part.is_away && built.iter().all(|held| held.can_travel) && self.can_evaluate(&conditions)?) {
            let inputs = built.iter().map(Held::scan).chain([self.bring_home(part, &needed)?]);
            return Ok(Part::here(Node::Join(inputs.collect(), conditions)));
        }

        let later = conditions.extract_if(.., |condition| !memberships(condition).is_empty()).collect_vec();
        let needed = with(wanted, &later);
        // The large ones go first, since the small ones have narrowed the rows already and may widen them.
        while built.iter().any(|held| !held.is_small) {
            let joined = ids(&part.node.columns());
            let keys_to =
                |held: &Held| conditions.iter().filter_map(|it| as_key(it, &joined, &ids(&held.columns))).collect_vec();
            let promise = |held: &Held| (!keys_to(held).is_empty(), !held.is_small, keys_to(held).len(), held.rows);
            let next = built.remove(built.iter().map(promise).position_max().unwrap_or(0));
            let (keys, kept) = (keys_to(&next), with(&needed, &conditions));
            let ready = testable(&mut conditions, &(&joined | &ids(&next.columns)));
            part = self.meet(part, &next, &keys, &kept, |left, right| Node::Join(vec![left, right], ready))?;
        }
        let part = match built.is_empty() {
            true => part.map(|node| node.filter(conditions)),
            false => part.map(|node| Node::Join(built.iter().map(Held::scan).chain([node]).collect(), conditions)),
        };
        self.spread_filter(part, later, wanted)
    }

    pub(super) fn spread_outer_join(
        &mut self,
        [left, mut right]: [Node; 2],
        keys: Vec<(Formula, Formula)>,
        wanted: &Wanted,
    ) -> Result<Part> {
        let formulas = || keys.iter().flat_map(|(left, right)| [left, right]);
        let needed = with(wanted, formulas());
        let mut left = self.spread(left, &needed)?;
        if !left.is_away {
            let held = self.hold(left, &needed)?;
            if held.is_small {
                let sides = keys.iter().map(|(left, right)| (left, right));
                right = push_down(right, worth_testing(held.stage, held.rows, sides, usize::MAX));
            }
            left = Part::here(held.scan());
        }
        let right = self.spread(right, &needed).and_then(|part| self.hold(part, &needed))?;
        if right.is_away {
            left = self.send(left, &needed)?;
        }
        if !(left.is_away && right.can_travel && self.can_evaluate(formulas())?) {
            return Ok(Part::here(Node::Outer(Box::new([self.bring_home(left, &needed)?, right.scan()]), keys)));
        }
        let links = keys.iter().cloned().map(|(probe, build)| Key { probe, build, nulls: true }).collect_vec();
        self.meet(left, &right, &links, &needed, |left, right| Node::Outer(Box::new([left, right]), keys))
    }

    /// Has each row of a part in one share with all the held rows that have its keys.
    fn meet(
        &mut self,
        part: Part,
        held: &Held,
        keys: &[Key],
        wanted: &Wanted,
        join: impl FnOnce(Node, Node) -> Node,
    ) -> Result<Part> {
        if held.is_small || keys.is_empty() {
            return Ok(part.map(|node| join(node, held.scan())));
        }
        let (probe, build): (Vec<_>, Vec<_>) = keys.iter().map(|key| (key.probe.clone(), key.build.clone())).unzip();
        let other = self.deal(held)?;
        Ok(self.shuffle(part, &probe, wanted)?.beside(self.shuffle(other, &build, wanted)?, join))
    }
}
