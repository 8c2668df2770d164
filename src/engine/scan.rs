//! Reads a source of files: only the parts that its conditions leave possible, and each column only where rows are left.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::Result;
use itertools::Itertools;

use super::bags::Bags;
use super::batch::Batch;
use super::chunk::{Chunk, Chunks, Selection};
use super::execute::{Run, Wanted, with};
use super::flow::{Batches, Flow};
use super::sieve::{self, Memo, Sieve};
use super::source::Source;
use crate::control::Control;
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula, Kernel, KeyColumns, Term};
use crate::siql::SourceId;

/// Where there are too few parts to go round, threads share them in morsels of this many rows.
const SHARED_ROWS: usize = 8 * BATCH_ROWS;

struct Scan {
    source: Arc<Source>,
    bags: Bags,
    control: Control,
    /// The source's flat columns that it reads, ascending.
    leaves: Vec<usize>,
    /// For each of its own columns, the place of its leaf among those. The position has none.
    columns: Vec<Option<usize>>,
    sieves: Vec<Sieve>,
    output: Vec<usize>,
}

struct Morsel {
    part: usize,
    rows: Selection,
    /// The part's chunks, if other morsels read them too.
    shared: Option<Arc<OnceLock<Chunks>>>,
}

/// The columns of a scan in one part.
pub struct Part {
    scan: Arc<Scan>,
    chunks: Chunks,
    /// The position of its first row, and how many rows are read.
    first: i64,
    rows: usize,
    /// If the chunks hold only some of its rows, which those are.
    held: Option<Vec<u32>>,
}

impl Run<'_> {
    pub fn scan(
        &mut self,
        source: SourceId,
        mut read: Vec<(usize, Column)>,
        positions: Vec<Column>,
        mut conditions: Vec<Formula>,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let source = self.engine.sources[&source].clone();
        if source.table.selectable().is_some() {
            return self.select(source, read, positions, &conditions, wanted);
        }
        let picked = self.picked_rows(&positions, &mut conditions)?;
        conditions.extend(self.by_each_int(&conditions, source.size()?)?);
        let conditions = self.specialise_conditions(&conditions)?;
        let mut morsels = morsels(&source, picked);
        let mut parts = morsels.iter().map(|morsel| morsel.part).collect_vec();
        for condition in &conditions {
            parts = self.possible_parts(&source, &read, condition, parts)?;
        }
        morsels.retain(|morsel| parts.binary_search(&morsel.part).is_ok());
        if morsels.len() < 2 * self.threads && self.threads > 1 {
            morsels = morsels.into_iter().flat_map(Morsel::split).collect();
        }

        let needed = with(wanted, &conditions);
        read.retain(|(_, column)| needed.contains(&column.id));
        let leaves = read.iter().map(|(leaf, _)| *leaf).sorted().dedup().collect_vec();
        let read = read.into_iter().map(|(leaf, column)| (leaves.binary_search(&leaf).ok(), column));
        let (places, columns): (_, Vec<_>) = read.chain(positions.into_iter().map(|column| (None, column))).unzip();
        let sieves = self.sieves(&columns, conditions)?;
        let (output, columns) = columns.into_iter().enumerate().filter(|(_, it)| wanted.contains(&it.id)).unzip();
        let (bags, control) = (self.engine.bags.clone(), self.engine.control.clone());
        let scan = Arc::new(Scan { source, bags, control, leaves, columns: places, sieves, output });
        // Reaching a single row costs as much as decoding its page.
        let least = if scan.source.is_decoded() { 0 } else { BATCH_ROWS };
        let work = morsels.iter().map(|morsel| morsel.rows.len().max(least)).sum();
        Ok(Flow::new(columns, morsels.len(), work, move |morsel| scan.read(&morsels[morsel])).steady(true))
    }

    /// Removes a condition that lists the positions, and gives those, ascending.
    fn picked_rows(&mut self, positions: &[Column], conditions: &mut Vec<Formula>) -> Result<Option<Vec<i64>>> {
        let list = |(index, condition): (usize, &Formula)| match condition.term() {
            Term::Call(Kernel::In(keys), probe, _) if positions.iter().any(|position| *probe == [position.into()]) => {
                Some((index, keys.clone()))
            }
            _ => None,
        };
        let Some((index, keys)) = conditions.iter().enumerate().find_map(list) else { return Ok(None) };
        conditions.remove(index);
        let positions = self.stage(keys.stage)?.arrays(&keys.columns)?;
        Ok(Some(positions[0].as_primitive::<Int64Type>().iter().flatten().sorted_unstable().dedup().collect()))
    }

    /// What a few keys of several columns say of each int among those. That rules out parts, and is cheap to test.
    fn by_each_int(&mut self, conditions: &[Formula], size: usize) -> Result<Vec<Formula>> {
        let mut implied = Vec::new();
        for condition in conditions {
            if let Term::Call(Kernel::In(KeyColumns { stage, columns }), probe, _) = condition.term()
                && probe.len() > 1
                && self.stage(*stage)?.rows * 100 < size
            {
                let ints =
                    columns.iter().zip(probe).filter(|(_, it)| it.as_column().is_some() && *it.ty() == DataType::Int64);
                let among = |(key, int): (&_, &Formula)| {
                    Formula::among(KeyColumns { stage: *stage, columns: vec![*key] }, vec![int.clone()])
                };
                implied.extend(ints.map(among));
            }
        }
        Ok(implied)
    }
}

