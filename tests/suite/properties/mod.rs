//! Random pathways give the values and pools that the oracle gives.

pub mod case;
mod cells;
mod graph;
mod live;
mod pathways;
mod queries;
mod rejects;
pub mod run;
mod traces;

use crate::seeds::{Verdict, for_seeds};

/// How many rows the oracle may visit for a query over small sources.
const BUDGET: usize = 20_000;
