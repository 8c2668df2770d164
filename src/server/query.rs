//! `POST /query`. Each request has a session of its own, which copies the rows that it reads from the store, so the hub neither
//! waits for it nor shares anything with it.

use std::num::NonZero;
use std::ops::ControlFlow;

use axum::body::Body;
use axum::extract::State;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::refusal::{Refusal, Result};
use super::report::JSON_LINES;
use super::request::{most, parameters, read_body};
use super::state::{Shared, aside};
use crate::output::write_json;
use crate::propagate::Store;
use crate::{Control, Options, Script, Session};

const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 256 << 20;

/// Stops the work when nobody waits for it any more.
struct Waiting(Control);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub async fn query(State(state): Shared, uri: Uri, body: Body) -> Result {
    let [max] = parameters(&uri, ["max"])?;
    let limit = Some(most(max.as_deref())?.min(MOST_ROWS));
    let text = String::from_utf8(read_body(body, &state.gate(None), &state.settings).await?.bytes);
    let text = text.map_err(|_| Refusal::invalid("the statements are not UTF-8 text"))?;
    let answer = async {
        // One at a time and on one thread, which leaves the hub its share of the machine.
        let turn = state.querying.clone().lock_owned().await;
        let options = Options { limit, threads: NonZero::new(1), ..state.origin.options.clone() };
        let session = aside(move || Session::new(options).map_err(|_| Refusal::internal())).await?;
        let (_waiting, script, folder) =
            (Waiting(session.control()), state.current().script, state.settings.store.clone());
        aside(move || {
            let _turn = turn;
            answer(session, &script.ok_or_else(Refusal::internal)?, &text, Store::open(&folder)?)
        })
        .await
    };
    let answer = tokio::time::timeout(state.settings.timeout, answer).await.map_err(|_| {
        let time = humantime::format_duration(state.settings.timeout);
        Refusal::invalid(format!("this takes longer than {time}; see `--timeout`"))
    })?;
    Ok(([(CONTENT_TYPE, JSON_LINES)], answer?).into_response())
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
