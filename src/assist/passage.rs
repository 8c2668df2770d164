//! A script in pieces that are parsed by themselves, so that an edit costs only the pieces that it touches.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use itertools::Itertools;

use super::mentions::Mentions;
use crate::check::{self, Database, Definition, Environment, Names, Typed};
use crate::diagnostic::{Diagnostic, FileId};
use crate::syntax::tree::Located;
use crate::syntax::{self, Token};

/// A block that is never closed may take in so many bytes. Beyond that, parsing them at each key would take too long.
const LONGEST_OPEN: usize = 32 << 10;

/// The text from the end of one outermost statement through the end of the next. Its spans count from its own start.
pub struct Passage {
    pub length: usize,
    pub errors: Vec<Diagnostic>,
    /// Only a syntax error makes more than one.
    pub units: Vec<Arc<Unit>>,
}

/// Each passage of a script, after the place where it starts.
pub type Passages = Vec<(usize, Arc<Passage>)>;

/// A statement, and what has been worked out about it.
pub struct Unit {
    pub located: Located,
    pub names: Arc<Names>,
    typed: Mutex<Option<(Environment, Arc<Typed>)>>,
    mentions: OnceLock<Mentions>,
}

impl Unit {
    /// The last answer stays here, which saves hashing the statement to ask salsa, and lets the database be replaced.
    pub fn typed(&self, db: &Database, environment: &Environment) -> Arc<Typed> {
        let mut last = self.typed.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, typed)) = last.as_ref().filter(|(known, _)| known == environment) {
            return typed.clone();
        }
        let typed = check::types(db, Definition::new(db, self.located.statement.clone()), environment.clone());
        last.insert((environment.clone(), typed)).1.clone()
    }

    /// Whether its last answer was for other types.
    pub fn is_outdated(&self, environment: &Environment) -> bool {
        self.typed.lock().is_ok_and(|last| last.as_ref().is_some_and(|(known, _)| known != environment))
    }

    /// `text` starts with its passage.
    pub fn mentions(&self, text: &str) -> &Mentions {
        self.mentions.get_or_init(|| Mentions::of(&self.located, text))
    }
}

impl Passage {
    fn parse(text: &str, db: &Database) -> Self {
        let parsed = crate::stack::grow(|| syntax::parse(FileId(0), text));
        let unit = |located: Located| {
            let names = check::names(db, Definition::new(db, located.statement.clone()));
            Arc::new(Unit { located, names, typed: Mutex::default(), mentions: OnceLock::new() })
        };
        Self {
            length: text.len(),
            errors: parsed.diagnostics,
            units: parsed.statements.into_iter().map(unit).collect(),
        }
    }
}

/// How one version of a text became another.
pub struct Change {
    /// The bytes of the old one that were replaced, and how many took their place.
    replaced: Range<usize>,
    length: usize,
}

impl Change {
    pub fn between(old: &str, new: &str) -> Self {
        const BLOCK: usize = 256;
        let (old, new) = (old.as_bytes(), new.as_bytes());
        let start = BLOCK * old.chunks_exact(BLOCK).zip(new.chunks_exact(BLOCK)).take_while(|(a, b)| a == b).count();
        let start = start + old[start..].iter().zip(&new[start..]).take_while(|(a, b)| a == b).count();
        let (old, new) = (&old[start..], &new[start..]);
        let kept = BLOCK * old.rchunks_exact(BLOCK).zip(new.rchunks_exact(BLOCK)).take_while(|(a, b)| a == b).count();
        let kept = kept + old.iter().rev().zip(new.iter().rev()).skip(kept).take_while(|(a, b)| a == b).count();
        Self { replaced: start..start + old.len() - kept, length: new.len() - kept }
    }

