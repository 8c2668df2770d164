//! The requests of the administrator.

use axum::extract::{Path, State};
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::refusal::{Refusal, Result};
use super::report::{self, JSON_LINES, lines};
use super::request::{most, parameters, parsed};
use super::state::Shared;
use crate::propagate::Resolution;
use crate::web::json;

const MOST_PARKED: usize = 10_000;

fn listed(text: String) -> Response {
    ([(CONTENT_TYPE, JSON_LINES)], text).into_response()
}

pub async fn queues(State(state): Shared) -> Result {
    state.with_store(|store| Ok(listed(lines(&store.depths()?, report::depth)))).await
}

pub async fn parked(State(state): Shared, uri: Uri) -> Result {
    let [max, after] = parameters(&uri, ["max", "after"])?;
    let count = most(max.as_deref())?.min(MOST_PARKED);
    let after = after.map_or(Ok(0), |id| parsed(&id, "`after` is the id of a parked message"))?;
    state.with_store(move |store| Ok(listed(lines(&store.parked(after, count)?, report::parked)))).await
}

pub async fn faults(State(state): Shared, uri: Uri) -> Result {
    let [max] = parameters(&uri, ["max"])?;
    let count = most(max.as_deref())?.min(MOST_PARKED);
    state.with_store(move |store| Ok(listed(lines(&store.faults(count)?, report::fault)))).await
}

pub async fn resolve(State(state): Shared, Path(id): Path<String>, uri: Uri, resolution: Resolution) -> Result {
    let [lane] = parameters(&uri, ["lane"])?.map(|lane| lane.map(String::from));
    let id = (id != "all").then(|| parsed(&id, "a parked message is named by its id, or by `all`")).transpose()?;
    match (state.with_store(move |store| store.resolve_in(lane.as_deref(), id, resolution)).await?, id) {
        (0, Some(id)) => Err(Refusal::not_found(report::not_parked(id))),
        (marked, _) => {
            tracing::info!(id, marked, ?resolution, "parked messages are marked");
            // The hub carries the marks out before it answers.
            state.ask(super::committer::Job::Flush).await?;
            Ok(json(json!({"marked": marked})))
        }
    }
}

pub async fn trace(State(state): Shared, Path((system, seq)): Path<(String, String)>) -> Result {
    let seq = parsed(&seq, "a `seq` is a number")?;
    let (missing, mut text) = (Refusal::not_found(report::not_kept(&system, seq)), String::new());
    report::provenance(
        &state.with_store(move |store| store.provenance(&system, seq)).await?.ok_or(missing)?,
        &mut text,
    );
    Ok(json(text))
}

pub async fn script(State(state): Shared, Path(version): Path<String>) -> Result {
    let version = parsed(&version, "a version is a number")?;
    let files = state.with_store(move |store| store.script(version)).await?;
    if files.is_empty() {
        return Err(Refusal::not_found(report::no_version(version)));
    }
    Ok(listed(lines(&files, report::file)))
}

pub async fn reload(State(state): Shared) -> Result {
    Ok(json(json!({"version": super::reload::reload(&state).await?})))
}
