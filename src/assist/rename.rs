//! Gives a name another spelling, unless that could change what any script means.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::analysis::{Placed, imported};
use super::mentions::Role;
use super::navigate::{Identity, Occurrence, Search};
use super::site::is_keyword;
use super::{Analysis, Buffers, Location};
use crate::session::Script;
use crate::session::assist::{Space, is_sql};
use crate::syntax::route::Routing;
use crate::syntax::tree::Statement;
use crate::syntax::{self, Token};
use crate::text::line_at;
use crate::value::{Name, Quoted, unquoted};

/// Why not, in a sentence.
type Refusal = String;

fn has_word(text: &str, word: &str) -> bool {
    let (text, word) = (text.to_lowercase(), word.to_lowercase());
    let is_apart = |next: Option<char>| next.is_none_or(|it| !it.is_alphanumeric() && it != '_');
    text.match_indices(&word)
        .any(|(at, _)| is_apart(text[..at].chars().last()) && is_apart(text[at + word.len()..].chars().next()))
}

impl Analysis {
    /// Where the name at an offset stands, if it is of a kind that can be renamed.
    pub fn renamable(&self, offset: usize) -> Result<Range<usize>, Refusal> {
        let occurrence = self.occurrence(offset).ok_or("there is no name here")?;
        let name = &occurrence.mention.name;
        match self.identity(&occurrence) {
            Some(Identity::Library(..)) => Err(format!("`{name}` belongs to the library")),
            None | Some(Identity::Named(Space::Scheme | Space::Schema | Space::Kind, _)) => {
                Err(format!("`{name}` cannot be renamed, since data or other programs may spell it too"))
            }
            _ => Ok(occurrence.range()),
        }
    }

    /// Fails if the name is also spelled where it cannot be told what it means.
    fn expect_plain(&self, identity: &Identity, old: &Name, new: &Name) -> Result<(), Refusal> {
        let (statements, space) = match identity {
            Identity::Local(order, _) => (&self.statements[order - 1..*order], None),
            Identity::Value(..) => (&self.statements[..], Some(Space::Value)),
            Identity::Named(space, _) | Identity::Library(space, _) => (&self.statements[..], Some(*space)),
        };
        let is_queried = matches!(space, None | Some(Space::Value | Space::Relation));
        if let Some(space) = space.map(|space| if is_queried { Space::Value } else { space })
            && self.symbols.find(space, new, usize::MAX).is_some()
        {
            return Err(format!("there is a `{new}` already"));
        }
        let refuse = |placed: &Placed, what: String| {
            let script = &self.files[placed.file].script;
            let line = line_at(&script.text, placed.start + placed.unit.located.span.start);
            Err(format!("{what}, at {}:{line}", script.name))
        };
        let has = |test: fn(&Statement) -> bool| statements.iter().any(|placed| test(&placed.unit.located.statement));
        let names_by_text = has(|it| matches!(it, Statement::Apply(_) | Statement::For(..) | Statement::Step(_)));
        let makes_fields = has(|it| matches!(it, Statement::LetTrace(..)))
            || space == Some(Space::Relation) && has(|it| matches!(it, Statement::Apply(_)));
        for placed in statements {
            let (statement, mentions) = (&*placed.unit.located.statement, self.mentions(placed));
            let sql = mentions.sql.iter().map(ToString::to_string).chain(self.imported_sql(placed));
            if let Some(name) =
                sql.filter(|_| is_queried).find_map(|sql| [old, new].into_iter().find(|it| has_word(&sql, it)))
            {
                return refuse(placed, format!("SQL has the word `{name}`"));
            }
            let is_outside = matches!(statement, Statement::Source(_) | Statement::Target(_) | Statement::Export(_));
            let is_field = |role: &Role| matches!(role, Role::Field(_));
            let is_end = |role: &Role| matches!(role, Role::Label { is_first: false, scheme } if scheme.as_ref().is_none_or(|it| it.matches(',').count() > 1));
            let is_spelled =
                |test: &dyn Fn(&Role) -> bool| mentions.all.iter().any(|it| it.name == *old && test(&it.role));
            let is_pun = || mentions.all.iter().any(|it| it.name == *old && it.is_pun && it.defines);
            let is_unclear = match space {
                Some(Space::Relation)
                    if is_spelled(&is_end) || names_by_text && !is_outside && mentions.texts.contains(old) =>
                {
                    true
                }
                Some(Space::Relation | Space::Value) => makes_fields && (is_spelled(&is_field) || is_pun()),
                Some(Space::System) => matches!(statement, Statement::Routing(it) if matches!(**it, Routing::Xrl(..))),
                _ => false,
            };
            if is_unclear {
                return refuse(placed, format!("`{old}` may also be meant by a text, a field or a label"));
            }
        }
        for (index, file) in self.files.iter().enumerate() {
            let is_in_scope =
                |start: usize| space.is_some() || (statements[0].file, statements[0].start) == (index, start);
            let mut broken = file.passages.iter().filter(|(start, it)| !it.errors.is_empty() && is_in_scope(*start));
            if broken.any(|(start, passage)| has_word(&file.script.text[*start..start + passage.length], old)) {
                return Err(format!("a statement in {} that has `{old}` has a syntax error", file.script.name));
            }
        }
        Ok(())
    }

