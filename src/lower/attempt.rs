//! `try` over subqueries. A step cannot fail for one outer row alone, so each subquery is built again
//! with `try` in all of its own expressions, and beside it a bag with a row wherever one of those failed.
//! The subquery's value then fails within the outer row, where `try` sees it.

use std::collections::HashMap;

use itertools::Itertools;

use super::Lowering;
use super::query::{Clause, Nested, QueryId, Subquery};
use crate::diagnostic::{Result, Span};
use crate::siql::{Aggregate, Comparison, Expr, Function, Kind, Op};
use crate::value::{Type, Value};

pub(super) struct Attempt<'a> {
    pub lowering: &'a mut Lowering,
    pub span: Span,
    /// An activity's input, if only those subqueries fail that are a single row's fault.
    input: Option<QueryId>,
    bags: HashMap<QueryId, (QueryId, Option<QueryId>)>,
    subqueries: HashMap<Expr, Expr>,
}

impl Lowering {
    /// `try expr`.
    pub fn attempt(&mut self, expr: &Expr, span: Span) -> Result<Expr> {
        Op::Try.call(vec![Attempt::new(self, span).failing_in_row(expr)?], span)
    }

    /// `errorOf expr`.
    pub(super) fn error_of(&mut self, expr: &Expr, span: Span) -> Result<Expr> {
        Ok(Attempt::new(self, span).error(expr)?.unwrap_or(Expr::null(Type::Text)))
    }

    /// A text or, where computing it fails, the error.
    pub(super) fn text_or_error(&mut self, text: &Expr, span: Span) -> Result<Expr> {
        let mut attempt = Attempt::new(self, span);
        let Some(error) = attempt.error(text)? else { return Ok(text.clone()) };
        Op::Coalesce.call(vec![error, attempt.or_null(text)?], span)
    }
}

impl<'a> Attempt<'a> {
    fn new(lowering: &'a mut Lowering, span: Span) -> Self {
        Self { lowering, span, input: None, bags: HashMap::new(), subqueries: HashMap::new() }
    }

    pub fn for_rows_of(lowering: &'a mut Lowering, input: QueryId, span: Span) -> Self {
        Self { input: Some(input), ..Self::new(lowering, span) }
    }

    /// The text of the error where the expression fails and else null, if it can fail.
    pub fn error(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        let in_row = self.failing_in_row(expr)?;
        if !in_row.can_fail() {
            return Ok(None);
        }
        let error = Op::ErrorOf.call(vec![in_row], self.span)?;
        let paths = expr.paths();
        let mut subqueries = paths.iter().filter_map(|path| self.subqueries.get(path.variable()?));
        if !subqueries.any(|value| matches!(value.kind(), Kind::Call(Op::If, ..))) {
            return Ok(Some(error));
        }
        // A subquery's error is not at hand, only that there is one. That of a value which is looked up is.
        let mut known = Expr::constant(Value::text("an expression with a subquery fails"));
        for variable in paths.iter().filter_map(Expr::variable).unique().collect_vec().into_iter().rev() {
            if let Some((Subquery::Member(_, probe, _), _)) = self.lowering.queries.subquery(variable)
                && let Some(own) = self.error(&probe)?
            {
                known = Op::Coalesce.call(vec![own, known], self.span)?;
            }
        }
        Op::If.call(vec![error.is_null(), Expr::null(Type::Text), known], self.span).map(Some)
    }

    /// The expression with null in each part that fails.
    pub fn or_null(&mut self, expr: &Expr) -> Result<Expr> {
        if let Kind::Pack(parts) = expr.kind() {
            return Ok(expr.with_children(parts.iter().map(|part| self.or_null(part)).try_collect()?));
        }
        let in_row = self.failing_in_row(expr)?;
        Ok(if in_row.can_fail() { in_row.lenient() } else { in_row })
    }

