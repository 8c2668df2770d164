//! The conditions of a scan. Each reads its columns only in the rows that are left, and those that drop the most
//! rows for their cost go first.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::buffer::BooleanBuffer;
use datafusion_common::Result;
use itertools::Itertools;

use super::batch::{Batch, place};
use super::chunk::Selection;
use super::evaluate::Evaluator;
use super::execute::Run;
use super::scan::Part;
use crate::optimize::{Column, Formula};

/// Conditions on the same columns.
pub struct Sieve {
    /// The places of those among the scan's columns.
    places: Vec<usize>,
    conditions: Vec<Formula>,
    can_fail: bool,
    evaluator: Evaluator,
    dropped: AtomicU64,
    nanoseconds: AtomicU64,
}

/// What a sieve has learnt of one part.
#[derive(Default)]
pub struct Memo {
    is_tried: bool,
    verdicts: Option<Verdicts>,
}

/// Which entries of a dictionary pass, and whether null does.
struct Verdicts {
    entries: Vec<bool>,
    any: bool,
    null: bool,
}

impl Run<'_> {
    /// Each condition is specialised. Those that can fail stay last, in their order.
    pub fn sieves(&mut self, columns: &[Column], conditions: Vec<Formula>) -> Result<Vec<Sieve>> {
        let places = |condition: &Formula| {
            condition.columns().into_iter().map(|id| place(columns, id)).sorted().dedup().collect_vec()
        };
        let (fallible, safe): (Vec<_>, Vec<_>) = conditions.into_iter().partition(Formula::can_fail);
        let safe =
            safe.into_iter().sorted_by_key(|condition| (places(condition).len(), places(condition))).collect_vec();
        let groups = safe.chunk_by(|a, b| places(a) == places(b)).chain(fallible.chunks(1));
        let sieve = |conditions: &[Formula]| {
            let (places, (dropped, nanoseconds)) = (places(&conditions[0]), Default::default());
            let evaluator =
                self.evaluator(&places.iter().map(|place| columns[*place].clone()).collect_vec(), conditions)?;
            Ok(Sieve {
                places,
                can_fail: conditions[0].can_fail(),
                conditions: conditions.into(),
                evaluator,
                dropped,
                nanoseconds,
            })
        };
        groups.map(sieve).collect()
    }
}

/// The order in which to apply them next. One that has not been tried gets its turn.
pub fn order(sieves: &[Sieve]) -> Vec<usize> {
    let cost = |sieve: &Sieve| (sieve.nanoseconds.load(Relaxed) << 8) / (sieve.dropped.load(Relaxed) + 1);
    let costs = sieves.iter().map(|sieve| if sieve.can_fail { u64::MAX } else { cost(sieve) }).collect_vec();
    (0..sieves.len()).sorted_by_key(|sieve| costs[*sieve]).collect()
}

impl Sieve {
    /// The rows that pass, if any does.
    pub fn apply(&self, part: &Part, rows: Selection, memo: &mut Memo) -> Result<Option<Selection>> {
        let (started, before) = (Instant::now(), rows.len());
        let passing = match self.by_dictionary(part, &rows, memo)? {
            Some(passing) => passing,
            None => self.evaluator.passing(&self.conditions, &part.fetch(&self.places, &rows)?)?,
        };
        let rows = rows.keep(&passing);
        self.dropped.fetch_add((before - rows.as_ref().map_or(0, Selection::len)) as u64, Relaxed);
        self.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        Ok(rows)
    }

    /// Tests each entry of a column's dictionary once, where that is less than testing the rows.
    fn by_dictionary(&self, part: &Part, rows: &Selection, memo: &mut Memo) -> Result<Option<BooleanBuffer>> {
        let Some(chunk) = self.places.iter().exactly_one().ok().and_then(|place| part.chunk(*place)) else {
            return Ok(None);
        };
        let Some(dictionary) = chunk.dictionary(rows)? else { return Ok(None) };
        let is_first = !std::mem::replace(&mut memo.is_tried, true);
        if is_first && dictionary.len() <= part.rows_like(rows) {
            // An entry that fails may be in no row that is left.
            memo.verdicts = self.verdicts(dictionary).ok();
        }
        let Some(Verdicts { entries, any, null }) = &memo.verdicts else { return Ok(None) };
        if !any && !null {
            return Ok(Some(BooleanBuffer::new_unset(rows.len())));
        }
        let codes = chunk.codes(rows)?;
        let values = &codes.values()[..];
        let passing = BooleanBuffer::collect_bool(values.len(), |row| entries[values[row] as usize]);
        Ok(Some(match codes.nulls() {
            Some(valid) if *null => &passing | &!valid.inner(),
            Some(valid) => &passing & valid.inner(),
            None => passing,
        }))
    }

    fn verdicts(&self, dictionary: &ArrayRef) -> Result<Verdicts> {
        let test = |array: ArrayRef| {
            self.evaluator.passing(&self.conditions, &Batch { rows: array.len(), arrays: vec![array] })
        };
        let (passing, mut entries) = (test(dictionary.clone())?, vec![false; dictionary.len() + 1]);
        passing.set_indices().for_each(|entry| entries[entry] = true);
        let null = test(new_null_array(dictionary.data_type(), 1))?.value(0);
        Ok(Verdicts { entries, any: passing.count_set_bits() > 0, null })
    }
}
