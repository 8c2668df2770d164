//! Keeps the rows that events have told of. By default an update has no `before`, a delete has only the key, a large value
//! that has not changed is left out, and a truncate names no row at all.

use itertools::Itertools;

use super::{Event, Members};
use crate::propagate::error::Result;
use crate::propagate::intake::Incoming;
use crate::propagate::json;
use crate::propagate::message::{Action, Change};
use crate::propagate::network::Endpoint;
use crate::propagate::parking;
use crate::propagate::turn::{Arrival, Scribe, Turn};
use crate::value::Value;

/// So many rows of a truncate are routed at a time.
const PIECE: i64 = 4096;
/// The key under which the row is kept that was last deleted. A change of key is a delete and then an insert.
const DELETED: &str = "deleted";

pub fn fill(body: &mut Value, places: &[usize], other: &Value) {
    if let (Value::Record(own), Value::Record(other)) = (body, other) {
        places.iter().for_each(|place| own[*place].1 = other[*place].1.clone());
    }
}

/// The delete of a row, or of just its key if the rest no longer fits the schema.
fn delete_of(from: &Endpoint, row: &str) -> Result<Change> {
    let whole = from.decode(row, None).map(|body| Change::new(Action::Delete, body, None));
    whole.or_else(|_| {
        let (members, names) = (Members::of(row)?, from.key.iter().map(|place| &*from.fields()[*place].0));
        let key =
            names.filter_map(|name| Some(format!("{}:{}", serde_json::json!(name), members.find(name)?))).join(",");
        let body = from.decode(&format!("{{{key}}}"), Some(&mut true))?;
        Ok(Change { is_partial: true, ..Change::new(Action::Delete, body, None) })
    })
}

impl Turn<'_> {
    /// Logs the changes that an event stands for.
    pub fn take_event(
        &mut self,
        message: &Incoming,
        event: &Event,
        scribe: &mut Scribe,
        arrivals: &mut Vec<Arrival>,
    ) -> Result<()> {
        let from = &message.from;
        let Event::Row { unchanged, position } = event else { return self.truncate(message, scribe, arrivals) };
        let Some(change) = self.completed(from, (*message.change).clone(), unchanged, position)? else {
            let names = unchanged.iter().map(|place| format!("`{}`", from.fields()[*place].0)).join(", ");
            let mend = "send a snapshot, or give the table `REPLICA IDENTITY FULL`";
            let reason = format!(
                "no event has told the value of {names}, which this one leaves out; {mend}: {}",
                message.texts.0
            );
            return self.notice(from, from.key_of(&message.change.body), reason);
        };
        self.log(&Incoming::checked(message.id.clone(), change, from.clone(), None)?, scribe, arrivals)
    }

    fn notice(&mut self, from: &Endpoint, key: Option<String>, reason: String) -> Result<()> {
        let (lane, event) = (format!("from {}", from.system).into(), parking::Event::Notice(reason.clone()));
        self.park(&lane, [key, None], &event, None, Some(reason), None)
    }

    fn keep(&self, from: &Endpoint, key: Option<&str>, text: &str) -> Result<()> {
        self.store.execute("insert or replace into event_rows values (?, ?, ?)", (&*from.name, key, text)).map(drop)
    }

    fn take(&self, from: &Endpoint, key: Option<&str>) -> Result<Option<String>> {
        let sql = "delete from event_rows where endpoint = ? and key = ? returning body";
        Ok(self.store.one(sql, (&*from.name, key))?.map(|(text,)| text))
    }

    /// The change with whole rows, unless a value cannot be had.
    fn completed(
        &self,
        from: &Endpoint,
        change: Change,
        unchanged: &[usize],
        position: &str,
    ) -> Result<Option<Change>> {
        let Change { action, mut body, before, .. } = change.clone();
        let read = |text: &str| from.decode(text, None).ok();
        let known = self.take(from, from.key_of(before.as_ref().unwrap_or(&body)).as_deref())?;
        if action == Action::Delete {
            let whole = known.or_else(|| (!change.is_partial).then(|| json::encode(&body)));
            whole.iter().try_for_each(|row| self.keep(from, Some(DELETED), &format!("{position}\n{row}")))?;
            return Ok(Some(whole.as_deref().and_then(read).map_or(change, |row| Change::new(action, row, None))));
        }
        let before = known.as_deref().and_then(read).or(before);
        if !unchanged.is_empty() {
            let deleted = self.take(from, Some(DELETED))?;
            let moved = || read(deleted.as_deref()?.strip_prefix(position)?.strip_prefix('\n')?);
            let Some(old) = before.clone().or_else(moved) else {
                return known.map_or(Ok(()), |row| self.keep(from, from.key_of(&body).as_deref(), &row)).map(|()| None);
            };
            fill(&mut body, unchanged, &old);
        }
        self.keep(from, from.key_of(&body).as_deref(), &json::encode(&body))?;
        Ok(Some(Change::new(if before.is_some() { Action::Update } else { action }, body, before)))
    }

    fn truncate(&mut self, message: &Incoming, scribe: &mut Scribe, arrivals: &mut Vec<Arrival>) -> Result<()> {
        // It leaves no message of its own in the log, by which it would be known if it came again.
        let (from, sql) = (&message.from, "insert or ignore into event_rows values (?, 'truncated ' || ?, '')");
        if message.id.is_some() && self.store.execute(sql, (&*from.name, &message.id))? == 0 {
            return Ok(());
        }
        loop {
            let sql = "delete from event_rows where endpoint = ?1 and key in
                (select key from event_rows where endpoint = ?1 and key glob '[[]*' limit ?2) returning key, body";
            let rows: Vec<(String, String)> = self.store.all(sql, (&*from.name, PIECE))?;
            if rows.is_empty() {
                return Ok(());
            }
            for (key, row) in rows {
                match delete_of(from, &row) {
                    Ok(change) => self.log(&Incoming::checked(None, change, from.clone(), None)?, scribe, arrivals)?,
                    Err(error) => {
                        self.notice(from, Some(key), format!("a truncate cannot delete this row: {error}"))?
                    }
                }
            }
            scribe.rows.flush(self.store)?;
            self.route(&std::mem::take(arrivals))?;
        }
    }
}
