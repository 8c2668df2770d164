//! Statements in colour.

use iql::assist::{Class, highlight};
use iql::output::is_unsafe;

/// The terminal's own colours, which suit its background.
fn colour(class: Class) -> Option<&'static str> {
    match class {
        Class::Keyword => Some("35"),
        Class::Function => Some("34"),
        Class::Scheme => Some("33"),
        Class::String => Some("32"),
        Class::Number | Class::Constant => Some("36"),
        Class::Comment => Some("2"),
        Class::Invalid => Some("31"),
        Class::Name | Class::Field | Class::Operator | Class::Punctuation => None,
    }
}

/// The line as it is shown after the earlier lines of its entry, with a stand-in for whatever a terminal would obey.
pub fn painted(earlier: &str, line: &str, has_colour: bool) -> String {
    let harmless = |text: &str| text.replace(|it| is_unsafe(it) && !matches!(it, '\n' | '\t'), "\u{fffd}");
    let (text, mut painted, mut done) = (format!("{earlier}{line}"), String::new(), earlier.len());
    let tokens = if has_colour { highlight(&text) } else { Vec::new() };
    for (range, colour) in tokens.into_iter().filter_map(|(range, class)| Some((range, colour(class)?))) {
        if range.end > done {
            let start = range.start.max(done);
            painted +=
                &format!("{}\x1b[{colour}m{}\x1b[0m", harmless(&text[done..start]), harmless(&text[start..range.end]));
            done = range.end;
        }
    }
    painted + &harmless(&text[done..])
}
