//! What Tab offers.

use iql::Name;
use itertools::Itertools;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::{Context, Helper, highlight::Highlighter, hint::Hinter, validate::Validator};

use super::command::COMMANDS;

const KEYWORDS: [&str; 8] = ["affect", "explain", "export", "from", "origin", "source", "trace", "where"];

#[derive(Default)]
pub struct Completion {
    pub names: Vec<Name>,
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..cursor];
        let is_in_text = typed.matches('"').count() % 2 == 1;
        if is_in_text || typed.starts_with(":load ") {
            return FilenameCompleter::new().complete_path(line, cursor);
        }
        if typed.starts_with(':') {
            return Ok((0, starting_with(typed, COMMANDS.iter().map(|(name, ..)| *name))));
        }
        let start = word_start(typed);
        // What follows a dot is a field, which is not a name in scope.
        let is_field = typed[..start].ends_with('.') && !typed[..start].ends_with("..");
        let words = self.names.iter().map(|name| &**name).chain(KEYWORDS).filter(|_| !is_field);
        Ok((start, starting_with(&typed[start..], words)))
    }
}

/// Where the name or the open scheme at the end of the text starts.
fn word_start(typed: &str) -> usize {
    let scheme = typed.rfind("<<").filter(|start| !typed[*start..].contains(">>"));
    scheme.unwrap_or_else(|| typed.trim_end_matches(|next: char| next.is_alphanumeric() || "_'".contains(next)).len())
}

fn starting_with<'a>(start: &str, words: impl Iterator<Item = &'a str>) -> Vec<Pair> {
    let found = words.filter(|word| word.starts_with(start) && !word.contains(char::is_control)).sorted().dedup();
    found.map(|word| Pair { display: word.into(), replacement: word.into() }).collect()
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl Validator for Completion {}

impl Helper for Completion {}
