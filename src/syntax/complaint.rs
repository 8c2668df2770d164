//! Words a parse error for the person who made it.

use std::convert::Infallible;

use itertools::Itertools;

use super::MAX_NESTING;
use super::layout::unclosed;
use super::token::{Spanned, Token};
use crate::diagnostic::{Code, Diagnostic, FileId, Span};

pub type ParseError = lalrpop_util::ParseError<usize, Token, Infallible>;

/// The token that the parser could not take, and the terminals that it could have.
fn offender(error: &ParseError) -> (Spanned, &[String]) {
    match error {
        ParseError::UnrecognizedToken { token, expected } => (*token, expected),
        ParseError::UnrecognizedEof { location, expected } => ((*location, Token::End, *location), expected),
        ParseError::ExtraToken { token } => (*token, &[]),
        ParseError::InvalidToken { location } => ((*location, Token::Invalid, *location), &[]),
        ParseError::User { error } => match *error {},
    }
}

pub fn position(error: &ParseError) -> usize {
    offender(error).0.0
}

/// `statement` is the tokens of the statement that holds the error.
pub fn explain(file: FileId, text: &str, statement: &[Spanned], error: &ParseError) -> Diagnostic {
    let ((start, token, end), expected) = offender(error);
    let (span, found) = (Span { file, start, end }, &text[start..end]);
    if token == Token::Invalid {
        return invalid(span, found);
    }
    let expected: Vec<&str> = expected.iter().map(|terminal| terminal.trim_matches('"')).collect();
    let title = match found {
        "" => "this statement ends too soon".to_owned(),
        _ => format!("unexpected `{}`", found.chars().take(40).collect::<String>()),
    };
    let error = Diagnostic::new(Code::Syntax, title, span, format!("expected {}", describe(&expected)));
    let opener = unclosed(statement).into_iter().map(|index| statement[index]).rfind(|opener| opener.0 < start);
    if let Some((start, _, end)) = opener {
        return error.label(Span { file, start, end }, "this is never closed").hint("close the bracket");
    }
    let starts_statement =
        token == Token::Let || matches!(found, "source" | "trace" | "from" | "export" | "activity" | "target");
    error.hint(match token {
        _ if starts_statement && expected.contains(&"end") => "is a `;` missing after the statement before?",
        _ if expected.contains(&"else") && !expected.contains(&"]") => "an `if` always has an `else`",
        _ if token.is_reserved() && expected.contains(&"name") => {
            "to use a reserved word as a name, put it in `backticks`"
        }
        Token::Comma if expected.contains(&";") => "the parts of a comprehension are separated by `;`",
        Token::Draw => {
            "`<-` belongs in a comprehension, `[x | x <- bag]`; to compare with a negative number write `< -`"
        }
        Token::Monus => "`--` subtracts one bag from another; a comment starts with `#`",
        Token::Lambda | Token::If | Token::Let | Token::Not if expected.contains(&"(") => {
            "put this argument in brackets"
        }
        _ => example(statement[0].1),
    })
}

