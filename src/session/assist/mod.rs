//! What a session does for [`crate::assist`].

mod checker;
mod editing;
mod facts;
mod problem;
mod schema;
mod watch;

pub use super::outside::MAX_IMPORTS;
pub use super::source::COLUMN_TYPES;
pub use super::sql::is_sql;
pub use checker::{Checker, Findings};
pub(super) use editing::Editing;
pub use editing::{Buffers, is_on_network};
pub use facts::{Fact, Facts, Kind, Space, definitions};
pub use problem::{Location, Problem, Severity};
pub use schema::Relation;
