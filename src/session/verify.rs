//! `assert` and `verify`.

use std::sync::Arc;

use itertools::Itertools;

use super::compile::Checked;
use super::pathway::Locals;
use super::schema::{Construct, Extent, Kind};
use super::{Failure, Session};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::engine::Rows;
use crate::lower::Context;
use crate::siql::{Form, Matching, Membership, StepId, widen};
use crate::syntax::tree::{self, ExprKind, Statement};
use crate::value::{Name, Type, Value};

/// How many offending rows a diagnostic lists.
const LISTED: usize = 10;

#[derive(Clone)]
pub struct Assertion {
    /// A bag of one truth value, or else the rows that should not be there.
    step: StepId,
    shows_rows: bool,
    message: Option<Name>,
    span: Span,
}

/// One thing that `verify` tests.
pub struct Check {
    construct: Name,
    /// The rows that should be there and are not.
    missing: Option<StepId>,
    /// What else must hold.
    assertion: Assertion,
    /// The constructs whose failure would bring this one about.
    rests_on: Vec<Name>,
}

impl Assertion {
    fn no_rows(step: StepId, message: String, span: Span) -> Self {
        Self { step, shows_rows: true, message: Some(message.into()), span }
    }

    pub fn step(&self) -> StepId {
        self.step
    }
}

impl Check {
    pub fn steps(&self) -> impl Iterator<Item = StepId> {
        [self.assertion.step].into_iter().chain(self.missing)
    }
}

impl Session {
    pub(super) fn assertion(
        &mut self,
        condition: &tree::Expr,
        message: Option<Name>,
        context: &Arc<Context>,
    ) -> Checked<Assertion> {
        let is_empty = |function: &tree::Expr| {
            function.kind == ExprKind::Name("isEmpty".into()) && self.is_library("isEmpty", context.globals["isEmpty"])
        };
        let (tested, shows_rows) = match &condition.kind {
            ExprKind::Apply(function, bag) if is_empty(function) => (&bag[0], true),
            _ => (condition, false),
        };
        let (meaning, span) = (self.lowering.evaluate(tested, context)?, context.spans.at(condition.spot));
        let step = self.lowering.step(&meaning, span)?;
        if !shows_rows && (meaning.is_bag() || Type::Bool.widen(&self.lowering.pathway[step].ty).is_none()) {
            return Err(Diagnostic::new(Code::Type, "a constraint is true or false", span, "this is neither")
                .hint("write `isEmpty [...]` over the rows that would break it")
                .into());
        }
        Ok(Assertion { step, shows_rows, message, span })
    }

    /// `None` if the assertion holds, and else the rows that break it, if it has any to show.
    fn breach(&mut self, assertion: &Assertion, limit: Option<usize>) -> Result<Option<Option<Rows>>> {
        Ok(if assertion.shows_rows {
            Some(self.rows(assertion.step, limit, assertion.span)?).filter(|rows| rows.count() > 0).map(Some)
        } else {
            (self.single(assertion.step, assertion.span)? != Value::Bool(true)).then_some(None)
        })
    }

    pub(super) fn assert(&mut self, assertion: &Assertion) -> Result<()> {
        let Some(rows) = self.breach(assertion, Some(LISTED))? else { return Ok(()) };
        let title = assertion
            .message
            .as_ref()
            .map_or("assertion failed".to_owned(), |message| format!("assertion failed: {message}"));
        let error = Diagnostic::new(Code::Assert, title, assertion.span, "this is not true");
        Err(error.hint(
            rows.map_or("`trace affect` of the values in it shows the rows behind them".to_owned(), |rows| {
                listing("in it", &rows)
            }),
        ))
    }

    /// What `verify` tests at this point of the script.
    pub(super) fn checks(&mut self, span: Span) -> Checked<Vec<Check>> {
        let mut checks = Vec::new();
        for promise in self.scope.schema.promises.clone() {
            let missing =
                promise.whole.then(|| self.lowering.difference(promise.deleted, promise.restored, span)).transpose()?;
            let extra = self.lowering.difference(promise.restored, promise.deleted, span)?;
            let message = if promise.whole {
                "its step's query does not give back exactly the rows deleted"
            } else {
                "its step's query gives rows that were not deleted"
            }
            .to_owned();
            checks.push(Check {
                construct: promise.construct,
                missing,
                assertion: Assertion::no_rows(extra, message, promise.step),
                rests_on: Vec::new(),
            });
        }
        for construct in self.scope.schema.all(|_| true).into_iter().cloned().collect_vec() {
            let rests_on = construct.ends.iter().flatten().map(|end| end.construct.clone()).collect_vec();
            let check =
                |assertion| Check { construct: construct.name(), missing: None, assertion, rests_on: rests_on.clone() };
            checks.extend(self.demands(&construct)?.into_iter().map(check));
        }
        Ok(checks)
    }

