//! Runs plans on DataFusion's operators. Its own kernels and sums stand in where DataFusion's would
//! wrap, truncate, ignore a guard or depend on the order of rows.

mod aggregate;
mod bags;
mod encoding;
mod evaluate;
mod execute;
mod failure;
mod flow;
mod join;
mod kernels;
mod keys;
mod nested;
mod pair;
mod rows;
mod scan;
mod select;
mod sequence;
mod source;
mod sum;
mod total;
mod vector;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::execution::TaskContext;
use roaring::RoaringTreemap;
use tokio::runtime::Runtime;

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::{Place, Spot, Table};
use crate::optimize::{self, Column, Id, Shape, sortable};
use crate::siql::{Inline, Pathway, SourceId, StepId};
use bags::Bags;
use execute::{Run, Wanted, with};
use flow::Stored;
pub use rows::Rows;
use source::Source;

/// How many bytes of results are kept for later statements.
const KEPT_BYTES: usize = 1 << 30;

/// The sources that are not written in a script.
type Sources = Arc<HashMap<SourceId, Arc<Source>>>;

pub struct Engine {
    /// Always there until the engine is dropped.
    runtime: Option<Runtime>,
    context: Arc<TaskContext>,
    threads: usize,
    optimize: bool,
    control: Control,
    sources: Sources,
    /// The steps whose rows are in memory, and those rows by stage.
    kept: HashMap<StepId, Shape>,
    stored: HashMap<Id, Arc<Stored>>,
    bags: Bags,
}

fn check_cancelled(control: &Control) -> datafusion::error::Result<()> {
    if control.is_cancelled() { datafusion::common::exec_err!("cancelled") } else { Ok(()) }
}

fn places(
    sources: &Sources,
    source: SourceId,
    inline: Option<&Inline>,
    positions: impl Iterator<Item = u64>,
) -> datafusion::error::Result<Vec<Place>> {
    let Some(Inline { script, lines, .. }) = inline else { return sources[&source].places(positions) };
    Ok(positions
        .map(|position| Place { file: script.clone(), spot: Spot::Line(lines[position as usize - 1]) })
        .collect())
}

impl Engine {
    pub fn new(threads: usize, optimize: bool, control: Control) -> std::io::Result<Self> {
        // A stream polls the streams below it on one stack.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(threads).thread_stack_size(64 << 20).build()?;
        let (sources, kept, stored, bags) = Default::default();
        Ok(Self {
            runtime: Some(runtime),
            context: Arc::default(),
            threads,
            optimize,
            control,
            sources,
            kept,
            stored,
            bags,
        })
    }

    pub fn set_source(&mut self, source: SourceId, table: Arc<dyn Table>, declaration: Span) {
        Arc::make_mut(&mut self.sources).insert(source, Arc::new(Source::new(table, declaration)));
    }

    pub fn remove_source(&mut self, source: SourceId) {
        Arc::make_mut(&mut self.sources).remove(&source);
    }

    /// Where a person finds a source's rows at these positions.
    pub fn places(
        &self,
        pathway: &Pathway,
        source: SourceId,
        positions: &[u64],
        statement: Span,
    ) -> Result<Vec<Place>> {
        let inline = pathway[source].inline.as_ref();
        self.attempt(statement, || places(&self.sources, source, inline, positions.iter().copied()))
    }

    /// The columns of sources' tables that computing these steps may read.
    pub fn columns_read(&self, pathway: &Pathway, steps: &[StepId]) -> Vec<(SourceId, usize)> {
        let read = [true, false].map(|reorder| optimize::plan(pathway, steps, &|_| None, reorder).columns_read());
        read.into_iter().flatten().map(|(source, leaf)| (source, self.sources[&source].column_of(leaf))).collect()
    }

    fn check_cancelled(&self) -> datafusion::error::Result<()> {
        check_cancelled(&self.control)
    }

