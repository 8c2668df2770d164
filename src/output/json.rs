//! One line of JSON for each outcome.

use std::io::{Result, Write};

use serde_json::json;

use crate::io::write::{Cell, Data, json};
use crate::{Answer, Failure, Outcome, Pool, Reason, Route, Rows};

/// Writes the outcome as one line. With `timing`, it has the statement's wall time as `"ms"`.
pub fn write_json(out: &mut impl Write, outcome: &Outcome, timing: bool) -> Result<()> {
    match &outcome.answer {
        Answer::Value(single) => {
            let mut bytes = br#"{"kind":"value","value":"#.to_vec();
            json::value(single, &mut bytes);
            out.write_all(&bytes)?;
        }
        Answer::Bag(bag) => {
            write!(out, r#"{{"kind":"value","count":{},"value":"#, bag.count())?;
            rows(out, bag)?;
        }
        Answer::Trace(trace) => {
            write!(
                out,
                r#"{{"kind":"trace","mode":"{}","traced":"#,
                if trace.is_impact { "impact" } else { trace.mode.name() }
            )?;
            rows(out, &trace.traced)?;
            out.write_all(br#","pools":"#)?;
            list(out, &trace.pools, pool)?;
            if let Some(root) = &trace.route {
                out.write_all(br#","route":"#)?;
                route(out, root)?;
            }
            if let Some(note) = &trace.note {
                out.write_all(br#","note":"#)?;
                text(out, note)?;
            }
        }
        Answer::Missing(missing) => {
            write!(out, r#"{{"kind":"missing","present":{},"reasons":"#, missing.present)?;
            list(out, &missing.reasons, reason)?;
        }
        Answer::Verification(failures) => {
            write!(out, r#"{{"kind":"verify","ok":{},"failures":"#, failures.is_empty())?;
            list(out, failures, failure)?;
        }
        Answer::Messages(messages) => {
            out.write_all(br#"{"kind":"messages","messages":"#)?;
            list(out, &messages.delivered, |out, message| {
                let mut text = String::new();
                message.write(&mut text);
                out.write_all(text.as_bytes())
            })?;
        }
        Answer::Explanation(script) => {
            out.write_all(br#"{"kind":"explain","text":"#)?;
            text(out, script)?;
        }
    }
    if !outcome.partial.is_empty() {
        out.write_all(br#","partial":"#)?;
        serde_json::to_writer(&mut *out, &outcome.partial)?;
    }
    if timing {
        write!(out, r#","ms":{:.3}"#, outcome.elapsed.as_secs_f64() * 1000.0)?;
    }
    out.write_all(b"}\n")
}

fn pool(out: &mut impl Write, pool: &Pool) -> Result<()> {
    out.write_all(br#"{"construct":"#)?;
    text(out, &pool.construct)?;
    out.write_all(br#","source":"#)?;
    serde_json::to_writer(&mut *out, &pool.source)?;
    write!(out, r#","count":{},"rows":"#, pool.values.count())?;
    serde_json::to_writer(&mut *out, &pool.rows)?;
    out.write_all(br#","values":"#)?;
    rows(out, &pool.values)?;
    out.write_all(b"}")
}

fn route<W: Write>(out: &mut W, stop: &Route) -> Result<()> {
    write!(out, r#"{{"name":{},"count":{},"inputs":"#, json!(stop.name), stop.count)?;
    crate::stack::grow(|| list(out, &stop.inputs, route))?;
    out.write_all(b"}")
}

fn reason(out: &mut impl Write, Reason { why, file, line, text, side, dropped }: &Reason) -> Result<()> {
    let (why, file, text, side, count) = (why.name(), json!(file), json!(text), json!(side), dropped.count());
    write!(
        out,
        r#"{{"why":"{why}","file":{file},"line":{line},"text":{text},"side":{side},"dropped":{count},"sample":"#
    )?;
    rows(out, dropped)?;
    out.write_all(b"}")
}

fn failure(out: &mut impl Write, failure: &Failure) -> Result<()> {
    write!(out, r#"{{"construct":{},"reason":{}"#, json!(failure.construct), json!(failure.reason))?;
    for (field, offending) in [("missing", &failure.missing), ("extra", &failure.extra)] {
        write!(out, r#","{field}":"#)?;
        match offending {
            Some(offending) => rows(out, offending)?,
            None => out.write_all(b"[]")?,
        }
    }
    out.write_all(b"}")
}

fn rows(out: &mut impl Write, rows: &Rows) -> Result<()> {
    out.write_all(b"[")?;
    json::elements(out, &Data::new(rows.ty().clone(), rows.arrays()))?;
    out.write_all(b"]")
}

fn text(out: &mut impl Write, text: &str) -> Result<()> {
    out.write_all(&json::single(Cell::Text(text)))
}

fn list<W: Write, T>(
    out: &mut W,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut W, T) -> Result<()>,
) -> Result<()> {
    out.write_all(b"[")?;
    for (index, item) in items.into_iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        write(out, item)?;
    }
    out.write_all(b"]")
}
