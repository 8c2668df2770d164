//! Applies a named pathway, forward or in reverse.

use std::sync::Arc;

use itertools::Itertools;

use super::Session;
use super::compile::{Checked, Errors, Pass};
use super::scope::{Definitions, Entry, Scope};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::lower::{Context, Meaning};
use crate::spelling::suggestion;
use crate::syntax::tree::{self, Ask, ExprKind, Inner, Label, Located, Spans, Statement, Verb};
use crate::text::counted;
use crate::value::{Name, Value};

/// How deep `apply` may nest, and how many statements one may carry out.
const MAX_DEPTH: usize = 50;
const MAX_WORK: usize = 100_000;

/// A pathway or a kind of construct, with what its names meant where it was written.
pub struct Declared<T> {
    pub syntax: Arc<T>,
    pub spans: Spans,
    pub home: Arc<Home>,
}

pub struct Home {
    pub definitions: Definitions,
    in_library: bool,
}

/// What a statement inside a pathway sees.
#[derive(Clone, Default)]
pub struct Locals {
    pub home: Option<Arc<Home>>,
    pub arguments: Vec<(Name, Argument)>,
    pub reversed: bool,
    pub in_loop: bool,
}

#[derive(Clone)]
pub enum Argument {
    /// A construct, which is looked up anew at each use and need not exist yet.
    Scheme(Vec<Name>),
    /// `text` is there if it can be spliced. Arguments with one `identity` are the same.
    Value { entry: Entry, text: Option<Name>, identity: String },
}

/// A step as it was taken.
#[derive(Clone)]
pub struct Taken {
    pub step: Located,
    pub locals: Locals,
}

#[derive(Clone)]
pub struct Application {
    pathway: Arc<tree::Pathway>,
    arguments: Vec<String>,
    steps: Arc<[Taken]>,
}

impl<T> Clone for Declared<T> {
    fn clone(&self) -> Self {
        Self { syntax: self.syntax.clone(), spans: self.spans.clone(), home: self.home.clone() }
    }
}

impl<T> Declared<T> {
    pub fn new(syntax: &Arc<T>, located: &Located, scope: &Scope, pass: &Pass) -> Self {
        let definitions = if pass.in_library { Definitions::new() } else { scope.definitions.clone() };
        Self {
            syntax: syntax.clone(),
            spans: located.spans.clone(),
            home: Arc::new(Home { definitions, in_library: pass.in_library }),
        }
    }

    /// Errors inside the standard library point at the user's statement instead.
    pub fn spans_for(&self, user: Span) -> Spans {
        if self.home.in_library { self.spans.moved_to(user) } else { self.spans.clone() }
    }
}

impl Locals {
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().rfind(|(parameter, _)| **parameter == *name).map(|(_, argument)| argument)
    }

    pub fn in_library(&self) -> bool {
        self.home.as_ref().is_some_and(|home| home.in_library)
    }
}

impl Argument {
    fn identity(&self) -> String {
        match self {
            Self::Scheme(labels) => tree::scheme_name(labels).to_string(),
            Self::Value { text: Some(text), .. } => tree::scheme_name(std::slice::from_ref(text)).to_string(),
            Self::Value { identity, .. } => identity.clone(),
        }
    }
}

/// The names of the parameters, if a use gives one argument for each.
pub fn parameters(declared: &tree::Pathway, given: usize, span: Span) -> Result<Vec<Name>, Diagnostic> {
    let (name, parameters) = (&declared.name.name, declared.parameters.iter().map(|it| it.name.clone()).collect_vec());
    if parameters.len() == given {
        return Ok(parameters);
    }
    let title = format!("`{name}` takes {}", counted(parameters.len(), "argument"));
    let error = Diagnostic::new(Code::Type, title, span, format!("this gives {given}"));
    Err(error.hint(format!("it is declared `{name}({})`", parameters.join(", "))))
}

