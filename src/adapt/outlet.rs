//! Applies a system's queue at its destination: each message once, and each source transaction as one.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use itertools::Itertools;

use super::side::{Courier, POLL};
use super::{Adaptor, Destination, Fault, Host, Outgoing, Progress, Result, Side};
use crate::propagate::report::{Refused, Report};
use crate::propagate::{Action, Backlog, Change, Delivered, Store, Stuck};

/// How many messages, and bytes of them, are read at a time.
const PAGE: (usize, usize) = (4096, 2 << 20);
/// Source transactions go together up to so many messages.
const REACH: i64 = 16_384;
/// How long a transaction stays open for the next piece of its source's.
const PATIENCE: Duration = Duration::from_secs(3);
/// How often a transaction goes over what was refused in it, since a later row may be what an earlier one lacked.
const MOST_ROUNDS: usize = 8;
const MOST_REPLAYED: usize = 1000;

/// A schema and a key, or the `seq` of a message that has none.
type Lane = (String, String);

pub struct Outlet<'a> {
    side: &'a Side,
    adaptor: &'a dyn Adaptor,
    store: Store,
    courier: Courier<'a>,
    destination: Option<Box<dyn Destination>>,
    /// The last `seq` that is known to be applied.
    applied: i64,
    /// Whether the destination has been asked what it did before it was opened.
    is_in_step: bool,
    /// How the last transaction failed: at its commit, or for want of its source's end.
    is_strict: bool,
    awaits_end: bool,
    /// The first `seq` that is parked or refused in each lane, and the counts of what was parked when that was read.
    blocked: HashMap<Lane, i64>,
    counts: Option<(i64, i64)>,
    /// What the transaction has set aside and the hub is yet to park.
    refused: Vec<Refused>,
}

fn lane(schema: &str, key: Option<&str>, seq: i64) -> Lane {
    (schema.into(), key.map_or_else(|| seq.to_string(), Into::into))
}

impl<'a> Outlet<'a> {
    pub fn new(side: &'a Side, adaptor: &'a dyn Adaptor, host: &'a mut dyn Host) -> Result<Self> {
        let (store, courier) = (side.store()?, Courier::new(host));
        let (destination, is_in_step, is_strict, awaits_end, blocked, counts, refused) = Default::default();
        let applied = store.backlog(&side.system, 0, 0)?.acked;
        Ok(Self {
            side,
            adaptor,
            store,
            courier,
            destination,
            applied,
            is_in_step,
            is_strict,
            awaits_end,
            blocked,
            counts,
            refused,
        })
    }

    /// Opens the destination if the script writes to it, and says whether it is open and answers.
    pub fn probe(&mut self) -> Result<bool> {
        let is_written = self.side.endpoints.iter().any(|endpoint| self.side.network.is_written(endpoint));
        if is_written || self.destination.is_some() { self.destination()?.probe().map(|()| true) } else { Ok(false) }
    }

    fn destination(&mut self) -> Result<&mut dyn Destination> {
        let destination = self.destination.take().map_or_else(|| self.adaptor.destination(self.side), Ok)?;
        Ok(&mut **self.destination.insert(destination))
    }

    /// Does one transaction, and says whether there was any to do.
    pub fn step(&mut self) -> Result<bool> {
        match self.transact() {
            Err(Fault::RolledBack) => {
                (self.destination, self.counts) = (None, None);
                self.refused.clear();
                Ok(true)
            }
            outcome => outcome,
        }
    }

