//! Names, as scripts spell them.

use std::fmt::{self, Display};
use std::sync::Arc;

/// The name of a variable, field, column or construct.
pub type Name = Arc<str>;

/// Writes a field's or construct's name as a script spells it, in backticks where it needs them.
pub struct Quoted<'a>(pub &'a str);

impl Quoted<'_> {
    /// The name where it stands alone, which a reserved word cannot without backticks.
    pub fn as_variable(&self) -> String {
        const RESERVED: [&str; 11] = ["let", "in", "if", "then", "else", "and", "or", "not", "true", "false", "null"];
        if RESERVED.contains(&self.0) { self.in_backticks() } else { self.to_string() }
    }

    /// So spelled, no name is a keyword.
    pub fn in_backticks(&self) -> String {
        format!("`{}`", self.0.replace('`', "``"))
    }
}

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.0.trim_end_matches('\'').chars();
        let bare = characters.next().is_some_and(|first| first != 'λ' && (first.is_alphabetic() || first == '_'))
            && characters.all(|next| next.is_alphanumeric() || next == '_');
        if bare && self.0 != "_" { f.write_str(self.0) } else { f.write_str(&self.in_backticks()) }
    }
}

/// The name that a token spells.
pub fn unquoted(token: &str) -> Name {
    match token.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) {
        Some(quoted) => quoted.replace("``", "`").into(),
        None => token.into(),
    }
}
