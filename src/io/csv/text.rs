//! A file's decoded text, and the lines by which messages name places in it.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::{Deref, Range};

use encoding_rs::{Encoding, UTF_8};
use memchr::memchr2_iter;

use crate::io::ReadError;

pub struct Text {
    content: String,
    pub shown: crate::value::Name,
}

impl Text {
    /// A byte-order mark overrides `encoding`.
    pub fn decode(mut bytes: Vec<u8>, encoding: &'static Encoding, shown: &str) -> Result<Self, ReadError> {
        let (decoded, encoding, malformed) = encoding.decode(&bytes);
        if malformed {
            let text = Self { content: decoded.into_owned(), shown: shown.into() };
            let first_replaced = || text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            let offset = if encoding == UTF_8 { Encoding::utf8_valid_up_to(&bytes) } else { first_replaced() };
            let error = text.error_at(offset, format!("the bytes are not {} text", encoding.name()));
            return Err(error.hint(r#"name the file's encoding, as in `with {encoding: "latin1"}`"#));
        }
        let content = match decoded {
            Cow::Owned(content) => content,
            Cow::Borrowed(content) => {
                let byte_order_mark = bytes.len() - content.len();
                bytes.drain(..byte_order_mark);
                String::from_utf8(bytes).expect("the decoder borrows only UTF-8")
            }
        };
        Ok(Self { content, shown: shown.into() })
    }

    pub fn error(&self, cause: impl Display) -> ReadError {
        ReadError::at(&self.shown, cause)
    }

    #[cold]
    pub fn error_at(&self, offset: usize, cause: impl Display) -> ReadError {
        ReadError::at(format!("{}, line {}", self.shown, self.line_at(offset)), cause)
    }

    pub fn line_at(&self, offset: usize) -> u64 {
        1 + self.line_ends(0..offset).count() as u64
    }

    /// The line of each of some ascending offsets.
    pub fn lines_at(&self, offsets: &[usize]) -> Vec<u64> {
        let mut ends = self.line_ends(0..self.len()).peekable();
        let mut line = 1;
        let lines = offsets.iter().map(|&offset| {
            while ends.next_if(|&end| end < offset).is_some() {
                line += 1;
            }
            line
        });
        lines.collect()
    }

    /// The offset that follows the first `count` lines.
    pub fn after_lines(&self, count: usize) -> usize {
        let mut starts = std::iter::once(0).chain(self.line_ends(0..self.len()).map(|end| end + 1));
        starts.nth(count).unwrap_or(self.len())
    }

    /// The offset of the last byte of each LF, CRLF or CR.
    pub fn line_ends(&self, within: Range<usize>) -> impl Iterator<Item = usize> {
        let bytes = self.as_bytes();
        let found = memchr2_iter(b'\n', b'\r', &bytes[within.clone()]).map(move |end| within.start + end);
        found.filter(|&end| !bytes[end..].starts_with(b"\r\n"))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.content
    }
}
