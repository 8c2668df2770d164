//! What a cell holds, as the text that spells it exactly.

use std::fmt::Write;

use calamine::{DataRef, ExcelDateTime};
use chrono::{Datelike, NaiveTime};

use crate::value::time::to_days;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    /// A number with no more digits than a person can type into a cell.
    Exact,
    /// Any other number, such as a third.
    Float,
    /// A date, a timestamp or a bool.
    Typed,
    /// An error value, such as `#DIV/0!`.
    Error,
    /// A number that is formatted as a date and is none.
    NoDate,
    /// A formula whose value was not saved.
    Uncomputed,
}

/// Adds the value's spelling to `out`.
pub fn spell(value: &DataRef, out: &mut String) -> Kind {
    match value {
        DataRef::Empty => Kind::Text,
        DataRef::String(text) => put(out, text, Kind::Text),
        DataRef::SharedString(text) => put(out, text, Kind::Text),
        DataRef::Int(int) => put(out, int, Kind::Exact),
        DataRef::Float(number) => spell_number(*number, out),
        DataRef::Bool(bool) => put(out, bool, Kind::Typed),
        DataRef::DateTime(time) => spell_time(time, out),
        DataRef::DateTimeIso(text) => put(out, text.trim_end_matches("T00:00:00"), Kind::Typed),
        DataRef::DurationIso(text) if text.contains('H') && text.contains('M') && text.contains("PT") => {
            put(out, text.replace(['P', 'T', 'S'], "").replace(['H', 'M'], ":"), Kind::Text)
        }
        DataRef::DurationIso(text) => put(out, text, Kind::Text),
        DataRef::Error(error) => put(out, error, Kind::Error),
    }
}

fn put(out: &mut String, text: impl std::fmt::Display, kind: Kind) -> Kind {
    write!(out, "{text}").expect("a string takes any text");
    kind
}

fn spell_number(number: f64, out: &mut String) -> Kind {
    const DIGITS: usize = f64::DIGITS as usize;
    if number.fract() == 0.0 && number.abs() <= (1u64 << f64::MANTISSA_DIGITS) as f64 {
        out.push_str(itoa::Buffer::new().format(number as i64));
        return Kind::Exact;
    } else if !(1e-15..1e19).contains(&number.abs()) {
        return put(out, format_args!("{number:e}"), Kind::Float);
    }
    let start = out.len();
    put(out, number, Kind::Float);
    let digits = out[start..].trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    if digits <= DIGITS { Kind::Exact } else { Kind::Float }
}

/// A number of days. With no whole day it is a time of day, which is text, as a span of time is.
fn spell_time(time: &ExcelDateTime, out: &mut String) -> Kind {
    const MOST_DAYS: f64 = 3e6;
    let days = time.as_f64();
    if days.abs() < MOST_DAYS && (time.is_duration() || (0.0..1.0).contains(&days)) {
        let (sign, millis) = (if days < 0.0 { "-" } else { "" }, (days.abs() * 86_400_000.0).round() as u64);
        let (hours, minutes, seconds) = (millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60);
        let fraction = if millis % 1000 == 0 { String::new() } else { format!(".{:03}", millis % 1000) };
        return put(out, format_args!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}"), Kind::Text);
    }
    // Excel counts a 29 February 1900 as day 60.
    let moment = (days.abs() < MOST_DAYS).then(|| time.as_datetime()).flatten();
    match moment.filter(|it| to_days(it.date()).is_some() && (it.year() > 1900 || days >= 0.0 && days.floor() != 60.0))
    {
        Some(moment) if moment.time() == NaiveTime::MIN => put(out, moment.date(), Kind::Typed),
        Some(moment) => put(out, format_args!("{moment:?}"), Kind::Typed),
        None => put(out, days, Kind::NoDate),
    }
}

/// A column's name in the spreadsheet: `A` for 0, `AA` for 26.
pub fn letters(column: u32) -> String {
    let earlier = if column < 26 { String::new() } else { letters(column / 26 - 1) };
    format!("{earlier}{}", char::from(b'A' + (column % 26) as u8))
}
