//! Live sources and published views. `source` keeps a schema's rows, `view` takes their changes through each circuit, and
//! `publish` sends a destination what it lacks. `setup` and `past` bring the store to a new script.

mod faults;
mod past;
mod publish;
mod setup;
mod source;
mod table;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::ArrayRef;
use indexmap::IndexMap;

use super::error::{Error, Result};
use super::message::Trail;
use super::network::Endpoint;
use super::store::Store;
use crate::diagnostic::{Code, Span};
use crate::engine::Engine;
use crate::live::{self, Cause, Causes, Circuit, Delta, Spaces};
use crate::siql::StepId;
use crate::value::Name;
pub use faults::Faulty;
pub use setup::SavedType;
pub use source::Source;

#[derive(Default)]
pub struct Live {
    /// By the names of their schemas.
    pub sources: IndexMap<Name, Arc<Source>>,
    /// Each after those whose destinations it reads.
    pub views: Vec<Arc<View>>,
    /// Those that the script publishes further on. Each keeps its state until it misses a change.
    pub later: Vec<Arc<View>>,
    /// It is new whenever a stylesheet, a document or the environment may be.
    pub epoch: i64,
}

pub struct View {
    pub name: Name,
    pub step: StepId,
    pub to: Arc<Endpoint>,
    pub circuit: Circuit,
    /// The schemas that it reads.
    pub sources: Vec<Name>,
    /// Views with one outline have one state.
    pub outline: String,
    /// Whether a source that it reads may change without a message.
    pub reads_files: bool,
    /// Whether an expression in it may come to give something else for the same row.
    pub reads_outside: bool,
    pub span: Span,
}

/// What live views need of the session that has compiled them.
pub trait Host {
    fn engine(&self) -> &Engine;

    /// A number that stays the same for as long as the rows of a fixed step do.
    fn stamp(&mut self, step: StepId) -> Result<i64>;

    fn rows(&mut self, step: StepId) -> Result<Vec<ArrayRef>>;

    /// Reads the live sources that routes look rows up in again, if they have changed.
    fn follow(&mut self, store: &Store) -> Result<()>;

    /// `file:line`
    fn place(&self, span: Span) -> String;
}

/// What a transaction has yet to take through the views.
#[derive(Default)]
pub struct Pending {
    writes: Vec<source::Write>,
    deltas: HashMap<Name, Delta>,
    causes: Causes,
    origins: Vec<Origin>,
    /// The destinations of the views that have no state yet.
    fresh: HashSet<Name>,
    is_loading: bool,
    has_looked_at_files: bool,
}

/// A message in the log that has caused a change.
struct Origin {
    number: i64,
    trail: Arc<Trail>,
    root: i64,
}

impl Pending {
    fn cause(&mut self, numbers: &[i64], trail: &Arc<Trail>, root: i64) -> Cause {
        numbers.iter().fold(Cause::default(), |all, number| {
            self.origins.push(Origin { number: *number, trail: trail.clone(), root });
            self.causes.both(all, Cause::message(self.origins.len() - 1))
        })
    }
}

/// What has spaces in the store.
#[derive(Clone, Copy)]
enum Kind {
    Source,
    View,
    /// What a destination has been sent, which outlasts its views.
    Published,
}

impl Kind {
    fn word(self) -> &'static str {
        ["source", "view", "published"][self as usize]
    }
}

impl Store {
    fn spaces(&self, owner: i64) -> Spaces<'_> {
        Spaces { store: &self.0, owner }
    }

    /// It has been set up when the script was loaded.
    fn spaces_of(&self, kind: Kind, name: &str) -> Result<Spaces<'_>> {
        let owner = self.one("select id from live_owners where kind = ? and name = ?", [kind.word(), name])?;
        owner.map(|(id,)| self.spaces(id)).ok_or_else(|| Error::Store("the store is damaged".into()))
    }
}

impl From<live::Error> for Error {
    fn from(error: live::Error) -> Self {
        match error {
            live::Error::Store(error) => error.into(),
            live::Error::Engine(error) if error.code == Code::Cancelled => Self::Cancelled,
            live::Error::Engine(error) => Self::Invalid(error.title),
        }
    }
}
