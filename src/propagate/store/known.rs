//! The rows that each captured table has, as far as the hub has been told. A `TRUNCATE` or a new snapshot needs them to
//! say which rows are gone.
//!
//! They are seldom read, so a change only appends: a row that comes is a line of JSON, and one that goes is the hash of
//! its line. Now and then the two are cancelled against each other.

use twox_hash::XxHash3_128;

use super::Store;
use crate::propagate::error::{Error, Result};

/// Rows are cancelled once a quarter of them are gone, but no sooner and no later than this.
const GONE: [i64; 2] = [20_000, 1_000_000];
const BLOCK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Known {
    lines: String,
    count: i64,
    gone: Vec<u8>,
}

/// How many rows with each hash are gone.
struct Gone(foldhash::HashMap<[u8; 16], u32>);

fn hash(row: &str) -> [u8; 16] {
    XxHash3_128::oneshot(row.as_bytes()).to_le_bytes()
}

impl Known {
    pub fn add(&mut self, row: &str) {
        self.lines.extend([row, "\n"]);
        self.count += 1;
    }

    pub fn remove(&mut self, row: &str) {
        self.gone.extend(hash(row));
    }

    pub fn append(&mut self, later: &Self) {
        self.lines.push_str(&later.lines);
        self.count += later.count;
        self.gone.extend(&later.gone);
    }
}

impl Gone {
    fn cancels(&mut self, row: &str) -> bool {
        self.0.get_mut(&hash(row)).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}

impl Store {
    /// Gives `each` the present rows of a captured table, as JSON.
    pub fn known_rows<E: From<Error>>(
        &self,
        endpoint: &str,
        mut each: impl FnMut(&str) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut gone = self.gone(endpoint)?;
        for (id,) in self.blocks(endpoint)? {
            self.block(id)?.lines().filter(|row| !gone.cancels(row)).try_for_each(&mut each)?;
        }
        Ok(())
    }

    pub(in crate::propagate) fn note_known(&self, endpoint: &str, known: &Known) -> Result<()> {
        self.add_block(endpoint, &known.lines)?;
        if !known.gone.is_empty() {
            self.execute("insert into known values (null, ?, true, ?)", (endpoint, &known.gone))?;
        }
        let sql = "insert into known_counts values (?1, ?2, ?3)
            on conflict do update set lines = lines + ?2, gone = gone + ?3 returning lines, gone";
        let (lines, gone): (i64, i64) =
            self.one(sql, (endpoint, known.count, known.gone.len() as i64 / 16))?.unwrap_or_default();
        if gone >= (lines / 4).clamp(GONE[0], GONE[1]) { self.cancel(endpoint) } else { Ok(()) }
    }

    fn cancel(&self, endpoint: &str) -> Result<()> {
        let (mut gone, mut kept, mut count) = (self.gone(endpoint)?, String::new(), 0);
        for (id,) in self.blocks(endpoint)? {
            let (block, start) = (self.block(id)?, kept.len());
            for row in block.lines().filter(|row| !gone.cancels(row)) {
                kept.extend([row, "\n"]);
                count += 1;
            }
            if kept.len() - start == block.len() && block.len() >= BLOCK_BYTES {
                kept.truncate(start);
                continue;
            }
            self.execute("delete from known where id = ?", [id])?;
            if kept.len() >= BLOCK_BYTES {
                self.add_block(endpoint, &std::mem::take(&mut kept))?;
            }
        }
        self.add_block(endpoint, &kept)?;
        self.execute("delete from known where endpoint = ? and is_gone = true", [endpoint])?;
        self.execute("update known_counts set lines = ?, gone = 0 where endpoint = ?", (count, endpoint)).map(drop)
    }

    fn add_block(&self, endpoint: &str, lines: &str) -> Result<()> {
        if !lines.is_empty() {
            self.execute("insert into known values (null, ?, false, ?)", (endpoint, lines))?;
        }
        Ok(())
    }

    fn blocks(&self, endpoint: &str) -> Result<Vec<(i64,)>> {
        self.all("select id from known where endpoint = ? and is_gone = false", [endpoint])
    }

    fn block(&self, id: i64) -> Result<String> {
        Ok(self.one("select rows from known where id = ?", [id])?.map(|(lines,)| lines).unwrap_or_default())
    }

    fn gone(&self, endpoint: &str) -> Result<Gone> {
        let mut counts = foldhash::HashMap::default();
        for (hashes,) in
            self.all::<(Vec<u8>,)>("select rows from known where endpoint = ? and is_gone = true", [endpoint])?
        {
            hashes.as_chunks().0.iter().for_each(|hash| *counts.entry(*hash).or_default() += 1);
        }
        Ok(Gone(counts))
    }
}
