//! What is around and between a file's rows, and the walk from each row to the next.

use std::ops::Range;

use memchr::{memchr, memchr2};
use serde::{Deserialize, Serialize};

use super::defect::{Cause, Defect, Scanned};
use super::syntax::{self, peek, space, unquote};
use crate::io::text::{Piece, line_ends};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    /// Each value is a row, on a line of its own.
    Lines,
    /// Each value is a row, on several lines.
    Sequence,
    /// The rows are the elements of the array that the path leads to in each value.
    Arrays {
        path: Vec<String>,
        /// Whether the path was found rather than given, so that the objects on it may hold nothing else.
        is_assumed: bool,
    },
}

impl Frame {
    /// Where a row seems to start in some bytes from the middle of the file.
    pub fn guess_start(&self, bytes: &[u8], reach: usize) -> Option<usize> {
        const CONVINCING_BYTES: usize = 8 << 10;
        match self {
            Self::Lines => return line_ends(bytes).next().map(|end| end + 1),
            Self::Sequence => return unindented(bytes),
            Self::Arrays { .. } => {}
        }
        // After any other comma, the values soon end in something else.
        let (bytes, mut at) = (&bytes[..bytes.len().min(reach)], 0);
        loop {
            let start = space(bytes, at + memchr(b',', &bytes[at..])? + 1);
            let (mut next, mut is_open) = (start, true);
            while is_open && next < bytes.len().min(start + CONVINCING_BYTES) {
                at = syntax::value(bytes, next, 0).map_or_else(|defect| defect.at, |end| space(bytes, end));
                is_open = at == bytes.len() || bytes[at] == b',' && at > next;
                next = space(bytes, at + 1);
            }
            if is_open {
                return Some(start).filter(|start| *start < bytes.len());
            }
        }
    }
}

/// The start of the next line that opens an object or array.
fn unindented(bytes: &[u8]) -> Option<usize> {
    line_ends(bytes).map(|end| end + 1).find(|start| matches!(peek(bytes, *start), b'{' | b'['))
}

/// A walk through a piece, which starts with its file or where a row is due.
pub struct Walk<'a> {
    frame: &'a Frame,
    piece: &'a Piece<'a>,
    bytes: &'a [u8],
    /// How far it has come. What is left when it stops belongs to the next piece.
    pub at: usize,
    is_outside: bool,
    /// The rows that it has passed over.
    pub defects: Vec<(Range<usize>, Defect)>,
}

impl<'a> Walk<'a> {
    /// `text` is the piece's, perhaps with some rows blanked.
    pub fn new(frame: &'a Frame, piece: &'a Piece, text: &'a str) -> Self {
        let is_outside = piece.starts_file() && matches!(frame, Frame::Arrays { .. });
        Self { frame, piece, bytes: text.as_bytes(), at: 0, is_outside, defects: Vec::new() }
    }

    /// The next row that `read` finds whole. It fails where there is no telling how the rows go on.
    #[inline(always)]
    pub fn next(&mut self, mut read: impl FnMut(usize) -> Scanned) -> Scanned<Option<Range<usize>>> {
        if std::mem::take(&mut self.is_outside) {
            match self.enter(0) {
                Ok(start) => self.at = start,
                Err(defect) => return if self.is_cut(defect) { Ok(None) } else { Err(defect) },
            }
        }
        loop {
            let start = space(self.bytes, self.at);
            self.at = start;
            if start == self.bytes.len() {
                return Ok(None);
            }
            match read(start).and_then(|end| Ok((end, self.after(end)?))) {
                Ok((end, next)) => {
                    self.at = next;
                    return Ok(Some(start..end));
                }
                Err(defect) if self.pass_over(start, defect)? => {}
                Err(_) => return Ok(None),
            }
        }
    }

    /// Whether more of the file may mend it.
    fn is_cut(&self, defect: Defect) -> bool {
        defect.at >= self.bytes.len() && !self.piece.is_last
    }

