//! Sorting, and the first rows in an order.

use std::sync::Arc;

use datafusion::arrow::compute::{SortColumn, SortOptions, lexsort_to_indices};
use datafusion::error::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use itertools::Itertools;

use super::batch::{Batch, place};
use super::execute::{Run, Wanted};
use super::external::column;
use super::flow::Flow;
use super::stored::Stored;
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Order};

/// The place of each key, and its direction.
struct Keys(Vec<(usize, SortOptions)>);

impl Keys {
    /// The first rows of some batches, in order.
    fn first(&self, batches: &[Batch], limit: usize) -> Result<Batch> {
        let rows = Batch::concat(batches)?;
        if self.0.is_empty() || rows.rows == 1 {
            return Ok(rows.slice(0..limit.min(rows.rows)));
        }
        let key =
            |(place, options): &(usize, _)| SortColumn { values: rows.arrays[*place].clone(), options: Some(*options) };
        Ok(rows.take(&lexsort_to_indices(&self.0.iter().map(key).collect_vec(), Some(limit))?)?.compact())
    }
}

impl Run<'_> {
    /// The wanted columns of the first `limit` rows, in order.
    pub fn sort(&mut self, input: Flow, order: Order, limit: Option<usize>, wanted: &Wanted) -> Result<Flow> {
        let order = order.into_iter().filter(|(key, _)| key.as_constant().is_none()).unique_by(|(key, _)| key.clone());
        let (mut needed, mut computed, mut keys) = (wanted.clone(), Vec::new(), Vec::new());
        for (key, descending) in order {
            // A key that is a column already is sorted where it is.
            let id = key.as_column().unwrap_or_else(|| {
                computed.push((Column::fresh(key.ty().clone()), key));
                computed[computed.len() - 1].0.id
            });
            needed.insert(id);
            keys.push((id, SortOptions { descending, nulls_first: false }));
        }
        let input = self.project(input, &needed, computed)?;
        let keys = Keys(keys.into_iter().map(|(id, options)| (place(&input.columns, id), options)).collect());
        let sorted = match limit {
            Some(limit @ ..=BATCH_ROWS) => self.best(input, &keys, limit)?,
            _ => {
                let rows = self.collect(input)?;
                if rows.rows <= BATCH_ROWS || keys.0.is_empty() {
                    Stored::of(rows.columns.clone(), keys.first(&[rows.all()?], limit.unwrap_or(rows.rows))?)
                } else {
                    self.sort_apart(rows.into_flow(), &keys, limit)?
                }
            }
        };
        Ok(sorted.into_flow().steady(true).only(|column| wanted.contains(&column.id)))
    }

    /// Each thread holds only its best rows so far.
    fn best(&self, input: Flow, keys: &Keys, limit: usize) -> Result<Stored> {
        let keep = |best: &mut Vec<Batch>, _, batch| {
            best.push(batch);
            if best.iter().map(|batch| batch.rows).sum::<usize>() >= BATCH_ROWS.max(4 * limit) {
                *best = vec![keys.first(best, limit)?];
            }
            Ok(())
        };
        Ok(match &self.drain(&input, || Ok(Vec::new()), keep)?.concat()[..] {
            [] => Stored::none(input.columns),
            best => Stored::of(input.columns, keys.first(best, limit)?),
        })
    }

    fn sort_apart(&self, input: Flow, keys: &Keys, limit: Option<usize>) -> Result<Stored> {
        let (columns, input) = (input.columns.clone(), self.plan(input)?);
        let ordering =
            keys.0.iter().map(|(place, options)| PhysicalSortExpr::new(column(&input.schema(), *place), *options));
        let ordering = LexOrdering::new(ordering).expect("there are keys");
        let sorted = SortExec::new(ordering.clone(), input).with_preserve_partitioning(true);
        self.execute(Arc::new(SortPreservingMergeExec::new(ordering, Arc::new(sorted)).with_fetch(limit)), columns)
    }
}
