//! What a statement gives.

use std::time::Duration;

use crate::engine::Rows;
use crate::lineage::Mode;
use crate::value::Value;

/// The result of one statement, with the wall time that it took.
#[derive(Debug)]
pub struct Outcome {
    pub answer: Answer,
    pub elapsed: Duration,
}

#[derive(Debug)]
pub enum Answer {
    /// A value that is not a bag.
    Value(Value),
    Bag(Rows),
    Trace(Trace),
    /// A pathway of steps, as source that runs.
    Explanation(String),
}

#[derive(Debug)]
pub struct Trace {
    pub mode: Mode,
    /// The rows that the pattern picked.
    pub traced: Rows,
    /// The pools that are not empty: sources in the order of their declarations, then constant bags.
    pub pools: Vec<Pool>,
    /// Why there is no pool, when there is none.
    pub note: Option<String>,
}

/// The rows of one construct behind the traced rows.
#[derive(Debug)]
pub struct Pool {
    /// `orders`, `<<orders>>` or `<<orders, total>>`; for a constant bag, its name or its text.
    pub construct: String,
    /// The source's declared name; `None` for a constant bag.
    pub source: Option<String>,
    /// The file that holds the rows: the source's, or the script for rows written in it.
    pub file: String,
    /// The whole pool's count, and the values within the limit.
    pub values: Rows,
    /// For each value within the limit, its position among the construct's rows, from 1.
    pub rows: Vec<u64>,
    /// For each value within the limit, its line in `file`; `None` in a format without lines.
    pub lines: Option<Vec<u64>>,
}
