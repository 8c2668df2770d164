//! Tells when a change meets a row that another change has got to first, and which of them stays.
//!
//! In a cycle that is decided once, when the change first comes in. From then on, the later of two winners stays
//! everywhere, so that all systems end with the same one.

use std::cmp::Ordering;
use std::sync::Arc;

use itertools::Itertools;

use super::deliver::Delivery;
use super::error::Result;
use super::json;
use super::message::{Action, Change, Message};
use super::network::Endpoint;
use super::record::{canonical, field_of};
use super::route::Policy;
use super::turn::{Arrival, Turn, fault};
use crate::value::Value;

/// A row as its system will have it, once that has applied its queue.
pub struct Row {
    /// There is none once it is deleted.
    body: Option<Value>,
    root: i64,
    /// The last delivery for it, or 0 if the system has changed it since.
    seq: i64,
    /// Until this is acknowledged, a change from the same body does not show that the system has applied `seq`.
    doubt: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// Its policy decides.
    Open,
    /// It has won already, and gives way only to a later winner.
    Settled,
    Forced,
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

    /// The change from one state of a row to another, unless it is in neither.
    fn between(old: Option<&Value>, new: Option<&Value>) -> Option<Self> {
        Some(match new {
            Some(new) => {
                Self::new(if old.is_some() { Action::Update } else { Action::Insert }, new.clone(), old.cloned())
            }
            None => Self::new(Action::Delete, old?.clone(), None),
        })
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
    /// What is delivered to a table may lack fields, so only those that both have count.
    fn is(&self, body: Option<&Value>) -> bool {
        let (Some(Value::Record(own)), Some(Value::Record(other))) = (&self.body, body) else {
            return self.body.as_ref() == body;
        };
        let differs =
            |(place, (name, value))| field_of(other, place, name).is_some_and(|it| canonical(it) != canonical(value));
        !own.iter().map(|(name, value)| (name, value)).enumerate().any(differs)
    }

    fn is_in_step(&self, change: &Change) -> bool {
        self.is(change.after()) || change.expected().is_some_and(|expected| self.is(expected))
    }

    /// Whether it is newer than what a delivery holds, if both have the field that its policy compares. A tie goes to
    /// the change that came last.
    fn is_newer(&self, Delivery { to, message, policy, .. }: &Delivery) -> Option<bool> {
        let (Some(Policy::Newest(place)), Some(Value::Record(own)), Value::Record(new)) =
            (policy, &self.body, &message.change.body)
        else {
            return None;
        };
        let (name, _) = to.fields().get(*place).filter(|_| !message.change.is_partial)?;
        Some(
            compare(field_of(own, *place, name)?, field_of(new, *place, name)?)
                .then(self.root.cmp(&message.root))
                .is_gt(),
        )
    }

    pub fn judge(&self, delivery: &Delivery, standing: Standing) -> Verdict {
        let (Message { change, root, .. }, policy) =
            (&delivery.message, delivery.policy.filter(|_| standing == Standing::Open));
        let wins = match policy {
            None if standing != Standing::Forced && *root < self.root => false,
            None if standing == Standing::Settled && *root == self.root && self.is(change.after()) => false,
            _ if self.is_in_step(change) => return Verdict::Deliver,
            Some(Policy::Newest(_)) => self.is_newer(delivery) != Some(true),
            // Without `before` nothing shows that its sender had not seen the row.
            _ if change.expected().is_none() => true,
            Some(Policy::KeepTarget) => false,
            Some(Policy::Park) => {
                let row = self.body.as_ref().map_or("deleted".to_owned(), json::encode);
                return Verdict::Park(format!("it conflicts with the row in `{}`, which is {row}", delivery.to.name));
            }
            Some(Policy::KeepSource) | None => true,
        };
        Change::between(self.body.as_ref(), change.after()).filter(|_| wins).map_or(Verdict::Drop, Verdict::Replace)
    }

    /// Whether a delivery will undo a change that the row's own system has made.
    fn undoes(&self, expected: Option<Option<&Value>>, acked: i64) -> bool {
        self.seq > 0 && (self.doubt > acked || expected.map_or(self.seq > acked, |expected| !self.is(expected)))
    }
}

impl Turn<'_> {
    /// A row that no longer fits its schema is as good as unknown.
    pub fn row(&self, endpoint: &Endpoint, body: &Value) -> Result<Option<Row>> {
        let sql = "select body, root, seq, doubt from rows where endpoint = ? and key = ?";
        let Some((body, root, seq, doubt)): Option<(Option<String>, _, _, _)> =
            self.store.one(sql, (&*endpoint.name, endpoint.key_of(body)))?
        else {
            return Ok(None);
        };
        Ok(fault(body.map(|body| endpoint.decode_given(&body)).transpose())?.ok().map(|body| Row {
            body,
            root,
            seq,
            doubt,
        }))
    }

