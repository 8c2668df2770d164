//! What one stage of a job does with each share of the rows, and how a worker does it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::client::counted;
use super::groups::Grouped;
use crate::control::Control;
use crate::diagnostic::Span;
use crate::engine::Engine;
use crate::engine::batch::Batch;
use crate::engine::execute::{Run, Wanted, with};
use crate::engine::failure::wrap;
use crate::engine::source::Source;
use crate::engine::stored::Stored;
use crate::io::{self, Recipe};
use crate::optimize::{Column, Formula, Id, Node};
use crate::siql::SourceId;

#[derive(Serialize, Deserialize)]
pub struct Fragment {
    pub node: Node,
    pub end: End,
    pub inputs: Vec<Input>,
    /// Each share reads its own range of their rows.
    pub sources: Vec<SharedSource>,
    pub shares: usize,
    /// It is greater than every id in the rest.
    pub last_id: Id,
}

/// What is given of the node's rows.
#[derive(Serialize, Deserialize)]
pub enum End {
    Rows(Vec<(Column, Formula)>),
    /// The keys and the states of their groups.
    States(Grouped),
}

/// A stage that the node reads.
#[derive(Serialize, Deserialize)]
pub struct Input {
    pub stage: Id,
    pub columns: Vec<Column>,
    pub arrival: Arrival,
}

#[derive(Serialize, Deserialize)]
pub enum Arrival {
    /// From the operator's next child. If an earlier job has made them, it is known how many each share gets.
    Rows(Option<Vec<usize>>),
    /// The same, as states that are merged into the stage's groups.
    States(Grouped),
    /// With the fragment, for every share or only for the first.
    Sent { rows: Vec<u8>, to_all: bool },
}

#[derive(Serialize, Deserialize)]
pub struct SharedSource {
    pub id: SourceId,
    pub recipe: Recipe,
    /// The table's columns that are read, ascending, and its number of rows.
    pub columns: Vec<usize>,
    pub rows: u64,
    pub declaration: Span,
}

/// What a worker keeps from one task to the next.
#[derive(Debug)]
pub struct Worker {
    memory_per_task: usize,
    /// The sources that were read lately, and when, since opening a text file means counting its rows.
    opened: Mutex<Vec<(Recipe, Instant, Opening)>>,
}

/// The tasks that want one source take turns, so that only the first opens it.
type Opening = Arc<Mutex<Option<io::Source>>>;

impl End {
    pub fn columns(&self) -> Vec<Column> {
        match self {
            Self::Rows(outputs) => outputs.iter().map(|(column, _)| column.clone()).collect(),
            Self::States(grouped) => grouped.states.clone(),
        }
    }

    pub fn formulas(&self) -> Vec<&Formula> {
        match self {
            Self::Rows(outputs) => outputs.iter().map(|(_, formula)| formula).collect(),
            Self::States(grouped) => grouped.formulas().collect(),
        }
    }
}

impl Worker {
    pub fn new(memory_per_task: usize) -> Self {
        Self { memory_per_task, opened: Mutex::default() }
    }

    /// Does one share of a fragment.
    pub fn run(
        &self,
        Fragment { node, end, inputs, sources, shares, last_id }: Fragment,
        share: usize,
        mut children: impl Iterator<Item: Iterator<Item = Result<RecordBatch>>>,
        control: Control,
        mut emit: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        last_id.reserve();
        let mut engine = Engine::new(1, Some(self.memory_per_task), true, control);
        for shared in sources {
            let mut source = Source::new(self.open(&shared)?, &[], None, shared.declaration);
            let start = |share: usize| (u128::from(shared.rows) * share as u128 / shares as u128) as u64;
            source.share = start(share)..start(share + 1);
            Arc::make_mut(&mut engine.sources).insert(shared.id, Arc::new(source));
        }
        let mut run = Run::new(&engine, Default::default(), false);
        for Input { stage, columns, arrival } in inputs {
            let mut arrived = |columns| run.collect_records(children.next().expect("it has a child"), columns);
            let stored = match arrival {
                Arrival::Rows(None) => arrived(columns)?,
                Arrival::Rows(Some(rows)) => counted(arrived(columns)?, rows[share])?,
                Arrival::States(grouped) => run.merge_states(arrived(columns)?, grouped)?,
                Arrival::Sent { rows, to_all } if to_all || share == 0 => Stored::of(columns, Batch::decode(&rows)?),
                Arrival::Sent { .. } => Stored::none(columns),
            };
            run.stored.insert(stage, Arc::new(stored));
        }
        let rows = run.flow(node, &with(&Wanted::new(), end.formulas()))?;
        let rows = match end {
            End::Rows(outputs) => run.project(rows, &Wanted::new(), outputs)?,
            End::States(grouped) => run.group_to_states(rows, grouped)?,
        };
        (0..rows.morsels).try_for_each(|morsel| {
            crate::engine::check_cancelled(&engine.control)?;
            rows.batches(morsel).try_for_each(|batch| emit(batch?))
        })
    }

    fn open(
        &self,
        SharedSource { recipe, columns, rows, declaration, .. }: &SharedSource,
    ) -> Result<Arc<dyn io::Table>> {
        let unreadable = |error: io::ReadError| {
            let mut error = error.diagnostic(*declaration);
            error.title = format!("on a worker, {}", error.title);
            wrap(error.hint("every worker has to find the same files at the same path, or in the same object store"))
        };
        let opening = self.opening(recipe);
        let mut known = opening.lock().unwrap_or_else(PoisonError::into_inner);
        let source = recipe.open(known.take(), columns, *rows).map_err(unreadable)?;
        Ok(known.insert(source).table.clone())
    }

    fn opening(&self, recipe: &Recipe) -> Opening {
        let mut opened = self.opened.lock().expect("no holder panics");
        let known = opened.extract_if(.., |(own, ..)| own == recipe).next();
        let opening = known.map(|(.., opening)| opening).unwrap_or_default();
        opened.push((recipe.clone(), Instant::now(), opening.clone()));
        opening
    }

    /// An open source may hold its file's text, outside the budget.
    pub fn close_idle_sources(&self) {
        const IDLE: Duration = Duration::from_secs(10);
        let mut opened = self.opened.lock().expect("no holder panics");
        opened.retain(|(_, used, opening)| used.elapsed() < IDLE || Arc::strong_count(opening) > 1);
    }
}
