//! What adaptors, and the commands about them, ask of a store.

use super::{Counters, Delivered, SEQ_BITS, Store};
use crate::propagate::error::{Error, Result};

/// What waits in a queue.
pub struct Backlog {
    pub sent: i64,
    pub acked: i64,
    /// A `seq` at which no source transaction is open.
    pub end: Option<i64>,
}

/// A message that is parked at its destination.
pub struct Stuck {
    pub seq: i64,
    pub lane: String,
    pub key: Option<String>,
    /// Whether it is to be tried once nothing is ahead of it.
    pub is_due: bool,
}

const LAST_SEQ: i64 = (1 << SEQ_BITS) - 1;

impl Store {
    /// What tells it from every other store.
    pub fn identity(&self) -> Result<String> {
        Ok(self.one("select name from identity", [])?.map(|(name,)| name).unwrap_or_default())
    }

    /// What a source last had stored, and how many snapshots have ever been asked of it.
    pub fn source(&self, system: &str) -> Result<Option<(String, i64)>> {
        self.one("select state, snapshots from sources where system = ?", [system])
    }

    /// Says whether an adaptor has read the system, or a view has to do with it. Those carry it out.
    pub fn ask_for_snapshot(&self, system: &str) -> Result<bool> {
        let read = self.execute("update sources set snapshots = snapshots + 1 where system = ?", [system])?;
        Ok(read + self.execute("update live_owners set wants_snapshot = true where system = ?", [system])? > 0)
    }

    /// The rows that it was known to have are kept, so that a later snapshot can still tell which are gone.
    pub fn forget_source(&self, system: &str) -> Result<()> {
        self.execute("delete from sources where system = ?", [system]).map(drop)
    }

    fn queue(&self, system: &str) -> Result<Counters> {
        self.counters(system)?.ok_or_else(|| Error::Store(format!("the store has no system `{system}`")))
    }

    /// Its end is the last within `reach` messages `after` a `seq`, or else the first beyond.
    pub fn backlog(&self, system: &str, after: i64, reach: i64) -> Result<Backlog> {
        let counters @ Counters { sent, acked, .. } = self.queue(system)?;
        let sql = "select coalesce((select max(id) from ends where id > ?1 and id <= ?2), (select min(id) from ends where id > ?1 and id <= ?3))";
        let end: Option<(Option<i64>,)> =
            self.one(sql, [after, sent.min(after + reach), sent].map(|it| counters.place(it)))?;
        Ok(Backlog { sent, acked, end: end.and_then(|(end,)| end).map(|end| end & LAST_SEQ) })
    }

    /// The messages after one `seq` and up to another: at most `count`, and few past so many `bytes`.
    pub fn between(&self, system: &str, seqs: [i64; 2], count: usize, bytes: usize) -> Result<Vec<Delivered>> {
        let counters = self.queue(system)?;
        self.delivered(seqs.map(|seq| counters.place(seq)), count, bytes)
    }

    fn places(&self, system: &str) -> Result<[i64; 2]> {
        self.queue(system).map(|counters| [0, LAST_SEQ].map(|seq| counters.place(seq)))
    }

    /// How many of a system's messages are parked at it, and how many of those are marked.
    pub fn stuck_counts(&self, system: &str) -> Result<(i64, i64)> {
        let sql = "select count(*), count(resolution) from parked where place between ? and ?";
        Ok(self.one(sql, self.places(system)?)?.unwrap_or_default())
    }

    /// Those messages, in order.
    pub fn stuck(&self, system: &str) -> Result<Vec<Stuck>> {
        let sql = "select place, lane, key, coalesce(resolution = 'replay', is_held) from parked where place between ? and ? order by place";
        let stuck = |(place, lane, key, is_due): (i64, _, _, _)| Stuck { seq: place & LAST_SEQ, lane, key, is_due };
        Ok(self.all(sql, self.places(system)?)?.into_iter().map(stuck).collect())
    }

    pub fn stuck_message(&self, system: &str, seq: i64) -> Result<Option<Delivered>> {
        let event: Option<(String,)> =
            self.one("select event from parked where place = ?", [self.queue(system)?.place(seq)])?;
        Ok(event.map(|(event,)| serde_json::from_str(&event)).transpose()?)
    }
}
