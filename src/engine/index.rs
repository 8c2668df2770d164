//! Finds stored rows by their keys: for joins, for `member`, and for the look-ups of traces.

use std::sync::{Arc, OnceLock};

use arrow::array::UInt32Array;
use arrow::buffer::ScalarBuffer;
use datafusion_common::Result;
use itertools::Itertools;

use super::batch::Batch;
use super::cells::ABSENT;
use super::execute::Run;
use super::keys::KeySet;
use super::stored::Stored;
use crate::optimize::{Formula, KeyColumns};

pub struct Index {
    pub set: KeySet,
    /// The key of each row.
    pub keys: Batch,
    lists: OnceLock<Lists>,
}

/// The rows of each key in turn, ascending.
pub struct Lists {
    rows: ScalarBuffer<u32>,
    /// Where each key's rows start, and then the end. It is empty if every key has one row.
    starts: Vec<u32>,
}

impl Index {
    pub fn is_unique(&self) -> bool {
        self.set.count() == self.keys.rows
    }

    pub fn bytes(&self) -> usize {
        self.set.bytes() + self.lists.get().map_or(0, |lists| 4 * (lists.rows.len() + lists.starts.len()))
    }

    pub fn lists(&self) -> &Lists {
        self.lists.get_or_init(|| {
            let (numbers, mut rows) = (self.set.numbers(&self.keys), vec![0; self.keys.rows]);
            if self.is_unique() {
                numbers.iter().zip(0..).for_each(|(number, row)| rows[*number as usize] = row);
                return Lists { rows: rows.into(), starts: Vec::new() };
            }
            let mut starts = vec![0; self.set.count() + 1];
            numbers.iter().for_each(|number| starts[*number as usize] += 1);
            starts.iter_mut().fold(0, |end, count| {
                *count += end;
                *count
            });
            // Each key's end counts down to its start.
            for (row, number) in numbers.iter().enumerate().rev() {
                starts[*number as usize] -= 1;
                rows[starts[*number as usize] as usize] = row as u32;
            }
            Lists { rows: rows.into(), starts }
        })
    }
}

impl Lists {
    /// The rows of each of these keys in turn.
    pub fn of_all(&self, numbers: &[u32]) -> UInt32Array {
        match *numbers {
            [number] if !self.starts.is_empty() => {
                UInt32Array::new(self.rows.slice(self.starts[number as usize] as usize, self.of(number).len()), None)
            }
            _ => numbers.iter().map(|number| self.of(*number)).collect_vec().concat().into(),
        }
    }

    /// The rows of the key with this number.
    #[inline]
    pub fn of(&self, number: u32) -> &[u32] {
        match (number as usize, self.starts.is_empty()) {
            _ if number == ABSENT => &[],
            (key, true) => &self.rows[key..=key],
            (key, false) => &self.rows[self.starts[key] as usize..self.starts[key + 1] as usize],
        }
    }
}

impl Run<'_> {
    /// `keys` are formulas of the stored columns.
    pub fn index(&mut self, stored: &Arc<Stored>, keys: &[Formula]) -> Result<Arc<Index>> {
        stored.index(keys, || {
            if stored.rows >= ABSENT as usize {
                return datafusion_common::resources_err!("a bag that is searched has over {ABSENT} rows");
            }
            let keys = match keys.iter().map(Formula::as_column).collect::<Option<Vec<_>>>() {
                Some(columns) => stored.whole(columns)?,
                None => {
                    let keys = self.evaluate(stored.flow().steady(true), keys)?;
                    self.collect(keys)?.all()?
                }
            };
            Ok(Index { set: KeySet::new(&keys), keys, lists: OnceLock::new() })
        })
    }

    /// The index on some columns of a stage.
    pub fn set(&mut self, keys: &KeyColumns) -> Result<Arc<Index>> {
        let stored = self.stage(keys.stage)?;
        let column = |id: &_| Formula::from(&stored.columns[super::batch::place(&stored.columns, *id)]);
        self.index(&stored, &keys.columns.iter().map(column).collect_vec())
    }
}
