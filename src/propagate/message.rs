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

#[derive(Serialize, Deserialize)]
enum SavedValue {
    Null,
    Bool(bool),
    Int(i64),
    Decimal(i128, u8),
    FloatBits(u64),
    Text(String),
    Date(i32),
    Timestamp(i64),
    Tuple(Vec<SavedValue>),
    Record(Vec<(String, SavedValue)>),
    Bag(Vec<SavedValue>),
}

impl From<Message> for Saved {
    fn from(Message { change, tag, trail, root }: Message) -> Self {
        let (body, before) = ((&change.body).into(), change.before.as_ref().map(SavedValue::from));
        Self {
            action: change.action,
            body,
            before,
            is_partial: change.is_partial,
            tag: tag.to_string(),
            trail: (*trail).clone(),
            root,
        }
    }
}

impl From<Saved> for Message {
    fn from(Saved { action, body, before, is_partial, tag, trail, root }: Saved) -> Self {
        let change = Change { action, body: body.into(), before: before.map(Value::from), is_partial };
        Self { change: Arc::new(change), tag: tag.into(), trail: Arc::new(trail), root }
    }
}

impl From<&Value> for SavedValue {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(bool) => Self::Bool(*bool),
            Value::Int(int) => Self::Int(*int),
            Value::Decimal(decimal) => Self::Decimal(decimal.units, decimal.scale),
            Value::Float(float) => Self::FloatBits(float.get().to_bits()),
            Value::Text(text) => Self::Text(text.to_string()),
            Value::Date(days) => Self::Date(*days),
            Value::Timestamp(micros) => Self::Timestamp(*micros),
            Value::Tuple(parts) => Self::Tuple(parts.iter().map(Self::from).collect()),
            Value::Bag(elements) => Self::Bag(elements.iter().map(Self::from).collect()),
            Value::Record(fields) => {
                Self::Record(fields.iter().map(|(name, field)| (name.to_string(), field.into())).collect())
            }
        }
    }
}

impl From<SavedValue> for Value {
    fn from(saved: SavedValue) -> Self {
        match saved {
            SavedValue::Null => Self::Null,
            SavedValue::Bool(bool) => Self::Bool(bool),
            SavedValue::Int(int) => Self::Int(int),
            SavedValue::Decimal(units, scale) => Self::Decimal(Decimal { units, scale }),
            SavedValue::FloatBits(bits) => Self::float(f64::from_bits(bits)),
            SavedValue::Text(text) => Self::Text(text.into()),
            SavedValue::Date(days) => Self::Date(days),
            SavedValue::Timestamp(micros) => Self::Timestamp(micros),
            SavedValue::Tuple(parts) => Self::Tuple(parts.into_iter().map(Self::from).collect()),
            SavedValue::Bag(elements) => Self::Bag(elements.into_iter().map(Self::from).collect()),
            SavedValue::Record(fields) => {
                Self::Record(fields.into_iter().map(|(name, field)| (name.into(), field.into())).collect())
            }
        }
    }
}
