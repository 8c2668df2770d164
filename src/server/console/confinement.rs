//! Keeps an edit from reaching further into the server's machine than the script does.
//!
//! It reads only the text, since a script that is compiled opens what it names. Whatever names a program, a place or a secret
//! has to stand in the old script word for word, and no name in it may have come to mean something else.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Component, Path};

use itertools::Itertools;

use super::document::{Document, defined, routing};
use super::draft::Draft;
use super::problem::{MOST, Problem};
use crate::syntax::route::Routing;
use crate::syntax::tree::{Export, Expr, ExprKind, Inner, Located, Source, SourceRows, Spot, Statement, Target};
use crate::syntax::{self, Spanned, Token};
use crate::value::{Name, unquoted};

/// The functions that read the file which they are given, and the files that an edit may give them.
const READERS: [&str; 4] = ["xslt", "xsltWith", "xmlFile", "validate"];
const EXTENSIONS: [&str; 4] = ["xml", "xsl", "xslt", "xsd"];
const HINT: &str = "make this change in a text editor, or start the server with `--edits any`";

/// What a part of a script names outside it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reach {
    Program,
    Place,
    Input,
    Output,
    Script,
    Xrl,
    Sql,
    /// These pass to all that use what the part defines.
    Environment,
    Password,
    AnyFile,
    GivenProgram,
}

/// A clause that reaches outside, or the rest of its statement.
struct Part<'d> {
    document: usize,
    range: Range<usize>,
    words: Vec<&'d str>,
    mentions: Vec<Name>,
    defines: Vec<Name>,
    reach: Option<Reach>,
}

struct Reader<'d> {
    place: usize,
    document: &'d Document,
    /// The names of all `let`s and parameters, any of which may hold a location.
    values: &'d HashSet<Name>,
    /// The text of the file before the edit.
    known: &'d str,
}

impl Reach {
    fn is_passed_on(self) -> bool {
        matches!(self, Self::Environment | Self::Password | Self::AnyFile | Self::GivenProgram)
    }

    fn described(self) -> &'static str {
        match self {
            Self::Program | Self::GivenProgram => "what runs a program",
            Self::Place => "where a system is",
            Self::Input => "what a source reads",
            Self::Output => "where rows are written",
            Self::Script => "an `import` or an `allow`",
            Self::Xrl => "an XRL file or its texts",
            Self::Sql => "SQL",
            Self::Environment => "what reads the environment",
            Self::Password => "what holds a password",
            Self::AnyFile => "what may read more than the XML files in the script's folder",
        }
    }
}

impl<'d> Part<'d> {
    fn identity(&self) -> (usize, Option<Reach>, &[&'d str]) {
        (self.document, self.reach.filter(|reach| !reach.is_passed_on()), &self.words)
    }
}

/// The steps of a route, at any depth.
fn steps(statement: &Statement) -> Vec<&Routing> {
    routing(statement)
        .into_iter()
        .chain(statement.blocks().flatten().flat_map(|inner| steps(&inner.statement)))
        .collect()
}

fn names_message(step: &Routing, message: &Name) -> bool {
    match step {
        Routing::Arm { name, .. } => name.name == *message,
        Routing::Transform(call) | Routing::Filter(call) => call.name.as_ref().is_some_and(|it| it.name == *message),
        _ => false,
    }
}

impl<'d> Reader<'d> {
    fn is_schema(&self, location: &Expr) -> bool {
        let system = if let ExprKind::Field(system, _) = &location.kind { system } else { location };
        matches!(&system.kind, ExprKind::Name(name) if !self.values.contains(name))
    }

    fn clauses(&self, Located { statement, spans, .. }: &Located) -> Vec<(Reach, Range<usize>)> {
        let clause = |reach, first: Spot, last: Option<Spot>| {
            vec![(reach, spans.at(first).start..spans.at(last.unwrap_or(first)).end)]
        };
        let of_expr =
            |reach, first: &Expr, last: &Option<Expr>| clause(reach, first.spot, last.as_ref().map(|it| it.spot));
        let of_inner =
            |reach, first: &Inner, last: &Option<Inner>| clause(reach, first.spot, last.as_ref().map(|it| it.spot));
        match (&**statement, routing(statement)) {
            (Statement::Source(Source { rows: SourceRows::File { location, options }, .. }), _) => {
                if self.is_schema(location) { Vec::new() } else { of_expr(Reach::Input, location, options) }
            }
            (
                Statement::Export(Export { location, options, .. })
                | Statement::Target(Target { location, options, .. }),
                _,
            ) => of_expr(Reach::Output, location, options),
            (_, Some(Routing::System(_, Some((location, options)), _))) => of_inner(Reach::Place, location, options),
            (_, Some(Routing::Xrl(_, location, values))) => of_inner(Reach::Xrl, location, values),
            _ => {
                let command = |step: &Routing| match step {
                    Routing::Exec { command, .. } => clause(Reach::Program, command.spot, None),
                    _ => Vec::new(),
                };
                steps(statement).into_iter().flat_map(command).collect()
            }
        }
    }

