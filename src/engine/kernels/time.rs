//! Functions on dates and timestamps.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Date32Type as Date, Int64Type as Int, TimestampMicrosecondType as Timestamp};
use chrono::{Datelike, Months, NaiveDate, TimeDelta};

use super::{Call, Cause, TRY};
use crate::engine::vector::Vector;
use crate::siql::Function;
use crate::value::time::{DAYS, MICROS_PER_DAY, to_days};

const OUT_OF_RANGE: Cause = Cause { title: "overflow: the date is outside the years 1 to 9999", hint: TRY };
const NO_SUCH_DAY: Cause = Cause { title: "no date has this year, month and day", hint: TRY };

const MICROS_PER_SECOND: i64 = 1_000_000;

/// A day, and the microseconds into it.
type Moment = (Result<NaiveDate, Cause>, i64);

/// Reads a row's date or timestamp.
pub fn moments(times: &Vector) -> Box<dyn Fn(usize) -> Option<Moment> + '_> {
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
        Function::Weekday => part(call, |day| day.weekday().number_from_monday().into()),
        Function::Week => part(call, |day| day.iso_week().week().into()),
        Function::DayOfYear => part(call, |day| day.ordinal().into()),
        Function::Hour => clock(call, |seconds| seconds / 3600),
        Function::Minute => clock(call, |seconds| seconds / 60 % 60),
        Function::SecondOf => clock(call, |seconds| seconds % 60),
        Function::DaysBetween => {
            let (from, to) = (moments(&operands[0]), moments(&operands[1]));
            call.each::<Int>(|row| {
                let ((from, _), (to, _)) = (from(row)?, to(row)?);
                Some(from.and_then(|from| Ok((to? - from).num_days())))
            })
        }
        Function::SecondsBetween => call
            .pairwise::<Timestamp, Int>(|from, to| Ok(to.checked_sub(from).ok_or(OUT_OF_RANGE)? / MICROS_PER_SECOND)),
        Function::AddSeconds => {
            let (micros, seconds) = (operands[0].values::<Timestamp>(), operands[1].values::<Int>());
            call.each::<Timestamp>(|row| Some(add_seconds(micros(row)?, seconds(row)?).ok_or(OUT_OF_RANGE)))
        }
        Function::AddDays => shift(call, |day, days| day.checked_add_signed(TimeDelta::try_days(days)?)),
        Function::AddMonths => shift(call, |day, months| {
            let distance = Months::new(months.unsigned_abs().try_into().ok()?);
            if months < 0 { day.checked_sub_months(distance) } else { day.checked_add_months(distance) }
        }),
        Function::MakeDate => {
            let [year, month, day] = [0, 1, 2].map(|index| operands[index].values::<Int>());
            call.each::<Date>(|row| Some(make_date(year(row)?, month(row)?, day(row)?).ok_or(NO_SUCH_DAY)))
        }
        _ => unreachable!("not a function on dates"),
    }
}

fn part(call: &mut Call, part: impl Fn(NaiveDate) -> i64) -> ArrayRef {
    let moment = moments(&call.operands[0]);
    call.each::<Int>(|row| Some(moment(row)?.0.map(&part)))
}

/// A part of the time of day, from the seconds since midnight.
fn clock(call: &mut Call, part: impl Fn(i64) -> i64) -> ArrayRef {
    let moment = moments(&call.operands[0]);
    call.each::<Int>(|row| Some(Ok(part(moment(row)?.1 / MICROS_PER_SECOND))))
}

fn make_date(year: i64, month: i64, day: i64) -> Option<i32> {
    to_days(NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)?)
}

fn add_seconds(micros: i64, seconds: i64) -> Option<i64> {
    let moved = micros.checked_add(seconds.checked_mul(MICROS_PER_SECOND)?)?;
    DAYS.contains(&(moved.div_euclid(MICROS_PER_DAY) as i32)).then_some(moved)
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