    /// The texts of the SQL files that a statement imports.
    fn imported_sql(&self, placed: &Placed) -> Vec<String> {
        let Statement::Import(location) = &*placed.unit.located.statement else { return Vec::new() };
        let Some(path) = imported(&self.files[placed.file].script, location) else { return Vec::new() };
        let inside = glob::glob(&format!("{}/**/*", glob::Pattern::escape(&path.to_string_lossy())));
        let files = inside.into_iter().flatten().flatten().chain([path]).filter(|path| is_sql(path));
        files.filter_map(|path| Some(Buffers::default().read(&path).ok()?.text)).collect()
    }

    /// For each name in turn, the number of the first that means the same. A rename has to leave that as it is.
    fn bindings(&self) -> Vec<usize> {
        let is_bound =
            |it: &Occurrence| !matches!(it.mention.role, Role::Field(_) | Role::Label { is_first: false, .. });
        let mut numbers = HashMap::new();
        let all = self.occurrences(|_| true).filter(is_bound).enumerate();
        all.map(|(number, it)| *numbers.entry(self.identity(&it)).or_insert(number)).collect()
    }
}

/// The replacements that rename what stands at an offset of the first script. The other scripts are those that may import
/// the same files.
pub fn rename(
    analyses: &[&Analysis],
    buffers: &Buffers,
    offset: usize,
    spelling: &str,
) -> Result<Vec<(Location, String)>, Refusal> {
    analyses[0].renamable(offset)?;
    let Search { identities, found } = Search::new(analyses, offset).ok_or("there is no name here")?;
    let (old, new) = (&found[0].1.mention.name, unquoted(spelling));
    if is_keyword(spelling) {
        return Err(format!("`{spelling}` is a keyword"));
    } else if syntax::lex(spelling).collect_vec() != [(0, Token::Name, spelling.len())] {
        return Err(format!("`{spelling}` is not a name; one with other characters goes in backticks"));
    } else if new == *old {
        return Ok(Vec::new());
    } else if analyses[0].symbols.given(Space::Value, &new).is_some() {
        return Err(format!("`{new}` is a name of the library"));
    } else if !found.iter().any(|(_, it)| it.mention.defines) {
        return Err(format!("no statement spells out the definition of `{old}`"));
    }
    for (analysis, identities) in analyses.iter().zip(&identities) {
        identities.iter().try_for_each(|identity| analysis.expect_plain(identity, old, &new))?;
    }

    let replacements = found.iter().map(|(index, it)| {
        let text = if it.mention.is_pun { format!("{}: {spelling}", Quoted(old)) } else { spelling.to_owned() };
        (analyses[*index].location(it), text)
    });
    let (replacements, mut renamed, mut changed) = (replacements.collect_vec(), buffers.clone(), HashSet::new());
    for (identity, all) in &replacements.iter().chunk_by(|(location, _)| Buffers::identity(&location.script)) {
        let all = all.collect_vec();
        let (script, mut text, mut done) = (&all[0].0.script, String::new(), 0);
        for (Location { range, .. }, replacement) in all {
            text.extend([&script.text[std::mem::replace(&mut done, range.end)..range.start], replacement]);
        }
        renamed.insert(Arc::new(Script { text: text + &script.text[done..], ..Script::clone(script) }));
        changed.insert(identity);
    }
    for before in analyses.iter().filter(|it| it.scripts().any(|(identity, _)| changed.contains(identity))) {
        let script = renamed.get(before.script()).unwrap_or(before.script()).clone();
        // What was found of the old text does not hold for the new, so neither gets it.
        let after = Analysis::new(script, &renamed, Arc::default(), Some(before));
        let before = Analysis::new(before.script().clone(), buffers, Arc::default(), Some(before));
        if after.bindings() != before.bindings() || after.problems().len() > before.problems().len() {
            return Err(format!(
                "with `{new}` for `{old}`, a name in {} would mean something else",
                before.script().name
            ));
        }
    }
    Ok(replacements)
}
