//! The careful scanner, which cuts text into records and cells whatever its quotes and padding.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2};
use serde::{Deserialize, Serialize};

use crate::io::text::{Flaw, Piece};

pub const MOST_COLUMNS: usize = 100_000;
const QUOTE_HINT: &str =
    r#"write a quote inside a quoted cell twice, or use `with {quote: ""}` if quotes are plain text"#;

#[derive(Clone, Copy, Serialize, Deserialize)]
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
    #[inline(always)]
    pub fn unescape(self, cell: Cell<'_>) -> Cow<'_, str> {
        match self.quote {
            Some(quote) if cell.quoted => undouble(cell.raw, quote),
            _ => cell.raw.into(),
        }
    }

    /// The cell that a scanner has found between two separators.
    #[inline(always)]
    pub fn cell(self, mut text: &str) -> Cell<'_> {
        while text.as_bytes().first().is_some_and(|&byte| self.is_padding(byte)) {
            text = &text[1..];
        }
        while text.as_bytes().last().is_some_and(|&byte| self.is_padding(byte)) {
            text = &text[..text.len() - 1];
        }
        let quoted = text.as_bytes().first().is_some_and(|&byte| Some(byte) == self.quote);
        Cell { raw: if quoted { &text[1..text.len() - 1] } else { text }, quoted }
    }

    /// Whether a record is nothing but padding and delimiters.
    #[inline]
    pub fn is_blank(self, record: &[u8]) -> bool {
        record.iter().all(|&byte| self.is_padding(byte) || self.ends_cell(byte))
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

fn undouble(raw: &str, quote: u8) -> Cow<'_, str> {
    let (mut text, mut start) = (String::new(), 0);
    for doubled in memchr_iter(quote, raw.as_bytes()).step_by(2) {
        text.reserve(raw.len() - start);
        text.push_str(&raw[start..doubled]);
        start = doubled + 1;
    }
    if start == 0 { raw.into() } else { (text + &raw[start..]).into() }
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

/// Why a record cannot be cut into cells. Quotes are given by their offsets.
pub enum Broken {
    Unclosed { opening: usize },
    TextAfterQuote { opening: usize, closing: usize },
    TooWide { cell: usize },
}

impl Broken {
    /// The record from `start` is taken to end with the line on which it goes wrong.
    pub fn flaw(self, piece: &Piece, start: usize) -> Flaw {
        let (Self::Unclosed { opening: at } | Self::TextAfterQuote { opening: at, .. } | Self::TooWide { cell: at }) =
            self;
        let row = start..memchr2(b'\n', b'\r', &piece.as_bytes()[at..]).map_or(piece.len(), |end| at + end);
        let cause = match self {
            Self::Unclosed { .. } => "a quote opens a cell and is never closed".into(),
            Self::TextAfterQuote { closing, .. } => {
                let line = if piece.rejects() { String::new() } else { format!(" on line {}", piece.line_at(closing)) };
                format!("a quoted cell is not closed, or has text after its closing quote{line}")
            }
            Self::TooWide { .. } => {
                let cause = format!("the row is over the limit of {MOST_COLUMNS} cells");
                return Flaw { row, at: start, cause, hint: None };
            }
        };
        Flaw { row, at, cause, hint: Some(QUOTE_HINT.into()) }
    }
}

pub struct Record<'a> {
    pub start: usize,
    /// The offset after its line end.
    pub end: usize,
    pub cells: Vec<Cell<'a>>,
}

#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a str,
    dialect: Dialect,
    /// The offset of the next record.
    pub position: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, dialect: Dialect, position: usize) -> Self {
        Self { text, dialect, position }
    }

    /// The records up to the end of the text, or to a broken one.
    pub fn records(mut self) -> impl Iterator<Item = Record<'a>> {
        std::iter::from_fn(move || self.record().ok()?)
    }

    /// The next record that is not blank.
    pub fn record(&mut self) -> Result<Option<Record<'a>>, Broken> {
        while self.position < self.text.len() {
            if matches!(self.text.as_bytes()[self.position], b'\r' | b'\n') {
                self.position += 1;
                continue;
            }
            let (start, text, dialect, mut cells) = (self.position, self.text, self.dialect, Vec::new());
            self.cells(|start, end| cells.push(dialect.cell(&text[start..end])))?;
            if !dialect.is_blank(&text.as_bytes()[start..self.position]) {
                return Ok(Some(Record { start, end: self.position, cells }));
            }
        }
        Ok(None)
    }

    /// Passes one record, and tells where each of its cells starts and where the separator after that is.
    #[inline]
    pub fn cells(&mut self, mut found: impl FnMut(usize, usize)) -> Result<(), Broken> {
        let (bytes, mut start) = (self.text.as_bytes(), self.position);
        for _ in 0..MOST_COLUMNS {
            let first = self.after_padding(start);
            let is_quoted = bytes.get(first).is_some_and(|&byte| Some(byte) == self.dialect.quote);
            let end = if is_quoted { self.quoted_cell_end(first)? } else { self.dialect.cell_end(bytes, first) };
            found(start, end);
            start = end + 1;
            if bytes.get(end) != Some(&self.dialect.delimiter) {
                self.position = bytes.len().min(start + usize::from(bytes[end..].starts_with(b"\r\n")));
                return Ok(());
            }
        }
        Err(Broken::TooWide { cell: start })
    }

    fn quoted_cell_end(&self, opening: usize) -> Result<usize, Broken> {
        let bytes = self.text.as_bytes();
        let closing = closing_quote(bytes, opening).ok_or(Broken::Unclosed { opening })?;
        let end = self.after_padding(closing + 1);
        let is_end = bytes.get(end).is_none_or(|&byte| self.dialect.ends_cell(byte));
        if is_end { Ok(end) } else { Err(Broken::TextAfterQuote { opening, closing }) }
    }

    #[inline]
    fn after_padding(&self, mut position: usize) -> usize {
        while self.text.as_bytes().get(position).is_some_and(|&byte| self.dialect.is_padding(byte)) {
            position += 1;
        }
        position
    }
}
