//! The hub's thread. The requests that come during one transaction go together into the next, and share its sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use itertools::Itertools;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::console::LazyCatalog;
use super::programs::Programs;
use super::refusal::{Refusal, Result};
use super::reserve::Reserve;
use super::state::{Current, State, locked};
use super::traffic::Direction;
use super::{Loaded, Settings};
use crate::Session;
use crate::adapt::Supervisor;
use crate::propagate::{self, Hub, Network, Reply, Request, Tally, Task, now};

/// How often it looks for marks on parked messages and for a changed script, and sweeps when there is no other work.
const TICK: Duration = Duration::from_millis(500);

/// How long it waits for databases before it lets the server listen.
const START_UP: Duration = Duration::from_secs(5);

type Answer<T> = oneshot::Sender<Result<T>>;
type Client = (Answer<Option<Reply>>, Option<Parsed>);

pub enum Job {
    /// There is no reply to messages that were checked against another network than the one that runs.
    Commit {
        request: Request,
        parsed: Option<Parsed>,
        reply: Answer<Option<Reply>>,
    },
    Done(Task, Option<String>),
    /// Does what is due.
    Flush(Answer<()>),
    /// Takes up the settings as they are now.
    Tune(Answer<()>),
    /// Gives the script's version.
    Load(Box<Loaded>, Answer<i64>),
    /// Stops once no program runs.
    Drain,
    Abort,
}

/// What messages were checked against, and the room that they take.
pub struct Parsed {
    pub network: Arc<Network>,
    pub _room: OwnedSemaphorePermit,
}

/// The requests of one transaction, and for each who waits for it.
#[derive(Default)]
struct Group {
    requests: Vec<Request>,
    clients: Vec<Option<Client>>,
    messages: usize,
}

pub struct Committer {
    hub: Hub,
    session: Session,
    state: Arc<State>,
    jobs: mpsc::Receiver<Job>,
    programs: Programs,
    reserve: Reserve,
    adaptors: Supervisor,
    /// The store's, after which adaptors name what they make.
    identity: String,
    /// The ends of programs that the store has failed to take.
    unrecorded: Vec<Request>,
    /// Whether the last transaction failed. Timers then wait for the next tick, lest it spin.
    is_failing: bool,
    may_have_tasks: bool,
    /// A session may tell of a change only once.
    is_stale: bool,
}

impl Group {
    fn add(&mut self, request: Request, client: Option<Client>) {
        self.messages += request.messages().map_or(1, |(_, count)| count);
        self.requests.push(request);
        self.clients.push(client);
    }
}

impl Committer {
    pub fn new(mut hub: Hub, loaded: Loaded, state: Arc<State>, jobs: mpsc::Receiver<Job>) -> propagate::Result<Self> {
        let Loaded { mut session, network } = loaded;
        let tally = hub.load(network, &mut session, now())?;
        let (reserve, identity) = (Reserve::new(&state.settings().store), hub.store().identity()?);
        let (programs, adaptors, unrecorded, is_failing, is_stale) = Default::default();
        let mut committer = Self {
            hub,
            session,
            state,
            jobs,
            programs,
            reserve,
            adaptors,
            identity,
            unrecorded,
            is_failing,
            may_have_tasks: true,
            is_stale,
        };
        committer.publish(&tally);
        // Whoever waits for the server to listen then has each change as a message, and none as part of a first snapshot.
        let since = Instant::now();
        while !committer.adaptors.has_started() && since.elapsed() < START_UP {
            let (group, _) = committer.gather(Instant::now() + TICK / 50);
            let _ = committer.commit(group);
        }
        Ok(committer)
    }

    pub fn run(mut self) {
        let (mut tick, mut is_draining) = (Instant::now(), false);
        while !(is_draining && self.programs.are_done()) {
            if self.may_have_tasks && !*self.state.stopping.borrow() {
                self.may_have_tasks = self.programs.start(self.hub.store(), &self.state).is_err();
            }
            let (mut group, other) = self.gather(tick);
            if Instant::now() >= tick {
                self.look_at_script();
                self.unrecorded.drain(..).for_each(|request| group.add(request, None));
                tick = Instant::now() + TICK;
            }
            let committed = self.commit(group);
            match other {
                Some(Job::Flush(reply)) => _ = reply.send(committed),
                Some(Job::Load(loaded, reply)) => _ = reply.send(self.load(*loaded)),
                Some(Job::Tune(reply)) => _ = reply.send(self.tune(&self.state.settings())),
                Some(Job::Drain) => is_draining = true,
                Some(Job::Abort) => break,
                _ => {}
            }
        }
        self.programs.stop();
        // Those that wait for an answer get none.
        drop(self.jobs);
        self.adaptors.stop();
    }

    /// Waits for a job, a timer or the tick. Takes the requests that are there, up to a job of another kind.
    fn gather(&self, tick: Instant) -> (Group, Option<Job>) {
        let due = self.hub.next_due().ok().flatten().filter(|_| !self.is_failing);
        let due = due.map_or(TICK, |due| Duration::from_millis(due.saturating_sub(now()).max(0) as u64));
        let first = self.jobs.recv_timeout(tick.saturating_duration_since(Instant::now()).min(due)).ok();
        let mut group = Group::default();
        for job in first.into_iter().chain(self.jobs.try_iter()) {
            match job {
                Job::Commit { parsed: Some(parsed), reply, .. }
                    if !Arc::ptr_eq(&parsed.network, self.hub.network()) =>
                {
                    let _ = reply.send(Ok(None));
                }
                Job::Commit { request, parsed, reply } => group.add(request, Some((reply, parsed))),
                Job::Done(task, failure) => group.add(Request::Done(task, failure), None),
                other => return (group, Some(other)),
            }
            if group.messages >= self.state.settings().batch.get() {
                break;
            }
        }
        (group, None)
    }

