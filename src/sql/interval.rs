//! Intervals, which are no values here: each is added to a date or timestamp where it is written.

use itertools::Itertools;
use sqlparser::ast::{self, BinaryOperator, DataType, UnaryOperator};

use super::{Translator, unsupported};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::siql::{Expr, Function, Kind, Op};
use crate::value::{Type, Value};

/// A unit, its other spellings, and for one of an interval the function that adds it and by what factor.
type Unit = (&'static str, &'static [&'static str], Option<(Function, i64)>);

const UNITS: [Unit; 16] = [
    ("millennium", &["millennia"], Some((Function::AddMonths, 12_000))),
    ("century", &["centuries"], Some((Function::AddMonths, 1200))),
    ("decade", &[], Some((Function::AddMonths, 120))),
    ("year", &["y", "yr"], Some((Function::AddMonths, 12))),
    ("quarter", &[], Some((Function::AddMonths, 3))),
    ("month", &["mon"], Some((Function::AddMonths, 1))),
    ("week", &["w", "weekofyear"], Some((Function::AddDays, 7))),
    ("day", &["d", "dayofmonth"], Some((Function::AddDays, 1))),
    ("hour", &["h", "hr"], Some((Function::AddSeconds, 3600))),
    ("minute", &["m", "min"], Some((Function::AddSeconds, 60))),
    ("second", &["s", "sec"], Some((Function::AddSeconds, 1))),
    ("millisecond", &["ms", "msec"], None),
    ("microsecond", &["us", "usec"], None),
    ("dayofweek", &["dow", "weekday"], None),
    ("dayofyear", &["doy"], None),
    ("isodow", &[], None),
];

/// The amounts, each with the function that adds it.
type Interval = Vec<(Function, Expr)>;

/// The one spelling of a unit of time.
pub fn unit(word: &str) -> String {
    let word = word.trim_matches('\'').to_lowercase();
    let spelled = |word: &str| UNITS.iter().find(|(name, others, _)| *name == word || others.contains(&word));
    spelled(&word).or_else(|| spelled(word.strip_suffix('s')?)).map_or(word.clone(), |(name, ..)| (*name).into())
}

/// The date, if the value is only that date's midnight.
pub fn day_of(value: &Expr) -> Expr {
    match value.kind() {
        Kind::Call(Op::Function(Function::ToTimestamp), day, _) if *day[0].ty() == Type::Date => day[0].clone(),
        _ => value.clone(),
    }
}

pub fn no_value(span: Span) -> Diagnostic {
    unsupported("an interval as a value", span).hint("add it to a date, or use `date_diff`")
}

pub fn is_interval(mut written: &ast::Expr) -> bool {
    loop {
        written = match written {
            ast::Expr::Interval(_) | ast::Expr::Cast { data_type: DataType::Interval { .. }, .. } => return true,
            ast::Expr::Nested(inner) | ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => inner,
            ast::Expr::BinaryOp { op: BinaryOperator::Multiply, right, .. } if is_interval(right) => return true,
            ast::Expr::BinaryOp { left, op: BinaryOperator::Multiply, .. } => left,
            ast::Expr::BinaryOp { left, op: BinaryOperator::Plus | BinaryOperator::Minus, right }
                if is_interval(right) =>
            {
                left
            }
            _ => return false,
        }
    }
}

impl<'a> Translator<'a> {
    /// `start` plus or minus an interval or a number.
    pub(super) fn moved(&mut self, start: Expr, by: &'a ast::Expr, is_back: bool, span: Span) -> Result<Expr> {
        if !is_interval(by) {
            let by = self.expr(by)?;
            return self.library(if is_back { "-" } else { "+" }, vec![start, by], span);
        }
        let amounts = self
            .interval(by)
            .and_then(|amounts| self.scaled(amounts, &Expr::int(if is_back { -1 } else { 1 }), span))?;
        let mut moved = day_of(&self.fitted(start, "time", span)?);
        for function in [Function::AddMonths, Function::AddDays, Function::AddSeconds] {
            let own = amounts.iter().filter(|(adds, _)| *adds == function).map(|(_, amount)| Ok(amount.clone()));
            if let Some(amount) = own.reduce(|a, b| Op::Add.call(vec![a?, b?], span)) {
                moved = self.op(Op::Function(function), [moved, amount?], span)?;
            }
        }
        self.library("_timestamp", vec![moved], span)
    }

    fn scaled(&mut self, amounts: Interval, factor: &Expr, span: Span) -> Result<Interval> {
        amounts
            .into_iter()
            .map(|(adds, amount)| Ok((adds, self.op(Op::Multiply, [amount, factor.clone()], span)?)))
            .collect()
    }

    fn interval(&mut self, written: &'a ast::Expr) -> Result<Interval> {
        let span = self.span(written);
        self.deeper(span, |this| match written {
            ast::Expr::Interval(ast::Interval {
                value,
                leading_field,
                leading_precision: _,
                last_field: None,
                fractional_seconds_precision: None,
            }) => {
                let value = this.expr(value)?;
                this.amounts(value, leading_field.as_ref().map(ToString::to_string), span)
            }
            ast::Expr::Cast {
                expr,
                data_type: DataType::Interval { fields: None, precision: None },
                format: None,
                ..
            } => this.expr(expr).and_then(|value| this.amounts(value, None, span)),
            ast::Expr::Nested(inner) => this.interval(inner),
            ast::Expr::UnaryOp { expr, .. } => this.interval(expr).and_then(|it| this.scaled(it, &Expr::int(-1), span)),
            ast::Expr::BinaryOp { left, op: BinaryOperator::Multiply, right } => {
                let (interval, factor) = if is_interval(right) { (right, left) } else { (left, right) };
                let (interval, factor) = (this.interval(interval)?, this.expr(factor)?);
                this.scaled(interval, &factor, span)
            }
            ast::Expr::BinaryOp { left, op, right } => {
                let (left, right) = (this.interval(left)?, this.interval(right)?);
                Ok([left, this.scaled(right, &Expr::int(if *op == BinaryOperator::Minus { -1 } else { 1 }), span)?]
                    .concat())
            }
            _ => Err(unsupported("this kind of interval", span)),
        })
    }

    /// `interval 3 day`, or `interval '1 year 2 months 03:00:00'`.
    fn amounts(&mut self, value: Expr, field: Option<String>, span: Span) -> Result<Interval> {
        let refusal = || {
            unsupported("this interval", span).hint("write whole numbers of units from years to seconds, as in `interval '1 year 2 days'` or `interval (n) day`")
        };
        let parts = match (value.as_constant(), field) {
            (_, Some(field)) => vec![(self.library("_count", vec![value], span).map_err(|_| refusal())?, field)],
            (Some(Value::Text(text)), None) => spelled_amounts(text).ok_or_else(refusal)?,
            // `(n || ' days')::interval`
            _ if let Kind::Call(Op::Concat, parts, _) = value.kind()
                && let [count, word] = &parts[..]
                && let (Kind::Call(Op::Function(Function::ToString), count, _), Some(Value::Text(word))) =
                    (count.kind(), word.as_constant())
                && *count[0].ty() == Type::Int =>
            {
                vec![(count[0].clone(), word.trim().to_owned())]
            }
            _ => return Err(refusal()),
        };
        let amounts = parts.into_iter().map(|(amount, word)| {
            let (adds, factor) =
                UNITS.iter().find(|(name, ..)| *name == unit(&word)).and_then(|it| it.2).ok_or_else(refusal)?;
            Ok((adds, self.op(Op::Multiply, [amount, Expr::int(factor)], span)?))
        });
        amounts.collect()
    }

    /// `extract(part from value)`.
    pub(super) fn part_of(&mut self, part: &str, value: &'a ast::Expr, span: Span) -> Result<Expr> {
        let name = unit(part);
        if matches!(&*name, "epoch" | "day")
            && let Some(apart) = self.apart(&name, value, span)?
        {
            return Ok(apart);
        }
        if UNITS.iter().any(|(unit, ..)| *unit == name) || matches!(&*name, "epoch" | "isoyear" | "yearweek") {
            return self.expr(value).and_then(|value| self.library(&name, vec![value], span));
        }
        Err(unsupported(format_args!("the part `{name}` of a date"), span))
    }

    /// A part of the value, if that is the difference of two timestamps.
    fn apart(&mut self, part: &str, mut value: &'a ast::Expr, span: Span) -> Result<Option<Expr>> {
        while let ast::Expr::Nested(inner) = value {
            value = inner;
        }
        if let ast::Expr::BinaryOp { left, op: BinaryOperator::Minus, right } = value
            && !is_interval(right)
            && let sides = vec![self.expr(left)?, self.expr(right)?]
            && sides.iter().any(|side| *side.ty() == Type::Timestamp)
        {
            return self.library("_apart", [vec![Expr::constant(Value::text(part))], sides].concat(), span).map(Some);
        }
        Ok(None)
    }

    /// The length of an interval or of a difference of timestamps, for a comparison, in which a month has 30 days.
    pub(super) fn seconds(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        let span = self.span(written);
        if !is_interval(written) {
            return self.apart("epoch", written, span)?.ok_or_else(|| no_value(span));
        }
        self.interval(written)?.into_iter().try_fold(Expr::int(0), |sum, (adds, amount)| {
            let factor = match adds {
                Function::AddMonths => 30 * 86_400,
                Function::AddDays => 86_400,
                _ => 1,
            };
            let seconds = self.op(Op::Multiply, [amount, Expr::int(factor)], span)?;
            self.op(Op::Add, [sum, seconds], span)
        })
    }
}

fn spelled_amounts(text: &str) -> Option<Vec<(Expr, String)>> {
    let (mut words, mut amounts) = (text.split_whitespace(), Vec::new());
    while let Some(word) = words.next() {
        if word.contains(':') {
            let (sign, clock) = word.strip_prefix('-').map_or((1, word), |clock| (-1, clock));
            let parts: Vec<u32> =
                clock.split(':').map(str::parse).try_collect().ok().filter(|parts: &Vec<_>| parts.len() <= 3)?;
            amounts.extend(
                parts
                    .into_iter()
                    .zip(["hour", "minute", "second"])
                    .map(|(count, unit)| (Expr::int(sign * i64::from(count)), unit.into())),
            );
            continue;
        }
        let (digits, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
        amounts.push((Expr::int(digits.parse().ok()?), if unit.is_empty() { words.next()? } else { unit }.into()));
    }
    Some(amounts).filter(|amounts| !amounts.is_empty())
}
