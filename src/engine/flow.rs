//! Rows on their way. A flow is cut into morsels, and one thread takes a morsel through all of its operators.

use std::sync::Arc;

use arrow::array::UInt32Array;
use datafusion_common::Result;
use itertools::Itertools;

use super::batch::Batch;
use crate::io::BATCH_ROWS;
use crate::optimize::Column;

/// Below this many rows, a second thread costs more than it saves.
pub const ROWS_PER_THREAD: usize = 16_384;

pub type Batches = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// Work that has not run yet.
#[derive(Clone)]
pub struct Flow {
    pub columns: Vec<Column>,
    pub morsels: usize,
    /// Roughly how many rows it goes through.
    pub work: usize,
    /// Whether its morsels, one after another, give the rows in the same order on every run.
    pub is_steady: bool,
    start: Arc<dyn Fn(usize) -> Result<Batches> + Send + Sync>,
}

impl Flow {
    pub fn new(
        columns: Vec<Column>,
        morsels: usize,
        work: usize,
        start: impl Fn(usize) -> Result<Batches> + Send + Sync + 'static,
    ) -> Self {
        Self { columns, morsels, work, is_steady: false, start: Arc::new(start) }
    }

    pub fn empty(columns: Vec<Column>) -> Self {
        Self::new(columns, 0, 0, |_| unreachable!("there are no morsels")).steady(true)
    }

    /// Some rows of a batch, in the order of the picks.
    pub fn picked(columns: Vec<Column>, rows: Batch, picks: UInt32Array) -> Self {
        Self::new(columns, picks.len().div_ceil(BATCH_ROWS), picks.len(), move |morsel| {
            let start = morsel * BATCH_ROWS;
            Ok(Box::new(std::iter::once(rows.take(&picks.slice(start, BATCH_ROWS.min(picks.len() - start))))))
        })
    }

    pub fn steady(self, is_steady: bool) -> Self {
        Self { is_steady, ..self }
    }

    /// The morsels of each flow in turn. They have the same columns.
    pub fn chain(columns: Vec<Column>, flows: Vec<Flow>) -> Self {
        let morsels = flows.iter().enumerate().flat_map(|(index, flow)| (0..flow.morsels).map(move |own| (index, own)));
        let (morsels, is_steady) = (morsels.collect_vec(), flows.iter().all(|flow| flow.is_steady));
        let work = flows.iter().map(|flow| flow.work).fold(0, usize::saturating_add);
        Self::new(columns, morsels.len(), work, move |morsel| Ok(flows[morsels[morsel].0].batches(morsels[morsel].1)))
            .steady(is_steady)
    }

    /// The batches of one morsel. None is empty.
    pub fn batches(&self, morsel: usize) -> Batches {
        match (self.start)(morsel) {
            Ok(batches) => Box::new(batches.filter(|batch| !matches!(batch, Ok(Batch { rows: 0, .. })))),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }

    /// Turns each batch into one of the `columns`.
    pub fn map(self, columns: Vec<Column>, work: impl Fn(Batch) -> Result<Batch> + Send + Sync + 'static) -> Self {
        self.flat_map(columns, move |batch| Ok(std::iter::once(work(batch))))
    }

    /// Turns each batch into any number of them.
    pub fn flat_map<I: Iterator<Item = Result<Batch>> + Send + 'static>(
        self,
        columns: Vec<Column>,
        work: impl Fn(Batch) -> Result<I> + Send + Sync + 'static,
    ) -> Self {
        let (work, is_steady) = (Arc::new(work), self.is_steady);
        let flow = Self::new(columns, self.morsels, self.work, move |morsel| {
            let work = work.clone();
            Ok(Box::new(self.batches(morsel).map(move |batch| work(batch?)).flatten_ok().map(Result::flatten)))
        });
        flow.steady(is_steady)
    }

    /// Only the columns that `keep` picks.
    pub fn only(self, keep: impl Fn(&Column) -> bool) -> Self {
        if self.columns.iter().all(&keep) {
            return self;
        }
        let (places, columns): (Vec<_>, _) =
            self.columns.iter().cloned().enumerate().filter(|(_, it)| keep(it)).unzip();
        self.map(columns, move |batch| Ok(batch.project(&places)))
    }
}
