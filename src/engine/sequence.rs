//! The work on sorted rows: `take`, windows, and collecting bags.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt64Array};
use arrow::compute::{partition, take_arrays};
use arrow::datatypes::DataType;
use datafusion_common::Result;
use itertools::Itertools;

use super::bags::Bags;
use super::batch::Batch;
use super::execute::{Run, Wanted, with};
use super::flow::Flow;
use super::frames;
use super::vector::value_at;

use super::pair::{Key, Unmatched};
use crate::diagnostic::Span;
use crate::optimize::{Column, Formula, Measure, Order, Sequence, Shape};
use crate::siql::Aggregate;
use crate::value::Value;

impl Run<'_> {
    pub fn sequence(
        &mut self,
        mut input: Flow,
        partition: Vec<Formula>,
        order: Order,
        then: Sequence,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let limit = if let Sequence::Take(count) = &then { Some(self.count(count)?) } else { None };
        if limit.is_some() && partition.is_empty() {
            return self.sort(input, order, limit, wanted);
        }
        if let (Some(1), Some(first), false) =
            (limit, order.iter().find(|(key, _)| key.as_constant().is_none()), self.careful)
        {
            let (leaders, has_ties) = self.leaders(input, &partition, first)?;
            if !has_ties {
                return Ok(leaders);
            }
            input = leaders;
        }
        let operands = then.operands();
        // A bag is stored with its elements in order, which costs least here.
        let elements = operands.iter().filter(|_| matches!(then, Sequence::Collect { ordered: false, .. }));
        let ascending = |key: &Formula| (key.clone(), false);
        let order = partition.iter().map(ascending).chain(order).chain(elements.map(ascending)).collect();
        let sorted = self.sort(input, order, None, &with(wanted, partition.iter().chain(operands)))?;
        let named =
            partition.iter().chain(operands).map(|formula| (Column::fresh(formula.ty().clone()), formula.clone()));
        let sorted = self.project(sorted, wanted, named.collect())?;
        let sorted = self.collect(sorted)?.into_flow();

        let (keys, operands) =
            (sorted.columns.len() - operands.len() - partition.len(), sorted.columns.len() - operands.len());
        let columns = [&sorted.columns[..keys], then.added()].concat();
        let partitions = Partitions { keys: keys..operands, then, limit, bags: self.engine.bags.clone(), sorted };
        let (morsels, work) = (partitions.sorted.morsels.max(1), partitions.sorted.work);
        Ok(Flow::new(columns, morsels, work, move |morsel| {
            let rows = partitions.starting_in(morsel)?.map(|rows| partitions.work(rows)).transpose()?;
            Ok(Box::new(rows.into_iter().flat_map(Batch::chunks).map(Ok)))
        })
        .steady(true))
    }

    /// The rows that tie for first place in their partition by one key. Finding those costs far less than sorting all.
    /// It also says whether a partition may have several.
    fn leaders(
        &mut self,
        input: Flow,
        partition: &[Formula],
        (key, descending): &(Formula, bool),
    ) -> Result<(Flow, bool)> {
        use DataType::*;
        if !matches!(key.ty(), Int64 | Decimal128(..) | Date32 | Timestamp(..) | Utf8View) {
            return Ok((input, true));
        }
        let (function, span) = (if *descending { Aggregate::Max } else { Aggregate::Min }, Span::default());
        let best = (Column::fresh(key.ty().clone()), Measure { function, argument: key.clone(), span });
        let keys = partition.iter().map(|key| (Column::fresh(key.ty().clone()), key.clone())).collect();
        let best = self.group(input.clone(), keys, vec![best])?;
        let sides = partition.iter().chain([key]).zip(&best.columns);
        let keys =
            sides.map(|(probe, build)| Key { probe: probe.clone(), build: build.into(), nulls: true }).collect_vec();
        let wanted = input.columns.iter().map(|column| column.id).collect();
        let best = Arc::new(self.collect(best)?);
        let leaders = self.pair(input, best.clone(), &keys, Unmatched::Dropped, &wanted)?;
        let leaders = self.collect(leaders)?;
        let has_ties = leaders.rows > best.rows;
        Ok((leaders.into_flow(), has_ties))
    }

    /// The count of a `take`. A negative or null one takes nothing.
    fn count(&mut self, count: &Shape) -> Result<usize> {
        let value = match count.row[0].as_column() {
            Some(column) => value_at(&self.stage(count.stage)?.arrays(&[column])?[0], 0),
            None => count.row[0].as_constant().cloned().unwrap_or(Value::Null),
        };
        Ok(if let Value::Int(count) = value { count.max(0) as usize } else { 0 })
    }
}

