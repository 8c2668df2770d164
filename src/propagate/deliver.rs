//! Puts what routes have made in the queues, in the order of the messages that caused it.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::conflict::{Standing, Verdict};
use super::error::Result;
use super::message::{Action, Change, Message};
use super::network::Endpoint;
use super::parking::Event;
use super::route::{Dependency, Policy, Step};
use super::store::Cell;
use super::turn::{Arrival, Turn};
use crate::value::Value;

/// The outputs of one instance, from one message or timer.
pub struct Made<'a> {
    /// The number of that message.
    pub order: i64,
    pub dependency: &'a Dependency,
    pub causes: Vec<i64>,
    pub outputs: Vec<(usize, Message)>,
}

/// A message that fits its destination, and what made it.
pub struct Delivery<'d> {
    pub to: &'d Endpoint,
    pub message: Message,
    pub policy: Option<&'d Policy>,
    pub dependency: &'d str,
    pub causes: &'d [i64],
}

/// A delivery that is parked.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    system: String,
    schema: String,
    message: Message,
    policy: Option<Policy>,
    dependency: String,
    causes: Vec<i64>,
}

impl Made<'_> {
    /// An update that changes the destination's key is a delete and an insert, and those two for one key are an update.
    fn deliveries(&self) -> Vec<Delivery<'_>> {
        let mut all: Vec<Delivery> = Vec::with_capacity(self.outputs.len());
        for (step, message) in &self.outputs {
            let Step::Propagate { to, action, policy, .. } = &self.dependency.steps[*step].0 else {
                unreachable!("only it has outputs")
            };
            if message.trail.barred.iter().any(|system| **system == *to.system) {
                continue;
            }
            let (Change { body, before, .. }, dependency) = (&*message.change, &*self.dependency.name);
            let mut add =
                |message| all.push(Delivery { to, message, policy: policy.as_ref(), dependency, causes: &self.causes });
            let changed =
                |action, body: &Value, before| message.with(Arc::new(Change::new(action, body.clone(), before)));
            match (before.as_ref().filter(|before| !to.same_key(before, body)), action) {
                (Some(before), None | Some(Action::Update | Action::Insert)) => {
                    add(changed(Action::Delete, before, None));
                    add(changed(action.unwrap_or(Action::Insert), body, None));
                }
                (_, Some(action)) => add(changed(*action, body, before.clone().filter(|_| *action == Action::Update))),
                (_, None) => add(message.clone()),
            }
        }
        if all.len() > 1 && all.iter().any(|delivery| delivery.message.change.action == Action::Delete) {
            return paired(all);
        }
        all
    }
}

/// A delete is left out if the same message also gives its key a row.
fn paired(mut all: Vec<Delivery>) -> Vec<Delivery> {
    let key =
        |delivery: &Delivery| Some((delivery.to.name.clone(), delivery.to.key_of(&delivery.message.change.body)?));
    let is_delete = |delivery: &Delivery| delivery.message.change.action == Action::Delete;
    let mut rows: HashMap<_, Option<Arc<Change>>> =
        all.iter().filter(|it| !is_delete(it)).filter_map(key).map(|key| (key, None)).collect();
    all.retain(|delivery| match key(delivery).filter(|_| is_delete(delivery)).and_then(|key| rows.get_mut(&key)) {
        Some(deleted) => deleted.insert(delivery.message.change.clone()).action != Action::Delete,
        None => true,
    });
    for delivery in all.iter_mut().filter(|delivery| delivery.message.change.action == Action::Insert) {
        if let Some(deleted) = key(delivery).and_then(|key| rows.remove(&key)).flatten() {
            let before = Some(deleted.body.clone()).filter(|_| !deleted.is_partial);
            delivery.message.change =
                Arc::new(Change::new(Action::Update, delivery.message.change.body.clone(), before));
        }
    }
    all
}

