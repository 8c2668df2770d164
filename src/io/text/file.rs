//! One file as UTF-8 text, read a stretch at a time.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use encoding_rs::{Encoding, UTF_8};

use super::decode::Decoded;
use super::foreign::{self, TELLING_BYTES};
use super::piece::{Piece, last_line_start, line_ends};
use super::{MOST_ROW_BYTES, Syntax};
use crate::io::{Input, ReadError};
use crate::value::Name;

thread_local! {
    /// Memory that has been read into before is quicker to read into again.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}
const MOST_BUFFER_BYTES: usize = 8 << 20;

pub struct TextFile {
    /// Its place among the table's files.
    pub(super) index: usize,
    pub(super) rejects: bool,
    pub(super) cuts_lines: bool,
    input: Input,
    encoding: &'static Encoding,
    /// Left until it is needed, which it is not if the cache knows the file.
    content: OnceLock<Content>,
    decoding: Mutex<()>,
}

struct Content {
    text: Input,
    /// Without any byte-order mark.
    bytes: Range<u64>,
    encoding: &'static Encoding,
}

impl TextFile {
    /// A byte-order mark overrides `encoding`.
    pub(super) fn new(index: usize, input: Input, encoding: &'static Encoding) -> Self {
        let (rejects, cuts_lines, content, decoding) = Default::default();
        Self { index, rejects, cuts_lines, input, encoding, content, decoding }
    }

    /// Works on all the text of a file, for a format that cannot be read by parts.
    pub fn with_whole<T>(
        input: &Input,
        encoding: &'static Encoding,
        work: impl FnOnce(&str) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        let file = Self::new(0, input.clone(), encoding);
        file.with_lines(0, 1, file.size()? as usize, |piece| match piece.damage(0..piece.len()) {
            Some(flaw) => Err(piece.failure(flaw)),
            None => work(piece),
        })?
    }

    /// The same file, as a syntax and the option `onError` have it read.
    pub(super) fn read_as<S: Syntax>(self, rejects: bool) -> Self {
        Self { rejects, cuts_lines: S::CUTS_LINES, ..self }
    }

    pub fn shown(&self) -> &Name {
        self.input.shown()
    }

    pub fn error(&self, cause: impl Display) -> ReadError {
        self.input.error(cause)
    }

    pub fn error_at(&self, line: u64, cause: impl Display) -> ReadError {
        ReadError::at(self.place(line), cause)
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.shown())
    }

    /// Shows ever more of the first lines to `read`, until it has an answer. It must have one for the last piece.
    pub fn head<T>(&self, mut read: impl FnMut(&Piece) -> Option<T>) -> Result<T, ReadError> {
        let mut length = 64 << 10;
        loop {
            let answer = self.with_lines(0, 1, length, |piece| {
                piece.is_last |= length > MOST_ROW_BYTES && !piece.is_empty();
                if piece.is_empty() && !piece.is_last { None } else { read(piece) }
            })?;
            match answer {
                Some(answer) => return Ok(answer),
                None if length > MOST_ROW_BYTES => return Err(self.overlong(1)),
                None => length = (length * 8).min(MOST_ROW_BYTES + 2),
            }
        }
    }

    /// Shows `read` the end of the file, none of it before `start`, and the offset of the first whole line in that.
    pub fn tail<T>(&self, start: u64, read: impl FnOnce(&Piece, usize) -> T) -> Result<T, ReadError> {
        const LENGTH: usize = 32 << 10;
        let offset = self.size()?.saturating_sub(LENGTH as u64).max(start);
        self.with_lines(offset, 0, LENGTH, |piece| {
            let after_cut_line = || line_ends(piece.as_bytes()).next().map_or(piece.len(), |end| end + 1);
            read(piece, if offset == start { 0 } else { after_cut_line() })
        })
    }

    /// Shows `read` the text from an offset on, a piece at a time. It says how much of each was whole rows.
    /// A row that is over the limit ends the walk.
    pub fn walk(
        &self,
        mut offset: u64,
        mut read: impl FnMut(&Piece) -> Result<usize, ReadError>,
    ) -> Result<(), ReadError> {
        let mut length = 1 << 20;
        while offset < self.size()? && length <= MOST_ROW_BYTES {
            match self.with_lines(offset, 0, length, |piece| read(piece))?? {
                0 => length *= 4,
                whole => offset += whole as u64,
            }
        }
        Ok(())
    }

    pub(super) fn overlong(&self, line: u64) -> ReadError {
        self.error_at(line, format!("the row is over the limit of {} MiB", MOST_ROW_BYTES >> 20))
    }

    pub(super) fn size(&self) -> Result<u64, ReadError> {
        self.content().map(|content| content.bytes.end - content.bytes.start)
    }

    pub(super) fn encoding(&self) -> &'static Encoding {
        self.content.get().map_or(self.encoding, |content| content.encoding)
    }

    /// Works on the whole lines among `length` bytes from the start of a line.
    pub(super) fn with_lines<T>(
        &self,
        offset: u64,
        line: u64,
        length: usize,
        work: impl FnOnce(&mut Piece) -> T,
    ) -> Result<T, ReadError> {
        let is_last = offset + length as u64 >= self.size()?;
        // One byte more tells a CR from the start of a CRLF.
        self.with_bytes(offset, length + 1, |bytes| {
            let end = if is_last { bytes.len() } else { self.last_cut(bytes) };
            self.with_piece(&bytes[..end], offset, line, is_last, work)
        })
    }

    /// The last offset within the bytes at which a piece may end.
    pub(super) fn last_cut(&self, bytes: &[u8]) -> usize {
        const LONGEST_CHARACTER: usize = 4;
        if !self.cuts_lines {
            return last_line_start(bytes);
        }
        let splits_nothing = |at: &usize| !matches!(bytes[at - 1..], [b'\r', b'\n', ..] | [_, 0x80..0xC0, ..]);
        // Only bytes that are not UTF-8 have no such offset among the last few.
        let any = if bytes.len() > LONGEST_CHARACTER { bytes.len() - 1 } else { 0 };
        (1..bytes.len()).rev().take(LONGEST_CHARACTER).find(splits_nothing).unwrap_or(any)
    }

    pub(super) fn with_piece<T>(
        &self,
        bytes: &[u8],
        offset: u64,
        line: u64,
        is_last: bool,
        work: impl FnOnce(&mut Piece) -> T,
    ) -> T {
        let mut spare = String::new();
        let mut piece = Piece::new(self, bytes, &mut spare, offset, line);
        piece.is_last = is_last;
        work(&mut piece)
    }

    /// Works on `length` bytes, or as many as there are.
    pub(super) fn with_bytes<T>(
        &self,
        offset: u64,
        length: usize,
        work: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T, ReadError> {
        let (Content { text, bytes, .. }, mut buffer) = (self.content()?, BUFFER.take());
        let length = (length as u64).min(self.size()? - offset) as usize;
        buffer.resize(buffer.len().max(length), 0);
        text.read_at(bytes.start + offset, &mut buffer[..length])?;
        let result = work(&mut buffer[..length]);
        if buffer.len() <= MOST_BUFFER_BYTES {
            BUFFER.set(buffer);
        }
        Ok(result)
    }

    fn content(&self) -> Result<&Content, ReadError> {
        let _alone = self.content.get().is_none().then(|| self.decoding.lock());
        if let Some(content) = self.content.get() {
            return Ok(content);
        }
        let size = self.input.size()?;
        let head = self.input.bytes(0..size.min(TELLING_BYTES))?;
        let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((self.encoding, 0));
        foreign::refuse(&self.input, &head, encoding == UTF_8)?;
        let content = if encoding == UTF_8 {
            Content { text: self.input.clone(), bytes: mark as u64..size, encoding }
        } else {
            let text = self.input.spool(Decoded::new(self.input.reader(mark as u64), encoding))?;
            Content { bytes: 0..text.size()?, text, encoding }
        };
        Ok(self.content.get_or_init(|| content))
    }
}
