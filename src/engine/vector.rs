//! A column of values, or one value that stands for a whole column.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::*;

use crate::value::Value;

#[derive(Clone)]
pub struct Vector {
    pub array: ArrayRef,
    /// Whether the array's one value is every row's.
    pub repeated: bool,
}

impl Datum for Vector {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.repeated)
    }
}

impl Vector {
    pub fn column(array: ArrayRef) -> Self {
        Self { array, repeated: false }
    }

    pub fn constant(value: &Value, ty: &DataType) -> Self {
        let array: ArrayRef = match value {
            Value::Bool(value) => Arc::new(BooleanArray::from(vec![*value])),
            Value::Int(value) => Arc::new(Int64Array::from(vec![*value])),
            Value::Decimal(value) => Arc::new(Decimal128Array::from(vec![value.units]).with_data_type(ty.clone())),
            Value::Float(value) => Arc::new(Float64Array::from(vec![value.get()])),
            Value::Text(value) => Arc::new(StringViewArray::from(vec![&**value])),
            Value::Date(value) => Arc::new(Date32Array::from(vec![*value])),
            Value::Timestamp(value) => Arc::new(TimestampMicrosecondArray::from(vec![*value])),
            Value::Null | Value::Tuple(_) | Value::Record(_) | Value::Bag(_) => new_null_array(ty, 1),
        };
        Self { array, repeated: true }
    }

    pub fn ty(&self) -> &DataType {
        self.array.data_type()
    }

    /// What to mask a row's number with, to get its place in the array.
    pub fn stride(&self) -> usize {
        if self.repeated { 0 } else { usize::MAX }
    }

    pub fn into_array(self, rows: usize) -> ArrayRef {
        if !self.repeated || rows == 1 {
            return self.array;
        }
        if let Some(bools) = self.array.as_boolean_opt() {
            let values = if bools.value(0) { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) };
            return Arc::new(BooleanArray::new(values, self.nulls(rows)));
        }
        take(&self.array, &UInt32Array::from(vec![0; rows]), None).expect("the one index is in range")
    }

    pub fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        if self.repeated {
            self.array.is_null(0).then(|| NullBuffer::new_null(rows))
        } else {
            self.array.nulls().cloned()
        }
    }

    pub fn null_rows(&self, rows: usize) -> BooleanBuffer {
        self.nulls(rows).map_or_else(|| BooleanBuffer::new_unset(rows), |nulls| !nulls.inner())
    }

    /// The rows in which this condition is `wanted`, and so not null.
    pub fn rows_where(&self, wanted: bool, rows: usize) -> BooleanBuffer {
        let array = self.array.as_boolean();
        if self.repeated {
            let holds = array.is_valid(0) && array.value(0) == wanted;
            return if holds { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) };
        }
        let values = if wanted { array.values().clone() } else { !array.values() };
        array.nulls().map_or(values.clone(), |nulls| &values & nulls.inner())
    }

    /// Reads a row's value.
    pub fn values<T: ArrowPrimitiveType>(&self) -> impl Fn(usize) -> Option<T::Native> {
        let (array, stride) = (self.array.as_primitive::<T>(), self.stride());
        move |row| array.is_valid(row & stride).then(|| array.value(row & stride))
    }

    pub fn texts<'a>(&'a self) -> impl Fn(usize) -> Option<&'a str> {
        let (array, stride) = (self.array.as_string_view(), self.stride());
        move |row| array.is_valid(row & stride).then(|| array.value(row & stride))
    }

    pub fn value(&self, row: usize) -> Value {
        value_at(&self.array, row & self.stride())
    }
}

pub fn scale(ty: &DataType) -> u8 {
    if let DataType::Decimal128(_, scale) = ty { *scale as u8 } else { 0 }
}

/// One single value of a column. Encoded bytes are no value, and read as null.
pub fn value_at(array: &dyn Array, row: usize) -> Value {
    crate::io::value_at(array, row).unwrap_or(Value::Null)
}
