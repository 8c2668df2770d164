//! An edit, and the text of the file as it would be afterwards.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use axum::http::StatusCode;
use itertools::Itertools;
use serde::Deserialize;

use super::catalog::{Catalog, Definition, Kind, missing};
use super::document::{Document, defined};
use super::placement::{self, Gap};
use super::problem::{MOST, Problem};
use super::{confinement, passwords};
use crate::diagnostic::{Diagnostic, FileId, Span};
use crate::server::refusal::{Refusal, Result};
use crate::server::{Edits, state::State};
use crate::syntax::{self, Token};
use crate::value::Name;
use crate::{Script, Session, propagate};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub kind: Kind,
    /// Without one, the text is added.
    pub name: Option<String>,
    /// The system of a new schema.
    system: Option<String>,
    /// Of the file, as the text was made from it.
    revision: String,
    /// If it is empty, the definition is deleted.
    text: String,
    /// Whether the text is still being typed, so that white space at its end counts.
    #[serde(skip)]
    pub is_unfinished: bool,
}

pub struct Draft {
    /// Of the script that runs.
    pub catalog: Arc<Catalog>,
    /// The file's place among its documents.
    pub place: usize,
    /// The file as it is on disk, and as it would be.
    pub old: Arc<Document>,
    pub new: Document,
    /// What is replaced in the one, and where the edit's text is in the other.
    replaced: Range<usize>,
    pub typed: Range<usize>,
    kind: Kind,
    /// The syntax errors of the text by itself. It must not lean on what is round it, as an open comment would.
    faults: Vec<Diagnostic>,
}

/// Why a draft cannot run.
pub enum Objection {
    /// The console may not make it.
    Forbidden(Vec<Problem>),
    Faulty(Vec<Problem>),
}

impl From<Objection> for Refusal {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Forbidden(problems) => Self::new(StatusCode::FORBIDDEN, problems.iter().join("\n")),
            Objection::Faulty(problems) => Self::invalid(problems.iter().join("\n")),
        }
    }
}

pub fn conflict(file: &str) -> Refusal {
    let reason = format!("{file} has changed meanwhile, so nothing is written; load it again, and redo the edit");
    Refusal::new(StatusCode::CONFLICT, reason)
}

pub fn reread(catalog: &Catalog, place: usize) -> Result<Arc<Document>> {
    let running = &catalog.documents[place];
    let unreadable = |error| Refusal::new(StatusCode::CONFLICT, format!("cannot read {}: {error}", running.name));
    running.reread(&catalog.inventory.secrets).map_err(unreadable)
}

/// Each line that has an end, with that end. To a browser, a carriage return by itself is one too.
fn ended_lines(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (line, rest) = text.split_at(text.find(['\r', '\n'])?);
        let (end, rest) = rest.split_at(if rest.starts_with("\r\n") { 2 } else { 1 });
        text = rest;
        Some((line, end))
    })
}

/// A page has only line feeds. Each line ends as it did, and a new one as the line in its place did, or as is usual in the file.
fn with_line_ends(text: &str, original: &str, usual: &str) -> String {
    let lines = ended_lines(original).collect_vec();
    let mut ends: HashMap<_, _> = lines.iter().rev().copied().into_group_map();
    let ended = |(place, line)| {
        let Some(line) = str::strip_suffix(line, "\r\n").or(line.strip_suffix('\n')) else { return [line, ""] };
        let there = lines.get::<usize>(place).map(|(_, end)| *end);
        [line, ends.get_mut(line).and_then(Vec::pop).or(there).unwrap_or(usual)]
    };
    text.split_inclusive('\n').enumerate().flat_map(ended).collect()
}

impl Edit {
    /// Its document's place, and the definition that it replaces or goes into.
    fn target<'c>(&self, catalog: &'c Catalog) -> Result<(usize, Option<&'c Definition>)> {
        let definition = match (self.kind, &self.name, &self.system) {
            (Kind::File, name, _) => {
                let name = name.as_deref().unwrap_or_default();
                return Ok((catalog.file(name).ok_or_else(|| missing(Kind::File, name))?, None));
            }
            (kind, Some(name), _) => catalog.find(kind, name)?,
            (Kind::Schema, None, system) => catalog.find(Kind::System, system.as_deref().unwrap_or_default())?,
            (_, None, _) => return Ok((0, None)),
        };
        if catalog.documents[definition.document].path.is_none() {
            return Err(Refusal::invalid("this is part of the standard library; make a copy of it under another name"));
        }
        Ok((definition.document, Some(definition)))
    }

    /// The syntax errors of its text by itself, with their places in that.
    fn faults_in(&self, text: &str) -> Vec<Diagnostic> {
        let (head, foot) = if self.kind == Kind::Schema { ("system s {", "\n}") } else { ("", "") };
        let parsed = crate::stack::grow(|| syntax::parse(FileId::default(), &[head, text, foot].concat()));
        let own = |at: usize| at.saturating_sub(head.len()).min(text.len());
        let relocated = |error: &Diagnostic| error.relocate(|it| Span { start: own(it.start), end: own(it.end), ..it });
        parsed.diagnostics.iter().take(MOST).map(relocated).collect()
    }
}

