//! One file of the script: its statements, and what of it the page may see.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use twox_hash::XxHash3_128;

use crate::diagnostic::{FileId, Span};
use crate::disk::{self, Readers};
use crate::io::secret::Secrets;
use crate::syntax::route::Routing;
use crate::syntax::tree::{Activity, Located, Source, Statement, Target};
use crate::syntax::{self, Parsed, Token};
use crate::value::{Name, unquoted};

pub struct Document {
    pub name: String,
    /// The standard library has none.
    pub path: Option<PathBuf>,
    pub text: String,
    /// Where its secrets are, ascending.
    pub hidden: Vec<Range<usize>>,
    pub parsed: Parsed,
    line_ends: Vec<usize>,
}

/// Where a text differs from itself with a star for each character of a secret.
pub fn hidden_in(text: &str, masked: &str) -> Vec<Range<usize>> {
    let differing = text.char_indices().zip(masked.chars()).filter(|((_, own), shown)| own != shown);
    let ranges = differing.map(|((at, own), _)| at..at + own.len_utf8());
    ranges.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }).collect()
}

pub fn routing(statement: &Statement) -> Option<&Routing> {
    if let Statement::Routing(routing) = statement { Some(routing) } else { None }
}

/// The names that a statement gives to values, functions and templates.
pub fn defined(statement: &Statement) -> Vec<Name> {
    match statement {
        Statement::Let(binding) | Statement::Param(binding) => {
            binding.pattern.variables().map(|word| word.name.clone()).collect()
        }
        Statement::Source(Source { name, .. })
        | Statement::Activity(Activity { name, .. })
        | Statement::Target(Target { name, .. })
        | Statement::LetTrace(name, _) => vec![name.name.clone()],
        Statement::Pathway(pathway) => vec![pathway.name.name.clone()],
        _ if let Some(Routing::Route(route)) = routing(statement).filter(|_| !is_flow(statement)) => {
            vec![route.name.name.clone()]
        }
        _ => Vec::new(),
    }
}

/// Whether it makes messages go somewhere.
pub fn is_flow(statement: &Statement) -> bool {
    match routing(statement) {
        Some(Routing::Route(route)) => route.parameters.is_empty(),
        other => matches!(other, Some(Routing::Dependency(..) | Routing::Xrl(..) | Routing::Publish(..))),
    }
}

/// The names in some code, apart from those of fields and schemas.
pub fn mentioned(code: &str) -> impl Iterator<Item = Name> {
    let is_label = |start: usize, end: usize| {
        code[end..].starts_with(':') || code[..start].ends_with('.') && !code[..start].ends_with("..")
    };
    let names = syntax::lex(code).filter(move |&(start, token, end)| token == Token::Name && !is_label(start, end));
    names.map(|(start, _, end)| unquoted(&code[start..end]))
}

impl Document {
    pub fn new(name: String, path: Option<PathBuf>, text: String, secrets: &Secrets) -> Self {
        let hidden = hidden_in(&text, &secrets.masked_code(&text));
        Self::hiding(name, path, text, hidden)
    }

    pub fn hiding(name: String, path: Option<PathBuf>, text: String, hidden: Vec<Range<usize>>) -> Self {
        let parsed = crate::stack::grow(|| syntax::parse(FileId::default(), &text));
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { name, path, text, hidden, parsed, line_ends }
    }

    /// The same file as it is on disk now.
    pub fn reread(self: &Arc<Self>, secrets: &Secrets) -> std::io::Result<Arc<Self>> {
        let text = self.path.as_ref().map_or_else(|| Ok(self.text.clone()), std::fs::read_to_string)?;
        Ok(if text == self.text {
            self.clone()
        } else {
            Self::new(self.name.clone(), self.path.clone(), text, secrets).into()
        })
    }

    pub fn statements(&self) -> &[Located] {
        &self.parsed.statements
    }

    pub fn whole(&self) -> Range<usize> {
        0..self.text.len()
    }

    /// The secrets that lie in a range, as far as they do.
    pub fn hidden_within(&self, Range { start, end }: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let later = &self.hidden[self.hidden.partition_point(|secret| secret.end <= start)..];
        later.iter().take_while(move |secret| secret.start < end).map(move |it| it.start.max(start)..it.end.min(end))
    }

    /// With a star for each character of a secret.
    pub fn masked(&self, range: Range<usize>) -> String {
        let (mut masked, mut done) = (String::new(), range.start);
        for secret in self.hidden_within(range.clone()) {
            masked += &self.text[done..secret.start];
            done = secret.end;
            masked.extend(self.text[secret].chars().map(|_| '*'));
        }
        masked + &self.text[done..range.end]
    }

    /// As a page has it: masked, and with a line feed alone at the end of each line.
    pub fn shown(&self, range: Range<usize>) -> String {
        self.masked(range).replace("\r\n", "\n").replace('\r', "\n")
    }

    /// It changes with the text, and tells nothing of the secrets.
    pub fn revision(&self) -> String {
        format!("{:032x}", XxHash3_128::oneshot(self.masked(self.whole()).as_bytes()))
    }

    pub fn line_end(&self) -> &'static str {
        if self.line_ends.first().is_some_and(|end| self.text[..*end].ends_with('\r')) { "\r\n" } else { "\n" }
    }

    /// From 1.
    pub fn line(&self, offset: usize) -> usize {
        1 + self.line_ends.partition_point(|end| *end < offset)
    }

    /// The line that holds an offset, with its end.
    pub fn line_around(&self, offset: usize) -> Range<usize> {
        let (index, mark) = (self.line(offset) - 1, self.text.len() - self.text.trim_start_matches('\u{feff}').len());
        let start = index.checked_sub(1).map_or(mark.min(offset), |above| self.line_ends[above] + 1);
        start..self.line_ends.get(index).map_or(self.text.len(), |end| end + 1)
    }

    pub fn starts_line(&self, offset: usize) -> bool {
        self.text[self.line_around(offset).start..offset].trim_end().is_empty()
    }

    /// A statement with its `;`, and with the `##` lines that describe it.
    pub fn extent(&self, Span { mut start, end, .. }: Span) -> Range<usize> {
        while self.starts_line(start) && self.line(start) > 1 {
            let above = self.line_around(self.line_ends[self.line(start) - 2]);
            let comment = self.text[above.clone()].trim_start();
            // What looks like one may be the end of a block comment or of a raw text.
            if !comment.starts_with("##") || comment.contains("*/") || comment.contains("\"\"\"") {
                break;
            }
            start = above.end - comment.len();
        }
        let next = syntax::lex(&self.text[end..]).find(|(_, token, _)| *token != Token::Comment);
        start..end + next.filter(|(_, token, _)| *token == Token::Semicolon).map_or(0, |(_, _, end)| end)
    }

    /// Replaces the file at one stroke, if it still has the text `expected`. A link to it stays a link.
    pub fn write(path: &Path, expected: &str, text: &str) -> std::io::Result<bool> {
        // Root could write even such a file.
        if path.metadata()?.permissions().readonly() {
            return Err(std::io::Error::other("it is read-only"));
        }
        disk::replace_if(path, text, Readers::Usual, || Ok(std::fs::read(path)? == expected.as_bytes()))
    }
}
