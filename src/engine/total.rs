//! Running totals that lose nothing.

use std::fmt::Debug;

use arrow::datatypes::i256;

use super::kernels::quotient;
use crate::value::{Decimal, Float};

/// The total of some numbers of type `N`. A result is `None` when it overflows.
pub trait Total<N>: Default + Debug + Send + Sync + 'static {
    fn add(&mut self, number: N);
    /// Takes out a number that was added, unless that cannot be undone.
    fn remove(&mut self, number: N) -> bool;
    fn count(&self) -> u64;
    /// Their sum or, for a [`Spread`], their variance.
    fn result(&self) -> Option<N>;
    /// `scale` is the digits after the point of each number.
    fn mean(&self, scale: u8) -> Option<f64>;
    fn save(&self, bytes: &mut Vec<u8>);
    /// Adds a total that was saved.
    fn merge(&mut self, bytes: &[u8]);
}

/// The total `low + wraps * 2^128` of ints or decimals' units.
#[derive(Debug, Default)]
pub struct WholeTotal {
    low: i128,
    wraps: i64,
    count: u64,
}

/// What a [`WholeTotal`] adds up.
pub trait Whole: Into<i128> {
    fn narrow(total: i128) -> Option<Self>;
}

impl Whole for i64 {
    fn narrow(total: i128) -> Option<Self> {
        total.try_into().ok()
    }
}

impl Whole for i128 {
    fn narrow(total: i128) -> Option<Self> {
        Decimal::fits(total).then_some(total)
    }
}

impl WholeTotal {
    #[inline]
    fn absorb(&mut self, units: i128, count: u64) {
        let wrapped;
        (self.low, wrapped) = self.low.overflowing_add(units);
        if wrapped {
            self.wraps += units.signum() as i64;
        }
        self.count += count;
    }

    /// Negative `times` take the number out.
    pub fn add_times(&mut self, units: i128, times: i64) {
        let wide = i256::from_i128;
        let total = wide(self.low) + i256::from_parts(0, self.wraps.into()) + wide(units) * wide(times.into());
        (self.low, self.count) = (total.as_i128(), self.count.wrapping_add_signed(times));
        self.wraps = (total - wide(self.low)).to_parts().1 as i64;
    }
}

fn chunk<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the range has that length")
}

impl<N: Whole> Total<N> for WholeTotal {
    #[inline]
    fn add(&mut self, number: N) {
        self.absorb(number.into(), 1);
    }

    fn remove(&mut self, number: N) -> bool {
        self.absorb(-number.into(), 0);
        self.count -= 1;
        true
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn result(&self) -> Option<N> {
        N::narrow(self.low).filter(|_| self.wraps == 0)
    }

    fn mean(&self, scale: u8) -> Option<f64> {
        Some(quotient(self.low as f64 + self.wraps as f64 * 2f64.powi(128), self.count as f64, -i32::from(scale)))
    }

    /// A usual total takes 12 bytes, which Arrow holds without a buffer.
    fn save(&self, bytes: &mut Vec<u8>) {
        if let (Ok(low), Ok(count), 0) = (i64::try_from(self.low), u32::try_from(self.count), self.wraps) {
            bytes.extend(low.to_le_bytes());
            bytes.extend(count.to_le_bytes());
        } else {
            bytes.extend([&self.low.to_le_bytes()[..], &self.wraps.to_le_bytes(), &self.count.to_le_bytes()].concat());
        }
    }

    fn merge(&mut self, bytes: &[u8]) {
        if bytes.len() == 12 {
            return self.absorb(i64::from_le_bytes(chunk(bytes, 0)).into(), u32::from_le_bytes(chunk(bytes, 8)).into());
        }
        self.absorb(i128::from_le_bytes(chunk(bytes, 0)), u64::from_le_bytes(chunk(bytes, 24)));
        self.wraps += i64::from_le_bytes(chunk(bytes, 16));
    }
}

/// A total of floats as a fixed-point number: `digits[i]` counts units of `2^(32 * (first + i) - 1074)`.
/// Only the digits that some float touched are held, and each has room for every carry.
#[derive(Clone, Debug, Default)]
pub struct FloatTotal {
    digits: Vec<i128>,
    first: usize,
    /// The sum of the infinities and NaNs, which only a source can hold; 0 without any.
    special: f64,
    count: u64,
}

/// A finite float as a number of the units of one digit of a total.
#[inline]
fn units_of(float: f64) -> (usize, i128) {
    let (exponent, fraction) = ((float.to_bits() >> 52) as usize & 0x7ff, float.to_bits() & ((1 << 52) - 1));
    let (mantissa, shift) = if exponent == 0 { (fraction, 0) } else { (fraction | 1 << 52, exponent - 1) };
    let units = i128::from(mantissa) << (shift % 32);
    (shift / 32, if float < 0.0 { -units } else { units })
}

impl FloatTotal {
    #[inline]
    fn digit(&mut self, index: usize) -> &mut i128 {
        if !(self.first..self.first + self.digits.len()).contains(&index) {
            self.first = if self.digits.is_empty() { index } else { self.first };
            self.digits.splice(..0, std::iter::repeat_n(0, self.first.saturating_sub(index)));
            self.first = self.first.min(index);
            self.digits.resize(self.digits.len().max(index - self.first + 1), 0);
        }
        &mut self.digits[index - self.first]
    }

