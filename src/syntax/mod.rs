//! Text to tree. Parsing always gives both statements and errors.

mod build;
mod complaint;
mod layout;
mod literal;
pub mod outline;
pub mod route;
mod statement;
mod token;
pub mod tree;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::type_complexity)]
    grammar,
    "/iql.rs"
);

use crate::diagnostic::{Diagnostic, FileId};
pub use layout::{tokens, unclosed};
pub use literal::offset_in_literal;
use outline::Outline;
pub use token::{Spanned, Token, lex};

/// How deep an expression may nest. Chains of operators and lists are flat, and may be any length.
pub const MAX_NESTING: u16 = 1000;
/// How deep blocks, and schemes within schemes, may nest.
pub const MAX_BLOCKS: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub struct Parsed {
    pub statements: Vec<tree::Located>,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn parse(file: FileId, text: &str) -> Parsed {
    outline(file, text).parsed
}

pub fn outline(file: FileId, text: &str) -> Outline {
    let tokens = layout::tokens(text);
    let mut builder = build::Builder::new(file, text, &tokens);
    let statements = grammar::ScriptParser::new().parse(&mut builder, tokens.iter().copied());
    let statements = statements.unwrap_or_else(|error| {
        builder.broken(error);
        Vec::new()
    });
    let (parsed, phrases) = (Parsed { statements, diagnostics: builder.diagnostics }, builder.phrases);
    Outline { parsed, tokens, phrases }
}

/// What a text lacks at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    Nothing,
    Semicolon,
    Bracket,
    /// A `)` before its last `;`, which no later line can supply.
    MissedBracket,
    /// The end of a comment or of a raw text.
    Quote,
}

pub fn lack(text: &str) -> Lack {
    let (mut open, mut last) = (Vec::new(), Token::Semicolon);
    for (start, token, _) in token::lex(text).filter(|(_, token, _)| *token != Token::Comment) {
        match token {
            Token::Invalid if text[start..].starts_with("/*") || text[start..].starts_with("\"\"\"") => {
                return Lack::Quote;
            }
            Token::Invalid => return Lack::Nothing,
            _ if token.is_closer() => open.truncate(open.len().saturating_sub(1)),
            _ => open.extend(token.closer()),
        }
        last = token;
    }
    let ends_block = || matches!(layout::tokens(text)[..], [.., (_, Token::CloseBlock, _), _, _]);
    match (open.is_empty(), last) {
        (true, Token::Semicolon) => Lack::Nothing,
        (true, _) if ends_block() => Lack::Nothing,
        (true, _) => Lack::Semicolon,
        (false, Token::Semicolon) if open.iter().all(|closer| *closer == Token::CloseRound) => Lack::MissedBracket,
        (false, _) => Lack::Bracket,
    }
}

pub fn is_unfinished(text: &str) -> bool {
    lack(text) != Lack::Nothing
}
