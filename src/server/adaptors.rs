//! Joins the adaptors to the hub's thread, and to the metrics.

use std::sync::{Arc, Mutex};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::oneshot;

use super::committer::{Job, Parsed};
use super::metrics::add;
use super::state::{State, locked};
use crate::adapt::{Fault, Health, Host, Receipt, Role, Side, Supervisor};
use crate::propagate::{Network, Request};
use crate::value::Name;

type BySide<M> = Family<[(&'static str, String); 2], M>;

pub struct Gauges {
    connected: BySide<Gauge>,
    retries: BySide<Counter>,
    lag: BySide<Gauge>,
    stopped: BySide<Gauge>,
    /// Those of the sides that run.
    pub sides: Mutex<Vec<(Name, Role, Health)>>,
}

/// The hub, for an adaptor of this network.
struct Served {
    state: Arc<State>,
    network: Arc<Network>,
}

impl Gauges {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            connected: add(registry, "adaptor_connected", "1 while an adaptor's source or destination is connected"),
            retries: add(registry, "adaptor_retries", "How often it has failed, and been started again"),
            lag: add(registry, "adaptor_lag_seconds", "How old the changes are that a source is reading"),
            stopped: add(registry, "adaptor_tables_stopped", "A source's tables whose changes are not passed on"),
            sides: Mutex::default(),
        }
    }

    fn of(&self, side: &Side, role: Role) -> Health {
        let labels = [("system", side.system.to_string()), ("side", role.name().into())];
        let of_source = |family: &BySide<Gauge>| {
            if role == Role::Source { family.get_or_create(&labels).clone() } else { Gauge::default() }
        };
        let (connected, retries) =
            (self.connected.get_or_create(&labels).clone(), self.retries.get_or_create(&labels).clone());
        let (lag, stopped) = (of_source(&self.lag), of_source(&self.stopped));
        let health = Health { connected, retries, lag, stopped, reason: Arc::default() };
        locked(&self.sides).push((side.system.clone(), role, health.clone()));
        health
    }
}

/// Replaces the adaptors that run with those of the current network.
pub fn start(supervisor: &mut Supervisor, state: &Arc<State>, identity: &str) {
    let (network, gauges) = (state.current().network, &state.metrics.adaptors);
    [&gauges.connected, &gauges.lag, &gauges.stopped].into_iter().for_each(Family::clear);
    locked(&gauges.sides).clear();
    supervisor.start(&network, (&state.settings().store, identity), |side, role| {
        (Served { state: state.clone(), network: network.clone() }, gauges.of(side, role))
    });
}

impl Host for Served {
    /// An adaptor bounds its own memory, and so takes no room.
    fn submit(&mut self, request: Request) -> Receipt {
        let (room, (reply, answer)) = (self.state.intake.clone().try_acquire_many_owned(0), oneshot::channel());
        let parsed = Parsed { network: self.network.clone(), _room: room.expect("it is never closed") };
        self.state.submit(Job::Commit { request, parsed: Some(parsed), reply });
        Box::new(|| match answer.blocking_recv() {
            Ok(Ok(Some(_))) => Ok(()),
            Ok(Err(refusal)) => Err(Fault::Broken(refusal.reason)),
            Ok(Ok(None)) | Err(_) => Err(Fault::Stopped),
        })
    }

    fn reload(&self) {
        self.state.stale.notify_one();
    }
}
