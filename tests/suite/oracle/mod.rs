//! A second, naive reading of the language, which shares no logic with the library.
//!
//! It evaluates a query one row at a time, and links each row to those that the step's tracing rule names.

mod aggregate;
mod bag;
mod cell;
mod evaluate;
mod generate;
mod lineage;
mod operator;
mod print;
mod tree;
mod value;
mod window;

pub use bag::Bag;
pub use evaluate::Oracle;
pub use generate::{Generator, Size};
pub use lineage::{Pools, passed, pools, pools_at};
pub use tree::{Pathway, Pick, Query, Source, Step, StepKind};
pub use value::{FIELDS, Type, Value};
