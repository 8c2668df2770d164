//! What the line editor asks about the line: its colours, and what Tab offers.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use iql::Script;
use iql::output::{escaped, is_unsafe};
use itertools::Itertools;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::{Context, Helper, hint::Hinter, validate::Validator};

use super::command::{self, COMMANDS, MODES};
use super::entry::is_command;
use super::paint::painted;
use crate::cli::Runner;

pub struct Assistant {
    pub runner: Rc<RefCell<Runner>>,
    /// The lines of the entry before the one that is being edited.
    pub earlier: String,
    pub has_colour: bool,
}

/// What Tab inserts at the start of an entry's later lines.
const INDENT: &str = "  ";

/// The commands that are followed by IQL.
const WITH_CODE: [&str; 6] = [":type", ":t", ":time", ":doc", ":schema", ":help"];

impl Assistant {
    /// What the line's IQL follows, and where in the line it starts.
    fn code_in(&self, line: &str) -> (&str, usize) {
        match command::split(line) {
            _ if !is_command(line) => (&self.earlier, 0),
            (name, argument) if WITH_CODE.contains(&name) => ("", line.len() - argument.len()),
            _ => ("", line.len()),
        }
    }

    /// A mode may come before the row's number, and a column of the last result after it.
    fn trace_words(&self, before: &str) -> Vec<String> {
        if !before.contains(|character: char| character.is_ascii_digit()) {
            return MODES.map(str::to_owned).into();
        }
        let relations = self.runner.borrow().session.relations();
        let columns = relations.into_iter().filter(|relation| relation.name == "it").flat_map(|it| it.columns);
        columns.map(|(name, _)| name).collect()
    }

    fn complete_code(&self, line: &str, cursor: usize) -> (usize, Vec<String>) {
        let (earlier, start) = self.code_in(line);
        let script = Script::new("<entry>", format!("{earlier}{}", &line[start.min(cursor)..]));
        let found = self.runner.borrow().session.complete(&script, earlier.len() + cursor.saturating_sub(start));
        match found.range.start.checked_sub(earlier.len()) {
            Some(offset) => (start.min(cursor) + offset, found.items.into_iter().map(|item| item.text).collect()),
            None => (cursor, Vec::new()),
        }
    }
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..cursor];
        let word = typed.rsplit(char::is_whitespace).next().unwrap_or_default();
        let before = &typed[..cursor - word.len()];
        let among = |words: Vec<String>| (before.len(), words.into_iter().filter(|it| it.starts_with(word)).collect());
        let one_of = |words: &[&str]| among(words.iter().map(ToString::to_string).collect());
        let (start, texts) = match command::split(typed).0 {
            "" if !self.earlier.is_empty() => (cursor, vec![INDENT.to_owned()]),
            _ if !is_command(typed) => self.complete_code(line, cursor),
            _ if word == typed.trim_start() => one_of(&COMMANDS.map(|(name, ..)| name)),
            ":load" | ":save" | ":save!" => {
                let (start, files) = FilenameCompleter::new().complete_path(line, cursor)?;
                let files = files.into_iter().map(|file| Pair { display: escaped(&file.display), ..file });
                return Ok((start, files.collect()));
            }
            ":trace" => among(self.trace_words(before)),
            ":schema" => among(self.runner.borrow().session.relations().into_iter().map(|it| it.name).collect()),
            ":format" => one_of(&["table", "json", "csv"]),
            ":limit" | ":more" => one_of(&["all"]),
            _ => self.complete_code(line, cursor),
        };
        // Whatever is inserted replaces what is typed, so it has to go on from that, if anything does.
        let (fitting, loose): (Vec<_>, Vec<_>) =
            texts.into_iter().unique().partition(|it| it.starts_with(&typed[start..]));
        let texts = if fitting.is_empty() { loose } else { fitting };
        Ok((start, texts.into_iter().map(|text| Pair { display: escaped(&text), replacement: text }).collect()))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (earlier, start) = self.code_in(line);
        (painted("", &line[..start], false) + &painted(earlier, &line[start..], self.has_colour)).into()
    }

    fn highlight_char(&self, line: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor && (self.has_colour || line.contains(is_unsafe))
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Validator for Assistant {}

impl Helper for Assistant {}
