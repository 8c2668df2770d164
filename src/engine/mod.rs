//! Runs plans. Rows flow as Arrow batches through operators of its own, and through DataFusion's where they have to be
//! sorted at length or grouped past memory. No kernel wraps, truncates, ignores a guard or depends on the order of rows.

mod aggregate;
mod apply;
mod bags;
mod batch;
mod bounds;
mod cells;
mod chunk;
#[cfg(feature = "cluster")]
pub mod cluster;
mod encoding;
mod estimate;
mod evaluate;
mod execute;
mod external;
mod failure;
mod flow;
mod frames;
mod function;
mod grouping;
mod groups;
mod index;
mod join;
mod kept;
mod kernels;
mod keys;
mod lookup;
mod memory;
mod nested;
mod packed;
mod pair;
mod positions;
mod prefix;
mod rows;
mod running;
mod scan;
mod scatter;
mod select;
mod sequence;
mod sieve;
mod sort;
mod source;
mod spill;
mod stored;
mod sum;
mod threads;
mod total;
mod unique;
mod vector;
mod xml;

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::write::{Data, Part};
use crate::io::{Entry, Place, Spot, Table};
use crate::optimize::{self, Plan, sortable};
use crate::siql::{Inline, Pathway, SourceId, StepId};
use crate::value::Type;
use bags::Bags;
pub use encoding::ordinal;
use execute::{Run, Wanted, with};
use flow::Flow;
pub use function::{Function, Routine};
pub use rows::{Rows, values};
pub use running::Running;
use source::Source;
pub use xml::Fault;

/// A worker that stops takes rows with it, which the others can compute again.
const CLUSTER_TRIES: usize = 3;

/// The sources that are not written in a script.
type Sources = Arc<HashMap<SourceId, Arc<Source>>>;

/// How a careful run goes.
#[derive(Clone, Copy, PartialEq)]
enum Care {
    AsWritten,
    /// It also leaves out the steps in which a trace looks for no row. The query may never have reached those.
    AsTraced,
}

pub struct Engine {
    threads: threads::Threads,
    tasks: external::Tasks,
    memory: memory::Memory,
    optimize: bool,
    control: Control,
    sources: Sources,
    kept: kept::Kept,
    bags: Bags,
    /// How large the bags were after a function was first applied.
    lasting_bags: Option<usize>,
    pub xml: Arc<xml::Xml>,
    #[cfg(feature = "cluster")]
    pub cluster: Option<cluster::Client>,
}

fn check_cancelled(control: &Control) -> datafusion_common::Result<()> {
    if control.is_cancelled() { datafusion_common::exec_err!("cancelled") } else { Ok(()) }
}

fn places(
    sources: &Sources,
    source: SourceId,
    inline: Option<&Inline>,
    positions: impl Iterator<Item = u64>,
) -> datafusion_common::Result<Vec<Place>> {
    let Some(Inline { script, lines, .. }) = inline else { return sources[&source].places(positions) };
    Ok(positions
        .map(|position| Place { file: script.clone(), spot: Spot::Line(lines[position as usize - 1]) })
        .collect())
}

impl Engine {
    pub fn new(threads: usize, memory: Option<usize>, optimize: bool, control: Control) -> Self {
        let xml = Arc::new(xml::Xml::new(threads, control.clone()));
        let (threads, memory) = (threads::Threads::new(threads), memory::Memory::new(memory));
        let (tasks, sources, kept, bags) = Default::default();
        Self {
            threads,
            tasks,
            memory,
            optimize,
            control,
            sources,
            kept,
            bags,
            lasting_bags: None,
            xml,
            #[cfg(feature = "cluster")]
            cluster: None,
        }
    }

    pub fn set_source(
        &mut self,
        pathway: &Pathway,
        source: SourceId,
        table: Arc<dyn Table>,
        key_entry: Option<Entry>,
        declaration: Span,
    ) {
        Arc::make_mut(&mut self.sources)
            .insert(source, Arc::new(Source::new(table, &pathway[source].key, key_entry, declaration)));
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
        let scans =
            |reorder| optimize::plan(pathway, steps, &|_| None, &Default::default(), &|_| None, reorder).scans();
        let read = [true, false].into_iter().flat_map(scans).filter(|(source, _)| self.sources.contains_key(source));
        read.flat_map(|(id, leaves)| leaves.into_iter().map(move |leaf| (id, self.sources[&id].column_of(leaf))))
            .collect()
    }

    /// Fails once the work has been cancelled.
    pub fn expect_running(&self, statement: Span) -> Result<()> {
        self.attempt(statement, || check_cancelled(&self.control))
    }

    /// Does some work, and words its error.
    fn attempt<T>(&self, statement: Span, work: impl FnOnce() -> datafusion_common::Result<T>) -> Result<T> {
        work().map_err(|error| {
            if self.control.is_cancelled() {
                Diagnostic::cancelled(statement)
            } else {
                failure::unwrap(&error, statement)
            }
        })
    }

    /// Computes the steps together and keeps their rows.
    pub fn compute(&mut self, pathway: &Pathway, steps: &[StepId], statement: Span) -> Result<()> {
        self.confirm(pathway, steps, Care::AsWritten, statement)
    }

