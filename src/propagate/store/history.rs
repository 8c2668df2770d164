//! Looks through the messages that a store keeps. No index serves these questions, since the hub would pay for it with
//! every message, so each looks at a bounded stretch.

use rusqlite::{Params, Row};
use serde::Serialize;

use super::{Counters, Store};
use crate::propagate::error::Result;
use crate::propagate::hub::Millis;

/// How many rows one question looks at.
const REACH: i64 = 500_000;
/// The columns of an [`Entry`], from the log and from the queues. `?1` is how much of a body to give.
const INCOMING: &str =
    "select name, number, schema, action, substr(body, 1, ?1), substr(before, 1, ?1), at, log.id, cause,
    null, null, null from log cross join systems on systems.id = system";
const OUTGOING: &str = "select name, queue.id - (systems.id << 40), schema, action, substr(body, 1, ?1), substr(before, 1, ?1), at,
    null, null, dependency, version, queue.id <= (systems.id << 40) + acked from queue cross join systems on systems.id = queue.id >> 40";
/// How many characters of a body a list has, and how many a message by itself.
const BRIEF: i64 = 300;
const FULL: i64 = 200_000;

/// A message that has come in or gone out. Its bodies are JSON, which may be cut short.
#[derive(Debug, Serialize)]
pub struct Entry {
    pub system: String,
    /// Its number in the log, or its `seq` in the queue.
    pub number: i64,
    pub schema: String,
    pub action: String,
    pub body: String,
    pub before: Option<String>,
    pub at: Millis,
    // Of one that has come in.
    pub id: Option<String>,
    pub cause: Option<i64>,
    // Of one that has gone out.
    pub dependency: Option<String>,
    pub version: Option<i64>,
    pub acknowledged: Option<bool>,
}

/// A parked message, as a list shows it.
#[derive(Debug, Serialize)]
pub struct Stay {
    id: i64,
    lane: String,
    key: Option<String>,
    reason: String,
    held: bool,
    deferred: bool,
    /// Whether it is about to be replayed or dropped.
    marked: bool,
    at: Millis,
    message: Option<Entry>,
    /// What a destination has refused.
    delivery: Option<Entry>,
}

/// Which messages to list, the newest first.
pub struct Wanted {
    pub system: Option<String>,
    /// The sender's id, or a part of the body.
    pub search: String,
    pub before: Option<i64>,
    pub count: usize,
}

/// Some messages, and the `before` that gives further ones if there may be any.
pub type Page = (Vec<Entry>, Option<i64>);

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    let (system, number, schema, action, body, before, at, id, cause, dependency, version, acknowledged) =
        row.try_into()?;
    Ok(Entry { system, number, schema, action, body, before, at, id, cause, dependency, version, acknowledged })
}

impl Wanted {
    /// The numbers to look at, among those from `first` to `last`.
    fn stretch(&self, [first, last]: [i64; 2]) -> [i64; 2] {
        let last = self.before.map_or(last, |before| last.min(before.max(1) - 1));
        [first.max(last - REACH + 1), last]
    }

    fn page(&self, mut entries: Vec<Entry>, kept: [i64; 2]) -> Page {
        let is_full = entries.len() > self.count;
        entries.truncate(self.count);
        let next = entries.last().filter(|_| is_full).map_or(self.stretch(kept)[0], |last| last.number);
        (entries, Some(next).filter(|next| *next > kept[0]))
    }
}

