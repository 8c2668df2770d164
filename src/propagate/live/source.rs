//! The present rows of a schema: what its system has said of them, and what has been sent to it.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;

use super::Kind;
use crate::io::array_of;
use crate::live::row::{self, MARK, Row};
use crate::live::{Cause, Delta, Diff, Space};
use crate::propagate::error::Result;
use crate::propagate::message::{Action, Change, Message, Trail};
use crate::propagate::network::{Endpoint, Field, Form};
use crate::propagate::parking::Event;
use crate::propagate::record::{OPEN_SCALE, field_of};
use crate::propagate::turn::{Arrival, Turn};
use crate::value::{Decimal, Name, Type, Value};

/// The one field of a row whose schema is XML.
pub const DOCUMENT: &str = "body";

pub struct Source {
    pub endpoint: Arc<Endpoint>,
    /// A record.
    pub ty: Type,
}

/// Who has made a change. A number is a place in the queue.
#[derive(Clone, Copy)]
pub enum By {
    System,
    Delivery(i64),
    /// The system, in applying that delivery.
    Report(i64),
}

pub struct Write {
    pub schema: Name,
    pub change: Arc<Change>,
    pub by: By,
    pub cause: Cause,
}

impl Source {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        let ty = match &endpoint.form {
            Form::Record(field) => field.ty(),
            Form::Xml(_) => Type::Record([(DOCUMENT.into(), Type::XML)].into()),
        };
        Self { endpoint, ty }
    }

    fn is_keyed(&self) -> bool {
        !self.endpoint.key.is_empty()
    }

    /// Whether a column keeps its decimals as floats.
    fn keeps_floats(&self, place: usize) -> bool {
        self.endpoint.table.as_ref().is_some_and(|table| table.slots[place].is_loose)
    }

    /// A body with all fields, of which only the key's count unless it `is_whole`.
    fn record<'v>(&self, body: &'v Value, is_whole: bool) -> Cow<'v, Value> {
        let Value::Record(given) = body else {
            return Cow::Owned(Value::Record(vec![(DOCUMENT.into(), body.clone())]));
        };
        let (fields, is_whole) = (self.endpoint.fields(), is_whole || !self.is_keyed());
        if is_whole
            && given.len() == fields.len()
            && !fields.iter().any(|(_, field)| matches!(field, Field::Untyped(_)))
            && !given.iter().any(|(_, value)| matches!(value, Value::Decimal(it) if it.scale > OPEN_SCALE))
        {
            return Cow::Borrowed(body);
        }
        let field = |(place, (name, field)): (usize, &(Name, Field))| {
            let value = match field_of(given, place, name).filter(|_| is_whole || self.endpoint.key.contains(&place)) {
                None | Some(Value::Null) => Value::Null,
                Some(value) if *field == Field::Untyped(Type::Text) => Value::text(&value.plain()),
                Some(Value::Decimal(decimal)) if *field == Field::OpenDecimal && self.keeps_floats(place) => {
                    Value::Decimal(without_noise(*decimal))
                }
                Some(value) => value.clone(),
            };
            (name.clone(), value)
        };
        Cow::Owned(Value::Record(fields.iter().enumerate().map(field).collect()))
    }

    /// Each record as bytes, or why it cannot be a row.
    fn encode(&self, records: &[&Value]) -> Vec<std::result::Result<Row, String>> {
        match (array_of(records, &self.ty), records) {
            (Ok(array), _) => row::encode(&array, &self.ty).into_iter().map(Ok).collect(),
            (Err(value), [Value::Record(fields)]) => {
                let mut fields = self.ty.fields().iter().zip(fields);
                let ((name, ty), _) =
                    fields.find(|((_, ty), (_, it))| array_of(&[it], ty).is_err()).expect("one field does not fit");
                let (value, ty) = (value.to_string(), Field::Single(ty.clone()).spelling());
                vec![Err(format!("{value:.60} does not fit the field `{name}`, which a query sees as `{ty}`"))]
            }
            _ => records.chunks(records.len().div_ceil(2)).flat_map(|half| self.encode(half)).collect(),
        }
    }

    fn key_of(&self, row: &[u8]) -> Row {
        let parts = row::parts(row, &self.ty).take(self.endpoint.key.iter().max().map_or(0, |last| last + 1));
        let parts = parts.collect_vec();
        self.endpoint.key.iter().flat_map(|place| parts[*place]).copied().collect()
    }

    /// The fields that a body lacks stay as they were.
    fn merged(&self, body: &Value, new: Row, old: Option<&Row>) -> Row {
        let (Value::Record(given), Some(old)) = (body, old) else { return new };
        if given.len() == self.ty.fields().len() {
            return new;
        }
        let parts = itertools::izip!(self.ty.fields(), row::parts(&new, &self.ty), row::parts(old, &self.ty));
        let parts =
            parts.flat_map(|((name, _), new, old)| if given.iter().any(|it| it.0 == *name) { new } else { old });
        [MARK].iter().chain(parts).copied().collect()
    }
}

