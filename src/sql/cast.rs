//! Conversions: those that SQL makes by itself, and `cast`.

use itertools::Itertools;
use sqlparser::ast::{self, CastKind, DataType, ExactNumberInfo};

use super::interval::{day_of, unit};
use super::{Translator, mistake, unsupported};
use crate::diagnostic::{Result, Span};
use crate::siql::{CONVERTED_SCALE, Comparison, Expr, Function, Op, common_type};
use crate::value::{Decimal, Type, Value};

/// How well a value fits a parameter of the library.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    Converted,
    None,
}

fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::Text | Type::Xml { .. })
}

fn is_time(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp)
}

/// The number that a literal spells.
pub fn number(digits: &str) -> Option<Value> {
    let float = || digits.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::float);
    digits.parse().ok().map(Value::Int).or_else(|| Decimal::parse(digits).map(Value::Decimal)).or_else(float)
}

fn spelled_number(value: &Expr) -> Option<Value> {
    if let Some(Value::Text(text)) = value.as_constant() { number(text.trim()) } else { None }
}

/// Whether it is a text that may end in an offset from UTC.
fn may_have_offset(value: &Expr) -> bool {
    match value.as_constant() {
        Some(Value::Text(text)) => text.split_once(':').is_some_and(|(_, clock)| clock.contains(['+', '-'])),
        _ => is_text(value.ty()),
    }
}

impl Fit {
    pub fn of(value: &Expr, kind: &str) -> Self {
        let (ty, constant) = (value.ty(), value.as_constant());
        let (is_exact, converts) = match kind {
            _ if let Some(word) = kind.strip_prefix('\'') => {
                let is_word =
                    matches!(constant, Some(Value::Text(text)) if word.strip_suffix('\'') == Some(&unit(text)));
                return if is_word { Self::Exact } else { Self::None };
            }
            "positive" => return if matches!(constant, Some(Value::Int(1..))) { Self::Exact } else { Self::None },
            "text" => (is_text(ty), is_time(ty)),
            "int" => {
                (*ty == Type::Int, *ty == Type::Decimal(0) || matches!(spelled_number(value), Some(Value::Int(_))))
            }
            "number" => (ty.is_number(), *ty == Type::Bool || spelled_number(value).is_some()),
            "time" => (is_time(ty), is_text(ty)),
            "timestamp" => (is_time(ty), false),
            "float" => (*ty == Type::Float, false),
            "bool" => (*ty == Type::Bool, false),
            "date" => (*ty == Type::Date, false),
            "list" => (matches!(ty, Type::Bag { .. }), false),
            _ => (true, false),
        };
        match () {
            _ if is_exact || *ty == Type::Null => Self::Exact,
            _ if converts => Self::Converted,
            _ => Self::None,
        }
    }
}

impl<'a> Translator<'a> {
    /// The value as a parameter of this kind has it.
    pub(super) fn fitted(&mut self, value: Expr, kind: &str, span: Span) -> Result<Expr> {
        match (Fit::of(&value, kind), kind) {
            (Fit::Converted, "text") => self.library("_text", vec![value], span),
            (Fit::Converted, "time") => self.library("_timestamp", vec![value], span),
            (Fit::Converted, _) => spelled_number(&value)
                .map_or_else(|| self.library("_int", vec![value], span), |it| Ok(Expr::constant(it))),
            _ => Ok(value),
        }
    }

    /// Converts the text literals and bools among values that are to have one type, and with `any_text` other texts too.
    pub(super) fn mix(&mut self, values: Vec<Expr>, any_text: bool, span: Span) -> Result<Vec<Expr>> {
        let types = || values.iter().map(Expr::ty).filter(|ty| !is_text(ty) && **ty != Type::Null);
        let Some(wanted) = types().find(|ty| **ty != Type::Bool).or(types().next()).cloned() else { return Ok(values) };
        let convert = |value: Expr| {
            let is_converted = is_text(value.ty()) && (any_text || value.as_constant().is_some());
            match &wanted {
                Type::Int | Type::Decimal(_) | Type::Float if Fit::of(&value, "number") == Fit::Converted => {
                    self.fitted(value, "number", span)
                }
                Type::Int | Type::Decimal(_) if is_converted && value.as_constant().is_none() => {
                    self.op(Op::Function(Function::ToDecimal), [value], span)
                }
                Type::Float if is_converted && value.as_constant().is_none() => {
                    self.library("_float", vec![value], span)
                }
                Type::Date if is_converted => self.library("_date", vec![value], span),
                Type::Timestamp if is_converted => self.library("_timestamp", vec![value], span),
                Type::Bool if is_converted => self.library("_bool", vec![value], span),
                _ => Ok(value),
            }
        };
        values.into_iter().map(convert).collect()
    }

    /// The rows with one type in each column, which is text where no other holds them all.
    pub(super) fn in_columns(&mut self, mut rows: Vec<Vec<Expr>>, span: Span) -> Result<Vec<Vec<Expr>>> {
        for column in 0..rows[0].len() {
            let mut values = rows.iter().map(|row| row[column].clone()).collect_vec();
            let mixed = self.mix(values.clone(), false, span)?;
            if values.iter().any(|value| is_text(value.ty())) && common_type(&Type::Null, &mixed, span).is_err() {
                values = values.into_iter().map(|value| self.library("_text", vec![value], span)).try_collect()?;
            } else {
                values = mixed;
            }
            let ty = common_type(&Type::Null, &values, span)?;
            rows.iter_mut().zip(values).for_each(|(row, value)| row[column] = value.cast(&ty, span));
        }
        Ok(rows)
    }

