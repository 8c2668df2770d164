//! Subqueries in expressions, and `in`, `any` and `all` with SQL's rules for null.

use itertools::Itertools;
use sqlparser::ast::{self, Expr as Written, InTarget};

use super::expr::comparison;
use super::{Translator, mistake, unsupported};
use crate::diagnostic::{Result, Span};
use crate::lower::{Clause, Meaning, Nested, QueryId};
use crate::siql::{Aggregate, Aggregator, Comparison, Expr, Function, Matching, Op};
use crate::value::{Type, Value};

/// A list whose comparisons would have more parts than this is looked up instead.
const MOST_COMPARED: usize = 32;

/// `probe comparison any (set)`, or its negation. `all` is the negation of `any` with the opposite comparison.
pub struct Quantified {
    probe: Expr,
    comparison: Comparison,
    set: Set,
    negated: bool,
}

enum Set {
    Listed(Vec<Expr>),
    /// A long list of constants, and whether one of them is null.
    Constants(QueryId, bool),
    Query(QueryId),
}

impl<'a> Translator<'a> {
    /// The bag of a query's one column, or of tuples if it has several.
    pub(super) fn column_of(&mut self, query: &'a ast::Query, span: Span) -> Result<QueryId> {
        let rows = self.query(query)?;
        self.lowering
            .map(rows, span, |_, row| Ok(Expr::bundle((0..row.ty().parts().len()).map(|it| row.part(it)).collect())))
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query, wanted: bool, span: Span) -> Result<Expr> {
        let mut rows = self.query(query)?;
        // What it selects is never read.
        if let Nested::Comprehension(clauses, _) = &self.lowering.queries[rows].form {
            rows = self.lowering.comprehension(clauses.clone(), Expr::bool(true), span);
        }
        self.has_rows(rows, wanted, span)
    }

    /// Whether a bag has rows, or has none.
    pub(super) fn has_rows(&mut self, bag: QueryId, wanted: bool, span: Span) -> Result<Expr> {
        let count = self.lowering.aggregate(Aggregate::Count, bag, span)?;
        self.op(Op::Compare(if wanted { Comparison::Greater } else { Comparison::Equal }), [count, Expr::int(0)], span)
    }

    pub(super) fn only_value(&mut self, query: &'a ast::Query, span: Span) -> Result<Expr> {
        let rows = self.query(query)?;
        if self.row_type(rows).parts().len() != 1 {
            return Err(mistake(
                "this subquery has several columns",
                span,
                "a subquery that stands for a value selects one",
            ));
        }
        if let Nested::Comprehension(clauses, head) = &self.lowering.queries[rows].form
            && clauses.is_empty()
        {
            return Ok(head.part(0));
        }
        let pairs = self
            .lowering
            .map(rows, span, |_, row| Ok(Expr::pair(Expr::tuple([]), Expr::pair(Expr::bool(true), row.part(0)))))?;
        let aggregator = Aggregator::Parts([Aggregate::Count, Aggregate::Max].map(Aggregator::One).into());
        let ty = Type::pair(Type::tuple([]), aggregator.result(self.row_type(pairs).part(1)));
        let counted = self.lowering.queries.add(Nested::Group(aggregator, pairs), ty, span);
        let group = self.lowering.element(counted);
        let is_single = Expr::test(Op::Compare(Comparison::Equal), [group.part(1).part(0), Expr::int(1)]);
        let message = Expr::constant(Value::text("this subquery stands for one value, and gives several rows"));
        let demand = self.op(Op::Function(Function::Demand), [is_single, message], span)?;
        let clauses = vec![Clause::Generator(group.clone(), counted), Clause::Condition(demand)];
        let value = self.lowering.comprehension(clauses, group.part(1).part(1), span);
        self.lowering.aggregate(Aggregate::Max, value, span)
    }

    pub(super) fn quantified(&mut self, written: &'a Written, span: Span) -> Result<Option<Quantified>> {
        let (probe, operator, negated, list, query) = match written {
            Written::In { expr, target: InTarget::List(list), negated, global: false } => {
                (expr, None, *negated, &list[..], None)
            }
            Written::In { expr, target: InTarget::Subquery(query), negated, global: false } => {
                (expr, None, *negated, &[][..], Some(&**query))
            }
            Written::AnyOp { left, compare_op, right, .. } | Written::AllOp { left, compare_op, right } => {
                let (list, query) = match &**right {
                    Written::Subquery(query) => (&[][..], Some(&**query)),
                    Written::Array(list) => (&list.elem[..], None),
                    other => (std::slice::from_ref(other), None),
                };
                (left, Some(compare_op), matches!(written, Written::AllOp { .. }), list, query)
            }
            _ => return Ok(None),
        };
        let comparison = match operator.map(|operator| comparison(operator).ok_or(operator)) {
            Some(Err(operator)) => return Err(unsupported(format_args!("`{operator}` with `ANY` or `ALL`"), span)),
            Some(Ok(comparison)) => {
                if negated {
                    comparison.opposite()
                } else {
                    comparison
                }
            }
            None => Comparison::Equal,
        };
        let (probe, list) = (self.expr(probe).map(|probe| self.reused(probe, span))?, self.exprs(list)?);
        let weight = list.len() * if probe.root().is_some() { 1 } else { probe.size() };
        let (probe, set) = match (query, &list[..]) {
            (Some(query), _) => self.column_of(query, span).and_then(|rows| self.comparable(probe, rows, span))?,
            (_, [held]) if operator.is_some() && matches!(held.ty(), Type::Bag { .. }) => self
                .lowering
                .bag(&Meaning::Data(held.clone()), span)
                .and_then(|rows| self.comparable(probe, rows, span))?,
            _ if weight > MOST_COMPARED
                && comparison == Comparison::Equal
                && list.iter().all(|it| it.as_constant().is_some()) =>
            {
                let mut list = self.mix([vec![probe], list].concat(), true, span)?;
                let (probe, has_null) = (list.remove(0), list.iter().any(|it| it.as_constant() == Some(&Value::Null)));
                // A short list has no pool, so a long one has none either.
                let list = self.lowering.literal(list, span)?;
                (probe, Set::Constants(self.over(list, Nested::Covered, span), has_null))
            }
            _ => (probe, Set::Listed(list)),
        };
        Ok(Some(Quantified { probe, comparison, set, negated }))
    }

