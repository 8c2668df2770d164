//! Writes outcomes for programs and for people.

mod column;
mod csv;
mod json;
mod table;

pub use csv::write_csv;
pub use json::write_json;
pub use table::{Style, one_line, write_table};
