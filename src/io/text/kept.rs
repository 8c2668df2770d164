//! What a survey keeps of a column's values, part by part.

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::compute::{max, min};
use arrow::datatypes::{Date32Type, Decimal128Type, Int64Type, TimestampMicrosecondType};
use serde::{Deserialize, Serialize};

use crate::value::{Decimal, Type, Value};

#[derive(Clone, Serialize, Deserialize)]
pub struct Kept<Reading> {
    /// The guess that made the values. They are of no use under any other.
    pub reading: Reading,
    /// Those that there was room for.
    #[serde(skip)]
    pub arrays: Vec<Option<ArrayRef>>,
    pub bounds: Vec<Option<Bounds>>,
}

/// The least and greatest of some ints, decimals, dates or timestamps, as Arrow holds them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bounds(i128, i128);

pub fn bounds(array: &ArrayRef) -> Option<Bounds> {
    fn of<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &ArrayRef) -> Option<Bounds> {
        let array = array.as_primitive_opt::<T>()?;
        Some(Bounds(min(array)?.into(), max(array)?.into()))
    }
    let kinds = [of::<Int64Type>, of::<Decimal128Type>, of::<Date32Type>, of::<TimestampMicrosecondType>];
    kinds.iter().find_map(|of| of(array))
}

impl Bounds {
    pub fn values(self, ty: &Type) -> Option<(Value, Value)> {
        let value = |units: i128| match *ty {
            Type::Int => Some(Value::Int(units as i64)),
            Type::Decimal(scale) => Some(Value::Decimal(Decimal { units, scale })),
            Type::Date => Some(Value::Date(units as i32)),
            Type::Timestamp => Some(Value::Timestamp(units as i64)),
            _ => None,
        };
        value(self.0).zip(value(self.1))
    }
}
