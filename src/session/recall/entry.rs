//! One entry, statement by statement.

use std::ops::Range;

use itertools::Itertools;

use crate::diagnostic::FileId;
use crate::session::Script;
use crate::syntax::route::Routing;
use crate::syntax::tree::{self, ExprKind, Located, Statement};
use crate::syntax::{self, Token, lex};

pub const DEFINES_IT: &str = "let it = ";

pub struct Entry {
    pub script: Script,
    pub statements: Vec<Said>,
    /// The first bytes of the statements that were added to define `it`.
    pub added: Vec<usize>,
}

pub struct Said {
    /// Its bytes, without its `;`.
    range: Range<usize>,
    pub role: Role,
    reads_it: bool,
    is_target: bool,
    is_impact_without_at: bool,
    pub has_worked: bool,
    /// Whether `it` was defined as its value afterwards.
    pub became_it: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Prints a value, which may be just a name or a scheme.
    Shows { name: bool },
    /// Prints something else.
    Prints,
    /// Does something when it is run, and prints nothing.
    Acts,
    /// Takes effect when it is checked, and perhaps on `it`.
    Defines { it: bool },
}

impl Role {
    fn of(statement: &Statement) -> Self {
        match statement {
            Statement::Show(expr) => Self::Shows { name: matches!(expr.kind, ExprKind::Name(_) | ExprKind::Scheme(_)) },
            Statement::Trace(_) | Statement::Explain(_) | Statement::Verify => Self::Prints,
            Statement::Assert(_) | Statement::Export(_) => Self::Acts,
            Statement::Routing(routing) => match **routing {
                Routing::Receive(_) => Self::Prints,
                Routing::Send(_) | Routing::Advance(_) => Self::Acts,
                _ => Self::Defines { it: false },
            },
            Statement::Let(binding) | Statement::Param(binding) => {
                Self::Defines { it: binding.pattern.variables().any(|word| &*word.name == "it") }
            }
            Statement::LetTrace(name, _)
            | Statement::Source(tree::Source { name, .. })
            | Statement::Activity(tree::Activity { name, .. })
            | Statement::Target(tree::Target { name, .. }) => Self::Defines { it: &*name.name == "it" },
            _ => Self::Defines { it: false },
        }
    }

    fn shows(self) -> bool {
        matches!(self, Self::Shows { .. })
    }
}

/// How often the text may name `it`. Too many does no harm.
fn mentions_of_it(text: &str) -> usize {
    let words = lex(text).map(|(start, token, end)| (token, &text[start..end]));
    let words = [(Token::Semicolon, "")].into_iter().chain(words.filter(|(token, _)| *token != Token::Comment));
    let is_mention = |&(before, word): &((Token, &str), (Token, &str))| match (before, word) {
        ((_, "sql"), (Token::Text, sql)) => {
            sql.split(|c: char| !c.is_alphanumeric()).any(|it| it.eq_ignore_ascii_case("it"))
        }
        _ => before.0 != Token::Dot && matches!(word.1, "it" | "`it`"),
    };
    words.tuple_windows().filter(is_mention).count()
}

impl Entry {
    /// A value becomes `it` after its entry has run. Where that is too late, since the entry goes on to read `it` or to
    /// change what names mean, the entry is made to define `it` itself. A file that speaks of `it` has its own.
    pub fn new(script: Script) -> Self {
        let (entry, is_sound) = Self::read(script);
        if !is_sound || (entry.script.path.is_some() && mentions_of_it(&entry.script.text) > 0) {
            return entry;
        }
        let (mut is_needed, mut is_last) = (false, true);
        let named = entry.statements.iter().enumerate().rev().filter(|(at, statement)| {
            let is_new = statement.role.shows() && entry.text_of(*at) != "it";
            let is_named = is_new && std::mem::take(&mut is_needed);
            is_last &= !is_new;
            is_needed |= statement.reads_it || (is_last && matches!(statement.role, Role::Defines { .. }));
            is_named
        });
        let named = named.map(|(at, _)| at).collect_vec();
        if named.is_empty() {
            return entry;
        }
        let (spelled, _) = Self::read(Script { text: entry.spelled(&named), ..entry.script });
        // Each has become two statements.
        let added = named.iter().rev().enumerate().filter_map(|(earlier, at)| spelled.statements.get(at + earlier));
        Self { added: added.map(|statement| statement.range.start).collect(), ..spelled }
    }

