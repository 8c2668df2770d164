//! Rows at rest: in memory while there is room, and else in a temporary file.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use datafusion_common::Result;
use datafusion_execution::memory_pool::MemoryReservation;
use itertools::Itertools;

use super::batch::{Batch, place};
use super::flow::Flow;
use super::index::Index;
use super::memory::Memory;
use super::packed::Packed;
use super::spill::{Spill, Spilled};
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula, Id};

pub struct Stored {
    pub columns: Vec<Column>,
    pub rows: usize,
    /// The size of the rows in memory and unpacked, whether they are so or not.
    pub bytes: usize,
    pub is_steady: bool,
    /// Whether it is kept for many look-ups, which repay an index.
    pub is_indexed: bool,
    pieces: Vec<Piece>,
    /// The indexes built so far, by their keys.
    indexes: Mutex<HashMap<Vec<Formula>, Arc<Index>>>,
    _reserved: Option<MemoryReservation>,
}

enum Piece {
    Held(Batch),
    Packed(Packed),
    Spilled(Spilled, usize),
}

/// Takes batches from several threads, and orders them by the morsels that they come from.
pub struct Collector {
    columns: Vec<Column>,
    reserved: MemoryReservation,
    spill: Spill,
    /// The bytes past which further rows are packed.
    pub most_plain: usize,
    /// Each piece with its morsel and its bytes.
    pieces: Mutex<Vec<(usize, usize, Piece)>>,
}

/// One thread's batches that are still too small to be a piece.
#[derive(Default)]
pub struct Waiting {
    morsel: usize,
    batches: Vec<Batch>,
    rows: usize,
}

impl Collector {
    pub fn new(columns: Vec<Column>, memory: &Memory) -> Self {
        let (spill, pieces) = Default::default();
        Self { columns, reserved: memory.reserve(), spill, most_plain: usize::MAX, pieces }
    }

    pub fn add(&self, waiting: &mut Waiting, morsel: usize, batch: Batch) -> Result<()> {
        if waiting.morsel != morsel || batch.rows >= BATCH_ROWS / 2 {
            self.flush(waiting)?;
        }
        (waiting.morsel, waiting.rows) = (morsel, waiting.rows + batch.rows);
        waiting.batches.push(batch);
        if waiting.rows >= BATCH_ROWS / 2 { self.flush(waiting) } else { Ok(()) }
    }

    pub fn flush(&self, waiting: &mut Waiting) -> Result<()> {
        let Waiting { morsel, batches, rows: rows @ 1.. } = std::mem::take(waiting) else { return Ok(()) };
        let batch = Batch::concat(&batches)?.compact();
        let (bytes, packed) =
            (batch.bytes(), (self.reserved.size() > self.most_plain).then(|| Packed::new(batch.clone())));
        let piece = match self.reserved.try_grow(packed.as_ref().map_or(bytes, Packed::bytes)) {
            Ok(()) => packed.map_or(Piece::Held(batch), Piece::Packed),
            Err(_) => Piece::Spilled(self.spill.write(batch, &self.columns)?, rows),
        };
        self.pieces.lock().expect("no holder panics").push((morsel, bytes, piece));
        Ok(())
    }

    pub fn finish(self, is_steady: bool) -> Stored {
        let mut pieces = self.pieces.into_inner().expect("no holder panics");
        pieces.sort_by_key(|(morsel, ..)| *morsel);
        Stored {
            columns: self.columns,
            rows: pieces.iter().map(|(.., piece)| piece.rows()).sum(),
            bytes: pieces.iter().map(|(.., bytes, _)| bytes).sum(),
            is_steady,
            is_indexed: false,
            pieces: pieces.into_iter().map(|(.., piece)| piece).collect(),
            indexes: Mutex::default(),
            _reserved: Some(self.reserved),
        }
    }
}

impl Piece {
    fn load(&self) -> Result<Batch> {
        match self {
            Self::Held(batch) => Ok(batch.clone()),
            Self::Packed(packed) => Ok(packed.unpack()),
            Self::Spilled(spilled, _) => spilled.read(),
        }
    }

