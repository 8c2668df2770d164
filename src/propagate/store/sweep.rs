//! Removes what is past its retention, a little at a time.

use super::{Counters, Store};
use crate::propagate::error::Result;
use crate::propagate::hub::{Millis, Retention};

/// Where the sweep of the log has got to. It starts again each time that it reaches what is still kept.
#[derive(Default)]
pub struct Sweeper(i64);

impl Store {
    /// The last of the leading rows `(id, at, message)` of a query that have expired, and whether `most` have.
    fn last_expired(
        &self,
        sql: &str,
        range: [i64; 2],
        most: usize,
        (time, number): (Millis, i64),
    ) -> Result<(Option<i64>, bool)> {
        let (mut query, mut last, mut count) = (self.0.prepare_cached(sql)?, None, 0);
        for row in query.query_map(range, |row| <(i64, Millis, i64)>::try_from(row))?.take(most) {
            let (id, at, message) = row?;
            if at >= time && message > number {
                break;
            }
            (last, count) = (Some(id), count + 1);
        }
        Ok((last, count == most))
    }
}

impl Sweeper {
    /// Looks at about `most` rows of the log and of each queue.
    pub fn sweep(&mut self, store: &Store, retention: Retention, now: Millis, most: usize) -> Result<()> {
        let (latest,): (i64,) = store.one("select coalesce(max(number), 0) from log", [])?.unwrap_or_default();
        let limits @ (time, _) = (now.saturating_sub(retention.time), latest.saturating_sub(retention.messages));
        // No message is removed from the log while one that was made of it is kept.
        let mut needed = i64::MAX;
        for (id, sent, acked) in store.all("select id, sent, acked from systems where sent > 0", [])? {
            let [first, acked, sent] = [0, acked, sent].map(|seq| Counters { id, sent, acked }.place(seq));
            if let (Some(last), _) = store.last_expired(
                "select id, at, cause from queue where id > ? and id <= ?",
                [first, acked],
                most,
                limits,
            )? {
                store.execute("delete from queue where id > ? and id <= ?", [first, last])?;
                store.execute("delete from live where count = 0 and written > ? and written <= ?", [first, last])?;
            }
            let oldest = store.one("select cause from queue where id > ? and id <= ? limit 1", [first, sent])?;
            needed = oldest.map_or(needed, |(cause,)| needed.min(cause));
        }
        let (last, has_more) = store.last_expired(
            "select number, at, number from log where number > ? and number < ?",
            [self.0, needed],
            most,
            limits,
        )?;
        if let Some(last) = last {
            let sql = "delete from log where number > ? and number <= ? and coalesce(used < ?, true)
                and not exists (select 1 from taken where message = number) and not exists (select 1 from early where message = number)
                and not exists (select 1 from parked where message = number)";
            store.execute(sql, [self.0, last, time])?;
            store.execute("delete from rows where body is null and at < ?", [time])?;
        }
        self.0 = last.filter(|_| has_more).unwrap_or(0);
        Ok(())
    }
}