impl Draft {
    pub fn new(catalog: Arc<Catalog>, edit: &Edit) -> Result<Self> {
        let (place, definition) = edit.target(&catalog)?;
        let (old, is_whole) = (reread(&catalog, place)?, edit.kind == Kind::File);
        // A definition's place is known only in the text that runs.
        if old.revision() != edit.revision || !is_whole && old.text != catalog.documents[place].text {
            return Err(conflict(&old.name));
        }
        let is_empty = edit.text.trim().is_empty();
        let Gap { range, lead } = match (definition, &edit.name) {
            _ if is_whole => Gap::at(old.whole()),
            (_, None) if is_empty => return Err(Refusal::invalid("there is nothing to add")),
            (Some(own), Some(_)) if is_empty => placement::for_removal(&old, own.range.clone()),
            (Some(own), Some(_)) => Gap::at(own.range.clone()),
            (Some(system), None) => placement::for_schema(&old, catalog.located(system)),
            (None, _) => placement::for_statement(&old, edit.kind, &edit.text),
        };

        let masked = old.masked(range.clone());
        let text = with_line_ends(
            if is_whole || edit.is_unfinished { &edit.text } else { edit.text.trim_end() },
            &masked,
            old.line_end(),
        );
        let (mut text, mut restored) = passwords::restore(&old.text[range.clone()], &masked, &text);
        let (faults, typed) = (if is_whole { Vec::new() } else { edit.faults_in(&text) }, range.start + lead.len());
        let tokens = syntax::lex(&text).collect_vec();
        let is_kept = text == old.text[range.clone()];
        if let Some((_, _, end)) = tokens.iter().rfind(|(_, token, _)| *token != Token::Comment)
            && !(is_whole || is_kept || edit.is_unfinished)
            && faults.is_empty()
            && syntax::is_unfinished(&text)
        {
            text.insert(*end, ';');
            restored.iter_mut().filter(|it| it.start >= *end).for_each(|it| *it = it.start + 1..it.end + 1);
        }
        let (rest, rest_of_line) = (&old.text[range.end..], &old.text[range.end..old.line_around(range.end).end]);
        let ends_in_comment = tokens.last().is_some_and(|(_, token, _)| *token == Token::Comment);
        let is_last = edit.name.is_none() && rest.is_empty();
        let trail = if is_last || ends_in_comment && !rest_of_line.trim().is_empty() { old.line_end() } else { "" };

        let shifted = |from: usize, to: usize| move |it: Range<usize>| it.start - from + to..it.end - from + to;
        let typed = typed..typed + text.len();
        let hidden = (old.hidden_within(0..range.start))
            .chain(restored.into_iter().map(shifted(0, typed.start)))
            .chain(old.hidden_within(range.end..old.text.len()).map(shifted(range.end, typed.end + trail.len())))
            .collect();
        let whole = [&old.text[..range.start], &lead, &text, trail, rest].concat();
        let new = Document::hiding(old.name.clone(), old.path.clone(), whole, hidden);
        let moved = |span: Span| Span { start: typed.start + span.start, end: typed.start + span.end, ..span };
        let faults = faults.iter().map(|error| error.relocate(moved)).collect();
        Ok(Self { catalog, place, old, new, replaced: range, typed, kind: edit.kind, faults })
    }

    /// As it would be.
    pub fn document(&self, place: usize) -> &Document {
        if place == self.place { &self.new } else { &self.catalog.documents[place] }
    }

    pub fn path(&self) -> &Path {
        self.new.path.as_deref().expect("the standard library is not edited")
    }

    /// The script that would be loaded. Nothing may read it before [`Self::screen`] has passed it.
    pub fn script(&self, state: &State, session: &mut Session) -> Result<Script> {
        let script = state.origin.read().map_err(|reason| Refusal::new(StatusCode::CONFLICT, reason))?;
        if self.place == 0 {
            return Ok(Script { text: self.new.text.clone(), ..script });
        }
        session.overlay(self.path().into(), self.new.text.clone());
        Ok(script)
    }

