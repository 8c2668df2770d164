//! The values that number and text tokens stand for.

use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::value::{Decimal, Value};

pub fn number(digits: &str, span: Span) -> Result<Value> {
    let (value, kind, hint) = if digits.contains(['e', 'E']) {
        let float = digits.parse().ok().filter(|float: &f64| float.is_finite());
        (float.map(Value::float), "a float", "the largest float is about 1.8e308")
    } else if digits.contains('.') {
        (Decimal::parse(digits).map(Value::Decimal), "a decimal", "a decimal has 38 digits; add `e0` for a float")
    } else {
        (digits.parse().ok().map(Value::Int), "an int", "an int has 64 bits; add `.0` for a decimal of 38 digits")
    };
    value.ok_or_else(|| {
        Diagnostic::new(Code::Syntax, format!("overflow: this number does not fit {kind}"), span, "too long").hint(hint)
    })
}

/// The text between the quotes, with its escapes read unless it is raw.
pub fn text(quoted: &str, span: Span) -> Result<Value> {
    const RAW: &str = "\"\"\"";
    if let Some(raw) = quoted.strip_prefix(RAW).and_then(|rest| rest.strip_suffix(RAW)) {
        return Ok(Value::text(&raw.replace("\r\n", "\n")));
    }
    let (mut rest, mut text) = (&quoted[1..quoted.len() - 1], String::new());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let Some((character, length)) = escape(escaped) else {
            let start = span.end - escaped.len() - 2;
            let end = start + 1 + escaped.chars().next().map_or(0, char::len_utf8);
            let hint = r#"the escapes are \n \r \t \0 \" \\ and \u{e9}; text in """three quotes""" has none"#;
            return Err(Diagnostic::new(Code::Syntax, "unknown escape", Span { start, end, ..span }, "not an escape")
                .hint(hint));
        };
        text.push_str(plain);
        text.push(character);
        rest = &escaped[length..];
    }
    Ok(Value::text(&(text + rest)))
}

/// The character that follows a backslash, and how many bytes spell it.
fn escape(text: &str) -> Option<(char, usize)> {
    match text.chars().next()? {
        'n' => Some(('\n', 1)),
        'r' => Some(('\r', 1)),
        't' => Some(('\t', 1)),
        '0' => Some(('\0', 1)),
        same @ ('"' | '\\' | '\'') => Some((same, 1)),
        _ => {
            let (hex, _) = text.strip_prefix("u{")?.split_once('}')?;
            Some((char::from_u32(u32::from_str_radix(hex, 16).ok()?)?, hex.len() + 3))
        }
    }
}

/// Where a byte of a text's value is spelled between its quotes, if `quoted` starts with a literal that is long enough.
pub fn offset_in_literal(quoted: &str, offset: usize) -> Option<usize> {
    let is_raw = quoted.starts_with("\"\"\"");
    let (mut at, mut left) = (if is_raw { 3 } else { quoted.strip_prefix('"').map(|_| 1)? }, offset);
    while left > 0 {
        let (character, length) = match &quoted[at..] {
            rest if is_raw && rest.starts_with("\r\n") => ('\n', 2),
            rest if !is_raw && rest.starts_with('\\') => escape(&rest[1..]).map(|(it, length)| (it, length + 1))?,
            rest => rest.chars().next().filter(|it| is_raw || *it != '"').map(|it| (it, it.len_utf8()))?,
        };
        (at, left) = (at + length, left.checked_sub(character.len_utf8())?);
    }
    Some(at)
}
