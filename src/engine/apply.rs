//! Runs one step again and again, each time over other rows of one of its sources.

use std::sync::Arc;

use super::{Engine, Rows};
use crate::diagnostic::{Result, Span};
use crate::io::Table;
use crate::siql::{Pathway, SourceId, StepId};

/// How far the store of bags may grow with rows that have passed.
const MOST_PASSING_BYTES: usize = 16 << 20;

impl Engine {
    /// A step's rows in any order, which are not kept.
    pub fn once(&mut self, pathway: &Pathway, step: StepId) -> Result<Rows> {
        let span = pathway[step].span;
        let rows = self.compute(pathway, &[step], span).and_then(|()| self.fetch(pathway, step, None, false, span));
        self.kept.remove(step);
        rows
    }

    /// The step's rows in any order. The `hubs` do not read the source, and are kept with an index for the next time.
    pub fn apply(
        &mut self,
        pathway: &Pathway,
        step: StepId,
        hubs: &[StepId],
        source: SourceId,
        table: Arc<dyn Table>,
    ) -> Result<Rows> {
        let span: Span = pathway[step].span;
        self.set_source(pathway, source, table, None, span);
        let computed = match hubs {
            [] => self.compute(pathway, &[step], span),
            _ => self.compute_by_index(pathway, &[step], hubs, usize::MAX, span),
        };
        let rows = computed.and_then(|()| self.fetch(pathway, step, None, false, span));
        self.kept.remove(step);
        self.remove_source(source);
        let bytes = self.bags.bytes();
        if bytes > 2 * *self.lasting_bags.get_or_insert(bytes) + MOST_PASSING_BYTES {
            self.lasting_bags = None;
            self.forget();
        }
        rows
    }
}
