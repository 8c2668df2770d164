//! The one writer of a store. Each of its transactions takes messages in, advances instances and puts out what they make.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use ring::digest::{Context, SHA256};

use super::error::{Error, Result};
use super::intake::{Incoming, Lines};
use super::network::Network;
use super::report::Report;
use super::store::{Ids, Store, Sweeper, unusable};
use super::task::Task;
use super::tool::Functions;
use super::trial::Computed;
use super::turn::Turn;
use crate::value::Name;

/// A time since 1970, or a length of time.
pub type Millis = i64;

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as Millis)
}

/// How long, and among how many newer ones, a message is kept once nothing waits for it.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub time: Millis,
    pub messages: i64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { time: 7 * 24 * 3_600_000, messages: 5_000_000 }
    }
}

pub enum Request {
    /// Messages of one system, which are taken in together or not at all.
    Send(Vec<Incoming>),
    /// The same, for more than should be in memory at once.
    Lines(Box<Lines>),
    Ack {
        system: String,
        seq: i64,
    },
    /// A program has run, or has failed for this reason.
    Done(Task, Option<String>),
    Report(Report),
}

impl Request {
    /// The system whose messages it brings, and how many those are.
    pub fn messages(&self) -> Option<(&str, usize)> {
        match self {
            Self::Send(messages) => Some((messages.first()?.system(), messages.len())),
            Self::Report(Report::Captured(capture)) => Some((&capture.system, capture.piece.messages.len())),
            Self::Lines(lines) => Some((&lines.system, lines.count)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub accepted: usize,
    /// The messages whose ids had come before.
    pub repeated: usize,
}

/// What one transaction did.
#[derive(Debug, Default)]
pub struct Tally {
    /// One for each request.
    pub replies: Vec<Result<Reply>>,
    /// Each system that got messages, and how many.
    pub delivered: Vec<(Name, i64)>,
    /// The lane and the reason of each thing that it parked.
    pub parked: Vec<(Name, String)>,
    /// The destination and the description of each fault that has come into a view.
    pub faults: Vec<(Name, String)>,
    pub has_tasks: bool,
    /// In a trial, what the steps have computed.
    pub(crate) computed: Vec<Computed>,
}

pub struct Hub {
    store: Store,
    network: Arc<Network>,
    version: i64,
    retention: Retention,
    ids: Ids,
    /// When what is deferred is next tried.
    retries_at: Millis,
    sweeper: Sweeper,
    /// When it last swept, and how many messages have come and gone out since.
    swept: (Millis, usize),
    _lock: Option<File>,
}

impl Hub {
    /// It fails if another hub has the store. Without a folder, its store is temporary.
    pub fn open(folder: Option<&Path>, retention: Retention) -> Result<Self> {
        let store = folder.map_or_else(Store::temporary, Store::open)?;
        // The others read each page once, so only its connection has a large cache.
        store.0.pragma_update(None, "cache_size", -16_000)?;
        let lock = |folder: &Path| {
            let file = File::create(folder.join("lock")).map_err(|error| unusable(folder, error))?;
            match file.try_lock() {
                Ok(()) => Ok(file),
                Err(TryLockError::WouldBlock) => Err(unusable(folder, "another iql process has it")),
                Err(TryLockError::Error(error)) => Err(unusable(folder, error)),
            }
        };
        let (network, sweeper, swept) = Default::default();
        let (_lock, ids) = (folder.map(lock).transpose()?, Ids::load(&store, retention)?);
        Ok(Self { store, network, version: 0, retention, ids, retries_at: 0, sweeper, swept, _lock })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn set_retention(&mut self, retention: Retention) {
        self.retention = retention;
    }

    pub fn network(&self) -> &Arc<Network> {
        &self.network
    }

    /// The systems that an adaptor has read, and that its script does not.
    pub fn unread_sources(&self) -> Result<Vec<String>> {
        let all = self.store.all::<(String,)>("select system from sources", [])?.into_iter().map(|(system,)| system);
        Ok(all.filter(|system| !self.network.is_source(system)).collect())
    }

    /// The version of the script that it runs.
    pub fn version(&self) -> i64 {
        self.version
    }

    fn transact<T>(store: &Store, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = store.begin()?;
        let outcome = work()?;
        transaction.commit()?;
        Ok(outcome)
    }

    /// From now on it runs this network, whose functions are these. An instance whose route has changed too much for it to
    /// go on has its messages parked.
    pub fn load(&mut self, network: Arc<Network>, functions: &mut dyn Functions, now: Millis) -> Result<Tally> {
        let (store, mut digest) = (&self.store, Context::new(&SHA256));
        network.files.iter().for_each(|(_, text)| {
            [&text.len().to_le_bytes(), text.as_bytes()].into_iter().for_each(|it| digest.update(it))
        });
        let digest = digest.finish();
        let (version, tally) = Self::transact(store, || {
            let latest: Option<(i64, Vec<u8>)> =
                store.one("select version, digest from scripts order by version desc", [])?;
            let version = match latest {
                Some((version, known)) if known == digest.as_ref() => version,
                _ => {
                    let version =
                        store.insert("insert into scripts (digest, loaded) values (?, ?)", (digest.as_ref(), now))?;
                    let add = |(name, text): &(String, String)| {
                        store.execute("insert into script_files values (?, ?, ?)", (version, name, text))
                    };
                    network.files.iter().try_for_each(|file| add(file).map(drop))?;
                    version
                }
            };
            network.systems().try_for_each(|name| {
                let sql = "insert or ignore into systems (name, since) values (?, (select coalesce(max(number), 0) from log))";
                store.execute(sql, [name]).map(drop)
            })?;
            let mut turn = Turn::new(store, &mut self.ids, &network, functions, version, now);
            turn.retire_changed()?;
            turn.set_up_live()?;
            turn.release_lost()?;
            Ok((version, turn.finish()?))
        })?;
        (self.network, self.version, self.retries_at) = (network, version, 0);
        Ok(tally)
    }

    /// When a transaction would next have something to do by itself.
    pub fn next_due(&self) -> Result<Option<Millis>> {
        let sql = "select iif(exists (select 1 from parked where resolution is not null and (place is null or resolution = 'drop')), 0, (select min(deadline) from instances where deadline is not null and held_by is null))";
        Ok(self.store.one(sql, [])?.and_then(|(due,)| due))
    }

    /// Does what is due, and then the requests in order, and has it all on disk before it returns. The messages have to
    /// be from its network. After an error nothing has happened.
    pub fn commit(&mut self, requests: &[Request], functions: &mut dyn Functions, now: Millis) -> Result<Tally> {
        const RETRY_EVERY: Millis = 400;
        const SWEEP_EVERY: (Millis, usize) = (1000, 10_000);
        let is_due = self.next_due()?.is_some_and(|due| due <= now);
        let sweeps = now.abs_diff(self.swept.0) >= SWEEP_EVERY.0 as u64 || self.swept.1 >= SWEEP_EVERY.1;
        if sweeps {
            // If this fails the ids stay in memory, and the store may still take an acknowledgement.
            let _ = self.ids.settle(&self.store, self.retention);
        }
        let (store, sweeper, swept) = (&self.store, &mut self.sweeper, &mut self.swept);
        Self::transact(store, || {
            let mut turn = Turn::new(store, &mut self.ids, &self.network, functions, self.version, now);
            if is_due {
                turn.resolve_parked()?;
                turn.fire_timers()?;
            }
            if now >= self.retries_at {
                let (started, retried) = (Instant::now(), turn.retry_deferred());
                // It leaves at least half of the time to other work.
                self.retries_at = now + RETRY_EVERY + 2 * started.elapsed().as_millis() as Millis;
                retried?;
            }
            let replies = turn.serve_all(requests)?;
            if requests.is_empty() {
                crate::live::Spaces::settle_all(&store.0)?;
            }
            if sweeps || requests.is_empty() {
                turn.republish()?;
            }
            if sweeps {
                turn.expire_early(now.saturating_sub(self.retention.time))?;
            }
            let tally = Tally { replies, ..turn.finish()? };
            swept.1 += tally.replies.iter().flatten().map(|reply| reply.accepted).sum::<usize>();
            swept.1 += tally.delivered.iter().map(|(_, count)| *count as usize).sum::<usize>();
            if sweeps {
                sweeper.sweep(store, self.retention, now, SWEEP_EVERY.1 + 2 * std::mem::replace(swept, (now, 0)).1)?;
            }
            Ok(tally)
        })
    }

    /// Commits the requests, and goes on until no timer is due and no program is left to run. Gives all that was parked, and all new faults.
    pub fn settle(
        &mut self,
        mut requests: Vec<Request>,
        functions: &mut dyn Functions,
        clock: &dyn Fn() -> Millis,
        runs_programs: bool,
    ) -> Result<Tally> {
        let mut all = Tally::default();
        loop {
            let tally = self.commit(&requests, functions, clock())?;
            tally.replies.into_iter().try_for_each(|reply| reply.map(drop))?;
            all.parked.extend(tally.parked);
            all.faults.extend(tally.faults);
            let control = functions.control();
            let run = |task: Task| (if runs_programs { task.run(Task::TIME_LIMIT, &control) } else { Ok(()) }, task);
            requests = self
                .store
                .next_tasks()?
                .into_iter()
                .map(run)
                .map(|(ran, task)| Request::Done(task, ran.err()))
                .collect();
            if control.is_cancelled() {
                return Err(Error::Cancelled);
            } else if requests.is_empty() && self.next_due()?.is_none_or(|due| due > clock()) {
                return Ok(all);
            }
        }
    }
}
