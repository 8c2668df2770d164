//! Numbers as people write them.

use serde::{Deserialize, Serialize};

use crate::value::{Decimal, Float};

/// What may group thousands under either decimal mark.
const SPACERS: [&str; 4] = [" ", "\u{a0}", "\u{202f}", "'"];

/// The decimal mark. The other of the two characters may group thousands.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub const ALL: [Self; 2] = [Self::Point, Self::Comma];

    fn decimal_and_group(self) -> (u8, &'static str) {
        match self {
            Self::Point => (b'.', ","),
            Self::Comma => (b',', "."),
        }
    }
}

/// What a number's spelling asks of its column's type.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Shape {
    pub whole_digits: usize,
    pub scale: usize,
    /// Its thousands are grouped by a point or a comma.
    pub grouped: bool,
    /// Its thousands are grouped by one of [`SPACERS`].
    pub spaced: bool,
    /// It has an exponent, or is NaN or infinite.
    pub float: bool,
    pub beyond_int: bool,
}

impl Shape {
    #[inline]
    pub fn widen(&mut self, other: Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.grouped |= other.grouped;
        self.spaced |= other.spaced;
        self.float |= other.float;
        self.beyond_int |= other.beyond_int;
    }

    pub fn fits_decimal(self) -> bool {
        self.whole_digits + self.scale <= Decimal::DIGITS.into()
    }
}

pub struct Number<'a> {
    text: &'a str,
    mark: Mark,
    /// The digits before any exponent, without the sign. They wrap past 38 digits.
    magnitude: u128,
    pub shape: Shape,
}

impl<'a> Number<'a> {
    #[inline]
    pub fn parse(text: &'a str, mark: Mark) -> Option<Self> {
        let (decimal, group) = mark.decimal_and_group();
        let unsigned = unsigned(text);
        let mut magnitude = 0;
        let mut shape = Shape::default();
        let mut rest = unsigned;
        shape.whole_digits = take_digits(&mut rest, &mut magnitude);
        if rest.first().is_some_and(|&next| next != decimal)
            && (1..=3).contains(&shape.whole_digits)
            && unsigned[0] != b'0'
            && let Some(separator) = [group].into_iter().chain(SPACERS).find(|found| rest.starts_with(found.as_bytes()))
        {
            (shape.grouped, shape.spaced) = (separator == group, separator != group);
            while let Some(thousands) = rest.strip_prefix(separator.as_bytes()) {
                rest = thousands;
                shape.whole_digits += Some(take_digits(&mut rest, &mut magnitude)).filter(|&digits| digits == 3)?;
            }
        }
        if let Some(fraction) = rest.strip_prefix(&[decimal]) {
            rest = fraction;
            shape.scale = Some(take_digits(&mut rest, &mut magnitude)).filter(|&digits| digits > 0)?;
        }
        let has_digits = shape.whole_digits + shape.scale > 0;
        shape.float = !rest.is_empty();
        shape.beyond_int = magnitude > i64::MAX as u128 + u128::from(text.starts_with('-'));
        if unsigned.first() == Some(&b'0') {
            shape.whole_digits -= 1;
        }
        let number = Self { text, mark, magnitude, shape };
        let is_number = match rest {
            [] => has_digits,
            [b'e' | b'E', ..] if has_digits => number.to_float().is_some(),
            _ => [&b"nan"[..], b"inf", b"infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)),
        };
        is_number.then_some(number)
    }

    /// Whether this is rather a code that a number would garble, such as `007` or the telephone number `+4930123456`.
    #[inline]
    pub fn is_code(&self) -> bool {
        matches!(unsigned(self.text), [b'0', b'0'..=b'9', ..])
            || self.text.starts_with('+') && self.shape.whole_digits >= 8 && self.shape.scale == 0
    }

    /// Whether this is NaN or an infinity.
    #[inline]
    pub fn is_word(&self) -> bool {
        unsigned(self.text).first().is_some_and(u8::is_ascii_alphabetic)
    }

    #[inline]
    pub fn to_decimal(&self) -> Option<Decimal> {
        if self.shape.float {
            return self.apply_exponent();
        }
        self.mantissa()
    }

    pub fn to_int(&self) -> Option<i64> {
        self.to_decimal()?.units_at(0)?.try_into().ok()
    }

    /// `None` for digits that are too large or too small for a float.
    pub fn to_float(&self) -> Option<f64> {
        let float: f64 = if self.mark == Mark::Point && !self.shape.grouped && !self.shape.spaced {
            self.text.parse().ok()?
        } else {
            let (decimal, group) = self.mark.decimal_and_group();
            let ungrouped = self
                .text
                .replace(|character| SPACERS.iter().chain([&group]).any(|found| found.starts_with(character)), "");
            ungrouped.replace(char::from(decimal), ".").parse().ok()?
        };
        let in_range = self.is_word() || float.is_finite() && (float != 0.0 || self.magnitude == 0);
        in_range.then(|| Float::new(float).get())
    }

    #[inline]
    fn mantissa(&self) -> Option<Decimal> {
        let units = self.shape.fits_decimal().then_some(self.magnitude as i128)?;
        Some(Decimal { units: if self.text.starts_with('-') { -units } else { units }, scale: self.shape.scale as u8 })
    }

    fn apply_exponent(&self) -> Option<Decimal> {
        self.mantissa()?.shifted(self.text.split_once(['e', 'E'])?.1.parse().ok()?)
    }
}

/// The commonest kind of number: up to 18 digits with no leading zero, perhaps with a minus and a decimal mark.
pub struct Plain {
    pub units: i64,
    /// As in [`Shape`].
    pub whole_digits: usize,
    pub scale: usize,
}

impl Plain {
    pub const DIGITS: usize = 18;

    #[inline(always)]
    pub fn parse(text: &str, mark: Mark) -> Option<Self> {
        let digits = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
        let (mut magnitude, mut point, (decimal, _)) = (0i64, digits.len(), mark.decimal_and_group());
        for (index, &byte) in digits.iter().enumerate() {
            if byte.is_ascii_digit() {
                magnitude = magnitude.wrapping_mul(10).wrapping_add(i64::from(byte - b'0'));
            } else if byte == decimal && point == digits.len() {
                point = index;
            } else {
                return None;
            }
        }
        let (scale, is_zero) = (digits.len().saturating_sub(point + 1), *digits.first()? == b'0');
        if point == 0 || point + 1 == digits.len() || is_zero && point > 1 {
            return None;
        }
        let whole_digits = point - usize::from(is_zero);
        let units = if digits.len() < text.len() { magnitude.wrapping_neg() } else { magnitude };
        (whole_digits + scale <= Self::DIGITS).then_some(Self { units, whole_digits, scale })
    }
}

#[inline]
fn unsigned(text: &str) -> &[u8] {
    match text.as_bytes() {
        [b'-' | b'+', unsigned @ ..] | unsigned => unsigned,
    }
}

/// Moves the leading digits of `rest` on to the end of `magnitude`, and counts them.
#[inline]
fn take_digits(rest: &mut &[u8], magnitude: &mut u128) -> usize {
    let before = rest.len();
    while let [digit @ b'0'..=b'9', after @ ..] = *rest {
        *magnitude = magnitude.wrapping_mul(10).wrapping_add((digit - b'0').into());
        *rest = after;
    }
    before - rest.len()
}
