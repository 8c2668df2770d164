//! Changes in, changes out. `rules` turns each step of a view into operators, which keep what they have to remember in
//! ordered `Space`s of the store, and leave every expression, total and window to the engine.

mod backlog;
mod circuit;
mod delta;
mod fault;
mod join;
mod join_order;
mod node;
mod reader;
mod rerun;
pub mod row;
mod rules;
mod space;
mod stream;
mod take;
mod totals;

pub use circuit::{Circuit, Work};
pub use delta::{Cause, Causes, Delta, Diff, consolidate};
pub use fault::{Fault, Faults};
pub use space::{Space, Spaces, beyond};

use crate::diagnostic::Diagnostic;

/// What ends a transaction, unlike a [`Fault`].
#[derive(Debug)]
pub enum Error {
    Store(rusqlite::Error),
    Engine(Diagnostic),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Store(error)
    }
}

impl From<Diagnostic> for Error {
    fn from(error: Diagnostic) -> Self {
        Self::Engine(error)
    }
}
