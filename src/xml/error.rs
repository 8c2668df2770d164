//! What is wrong with a document, a path or a stylesheet, and where.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::text::line_at;

pub type Result<T> = std::result::Result<T, Error>;

/// It is boxed to keep results small, since every step of a path gives one.
#[derive(Clone, Debug)]
pub struct Error(Box<(String, Option<Place>)>);

/// A text that an error can point into. A path or a value has no name.
#[derive(Debug)]
pub struct File {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<File>,
    pub bytes: Range<usize>,
}

impl Place {
    pub fn new(name: &str, text: &str, bytes: Range<usize>) -> Self {
        Self { file: Arc::new(File { name: name.into(), text: text.into() }), bytes }
    }

    /// Both count from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = &self.file.text[..self.bytes.start];
        (line_at(before, before.len()), before.chars().rev().take_while(|it| *it != '\n').count() + 1)
    }
}

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new((message.into(), None)))
    }

    /// Gives it a place, unless it has a more exact one.
    #[cold]
    pub fn at(mut self, place: &Place) -> Self {
        self.0.1.get_or_insert_with(|| place.clone());
        self
    }

    /// Gives a name to the text that it points into, unless that has one.
    pub fn in_file(mut self, name: &str) -> Self {
        if let Some(place) = self.0.1.as_mut().filter(|place| place.file.name.is_empty()) {
            *place = Place::new(name, &place.file.text, place.bytes.clone());
        }
        self
    }

    pub fn message(&self) -> &str {
        &self.0.0
    }

    pub fn place(&self) -> Option<&Place> {
        self.0.1.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        let Some(place) = self.place() else { return Ok(()) };
        match (&*place.file.name, place.line_and_column()) {
            ("", (line, column)) => write!(f, ", at line {line}, column {column}"),
            (name, (line, column)) => write!(f, ", at {name}:{line}:{column}"),
        }
    }
}

impl std::error::Error for Error {}

/// Returns an error with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::xml::Error::new(format!($($message)*))) };
}
pub(super) use fail;
