//! Pictures of a graph.
//!
//! Every format shows the same `outline`. Graphviz and Mermaid place it themselves. For SVG, `layout` does: `panel`
//! arranges the inside of each box, and `arrange` the boxes, through `place` and `tidy`. A `diagram` is a simpler
//! picture, which the pages draw themselves.

mod arrange;
mod diagram;
mod dot;
mod layout;
mod mermaid;
mod outline;
mod panel;
mod place;
mod svg;
mod tidy;

pub use diagram::{Arrow, Card, Diagram, End};
pub use dot::dot;
pub use mermaid::mermaid;
pub use svg::svg;

/// A picture of more would take gigabytes, and no viewer would open it.
pub const MAX_EDGES: usize = 2_000_000;