/// A morsel for each part that has rows, or else has some of the `picked` positions.
fn morsels(source: &Source, picked: Option<Vec<i64>>) -> Vec<Morsel> {
    let parts = source.table.parts().iter().enumerate().map(|(part, rows)| {
        let [start, end] = [source.share.start, source.share.end].map(|row| row.clamp(rows.start, rows.end) as i64);
        let within = |row: i64| (row - rows.start as i64) as u32;
        let rows = picked.as_ref().map_or(Selection::Run(within(start)..within(end)), |picked| {
            let own = &picked[picked.partition_point(|it| *it <= start)..picked.partition_point(|it| *it <= end)];
            Selection::Picked(own.iter().map(|position| within(position - 1)).collect())
        });
        Morsel { part, rows, shared: None }
    });
    parts.filter(|morsel| morsel.rows.len() > 0).collect()
}

impl Morsel {
    fn split(self) -> Vec<Self> {
        let Selection::Run(_) = self.rows else { return vec![self] };
        let shared = Some(Arc::default());
        self.rows.chunks(SHARED_ROWS).map(|rows| Self { part: self.part, rows, shared: shared.clone() }).collect()
    }
}

impl Scan {
    fn read(self: &Arc<Self>, morsel: &Morsel) -> Result<Batches> {
        self.control.count_rows(morsel.rows.len());
        let (Self { source, leaves, bags, .. }, mut rows, mut held) = (&**self, morsel.rows.clone(), None);
        source.decode_shared(morsel.part, bags);
        let chunks = match (&morsel.shared, &morsel.rows) {
            (Some(shared), _) if let Some(chunks) = shared.get() => chunks.clone(),
            (None, Selection::Picked(picks)) if !source.has_pages(morsel.part, leaves) => {
                (rows, held) = (Selection::Run(0..picks.len() as u32), Some(picks.clone()));
                source.decode(morsel.part, leaves, Some(picks), bags)?
            }
            (shared, _) => {
                let chunks = source.chunks(morsel.part, leaves, bags)?;
                source.hand_over(morsel.part, leaves);
                shared.as_ref().map_or(chunks.clone(), |shared| shared.get_or_init(|| chunks).clone())
            }
        };
        let first = source.table.parts()[morsel.part].start as i64 + 1;
        let part = Part { scan: self.clone(), chunks, first, rows: rows.len(), held };
        let (order, mut memos) =
            (sieve::order(&self.sieves), self.sieves.iter().map(|_| Memo::default()).collect_vec());
        let mut sift = move |mut rows: Selection| {
            for sieve in &order {
                let Some(left) = part.scan.sieves[*sieve].apply(&part, rows, &mut memos[*sieve])? else {
                    return Ok(None);
                };
                rows = left;
            }
            part.fetch(&part.scan.output, &rows).map(Some)
        };
        Ok(Box::new(rows.chunks(BATCH_ROWS).filter_map(move |rows| sift(rows).transpose())))
    }
}

impl Part {
    /// The chunk of the scan's column at a place, unless that is the position.
    pub fn chunk(&self, place: usize) -> Option<&Chunk> {
        self.scan.columns[place].map(|leaf| &*self.chunks[leaf])
    }

    /// How many rows there would be in all, if each batch had as many as this one.
    pub fn rows_like(&self, rows: &Selection) -> usize {
        rows.len() * self.rows.div_ceil(BATCH_ROWS)
    }

    pub fn fetch(&self, places: &[usize], rows: &Selection) -> Result<Batch> {
        let column = |place: &usize| {
            let positions = || {
                let mut positions = Vec::new();
                match &self.held {
                    Some(held) => {
                        rows.map(0..rows.len(), &mut positions, |row| self.first + i64::from(held[row as usize]))
                    }
                    None => rows.map(0..rows.len(), &mut positions, |row| self.first + i64::from(row)),
                }
                Ok(Arc::new(Int64Array::from(positions)) as ArrayRef)
            };
            self.chunk(*place).map_or_else(positions, |chunk| chunk.values(rows))
        };
        Ok(Batch { arrays: places.iter().map(column).try_collect()?, rows: rows.len() })
    }
}
