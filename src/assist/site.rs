//! What kind of word belongs at a place, going by the tokens before it.

use itertools::Itertools;

use super::highlight::ends_operand;
use super::repair::CURSOR;
use crate::session::assist::Space;
use crate::syntax::{self, Token};
use crate::value::{Name, unquoted};

type Words = &'static [&'static str];

const STATEMENTS: Words = &[
    "activity",
    "advance",
    "allow",
    "apply",
    "assert",
    "dependency",
    "explain",
    "export",
    "for",
    "import",
    "language",
    "let",
    "param",
    "pathway",
    "publish",
    "receive",
    "route",
    "send",
    "source",
    "system",
    "target",
    "trace",
    "verify",
];
const IN_PATHWAY: Words = &["apply", "assert", "for", "if"];
const IN_ROUTE: Words = &[
    "any",
    "choice",
    "exec",
    "filter",
    "if",
    "parallel",
    "propagate",
    "sequence",
    "stop",
    "terminate",
    "transform",
    "wait",
    "while",
];
const MODES: Words = &["affect", "impact", "missing", "origin"];
const ACTIONS: Words = &["delete", "insert", "update"];
/// The words that may start an operand, and those that may follow one.
const OPERANDS: Words = &[
    "attributes",
    "constructs",
    "exists",
    "false",
    "if",
    "let",
    "not",
    "null",
    "reasons",
    "records",
    "rejects",
    "sql",
    "true",
];
const INFIXES: Words = &["and", "else", "in", "or", "then"];
/// The words of each statement's clauses.
const CLAUSES: [(&str, Words); 13] = [
    ("source", &["from", "key", "with"]),
    ("target", &["key", "to", "with"]),
    ("export", &["to", "with"]),
    ("activity", &["rejects", "with"]),
    ("trace", &["at", "on", "where", "with"]),
    ("system", &["at", "with"]),
    ("schema", &["key"]),
    ("send", &["cause", "from"]),
    ("publish", &["to"]),
    ("wait", &["as", "by", "timeout"]),
    ("transform", &["as", "with"]),
    ("filter", &["as", "with"]),
    ("propagate", &["as", "on", "to"]),
];
/// The words that are followed by the path of a file.
const BEFORE_PATHS: Words = &["from", "to", "import", "allow", "at", "xrl", "xsd", "xslt", "xmlFile", "validate"];

pub fn is_keyword(word: &str) -> bool {
    let clauses = CLAUSES.iter().map(|(_, words)| words);
    [STATEMENTS, IN_ROUTE, MODES, OPERANDS, INFIXES, &["require", "action", "before"]]
        .iter()
        .chain(clauses)
        .any(|it| it.contains(&word))
}

pub enum Wanted {
    Nothing,
    /// Some keywords, and the names of some spaces.
    Words(Vec<&'static str>, &'static [Space]),
    /// The same, and the steps of pathways.
    Statement(Words),
    Path,
    Sql,
    Scheme,
    /// A field of the record before the dot, with the word that stands there.
    Field(Name),
    /// A column of the source, the target or the schema that is being declared.
    Column,
    /// A part of a trace's rows, after those that lead to it.
    Cell(Vec<Name>),
    Type,
    /// An option of the statement with this keyword.
    Option(Name),
    /// A schema of this system.
    Schema(Name),
}

pub struct Site {
    /// Where the word at the cursor starts.
    pub start: usize,
    pub wanted: Wanted,
}

