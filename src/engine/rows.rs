//! A result's rows, turned into values only as they are read.

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use itertools::Itertools;

use super::bags::Bags;
use super::vector::value_at;
use crate::io::arrow_type;
use crate::value::{Type, Value};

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
        self.batches.iter().flat_map(|batch| values(batch.columns(), &self.ty, &self.bags))
    }

    /// Splits pairs `(position, row)`, of which there are `count` in all.
    pub(crate) fn without_positions(self, count: usize) -> (Vec<u64>, Rows) {
        let positions = self.batches.iter().flat_map(|batch| values(&batch.columns()[1..], &Type::Int, &self.bags));
        let positions = positions
            .filter_map(|position| if let Value::Int(position) = position { Some(position as u64) } else { None })
            .collect();
        let row = (2..self.ty.width()).collect_vec();
        let batches =
            self.batches.iter().map(|batch| batch.project(&row).expect("the row follows its position")).collect();
        (positions, Rows { ty: self.ty.part(1).clone(), count, batches, bags: self.bags })
    }
}

/// `columns` starts with those of `ty`.
fn values(columns: &[ArrayRef], ty: &Type, bags: &Bags) -> Vec<Value> {
    let own = &columns[0];
    let unless_null = |row: usize, value: Value| if own.is_null(row) { Value::Null } else { value };
    match ty {
        Type::Tuple(_) | Type::Record(_) => {
            let starts = ty.parts().scan(1, |next, part| Some(std::mem::replace(next, *next + part.width())));
            let mut parts = ty
                .parts()
                .zip(starts)
                .map(|(part, start)| values(&columns[start..], part, bags).into_iter())
                .collect_vec();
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
            (0..own.len()).map(row).collect()
        }
        Type::Bag { element, ordered } => {
            const STORED: &str = "a stored bag has the type that it was stored with";
            let (ranges, columns) = bags.unpack(own, element.columns().iter().map(arrow_type)).expect(STORED);
            let (mut elements, keys) =
                (values(&columns, element, bags), bags.element_keys(&columns, element).expect(STORED));
            let bag = |(row, range): (usize, std::ops::Range<usize>)| {
                let order = range.sorted_by_key(|index| (!ordered).then(|| keys.row(*index)));
                unless_null(
                    row,
                    Value::Bag(order.map(|index| std::mem::replace(&mut elements[index], Value::Null)).collect()),
                )
            };
            ranges.into_iter().enumerate().map(bag).collect()
        }
        _ => (0..own.len()).map(|row| value_at(own, row)).collect(),
    }
}
