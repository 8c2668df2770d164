//! Carries changes from system to system. A [`Network`] says how, a [`Store`] holds all that must not be lost, and a
//! [`Hub`] moves the one by the other, a transaction at a time.

mod conflict;
mod debezium;
mod deferring;
mod deliver;
mod error;
mod hub;
mod instance;
mod intake;
pub(crate) mod inventory;
pub(crate) mod json;
mod limit;
pub(crate) mod live;
mod machine;
mod message;
pub(crate) mod network;
mod parking;
mod record;
pub(crate) mod report;
pub(crate) mod route;
mod store;
mod table;
mod task;
mod tool;
pub(crate) mod trial;
mod turn;
mod waiting;
pub(crate) mod xrl;

pub use debezium::{Format, Writer, is_event};
pub use error::{Error, Result};
pub use hub::{Hub, Millis, Reply, Request, Retention, Tally, now};
pub use intake::{Envelope, Incoming, Lines};
pub use json::plain;
pub use live::{Faulty, Host};
pub use message::{Action, Change};
pub use network::Network;
pub use store::{
    Backlog, Bearer, Delivered, Depth, Entry, Known, Logged, Parked, Provenance, Resolution, Store, Stuck, Wanted,
};
pub use task::Task;
pub use tool::Functions;
