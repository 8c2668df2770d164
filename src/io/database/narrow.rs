//! Restates a test in the type that its column is stored as, so that the database can use an index.

use crate::io::Test;
use crate::siql::Comparison;
use crate::value::time::MICROS_PER_DAY;
use crate::value::{Decimal, Type, Value};

/// The same test on a column that is `stored` as one type and `read` as another, if there is such a test.
pub fn test(test: &Test, stored: &Type, read: &Type) -> Option<Test> {
    let is_exact = |ty: &Type| matches!(ty, Type::Int | Type::Decimal(_));
    let is_time = |ty: &Type| matches!(ty, Type::Date | Type::Timestamp);
    let keeps_values = stored == read || is_exact(stored) && is_exact(read) || is_time(stored) && is_time(read);
    Some(match test {
        Test::Null | Test::Present => test.clone(),
        _ if !keeps_values => return None,
        Test::Among(values) => {
            let floors: Vec<_> = values.iter().map(|value| floor(value, stored)).collect::<Option<_>>()?;
            Test::Among(floors.into_iter().filter_map(|(value, is_same)| is_same.then_some(value)).collect())
        }
        Test::Compare(comparison, value) => match (floor(value, stored)?, comparison) {
            ((value, true), _) => Test::Compare(*comparison, value),
            ((value, _), Comparison::Less | Comparison::LessEqual) => Test::Compare(Comparison::LessEqual, value),
            ((value, _), Comparison::Greater | Comparison::GreaterEqual) => Test::Compare(Comparison::Greater, value),
            _ => Test::Present,
        },
    })
}

/// The greatest value of the type that is not above this one, and whether it is the same.
fn floor(value: &Value, ty: &Type) -> Option<(Value, bool)> {
    Some(match (value, ty) {
        (Value::Decimal(Decimal { units, scale }), Type::Int) => {
            let one = Decimal::power(*scale);
            (Value::Int(units.div_euclid(one).try_into().ok()?), units % one == 0)
        }
        (Value::Timestamp(micros), Type::Date) => {
            (Value::Date(micros.div_euclid(MICROS_PER_DAY) as i32), micros % MICROS_PER_DAY == 0)
        }
        (Value::Decimal(_), Type::Decimal(_)) => (value.clone(), true),
        _ => (value.widen(ty).filter(|wider| Type::of_scalar(wider) == *ty)?, true),
    })
}
