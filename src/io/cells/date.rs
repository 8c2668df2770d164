//! Dates and times as people write them.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, Month, NaiveDate, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use crate::value::time::{DAYS, MICROS_PER_DAY, to_days, to_micros};

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Which comes first in a date such as `03/04/2024`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

impl Order {
    pub const ALL: [Self; 2] = [Self::DayFirst, Self::MonthFirst];
}

/// A way to read a column's dates. Each also reads the spellings that leave no doubt.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Dates {
    Ordered(Order),
    Formatted(DateFormat),
}

#[derive(Clone, Copy)]
pub struct Moment {
    /// Since 1970, in UTC.
    pub micros: i64,
    pub has_time: bool,
    /// The other [`Order`] would not give this day.
    pub needs_order: bool,
    /// The year has two digits, so the century is a guess.
    pub short_year: bool,
}

impl Moment {
    #[inline(always)]
    fn on(date: NaiveDate) -> Option<Self> {
        let micros = i64::from(to_days(date)?) * MICROS_PER_DAY;
        Some(Self { micros, has_time: false, needs_order: false, short_year: false })
    }

    /// This day at the time, if any, that is the whole of `rest`.
    #[inline]
    fn at(self, mut rest: Cursor) -> Option<Self> {
        if rest.0.is_empty() {
            return Some(self);
        }
        rest.take(b"T ")?;
        let micros = self.micros + rest.time_of_day()? - rest.offset()?;
        let is_valid = rest.0.is_empty() && DAYS.contains(&(micros.div_euclid(MICROS_PER_DAY) as i32));
        is_valid.then_some(Self { micros, has_time: true, ..self })
    }
}

impl Dates {
    #[inline(always)]
    pub fn parse(&self, text: &str) -> Option<Moment> {
        match self {
            Self::Ordered(order) => parse_iso(text).or_else(|| parse(text, *order)),
            Self::Formatted(format) => format
                .parse(text)
                .or_else(|| parse(text, Order::DayFirst).filter(|moment| !moment.needs_order && !moment.short_year)),
        }
    }
}

/// A short way to what [`parse`] gives for `2024-01-31`, with any time.
#[inline(always)]
pub fn parse_iso(text: &str) -> Option<Moment> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = *text.as_bytes() else { return None };
    let digits = [y1, y2, y3, y4, m1, m2, d1, d2].map(|digit| digit.wrapping_sub(b'0'));
    let number = |digits: &[u8]| digits.iter().fold(0, |sum, &digit| sum * 10 + u32::from(digit));
    if digits.iter().any(|&digit| digit > 9) {
        return None;
    }
    let date = NaiveDate::from_ymd_opt(number(&digits[..4]) as i32, number(&digits[4..6]), number(&digits[6..]))?;
    if rest.is_empty() { Moment::on(date) } else { Moment::on(date)?.at(Cursor(rest)) }
}

/// Reads `2024-01-31`, `2024/01/31`, `31.01.2024`, `1/31/2024`, `31 Jan 2024` or `January 31, 2024`, then any time.
fn parse(text: &str, order: Order) -> Option<Moment> {
    let mut rest = Cursor(text.as_bytes());
    let (month, day, needs_order, separator);
    if let Some(year) = rest.number(4..=4) {
        let separator = rest.take(b"-/.")?;
        let month = rest.number(1..=2).or_else(|| rest.month_name())?;
        rest.take(&[separator])?;
        return Moment::on(NaiveDate::from_ymd_opt(year as i32, month, rest.number(1..=2)?)?)?.at(rest);
    } else if let Some(first) = rest.number(1..=2) {
        separator = rest.take(b"-/. ")?;
        (month, day, needs_order) = match rest.month_name() {
            Some(month) => (month, first, false),
            None if separator == b' ' => return None,
            None => match (rest.number(1..=2)?, order) {
                (second, Order::DayFirst) => (second, first, first != second),
                (second, Order::MonthFirst) => (first, second, first != second),
            },
        };
    } else {
        month = rest.month_name()?;
        separator = rest.take(b" -")?;
        (day, needs_order) = (rest.number(1..=2)?, false);
        rest.take(b",");
    }
    rest.take(&[separator])?;
    let (year, short_year) = match rest.number(4..=4) {
        Some(year) => (year, false),
        // `1.2.24` and `10-11-12` are as likely to be a version and a code.
        None if separator == b'/' || text.bytes().any(|byte| byte.is_ascii_alphabetic()) => {
            (2000 + rest.number(2..=2)?, true)
        }
        None => return None,
    };
    Moment { needs_order, short_year, ..Moment::on(NaiveDate::from_ymd_opt(year as i32, month, day)?)? }.at(rest)
}