    fn parts(&self) -> Vec<Part<'d>> {
        let (tokens, mut parts) = (syntax::tokens(&self.document.text), Vec::new());
        let mut rest = &tokens[..];
        for located in self.document.statements() {
            let own =
                rest.split_off(..rest.partition_point(|(start, ..)| *start < located.span.end)).unwrap_or_default();
            let own = &own[own.partition_point(|(start, ..)| *start < located.span.start)..];
            let range = located.span.start..located.span.end;
            if let Statement::Import(_) | Statement::Allow(_) = *located.statement {
                parts.push(self.part(own, range, Some(Reach::Script)));
                continue;
            }
            let (clauses, first) = (self.clauses(located), parts.len());
            let mut split =
                own.iter().copied().into_group_map_by(|(at, ..)| clauses.iter().position(|it| it.1.contains(at)));
            for (index, (reach, range)) in clauses.iter().enumerate() {
                let mut part = self.part(&split.remove(&Some(index)).unwrap_or_default(), range.clone(), Some(*reach));
                // A message that hides a value makes another command of the same words.
                let is_hidden = |name: &&Name| steps(&located.statement).iter().any(|step| names_message(step, name));
                let hidden = part.mentions.iter().filter(|name| self.values.contains(*name)).filter(is_hidden).count();
                part.words.extend(std::iter::repeat_n("as", hidden));
                parts.push(part);
            }
            let others = split.remove(&None).unwrap_or_default();
            let reach = match routing(&located.statement) {
                Some(Routing::System(..)) => self.reach_of_schemas(&others),
                Some(Routing::Route(route))
                    if route
                        .parameters
                        .iter()
                        .any(|it| parts[first..].iter().any(|own| own.mentions.contains(&it.name))) =>
                {
                    Some(Reach::GivenProgram)
                }
                _ => self.reach_of_code(&others),
            };
            let mut part = Part { defines: defined(&located.statement), ..self.part(&others, range, reach) };
            if let Some(Routing::System(..)) = routing(&located.statement) {
                part.mentions.clear();
            }
            // What a template runs is part of what it means.
            if reach == Some(Reach::GivenProgram) {
                part.words = self.part(own, 0..0, None).words;
            }
            parts.push(part);
        }
        parts
    }

    fn word(&self, (start, _, end): &Spanned) -> &'d str {
        &self.document.text[*start..*end]
    }

    /// The names that are neither fields nor labels, each with its place among the tokens.
    fn names(&self, tokens: &[Spanned]) -> Vec<(usize, Name)> {
        let kind = |index: usize| tokens.get(index).map(|(_, token, _)| *token);
        let is_read = |index: &usize| {
            kind(*index) == Some(Token::Name)
                && kind(index + 1) != Some(Token::Colon)
                && !matches!(kind(index.wrapping_sub(1)), Some(Token::Dot | Token::Schema))
        };
        (0..tokens.len()).filter(is_read).map(|index| (index, unquoted(self.word(&tokens[index])))).collect()
    }

    fn part(&self, tokens: &[Spanned], range: Range<usize>, reach: Option<Reach>) -> Part<'d> {
        // A number can make an XRL file name no other program or file.
        let word = |token: &Spanned| {
            if (reach, token.1) == (Some(Reach::Xrl), Token::Number) { "0" } else { self.word(token) }
        };
        let mentions = self.names(tokens).into_iter().map(|(_, name)| name).collect();
        Part {
            document: self.place,
            range,
            words: tokens.iter().map(word).collect(),
            mentions,
            defines: Vec::new(),
            reach,
        }
    }

    fn reach_of_schemas(&self, tokens: &[Spanned]) -> Option<Reach> {
        let is_free =
            |(index, name): (usize, Name)| *name == *"xsd" && !self.names_xml_file("xsd", &tokens[index + 1..]);
        self.names(tokens).into_iter().any(is_free).then_some(Reach::AnyFile)
    }

    fn reach_of_code(&self, tokens: &[Spanned]) -> Option<Reach> {
        use Token::*;
        if tokens.iter().any(|(start, _, end)| self.document.hidden_within(*start..*end).next().is_some()) {
            return Some(Reach::Password);
        }
        let reach = |(index, name): (usize, crate::value::Name)| {
            let is_argument = tokens[..index].last().is_some_and(|(_, before, _)| {
                before.is_closer() || matches!(before, Name | Number | Text | True | False | Null | Wildcard)
            });
            match &*name {
                "env" => Some(Reach::Environment),
                "sql" => Some(Reach::Sql),
                _ if !READERS.contains(&&*name) => None,
                _ => (is_argument || !self.names_xml_file(&name, &tokens[index + 1..])).then_some(Reach::AnyFile),
            }
        };
        self.names(tokens).into_iter().filter_map(reach).max_by_key(|reach| reach.is_passed_on())
    }

    /// Whether a function's arguments name a file that it is given already, or an XML file in the script's folder, all of which
    /// a stylesheet may read anyway.
    fn names_xml_file(&self, function: &str, arguments: &[Spanned]) -> bool {
        let mut depth = 0;
        let closes = |(_, token, _): &Spanned| {
            depth += i32::from(token.closer().is_some()) - i32::from(token.is_closer());
            depth <= 0
        };
        let skipped =
            if function == "xsltWith" { arguments.iter().position(closes).map_or(0, |end| end + 1) } else { 0 };
        let Some(literal @ (_, Token::Text, _)) = arguments.get(skipped) else { return false };
        let literal = self.word(literal);
        let (path, folder) =
            (Path::new(&literal[1..literal.len() - 1]), self.document.path.as_deref().and_then(Path::parent));
        let is_plain = !literal[1..literal.len() - 1].contains(['\\', ':', '"', '%'])
            && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            && path.extension().is_some_and(|own| EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it)));
        // A link may lead elsewhere. A file that is not there is left for the check to report.
        let stays = |folder: &Path| {
            let real = |path: &Path| folder.join(path).canonicalize();
            real(path).ok().is_none_or(|file| real(Path::new(".")).is_ok_and(|folder| file.starts_with(folder)))
        };
        let is_given = || {
            let tokens = syntax::lex(self.known).map(|(start, _, end)| &self.known[start..end]);
            tokens.tuple_windows::<(_, _)>().contains(&(function, literal))
        };
        is_plain && folder.is_some_and(stays) || is_given()
    }
}

