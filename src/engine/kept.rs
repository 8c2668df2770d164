//! What stays in memory from one statement to the next: results, the hubs of traces, and decoded pages.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::Engine;
use super::execute::Run;
use super::source::Source;
use super::stored::Stored;
use crate::diagnostic::{Code, Result, Span};
use crate::optimize::{self, Id, Plan, Shape};
use crate::siql::{Pathway, SourceId, StepId};

#[derive(Default)]
pub struct Kept {
    shapes: HashMap<StepId, Shape>,
    stages: HashMap<Id, Arc<Stored>>,
    /// The steps that traces have looked rows up in. One that is kept has only the columns that they read.
    hubs: HashMap<StepId, Hub>,
}

#[derive(Clone, Copy, PartialEq)]
enum Hub {
    Seen,
    Indexed,
    /// It is too large, or cannot be computed whole.
    Unfit,
}

impl Kept {
    pub fn stage(&self, id: Id) -> &Arc<Stored> {
        &self.stages[&id]
    }

    pub fn result(&self, step: StepId) -> (&Shape, &Arc<Stored>) {
        (&self.shapes[&step], self.stage(self.shapes[&step].stage))
    }

    pub fn insert(&mut self, step: StepId, shape: Shape, rows: Arc<Stored>) {
        self.remove(step);
        self.stages.insert(shape.stage, rows);
        self.shapes.insert(step, shape);
    }

    fn remove(&mut self, step: StepId) {
        if let Some(shape) = self.shapes.remove(&step) {
            self.stages.remove(&shape.stage);
            self.hubs.entry(step).and_modify(|hub| *hub = Hub::Seen);
        }
    }

    fn bytes(&self) -> usize {
        self.stages.values().map(|rows| rows.footprint()).sum()
    }

    /// Whether all of a step's rows and columns are there.
    pub fn has(&self, step: StepId) -> bool {
        self.shapes.contains_key(&step) && self.columns(step, false).is_empty()
    }

    /// The places in a step's row of the columns that are there, or of those that are not.
    fn columns(&self, step: StepId, are_there: bool) -> Vec<usize> {
        let (shape, rows) = self.result(step);
        let there: HashSet<_> = rows.columns.iter().map(|column| column.id).collect();
        shape.row.iter().positions(|it| it.as_column().is_some_and(|id| there.contains(&id) == are_there)).collect()
    }

    /// A plan that reads what is kept, unless that lacks a column. Each of the `hubs` is a stage.
    pub fn plan(&self, pathway: &Pathway, roots: &[StepId], hubs: &[StepId], reorder: bool) -> Plan {
        let (mut lacking, mut hubs) = (HashSet::new(), BTreeMap::from_iter(hubs.iter().map(|hub| (*hub, Vec::new()))));
        loop {
            let kept = |step| self.shapes.get(&step).filter(|_| !lacking.contains(&step)).cloned();
            let plan = optimize::plan(pathway, roots, &kept, &hubs, reorder);
            let lacks = |step: &StepId| {
                let (shape, rows) = self.result(*step);
                let read = shape.formulas().filter_map(|it| it.as_column()).filter(|id| plan.needed.contains(id));
                read.into_iter().any(|id| rows.columns.iter().all(|column| column.id != id))
            };
            let found = plan.reused.iter().filter(|step| self.hubs.contains_key(step) && lacks(step)).collect_vec();
            if found.is_empty() {
                return plan;
            }
            for step in found {
                lacking.insert(*step);
                hubs.entry(*step).and_modify(|also| *also = self.columns(*step, true));
            }
        }
    }
}

impl Engine {
    /// Notes that a trace looks rows up in the `hubs`, and gives those in which an earlier one did too.
    pub fn repeated(&mut self, hubs: &[StepId]) -> Vec<StepId> {
        let known = &mut self.kept.hubs;
        let repeated =
            hubs.iter().copied().filter(|hub| known.get(hub).is_some_and(|hub| *hub != Hub::Unfit)).collect();
        hubs.iter().for_each(|hub| _ = known.entry(*hub).or_insert(Hub::Seen));
        repeated
    }