    /// Where some old bytes are now, unless the change touched them.
    pub fn moved(&self, range: &Range<usize>) -> Option<Range<usize>> {
        match () {
            _ if range.end < self.replaced.start || self.replaced.is_empty() && self.length == 0 => Some(range.clone()),
            _ => (range.start > self.replaced.end).then(|| self.shifted(range.start)..self.shifted(range.end)),
        }
    }

    /// An offset after the change.
    fn shifted(&self, offset: usize) -> usize {
        offset - self.replaced.len() + self.length
    }
}

/// The passages in a part of a text. The last has all that follows the last `;` or block, and may be empty.
fn split(text: &str, part: Range<usize>) -> Vec<Range<usize>> {
    let (mut starts, unindented) = starts(text, part.clone());
    let is_long = starts.last().is_some_and(|last| part.end - last > LONGEST_OPEN);
    if let Some(cut) = unindented.filter(|_| is_long) {
        starts.extend(self::starts(text, cut..part.end).0);
    }
    starts.into_iter().chain([part.end]).tuple_windows().map(|(start, end)| start..end).collect()
}

/// Where passages start, and if a block is left open, where it is followed by a statement that is not indented.
fn starts(text: &str, part: Range<usize>) -> (Vec<usize>, Option<usize>) {
    let (mut blocks, mut starts, mut unindented) = (0usize, vec![part.start], None);
    for ((_, token, end), (next, ..)) in syntax::tokens(&text[part.clone()]).into_iter().tuple_windows() {
        blocks += usize::from(token == Token::OpenBlock);
        blocks = blocks.saturating_sub(usize::from(token == Token::CloseBlock));
        if blocks == 0 {
            unindented = None;
            starts.extend((token == Token::End).then_some(part.start + end));
        } else if matches!(token, Token::End | Token::OpenBlock) && text[..part.start + next].ends_with('\n') {
            unindented = unindented.or(Some(part.start + end));
        }
    }
    (starts, unindented)
}

/// The passages of a text. Those that it shares with an `earlier` version are the very same.
pub fn passages(text: &str, earlier: Option<(&str, &Passages)>, db: &Database) -> Passages {
    let parse = |ranges: Vec<Range<usize>>, known: &[(usize, Arc<Passage>)]| {
        let old = earlier.map_or("", |(old, _)| old);
        let known: HashMap<_, _> = known.iter().map(|(start, it)| (&old[*start..start + it.length], it)).collect();
        let passage = |piece| known.get(piece).map_or_else(|| Arc::new(Passage::parse(piece, db)), |it| Arc::clone(it));
        ranges.into_iter().map(|range| (range.start, passage(&text[range]))).collect::<Passages>()
    };
    let Some((old, all)) = earlier else { return parse(split(text, 0..text.len()), &[]) };
    if old == text {
        return all.clone();
    }
    // A passage on either side is split again too, and the rest stays if the later one comes out as it was.
    let change = Change::between(old, text);
    let holding = |offset| all.partition_point(|(start, _)| *start <= offset) - 1;
    let (first, last) = (holding(change.replaced.start).saturating_sub(1), holding(change.replaced.end) + 1);
    let (before, after) = (&all[..first], all.get(last + 1..).unwrap_or_default());
    // A bracket that is left open, or closed too often, may pair with any other.
    if before.iter().chain(after).all(|(_, passage)| passage.errors.is_empty()) {
        let end = after.first().map_or(text.len(), |(start, _)| change.shifted(*start));
        let mut ranges = split(text, all[first].0..end);
        ranges.pop_if(|rest| rest.start == end && !after.is_empty());
        if after.is_empty()
            || ranges.last() == Some(&(change.shifted(all[last].0)..end)) && all[last].1.errors.is_empty()
        {
            let middle = parse(ranges, &all[first..all.len() - after.len()]);
            let after = after.iter().map(|(start, passage)| (change.shifted(*start), passage.clone()));
            return before.iter().cloned().chain(middle).chain(after).collect();
        }
    }
    parse(split(text, 0..text.len()), all)
}
