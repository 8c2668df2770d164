//! From steps to a plan over flat columns. Steps that one consumer reads are fused into it; the
//! others become stages, which are computed once. Nothing here may change a value or a pool.

mod flatten;
mod formula;
mod keys;
mod node;
mod planner;
mod prune;
mod pushdown;
mod relation;

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub use formula::{Column, Formula, Id, Kernel, KeyColumns, Term};
pub use node::{Measure, Node, Order, Origin, Sequence, Shape, Stage};
pub use pushdown::push_down;

pub use flatten::{flatten, fresh_columns, sortable};

use crate::siql::{Pathway, SourceId, StepId};

pub struct Plan {
    /// A stage reads only earlier ones, and results that the engine has kept.
    pub stages: BTreeMap<Id, Stage>,
    /// Where the rows of each root, constant bag and `take` end up.
    pub results: BTreeMap<StepId, Shape>,
    pub hubs: BTreeMap<StepId, Shape>,
    /// The kept steps that it reads, and every column that it reads.
    pub reused: BTreeSet<StepId>,
    pub needed: HashSet<Id>,
}

/// Steps that have to be stages, each with the places in its row of columns to keep though nothing reads them.
pub type Hubs = BTreeMap<StepId, Vec<usize>>;

/// How many rows a source has, if it is in files.
pub type Sizes<'a> = &'a dyn Fn(SourceId) -> Option<usize>;

impl Plan {
    /// The source and the flat columns of each scan.
    pub fn scans(&mut self) -> Vec<(SourceId, Vec<usize>)> {
        let (mut read, mut waiting) =
            (Vec::new(), Vec::from_iter(self.stages.values_mut().map(|stage| &mut stage.node)));
        while let Some(node) = waiting.pop() {
            if let Node::Scan { origin: Origin::Source(source), columns, .. } = node {
                read.push((*source, columns.iter().map(|(column, _)| *column).collect()));
            }
            waiting.extend(node.inputs_mut());
        }
        read
    }
}

/// Plans the `roots`, reading the `kept` results instead of computing them. Unless it may `reorder`,
/// each condition stays behind what was written before it.
pub fn plan(
    pathway: &Pathway,
    roots: &[StepId],
    kept: &dyn Fn(StepId) -> Option<Shape>,
    hubs: &Hubs,
    sizes: Sizes,
    reorder: bool,
) -> Plan {
    let mut plan = planner::plan(pathway, roots, kept, hubs, sizes, reorder);
    if reorder {
        for stage in plan.stages.values_mut() {
            stage.node = push_down(std::mem::take(&mut stage.node), Vec::new());
        }
    }
    prune::prune(&mut plan, hubs);
    plan
}
