//! Reads a request's parameters and its body.

use std::borrow::Cow;
use std::str::FromStr;

use axum::body::{Body, HttpBody};
use axum::http::{StatusCode, Uri};
use bytesize::ByteSize;
use futures::StreamExt;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;

use super::Settings;
use super::gate::Gate;
use super::refusal::{Refusal, Result};
use super::state::State;

/// Bytes, with the room that they take.
pub struct Held {
    pub bytes: Vec<u8>,
    pub _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The value of each of these parameters of the query, which may have no others.
pub fn parameters<'u, const N: usize>(uri: &'u Uri, names: [&str; N]) -> Result<[Option<Cow<'u, str>>; N]> {
    let (query, mut values) = (uri.query().unwrap_or_default(), [const { None }; N]);
    if percent_encoding::percent_decode_str(query).decode_utf8().is_err() {
        return Err(Refusal::invalid("the parameters are not UTF-8 text"));
    }
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let Some(place) = names.iter().position(|known| *known == name) else {
            let known = if N == 0 { "none".into() } else { names.iter().map(|name| format!("`{name}`")).join(", ") };
            return Err(Refusal::invalid(format!("this request has no parameter `{name:.60}`; it takes {known}")));
        };
        if values[place].replace(value).is_some() {
            return Err(Refusal::invalid(format!("the parameter `{name}` stands twice")));
        }
    }
    Ok(values)
}

/// `rule` says what the text has to be.
pub fn parsed<T: FromStr>(text: &str, rule: &str) -> Result<T> {
    text.parse().map_err(|_| Refusal::invalid(rule))
}

/// The parameter `max`.
pub fn most(text: Option<&str>) -> Result<usize> {
    text.map_or(Ok(1000), |text| parsed(text, "`max` is a number from 1").map(std::num::NonZero::get))
}

/// The body of a request of the administrator's, as JSON.
pub async fn read_json<T: DeserializeOwned>(body: Body, state: &State) -> Result<T> {
    let held = read_body(body, &state.gate(None), &state.settings()).await?;
    serde_json::from_slice(&held.bytes)
        .map_err(|error| Refusal::invalid(format!("the body is not as /openapi.json describes it: {error}")))
}

pub async fn read_body(body: Body, gate: &Gate, settings: &Settings) -> Result<Held> {
    let too_large = || {
        let limit = ByteSize(settings.max_body.into());
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a request's body may have {limit}; send less at a time"))
    };
    let limit = u64::from(settings.max_body);
    let size = Some(body.size_hint().exact().unwrap_or(limit)).filter(|size| *size <= limit).ok_or_else(too_large)?;
    let room = gate.incoming.take(size as u32).await?;
    let read = async {
        let (mut bytes, mut chunks) = (Vec::with_capacity(body.size_hint().lower() as usize), body.into_data_stream());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body breaks off"))?;
            if (bytes.len() + chunk.len()) as u64 > limit {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Held { bytes, _room: room })
    };
    tokio::time::timeout(settings.timeout, read).await.map_err(|_| {
        let time = humantime::format_duration(settings.timeout);
        Refusal::new(StatusCode::REQUEST_TIMEOUT, format!("a request's body has to come within {time}"))
    })?
}
