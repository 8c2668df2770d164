//! Adds subqueries and correlated bags to the rows of a comprehension.

use super::Lowering;
use super::decompose::Correlation;
use super::frame::Frame;
use super::query::{Nested, Query, QueryId, Subquery};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::siql::{Aggregator, Expr, Form, Kind, Matching, Membership, Op, StepId};
use crate::value::Type;

/// How many subqueries and large expressions one comprehension may have.
const MAX_SUBQUERIES: usize = 500;
/// A guard that is larger is computed once, and not copied into all that it guards.
const MAX_GUARD: usize = 200;

impl Lowering {
    /// Lowers a correlated bag for the rows so far. Gives its pairs `(key, element)`, and the key of a row.
    fn for_each_row(&mut self, frame: &mut Frame, bag: QueryId) -> Result<(StepId, Expr)> {
        let paths = self.queries[bag].free.clone();
        let key = Expr::bundle(paths.clone());
        if paths.is_empty() {
            let rows = self.decompose(bag, None)?;
            return Ok((self.pathway.map(rows, |row| Expr::pair(key.clone(), row), frame.span), key));
        }
        let values = frame.step(&key, self, Form::Map);
        let keys = self.pathway.add(Form::Keys(values), frame.span);
        Ok((self.decompose(bag, Some(&Correlation { keys, paths }))?, key))
    }

    /// Pairs each row with the `pairs` that have its key, or with null. Gives their second part.
    fn outer_join(&mut self, frame: &mut Frame, pairs: StepId, key: &Expr) -> Expr {
        let step = frame.step(key, self, |left, key| Form::Outer { left, right: pairs, key });
        frame.extend(step, self).part(1)
    }

    /// Draws from a bag that a row holds, or from an `optional` one. Gives the element.
    pub(super) fn draw(&mut self, frame: &mut Frame, query: &Query) -> Result<Expr> {
        match &query.form {
            Nested::Held(bag) => {
                let bag = self.resolve(frame, bag, &[])?;
                let step = frame.step(&bag, self, Form::Unnest);
                Ok(frame.extend(step, self))
            }
            Nested::Optional(bag) => {
                let (pairs, key) = self.for_each_row(frame, *bag)?;
                Ok(self.outer_join(frame, pairs, &key))
            }
            _ => unreachable!("only these two are drawn from directly"),
        }
    }

    /// Draws from a bag that depends on the row. Gives the element.
    pub(super) fn draw_correlated(&mut self, frame: &mut Frame, bag: QueryId) -> Result<Expr> {
        let query = self.queries[bag].clone();
        if matches!(query.form, Nested::Held(_) | Nested::Optional(_)) {
            return self.draw(frame, &query);
        }
        let (pairs, key) = self.for_each_row(frame, bag)?;
        let pair = frame.join(pairs, self);
        frame.filter(Expr::test(Op::Same, [key, pair.part(0)]), self);
        Ok(pair.part(1))
    }

    /// Keeps the rows for which a condition is true.
    pub(super) fn require(&mut self, frame: &mut Frame, condition: &Expr) -> Result<()> {
        let (test, negated) = match condition.kind() {
            Kind::Call(Op::Not, operand, _) => (&operand[0], true),
            _ => (condition, false),
        };
        if let Some((Subquery::Member(bag, probe, matching), span)) = self.queries.subquery(test) {
            let membership = self.membership(frame, bag, &probe, matching)?;
            frame.memberships.push((Membership { negated, ..membership }, condition.span().unwrap_or(span)));
        } else {
            let condition = self.with_members_in_place(condition)?;
            // This part may hold the key of the join, without which the subqueries would see a cross product.
            if self.queries.has_subquery(&condition)
                && let Some(implied) = self.implied(frame, &condition)
            {
                frame.filter(implied, self);
            }
            let condition = self.resolve(frame, &condition, &[])?;
            frame.filter(condition, self);
        }
        Ok(())
    }

    /// Leaves each `member` that needs no guard in the condition, which keeps the join and its conditions one step.
    fn with_members_in_place(&mut self, condition: &Expr) -> Result<Expr> {
        if let Some((Subquery::Member(bag, probe, matching), span)) = self.queries.subquery(condition)
            && self.queries[bag].free.is_empty()
        {
            let set = self.decompose(bag, None)?;
            if !self.pathway.can_fail(set) {
                return Op::Member(set, matching)
                    .call(vec![crate::stack::grow(|| self.with_members_in_place(&probe))?], span);
            }
        }
        Ok(condition.with_children(
            condition.children().iter().map(|part| self.with_members_in_place(part)).collect::<Result<_>>()?,
        ))
    }

    /// A test that has no subquery, cannot fail, and is true wherever the condition is.
    fn implied(&self, frame: &Frame, condition: &Expr) -> Option<Expr> {
        let of_part = |part| crate::stack::grow(|| self.implied(frame, part));
        let parts: Vec<_> = match condition.kind() {
            Kind::Call(Op::And, parts, _) => parts.iter().filter_map(of_part).collect(),
            Kind::Call(Op::Or, parts, _) => parts.iter().map(of_part).collect::<Option<_>>()?,
            _ if self.queries.has_subquery(condition) || frame.defined(condition).can_fail() => return None,
            _ => return Some(condition.clone()),
        };
        match &parts[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(condition.with_children(parts)),
        }
    }

