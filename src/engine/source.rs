//! A source as the engine reads it: as flat columns, numbered as in [`Type::columns`] after the row's own.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, make_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion_common::{DataFusionError, Result};
use itertools::{Itertools, izip};

use super::bags::Bags;
use super::chunk::{Chunk, Chunks};
use super::failure::wrap;
use crate::diagnostic::Span;
use crate::io::{Entry, Filter, Place, ReadError, Table};
use crate::value::{Type, Value};

pub struct Source {
    pub table: Arc<dyn Table>,
    pub declaration: Span,
    /// The rows that scans read, from 0. A worker reads only some.
    pub share: std::ops::Range<u64>,
    /// For each flat column: the table's column that holds it, and its place among that one's flat columns.
    leaves: Vec<(usize, usize)>,
    /// The flat columns of its declared key, ascending, and whether they are a key indeed, once that is checked.
    pub key: Vec<usize>,
    pub is_key: OnceLock<bool>,
    pub key_entry: Option<Entry>,
    kept: Mutex<Kept>,
}

/// The chunks that stay decoded for later scans.
#[derive(Default)]
pub struct Kept {
    /// The flat columns whose chunks are worth keeping, and how many bytes they may take.
    pub wanted: HashSet<usize>,
    pub most: usize,
    pub shared: Shared,
    pub bytes: usize,
    pub is_full: bool,
    /// Whether some chunk holds the numbers of bags.
    pub has_bags: bool,
    /// By part and flat column.
    pub chunks: HashMap<(usize, usize), Arc<Chunk>>,
    /// Whether all has been decoded that there is room for.
    pub is_whole: bool,
}

/// The flat columns that are decoded together, for the scans of one plan.
#[derive(Default)]
pub struct Shared {
    pub leaves: Vec<usize>,
    /// Those that are kept only until their one scan has read them.
    pub passing: Vec<usize>,
    pub decoded_parts: HashSet<usize>,
}

impl Source {
    /// `key` lists columns of the table.
    pub fn new(table: Arc<dyn Table>, key: &[usize], key_entry: Option<Entry>, declaration: Span) -> Self {
        let columns = table.columns().iter().enumerate();
        let leaves =
            columns.flat_map(|(column, (_, ty))| (0..ty.width()).map(move |leaf| (column, leaf))).collect_vec();
        let key = leaves.iter().positions(|(column, _)| key.contains(column)).collect();
        Self {
            table,
            declaration,
            share: 0..u64::MAX,
            leaves,
            key,
            key_entry,
            is_key: OnceLock::new(),
            kept: Mutex::default(),
        }
    }

    pub fn width(&self) -> usize {
        self.leaves.len()
    }