    /// What a construct's step, its ends and its kind demand of it.
    fn demands(&mut self, construct: &Construct) -> Checked<Vec<Assertion>> {
        let (span, mut demands) = (construct.added, Vec::new());
        let form = |step: Option<StepId>| step.map(|step| &self.lowering.pathway[step].form);
        // A source's attribute has just the pairs that its keys have, and a key that is a row's position never repeats.
        if let Some(Form::Source(source, _)) = form(construct.step())
            && (!construct.ends.is_empty() || self.lowering.pathway[*source].key.is_empty())
        {
            return Ok(demands);
        }
        match &construct.extent {
            Extent::Asserted(assertion) => demands.push(assertion.clone()),
            Extent::Ruled => {}
            Extent::Rows(_, rows) => {
                for (part, end) in
                    construct.ends.iter().enumerate().filter_map(|(part, end)| Some((part, &end.as_ref()?.construct)))
                {
                    let pathway = &mut self.lowering.pathway;
                    let Some(linked) = self.scope.schema.get(end).and_then(Construct::step) else { continue };
                    if pathway.partial(&pathway.below(&[linked], |_| false)).is_empty() {
                        let ty = widen(&pathway[linked].ty, pathway[*rows].ty.part(part), span)?;
                        let (set, probe) = (
                            pathway.map(linked, |row| row.cast(&ty, span), span),
                            pathway.row(*rows).part(part).cast(&ty, span),
                        );
                        let dangling = pathway.add(
                            Form::Member(*rows, Membership { set, probe, matching: Matching::Same, negated: true }),
                            span,
                        );
                        demands.push(Assertion::no_rows(dangling, format!("it links what is not in `{end}`"), span));
                    }
                }
            }
        }
        let Kind::Declared(kind) = self.kind(&construct.kind, span)? else { return Ok(demands) };
        let label = |(word, label): (&tree::Word, &Name)| {
            Ok((word.name.clone(), self.value_argument(&Value::Text(label.clone()), span)?))
        };
        let arguments = kind.syntax.labels.iter().zip(&construct.labels).map(label).collect::<Checked<_>>()?;
        let (locals, spans) =
            (Locals { home: Some(kind.home.clone()), arguments, ..Locals::default() }, kind.spans_for(span));
        for rule in kind.syntax.rules.iter().map(|rule| spans.locate(rule)) {
            if let (Statement::Assert(assert), context) =
                (&*rule.statement, self.check_statement(&rule, &locals, false).1?)
            {
                demands.push(self.assertion(&assert.condition, assert.message.clone(), &context)?);
            }
        }
        Ok(demands)
    }

    /// Each failure, and the diagnostic that goes with it.
    pub(super) fn verify(&mut self, checks: &[Check]) -> Result<Vec<(Failure, Diagnostic)>> {
        let mut failures = Vec::<(Failure, Diagnostic)>::new();
        for Check { construct, missing, assertion, rests_on } in checks {
            if failures.iter().any(|(failure, _)| rests_on.iter().any(|end| **end == failure.construct)) {
                continue;
            }
            let missing = missing
                .map(|step| self.rows(step, self.limit, assertion.span))
                .transpose()?
                .filter(|rows| rows.count() > 0);
            let breach = self.breach(assertion, self.limit)?;
            if missing.is_none() && breach.is_none() {
                continue;
            }
            let (extra, reason) =
                (breach.flatten(), assertion.message.as_deref().unwrap_or("a constraint does not hold").to_owned());
            let listings = [(&missing, "missing"), (&extra, "at fault")]
                .into_iter()
                .filter_map(|(rows, what)| Some(listing(what, rows.as_ref()?)))
                .join("\n");
            let error =
                Diagnostic::new(Code::Assert, format!("`{construct}` fails to verify"), assertion.span, &reason);
            let error = error.hint(if listings.is_empty() {
                "mend the data, or delete the constraint".to_owned()
            } else {
                listings
            });
            failures.push((Failure { construct: construct.to_string(), reason, missing, extra }, error));
        }
        Ok(failures)
    }
}

/// `2 rows are missing:`, and the first of them.
fn listing(what: &str, rows: &Rows) -> String {
    let listed = rows.iter().take(LISTED).map(|row| format!("\n  {row}")).collect_vec();
    let more = if rows.count() > listed.len() { "\n  ..." } else { "" };
    format!(
        "{} {} {what}:{}{more}",
        rows.count(),
        if rows.count() == 1 { "row is" } else { "rows are" },
        listed.concat()
    )
}
