//! Declares an activity, and gives its rejects, its reasons and its counts.

use std::sync::Arc;

use super::Session;
use super::scope::Entry;
use crate::diagnostic::{Result, Span};
use crate::lower::{Context, Meaning, Rejection};
use crate::siql::{Activity, Aggregate, Expr, Form, StepId};
use crate::syntax::tree::{self, Ask};
use crate::value::{Name, Type};

#[derive(Clone)]
pub struct Declared {
    activity: Activity,
    rejection: Rejection,
    /// Its reasons and its rejects, once they are lowered.
    rejected: Option<[(Meaning, StepId); 2]>,
}

impl Session {
    pub(super) fn declare_activity(
        &mut self,
        written: &tree::Activity,
        context: &Arc<Context>,
        span: Span,
    ) -> Result<()> {
        let (activity, rejection, meaning) = self.lowering.activity(written, context, span)?;
        let entry = self.view_entry(meaning, activity.output);
        self.scope.definitions.insert(activity.name.clone(), entry);
        self.scope.activities.retain(|earlier| earlier.activity.name != activity.name);
        self.scope.activities.push(Declared { activity, rejection, rejected: None });
        Ok(())
    }

    pub(super) fn view_entry(&mut self, meaning: Meaning, step: StepId) -> Entry {
        self.entry((meaning, Type::bag(self.lowering.pathway[step].ty.clone(), false)))
    }

    /// The activities in scope, in the order of their declarations.
    pub(super) fn activities(&self) -> impl Iterator<Item = &Activity> {
        self.scope.activities.iter().map(|declared| &declared.activity)
    }

    /// The place of the activity that a name stands for, unless something else has taken the name since.
    pub(super) fn activity_named(&self, name: &Name) -> Option<usize> {
        let index = self.activities().position(|activity| activity.name == *name)?;
        let meaning = self.lowering.meaning(self.scope.definitions.get(name)?.meaning?);
        (self.lowering.lowered_step(&meaning) == Some(self.scope.activities[index].activity.output)).then_some(index)
    }

    /// `rejects A` or `reasons A`.
    pub(super) fn rejected_entry(&mut self, index: usize, ask: Ask) -> Result<Entry> {
        let (meaning, step) = self.rejected(index)?[usize::from(ask == Ask::Rejects)].clone();
        let activity = &mut self.scope.activities[index].activity;
        *if ask == Ask::Rejects { &mut activity.rejects } else { &mut activity.reasons } = Some(step);
        self.lowering.pathway.name_step(step, format!("{} {}", ask.word(), activity.name).into());
        Ok(self.view_entry(meaning, step))
    }

    fn rejected(&mut self, index: usize) -> Result<[(Meaning, StepId); 2]> {
        let Declared { activity, rejection, rejected } = &mut self.scope.activities[index];
        if let Some(known) = rejected {
            return Ok(known.clone());
        }
        let quote = |span| super::pools::excerpt(&self.scripts, &self.secrets, span);
        let [reasons, rejects] = self.lowering.rejected(rejection, &quote, activity.span)?;
        let mut lowered = |bag: Meaning| self.lowering.step(&bag, activity.span).map(|step| (bag, step));
        Ok(rejected.insert([lowered(reasons)?, lowered(rejects)?]).clone())
    }

    /// Bags of one with the number of rows that an activity takes in, gives out and rejects.
    pub(super) fn counts(&mut self, name: &Name) -> Result<[StepId; 3]> {
        let index = self.activities().position(|activity| activity.name == *name).expect("it is an activity");
        let [_, (_, rejects)] = self.rejected(index)?;
        let (Activity { inputs, output, span, .. }, pathway) =
            (&self.scope.activities[index].activity, &mut self.lowering.pathway);
        Ok([inputs.iter().map(|(_, step)| *step).collect(), vec![*output], vec![rejects]].map(|bags: Vec<_>| {
            let marks = bags.into_iter().map(|bag| pathway.map(bag, |_| Expr::bool(true), *span)).collect();
            let marks = pathway.union(marks, *span);
            pathway.add(Form::Aggregate(Aggregate::Count, marks), *span)
        }))
    }
}
