//! How the server is doing.

use std::cmp::Reverse;

use axum::extract::State;
use axum::http::Uri;
use itertools::Itertools;
use serde_json::json;

use super::catalog::Catalog;
use crate::adapt::{Health, Role};
use crate::propagate::{Depth, Faulty, now};
use crate::server::refusal::Result;
use crate::server::request::parameters;
use crate::server::state::{Shared, locked};
use crate::server::traffic::SLOT_SECONDS;
use crate::value::Name;
use crate::web::json;

/// Of the queues, the adaptors, the views and their faults. Those that need attention come first.
const MOST: usize = 50;

/// What every page shows.
pub async fn status(State(state): Shared) -> Result {
    let own = state.clone();
    state
        .with_store(move |store| {
            let (version, catalog, (waiting, parked)) =
                (own.current().version, Catalog::of(&own), store.waiting_and_parked()?);
            let (script, network, secrets) = (&catalog.documents[0], &catalog.network, &catalog.inventory.secrets);
            let refusal = locked(&own.refusal).clone().map(|reason| format!("{:.20000}", secrets.masked(&reason)));
            Ok(json(json!({
                "script": script.name, "revision": script.revision(), "version": version, "refusal": refusal,
                "edits": own.settings().edits, "systems": network.systems.len(), "flows": catalog.flows.len(),
                "waiting": waiting, "parked": parked,
            })))
        })
        .await
}

pub async fn monitor(State(state): Shared, uri: Uri) -> Result {
    let [search] = parameters(&uri, ["search"])?;
    let (search, own) = (search.unwrap_or_default().to_lowercase(), state.clone());
    state
        .with_store(move |store| {
            let (catalog, traffic, now) = (Catalog::of(&own), &own.metrics.traffic, now());
            let is_found = |name: &str| name.to_lowercase().contains(&search);
            let masked = |text: &str| format!("{:.2000}", catalog.inventory.secrets.masked(text));

            let mut depths = store.depths()?;
            depths.retain(|depth| catalog.network.has_system(&depth.system));
            let queued: i64 = depths.iter().map(|depth| depth.sent - depth.acked).sum();
            let lag = |oldest: Option<i64>| oldest.map(|at| (now - at).max(0) / 1000);
            let longest = lag(depths.iter().filter_map(|depth| depth.oldest).min());
            depths.retain(|depth| is_found(&depth.system));
            if depths.len() > MOST {
                depths.sort_by_key(|depth| Reverse((depth.sent - depth.acked, depth.sent)));
            }
            let queue = |Depth { system, sent, acked, oldest }: &Depth| {
                let traffic = traffic.series(Some(system)).map(Vec::from);
                json!({"system": system, "waiting": sent - acked, "sent": sent, "lag": lag(*oldest), "traffic": traffic})
            };

            let mut sides = locked(&own.metrics.adaptors.sides).clone();
            // A destination that nothing is sent to never connects.
            sides.retain(|(system, role, health)| {
                let is_written = || catalog.flows.values().flat_map(|flow| &flow.to).any(|to| to.system == *system);
                is_found(system) && (*role == Role::Source || health.connected.get() == 1 || is_written())
            });
            sides.sort_by_key(|(.., health)| health.connected.get());
            let adaptor = |(system, role, health): &(Name, Role, Health)| {
                json!({
                    "system": **system, "side": role.name(), "place": catalog.network.attached.get(system).map(|it| it.shown()),
                    "connected": health.connected.get() == 1, "retries": health.retries.get(), "lag": health.lag.get(),
                    "stopped": health.stopped.get(), "reason": masked(&locked(&health.reason)),
                })
            };

            let views = store.fault_counts()?.into_iter().filter(|(name, _)| is_found(name));
            let views = views.sorted_by_key(|(_, faults)| Reverse(*faults)).take(MOST);
            let views = views.map(|(name, faults)| json!({"query": catalog.queries.get(&*name).map(|it| &**it), "name": name, "faults": faults}));
            let fault = |Faulty { destination, place, reason, row, message, .. }: Faulty| {
                let (row, message) = (format!("{row:.300}"), message.map(|it| it.number));
                json!({"view": destination, "place": place, "reason": masked(&reason), "row": row, "message": message})
            };
            Ok(json(json!({
                "queued": queued, "lag": longest, "storeBytes": store.size()?,
                "slotSeconds": SLOT_SECONDS, "traffic": traffic.series(None).map(Vec::from),
                "queues": depths.iter().take(MOST).map(queue).collect_vec(), "queueCount": depths.len(),
                "adaptors": sides.iter().take(MOST).map(adaptor).collect_vec(),
                "views": views.collect_vec(), "faults": store.faults(MOST)?.into_iter().map(fault).collect_vec(),
            })))
        })
        .await
}
