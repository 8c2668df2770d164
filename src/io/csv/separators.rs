//! Finds where cells and records end, 64 bytes at a time, for as long as each quote is around a whole cell.

use wide::u8x16;

use super::scan::{Dialect, MOST_COLUMNS};

const BLOCK: usize = 64;

/// Where the cells of some text start. A CRLF ends two records, of which the second is blank.
pub struct Separators {
    /// The offset of each cell, and of the one that would follow. A cell ends a byte before the next starts.
    pub starts: Vec<u32>,
    /// The index in `starts` of each record's first cell, and of the one that would follow.
    pub records: Vec<u32>,
}

impl Separators {
    pub fn new(bytes: usize) -> Self {
        let mut starts = Vec::with_capacity(bytes / 6);
        starts.push(0);
        Self { starts, records: vec![0] }
    }

    /// The offset of the first record that has not been found.
    pub fn end(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    pub fn end_record(&mut self) {
        self.records.push(self.starts.len() as u32 - 1);
    }

    /// Forgets any cells after the last whole record.
    pub fn drop_unfinished(&mut self) {
        self.starts.truncate(self.records[self.records.len() - 1] as usize + 1);
    }

    /// Adds the records up to one that needs the careful scanner, or has no line end.
    pub fn scan(&mut self, bytes: &[u8], dialect: Dialect) {
        let mut offset = self.end();
        let (blocks, rest) = bytes[offset..].as_chunks();
        let mut last = [0; BLOCK];
        last[..rest.len()].copy_from_slice(rest);
        // What one block tells the next: all ones within quotes, and a bit for whether its last byte was of each kind.
        let (mut was_quoted, mut was_edge, mut was_closing) = (0u64, 1, 0);
        for (block, present) in blocks.iter().map(|block| (block, u64::MAX)).chain([(&last, (1 << rest.len()) - 1)]) {
            let lanes = Lanes::of(block);
            let mut ends = lanes.mask(|lane| lane.simd_eq(u8x16::splat(b'\n')) | lane.simd_eq(u8x16::splat(b'\r')));
            let mut separators = ends | lanes.equal(dialect.delimiter) & present;
            let (quotes, mut irregular) = (dialect.quote.map_or(0, |quote| lanes.equal(quote)), 0);
            let edges = separators | quotes;
            if quotes | was_quoted | was_closing != 0 {
                let quoted = prefix_xor(quotes) ^ was_quoted;
                let (opening, closing) = (quotes & quoted, quotes & !quoted);
                // A doubled quote closes the cell and opens it again.
                irregular = opening & !(edges << 1 | was_edge) | (closing << 1 | was_closing) & !edges;
                separators &= !quoted & irregular.wrapping_sub(1) & !irregular;
                ends &= separators;
                (was_quoted, was_closing) = (((quoted as i64) >> 63) as u64, closing >> 63);
            }
            was_edge = edges >> 63;
            self.add(offset as u32, separators, ends);
            if irregular != 0 || self.starts.len() - self.records[self.records.len() - 1] as usize > MOST_COLUMNS {
                break;
            }
            offset += BLOCK;
        }
        self.drop_unfinished();
    }

    #[inline(always)]
    fn add(&mut self, offset: u32, mut separators: u64, mut ends: u64) {
        let (before, count) = (self.starts.len(), separators.count_ones() as usize);
        while ends != 0 {
            self.records.push(before as u32 + (separators & (ends - 1) & !ends).count_ones());
            ends &= ends - 1;
        }
        // Writing a few too many is quicker than a branch for each.
        while separators != 0 {
            self.starts.extend_from_slice(&std::array::from_fn::<_, 6, _>(|_| {
                let start = offset + 1 + separators.trailing_zeros();
                separators &= separators.wrapping_sub(1);
                start
            }));
        }
        self.starts.truncate(before + count);
    }
}

struct Lanes([u8x16; 4]);

impl Lanes {
    #[inline(always)]
    fn of(block: &[u8; BLOCK]) -> Self {
        Self(std::array::from_fn(|lane| u8x16::from_array(block.as_chunks().0[lane])))
    }

    /// A bit for each byte that passes the test.
    #[inline(always)]
    fn mask(&self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        self.0.iter().rev().fold(0, |mask, lane| mask << 16 | u64::from(test(*lane).to_bitmask()))
    }

    #[inline(always)]
    fn equal(&self, byte: u8) -> u64 {
        self.mask(|lane| lane.simd_eq(u8x16::splat(byte)))
    }
}

/// Sets each bit that has an odd number of set bits at or below it.
#[inline(always)]
fn prefix_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(bits, |bits, shift| bits ^ bits << shift)
}