impl Turn<'_> {
    /// Where changes may conflict, [`Self::note_settled`] is told which of them stay.
    fn is_followed(&self, endpoint: &Endpoint) -> bool {
        self.network.live.sources.contains_key(&endpoint.name) && !self.network.mirrored.contains_key(&endpoint.name)
    }

    pub fn note_arrivals(&mut self, arrivals: &[Arrival]) -> Result<()> {
        for Arrival { number, from, message, cause, .. } in arrivals {
            if self.is_followed(from) {
                let applied = cause.map(|seq| self.counters(&from.system).map(|it| it.place(seq))).transpose()?;
                self.note_write(from, message, applied.map_or(By::System, By::Report), &[*number]);
            }
        }
        Ok(())
    }

    pub fn note_delivery(&mut self, to: &Endpoint, message: &Message, place: i64, causes: &[i64]) {
        if self.is_followed(to) {
            self.note_write(to, message, By::Delivery(place), causes);
        }
    }

    pub fn note_settled(&mut self, endpoint: &Endpoint, change: &Change, root: i64) {
        if self.network.live.sources.contains_key(&endpoint.name) {
            let change = Arc::new(Change::new(change.action, change.body.clone(), None));
            let trail = Arc::new(Trail { passed: vec![endpoint.system.to_string()], barred: Vec::new() });
            self.note_write(
                endpoint,
                &Message { change, tag: endpoint.schema.clone(), trail, root },
                By::System,
                &[root],
            );
        }
    }

    fn note_write(&mut self, endpoint: &Endpoint, message: &Message, by: By, causes: &[i64]) {
        let cause = self.live.cause(causes, &message.trail, message.root);
        self.live.writes.push(Write { schema: endpoint.name.clone(), change: message.change.clone(), by, cause });
    }

    /// Has the store's rows, and so those that routes look up, follow all that has happened so far.
    pub fn lend_rows(&mut self) -> Result<()> {
        if self.network.live.sources.is_empty() {
            return Ok(());
        }
        self.keep_rows()?;
        self.functions.follow(self.store)
    }

    pub fn keep_rows(&mut self) -> Result<()> {
        let (network, mut writes) = (self.network, std::mem::take(&mut self.live.writes));
        writes.sort_by(|a, b| a.schema.cmp(&b.schema));
        for writes in writes.chunk_by(|a, b| a.schema == b.schema) {
            let mut delta = self.write_rows(&network.live.sources[&writes[0].schema], writes)?;
            self.live.deltas.entry(writes[0].schema.clone()).or_default().append(&mut delta);
        }
        Ok(())
    }

    pub(super) fn write_rows(&mut self, source: &Source, writes: &[Write]) -> Result<Delta> {
        let (store, endpoint, mut delta) = (self.store, &*source.endpoint, Delta::with_capacity(writes.len()));
        let (spaces, lane) = (store.spaces_of(Kind::Source, &endpoint.name)?, lane_of(endpoint));
        // For each change: the row that it takes away unless its body's key says which, and the row that it brings.
        let records = writes.iter().map(|Write { change, .. }| match change.action {
            Action::Delete => [Some(source.record(&change.body, false)), None],
            _ => {
                let before =
                    change.before.as_ref().filter(|it| !source.is_keyed() || !endpoint.same_key(it, &change.body));
                [before.map(|before| source.record(before, false)), Some(source.record(&change.body, true))]
            }
        });
        let records = records.collect_vec();
        let mut rows = source.encode(&records.iter().flatten().flatten().map(|it| &**it).collect_vec()).into_iter();
        for (write, records) in writes.iter().zip(&records) {
            let [gone, new] = records.each_ref().map(|record| record.as_ref().and_then(|_| rows.next()));
            if source.is_keyed() && self.has_parked(&lane)? {
                let key = endpoint.key_of(&write.change.body);
                store.execute("delete from parked where lane = ? and key = ?", (&*lane, key))?;
            }
            let rows = Rows { turn: self, source, space: spaces.get(0), write, delta: &mut delta };
            if let Some(reason) = rows.write(gone.and_then(std::result::Result::ok), new)? {
                let number = self.live.causes.messages(write.cause, 1).pop().map(|it| self.live.origins[it].number);
                self.park_notice(endpoint, endpoint.key_of(&write.change.body), number, reason)?;
            }
        }
        if !delta.is_empty() {
            store.execute("update live_owners set stamp = random() where id = ?", [spaces.owner])?;
        }
        Ok(delta)
    }

    /// Tells of something that a source's rows do not show. If it has a `key`, the next change to that row takes it away.
    pub(super) fn park_notice(
        &mut self,
        endpoint: &Endpoint,
        key: Option<String>,
        message: Option<i64>,
        reason: String,
    ) -> Result<()> {
        self.park(&lane_of(endpoint), [key, None], &Event::Notice(reason.clone()), message, Some(reason), None)
    }
}

