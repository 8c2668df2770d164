//! Functions on text. Places and lengths count characters, not bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, NullBufferBuilder, StringViewArray,
    make_view,
};
use arrow::compute::{contains, ends_with, like, starts_with};
use arrow::datatypes::Int64Type as Int;
use datafusion_common::Result;
use itertools::Itertools;
use md5::{Digest, Md5};

use super::{Call, Cause, TRY};
use crate::siql::Function;

const WIDEST_PADDING: i64 = 10_000;
const TOO_WIDE: Cause = Cause { title: "text cannot be padded to more than 10000 characters", hint: TRY };
const LONGEST_TEXT: usize = 64 << 20;
const TOO_LONG: Cause = Cause { title: "overflow: the text would be longer than 64 MiB", hint: TRY };
/// `editDistance` takes a step for each pair of characters, and cannot be cancelled.
const MOST_PAIRS: usize = 50_000 * 50_000;
const TOO_MANY_PAIRS: Cause = Cause {
    title: "these texts are too long for an edit distance",
    hint: "the product of their lengths may be that of two texts of 50000 characters; cut them with `left`",
};
const UNSET: Cause = Cause {
    title: "the environment variable is not set",
    hint: "set it before iql starts, or give a default: `try (env \"NAME\") ?? \"default\"`",
};
const NOT_TEXT: Cause = Cause { title: "the environment variable is not UTF-8 text", hint: TRY };
const NO_CHARACTER: Cause = Cause { title: "no character has this code point", hint: TRY };

pub fn variable(call: &mut Call) -> ArrayRef {
    let name = call.operands[0].texts();
    call.each_as::<StringViewArray, _>(|row| {
        Some(std::env::var_os(name(row)?).ok_or(UNSET).and_then(|value| value.into_string().map_err(|_| NOT_TEXT)))
    })
}

pub fn character(call: &mut Call) -> ArrayRef {
    let code = call.operands[0].values::<Int>();
    call.each_as::<StringViewArray, _>(|row| {
        Some(code(row)?.try_into().ok().and_then(char::from_u32).map(String::from).ok_or(NO_CHARACTER))
    })
}

pub fn concat(call: &mut Call) -> ArrayRef {
    let parts = call.operands.iter().map(|operand| operand.texts()).collect_vec();
    call.each_as::<StringViewArray, _>(|row| {
        let length: usize = parts.iter().map(|part| part(row).map(str::len)).sum::<Option<_>>()?;
        Some(if length > LONGEST_TEXT {
            Err(TOO_LONG)
        } else {
            Ok(parts.iter().filter_map(|part| part(row)).collect::<String>())
        })
    })
}

pub fn function(call: &mut Call, function: Function) -> Result<ArrayRef> {
    let operands = call.operands;
    let text = operands[0].texts();
    Ok(match function {
        Function::Like => match like(&operands[0], &operands[1]) {
            Ok(found) => Arc::new(found),
            // Arrow makes a regular expression of a pattern, and refuses a large one.
            Err(_) => {
                let pattern = operands[1].texts();
                call.each_as::<BooleanArray, _>(|row| Some(Ok(is_like(text(row)?, pattern(row)?))))
            }
        },
        Function::StartsWith => Arc::new(starts_with(&operands[0], &operands[1])?),
        Function::EndsWith => Arc::new(ends_with(&operands[0], &operands[1])?),
        Function::Contains => Arc::new(contains(&operands[0], &operands[1])?),
        Function::IndexOf => {
            let part = operands[1].texts();
            call.each::<Int>(|row| {
                let text = text(row)?;
                Some(Ok(text.find(part(row)?).map_or(0, |offset| text[..offset].chars().count() as i64 + 1)))
            })
        }
        Function::Upper => call.each_text(|row| Some(text(row)?.to_uppercase())),
        Function::Lower => call.each_text(|row| Some(text(row)?.to_lowercase())),
        Function::Trim => call.each_text(|row| Some(text(row)?.trim())),
        Function::TrimStart => call.each_text(|row| Some(text(row)?.trim_start())),
        Function::TrimEnd => call.each_text(|row| Some(text(row)?.trim_end())),
        Function::StripStart | Function::StripEnd => {
            let unwanted = operands[1].texts();
            call.each_text(|row| {
                let (text, unwanted) = (text(row)?, unwanted(row)?);
                let strips = |character: char| unwanted.contains(character);
                Some(if function == Function::StripStart {
                    text.trim_start_matches(strips)
                } else {
                    text.trim_end_matches(strips)
                })
            })
        }
        Function::Translate => {
            let (old, new) = (operands[1].texts(), operands[2].texts());
            call.each_text(|row| {
                let (old, new) = (old(row)?, new(row)?);
                let translated = |own| old.chars().position(|it| it == own).map_or(Some(own), |at| new.chars().nth(at));
                Some(text(row)?.chars().filter_map(translated).collect::<String>())
            })
        }
        Function::Repeat => {
            let count = operands[1].values::<Int>();
            call.each_as::<StringViewArray, _>(|row| {
                let (text, count) = (text(row)?, count(row)?.max(0) as usize);
                Some(room_for(0, count, text).map(|()| text.repeat(count)))
            })
        }
        Function::CodePoint => call.each::<Int>(|row| Some(Ok(text(row)?.chars().next().map_or(0, |it| it as i64)))),
        Function::ByteLength => call.each::<Int>(|row| Some(Ok(text(row)?.len() as i64))),
        Function::Md5 => call.each_text(|row| Some(format!("{:x}", Md5::digest(text(row)?)))),
        Function::PadLeft | Function::PadRight => {
            let (width, fill) = (operands[1].values::<Int>(), operands[2].texts());
            call.each_as::<StringViewArray, _>(|row| {
                let text = text(row)?;
                let padding = padding(text, width(row)?, fill(row)?);
                Some(padding.map(|padding| {
                    if function == Function::PadLeft { padding + text } else { text.to_owned() + &padding }
                }))
            })
        }
        Function::Reverse => call.each_text(|row| Some(text(row)?.chars().rev().collect::<String>())),
        Function::Length => call.each::<Int>(|row| Some(Ok(text(row)?.chars().count() as i64))),
        Function::Replace => {
            let (old, new) = (operands[1].texts(), operands[2].texts());
            call.each_as::<StringViewArray, _>(|row| Some(replace(text(row)?, old(row)?, new(row)?)))
        }
        Function::Substring => {
            let (start, length) = (operands[1].values::<Int>(), operands[2].values::<Int>());
            parts(&operands[0].clone().into_array(call.rows), |row, text| {
                Some(substring(text, start(row)?, length(row)?))
            })
        }
        Function::EditDistance => {
            let other = operands[1].texts();
            call.each::<Int>(|row| Some(edit_distance(text(row)?, other(row)?)))
        }
        _ => unreachable!("not a function on text"),
    })
}

