//! The work on sorted rows: `take`, windows, and collecting bags.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, UInt64Array};
use datafusion::arrow::compute::{partition, take_arrays};
use datafusion::error::Result;

use super::batch::Batch;
use super::execute::{Run, Wanted, with};
use super::flow::Flow;
use super::stored::Stored;
use super::sum;
use super::vector::value_at;

use crate::optimize::{Column, Formula, Order, Sequence, Shape};
use crate::value::Value;

impl Run<'_> {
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

        let (rows, mut columns) = (sorted.rows, sorted.columns.clone());
        let mut arrays = sorted.all()?.arrays;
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
        Ok(Stored::of(columns, Batch { arrays, rows }.beside(added)).into_flow())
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
