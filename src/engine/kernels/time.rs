//! Functions on dates and timestamps.

use chrono::{Datelike, Months, NaiveDate, TimeDelta};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{
    DataType, Date32Type as Date, Int64Type as Int, TimestampMicrosecondType as Timestamp,
};

use super::{Call, Cause};
use crate::engine::vector::Vector;
use crate::siql::Function;
use crate::value::time::{MICROS_PER_DAY, to_days};

const OUT_OF_RANGE: Cause =
    Cause { title: "overflow: the date is outside the years 1 to 9999", hint: "wrap it in `try` to get null instead" };
const UNLIKE_FORMAT: Cause = Cause {
    title: "this text is not a date in that format",
    hint: "a format looks like \"%d/%m/%Y\"; wrap the call in `try` to get null instead",
};

/// Reads a row's day, and its microseconds into that day.
fn moments(times: &Vector) -> Box<dyn Fn(usize) -> Option<(Result<NaiveDate, Cause>, i64)> + '_> {
    let day = |days: i64| NaiveDate::from_epoch_days(days as i32).ok_or(OUT_OF_RANGE);
    if *times.ty() == DataType::Date32 {
        let days = times.values::<Date>();
        Box::new(move |row| Some((day(days(row)?.into()), 0)))
    } else {
        let micros = times.values::<Timestamp>();
        Box::new(move |row| {
            micros(row).map(|micros| (day(micros.div_euclid(MICROS_PER_DAY)), micros.rem_euclid(MICROS_PER_DAY)))
        })
    }
}

pub fn function(call: &mut Call, function: Function) -> ArrayRef {
    let operands = call.operands;
    match function {
        Function::Year => part(call, |day| day.year().into()),
        Function::Month => part(call, |day| day.month().into()),
        Function::Day => part(call, |day| day.day().into()),
        Function::AddDays => shift(call, |day, days| day.checked_add_signed(TimeDelta::try_days(days)?)),
        Function::AddMonths => shift(call, |day, months| {
            let distance = Months::new(months.unsigned_abs().try_into().ok()?);
            if months < 0 { day.checked_sub_months(distance) } else { day.checked_add_months(distance) }
        }),
        Function::ParseDate => {
            let (format, text) = (operands[0].texts(), operands[1].texts());
            call.each::<Date>(|row| {
                Some(NaiveDate::parse_from_str(text(row)?, format(row)?).ok().and_then(to_days).ok_or(UNLIKE_FORMAT))
            })
        }
        _ => unreachable!("not a function on dates"),
    }
}

fn part(call: &mut Call, part: impl Fn(NaiveDate) -> i64) -> ArrayRef {
    let moment = moments(&call.operands[0]);
    call.each::<Int>(|row| Some(moment(row)?.0.map(&part)))
}

/// Moves the day and keeps the time of day.
fn shift(call: &mut Call, shift: impl Fn(NaiveDate, i64) -> Option<NaiveDate>) -> ArrayRef {
    let (moment, amount) = (moments(&call.operands[0]), call.operands[1].values::<Int>());
    let shifted = |row| {
        let ((day, micros), amount) = (moment(row)?, amount(row)?);
        Some(day.and_then(|day| Ok((shift(day, amount).and_then(to_days).ok_or(OUT_OF_RANGE)?, micros))))
    };
    if *call.ty == DataType::Date32 {
        call.each::<Date>(|row| Some(shifted(row)?.map(|(days, _)| days)))
    } else {
        call.each::<Timestamp>(|row| {
            Some(shifted(row)?.map(|(days, micros)| i64::from(days) * MICROS_PER_DAY + micros))
        })
    }
}
