//! The places of which the syntax tree tells nothing: half-written statements, and the text of SQL.

use std::ops::Range;

use itertools::Itertools;

use super::Analysis;
use super::analysis::Placed;
use super::highlight::ends_operand;
use super::passage::Passage;
use super::repair::{Repaired, repair};
use super::symbols::Symbol;
use crate::session::assist::Space;
use crate::syntax::{self, Token};

/// The statement at a place of the script, as far as that can be told.
pub(super) struct Stretch {
    pub order: usize,
    pub range: Range<usize>,
}

/// A name in a statement that has syntax errors.
pub(super) struct Mended {
    pub name: Range<usize>,
    pub stretch: Stretch,
    pub repaired: Repaired,
}

pub(super) fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// If its `;` is still to come, a statement runs on into the next, which starts a line outside all whole brackets.
fn next_statement(text: &str, offset: usize) -> Option<usize> {
    let tokens = syntax::lex(text).filter(|(_, token, _)| *token != Token::Comment).collect_vec();
    let (unclosed, mut depth) = (syntax::unclosed(&tokens), 0usize);
    tokens.iter().tuple_windows().enumerate().find_map(|(index, (&(_, last, end), &(start, ..)))| {
        depth += usize::from(last.closer().is_some() && unclosed.binary_search(&index).is_err());
        depth = depth.saturating_sub(last.is_closer().into());
        let may_end = ends_operand(last) || last == Token::Semicolon || end <= offset;
        let starts_line = text[..start].ends_with('\n') && text[start..].starts_with(char::is_alphabetic);
        (start > offset && depth == 0 && may_end && starts_line).then_some(start)
    })
}

impl Analysis {
    /// The one of the script itself that holds an offset, and where it starts.
    pub(super) fn passage(&self, offset: usize) -> Option<(usize, &Passage)> {
        let all = &self.files[0].passages;
        let (start, passage) = &all[all.partition_point(|(start, _)| *start <= offset).checked_sub(1)?];
        Some((*start, passage))
    }

    pub(super) fn stretch(&self, offset: usize) -> Option<Stretch> {
        let (start, passage) = self.passage(offset)?;
        let text = &self.script().text[start..start + passage.length];
        let next = (!passage.errors.is_empty()).then(|| next_statement(text, offset - start)).flatten();
        let is_later = |placed: &Placed| placed.file == 0 && placed.start >= start;
        let order = 1 + self.statements.iter().position(is_later).unwrap_or(self.statements.len());
        Some(Stretch { order, range: start..start + next.unwrap_or(text.len()) })
    }

    pub(super) fn mended(&self, offset: usize) -> Option<Mended> {
        self.passage(offset).filter(|(_, passage)| !passage.errors.is_empty())?;
        let stretch = self.stretch(offset)?;
        let (first, text) = (stretch.range.start, &self.script().text[stretch.range.clone()]);
        let (start, _, end) = syntax::lex(text)
            .find(|(start, token, end)| *token == Token::Name && (first + start..=first + end).contains(&offset))?;
        Some(Mended { name: first + start..first + end, repaired: repair(format!("{text}\n"), start)?, stretch })
    }

    /// The view or the source that SQL names at an offset.
    pub(super) fn table(&self, offset: usize) -> Option<(Range<usize>, &Symbol)> {
        let (Stretch { order, range }, text) = (self.stretch(offset)?, &self.script().text);
        let own = &text[range.clone()];
        syntax::lex(own).tuple_windows().find(|&((from, _, to), (start, token, end))| {
            &own[from..to] == "sql" && token == Token::Text && (start..end).contains(&(offset - range.start))
        })?;
        let start = text[..offset].trim_end_matches(is_in_word).len();
        let end = text.len() - text[offset..].trim_start_matches(is_in_word).len();
        let symbol = self.symbols.find(Space::Value, &text[start..end].into(), order)?;
        let is_table = symbol.fact.signature.as_ref().is_some_and(|it| it.is_bag()) && !text[..start].ends_with('.');
        is_table.then_some((start..end, symbol))
    }
}
