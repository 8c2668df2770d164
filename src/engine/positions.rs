//! Counts the distinct positions of a pool.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion_common::Result;
use itertools::Itertools;

use super::stored::Stored;

impl Stored {
    /// How many distinct ints its one column has, and the least of them, ascending.
    pub fn positions(&self, limit: usize) -> Result<(usize, Vec<i64>)> {
        let pieces = || self.batches().map_ok(|batch| batch.arrays[0].as_primitive::<Int64Type>().values().clone());
        let (mut low, mut high, mut ascends) = (i64::MAX, i64::MIN, true);
        for piece in pieces().filter_ok(|piece| !piece.is_empty()) {
            let piece = piece?;
            let is_sorted = piece.iter().zip(&piece[1..]).fold(true, |sorted, (a, b)| sorted & (a < b));
            ascends &= is_sorted && piece[0] > high;
            let ends = [piece[0], piece[piece.len() - 1]];
            for position in if is_sorted { &ends[..] } else { &piece[..] } {
                (low, high) = (low.min(*position), high.max(*position));
            }
        }
        let all = || pieces().map_ok(|piece| (0..piece.len()).map(move |index| piece[index])).flatten_ok();
        if ascends {
            return Ok((self.rows, all().take(limit).try_collect()?));
        }
        if high.abs_diff(low) / 512 > self.rows as u64 {
            let mut positions: Vec<_> = all().try_collect()?;
            positions.sort_unstable();
            positions.dedup();
            return Ok((positions.len(), positions.into_iter().take(limit).collect()));
        }
        let mut words = vec![0u64; high.abs_diff(low) as usize / 64 + 1];
        for piece in pieces() {
            piece?
                .iter()
                .map(|position| position.abs_diff(low) as usize)
                .for_each(|bit| words[bit / 64] |= 1 << (bit % 64));
        }
        let bits = arrow::buffer::BooleanBuffer::new(words.into(), 0, high.abs_diff(low) as usize + 1);
        Ok((bits.count_set_bits(), bits.set_indices().take(limit).map(|bit| low + bit as i64).collect()))
    }
}
