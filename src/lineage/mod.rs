//! Tracing. `rules` says what each step's rows rest on, and `tracer` turns that into more steps,
//! whose rows are the pools. Nothing here touches data.

mod nearest;
mod rules;
mod tracer;

pub use nearest::nearest_rows;
pub use tracer::trace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The rows that had any influence on the traced rows.
    Affect,
    /// The rows that the traced rows were made from.
    Origin,
}

impl Mode {
    pub const ALL: [Self; 2] = [Self::Affect, Self::Origin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Affect => "affect",
            Self::Origin => "origin",
        }
    }
}