impl Session {
    pub(super) fn apply(
        &mut self,
        apply: &tree::Apply,
        located: &Located,
        caller: &Locals,
        pass: &mut Pass,
    ) -> Checked<()> {
        let (name, at) = (&apply.name.name, located.spans.at(apply.name.spot));
        let pathway = self.scope.pathways.get(name).cloned().ok_or_else(|| {
            let hint = suggestion(name, self.scope.pathways.keys())
                .unwrap_or_else(|| "declare it with `pathway`, or import it".to_owned());
            self.scope.unless_doubted([name], || {
                Diagnostic::new(Code::Name, format!("unknown pathway `{name}`"), at, "not declared").hint(hint)
            })
        })?;
        let parameters = parameters(&pathway.syntax, apply.arguments.len(), located.span)?;
        if pass.applying == MAX_DEPTH {
            return Err(Diagnostic::new(
                Code::Limit,
                format!("`apply` nests more than {MAX_DEPTH} deep"),
                located.span,
                "too deep",
            )
            .hint("does a pathway apply itself?")
            .into());
        }
        let arguments: Vec<_> =
            apply.arguments.iter().map(|argument| self.argument(argument, &located.spans, caller)).try_collect()?;
        let identities = arguments.iter().map(Argument::identity).collect_vec();
        let locals = Locals {
            home: Some(pathway.home.clone()),
            arguments: parameters.into_iter().zip(arguments).collect(),
            reversed: apply.reverse != caller.reversed,
            in_loop: false,
        };

        // A pathway that was applied here is undone step by step as it went, whatever its loops would find now.
        let is_same = |earlier: &Application| {
            locals.reversed && Arc::ptr_eq(&earlier.pathway, &pathway.syntax) && earlier.arguments == identities
        };
        let earlier = self.scope.applied.iter().rposition(is_same).map(|index| self.scope.applied.remove(index));
        let first = pass.taken.len();
        pass.applying += 1;
        let done = match earlier {
            Some(earlier) => earlier.steps.iter().rev().try_for_each(|Taken { step, locals }| {
                let step = if locals.in_library() {
                    Located { span: located.span, spans: step.spans.moved_to(located.span), ..step.clone() }
                } else {
                    step.clone()
                };
                self.carry_out(&step, &Locals { reversed: !locals.reversed, ..locals.clone() }, true, pass)
            }),
            None => self.block(&pathway.syntax.body, &pathway.spans_for(located.span), &locals, pass),
        };
        pass.applying -= 1;
        if !locals.reversed {
            self.scope.applied.push(Application {
                pathway: pathway.syntax,
                arguments: identities,
                steps: pass.taken[first..].into(),
            });
        }
        if pass.applying == 0 {
            pass.taken.clear();
        }
        let placed = |error: Diagnostic| match error.labels.iter().any(|(span, _)| *span == located.span) {
            true => error,
            false => {
                error.label(located.span, if locals.reversed { "applied in reverse here" } else { "applied here" })
            }
        };
        done.map_err(|errors| Errors(errors.0.into_iter().map(placed).collect()))
    }

    pub(super) fn argument(&mut self, inner: &Inner, spans: &Spans, caller: &Locals) -> Checked<Argument> {
        let (expr, at) = (inner.expression(), spans.at(inner.spot));
        match &expr.kind {
            ExprKind::Scheme(scheme) if scheme.ask == Ask::Rows => {
                return Ok(Argument::Scheme(self.labels(&scheme.labels, caller, at)?));
            }
            ExprKind::Name(name) if let Some(passed) = caller.argument(name) => return Ok(passed.clone()),
            _ => {}
        }
        let (typed, context) = self.check_statement(&spans.locate(inner), caller, false);
        let context = context?;
        let meaning = self.lowering.evaluate(expr, &context)?;
        if let (Meaning::Data(_), Ok(value)) = (&meaning, self.constant(expr, &context)) {
            return self.value_argument(&value, at);
        }
        let identity = format!("{} {:?}", self.excerpt(at), context.globals.iter().sorted().collect_vec());
        let entry = Entry {
            signature: typed.shown.clone().expect("an expression has a type"),
            meaning: Some(self.lowering.define(meaning)),
        };
        Ok(Argument::Value { entry, text: None, identity })
    }

    pub(super) fn value_argument(&mut self, value: &Value, at: Span) -> Checked<Argument> {
        let text = (!matches!(value, Value::Null | Value::Tuple(_) | Value::Record(_) | Value::Bag(_)))
            .then(|| value.plain().into());
        Ok(Argument::Value { entry: self.value_entry(value, at)?, text, identity: value.to_string() })
    }