    fn set_row(&mut self, endpoint: &Endpoint, change: &Change, root: i64, [seq, doubt]: [i64; 2]) -> Result<()> {
        self.note_settled(endpoint, change, root);
        let row = (
            &*endpoint.name,
            endpoint.key_of(&change.body),
            change.after().map(json::encode),
            root,
            seq,
            doubt,
            self.now,
        );
        self.store.execute("insert or replace into rows values (?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    /// Notes the delivery `seq` of a change to a row that was `old`.
    pub fn note_delivered(
        &mut self,
        to: &Endpoint,
        Message { change, root, .. }: &Message,
        seq: i64,
        old: Option<Row>,
    ) -> Result<()> {
        let doubt = old.map_or(0, |old| if old.is(change.after()) { seq } else { old.seq });
        self.set_row(to, change, *root, [seq, doubt])
    }

    /// Sends what has been made of a change to a row that is kept, and notes the change.
    pub fn arbitrate(&mut self, arrival: &Arrival, deliveries: Vec<Delivery>) -> Result<()> {
        let (network, from, change) = (self.network, &*arrival.from, &*arrival.message.change);
        let (row, is_inner) = (self.row(from, &change.body)?, |it: &Delivery| network.share_cycle(from, it.to));
        let inner = || deliveries.iter().filter(|it| is_inner(it));
        let mut loses = false;
        if arrival.cause.is_none() && inner().map(|it| &it.to.name).all_unique() {
            for delivery in inner() {
                let verdict = self
                    .row(delivery.to, &delivery.message.change.body)?
                    .map(|row| row.judge(delivery, Standing::Open));
                // Round a ring, the newer row may be on its way to the sender and no further yet.
                let is_overtaken =
                    |own: &Row| own.seq > 0 && !own.is_in_step(change) && own.is_newer(delivery) == Some(true);
                loses |= matches!(verdict, Some(Verdict::Drop)) || row.as_ref().is_some_and(is_overtaken);
            }
        }
        let (is_contested, mut wins) = (inner().next().is_some(), false);
        for delivery in deliveries.into_iter().filter(|it| !(loses && is_inner(it))) {
            let is_inner = is_inner(&delivery);
            let standing = if is_inner && arrival.cause.is_some() { Standing::Settled } else { Standing::Open };
            wins |= self.send(delivery, standing, None)? && is_inner;
        }
        match arrival.cause {
            Some(seq) => self.note_applied(arrival, seq, row),
            None => self.note_own(arrival, row, wins, is_contested && !wins),
        }
    }

    fn note_own(&mut self, arrival: &Arrival, row: Option<Row>, wins: bool, loses: bool) -> Result<()> {
        let (from, Message { change, root, .. }) = (&*arrival.from, &arrival.message);
        let (root, mut expected) =
            (if loses { row.as_ref().map_or(0, |row| row.root) } else { *root }, change.expected());
        if let Some(before) = change.before.as_ref().filter(|before| !from.same_key(before, &change.body)) {
            self.set_row(from, &Change::new(Action::Delete, before.clone(), None), root, [0, 0])?;
            expected = Some(None);
        }
        let acked = self.counters(&from.system)?.acked;
        match row {
            Some(row) if row.is(change.after()) && row.seq > acked => self.set_row(from, change, root, [row.seq; 2]),
            Some(row) if !row.is(change.after()) && row.undoes(expected, acked) => {
                if wins {
                    self.restore(arrival, row.body.as_ref(), change.after(), root)
                } else {
                    Ok(())
                }
            }
            _ => self.set_row(from, change, root, [0, 0]),
        }
    }

    /// The system says that it has applied the delivery `seq`.
    fn note_applied(&mut self, arrival: &Arrival, seq: i64, row: Option<Row>) -> Result<()> {
        let (from, Message { change, root, .. }) = (&*arrival.from, &arrival.message);
        match row {
            Some(row) if row.seq > seq => Ok(()),
            Some(row) if *root < row.root && self.network.share_cycle(from, from) => {
                self.restore(arrival, change.after(), row.body.as_ref(), row.root)
            }
            _ => self.set_row(from, change, *root, [0, 0]),
        }
    }

    /// A parked change has gone through after all, as the winner `root`, so its own system gets it back if need be.
    pub fn reinstate(&mut self, number: i64, to: &Endpoint, root: i64) -> Result<()> {
        let Some(arrival) = fault(self.arrival(number))?.ok().filter(|it| self.network.share_cycle(&it.from, to))
        else {
            return Ok(());
        };
        let (from, change) = (&*arrival.from, &*arrival.message.change);
        match self.row(from, &change.body)? {
            Some(row) if row.is(change.after()) => self.set_row(from, change, root, [row.seq, row.doubt]),
            Some(row) => self.restore(&arrival, row.body.as_ref(), change.after(), root),
            None => Ok(()),
        }
    }

    /// Gives a system back the winning state of a row, after a delivery that has undone it or will.
    fn restore(&mut self, arrival: &Arrival, old: Option<&Value>, new: Option<&Value>, root: i64) -> Result<()> {
        let Some(change) = Change::between(old, new).filter(|_| old.map(canonical) != new.map(canonical)) else {
            return Ok(());
        };
        let (to, message) = (&*arrival.from, Message { root, ..arrival.message.with(Arc::new(change)) });
        let delivery = Delivery { to, message, policy: None, dependency: "on conflict", causes: &[arrival.number] };
        let seq = self.enqueue(&delivery)?;
        self.set_row(to, &delivery.message.change, root, [seq; 2])
    }
}
