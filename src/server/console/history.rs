//! The messages that the store keeps, parked or not, and what became of each.

use axum::extract::State;
use axum::http::Uri;
use serde_json::{Value, json};

use crate::propagate::{self, Store, Wanted};
use crate::server::refusal::{Refusal, Result};
use crate::server::report::not_kept;
use crate::server::request::{parameters, parsed};
use crate::server::state::Shared;
use crate::web::json;

const PAGE: usize = 50;

pub async fn parked(State(state): Shared, uri: Uri) -> Result {
    let [lane, after] = parameters(&uri, ["lane", "after"])?.map(|value| value.map(String::from));
    let after = after.map_or(Ok(0), |id| parsed(&id, "`after` is the id of a parked message"))?;
    state
        .with_store(move |store| {
            let mut items = store.stays(lane.as_deref(), after, PAGE + 1)?;
            let more = items.len() > PAGE;
            items.truncate(PAGE);
            let total = lane.map_or_else(|| store.waiting_and_parked(), |lane| store.backlog_of(&lane))?.1;
            Ok(json(json!({"items": items, "more": more, "total": total, "lanes": store.lanes(200)?})))
        })
        .await
}

pub async fn list(State(state): Shared, uri: Uri) -> Result {
    let [from, to, search, before] =
        parameters(&uri, ["from", "to", "search", "before"])?.map(|it| it.map(String::from));
    let before = before.map(|number| parsed(&number, "`before` is a number")).transpose()?;
    let (is_outgoing, wanted) =
        (to.is_some(), Wanted { system: to.or(from), search: search.unwrap_or_default(), before, count: PAGE });
    let list =
        move |store: &Store| if is_outgoing { store.list_outgoing(&wanted) } else { store.list_incoming(&wanted) };
    let (items, next) = state.with_store(list).await?;
    Ok(json(json!({"items": items, "next": next})))
}

fn incoming(store: &Store, number: i64) -> propagate::Result<Option<Value>> {
    let Some(message) = store.incoming(number)? else { return Ok(None) };
    let applied = message.cause.map(|seq| store.outgoing(&message.system, seq)).transpose()?.flatten();
    let (made, is_whole) = store.made_of(&message, 2 * PAGE)?;
    Ok(Some(json!({
        "message": message, "causes": Vec::from_iter(applied), "made": made, "whole": is_whole,
        "parked": store.stays_of_incoming(number)?, "waiting": store.waiting_on(number)?,
    })))
}

fn outgoing(store: &Store, system: &str, seq: i64) -> propagate::Result<Option<Value>> {
    let Some(message) = store.outgoing(system, seq)? else { return Ok(None) };
    Ok(Some(json!({
        "message": message, "causes": store.causes_of(system, seq, 2 * PAGE)?, "made": [], "whole": true,
        "parked": store.stays_of_outgoing(system, seq)?, "waiting": [],
    })))
}

pub async fn message(State(state): Shared, uri: Uri) -> Result {
    let [to, number] = parameters(&uri, ["to", "number"])?.map(|value| value.map(String::from));
    let number =
        parsed(&number.unwrap_or_default(), "`number` is a message's number in the log, or with `to` its `seq`")?;
    let missing = Refusal::not_found(match &to {
        Some(system) => not_kept(system, number),
        None => format!("no message {number} has come in, or it is past its retention"),
    });
    let found =
        state.with_store(move |store| to.map_or_else(|| incoming(store, number), |to| outgoing(store, &to, number)));
    found.await?.map(json).ok_or(missing)
}