/// The `dateFormat` option, in `strftime` notation.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DateFormat(Arc<[Item<'static>]>, Arc<str>);

impl From<DateFormat> for String {
    fn from(format: DateFormat) -> Self {
        format.1.to_string()
    }
}

impl TryFrom<String> for DateFormat {
    type Error = String;

    fn try_from(format: String) -> Result<Self, String> {
        Self::new(&format).ok_or(format)
    }
}

impl DateFormat {
    /// `None` unless the format reads back a date that it wrote.
    pub fn new(format: &str) -> Option<Self> {
        let format = Self(StrftimeItems::new(format).parse_to_owned().ok()?.into(), format.into());
        let (sample, mut written) = (DateTime::UNIX_EPOCH.with_year(2024)?, String::new());
        write!(written, "{}", sample.format_with_items(format.0.iter())).ok()?;
        format.parse(&written).map(|_| format)
    }

    fn parse(&self, text: &str) -> Option<Moment> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, self.0.iter()).ok()?;
        // `%Y` would take the `24` of `31/01/24` for the year 24.
        let date = parsed
            .to_naive_date()
            .ok()
            .filter(|date| date.year() > 999 || text.contains(&format!("{:04}", date.year())))?;
        if parsed.hour_mod_12().is_none() {
            return Moment::on(date)?.at(Cursor(rest.as_bytes()));
        }
        let time = parsed.to_naive_time().ok().filter(|time| rest.is_empty() && time.nanosecond() < 1_000_000_000)?;
        let utc = date.and_time(time) - TimeDelta::seconds(parsed.offset().unwrap_or(0).into());
        Some(Moment { micros: to_micros(utc)?, has_time: true, ..Moment::on(date)? })
    }
}

/// The text that is still to be read. Taking a single item consumes nothing if it fails.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    #[inline]
    fn word(&mut self, word: &str) -> bool {
        let rest = self.0.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        rest.map(|(_, rest)| self.0 = rest).is_some()
    }

    #[inline]
    fn number(&mut self, digits: RangeInclusive<usize>) -> Option<u32> {
        let count = self.0.iter().take(*digits.end()).take_while(|byte| byte.is_ascii_digit()).count();
        let (number, rest) = digits.contains(&count).then(|| self.0.split_at(count))?;
        self.0 = rest;
        Some(number.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')))
    }

    fn month_name(&mut self) -> Option<u32> {
        let (name, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let month: Month = str::from_utf8(name).ok()?.parse().ok()?;
        self.0 = rest;
        Some(month.number_from_month())
    }

    /// Reads `10:30`, `10:30:15.25` or `1:30 PM` as microseconds.
    fn time_of_day(&mut self) -> Option<i64> {
        let mut hour = self.number(1..=2)?;
        self.take(b":")?;
        let minute = self.number(2..=2)?;
        let (mut second, mut micros) = (0, 0);
        if self.take(b":").is_some() {
            second = self.number(2..=2)?;
            if self.take(b".,").is_some() {
                let before = self.0.len();
                micros = self.number(1..=6)? * 10u32.pow((6 + self.0.len() - before) as u32);
                while self.take(b"0").is_some() {}
            }
        }
        self.take(b" ");
        let afternoon = self.word("pm");
        if afternoon || self.word("am") {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + if afternoon { 12 } else { 0 })?;
            self.take(b" ");
        }
        let seconds = (hour < 24 && minute < 60 && second < 60).then_some((hour * 60 + minute) * 60 + second)?;
        Some(i64::from(seconds) * MICROS_PER_SECOND + i64::from(micros))
    }

    /// Reads `Z`, `UTC`, `+02`, `-0330`, `+05:30` or nothing as microseconds ahead of UTC.
    fn offset(&mut self) -> Option<i64> {
        if self.0.is_empty() || self.word("z") || self.word("utc") {
            return Some(0);
        }
        let sign = if self.take(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2..=2)?;
        self.take(b":");
        let minutes = self.number(2..=2).unwrap_or(0);
        (hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 60 + minutes) * 60 * MICROS_PER_SECOND)
    }
}