/// Each name that these reach through what is defined with them, and the one that it starts from.
fn spread<T: Clone>(seeds: impl Iterator<Item = (Name, T)>, parts: &[Part]) -> HashMap<Name, T> {
    let definers = parts.iter().filter(|part| !part.defines.is_empty());
    let users = definers.flat_map(|part| part.mentions.iter().map(move |name| (name, part))).into_group_map();
    let (mut waiting, mut reached) = (seeds.collect_vec(), HashMap::new());
    while let Some((name, origin)) = waiting.pop() {
        reached.entry(name).or_insert_with_key(|name| {
            let defined = users.get(name).into_iter().flatten().flat_map(|part| &part.defines);
            waiting.extend(defined.map(|name| (name.clone(), origin.clone())));
            origin
        });
    }
    reached
}

fn excesses_over(draft: &Draft, old: &Document) -> Vec<Problem> {
    let documents = (0..draft.catalog.documents.len()).map(|place| draft.document(place)).collect_vec();
    let statements = documents.iter().chain([&old]).flat_map(|document| document.statements()).map(|it| &*it.statement);
    let values =
        &statements.filter(|it| matches!(it, Statement::Let(_) | Statement::Param(_))).flat_map(defined).collect();
    let before = Reader { place: draft.place, document: old, values, known: &old.text }.parts();
    let own = documents.iter().enumerate().filter(|(_, document)| document.path.is_some());
    let after = own.flat_map(|(place, document)| {
        Reader { place, document, values, known: if place == draft.place { &old.text } else { &document.text } }.parts()
    });
    let after = after.collect_vec();

    let edited = || after.iter().filter(|part| part.document == draft.place);
    let was: HashSet<_> = before.iter().map(Part::identity).collect();
    let is_new = |part: &Part| part.document == draft.place && !was.contains(&part.identity());
    // Where a name is defined more than once, their order says which one counts.
    let [old_order, new_order] = [before.iter().collect_vec(), edited().collect_vec()].map(|parts| {
        parts.into_iter().flat_map(|part| part.defines.iter().map(move |name| (name, part.identity()))).into_group_map()
    });
    let differing =
        old_order.keys().chain(new_order.keys()).filter(|name| old_order.get(*name) != new_order.get(*name));
    let changed = spread(differing.map(|name| ((*name).clone(), (*name).clone())), &after);
    let passed = after.iter().filter_map(|part| Some((part, part.reach.filter(|reach| reach.is_passed_on())?)));
    let private =
        spread(passed.flat_map(|(part, reach)| part.defines.iter().map(move |name| (name.clone(), reach))), &after);

    let excess = |part: &Part| {
        let what = part.reach.or_else(|| part.mentions.iter().find_map(|name| private.get(name).copied()))?.described();
        let title = match part.mentions.iter().find_map(|name| changed.get(name)) {
            _ if is_new(part) => format!("the console may not add or change {what}"),
            Some(name) => format!("the console may not change `{name}`, since that would change {what}"),
            None => return None,
        };
        Some(draft.problem(part.document, part.range.clone(), title, Some(HINT.into())))
    };
    after.iter().filter_map(excess).take(MOST).collect()
}

/// Where a draft reaches further than the file on disk does, and than the one that runs, which a faulty file may be mended to.
pub fn excesses(draft: &Draft) -> Vec<Problem> {
    let (found, running) = (excesses_over(draft, &draft.old), &draft.catalog.documents[draft.place]);
    let is_as_it_runs = !found.is_empty() && running.text != draft.old.text && excesses_over(draft, running).is_empty();
    if is_as_it_runs { Vec::new() } else { found }
}