/// `text` runs from the start of a passage to the cursor.
pub fn site(text: &str) -> Site {
    let plain = syntax::lex(text).collect_vec();
    let line = text.rfind('\n').map_or(0, |newline| newline + 1);
    let open_name = plain
        .iter()
        .find(|(start, token, _)| *token == Token::Invalid && *start >= line && text[*start..].starts_with('`'));
    let at = |start, wanted| Site { start, wanted };
    let start = match (open_name, plain.last().filter(|(.., end)| *end == text.len())) {
        (Some((start, ..)), _) => *start,
        (_, Some(&(start, token, _))) => match (token, &text[start..]) {
            (Token::Invalid, open) if open.starts_with('"') => {
                let before = plain.iter().rev().nth(1).map_or("", |(start, _, end)| &text[*start..*end]);
                return match before {
                    "sql" => at(text.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len(), Wanted::Sql),
                    _ if BEFORE_PATHS.contains(&before) => {
                        at(start + open.len() - open.trim_start_matches('"').len(), Wanted::Path)
                    }
                    _ => at(text.len(), Wanted::Nothing),
                };
            }
            (Token::Comment, comment) if comment.starts_with('#') => return at(text.len(), Wanted::Nothing),
            (Token::Invalid | Token::Number | Token::Text, _) => return at(text.len(), Wanted::Nothing),
            (Token::Name | Token::Wildcard, _) => start,
            _ if token.is_reserved() => start,
            _ => text.len(),
        },
        _ => text.len(),
    };

    // Which words are keywords depends on what follows, and on whether brackets close.
    let earlier =
        plain.iter().copied().filter(|(from, token, _)| *from < start && *token != Token::Comment).collect_vec();
    let open = syntax::unclosed(&earlier).into_iter().map(|index| earlier[index]).collect_vec();
    let closers = open.iter().rev().map(|(_, token, _)| match token {
        Token::OpenRound => ")",
        Token::OpenSquare => "]",
        Token::OpenCurly => "}",
        _ => ">>",
    });
    let closed = format!("{} {CURSOR} {}", &text[..start], closers.format(" "));
    let before = syntax::tokens(&closed).into_iter().take_while(|(from, ..)| *from <= start).collect_vec();
    let words = before.iter().map(|&(from, token, to)| (from, token, &closed[from..to])).collect_vec();
    match open.last() {
        Some(&(scheme, Token::OpenScheme, _)) if !text[..start].ends_with('$') => at(scheme, Wanted::Scheme),
        _ => at(start, wanted(&words, &open.iter().map(|(from, ..)| *from).collect_vec())),
    }
}

