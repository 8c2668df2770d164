//! Checks and lowers a script's statements in order. It goes on after an error, to report them all.

use std::sync::Arc;

use itertools::Itertools;

use super::scope::Entry;
use super::{Script, Session};
use crate::check::{self, Definition, File, Typed};
use crate::diagnostic::{Code, Diagnostic, FileId, Result, Span, nearest};
use crate::lineage::Mode;
use crate::lower::{Context, Meaning, Picked};
use crate::siql::StepId;
use crate::syntax::tree::{self, Located, Statement};

/// A statement that has a result, ready to run.
pub enum Question {
    Bag(StepId),
    /// A bag of one.
    Single(StepId),
    Trace(Mode, Picked),
    Explained(String),
}

impl Session {
    pub(super) fn compile(
        &mut self,
        script: &Script,
        in_library: bool,
    ) -> Result<Vec<(Question, Span)>, Vec<Diagnostic>> {
        self.control.resume();
        let file = File::new(&self.db, FileId(self.scripts.len() as u32), script.text.clone());
        self.scripts.push(script.clone());
        let parsed = crate::stack::grow(|| check::parse(&self.db, file));
        let (before, mut errors, mut questions) = (self.scope.clone(), parsed.diagnostics.clone(), Vec::new());
        for located in &parsed.statements {
            let span = located.span;
            let is_whole =
                !parsed.diagnostics.iter().any(|error| (span.start..=span.end).contains(&error.place().start));
            let compiled = self.guarded(span, |session| {
                let (typed, context) = session.check_statement(located, is_whole, in_library, &mut errors);
                let lowered =
                    context.map(|context| session.lower(&located.statement, &typed, &Arc::new(context), span));
                if !matches!(lowered, Some(Ok(_))) {
                    session.give_up_on(&located.statement, &typed);
                }
                lowered.unwrap_or(Ok(None))
            });
            match compiled {
                _ if self.control.is_cancelled() => {
                    errors = vec![Diagnostic::cancelled(span)];
                    break;
                }
                Ok(question) => questions.extend(question.map(|question| (question, span))),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() {
            return Ok(questions);
        }
        self.scope = before;
        Err(errors.into_iter().sorted_by_key(Diagnostic::place).dedup_by(|a, b| a.place() == b.place()).collect())
    }

    /// Checks names and types. There is a context only if the statement can be lowered.
    fn check_statement(
        &self,
        located: &Located,
        is_whole: bool,
        in_library: bool,
        errors: &mut Vec<Diagnostic>,
    ) -> (Arc<Typed>, Option<Context>) {
        let (definition, spans) = (Definition::new(&self.db, located.statement.clone()), &located.spans);
        let names = check::names(&self.db, definition);
        let missing = names.references.iter().filter(|reference| self.scope.get(&reference.name).is_none());
        errors.extend(missing.filter_map(|reference| self.scope.missing(reference, spans.at(reference.spot))));

        let read = names
            .references
            .iter()
            .map(|reference| &reference.name)
            .unique()
            .map(|name| (name, self.scope.get(name)))
            .collect_vec();
        let environment = read.iter().filter_map(|(name, entry)| Some(((*name).clone(), (*entry)?.signature.clone())));
        let typed = check::types(&self.db, definition, environment.collect());
        let complaints = names
            .complaints
            .iter()
            .chain(&typed.complaints)
            .map(|complaint| complaint.relocate(|spot| spans.at(spot)))
            .collect_vec();
        let is_sound = is_whole && complaints.is_empty();
        errors.extend(complaints);

        let globals: Option<_> = read.iter().map(|(name, entry)| Some(((*name).clone(), (*entry)?.meaning?))).collect();
        (typed, globals.filter(|_| is_sound).map(|globals| Context { spans: spans.clone(), globals, in_library }))
    }

    /// Defines a faulty statement's names as far as they are known, so that their uses are not errors too.
    fn give_up_on(&mut self, statement: &Statement, typed: &Typed) {
        match statement {
            Statement::Let(binding) => {
                binding.pattern.variables().for_each(|word| self.scope.doubt(word.name.clone()));
                for (name, signature) in &typed.defined {
                    self.scope
                        .define(name.clone(), Entry { signature: signature.clone(), meaning: None, construct: None });
                }
            }
            Statement::Source(source) => self.scope.doubt(source.name.name.clone()),
            Statement::Step(step) => self.scope.doubt(step.scheme.name()),
            Statement::Broken(names) => names
                .iter()
                .filter(|name| self.scope.get(name).is_none())
                .cloned()
                .collect_vec()
                .into_iter()
                .for_each(|name| self.scope.doubt(name)),
            Statement::Show(_) | Statement::Trace(_) | Statement::Explain(_) => {}
        }
    }

    fn lower(
        &mut self,
        statement: &Statement,
        typed: &Typed,
        context: &Arc<Context>,
        span: Span,
    ) -> Result<Option<Question>> {
        match statement {
            Statement::Show(query) => {
                let meaning = self.lowering.evaluate(query, context)?;
                let step = self.lowering.step(&meaning, span)?;
                return Ok(Some(if matches!(meaning, Meaning::Bag(_)) {
                    Question::Bag(step)
                } else {
                    Question::Single(step)
                }));
            }
            Statement::Trace(trace) => {
                return Ok(Some(Question::Trace(
                    mode(&trace.mode, context)?,
                    self.lowering.pick(trace, context, span)?,
                )));
            }
            Statement::Explain(inner) => {
                let question = self.lower(inner, typed, context, span)?.ok_or_else(|| {
                    Diagnostic::new(Code::Syntax, "`explain` takes a query or a trace", span, "this is a step")
                        .hint("explain the construct that it adds")
                })?;
                return Ok(Some(Question::Explained(self.explain(&question, span))));
            }
            Statement::Let(binding) => self.define(binding, typed, context, span)?,
            Statement::Source(source) => self.declare(source, context, span)?,
            Statement::Step(step) => self.take_step(step, context, span)?,
            Statement::Broken(_) => {}
        }
        Ok(None)
    }

    fn define(&mut self, binding: &tree::Binding, typed: &Typed, context: &Arc<Context>, span: Span) -> Result<()> {
        for ((name, meaning), (_, signature)) in
            self.lowering.bindings(binding, context)?.into_iter().zip(&typed.defined)
        {
            if let Meaning::Bag(_) = meaning {
                let step = self.lowering.step(&meaning, span)?;
                self.lowering.pathway.name_step(step, name.clone());
            }
            self.scope.define(
                name,
                Entry { signature: signature.clone(), meaning: Some(self.lowering.define(meaning)), construct: None },
            );
        }
        Ok(())
    }
}

fn mode(word: &tree::Word, context: &Context) -> Result<Mode> {
    Mode::ALL.into_iter().find(|mode| *mode.name() == *word.name).ok_or_else(|| {
        let hint = nearest(&word.name, Mode::ALL.map(Mode::name))
            .map_or("write `trace origin` or `trace affect`".to_owned(), |near| format!("did you mean `{near}`?"));
        Diagnostic::new(
            Code::Name,
            format!("unknown kind of trace `{}`", word.name),
            context.spans.at(word.spot),
            "here",
        )
        .hint(hint)
    })
}