    /// Computes the steps of a trace through indexes on its `hubs`, building those that are not there.
    pub fn compute_by_index(
        &mut self,
        pathway: &Pathway,
        steps: &[StepId],
        hubs: &[StepId],
        statement: Span,
    ) -> Result<()> {
        let mut plan = self.kept.plan(pathway, steps, hubs, true);
        let is_new = |hub: &StepId| self.kept.hubs[hub] != Hub::Indexed || !plan.reused.contains(hub);
        let new =
            plan.hubs.iter().filter(|(hub, _)| is_new(hub)).map(|(hub, shape)| (*hub, shape.clone())).collect_vec();
        if !new.is_empty() {
            let mut run = Run::new(self, std::mem::take(&mut plan.stages), false);
            // A join that only later conditions keep small is not worth having whole.
            run.most_rows =
                self.sources.values().filter_map(|it| it.size().ok()).sum::<usize>().max(1 << 20).saturating_mul(4);
            let mut room = self.memory.for_keeping().saturating_sub(self.kept.bytes());
            let mut built = Vec::new();
            for (hub, shape) in new {
                let rows = self.attempt(statement, || {
                    let rows = run.stage(shape.stage)?;
                    let left = room.checked_sub(2 * rows.bytes).filter(|_| rows.is_in_memory());
                    left.map(|left| (room = left, rows.indexed()).1).transpose()
                });
                match rows {
                    Err(error) if error.code == Code::Cancelled => return Err(error),
                    Ok(Some(rows)) => built.push((hub, Some((shape, rows)))),
                    Ok(None) => built.push((hub, None)),
                    // The stages that it needed are lost, so the rest wait for the next trace.
                    Err(_) => {
                        built.push((hub, None));
                        break;
                    }
                }
            }
            drop(run);
            for (hub, rows) in built {
                let state = if rows.is_some() { Hub::Indexed } else { Hub::Unfit };
                rows.into_iter().for_each(|(shape, rows)| self.kept.insert(hub, shape, Arc::new(rows)));
                self.kept.hubs.insert(hub, state);
            }
            return self.compute(pathway, steps, statement);
        }
        match self.run(plan, steps, false, statement) {
            Err(error) if error.code == Code::Data => self.compute(pathway, steps, statement),
            result => result,
        }
    }

    /// Lets go of the results that are not `useful` later, and of all of them past the budget.
    pub fn release(&mut self, useful: impl Fn(StepId) -> bool) {
        let kept = &mut self.kept;
        let is_dropped = |step: &StepId| !useful(*step) && kept.hubs.get(step) != Some(&Hub::Indexed);
        kept.shapes.keys().copied().filter(is_dropped).collect_vec().into_iter().for_each(|step| kept.remove(step));
        if self.bags.bytes() + self.kept.bytes() > self.memory.for_keeping() {
            self.forget();
        } else if self.kept.shapes.is_empty() && !self.sources.values().any(|source| source.kept().has_bags) {
            self.bags = Default::default();
        }
    }

    /// Lets go of everything.
    pub fn forget(&mut self) {
        self.kept.shapes.keys().copied().collect_vec().into_iter().for_each(|step| self.kept.remove(step));
        self.sources.values().for_each(|source| *source.kept() = Default::default());
        self.bags = Default::default();
    }

    /// Decodes these sources whole, as far as there is room, so that any of their rows is at hand.
    pub fn decode(&self, sources: impl Iterator<Item = SourceId>, statement: Span) -> Result<()> {
        let sources = sources.filter_map(|source| self.sources.get(&source));
        let sources = sources.filter(|source| source.table.selectable().is_none() && !source.is_decoded());
        for source in sources.sorted_by_key(|source| source.size().unwrap_or(0)) {
            let (leaves, parts) = ((0..source.width()).collect_vec(), source.table.parts().len());
            self.keep_pages(source, &leaves);
            let decode = |(): &mut (), part: usize| {
                super::check_cancelled(&self.control)?;
                if !source.kept().is_full {
                    // A column that cannot be read is an error only for a statement that reads it.
                    source
                        .chunks(part, &leaves, &self.bags)
                        .iter()
                        .flatten()
                        .for_each(|chunk| drop(chunk.decode_all()));
                }
                Ok(())
            };
            self.attempt(statement, || self.threads.share(self.threads.count, parts, || Ok(()), decode))?;
            source.kept().is_whole = true;
        }
        Ok(())
    }

    /// From now on, the pages of these flat columns stay decoded while there is room.
    fn keep_pages(&self, source: &Source, leaves: &[usize]) {
        let used: usize = self.sources.values().map(|source| source.kept().bytes).sum();
        let mut kept = source.kept();
        kept.wanted.extend(leaves);
        kept.most = kept.bytes + self.memory.for_pages().saturating_sub(used);
    }
}
