//! The requests of a system: it sends messages, fetches its own, and acknowledges them.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::committer::{Job, Parsed};
use super::gate::ANSWER_BYTES;
use super::refusal::{Refusal, Result};
use super::report::JSON_LINES;
use super::request::{Held, most, parameters, parsed, read_body};
use super::state::{INTAKE_BYTES, Shared, aside};
use crate::propagate::{Delivered, Envelope, Format, Network, Reply, Request, Writer};
use crate::web::json;

const MOST_MESSAGES: usize = 50_000;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Messages as they were sent.
struct Posted {
    system: String,
    uri: Uri,
    kind: Kind,
    body: Bytes,
}

enum Kind {
    Lines,
    /// With the `charset`, if one is given.
    Xml(Option<String>),
}

impl Posted {
    fn parse(&self, network: &Network) -> Result<Request> {
        let Self { system, uri, kind, body } = self;
        if !network.has_system(system) {
            return Err(unknown(system));
        } else if let Kind::Xml(charset) = kind {
            let [id, schema, action, cause, before] = parameters(uri, ["id", "schema", "action", "cause", "before"])?;
            let (envelope, document) = (Envelope { id, schema, action, cause }, (&body[..], charset.as_deref()));
            return Ok(Request::Send(vec![network.parse_document(system, envelope, document, before.as_deref())?]));
        }
        let [] = parameters(uri, [])?;
        Ok(network.request_of(system, body, INTAKE_BYTES)?)
    }
}

fn unknown(system: &str) -> Refusal {
    Refusal::not_found(format!("the script has no system `{system:.60}`"))
}

fn kind(headers: &HeaderMap) -> Result<Kind> {
    let unsupported = |reason| Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return unsupported("the body has to come without a `Content-Encoding`");
    }
    let whole =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
    let mut parts = whole.split(';').map(str::trim);
    match parts.next().unwrap_or_default() {
        JSON_LINES | "application/jsonl" | "application/json" => Ok(Kind::Lines),
        "application/xml" | "text/xml" => {
            Ok(Kind::Xml(parts.find_map(|part| Some(part.strip_prefix("charset=")?.trim_matches('"').into()))))
        }
        _ => unsupported("the `Content-Type` has to be `application/x-ndjson` or `application/xml`"),
    }
}

pub async fn send(
    State(state): Shared,
    Path(system): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result {
    let (gate, kind) = (state.gate(Some(&system)), kind(&headers)?);
    let body = Bytes::from_owner(read_body(body, &gate, &state.settings()).await?);
    let (size, posted) = (body.len().min(INTAKE_BYTES) as u32, Arc::new(Posted { system, uri, kind, body }));
    // The hub hands back messages that were checked against a script which it has since replaced.
    loop {
        let room = state.intake.clone().acquire_many_owned(size).await.expect("it is never closed");
        let (network, own) = (state.current().network, posted.clone());
        let (request, parsed) = aside(move || Ok((own.parse(&network)?, Parsed { network, _room: room }))).await?;
        gate.pay_for(request.messages().map_or(0, |(_, count)| count), state.settings().max_rate)?;
        let job = |reply| Job::Commit { request, parsed: Some(parsed), reply };
        if let Some(Reply { accepted, repeated }) = state.ask(job).await? {
            return Ok(json(json!({"accepted": accepted, "repeated": repeated})));
        }
    }
}

/// An event's schema may be many times the size of its body.
fn answer(messages: &[Delivered], mut writer: Writer) -> String {
    let mut text = String::new();
    for message in messages {
        writer.write(message, &mut text);
        text.push('\n');
        if text.len() >= 2 * ANSWER_BYTES {
            break;
        }
    }
    text
}

pub async fn receive(State(state): Shared, Path(system): Path<String>, uri: Uri) -> Result {
    const WAIT: &str = "`wait` is a number of seconds";
    let [max, wait, format] = parameters(&uri, ["max", "wait", "format"])?;
    let format =
        format.map_or(Ok(Format::default()), |name| parsed(&name, &format!("`format` is {}", Format::NAMES)))?;
    let (count, seconds) = (most(max.as_deref())?.min(MOST_MESSAGES), wait.map_or(Ok(0.0), |it| parsed(&it, WAIT))?);
    let wait = Duration::try_from_secs_f64(seconds).map_err(|_| Refusal::invalid(WAIT))?;
    let (gate, deadline) = (state.gate(Some(&system)), Instant::now() + wait.min(LONGEST_WAIT));
    let body = loop {
        // It is notified from here on, so no message slips in between the look and the wait.
        let delivered = gate.delivered.notified();
        let (mut room, name) = (gate.outgoing.take(ANSWER_BYTES as u32).await?, system.clone());
        let network = state.current().network;
        let text = state.with_store(move |store| {
            Ok(answer(&store.pending(&name, count, ANSWER_BYTES)?, Writer::new(format, &network, &name)))
        });
        let bytes = text.await?.into_bytes();
        drop(room.split(ANSWER_BYTES.saturating_sub(bytes.len())));
        if !bytes.is_empty() {
            break Bytes::from_owner(Held { bytes, _room: room });
        } else if !state.current().network.has_system(&system) {
            return Err(unknown(&system));
        } else if wait.is_zero() {
            break Bytes::new();
        }
        tokio::select! {
            () = delivered => {}
            () = tokio::time::sleep_until(deadline) => break Bytes::new(),
            () = state.stopped() => break Bytes::new(),
        }
    };
    Ok(([(CONTENT_TYPE, JSON_LINES)], body).into_response())
}

pub async fn acknowledge(State(state): Shared, Path(system): Path<String>, uri: Uri, body: Body) -> Result {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Ack {
        seq: i64,
    }
    let [] = parameters(&uri, [])?;
    let ack = serde_json::from_slice(&read_body(body, &state.gate(Some(&system)), &state.settings()).await?.bytes);
    let Ack { seq } = ack.map_err(|error| Refusal::invalid(format!(r#"the body has to be {{"seq": N}}: {error}"#)))?;
    state.ask(|reply| Job::Commit { request: Request::Ack { system, seq }, parsed: None, reply }).await?;
    Ok(json(json!({"acknowledged": seq})))
}
