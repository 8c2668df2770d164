//! Lays a script out in the one style. Every token and comment is copied from the text, and only the space between them,
//! and the separators that are optional, are decided here.

mod lists;
mod nodes;
mod pen;
mod phrases;
mod statements;
mod words;

use crate::diagnostic::{Code, Diagnostic, FileId, Span};
use crate::syntax::outline::Outline;
use crate::syntax::{self, Parsed, Token, lex};

/// The columns that a line may take. Only what cannot be broken sticks out.
pub const WIDTH: usize = 120;

/// The formatted script, or its syntax errors. It keeps a byte order mark, and ends lines as the text's first does.
///
/// ```
/// assert_eq!(iql::format::format("let x=[1,2 ] # two").unwrap(), "let x = [1, 2];  # two\n");
/// ```
pub fn format(text: &str) -> Result<String, Vec<Diagnostic>> {
    crate::stack::grow(|| {
        let outline = syntax::outline(FileId::default(), text);
        if !outline.parsed.diagnostics.is_empty() {
            return Err(outline.parsed.diagnostics);
        }
        let (formatted, parsed) = laid_out(text, outline);
        match first_difference(text, &parsed, &formatted) {
            None => Ok(formatted),
            Some(span) => {
                let error =
                    Diagnostic::new(Code::Internal, "formatting would change this script", span, "from here on");
                Err(vec![error.hint("this is a fault in iql, not in the script; please report it with the script")])
            }
        }
    })
}

/// Also gives back the tree, which is all of the outline that is still needed.
fn laid_out(text: &str, outline: Outline) -> (String, Parsed) {
    let words = words::read(text, &outline);
    let mut formatted = String::from(if text.starts_with('\u{feff}') { "\u{feff}" } else { "" });
    statements::write_script(&mut formatted, &words, nodes::statements(&words, outline.phrases));
    (formatted, outline.parsed)
}

/// The place in the text of the first statement or comment that is not the same once it is formatted.
fn first_difference(text: &str, before: &Parsed, formatted: &str) -> Option<Span> {
    fn comments(text: &str) -> impl Iterator<Item = &str> {
        lex(text).filter(|(_, token, _)| *token == Token::Comment).map(|(start, _, end)| text[start..end].trim_end())
    }
    let after = syntax::parse(FileId::default(), formatted);
    let changed = before.statements.iter().zip(&after.statements).find(|(old, new)| old.statement != new.statement);
    let is_whole = after.diagnostics.is_empty()
        && after.statements.len() == before.statements.len()
        && comments(text).eq(comments(formatted));
    changed.map(|(old, _)| old.span).or_else(|| (!is_whole).then(Span::default))
}
