//! Between offsets in bytes and the protocol's lines and columns.

use std::cell::Cell;

use lsp_types::{Position, Range};

/// What a column counts.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Encoding {
    Utf8,
    #[default]
    Utf16,
}

impl Encoding {
    fn width(self, character: char) -> usize {
        if self == Self::Utf8 { character.len_utf8() } else { character.len_utf16() }
    }
}

pub struct Lines<'a> {
    text: &'a str,
    encoding: Encoding,
    starts: Vec<usize>,
    /// The offset last asked for and its column, from which a later one on that line is counted.
    last: Cell<(usize, usize)>,
}

impl<'a> Lines<'a> {
    /// A line ends in `\n`, `\r\n` or `\r`.
    pub fn new(text: &'a str, encoding: Encoding) -> Self {
        let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).filter(|at| !text[*at..].starts_with("\r\n"));
        Self { text, encoding, starts: [0].into_iter().chain(ends.map(|at| at + 1)).collect(), last: Cell::default() }
    }

    /// A place past the end of its line, or of the text, is at that end. One within a character is at its start.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.starts.get(position.line as usize) else { return self.text.len() };
        let mut column = 0;
        let is_past = |(_, character): &(usize, char)| {
            column += self.encoding.width(*character);
            column > position.character as usize || matches!(character, '\n' | '\r')
        };
        self.text[start..].char_indices().find(is_past).map_or(self.text.len(), |(at, _)| start + at)
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts.partition_point(|start| *start <= offset) - 1;
        let is_on_the_way = |(last, _): &(usize, usize)| (self.starts[line]..=offset).contains(last);
        let (from, column) = Some(self.last.get()).filter(is_on_the_way).unwrap_or((self.starts[line], 0));
        let column = column + self.text[from..offset].chars().map(|it| self.encoding.width(it)).sum::<usize>();
        self.last.set((offset, column));
        Position::new(line as u32, column as u32)
    }

    pub fn range(&self, bytes: &std::ops::Range<usize>) -> Range {
        Range::new(self.position(bytes.start), self.position(bytes.end))
    }
}