    /// Notes a row's defect and moves to the next row. Says whether to go on.
    #[cold]
    fn pass_over(&mut self, start: usize, mut defect: Defect) -> Scanned<bool> {
        let (bytes, whole) = (self.bytes, syntax::value(self.bytes, start, 0));
        // A row that is set aside leaves its comma behind.
        if self.piece.rejects() && matches!(self.frame, Frame::Arrays { .. }) && matches!(bytes[start], b',' | b']') {
            return match self.after(start) {
                Ok(next) => {
                    self.at = next;
                    Ok(true)
                }
                Err(defect) if self.is_cut(defect) => Ok(false),
                Err(defect) => Err(defect),
            };
        }
        let (end, next) = match whole.and_then(|end| Ok((end, self.after(end)?))) {
            Ok(ends) => ends,
            Err(broken) if self.is_cut(broken) => return Ok(false),
            Err(broken) => {
                let (rest, is_lines) = (&bytes[start..], *self.frame == Frame::Lines);
                let length = match self.frame {
                    Frame::Lines => memchr2(b'\n', b'\r', rest),
                    Frame::Sequence => unindented(rest),
                    Frame::Arrays { .. } => return Err(broken),
                };
                let is_final = self.piece.is_last || !self.piece.rejects();
                let Some(length) = length.or(is_final.then_some(rest.len())) else { return Ok(false) };
                let is_unfinished = is_lines && (broken.at > start + length || broken.at == bytes.len());
                defect = if is_unfinished { Defect { at: start, cause: Cause::Unfinished } } else { broken };
                (start + rest[..length].trim_ascii_end().len(), start + length)
            }
        };
        self.defects.push((start..end, defect));
        self.at = next;
        Ok(self.piece.rejects())
    }

    /// From a row's end to where the next is due.
    #[inline(always)]
    fn after(&self, end: usize) -> Scanned {
        let (bytes, mut at) = (self.bytes, end);
        if let Frame::Arrays { .. } = self.frame {
            at = space(bytes, at);
            return match peek(bytes, at) {
                b',' => self.inside(space(bytes, at + 1)),
                b']' => self.enter(self.leave(at + 1)?),
                _ => Cause::ElementEnd.at(at),
            };
        }
        while matches!(peek(bytes, at), b' ' | b'\t') {
            at += 1;
        }
        match bytes.get(at) {
            Some(b'\n' | b'\r' | b'{' | b'[') => Ok(at),
            None if self.piece.is_last => Ok(at),
            _ => Cause::LineEnd.at(at),
        }
    }

    /// A row is due here, so the file may not end.
    #[inline(always)]
    fn inside(&self, at: usize) -> Scanned {
        if at == self.bytes.len() && self.piece.ends_file() { Cause::Value.at(at) } else { Ok(at) }
    }

    fn path(&self) -> (&'a [String], bool) {
        if let Frame::Arrays { path, is_assumed } = self.frame { (path, *is_assumed) } else { (&[], false) }
    }

    /// From between the file's values to the next row, or else to the file's end.
    fn enter(&self, mut at: usize) -> Scanned {
        let bytes = self.bytes;
        loop {
            at = space(bytes, at);
            if at == bytes.len() {
                return if self.piece.ends_file() { Ok(at) } else { Cause::Value.at(at) };
            }
            for name in self.path().0 {
                at = self.find(at, name)?;
            }
            let first = space(bytes, at + 1);
            at = match peek(bytes, at) {
                b'[' if peek(bytes, first) == b']' => first + 1,
                b'[' if first == bytes.len() && !self.piece.is_last => return Cause::Value.at(first),
                b'[' => return self.inside(first),
                b'n' => syntax::value(bytes, at, 0)?,
                _ if self.path().0.is_empty() => return Cause::LineEnd.at(at),
                _ => return Cause::Path.at(at),
            };
            at = self.leave(at)?;
        }
    }

    /// The start of an object's member.
    fn find(&self, object: usize, wanted: &str) -> Scanned {
        let mut found = None;
        if peek(self.bytes, object) == b'{' {
            let passed = syntax::members(self.bytes, object, |name, start| {
                found = (unquote(&self.piece[name.clone()]) == wanted).then_some(start);
                match found {
                    Some(_) => Cause::Path.at(start),
                    None if self.path().1 => Cause::Sibling.at(name.start),
                    None => syntax::value(self.bytes, start, 0),
                }
            });
            found.map_or(passed, Ok)?;
        }
        found.map_or(Cause::Path.at(object), Ok)
    }

    /// From the end of an array of rows to the end of the objects around it.
    fn leave(&self, mut at: usize) -> Scanned {
        let (bytes, (path, is_assumed)) = (self.bytes, self.path());
        for inner in path.iter().rev() {
            at = space(bytes, at);
            while peek(bytes, at) == b',' {
                let name = space(bytes, at + 1);
                let (name_end, start) = syntax::name(bytes, name)?;
                at = match unquote(&self.piece[name..name_end]) == **inner {
                    true => return Cause::Repeated.at(name),
                    false if is_assumed => return Cause::Sibling.at(name),
                    false => space(bytes, syntax::value(bytes, start, 0)?),
                };
            }
            at = if peek(bytes, at) == b'}' { at + 1 } else { return Cause::MemberEnd.at(at) };
        }
        Ok(at)
    }
}
