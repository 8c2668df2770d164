//! What could not go through waits with its reason, and holds back only what follows it for the same key.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::deliver::Parcel;
use super::error::{Error, Result};
use super::turn::{Arrival, Turn, fault};
use crate::value::Name;

/// What is tried again on a replay.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Message(i64),
    /// An instance's time is up, or its program has run.
    Resume {
        instance: i64,
        task: Option<u32>,
    },
    /// A program has failed.
    Task(i64),
    /// A change conflicts with its destination's row, or waits behind one that does.
    Delivery(Box<Parcel>),
    /// An adaptor could not read something, for this reason. There is nothing to try again.
    Notice(String),
}

pub const HELD: &str = "it waits behind an earlier message with its key";

/// How many messages a replay runs together.
pub const BATCH: usize = 1000;

impl Turn<'_> {
    /// Without a reason it is only held back. `id` is the one that it had, if it was parked before.
    pub fn park(
        &mut self,
        lane: &Name,
        [key, old_key]: [Option<String>; 2],
        event: &Event,
        message: Option<i64>,
        reason: Option<String>,
        id: Option<i64>,
    ) -> Result<()> {
        let text = reason.as_deref().unwrap_or(HELD);
        let sql = "insert into parked (id, lane, key, old_key, event, message, reason, is_held, at) values (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.store.execute(
            sql,
            (id, &**lane, key, old_key, serde_json::to_string(event)?, message, text, reason.is_none(), self.now),
        )?;
        self.lanes.insert(lane.clone(), true);
        self.tally.parked.push((lane.clone(), text.to_owned()));
        Ok(())
    }

    pub fn has_parked(&mut self, lane: &Name) -> Result<bool> {
        if !self.lanes.contains_key(lane) {
            let any: Option<(i64,)> = self.store.one("select 1 from parked where lane = ?", [&**lane])?;
            self.lanes.insert(lane.clone(), any.is_some());
        }
        Ok(self.lanes[lane])
    }

    /// Whether something with one of these keys is parked in the lane, ahead of the `id`.
    pub fn is_blocked(
        &mut self,
        lane: &Name,
        keys: impl FnOnce() -> [Option<String>; 2],
        id: Option<i64>,
    ) -> Result<bool> {
        if !self.has_parked(lane)? {
            return Ok(false);
        }
        let sql = "select 1 from parked where lane = ?1 and key in (?2, ?3) and id < ?4
            union all select 1 from parked where lane = ?1 and old_key in (?2, ?3) and id < ?4";
        let [key, old_key] = keys();
        Ok(self.store.one::<(i64,)>(sql, (&**lane, key, old_key, id.unwrap_or(i64::MAX)))?.is_some())
    }

    /// Parks a message if an earlier one for its key is parked, and says whether it did.
    pub fn hold_back(&mut self, lane: &Name, arrival: &Arrival) -> Result<bool> {
        if self.queue_behind(lane, arrival)? {
            return Ok(true);
        }
        let is_blocked = self.is_blocked(lane, || arrival.keys(), arrival.parked)?;
        if is_blocked {
            self.park(
                lane,
                arrival.keys(),
                &Event::Message(arrival.number),
                Some(arrival.number),
                None,
                arrival.parked,
            )?;
        }
        Ok(is_blocked)
    }

    /// Replays and drops what has been marked, and tries what was held behind it.
    pub fn resolve_parked(&mut self) -> Result<()> {
        self.store.execute("delete from parked where resolution = 'drop' and place is not null", [])?;
        let lanes = "select distinct lane from parked where resolution is not null and place is null";
        for (lane,) in self.store.all::<(String,)>(lanes, [])? {
            let sql = "select id, key, old_key, resolution from parked where lane = ? and (is_held or resolution is not null) order by id";
            let (mut freed, mut chosen) = (HashSet::new(), Vec::new());
            for (id, key, old_key, resolution) in
                self.store.all::<(i64, Option<String>, Option<String>, Option<String>)>(sql, [&lane])?
            {
                let keys = key.into_iter().chain(old_key).collect_vec();
                if resolution.is_some() || keys.iter().any(|key| freed.contains(key)) {
                    freed.extend(keys);
                    chosen.push((id, resolution));
                }
            }
            chosen.chunks(BATCH).try_for_each(|chosen| self.resolve(&lane.as_str().into(), chosen))?;
        }
        Ok(())
    }

    pub fn resolve(&mut self, lane: &Name, chosen: &[(i64, Option<String>)]) -> Result<()> {
        let (store, dependency, mut arrivals) = (self.store, self.network.dependencies.get(lane), Vec::new());
        for (id, resolution) in chosen {
            let sql = "delete from parked where id = ? returning event, key, old_key, message";
            let Some((event, key, old_key, message)): Option<(String, _, _, _)> = store.one(sql, [id])? else {
                continue;
            };
            let (event, drops) = (serde_json::from_str(&event)?, resolution.as_deref() == Some("drop"));
            store.execute(
                "update instances set held_by = null where held_by = ? and dependency = ?",
                (message, &**lane),
            )?;
            let done = match &event {
                Event::Message(_) | Event::Delivery(_) | Event::Notice(_) if drops => Ok(()),
                Event::Notice(reason) => Err(Error::invalid(reason)),
                Event::Message(_) if dependency.is_none() => {
                    Err(Error::invalid(format!("there is no dependency `{lane}` now")))
                }
                Event::Message(number) => {
                    self.arrival(*number).map(|arrival| arrivals.push(Arrival { parked: Some(*id), ..arrival }))
                }
                Event::Delivery(parcel) => self.redeliver(parcel, resolution.is_some(), *id),
                Event::Resume { instance, .. } if drops => self.remove_instance(*instance),
                Event::Resume { instance, task } => self.resume(*instance, *task),
                Event::Task(task) => self.resolve_task(*task, drops),
            };
            if let Err(reason) = fault(done)? {
                self.park(lane, [key, old_key], &event, message, Some(reason), Some(*id))?;
            }
        }
        dependency.into_iter().try_for_each(|dependency| self.run(dependency, &arrivals.iter().collect_vec()))?;
        self.deliver(&[])
    }
}
