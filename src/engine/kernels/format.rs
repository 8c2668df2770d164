//! Reads and writes dates and timestamps in a `%` format.

use std::rc::Rc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::{Date32Type as Date, TimestampMicrosecondType as Timestamp};
use chrono::format::{Item, Numeric, Parsed, parse};
use chrono::{Datelike, NaiveDateTime, NaiveTime, TimeDelta};

use super::time::moments;
use super::{Call, Cause, prepared};
use crate::engine::vector::Vector;
use crate::siql::Function;
use crate::value::time::{to_days, to_micros};

const HINT: &str = "a format looks like \"%d/%m/%Y\"; wrap the call in `try` to get null instead";
const NOT_A_FORMAT: Cause = Cause { title: "this date format cannot be used", hint: HINT };
const UNLIKE_FORMAT: Cause = Cause { title: "this text is not a date in that format", hint: HINT };

type Format<'a> = Result<Rc<[Item<'a>]>, Cause>;

fn formats<'a>(formats: &'a Vector, function: Function) -> impl Fn(usize) -> Option<Format<'a>> {
    prepared(formats, move |format| function.date_format(format).map(Rc::from).map_err(|_| NOT_A_FORMAT))
}

pub fn write(call: &mut Call) -> ArrayRef {
    let operands = call.operands;
    let (moment, format) = (moments(&operands[0]), formats(&operands[1], Function::FormatDate));
    call.each_as::<StringViewArray, _>(|row| {
        let ((day, micros), format) = (moment(row)?, format(row)?);
        Some(day.and_then(|day| {
            let time = day.and_time(NaiveTime::MIN + TimeDelta::microseconds(micros)).and_utc();
            let mut text = String::new();
            time.format_with_items(format?.iter()).write_to(&mut text).map_err(|_| NOT_A_FORMAT)?;
            Ok(text)
        }))
    })
}

pub fn read(call: &mut Call, function: Function) -> ArrayRef {
    let operands = call.operands;
    let (format, text) = (formats(&operands[0], function), operands[1].texts());
    let written = |row| {
        let text = text(row)?;
        Some(format(row)?.and_then(|format| written_time(text.trim(), &format).ok_or(UNLIKE_FORMAT)))
    };
    if function == Function::ParseDate {
        call.each::<Date>(|row| Some(written(row)?.and_then(|(time, _)| to_days(time.date()).ok_or(UNLIKE_FORMAT))))
    } else {
        let utc = |(time, offset): (NaiveDateTime, _)| to_micros(time.checked_sub_signed(offset)?);
        call.each::<Timestamp>(|row| Some(written(row)?.and_then(|written| utc(written).ok_or(UNLIKE_FORMAT))))
    }
}

/// The time that the text shows, and its offset from UTC.
fn written_time(text: &str, format: &[Item]) -> Option<(NaiveDateTime, TimeDelta)> {
    let mut fields = Parsed::new();
    parse(&mut fields, text, format.iter()).ok()?;
    if fields.timestamp().is_none() {
        fill_with_earliest(&mut fields);
    }
    let offset = fields.offset().unwrap_or(0);
    let time = fields.to_naive_datetime_with_offset(offset).ok()?;
    // Without this, `%Y` would read `31/01/24` as a day of the year 24.
    let shortened = time.year() < 1000
        && format.iter().any(|item| matches!(item, Item::Numeric(Numeric::Year, _)))
        && !text.contains(&format!("{:04}", time.year()));
    (!shortened).then_some((time, TimeDelta::seconds(offset.into())))
}

/// Gives the fields that a format leaves out their first values. One that is set refuses another value.
fn fill_with_earliest(fields: &mut Parsed) {
    if fields.to_naive_date().is_err() {
        _ = (fields.set_month(1), fields.set_day(1));
    }
    if fields.hour_mod_12().is_none() {
        _ = fields.set_hour(0);
    }
    _ = fields.set_minute(0);
}
