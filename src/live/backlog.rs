//! An index whose changes may wait until something reads it. A large batch with random keys would rewrite a page of the store for
//! each of its rows, and many batches together rewrite each page once.

use itertools::Itertools;

use super::Result;
use super::delta::Diff;
use super::row::{self, Row};
use super::space::Space;
use crate::value::Type;

/// A batch of so many changes waits, until so many do.
const FEWEST: usize = 1000;
const MOST: i64 = 250_000;

#[derive(Clone, Copy)]
pub struct Backlogged<'s>(pub Space<'s>);

impl<'s> Backlogged<'s> {
    /// A few changes wait too while others do, since they may undo those.
    pub fn add(self, delta: &[Diff]) -> Result<()> {
        let (Space { store, number }, mut block) = (self.0, Row::new());
        if delta.is_empty() {
            return Ok(());
        }
        let sql = "select coalesce(max(total), 0) from live_backlog where space = ?";
        let waiting: i64 = store.prepare_cached(sql)?.query_row([number], |row| row.get(0))?;
        if waiting == 0 && delta.len() < FEWEST {
            return delta.iter().try_for_each(|diff| self.0.add(&diff.row, diff.times));
        }
        for diff in delta {
            [diff.times, diff.row.len() as i64].into_iter().for_each(|whole| row::put_whole(whole.into(), &mut block));
            block.extend(&diff.row);
        }
        let total = waiting + delta.len() as i64;
        store.prepare_cached("insert into live_backlog values (?, ?, ?)")?.execute((number, total, block))?;
        if total > MOST { self.settled().map(drop) } else { Ok(()) }
    }

    /// The index with all of its changes.
    pub fn settled(self) -> Result<Space<'s>> {
        let mut query = self.0.store.prepare_cached("select changes from live_backlog where space = ?")?;
        let blocks: Vec<Row> = query.query_map([self.0.number], |row| row.get(0))?.try_collect()?;
        if blocks.is_empty() {
            return Ok(self.0);
        }
        for run in blocks.iter().flat_map(|block| changes(block)).sorted().collect_vec().chunk_by(|a, b| a.0 == b.0) {
            self.0.add(run[0].0, run.iter().map(|(_, times)| times).sum())?;
        }
        self.0.store.execute("delete from live_backlog where space = ?", [self.0.number])?;
        Ok(self.0)
    }
}

fn changes(mut block: &[u8]) -> impl Iterator<Item = (&[u8], i64)> {
    std::iter::from_fn(move || {
        let [times, length] = [(); 2].map(|()| row::whole(row::take(&mut block, &Type::Int)));
        Some((block.split_off(..length? as usize)?, times? as i64))
    })
}
