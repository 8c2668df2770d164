//! What others than the hub ask of a store. Bodies are JSON.

use std::fmt::Write;

use super::{SEQ_BITS, Store};
use crate::propagate::error::Result;
use crate::propagate::hub::Millis;

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Delivered {
    pub seq: i64,
    pub schema: String,
    pub action: String,
    pub body: String,
    pub before: Option<String>,
}

/// A message as it came in.
#[derive(Debug)]
pub struct Logged {
    pub number: i64,
    pub system: String,
    pub id: Option<String>,
    pub schema: String,
    pub action: String,
    pub body: String,
    pub before: Option<String>,
    /// The `seq` that it applies, in its own system's queue.
    pub cause: Option<i64>,
    pub at: Millis,
}

/// What made a delivered message.
#[derive(Debug)]
pub struct Provenance {
    pub message: Delivered,
    pub dependency: String,
    /// The version of the script, from 1.
    pub version: i64,
    pub at: Millis,
    pub causes: Vec<Logged>,
}

#[derive(Debug)]
pub struct Parked {
    pub id: i64,
    /// A dependency, or the destination of a conflict.
    pub lane: String,
    pub key: Option<String>,
    pub reason: String,
    /// Whether it only waits behind another with its key.
    pub is_held: bool,
    pub message: Option<Logged>,
    pub at: Millis,
}

#[derive(Debug)]
pub struct Depth {
    pub system: String,
    pub sent: i64,
    pub acked: i64,
    /// When the oldest message that is not acknowledged was made.
    pub oldest: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Replay,
    Drop,
}

impl Delivered {
    /// Appends it as a JSON object.
    pub fn write(&self, out: &mut String) {
        let Self { seq, schema, action, body, before } = self;
        let schema = serde_json::to_string(schema).expect("any text is JSON");
        write!(out, r#"{{"seq":{seq},"schema":{schema},"action":"{action}","body":{body}"#)
            .expect("a string takes any text");
        before.iter().for_each(|before| out.extend([r#","before":"#, before]));
        out.push('}');
    }
}

fn delivered(row: &rusqlite::Row) -> rusqlite::Result<Delivered> {
    let seq = row.get::<_, i64>(0)? & ((1 << SEQ_BITS) - 1);
    Ok(Delivered { seq, schema: row.get(1)?, action: row.get(2)?, body: row.get(3)?, before: row.get(4)? })
}

impl Store {
    /// The oldest messages of a system that it has not acknowledged: at most `count`, and few past so many `bytes`.
    pub fn pending(&self, system: &str, count: usize, bytes: usize) -> Result<Vec<Delivered>> {
        let Some(counters) = self.counters(system)? else { return Ok(Vec::new()) };
        self.delivered([counters.acked, counters.sent].map(|seq| counters.place(seq)), count, bytes)
    }

    /// The same, after one place in the queue and up to another.
    pub(super) fn delivered(&self, places: [i64; 2], count: usize, bytes: usize) -> Result<Vec<Delivered>> {
        let mut query =
            self.0.prepare_cached("select id, schema, action, body, before from queue where id > ? and id <= ?")?;
        let (mut messages, mut size) = (Vec::new(), 0);
        for message in query.query_map(places, delivered)?.take(count) {
            let message = message?;
            size += message.body.len() + message.before.as_ref().map_or(0, String::len);
            messages.push(message);
            if size >= bytes {
                break;
            }
        }
        Ok(messages)
    }

    pub fn depths(&self) -> Result<Vec<Depth>> {
        let rows = self.all("select name, sent, acked, (select at from queue where queue.id = (systems.id << 40) + acked + 1) from systems order by name", [])?;
        Ok(rows.into_iter().map(|(system, sent, acked, oldest)| Depth { system, sent, acked, oldest }).collect())
    }

    /// How many instances wait, and how many messages are parked.
    pub fn waiting_and_parked(&self) -> Result<(i64, i64)> {
        Ok(self.one("select (select count(*) from instances), (select count(*) from parked)", [])?.unwrap_or_default())
    }

    pub fn logged(&self, number: i64) -> Result<Option<Logged>> {
        let sql = "select name, log.id, schema, action, body, before, cause, at from log join systems on systems.id = system where number = ?";
        let logged = |(system, id, schema, action, body, before, cause, at)| Logged {
            number,
            system,
            id,
            schema,
            action,
            body,
            before,
            cause,
            at,
        };
        Ok(self.one(sql, [number])?.map(logged))
    }

    /// It gives nothing for a message that never was, or is no longer kept.
    pub fn provenance(&self, system: &str, seq: i64) -> Result<Option<Provenance>> {
        let Some(counters) = self.counters(system)?.filter(|counters| (1..=counters.sent).contains(&seq)) else {
            return Ok(None);
        };
        let sql = "select schema, action, body, before, dependency, version, at, coalesce(causes, json_array(cause)) from queue where id = ?";
        let Some((schema, action, body, before, dependency, version, at, causes)): Option<(
            _,
            _,
            _,
            _,
            _,
            _,
            _,
            String,
        )> = self.one(sql, [counters.place(seq)])?
        else {
            return Ok(None);
        };
        let causes =
            serde_json::from_str::<Vec<i64>>(&causes)?.into_iter().filter_map(|number| self.logged(number).transpose());
        let message = Delivered { seq, schema, action, body, before };
        Ok(Some(Provenance { message, dependency, version, at, causes: causes.collect::<Result<_>>()? }))
    }

    /// The name and text of each file of a version of the script.
    pub fn script(&self, version: i64) -> Result<Vec<(String, String)>> {
        self.all("select name, text from script_files where version = ? order by rowid", [version])
    }

    /// Those whose ids come after this one, the oldest first.
    pub fn parked(&self, after: i64, count: usize) -> Result<Vec<Parked>> {
        let rows = self.all(
            "select id, lane, key, reason, is_held, message, at from parked where id > ? order by id limit ?",
            [after, count.min(1 << 40) as i64],
        )?;
        let parked = |(id, lane, key, reason, is_held, message, at): (_, _, _, _, _, Option<i64>, _)| {
            Ok(Parked {
                id,
                lane,
                key,
                reason,
                is_held,
                at,
                message: message.map(|number| self.logged(number)).transpose()?.flatten(),
            })
        };
        rows.into_iter().map(parked).collect()
    }

    /// Marks one parked message or all, and gives how many. The hub carries it out in its next transaction.
    pub fn resolve(&self, id: Option<i64>, resolution: Resolution) -> Result<usize> {
        self.resolve_in(None, id, resolution)
    }

    /// The same, in one lane if that is given.
    pub fn resolve_in(&self, lane: Option<&str>, id: Option<i64>, resolution: Resolution) -> Result<usize> {
        let word = if resolution == Resolution::Replay { "replay" } else { "drop" };
        let sql = "update parked set resolution = ?1 where id between ?2 and ?3 and (?4 is null or lane = ?4)";
        self.execute(sql, (word, id.unwrap_or(0), id.unwrap_or(i64::MAX), lane))
    }
}
