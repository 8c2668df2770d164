//! Writes outcomes for programs and for people.

mod csv;
mod graph;
mod json;
mod openlineage;
mod report;
mod table;

pub use csv::write_csv;
pub use graph::{write_graph, write_metrics_json, write_metrics_table};
pub use json::write_json;
pub use openlineage::write_openlineage;
pub use report::report_lines;
pub use table::{Style, write_table};

pub use crate::text::{cause, counted, escaped, is_unsafe, one_line, panic_message};
