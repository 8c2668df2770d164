//! A result's rows as Arrow arrays of whole values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::DataType;
use datafusion_common::Result;
use itertools::Itertools;

use super::Rows;
use super::bags::Bags;
use crate::io::{arrow_type, nested_type};
use crate::value::Type;

impl Rows {
    /// The rows within the limit, an array for each batch of them. A record or tuple is a struct, whose parts are
    /// null where it is, and a bag is a list in the order in which it prints.
    pub fn arrays(&self) -> Vec<ArrayRef> {
        self.batches.iter().map(|batch| self.array(batch)).collect()
    }

    /// The same as a table. A record's fields are its columns, a tuple's parts are `1`, `2` and so on, and any other
    /// row is the column `value`. A row that is null has null in every column.
    pub fn record_batches(&self) -> Vec<RecordBatch> {
        let table = |rows: ArrayRef| match rows.as_struct_opt() {
            Some(parts) => RecordBatch::from(
                StructArray::try_new_with_length(parts.fields().clone(), parts.columns().to_vec(), None, parts.len())
                    .expect("every field may be null"),
            ),
            None => RecordBatch::try_from_iter_with_nullable([("value", rows, true)]).expect("there is one column"),
        };
        self.arrays().into_iter().map(table).collect()
    }

    pub(super) fn array(&self, batch: &RecordBatch) -> ArrayRef {
        nested(batch.columns(), &self.ty, &self.bags).expect("the columns are those of the rows' type")
    }
}

/// `columns` starts with those of `ty`.
pub fn nested(columns: &[ArrayRef], ty: &Type, bags: &Bags) -> Result<ArrayRef> {
    let own = &columns[0];
    Ok(match nested_type(ty) {
        DataType::Struct(fields) => {
            let starts = ty.parts().scan(1, |next, part| Some(std::mem::replace(next, *next + part.width())));
            let parts = ty.parts().zip(starts).map(|(part, start)| nested(&columns[start..], part, bags));
            Arc::new(StructArray::try_new_with_length(fields, parts.try_collect()?, own.nulls().cloned(), own.len())?)
        }
        DataType::List(field) => {
            let (ranges, mut elements) = bags.unpack(own, ty.element().columns().iter().map(arrow_type))?;
            if let Type::Bag { element, ordered: false } = ty {
                let keys = bags.element_keys(&elements, element)?;
                let order = ranges.iter().flat_map(|range| range.clone().sorted_by_key(|index| keys.row(*index)));
                elements =
                    take_arrays(&elements, &UInt64Array::from_iter_values(order.map(|index| index as u64)), None)?;
            }
            let offsets = OffsetBuffer::from_lengths(ranges.iter().map(ExactSizeIterator::len));
            Arc::new(ListArray::try_new(field, offsets, nested(&elements, ty.element(), bags)?, own.nulls().cloned())?)
        }
        _ => own.clone(),
    })
}
