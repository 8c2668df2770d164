//! Makes a statement of half-written text, so that its types can be inferred.

use super::mentions::{Mention, Mentions};
use crate::diagnostic::FileId;
use crate::syntax::tree::Located;
use crate::syntax::{self, Parsed};

/// The name that stands in for the word at the cursor.
pub const CURSOR: &str = "cursor_0f6c";

/// What may be lacking, the likeliest first.
const PATCHES: [&str; 11] = [" )", " ]", " >>", " }", " then", " else", " in", " to", " ;", " null", " { }"];
const MOST_PATCHES: usize = 40;
/// How many bytes may be parsed in all.
const BUDGET: usize = 2 << 20;

pub struct Repaired {
    pub located: Located,
    pub mentions: Mentions,
    /// The name at the cursor.
    pub mention: Mention,
    /// Where each patch went in, and its length.
    patches: Vec<(usize, usize)>,
}

impl Repaired {
    /// Where a place was before the repair.
    pub fn original(&self, offset: usize) -> usize {
        self.patches.iter().rfold(offset, |offset, (at, length)| if offset > *at { offset - length } else { offset })
    }
}

/// Mends the first syntax error again and again, until the statement whose name starts at the `cursor` has no more.
pub fn repair(mut text: String, mut cursor: usize) -> Option<Repaired> {
    let mut budget = BUDGET;
    let mut parse = |text: &str| {
        budget = budget.checked_sub(text.len())?;
        Some(crate::stack::grow(|| syntax::parse(FileId(0), text)))
    };
    let first_error = |parsed: &Parsed| parsed.diagnostics.iter().map(|error| error.place()).min();
    let (mut parsed, mut best, mut patches) = (parse(&text)?, None, Vec::new());
    for _ in 0..MOST_PATCHES {
        best = with_cursor(&parsed, &text, cursor, &patches).or(best);
        let Some(error) = first_error(&parsed) else { break };
        // A patch fits if the parser gets past it.
        let patched = PATCHES.iter().find_map(|patch| {
            let patched = format!("{}{patch} {}", &text[..error.start], &text[error.start..]);
            let parsed = parse(&patched)?;
            let next = first_error(&parsed).map_or(usize::MAX, |next| next.start);
            let is_futile = matches!(*patch, " ;" | " null")
                && next == error.start + patch.len() + 1
                && text[..error.start].trim_end().ends_with(patch);
            (next >= error.start + patch.len() && !is_futile).then_some((patched, parsed))
        });
        let without = || {
            let blank = " ".repeat(error.end - error.start);
            let blanked = format!("{}{blank}{}", &text[..error.start], &text[error.end..]);
            let parsed = (!blank.is_empty()).then(|| parse(&blanked))??;
            Some((blanked, parsed))
        };
        let Some(mended) = patched.or_else(without) else { break };
        let added = mended.0.len() - text.len();
        patches.push((error.start, added));
        cursor += if error.start <= cursor { added } else { 0 };
        (text, parsed) = mended;
    }
    best
}

fn with_cursor(parsed: &Parsed, text: &str, cursor: usize, patches: &[(usize, usize)]) -> Option<Repaired> {
    parsed.statements.iter().find_map(|located| {
        let mentions = Mentions::of(located, text);
        let mention = mentions.all.iter().find(|mention| mention.range.start == cursor)?.clone();
        Some(Repaired { located: located.clone(), mentions, mention, patches: patches.into() })
    })
}
