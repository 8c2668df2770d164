//! PostgreSQL's text for values, arrays and the rows of `COPY`.

use std::borrow::Cow;

use tokio_postgres::types::{Kind, Type as Sql};

use crate::io::database::postgres::copy;
use crate::io::write::Cell;
use crate::propagate::network::Field;
use crate::value::{Decimal, Type, Value};

/// `base` is the column's own type.
pub fn read(bytes: &[u8], field: &Field, base: &Sql) -> Result<Value, String> {
    let text = simdutf8::basic::from_utf8(bytes).map_err(|_| "it holds bytes that are not UTF-8")?;
    match field {
        Field::Single(Type::Text) => Ok(Value::text(text)),
        Field::Single(Type::Bool) => Ok(Value::Bool(text == "t")),
        // Its signs and separators are those of the server's locale, but it always has all of its digits.
        &Field::Single(Type::Decimal(scale)) if *base == Sql::MONEY => {
            let units =
                text.chars().filter_map(|it| it.to_digit(10)).fold(0, |units, digit| units * 10 + i128::from(digit));
            Ok(Value::Decimal(Decimal { units: if text.contains(['-', '(']) { -units } else { units }, scale }))
        }
        Field::Bag(field) => {
            let base = if let Kind::Array(element) = base.kind() { element } else { base };
            let element = |it: Option<String>| it.map_or(Ok(Value::Null), |it| read(it.as_bytes(), field, base));
            elements(text)?.into_iter().map(element).collect::<Result<_, _>>().map(Value::Bag)
        }
        _ => field
            .parse(text.strip_suffix("+00").filter(|_| *base == Sql::TIMESTAMPTZ).unwrap_or(text))
            .map_err(|it| it.to_string()),
    }
}

fn elements(array: &str) -> Result<Vec<Option<String>>, String> {
    let inner = array.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let inner = inner.ok_or("it holds an array whose first index is not 1")?;
    let (mut all, mut element, mut characters) = (Vec::new(), String::new(), inner.chars().chain([',']));
    let (mut is_in_quotes, mut has_quotes) = (false, false);
    while let Some(character) = characters.next().filter(|_| !inner.is_empty()) {
        match character {
            '\\' => element.extend(characters.next()),
            '"' => (is_in_quotes, has_quotes) = (!is_in_quotes, true),
            '{' if !is_in_quotes => return Err("it holds an array of more than one dimension".into()),
            ',' if !is_in_quotes => {
                let has_quotes = std::mem::take(&mut has_quotes);
                all.push(Some(std::mem::take(&mut element)).filter(|it| has_quotes || it != "NULL"));
            }
            _ => element.push(character),
        }
    }
    Ok(all)
}

/// The cells of one row of `COPY`.
pub fn cells(line: &[u8]) -> impl Iterator<Item = Option<Cow<'_, [u8]>>> {
    let (line, mut start) = (line.strip_suffix(b"\n").unwrap_or(line), 0);
    memchr::memchr_iter(b'\t', line).chain([line.len()]).map(move |end| {
        match &line[std::mem::replace(&mut start, end + 1)..end] {
            b"\\N" => None,
            cell if !cell.contains(&b'\\') => Some(cell.into()),
            cell => {
                let mut bytes = cell.iter().copied();
                let unescaped = |byte| {
                    b"bfnrtv".iter().position(|it| *it == byte).map_or(byte, |place| b"\x08\x0c\n\r\t\x0b"[place])
                };
                let next = || {
                    bytes.next().and_then(|byte| if byte == b'\\' { bytes.next().map(unescaped) } else { Some(byte) })
                };
                Some(std::iter::from_fn(next).collect())
            }
        }
    })
}

/// A timestamp is in UTC, whatever the session's time zone.
pub fn spelled(cell: Cell) -> Option<String> {
    match cell {
        Cell::Null => None,
        Cell::Timestamp(_) => Some(cell.spelling(false) + "+00"),
        _ => Some(cell.spelling(false)),
    }
}

pub fn array(elements: &[Value]) -> String {
    copy::array(elements.iter().map(|element| spelled(element.into())))
}
