//! Dates as days and timestamps as microseconds since 1970, in the years 1 to 9999.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Timelike};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The days from 0001-01-01 to 9999-12-31.
pub const DAYS: RangeInclusive<i32> = -719_162..=2_932_896;

#[inline]
pub fn to_days(date: NaiveDate) -> Option<i32> {
    Some(date.to_epoch_days()).filter(|days| DAYS.contains(days))
}

/// `None` outside the years above, and for a fraction finer than a microsecond.
pub fn to_micros(time: NaiveDateTime) -> Option<i64> {
    to_days(time.date())?;
    let whole = time.nanosecond().is_multiple_of(1000);
    whole.then(|| time.and_utc().timestamp_micros())
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, digit| Some(10 * number + char::from(*digit).to_digit(10)?))
}

/// Reads `2024-01-31`.
pub fn parse_date(text: &str) -> Option<i32> {
    // The usual spelling needs no general parser.
    if let &[a, b, c, d, b'-', e, f, b'-', g, h] = text.as_bytes()
        && let (Some(year), Some(month), Some(day)) = (number(&[a, b, c, d]), number(&[e, f]), number(&[g, h]))
    {
        return to_days(NaiveDate::from_ymd_opt(year as i32, month, day)?);
    }
    // Without this, `24-01-31` would be a day of the year 24.
    text.find('-').filter(|&year_digits| year_digits == 4)?;
    to_days(text.parse().ok()?)
}

/// Reads an ISO date with an optional time after `T` or a space. An offset converts it to UTC.
pub fn parse_timestamp(text: &str) -> Option<i64> {
    let Some((date, time)) = text.split_once(['T', ' ']) else {
        return Some(i64::from(parse_date(text)?) * MICROS_PER_DAY);
    };
    let day = i64::from(parse_date(date)?) * MICROS_PER_DAY;
    if let [a, b, b':', c, d, b':', e, f, ref rest @ ..] = *time.as_bytes()
        && let [Some(hour @ ..24), Some(minute @ ..60), Some(second @ ..60)] =
            [[a, b], [c, d], [e, f]].map(|it| number(&it))
        && let Some(fraction) =
            rest.strip_prefix(b".").filter(|it| (1..=6).contains(&it.len())).or(rest.is_empty().then_some(rest))
        && let Some(digits) = number(fraction)
    {
        let micros = digits * 10u32.pow(6 - fraction.len() as u32);
        return Some(day + i64::from(3600 * hour + 60 * minute + second) * 1_000_000 + i64::from(micros));
    }
    let text = format!("{date}T{time}");
    let parsed = ["%FT%T%.f", "%FT%R"].iter().find_map(|format| {
        NaiveDateTime::parse_from_str(&text, format).ok().or_else(|| {
            let zoned = DateTime::parse_from_str(&text, &format!("{format}%#z"));
            Some(zoned.ok()?.naive_utc())
        })
    });
    to_micros(parsed?)
}

pub fn format_date(days: i32) -> String {
    NaiveDate::from_epoch_days(days).map_or_else(|| format!("day {days}"), |date| date.to_string())
}

pub fn format_timestamp(micros: i64) -> String {
    DateTime::from_timestamp_micros(micros)
        .map_or_else(|| format!("microsecond {micros}"), |time| format!("{:?}", time.naive_utc()))
}