/// `open` has the places of the brackets that are open after the `tokens`.
fn wanted(tokens: &[(usize, Token, &str)], open: &[usize]) -> Wanted {
    use Token::*;
    let first = tokens.iter().rposition(|(_, token, _)| matches!(token, End | OpenBlock)).map_or(0, |end| end + 1);
    let (outer, statement) = tokens.split_at(first);
    let blocks = outer.iter().positions(|(at, token, _)| *token == OpenBlock && open.contains(at)).collect_vec();
    let head = |block: usize| outer[..block].rsplit(|(_, token, _)| matches!(token, End | OpenBlock)).next()?.first();
    let (outermost, innermost) = (blocks.first().and_then(|it| head(*it)), blocks.last().and_then(|it| head(*it)));
    let (outermost, innermost) = (outermost.map_or("", |it| it.2), innermost.map_or("", |it| it.2));

    let words = statement.iter().map(|(.., word)| *word).collect_vec();
    let bracket = statement.iter().rposition(|(at, ..)| open.contains(at));
    let depth = statement.iter().filter(|(at, ..)| open.contains(at)).count();
    let before_bracket = bracket.map_or(&[][..], |bracket| &words[..=bracket]);
    let is_trace = statement.iter().any(|(_, token, _)| *token == Trace);
    let keyword = if is_trace { "trace" } else { words.first().copied().unwrap_or_default() };
    let (previous, last) = statement.last().map_or((End, ""), |(_, token, word)| (*token, *word));
    let (is_in_route, starts_item) = (outermost == "route", matches!(previous, OpenRound | OpenCurly | Comma));
    let only = |words: Words| Wanted::Words(words.to_vec(), &[]);
    let names = |words: Words, spaces| Wanted::Words(words.to_vec(), spaces);

    if let Some(on) =
        statement.iter().rposition(|(_, token, _)| *token == On).filter(|_| is_trace && matches!(previous, On | Dot))
        && statement[on + 1..].iter().all(|(_, token, _)| matches!(token, Name | Number | Dot))
    {
        return Wanted::Cell(words[on + 1..].iter().filter(|word| **word != ".").map(|word| unquoted(word)).collect());
    }
    match (&words[..], before_bracket) {
        ([], _) => match outermost {
            "" => Wanted::Statement(STATEMENTS),
            "system" => only(&["schema"]),
            "language" if innermost == "language" => only(&["construct"]),
            "language" => only(&["assert"]),
            "route" if innermost == "wait" => names(&[], &[Space::System]),
            "route" => only(IN_ROUTE),
            _ => Wanted::Statement(IN_PATHWAY),
        },
        (["send", system, "."], _) => Wanted::Schema(unquoted(system)),
        ([.., owner, "."], _) if previous == Dot => Wanted::Field(unquoted(owner)),
        (["send", _] | ["send", _, ".", _], _) => only(ACTIONS),
        (["send" | "receive"], _) => names(&[], &[Space::System]),
        (["apply"], _) => names(&["reverse"], &[Space::Pathway]),
        (["apply", "reverse"], _) => names(&[], &[Space::Pathway]),
        (["dependency", _, "="], _) => names(&["xrl"], &[Space::Template]),
        (["trace"] | ["explain", "trace"] | ["let", _, "=", "trace"], _) => only(MODES),
        ([.., "trace", "impact"], _) => only(&["origin"]),
        ([.., "with"], []) if is_trace => only(&["route"]),
        (["explain"] | ["let", _, "="], _) => Wanted::Words([OPERANDS, &["trace"]].concat(), &[Space::Value]),
        (_, [.., "key", "("] | ["source" | "target", _, "("])
            if depth == 1 && matches!(keyword, "source" | "target" | "schema") =>
        {
            if previous == Colon {
                Wanted::Type
            } else {
                Wanted::Column
            }
        }
        (_, [.., "with", "{"])
            if depth == 1 && starts_item && matches!(keyword, "source" | "target" | "export" | "system") =>
        {
            Wanted::Option(keyword.into())
        }
        (["schema", _, "="], _) => only(&["table", "xml", "xsd"]),
        (["schema", ..], [_, ..]) => {
            if matches!(previous, Colon | OpenSquare) {
                Wanted::Type
            } else {
                Wanted::Nothing
            }
        }
        (["wait"], _) if is_in_route => names(&["all", "any", "first", "for", "until"], &[Space::System]),
        (["propagate", .., "as"], _) => only(ACTIONS),
        (["propagate", .., "on"], _) => only(&["conflict"]),
        (["propagate", .., "conflict"], _) => only(&["keep", "newest", "park"]),
        (["propagate", .., "keep"], _) => only(&["source", "target"]),
        (["propagate" | "publish", .., "to"], _) => names(&[], &[Space::System]),
        (["source", _, "from"] | ["dependency", ..], _) => names(&[], &[Space::Value, Space::System]),
        // A new name is being given.
        (
            [
                "source" | "target" | "activity" | "param" | "pathway" | "route" | "system" | "schema" | "language"
                | "for",
            ],
            _,
        ) => Wanted::Nothing,
        (_, ["pathway" | "route" | "construct", _, "("]) => Wanted::Nothing,
        _ if matches!(previous, Let | Lambda | As) => Wanted::Nothing,
        _ if ends_operand(previous) => {
            let own = CLAUSES.iter().filter(|(own, _)| *own == keyword && depth == 0).flat_map(|(_, words)| *words);
            // No expression has begun in these yet.
            let is_head = matches!(keyword, "source" | "target" | "system" | "transform" | "filter" | "propagate")
                && words.len() == 2
                && (is_in_route || keyword != "filter");
            match is_head {
                true => Wanted::Words(own.copied().collect(), &[]),
                false => Wanted::Words(own.chain(INFIXES).copied().collect(), &[Space::Value]),
            }
        }
        _ => {
            let qualifier: Words = if matches!(last, "|" | ";") { &["require"] } else { &[] };
            let aspects: Words = if is_in_route { &["action", "before"] } else { &[] };
            Wanted::Words([OPERANDS, qualifier, aspects].concat(), &[Space::Value])
        }
    }
}
