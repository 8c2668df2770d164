//! Arithmetic that never wraps, truncates or gives infinity in silence.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Decimal128Type as Exact, Float64Type as Float, Int64Type as Int, i256};

use super::{Call, Cause, OVERFLOW};
use crate::engine::vector::scale;
use crate::siql::{Function, Op};
use crate::value::{self, Decimal};

pub const GUARD: &str = "guard it with a condition or an `if` written before it, or wrap it in `try` to get null";
pub const BY_ZERO: Cause = Cause { title: "division by zero", hint: GUARD };

pub fn arithmetic(call: &mut Call, op: Op) -> ArrayRef {
    let operands = call.operands;
    match (op, operands[0].ty()) {
        (Op::Add, DataType::Int64) => call.pairwise::<Int, Int>(|a, b| a.checked_add(b).ok_or(OVERFLOW)),
        (Op::Subtract, DataType::Int64) => call.pairwise::<Int, Int>(|a, b| a.checked_sub(b).ok_or(OVERFLOW)),
        (Op::Multiply, DataType::Int64) => call.pairwise::<Int, Int>(|a, b| a.checked_mul(b).ok_or(OVERFLOW)),
        (Op::Divide, DataType::Int64) => call.pairwise::<Int, Float>(|a, b| Ok(a as f64 / divisor(b)? as f64 + 0.0)),
        (_, DataType::Int64) => call.pairwise::<Int, Int>(|a, _| a.checked_neg().ok_or(OVERFLOW)),

        (Op::Add, DataType::Float64) => call.pairwise::<Float, Float>(|a, b| finite(a + b, [a, b])),
        (Op::Subtract, DataType::Float64) => call.pairwise::<Float, Float>(|a, b| finite(a - b, [a, b])),
        (Op::Multiply, DataType::Float64) => call.pairwise::<Float, Float>(|a, b| finite(a * b, [a, b])),
        (Op::Divide, DataType::Float64) => call.pairwise::<Float, Float>(|a, b| finite(a / divisor(b)?, [a, b])),
        (_, DataType::Float64) => call.pairwise::<Float, Float>(|a, _| finite(-a, [a, a])),

        (Op::Add, _) => call.pairwise::<Exact, Exact>(|a, b| fitting(a.checked_add(b))),
        (Op::Subtract, _) => call.pairwise::<Exact, Exact>(|a, b| fitting(a.checked_sub(b))),
        (Op::Multiply, _) => call.pairwise::<Exact, Exact>(product),
        (Op::Divide, _) => {
            let shift = i32::from(scale(operands[1].ty())) - i32::from(scale(operands[0].ty()));
            call.pairwise::<Exact, Float>(|a, b| Ok(quotient(a as f64, divisor(b)? as f64, shift)))
        }
        _ => call.pairwise::<Exact, Exact>(|a, _| Ok(a.wrapping_neg())),
    }
}

/// Division as floats do it, in which a zero divisor gives an infinity or NaN.
pub fn float_divide(call: &mut Call) -> ArrayRef {
    let float = |quotient: f64| Ok(value::Float::new(quotient).get());
    match call.operands[0].ty() {
        DataType::Int64 => call.pairwise::<Int, Float>(|a, b| float(a as f64 / b as f64)),
        DataType::Float64 => call.pairwise::<Float, Float>(|a, b| float(a / b)),
        dividend => {
            let shift = i32::from(scale(call.operands[1].ty())) - i32::from(scale(dividend));
            call.pairwise::<Exact, Float>(|a, b| float(quotient(a as f64, b as f64, shift)))
        }
    }
}

pub fn function(call: &mut Call, function: Function) -> ArrayRef {
    let operands = call.operands;
    match (function, operands[0].ty()) {
        (Function::Div, DataType::Int64) => {
            call.pairwise::<Int, Int>(|a, b| a.checked_div(divisor(b)?).ok_or(OVERFLOW))
        }
        // `a / b` may round up to a whole number, which would not agree with `mod`.
        (Function::Div, DataType::Float64) => {
            call.pairwise::<Float, Int>(|a, b| whole(((a - a % b) / divisor(b)?).round()))
        }
        (Function::Div, _) => {
            call.pairwise::<Exact, Int>(|a, b| i64::try_from(a.wrapping_div(divisor(b)?)).map_err(|_| OVERFLOW))
        }
        (Function::Mod, DataType::Int64) => call.pairwise::<Int, Int>(|a, b| Ok(a.wrapping_rem(divisor(b)?))),
        (Function::Mod, DataType::Float64) => call.pairwise::<Float, Float>(|a, b| finite(a % divisor(b)?, [a, b])),
        (Function::Mod, _) => call.pairwise::<Exact, Exact>(|a, b| Ok(a.wrapping_rem(divisor(b)?))),
        (Function::Abs, DataType::Int64) => call.pairwise::<Int, Int>(|a, _| a.checked_abs().ok_or(OVERFLOW)),
        (Function::Abs, DataType::Float64) => call.pairwise::<Float, Float>(|a, _| Ok(a.abs())),
        (Function::Abs, _) => call.pairwise::<Exact, Exact>(|a, _| Ok(a.wrapping_abs())),
        (Function::Floor | Function::Ceil, DataType::Int64) => operands[0].array.clone(),
        (Function::Floor, DataType::Float64) => call.pairwise::<Float, Int>(|a, _| whole(a.floor())),
        (Function::Ceil, DataType::Float64) => call.pairwise::<Float, Int>(|a, _| whole(a.ceil())),
        (Function::Floor | Function::Ceil, ty) => {
            let one = Decimal::power(scale(ty));
            call.pairwise::<Exact, Int>(|a, _| {
                let up = function == Function::Ceil && a % one != 0;
                i64::try_from(a.div_euclid(one) + i128::from(up)).map_err(|_| OVERFLOW)
            })
        }
        (Function::Round, ty) => round(call, ty),
        _ => {
            let shift = i32::from(scale(call.ty) + scale(operands[1].ty())) - i32::from(scale(operands[0].ty()));
            let (a, b) = (operands[0].values::<Exact>(), operands[1].values::<Exact>());
            call.each::<Exact>(|row| a(row).zip(b(row)).map(|(a, b)| rounded_quotient(a, divisor(b)?, shift)))
        }
    }
}

