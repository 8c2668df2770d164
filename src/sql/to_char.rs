//! PostgreSQL's `to_char` of a date or timestamp.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::expr::text;
use super::{Translator, unsupported};
use crate::diagnostic::{Result, Span};
use crate::siql::{Expr, Op};
use crate::value::{Type, Value};

/// Each pattern, before those that it starts with, and its letters for `strftime`. One without any is refused.
const PATTERNS: [(&str, &str); 24] = [
    ("yyyy", "Y"),
    ("iyyy", "G"),
    ("yy", "y"),
    ("q", "q"),
    ("month", "B"),
    ("mon", "b"),
    ("mm", "m"),
    ("iw", "V"),
    ("iddd", ""),
    ("id", "u"),
    ("ddd", "j"),
    ("dd", "d"),
    ("day", "A"),
    ("dy", "a"),
    ("hh24", "H"),
    ("hh12", "I"),
    ("hh", "I"),
    ("am", "p"),
    ("pm", "p"),
    ("mi", "M"),
    ("ssss", ""),
    ("ss", "S"),
    ("ms", "3f"),
    ("us", "6f"),
];

/// The length to which the name of a month or day is padded.
const LONGEST_NAME: i64 = 9;

static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = PATTERNS.iter().map(|(pattern, _)| pattern).join("|");
    Regex::new(&format!(r#"(?i)"(?<quoted>[^"\\]*)"|(?<plain>[^a-z"\\]+)|(?<unpadded>fm)?(?<word>{patterns}|.+)"#))
        .expect("the pattern is right")
});

impl Translator<'_> {
    pub(super) fn formatted(&mut self, time: &Expr, format: &Expr, span: Span) -> Result<Expr> {
        let (Type::Date | Type::Timestamp, Some(Value::Text(format))) = (time.ty(), format.as_constant()) else {
            return Err(unsupported("`to_char` of anything but a date or timestamp and a literal format", span));
        };
        let time = self.reused(time.clone(), span);
        // The empty piece is null where the time is.
        let mut pieces = vec![self.op(Op::If, [time.is_null(), Expr::null(Type::Null), text("")], span)?];
        for piece in PIECE.captures_iter(format) {
            pieces.push(match piece.name("quoted").or(piece.name("plain")) {
                Some(literal) => text(literal.as_str()),
                None => self.piece(&time, &piece["word"], piece.name("unpadded").is_none(), span)?,
            });
        }
        self.op(Op::Concat, pieces.into_iter().chain([text("")]), span)
    }

    fn piece(&mut self, time: &Expr, word: &str, is_padded: bool, span: Span) -> Result<Expr> {
        let known =
            PATTERNS.iter().find(|(pattern, letters)| word.eq_ignore_ascii_case(pattern) && !letters.is_empty());
        let &(_, letters) = known.ok_or_else(|| {
            unsupported(format_args!("`{word}` in a format"), span).hint("plain text goes in \"double quotes\" there")
        })?;
        let is_name = matches!(letters, "B" | "b" | "A" | "a" | "p");
        let format = if is_padded || is_name { format!("%{letters}") } else { format!("%-{letters}") };
        let mut piece = self.library("strftime", vec![time.clone(), text(&format)], span)?;
        for (function, spelled) in [("upper", word.to_uppercase()), ("lower", word.to_lowercase())] {
            if is_name && spelled == word {
                piece = self.library(function, vec![piece], span)?;
            }
        }
        if is_padded && matches!(letters, "B" | "A") {
            piece = self.library("rpad", vec![piece, Expr::int(LONGEST_NAME)], span)?;
        }
        Ok(piece)
    }
}
