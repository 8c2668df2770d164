//! Numbers the groups of a grouping. While one int tells them apart, that int finds each without hashing.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{max, min};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::Result;

use super::batch::Batch;
use super::cells::{KeyTable, are_same};

#[derive(Default)]
pub struct Groups {
    /// The key of each group, in order.
    pub keys: Vec<Batch>,
    pub count: usize,
    key_bytes: usize,
    table: KeyTable,
    /// Until the table takes over: for each int from `low` on, its group counted from 1, or 0.
    slots: Vec<u32>,
    low: i64,
    is_hashed: bool,
}

impl Groups {
    pub fn is_hashed(&self) -> bool {
        self.is_hashed
    }

    pub fn bytes(&self) -> usize {
        self.key_bytes + self.table.bytes() + 4 * self.slots.len()
    }

    /// The group of each row. Without columns there is one group.
    pub fn assign(&mut self, keys: &Batch, groups: &mut Vec<usize>) -> Result<()> {
        groups.clear();
        if keys.arrays.is_empty() {
            self.count = 1;
            groups.resize(keys.rows, 0);
            return Ok(());
        }

        let mut firsts = Vec::new();
        if self.is_hashed || self.assign_by_int(&keys.arrays, groups, &mut firsts).is_none() {
            if !std::mem::replace(&mut self.is_hashed, true) {
                (self.slots, self.table) = Default::default();
                self.keys.iter().for_each(|known| self.table.insert(&known.arrays, drop));
                groups.clear();
                firsts.clear();
            }
            self.table.insert(&keys.arrays, |group| {
                if group as usize == self.count + firsts.len() {
                    firsts.push(groups.len() as u32);
                }
                groups.push(group as usize);
            });
        }
        if !firsts.is_empty() {
            self.count += firsts.len();
            let new = if firsts.len() == keys.rows { keys.clone() } else { keys.take(&UInt32Array::from(firsts))? };
            self.keys.push(new.compact());
            self.key_bytes += self.keys[self.keys.len() - 1].bytes();
        }
        Ok(())
    }

    /// Fails if there is no int, if it is null or spread too far, or if two keys share it.
    fn assign_by_int(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>, firsts: &mut Vec<u32>) -> Option<()> {
        let ints = keys.iter().find(|key| *key.data_type() == DataType::Int64).filter(|key| key.null_count() == 0)?;
        let ints = ints.as_primitive::<Int64Type>();
        self.cover(min(ints)?, max(ints)?, ints.len())?;
        let (slots, low, mut count) = (&mut self.slots[..], self.low, self.count as u32);
        // Whether a group is new is hard to predict, so nothing here branches on it.
        firsts.resize(ints.len() + 1, 0);
        groups.extend(ints.values().iter().zip(0..).map(|(int, row)| {
            let slot = &mut slots[int.wrapping_sub(low) as usize];
            firsts[count as usize - self.count] = row;
            count += u32::from(*slot == 0);
            *slot = std::hint::select_unpredictable(*slot == 0, count, *slot);
            *slot as usize - 1
        }));
        firsts.truncate(count as usize - self.count);
        if let width @ 2.. = keys.len() {
            let (cells, known) = (self.table.cells.learn(keys), &mut self.table.keys);
            firsts.iter().for_each(|row| known.extend(&cells[*row as usize * width..][..width]));
            let mut rows = cells.chunks_exact(width).zip(&*groups);
            return rows.all(|(key, group)| are_same(key, &known[group * width..][..width])).then_some(());
        }
        Some(())
    }

    /// Makes room in the slots for these ints, unless that would take much more than hashing does.
    fn cover(&mut self, low: i64, high: i64, rows: usize) -> Option<()> {
        let most = (16 * (self.count + rows)).max(512 * rows) as u64;
        if self.slots.is_empty() {
            self.low = low;
        }
        let (below, length) = (if low < self.low { self.low.abs_diff(low) } else { 0 }, self.slots.len() as u64);
        let needed = length.max(if high < self.low { 0 } else { high.abs_diff(self.low).checked_add(1)? });
        below.checked_add(needed).filter(|all| *all <= most.max(length))?;
        if below > 0 {
            // Room to spare keeps descending ints from moving the slots each time.
            let added = below + length / 4;
            self.low = self.low.checked_sub_unsigned(added)?;
            self.slots.splice(..0, std::iter::repeat_n(0, added as usize));
        }
        self.slots.resize(self.slots.len() + (needed - length) as usize, 0);
        Some(())
    }
}
