//! Bodies as JSON. Numbers keep all their digits, and an XML body is a string.

use std::borrow::Cow;

use super::error::{Error, Result, invalid};
use super::network::Endpoint;
use super::record::{Field, Form, in_field};
use crate::io::excerpt;
use crate::io::json::{Defect, syntax};
use crate::value::{Decimal, Name, Type, Value};

pub fn encode(value: &Value) -> String {
    let mut bytes = Vec::with_capacity(128);
    crate::io::write::json::value(value, &mut bytes);
    String::from_utf8(bytes).expect("JSON is text")
}

/// Gives `member` each name and value of a text that is one object.
pub fn members<'t>(text: &'t str, mut member: impl FnMut(&str, &'t str) -> Result<()>) -> Result<()> {
    let (bytes, mut outcome) = (text.as_bytes(), Ok(()));
    if !text.starts_with('{') {
        invalid!("{} is not a JSON object", excerpt(text));
    }
    let end = syntax::members(bytes, 0, |name, start| {
        let end = syntax::value(bytes, start, 1)?;
        if outcome.is_ok() {
            outcome = member(&syntax::unquote(&text[name]), &text[start..end]);
        }
        Ok(end)
    });
    let describe = |defect: Defect| Error::Invalid(defect.describe(text).0.replace("the file ends", "the line ends"));
    if end.map_err(describe)? < text.len() {
        invalid!("more text follows the object");
    }
    outcome
}

/// Those of an array that has been checked to be JSON.
pub fn elements(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let note = |start| syntax::value(text.as_bytes(), start, 0).inspect(|end| parts.push(&text[start..*end]));
    syntax::elements(text.as_bytes(), 0, note).expect("the array was checked");
    parts
}

/// The text of a value that has been checked to be JSON, if it is a string.
pub fn string(value: &str) -> Option<Cow<'_, str>> {
    value.starts_with('"').then(|| syntax::unquote(value))
}

/// A body as people read it: XML is not in quotes.
pub fn plain(body: &str) -> Cow<'_, str> {
    string(body).unwrap_or(body.into())
}

impl Field {
    /// `omits` is set if a field is missing, which is otherwise an error.
    pub(crate) fn decode(&self, text: &str, omits: &mut Option<&mut bool>) -> Result<Value> {
        match (self, text.as_bytes()[0]) {
            (_, b'n') => Ok(Value::Null),
            (Self::Record(fields), b'{') => {
                let (mut values, mut next) = (vec![None; fields.len()], 0);
                members(text, |name, value| {
                    let Some(place) = (next..fields.len()).chain(0..next).find(|place| &*fields[*place].0 == name)
                    else {
                        invalid!("the schema has no field `{name:.60}`");
                    };
                    next = place + 1;
                    if values[place]
                        .replace(fields[place].1.decode(value, omits).map_err(|error| in_field(error, name))?)
                        .is_some()
                    {
                        invalid!("the field `{name}` stands twice");
                    }
                    Ok(())
                })?;
                let field = |((name, _), value): (&(Name, Field), Option<Value>)| match (value, omits.as_deref_mut()) {
                    (Some(value), _) => Ok((name.clone(), value)),
                    (None, Some(omits)) => {
                        *omits = true;
                        Ok((name.clone(), Value::Null))
                    }
                    (None, None) => invalid!("the field `{name}` is missing; give null if it has no value"),
                };
                fields.iter().zip(values).map(field).collect::<Result<_>>().map(Value::Record)
            }
            (Self::Bag(element), b'[') => elements(text)
                .into_iter()
                .map(|part| element.decode(part, omits))
                .collect::<Result<_>>()
                .map(Value::Bag),
            (Self::Untyped(_), b'"') => self.parse(&syntax::unquote(text)),
            (Self::Untyped(_), b't' | b'f') => Self::Single(Type::Bool).parse(text),
            (Self::Untyped(_), _) => match (text.parse(), Decimal::parse(text)) {
                (Ok(int), _) => Ok(Value::Int(int)),
                (_, Some(decimal)) if !decimal.is_float() => Ok(Value::Decimal(decimal)),
                _ => Self::Single(Type::Float).parse(text),
            },
            // Many programs write a decimal as a string, lest a float garble it.
            (Self::OpenDecimal | Self::Single(Type::Text | Type::Date | Type::Timestamp | Type::Decimal(_)), b'"') => {
                self.parse(&syntax::unquote(text))
            }
            (Self::Single(Type::Float), b'"') if !text.contains(|it: char| it.is_ascii_digit()) => {
                self.parse(&syntax::unquote(text))
            }
            (
                Self::OpenDecimal | Self::Single(Type::Int | Type::Float | Type::Decimal(_)),
                b'-' | b'0'..=b'9' | b'N' | b'I',
            )
            | (Self::Single(Type::Bool), b't' | b'f') => self.parse(text),
            _ => invalid!("{text:.60} is not of the type `{}`", self.spelling()),
        }
    }
}

impl Endpoint {
    /// A body that was delivered. A table's has only the fields that it was given.
    pub fn decode_given(&self, text: &str) -> Result<Value> {
        let Some(table) = &self.table else { return self.decode(text, None) };
        let (mut given, mut next) = (Vec::with_capacity(table.fields.len()), 0);
        members(text, |name, value| {
            let Some(place) = (next..table.fields.len()).chain(0..next).find(|it| &*table.fields[*it].0 == name) else {
                invalid!("the table has no column `{name:.60}`");
            };
            let (name, field) = &table.fields[place];
            given.push((name.clone(), field.decode(value, &mut None).map_err(|error| in_field(error, name))?));
            next = place + 1;
            Ok(())
        })?;
        let body = Value::Record(given);
        self.check_key(&body).map(|()| body)
    }

    /// The value of each field in a record that was stored, perhaps under another schema, or why it has none.
    pub fn remnants(&self, text: &str) -> Vec<Result<Value>> {
        let mut values = vec![Err(Error::invalid("it is new")); self.fields().len()];
        _ = members(text, |name, value| {
            if let Some(place) = self.fields().iter().position(|(own, _)| **own == *name) {
                values[place] = self.fields()[place].1.decode(value, &mut None);
            }
            Ok(())
        });
        values
    }

    /// Those remnants that are wanted as a body with nulls for the rest, if they have its key.
    pub fn remains(&self, text: &str, is_wanted: impl Fn(usize) -> bool) -> Option<Value> {
        let fields = self.fields().iter().zip(self.remnants(text)).enumerate().map(|(place, ((name, _), value))| {
            (name.clone(), value.ok().filter(|_| is_wanted(place)).unwrap_or(Value::Null))
        });
        Some(Value::Record(fields.collect())).filter(|body| self.check_key(body).is_ok())
    }

    /// The body that some checked JSON stands for, if it fits. With `omits`, it may lack fields outside the key.
    pub fn decode(&self, text: &str, mut omits: Option<&mut bool>) -> Result<Value> {
        match (&self.form, string(text)) {
            (_, Some(xml)) => self.fit(&Value::text(&xml)),
            (Form::Xml(_), None) => invalid!("`{}` is XML, which is given as a JSON string", self.schema),
            (Form::Record(field), None) => {
                let body = field.decode(text, &mut omits)?;
                self.check_key(&body).map(|()| body)
            }
        }
    }
}