    fn membership(&mut self, frame: &mut Frame, bag: QueryId, probe: &Expr, matching: Matching) -> Result<Membership> {
        let probe = self.resolve(frame, probe, &[])?;
        if frame.inputs.is_empty() {
            frame.flush(self);
        }
        if self.queries[bag].free.is_empty() {
            return Ok(Membership { set: self.decompose(bag, None)?, probe, matching, negated: false });
        }
        let (set, key) = self.for_each_row(frame, bag)?;
        Ok(Membership { set, probe: Expr::pair(key, probe), matching: matching.keyed(), negated: false })
    }

    /// The expression with each subquery put in the rows, for those rows that reach it. `guard` is
    /// the conditions under which the expression itself is evaluated.
    pub(super) fn resolve(&mut self, frame: &mut Frame, expr: &Expr, guard: &[Expr]) -> Result<Expr> {
        if let Some((subquery, span)) = self.queries.subquery(expr) {
            if let Some((.., value)) =
                frame.computed.iter().find(|(variable, under, _)| variable == expr && guard.starts_with(under))
            {
                return Ok(value.clone());
            }
            // Counted on the way in, so that a long chain is refused before any of it is computed.
            frame.subqueries += 1;
            if frame.subqueries > MAX_SUBQUERIES {
                let error = Diagnostic::new(
                    Code::Limit,
                    format!("this expression has more than {MAX_SUBQUERIES} subqueries or very long parts"),
                    frame.span,
                    "too large",
                );
                return Err(error.hint("split it over several views"));
            }
            let value = crate::stack::grow(|| self.compute(frame, &subquery, guard, span))?;
            frame.computed.push((expr.clone(), guard.to_vec(), value.clone()));
            return Ok(value);
        }
        if !self.queries.has_subquery(expr) {
            return Ok(expr.clone());
        }
        let mut operands = Vec::new();
        for operand in expr.children() {
            let own = if self.queries.has_subquery(operand) { expr.guards(&operands) } else { Vec::new() };
            // A guard that fails does so where the expression itself is evaluated, which may be inside `try`.
            let own: Vec<_> = own
                .iter()
                .map(|guard| if frame.defined(guard).can_fail() { guard.lenient().is_true() } else { guard.clone() })
                .collect();
            operands.push(self.resolve(frame, operand, &[guard, &own].concat())?);
        }
        Ok(expr.with_children(operands))
    }

    /// Puts a value in each row, and gives its variable.
    fn beside_rows(&mut self, frame: &mut Frame, value: &Expr) -> Expr {
        let rows = frame.flush(self);
        let row = self.pathway.row(rows);
        let step = frame.step(value, self, |rows, value| Form::Map(rows, Expr::pair(row, value)));
        frame.extend(step, self)
    }

    /// Puts a subquery's value in each row, or null in those for which the guard is false.
    fn compute(&mut self, frame: &mut Frame, subquery: &Subquery, guard: &[Expr], span: Span) -> Result<Expr> {
        let all_hold = || Expr::connect(Op::And, guard.to_vec());
        match subquery {
            Subquery::Shared(_) if guard.iter().map(Expr::size).fold(0, usize::saturating_add) > MAX_GUARD => {
                let holds = self.beside_rows(frame, &all_hold());
                return self.compute(frame, subquery, &[holds], span);
            }
            Subquery::Shared(expr) => {
                let mut value = self.resolve(frame, expr, guard)?;
                if !guard.is_empty() {
                    value =
                        Expr::plain(Op::If, vec![all_hold(), value, Expr::null(expr.ty().clone())], expr.ty().clone());
                }
                return Ok(self.beside_rows(frame, &value));
            }
            Subquery::Aggregate(aggregate, bag) if guard.is_empty() => {
                if self.queries[*bag].free.is_empty() {
                    let input = self.decompose(*bag, None)?;
                    let step = self.pathway.add(Form::Aggregate(*aggregate, input), span);
                    return Ok(frame.join(step, self));
                }
                let (pairs, key) = self.for_each_row(frame, *bag)?;
                let groups = self.pathway.add(Form::Group(Aggregator::One(*aggregate), pairs), span);
                let (value, nothing) =
                    (self.outer_join(frame, groups, &key), aggregate.of_nothing(&self.queries[*bag].ty));
                let ty = value.ty().clone();
                return Ok(if nothing == Expr::null(ty.clone()) {
                    value
                } else {
                    Expr::plain(Op::Coalesce, vec![value, nothing], ty)
                });
            }
            _ => {}
        }
        // The rows part by outcome and meet again, so each is traced by its own outcome.
        let rows = frame.flush(self);
        let row = frame.name(self.pathway.row(rows), self);
        let whole = Frame { key: None, ..frame.clone() };
        let mut reached = whole.clone();
        reached.conditions.extend_from_slice(guard);
        reached.flush(self);
        let mut branches = match subquery {
            Subquery::Member(bag, probe, matching) => {
                let test = self.membership(&mut reached, *bag, probe, *matching)?;
                reached.flush(self);
                let branch = |found: bool| {
                    (
                        Frame {
                            memberships: vec![(Membership { negated: !found, ..test.clone() }, span)],
                            ..reached.clone()
                        },
                        Expr::bool(found),
                    )
                };
                vec![branch(true), branch(false)]
            }
            _ => {
                let value = self.compute(&mut reached, subquery, &[], span)?;
                vec![(reached, value)]
            }
        };
        if !guard.is_empty() {
            let ty: Type = branches[0].1.ty().clone();
            branches.push((Frame { conditions: vec![all_hold().negated()], ..whole }, Expr::null(ty)));
        }
        let steps =
            branches.into_iter().map(|(branch, value)| branch.finish(Expr::pair(row.clone(), value), self)).collect();
        let step = self.pathway.reunite(rows, steps, span);
        Ok(frame.extend(step, self))
    }
}