impl Turn<'_> {
    /// Delivers all that has been made. The `arrivals` are the messages that have just come in.
    pub fn deliver(&mut self, arrivals: &[Arrival]) -> Result<()> {
        let mut all = std::mem::take(&mut self.made);
        all.sort_by_key(|made| made.order);
        let mut all = all.iter().peekable();
        for arrival in arrivals.iter().filter(|arrival| self.network.mirrored.contains_key(&arrival.from.name)) {
            self.send_all(all.peeking_take_while(|made| made.order < arrival.number))?;
            let own = all.peeking_take_while(|made| made.order == arrival.number);
            self.arbitrate(arrival, own.flat_map(Made::deliveries).collect())?;
        }
        self.send_all(all)
    }

    fn send_all<'m>(&mut self, all: impl Iterator<Item = &'m Made<'m>>) -> Result<()> {
        all.flat_map(Made::deliveries).try_for_each(|delivery| self.send(delivery, Standing::Open, None).map(drop))
    }

    /// Says whether it went out.
    pub fn send(&mut self, mut delivery: Delivery, standing: Standing, parked: Option<i64>) -> Result<bool> {
        let to = delivery.to;
        if !self.network.mirrored.contains_key(&to.name) {
            return self.enqueue(&delivery).map(|_| true);
        }
        let (key, row) = (to.key_of(&delivery.message.change.body), self.row(to, &delivery.message.change.body)?);
        let is_held = standing != Standing::Settled && self.is_blocked(&to.name, || [key.clone(), None], parked)?;
        let reason = match row.as_ref().map_or(Verdict::Deliver, |row| row.judge(&delivery, standing)) {
            _ if is_held => None,
            Verdict::Drop => return Ok(false),
            Verdict::Park(reason) => Some(reason),
            verdict => {
                if let Verdict::Replace(change) = verdict {
                    delivery.message.change = Arc::new(change);
                }
                let seq = self.enqueue(&delivery)?;
                return self.note_delivered(to, &delivery.message, seq, row).map(|()| true);
            }
        };
        let Delivery { message, policy, dependency, causes, .. } = delivery;
        let (system, schema, latest) = (to.system.to_string(), to.schema.to_string(), causes.last().copied());
        let parcel = Parcel {
            system,
            schema,
            message,
            policy: policy.cloned(),
            dependency: dependency.into(),
            causes: causes.into(),
        };
        self.park(&to.name, [key, None], &Event::Delivery(Box::new(parcel)), latest, reason, parked).map(|()| false)
    }

    pub fn redeliver(&mut self, parcel: &Parcel, is_forced: bool, id: i64) -> Result<()> {
        let (to, change) = (&**self.network.endpoint(&parcel.system, Some(&parcel.schema))?, &parcel.message.change);
        let change = Change {
            body: to.fit_given(&change.body)?,
            before: change.before.as_ref().map(|it| to.fit_given(it)).transpose()?,
            ..**change
        };
        // It takes its place among the changes now, and not where it came.
        let sql = "update sqlite_sequence set seq = seq + 1 where name = 'log' returning seq";
        let (root,) = self.store.one(sql, [])?.unwrap_or_default();
        let (message, policy) = (Message { root, ..parcel.message.with(Arc::new(change)) }, parcel.policy.as_ref());
        let delivery = Delivery { to, message, policy, dependency: &parcel.dependency, causes: &parcel.causes };
        let has_gone = self.send(delivery, if is_forced { Standing::Forced } else { Standing::Open }, Some(id))?;
        parcel.causes.last().filter(|_| has_gone).map_or(Ok(()), |number| self.reinstate(*number, to, root))
    }

    /// Gives its `seq`.
    pub fn enqueue(&mut self, Delivery { to, message, dependency, causes, .. }: &Delivery) -> Result<i64> {
        let counters = self.counters(&to.system)?;
        counters.sent += 1;
        let (seq, place, change) = (counters.sent, counters.place(counters.sent), &message.change);
        self.note_delivery(to, message, place, causes);
        let (first, all) =
            (causes.iter().min().unwrap_or(&0), (causes.len() > 1).then(|| serde_json::to_string(causes)).transpose()?);
        let passed = serde_json::to_string(&message.trail.passed)?;
        let row = [
            place.into(),
            (&*to.schema).into(),
            change.action.name().into(),
            Cell::Json(Some(&change.body)),
            Cell::Json(change.before.as_ref()),
            (*dependency).into(),
            self.version.into(),
            (*first).into(),
            Cell::Text(all.as_deref()),
            (&*passed).into(),
            message.root.into(),
            self.now.into(),
        ];
        self.queued.add(self.store, row).map(|()| seq)
    }
}
