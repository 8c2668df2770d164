//! The join of two inputs: one streams past an index of the other.

use std::sync::Arc;

use arrow::array::UInt32Array;

use datafusion_common::Result;
use itertools::Itertools;

use super::batch::{Batch, place};
use super::cells::ABSENT;
use super::execute::{Run, Wanted, with};
use super::flow::Flow;
use super::index::Index;
use super::keys::forget_nulls;
use super::scatter::{Rests, Scatter};
use super::stored::Stored;
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula};

/// An equality that an index can serve: a formula on each side, and whether null matches null.
#[derive(Clone)]
pub struct Key {
    pub probe: Formula,
    pub build: Formula,
    pub nulls: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unmatched {
    Dropped,
    /// A probe row without a partner is kept, beside nulls.
    Padded,
}

/// The pairs that one batch of probe rows makes.
struct Pairs {
    index: Arc<Index>,
    build: Arc<Batch>,
    probe: Batch,
    unmatched: Unmatched,
    /// The number of each probe row's key.
    numbers: Vec<u32>,
    /// The next probe row, and how many of its partners have been given.
    row: usize,
    given: usize,
}

impl Iterator for Pairs {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (lists, is_first) = (self.index.lists(), self.row == 0 && self.given == 0);
        let (mut probe, mut build) = (Vec::with_capacity(self.numbers.len()), Vec::with_capacity(self.numbers.len()));
        self.numbers.get(self.row)?;
        while self.row < self.numbers.len() && probe.len() < BATCH_ROWS {
            match lists.of(self.numbers[self.row]) {
                [] if self.unmatched == Unmatched::Dropped => {}
                partners @ ([] | [_]) => {
                    probe.push(self.row as u32);
                    build.push(partners.first().copied().unwrap_or(ABSENT));
                }
                partners => {
                    let end = partners.len().min(self.given + BATCH_ROWS - probe.len());
                    build.extend_from_slice(&partners[self.given..end]);
                    probe.resize(build.len(), self.row as u32);
                    self.given = end % partners.len();
                    if self.given > 0 {
                        break;
                    }
                }
            }
            self.row += 1;
        }
        let is_whole = is_first && probe.len() == self.probe.rows && self.index.is_unique();
        let present = (self.unmatched == Unmatched::Padded).then(|| build.iter().map(|row| *row != ABSENT).collect());
        let probe = if is_whole { Ok(self.probe.clone()) } else { self.probe.take(&probe.into()) };
        Some(
            probe.and_then(|probe| Ok(self.build.take(&UInt32Array::new(build.into(), present))?.beside(probe.arrays))),
        )
    }
}

impl Run<'_> {
    /// Without keys, every row is a partner.
    pub fn pair(
        &mut self,
        probe: Flow,
        build: Arc<Stored>,
        keys: &[Key],
        unmatched: Unmatched,
        wanted: &Wanted,
    ) -> Result<Flow> {
        if self.is_too_large(&build) && !keys.is_empty() {
            return self.pair_in_parts(probe, build, keys, unmatched, wanted);
        }
        self.pair_at_once(probe, build, keys, unmatched, wanted)
    }

    /// Whether an index and a copy of these rows would be over the budget.
    pub fn is_too_large(&self, build: &Stored) -> bool {
        table_bytes(build) > self.engine.memory.for_an_operator()
    }

    fn pair_at_once(
        &mut self,
        probe: Flow,
        build: Arc<Stored>,
        keys: &[Key],
        unmatched: Unmatched,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let only_wanted =
            |columns: &[Column]| columns.iter().filter(|it| wanted.contains(&it.id)).cloned().collect_vec();
        let (built, probed) = (only_wanted(&build.columns), only_wanted(&probe.columns));
        if build.rows == 0 && unmatched == Unmatched::Dropped && !self.careful {
            return Ok(Flow::empty([built, probed].concat()));
        }
        let index = self.index(&build, &keys.iter().map(|key| key.build.clone()).collect_vec())?;
        let rows = Arc::new(build.whole(built.iter().map(|column| column.id))?);
        let probes: Vec<_> = keys.iter().map(|key| self.specialise(&key.probe)).try_collect()?;
        let (evaluator, strict) =
            (self.evaluator(&probe.columns, &probes)?, keys.iter().positions(|key| !key.nulls).collect_vec());
        let places = probed.iter().map(|column| place(&probe.columns, column.id)).collect_vec();
        let is_steady = probe.is_steady && (build.is_steady || index.is_unique());
        let work = probe.work.saturating_mul(build.rows.div_ceil(index.set.count().max(1)).max(1));
        let mut flow = probe.flat_map([built, probed].concat(), move |batch| {
            let keys = evaluator.batch(&probes, &batch)?;
            let mut numbers = index.set.numbers(&keys);
            strict.iter().for_each(|key| forget_nulls(&mut numbers, &keys.arrays[*key]));
            let (index, build, probe) = (index.clone(), rows.clone(), batch.project(&places));
            Ok(Pairs { index, build, probe, unmatched, numbers, row: 0, given: 0 })
        });
        flow.work = work;
        Ok(flow.steady(is_steady))
    }

    /// Splits both sides by their keys into parts that fit, and joins one part at a time.
    fn pair_in_parts(
        &mut self,
        probe: Flow,
        build: Arc<Stored>,
        keys: &[Key],
        unmatched: Unmatched,
        wanted: &Wanted,
    ) -> Result<Flow> {
        const MOST_PARTS: usize = 128;
        let parts = (2 * table_bytes(&build)).div_ceil(self.engine.memory.for_an_operator().max(1));
        let parts = parts.min(MOST_PARTS).min(build.rows);
        let needed = with(wanted, keys.iter().flat_map(|key| [&key.probe, &key.build]));
        let builds = self.scatter(build.flow(), keys.iter().map(|key| key.build.clone()).collect(), parts, &needed)?;
        drop(build);
        let probes = self.scatter(probe, keys.iter().map(|key| key.probe.clone()).collect(), parts, &needed)?;
        let mut joined = Vec::new();
        for (probe, build) in probes.into_iter().zip(builds) {
            let pairs = self.pair_at_once(probe.into_flow(), Arc::new(build), keys, unmatched, wanted)?;
            joined.push(self.collect(pairs)?.into_flow());
        }
        Ok(Flow::chain(joined[0].columns.clone(), joined).steady(false))
    }

    /// The wanted columns of the rows in `parts`, with equal keys together.
    fn scatter(&mut self, input: Flow, keys: Vec<Formula>, parts: usize, wanted: &Wanted) -> Result<Vec<Stored>> {
        let input = input.only(|column| wanted.contains(&column.id));
        let keys: Vec<_> = keys.iter().map(|key| self.specialise(key)).try_collect()?;
        let evaluator = self.evaluator(&input.columns, &keys)?;
        let scatter = Scatter::new(&input.columns, parts, &self.engine.memory);
        let add = |rests: &mut Rests, _, batch| scatter.add(rests, &evaluator.batch(&keys, &batch)?.arrays, &batch);
        let rests = self.drain(&input, || Ok(Rests::default()), add)?;
        scatter.finish(rests)
    }
}

fn table_bytes(build: &Stored) -> usize {
    build.bytes + 24 * build.rows
}
