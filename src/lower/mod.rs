//! From checked syntax to steps. `inline` runs the functions away and finds exact types, which leaves
//! a nested query; `decompose` takes that apart, depth first, into the steps of the pathway.

mod activity;
mod attempt;
mod bags;
mod builtin;
mod decompose;
mod embedded;
mod frame;
mod inline;
mod locate;
mod meaning;
mod query;
mod rejects;
mod schema;
mod screen;
mod subquery;
mod way;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use crate::diagnostic::{Result, Span};
use crate::siql::{Expr, Pathway, StepId};
use crate::syntax::tree::{self, Spans};
use crate::value::{Name, Type};
pub use activity::Rejection;
pub use builtin::builtins;
pub use meaning::{Meaning, Scope, check_width};
use query::Queries;
pub use query::{Clause, Nested, QueryId, Subquery};
pub use window::framing;

/// A top-level definition. Closures refer to these by number, so that no chain of them is ever dropped recursively.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Global(usize);

/// What one statement's syntax refers to.
pub struct Context {
    pub spans: Spans,
    pub globals: HashMap<Name, Global>,
    /// Errors inside the standard library point at the user's call instead.
    pub in_library: bool,
}

#[derive(Default)]
pub struct Lowering {
    pub pathway: Pathway,
    pub queries: Queries,
    /// The step of each uncorrelated query, so that a view is lowered once.
    lowered: HashMap<QueryId, StepId>,
    globals: Vec<Meaning>,
    /// The condition and the branches of each bag that is an `if`.
    choices: HashMap<QueryId, [Meaning; 3]>,
    /// The bag that each variable for an element draws from.
    drawn_from: HashMap<Expr, QueryId>,
    /// For each variable whose file or line is asked for: the variable for those, and the bag that has them.
    places: HashMap<Expr, (Expr, QueryId)>,
    /// The bags that activities take in, as they are or with their rows' places, each with the plain one.
    entrances: HashMap<QueryId, QueryId>,
    /// The reason that each `require` gives.
    reasons: HashMap<Expr, Expr>,
    /// Where each text literal stands, by its identity. Holding the literal keeps that its own.
    literals: HashMap<usize, (Expr, Span)>,
    /// The calls on XML that the session has yet to check.
    pub xml_calls: Vec<Expr>,
    /// The user's innermost call that is being inlined.
    call_site: Span,
    /// The expressions that this statement's functions have expanded to so far.
    work: usize,
}

/// The rows that a trace's pattern and `where` pick.
#[derive(Clone)]
pub struct Picked {
    /// The first step that the trace added. Those before it are the same for other traces.
    pub first: StepId,
    /// The step that they are picked from.
    pub from: StepId,
    pub rows: StepId,
    /// The conditions on a row of `from` that have no subquery.
    pub conditions: Vec<Expr>,
    /// Whether those are all of them.
    pub is_simple: bool,
}

impl Lowering {
    pub fn define(&mut self, meaning: Meaning) -> Global {
        self.globals.push(meaning);
        Global(self.globals.len() - 1)
    }

    pub fn evaluate(&mut self, expr: &tree::Expr, context: &Arc<Context>) -> Result<Meaning> {
        self.work = 0;
        self.inline(expr, &Scope::new(context))
    }

    /// What each name of a `let` statement means.
    pub fn bindings(&mut self, binding: &tree::Binding, context: &Arc<Context>) -> Result<Vec<(Name, Meaning)>> {
        let (value, mut scope) = (self.evaluate(&binding.value, context)?, Scope::new(context));
        self.bind(&binding.pattern, value, &mut scope, &mut Vec::new())?;
        let named =
            binding.pattern.variables().filter_map(|word| Some((word.name.clone(), scope.local(&word.name)?.clone())));
        Ok(named.collect())
    }

    /// The meaning of a step's rows.
    pub fn of_step(&mut self, step: StepId) -> Meaning {
        Meaning::Bag(self.queries.of_step(step, &self.pathway[step]))
    }

    pub fn meaning(&self, global: Global) -> Meaning {
        self.globals[global.0].clone()
    }

    /// Lowers a bag, or any other value as a bag of one.
    pub fn step(&mut self, meaning: &Meaning, span: Span) -> Result<StepId> {
        let query = self.rows(meaning, span)?;
        self.decompose(query, None)
    }

    /// The elements of a bag that is written out as constants, in the order written.
    pub fn constant_rows(&self, meaning: &Meaning) -> Option<(Vec<Expr>, Type)> {
        let Meaning::Bag(query) = meaning else { return None };
        let Nested::Literal(rows) = &self.queries[*query].form else { return None };
        rows.iter().all(|row| row.paths().is_empty()).then(|| (rows.clone(), self.queries[*query].ty.clone()))
    }

    pub fn pick(&mut self, trace: &tree::Trace, context: &Arc<Context>, span: Span) -> Result<Picked> {
        let (first, meaning) = (self.pathway.next(), self.evaluate(&trace.query, context)?);
        let query = self.rows(&meaning, context.spans.at(trace.query.spot))?;
        let (row, mut scope, mut conditions) = (self.element(query), Scope::new(context), Vec::new());
        self.bind(&trace.pattern, Meaning::Data(row.clone()), &mut scope, &mut conditions)?;
        if let Some(condition) = &trace.condition {
            conditions.extend(self.condition(condition, &scope)?.conjuncts());
        }
        let clauses = [Clause::Generator(row.clone(), query)]
            .into_iter()
            .chain(conditions.iter().cloned().map(Clause::Condition));
        let picked = self.comprehension(clauses.collect(), row.clone(), span);
        let of_row = |condition: &Expr| self.function_of(&row, condition);
        let simple: Vec<_> = conditions.iter().filter_map(of_row).collect();
        let (from, rows) = (self.decompose(query, None)?, self.decompose(picked, None)?);
        Ok(Picked { first, from, rows, is_simple: simple.len() == conditions.len(), conditions: simple })
    }

    /// A variable for a row of a bag that is yet to be named.
    pub fn any_row(&mut self, ty: Type) -> Expr {
        self.queries.variable(ty)
    }

    /// For each `row` of a step, its first part paired with a value of it.
    pub fn for_each(&mut self, row: Expr, step: StepId, value: &Meaning, span: Span) -> Result<StepId> {
        let rows = self.queries.of_step(step, &self.pathway[step]);
        let head = Expr::pack(&Type::pair(Type::Null, Type::Null), vec![row.part(0), self.data(value, span)?]);
        let pairs = self.comprehension(vec![Clause::Generator(row, rows)], head, span);
        self.decompose(pairs, None)
    }

    /// Whether a value differs from one row to another.
    pub fn varies(&self, value: &Expr) -> bool {
        !self.queries.free(value).is_empty()
    }

    fn rows(&mut self, meaning: &Meaning, span: Span) -> Result<QueryId> {
        if meaning.is_bag() {
            return self.bag_in_order(meaning, span);
        }
        let value = self.data(meaning, span)?;
        self.literal(vec![value], span)
    }

    /// `body` as a function of a row, if it reads nothing but `variable`.
    fn function_of(&self, variable: &Expr, body: &Expr) -> Option<Expr> {
        let row = Expr::row(variable.ty().clone());
        body.paths().iter().all(|path| path.is_within(variable)).then(|| body.replacing(variable, &row))
    }
}
