//! Sorting, and the work on sorted rows: `take`, windows, and collecting bags.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, UInt64Array};
use datafusion::arrow::compute::{SortOptions, partition, take_arrays};
use datafusion::error::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use itertools::Itertools;

use super::execute::{Run, Wanted, with};
use super::flow::{Flow, Stored, batch, schema};
use super::sum;
use super::vector::value_at;
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula, Order, Sequence, Shape};
use crate::value::Value;

impl Run<'_> {
    /// The wanted columns of the first `limit` rows, in one partition and in order.
    pub fn sort(&mut self, input: Flow, order: Order, limit: Option<usize>, wanted: &Wanted) -> Result<Flow> {
        let order = order
            .into_iter()
            .filter(|(key, _)| key.as_constant().is_none())
            .unique_by(|(key, _)| key.clone())
            .collect_vec();
        // A key that is a column already is sorted where it is.
        let key_column = |key: &Formula| {
            key.as_column().map_or_else(|| Column::fresh(key.ty().clone()), |id| Column { id, ty: key.ty().clone() })
        };
        let keys = order.iter().map(|(key, _)| (key_column(key), key.clone())).collect_vec();
        let others = wanted.iter().copied().filter(|id| !keys.iter().any(|(column, _)| column.id == *id)).collect();
        let mut flow = self.project(input, &others, keys)?;
        let first_key = flow.columns.len() - order.len();
        let sort_key = |(index, (_, descending)): (usize, &(Formula, bool))| {
            PhysicalSortExpr::new(
                flow.expr(first_key + index),
                SortOptions { descending: *descending, nulls_first: false },
            )
        };
        flow.plan = match (LexOrdering::new(order.iter().enumerate().map(sort_key)), limit) {
            (None, _) | (_, Some(0)) => {
                Arc::new(GlobalLimitExec::new(Arc::new(CoalescePartitionsExec::new(flow.plan)), 0, limit))
            }
            (Some(ordering), _) => {
                // A heap of the best rows is faster than a sort only while it is small.
                let fetch = limit.filter(|limit| *limit <= BATCH_ROWS);
                let sorted =
                    SortExec::new(ordering.clone(), flow.plan).with_preserve_partitioning(true).with_fetch(fetch);
                Arc::new(SortPreservingMergeExec::new(ordering, Arc::new(sorted)).with_fetch(limit))
            }
        };
        self.project(flow, wanted, Vec::new())
    }

    pub fn sequence(
        &mut self,
        input: Flow,
        partition: Vec<Formula>,
        order: Order,
        then: Sequence,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let limit = if let Sequence::Take(count) = &then { Some(self.count(count)?) } else { None };
        if limit.is_some() && partition.is_empty() {
            return self.sort(input, order, limit, wanted);
        }
        let operands = then.operands();
        let order = partition.iter().map(|key| (key.clone(), false)).chain(order).collect();
        let sorted = self.sort(input, order, None, &with(wanted, partition.iter().chain(operands)))?;
        let named =
            partition.iter().chain(operands).map(|formula| (Column::fresh(formula.ty().clone()), formula.clone()));
        let sorted = self.project(sorted, wanted, named.collect())?;
        let sorted = self.collect(sorted)?;

        let (rows, mut columns) = (sorted.rows(), sorted.columns.clone());
        let mut arrays = sorted.arrays(&columns.iter().map(|column| column.id).collect_vec())?;
        let operands = arrays.split_off(arrays.len() - operands.len());
        let runs = runs_of(&arrays.split_off(arrays.len() - partition.len()), rows)?;
        columns.truncate(arrays.len());
        columns.extend_from_slice(then.added());
        let (picks, added): (Option<UInt64Array>, Vec<ArrayRef>) = match then {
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
            Sequence::Total(_, measure) => (None, vec![sum::running(&operands[0], &runs, measure.span)?]),
            Sequence::Collect { ordered, total, .. } => {
                let runs = if total { vec![Range { start: 0, end: rows }] } else { runs };
                let bags = self.engine.bags.pack(&operands, runs.iter().cloned().map(Some), ordered)?;
                (Some(runs.iter().map(|run| (!run.is_empty()).then_some(run.start as u64)).collect()), vec![bags])
            }
        };
        let (arrays, rows) =
            if let Some(picks) = picks { (take_arrays(&arrays, &picks, None)?, picks.len()) } else { (arrays, rows) };
        let whole = batch(&schema(&columns), [arrays, added].concat(), rows)?;
        let batches = (0..rows).step_by(BATCH_ROWS).map(|start| whole.slice(start, BATCH_ROWS.min(rows - start)));
        Stored { columns, batches: batches.collect() }.flow(self.threads)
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
