//! What a worker can do. It has neither this process's bags and stylesheets, nor its databases and environment.

use std::collections::{BTreeMap, BTreeSet};

use datafusion_common::Result;

use crate::engine::execute::Run;
use crate::optimize::{Formula, Id, Kernel, Node, Origin, Sequence, Term};
use crate::siql::{Aggregate, Function, Op, SourceId};
use crate::value::Type;

/// The stages, and the flat columns of sources, that something reads.
#[derive(Default)]
pub struct Reads {
    pub stages: BTreeSet<Id>,
    pub sources: BTreeMap<SourceId, BTreeSet<usize>>,
}

impl Reads {
    /// A node and all of its inputs.
    pub fn below(node: &mut Node) -> Self {
        let (mut reads, mut waiting) = (Self::default(), vec![node]);
        while let Some(node) = waiting.pop() {
            reads.note(node.formulas());
            match node {
                Node::Scan { origin: Origin::Source(source), columns, .. } => {
                    reads.sources.entry(*source).or_default().extend(columns.iter().map(|(leaf, _)| leaf));
                }
                Node::Scan { origin: Origin::Stage(stage), .. } => _ = reads.stages.insert(*stage),
                Node::Sorted { then: Sequence::Take(count), .. } => {
                    reads.stages.extend(count.row[0].as_column().map(|_| count.stage));
                }
                _ => {}
            }
            waiting.extend(node.inputs_mut());
        }
        reads
    }

    pub fn note<'a>(&mut self, formulas: impl IntoIterator<Item = &'a Formula>) {
        self.stages.extend(formulas.into_iter().flat_map(memberships).filter_map(|test| set_of(&test)));
    }
}

/// The tests in a formula that look among the keys of a stage, inner ones last.
pub fn memberships(formula: &Formula) -> Vec<Formula> {
    let mut found = Vec::new();
    formula.walk(&mut |part| found.extend(set_of(part).map(|_| part.clone())));
    found
}

pub fn set_of(test: &Formula) -> Option<Id> {
    if let Term::Call(Kernel::In(keys), ..) = test.term() { Some(keys.stage) } else { None }
}

fn stays(kernel: &Kernel) -> bool {
    match kernel {
        Kernel::Op(Op::Function(function)) => matches!(function, Function::Env | Function::Split | Function::JoinWith),
        Kernel::Op(op) => matches!(op, Op::Xml(_)),
        Kernel::In(_) | Kernel::Fails | Kernel::Encode | Kernel::Decode(..) => false,
        Kernel::Bag(_) | Kernel::Numbered(_) | Kernel::Recast { .. } | Kernel::BagKey(_) | Kernel::Place(..) => true,
    }
}

impl Run<'_> {
    /// Whether workers can read these flat columns of a source.
    pub(super) fn is_shared(&self, id: SourceId, mut leaves: impl Iterator<Item = usize>) -> bool {
        let (source, recipes) = (&self.engine.sources[&id], &self.client().recipes);
        let holds_bags = |leaf| {
            source.table.columns()[source.column_of(leaf)].1.columns().iter().any(|ty| matches!(ty, Type::Bag { .. }))
        };
        recipes.contains_key(&id) && !leaves.any(holds_bags)
    }

    /// Whether a worker can run a node, apart from its inputs.
    pub(super) fn can_run(&mut self, node: &Node) -> Result<bool> {
        let has_bags = matches!(
            node,
            Node::Unnest { .. }
                | Node::Sorted {
                    then: Sequence::Collect { .. } | Sequence::Framed { function: Aggregate::Collect { .. }, .. },
                    ..
                }
        );
        Ok(!has_bags && self.can_evaluate(node.formulas())?)
    }

    pub(super) fn can_evaluate<'f>(&mut self, formulas: impl IntoIterator<Item = &'f Formula>) -> Result<bool> {
        let (mut can, mut reads) = (true, Reads::default());
        for formula in formulas {
            formula.walk(&mut |part| can &= !matches!(part.term(), Term::Call(kernel, ..) if stays(kernel)));
            reads.note([formula]);
        }
        for stage in reads.stages {
            can = can && self.held(stage)?.can_travel;
        }
        Ok(can)
    }
}
