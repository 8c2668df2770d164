//! Writes outcomes for programs and for people.

mod csv;
mod json;
mod table;

pub use csv::write_csv;
pub use json::write_json;
pub(crate) use table::is_unsafe;
pub use table::{Style, escaped, one_line, write_table};
