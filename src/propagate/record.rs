//! What a schema demands of a body, and how a record and XML become each other.

use std::fmt::Write;
use std::sync::Arc;

use itertools::Itertools;
use quick_xml::escape::escape;

use super::error::{Error, Result, invalid};
use super::json;
use super::network::Endpoint;
use crate::control::Control;
use crate::io::excerpt;
use crate::value::{Decimal, Name, Type, Value, time};
use crate::xml::{self, Document, Node};

/// The digits after the point with which a function sees a `decimal` that states none.
pub const OPEN_SCALE: u8 = crate::siql::CONVERTED_SCALE;

pub enum Form {
    Record(Field),
    Xml(Option<Arc<xml::Schema>>),
}

/// The type of a record, or of something in one.
#[derive(Clone, PartialEq)]
pub enum Field {
    Single(Type),
    /// A decimal with any number of digits after the point.
    OpenDecimal,
    /// A column of SQLite that declares no type. It holds any single value, and a function sees it as this type.
    Untyped(Type),
    Record(Vec<(Name, Field)>),
    Bag(Box<Field>),
}

impl Field {
    /// For a column that holds single values, or bags of them.
    pub fn of(ty: &Type, has_scale: bool) -> Self {
        match ty {
            Type::Bag { element, .. } => Self::Bag(Box::new(Self::of(element, has_scale))),
            Type::Decimal(_) if !has_scale => Self::OpenDecimal,
            single => Self::Single(single.clone()),
        }
    }

    /// As a function sees it.
    pub fn ty(&self) -> Type {
        match self {
            Self::Single(ty) | Self::Untyped(ty) => ty.clone(),
            Self::OpenDecimal => Type::Decimal(OPEN_SCALE),
            Self::Record(fields) => {
                Type::Record(fields.iter().map(|(name, field)| (name.clone(), field.ty())).collect())
            }
            Self::Bag(element) => Type::bag(element.ty(), true),
        }
    }

    /// Why values of a type would not fit it, if they would not. `path` leads to it.
    pub fn mismatch(&self, ty: &Type, path: &str) -> Option<String> {
        let inner = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        match (self, ty) {
            (_, Type::Null) => None,
            (Self::Record(fields), Type::Record(given)) => {
                let extra = given.iter().find(|(name, _)| fields.iter().all(|(own, _)| own != name));
                let lacking = fields.iter().find_map(|(name, field)| match ty.position(name) {
                    Some(place) => field.mismatch(ty.part(place), &inner(name)),
                    None => Some(format!("the field `{}` is missing", inner(name))),
                });
                lacking.or(extra.map(|(name, _)| format!("the schema has no field `{}`", inner(name))))
            }
            (Self::Untyped(_), _) if !ty.is_compound() && !matches!(ty, Type::Bag { .. }) => None,
            (Self::Bag(own), Type::Bag { element, .. }) => own.mismatch(element, path),
            (Self::OpenDecimal | Self::Single(Type::Decimal(_)), Type::Int | Type::Decimal(_)) => None,
            (Self::Single(own), _) if own.widen(ty).as_ref() == Some(own) => None,
            _ if path.is_empty() => Some(format!("this is `{ty}`, not a record")),
            _ => Some(format!("the field `{path}` is `{ty}`, and the schema wants `{}`", self.ty())),
        }
    }

    /// The value with its fields in order and in their own types.
    pub(super) fn fit(&self, value: &Value) -> Result<Value> {
        Ok(match (self, value) {
            (_, Value::Null) => Value::Null,
            (Self::Record(fields), Value::Record(given)) => {
                let field = |(place, (name, field)): (usize, &(Name, Field))| {
                    let found = field_of(given, place, name).unwrap_or(&Value::Null);
                    Ok((name.clone(), field.fit(found).map_err(|error| in_field(error, name))?))
                };
                Value::Record(fields.iter().enumerate().map(field).collect::<Result<_>>()?)
            }
            (Self::Bag(own), Value::Bag(elements)) => {
                Value::Bag(elements.iter().map(|element| own.fit(element)).try_collect()?)
            }
            (Self::OpenDecimal, Value::Decimal(decimal)) if decimal.scale >= OPEN_SCALE => {
                Value::Decimal(trimmed(*decimal))
            }
            (Self::OpenDecimal, Value::Decimal(_) | Value::Int(_)) => value.clone(),
            (Self::Untyped(_), _) if Type::of_scalar(value) != Type::Null => value.clone(),
            (Self::Single(ty), _) => match value.widen(ty).filter(|wide| Type::of_scalar(wide) == *ty) {
                Some(value) => value,
                None => invalid!("{value} does not fit `{}`", self.spelling()),
            },
            _ => invalid!("{value} does not fit `{}`", self.spelling()),
        })
    }