    fn comparable(&mut self, probe: Expr, rows: QueryId, span: Span) -> Result<(Expr, Set)> {
        let element = self.lowering.element(rows);
        let [probe, mixed] = self.mix(vec![probe, element.clone()], true, span)?.try_into().expect("there are two");
        let rows = if mixed == element {
            rows
        } else {
            self.lowering.comprehension(vec![Clause::Generator(element, rows)], mixed, span)
        };
        Ok((probe, Set::Query(rows)))
    }

    pub(super) fn three_valued(&mut self, test: &Quantified, span: Span) -> Result<Expr> {
        let is_true = self.decided(test, true, span)?;
        if let Set::Listed(_) = test.set {
            return Ok(is_true);
        }
        let is_false = self.decided(test, false, span)?;
        let otherwise = self.op(Op::If, [is_false, Expr::bool(false), Expr::null(Type::Bool)], span)?;
        self.op(Op::If, [is_true, Expr::bool(true), otherwise], span)
    }

    /// A test that is true just where this one has the `wanted` outcome.
    pub(super) fn decided(
        &mut self,
        Quantified { probe, comparison, set, negated }: &Quantified,
        wanted: bool,
        span: Span,
    ) -> Result<Expr> {
        let (wants_any, comparison) = (wanted != *negated, *comparison);
        let (rows, has_null) = match set {
            Set::Listed(list) => {
                let each = if wants_any { comparison } else { comparison.opposite() };
                let tests: Vec<_> =
                    list.iter().map(|item| self.compare(each, probe.clone(), item.clone(), span)).try_collect()?;
                return match &tests[..] {
                    [] => Ok(Expr::bool(!wants_any)),
                    [only] => Ok(only.clone()),
                    _ => self.op(if wants_any { Op::Or } else { Op::And }, tests, span),
                };
            }
            Set::Constants(rows, has_null) => (*rows, Some(*has_null)),
            Set::Query(rows) => (*rows, None),
        };
        if probe.ty().is_compound() && !(wants_any && comparison == Comparison::Equal) {
            // A null in one part does not leave the whole comparison open, so each row is compared.
            let row = self.lowering.element(rows);
            let test = self.op(Op::Compare(comparison), [probe.clone(), row.clone()], span)?;
            let test = if wants_any { test } else { test.negated().is_true().negated() };
            let found = self.lowering.comprehension(
                vec![Clause::Generator(row, rows), Clause::Condition(test)],
                Expr::bool(true),
                span,
            );
            return self.has_rows(found, wants_any, span);
        }
        let extremes: &[Aggregate] = match comparison {
            Comparison::Equal => &[],
            Comparison::NotEqual => &[Aggregate::Min, Aggregate::Max],
            Comparison::Less | Comparison::LessEqual => &[Aggregate::Max],
            Comparison::Greater | Comparison::GreaterEqual => &[Aggregate::Min],
        };
        let mut tests = Vec::new();
        for extreme in extremes {
            let extreme = self.lowering.aggregate(*extreme, rows, span)?;
            tests.push(self.op(Op::Compare(comparison), [probe.clone(), extreme], span)?);
        }
        let any = if tests.is_empty() {
            self.member(rows, probe, span)?
        } else {
            self.op(Op::Or, tests.into_iter().chain([Expr::bool(false)]), span)?
        };
        if wants_any {
            return Ok(any);
        }
        // Nothing compares true. Then it is false, unless a null on either side left some comparison open.
        let none = self.op(Op::Not, [if extremes.is_empty() { any } else { any.is_true() }], span)?;
        let open = match has_null {
            Some(has_null) => vec![if has_null { Expr::bool(true) } else { probe.is_null() }],
            None => {
                let (nulls, any_row) = (
                    self.lowering.map(rows, span, |_, row| Ok(row.is_null()))?,
                    self.lowering.map(rows, span, |_, _| Ok(Expr::bool(true)))?,
                );
                vec![self.member(nulls, &Expr::bool(true), span)?, self.member(any_row, &probe.is_null(), span)?]
            }
        };
        let closed: Vec<_> = open.into_iter().map(|open| self.op(Op::Not, [open], span)).try_collect()?;
        self.op(Op::And, [none].into_iter().chain(closed), span)
    }

    fn member(&mut self, rows: QueryId, probe: &Expr, span: Span) -> Result<Expr> {
        self.lowering.member(&Meaning::Bag(rows), &Meaning::Data(probe.clone()), Matching::Equal, span)
    }
}
