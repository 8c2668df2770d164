//! Runs flows on the engine's threads, which start when they are first needed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion_common::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::batch::Batch;
use super::execute::Run;
use super::flow::{Flow, ROWS_PER_THREAD};
use super::stored::{Collector, Stored, Waiting};

/// A morsel passes all of its operators on one stack.
pub const STACK_BYTES: usize = 64 << 20;

pub struct Threads {
    pub count: usize,
    /// All but the caller's. The caller works alone if the system refuses to start them.
    others: OnceLock<Option<ThreadPool>>,
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self { count, others: OnceLock::new() }
    }

    /// Shares out the tasks `0..tasks` in order among at most `threads`, each with a state of its own.
    pub fn share<S: Send>(
        &self,
        threads: usize,
        tasks: usize,
        start: impl Fn() -> Result<S> + Sync,
        work: impl Fn(&mut S, usize) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let next = AtomicUsize::new(0);
        let worker = || {
            let mut state = start()?;
            while let task = next.fetch_add(1, Relaxed)
                && task < tasks
            {
                work(&mut state, task).inspect_err(|_| next.store(tasks, Relaxed))?;
            }
            Ok(state)
        };
        let build = || ThreadPoolBuilder::new().num_threads(self.count - 1).stack_size(STACK_BYTES).build().ok();
        let threads = threads.min(self.count).min(tasks);
        let Some(others) = (threads > 1).then(|| self.others.get_or_init(build).as_ref()).flatten() else {
            return Ok(vec![worker()?]);
        };
        let mut states = Vec::from_iter((0..threads).map(|_| None));
        others.in_place_scope(|scope| {
            let (own, theirs) = states.split_first_mut().expect("there are several");
            theirs.iter_mut().for_each(|state| scope.spawn(|_| *state = Some(worker())));
            *own = Some(worker());
        });
        states.into_iter().flatten().collect()
    }
}

impl Run<'_> {
    pub fn threads_for(&self, flow: &Flow) -> usize {
        self.threads.min(flow.work / ROWS_PER_THREAD).min(flow.morsels).max(1)
    }

    /// Runs a flow to its end. Each thread gives its batches, with their morsels, to a state of its own.
    pub fn drain<S: Send>(
        &self,
        flow: &Flow,
        start: impl Fn() -> Result<S> + Sync,
        take: impl Fn(&mut S, usize, Batch) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let control = &self.engine.control;
        self.engine.threads.share(self.threads_for(flow), flow.morsels, start, |state, morsel| {
            super::check_cancelled(control)?;
            flow.batches(morsel).try_for_each(|batch| take(state, morsel, batch?).and(super::check_cancelled(control)))
        })
    }

    pub fn collect(&self, flow: Flow) -> Result<Stored> {
        self.collect_at_most(flow, usize::MAX)
    }

    /// It fails as soon as it looks as if there will be more rows.
    pub fn collect_at_most(&self, flow: Flow, most: usize) -> Result<Stored> {
        let mut collector = Collector::new(flow.columns.clone(), &self.engine.memory);
        // Only what is kept for traces has a limit, and the query alone would not have held that.
        if most < usize::MAX {
            collector.most_plain = 4 << 20;
        }
        let rows = AtomicUsize::new(0);
        let add = |waiting: &mut Waiting, morsel: usize, batch: Batch| {
            let due = (most / flow.morsels).saturating_mul(2 * (morsel + self.threads));
            if rows.fetch_add(batch.rows, Relaxed) > due.clamp(most / 16, most) {
                return datafusion_common::resources_err!("too many rows");
            }
            // Small results make one piece, whichever morsels they come from.
            collector.add(waiting, if flow.is_steady && flow.work >= ROWS_PER_THREAD { morsel } else { 0 }, batch)
        };
        self.drain(&flow, || Ok(Waiting::default()), add)?.iter_mut().try_for_each(|rest| collector.flush(rest))?;
        Ok(collector.finish(flow.is_steady))
    }
}
