//! Writes delivered messages: as they are, or as the events that Debezium would send.

use std::collections::HashMap;
use std::fmt::Write;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde_json::json;

use crate::propagate::network::{Endpoint, Field, Form, Network};
use crate::propagate::{Delivered, json, now};
use crate::value::{Decimal, Type, Value};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    #[default]
    Messages,
    /// With its schema, and with values in Debezium's types.
    Debezium,
    /// Without, and with values as plain JSON.
    DebeziumPayload,
}

impl Format {
    pub const NAMES: &str = r#""messages", "debezium" or "debezium-payload""#;
}

impl FromStr for Format {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        match name {
            "messages" => Ok(Self::Messages),
            "debezium" => Ok(Self::Debezium),
            "debezium-payload" => Ok(Self::DebeziumPayload),
            _ => Err(()),
        }
    }
}

pub struct Writer<'a> {
    format: Format,
    network: &'a Network,
    system: &'a str,
    /// The schema of each schema's events.
    shapes: HashMap<&'a str, String>,
}

impl<'a> Writer<'a> {
    pub fn new(format: Format, network: &'a Network, system: &'a str) -> Self {
        Self { format, network, system, shapes: HashMap::new() }
    }

    /// Appends it as a JSON object. One that no longer fits its schema goes without that.
    pub fn write(&mut self, message: &Delivered, out: &mut String) {
        if self.format == Format::Messages {
            return message.write(out);
        }
        let to =
            self.network.endpoint(self.system, Some(&message.schema)).ok().filter(|_| self.format == Format::Debezium);
        let typed = to.and_then(|to| {
            let before =
                message.before.as_deref().map(|before| typed(to, before)).map_or(Some(None), |it| it.map(Some))?;
            Some((to, typed(to, &message.body)?, before))
        });
        let Some((to, body, before)) = typed else {
            return self.payload(message, &message.body, message.before.as_deref(), out);
        };
        out.extend([r#"{"schema":"#, self.shapes.entry(&to.schema).or_insert_with(|| envelope(to)), r#","payload":"#]);
        self.payload(message, &body, before.as_deref(), out);
        out.push('}');
    }

    fn payload(
        &self,
        Delivered { seq, schema, action, .. }: &Delivered,
        body: &str,
        before: Option<&str>,
        out: &mut String,
    ) {
        let (op, before, after) = match &**action {
            "delete" => ('d', body, "null"),
            "update" => ('u', before.unwrap_or("null"), body),
            _ => ('c', "null", body),
        };
        let (name, table, now) = (json!(self.system), json!(schema), now());
        let source = format!(
            r#"{{"connector":"iql","name":{name},"table":{table},"seq":{seq},"snapshot":"false","ts_ms":{now}}}"#
        );
        write!(out, r#"{{"before":{before},"after":{after},"source":{source},"op":"{op}","ts_ms":{now}}}"#)
            .expect("a string takes any text");
    }
}

fn typed(to: &Endpoint, body: &str) -> Option<String> {
    let Form::Record(field) = &to.form else { return Some(body.into()) };
    Some(json::encode(&converted(field, to.decode(body, None).ok()?)))
}

/// In as few bytes as keep its sign.
fn base64(units: i128) -> Value {
    let spare = (units ^ (units >> 127)).leading_zeros() - 1;
    Value::text(&BASE64_STANDARD.encode(&units.to_be_bytes()[spare as usize / 8..]))
}

fn converted(field: &Field, value: Value) -> Value {
    match (field, value) {
        (Field::Record(fields), Value::Record(values)) => Value::Record(
            fields.iter().zip(values).map(|((_, field), (name, it))| (name, converted(field, it))).collect(),
        ),
        (Field::Bag(own), Value::Bag(elements)) => {
            Value::Bag(elements.into_iter().map(|it| converted(own, it)).collect())
        }
        (Field::OpenDecimal, Value::Decimal(Decimal { units, scale })) => {
            Value::Record(vec![("scale".into(), Value::Int(scale.into())), ("value".into(), base64(units))])
        }
        (_, Value::Decimal(decimal)) => base64(decimal.units),
        (_, Value::Date(days)) => Value::Int(days.into()),
        (_, Value::Timestamp(micros)) => Value::Int(micros),
        (_, plain) => plain,
    }
}

fn member(name: &str, mut shape: serde_json::Value, is_optional: bool) -> serde_json::Value {
    (shape["field"], shape["optional"]) = (json!(name), json!(is_optional));
    shape
}

fn plain(kind: &str) -> serde_json::Value {
    json!({"type": kind, "optional": true})
}

fn shape(field: &Field, key: &[usize]) -> serde_json::Value {
    let named = |kind, name| json!({"type": kind, "optional": true, "name": name, "version": 1});
    let with = |mut shape: serde_json::Value, name: &str, value| {
        shape[name] = value;
        shape
    };
    match (field, field.ty()) {
        (Field::Record(fields), _) => {
            let fields = fields
                .iter()
                .enumerate()
                .map(|(place, (name, it))| member(name, shape(it, &[]), !key.contains(&place)));
            with(plain("struct"), "fields", fields.collect())
        }
        (Field::Bag(own), _) => with(plain("array"), "items", shape(own, &[])),
        (Field::OpenDecimal, _) => {
            let fields = json!([member("scale", plain("int32"), false), member("value", plain("bytes"), false)]);
            with(named("struct", "io.debezium.data.VariableScaleDecimal"), "fields", fields)
        }
        (_, Type::Decimal(scale)) => {
            let parameters =
                json!({"scale": scale.to_string(), "connect.decimal.precision": Decimal::DIGITS.to_string()});
            with(named("bytes", "org.apache.kafka.connect.data.Decimal"), "parameters", parameters)
        }
        (_, Type::Date) => named("int32", "io.debezium.time.Date"),
        (_, Type::Timestamp) => named("int64", "io.debezium.time.MicroTimestamp"),
        (_, Type::Int) => plain("int64"),
        (_, Type::Float) => plain("double"),
        (_, Type::Bool) => plain("boolean"),
        _ => plain("string"),
    }
}

fn envelope(to: &Endpoint) -> String {
    let mut row = if let Form::Record(field) = &to.form { shape(field, &to.key) } else { plain("string") };
    row["name"] = json!(format!("{}.Value", to.name));
    let source = [
        ("connector", "string"),
        ("name", "string"),
        ("table", "string"),
        ("seq", "int64"),
        ("snapshot", "string"),
        ("ts_ms", "int64"),
    ];
    let source = source.into_iter().map(|(name, kind)| member(name, plain(kind), false)).collect_vec();
    let fields = [
        member("before", row.clone(), true),
        member("after", row, true),
        member("source", json!({"type": "struct", "fields": source}), false),
        member("op", plain("string"), false),
        member("ts_ms", plain("int64"), true),
    ];
    json!({"type": "struct", "fields": fields, "optional": false, "name": format!("{}.Envelope", to.name)}).to_string()
}
