//! A source as the engine reads it: as flat columns, numbered as in [`Type::columns`] after the row's own.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::error::{DataFusionError, Result};
use itertools::Itertools;

use super::bags::Bags;
use super::failure::wrap;
use crate::diagnostic::Span;
use crate::io::{Place, ReadError, Table};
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
        let leaves = leaves.iter().map(|leaf| self.leaves[*leaf]).collect_vec();
        let columns = leaves.iter().map(|(column, _)| *column).dedup().collect_vec();
        let batches = self.table.read(part, &columns, selection).map_err(|error| self.failure(error))?;
        let (source, bags) = (self.clone(), bags.clone());
        Ok(Box::new(batches.map(move |batch| {
            let (batch, mut arrays) = (batch.map_err(|error| source.failure(error))?, Vec::new());
            for (array, leaves) in batch.columns().iter().zip(leaves.chunk_by(|a, b| a.0 == b.0)) {
                let ty = &source.table.columns()[leaves[0].0].1;
                for (_, leaf) in leaves {
                    arrays.push(flat_column(array, ty, *leaf, &bags)?);
                }
            }
            Ok(arrays)
        })))
    }

    /// The places of the rows at these positions, which count from 1.
    pub fn places(&self, positions: impl Iterator<Item = u64>) -> Result<Vec<Place>> {
        self.table.places(&positions.map(|position| position - 1).collect_vec()).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: ReadError) -> DataFusionError {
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
