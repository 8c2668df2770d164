//! What stays in memory from one statement to the next: results, the hubs of traces, and decoded pages.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::Engine;
use super::execute::Run;
use super::source::{Shared, Source};
use super::stored::Stored;
use crate::diagnostic::{Code, Result, Span};
use crate::optimize::{self, Id, Plan, Shape};
use crate::siql::{Pathway, SourceId, StepId};
use crate::value::Type;

#[derive(Default)]
pub struct Kept {
    shapes: HashMap<StepId, Shape>,
    stages: HashMap<Id, Arc<Stored>>,
    /// The steps that are kept for traces, each with only the columns that those read.
    partial: HashSet<StepId>,
    /// The steps that traces have looked rows up in, and whether each may still get an index.
    hubs: HashMap<StepId, bool>,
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

    pub fn remove(&mut self, step: StepId) {
        if let Some(shape) = self.shapes.remove(&step) {
            self.stages.remove(&shape.stage);
            self.partial.remove(&step);
        }
    }

    fn bytes(&self) -> usize {
        self.stages.values().map(|rows| rows.footprint()).sum()
    }

    /// Whether all of a step's rows and columns are there.
    pub fn has(&self, step: StepId) -> bool {
        self.shapes.contains_key(&step) && (!self.partial.contains(&step) || self.columns(step, false).is_empty())
    }

    /// The places in a step's row of the columns that are there, or of those that are not.
    fn columns(&self, step: StepId, are_there: bool) -> Vec<usize> {
        let (shape, rows) = self.result(step);
        let there: HashSet<_> = rows.columns.iter().map(|column| column.id).collect();
        shape.row.iter().positions(|it| it.as_column().is_some_and(|id| there.contains(&id) == are_there)).collect()
    }
}

impl Engine {
    /// A plan that reads what is kept, unless that lacks a column. Each of the `hubs` is a stage.
    pub(super) fn plan(&self, pathway: &Pathway, roots: &[StepId], hubs: &[StepId], reorder: bool) -> Plan {
        let (mut lacking, mut hubs) = (HashSet::new(), BTreeMap::from_iter(hubs.iter().map(|hub| (*hub, Vec::new()))));
        let size = |source| self.sources.get(&source).filter(|it| it.table.selectable().is_none())?.size().ok();
        loop {
            let kept = |step| self.kept.shapes.get(&step).filter(|_| !lacking.contains(&step)).cloned();
            let plan = optimize::plan(pathway, roots, &kept, &hubs, &size, reorder);
            let lacks = |step: &StepId| {
                let (shape, rows) = self.kept.result(*step);
                let read = shape.formulas().filter_map(|it| it.as_column()).filter(|id| plan.needed.contains(id));
                read.into_iter().any(|id| rows.columns.iter().all(|column| column.id != id))
            };
            let found = plan.reused.iter().filter(|step| self.kept.partial.contains(step) && lacks(step)).collect_vec();
            if found.is_empty() {
                return plan;
            }
            for step in found {
                lacking.insert(*step);
                hubs.entry(*step).and_modify(|also| *also = self.kept.columns(*step, true));
            }
        }
    }

    /// Notes that a trace looks rows up in the `hubs`, and gives those in which an earlier one did too.
    pub fn repeated(&mut self, hubs: &[StepId]) -> Vec<StepId> {
        let known = &mut self.kept.hubs;
        let repeated = hubs.iter().copied().filter(|hub| known.get(hub) == Some(&true)).collect();
        hubs.iter().for_each(|hub| _ = known.entry(*hub).or_insert(true));
        repeated
    }

    /// Before a query that will be traced: computes and keeps the steps that the two share, where they are small.
    /// `roots` are the steps of both.
    pub fn capture(
        &mut self,
        pathway: &Pathway,
        roots: &[StepId],
        shared: &[StepId],
        most_rows: &dyn Fn(StepId) -> usize,
        statement: Span,
    ) -> Result<()> {
        self.keep_for_traces(pathway, roots, shared, most_rows, false, statement).map(drop)
    }

    /// Computes the steps of a trace through indexes on its `hubs`, building those that are not there.
    pub fn compute_by_index(
        &mut self,
        pathway: &Pathway,
        steps: &[StepId],
        hubs: &[StepId],
        size: usize,
        statement: Span,
    ) -> Result<()> {
        // A join that only later conditions keep small is not worth having whole.
        let plan =
            self.keep_for_traces(pathway, steps, hubs, &|_| size.max(1 << 20).saturating_mul(4), true, statement)?;
        match plan.map(|plan| self.run(plan, steps, None, statement)) {
            Some(Err(error)) if error.code != Code::Data => Err(error),
            _ => self.compute_trace(pathway, steps, statement),
        }
    }

