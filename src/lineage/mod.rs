//! Tracing. `rules` says what each step's rows rest on; `backward`, `forward` and `missing` read that
//! and add more steps, whose rows are the answers. Nothing here touches data.

mod backward;
mod cell;
mod forward;
mod missing;
mod nearest;
mod rules;
mod selecting;
mod selector;

pub use backward::{Request, trace};
pub use forward::impact;
pub use missing::{Suspect, Why, suspects};
pub use nearest::nearest_rows;

use std::collections::{BTreeMap, BTreeSet};

use crate::siql::{Expr, StepId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The rows that had any influence on the traced rows.
    Affect,
    /// The rows that the traced rows were made from.
    Origin,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Affect => "affect",
            Self::Origin => "origin",
        }
    }
}

/// The steps that compute a trace's pools.
#[derive(Default)]
pub struct Reached {
    pub pools: BTreeMap<StepId, Found>,
    /// If a cell was traced: for each pool, some paths of a row that flow into it, and the positions at which they do.
    pub cells: BTreeMap<StepId, Vec<(Vec<Expr>, StepId)>>,
    /// If the route was asked for: the step with the traced rows of each view passed.
    pub passed: BTreeMap<StepId, StepId>,
    /// The steps that the trace went on to from each step.
    pub onward: BTreeMap<StepId, BTreeSet<StepId>>,
    /// Whether the trace passed a sum, which leaves out zeros and nulls.
    pub skips_zeros: bool,
    /// The steps that it looks rows up in, which any trace of the same view and kind shares.
    pub hubs: Vec<StepId>,
    /// The steps that it reads and that the view's query can keep for it as it runs.
    pub met: Vec<StepId>,
    /// Those among them that the query holds whole anyway.
    pub held: Vec<StepId>,
}

impl Reached {
    /// The steps that have its answers.
    pub fn steps(&self) -> Vec<StepId> {
        self.pools.values().map(|found| found.step()).chain(self.passed.values().copied()).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Found {
    /// In a source's construct or a constant bag: a step with the pool's positions, perhaps repeated.
    Positions(StepId),
    /// In a view: a step with the pool's rows.
    Rows(StepId),
}

impl Found {
    pub fn step(self) -> StepId {
        let (Self::Positions(step) | Self::Rows(step)) = self;
        step
    }
}
