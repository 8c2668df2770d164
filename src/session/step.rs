//! The steps that change the schema.

use std::sync::Arc;

use itertools::Itertools;

use super::Session;
use super::compile::Checked;
use super::pathway::{Declared, Locals};
use super::schema::{Construct, End, Extent, Kind, Promise, construct_name, own_label};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::lower::{Context, check_width};
use crate::siql::StepId;
use crate::spelling::suggestion;
use crate::syntax::tree::{self, Operand, Step, Verb, scheme_name};
use crate::value::{Name, Type};

/// A step with its scheme filled in.
struct Taking<'a> {
    kind: &'a Name,
    labels: Vec<Name>,
    name: Name,
    /// Whether its query gives all of the construct's rows.
    is_whole: bool,
    scheme: Span,
    statement: Span,
}

fn refuse<T>(title: String, at: Span, label: &str, hint: impl Into<String>) -> Checked<T> {
    Err(Diagnostic::new(Code::Schema, title, at, label).hint(hint).into())
}

impl Session {
    pub(super) fn kind(&self, name: &Name, at: Span) -> Checked<Kind> {
        let kinds = &self.scope.schema.kinds;
        kinds.get(name).cloned().ok_or_else(|| {
            let hint = suggestion(name, kinds.keys())
                .unwrap_or_else(|| format!("the kinds are {}", kinds.keys().sorted().format(", ")));
            self.scope.unless_doubted([], || {
                Diagnostic::new(
                    Code::Name,
                    format!("no modelling language has a construct `{name}`"),
                    at,
                    "unknown kind",
                )
                .hint(hint)
            })
        })
    }

    pub(super) fn declare_kind(&mut self, kind: Declared<tree::Construct>) -> Checked<()> {
        let (name, at) = (kind.syntax.name.name.clone(), kind.spans.at(kind.syntax.name.spot));
        if !name.starts_with(char::is_uppercase) {
            return refuse(
                format!("`{name}` does not start with a capital"),
                at,
                "here",
                "its steps are named after it, like `addEntity`",
            );
        }
        // The same declaration may come again, as it does when a script is loaded twice.
        if self
            .scope
            .schema
            .kinds
            .get(&name)
            .is_some_and(|old| !matches!(old, Kind::Declared(old) if old.syntax == kind.syntax))
        {
            return refuse(
                format!("a construct `{name}` is already declared"),
                at,
                "declared again",
                "all modelling languages share these names: choose another",
            );
        }
        self.scope.schema.kinds.insert(name, Kind::Declared(kind));
        Ok(())
    }

