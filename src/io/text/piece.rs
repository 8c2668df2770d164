//! Some whole lines of a file, and the faults in them. A line ends in LF, CRLF or CR.

use std::fmt::Display;
use std::ops::{Deref, Range};

use memchr::{memchr, memchr_iter, memchr2_iter};

use super::TextFile;
use crate::io::{Place, ReadError, Reject, Spot};

/// Stands for each byte that is not UTF-8.
const SUBSTITUTE: char = '\x1A';
/// A position has its offset in this many low bits, and its file in the others.
pub const OFFSET_BITS: u32 = 42;

pub struct Piece<'a> {
    source: &'a TextFile,
    text: &'a str,
    /// The bytes, if they are not UTF-8.
    damaged: Option<&'a [u8]>,
    pub(super) offset: u64,
    line: u64,
    /// Whether no row can go on past it.
    pub is_last: bool,
}

/// Why a row cannot be read. It is an error, or with `onError: "reject"` a reason to set the row aside.
pub struct Flaw {
    /// Its whole lines, without the last one's end.
    pub row: Range<usize>,
    /// An error names the line that has this offset.
    pub at: usize,
    pub cause: String,
    pub hint: Option<String>,
}

impl<'a> Piece<'a> {
    /// Text with bytes that are not UTF-8 is mended in `spare`.
    pub(super) fn new(source: &'a TextFile, bytes: &'a [u8], spare: &'a mut String, offset: u64, line: u64) -> Self {
        let (text, damaged) = match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => (text, None),
            Err(_) => {
                for chunk in bytes.utf8_chunks() {
                    spare.push_str(chunk.valid());
                    spare.extend(chunk.invalid().iter().map(|_| SUBSTITUTE));
                }
                (spare.as_str(), Some(bytes))
            }
        };
        Self { source, text, damaged, offset, line, is_last: true }
    }

    /// Its file's place among the table's.
    pub fn file(&self) -> usize {
        self.source.index
    }

    pub fn starts_file(&self) -> bool {
        self.offset == 0
    }

    pub fn ends_file(&self) -> bool {
        self.source.size().is_ok_and(|size| self.offset + self.len() as u64 == size)
    }

    /// Whether flawed rows are set aside.
    pub fn rejects(&self) -> bool {
        self.source.rejects
    }

    /// A number for an offset that grows through all the table's files, and that [`super::Rows`] can look up.
    #[inline]
    pub fn position(&self, offset: usize) -> u64 {
        ((self.file() as u64) << OFFSET_BITS) + self.offset + offset as u64
    }

    /// The flaw of a row that has bytes outside the encoding. Every row must be put to this.
    #[inline]
    pub fn damage(&self, row: Range<usize>) -> Option<Flaw> {
        self.damaged.and_then(|damaged| self.damage_among(damaged, row))
    }

    #[cold]
    fn damage_among(&self, damaged: &[u8], row: Range<usize>) -> Option<Flaw> {
        let at = row.clone().find(|&offset| damaged[offset] != self.as_bytes()[offset])?;
        let cause = format!("the bytes are not {} text", self.source.encoding().name());
        Some(Flaw {
            row,
            at,
            cause,
            hint: Some(r#"name the file's encoding, as in `with {encoding: "latin1"}`"#.into()),
        })
    }

    pub fn error(&self, cause: impl Display) -> ReadError {
        self.source.error(cause)
    }

    #[cold]
    pub fn place(&self, offset: usize) -> String {
        self.source.place(self.line_at(offset))
    }

    pub fn error_at(&self, offset: usize, cause: impl Display) -> ReadError {
        ReadError::at(self.place(offset), cause)
    }

    pub fn failure(&self, flaw: Flaw) -> ReadError {
        ReadError { hint: flaw.hint, ..self.error_at(flaw.at, flaw.cause) }
    }

    /// Right in a file's head and in whatever becomes an error, but not in the reason for a reject.
    pub fn line_at(&self, offset: usize) -> u64 {
        self.lines_at([offset]).sum()
    }

    /// The line of each of some ascending offsets.
    pub(super) fn lines_at(&self, offsets: impl IntoIterator<Item = usize>) -> impl Iterator<Item = u64> {
        let (mut ends, mut line) = (line_ends(self.as_bytes()).peekable(), self.line);
        offsets.into_iter().map(move |offset| {
            while ends.next_if(|&end| end < offset).is_some() {
                line += 1;
            }
            line
        })
    }

    /// How many lines start in its first `length` bytes, or end in them if a line may go on in the next piece.
    pub(super) fn count_lines(&self, length: usize) -> u64 {
        let bytes = &self.as_bytes()[..length];
        let ends =
            if memchr(b'\r', bytes).is_none() { memchr_iter(b'\n', bytes).count() } else { line_ends(bytes).count() };
        ends as u64 + u64::from(!self.source.cuts_lines && !matches!(bytes, [] | [.., b'\n' | b'\r']))
    }

    pub(super) fn set_aside(&self, flaws: Vec<Flaw>) -> Vec<Reject> {
        let bytes = self.damaged.unwrap_or(self.as_bytes());
        let lines: Vec<_> = self.lines_at(flaws.iter().map(|flaw| flaw.row.start)).collect();
        let reject = |(flaw, line): (Flaw, u64)| Reject {
            place: Place { file: self.source.shown().clone(), spot: Spot::Line(line) },
            reason: flaw.cause,
            text: String::from_utf8_lossy(&bytes[flaw.row]).into(),
        };
        flaws.into_iter().zip(lines).map(reject).collect()
    }
}

impl Deref for Piece<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.text
    }
}

/// The offset of the last byte of each line end.
pub fn line_ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr2_iter(b'\n', b'\r', bytes).filter(|&end| !bytes[end..].starts_with(b"\r\n"))
}

/// A guess at where a row starts, made by `guess` among the whole lines in the first `reach` bytes.
pub fn among_lines(bytes: &[u8], reach: usize, guess: impl FnOnce(&str) -> usize) -> Option<usize> {
    let line = line_ends(bytes).next()? + 1;
    let lines = bytes.get(line..bytes.len().min(reach)).unwrap_or_default();
    Some(line + guess(simdutf8::basic::from_utf8(&lines[..last_line_start(lines)]).unwrap_or_default()))
}

/// The last offset within the bytes that follows a line end, or else 0.
pub fn last_line_start(bytes: &[u8]) -> usize {
    let ends = memchr2_iter(b'\n', b'\r', &bytes[..bytes.len().saturating_sub(1)]);
    ends.rev().find(|&end| !bytes[end..].starts_with(b"\r\n")).map_or(0, |end| end + 1)
}
