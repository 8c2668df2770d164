//! Reads an event's columns. Dates and times are numbers, and decimals are bytes whose scale only the event's schema has.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, NaiveTime, TimeDelta};
use serde::Deserialize;

use super::{Members, Row};
use crate::propagate::error::{Error, Result, invalid};
use crate::propagate::json;
use crate::propagate::network::{Endpoint, Field};
use crate::propagate::record::in_field;
use crate::value::{Decimal, Name, Type, Value, time};

const UNCHANGED: &str = "__debezium_unavailable_value";
/// The same as text, as bytes, as a UUID and as an `hstore`.
const PLACEHOLDERS: [&str; 4] = [
    UNCHANGED,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    r#"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"#,
];
const WITH_SCHEMA: &str = "have Debezium send its schema, with `schemas.enable=true`";
/// The milliseconds from 1970 to the end of the year 9999.
const MOST_MILLIS: u64 = 253_402_300_800_000;

/// A schema of Kafka Connect.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shape {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    field: String,
    fields: Vec<Shape>,
    items: Option<Box<Shape>>,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Shape {
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|it| it.field == name)
    }

    /// Such as `MicroTimestamp`.
    fn meaning(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// The nanoseconds in a unit of a time.
    fn unit(&self) -> i128 {
        [("Nano", 1), ("Micro", 1000)].iter().find(|it| self.meaning().starts_with(it.0)).map_or(1_000_000, |it| it.1)
    }
}

/// An array has the placeholder as its one element, or has a number for each of its bytes.
fn is_placeholder(text: &str) -> bool {
    let inner = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let is_spelled = |inner: &str| {
        inner.split(',').map(|it| it.trim().parse().ok()).eq(UNCHANGED.bytes().map(|it| Some(f64::from(it))))
    };
    PLACEHOLDERS.contains(&inner.unwrap_or(text).trim().trim_matches('"')) || inner.is_some_and(is_spelled)
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Bag(elements) => elements.is_empty(),
        Value::Decimal(decimal) => decimal.units == 0,
        Value::Float(float) => float.get() == 0.0,
        Value::Text(text) => ["", "\\x", "00:00:00", "{}", "00000000-0000-0000-0000-000000000000"].contains(&&**text),
        _ => matches!(value, Value::Null | Value::Bool(false) | Value::Int(0) | Value::Date(0) | Value::Timestamp(0)),
    }
}

fn bytes(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(&*json::string(text)?).ok()
}

/// The digits of a number in two's complement, its highest byte first.
fn digits(text: &str, scale: &str) -> Result<String> {
    let (Some(bytes), Ok(scale)) = (bytes(text).filter(|it| !it.is_empty()), scale.parse::<i16>()) else {
        invalid!("{text:.60} is no decimal in Base64 with a scale");
    };
    let sign = -i128::from(bytes[0] >> 7);
    let units = bytes.iter().try_fold(sign, |units, byte| Some(units.checked_mul(256)? | i128::from(*byte)));
    let Some(units) = units.filter(|units| Decimal::fits(*units)) else {
        invalid!("this has more than {} digits", Decimal::DIGITS);
    };
    Ok(match u8::try_from(scale) {
        Ok(scale @ ..=Decimal::DIGITS) => Decimal { units, scale }.to_string(),
        _ => format!("{units}e{}", -i32::from(scale)),
    })
}

fn timestamp(nanos: i128) -> Result<String> {
    let micros = i64::try_from(nanos / 1000).ok().and_then(DateTime::from_timestamp_micros);
    match micros.and_then(|it| time::to_micros(it.naive_utc())) {
        Some(_) if nanos % 1000 != 0 => invalid!("this is finer than a microsecond; declare the field `int`"),
        Some(micros) => Ok(time::format_timestamp(micros)),
        None => invalid!("this is outside the years 1 to 9999; declare the field `int`"),
    }
}

pub struct Reader<'a> {
    pub connector: &'a str,
}

