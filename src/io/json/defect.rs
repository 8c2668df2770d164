//! Why some text is not the JSON that is expected, and how that is told.

use super::shape::Kind;
use super::syntax::{self, unquote};
use super::typing::too_many_columns;
use crate::io::excerpt;
use crate::io::nested::MOST_DEPTH;

/// At the end of the text, more of the file may mend it.
#[derive(Clone, Copy, Debug)]
pub struct Defect {
    pub at: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Value,
    Name,
    Colon,
    MemberEnd,
    ElementEnd,
    LineEnd,
    Digit,
    LeadingZero,
    Quote,
    Escape,
    Surrogate,
    Depth,
    Fields,
    Repeated,
    NotObject,
    /// A row of JSON Lines goes on past its line.
    Unfinished,
    /// The option `path` leads nowhere.
    Path,
    /// What was taken for a mere wrapper has another field.
    Sibling,
}

pub type Scanned<T = usize> = Result<T, Defect>;

impl Cause {
    #[cold]
    pub fn at<T>(self, at: usize) -> Scanned<T> {
        Err(Defect { at, cause: self })
    }
}

impl Defect {
    /// The cause, and a hint.
    pub fn describe(self, text: &str) -> (String, Option<&'static str>) {
        let rest = &text[text.floor_char_boundary(self.at)..];
        let line = rest.split(['\r', '\n']).next().unwrap_or_default();
        let name = || excerpt(&syntax::string(rest.as_bytes(), 0).map_or(line.into(), |end| unquote(&rest[..end])));
        let expected = |what: &str| {
            let found = if line.is_empty() { "the line's end".into() } else { excerpt(line) };
            format!("this is not JSON: expected {what}, and found {found}")
        };
        let cause = match self.cause {
            Cause::Unfinished => "the line ends before its value does".into(),
            _ if rest.is_empty() => "the file ends before its value does".into(),
            Cause::Value => expected("a value"),
            Cause::Name => expected("a name in double quotes"),
            Cause::Colon => expected("`:`"),
            Cause::MemberEnd => expected("`,` or `}`"),
            Cause::ElementEnd => expected("`,` or `]`"),
            Cause::LineEnd => expected("the line's end"),
            Cause::Digit => expected("a digit"),
            Cause::LeadingZero => expected("a number with no leading zero"),
            Cause::Quote if line.is_empty() => expected("a closing quote"),
            Cause::Quote => expected("an escape for the control character"),
            Cause::Escape => expected(r"an escape such as `\n`, `\\` or `\u00e9`"),
            Cause::Surrogate => format!("`{}` is half of a character", &rest[..6]),
            Cause::Depth => format!("values nest more than {MOST_DEPTH} deep, which is over the limit"),
            Cause::Fields => too_many_columns(),
            Cause::Repeated => format!("an object has the field {} twice", name()),
            Cause::NotObject => format!("the row is {}, and others are objects", Kind::of(rest).noun()),
            Cause::Path => format!("the option `path` leads to no array in {}", excerpt(line)),
            Cause::Sibling => format!("the object around the rows also has the field {}", name()),
        };
        let hint = match self.cause {
            _ if rest.starts_with('\0') => Some(r#"name the file's encoding, as in `with {encoding: "utf-16le"}`"#),
            Cause::Value | Cause::Name if rest.starts_with([']', '}']) => Some("look for a comma before it"),
            Cause::Repeated => Some("remove one; inside a column declared as string, both are kept"),
            Cause::Path => Some(r#"list the fields that lead to the rows, as in `with {path: "result.items"}`"#),
            Cause::Sibling => Some(r#"name the field that holds the rows, as in `with {path: "data"}`"#),
            _ => None,
        };
        (cause, hint)
    }
}