    /// Does work that may start DataFusion's tasks, and words its error.
    fn attempt<T>(&self, statement: Span, work: impl FnOnce() -> datafusion::error::Result<T>) -> Result<T> {
        let _inside = self.runtime.as_ref().map(Runtime::enter);
        work().map_err(|error| {
            if self.control.is_cancelled() {
                Diagnostic::cancelled(statement)
            } else {
                failure::unwrap(&error, statement)
            }
        })
    }

    /// Computes the steps together and keeps their rows.
    ///
    /// The fast plan reorders freely, so it may fail on a row that a guard would have removed, and which
    /// of several faults it meets is chance. A fault in the data is therefore settled by a careful run.
    pub fn compute(&mut self, pathway: &Pathway, steps: &[StepId], statement: Span) -> Result<()> {
        match self.run(pathway, steps, !self.optimize, statement) {
            Err(error) if error.code == Code::Data && self.optimize => self.run(pathway, steps, true, statement),
            result => result,
        }
    }

    fn run(&mut self, pathway: &Pathway, steps: &[StepId], careful: bool, statement: Span) -> Result<()> {
        let plan = optimize::plan(pathway, steps, &|step| self.kept.get(&step).cloned(), !careful);
        let mut run = Run::new(self, plan.stages, careful);
        self.attempt(statement, || steps.iter().try_for_each(|step| run.stage(plan.results[step].stage).map(drop)))?;
        let mut stored = run.stored;
        for (step, shape) in plan.results {
            if let Some(rows) = stored.remove(&shape.stage) {
                self.stored.insert(shape.stage, rows);
                self.kept.insert(step, shape);
            }
        }
        Ok(())
    }

    /// Lets go of the results that are not `useful` later, and of all of them past the budget.
    pub fn release(&mut self, useful: impl Fn(StepId) -> bool) {
        for (_, shape) in self.kept.extract_if(|step, _| !useful(*step)) {
            self.stored.remove(&shape.stage);
        }
        if self.kept.is_empty()
            || self.bags.bytes() + self.stored.values().map(|rows| rows.bytes()).sum::<usize>() > KEPT_BYTES
        {
            self.forget();
        }
    }

    /// Lets go of every result.
    pub fn forget(&mut self) {
        (self.kept, self.stored, self.bags) = Default::default();
    }

    /// How many rows a computed step has.
    pub fn count(&self, step: StepId) -> usize {
        self.stored[&self.kept[&step].stage].rows()
    }

    /// The first rows of a computed step, in the order in which they print.
    pub fn rows(&self, pathway: &Pathway, step: StepId, limit: Option<usize>, statement: Span) -> Result<Rows> {
        let (shape, ty) = (&self.kept[&step], &pathway[step].ty);
        let order = shape
            .order
            .clone()
            .unwrap_or_else(|| sortable(&shape.row, ty).into_iter().map(|key| (key, false)).collect());
        let mut run = Run::new(self, Default::default(), false);
        let rows = self.attempt(statement, || {
            let unsorted = Arc::unwrap_or_clone(run.stage(shape.stage)?).flow(self.threads)?;
            let sorted = run.sort(unsorted, order, limit, &with(&Wanted::new(), &shape.row))?;
            let columns =
                shape.row.iter().map(|formula| (Column::fresh(formula.ty().clone()), formula.clone())).collect();
            let whole = run.project(sorted, &Wanted::new(), columns)?;
            run.collect(whole)
        })?;
        Ok(Rows { ty: ty.clone(), count: self.count(step), batches: rows.batches, bags: self.bags.clone() })
    }

    /// The distinct values of a computed step of positions.
    pub fn positions(&self, step: StepId) -> RoaringTreemap {
        let batches = &self.stored[&self.kept[&step].stage].batches;
        let positions = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
        positions.map(|position| *position as u64).collect()
    }
}

impl Drop for Engine {
    /// Does not wait for the threads, so that a session may be dropped inside another async runtime.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