    pub(super) fn take_step(
        &mut self,
        step: &Step,
        context: &Arc<Context>,
        locals: &Locals,
        statement: Span,
    ) -> Checked<()> {
        let (kind, scheme) =
            (self.kind(&step.kind.name, context.spans.at(step.kind.spot))?, context.spans.at(step.scheme.spot));
        let (mut labels, verb) = (
            self.labels(&step.scheme.labels, locals, scheme)?,
            if locals.reversed { step.verb.reversed() } else { step.verb },
        );
        let Some(ends) = kind.ends(labels.len()) else {
            return refuse(
                format!("`{}` steps take a scheme like `{}`", step.kind.name, kind.example()),
                scheme,
                "another kind of scheme",
                "check the step's kind and the number of labels",
            );
        };
        let mut renamed = labels.clone();
        if let Operand::NewName(new) = &step.operand {
            let Some(own) = own_label(ends.iter().flatten().cloned(), labels.len()) else {
                return refuse(
                    format!("a `{}` has no name of its own", step.kind.name),
                    scheme,
                    "cannot be renamed",
                    "rename the constructs that it links",
                );
            };
            let new = self.labels(&new.labels, locals, scheme)?;
            renamed[own] = new[if new.len() == labels.len() { own } else { new.len() - 1 }].clone();
            if locals.reversed {
                std::mem::swap(&mut labels, &mut renamed);
            }
        }
        let is_whole = matches!(verb, Verb::Add | Verb::Del)
            && context.globals.get("void").is_none_or(|void| !self.is_library("void", *void));
        let taking = Taking {
            kind: &step.kind.name,
            name: construct_name(&step.kind.name, &labels),
            labels,
            is_whole,
            scheme,
            statement,
        };
        if verb == Verb::Rename {
            self.existing(&taking)?;
            return self.scope.schema.rename(&taking.name, renamed, statement).or_else(|taken| {
                refuse(
                    format!("`{taken}` is already in the schema"),
                    scheme,
                    "cannot take that name",
                    "delete it first, or choose another name",
                )
            });
        }

        let has_query = !matches!(&kind, Kind::Declared(kind) if !kind.syntax.has_rows);
        let query = match &step.operand {
            Operand::Query(query) if has_query => Some(query),
            Operand::None if !has_query => None,
            _ if has_query => {
                return refuse(
                    "this step needs a query".into(),
                    statement,
                    "it has only a scheme",
                    "add the query that gives the construct's rows, or `void`",
                );
            }
            _ => {
                return refuse(
                    format!("a `{}` is a constraint, and takes no query", taking.kind),
                    statement,
                    "it has one",
                    "give only the scheme",
                );
            }
        };
        let is_constraint = matches!(kind, Kind::Constraint);
        match (verb, query) {
            (Verb::Add | Verb::Extend, Some(condition)) if is_constraint => {
                let extent = if taking.is_whole || !self.lowering.evaluate(condition, context)?.is_bag() {
                    Extent::Asserted(self.assertion(condition, None, context)?)
                } else {
                    Extent::Ruled
                };
                self.add(taking, ends, |_, _| Ok(extent))
            }
            (Verb::Add | Verb::Extend, Some(query)) => {
                let (name, is_whole) = (taking.name.clone(), taking.is_whole);
                self.add(taking, ends, |session, ends| session.extent(name, query, is_whole, ends, context))
            }
            (Verb::Add | Verb::Extend, None) => self.add(taking, ends, |_, _| Ok(Extent::Ruled)),
            _ => self.delete(taking, query.filter(|_| !is_constraint), context),
        }
    }

    fn add(
        &mut self,
        taking: Taking,
        ends: Vec<Option<Vec<usize>>>,
        extent: impl FnOnce(&mut Self, &[Option<End>]) -> Checked<Extent>,
    ) -> Checked<()> {
        let Taking { kind, labels, name, scheme, .. } = taking;
        if let Some(existing) = self.scope.schema.get(&name) {
            self.scope.expect_undoubted([&name])?;
            let error =
                Diagnostic::new(Code::Schema, format!("`{name}` is already in the schema"), scheme, "added again");
            return Err(error
                .label(existing.added, "added here")
                .hint("delete it first, or choose another name")
                .into());
        }
        let end = |places: Vec<usize>| {
            let named = places.iter().map(|place| labels[*place].clone()).collect_vec();
            let linked =
                self.scope.schema.end(&named).ok_or_else(|| self.scope.absent(&scheme_name(&named), &named, scheme))?;
            Ok(End { construct: linked.name(), labels: places })
        };
        let ends = ends.into_iter().map(|places| places.map(end).transpose()).collect::<Checked<Vec<_>>>()?;
        let extent = extent(self, &ends)?;
        self.scope.schema.add(Construct { kind: kind.clone(), labels, ends, extent, added: scheme, order: 0 });
        Ok(())
    }

