//! Exact decimal numbers of up to 38 digits.

use std::fmt::{self, Display};

/// The number `units / 10^scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Decimal {
    pub units: i128,
    pub scale: u8,
}

impl Decimal {
    pub const DIGITS: u8 = 38;
    const LIMIT: u128 = 10u128.pow(Self::DIGITS as u32);

    /// `10^exponent`, for exponents up to [`Self::DIGITS`].
    pub fn power(exponent: u8) -> i128 {
        10i128.pow(exponent.into())
    }

    /// Whether `units` has few enough digits.
    #[inline]
    pub fn fits(units: i128) -> bool {
        units.unsigned_abs() < Self::LIMIT
    }

    /// Reads an optional sign, then digits with at most one point.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.len() + fraction.len() == 0 || fraction.len() > Self::DIGITS.into() {
            return None;
        }
        let mut digits = whole.chars().chain(fraction.chars());
        let units =
            digits.try_fold(0i128, |units, digit| units.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
        Self::fits(units)
            .then_some(Self { units: if text.starts_with('-') { -units } else { units }, scale: fraction.len() as u8 })
    }

    /// The number times `10^exponent`, unless that has too many digits.
    pub(crate) fn shifted(self, exponent: i8) -> Option<Self> {
        let scale = i16::from(self.scale) - i16::from(exponent);
        let places = u8::try_from(scale.abs()).ok().filter(|&places| places <= Self::DIGITS)?;
        if scale >= 0 {
            return Some(Self { scale: places, ..self });
        }
        Some(Self { units: Self { scale: 0, ..self }.units_at(places)?, scale: 0 })
    }

    /// The units of the same number at another scale, unless that loses digits or overflows.
    pub fn units_at(self, scale: u8) -> Option<i128> {
        let factor = Self::power(scale.abs_diff(self.scale));
        if scale >= self.scale {
            self.units.checked_mul(factor).filter(|&units| Self::fits(units))
        } else {
            (self.units % factor == 0).then(|| self.units / factor)
        }
    }

    /// Whether the shortest digits of the nearest float are this same number.
    pub fn is_float(self) -> bool {
        let shortest = || Self::parse(&self.to_f64().to_string())?.units_at(self.scale);
        self.units.unsigned_abs() < 10u128.pow(f64::DIGITS) || shortest() == Some(self.units)
    }

    /// The nearest float, so that a float's printed digits match it as a pattern.
    pub fn to_f64(self) -> f64 {
        // Both operands are exact floats here, so the one rounding of the division is the right one.
        if self.units.unsigned_abs() < 1 << 53 && self.scale <= 18 {
            return self.units as i64 as f64 / 10i64.pow(self.scale.into()) as f64;
        }
        self.to_string().parse().expect("a decimal's digits are a float")
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.units < 0 { "-" } else { "" };
        let (units, one) = (self.units.unsigned_abs(), Self::power(self.scale) as u128);
        match usize::from(self.scale) {
            0 => write!(f, "{sign}{units}"),
            places => write!(f, "{sign}{}.{:0places$}", units / one, units % one),
        }
    }
}