    pub fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().expect("no holder panics")
    }

    pub fn is_decoded(&self) -> bool {
        self.kept().is_whole
    }

    /// The table's column that holds a flat column.
    pub fn column_of(&self, leaf: usize) -> usize {
        self.leaves[leaf].0
    }

    pub fn bounds(&self, part: usize, leaf: usize) -> Option<(Value, Value)> {
        let column = self.column_of(leaf);
        let is_nested = matches!(self.table.columns()[column].1, Type::Tuple(_) | Type::Record(_) | Type::Bag { .. });
        if is_nested { None } else { self.table.bounds(part, column) }
    }

    pub fn is_parsed_by_row(&self) -> bool {
        self.table.selectable().is_none()
            && !self.table.parts().is_empty()
            && (0..self.width()).all(|leaf| self.pages(0, leaf).is_none())
    }

    /// Decodes and keeps the columns of a part that scans share. One that cannot be read fails only the scans of it.
    pub fn decode_shared(&self, part: usize, bags: &Bags) {
        let mut kept = self.kept();
        if !kept.is_full && !kept.shared.leaves.is_empty() && kept.shared.decoded_parts.insert(part) {
            let leaves = kept.shared.leaves.clone();
            drop(kept);
            drop(self.chunks(part, &leaves, bags));
        }
    }

    /// A scan has these flat columns of a part, so what no other reads need not stay.
    pub fn hand_over(&self, part: usize, leaves: &[usize]) {
        let Kept { shared, chunks, bytes, .. } = &mut *self.kept();
        for leaf in leaves.iter().filter(|leaf| shared.passing.contains(leaf)) {
            *bytes -= chunks.remove(&(part, *leaf)).map_or(0, |chunk| chunk.bytes());
        }
    }

    /// Whether a few rows of these flat columns can be had without decoding the others.
    pub fn has_pages(&self, part: usize, leaves: &[usize]) -> bool {
        let kept = self.kept();
        leaves.iter().all(|leaf| kept.chunks.contains_key(&(part, *leaf)))
            || leaves.iter().any(|leaf| self.pages(part, *leaf).is_some())
    }

    fn pages(&self, part: usize, leaf: usize) -> Option<Arc<Chunk>> {
        let pages = self.table.pages(part, self.column_of(leaf))?;
        Some(Arc::new(Chunk::new(pages, self.declaration)))
    }

    /// Some flat columns (ascending) of a part.
    pub fn chunks(&self, part: usize, leaves: &[usize], bags: &Bags) -> Result<Chunks> {
        let known = {
            let kept = self.kept();
            leaves.iter().map(|leaf| kept.chunks.get(&(part, *leaf)).cloned()).collect_vec()
        };
        let found = leaves
            .iter()
            .zip(&known)
            .map(|(leaf, known)| known.clone().or_else(|| self.pages(part, *leaf)))
            .collect_vec();
        let missing =
            leaves.iter().zip(&found).filter(|(_, found)| found.is_none()).map(|(leaf, _)| *leaf).collect_vec();
        let mut decoded = self.decode(part, &missing, None, bags)?.into_iter();
        let chunks = found.into_iter().filter_map(|found| found.or_else(|| decoded.next())).collect_vec();
        let mut kept = self.kept();
        for (leaf, chunk, _) in izip!(leaves, &chunks, known).filter(|(.., known)| known.is_none()) {
            if kept.wanted.contains(leaf) {
                kept.is_full = kept.bytes + chunk.bytes() > kept.most;
                if !kept.is_full {
                    kept.bytes += chunk.bytes();
                    kept.has_bags |= self.table.columns()[self.column_of(*leaf)]
                        .1
                        .columns()
                        .iter()
                        .any(|ty| matches!(ty, Type::Bag { .. }));
                    kept.chunks.insert((part, *leaf), chunk.clone());
                }
            }
        }
        Ok(chunks)
    }

    /// The same, decoded together at once, and perhaps with only the `picked` rows.
    pub fn decode(&self, part: usize, leaves: &[usize], picked: Option<&[u32]>, bags: &Bags) -> Result<Chunks> {
        if leaves.is_empty() {
            return Ok(Vec::new());
        }
        let selection = picked.map(|picked| {
            let mut bits = BooleanBufferBuilder::new(0);
            bits.append_n((self.table.parts()[part].end - self.table.parts()[part].start) as usize, false);
            picked.iter().for_each(|row| bits.set_bit(*row as usize, true));
            bits.finish()
        });
        let (mut columns, failure) = (vec![Vec::new(); leaves.len()], |error| self.failure(error));
        for batch in self.table.read(part, &self.columns(leaves), selection.as_ref()).map_err(failure)? {
            let arrays = self.flat(&batch.map_err(failure)?, leaves, bags)?;
            columns.iter_mut().zip(arrays).for_each(|(column, array)| column.push(array));
        }
        Ok(columns.into_iter().map(|arrays| Arc::new(Chunk::of(arrays, self.declaration))).collect())
    }

    /// Batches of some flat columns (ascending) of a database's table and perhaps of the positions, with their lengths.
    pub fn select(
        self: &Arc<Self>,
        leaves: &[usize],
        with_positions: bool,
        filter: &Filter,
        bags: &Bags,
    ) -> Result<impl Iterator<Item = Result<(Vec<ArrayRef>, usize)>> + use<>> {
        let table = self.table.selectable().expect("only a database is asked");
        let batches =
            table.select(&self.columns(leaves), with_positions, filter).map_err(|error| self.failure(error))?;
        let (source, leaves, bags) = (self.clone(), leaves.to_vec(), bags.clone());
        Ok(batches.map(move |selected| {
            let (batch, positions) = selected.map_err(|error| source.failure(error))?;
            let mut arrays = source.flat(&batch, &leaves, &bags)?;
            arrays.extend(positions.map(|positions| Arc::new(positions) as ArrayRef));
            Ok((arrays, batch.num_rows()))
        }))
    }

    /// The table's columns that hold some flat columns.
    fn columns(&self, leaves: &[usize]) -> Vec<usize> {
        leaves.iter().map(|leaf| self.column_of(*leaf)).dedup().collect()
    }

    /// Those flat columns, from a batch of those columns.
    fn flat(&self, batch: &RecordBatch, leaves: &[usize], bags: &Bags) -> Result<Vec<ArrayRef>> {
        let by_column = leaves.chunk_by(|a, b| self.column_of(*a) == self.column_of(*b));
        let arrays = batch.columns().iter().zip(by_column).flat_map(|(array, leaves)| {
            let places = leaves.iter().map(|leaf| self.leaves[*leaf]);
            places.map(|(column, leaf)| flat_column(array, &self.table.columns()[column].1, leaf, bags))
        });
        arrays.collect()
    }

    /// How many rows it has. A database gives an estimate.
    pub fn size(&self) -> Result<usize> {
        let Some(table) = self.table.selectable() else {
            return Ok(self.table.parts().last().map_or(0, |part| part.end as usize));
        };
        Ok(table.size().map_err(|error| self.failure(error))? as usize)
    }

    /// The places of the rows at these positions, which in a file count from 1.
    pub fn places(&self, positions: impl Iterator<Item = u64>) -> Result<Vec<Place>> {
        let first = u64::from(self.table.selectable().is_none());
        self.table
            .places(&positions.map(|position| position - first).collect_vec())
            .map_err(|error| self.failure(error))
    }

    pub fn failure(&self, error: ReadError) -> DataFusionError {
        wrap(error.diagnostic(self.declaration))
    }
}