    /// If a transaction fails, each of its requests is tried alone: a full disk may still take an acknowledgement.
    fn commit(&mut self, Group { requests, clients, .. }: Group) -> Result<()> {
        let together = self.transact(&requests);
        for (place, (request, client)) in requests.iter().zip(clients).enumerate() {
            let reply = match &together {
                Ok(replies) => replies[place].clone().map_err(Refusal::from),
                Err(refusal) if requests.len() == 1 => Err(refusal.clone()),
                Err(_) => self.transact(std::slice::from_ref(request)).and_then(|mut replies| Ok(replies.remove(0)?)),
            };
            match (request, &reply) {
                (_, Ok(reply)) if let Some((system, _)) = request.messages() => {
                    self.state.metrics.note_reply(system, reply);
                }
                (Request::Done(task, _), Ok(_)) => {
                    self.programs.note_done(&task.dependency);
                    self.may_have_tasks = true;
                }
                (Request::Done(task, failure), Err(_)) => {
                    self.unrecorded.push(Request::Done(task.clone(), failure.clone()))
                }
                _ => {}
            }
            if let Some((client, _)) = client {
                let _ = client.send(reply.map(Some));
            }
        }
        together.map(drop)
    }

    fn transact(&mut self, requests: &[Request]) -> Result<Vec<propagate::Result<Reply>>> {
        let started = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.commit_with_room(requests)));
        self.session.rest();
        // What a stylesheet says may quote a message, so it stays out of the log.
        self.session.control().take_notes();
        let outcome = outcome.map_err(|_| Refusal::internal()).and_then(|outcome| Ok(outcome?));
        if let (Err(refusal), false) = (&outcome, self.is_failing) {
            tracing::error!(reason = refusal.reason, "a transaction failed");
        }
        self.is_failing = outcome.is_err();
        let tally = outcome?;
        if !requests.is_empty() {
            self.state.metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        }
        if !requests.is_empty() || !tally.delivered.is_empty() {
            self.adaptors.wake();
        }
        self.announce(&tally);
        Ok(tally.replies)
    }

    /// New messages may not take the last of the disk.
    fn commit_with_room(&mut self, requests: &[Request]) -> propagate::Result<Tally> {
        let brings_messages = requests.iter().any(|request| request.messages().is_some());
        if brings_messages {
            self.reserve.hold(self.hub.store())?;
        }
        match self.hub.commit(requests, &mut self.session, now()) {
            Err(propagate::Error::Full) if !brings_messages && self.reserve.release() => {
                self.hub.store().checkpoint()?;
                self.hub.commit(requests, &mut self.session, now())
            }
            outcome => outcome,
        }
    }

    /// A reason for parking may quote a message too.
    fn announce(&mut self, tally: &Tally) {
        self.may_have_tasks |= tally.has_tasks;
        for (system, count) in &tally.delivered {
            self.state.gate(Some(system)).delivered.notify_waiters();
            self.state.metrics.traffic.note(system, Direction::Out, *count as u64);
        }
        for (lane, count) in tally.parked.iter().counts_by(|(lane, _)| &**lane) {
            self.state.metrics.note_parked(lane, count);
            tracing::warn!(lane, count, "messages are parked; `iql queue parked` says why");
        }
        for (destination, count) in tally.faults.iter().counts_by(|(destination, _)| &**destination) {
            tracing::error!(destination, count, "a destination lacks rows of its view; `iql queue faults` says why");
        }
    }

    fn look_at_script(&mut self) {
        self.is_stale = self.is_stale || self.session.is_stale();
        if self.is_stale {
            self.state.stale.notify_waiters();
        }
    }

    fn tune(&mut self, settings: &Settings) -> Result<()> {
        self.session.set_step_timeout(settings.step_timeout);
        self.hub.set_retention(settings.retention());
        Ok(self.hub.store().limit_size(settings.max_store.unwrap_or(u64::MAX))?)
    }

    fn load(&mut self, Loaded { mut session, network }: Loaded) -> Result<i64> {
        session.set_step_timeout(self.state.settings().step_timeout);
        let tally = self.hub.load(network, &mut session, now())?;
        (self.session, self.is_stale) = (session, false);
        self.publish(&tally);
        Ok(self.hub.version())
    }

    /// Has the other threads use the network that the hub has just loaded.
    fn publish(&mut self, tally: &Tally) {
        let (network, control, version) = (self.hub.network().clone(), self.session.control(), self.hub.version());
        self.session.rest();
        control.take_notes().into_iter().for_each(|note| tracing::info!(note));
        tracing::info!(
            version,
            systems = network.systems().count(),
            dependencies = network.dependencies().count(),
            "the script is loaded"
        );
        self.state.metrics.script_version.set(version);
        self.state.metrics.script_refused.set(0);
        *locked(&self.state.refusal) = None;
        let catalog = Some(Arc::new(LazyCatalog::new(network.clone(), self.session.inventory())));
        self.state.set_current(Current { network, control, script: self.session.served().cloned(), version, catalog });
        for system in self.hub.unread_sources().unwrap_or_default() {
            tracing::warn!(
                system,
                "the script no longer reads this system; `iql detach` stops it from keeping its changes"
            );
        }
        super::adaptors::start(&mut self.adaptors, &self.state, &self.identity);
        self.announce(tally);
    }
}