    pub(super) fn compare(&mut self, comparison: Comparison, left: Expr, right: Expr, span: Span) -> Result<Expr> {
        // A date column stays one, so that its file or database can narrow the scan.
        let days = [&left, &right].map(day_of);
        let sides = if days.iter().all(|day| *day.ty() == Type::Date) { days.into() } else { vec![left, right] };
        let sides = self.mix(sides, true, span)?;
        self.op(Op::Compare(comparison), sides, span).map_err(|error| error.hint("`cast` one side to the other's type"))
    }

    pub(super) fn cast(&mut self, kind: &CastKind, value: Expr, ty: &DataType, span: Span) -> Result<Expr> {
        let (value, spelled) = (self.reused(value, span), ty.to_string().to_lowercase());
        let digits = match ty {
            DataType::Decimal(digits) | DataType::Numeric(digits) | DataType::Dec(digits) => match *digits {
                ExactNumberInfo::None => Some((18, 3)),
                ExactNumberInfo::Precision(all) => Some((all, 0)),
                ExactNumberInfo::PrecisionAndScale(all, scale) => Some((all, scale)),
            },
            _ => None,
        };
        let bound = |bits: u32| Some((-(1 << (bits - 1)), (1i128 << (bits - 1)) - 1));
        let (function, range) = match spelled.split(['(', ' ']).next().unwrap_or_default() {
            _ if spelled.contains('[') || spelled.contains("unsigned") => ("", None),
            "tinyint" | "int1" => ("_int", bound(8)),
            "smallint" | "int2" | "int16" => ("_int", bound(16)),
            "int" | "integer" | "int4" | "int32" => ("_int", bound(32)),
            "bigint" | "int8" | "int64" | "long" | "signed" => ("_int", None),
            "hugeint" | "int128" => ("_huge", None),
            "double" | "float" | "float4" | "float8" | "float64" | "real" => ("_float", None),
            "varchar" | "char" | "character" | "text" | "string" | "nvarchar" | "bpchar" => ("_text", None),
            "bool" | "boolean" => ("_bool", None),
            "date" => ("_date", None),
            "timestamp" | "timestamptz" | "datetime" | "timestamp_ntz"
                if !spelled.contains('(') || spelled.contains("(6)") =>
            {
                ("_timestamp", None)
            }
            _ => ("", None),
        };
        let has_zone = spelled.contains("tz") && !spelled.contains("ntz") || spelled.contains("with time zone");
        let is_local = matches!(function, "_date" | "_timestamp") && !has_zone && may_have_offset(&value);
        let value = if is_local { self.library("_without_offset", vec![value], span)? } else { value };
        let (converted, range) = match digits {
            Some((all, scale)) => (self.decimal(value, all, scale, span)?, None::<(i128, i128)>),
            None if function.is_empty() => return Err(unsupported(format_args!("the type `{spelled}`"), span)),
            None => (self.library(function, vec![value], span)?, range),
        };
        if !matches!(kind, CastKind::TryCast | CastKind::SafeCast) {
            return Ok(converted);
        }
        // Numbers are wider here than the type says, which matters only where their not fitting is a value.
        let range = range.or(digits.map(|(all, _)| Decimal::power(all as u8) - 1).map(|most| (-most, most)));
        let limit = |units| Expr::constant(Value::Decimal(Decimal { units, scale: converted.ty().scale() }));
        let converted = match range {
            Some((least, most)) => self.library("_within", vec![converted.clone(), limit(least), limit(most)], span)?,
            None => converted,
        };
        self.lowering.attempt(&converted, span)
    }

    fn decimal(&mut self, value: Expr, all: u64, scale: i64, span: Span) -> Result<Expr> {
        let Some(scale) =
            u8::try_from(scale).ok().filter(|scale| u64::from(*scale) <= all && all <= Decimal::DIGITS.into())
        else {
            return Err(mistake(
                "there is no such decimal",
                span,
                "it has up to 38 digits, some of them after the point",
            ));
        };
        let value = self.fitted(value, "number", span)?;
        if scale > CONVERTED_SCALE && matches!(value.ty(), Type::Float | Type::Text) {
            return Err(unsupported(
                format_args!("a cast of a float or text to more than {CONVERTED_SCALE} digits after the point"),
                span,
            ));
        }
        let zero = Expr::constant(Value::Decimal(Decimal { units: 0, scale }));
        self.library("_decimal", vec![value, Expr::int(scale.into()), zero], span)
    }

    pub(super) fn constant(&self, literal: &ast::Value, span: Span) -> Result<Expr> {
        use ast::Value::*;
        Ok(Expr::constant(match literal {
            Null => Value::Null,
            Boolean(value) => Value::Bool(*value),
            Number(digits, false) => number(&digits.replace('_', ""))
                .ok_or_else(|| mistake("this number is too large", span, "the largest is about 1.8e308"))?,
            SingleQuotedString(text)
            | EscapedStringLiteral(text)
            | UnicodeStringLiteral(text)
            | NationalStringLiteral(text) => Value::text(text),
            DollarQuotedString(text) => Value::text(&text.value),
            Placeholder(_) => {
                return Err(unsupported("a placeholder", span).hint("declare a `param`, and write its name"));
            }
            _ => return Err(unsupported(format_args!("the literal `{literal}`"), span)),
        }))
    }
}
