//! A total from which numbers can be taken out again. It gives just what `sum` and `avg` would of those that are left.

use super::failure;
use super::sum::too_large;
use super::total::{FloatTotal, Total, WholeTotal};
use crate::diagnostic::{Result, Span};
use crate::siql::Aggregate;
use crate::value::{Decimal, Type, Value};

/// Floats that no subtraction would take out of a total, and that are counted instead.
const ODD: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

pub enum Running {
    Whole(WholeTotal, Type),
    Float(FloatTotal, [i64; ODD.len()]),
}

impl Running {
    /// The total that was saved, or else that of no numbers.
    pub fn new(ty: &Type, saved: Option<&[u8]>) -> Self {
        if *ty != Type::Float {
            let mut total = WholeTotal::default();
            saved.into_iter().for_each(|saved| Total::<i128>::merge(&mut total, saved));
            return Self::Whole(total, ty.clone());
        }
        let (mut total, mut odd) = (FloatTotal::default(), [0; ODD.len()]);
        if let Some((counts, saved)) = saved.map(|saved| saved.split_at(size_of_val(&odd))) {
            odd = std::array::from_fn(|index| i64::from_le_bytes(counts.as_chunks().0[index]));
            total.merge(saved);
        }
        Self::Float(total, odd)
    }

    pub fn save(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Whole(total, _) => Total::<i128>::save(total, bytes),
            Self::Float(total, odd) => {
                bytes.extend(odd.iter().flat_map(|count| count.to_le_bytes()));
                total.save(bytes);
            }
        }
    }

    /// Negative `times` take it out. A null is passed over.
    pub fn add(&mut self, number: &Value, times: i64) {
        match (self, number) {
            (Self::Whole(total, _), Value::Int(int)) => total.add_times((*int).into(), times),
            (Self::Whole(total, _), Value::Decimal(decimal)) => total.add_times(decimal.units, times),
            (Self::Float(total, odd), Value::Float(float)) => {
                match ODD.iter().position(|it| Value::float(*it) == *number) {
                    Some(place) => odd[place] += times,
                    None => total.add_times(float.get(), times),
                }
            }
            _ => {}
        }
    }

    pub fn result(&self, aggregate: Aggregate, span: Span) -> Result<Value> {
        fn mean<N>(total: &impl Total<N>, scale: u8) -> Option<Value> {
            if total.count() == 0 { Some(Value::Null) } else { total.mean(scale).map(Value::float) }
        }
        let (is_mean, is_strict) = (aggregate == Aggregate::Avg, aggregate == Aggregate::SumOrNull);
        let result = match self {
            Self::Whole(total, _) if is_strict && Total::<i128>::count(total) == 0 => Some(Value::Null),
            Self::Float(finite, odd) if is_strict && finite.count() == 0 && odd.iter().all(|count| *count == 0) => {
                Some(Value::Null)
            }
            Self::Whole(total, ty) if is_mean => mean::<i128>(total, ty.scale()),
            Self::Whole(total, Type::Decimal(scale)) => {
                Total::<i128>::result(total).map(|units| Value::Decimal(Decimal { units, scale: *scale }))
            }
            Self::Whole(total, _) => Total::<i64>::result(total).map(Value::Int),
            Self::Float(finite, odd) => {
                let mut total = finite.clone();
                ODD.iter().zip(odd).filter(|(_, count)| **count > 0).for_each(|(float, _)| total.add(*float));
                if is_mean { mean(&total, 0) } else { total.result().map(Value::float) }
            }
        };
        result.ok_or_else(|| failure::unwrap(&too_large(span), span))
    }
}
