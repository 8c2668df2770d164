//! Keeps the adaptors of a server running, each side on a thread of its own.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

use super::outlet::Outlet;
use super::side::POLL;
use super::{Adaptor, Fault, Host, Intake, Result, Side, Source};
use crate::control::Control;
use crate::propagate::Network;
use crate::value::Name;

/// The first and the longest wait after a fault.
const BACK_OFF: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];
/// How often a side looks at what has not woken it.
const TICK: Duration = Duration::from_millis(500);
/// How long a stop waits for the threads. What they leave undone is done at the next start.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Source,
    Destination,
}

/// The metrics of one side.
#[derive(Clone, Default)]
pub struct Health {
    pub connected: Gauge,
    pub retries: Counter,
    pub lag: Gauge,
    pub stopped: Gauge,
    /// Why it has last failed.
    pub reason: Arc<Mutex<String>>,
}

#[derive(Default)]
pub struct Supervisor {
    threads: HashMap<(Name, Role), JoinHandle<()>>,
    control: Control,
    /// Those of the sources that are databases.
    capturing: Vec<Health>,
}

/// One side's thread.
struct Worker<H> {
    side: Side,
    role: Role,
    host: H,
    health: Health,
    /// Whether the system's own changes are being captured, if they are wanted. Nothing is written over them before.
    is_captured: Arc<AtomicBool>,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["source", "destination"][self as usize]
    }
}

impl Health {
    pub(super) fn note_connected(&self, side: &Side, role: Role) {
        if self.connected.set(1) == 0 {
            tracing::info!(system = &*side.system, side = role.name(), "an adaptor is connected");
        }
    }
}

impl Supervisor {
    /// Runs the adaptors of this network, each once the one that it replaces has ended.
    pub fn start<H: Host + Send + 'static>(
        &mut self,
        network: &Arc<Network>,
        (folder, identity): (&Path, &str),
        equip: impl Fn(&Side, Role) -> (H, Health),
    ) {
        std::mem::take(&mut self.control).cancel();
        self.wake();
        self.capturing.clear();
        for system in network.attached.keys() {
            let side = Side::new(system, network, folder.into(), identity, self.control.clone());
            let (is_source, is_captured) = (network.is_source(system), Arc::new(AtomicBool::new(false)));
            is_captured.store(!is_source || side.endpoints.iter().all(|it| it.table.is_none()), Relaxed);
            for role in [Role::Source, Role::Destination].into_iter().skip(usize::from(!is_source)) {
                let ((host, health), earlier) = (equip(&side, role), self.threads.remove(&(system.clone(), role)));
                self.capturing.extend((role == Role::Source && !is_captured.load(Relaxed)).then(|| health.clone()));
                let worker = Worker { side: side.clone(), role, host, health, is_captured: is_captured.clone() };
                let thread =
                    std::thread::Builder::new().name(role.name().into()).stack_size(8 << 20).spawn(move || {
                        _ = earlier.map(JoinHandle::join);
                        worker.run();
                    });
                self.threads.insert((system.clone(), role), thread.expect("the system has room for a thread"));
            }
        }
    }

    /// Whether each database's changes are being captured, or that has failed.
    pub fn has_started(&self) -> bool {
        self.capturing.iter().all(|health| health.connected.get() == 1 || health.retries.get() > 0)
    }

    /// Has the destinations look at their queues.
    pub fn wake(&self) {
        self.threads
            .iter()
            .filter(|((_, role), _)| *role == Role::Destination)
            .for_each(|(_, it)| it.thread().unpark());
    }

    pub fn stop(self) {
        let since = Instant::now();
        self.control.cancel();
        self.wake();
        while since.elapsed() < GRACE && !self.threads.values().all(JoinHandle::is_finished) {
            std::thread::sleep(POLL);
        }
    }
}

/// Reads once, and says whether the source has caught up.
pub(super) fn read(source: &mut dyn Source, intake: &mut Intake) -> Result<bool> {
    intake.side.check()?;
    intake.look_for_requests()?;
    if !source.read(intake.side, intake)? {
        return intake.send_ended().map(|()| false);
    }
    // The rest of a transaction that was cut short has not come again, and never will.
    if intake.is_open() {
        intake.close();
    }
    intake.flush().map(|()| true)
}

impl<H: Host> Worker<H> {
    fn run(mut self) {
        let (system, side) = (self.side.system.clone(), self.role.name());
        let (mut delay, mut logged) = (BACK_OFF[0], None);
        while self.side.check().is_ok() {
            let since = Instant::now();
            let outcome = catch_unwind(AssertUnwindSafe(|| self.work()));
            let reason = match outcome.unwrap_or_else(|_| Err(Fault::Broken("this is a fault in iql".into()))) {
                Ok(()) | Err(Fault::Stopped) => return,
                Err(Fault::Broken(reason)) => reason,
                Err(Fault::Refused(_) | Fault::RolledBack) => "the destination has refused a commit".into(),
            };
            if self.health.connected.set(0) == 1 && since.elapsed() > 2 * delay {
                (delay, logged) = (BACK_OFF[0], None);
            }
            if logged.replace(reason.clone()).as_ref() != Some(&reason) {
                tracing::error!(system = &*system, side, reason, "an adaptor has failed, and will try again");
            }
            *self.health.reason.lock().expect("no holder panics") = reason;
            self.health.retries.inc();
            _ = self.side.pause(delay);
            delay = BACK_OFF[1].min(2 * delay);
        }
    }

    fn work(&mut self) -> Result<()> {
        let Self { side, role, host, health, is_captured } = self;
        let adaptor: Box<dyn Adaptor> = super::of(&side.network.attached[&side.system])?;
        if *role == Role::Source {
            let (mut intake, mut source) = (Intake::new(side, host, health)?, adaptor.source(side)?);
            loop {
                let has_caught_up = read(&mut *source, &mut intake)?;
                health.note_connected(side, *role);
                is_captured.store(true, Relaxed);
                if has_caught_up {
                    side.pause(source.pause())?;
                }
            }
        }
        let (mut outlet, mut probed) = (Outlet::new(side, &*adaptor, host)?, None::<Instant>);
        loop {
            side.check()?;
            if probed.is_none_or(|probed| probed.elapsed() > 2 * TICK) {
                outlet.probe()?.then(|| health.note_connected(side, *role));
                probed = Some(Instant::now());
            }
            if !is_captured.load(Relaxed) {
                side.pause(POLL)?;
            } else if !outlet.step()? {
                std::thread::park_timeout(TICK);
            }
        }
    }
}
