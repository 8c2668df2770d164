//! What cannot go on yet, through no fault of its own, is parked and tried again by itself. All later messages of its
//! dependency wait behind it, so that they keep their order.

use itertools::Itertools;

use super::error::Result;
use super::parking::{BATCH, Event};
use super::turn::{Arrival, Turn};
use crate::value::Name;

impl Turn<'_> {
    /// As [`Self::park`]. Only the first time is told of.
    pub fn defer(
        &mut self,
        lane: &Name,
        keys: [Option<String>; 2],
        event: &Event,
        message: Option<i64>,
        reason: &str,
        id: Option<i64>,
    ) -> Result<()> {
        self.park(lane, keys, event, message, Some(format!("{reason}; it is tried again by itself")), id)?;
        self.tally.parked.pop_if(|_| id.is_some());
        self.store.execute("update parked set is_deferred = true where id = last_insert_rowid()", []).map(drop)
    }

    /// Defers a message if an earlier one in its lane is deferred, and says whether it did.
    pub fn queue_behind(&mut self, lane: &Name, arrival: &Arrival) -> Result<bool> {
        let (sql, Arrival { number, parked, .. }) =
            ("select 1 from parked where is_deferred and lane = ? and id < ?", arrival);
        let is_behind =
            self.has_parked(lane)? && self.store.one::<(i64,)>(sql, (&**lane, parked.unwrap_or(i64::MAX)))?.is_some();
        if is_behind {
            let reason = "it waits behind an earlier message";
            self.defer(lane, arrival.keys(), &Event::Message(*number), Some(*number), reason, *parked)?;
        }
        Ok(is_behind)
    }

    /// The same for each. Gives those that may go on.
    pub fn defer_behind<'m>(&mut self, lane: &Name, arrivals: &[&'m Arrival]) -> Result<Vec<&'m Arrival>> {
        let free = |arrival: &&'m Arrival| Ok((!self.queue_behind(lane, arrival)?).then_some(*arrival));
        arrivals.iter().map(free).flatten_ok().collect()
    }

    /// Tries each lane's in order, more and more at once, until one is deferred again.
    pub fn retry_deferred(&mut self) -> Result<()> {
        let lanes = "select lane, max(id) from parked indexed by parked_deferred where is_deferred group by lane";
        let sql = "select id, 'replay' from parked where is_deferred and lane = ? and id <= ? order by id limit ?";
        for (lane, last) in self.store.all::<(String, i64)>(lanes, [])? {
            let (mut count, mut tried) = (1, 0);
            loop {
                let chosen: Vec<(i64, _)> = self.store.all(sql, (&lane, last, count as i64))?;
                let Some((first, _)) = chosen.first().filter(|(first, _)| *first > tried) else { break };
                (count, tried) = (BATCH.min(4 * count), chosen.last().map_or(*first, |(id, _)| *id));
                self.resolve(&lane.as_str().into(), &chosen)?;
            }
        }
        Ok(())
    }
}
