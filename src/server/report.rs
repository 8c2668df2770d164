//! What a store holds, as tables and as the JSON that both the server and `iql queue` give. A body keeps its digits.

use std::fmt::{Display, Write};

use chrono::{DateTime, SecondsFormat};
use itertools::Itertools;
use serde_json::json;

use crate::propagate::{Depth, Faulty, Logged, Millis, Parked, Provenance, plain};
use crate::{Rows, Value};

pub const JSON_LINES: &str = "application/x-ndjson";

pub fn lines<T>(items: &[T], write: impl Fn(&T, &mut String)) -> String {
    let mut text = String::new();
    for item in items {
        write(item, &mut text);
        text.push('\n');
    }
    text
}

/// Each value shows as JSON.
fn object(out: &mut String, members: &[(&str, &dyn Display)]) {
    let members = members.iter().format_with(",", |(name, value), show| show(&format_args!(r#""{name}":{value}"#)));
    write!(out, "{{{members}}}").expect("a string takes any text");
}

pub fn time(at: Millis) -> String {
    DateTime::from_timestamp_millis(at).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn depth(Depth { system, sent, acked, oldest }: &Depth, out: &mut String) {
    let (system, waiting, oldest) = (json!(system), sent - acked, json!(oldest.map(time)));
    object(
        out,
        &[("system", &system), ("waiting", &waiting), ("sent", sent), ("acknowledged", acked), ("oldest", &oldest)],
    );
}

fn logged(Logged { number, system, id, schema, action, body, before, cause, at }: &Logged) -> String {
    let [system, id, schema, action] = [json!(system), json!(id), json!(schema), json!(action)];
    let (before, cause, at, mut text) =
        (before.as_deref().unwrap_or("null"), json!(cause), json!(time(*at)), String::new());
    let envelope: [(_, &dyn Display); _] = [("number", number), ("system", &system), ("id", &id), ("schema", &schema)];
    let change: [(_, &dyn Display); _] =
        [("action", &action), ("body", body), ("before", &before), ("cause", &cause), ("at", &at)];
    object(&mut text, &[&envelope[..], &change].concat());
    text
}

pub fn parked(Parked { id, lane, key, reason, is_held, message, at }: &Parked, out: &mut String) {
    let ([lane, reason, at], key) = ([json!(lane), json!(reason), json!(time(*at))], key.as_deref().unwrap_or("null"));
    let message = message.as_ref().map_or("null".into(), logged);
    object(
        out,
        &[
            ("id", id),
            ("lane", &lane),
            ("key", &key),
            ("reason", &reason),
            ("held", is_held),
            ("at", &at),
            ("message", &message),
        ],
    );
}

pub fn fault(Faulty { destination, place, reason, row, copies, message, at }: &Faulty, out: &mut String) {
    let [destination, place, reason, row, at] = [destination, place, reason, row, &time(*at)].map(|text| json!(text));
    let (message, what) =
        (message.as_ref().map_or("null".into(), logged), [("place", &place), ("reason", &reason), ("row", &row)]);
    let what = what.map(|(name, text)| (name, text as &dyn Display));
    object(
        out,
        &[&[("destination", &destination as _)], &what[..], &[("copies", copies), ("at", &at), ("message", &message)]]
            .concat(),
    );
}

pub fn provenance(Provenance { message, dependency, version, at, causes }: &Provenance, out: &mut String) {
    let (mut delivered, causes) = (String::new(), format!("[{}]", causes.iter().map(logged).format(",")));
    message.write(&mut delivered);
    let (dependency, at) = (json!(dependency), json!(time(*at)));
    object(
        out,
        &[("message", &delivered), ("dependency", &dependency), ("version", version), ("at", &at), ("causes", &causes)],
    );
}

pub fn file((name, text): &(String, String), out: &mut String) {
    object(out, &[("name", &json!(name)), ("text", &json!(text))]);
}

pub fn not_parked(id: i64) -> String {
    format!("no message is parked with the id {id}")
}

pub fn not_kept(system: &str, seq: i64) -> String {
    format!("`{system:.60}` has been sent no message {seq}, or that is past its retention")
}

pub fn no_version(version: i64) -> String {
    format!("the script has had no version {version}")
}

fn text(text: Option<&String>) -> Value {
    text.map_or(Value::Null, |text| Value::text(text))
}

pub fn depth_table(all: &[Depth]) -> Rows {
    let row = |Depth { system, sent, acked, oldest }: &Depth| {
        let [waiting, sent, acked] = [sent - acked, *sent, *acked].map(Value::Int);
        [Value::text(system), waiting, sent, acked, text(oldest.map(time).as_ref())]
    };
    Rows::of_table(&["system", "waiting", "sent", "acknowledged", "oldest"], &all.iter().map(row).collect_vec())
}

pub fn parked_table(all: &[Parked]) -> Rows {
    let row = |Parked { id, lane, key, reason, message, .. }: &Parked| {
        let body = message.as_ref().map_or(Value::Null, |message| Value::text(&plain(&message.body)));
        [Value::Int(*id), Value::text(lane), text(key.as_ref()), Value::text(reason), body]
    };
    Rows::of_table(&["id", "lane", "key", "reason", "body"], &all.iter().map(row).collect_vec())
}

pub fn fault_table(all: &[Faulty]) -> Rows {
    let row = |Faulty { destination, place, reason, row, message, .. }: &Faulty| {
        [Some(destination), Some(place), Some(reason), Some(row), message.as_ref().map(|it| &it.body)].map(text)
    };
    Rows::of_table(&["destination", "at", "reason", "row", "message"], &all.iter().map(row).collect_vec())
}

pub fn logged_table(all: &[Logged]) -> Rows {
    let row = |Logged { system, schema, id, at, action, body, .. }: &Logged| {
        [Some(&format!("{system}.{schema}")), id.as_ref(), Some(&time(*at)), Some(action), Some(&plain(body).into())]
            .map(text)
    };
    Rows::of_table(&["from", "id", "at", "action", "body"], &all.iter().map(row).collect_vec())
}
