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

/// Whether more lines could complete the text: it has a bracket, comment or raw text still open,
/// or its last statement has no `;`.
pub fn is_unfinished(text: &str) -> bool {
    let mut depth = 0usize;
    let mut last = Token::Semicolon;
    for (start, token, _) in token::lex(text).filter(|(_, token, _)| *token != Token::Comment) {
        if token == Token::Invalid {
            return text[start..].starts_with("/*") || text[start..].starts_with("\"\"\"");
        }
        depth = (depth + usize::from(token.closer().is_some())).saturating_sub(token.is_closer().into());
        last = token;
    }
    let ends_block = || matches!(layout::tokens(text)[..], [.., (_, Token::CloseBlock, _), _, _]);
    depth > 0 || (last != Token::Semicolon && !ends_block())
}
