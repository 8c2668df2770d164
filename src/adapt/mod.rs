//! Attaches systems to databases, folders and brokers. Each kind is an [`Adaptor`] with an arm in [`of`]. `intake` and
//! `outlet` do all that their sources and their destinations share, and `supervisor` keeps both running.

mod capture;
mod fault;
mod feed;
mod folder;
mod intake;
mod nats;
mod once;
mod outlet;
mod postgres;
mod side;
mod sqlite;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::control::Control;
use crate::io::database::Location;
use crate::io::{ReadError, Request};
use crate::propagate::network::{Endpoint, Table};
use crate::propagate::{Change, Delivered, Store};
pub use fault::{Fault, Result};
pub use intake::Intake;
pub use once::{catch_up, detach};
pub use side::{Host, Names, Receipt, Side};
pub use supervisor::{Health, Role, Supervisor};

/// One place that a system can be `at`. Each side runs on a thread of its own, may block, and is opened anew after a fault.
pub trait Adaptor: Send + Sync {
    /// Whether its schemas are tables, and not written out.
    fn has_tables(&self) -> bool {
        false
    }

    /// What `table "name"` stands for. A server's store stands in for a database that cannot be reached.
    fn table(&self, _name: &str, _store: Option<&Store>, _control: &Control) -> Result<Table> {
        unreachable!("it has no tables")
    }

    /// It is opened only if the script reads one of the system's schemas.
    fn source(&self, side: &Side) -> Result<Box<dyn Source>>;

    /// It is opened only if the script writes one, or a message waits.
    fn destination(&self, side: &Side) -> Result<Box<dyn Destination>>;

    /// Removes what was made under these names, and says what that was.
    fn remove(&self, names: &Names, control: &Control) -> Result<Vec<String>>;
}

pub trait Source {
    /// Gives the intake some of what has happened since its position, and says whether it has now caught up. It is called
    /// again and again, after a pause if it has.
    fn read(&mut self, side: &Side, intake: &mut Intake) -> Result<bool>;

    /// It needs none if `read` itself waits for changes.
    fn pause(&self) -> Duration {
        side::POLL
    }

    /// A run has caught up and ends. The source may let go of what the store has.
    fn close(&mut self, _intake: &Intake) -> Result<()> {
        Ok(())
    }
}

/// It gets `begin`, any number of `apply`, and `commit`, for one or more whole source transactions. If it is dropped
/// before the commit, it should leave nothing.
pub trait Destination {
    /// Gives what the last commit was given, if it keeps that. If not, it may get messages again after a crash, and has to
    /// know them by their `seq`. A strict transaction puts no check off until its commit.
    fn begin(&mut self, is_strict: bool) -> Result<Option<Progress>>;

    /// Applies all in order. After [`Fault::Refused`] it has applied none, and is given fewer until the one at fault is found.
    fn apply(&mut self, side: &Side, messages: &[Outgoing]) -> Result<()>;

    /// After [`Fault::Refused`], it is opened anew for a strict transaction.
    fn commit(&mut self, progress: &Progress) -> Result<()>;

    /// Fails if its connection is lost, which is asked every second between transactions.
    fn probe(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it may begin on a source transaction whose end is yet to come in, since that shows to nobody and locks little.
    fn starts_early(&self) -> bool {
        false
    }
}

/// How far a destination has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub seq: i64,
    /// The parked messages that the same transaction applied.
    replayed: Vec<i64>,
}

/// A message of the queue. The body of a table's has only the columns that were given.
pub struct Outgoing {
    pub seq: i64,
    pub to: Arc<Endpoint>,
    pub change: Change,
    /// It as the queue has it, with its bodies as JSON.
    pub delivered: Delivered,
}

/// The adaptor for what follows `at`, and the options after `with`. It opens nothing yet.
pub fn of(request: &Request) -> std::result::Result<Box<dyn Adaptor>, ReadError> {
    if let Some(path) = request.location.strip_prefix(folder::SCHEME) {
        return Ok(Box::new(folder::Folder::new(path, request)?));
    } else if nats::SCHEMES.iter().any(|scheme| request.location.starts_with(scheme)) {
        return Ok(Box::new(nats::Nats::new(request)?));
    }
    match Location::of(request) {
        Some(Location::Sqlite(path)) => Ok(Box::new(sqlite::Sqlite::new(path, request)?)),
        Some(Location::Postgres(url)) => Ok(Box::new(postgres::Postgres::new(url, request)?)),
        Some(Location::Unusable(error)) => Err(error),
        None => Err(request
            .error("there is no adaptor for this")
            .hint("a system can be at `sqlite:PATH`, `postgres://...`, `dir:PATH` or `nats://...`")),
    }
}
