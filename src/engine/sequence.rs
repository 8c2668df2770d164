//! Sorting, and the work on sorted rows: `take`, numbering, and collecting bags.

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
        let element = if let Sequence::Collect { element, .. } = &then { element.clone() } else { Vec::new() };
        let order = partition.iter().map(|key| (key.clone(), false)).chain(order).collect();
        let sorted = self.sort(input, order, None, &with(wanted, partition.iter().chain(&element)))?;
        let named =
            partition.iter().chain(&element).map(|formula| (Column::fresh(formula.ty().clone()), formula.clone()));
        let sorted = self.project(sorted, wanted, named.collect())?;
        let sorted = self.collect(sorted)?;

        let (rows, mut columns) = (sorted.rows(), sorted.columns.clone());
        let mut arrays = sorted.arrays(&columns.iter().map(|column| column.id).collect_vec())?;
        let elements = arrays.split_off(arrays.len() - element.len());
        let runs = runs(&arrays.split_off(arrays.len() - partition.len()), rows)?;
        columns.truncate(arrays.len());
        let (picks, added): (UInt64Array, Option<(Column, ArrayRef)>) = match then {
            Sequence::Take(_) => {
                (runs.into_iter().flat_map(|run| run.take(limit.unwrap_or(0))).map(|row| row as u64).collect(), None)
            }
            Sequence::Number(number) => {
                ((0..rows as u64).collect(), Some((number, Arc::new(Int64Array::from_iter_values(1..=rows as i64)))))
            }
            Sequence::Collect { bag, ordered, total, .. } => {
                let runs = if total { vec![Range { start: 0, end: rows }] } else { runs };
                let bags = self.engine.bags.pack(&elements, runs.iter().cloned().map(Some), ordered)?;
                (runs.iter().map(|run| (!run.is_empty()).then_some(run.start as u64)).collect(), Some((bag, bags)))
            }
        };
        let (added_column, added_array) = added.unzip();
        columns.extend(added_column);
        let whole = batch(
            &schema(&columns),
            take_arrays(&arrays, &picks, None)?.into_iter().chain(added_array).collect(),
            picks.len(),
        )?;
        let batches =
            (0..picks.len()).step_by(BATCH_ROWS).map(|start| whole.slice(start, BATCH_ROWS.min(picks.len() - start)));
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
fn runs(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    Ok(if keys.is_empty() {
        std::iter::once(0..rows).filter(|all| !all.is_empty()).collect()
    } else {
        partition(keys)?.ranges()
    })
}