    fn transact(&mut self) -> Result<bool> {
        let (system, replays) = (&self.side.system, self.replays()?);
        let Backlog { sent, end, .. } = self.store.backlog(system, self.applied, REACH)?;
        let may_start =
            sent > self.applied && (end.is_some() || !self.awaits_end && self.destination()?.starts_early());
        if !may_start && replays.is_empty() {
            return self.courier.wait().map(|()| false);
        }
        let is_strict = self.is_strict;
        let progress = match self.destination()?.begin(is_strict)? {
            Some(done) if done.seq != self.applied || !self.is_in_step => self.resumed(done, sent)?,
            _ if !replays.is_empty() => self.replay(replays)?,
            _ => Progress { seq: self.apply(end)?, replayed: Vec::new() },
        };
        self.is_in_step = true;
        match self.destination()?.commit(&progress) {
            Err(Fault::Refused(_)) if !is_strict => {
                self.is_strict = true;
                return Err(Fault::RolledBack);
            }
            committed => committed?,
        }
        self.is_strict &= progress.seq == self.applied && progress.replayed.is_empty();
        (self.applied, self.awaits_end) = (progress.seq, false);
        let Progress { seq, replayed } = progress;
        self.courier.send(Report::Applied { system: system.clone(), seq, replayed })?;
        Ok(true)
    }

    /// The destination knows best: it may have committed just before a crash, or been restored from a backup.
    fn resumed(&mut self, done: Progress, sent: i64) -> Result<Progress> {
        let (system, next) = (&self.side.system, self.store.between(&self.side.system, [done.seq, sent], 1, 0)?);
        if done.seq > sent || done.seq < sent && next.first().is_none_or(|next| next.seq != done.seq + 1) {
            return Err(Fault::Broken(format!(
                "`{system}` has applied its messages up to {}, and the store has none that follows; if either was restored from \
                a backup, delete the row `{}` of the table `iql_applied`, and have `iql queue snapshot` send all rows again",
                done.seq, self.side.name
            )));
        }
        self.counts = None;
        Ok(done)
    }

    /// Reads what is parked if that has changed, and gives the `seq` of those to try again now.
    fn replays(&mut self) -> Result<Vec<i64>> {
        let system = &self.side.system;
        if self.counts == Some(self.store.stuck_counts(system)?) {
            return Ok(Vec::new());
        }
        self.courier.wait()?;
        let (counts, mut due) = (self.store.stuck_counts(system)?, Vec::new());
        self.blocked.clear();
        for Stuck { seq, lane: name, key, is_due } in self.store.stuck(system)? {
            let lane = lane(name.split_once(&format!("{system}.")).unwrap_or_default().1, key.as_deref(), seq);
            if is_due && seq <= self.applied && due.len() < MOST_REPLAYED && !self.blocked.contains_key(&lane) {
                due.push(seq);
            } else {
                self.blocked.entry(lane).or_insert(seq);
            }
        }
        self.counts = due.is_empty().then_some(counts);
        Ok(due)
    }

    fn replay(&mut self, mut seqs: Vec<i64>) -> Result<Progress> {
        let messages = seqs.iter().filter_map(|seq| self.store.stuck_message(&self.side.system, *seq).transpose());
        self.offer_page(messages.try_collect()?)?;
        self.try_refused_again()?;
        seqs.retain(|seq| self.refused.iter().all(|refused| refused.message.seq != *seq));
        self.park_refused()?;
        Ok(Progress { seq: self.applied, replayed: seqs })
    }

    /// Applies up to an end, and gives it, unless it is too long in coming.
    fn apply(&mut self, mut end: Option<i64>) -> Result<i64> {
        let (system, mut reached, mut since) = (&self.side.system, self.applied, Instant::now());
        while end != Some(reached) {
            self.side.check()?;
            let backlog = self.store.backlog(system, self.applied.max(reached - 1), 0)?;
            end = end.or(backlog.end);
            let page = self.store.between(system, [reached, end.unwrap_or(backlog.sent)], PAGE.0, PAGE.1)?;
            match page.last() {
                Some(last) => {
                    reached = last.seq;
                    self.offer_page(page)?;
                    since = Instant::now();
                }
                None if end == Some(reached) => {}
                None if end.is_some() => {
                    return Err(Fault::Broken(format!("the store no longer has the messages of `{system}`")));
                }
                None if since.elapsed() > PATIENCE => {
                    self.awaits_end = true;
                    return Err(Fault::RolledBack);
                }
                None => std::thread::park_timeout(POLL),
            }
            if self.refused.len() > PAGE.0 {
                self.try_refused_again().and_then(|()| self.park_refused())?;
            }
        }
        self.try_refused_again()?;
        self.park_refused().map(|()| reached)
    }

