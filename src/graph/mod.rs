//! The architecture graph of a script: its recordsets and activities, their attributes, and what provides each.
//!
//! `rules` follows terms through steps. From an activity's inputs to its output that gives the graph's edges, and from
//! the sources to the targets it gives the lineage of columns.

mod architecture;
mod cell;
mod derive;
pub mod draw;
mod expression;
mod feeds;
mod load;
mod metrics;
mod model;
mod parameters;
mod rules;
mod sketch;
mod uses;
mod views;
mod warnings;

pub use architecture::{Architecture, Lineage};
pub(crate) use feeds::{Feed, feeds};
pub(crate) use load::Load;
pub use metrics::{Importance, Metrics, Reach};
pub use model::{EdgeKind, Graph, Node, NodeKind, Side, Store};
pub use petgraph::graph::NodeIndex;
pub use uses::Role;

pub use crate::io::Dataset;
use crate::io::write::Column;

/// A row has an attribute for each single value and each bag in it, named as a CSV file heads it.
fn columns(row: &crate::value::Type) -> Vec<Column<'_>> {
    Column::split(row, usize::MAX)
}
