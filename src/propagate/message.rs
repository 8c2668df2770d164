//! A change, and what becomes of it through a filter or a transform.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::value::{Decimal, Name, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Insert,
    Update,
    Delete,
}

/// A body is a record, or else the text of an XML document.
#[derive(Clone, Debug)]
pub struct Change {
    pub action: Action,
    pub body: Value,
    pub before: Option<Value>,
    /// Whether it is a delete that came with only some of its fields.
    pub is_partial: bool,
}

/// A change on its way through a route.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Message {
    pub change: Arc<Change>,
    /// The schema that it came in by, which names its element if it is a record and meets XML.
    pub tag: Name,
    pub trail: Arc<Trail>,
    /// The number of the message with which the change first came, before any system applied it and passed it on.
    pub root: i64,
}

/// The systems that a change has been through, and those of them that it must not get back to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trail {
    pub passed: Vec<String>,
    pub barred: Vec<String>,
}

impl Action {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn name(self) -> &'static str {
        ["insert", "update", "delete"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|action| action.name() == name)
    }
}

impl Change {
    pub fn new(action: Action, body: Value, before: Option<Value>) -> Self {
        Self { action, body, before, is_partial: false }
    }

    /// What a filter makes of it, from whether its body and its `before` pass. Where it is unknown whether the
    /// destination has the row, a delete goes on.
    pub fn filtered(self: &Arc<Self>, passes: bool, passed: Option<bool>) -> Option<Arc<Self>> {
        let (action, body) = match (self.action, passes, passed) {
            _ if self.is_partial => return Some(self.clone()),
            (Action::Update, true, Some(false)) => (Action::Insert, &self.body),
            (Action::Update, false, Some(true) | None) => (Action::Delete, self.before.as_ref().unwrap_or(&self.body)),
            _ => return passes.then(|| self.clone()),
        };
        Some(Arc::new(Self::new(action, body.clone(), None)))
    }

    /// The delete or the insert that an update amounts to. Any other change stays as it is.
    pub fn half(self: &Arc<Self>, action: Action) -> Arc<Self> {
        let body = self.before.as_ref().filter(|_| action == Action::Delete).unwrap_or(&self.body);
        if self.action == Action::Update { Arc::new(Self::new(action, body.clone(), None)) } else { self.clone() }
    }

    /// The changes that it is, given the bodies that a transform makes of its body and of its `before`.
    pub fn transformed(&self, mut bodies: Vec<Value>, befores: Option<Vec<Value>>) -> Vec<Self> {
        let Some(mut befores) = befores else {
            return bodies.into_iter().map(|body| Self { body, before: None, ..*self }).collect();
        };
        if let (1, 1) = (bodies.len(), befores.len()) {
            return vec![Self::new(self.action, bodies.remove(0), befores.pop())];
        }
        let (new, old): (HashSet<_>, HashSet<_>) = (bodies.iter().collect(), befores.iter().collect());
        let gone =
            befores.iter().filter(|body| !new.contains(body)).map(|body| Self::new(Action::Delete, body.clone(), None));
        let there = bodies.iter().map(|body| match old.contains(body) {
            true => Self::new(Action::Update, body.clone(), Some(body.clone())),
            false => Self::new(Action::Insert, body.clone(), None),
        });
        gone.chain(there).collect()
    }
}

impl Message {
    pub fn with(&self, change: Arc<Change>) -> Self {
        Self { change, tag: self.tag.clone(), trail: self.trail.clone(), root: self.root }
    }

    /// Notes that another message has gone into it.
    pub fn mix(&mut self, other: &Self) {
        self.root = self.root.max(other.root);
        if self.trail != other.trail {
            let both = |a: &[String], b: &[String]| a.iter().chain(b).unique().cloned().collect();
            let (own, other) = (&self.trail, &other.trail);
            self.trail =
                Arc::new(Trail { passed: both(&own.passed, &other.passed), barred: both(&own.barred, &other.barred) });
        }
    }
}

/// A message as the store has it, in an instance that waits.
#[derive(Serialize, Deserialize)]
struct Saved {
    action: Action,
    body: SavedValue,
    before: Option<SavedValue>,
    is_partial: bool,
    tag: String,
    trail: Trail,
    root: i64,
}

/// Each value comes before its parts, and not round them, since `serde_json` reads only 128 levels.
type SavedValue = Vec<Piece>;

#[derive(Serialize, Deserialize)]
enum Piece {
    Null,
    Bool(bool),
    Int(i64),
    Decimal(i128, u8),
    FloatBits(u64),
    Text(String),
    Date(i32),
    Timestamp(i64),
    Tuple(usize),
    Record(Vec<String>),
    Bag(usize),
}

impl From<Message> for Saved {
    fn from(Message { change, tag, trail, root }: Message) -> Self {
        Self {
            action: change.action,
            body: save(&change.body),
            before: change.before.as_ref().map(save),
            is_partial: change.is_partial,
            tag: tag.to_string(),
            trail: (*trail).clone(),
            root,
        }
    }
}

impl From<Saved> for Message {
    fn from(Saved { action, body, before, is_partial, tag, trail, root }: Saved) -> Self {
        let whole = |saved: SavedValue| restore(&mut saved.into_iter());
        let change = Change { action, body: whole(body), before: before.map(whole), is_partial };
        Self { change: Arc::new(change), tag: tag.into(), trail: Arc::new(trail), root }
    }
}

fn save(value: &Value) -> SavedValue {
    let (mut pieces, mut pending) = (Vec::new(), vec![value]);
    while let Some(value) = pending.pop() {
        pieces.push(match value {
            Value::Null => Piece::Null,
            Value::Bool(bool) => Piece::Bool(*bool),
            Value::Int(int) => Piece::Int(*int),
            Value::Decimal(decimal) => Piece::Decimal(decimal.units, decimal.scale),
            Value::Float(float) => Piece::FloatBits(float.get().to_bits()),
            Value::Text(text) => Piece::Text(text.to_string()),
            Value::Date(days) => Piece::Date(*days),
            Value::Timestamp(micros) => Piece::Timestamp(*micros),
            Value::Tuple(parts) => Piece::Tuple(parts.len()),
            Value::Bag(elements) => Piece::Bag(elements.len()),
            Value::Record(fields) => Piece::Record(fields.iter().map(|(name, _)| name.to_string()).collect()),
        });
        match value {
            Value::Tuple(parts) | Value::Bag(parts) => pending.extend(parts.iter().rev()),
            Value::Record(fields) => pending.extend(fields.iter().rev().map(|(_, field)| field)),
            _ => {}
        }
    }
    pieces
}

fn restore(pieces: &mut impl Iterator<Item = Piece>) -> Value {
    match pieces.next().unwrap_or(Piece::Null) {
        Piece::Null => Value::Null,
        Piece::Bool(bool) => Value::Bool(bool),
        Piece::Int(int) => Value::Int(int),
        Piece::Decimal(units, scale) => Value::Decimal(Decimal { units, scale }),
        Piece::FloatBits(bits) => Value::float(f64::from_bits(bits)),
        Piece::Text(text) => Value::Text(text.into()),
        Piece::Date(days) => Value::Date(days),
        Piece::Timestamp(micros) => Value::Timestamp(micros),
        Piece::Tuple(count) => Value::Tuple((0..count).map(|_| restore(pieces)).collect()),
        Piece::Bag(count) => Value::Bag((0..count).map(|_| restore(pieces)).collect()),
        Piece::Record(names) => Value::Record(names.into_iter().map(|name| (name.into(), restore(pieces))).collect()),
    }
}
