//! Runs the statements that have results.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::export::Export;
use super::load::Load;
use super::trace::Traced;
use super::verify::{Assertion, Check};
use super::{Answer, Session};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::engine::Rows;
use crate::lineage::{Found, Suspect};
use crate::lower::Picked;
use crate::siql::{Extent, Form, Printer, Shown, SourceId, StepId};
use crate::value::Value;

/// A statement that is ready to run.
pub enum Question {
    Bag(StepId),
    /// A bag that is computed as one value, and so may be null.
    Held {
        rows: StepId,
        is_null: StepId,
    },
    /// A bag of one.
    Single(StepId),
    Trace(Traced),
    Missing(Picked, Vec<Suspect>),
    Assert(Assertion),
    Verify(Vec<Check>),
    Explained(String),
    Export(Export),
    Exchange(super::routing::Request),
    /// It follows all statements.
    Load(Load),
    /// A source waits for an export, so what follows is compiled again once that has run.
    Pause,
}

impl Question {
    /// The steps that it computes.
    pub fn steps(&self) -> Vec<StepId> {
        match self {
            Self::Bag(step) | Self::Held { rows: step, .. } | Self::Single(step) => vec![*step],
            Self::Trace(traced) => traced.steps(),
            Self::Missing(picked, suspects) => {
                suspects.iter().flat_map(|it| it.unless.iter().copied().chain([it.rows])).chain([picked.rows]).collect()
            }
            Self::Assert(assertion) => vec![assertion.step()],
            Self::Verify(checks) => checks.iter().flat_map(Check::steps).collect(),
            Self::Explained(_) | Self::Pause => Vec::new(),
            Self::Export(export) => export.steps(),
            Self::Exchange(request) => request.steps(),
            Self::Load(load) => load.steps(),
        }
    }
}

/// What running a statement gave.
#[derive(Default)]
pub struct Answered {
    pub answer: Option<Answer>,
    /// The partial constructs that the answer rests on.
    pub partial: Vec<String>,
    /// The errors that the answer reports.
    pub errors: Vec<Diagnostic>,
}

impl Session {
    /// The columns of sources that answering may read. Whatever shows a source's rows shows them whole.
    pub(super) fn columns_read(&self, question: &Question) -> Vec<(SourceId, usize)> {
        let (pathway, mut steps) = (&self.lowering.pathway, question.steps());
        let below = pathway.below(&steps, |_| false);
        let is_guarded = below.iter().any(|step| self.guards.contains_key(step));
        match question {
            Question::Held { is_null, .. } if !is_guarded => steps.push(*is_null),
            Question::Bag(_)
            | Question::Single(_)
            | Question::Export(_)
            | Question::Exchange(_)
            | Question::Load(_)
                if !is_guarded => {}
            _ => steps.extend(below.iter().filter_map(|step| match pathway[*step].form {
                Form::Source(source, _) => Some(pathway.source_step(source, Extent::Rows)),
                _ => None,
            })),
        }
        self.engine.columns_read(pathway, &steps)
    }

    /// `later` are the questions after it in its script.
    pub(super) fn answer(&mut self, question: &Question, later: &[(Question, Span)], span: Span) -> Result<Answered> {
        let steps = question.steps();
        let below: BTreeSet<_> = self.lowering.pathway.below(&steps, |_| false);
        self.follow_live(&below, later, span)?;
        self.test_guards(&below, span)?;
        let mut answered = Answered {
            partial: self.lowering.pathway.partial(&below).iter().map(ToString::to_string).collect(),
            ..Answered::default()
        };
        self.load_ahead(&below, later)?;
        self.work_ahead(question, &below, later, span)?;
        match question {
            Question::Trace(_) | Question::Missing(..) => {
                self.engine.compute_trace(&self.lowering.pathway, &steps, span)?
            }
            _ => self.engine.compute(&self.lowering.pathway, &steps, span)?,
        }
        answered.answer = Some(match question {
            Question::Held { is_null, .. } if self.single(*is_null, span)? == Value::Bool(true) => {
                Answer::Value(Value::Null)
            }
            Question::Bag(step) | Question::Held { rows: step, .. } => Answer::Bag(self.rows(*step, self.limit, span)?),
            Question::Single(step) => Answer::Value(self.single(*step, span)?),
            Question::Trace(traced) => {
                let trace = self.pools(traced, span)?;
                self.tell_changes(&self.lowering.pathway.sources_among(&below));
                self.tell_stale_targets(&below);
                Answer::Trace(trace)
            }
            Question::Missing(picked, suspects) => {
                self.tell_stale_targets(&below);
                Answer::Missing(self.reasons(picked, suspects, span)?)
            }
            Question::Explained(script) => Answer::Explanation(script.clone()),
            Question::Assert(assertion) => return self.assert(assertion).map(|()| answered),
            Question::Exchange(request) => {
                let is_last = !later.iter().any(|(it, _)| matches!(it, Question::Exchange(_)));
                return Ok(Answered { answer: self.exchange(request, is_last, span)?, ..answered });
            }
            Question::Pause => return Ok(answered),
            Question::Export(export) => return self.export(export, span).map(|()| answered),
            Question::Load(load) => return self.load(load, span).map(|()| answered),
            Question::Verify(checks) => {
                let failures;
                (failures, answered.errors) = self.verify(checks)?.into_iter().unzip();
                answered.partial.clear();
                Answer::Verification(failures)
            }
        });
        Ok(answered)
    }

    pub(super) fn rows(&mut self, step: StepId, limit: Option<usize>, span: Span) -> Result<Rows> {
        self.engine.compute(&self.lowering.pathway, &[step], span)?;
        self.engine.rows(&self.lowering.pathway, step, limit, span)
    }

    /// The value in a bag of one.
    pub(super) fn single(&mut self, step: StepId, span: Span) -> Result<Value> {
        Ok(self.rows(step, None, span)?.iter().next().unwrap_or(Value::Null))
    }

    /// The steps of a query or trace, as source that runs.
    pub(super) fn explain(&mut self, question: &Question, span: Span) -> String {
        let noted = |step: StepId, note: String| (step, Shown::Bag(Some(note)));
        let results = match question {
            Question::Single(step) => vec![(*step, Shown::Single)],
            Question::Trace(Traced { picked, reached, .. }) => {
                let pools = reached.pools.iter().map(|(step, found)| match *found {
                    Found::Positions(positions) => noted(
                        self.lowering.pathway.add(Form::Distinct(positions), span),
                        format!("the positions of the pool in {}", self.construct(*step)),
                    ),
                    Found::Rows(rows) => noted(rows, format!("the pool in {}", self.construct(*step))),
                });
                [noted(picked.rows, "the traced rows".into())].into_iter().chain(pools).collect()
            }
            Question::Missing(_, suspects) => suspects
                .iter()
                .map(|suspect| noted(suspect.rows, format!("{}: {}", suspect.why.name(), self.excerpt(suspect.span))))
                .collect(),
            _ => question.steps().into_iter().map(|step| (step, Shown::Bag(None))).collect_vec(),
        };
        Printer::script(&self.lowering.pathway, &results, |name| self.scope.schema.get(name).is_some())
    }
}