impl Store {
    fn entries(&self, sql: &str, parameters: impl Params) -> Result<Vec<Entry>> {
        Ok(self.0.prepare_cached(sql)?.query_map(parameters, entry)?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn incoming(&self, number: i64) -> Result<Option<Entry>> {
        self.incoming_cut(number, FULL)
    }

    fn incoming_cut(&self, number: i64, length: i64) -> Result<Option<Entry>> {
        Ok(self.entries(&format!("{INCOMING} where number = ?2"), [length, number])?.pop())
    }

    pub fn outgoing(&self, system: &str, seq: i64) -> Result<Option<Entry>> {
        self.place_of(system, seq)?.map_or(Ok(None), |place| self.outgoing_cut(place, FULL))
    }

    fn outgoing_cut(&self, place: i64, length: i64) -> Result<Option<Entry>> {
        Ok(self.entries(&format!("{OUTGOING} where queue.id = ?2"), [length, place])?.pop())
    }

    fn place_of(&self, system: &str, seq: i64) -> Result<Option<i64>> {
        Ok(self.counters(system)?.filter(|it| (1..=it.sent).contains(&seq)).map(|it| it.place(seq)))
    }

    pub fn list_incoming(&self, wanted: &Wanted) -> Result<Page> {
        let sql = "select coalesce((select min(number) from log), 1), coalesce((select max(number) from log), 0)";
        let kept = self.one::<(i64, i64)>(sql, [])?.unwrap_or_default().into();
        let sql = format!(
            "{INCOMING} where number between ?2 and ?3 and (?4 is null or name = ?4) and (log.id = ?5 or instr(body, ?5))
            order by number desc limit ?6"
        );
        let ([first, last], count) = (wanted.stretch(kept), wanted.count as i64 + 1);
        Ok(wanted.page(self.entries(&sql, (BRIEF, first, last, &wanted.system, &wanted.search, count))?, kept))
    }

    /// Each system has its own queue, so it gives nothing without one.
    pub fn list_outgoing(&self, wanted: &Wanted) -> Result<Page> {
        let Some(counters) = self.counters(wanted.system.as_deref().unwrap_or_default())? else {
            return Ok(Page::default());
        };
        let kept = [self.first_made_since(counters, 0)?, counters.sent];
        let sql =
            format!("{OUTGOING} where queue.id between ?2 and ?3 and instr(body, ?4) order by queue.id desc limit ?5");
        let ([first, last], count) = (wanted.stretch(kept).map(|seq| counters.place(seq)), wanted.count as i64 + 1);
        Ok(wanted.page(self.entries(&sql, (BRIEF, first, last, &wanted.search, count))?, kept))
    }

    /// The `seq` of the first message in a queue that is kept, and is no older than this. It finds it by halving.
    fn first_made_since(&self, counters: Counters, time: Millis) -> Result<i64> {
        let (mut first, mut end) = (1, counters.sent + 1);
        while first < end {
            let middle = first.midpoint(end);
            match self.one::<(Millis,)>("select at from queue where id = ?", [counters.place(middle)])? {
                Some((at,)) if at >= time => end = middle,
                _ => first = middle + 1,
            }
        }
        Ok(first)
    }

    /// At most so many of the messages that were made of one that came in, and whether those are all.
    pub fn made_of(&self, message: &Entry, most: usize) -> Result<(Vec<Entry>, bool)> {
        let sql = "select id, sent, acked from systems where (select at from queue where queue.id = (systems.id << 40) + sent) >= ?";
        let (queues, mut made, mut is_whole) = (self.all(sql, [message.at])?, Vec::new(), true);
        let sql = format!(
            "{OUTGOING} where queue.id between ?2 and ?3
            and (cause = ?4 or cause < ?4 and causes is not null and ?4 in (select value from json_each(causes))) limit ?5"
        );
        let reach = (4 * REACH / queues.len().max(4) as i64).max(1000);
        for (id, sent, acked) in queues {
            let counters = Counters { id, sent, acked };
            let first = self.first_made_since(counters, message.at)?;
            let [from, to] = [first, sent.min(first + reach)].map(|seq| counters.place(seq));
            made.extend(self.entries(&sql, [BRIEF, from, to, message.number, (most + 1 - made.len()) as i64])?);
            is_whole &= sent <= first + reach;
        }
        is_whole &= made.len() <= most;
        made.truncate(most);
        Ok((made, is_whole))
    }

    /// At most so many of the messages that a delivered one was made of, and that are still kept.
    pub fn causes_of(&self, system: &str, seq: i64, most: usize) -> Result<Vec<Entry>> {
        let causes =
            "select value from json_each((select coalesce(causes, json_array(cause)) from queue where id = ?2))";
        let sql = format!("{INCOMING} where number in ({causes}) order by number limit ?3");
        self.entries(&sql, (BRIEF, self.place_of(system, seq)?, most as i64))
    }

    /// The dependencies with an instance that has taken a message, or that keep it for one.
    pub fn waiting_on(&self, number: i64) -> Result<Vec<String>> {
        let sql = "select dependency from taken join instances on id = instance where message = ?1
            union select dependency from early where message = ?1 limit 100";
        Ok(self.all(sql, [number])?.into_iter().map(|(name,)| name).collect())
    }

    /// How many instances of a dependency wait, and how many messages are parked in it.
    pub fn backlog_of(&self, dependency: &str) -> Result<(i64, i64)> {
        let sql = "select (select count(*) from instances where dependency = ?1), (select count(*) from parked where lane = ?1)";
        Ok(self.one(sql, [dependency])?.unwrap_or_default())
    }

    /// The lanes with the most parked messages, and how many each has.
    pub fn lanes(&self, most: usize) -> Result<Vec<(String, i64)>> {
        self.all("select lane, count(*) from parked group by lane order by 2 desc, 1 limit ?", [most as i64])
    }

    /// The oldest after an id, in one lane or in all.
    pub fn stays(&self, lane: Option<&str>, after: i64, count: usize) -> Result<Vec<Stay>> {
        self.stays_where("id > ?1 and (?2 is null or lane = ?2) order by id limit ?3", (after, lane, count as i64))
    }

    pub fn stays_of_incoming(&self, number: i64) -> Result<Vec<Stay>> {
        self.stays_where("message = ? limit 100", [number])
    }

    pub fn stays_of_outgoing(&self, system: &str, seq: i64) -> Result<Vec<Stay>> {
        self.stays_where("place = ?", [self.place_of(system, seq)?])
    }

    fn stays_where(&self, condition: &str, parameters: impl Params) -> Result<Vec<Stay>> {
        let sql = format!(
            "select id, lane, substr(key, 1, {BRIEF}), substr(reason, 1, 4000), is_held, is_deferred, resolution is not null, at,
            message, place from parked where {condition}"
        );
        let stay = |(id, lane, key, reason, held, deferred, marked, at, message, place)| {
            let message = Option::map_or(message, Ok(None), |number| self.incoming_cut(number, BRIEF))?;
            let delivery = Option::map_or(place, Ok(None), |place| self.outgoing_cut(place, BRIEF))?;
            Ok(Stay { id, lane, key, reason, held, deferred, marked, at, message, delivery })
        };
        self.all(&sql, parameters)?.into_iter().map(stay).collect()
    }
}
