//! The tests that PostgreSQL answers as the language does, or more generously.

use std::error::Error;
use std::net::IpAddr;

use bytes::BytesMut;
use chrono::NaiveTime;
use itertools::Itertools;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type as Sql, to_sql_checked};

use super::types::Column;
use super::{Postgres, ctid};
use crate::io::Test;
use crate::io::database::sql::{Dialect, Parameters, approximately};
use crate::siql::Comparison;
use crate::value::{Type, Value};

/// The protocol counts a statement's parameters in 15 bits.
const MOST_PARAMETERS: usize = 30_000;

/// A value that is bound as text. The server reads it as the type of what it is compared with, so indexes apply.
#[derive(Debug)]
pub struct Spelled(String);

impl ToSql for Spelled {
    fn to_sql(&self, _: &Sql, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Sql) -> bool {
        true
    }

    fn encode_format(&self, _: &Sql) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn array(elements: impl IntoIterator<Item = String>) -> Spelled {
    Spelled(super::copy::array(elements.into_iter().map(Some)))
}

impl Postgres {
    fn spell(&self, value: &Value) -> Option<String> {
        match value {
            Value::Text(text) if text.contains('\0') || !text.is_ascii() && !self.connection.server.is_utf8 => None,
            // A column without a zone ignores the offset.
            Value::Timestamp(_) => Some(format!("{}+00", value.plain())),
            _ => Some(value.plain()),
        }
    }
}

impl Dialect for Postgres {
    type Parameter = Spelled;

    fn test(&self, column: usize, test: &Test, parameters: &mut Parameters<Spelled>) -> Option<String> {
        let column = Some(&self.columns[column]).filter(|_| parameters.0.len() < MOST_PARAMETERS)?;
        let Column { quoted, base, expression, .. } = column;
        let mut bind = |value: Spelled| format!("${}", parameters.bind(value));
        match (test, column.ty()) {
            // `IS NULL` would look at the fields of a composite value.
            (Test::Null, _) => Some(format!("{quoted} IS NOT DISTINCT FROM NULL")),
            (Test::Present, _) => Some(format!("{quoted} IS DISTINCT FROM NULL")),
            (_, Type::Float) if *base == Sql::FLOAT4 => approximately(quoted, test, around_real, |bound| {
                format!("{}::float8", bind(Spelled(format!("{bound:e}"))))
            }),
            (Test::Among(values), ty) => {
                let mut spelled: Vec<_> = values.iter().map(|value| self.spell(value)).collect::<Option<_>>()?;
                if matches!(*base, Sql::INT2 | Sql::INT4 | Sql::INT8) || matches!(base.kind(), Kind::Enum(_)) {
                    spelled.retain(|text| is_value_of(base, text));
                }
                // Equal bytes are equal in every collation, and with any padding.
                let operand = match base.kind() {
                    // `=` takes an enum only once this has stripped its domain.
                    Kind::Enum(_) => format!("CASE WHEN true THEN {quoted} END"),
                    _ if ty == Type::Text && spelled.iter().all(|text| is_value_of(base, text)) => quoted.clone(),
                    _ => expression.clone(),
                };
                Some(format!("{operand} = ANY({})", bind(array(spelled))))
            }
            (Test::Compare(comparison, value), ty) => {
                let (operand, cast) = match ty {
                    Type::Text if *base == Sql::BPCHAR => return None,
                    Type::Text if !self.connection.server.is_utf8 && *comparison != Comparison::NotEqual => {
                        return None;
                    }
                    Type::Text if column.sorts_bytes && expression == quoted => (quoted.clone(), ""),
                    Type::Text => (format!("{expression} COLLATE \"C\""), "::text"),
                    Type::Int => (expression.clone(), "::int8"),
                    _ => (expression.clone(), ""),
                };
                Some(format!("{operand} {} {}{cast}", comparison.symbol(), bind(Spelled(self.spell(value)?))))
            }
        }
    }

    fn positions(&self, positions: &[i64], parameters: &mut Parameters<Spelled>) -> Option<String> {
        let has_room = parameters.0.len() < MOST_PARAMETERS;
        has_room
            .then(|| format!("ctid = ANY(${})", parameters.bind(array(positions.iter().copied().map(ctid).unique()))))
    }
}

/// Whether the server is sure to read the text as a value of the type.
fn is_value_of(ty: &Sql, text: &str) -> bool {
    match *ty {
        Sql::INT2 => text.parse::<i16>().is_ok(),
        Sql::INT4 => text.parse::<i32>().is_ok(),
        Sql::INT8 => text.parse::<i64>().is_ok(),
        Sql::BPCHAR => true,
        Sql::UUID => {
            let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            is_hex && text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        }
        Sql::INET => text.parse::<IpAddr>().is_ok(),
        Sql::TIME => text.parse::<NaiveTime>().is_ok_and(|time| time.to_string() == text && !text.contains(":60")),
        _ if let Kind::Enum(labels) = ty.kind() => labels.iter().any(|label| label == text),
        _ => ty.name() == "citext",
    }
}

/// A `real` is read as the digits that it prints, which lie between its neighbours.
fn around_real(value: &Value) -> Option<(f64, f64)> {
    let Value::Float(float) = value else { return None };
    let near = Some(float.get() as f32).filter(|near| !near.is_nan())?;
    Some((near.next_down().into(), near.next_up().into()))
}