    /// Keeps those of the steps that have at most so many rows. Gives the plan of the `roots` once that is done.
    fn keep_for_traces(
        &mut self,
        pathway: &Pathway,
        roots: &[StepId],
        steps: &[StepId],
        most_rows: &dyn Fn(StepId) -> usize,
        is_indexed: bool,
        statement: Span,
    ) -> Result<Option<Plan>> {
        /// Each step that turns out unfit costs a new plan.
        const MOST_PLANS: usize = 6;
        const MOST_TEXTS: usize = 3;
        let mut steps = steps.to_vec();
        for _ in 0..MOST_PLANS {
            let mut plan = self.plan(pathway, roots, &steps, true);
            let is_ready =
                |step: &StepId| plan.reused.contains(step) && (!is_indexed || self.kept.result(*step).1.is_indexed);
            let new = plan.hubs.iter().filter(|(step, _)| !is_ready(step)).map(|(step, shape)| (*step, shape.clone()));
            let new = new.sorted_by_key(|(_, shape)| shape.stage).collect_vec();
            if new.is_empty() {
                return Ok(Some(plan));
            }
            // Copies of much text would cost more than the trace that they save.
            let is_wide = |(step, shape): &&(StepId, Shape)| {
                let outputs = plan.stages.get(&shape.stage).into_iter().flat_map(|stage| &stage.outputs);
                most_rows(*step) < usize::MAX
                    && outputs.filter(|(column, _)| column.ty == DataType::Utf8View).count() > MOST_TEXTS
            };
            if let wide @ [_, ..] = &new.iter().filter(|new| !is_indexed && is_wide(new)).collect_vec()[..] {
                steps.retain(|step| wide.iter().all(|(other, _)| other != step));
                continue;
            }
            self.keep_shared_text(&mut plan);
            let (mut run, mut built) = (Run::new(self, plan.stages, false), Vec::new());
            run.limits = new.iter().map(|(step, shape)| (shape.stage, most_rows(*step))).collect();
            let (mut room, mut unfit) = (self.memory.for_keeping().saturating_sub(self.kept.bytes()), None);
            for (step, shape) in new {
                let rows = run.stage(shape.stage).ok().filter(|rows| rows.is_in_memory() && 2 * rows.bytes <= room);
                let Some(rows) =
                    rows.and_then(|rows| if is_indexed { rows.indexed().ok().map(Arc::new) } else { Some(rows) })
                else {
                    unfit = Some(step);
                    break;
                };
                room -= 2 * rows.bytes;
                run.stored.insert(shape.stage, rows.clone());
                built.push((step, shape, rows));
            }
            drop(run);
            self.attempt(statement, || super::check_cancelled(&self.control))?;
            for (step, shape, rows) in built {
                self.kept.insert(step, shape, rows);
                self.kept.partial.insert(step);
            }
            steps.retain(|step| Some(*step) != unfit);
            self.kept.hubs.extend(unfit.filter(|_| is_indexed).map(|step| (step, false)));
        }
        Ok(None)
    }

    /// How many rows the largest of these sources has.
    pub fn largest(&self, sources: &BTreeSet<SourceId>) -> usize {
        sources.iter().filter_map(|source| self.sources.get(source)?.size().ok()).max().unwrap_or(0)
    }

    /// Lets go of the results that are not `useful` later, and of all of them past the budget.
    pub fn release(&mut self, useful: impl Fn(StepId) -> bool) {
        let kept = &mut self.kept;
        let is_dropped = |step: &StepId| !useful(*step) && !kept.partial.contains(step);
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
    pub fn decode(&self, sources: &BTreeSet<SourceId>, statement: Span) -> Result<()> {
        let sources = sources.iter().filter_map(|source| self.sources.get(source));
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

    /// Text is parsed a row at a time, so the first of a plan's scans of it decodes the columns of all.
    pub(super) fn share_scans(&self, plan: &mut Plan) {
        for (source, scans) in plan.scans().into_iter().into_group_map() {
            let (source, mut shared) = (&self.sources[&source], Shared::default());
            if scans.len() > 1 && source.is_parsed_by_row() {
                for (readers, leaf) in scans.into_iter().flatten().sorted().dedup_with_count() {
                    shared.leaves.push(leaf);
                    shared.passing.extend((readers == 1 && !source.kept().wanted.contains(&leaf)).then_some(leaf));
                }
                self.keep_pages(source, &shared.leaves);
            }
            source.kept().shared = shared;
        }
    }

    /// Text is slow to decompress, so a small source keeps what several of a plan's scans read.
    pub(super) fn keep_shared_text(&self, plan: &mut Plan) {
        const MOST_ROWS: usize = 1 << 21;
        for (source, scans) in plan.scans().into_iter().into_group_map() {
            let source = &self.sources[&source];
            if source.table.selectable().is_none() && source.size().is_ok_and(|rows| rows <= MOST_ROWS) {
                let is_text = |leaf: &usize| source.table.columns()[source.column_of(*leaf)].1 == Type::Text;
                self.keep_pages(source, &scans.into_iter().flatten().duplicates().filter(is_text).collect_vec());
            }
        }
    }

    /// A load reads a source again for each count and each bag of rejects, so it decodes a page only once.
    pub fn prepare_load(&self, pathway: &Pathway, steps: &[StepId]) {
        for (source, scans) in self.plan(pathway, steps, &[], true).scans().into_iter().into_group_map() {
            self.keep_pages(&self.sources[&source], &scans.into_iter().flatten().duplicates().collect_vec());
        }
    }

    /// From now on, the pages of these flat columns stay decoded while there is room.
    pub(super) fn keep_pages(&self, source: &Source, leaves: &[usize]) {
        let used: usize = self.sources.values().map(|source| source.kept().bytes).sum();
        let mut kept = source.kept();
        kept.wanted.extend(leaves);
        kept.most = kept.bytes + self.memory.for_pages().saturating_sub(used);
    }
}
