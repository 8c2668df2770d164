//! A source as the engine reads it: as flat columns, numbered as in [`Type::columns`] after the row's own.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::error::{DataFusionError, Result};
use itertools::Itertools;

use super::bags::Bags;
use super::failure::wrap;
use crate::diagnostic::Span;
use crate::io::{Filter, Place, ReadError, Table};
use crate::value::{Type, Value};

pub type Arrays = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;

pub struct Source {
    pub table: Arc<dyn Table>,
    declaration: Span,
    /// For each flat column: the table's column that holds it, and its place among that one's flat columns.
    leaves: Vec<(usize, usize)>,
}

impl Source {
    pub fn new(table: Arc<dyn Table>, declaration: Span) -> Self {
        let columns = table.columns().iter().enumerate();
        let leaves = columns.flat_map(|(column, (_, ty))| (0..ty.width()).map(move |leaf| (column, leaf))).collect();
        Self { table, declaration, leaves }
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

    /// Batches of some flat columns (ascending, at least one) of a part.
    pub fn read(
        self: &Arc<Self>,
        part: usize,
        leaves: &[usize],
        selection: Option<&BooleanBuffer>,
        bags: &Bags,
    ) -> Result<Arrays> {
        let batches = self.table.read(part, &self.columns(leaves), selection).map_err(|error| self.failure(error))?;
        let (source, leaves, bags) = (self.clone(), leaves.to_vec(), bags.clone());
        Ok(Box::new(
            batches.map(move |batch| source.flat(&batch.map_err(|error| source.failure(error))?, &leaves, &bags)),
        ))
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
fn flat_column(array: &ArrayRef, ty: &Type, mut leaf: usize, bags: &Bags) -> Result<ArrayRef> {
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