impl Reader<'_> {
    pub fn row(&self, from: &Endpoint, text: &str, shape: Option<&Shape>) -> Result<Row> {
        let row = self.record(from.fields(), text, shape)?;
        from.check_key(&row.0).map(|()| row)
    }

    fn record(&self, fields: &[(Name, Field)], text: &str, shape: Option<&Shape>) -> Result<Row> {
        let (members, mut unchanged) = (Members::of(text)?, Vec::new());
        if let Some((name, _)) = members.0.iter().find(|(name, _)| fields.iter().all(|(own, _)| **own != **name)) {
            invalid!("the schema has no field `{name:.60}`; add it, or list it in Debezium's `column.exclude.list`");
        }
        let read = |(place, (name, field)): (usize, &(Name, Field))| {
            let Some(mut text) = members.find(name) else { invalid!("the field `{name}` is missing") };
            if is_placeholder(text) {
                unchanged.push(place);
                text = "null";
            }
            let value = self.value(field, text, shape.and_then(|shape| shape.field(name)));
            Ok((name.clone(), value.map_err(|error| in_field(error, name))?))
        };
        let record = Value::Record(fields.iter().enumerate().map(read).collect::<Result<_>>()?);
        Ok((record, unchanged))
    }

    fn value(&self, field: &Field, text: &str, shape: Option<&Shape>) -> Result<Value> {
        match (field, text.as_bytes()[0]) {
            (_, b'n') => Ok(Value::Null),
            (Field::Record(fields), b'{') => self.record(fields, text, shape).map(|(record, _)| record),
            (Field::Bag(own), b'[') => {
                let element = |text| self.value(own, text, shape.and_then(|shape| shape.items.as_deref()));
                json::elements(text).into_iter().map(element).collect::<Result<_>>().map(Value::Bag)
            }
            _ => match self.spelled(field, text, shape)? {
                Some(spelled) => field.parse(&spelled),
                None => field.decode(text, &mut None),
            },
        }
    }

    /// The value as text, unless its JSON means what it says.
    fn spelled(&self, field: &Field, text: &str, shape: Option<&Shape>) -> Result<Option<String>> {
        let (ty, number) = (field.ty(), text.parse::<i64>().ok().filter(|_| *field != Field::Single(Type::Int)));
        let day =
            |days: i64| timestamp(i128::from(days) * i128::from(time::MICROS_PER_DAY) * 1000).map(|it| it[..10].into());
        if text.starts_with('{')
            && let members = Members::of(text)?
            && let (Some(value), Some(scale)) = (members.get("value"), members.get("scale"))
        {
            return digits(value, scale).map(Some);
        }
        Ok(Some(match (shape, number) {
            (Some(Shape { parameters: Parameters { scale: Some(scale) }, kind, .. }), _)
                if kind == "bytes" && text.starts_with('"') =>
            {
                digits(text, scale)?
            }
            (Some(shape), _)
                if shape.kind == "bytes"
                    && let Some(bytes) = bytes(text) =>
            {
                crate::io::hex("\\x", &bytes)
            }
            (Some(shape), Some(days)) if shape.meaning() == "Date" => day(days)?,
            (Some(shape), Some(number)) if shape.meaning().ends_with("Timestamp") => {
                timestamp(i128::from(number) * shape.unit())?
            }
            (Some(shape), Some(number)) if shape.meaning().ends_with("Time") => {
                let since = i64::try_from(i128::from(number) * shape.unit()).map(TimeDelta::nanoseconds).ok();
                match since.map(|since| NaiveTime::MIN.overflowing_add_signed(since)) {
                    Some((time, 0)) => time.to_string(),
                    _ => invalid!("this is no time of day; declare the field `int`"),
                }
            }
            (None, Some(days)) if ty == Type::Date => day(days)?,
            (None, Some(number)) if ty == Type::Timestamp => timestamp(self.nanoseconds(number)?)?,
            (None, _) if ty.is_number() && bytes(text).is_some() => match field {
                _ if json::plain(text).parse::<i128>().is_ok() => {
                    invalid!("{text:.60} could be digits or Base64; {WITH_SCHEMA}")
                }
                Field::Single(Type::Decimal(scale)) => digits(text, &scale.to_string())?,
                Field::Single(Type::Int) => digits(text, "0")?,
                _ => invalid!("{text:.60} has no scale; declare the column's, as in `decimal(2)`, or {WITH_SCHEMA}"),
            },
            _ => return Ok(None),
        }))
    }

    /// Without a schema, a timestamp's unit is known only if no other would give a year up to 9999.
    fn nanoseconds(&self, number: i64) -> Result<i128> {
        let has_no_nanos = ["postgresql", "mysql", "mariadb"].contains(&self.connector);
        match number.unsigned_abs() {
            0 => Ok(0),
            size if has_no_nanos && size >= MOST_MILLIS => Ok(i128::from(number) * 1000),
            size if size >= 1000 * MOST_MILLIS => Ok(number.into()),
            _ => Err(Error::Invalid(format!(
                "the unit of {number} is unknown; declare the field `int`, or {WITH_SCHEMA}"
            ))),
        }
    }
}
