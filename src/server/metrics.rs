//! Figures for Prometheus. Those that the store knows are read from it for each scrape.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::IntoResponse;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::adaptors::Gauges;
use super::refusal::Result;
use super::state::Shared;
use super::traffic::{Direction, Traffic};
use crate::propagate::{self, Depth, Reply, Store, now};

type By<M> = Family<[(&'static str, String); 1], M>;

pub struct Metrics {
    registry: Registry,
    requests: By<Counter>,
    accepted: By<Counter>,
    repeated: By<Counter>,
    parked: By<Counter>,
    pub commit_seconds: Histogram,
    pub script_version: Gauge,
    pub script_refused: Gauge,
    pub adaptors: Gauges,
    pub traffic: Traffic,
}

pub fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let (mut registry, commit_seconds) =
            (Registry::with_prefix("iql"), Histogram::new(exponential_buckets(0.001, 2.0, 14)));
        registry.register("commit_seconds", "How long a transaction takes, with its sync", commit_seconds.clone());
        Self {
            requests: add(&mut registry, "requests", "Requests that were answered"),
            accepted: add(&mut registry, "messages_accepted", "Messages that came in"),
            repeated: add(
                &mut registry,
                "messages_repeated",
                "Messages that were dropped for an id that had come before",
            ),
            parked: add(&mut registry, "messages_parked", "How often a message was parked"),
            script_version: add(&mut registry, "script_version", "The version of the script that runs"),
            script_refused: add(&mut registry, "script_refused", "1 while the script on disk is faulty"),
            adaptors: Gauges::new(&mut registry),
            traffic: Traffic::default(),
            commit_seconds,
            registry,
        }
    }

    pub fn note_request(&self, status: u16) {
        self.requests.get_or_create(&[("status", status.to_string())]).inc();
    }

    pub fn note_reply(&self, system: &str, reply: &Reply) {
        let label = [("system", system.to_owned())];
        self.accepted.get_or_create(&label).inc_by(reply.accepted as u64);
        self.repeated.get_or_create(&label).inc_by(reply.repeated as u64);
        self.traffic.note(system, Direction::In, reply.accepted as u64);
    }

    pub fn note_parked(&self, lane: &str, count: usize) {
        self.parked.get_or_create(&[("lane", lane.to_owned())]).inc_by(count as u64);
    }
}

fn of_store(store: &Store) -> propagate::Result<Registry> {
    let mut registry = Registry::with_prefix("iql");
    let delivered: By<Counter> = add(&mut registry, "messages_delivered", "Messages that were put in a queue");
    let depth: By<Gauge> = add(&mut registry, "queue_depth", "Messages that are not acknowledged");
    let age: By<Gauge> = add(&mut registry, "queue_age_seconds", "How long the oldest of those has waited");
    for Depth { system, sent, acked, oldest } in store.depths()? {
        let label = [("system", system)];
        delivered.get_or_create(&label).inc_by(sent as u64);
        depth.get_or_create(&label).set(sent - acked);
        age.get_or_create(&label).set(oldest.map_or(0, |at| (now() - at) / 1000));
    }
    let faults: By<Gauge> = add(&mut registry, "view_faults", "Rows on which a published view fails now");
    for (destination, count) in store.fault_counts()? {
        faults.get_or_create(&[("destination", destination)]).set(count);
    }
    let (waiting, parked) = store.waiting_and_parked()?;
    registry.register(
        "instances_waiting",
        "Instances that wait for a message, a time or a program",
        ConstGauge::new(waiting),
    );
    registry.register("parked", "Messages that are parked now", ConstGauge::new(parked));
    registry.register(
        "store_bytes",
        "The size of the store, less the room in it that is free",
        ConstGauge::new(store.size()?),
    );
    Ok(registry)
}

/// OpenMetrics text is also the older Prometheus text, which a browser shows.
pub async fn scrape(State(state): Shared, headers: HeaderMap) -> Result {
    let (stored, mut text) = (state.with_store(of_store).await?, String::new());
    encode_registry(&mut text, &state.metrics.registry)
        .and_then(|()| encode(&mut text, &stored))
        .expect("a string takes any text");
    let kind = match headers.get(ACCEPT).and_then(|value| value.to_str().ok()) {
        Some(wanted) if wanted.contains("application/openmetrics-text") => {
            "application/openmetrics-text; version=1.0.0; charset=utf-8"
        }
        _ => "text/plain; version=0.0.4; charset=utf-8",
    };
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}