fn edit_distance(a: &str, b: &str) -> Result<i64, Cause> {
    let pairs = a.chars().count().saturating_mul(b.chars().count());
    if pairs > MOST_PAIRS { Err(TOO_MANY_PAIRS) } else { Ok(strsim::levenshtein(a, b) as i64) }
}

/// After a mismatch, the latest `%` takes one more character.
fn is_like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern, mut retry) = (text.chars(), pattern.chars(), None);
    loop {
        let fits = match pattern.next() {
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some('\\') => text.next() == pattern.next().or(Some('\\')),
            None if text.as_str().is_empty() => return true,
            wanted => text.next() == wanted,
        };
        if !fits {
            let Some((later, rest)) = &mut retry else { return false };
            if later.next().is_none() {
                return false;
            }
            (text, pattern) = (later.clone(), rest.clone());
        }
    }
}

/// Refuses a text of so many bytes and so many copies of a piece, before it is built, if it is too long.
pub fn room_for(bytes: usize, copies: usize, piece: &str) -> Result<(), Cause> {
    if copies.saturating_mul(piece.len()).saturating_add(bytes) <= LONGEST_TEXT { Ok(()) } else { Err(TOO_LONG) }
}

/// What the text lacks to be `width` characters long.
fn padding(text: &str, width: i64, fill: &str) -> Result<String, Cause> {
    if width > WIDEST_PADDING {
        return Err(TOO_WIDE);
    }
    Ok(fill.chars().cycle().take((width.max(0) as usize).saturating_sub(text.chars().count())).collect())
}

fn replace(text: &str, old: &str, new: &str) -> Result<String, Cause> {
    if old.is_empty() {
        return Ok(text.to_owned());
    }
    if new.len() > old.len() {
        let count = text.matches(old).count();
        room_for(text.len() - count * old.len(), count, new)?;
    }
    Ok(text.replace(old, new))
}

/// As in SQL, the places before the first count towards the length.
fn substring(text: &str, start: i64, length: i64) -> Range<usize> {
    let [start, end] =
        [start, start.saturating_add(length.max(0))].map(|place| text.len().min((place.max(1) - 1) as usize));
    if text.as_bytes()[..end].is_ascii() {
        return start..end;
    }
    let offset = |place| text.char_indices().nth(place).map_or(text.len(), |(offset, _)| offset);
    offset(start)..offset(end)
}

/// The bytes that `cut` picks of each text, without a copy of them.
fn parts(texts: &ArrayRef, cut: impl Fn(usize, &str) -> Option<Range<usize>>) -> ArrayRef {
    let (texts, mut nulls, mut longest) = (texts.as_string_view(), NullBufferBuilder::new(texts.len()), 0);
    let view = |(row, text): (usize, Option<&str>)| {
        let part = text.and_then(|text| Some((text, cut(row, text)?)));
        nulls.append(part.is_some());
        let ((text, bytes), whole) = (part.unwrap_or_default(), ByteView::from(texts.views()[row]));
        longest = bytes.len().max(longest);
        make_view(text[bytes.clone()].as_bytes(), whole.buffer_index, whole.offset.wrapping_add(bytes.start as u32))
    };
    let views = texts.iter().enumerate().map(view).collect();
    let buffers = if longest > MAX_INLINE_VIEW_LEN as usize { texts.data_buffers().to_vec() } else { Vec::new() };
    // SAFETY: each view was made from a slice of a text. A long slice is of a long text, and so in that one's buffer.
    Arc::new(unsafe { StringViewArray::new_unchecked(views, buffers, nulls.finish()) })
}