    /// Also says whether it has no syntax error.
    fn read(script: Script) -> (Self, bool) {
        let parsed = crate::stack::grow(|| syntax::parse(FileId::default(), &script.text));
        let said = |Located { statement, span, .. }: &Located| {
            let (range, role) = (span.start..span.end, Role::of(statement));
            let reads_it =
                mentions_of_it(&script.text[range.clone()]) > usize::from(role == Role::Defines { it: true });
            Said {
                range,
                role,
                reads_it,
                is_target: matches!(**statement, Statement::Target(_)),
                is_impact_without_at: matches!(&**statement, Statement::Trace(trace) | Statement::LetTrace(_, trace)
                    if &*trace.modes[0].name == "impact" && trace.stops.is_empty()),
                has_worked: true,
                became_it: false,
            }
        };
        let statements =
            if parsed.diagnostics.is_empty() { parsed.statements.iter().map(said).collect() } else { Vec::new() };
        (Self { script, statements, added: Vec::new() }, parsed.diagnostics.is_empty())
    }

    /// The places of the statements that give an outcome.
    pub fn printing(&self) -> Vec<usize> {
        self.statements.iter().positions(|statement| statement.role.shows() || statement.role == Role::Prints).collect()
    }

    /// So many statements are known to have run, as have those before the byte at fault. Of the rest, only definitions count.
    pub fn leave_out_failure(&mut self, ran: usize, fault: usize) {
        for statement in self.statements[ran..].iter_mut().filter(|statement| statement.range.end >= fault) {
            statement.has_worked = matches!(statement.role, Role::Defines { .. });
        }
        // No target was written, perhaps because of an `assert` that is now left out.
        self.statements.iter_mut().for_each(|statement| statement.has_worked &= !statement.is_target);
    }

    /// Whether it asks which views some rows reach, other than rows of `it`.
    pub fn asks_all_views(&self) -> bool {
        self.statements.iter().any(|said| said.has_worked && said.is_impact_without_at && !said.reads_it)
    }

    pub fn text_of(&self, at: usize) -> &str {
        &self.script.text[self.statements[at].range.clone()]
    }

    pub fn defines_after(&self, at: usize) -> bool {
        self.statements[at..].iter().any(|statement| matches!(statement.role, Role::Defines { .. }))
    }

    /// The name or scheme that a statement shows, if that is all that it is.
    pub fn name_at(&self, at: usize) -> Option<String> {
        (self.statements[at].role == Role::Shows { name: true }).then(|| self.text_of(at).to_owned())
    }

    /// One statement after a prefix, on the line that it had, since a trace cites it.
    pub fn alone(&self, at: usize, prefix: &str) -> Script {
        let above = "\n".repeat(self.script.text[..self.statements[at].range.start].matches('\n').count());
        Script { text: format!("{above}{prefix}{}", self.text_of(at)), ..self.script.clone() }
    }

    /// Its text in a saved script. `is_it_read` says whether what follows reads `it`, and then whether this too does.
    pub fn saved(&self, is_it_read: &mut bool) -> String {
        let mut named = Vec::new();
        for (at, statement) in self.statements.iter().enumerate().rev().filter(|(_, statement)| statement.has_worked) {
            named.extend((statement.became_it && *is_it_read).then_some(at));
            *is_it_read &= !statement.became_it && statement.role != Role::Defines { it: true };
            *is_it_read |= statement.reads_it;
        }
        self.spelled(&named)
    }

    /// Its text with every `;`, without what has not worked, and with some statements defining `it`.
    fn spelled(&self, named: &[usize]) -> String {
        let (text, mut spelled, mut done) = (&self.script.text, String::new(), 0);
        for (at, Said { range, has_worked, .. }) in self.statements.iter().enumerate() {
            let next = lex(&text[range.end..]).find(|(_, token, _)| *token != Token::Comment);
            let semicolon = next.filter(|(_, token, _)| *token == Token::Semicolon);
            let (statement, end) = (self.text_of(at), range.end + semicolon.map_or(0, |(.., end)| end));
            spelled += &text[done..range.start];
            match semicolon {
                _ if !has_worked => {}
                _ if named.contains(&at) => spelled += &format!("{DEFINES_IT}{statement}; it;"),
                None if syntax::is_unfinished(statement) => spelled += &format!("{statement};"),
                _ => spelled += &text[range.start..end],
            }
            done = end;
        }
        spelled + &text[done..]
    }
}
