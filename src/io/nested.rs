//! What the formats with nested values share: their limits, and arrays of records and bags.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use itertools::Itertools;

use super::{arrow_type, nested_type};
use crate::value::{Type, Value};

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

/// The values as an array of a type's [`nested_type`]. It fails with one that the type cannot hold.
pub fn array_of<'v>(values: &[&'v Value], ty: &Type) -> Result<ArrayRef, &'v Value> {
    fn each<'v, T, A: FromIterator<Option<T>>>(
        values: &[&'v Value],
        read: impl Fn(&'v Value) -> Option<T>,
    ) -> Result<A, &'v Value> {
        values
            .iter()
            .map(|value| if let Value::Null = value { Ok(None) } else { read(value).map(Some).ok_or(*value) })
            .collect()
    }
    macro_rules! singles {
        ($array:ty, $pattern:pat => $native:expr) => {
            each::<_, $array>(values, |value| if let $pattern = value.widen(ty)? { Some($native) } else { None })?
        };
    }
    let present = || values.iter().map(|value| !matches!(value, Value::Null)).collect::<NullBuffer>();
    Ok(match ty {
        Type::Null | Type::Bool => Arc::new(singles!(BooleanArray, Value::Bool(it) => it)),
        Type::Int => Arc::new(singles!(Int64Array, Value::Int(it) => it)),
        Type::Float => Arc::new(singles!(Float64Array, Value::Float(it) => it.get())),
        Type::Decimal(_) => {
            Arc::new(singles!(Decimal128Array, Value::Decimal(it) => it.units).with_data_type(arrow_type(ty)))
        }
        Type::Date => Arc::new(singles!(Date32Array, Value::Date(it) => it)),
        Type::Timestamp => Arc::new(singles!(TimestampMicrosecondArray, Value::Timestamp(it) => it)),
        Type::Text | Type::Xml { .. } => Arc::new(singles!(StringViewArray, Value::Text(it) => it)),
        Type::Bag { element, .. } => {
            let all: Vec<_> =
                each(values, |value| if let Value::Bag(elements) = value { Some(elements) } else { None })?;
            let elements = array_of(&all.iter().flatten().copied().flatten().collect_vec(), element)?;
            bags(elements, all.iter().map(|bag| bag.map_or(0, Vec::len)).collect(), Some(present()))
        }
        Type::Tuple(_) | Type::Record(_) => {
            let DataType::Struct(fields) = nested_type(ty) else { unreachable!("it has parts") };
            let column = |(place, (field, ty)): (usize, (&Arc<Field>, &Type))| {
                let parts = values.iter().map(|value| match value {
                    Value::Null => Ok(*value),
                    Value::Tuple(parts) => parts.get(place).ok_or(*value),
                    Value::Record(own) => {
                        let found = own.get(place).into_iter().chain(own).find(|(name, _)| **name == **field.name());
                        found.map(|(_, part)| part).ok_or(*value)
                    }
                    _ => Err(*value),
                });
                array_of(&parts.collect::<Result<Vec<_>, _>>()?, ty)
            };
            let columns: Vec<_> = fields.iter().zip(ty.parts()).enumerate().map(column).try_collect()?;
            records(fields.iter().map(|field| &**field.name()).zip(columns), present())
        }
    })
}
