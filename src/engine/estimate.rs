//! How many rows a node is likely to give. No answer depends on it.

use datafusion_common::Result;
use itertools::Itertools;

use super::execute::{Run, Wanted};
use crate::optimize::{Node, Origin, Sequence};

/// A filter is guessed to keep one row in this many.
pub const GUESSED_SHARE: usize = 5;

impl Run<'_> {
    /// As if no condition dropped a row.
    pub fn size(&mut self, node: &Node) -> Result<usize> {
        self.count_with(node, 1)
    }

    /// As if each filter kept a fixed share.
    pub fn guess(&mut self, node: &Node) -> Result<usize> {
        self.count_with(node, GUESSED_SHARE)
    }

    /// From one morsel, if the node filters a source of many.
    pub fn estimate(&mut self, node: &Node) -> Result<usize> {
        const LEAST_MORSELS: usize = 4;
        if let Node::Filter(input, conditions) = node
            && let Node::Scan { origin: Origin::Source(source), columns, positions } = &**input
            && self.engine.sources[source].table.parts().len() >= LEAST_MORSELS
        {
            // The order of a join's rows follows from this, and must not depend on the threads.
            let threads = std::mem::replace(&mut self.threads, 1);
            let flow = self.scan(*source, columns.clone(), positions.clone(), conditions.clone(), &Wanted::new());
            self.threads = threads;
            let flow = flow?;
            if flow.morsels < LEAST_MORSELS {
                return Ok(flow.work / 100);
            }
            return Ok(flow.batches(flow.morsels / 2).fold_ok(0, |rows, batch| rows + batch.rows)? * flow.morsels);
        }
        self.guess(node)
    }

    /// The rows that a node reads before it groups them.
    pub fn work(&mut self, node: &Node) -> Result<usize> {
        match node {
            Node::Filter(input, _)
            | Node::Compute(input, _)
            | Node::Aggregate { input, .. }
            | Node::Sorted { input, .. } => self.work(input),
            _ => self.size(node),
        }
    }

    fn count_with(&mut self, node: &Node, kept: usize) -> Result<usize> {
        count_rows(node, kept, &mut |origin| match origin {
            Origin::Stage(stage) => Ok(self.stage(stage)?.rows),
            Origin::Source(source) => self.engine.sources[&source].size(),
        })
    }
}

/// A filter keeps one row in `kept`.
pub fn count_rows(node: &Node, kept: usize, scanned: &mut dyn FnMut(Origin) -> Result<usize>) -> Result<usize> {
    let mut count = |input: &Node| count_rows(input, kept, scanned);
    Ok(match node {
        Node::Unit | Node::Values(..) => 1,
        Node::Scan { origin, .. } => scanned(*origin)?,
        Node::Filter(input, _) => count(input)?.div_ceil(kept),
        Node::Compute(input, _) | Node::Repeat(input, _) => count(input)?,
        Node::Unnest { input, .. } => count(input)?.saturating_mul(10),
        Node::Outer(sides, _) => count(&sides[0])?,
        Node::Join(inputs, _) => inputs.iter().map(count).fold_ok(0, usize::max)?,
        Node::Union(_, inputs) => inputs.iter().map(|(input, _)| count(input)).fold_ok(0, usize::saturating_add)?,
        Node::Aggregate { keys, .. } if keys.is_empty() => 1,
        Node::Sorted { input, then, .. } if !matches!(then, Sequence::Take(_) | Sequence::Collect { .. }) => {
            count(input)?
        }
        Node::Aggregate { input, .. } | Node::Sorted { input, .. } => count(input)? / 10,
    })
}
