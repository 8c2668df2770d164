//! The wording that the errors of every format share.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::secret;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::spelling::suggestion;
use crate::value::{Quoted, Value};

/// Why a source cannot be read. The message names the file, the place in it and the cause.
#[derive(Clone, Debug)]
pub struct ReadError {
    pub message: String,
    pub hint: Option<String>,
}

impl Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ReadError {}

impl ReadError {
    /// `place` is a file's name, and perhaps a line or column in it.
    pub fn at(place: impl Display, cause: impl Display) -> Self {
        Self { message: format!("{}: {cause}", secret::hidden(&place.to_string())), hint: None }
    }

    /// The error as a diagnostic on the source's `declaration`.
    pub fn diagnostic(self, declaration: Span) -> Diagnostic {
        self.labelled(Code::Source, declaration, "while reading this source")
    }

    pub fn labelled(self, code: Code, place: Span, label: &str) -> Diagnostic {
        Diagnostic { hint: self.hint, ..Diagnostic::new(code, self.message, place, label) }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds to the hint of an error that the option `onError` would settle.
    pub(super) fn or_reject(self) -> Self {
        const ADVICE: &str = r#"`with {onError: "reject"}` sets such rows aside"#;
        Self { hint: Some(self.hint.map_or(ADVICE.into(), |hint| format!("{hint}; {ADVICE}"))), ..self }
    }

    /// Suggests what `name` is a misspelling of, or else lists the `known` names, which are `kinds`.
    pub(super) fn suggest(self, name: &str, kinds: &str, known: &[&str]) -> Self {
        const MOST_LISTED: usize = 20;
        if let Some(meant) = suggestion(name, known) {
            return self.hint(meant);
        }
        if known.is_empty() {
            return self.hint(format!("this file has no {kinds}"));
        }
        let listed = known.iter().take(MOST_LISTED).map(|name| Quoted(name)).format(", ");
        let more = if known.len() > MOST_LISTED { ", ..." } else { "" };
        self.hint(format!("the {kinds} are {listed}{more}"))
    }
}

/// The start of some text from a file, in quotes and with control characters escaped.
pub fn excerpt(text: &str) -> String {
    const MOST_CHARACTERS: usize = 60;
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}...", Value::text(&text[..end])),
        None => Value::text(text).to_string(),
    }
}
