//! Where the rows of some files are, once a survey has found them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::piece::OFFSET_BITS;
use super::{Piece, TextFile};
use crate::io::{ReadError, Request};

/// Some whole rows of one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub file: usize,
    pub offset: u64,
    pub length: usize,
    /// Its first line, and how many it has.
    pub line: u64,
    pub lines: u64,
    pub rows: usize,
    /// The rows that are set aside, counted in bytes from the part's start.
    pub holes: Vec<Range<usize>>,
}

impl Part {
    /// Works on its text, with blank lines for the holes.
    pub fn with_piece<T>(&self, files: &[TextFile], work: impl FnOnce(&mut Piece) -> T) -> Result<T, ReadError> {
        let file = &files[self.file];
        file.with_bytes(self.offset, self.length, |bytes| {
            for hole in &self.holes {
                bytes[hole.clone()].iter_mut().filter(|byte| !b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
            }
            file.with_piece(bytes, self.offset, self.line, true, work)
        })
    }
}

/// Looks up a row by its [`Piece::position`], for an error to quote and place it.
pub struct Rows<'a> {
    pub files: &'a [TextFile],
    pub(super) parts: &'a [Part],
    pub(super) request: &'a Request,
}

impl Rows<'_> {
    /// The row's file, by its place among the table's, and the text from the row on. Some more rows follow, if any do.
    pub fn text(&self, position: u64) -> Result<(usize, String), ReadError> {
        const ENOUGH_BYTES: usize = 64 << 10;
        let ((parts, mut start), mut text) = (self.find(position), String::new());
        for part in parts.iter().take_while(|part| part.file == parts[0].file) {
            part.with_piece(self.files, |piece| text.push_str(&piece[std::mem::take(&mut start)..]))?;
            if text.len() >= ENOUGH_BYTES {
                break;
            }
        }
        Ok((parts[0].file, text))
    }

    /// How an error names all the files.
    pub fn shown(&self) -> String {
        self.request.shown()
    }

    /// The file and line, as an error names them.
    pub fn place(&self, position: u64) -> Result<String, ReadError> {
        let (parts, start) = self.find(position);
        parts[0].with_piece(self.files, |piece| self.files[piece.file()].place(piece.line_at(start)))
    }

    /// The parts from the row's own on, and its offset in that.
    fn find(&self, position: u64) -> (&[Part], usize) {
        let (file, offset) = ((position >> OFFSET_BITS) as usize, position % (1 << OFFSET_BITS));
        let parts = &self.parts[self.parts.partition_point(|part| (part.file, part.offset) <= (file, offset)) - 1..];
        (parts, (offset - parts[0].offset) as usize)
    }
}