/// One of the flat columns of an array of nested values.
pub fn flat_column(array: &ArrayRef, ty: &Type, mut leaf: usize, bags: &Bags) -> Result<ArrayRef> {
    match ty {
        Type::Bag { element, ordered } => {
            let lists = array.as_list::<i32>();
            let (offsets, first) = (lists.value_offsets(), lists.value_offsets()[0] as usize);
            let elements = lists.values().slice(first, offsets[lists.len()] as usize - first);
            let columns: Vec<_> =
                (0..element.width()).map(|leaf| flat_column(&elements, element, leaf, bags)).try_collect()?;
            let range = |row: usize| offsets[row] as usize - first..offsets[row + 1] as usize - first;
            bags.pack(&columns, (0..lists.len()).map(|row| lists.is_valid(row).then(|| range(row))), *ordered)
        }
        _ if !ty.is_compound() => Ok(array.clone()),
        _ if leaf == 0 => Ok(Arc::new(BooleanArray::new(BooleanBuffer::new_set(array.len()), array.nulls().cloned()))),
        _ => {
            let mut parts = array.as_struct().columns().iter().zip(ty.parts());
            let is_holder =
                |(_, ty): &(_, &Type)| leaf.checked_sub(ty.width() + 1).map(|rest| leaf = rest + 1).is_none();
            let (part, ty) = parts.find(is_holder).expect("the column is one of the type's");
            let column = flat_column(part, ty, leaf - 1, bags)?;
            // In a null, every column is null.
            let nulls = NullBuffer::union(array.nulls(), column.nulls());
            Ok(make_array(column.to_data().into_builder().nulls(nulls).build()?))
        }
    }
}