fn example(keyword: Token) -> &'static str {
    match keyword {
        Token::Source => "a source looks like `source orders(zip: string) key (id) from \"orders.csv\";`",
        Token::Export => "an export looks like `export revenue to \"out/revenue.csv\" with {delimiter: \";\"};`",
        Token::Activity => {
            "an activity looks like `activity Paid(input = orders) with (least = 0) = [o | o <- input; o.total > least];`"
        }
        Token::Target => "a target looks like `target totals key (country) = revenue to \"out/totals.csv\";`",
        Token::Trace => "a trace looks like `trace origin (\"FR\", total) in revenue where total > 0;`",
        Token::When => "write `if (p.age >= 18) { ... } else { ... }`; in a route, the condition needs its brackets",
        Token::Pathway | Token::For => "a pathway looks like `pathway tidy(r) { for a in attributes <<$r>> { ... } }`",
        Token::System | Token::Schema => "a system looks like `system hr { schema person = {id: int} key (id); }`",
        Token::Publish => "write `publish revenue to dw.revenue;`",
        Token::Route => "a route looks like `route copy { wait hr.person as p; propagate p to crm.contact; }`",
        Token::Wait => "write `wait hr.person as p by p.id timeout \"1 hour\";` or `wait all { a.x as x; b.y as y; }`",
        Token::Transform | Token::Filter => {
            "write `transform p with \\p -> {id: p.id} as q;` or `filter p with xpath \"...\";`"
        }
        Token::Propagate => {
            "write `propagate p to crm.contact;`, perhaps with `as update` or `on conflict keep source`"
        }
        Token::Group | Token::While => "write `parallel { ... }`, or `while (p.tries < 3) { ... }` with its brackets",
        Token::Dependency => {
            "write `dependency d = forward(hr.person, crm.contact);` or `dependency d = xrl \"d.xrl\";`"
        }
        Token::Send => "write `send hr.person insert {id: 1};` or `send hr.person update NEW from OLD;`",
        Token::Apply => "write `apply name;`, `apply name(<<r>>);` or `apply reverse name;`",
        Token::Let => "a definition looks like `let name = expression;`",
        _ => "a query looks like `[o.id | o <- orders; o.total > 0];`",
    }
}

/// Sums up the terminals that could have come next.
fn describe(expected: &[&str]) -> String {
    let has = |terminal| expected.contains(&terminal);
    if has("number") && !has("+") {
        return "an expression".to_owned();
    }
    if has("propagate") {
        return "a step, such as `wait`, `transform`, `filter` or `propagate`".to_owned();
    }
    const ENDINGS: [&str; 18] = [
        "open", ")", "]", "}", ">>", ",", "|", ";", "end", "then", "else", "in", "->", "=", ":", "to", "with", "where",
    ];
    // After a whole operand almost anything may follow, so only what would end it is worth naming.
    let notable =
        expected.iter().filter(|&&terminal| !has("number") || (ENDINGS.contains(&terminal) && terminal != "="));
    let names = notable.map(|&terminal| match terminal {
        "name" => "a name".to_owned(),
        "end" => "`;`".to_owned(),
        "open" => "`{`".to_owned(),
        "close" => "`}`".to_owned(),
        _ => format!("`{terminal}`"),
    });
    names.unique().chain(has("+").then(|| "an operator".to_owned())).join(" or ")
}

pub fn too_deep(span: Span) -> Diagnostic {
    let title = format!("this expression nests more than {MAX_NESTING} levels deep");
    Diagnostic::new(Code::Limit, title, span, "too deep").hint("name its inner parts with `let` statements")
}

fn invalid(span: Span, found: &str) -> Diagnostic {
    let unexpected = format!("unexpected `{found}`");
    let (title, hint) = match found {
        "(" | "[" | "{" | "<<" | "⟨⟨" => return too_deep(span),
        "==" => (&*unexpected, "equality is `=`"),
        "<>" => (&*unexpected, "inequality is `!=`"),
        "&&" | "&" => (&*unexpected, "write `and`"),
        "||" => (&*unexpected, "write `or`, or `++` to join strings"),
        "!" => (&*unexpected, "write `not`"),
        "%" => (&*unexpected, "write `mod a b`"),
        "=>" => (&*unexpected, "a function is written `\\x -> e`"),
        "//" => (&*unexpected, "a comment starts with `#`"),
        _ if found.starts_with(['\'', '“', '”', '‘', '’']) => {
            ("these are not IQL's quotes", "text goes in straight double quotes: \"FR\"")
        }
        _ if found.starts_with("/*") => ("this comment is never closed", "end it with `*/`"),
        _ if found.starts_with('"') => {
            ("this text is never closed", "end it with `\"`; text over several lines goes in \"\"\"three quotes\"\"\"")
        }
        _ if found.starts_with('`') => ("this name is never closed", "end it with a backtick on the same line"),
        _ => ("this character is not part of IQL", "a name with other characters goes in `backticks`"),
    };
    Diagnostic::new(Code::Syntax, title, span, "here").hint(hint)
}
