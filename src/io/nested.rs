//! What the formats with nested values share: their limits, and arrays of records and bags.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, StructArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::Field;

/// How deep a row may nest.
pub const MOST_DEPTH: usize = 100;
/// How many fields a table may have, at all its levels together.
pub const MOST_FIELDS: usize = 10_000;
/// The field for a value that has no name.
pub const NAMELESS: &str = "value";

/// A record, or null, for each of `present`.
pub fn records<'a>(fields: impl Iterator<Item = (&'a str, ArrayRef)>, present: NullBuffer) -> ArrayRef {
    let (fields, arrays): (Vec<_>, _) =
        fields.map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array)).unzip();
    let (count, nulls) = (present.len(), Some(present).filter(|present| present.null_count() > 0));
    Arc::new(StructArray::try_new_with_length(fields.into(), arrays, nulls, count).expect("the lengths agree"))
}

/// A bag of the next elements for each of the lengths.
pub fn bags(elements: ArrayRef, lengths: Vec<usize>, present: Option<NullBuffer>) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), elements, present))
}