    /// The same as for a [`WholeTotal`], of a finite float.
    pub fn add_times(&mut self, float: f64, times: i64) {
        self.count = self.count.wrapping_add_signed(times);
        if float != 0.0 {
            // The product is spread over two digits, which so keep their room.
            let (digit, units) = units_of(float);
            let low = units * i128::from(times as u32);
            *self.digit(digit) += i128::from(low as u32);
            *self.digit(digit + 1) += (low >> 32) + units * i128::from(times >> 32);
        }
    }

    /// The total as `float * 2^exponent`, where the float is rounded once, to nearest.
    fn rounded(&self) -> (f64, i32) {
        // With its carries done, a total is the sum of 32-bit digits, less one unit above them if it is negative.
        let carried = |sign: i128| {
            let mut carry = i256::ZERO;
            let padded = self.digits.iter().copied().chain([0; 4]);
            let digits: Vec<u32> = padded
                .map(|digit| {
                    carry += i256::from_i128(sign * digit);
                    let low = carry.as_i128() as u32;
                    carry = carry >> 32;
                    low
                })
                .collect();
            (!carry.is_negative()).then_some((sign as f64, digits))
        };
        let (sign, digits) = carried(1).or_else(|| carried(-1)).expect("a number or its negation is not negative");
        let end = digits.iter().rposition(|digit| *digit != 0).map_or(0, |top| top + 1);
        let (rest, top) = digits[..end].split_at(end.saturating_sub(4));
        // The top digits have more than 53 bits, so one low bit can stand for all the rest.
        let top = top.iter().rfold(0u128, |top, digit| top << 32 | u128::from(*digit))
            | u128::from(rest.iter().any(|digit| *digit != 0));
        (sign * top as f64, 32 * (self.first + rest.len()) as i32 - 1074)
    }

    /// Floats that add up to it, to four times the precision of one.
    fn terms(&self) -> Option<[f64; 4]> {
        let mut rest = self.clone();
        let mut term = || rest.divided_by(1.0).inspect(|term| rest.add(-term));
        Some([term()?, term()?, term()?, term()?])
    }

    fn divided_by(&self, divisor: f64) -> Option<f64> {
        if self.special != 0.0 {
            return Some(Float::new(self.special).get());
        }
        let (float, exponent) = self.rounded();
        // In two halves, since the whole power may not be a float.
        let result = float / divisor * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        result.is_finite().then_some(result + 0.0)
    }
}

impl Total<f64> for FloatTotal {
    #[inline]
    fn add(&mut self, float: f64) {
        self.count += 1;
        if !float.is_finite() {
            self.special += float;
        } else if float != 0.0 {
            let (digit, units) = units_of(float);
            *self.digit(digit) += units;
        }
    }

    fn remove(&mut self, float: f64) -> bool {
        self.add(-float);
        self.count -= 2;
        float.is_finite()
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn result(&self) -> Option<f64> {
        self.divided_by(1.0)
    }

    fn mean(&self, _: u8) -> Option<f64> {
        self.divided_by(self.count as f64)
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.count.to_le_bytes());
        bytes.extend(self.special.to_le_bytes());
        bytes.push(self.first as u8);
        self.digits.iter().for_each(|digit| bytes.extend(digit.to_le_bytes()));
    }

    fn merge(&mut self, bytes: &[u8]) {
        self.count += u64::from_le_bytes(chunk(bytes, 0));
        self.special += f64::from_le_bytes(chunk(bytes, 8));
        for (index, digit) in bytes[17..].as_chunks().0.iter().enumerate() {
            *self.digit(usize::from(bytes[16]) + index) += i128::from_le_bytes(*digit);
        }
    }
}

/// The totals of some floats and of their squares. Both are exact, so a variance does not drown in a large mean.
#[derive(Debug, Default)]
pub struct Spread {
    floats: FloatTotal,
    squares: FloatTotal,
}

/// A product, and what rounding took from it.
fn exact_product(a: f64, b: f64) -> [f64; 2] {
    [a * b, a.mul_add(b, -(a * b))]
}

impl Total<f64> for Spread {
    fn add(&mut self, float: f64) {
        self.floats.add(float);
        exact_product(float, float).into_iter().for_each(|part| self.squares.add(part));
    }

    fn remove(&mut self, float: f64) -> bool {
        self.floats.remove(float) && exact_product(float, float).into_iter().all(|part| self.squares.remove(part))
    }

    fn count(&self) -> u64 {
        self.floats.count
    }

    fn result(&self) -> Option<f64> {
        if self.floats.special != 0.0 {
            return Some(f64::NAN);
        }
        let (count, sum, mut spread) = (self.count() as f64, self.floats.terms()?, FloatTotal::default());
        let squared = sum.iter().flat_map(|a| sum.map(|b| exact_product(-a, b)));
        let scaled = self.squares.terms()?.map(|term| exact_product(count, term));
        squared.chain(scaled).flatten().for_each(|part| spread.add(part));
        spread.divided_by(count * (count - 1.0)).filter(|variance| variance.is_finite()).map(|it| it.max(0.0))
    }

    fn mean(&self, scale: u8) -> Option<f64> {
        self.floats.mean(scale)
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        let start = bytes.len();
        self.floats.save(bytes);
        let length = (bytes.len() - start) as u16;
        self.squares.save(bytes);
        bytes.extend(length.to_le_bytes());
    }

    fn merge(&mut self, bytes: &[u8]) {
        let (both, length) = bytes.split_last_chunk().expect("it was saved with a length");
        let (floats, squares) = both.split_at(u16::from_le_bytes(*length).into());
        self.floats.merge(floats);
        self.squares.merge(squares);
    }
}
