//! What a statement gives.

use std::time::Duration;

use crate::engine::Rows;
use crate::io::Place;
use crate::io::delivery::{self, Effect};
use crate::lineage::{Mode, Why};
use crate::value::Value;

/// The result of one statement, with the wall time that it took.
#[derive(Debug)]
pub struct Outcome {
    pub answer: Answer,
    /// The partial constructs that it rests on, so that rows may be lacking.
    pub partial: Vec<String>,
    pub elapsed: Duration,
}

#[derive(Debug)]
pub enum Answer {
    /// A value that is not a bag.
    Value(Value),
    Bag(Rows),
    Trace(Trace),
    Missing(Missing),
    /// What `verify` found wrong, if anything.
    Verification(Vec<Failure>),
    /// A pathway of steps, as source that runs.
    Explanation(String),
    Messages(Messages),
}

/// What waited for a system.
#[derive(Debug)]
pub struct Messages {
    pub delivered: Vec<crate::propagate::Delivered>,
    /// The same as a table, with each body as text.
    pub rows: Rows,
}

#[derive(Debug)]
pub struct Trace {
    pub mode: Mode,
    /// Whether it went forward, so that each pool is of a view that the traced rows reach.
    pub is_impact: bool,
    /// The rows that the pattern picked.
    pub traced: Rows,
    /// The pools that are not empty: sources in the order of their declarations, then views and constant bags.
    pub pools: Vec<Pool>,
    /// The views that it passed, if that was asked for.
    pub route: Option<Route>,
    /// Why there is no pool, when there is none.
    pub note: Option<String>,
}

/// The rows of one construct behind the traced rows.
#[derive(Debug)]
pub struct Pool {
    /// `orders`, `<<orders>>` or `<<orders, total>>`; for a constant bag, its name or its text.
    pub construct: String,
    /// The source's declared name; `None` for a view or a constant bag.
    pub source: Option<String>,
    /// The whole pool's count, and the values within the limit.
    pub values: Rows,
    /// For each value within the limit, its position among the construct's rows, from 1; `None` in a view or a database.
    pub rows: Option<Vec<u64>>,
    /// For each value within the limit, where a person finds it; `None` in a view.
    pub places: Option<Vec<Place>>,
}

/// A view or construct on a trace's way, with how many of its rows are traced and where the trace went on to.
#[derive(Debug)]
pub struct Route {
    pub name: String,
    pub count: usize,
    pub inputs: Vec<Route>,
}

/// Why a row is not there.
#[derive(Debug)]
pub struct Missing {
    /// How many rows match after all. There are reasons only if none does.
    pub present: usize,
    pub reasons: Vec<Reason>,
}

#[derive(Debug)]
pub struct Reason {
    pub why: Why,
    /// Where the condition, join or step is written, and its text.
    pub file: String,
    pub line: u64,
    pub text: String,
    /// The side of a join that lacks a partner, or the source that lacks a row.
    pub side: Option<String>,
    /// The candidates that got no further: their count, and the first few.
    pub dropped: Rows,
}

#[derive(Debug)]
pub struct Failure {
    pub construct: String,
    pub reason: String,
    /// The deleted rows that a step's query does not give back.
    pub missing: Option<Rows>,
    /// The rows that it invents, or that break a key or a constraint.
    pub extra: Option<Rows>,
}

/// What a run's activities and targets did, each in the order of their declarations.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub activities: Vec<Counted>,
    pub targets: Vec<Written>,
    /// Whether the targets were only computed and tried.
    pub is_dry: bool,
}

#[derive(Debug, PartialEq)]
pub struct Counted {
    pub name: String,
    /// The rows of all its inputs.
    pub rows_in: u64,
    pub rows_out: u64,
    pub rejected: u64,
}

#[derive(Debug, PartialEq)]
pub struct Written {
    pub name: String,
    /// The file or database, without secrets.
    pub location: String,
    pub rows: u64,
    pub table: Option<WrittenTable>,
}

#[derive(Debug, PartialEq)]
pub struct WrittenTable {
    pub name: String,
    pub mode: delivery::Mode,
    /// A dry run knows only whether the table is new.
    pub effect: Effect,
}