    pub fn spelling(&self) -> String {
        if let Self::Single(Type::Decimal(scale)) = self { format!("decimal({scale})") } else { self.ty().to_string() }
    }

    /// The single value that a text spells.
    pub fn parse(&self, text: &str) -> Result<Value> {
        let value = match self {
            Self::Single(Type::Text) | Self::Untyped(_) => Some(Value::text(text)),
            Self::Single(Type::Int) => {
                text.parse().ok().or_else(|| i64::try_from(decimal(text)?.units_at(0)?).ok()).map(Value::Int)
            }
            Self::Single(Type::Float) => text.parse().ok().map(Value::float),
            Self::Single(Type::Bool) => {
                ["false", "true", "0", "1"].iter().position(|it| *it == text).map(|it| Value::Bool(it % 2 == 1))
            }
            Self::Single(Type::Date) => time::parse_date(text).map(Value::Date),
            Self::Single(Type::Timestamp) => time::parse_timestamp(text).map(Value::Timestamp),
            Self::Single(ty) => decimal(text).and_then(|decimal| Value::Decimal(decimal).widen(ty)),
            Self::OpenDecimal => decimal(text).map(Value::Decimal),
            Self::Record(_) | Self::Bag(_) => None,
        };
        value.ok_or_else(|| Error::invalid(format!("{} is not of the type `{}`", excerpt(text), self.spelling())))
    }

    /// A field is a child or an attribute. One that is missing is null, and so is one that is empty unless it is text.
    fn read(&self, node: Node) -> Result<Value> {
        let Self::Record(fields) = self else {
            let text = node.string();
            return match (self, text.trim()) {
                (Self::Single(Type::Text), _) => Ok(Value::text(&text)),
                (Self::Bag(own), _) => {
                    node.children().filter(|it| it.is_element()).map(|it| own.read(it)).try_collect().map(Value::Bag)
                }
                (_, "") => Ok(Value::Null),
                (_, text) => self.parse(text),
            };
        };
        let field = |(name, field): &(Name, Field)| {
            let tag = tag(name);
            let found = node
                .children()
                .filter(|it| it.is_element())
                .chain(node.attributes())
                .filter(|it| it.name().local == tag);
            let value = match (field, &found.collect_vec()[..]) {
                (Self::Bag(own), all) => all.iter().map(|it| own.read(*it)).try_collect().map(Value::Bag),
                (_, []) => Ok(Value::Null),
                (_, [only]) => field.read(*only),
                (_, several) => Err(Error::invalid(format!("`{}` has it {} times", node.name(), several.len()))),
            };
            Ok((name.clone(), value.map_err(|error| in_field(error, name))?))
        };
        fields.iter().map(field).collect::<Result<_>>().map(Value::Record)
    }
}

/// The value of a record's field, which is likely to be at this place.
pub fn field_of<'v>(record: &'v [(Name, Value)], place: usize, name: &Name) -> Option<&'v Value> {
    let found = record.get(place).into_iter().chain(record).find(|(own, _)| Arc::ptr_eq(own, name) || own == name);
    found.map(|(_, value)| value)
}

pub fn in_field(error: Error, name: &str) -> Error {
    error.within(format_args!("field `{name}`"))
}

/// It may have an exponent, as JSON's numbers do.
fn decimal(text: &str) -> Option<Decimal> {
    let Some((digits, exponent)) = text.split_once(['e', 'E']) else { return Decimal::parse(text) };
    Decimal::parse(digits)?.shifted(exponent.parse().ok()?)
}

fn trimmed(mut decimal: Decimal) -> Decimal {
    while decimal.scale > 0 && decimal.units % 10 == 0 {
        decimal = Decimal { units: decimal.units / 10, scale: decimal.scale - 1 };
    }
    decimal
}

/// The value in a form that is the same for equal values.
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Decimal(decimal) => Value::Decimal(trimmed(*decimal)),
        Value::Int(int) => Value::Decimal(Decimal { units: (*int).into(), scale: 0 }),
        Value::Record(fields) => {
            Value::Record(fields.iter().map(|(name, field)| (name.clone(), canonical(field))).collect())
        }
        Value::Tuple(parts) => Value::Tuple(parts.iter().map(canonical).collect()),
        Value::Bag(elements) => Value::Bag(elements.iter().map(canonical).collect()),
        single => single.clone(),
    }
}

/// A field's name as XML can have it.
fn tag(name: &str) -> String {
    let tag: String = name.chars().map(|it| if xml::continues_name(it) { it } else { '_' }).collect();
    if tag.starts_with(xml::starts_name) { tag } else { format!("_{tag}") }
}

