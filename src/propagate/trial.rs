//! Runs some of a network on sample messages. Its store is temporary, and it starts no program and no adaptor.

use std::sync::Arc;

use itertools::Itertools;

use super::error::Result;
use super::hub::{Hub, Millis, Request, Retention, now};
use super::intake::Incoming;
use super::live::{Faulty, Live};
use super::machine::is_true;
use super::network::Network;
use super::route::{Dependency, Step};
use super::store::{Delivered, Parked};
use super::tool::Functions;
use crate::value::{Name, Value};

/// Of each kind of thing that it tells, and of the rounds of timers and programs.
pub const MOST: usize = 100;

#[derive(Default)]
pub struct Trial {
    pub computed: Vec<Computed>,
    /// Each after its system.
    pub delivered: Vec<(String, Delivered)>,
    /// How many were delivered in all.
    pub total: i64,
    /// The commands that would have run.
    pub programs: Vec<Vec<String>>,
    pub parked: Vec<Parked>,
    pub faults: Vec<Faulty>,
    /// How many instances still wait, and whether any of those has a timer.
    pub waiting: i64,
    pub has_timers: bool,
}

/// What one step has made of one message.
#[derive(Debug)]
pub struct Computed {
    pub dependency: Name,
    /// Its place among the steps that compute something.
    pub tool: usize,
    pub value: Result<Value>,
}

impl Computed {
    pub(super) fn new(dependency: &Dependency, step: usize, value: &Result<Value>) -> Self {
        let is_test = matches!(dependency.steps[step].0, Step::Filter { .. } | Step::Unless { .. });
        Self {
            dependency: dependency.name.clone(),
            tool: dependency.steps[..step].iter().filter(|(step, _)| step.tool().is_some()).count(),
            value: value.clone().map(|value| if is_test { Value::Bool(is_true(&value)) } else { value }),
        }
    }
}

impl Network {
    /// With only these dependencies, and only the views that are published to these schemas.
    pub(crate) fn for_trial(&self, has_dependency: impl Fn(&str) -> bool, has_view: impl Fn(&str) -> bool) -> Self {
        let mut dependencies = self.dependencies.clone();
        dependencies.retain(|name, _| has_dependency(name));
        let views = self.live.views.iter().filter(|view| has_view(&view.to.name)).cloned().collect();
        let live = Live { sources: self.live.sources.clone(), views, later: Vec::new(), epoch: self.live.epoch };
        let active = dependencies.len();
        let network = Self::new(self.systems.clone(), dependencies, active, self.mirrored.clone(), Vec::new());
        Self { live, is_tried: true, ..network }
    }
}

/// Sends the messages one by one. If it `advances`, it then puts the clock forward from timer to timer.
pub fn run(network: Network, functions: &mut dyn Functions, messages: Vec<Incoming>, advances: bool) -> Result<Trial> {
    let (mut hub, mut trial) =
        (Hub::open(None, Retention { time: Millis::MAX, messages: i64::MAX })?, Trial::default());
    let (mut clock, mut messages) = (now(), messages.into_iter());
    hub.load(Arc::new(network), functions, clock)?;
    for _ in 0..messages.len() + MOST {
        let requests = match hub.store().next_tasks()? {
            tasks if !tasks.is_empty() => {
                trial.programs.extend(tasks.iter().map(|task| task.command().to_vec()));
                tasks.into_iter().map(|task| Request::Done(task, None)).collect_vec()
            }
            _ if let Some(message) = messages.next() => vec![Request::Send(vec![message])],
            _ => {
                let Some(due) = hub.next_due()?.filter(|due| advances || *due <= clock) else { break };
                clock = clock.max(due);
                Vec::new()
            }
        };
        let tally = hub.commit(&requests, functions, clock)?;
        tally.replies.into_iter().try_for_each(|reply| reply.map(drop))?;
        trial.computed.extend(tally.computed.into_iter().take(MOST - trial.computed.len()));
    }
    let store = hub.store();
    for depth in store.depths()?.into_iter().filter(|depth| depth.sent > 0) {
        let pending = store.pending(&depth.system, MOST - trial.delivered.len(), 1 << 20)?;
        trial.delivered.extend(pending.into_iter().map(|message| (depth.system.clone(), message)));
        trial.total += depth.sent;
    }
    let (waiting, has_timers) = (store.waiting_and_parked()?.0, hub.next_due()?.is_some());
    Ok(Trial { parked: store.parked(0, MOST)?, faults: store.faults(MOST)?, waiting, has_timers, ..trial })
}
