//! A result's rows, turned into values only as they are read.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use itertools::Itertools;

use super::bags::Bags;
use super::vector::value_at;
use crate::io::array_of;
use crate::value::{Name, Type, Value};

/// The rows of a bag in the order in which they print, perhaps only the first of them.
#[derive(Clone, Debug)]
pub struct Rows {
    pub(super) ty: Type,
    pub(super) count: usize,
    /// One array for each of the type's columns.
    pub(super) batches: Vec<RecordBatch>,
    pub(super) bags: Bags,
}

impl Rows {
    /// Records of the first cells of each row, one for each name. A column's cells are single values of one type, or null.
    pub(crate) fn of_table<const N: usize>(names: &[&str], rows: &[[Value; N]]) -> Self {
        let column = |(place, name): (usize, &&str)| {
            let cells = rows.iter().map(|row| &row[place]).collect_vec();
            let ty = cells.iter().map(|cell| Type::of_scalar(cell)).find(|ty| *ty != Type::Null).unwrap_or(Type::Text);
            (array_of(&cells, &ty).expect("the cells are of one type"), (Name::from(*name), ty))
        };
        let (columns, fields): (Vec<_>, Vec<_>) = names.iter().enumerate().map(column).unzip();
        let present: ArrayRef = Arc::new(BooleanArray::from(vec![true; rows.len()]));
        let named = [present].into_iter().chain(columns).map(|column| ("", column, true));
        let batch = RecordBatch::try_from_iter_with_nullable(named).expect("the columns are of one length");
        Self { ty: Type::Record(fields.into()), count: rows.len(), batches: vec![batch], bags: Bags::default() }
    }

    /// The type of one row.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// How many rows the bag has, whatever the limit.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The rows within the limit.
    pub fn iter(&self) -> impl Iterator<Item = Value> {
        self.batches.iter().flat_map(|batch| values(&self.array(batch), &self.ty))
    }

    /// Splits pairs `(position, row)`, of which there are `count` in all.
    pub(crate) fn without_positions(self, count: usize) -> (Vec<u64>, Rows) {
        let positions = self.batches.iter().flat_map(|batch| values(batch.column(1), &Type::Int));
        let positions = positions
            .filter_map(|position| if let Value::Int(position) = position { Some(position as u64) } else { None })
            .collect();
        let row = (2..self.ty.width()).collect_vec();
        let batches =
            self.batches.iter().map(|batch| batch.project(&row).expect("the row follows its position")).collect();
        (positions, Rows { ty: self.ty.part(1).clone(), count, batches, bags: self.bags })
    }
}

pub fn values(array: &ArrayRef, ty: &Type) -> Vec<Value> {
    let unless_null = |row: usize, value: Value| if array.is_null(row) { Value::Null } else { value };
    match ty {
        Type::Tuple(_) | Type::Record(_) => {
            let parts = array.as_struct().columns().iter().zip(ty.parts());
            let mut parts = parts.map(|(part, ty)| values(part, ty).into_iter()).collect_vec();
            let row = |row| {
                let parts = parts.iter_mut().filter_map(Iterator::next);
                let names = ty.fields().iter().map(|(name, _)| name.clone());
                unless_null(
                    row,
                    if let Type::Record(_) = ty {
                        Value::Record(names.zip(parts).collect())
                    } else {
                        Value::Tuple(parts.collect())
                    },
                )
            };
            (0..array.len()).map(row).collect()
        }
        Type::Bag { element, .. } => {
            let lists = array.as_list::<i32>();
            // A slice of lists still has all of their elements.
            let [first, end] = [0, lists.len()].map(|row| lists.value_offsets()[row] as usize);
            let mut elements = values(&lists.values().slice(first, end - first), element).into_iter();
            let bag = |(row, length)| unless_null(row, Value::Bag(elements.by_ref().take(length).collect()));
            lists.offsets().lengths().enumerate().map(bag).collect()
        }
        _ => (0..array.len()).map(|row| value_at(array, row)).collect(),
    }
}
