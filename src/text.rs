//! Text as people are shown it, and the wording that messages share.

use std::any::Any;
use std::fmt::Display;

use indicatif::HumanCount;
use unicode_width::UnicodeWidthStr;

/// Whether the character would move the cursor, change the terminal's state or reorder the line.
pub fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn push_escaped(line: &mut String, character: char) {
    if is_unsafe(character) { line.extend(character.escape_default()) } else { line.push(character) }
}

pub fn escaped(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    text.chars().for_each(|character| push_escaped(&mut line, character));
    line
}

/// The columns that escaped text takes.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Any text as a harmless line of at most `room` columns.
pub fn one_line(text: &str, room: usize) -> String {
    let line = escaped(text);
    if width(&line) > room { keep_start(&line, room) } else { line }
}

/// Whole pieces are measured, here and in [`keep_end`], since a character's width may depend on its neighbours.
pub fn keep_start(text: &str, room: usize) -> String {
    let starts = text.char_indices().map(|(end, _)| &text[..end]);
    format!("{}…", starts.take_while(|start| width(start) < room).last().unwrap_or_default())
}

pub fn keep_end(text: &str, room: usize) -> String {
    let ends = text.char_indices().rev().map(|(start, _)| &text[start..]);
    format!("…{}", ends.take_while(|end| width(end) < room).last().unwrap_or_default())
}

/// At most so many characters, and then the `mark` if there are more.
pub fn shortened(text: &str, most: usize, mark: &str) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}{mark}", &text[..end]))
}

/// Breaks at spaces. A word longer than the room has a line to itself.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if width(line) + width(word) < room => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    lines
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), plural(count))
}

/// The ending of a noun that follows the count.
pub fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// The line that holds an offset, from 1.
pub fn line_at(text: impl AsRef<[u8]>, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_ref()[..offset]).count()
}

/// The offset of a line's character. Both count from 1.
pub fn offset_at(text: &str, line: usize, column: usize) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    start + text[start..].chars().take(column.saturating_sub(1)).map(char::len_utf8).sum::<usize>()
}

/// An error's words, without the system's number for it.
pub fn cause(error: impl Display) -> String {
    error.to_string().split(" (os error").take(1).collect()
}

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked")
}
