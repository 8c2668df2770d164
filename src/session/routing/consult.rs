//! Queries over live sources: on the session's own hub, or as a guest of the store that a server is using.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use itertools::Itertools;

use super::exchange::failure;
use super::live::is_outside;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::propagate::Store;
use crate::session::answer::Question;
use crate::session::xml::constant_subject;
use crate::session::{LIBRARY, Outcome, Script, Session};
use crate::siql::{Expr, Function, Kind, Op, StepId};
use crate::syntax::tree::Statement;
use crate::value::Value;

/// A session that answers for a server. It has the store until it has copied the rows that it needs.
pub struct Guest(Option<Store>);

impl Session {
    /// The script that [`Self::network`] was given.
    pub fn served(&self) -> Option<&Script> {
        self.history.last().map(|file| &self.scripts[*file])
    }

    /// Runs statements that only read, after [`Self::network`], on the rows that the live sources have in the store at one
    /// moment. They can read no file that the script does not name. It writes nothing, so a hub may be using the store.
    pub fn consult(
        &mut self,
        text: &str,
        store: Store,
        emit: impl FnMut(Outcome) -> ControlFlow<()>,
    ) -> std::result::Result<(), Vec<Diagnostic>> {
        let folder = self.served().map(|script| script.folder.clone()).unwrap_or_default();
        self.exchange.guest = Some(Guest(Some(store)));
        self.run_statements(&Script { folder, ..Script::new("query", text) }, emit)
    }

    /// Whether a place is in what a guest has been asked.
    pub(in crate::session) fn is_asked(&self, span: Span) -> bool {
        let script = self.scripts.get(span.file.0 as usize).filter(|_| span.file.0 as usize >= LIBRARY.len());
        self.exchange.guest.is_some() && script.is_some_and(|script| script.path.is_none())
    }

    pub(in crate::session) fn expect_reading(statement: &Statement, span: Span) -> Result<()> {
        use Statement::*;
        if matches!(statement, Show(_) | Trace(_) | Explain(_) | Let(_) | LetTrace(..) | Assert(_) | Verify | Broken(_))
        {
            return Ok(());
        }
        let error = Diagnostic::new(Code::Call, "a server takes only statements that read", span, "not this one");
        Err(error
            .hint("ask a query, `trace`, `explain`, `let`, `assert` or `verify` of the script's sources and views"))
    }

    /// Fails if the statement whose steps start at `first` reads a file that the script does not name, or the environment or a
    /// password other than through the script's views.
    pub(in crate::session) fn expect_confined(&mut self, first: StepId, span: Span) -> Result<()> {
        let is_named = |text: &str| {
            let literal = Value::text(text).to_string();
            self.scripts.iter().any(|script| script.path.is_some() && script.text.contains(&literal))
        };
        let mut files = self.lowering.xml_calls.iter().filter(|call| is_outside(call));
        let names_files = files.all(|call| constant_subject(call).is_some_and(|(_, location)| is_named(&location)));
        let pathway = &self.lowering.pathway;
        let steps = pathway.below(&pathway.since(first).collect_vec(), |_| false);
        let (asked, own): (BTreeSet<_>, _) = steps.into_iter().partition(|step| self.is_asked(pathway[*step].span));
        let is_variable = |expr: &&Expr| matches!(expr.kind(), Kind::Call(Op::Function(Function::Env), ..));
        let is_secret = |expr: &&Expr| {
            let literal = expr.as_constant().filter(|it| matches!(it, Value::Text(_))).map(Value::to_string);
            literal.is_some_and(|it| self.secrets.masked(&it) != it && !self.script(span).text.contains(&it))
        };
        let [asked, own]: [HashSet<_>; 2] =
            [asked, own].map(|steps| pathway.exprs(&steps).filter(|it| is_variable(it) || is_secret(it)).collect());
        let is_spelled = |call: &Expr| call.children()[0].as_constant().is_some_and(|name| is_named(&name.plain()));
        if names_files && asked.is_subset(&own) && own.into_iter().filter(is_variable).all(is_spelled) {
            return Ok(());
        }
        self.lowering.xml_calls.clear();
        let error = Diagnostic::new(Code::Call, "a server reads only what its script names", span, "this reads more");
        Err(error.hint("name the file, or read the environment, in a view of the script"))
    }

    /// Has the engine see the present rows of the live sources among these steps.
    pub(in crate::session) fn follow_live(
        &mut self,
        below: &BTreeSet<StepId>,
        later: &[(Question, Span)],
        span: Span,
    ) -> Result<()> {
        let pathway = &self.lowering.pathway;
        let mut sources = pathway.sources_among(below);
        if !sources.iter().any(|id| self.exchange.live.sources.contains_key(id)) {
            return Ok(());
        }
        let Some(Guest(store)) = &mut self.exchange.guest else {
            let read = self.with_hub(&self.exchange.routes.clone(), span, |session, hub| {
                session.settle(hub, Vec::new())?;
                session.read_live(hub.store(), &sources)
            });
            return read.map_err(relabelled);
        };
        let Some(store) = store.take() else { return Ok(()) };
        let later = later.iter().flat_map(|(question, _)| question.steps()).collect_vec();
        sources.extend(pathway.sources_among(&pathway.below(&later, |_| false)));
        store.at_one_moment(|| self.read_live(&store, &sources)).map_err(|error| relabelled(failure(error, span)))
    }
}

fn relabelled(error: Diagnostic) -> Diagnostic {
    Diagnostic { labels: vec![(error.place(), "while reading its live sources".into())], ..error }
}
