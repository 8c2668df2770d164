//! `iql check` for one script in an editor, again and again.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use itertools::Itertools;

use super::watch::Watch;
use super::{Buffers, Editing, Facts, Location, Problem, Severity};
use crate::control::{Control, NOT_FETCHED};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::io::{Request, Source};
use crate::session::{Options, Script, Session};
use crate::syntax::tree::Statement;
use crate::syntax::{self, Token};
use crate::value::Type;

/// How many sources stay open that the script no longer declares, as happens while a declaration is edited.
const SPARE: usize = 8;
/// The bytes that working out a script's constants may take.
const MEMORY: usize = 1 << 30;

/// Each check has a new session, and only the open sources pass from one to the next, so memory does not grow.
#[derive(Default)]
pub struct Checker {
    control: Control,
    sources: Vec<(Request, Source)>,
    facts: Arc<Facts>,
    watch: Option<Watch>,
}

pub struct Findings {
    pub problems: Vec<Problem>,
    pub facts: Arc<Facts>,
    /// Whether no statement was left out for what it would have had read.
    pub is_whole: bool,
}

impl Checker {
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Whether a file that the last check read, or looked for, has changed. It says so once.
    pub fn notices_change(&mut self) -> bool {
        self.watch.take_if(|watch| watch.has_changed()).is_some()
    }

    /// It writes nothing, and contacts a server only if it `may_connect`. One that is cancelled finds nothing.
    pub fn check(&mut self, script: &Arc<Script>, buffers: Buffers, may_connect: bool) -> Option<Findings> {
        self.control.resume();
        self.control.confine(!may_connect);
        let options = Options { threads: NonZero::new(1), memory: Some(MEMORY), ..Options::default() };
        let mut session = Session::under(self.control.clone(), options).ok()?;
        let (spare, earlier) = (std::mem::take(&mut self.sources), self.facts.clone());
        session.buffers = buffers;
        let (withheld, watch) = Default::default();
        session.editing = Some(Editing { may_connect, spare, earlier, withheld, is_whole: true, watch });

        let diagnostics = session.check(script);
        let (problems, mut facts) = (session.problems(script, &diagnostics), std::mem::take(&mut session.facts));
        let is_whole = session.editing.as_ref().is_some_and(|editing| editing.is_whole);
        let is_cancelled = self.control.is_cancelled();
        if !is_cancelled && diagnostics.iter().any(|error| error.code == Code::Syntax) {
            facts = session.facts_of_closed(script).unwrap_or(facts);
            session.open_half_declared(script);
        }
        self.control.take_notes();

        let Editing { spare, watch, .. } = session.editing.take()?;
        self.watch = Some(watch);
        let opened = session.opened.drain(..).map(|opened| (opened.request, opened.source));
        self.sources = opened.chain(spare.into_iter().take(SPARE)).collect();
        let rows = self.sources.iter().rev().map(|(it, source)| (it.location.clone(), source.table.columns().into()));
        Arc::make_mut(&mut facts).rows = rows.map(|(location, columns)| (location, Type::Record(columns))).collect();
        (!is_cancelled).then(|| {
            self.facts = facts.clone();
            Findings { problems, facts, is_whole }
        })
    }
}

impl Session {
    /// The parser gives no statement at all of a script that ends in an open block.
    fn facts_of_closed(&mut self, script: &Script) -> Option<Arc<Facts>> {
        let tokens = syntax::tokens(&script.text);
        let [opened, closed] =
            [Token::OpenBlock, Token::CloseBlock].map(|it| tokens.iter().filter(|own| own.1 == it).count());
        (opened > closed).then(|| {
            self.check(&Script { text: format!("{}{}", script.text, "\n}".repeat(opened - closed)), ..script.clone() });
            std::mem::take(&mut self.facts)
        })
    }

    /// Opens the files of declarations such as `source s key () from "s.csv"`, whose columns are about to be asked for.
    fn open_half_declared(&mut self, script: &Script) {
        let (parsed, _) = self.parse(script);
        let broken = parsed.statements.iter().filter(|it| matches!(*it.statement, Statement::Broken(_)));
        let declarations = broken.filter_map(|located| {
            let text = &script.text[located.span.start..located.span.end];
            let is_from =
                |(start, token, end): &(usize, Token, usize)| *token == Token::Name && &text[*start..*end] == "from";
            let (from, ..) = syntax::lex(text).filter(|_| text.starts_with("source")).find(is_from)?;
            Some(format!("source s {}", &text[from..]))
        });
        for text in declarations.take(SPARE).collect_vec() {
            self.check(&Script { text, ..script.clone() });
        }
    }

    fn problems(&self, root: &Arc<Script>, diagnostics: &[Diagnostic]) -> Vec<Problem> {
        let is_root = |script: &Script| script.name == root.name && script.path == root.path;
        let has_file = |span: Span| self.script(span).path.is_some() || is_root(self.script(span));
        let mut scripts = HashMap::new();
        let mut locate = |span: Span| {
            if !has_file(span) {
                return Location { script: root.clone(), range: 0..0 };
            }
            let script = self.script(span);
            let shared = || if is_root(script) { root.clone() } else { Arc::new(script.clone()) };
            Location { script: scripts.entry(span.file).or_insert_with(shared).clone(), range: span.start..span.end }
        };
        // An editor can show no place in a stylesheet or in the library, so those are told in words.
        let shown = |diagnostic: &Diagnostic| {
            let (mut labels, others): (Vec<_>, Vec<_>) =
                diagnostic.labels.iter().cloned().partition(|it| has_file(it.0));
            let told =
                others.iter().map(|(at, label)| format!("{}:{}: {label}", self.script(*at).name, self.line(*at)));
            let hint = told.chain(diagnostic.hint.clone()).join("\n");
            if labels.is_empty() {
                labels = diagnostic.labels[..1].to_vec();
            }
            let title = self.secrets.masked(&diagnostic.title).into();
            Diagnostic { code: diagnostic.code, title, labels, hint: Some(hint).filter(|hint| !hint.is_empty()) }
        };
        let notes = self.editing.iter().flat_map(|editing| &editing.withheld).map(|(_, note)| (note, true));
        let all = diagnostics.iter().map(|it| (it, it.title.contains(NOT_FETCHED))).chain(notes);
        let problems = all.map(|(diagnostic, is_note)| {
            let problem = Problem::new(&shown(diagnostic), &mut locate);
            Problem { severity: if is_note { Severity::Note } else { problem.severity }, ..problem }
        });
        // A script is compiled more than once if a column's type was guessed wrong.
        problems
            .unique_by(|it| (it.location().script.name.clone(), it.location().range.clone(), it.title.clone()))
            .collect()
    }
}
