//! Splits rows by the hash of their keys, so that each part can be joined or grouped by itself.

use arrow::array::ArrayRef;
use datafusion_common::Result;
use datafusion_common::hash_utils::{RandomState, create_hashes};

use super::batch::Batch;
use super::memory::Memory;
use super::stored::{Collector, Stored, Waiting};
use crate::optimize::Column;

pub struct Scatter(Vec<Collector>);

/// One thread's rows that are still too few to hand to each part.
#[derive(Default)]
pub struct Rests(Vec<Waiting>);

impl Scatter {
    pub fn new(columns: &[Column], parts: usize, memory: &Memory) -> Self {
        Self((0..parts).map(|_| Collector::new(columns.to_vec(), memory)).collect())
    }

    pub fn add(&self, rests: &mut Rests, keys: &[ArrayRef], batch: &Batch) -> Result<()> {
        let (mut hashes, mut picks) = (vec![0; batch.rows], vec![Vec::new(); self.0.len()]);
        create_hashes(keys, &RandomState::with_seed(0), &mut hashes)?;
        hashes
            .iter()
            .zip(0..)
            .for_each(|(hash, row)| picks[(((hash >> 32) * self.0.len() as u64) >> 32) as usize].push(row));
        rests.0.resize_with(self.0.len(), Waiting::default);
        itertools::izip!(&self.0, &mut rests.0, picks)
            .try_for_each(|(part, rest, picks)| part.add(rest, 0, batch.take(&picks.into())?.compact()))
    }

    pub fn finish(self, rests: impl IntoIterator<Item = Rests>) -> Result<Vec<Stored>> {
        for mut rests in rests {
            self.0.iter().zip(&mut rests.0).try_for_each(|(part, rest)| part.flush(rest))?;
        }
        Ok(self.0.into_iter().map(|part| part.finish(false)).collect())
    }
}
