//! `POST /query`. Each request has a session of its own, which copies the rows that it reads from the store, so the hub neither
//! waits for it nor shares anything with it.

use std::ops::ControlFlow;

use axum::body::Body;
use axum::extract::State;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::apart::apart;
use super::refusal::{Refusal, Result};
use super::report::JSON_LINES;
use super::request::{most, parameters, read_body};
use super::state::Shared;
use crate::output::write_json;
use crate::propagate::Store;
use crate::{Script, Session};

const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 256 << 20;

pub async fn query(State(state): Shared, uri: Uri, body: Body) -> Result {
    let [max] = parameters(&uri, ["max"])?;
    let limit = Some(most(max.as_deref())?.min(MOST_ROWS));
    let text = String::from_utf8(read_body(body, &state.gate(None), &state.settings()).await?.bytes);
    let text = text.map_err(|_| Refusal::invalid("the statements are not UTF-8 text"))?;
    let (script, folder) = (state.current().script.ok_or_else(Refusal::internal)?, state.settings().store.clone());
    let lines = apart(&state, &state.querying, move |mut session| {
        session.set_limit(limit);
        answer(session, &script, &text, Store::open(&folder)?)
    });
    Ok(([(CONTENT_TYPE, JSON_LINES)], lines.await?).into_response())
}

fn answer(mut session: Session, script: &Script, text: &str, store: Store) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    let done = session.network(script).and_then(|_| match session.control().is_cancelled() {
        true => Ok(()),
        false => session.consult(text, store, |outcome| {
            write_json(&mut lines, &outcome, false).expect("memory takes any bytes");
            if lines.len() > MOST_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }),
    });
    done.map_err(|errors| {
        Refusal::invalid(errors.iter().map(|error| session.render(error, false)).collect::<String>())
    })?;
    if lines.len() > MOST_BYTES {
        return Err(Refusal::invalid("the answer has more than 256 MiB; ask for fewer rows with `max`"));
    }
    Ok(lines)
}
