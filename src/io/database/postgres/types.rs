//! The type that each of PostgreSQL's is read as, and the expression that reads it. What the language has no type for
//! arrives as the text that `psql` shows.

use std::sync::OnceLock;

use arrow::array::LargeBinaryArray;
use tokio_postgres::types::{Kind, Type as Sql};

use super::binary;
use super::connection::Server;
use crate::io::database::sql::quoted;
use crate::value::{Decimal, Type};

pub struct Column {
    pub quoted: String,
    /// Its type in the database, under any domains.
    pub base: Sql,
    /// What is selected for it.
    pub expression: String,
    /// Whether its own collation is known to sort by bytes.
    pub sorts_bytes: bool,
    /// The type of a value, or of an array's element. A decimal's scale is below.
    single: Type,
    is_array: bool,
    scale: OnceLock<u8>,
    /// Whether its type pads values with more zeros than a decimal may have room for.
    is_padded: bool,
}

pub fn base(ty: &Sql) -> &Sql {
    if let Kind::Domain(inner) = ty.kind() { base(inner) } else { ty }
}

/// The precision and scale that a `numeric` column declares.
pub fn digits(column: &tokio_postgres::Column) -> Option<(i32, i32)> {
    // After an offset of 4, the precision is in the high half, and the scale in 11 signed bits.
    let modifier = Some(column.type_modifier() - 4).filter(|modifier| *modifier >= 0);
    modifier.map(|modifier| (modifier >> 16, ((modifier & 0x7ff) ^ 0x400) - 0x400))
}

/// The elements' type, for the arrays that are read as bags.
fn element(ty: &Sql) -> Option<&Sql> {
    let Kind::Array(element) = ty.kind() else { return None };
    let is_plain =
        !matches!(*ty, Sql::INT2_VECTOR | Sql::OID_VECTOR) && !matches!(base(element).kind(), Kind::Array(_));
    is_plain.then(|| base(element))
}

/// The type that a value is read as, and what it has to be cast to first.
fn reading(ty: &Sql) -> (Type, Option<&'static str>) {
    match *ty {
        Sql::BOOL => (Type::Bool, None),
        Sql::INT2 | Sql::INT4 | Sql::INT8 => (Type::Int, None),
        Sql::OID => (Type::Int, Some("int8")),
        Sql::NUMERIC => (Type::Decimal(0), None),
        Sql::MONEY => (Type::Decimal(0), Some("numeric")),
        Sql::FLOAT4 | Sql::FLOAT8 => (Type::Float, None),
        Sql::DATE => (Type::Date, None),
        Sql::TIMESTAMP | Sql::TIMESTAMPTZ => (Type::Timestamp, None),
        Sql::TEXT | Sql::VARCHAR | Sql::BPCHAR | Sql::NAME => (Type::Text, None),
        _ => (Type::Text, Some("text")),
    }
}

impl Column {
    pub fn new(column: &tokio_postgres::Column, declared: Option<&Type>, sorts_bytes: bool, server: Server) -> Self {
        let (name, base) = (quoted(column.name()), base(column.type_()).clone());
        let as_text = declared == Some(&Type::Text);
        let element = element(&base).filter(|_| !as_text);
        let (is_array, own) = (element.is_some(), element.unwrap_or(&base));
        let (single, cast) = match reading(own) {
            (natural, _) if as_text && natural != Type::Text => (Type::Text, Some("text")),
            natural => natural,
        };
        let expression = match *own {
            // The cast would add `/32` to a single address.
            Sql::INET if is_array => format!("{name}::text::text[]"),
            Sql::INET => format!("abbrev({name})"),
            Sql::TIMESTAMPTZ if as_text => {
                format!("regexp_replace(({name} AT TIME ZONE 'UTC')::text, '([0-9])( BC)?$', E'\\\\1+00\\\\2')")
            }
            _ => cast.map_or(name.clone(), |cast| format!("{name}::{cast}{}", if is_array { "[]" } else { "" })),
        };

        let digits = digits(column).filter(|_| *own == Sql::NUMERIC);
        let is_padded = digits.is_some_and(|(precision, scale)| precision.max(scale) > Decimal::DIGITS.into());
        let scale = match digits {
            _ if *own == Sql::MONEY => OnceLock::from(server.money_scale),
            Some((_, scale)) if !is_padded => OnceLock::from(scale.max(0) as u8),
            _ => OnceLock::new(),
        };
        Self { quoted: name, expression, sorts_bytes, single, is_array, scale, is_padded, base }
    }

    pub fn ty(&self) -> Type {
        let single = match self.single {
            Type::Decimal(_) => Type::Decimal(self.scale.get().copied().unwrap_or(0)),
            _ => self.single.clone(),
        };
        if self.is_array { Type::bag(single, true) } else { single }
    }

    pub fn is_certain(&self) -> bool {
        !matches!(self.single, Type::Decimal(_)) || self.scale.get().is_some()
    }

    pub fn set_scale(&self, scale: u8) {
        _ = self.scale.set(scale);
    }

    /// The aggregate that finds the column's scale. A value with too many digits is left to fail when it is read.
    pub fn widest_scale(&self) -> String {
        let widest = |number: &str| {
            let scale = match self.is_padded {
                true => format!("length(rtrim(split_part({number}::text, '.', 2), '0'))"),
                false => format!("scale({number})"),
            };
            format!("max({scale}) FILTER (WHERE {scale} <= {})", Decimal::DIGITS)
        };
        match self.is_array {
            true => format!("max((SELECT {} FROM unnest({}) AS element))", widest("element"), self.quoted),
            false => widest(&self.quoted),
        }
    }

    /// The same, of cells that have arrived.
    pub fn scale_in(&self, cells: &LargeBinaryArray) -> u8 {
        let scale = |number: &[u8]| binary::scale(number, self.is_padded).unwrap_or(0);
        let widest = |cell| match self.is_array {
            true => binary::elements(cell).into_iter().flatten().flatten().map(scale).max(),
            false => Some(scale(cell)),
        };
        cells.iter().flatten().filter_map(widest).max().unwrap_or(0)
    }
}
