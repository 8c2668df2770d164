//! Debezium's JSON envelope. This file reads an event, `value` its columns, and `rows` fills in what it leaves out. `write`
//! goes the other way.

mod rows;
mod value;
mod write;

use std::borrow::Cow;

use itertools::Itertools;
use twox_hash::XxHash3_128;

use super::error::{Error, Result, invalid};
use super::intake::Incoming;
use super::json;
use super::message::{Action, Change};
use super::network::{Endpoint, Network};
use crate::value::Value;
use value::{Reader, Shape};
pub use write::{Format, Writer};

/// The members of `source` that together tell one change of a row from every other, by connector.
const POSITIONS: [(&str, &[&str]); 5] = [
    ("postgresql", &["lsn"]),
    ("mysql", &["file", "pos", "row"]),
    ("mariadb", &["file", "pos", "row"]),
    ("sqlserver", &["change_lsn", "event_serial_no"]),
    ("iql", &["seq"]),
];

/// What a message that was an event needs from the rows that earlier events have told of.
pub enum Event {
    Row {
        /// The places of the fields whose values it lacks, since they have not changed.
        unchanged: Vec<usize>,
        /// Its place in the source's log.
        position: String,
    },
    Truncate,
}

/// The members of an object, as JSON.
#[derive(Default)]
struct Members<'t>(Vec<(String, &'t str)>);

impl<'t> Members<'t> {
    fn of(text: &'t str) -> Result<Self> {
        let mut all = Vec::new();
        json::members(text, |name, value| {
            all.push((name.to_owned(), value));
            Ok(())
        })?;
        Ok(Self(all))
    }

    fn find(&self, name: &str) -> Option<&'t str> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| *value)
    }

    fn has(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.find(name).is_some())
    }

    /// Unless it is null.
    fn get(&self, name: &str) -> Option<&'t str> {
        self.find(name).filter(|value| *value != "null")
    }

    fn text(&self, name: &str) -> Cow<'t, str> {
        self.get(name).map(json::plain).unwrap_or_default()
    }

    /// Whether it is a heartbeat, the start or end of a transaction, or news of a table's columns.
    fn is_notice(&self) -> bool {
        self.0.len() == 1 && self.has(&["ts_ms"])
            || self.has(&["status", "event_count"])
            || self.has(&["source", "tableChanges"])
            || self.text("op") == "m"
    }

    /// What it wraps, if it is the envelope beside its key or its schema.
    fn wrapped(&self) -> Option<&'t str> {
        let beside = |outer, inner| self.find(inner).filter(|_| self.has(&[outer]) && !self.has(&["op"]));
        beside("key", "value").or(beside("schema", "payload"))
    }
}

/// Whether some JSON is meant as an event, and not as a message.
pub fn is_event(text: &str) -> bool {
    let fits = |it: Members| !it.has(&["action"]) && (it.has(&["op"]) || it.wrapped().is_some() || it.is_notice());
    text == "null" || Members::of(text).is_ok_and(fits)
}

impl Network {
    /// It gives nothing for a tombstone, which follows its delete, or for an event that is about no row.
    pub(super) fn parse_event(&self, system: &str, text: &str, shape: Option<&str>) -> Result<Option<Incoming>> {
        let Some(event) = Some(text).filter(|text| *text != "null").map(Members::of).transpose()? else {
            return Ok(None);
        };
        if let Some(inner) = event.wrapped() {
            // Some programs pass the value on as the text that it was.
            return self.parse_event(system, json::plain(inner).trim(), event.get("schema"));
        } else if event.is_notice() {
            return Ok(None);
        }
        let shape: Option<Shape> =
            shape.map(serde_json::from_str).transpose().map_err(|it| Error::invalid(it).within("schema"))?;
        let source =
            event.get("source").map(Members::of).transpose().map_err(|it| it.within("source"))?.unwrap_or_default();
        let (from, connector, op) =
            (self.endpoint_of(system, &source.text("table"))?, source.text("connector"), event.text("op"));
        let row = |name: &str| {
            let read =
                |text| Reader { connector: &connector }.row(from, text, shape.as_ref().and_then(|it| it.field(name)));
            event.get(name).map(read).transpose().map_err(|error| error.within(name))
        };
        let parts = POSITIONS.iter().find(|(name, _)| *name == connector).map_or(&[][..], |(_, parts)| parts);
        let position = parts.iter().filter_map(|part| source.get(part)).join(" ");
        // The rows of a snapshot, or of one `COPY`, share a position.
        let id = (!position.is_empty() && op != "r" && !from.key.is_empty()).then(|| {
            let whole = ["op", "before", "after"].map(|name| event.get(name).unwrap_or_default()).join(" ");
            let place = ["name", "db", "schema", "table"].map(|name| source.text(name)).join(" ");
            format!("{position:.100} {:032x}", XxHash3_128::oneshot(format!("{place} {whole}").as_bytes()))
        });
        let (change, filling) = match &*op {
            "t" if from.key.is_empty() => {
                invalid!("`{}` needs a `key`, to tell which rows a truncate deletes", from.name)
            }
            "t" => (Change::new(Action::Delete, Value::Null, None), Event::Truncate),
            _ => {
                let (change, unchanged) = change_of(from, &op, row("before")?, row("after")?)?;
                (change, Event::Row { unchanged, position })
            }
        };
        let message = Incoming::checked(id, change, from.clone(), None)?;
        Ok(Some(Incoming { event: Some(Box::new(filling)).filter(|_| !from.key.is_empty()), ..message }))
    }

    /// The schema with the table's name, or else the system's only one.
    fn endpoint_of(&self, system: &str, table: &str) -> Result<&std::sync::Arc<Endpoint>> {
        self.endpoint(system, Some(table)).or_else(|error| self.endpoint(system, None).map_err(|_| error))
    }
}

/// A row, and the places of the fields that it lacks.
type Row = (Value, Vec<usize>);

fn change_of(from: &Endpoint, op: &str, before: Option<Row>, after: Option<Row>) -> Result<(Change, Vec<usize>)> {
    let is_keyless = from.key.is_empty();
    match (op, before, after) {
        ("d", Some((Value::Record(mut fields), lacking)), _) => {
            // By default a delete has only the key, and a null, a zero or an empty text for each other column.
            let others = || (0..fields.len()).filter(|place| !from.key.contains(place)).collect_vec();
            let is_blank = !is_keyless && others().iter().all(|place| value::is_blank(&fields[*place].1));
            let blanked = if is_blank { others() } else { Vec::new() };
            blanked.iter().for_each(|place| fields[*place].1 = Value::Null);
            let is_partial = !(blanked.is_empty() && lacking.is_empty());
            Ok((Change { is_partial, ..Change::new(Action::Delete, Value::Record(fields), None) }, Vec::new()))
        }
        ("c" | "r" | "u", before, Some((mut body, mut unchanged))) => {
            let before = before.filter(|(_, lacking)| op == "u" && lacking.is_empty()).map(|(before, _)| before);
            before.iter().for_each(|before| rows::fill(&mut body, &std::mem::take(&mut unchanged), before));
            if is_keyless && !unchanged.is_empty() {
                invalid!("the event leaves out a large value that has not changed; give `{}` a `key`", from.name);
            }
            Ok((Change::new(if op == "u" { Action::Update } else { Action::Insert }, body, before), unchanged))
        }
        ("d", ..) => invalid!("the delete has no `before`; give its table a primary key, or `REPLICA IDENTITY FULL`"),
        ("c" | "r" | "u", ..) => invalid!("the event has no `after`"),
        _ => invalid!("`op` has to be `c`, `r`, `u`, `d` or `t`"),
    }
}