    fn rows(&self) -> usize {
        match self {
            Self::Held(Batch { rows, .. }) | Self::Spilled(_, rows) => *rows,
            Self::Packed(packed) => packed.rows(),
        }
    }
}

impl Stored {
    /// Rows that are in memory already, in an order that is the same on every run.
    pub fn of(columns: Vec<Column>, batch: Batch) -> Self {
        let (rows, bytes, pieces) = (batch.rows, batch.bytes(), Vec::from_iter([Piece::Held(batch)]));
        Self {
            columns,
            rows,
            bytes,
            is_steady: true,
            is_indexed: false,
            pieces,
            indexes: Mutex::default(),
            _reserved: None,
        }
    }

    pub fn none(columns: Vec<Column>) -> Self {
        let none = Batch::empty(&columns);
        Self::of(columns, none)
    }

    /// The same rows in one piece, ready for look-ups.
    pub fn indexed(&self) -> Result<Self> {
        Ok(Self { is_indexed: true, is_steady: self.is_steady, ..Self::of(self.columns.clone(), self.all()?) })
    }

    pub fn is_in_memory(&self) -> bool {
        self.pieces.iter().all(|piece| !matches!(piece, Piece::Spilled(..)))
    }

    pub fn batches(&self) -> impl Iterator<Item = Result<Batch>> {
        self.pieces.iter().map(Piece::load)
    }

    /// The rows of each batch, and a way to read it later.
    pub fn into_parts(self) -> impl Iterator<Item = (usize, impl Fn() -> Result<Batch> + Send + Sync)> {
        let stored = Arc::new(self);
        (0..stored.pieces.len()).map(move |piece| {
            let stored = stored.clone();
            (stored.pieces[piece].rows(), move || stored.pieces[piece].load())
        })
    }

    /// Some of its columns, each whole in one array.
    pub fn whole(&self, ids: impl IntoIterator<Item = Id>) -> Result<Batch> {
        let places = ids.into_iter().map(|id| place(&self.columns, id)).collect_vec();
        if self.pieces.is_empty() {
            return Ok(Batch::empty(&self.columns).project(&places));
        }
        Batch::concat(&self.batches().map_ok(|batch| batch.project(&places)).collect::<Result<Vec<_>>>()?)
    }

    pub fn all(&self) -> Result<Batch> {
        self.whole(self.columns.iter().map(|column| column.id))
    }

    pub fn arrays(&self, ids: &[Id]) -> Result<Vec<ArrayRef>> {
        Ok(self.whole(ids.iter().copied())?.arrays)
    }

    /// The index on some formulas of its columns, which `build` makes the first time.
    pub fn index(&self, keys: &[Formula], build: impl FnOnce() -> Result<Index>) -> Result<Arc<Index>> {
        let indexes = || self.indexes.lock().expect("no holder panics");
        if let Some(index) = indexes().get(keys) {
            return Ok(index.clone());
        }
        let index = Arc::new(build()?);
        indexes().insert(keys.to_vec(), index.clone());
        Ok(index)
    }

    /// What it takes in memory with its indexes.
    pub fn footprint(&self) -> usize {
        self.bytes + self.indexes.lock().expect("no holder panics").values().map(|index| index.bytes()).sum::<usize>()
    }

    pub fn flow(self: &Arc<Self>) -> Flow {
        let (stored, whole) =
            (self.clone(), if let [Piece::Held(whole)] = &self.pieces[..] { Some(whole) } else { None });
        let flow = match whole.cloned() {
            Some(whole) => Flow::new(self.columns.clone(), whole.rows.div_ceil(BATCH_ROWS), self.rows, move |morsel| {
                let rows = morsel * BATCH_ROWS..whole.rows.min((morsel + 1) * BATCH_ROWS);
                Ok(Box::new(std::iter::once(Ok(if rows.len() == stored.rows {
                    whole.clone()
                } else {
                    whole.slice(rows)
                }))))
            }),
            None => Flow::new(self.columns.clone(), self.pieces.len(), self.rows, move |morsel| {
                Ok(Box::new(std::iter::once(stored.pieces[morsel].load())))
            }),
        };
        flow.steady(self.is_steady)
    }

    pub fn into_flow(self) -> Flow {
        Arc::new(self).flow()
    }
}