    fn offer_page(&mut self, page: Vec<Delivered>) -> Result<()> {
        let mut messages = Vec::with_capacity(page.len());
        for delivered in page {
            let read = self.side.network.endpoint(&self.side.system, Some(&delivered.schema)).and_then(|to| {
                let before = delivered.before.as_deref().map(|before| to.decode_given(before)).transpose()?;
                let action = Action::named(&delivered.action).unwrap_or(Action::Update);
                Ok((to.clone(), Change::new(action, to.decode_given(&delivered.body)?, before)))
            });
            match read {
                Ok((to, change)) => messages.push(Outgoing { seq: delivered.seq, to, change, delivered }),
                Err(error) => {
                    self.offer(std::mem::take(&mut messages))?;
                    let to = self.side.network.endpoint(&self.side.system, Some(&delivered.schema));
                    let key = to.ok().and_then(|to| super::capture::salvaged(to, &delivered.body).key(to));
                    self.set_aside(delivered, key, Some(format!("it no longer fits its schema: {error}")));
                }
            }
        }
        self.offer(messages)
    }

    /// What the destination refuses is tracked down by halving.
    fn offer(&mut self, mut messages: Vec<Outgoing>) -> Result<()> {
        let key = |message: &Outgoing| message.to.key_of(&message.change.body);
        if !self.blocked.is_empty() {
            let is_held = |it: &mut Outgoing| {
                self.blocked.get(&lane(&it.to.schema, key(it).as_deref(), it.seq)).is_some_and(|first| *first <= it.seq)
            };
            for message in messages.extract_if(.., is_held).collect_vec() {
                let key = key(&message);
                self.set_aside(message.delivered, key, None);
            }
        }
        let side = self.side;
        side.check()?;
        match if messages.is_empty() { Ok(()) } else { self.destination()?.apply(side, &messages) } {
            Err(Fault::Refused(reason)) if messages.len() == 1 => {
                let (key, message) = (key(&messages[0]), messages.remove(0));
                self.set_aside(message.delivered, key, Some(reason));
                Ok(())
            }
            Err(Fault::Refused(_)) => {
                let later = messages.split_off(messages.len() / 2);
                self.offer(messages).and_then(|()| self.offer(later))
            }
            outcome => outcome,
        }
    }

    fn set_aside(&mut self, message: Delivered, key: Option<String>, reason: Option<String>) {
        if reason.is_some() {
            let first = self.blocked.entry(lane(&message.schema, key.as_deref(), message.seq)).or_insert(message.seq);
            *first = message.seq.min(*first);
        }
        self.refused.push(Refused { message, key, reason });
    }

    fn try_refused_again(&mut self) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let (mut again, mut is_any) = (std::mem::take(&mut self.refused), false);
            for Refused { message, key, .. } in again.iter().filter(|refused| refused.reason.is_some()) {
                let lane = lane(&message.schema, key.as_deref(), message.seq);
                is_any |= self.blocked.get(&lane) == Some(&message.seq) && self.blocked.remove(&lane).is_some();
            }
            again.sort_by_key(|refused| refused.message.seq);
            let count = again.len();
            self.offer_page(again.into_iter().map(|refused| refused.message).collect())?;
            if !is_any || self.refused.len() == count {
                break;
            }
        }
        Ok(())
    }

    /// They are parked ahead of the commit that passes over them.
    fn park_refused(&mut self) -> Result<()> {
        if self.refused.is_empty() {
            return Ok(());
        }
        self.refused.sort_by_key(|refused| refused.message.seq);
        self.courier.send(Report::Refused(self.side.system.clone(), std::mem::take(&mut self.refused)))?;
        self.courier.wait()
    }
}
