//! One value on one line.

use std::fmt::Write;

use crate::Value;
use crate::io::write::Cell;
use crate::text::{escaped, is_unsafe, push_escaped};
use crate::value::Quoted;

/// Text is bare, unless that would hide something or pass for something else.
pub fn spelled(value: &Value) -> String {
    let mut line = String::new();
    match value {
        Value::Text(text) if !needs_quotes(text) => line.push_str(text),
        other => write_nested(&mut line, other),
    }
    line
}

/// Appends the same for a value in a column.
pub fn write_single(out: &mut Vec<u8>, cell: Cell) {
    match cell {
        Cell::Null => out.extend(b"null"),
        Cell::Text(text) if needs_quotes(text) => out.extend(spelled(&Value::text(text)).bytes()),
        _ => cell.spell(false, out),
    }
}

fn needs_quotes(text: &str) -> bool {
    let is_printable = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    matches!(text, "" | "null")
        || text.starts_with('"')
        || text.trim().len() < text.len()
        || !is_printable && text.contains(is_unsafe)
}

fn write_nested(line: &mut String, value: &Value) {
    const INFALLIBLE: &str = "writing to memory cannot fail";
    match value {
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Decimal(_) => write!(line, "{value}").expect(INFALLIBLE),
        Value::Float(float) => write!(line, "{float}").expect(INFALLIBLE),
        Value::Date(_) | Value::Timestamp(_) => line.push_str(&value.plain()),
        Value::Text(text) => write_quoted(line, text),
        Value::Tuple(parts) => write_list(line, ['(', ')'], parts, write_nested),
        Value::Bag(elements) => write_list(line, ['[', ']'], elements, write_nested),
        Value::Record(fields) => write_list(line, ['{', '}'], fields, |line, (name, field)| {
            line.extend([&escaped(&Quoted(name).to_string()), ": "]);
            write_nested(line, field);
        }),
    }
}

fn write_quoted(line: &mut String, text: &str) {
    line.push('"');
    for character in text.chars() {
        if matches!(character, '"' | '\\') {
            line.push('\\');
        }
        push_escaped(line, character);
    }
    line.push('"');
}

fn write_list<T>(line: &mut String, [open, close]: [char; 2], items: &[T], write: impl Fn(&mut String, &T)) {
    line.push(open);
    for (index, item) in items.iter().enumerate() {
        line.push_str(if index == 0 { "" } else { ", " });
        write(line, item);
    }
    line.push(close);
}