/// An element with a child for each field that is not null, and for each element of a bag.
pub fn to_xml(name: &str, value: &Value, out: &mut String) {
    match value {
        Value::Null => {}
        Value::Bag(elements) => elements.iter().for_each(|element| match element {
            Value::Bag(_) => to_xml(name, &Value::Record(vec![("value".into(), element.clone())]), out),
            _ => to_xml(name, element, out),
        }),
        _ => {
            let tag = tag(name);
            out.extend(["<", &tag, ">"]);
            match value {
                Value::Record(fields) => fields.iter().for_each(|(name, field)| to_xml(name, field, out)),
                Value::Tuple(parts) => {
                    parts.iter().zip(1..).for_each(|(part, place)| to_xml(&format!("_{place}"), part, out))
                }
                Value::Text(text) => out.push_str(&escape(&**text).replace('\r', "&#13;")),
                // XPath reads no exponent.
                Value::Float(float) => write!(out, "{}", float.get()).expect("a string takes any text"),
                Value::Decimal(decimal) if decimal.scale >= OPEN_SCALE => out.push_str(&trimmed(*decimal).to_string()),
                single => out.push_str(&single.plain()),
            }
            out.extend(["</", &tag, ">"]);
        }
    }
}

impl Endpoint {
    /// The body as this schema has it, if it fits.
    pub fn fit(&self, body: &Value) -> Result<Value> {
        let fitted = match (&self.form, body) {
            (Form::Record(field), Value::Text(text)) => {
                let document = Document::parse(text)?;
                field.read(document.root().children().find(|it| it.is_element()).expect("a document has an element"))?
            }
            (Form::Record(field), _) => field.fit(&self.respelled(body))?,
            (Form::Xml(Some(schema)), Value::Text(text)) => {
                schema.validate(text, &Control::default()).map(|()| body.clone())?
            }
            (Form::Xml(None), Value::Text(text)) => Document::parse(text).map(|_| body.clone())?,
            (Form::Xml(_), record) => {
                let mut text = String::new();
                to_xml(&self.schema, record, &mut text);
                self.fit(&Value::Text(text.into()))?
            }
        };
        self.check_key(&fitted).map(|()| fitted)
    }

    /// Whether a body is a flat record that fits just as it is, and so needs no copy.
    pub fn is_fitted(&self, body: &Value) -> bool {
        let (Value::Record(given), fields @ [_, ..]) = (body, self.fields()) else { return false };
        let is_exact = |((name, value), (own, field)): (&(Name, Value), &(Name, Field))| {
            name == own && matches!(field, Field::Single(ty) if *value == Value::Null || Type::of_scalar(value) == *ty)
        };
        given.len() == fields.len() && given.iter().zip(fields).all(is_exact) && self.check_key(body).is_ok()
    }

    /// The type with a null for each field that it lacks, apart from the key, since a delete needs no more. A table
    /// takes any of its columns as it is.
    pub fn completed(&self, ty: &Type) -> Type {
        let (Form::Record(Field::Record(fields)), Type::Record(given), [_, ..], None) =
            (&self.form, ty, &self.key[..], &self.table)
        else {
            return ty.clone();
        };
        let lacking = fields
            .iter()
            .enumerate()
            .filter(|(place, (name, _))| !self.key.contains(place) && ty.position(name).is_none());
        Type::Record(given.iter().cloned().chain(lacking.map(|(_, (name, _))| (name.clone(), Type::Null))).collect())
    }

    pub fn check_key(&self, body: &Value) -> Result<()> {
        match body {
            Value::Null => invalid!("the body is null"),
            Value::Record(fields) if let Some(part) = self.key_in(fields).position(|it| *it == Value::Null) => {
                invalid!("the key's field `{}` is null or missing", self.fields()[self.key[part]].0)
            }
            _ => Ok(()),
        }
    }

    /// Those of a record.
    pub fn fields(&self) -> &[(Name, Field)] {
        if let Form::Record(Field::Record(fields)) = &self.form { fields } else { &[] }
    }

    fn key_in<'v>(&self, record: &'v [(Name, Value)]) -> impl Iterator<Item = &'v Value> {
        self.key.iter().map(|place| field_of(record, *place, &self.fields()[*place].0).unwrap_or(&Value::Null))
    }

    /// The key of a body that fits, as JSON, if the schema has one.
    pub fn key_of(&self, body: &Value) -> Option<String> {
        let Value::Record(fields) = body else { return None };
        let parts = self.key_in(fields).map(canonical);
        (!self.key.is_empty()).then(|| json::encode(&Value::Tuple(parts.collect())))
    }

    pub fn same_key(&self, a: &Value, b: &Value) -> bool {
        let (Value::Record(a), Value::Record(b)) = (a, b) else { return true };
        self.key_in(a).zip(self.key_in(b)).all(|(a, b)| a == b || canonical(a) == canonical(b))
    }
}