/// The decimal that arithmetic in floats has missed by a hair, as 0.1 + 0.2 does, if that is what a long one is.
fn without_noise(decimal: Decimal) -> Decimal {
    if decimal.scale <= OPEN_SCALE {
        return decimal;
    }
    let float = decimal.to_f64();
    let near = Decimal::parse(&format!("{float:.*}", OPEN_SCALE.into()));
    near.filter(|near| (near.to_f64() - float).abs() < f64::max(1e-13, float.abs() * 1e-15)).unwrap_or(decimal)
}

fn lane_of(endpoint: &Endpoint) -> Name {
    format!("rows of {}", endpoint.name).into()
}

/// One write to the rows of a source.
struct Rows<'r, 't> {
    turn: &'r Turn<'t>,
    source: &'r Source,
    space: Space<'r>,
    write: &'r Write,
    delta: &'r mut Delta,
}

impl Rows<'_, '_> {
    /// Gives the reason if it cannot be made.
    fn write(mut self, gone: Option<Row>, new: Option<std::result::Result<Row, String>>) -> Result<Option<String>> {
        let (new, unfit) =
            new.map_or((None, None), |new| new.map_or_else(|why| (None, Some(why)), |row| (Some(row), None)));
        if self.source.is_keyed() {
            gone.into_iter().try_for_each(|row| self.put(&self.source.key_of(&row), None))?;
            new.into_iter().try_for_each(|row| self.put(&self.source.key_of(&row), Some(row)))?;
            return Ok(unfit);
        }
        let (change, sql) = (&self.write.change, "select schema from queue where id = ?");
        if let By::Report(place) = self.write.by
            && self.turn.store.one::<(String,)>(sql, [place])?.is_none_or(|(it,)| *it == *self.source.endpoint.schema)
        {
            return Ok(None);
        }
        let is_there = gone.as_ref().map_or(Ok(0), |row| self.space.count(row))? > 0;
        if change.action == Action::Update && change.before.is_none() || change.is_partial && !is_there {
            return Ok(Some("its schema has no key, so only the whole old row tells which row it changes".into()));
        }
        for (row, times) in [(gone.filter(|_| is_there), -1), (new, 1)] {
            row.iter().try_for_each(|row| self.space.add(row, times))?;
            self.note(row, times);
        }
        Ok(unfit)
    }

    fn note(&mut self, row: Option<Row>, times: i64) {
        self.delta.extend(row.map(|row| Diff::new(row, times, self.write.cause)));
    }

    /// A row remembers the delivery that wrote it, even if that deleted it, lest the report of an earlier one undo that.
    fn put(&mut self, key: &[u8], new: Option<Row>) -> Result<()> {
        let (store, space, Write { change, by, .. }) = (self.turn.store, self.space.number, self.write);
        let written = if let By::Delivery(place) = by { Some(*place) } else { None };
        let insert = "insert or ignore into live values (?, ?, 1, ?, ?)";
        if change.action == Action::Insert && new.is_some() && store.execute(insert, (space, key, &new, written))? > 0 {
            self.note(new, 1);
            return Ok(());
        }
        let (old, last): (Option<Row>, Option<i64>) =
            store.one("select value, written from live where space = ? and key = ?", (space, key))?.unwrap_or_default();
        if matches!(by, By::Report(place) if last > Some(*place)) {
            return Ok(());
        }
        let new = new.map(|new| self.source.merged(&change.body, new, old.as_ref()));
        if new.is_none() && written.is_none() {
            self.space.set(key, 0, None)?;
        } else {
            let row = (space, key, new.is_some(), &new, written);
            store.execute("insert or replace into live values (?, ?, ?, ?, ?)", row)?;
        }
        if old != new {
            self.note(old, -1);
            self.note(new, 1);
        }
        Ok(())
    }
}
