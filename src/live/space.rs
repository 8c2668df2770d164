//! What operators remember: keys in the order of their bytes, each with a count or a value, in the store's table `live`.

use rusqlite::{Connection, OptionalExtension, Params};

use super::Result;
use super::backlog::Backlogged;
use super::row::{BEYOND, Row};

/// How many low bits of a space's number tell it from the others of its owner.
const OWN_BITS: u32 = 24;

/// All the spaces of one view, or of one schema's rows.
#[derive(Clone, Copy)]
pub struct Spaces<'s> {
    pub store: &'s Connection,
    pub owner: i64,
}

#[derive(Clone, Copy)]
pub struct Space<'s> {
    pub(super) store: &'s Connection,
    pub number: i64,
}

impl<'s> Spaces<'s> {
    pub fn get(self, place: usize) -> Space<'s> {
        Space { store: self.store, number: (self.owner << OWN_BITS) + place as i64 }
    }

    pub fn clear(self) -> Result<()> {
        let range = [self.owner << OWN_BITS, (self.owner + 1) << OWN_BITS];
        self.store.execute("delete from live_backlog where space >= ? and space < ?", range)?;
        Ok(self.store.execute("delete from live where space >= ? and space < ?", range).map(drop)?)
    }

    /// Has every index in the store take in the changes that wait for it.
    pub fn settle_all(store: &Connection) -> Result<()> {
        let mut query = store.prepare_cached("select distinct space from live_backlog")?;
        let numbers = query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<_>>>()?;
        numbers.into_iter().try_for_each(|number| Backlogged(Space { store, number }).settled().map(drop))
    }
}

/// What follows every key that is these values and perhaps more.
pub fn beyond(prefix: &[u8]) -> Row {
    [prefix, &[BEYOND]].concat()
}

impl Space<'_> {
    fn execute(self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.store.prepare_cached(sql)?.execute(parameters)?)
    }

    fn get<T: rusqlite::types::FromSql>(self, sql: &str, key: &[u8]) -> Result<Option<T>> {
        Ok(self.store.prepare_cached(sql)?.query_row((self.number, key), |row| row.get(0)).optional()?)
    }

    pub fn count(self, key: &[u8]) -> Result<i64> {
        Ok(self.get("select count from live where space = ? and key = ?", key)?.unwrap_or(0))
    }

    pub fn value(self, key: &[u8]) -> Result<Option<Row>> {
        Ok(self.get("select value from live where space = ? and key = ?", key)?.flatten())
    }

    /// A key whose count is 0 is not there.
    pub fn set(self, key: &[u8], count: i64, value: Option<&[u8]>) -> Result<()> {
        match count {
            0 => self.execute("delete from live where space = ? and key = ?", (self.number, key)),
            _ => {
                self.execute("insert or replace into live values (?, ?, ?, ?, null)", (self.number, key, count, value))
            }
        }
        .map(drop)
    }

    /// Adds to a count that is never negative.
    pub fn add(self, key: &[u8], times: i64) -> Result<()> {
        let remove = "delete from live where space = ? and key = ? and count = ?";
        if times != 0 && (times > 0 || self.execute(remove, (self.number, key, -times))? == 0) {
            let sql = "insert into live values (?, ?, ?, null, null) on conflict do update set count = count + excluded.count";
            self.execute(sql, (self.number, key, times))?;
        }
        Ok(())
    }

    /// Gives `visit` each key from one on and before another, with its count and its value, until it says to stop.
    pub fn scan(self, [from, to]: [&[u8]; 2], mut visit: impl FnMut(&[u8], i64, &[u8]) -> Result<bool>) -> Result<()> {
        let sql =
            "select key, count, value from live where space = ? and key >= ? and key < ? and count > 0 order by key";
        let mut query = self.store.prepare_cached(sql)?;
        let mut rows = query.query((self.number, from, to))?;
        while let Some(row) = rows.next()? {
            let bytes = |place| row.get_ref_unwrap(place).as_blob().unwrap_or_default();
            if !visit(bytes(0), row.get(1)?, bytes(2))? {
                break;
            }
        }
        Ok(())
    }

    /// Each key that starts with these values, and its count.
    pub fn each(self, prefix: &[u8], mut visit: impl FnMut(&[u8], i64) -> Result<()>) -> Result<()> {
        self.scan([prefix, &beyond(prefix)], |key, count, _| visit(key, count).map(|()| true))
    }

    pub fn first_in(self, range: [&[u8]; 2]) -> Result<Option<(Row, i64)>> {
        let mut first = None;
        self.scan(range, |key, count, _| Ok(first.replace((key.to_vec(), count)).is_some()))?;
        Ok(first)
    }

    pub fn last_in(self, [from, to]: [&[u8]; 2]) -> Result<Option<(Row, i64)>> {
        let sql = "select key, count from live where space = ? and key >= ? and key < ? and count > 0 order by key desc limit 1";
        Ok(self.store.prepare_cached(sql)?.query_row((self.number, from, to), |row| row.try_into()).optional()?)
    }

    pub fn first(self, prefix: &[u8]) -> Result<Option<(Row, i64)>> {
        self.first_in([prefix, &beyond(prefix)])
    }

    pub fn last(self, prefix: &[u8]) -> Result<Option<(Row, i64)>> {
        self.last_in([prefix, &beyond(prefix)])
    }

    /// Gives all of it to `work` in pages of `(key, count, value)`. That may change it meanwhile.
    pub fn pages<E: From<super::Error>>(
        self,
        mut work: impl FnMut(Vec<(Row, i64, Row)>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        const PAGE: usize = 100_000;
        let mut from = Row::new();
        loop {
            let mut page = Vec::new();
            self.scan([&from, &[BEYOND]], |key, count, value| {
                page.push((key.to_vec(), count, value.to_vec()));
                Ok(page.len() < PAGE)
            })?;
            let Some((last, ..)) = page.last() else { return Ok(()) };
            from = [&last[..], &[0]].concat();
            work(page)?;
        }
    }
}