/// Sorted rows with the columns to keep, the keys of their partitions, and then the operands.
struct Partitions {
    sorted: Flow,
    keys: Range<usize>,
    then: Sequence,
    limit: Option<usize>,
    bags: Bags,
}

impl Partitions {
    /// The rows of the partitions that start in a morsel, if any does. The first morsel is there even without rows.
    fn starting_in(&self, morsel: usize) -> Result<Option<Batch>> {
        let load = |morsel| Batch::concat(&self.sorted.batches(morsel).collect::<Result<Vec<_>>>()?);
        // How many rows of a batch go on with the last partition of the one before.
        let going_on = |before: &Batch, rows: &Batch| -> Result<usize> {
            let keys = self.keys.clone().collect_vec();
            let both =
                Batch::concat(&[before.project(&keys).slice(before.rows - 1..before.rows), rows.project(&keys)])?;
            Ok(runs_of(&both.arrays, both.rows)?[0].end - 1)
        };
        if self.sorted.morsels == 0 {
            return Ok(Some(Batch::empty(&self.sorted.columns)));
        }
        let first = load(morsel)?;
        let start = if morsel == 0 { 0 } else { going_on(&load(morsel - 1)?, &first)? };
        if start == first.rows {
            return Ok(None);
        }
        let mut batches = vec![first.slice(start..first.rows)];
        for next in (morsel + 1..self.sorted.morsels).map(load) {
            let (next, last) = (next?, &batches[batches.len() - 1]);
            let end = going_on(last, &next)?;
            batches.push(next.slice(0..end));
            if end < next.rows {
                break;
            }
        }
        Batch::concat(&batches).map(Some)
    }

    fn work(&self, Batch { mut arrays, rows }: Batch) -> Result<Batch> {
        let (operands, limit) = (arrays.split_off(self.keys.end), self.limit);
        let runs = runs_of(&arrays.split_off(self.keys.start), rows)?;
        let (picks, added): (Option<UInt64Array>, Vec<ArrayRef>) = match self.then {
            Sequence::Take(_) => (
                Some(runs.into_iter().flat_map(|run| run.take(limit.unwrap_or(0))).map(|row| row as u64).collect()),
                Vec::new(),
            ),
            Sequence::Number(_) => {
                (None, vec![Arc::new(Int64Array::from_iter_values(runs.iter().flat_map(|run| 1..=run.len() as i64)))])
            }
            Sequence::Rank { dense, .. } => (None, vec![ranks(&runs, &runs_of(&operands, rows)?, dense)]),
            Sequence::Neighbour { earlier, .. } => {
                let neighbour = |run: &Range<usize>, row: usize| {
                    row.checked_add_signed(if earlier { -1 } else { 1 }).filter(|other| run.contains(other))
                };
                let neighbours =
                    runs.iter().flat_map(|run| run.clone().map(|row| neighbour(run, row).map(|other| other as u64)));
                (None, take_arrays(&operands, &neighbours.collect::<UInt64Array>(), None)?)
            }
            Sequence::Framed { function, open, span, .. } => {
                let (frames, value) = frames::find(&operands, open, &runs)?;
                (None, vec![frames::aggregate(function, value, &frames, &self.bags, span)?])
            }
            Sequence::Collect { ordered, total, .. } => {
                let runs = if total { vec![Range { start: 0, end: rows }] } else { runs };
                let bags = self.bags.pack(&operands, runs.iter().cloned().map(Some), ordered)?;
                (Some(runs.iter().map(|run| (!run.is_empty()).then_some(run.start as u64)).collect()), vec![bags])
            }
        };
        let (arrays, rows) =
            if let Some(picks) = picks { (take_arrays(&arrays, &picks, None)?, picks.len()) } else { (arrays, rows) };
        Ok(Batch { arrays, rows }.beside(added))
    }
}

/// The ranges of sorted rows that have one key.
fn runs_of(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    Ok(if keys.is_empty() {
        std::iter::once(0..rows).filter(|all| !all.is_empty()).collect()
    } else {
        partition(keys)?.ranges()
    })
}

/// Each row's rank within its partition, where the rows of one of the `ties` share theirs.
fn ranks(partitions: &[Range<usize>], ties: &[Range<usize>], dense: bool) -> ArrayRef {
    let mut starts = ties.iter().map(|tie| tie.start).peekable();
    let (mut ranks, mut rank) = (Vec::new(), 0);
    for (place, row) in partitions.iter().flat_map(|partition| (1..).zip(partition.clone())) {
        if starts.next_if_eq(&row).is_some() || place == 1 {
            rank = if dense && place > 1 { rank + 1 } else { place };
        }
        ranks.push(rank);
    }
    Arc::new(Int64Array::from(ranks))
}
