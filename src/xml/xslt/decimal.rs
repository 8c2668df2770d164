//! `format-number()` and `xsl:decimal-format`.

use std::fmt::Write;

use crate::xml::error::{Result, fail};
use crate::xml::tree::Node;

#[derive(PartialEq)]
pub struct Symbols {
    point: char,
    comma: char,
    minus: char,
    percent: char,
    per_mille: char,
    zero: char,
    digit: char,
    separator: char,
    infinity: String,
    nan: String,
}

/// One half of a pattern.
#[derive(Default)]
struct Picture {
    prefix: String,
    suffix: String,
    least_whole: usize,
    group: usize,
    least_fraction: usize,
    most_fraction: usize,
    has_whole: bool,
    has_point: bool,
    /// The power of ten that a percent or per-mille sign stands for.
    shift: i32,
}

impl Default for Symbols {
    fn default() -> Self {
        let [point, comma, minus, percent, per_mille, zero, digit, separator] =
            ['.', ',', '-', '%', '‰', '0', '#', ';'];
        Self {
            point,
            comma,
            minus,
            percent,
            per_mille,
            zero,
            digit,
            separator,
            infinity: "Infinity".into(),
            nan: "NaN".into(),
        }
    }
}

/// ASCII digits with a comma before each group of this size from the right.
pub fn grouped(digits: &str, size: usize) -> String {
    let mut text = String::with_capacity(2 * digits.len());
    for (index, digit) in digits.chars().enumerate() {
        text.extend(
            (index > 0 && size > 0 && (digits.len() - index).is_multiple_of(size))
                .then_some(',')
                .into_iter()
                .chain([digit]),
        );
    }
    text
}

/// The same in another family of digits, and with another comma.
pub fn in_digits(text: &str, zero: char, comma: &str) -> String {
    let mut other = String::with_capacity(text.len());
    for character in text.chars() {
        match character.to_digit(10) {
            Some(digit) => other.extend(char::from_u32(zero as u32 + digit)),
            None => other.push_str(comma),
        }
    }
    other
}

impl Symbols {
    pub fn of(element: Node) -> Result<Self> {
        let mut symbols = Self::default();
        let Self { point, comma, minus, percent, per_mille, zero, digit, separator, infinity, nan } = &mut symbols;
        let names =
            "decimal-separator grouping-separator minus-sign percent per-mille zero-digit digit pattern-separator";
        for (symbol, name) in
            [point, comma, minus, percent, per_mille, zero, digit, separator].into_iter().zip(names.split(' '))
        {
            if let Some(given) = element.optional(name) {
                *symbol = given.text().parse().map_err(|_| given.error(format!("`{name}` is one character")))?;
            }
        }
        for (text, name) in [(infinity, "infinity"), (nan, "NaN")] {
            element.optional(name).into_iter().for_each(|given| *text = given.text().into());
        }
        Ok(symbols)
    }

    /// Reads up to the separator or the end.
    fn picture(&self, pattern: &mut std::str::Chars) -> Option<Picture> {
        let (mut picture, mut is_quoted, mut has_number, mut group) = (Picture::default(), false, false, None);
        while let Some(character) = pattern.next() {
            let is_numeric = !is_quoted && [self.zero, self.digit, self.comma, self.point].contains(&character);
            if is_numeric && picture.suffix.is_empty() {
                let is_zero = character == self.zero;
                has_number = true;
                picture.has_whole |= !picture.has_point && character != self.point;
                match picture.has_point {
                    false if character == self.point => picture.has_point = true,
                    false if character == self.comma => group = Some(0),
                    false if !is_zero && picture.least_whole > 0 => return None,
                    false => {
                        (picture.least_whole, group) =
                            (picture.least_whole + usize::from(is_zero), group.map(|size| size + 1))
                    }
                    true if character == self.comma => {}
                    true if character == self.point || (is_zero && picture.most_fraction > picture.least_fraction) => {
                        return None;
                    }
                    true => {
                        (picture.least_fraction, picture.most_fraction) =
                            (picture.least_fraction + usize::from(is_zero), picture.most_fraction + 1)
                    }
                }
                continue;
            }
            match character {
                '\'' if pattern.as_str().starts_with('\'') => drop(pattern.next()),
                '\'' => {
                    is_quoted = !is_quoted;
                    continue;
                }
                _ if is_quoted => {}
                _ if character == self.separator => break,
                _ if character == self.percent => picture.shift = 2,
                _ if character == self.per_mille => picture.shift = 3,
                _ => {}
            }
            if has_number { &mut picture.suffix } else { &mut picture.prefix }.push(character);
        }
        // Java reads `.#` as `.0`.
        if !picture.has_whole && picture.most_fraction > 0 {
            picture.least_fraction = picture.least_fraction.max(1);
        }
        Some(Picture { group: group.unwrap_or(0), ..picture })
    }

    pub fn format(&self, number: f64, pattern: &str) -> Result<String> {
        let mut rest = pattern.chars();
        let (Some(picture), has_negative, Some(negative)) =
            (self.picture(&mut rest), !rest.as_str().is_empty(), self.picture(&mut rest))
        else {
            fail!("`{pattern:.60}` is not a pattern for `format-number()`, as `#,##0.00` is");
        };
        if number.is_nan() {
            return Ok(self.nan.clone());
        }
        let is_told_apart = has_negative && (&negative.prefix, &negative.suffix) != (&picture.prefix, &picture.suffix);
        let affixes = if number < 0.0 && is_told_apart { &negative } else { &picture };
        let mut text = String::from_iter((number < 0.0 && !is_told_apart).then_some(self.minus)) + &affixes.prefix;
        let size = number.abs() * 10f64.powi(affixes.shift);
        if size.is_infinite() {
            return Ok(text + &self.infinity + &affixes.suffix);
        }
        // A half goes up, as in libxslt, wherever the number has the digits to tell.
        let (places, mut digits) = (picture.most_fraction.min(400), String::with_capacity(24));
        match (size * 10f64.powi(places as i32) + 0.5).floor() {
            units if units < 4e15 => write!(digits, "{:0>1$}", units as u64, places),
            _ => {
                let plain = size.to_string();
                let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
                write!(digits, "{whole}{fraction:0<places$.places$}")
            }
        }
        .expect("a string takes any text");
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let fraction = &fraction[..fraction.trim_end_matches('0').len().max(picture.least_fraction.min(places))];
        let (whole, least) =
            (whole.trim_start_matches('0'), picture.least_whole.max(usize::from(picture.least_fraction == 0)));
        let whole = "0".repeat(least.saturating_sub(whole.len())) + whole;
        text += &in_digits(&grouped(&whole, picture.group), self.zero, self.comma.encode_utf8(&mut [0; 4]));
        if !fraction.is_empty() || (picture.has_point && places == 0) {
            text.push(self.point);
        }
        Ok(text + &in_digits(fraction, self.zero, "") + &affixes.suffix)
    }
}
