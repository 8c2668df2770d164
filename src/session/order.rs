//! Explains a name that a statement reads before a later one defines it, which may be a cycle.

use std::collections::HashMap;

use itertools::Itertools;

use super::Session;
use crate::check::{self, Definition};
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::tree::{Label, Located, Statement, Word};
use crate::value::Name;

fn defined(statement: &Statement) -> Option<&Word> {
    match statement {
        Statement::Activity(activity) => Some(&activity.name),
        Statement::Target(target) => Some(&target.name),
        _ => None,
    }
}

impl Session {
    /// The error as one about order, if it is about a name that an activity or target among the `statements` defines
    /// later. The first of them has the error.
    pub(super) fn about_order(&self, error: Diagnostic, statements: &[Located]) -> Diagnostic {
        let reads = |located: &Located| {
            let names = check::names(&self.db, Definition::new(&self.db, located.statement.clone()));
            let read = names.references.iter().map(|reference| {
                match reference.scheme.as_ref().map(|scheme| &scheme.labels[..]) {
                    Some([Label::Name(name)]) => (name.clone(), located.spans.at(reference.spot)),
                    _ => (reference.name.clone(), located.spans.at(reference.spot)),
                }
            });
            read.collect_vec()
        };
        let later =
            |name: &Name| statements.iter().find(|it| defined(&it.statement).is_some_and(|word| word.name == *name));
        let read = reads(&statements[0]).into_iter().find(|(_, at)| error.code == Code::Name && *at == error.place());
        let Some((wanted, definition)) = read.and_then(|(name, _)| later(&name).map(|definition| (name, definition)))
        else {
            return error;
        };

        // Each name that is reached, and the one that reads it.
        let (mut readers, mut waiting) = (HashMap::from([(wanted.clone(), None)]), vec![wanted.clone()]);
        while let Some(reader) = waiting.pop() {
            for (name, _) in later(&reader).into_iter().flat_map(reads) {
                readers.entry(name.clone()).or_insert_with(|| {
                    waiting.push(name);
                    Some(reader.clone())
                });
            }
        }
        let place = definition.spans.at(defined(&definition.statement).expect("it was found by its name").spot);
        match defined(&statements[0].statement).filter(|own| readers.contains_key(&own.name)) {
            Some(own) => {
                let cycle = std::iter::successors(Some(&own.name), |name| readers[*name].as_ref()).chain([&own.name]);
                Diagnostic::new(
                    Code::Name,
                    format!("these feed each other in a cycle: {}", cycle.format(" → ")),
                    error.place(),
                    "read here",
                )
                .label(place, "defined here")
                .hint("to build on the last run's result, declare a source for the target's file or table")
            }
            None => Diagnostic::new(
                Code::Name,
                format!("`{wanted}` is read before it is defined"),
                error.place(),
                "read here",
            )
            .label(place, "defined here")
            .hint("move its definition above this statement"),
        }
    }
}
