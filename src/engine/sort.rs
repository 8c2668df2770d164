//! Sorting, and the first rows in an order.

use std::sync::{Arc, Mutex};

use arrow::array::UInt32Array;
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, lexsort_to_indices};
use datafusion_common::Result;
use datafusion_physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion_physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_physical_plan::limit::GlobalLimitExec;
use datafusion_physical_plan::sorts::sort::SortExec;
use itertools::Itertools;

use super::batch::{Batch, place};
use super::execute::{Run, Wanted};
use super::external::column;
use super::flow::{Flow, ROWS_PER_THREAD};
use super::prefix::Prefixes;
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
        Ok(rows.take(&lexsort_to_indices(&self.columns(&rows), Some(limit))?)?.compact())
    }

    fn columns(&self, rows: &Batch) -> Vec<SortColumn> {
        self.0
            .iter()
            .map(|(place, options)| SortColumn { values: rows.arrays[*place].clone(), options: Some(*options) })
            .collect()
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
            Some(limit @ ..=BATCH_ROWS) => self.best(input, &keys, limit)?.into_flow(),
            _ => match self.collect(input)? {
                rows if self.is_too_large(&rows) && !keys.0.is_empty() => {
                    self.sort_apart(rows, &keys, limit)?.into_flow()
                }
                rows => self.sort_in_memory(rows, &keys, limit.unwrap_or(usize::MAX))?,
            },
        };
        Ok(sorted.steady(true).only(|column| wanted.contains(&column.id)))
    }

    /// Sorts numbers that hold the leading keys, and compares the other keys only where those tie.
    fn sort_in_memory(&self, stored: Stored, keys: &Keys, limit: usize) -> Result<Flow> {
        let (rows, columns) = (stored.all()?, stored.columns.clone());
        drop(stored);
        let mut prefixes = Prefixes::new(rows.rows);
        let packed =
            keys.0.iter().take_while(|(place, options)| prefixes.add(&rows.arrays[*place], options.descending)).count();
        let rest = LexicographicalComparator::try_new(&keys.columns(&rows)[packed..])?;
        let threads = self.threads.min(rows.rows / ROWS_PER_THREAD).max(1);
        let ranges = ranges(&mut prefixes.rows, threads).into_iter().map(Mutex::new).collect_vec();
        self.engine.threads.share(
            threads,
            ranges.len(),
            || Ok(()),
            |(), range| {
                let mut range = ranges[range].lock().expect("no holder panics");
                range.sort_unstable();
                for tie in
                    range.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|tie| tie.len() > 1 && packed < keys.0.len())
                {
                    super::check_cancelled(&self.engine.control)?;
                    tie.sort_unstable_by(|a, b| rest.compare(*a as u32 as usize, *b as u32 as usize));
                }
                Ok(())
            },
        )?;
        drop(ranges);
        let order = UInt32Array::from_iter_values(prefixes.rows.iter().take(limit).map(|prefix| *prefix as u32));
        Ok(Flow::picked(columns, rows, order))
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

    fn sort_apart(&self, rows: Stored, keys: &Keys, limit: Option<usize>) -> Result<Stored> {
        let columns = rows.columns.clone();
        self.apart(vec![rows], columns, |input| {
            let ordering =
                keys.0.iter().map(|(place, options)| PhysicalSortExpr::new(column(&input.schema(), *place), *options));
            let ordering = LexOrdering::new(ordering).expect("there are keys");
            // Several sorts would leave no memory for the merge of their results.
            let sorted = SortExec::new(ordering, Arc::new(CoalescePartitionsExec::new(input)));
            Ok(Arc::new(GlobalLimitExec::new(Arc::new(sorted), 0, limit)))
        })
    }
}

/// Splits prefixes into about `count` ranges that can be sorted apart. Equal prefixes stay together.
fn ranges(prefixes: &mut [u128], count: usize) -> Vec<&mut [u128]> {
    const SAMPLE: usize = 255;
    if count <= 1 || prefixes.len() < SAMPLE {
        return vec![prefixes];
    }
    let sample =
        prefixes.iter().step_by(prefixes.len() / SAMPLE).map(|prefix| prefix >> 32).sorted_unstable().collect_vec();
    let middle = sample[sample.len() * (count / 2) / count];
    let mut split = 0;
    for index in 0..prefixes.len() {
        prefixes.swap(index, split);
        split += usize::from(prefixes[split] >> 32 < middle);
    }
    let (low, high) = prefixes.split_at_mut(split);
    [(low, count / 2), (high, count - count / 2)].into_iter().flat_map(|(part, count)| ranges(part, count)).collect()
}