    /// The same for the steps of a trace.
    pub fn compute_trace(&mut self, pathway: &Pathway, steps: &[StepId], statement: Span) -> Result<()> {
        self.confirm(pathway, steps, Care::AsTraced, statement)
    }

    /// The fast plan reorders freely, so it may fail on a row that a guard would have removed, and which
    /// of several faults it meets is chance. A fault in the data is therefore settled by a careful run.
    fn confirm(&mut self, pathway: &Pathway, steps: &[StepId], care: Care, statement: Span) -> Result<()> {
        if steps.iter().all(|step| self.kept.has(*step)) {
            return Ok(());
        }
        let optimize = self.optimize;
        let mut run = |careful: bool| {
            self.run(self.plan(pathway, steps, &[], !careful), steps, careful.then_some(care), statement)
        };
        let tries = std::iter::repeat_with(|| run(!optimize)).take(CLUSTER_TRIES);
        let is_final = |result: &Result<()>| !matches!(result, Err(error) if error.code == Code::Cluster);
        match tries.find_or_last(is_final).expect("it is tried") {
            Err(error) if error.code == Code::Data && optimize => run(true),
            result => result,
        }
    }

    fn run(&mut self, mut plan: Plan, steps: &[StepId], care: Option<Care>, statement: Span) -> Result<()> {
        self.keep_shared_text(&mut plan);
        self.share_scans(&mut plan);
        let mut run = Run::new(self, plan.stages, care.is_some());
        run.skips_unreached = care == Some(Care::AsTraced);
        #[cfg(feature = "cluster")]
        self.attempt(statement, || run.use_cluster())?;
        self.attempt(statement, || steps.iter().try_for_each(|step| run.stage(plan.results[step].stage).map(drop)))?;
        let mut stored = run.stored;
        for (step, shape) in plan.results {
            stored.remove(&shape.stage).into_iter().for_each(|rows| self.kept.insert(step, shape.clone(), rows));
        }
        Ok(())
    }

    /// How many rows a computed step has.
    pub fn count(&self, step: StepId) -> usize {
        self.kept.result(step).1.rows
    }

    /// The first rows of a computed step, in the order in which they print.
    pub fn rows(&self, pathway: &Pathway, step: StepId, limit: Option<usize>, statement: Span) -> Result<Rows> {
        self.fetch(pathway, step, limit, true, statement)
    }

    fn fetch(
        &self,
        pathway: &Pathway,
        step: StepId,
        limit: Option<usize>,
        sorts: bool,
        statement: Span,
    ) -> Result<Rows> {
        let (mut run, ty) = (Run::new(self, Default::default(), false), &pathway[step].ty);
        let batches = self.attempt(statement, || {
            let flow = self.in_order(&mut run, step, ty, limit, sorts)?;
            let flow = if flow.morsels > 1 { run.collect(flow)?.into_flow() } else { flow };
            let schema = batch::schema(&flow.columns);
            (0..flow.morsels).flat_map(|morsel| flow.batches(morsel)).map(|batch| batch?.into_record(&schema)).collect()
        })?;
        Ok(Rows { ty: ty.clone(), count: self.count(step), batches, bags: self.bags.clone() })
    }

    /// All of them, to be written; those that do not fit in memory wait on disk. Very many rows without an order of
    /// their own come in any, which is the same on every run if it has to be `steady`.
    pub fn data(&self, pathway: &Pathway, step: StepId, steady: bool, statement: Span) -> Result<Data> {
        const MOST_SORTED: usize = 100_000;
        let ((shape, stored), ty) = (self.kept.result(step), &pathway[step].ty);
        let sorts = stored.rows <= MOST_SORTED || shape.order.is_some() || steady && !stored.is_steady;
        let mut run = Run::new(self, Default::default(), false);
        let rows = self
            .attempt(statement, || self.in_order(&mut run, step, ty, None, sorts).and_then(|flow| run.collect(flow)))?;
        let parts = rows.into_parts().map(|(count, read)| {
            let (ty, bags) = (ty.clone(), self.bags.clone());
            Part::new(count, move || Ok(nested::nested(&read()?.arrays, &ty, &bags)?))
        });
        Ok(Data::of(ty.clone(), parts.collect()))
    }

    /// A column for each of the row's, and if it `sorts`, the rows in the order in which they print.
    fn in_order(
        &self,
        run: &mut Run,
        step: StepId,
        ty: &Type,
        limit: Option<usize>,
        sorts: bool,
    ) -> datafusion_common::Result<Flow> {
        let (shape, stored) = self.kept.result(step);
        let mut flow = stored.flow();
        if sorts {
            let ascending = || sortable(&shape.row, ty).into_iter().map(|key| (key, false)).collect();
            let order = shape.order.clone().unwrap_or_else(ascending);
            flow = run.sort(flow, order, limit, &with(&Wanted::new(), &shape.row))?;
        }
        run.evaluate(flow, &shape.row)
    }

    /// How many distinct positions a computed step of positions has, and the first of them.
    pub fn positions(&self, step: StepId, limit: Option<usize>, statement: Span) -> Result<(usize, Vec<i64>)> {
        self.attempt(statement, || self.kept.result(step).1.positions(limit.unwrap_or(usize::MAX)))
    }
}
