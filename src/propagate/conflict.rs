//! Tells when a change meets a row that another change has got to first, and which of them stays.

use std::cmp::Ordering;

use super::deliver::Delivery;
use super::error::Result;
use super::json;
use super::message::{Action, Change, Message};
use super::network::Endpoint;
use super::record::canonical;
use super::route::Policy;
use super::turn::{Arrival, Turn, fault};
use crate::value::Value;

/// A row as its system will have it, once that has applied its queue.
pub struct Row {
    /// There is none once it is deleted.
    body: Option<Value>,
    root: i64,
    /// The last two deliveries for it. The last is 0 if the system has changed it since.
    seq: i64,
    earlier_seq: i64,
}

pub enum Verdict {
    Deliver,
    /// The change wins, as this one from the row that is there.
    Replace(Change),
    Drop,
    Park(String),
}

impl Change {
    fn after(&self) -> Option<&Value> {
        Some(&self.body).filter(|_| self.action != Action::Delete)
    }

    /// The row that it says it replaces, or that there was none, if it says.
    fn expected(&self) -> Option<Option<&Value>> {
        match self.action {
            Action::Insert => Some(None),
            Action::Update => self.before.as_ref().map(Some),
            Action::Delete => (!self.is_partial).then_some(Some(&self.body)),
        }
    }
}

/// Null is the oldest.
fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Null, _) | (_, Value::Null) => (*a != Value::Null).cmp(&(*b != Value::Null)),
        (Value::Int(a), Value::Int(b)) | (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        _ => {
            let [a, b] = [a, b].map(|number| number.plain().parse().unwrap_or(f64::NAN));
            a.total_cmp(&b)
        }
    }
}

impl Row {
    fn is(&self, body: Option<&Value>) -> bool {
        self.body.as_ref().map(canonical) == body.map(canonical)
    }

    pub fn judge(&self, Delivery { to, message, policy, .. }: &Delivery, is_forced: bool) -> Verdict {
        let change = &*message.change;
        let is_superseded = policy.is_none() && message.root < self.root && !is_forced;
        let is_in_step = self.is(change.after()) || change.expected().is_some_and(|expected| self.is(expected));
        let wins = match (policy, &self.body, &change.body) {
            _ if is_superseded => false,
            _ if is_in_step => return Verdict::Deliver,
            _ if is_forced => true,
            // A tie goes to the change that came last, which is the same one for both sides.
            (Some(Policy::Newest(field)), Some(Value::Record(own)), Value::Record(new)) if !change.is_partial => {
                compare(&new[*field].1, &own[*field].1).then(message.root.cmp(&self.root)).is_gt()
            }
            // Without `before` nothing shows that its sender had not seen the row.
            _ if change.expected().is_none() => true,
            (Some(Policy::KeepTarget), ..) => false,
            (Some(Policy::Park), row, _) => {
                let row = row.as_ref().map_or("deleted".to_owned(), json::encode);
                return Verdict::Park(format!("it conflicts with the row in `{}`, which is {row}", to.name));
            }
            _ => true,
        };
        match (&self.body, change.after()) {
            _ if !wins => Verdict::Drop,
            (Some(row), None) => Verdict::Replace(Change::new(Action::Delete, row.clone(), None)),
            (row, _) => Verdict::Replace(Change::new(
                if row.is_some() { Action::Update } else { Action::Insert },
                change.body.clone(),
                row.clone(),
            )),
        }
    }
}

impl Turn<'_> {
    /// A row that no longer fits its schema is as good as unknown.
    pub fn row(&self, endpoint: &Endpoint, key: &str) -> Result<Option<Row>> {
        let sql = "select body, root, seq, earlier_seq from rows where endpoint = ? and key = ?";
        let Some((body, root, seq, earlier_seq)): Option<(Option<String>, _, _, _)> =
            self.store.one(sql, [&*endpoint.name, key])?
        else {
            return Ok(None);
        };
        Ok(fault(body.map(|body| endpoint.decode(&body, None)).transpose())?.ok().map(|body| Row {
            body,
            root,
            seq,
            earlier_seq,
        }))
    }

    pub fn set_row(
        &self,
        endpoint: &Endpoint,
        key: &str,
        message: &Message,
        seq: i64,
        old: Option<&Row>,
    ) -> Result<()> {
        let earlier = old.filter(|_| seq > 0).map_or(0, |old| old.seq);
        let row =
            (&*endpoint.name, key, message.change.after().map(json::encode), message.root, seq, earlier, self.now);
        self.store.execute("insert or replace into rows values (?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    /// Notes what a system says of its own row. Says whether the change has crossed a delivery, which will then undo it.
    pub fn note_own(&mut self, arrival: &Arrival) -> Result<bool> {
        let (from, message) = (&*arrival.from, &arrival.message);
        let [Some(key), old_key] =
            (if self.network.mirrored.contains(&from.name) { arrival.keys() } else { Default::default() })
        else {
            return Ok(false);
        };
        let (row, acked) = (self.row(from, &key)?, self.counters(&from.system)?.acked);
        if let (Some(old_key), Some(before)) = (&old_key, &message.change.before) {
            self.set_row(
                from,
                old_key,
                &message.with(Change::new(Action::Delete, before.clone(), None).into()),
                0,
                None,
            )?;
        }
        let expected = if old_key.is_some() { Some(None) } else { message.change.expected() };
        match (row.filter(|row| row.seq > 0), arrival.cause) {
            (Some(row), Some(applied)) if row.seq > applied => Ok(false),
            (Some(row), None)
                if !row.is(message.change.after())
                    && (row.earlier_seq > acked || expected.map_or(row.seq > acked, |it| !row.is(it))) =>
            {
                Ok(true)
            }
            _ => self.set_row(from, &key, message, 0, None).map(|()| false),
        }
    }
}
