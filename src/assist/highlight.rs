//! Colours, from the tokens alone.

use std::ops::Range;

use crate::syntax::{self, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Keyword,
    Name,
    /// A name that is applied to something.
    Function,
    Field,
    /// Any part of `<<orders, id>>`.
    Scheme,
    String,
    Number,
    /// `true`, `false` or `null`.
    Constant,
    Comment,
    Operator,
    Punctuation,
    Invalid,
}

impl Class {
    pub fn name(self) -> &'static str {
        const NAMES: [&str; 12] = [
            "keyword",
            "name",
            "function",
            "field",
            "scheme",
            "string",
            "number",
            "constant",
            "comment",
            "operator",
            "punctuation",
            "invalid",
        ];
        NAMES[self as usize]
    }
}

pub(super) fn ends_operand(token: Token) -> bool {
    use Token::*;
    token.is_closer() || matches!(token, Name | Number | Text | True | False | Null | Wildcard)
}

/// The class of everything but white space, in order. Any text will do, however broken.
pub fn highlight(text: &str) -> Vec<(Range<usize>, Class)> {
    let mut retagged = syntax::tokens(text).into_iter().filter(|(start, _, end)| start < end).peekable();
    let (comments, tokens): (Vec<_>, Vec<_>) = syntax::lex(text)
        .map(|plain| retagged.next_if(|(start, ..)| *start == plain.0).unwrap_or(plain))
        .partition(|(_, token, _)| *token == Token::Comment);
    let mut classes: Vec<(Range<usize>, Class)> = Vec::with_capacity(tokens.len() + comments.len());
    let (mut schemes, mut is_in_phrase) = (0usize, false);
    for (index, &(start, token, end)) in tokens.iter().enumerate() {
        use Token::*;
        let around = |index: Option<usize>| index.and_then(|index| tokens.get(index)).map_or(End, |it| it.1);
        let (word, previous, next) = (&text[start..end], around(index.checked_sub(1)), around(Some(index + 1)));
        // These go on in plain words: `on conflict keep source`, `parallel first 2 cancel`.
        is_in_phrase = matches!(token, Conflict | Group) || is_in_phrase && matches!(token, Name | Number);
        let is_label = matches!(token, Name | Comma | Splice | CloseScheme) || token.is_reserved();
        schemes = if token == OpenScheme { schemes + 1 } else { schemes * usize::from(is_label) };
        let is_applied = next.closer().is_some() || matches!(next, Name | Number | Text | True | False | Null | Splice);
        let is_declared = matches!(previous, Source | Target | Activity | Send | Spread | Aspect);
        let class = match token {
            _ if schemes > 0 => Class::Scheme,
            Name if previous == Dot || next == Colon => Class::Field,
            Name if is_in_phrase || word == "sql" && next == Text || (previous, word) == (With, "route") => {
                Class::Keyword
            }
            Name if is_applied && !is_declared && !ends_operand(previous) && previous != Lambda => Class::Function,
            Name if previous == Pipe => Class::Function,
            Name | Wildcard => Class::Name,
            Text => Class::String,
            Number => Class::Number,
            True | False | Null => Class::Constant,
            Invalid if word.starts_with('"') => Class::String,
            Invalid if word.starts_with("/*") => Class::Comment,
            Invalid => Class::Invalid,
            Comma | Colon | Semicolon | Dot | End | OpenBlock | CloseBlock => Class::Punctuation,
            _ if token.is_closer() || token.closer().is_some() => Class::Punctuation,
            _ if word.starts_with(|first: char| first.is_ascii_alphabetic()) => Class::Keyword,
            _ => Class::Operator,
        };
        schemes = schemes.saturating_sub(usize::from(token == CloseScheme));
        classes.push((start..end, class));
    }
    classes.extend(comments.into_iter().map(|(start, _, end)| (start..end, Class::Comment)));
    classes.sort_by_key(|(range, _)| range.start);
    classes
}