    /// The same value, from subqueries that do not fail themselves.
    fn failing_in_row(&mut self, expr: &Expr) -> Result<Expr> {
        let Some((subquery, span)) = self.lowering.queries.subquery(expr) else {
            return Ok(
                expr.with_children(expr.children().iter().map(|child| self.failing_in_row(child)).try_collect()?)
            );
        };
        if let Some(done) = self.subqueries.get(expr) {
            return Ok(done.clone());
        }
        let is_blamed = match (&subquery, self.input) {
            (Subquery::Aggregate(_, bag) | Subquery::Member(bag, ..), Some(input)) => {
                let queries = &self.lowering.queries;
                !queries.free(expr).is_empty() && !queries.reads(*bag, input)
            }
            _ => true,
        };
        let (value, failures) = crate::stack::grow(|| match subquery {
            Subquery::Shared(inner) => {
                let inner = self.failing_in_row(&inner)?;
                let outcome = Op::Try.call(vec![Expr::pair(inner, Expr::bool(true))], span)?;
                let outcome = self.lowering.queries.defer(Subquery::Shared(outcome), span);
                Ok((self.unless(outcome.is_null(), outcome.part(0))?, None))
            }
            Subquery::Member(bag, probe, matching) => {
                // The value that is looked up is the row's own, whatever the bag reads.
                let is_own = is_blamed || !self.lowering.queries.free(&probe).is_empty();
                let ((bag, failures), mut own) = (self.lenient(bag)?, Vec::new());
                let probe = self.tried(&probe, &[], &mut own)?;
                let blamed = own.into_iter().filter(|_| is_own).chain(failures.filter(|_| is_blamed));
                let failures = self.any(blamed.collect())?;
                Ok((self.lowering.queries.defer(Subquery::Member(bag, probe, matching), span), failures))
            }
            // Ints are summed as decimals, so that it is the conversion back that overflows.
            Subquery::Aggregate(sum @ (Aggregate::Sum | Aggregate::SumOrNull), bag)
                if self.lowering.queries[bag].ty == Type::Int =>
            {
                let (bag, failures) = self.lenient(bag)?;
                let decimals =
                    self.lowering.map(bag, span, |_, int| Op::Function(Function::ToDecimal).call(vec![int], span))?;
                Ok((
                    Op::Function(Function::ToInt).call(vec![self.lowering.aggregate(sum, decimals, span)?], span)?,
                    failures.filter(|_| is_blamed),
                ))
            }
            Subquery::Aggregate(aggregate, bag) => self.lenient(bag).map(|(bag, failures)| {
                (self.lowering.queries.defer(Subquery::Aggregate(aggregate, bag), span), failures.filter(|_| is_blamed))
            }),
        })?;
        let value = match failures {
            Some(failures) => {
                let count = self.lowering.aggregate(Aggregate::Count, failures, span)?;
                self.unless(count.differs_from_zero(), value)?
            }
            None => value,
        };
        Ok(self.subqueries.entry(expr.clone()).or_insert(value).clone())
    }

    /// `value`, or a division by zero where `failed` holds.
    fn unless(&self, failed: Expr, value: Expr) -> Result<Expr> {
        let call = |op: Op, operands| op.call(operands, self.span);
        let one = call(Op::Divide, vec![Expr::int(1), call(Op::If, vec![failed, Expr::int(0), Expr::int(1)])?])?;
        call(
            Op::If,
            vec![call(Op::Compare(Comparison::Greater), vec![one, Expr::int(0)])?, value, Expr::null(Type::Null)],
        )
    }

    /// `try expr`, for the rows of some clauses. Adds the bag of those in which it fails.
    fn tried(&mut self, expr: &Expr, clauses: &[Clause], failures: &mut Vec<QueryId>) -> Result<Expr> {
        let expr = self.failing_in_row(expr)?;
        if !expr.can_fail() {
            return Ok(expr);
        }
        let fails = Op::Try.call(vec![Expr::pair(expr.clone(), Expr::bool(true))], self.span)?.is_null();
        failures.push(self.lowering.comprehension(
            [clauses, &[Clause::Condition(fails)]].concat(),
            Expr::tuple([]),
            self.span,
        ));
        Op::Try.call(vec![expr], self.span)
    }

    fn any(&mut self, failures: Vec<QueryId>) -> Result<Option<QueryId>> {
        (!failures.is_empty()).then(|| self.lowering.union(&failures, self.span)).transpose()
    }

    /// The bag with nulls where its expressions fail and, if they can, a bag that then has a row.
    pub fn lenient(&mut self, bag: QueryId) -> Result<(QueryId, Option<QueryId>)> {
        if let Some(done) = self.bags.get(&bag) {
            return Ok(*done);
        }
        let (query, mut failures) = (self.lowering.queries[bag].clone(), Vec::new());
        let mut form = query.form;
        for input in form.inputs_mut() {
            let (lenient, failed) = crate::stack::grow(|| self.lenient(*input))?;
            *input = lenient;
            failures.extend(failed);
        }
        match &mut form {
            Nested::Literal(elements) => {
                *elements = elements.iter().map(|element| self.tried(element, &[], &mut failures)).try_collect()?
            }
            Nested::Held(held) => *held = self.tried(held, &[], &mut failures)?,
            Nested::Map(input, binder, body) => {
                *body = self.tried(body, &[Clause::Generator(binder.clone(), *input)], &mut failures)?
            }
            Nested::Comprehension(clauses, head) => {
                for index in 0..clauses.len() {
                    clauses[index] = match &clauses[index] {
                        Clause::Condition(condition) => {
                            Clause::Condition(self.tried(condition, &clauses[..index], &mut failures)?)
                        }
                        Clause::Generator(binder, input) => {
                            let (lenient, failed) = crate::stack::grow(|| self.lenient(*input))?;
                            let reached = failed.map(|failed| {
                                [&clauses[..index], &[Clause::Generator(self.lowering.element(failed), failed)]]
                                    .concat()
                            });
                            failures.extend(
                                reached.map(|clauses| self.lowering.comprehension(clauses, Expr::tuple([]), self.span)),
                            );
                            Clause::Generator(binder.clone(), lenient)
                        }
                    };
                }
                *head = self.tried(head, clauses, &mut failures)?;
            }
            _ => {}
        }
        let done = match self.any(failures)? {
            Some(failures) => (self.lowering.queries.add(form, query.ty, query.span), Some(failures)),
            None => (bag, None),
        };
        Ok(*self.bags.entry(bag).or_insert(done))
    }
}