    /// The rows of a new node or edge. An edge's are tuples, with a part for each end.
    fn extent(
        &mut self,
        name: Name,
        query: &tree::Expr,
        is_whole: bool,
        ends: &[Option<End>],
        context: &Arc<Context>,
    ) -> Checked<Extent> {
        let (mut rows, at) = (self.lowering.evaluate(query, context)?, context.spans.at(query.spot));
        if !ends.is_empty() {
            let linked =
                |end: &End| Some(self.lowering.pathway[self.scope.schema.get(&end.construct)?.step()?].ty.clone());
            let expected = Type::tuple(ends.iter().map(|end| end.as_ref().and_then(linked).unwrap_or(Type::Null)));
            // Edges that link edges may double it again and again.
            check_width(&expected, at)?;
            let step = self.lowering.step(&rows, at)?;
            self.expect_rows(
                step,
                &expected,
                at,
                "an attribute's rows are pairs of a key and a value, and an edge's have a part for each end",
            )?;
            if self.lowering.pathway[step].ty == Type::Null {
                let typed = self.lowering.pathway.map(step, |row| row.cast(&expected, at), at);
                rows = self.lowering.of_step(typed);
            }
        }
        let (_, step) = self.lowering.view(&rows, name, at)?;
        if !is_whole {
            self.lowering.pathway.mark_partial(step);
        }
        Ok(Extent::Rows(self.rows_entry(step), step))
    }

    fn delete(&mut self, taking: Taking, query: Option<&tree::Expr>, context: &Arc<Context>) -> Checked<()> {
        let (name, construct) = (&taking.name, self.existing(&taking)?.clone());
        let dependents = self.scope.schema.dependents(name);
        if !dependents.is_empty() {
            self.scope.expect_undoubted(&dependents.iter().map(|dependent| dependent.name()).collect_vec())?;
            let title = format!(
                "`{name}` still has {}",
                if dependents.len() == self.scope.schema.attributes(name).len() {
                    "attributes"
                } else {
                    "constructs that rest on it"
                }
            );
            return refuse(
                title,
                taking.scheme,
                "cannot be deleted yet",
                format!(
                    "first delete {}",
                    dependents.iter().map(|dependent| format!("`{}`", dependent.name())).format(", ")
                ),
            );
        }
        if let (Some(query), Extent::Rows(entry, deleted)) = (query, construct.extent) {
            let at = context.spans.at(query.spot);
            if context.globals.values().any(|read| Some(*read) == entry.meaning) {
                return refuse(
                    format!("`{name}` cannot be restored from itself"),
                    at,
                    "this reads it",
                    "the query gives back the deleted rows from the constructs that remain",
                );
            }
            let restored = self.lowering.evaluate(query, context)?;
            let restored = self.lowering.step(&restored, at)?;
            self.expect_rows(
                restored,
                &self.lowering.pathway[deleted].ty,
                at,
                "the query gives back the rows that the step deletes",
            )?;
            self.scope.schema.promises.push(Promise {
                construct: name.clone(),
                deleted,
                restored,
                whole: taking.is_whole,
                step: taking.statement,
            });
        }
        self.scope.schema.remove(name, taking.statement);
        Ok(())
    }

    fn existing(&self, Taking { kind, labels, name, scheme, .. }: &Taking) -> Checked<&Construct> {
        let construct = self.scope.schema.get(name).ok_or_else(|| self.scope.absent(name, labels, *scheme))?;
        if construct.kind != **kind {
            return refuse(
                format!("`{name}` is a `{}`, not a `{kind}`", construct.kind),
                *scheme,
                "another kind of construct",
                format!("use a step like `del{}`", construct.kind),
            );
        }
        Ok(construct)
    }

    fn expect_rows(&self, query: StepId, expected: &Type, at: Span, hint: &str) -> Checked<()> {
        let found = &self.lowering.pathway[query].ty;
        let title = || format!("expected rows like `{}`", expected.to_string().replace("null", "_"));
        found.widen(expected).map(drop).ok_or_else(|| {
            Diagnostic::new(Code::Type, title(), at, format!("its rows are `{found}`")).hint(hint).into()
        })
    }

    /// Whether a name that a statement reads is the library's, and not a user's own.
    pub(super) fn is_library(&self, name: &str, read: crate::lower::Global) -> bool {
        self.scope.stdlib.get(name).is_some_and(|entry| entry.meaning == Some(read))
    }
}