    fn block(&mut self, body: &[Inner], spans: &Spans, locals: &Locals, pass: &mut Pass) -> Checked<()> {
        let mut failed: Option<Errors> = None;
        for inner in in_direction(body, locals) {
            let located = spans.locate(inner);
            pass.work += 1;
            if self.control.is_cancelled() || pass.work > MAX_WORK {
                let error = Diagnostic::new(
                    Code::Limit,
                    format!("this pathway takes more than {MAX_WORK} steps"),
                    located.span,
                    "one too many",
                );
                return Err(error.hint("loop over fewer names").into());
            }
            if let Err(Errors(errors)) = crate::stack::grow(|| self.carry_out(&located, locals, true, pass)) {
                // Later steps have errors of their own to tell, unless they would only reach the same limit.
                let is_last = locals.in_library() || errors.iter().any(|error| error.code == Code::Limit);
                failed.get_or_insert_default().0.extend(errors);
                if is_last {
                    break;
                }
            }
        }
        failed.map_or(Ok(()), Err)
    }

    /// Carries out a `for` or an `if`. In reverse, it has only the schema after it to go by, so what it
    /// ranges over or tests has to be the same before and after.
    pub(super) fn expand(&mut self, located: &Located, locals: &Locals, pass: &mut Pass) -> Checked<()> {
        let (Statement::For(_, header, _) | Statement::If(header, ..)) = &*located.statement else {
            unreachable!("only these expand")
        };
        let (spans, at) = (&located.spans, located.spans.at(header.spot));
        let irreversible = || {
            let error = Diagnostic::new(
                Code::Schema,
                "this cannot be reversed without having been applied",
                at,
                "the steps inside change what this gives",
            );
            Err(error.hint("range over something that they leave as it is, such as a parameter or the attributes of another relation").into())
        };
        if locals.reversed && changes_what_it_asks(&located.statement, header.expression()) {
            return irreversible();
        }
        let chosen = self.header(header, spans, locals)?;
        match (&*located.statement, &chosen) {
            (Statement::For(variable, _, body), Value::Bag(values)) => {
                let earlier = self.scope.schema.added();
                for value in in_direction(values, locals) {
                    let mut inner = Locals { in_loop: true, ..locals.clone() };
                    inner.arguments.push((variable.name.clone(), self.value_argument(value, at)?));
                    self.block(body, spans, &inner, pass)?;
                }
                if locals.reversed && !locals.in_loop {
                    // The loop ran backward, but fields should come in its own order.
                    self.scope.schema.reverse_since(earlier);
                }
            }
            (Statement::If(_, yes, no), Value::Bool(_) | Value::Null) => {
                self.block(if chosen == Value::Bool(true) { yes } else { no }, spans, locals, pass)?
            }
            _ => {
                return Err(Diagnostic::new(
                    Code::Type,
                    "`for` takes a bag, and `if` a condition",
                    at,
                    format!("this is {chosen}"),
                )
                .hint("write `for a in attributes <<$r>> { ... }`")
                .into());
            }
        }
        if locals.reversed && self.header(header, spans, locals).ok() != Some(chosen) { irreversible() } else { Ok(()) }
    }

    /// The constant that a `for` ranges over or an `if` tests. A bag that is written out keeps its order.
    pub(super) fn header(&mut self, inner: &Inner, spans: &Spans, locals: &Locals) -> Checked<Value> {
        let context: Arc<Context> = self.check_statement(&spans.locate(inner), locals, false).1?;
        Ok(self.constant(inner.expression(), &context)?)
    }
}

fn in_direction<'a, T>(items: &'a [T], locals: &Locals) -> Vec<&'a T> {
    if locals.reversed { items.iter().rev().collect() } else { items.iter().collect() }
}

/// Whether a block takes away the constructs that its header asks about, which leaves no trace of them to reverse by.
fn changes_what_it_asks(statement: &Statement, header: &tree::Expr) -> bool {
    fn asks(expr: &tree::Expr, about: &[Label]) -> bool {
        match &expr.kind {
            ExprKind::Scheme(scheme) if scheme.ask == Ask::Exists => scheme.labels == about,
            ExprKind::Scheme(scheme) if scheme.ask == Ask::Attributes => {
                about.len() > scheme.labels.len() && about.starts_with(&scheme.labels)
            }
            other => other.children().into_iter().any(|child| asks(child, about)),
        }
    }
    statement.blocks().flatten().any(|inner| match &*inner.statement {
        Statement::Step(step) => {
            (matches!(statement, Statement::If(..)) || !matches!(step.verb, Verb::Add | Verb::Extend))
                && asks(header, &step.scheme.labels)
        }
        nested => changes_what_it_asks(nested, header),
    })
}
