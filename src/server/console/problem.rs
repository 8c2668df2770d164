//! A diagnostic as the console shows it.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

use super::draft::Draft;
use crate::Session;
use crate::diagnostic::{Diagnostic, Span};
use crate::text::line_at;

/// How many are told at once.
pub const MOST: usize = 50;

#[derive(Serialize)]
pub struct Problem {
    title: String,
    label: String,
    hint: Option<String>,
    file: String,
    line: usize,
    /// Where it is in the edit's text, in UTF-16 as a page counts.
    range: Option<[usize; 2]>,
    /// Its line, if it is somewhere else.
    excerpt: Option<String>,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.title)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

fn excerpt(line: &str) -> Option<String> {
    Some(line.trim().chars().take(200).collect())
}

impl Draft {
    /// At a range of one of its documents.
    pub fn problem(&self, document: usize, at: Range<usize>, title: String, hint: Option<String>) -> Problem {
        let (own, Range { start, end }) = (self.document(document), self.typed.clone());
        let offset = |at: usize| own.shown(start..at.min(end)).encode_utf16().count();
        let is_typed = document == self.place && (start..=end).contains(&at.start);
        Problem {
            title,
            label: String::new(),
            hint,
            file: own.name.clone(),
            line: own.line(at.start),
            range: is_typed.then(|| [offset(at.start), offset(at.end)]),
            excerpt: excerpt(&own.shown(own.line_around(at.start))).filter(|_| !is_typed),
        }
    }

    /// It stands at the first of its labels that is in the edit's text, if any is. Without a session, all are in the draft.
    pub fn diagnosed(&self, diagnostic: &Diagnostic, session: Option<&Session>) -> Problem {
        let is_drafted = |span: Span| session.is_none_or(|session| session.file_at(span).0.name == self.new.name);
        let is_typed = |span: Span| is_drafted(span) && (self.typed.start..=self.typed.end).contains(&span.start);
        let (span, label) = diagnostic.labels.iter().find(|(span, _)| is_typed(*span)).unwrap_or(&diagnostic.labels[0]);
        let (script, learned) = session.map(|session| session.file_at(*span)).unzip();
        let masked = |text: &str| {
            let text = self.catalog.inventory.secrets.masked(text);
            learned.map_or(text.to_string(), |secrets| secrets.masked(&text).into_owned())
        };
        let (title, label, hint) = (masked(&diagnostic.title), masked(label), diagnostic.hint.as_deref().map(masked));
        let Some(script) = script.filter(|_| !is_drafted(*span)) else {
            let problem = self.problem(self.place, span.start..span.end, title, hint);
            return Problem { label, excerpt: problem.excerpt.as_deref().map(masked), ..problem };
        };
        let line = line_at(&script.text, span.start);
        let excerpt = excerpt(&masked(script.text.lines().nth(line - 1).unwrap_or_default()));
        Problem { title, label, hint, file: script.name.clone(), line, range: None, excerpt }
    }
}