/// Rounds half away from zero.
fn round(call: &mut Call, ty: &DataType) -> ArrayRef {
    let (number, digits) = (&call.operands[0], call.operands[1].values::<Int>());
    let (from, to) = (i32::from(scale(ty)), i32::from(scale(call.ty)));
    let exact = |units: i128, digits: i64| {
        let digits = digits.clamp((from - 40).into(), from.into()) as i32;
        rounded_quotient(rounded_quotient(units, 1, digits - from)?, 1, to - digits)
    };
    match ty {
        DataType::Int64 => {
            let number = number.values::<Int>();
            call.each::<Int>(|row| {
                Some(exact(number(row)?.into(), digits(row)?).and_then(|units| units.try_into().map_err(|_| OVERFLOW)))
            })
        }
        DataType::Float64 => {
            let number = number.values::<Float>();
            call.each::<Float>(|row| Some(round_float(number(row)?, digits(row)?.clamp(-400, 400) as i32)))
        }
        _ => {
            let number = number.values::<Exact>();
            call.each::<Exact>(|row| Some(exact(number(row)?, digits(row)?)))
        }
    }
}

/// Rounds the float's exact value: `2.675e0` is a little under the half, although times 100 it is 267.5.
fn round_float(number: f64, digits: i32) -> Result<f64, Cause> {
    let power = 10f64.powi(digits);
    let scaled = number * power;
    // The power is exact here, and the product's error is far too small to carry it over a half.
    if (0..=22).contains(&digits) && scaled.abs() < 1e12 && (scaled.fract().abs() - 0.5).abs() > 1e-3 {
        return Ok(scaled.round() / power + 0.0);
    }
    let printed = format!("{:.40e}", number.abs());
    let Some((mantissa, exponent)) = printed.split_once('e') else { return Ok(number) };
    let kept = exponent.parse::<i32>().expect("an exponent is an int") + 1 + digits;
    // Seventeen digits tell any two floats apart.
    if kept >= 17 {
        return Ok(number);
    }
    let figures = mantissa.chars().filter_map(|figure| figure.to_digit(10)).take((kept + 1).max(0) as usize);
    let tenths = figures.fold(0, |tenths, figure| tenths * 10 + u64::from(figure));
    let rounded: f64 = format!("{}e{}", (tenths + 5) / 10, -digits).parse().expect("this is how a float is written");
    finite(rounded.copysign(number), [number, number])
}

fn divisor<T: Default + PartialEq>(number: T) -> Result<T, Cause> {
    if number == T::default() { Err(BY_ZERO) } else { Ok(number) }
}

/// The result, unless it left the floats although its operands had not.
pub fn finite(result: f64, operands: [f64; 2]) -> Result<f64, Cause> {
    if result.is_finite() || !operands.iter().all(|operand| operand.is_finite()) {
        Ok(value::Float::new(result).get())
    } else {
        Err(OVERFLOW)
    }
}

/// The float without its fraction.
pub fn whole(number: f64) -> Result<i64, Cause> {
    if (i64::MIN as f64..-(i64::MIN as f64)).contains(&number) { Ok(number as i64) } else { Err(OVERFLOW) }
}

fn fitting(units: Option<i128>) -> Result<i128, Cause> {
    units.filter(|units| Decimal::fits(*units)).ok_or(OVERFLOW)
}

pub fn product(a: i128, b: i128) -> Result<i128, Cause> {
    match (i64::try_from(a), i64::try_from(b)) {
        // One machine multiplication, and 2^126 has only 38 digits.
        (Ok(a), Ok(b)) => Ok(i128::from(a) * i128::from(b)),
        _ => fitting(a.checked_mul(b)),
    }
}

/// `a / b * 10^shift`. Scaling a whole number first keeps `0.3 / 0.1` exactly 3.
pub fn quotient(a: f64, b: f64, shift: i32) -> f64 {
    let power = 10f64.powi(shift.abs());
    0.0 + if shift >= 0 { a * power / b } else { a / (b * power) }
}

/// `a / b * 10^shift`, rounded half away from zero.
fn rounded_quotient(a: i128, b: i128, shift: i32) -> Result<i128, Cause> {
    let power = i256::from(10).checked_pow(shift.unsigned_abs());
    let scaled = |number: i128| power.and_then(|power| i256::from_i128(number).checked_mul(power)).ok_or(OVERFLOW);
    let (a, b) = if shift >= 0 { (scaled(a)?, i256::from_i128(b)) } else { (i256::from_i128(a), scaled(b)?) };
    let remainder = (a % b).wrapping_abs();
    let away = if remainder >= b.wrapping_abs() - remainder { a.signum() * b.signum() } else { i256::ZERO };
    fitting((a / b + away).to_i128())
}
