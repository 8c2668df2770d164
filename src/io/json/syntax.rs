//! Checks JSON and finds where its values end, without building them.
//! Each function takes the offset at which something starts, and gives the offset after it.

use std::borrow::Cow;
use std::ops::Range;

use wide::u8x16;

use super::defect::{Cause, Scanned};
use crate::io::nested::MOST_DEPTH;

/// The byte at an offset, or 0 past the end.
#[inline(always)]
pub fn peek(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub fn space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(peek(bytes, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}

/// `depth` counts the objects and arrays around it.
#[inline(always)]
pub fn value(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    match peek(bytes, at) {
        b'"' => string(bytes, at),
        b'0'..=b'9' => number(bytes, at),
        _ => other(bytes, at, depth),
    }
}

fn other(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    match peek(bytes, at) {
        b'{' | b'[' if depth >= MOST_DEPTH => Cause::Depth.at(at),
        b'{' => members(bytes, at, |_, at| value(bytes, at, depth + 1)),
        b'[' => elements(bytes, at, |at| value(bytes, at, depth + 1)),
        b't' => word(bytes, at, b"true"),
        b'f' => word(bytes, at, b"false"),
        b'n' => word(bytes, at, b"null"),
        // These three are not JSON, but Python writes them.
        b'N' => word(bytes, at, b"NaN"),
        b'I' => word(bytes, at, b"Infinity"),
        b'-' if peek(bytes, at + 1) == b'I' => word(bytes, at, b"-Infinity"),
        b'-' => number(bytes, at + 1),
        _ => Cause::Value.at(at),
    }
}

/// An object. `member` gets the offsets of each name and value, and gives the value's end.
#[inline(always)]
pub fn members(bytes: &[u8], at: usize, mut member: impl FnMut(Range<usize>, usize) -> Scanned) -> Scanned {
    let mut at = space(bytes, at + 1);
    if peek(bytes, at) == b'}' {
        return Ok(at + 1);
    }
    loop {
        let (name_end, start) = name(bytes, at)?;
        at = space(bytes, member(at..name_end, start)?);
        match peek(bytes, at) {
            b',' => at = space(bytes, at + 1),
            b'}' => return Ok(at + 1),
            _ => return Cause::MemberEnd.at(at),
        }
    }
}

/// An array. `element` gets the offset of each value, and gives its end.
#[inline(always)]
pub fn elements(bytes: &[u8], at: usize, mut element: impl FnMut(usize) -> Scanned) -> Scanned {
    let mut at = space(bytes, at + 1);
    if peek(bytes, at) == b']' {
        return Ok(at + 1);
    }
    loop {
        at = space(bytes, element(at)?);
        match peek(bytes, at) {
            b',' => at = space(bytes, at + 1),
            b']' => return Ok(at + 1),
            _ => return Cause::ElementEnd.at(at),
        }
    }
}

/// The end of a member's name, and the start of its value.
#[inline(always)]
pub fn name(bytes: &[u8], at: usize) -> Scanned<(usize, usize)> {
    let end = if peek(bytes, at) == b'"' { string(bytes, at)? } else { return Cause::Name.at(at) };
    let colon = space(bytes, end);
    if peek(bytes, colon) == b':' { Ok((end, space(bytes, colon + 1))) } else { Cause::Colon.at(colon) }
}

#[inline(always)]
pub fn string(bytes: &[u8], at: usize) -> Scanned {
    let mut at = plain(bytes, at + 1);
    while peek(bytes, at) != b'"' {
        at = plain(bytes, escape(bytes, at)?);
    }
    Ok(at + 1)
}

/// The characters of a string that stand for themselves.
#[inline(always)]
fn plain(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let block = u8x16::from_array(*block);
        let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
        let stops = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask();
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += 16;
    }
    while !matches!(peek(bytes, at), b'"' | b'\\' | ..0x20) {
        at += 1;
    }
    at
}

fn escape(bytes: &[u8], at: usize) -> Scanned {
    let unit = |at: usize| {
        (at + 2..at + 6).try_fold(0, |unit, at| match char::from(peek(bytes, at)).to_digit(16) {
            Some(digit) => Ok(unit * 16 + digit),
            None => Cause::Escape.at(at),
        })
    };
    match (peek(bytes, at), peek(bytes, at + 1)) {
        (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => Ok(at + 2),
        (b'\\', b'u') => match unit(at)? {
            ..0xd800 | 0xe000.. => Ok(at + 6),
            ..0xdc00 if bytes.len() < at + 8 => Cause::Quote.at(bytes.len()),
            ..0xdc00 if bytes[at + 6..].starts_with(b"\\u") && matches!(unit(at + 6)?, 0xdc00..0xe000) => Ok(at + 12),
            _ => Cause::Surrogate.at(at),
        },
        (b'\\', _) => Cause::Escape.at(at + 1),
        _ => Cause::Quote.at(at),
    }
}

/// A number after its sign.
#[inline(always)]
fn number(bytes: &[u8], start: usize) -> Scanned {
    let mut at = digits(bytes, start)?;
    if peek(bytes, start) == b'0' && at > start + 1 {
        return Cause::LeadingZero.at(start);
    }
    if peek(bytes, at) == b'.' {
        at = digits(bytes, at + 1)?;
    }
    if peek(bytes, at) | 0x20 == b'e' {
        at = digits(bytes, at + 1 + usize::from(matches!(peek(bytes, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

/// One digit or more. A loop over them would mispredict at the end of each number.
#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Scanned {
    let mut at = start;
    if let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let values = u8x16::from_array(*block) - u8x16::splat(b'0');
        at += values.min(u8x16::splat(9)).simd_eq(values).to_bitmask().trailing_ones() as usize;
    }
    while peek(bytes, at).is_ascii_digit() {
        at += 1;
    }
    if at > start { Ok(at) } else { Cause::Digit.at(at) }
}

#[inline(always)]
fn word<const LENGTH: usize>(bytes: &[u8], at: usize, word: &[u8; LENGTH]) -> Scanned {
    match bytes[at..].first_chunk() {
        Some(found) if found == word => Ok(at + LENGTH),
        None if word.starts_with(&bytes[at..]) => Cause::Value.at(bytes.len()),
        _ => Cause::Value.at(at),
    }
}

/// The text of a checked string, which still has its quotes.
#[inline]
pub fn unquote(string: &str) -> Cow<'_, str> {
    if plain(string.as_bytes(), 1) == string.len() - 1 {
        return Cow::Borrowed(&string[1..string.len() - 1]);
    }
    Cow::Owned(serde_json::from_str(string).expect("the string was checked"))
}

/// A checked value as text: a string's own, and else its JSON with no spaces.
pub fn as_text(value: &str) -> Cow<'_, str> {
    let (bytes, mut at, mut text) = (value.as_bytes(), 0, String::new());
    match peek(bytes, 0) {
        b'"' => return unquote(value),
        b'{' | b'[' => {}
        _ => return value.into(),
    }
    while at < bytes.len() {
        let end = if bytes[at] == b'"' { string(bytes, at).expect("the string was checked") } else { at + 1 };
        text.push_str(&value[at..end]);
        at = space(bytes, end);
    }
    text.into()
}
