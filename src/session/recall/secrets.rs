//! Keeps passwords out of what is remembered.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::session::Session;
use crate::syntax::{Token, lex};

/// The names that people give to a secret.
static TELLING_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i:passw|passphrase|secret|token|credential|api_?key|(^|_)(pwd?|pass)($|_|\d))|[a-z](Pwd?|Pass)$";
    Regex::new(pattern).expect("it is valid")
});

impl Session {
    /// The text with a `*` for each character of a secret: of those in locations, those that this session's locations
    /// have turned out to hold, and those that a name such as `password` gives away before any location uses them.
    pub fn masked(&self, text: &str) -> String {
        let text = self.secrets.masked(text);
        let (mut masked, mut done) = (String::new(), 0);
        for (before, (first, _, last), sign, (start, _, end)) in lex(&text).tuple_windows() {
            let is_defined = sign.1 == Token::Colon || (sign.1 == Token::Equal && before.1 != Token::Dot);
            if is_defined && text[start..end].starts_with('"') && TELLING_NAME.is_match(&text[first..last]) {
                masked += &text[done..start];
                masked.extend(text[start..end].chars().map(|character| if character == '"' { '"' } else { '*' }));
                done = end;
            }
        }
        masked + &text[done..]
    }
}
