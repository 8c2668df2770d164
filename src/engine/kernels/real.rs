//! Roots, powers, logarithms and angles. Where there is no real answer there is a fault, never NaN.

use arrow::array::ArrayRef;
use arrow::datatypes::Float64Type as Float;

use super::number::{BY_ZERO, GUARD, finite};
use super::{Call, Cause};
use crate::siql::Function;

const NEGATIVE_ROOT: Cause = Cause { title: "a negative number has no real root", hint: GUARD };
const NO_LOGARITHM: Cause = Cause { title: "only a positive number has a logarithm", hint: GUARD };
const NO_ANGLE: Cause = Cause { title: "only a number from -1 to 1 is a sine or a cosine", hint: GUARD };

pub fn function(call: &mut Call, function: Function) -> ArrayRef {
    call.pairwise::<Float, Float>(|x, y| {
        let result = match function {
            Function::Sqrt if x < 0.0 => return Err(NEGATIVE_ROOT),
            Function::Power if x < 0.0 && y.fract().abs() > 0.0 => return Err(NEGATIVE_ROOT),
            Function::Power if x == 0.0 && y < 0.0 => return Err(BY_ZERO),
            Function::Ln | Function::Log10 if x <= 0.0 => return Err(NO_LOGARITHM),
            Function::Asin | Function::Acos if x.abs() > 1.0 => return Err(NO_ANGLE),
            Function::Sin => x.sin(),
            Function::Cos => x.cos(),
            Function::Tan => x.tan(),
            Function::Asin => x.asin(),
            Function::Acos => x.acos(),
            Function::Atan2 => x.atan2(y),
            Function::Sqrt => x.sqrt(),
            Function::Power => x.powf(y),
            Function::Exp => x.exp(),
            Function::Ln => x.ln(),
            Function::Log10 => x.log10(),
            _ => unreachable!("not a function on real numbers"),
        };
        finite(result, [x, y])
    })
}