    /// What can be told from the text alone. Checking a script opens all that it names, so this comes first.
    pub fn screen(&self, allowed: Edits) -> std::result::Result<(), Objection> {
        if allowed == Edits::None && self.new.text != self.old.text {
            let (title, hint) = ("this server takes no edits", "it was started with `--edits none`");
            let start = self.typed.start..self.typed.start;
            return Err(Objection::Forbidden(vec![self.problem(self.place, start, title.into(), Some(hint.into()))]));
        }
        let faults = if self.faults.is_empty() { &self.new.parsed.diagnostics } else { &self.faults };
        let faults = faults.iter().take(MOST).map(|error| self.diagnosed(error, None));
        let problems = faults.chain(self.stray_stars()).chain(self.taken_names()).collect_vec();
        if !problems.is_empty() {
            return Err(Objection::Faulty(problems));
        }
        let excesses = if allowed == Edits::Confined { confinement::excesses(self) } else { Vec::new() };
        if excesses.is_empty() { Ok(()) } else { Err(Objection::Forbidden(excesses)) }
    }

    /// Whether it names more than it may, as far as it can be read.
    pub fn exceeds(&self, allowed: Edits) -> bool {
        allowed != Edits::Any && !confinement::excesses(self).is_empty()
    }

    /// The place in the file of one in the edit's text, which a page counts in UTF-16.
    pub fn byte_at(&self, offset: usize) -> Option<usize> {
        let (text, mut units) = (&self.new.text[self.typed.start..], 0);
        let is_reached = |&(at, character): &(usize, char)| {
            let before = units;
            units += if text[at..].starts_with("\r\n") { 0 } else { character.len_utf16() };
            before >= offset
        };
        text.char_indices().chain([(text.len(), ' ')]).find(is_reached).map(|(at, _)| self.typed.start + at)
    }

    fn stray_stars(&self) -> Option<Problem> {
        // The file may have some of its own, as in a comment that gives an example.
        let own = passwords::stray_stars(&self.old.text[self.replaced.clone()]).len();
        let (found, start) = (passwords::stray_stars(&self.new.text[self.typed.clone()]), self.typed.start);
        let stars = found.get(own)?;
        let (title, hint) = ("these stars stand for no password", "type the password, or read it with `env`");
        Some(self.problem(self.place, start + stars.start..start + stars.end, title.into(), Some(hint.into())))
    }

    /// The language lets a name be defined again, which here would change what other definitions mean unseen.
    fn taken_names(&self) -> Vec<Problem> {
        let names = |document: &Document, range: &Range<usize>| {
            let own = document.statements().iter().filter(|it| range.contains(&it.span.start));
            own.flat_map(|it| defined(&it.statement).into_iter().map(|name| (name, it.span))).collect_vec()
        };
        let replaced: HashSet<_> = names(&self.old, &self.replaced).into_iter().map(|(name, _)| name).collect();
        let is_taken = |name: &Name| {
            self.catalog.inventory.names.contains(name) || self.catalog.find(Kind::Template, name).is_ok()
        };
        let new = names(&self.new, &self.typed).into_iter().filter(|(name, _)| !replaced.contains(name));
        let problem = |(name, span): (Name, Span)| {
            let (title, hint) = (format!("`{name}` is defined already"), "give this another name".into());
            self.problem(self.place, span.start..span.end, title, Some(hint))
        };
        new.filter(|(name, _)| self.kind != Kind::File && is_taken(name)).take(MOST).map(problem).collect()
    }

    /// Checks the whole script as it would be. The session then runs the functions of the catalog's network.
    pub fn check(&self, state: &State, session: &mut Session) -> Result<std::result::Result<Catalog, Objection>> {
        if let Err(objection) = self.screen(state.settings().edits) {
            return Ok(Err(objection));
        }
        let script = self.script(state, session)?;
        // A later keystroke may have taken its place, which a session forgets when it begins.
        if session.control().is_cancelled() {
            return Err(propagate::Error::Cancelled.into());
        }
        Ok(match session.network(&script) {
            Ok(network) => Ok(Catalog::new(network, session.inventory())),
            Err(errors) => {
                Err(Objection::Faulty(errors.iter().take(MOST).map(|it| self.diagnosed(it, Some(session))).collect()))
            }
        })
    }

    /// What its text defines, in the catalog that [`Self::check`] has given.
    pub fn defines<'c>(&self, checked: &'c Catalog) -> Vec<&'c (Kind, Name)> {
        let is_typed = |it: &Definition| {
            checked.documents[it.document].name == self.new.name && self.typed.contains(&(it.range.end - 1))
        };
        checked.definitions.iter().filter(|(_, definition)| is_typed(definition)).map(|(key, _)| key).collect()
    }
}
