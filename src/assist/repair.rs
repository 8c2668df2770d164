//! Makes a statement of half-written text, so that its types can be inferred.

use super::mentions::Mentions;
use crate::diagnostic::FileId;
use crate::syntax::tree::{Located, Spot};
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
    /// Where [`CURSOR`] is.
    pub spot: Spot,
}

/// Mends the first syntax error again and again, until the statement that has [`CURSOR`] has no more.
pub fn repair(mut text: String) -> Option<Repaired> {
    let mut budget = BUDGET;
    let mut parse = |text: &str| {
        budget = budget.checked_sub(text.len())?;
        Some(crate::stack::grow(|| syntax::parse(FileId(0), text)))
    };
    let first_error = |parsed: &Parsed| parsed.diagnostics.iter().map(|error| error.place()).min();
    let (mut parsed, mut best) = (parse(&text)?, None);
    for _ in 0..MOST_PATCHES {
        best = with_cursor(&parsed, &text).or(best);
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
            let shorter = format!("{} {}", &text[..error.start], &text[error.end..]);
            let parsed = (error.start < error.end).then(|| parse(&shorter))??;
            Some((shorter, parsed))
        };
        let Some(mended) = patched.or_else(without) else { break };
        (text, parsed) = mended;
    }
    best
}

fn with_cursor(parsed: &Parsed, text: &str) -> Option<Repaired> {
    parsed.statements.iter().find_map(|located| {
        let mentions = Mentions::of(located, text);
        let spot = mentions.all.iter().find(|mention| &*mention.name == CURSOR)?.spot;
        Some(Repaired { located: located.clone(), mentions, spot })
    })
}
