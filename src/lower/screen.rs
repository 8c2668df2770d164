//! `onError = "reject"`: finds the rows of an activity's input for which one of its expressions fails.

use super::Lowering;
use super::attempt::Attempt;
use super::query::{Clause, Nested, QueryId};
use super::rejects::finding;
use super::way::{Stage, Way};
use crate::diagnostic::{Result, Span};
use crate::siql::{Aggregate, Aggregator, Expr, Op};

impl Lowering {
    /// The rows for which nothing fails, and the pairs `(error, row)` of the others, if anything can fail.
    pub(super) fn screen(&mut self, input: QueryId, output: QueryId, span: Span) -> Result<Option<(QueryId, QueryId)>> {
        let mut failures = Vec::new();
        for way in self.ways(input, output)? {
            failures.extend(Attempt::for_rows_of(self, input, span).failures(&way)?);
        }
        if failures.is_empty() {
            return Ok(None);
        }
        let failures = self.union(&failures, span)?;
        let ty = self.queries[failures].ty.clone();
        let errors = self.queries.add(Nested::Group(Aggregator::One(Aggregate::Min), failures), ty, span);
        let (row, error) = (self.element(input), self.element(errors));
        let is_its_error = Clause::Condition(Expr::test(Op::Same, [row.clone(), error.part(0)]));
        let clauses =
            vec![Clause::Generator(row.clone(), input), Clause::Generator(error.clone(), errors), is_its_error];
        let failed = self.comprehension(clauses, Expr::pair(error.part(1), row.clone()), span);
        let bad = self.map(errors, span, |_, error| Ok(error.part(0)))?;
        let is_good = Clause::Condition(self.holds(bad, row.clone(), span).negated());
        Ok(Some((self.comprehension(vec![Clause::Generator(row.clone(), input), is_good], row, span), failed)))
    }
}

impl Attempt<'_> {
    /// Bags of pairs `(row, error)`, one for each expression on the way that can fail.
    fn failures(&mut self, way: &Way) -> Result<Vec<QueryId>> {
        let (mut clauses, mut failures) = (vec![Clause::Generator(way.variable.clone(), way.rows)], Vec::new());
        let span = self.span;
        let mut watch = |this: &mut Self, clauses: &mut Vec<Clause>, expr: &Expr| -> Result<()> {
            if let Some(error) = this.error(expr)? {
                let failing = [&clauses[..], &[Clause::Condition(error.is_null().negated())]].concat();
                failures.push(this.lowering.comprehension(failing, Expr::pair(way.row.clone(), error.clone()), span));
                clauses.push(Clause::Condition(error.is_null()));
            }
            Ok(())
        };
        for stage in way.stages.iter().chain([&Stage::Compute(way.element.clone())]) {
            let written = match stage {
                Stage::Draw(variable, bag) => vec![Clause::Generator(variable.clone(), *bag)],
                Stage::Test(condition) => vec![Clause::Condition(condition.clone())],
                Stage::Given(clause) => vec![clause.clone()],
                Stage::Beside { variable, pairs, element, .. } => finding(variable, *pairs, element).into(),
                Stage::Cut { kept, element, .. } => {
                    vec![Clause::Condition(self.lowering.holds(*kept, element.clone(), span))]
                }
                Stage::Compute(value) | Stage::Define(_, value) => {
                    watch(self, &mut clauses, value)?;
                    if let Stage::Define(variable, _) = stage {
                        let value = self.or_null(value)?;
                        clauses.push(self.lowering.definition(variable, &value, span));
                    }
                    Vec::new()
                }
            };
            for clause in written {
                let lenient = match clause {
                    Clause::Generator(variable, bag) => {
                        // A bag that is computed as one value has its own error at hand.
                        let query = &self.lowering.queries[bag];
                        let drawn = match &query.form {
                            Nested::Held(held) if !query.free.is_empty() => held.clone(),
                            _ => self.lowering.aggregate(Aggregate::Count, bag, span)?,
                        };
                        watch(self, &mut clauses, &drawn)?;
                        Clause::Generator(variable, self.lenient(bag)?.0)
                    }
                    Clause::Condition(condition) => {
                        watch(self, &mut clauses, &condition)?;
                        Clause::Condition(self.or_null(&condition)?)
                    }
                };
                clauses.push(lenient);
            }
        }
        Ok(failures)
    }
}
