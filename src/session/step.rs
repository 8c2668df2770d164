//! The steps that change the schema.

use std::sync::Arc;

use itertools::Itertools;

use super::Session;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::Context;
use crate::siql::StepId;
use crate::syntax::tree::{Step, Verb, scheme_name};
use crate::value::{Name, Type};

impl Session {
    pub(super) fn take_step(&mut self, step: &Step, context: &Arc<Context>, span: Span) -> Result<()> {
        let (parts, name, at) = (&step.scheme.parts, step.scheme.name(), context.spans.at(step.scheme.spot));
        let (arity, example) = if &*step.kind.name == "Rel" { (1, "<<person>>") } else { (2, "<<person, salary>>") };
        if parts.len() != arity {
            return Err(Diagnostic::new(
                Code::Schema,
                format!("this step takes a scheme like `{example}`"),
                at,
                "another kind of scheme",
            )
            .hint("`Rel` steps change a relation, `Att` steps an attribute"));
        }
        let query_span = context.spans.at(step.query.spot);
        let query = self.lowering.evaluate(&step.query, context)?;
        let query = self.lowering.step(&query, query_span)?;
        match step.verb {
            Verb::Add => {
                if let Some(existing) = self.scope.construct(parts) {
                    let error =
                        Diagnostic::new(Code::Schema, format!("`{name}` is already in the schema"), at, "added again")
                            .label(existing.added, "added here");
                    return Err(error.hint("delete it first, or choose another name"));
                }
                if let [_, _] = parts[..]
                    && let Some(keys) = self.existing(&parts[..1], at)?
                {
                    self.expect_rows(
                        query,
                        &Type::pair(keys, Type::Null),
                        query_span,
                        "an attribute's rows are pairs of its relation's key and a value",
                    )?;
                }
                self.scope.define_rows(name, parts.clone(), query, at, &mut self.lowering);
            }
            Verb::Del => {
                let Some(rows) = self.existing(parts, at)? else { return Ok(()) };
                self.expect_rows(
                    query,
                    &rows,
                    query_span,
                    "the query of a `del` step gives back the rows that are deleted",
                )?;
                if context.globals.contains_key(&name) {
                    let error = Diagnostic::new(
                        Code::Schema,
                        format!("`{name}` cannot be restored from itself"),
                        query_span,
                        "this reads it",
                    );
                    return Err(
                        error.hint("the query of a `del` step gives back its rows from the constructs that remain")
                    );
                }
                if let [relation] = &parts[..] {
                    self.delete_relation(relation, at, span)?;
                }
                self.scope.delete(name, span);
            }
        }
        Ok(())
    }

    /// The type of a construct's rows. It is unknown, and no error, where an earlier error hides it.
    fn existing(&self, scheme: &[Name], at: Span) -> Result<Option<Type>> {
        match self.scope.construct(scheme) {
            Some(construct) => Ok(Some(self.lowering.pathway[construct.step].ty.clone())),
            None => self.scope.absent(&scheme_name(scheme), scheme, None, at).map_or(Ok(None), Err),
        }
    }

    fn expect_rows(&self, query: StepId, expected: &Type, at: Span, hint: &str) -> Result<()> {
        let found = &self.lowering.pathway[query].ty;
        let title = || format!("expected rows like `{}`", expected.to_string().replace("null", "_"));
        found
            .widen(expected)
            .map(drop)
            .ok_or_else(|| Diagnostic::new(Code::Type, title(), at, format!("its rows are `{found}`")).hint(hint))
    }

    fn delete_relation(&mut self, relation: &Name, at: Span, step: Span) -> Result<()> {
        let attributes = self.scope.attributes(relation);
        if !attributes.is_empty() {
            let names = attributes.iter().map(|attribute| format!("`{}`", scheme_name(&attribute.scheme))).join(", ");
            return Err(Diagnostic::new(
                Code::Schema,
                format!("`{relation}` still has attributes"),
                at,
                "cannot be deleted yet",
            )
            .hint(format!("first delete {names} with `delAtt`")));
        }
        if self.scope.get(relation).is_some_and(|records| records.construct.is_some()) {
            self.scope.delete(relation.clone(), step);
        }
        Ok(())
    }
}
