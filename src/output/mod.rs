//! Writes outcomes for programs and for people.

mod json;

pub use json::write_json;
