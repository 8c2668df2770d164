//! Cuts text into parts, records and cells.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2};

use super::text::Text;
use crate::io::ReadError;

const MOST_COLUMNS: usize = 100_000;
const MOST_CELL_BYTES: usize = 256 << 20;
const PART_BYTES: usize = 1 << 20;
const QUOTE_HINT: &str =
    r#"write a quote inside a quoted cell twice, or use `with {quote: ""}` if quotes are plain text"#;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

/// A cell without the padding and quotes around it.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub raw: &'a str,
    pub quoted: bool,
}

impl Dialect {
    /// The text of a cell, in which a doubled quote stands for one.
    #[inline]
    pub fn unescape(self, cell: Cell<'_>) -> Cow<'_, str> {
        match self.quote {
            Some(quote) if cell.quoted && cell.raw.as_bytes().contains(&quote) => {
                let quote = char::from(quote).to_string();
                cell.raw.replace(&quote.repeat(2), &quote).into()
            }
            _ => cell.raw.into(),
        }
    }

    /// Cuts the text from `start` on into runs of whole records.
    pub fn split(self, text: &str, mut start: usize) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        while start < text.len() {
            let end = self.record_end_after(text.as_bytes(), start, start + PART_BYTES).unwrap_or(text.len());
            parts.push(start..end);
            start = end;
        }
        parts
    }

    /// Hops from quote to quote, since only a walk from the `start` of a record tells which line ends are quoted.
    fn record_end_after(self, bytes: &[u8], start: usize, goal: usize) -> Option<usize> {
        let line_end = |from: usize| Some(from + memchr2(b'\n', b'\r', bytes.get(from..)?)?);
        let (mut unquoted, mut end) = (start, line_end(goal)?);
        while let Some(found) = self.quote.and_then(|quote| memchr(quote, &bytes[unquoted..end])) {
            let quote = unquoted + found;
            let before = bytes[start..quote].iter().rfind(|&&byte| !self.is_padding(byte));
            let opens_cell = before.is_none_or(|&byte| self.ends_cell(byte));
            unquoted = 1 + if opens_cell { closing_quote(bytes, quote)? } else { quote };
            if unquoted > end {
                end = line_end(unquoted)?;
            }
        }
        Some(end + 1)
    }

    #[inline]
    fn is_padding(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }

    #[inline]
    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || matches!(byte, b'\n' | b'\r')
    }

    /// Looks at eight bytes at a time: most cells are too short to repay a call to `memchr`.
    #[inline]
    fn cell_end(self, bytes: &[u8], mut position: usize) -> usize {
        const ONES: u64 = u64::MAX / 0xFF;
        while let Some(word) = bytes[position..].first_chunk() {
            // The high bit is set in the first byte that equals `byte`, and in none before it.
            let find = |byte: u8| {
                let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
                difference.wrapping_sub(ONES) & !difference & (ONES << 7)
            };
            let found = find(self.delimiter) | find(b'\n') | find(b'\r');
            if found != 0 {
                return position + found.trailing_zeros() as usize / 8;
            }
            position += word.len();
        }
        position + bytes[position..].iter().take_while(|&&byte| !self.ends_cell(byte)).count()
    }
}

fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let quote = bytes[opening];
    let mut position = opening + 1;
    loop {
        position += memchr(quote, &bytes[position..])?;
        if bytes.get(position + 1) != Some(&quote) {
            return Some(position);
        }
        position += 2;
    }
}

pub struct Scanner<'a> {
    text: &'a Text,
    content: &'a str,
    dialect: Dialect,
    position: usize,
    /// Whether the last cell was the last of its record.
    record_ended: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a Text, dialect: Dialect, within: Range<usize>) -> Self {
        Self { text, content: &text[..within.end], dialect, position: within.start, record_ended: false }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Fills `cells` with the next record that is not blank, and gives its offset.
    #[inline]
    pub fn record(&mut self, cells: &mut Vec<Cell<'a>>) -> Result<Option<usize>, ReadError> {
        while self.position < self.content.len() {
            let start = self.position;
            cells.clear();
            self.record_ended = false;
            while !self.record_ended {
                if cells.len() == MOST_COLUMNS {
                    return Err(self
                        .text
                        .error_at(start, format!("the row is over the limit of {MOST_COLUMNS} cells")));
                }
                cells.push(self.cell()?);
            }
            if self.position - start > MOST_CELL_BYTES && cells.iter().any(|cell| cell.raw.len() > MOST_CELL_BYTES) {
                let cause = format!("a cell is over the limit of {} MiB", MOST_CELL_BYTES >> 20);
                return Err(self.text.error_at(start, cause));
            }
            if cells.iter().any(|cell| cell.quoted || !cell.raw.is_empty()) {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    pub fn cell(&mut self) -> Result<Cell<'a>, ReadError> {
        let bytes = self.content.as_bytes();
        let start = self.after_padding(self.position);
        let (cell, end) = if bytes.get(start).is_some_and(|&byte| Some(byte) == self.dialect.quote) {
            self.quoted_cell(start)?
        } else {
            let end = self.dialect.cell_end(bytes, start);
            let mut trimmed = end;
            while trimmed > start && self.dialect.is_padding(bytes[trimmed - 1]) {
                trimmed -= 1;
            }
            (Cell { raw: &self.content[start..trimmed], quoted: false }, end)
        };
        self.record_ended = bytes.get(end) != Some(&self.dialect.delimiter);
        self.position = end + 1;
        if self.record_ended {
            self.position = bytes.len().min(self.position + usize::from(bytes[end..].starts_with(b"\r\n")));
        }
        Ok(cell)
    }

    /// The cell, and the offset of the delimiter or line end after it.
    fn quoted_cell(&self, opening: usize) -> Result<(Cell<'a>, usize), ReadError> {
        let bytes = self.content.as_bytes();
        let Some(closing) = closing_quote(bytes, opening) else {
            return Err(self.text.error_at(opening, "a quote opens a cell and is never closed").hint(QUOTE_HINT));
        };
        let end = self.after_padding(closing + 1);
        if bytes.get(end).is_some_and(|&byte| !self.dialect.ends_cell(byte)) {
            let line = self.text.line_at(closing);
            let cause = format!("a quoted cell is not closed, or has text after its closing quote on line {line}");
            return Err(self.text.error_at(opening, cause).hint(QUOTE_HINT));
        }
        Ok((Cell { raw: &self.content[opening + 1..closing], quoted: true }, end))
    }

    #[inline]
    fn after_padding(&self, mut position: usize) -> usize {
        while self.content.as_bytes().get(position).is_some_and(|&byte| self.dialect.is_padding(byte)) {
            position += 1;
        }
        position
    }
}
