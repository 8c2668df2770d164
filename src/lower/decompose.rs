//! Takes a nested query apart into steps.
//!
//! A correlated bag is lowered by one rule. The distinct values that it reads from outer rows become
//! a step of keys, and the bag is computed for all of them at once, as pairs `(key, element)`.

use itertools::Itertools;

use super::Lowering;
use super::frame::Frame;
use super::query::{Clause, Nested, Query, QueryId};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::siql::{Expr, Form, SortKey, StepId, Window, Windowing};

/// How many steps a result may be away from a source.
const MAX_HEIGHT: usize = 10_000;

/// The keys that a correlated bag is computed for.
pub(super) struct Correlation {
    pub keys: StepId,
    /// The outer paths whose values a key is the bundle of.
    pub paths: Vec<Expr>,
}

impl Lowering {
    /// The step with the query's elements or, under a correlation, with its pairs `(key, element)`.
    pub(super) fn decompose(&mut self, id: QueryId, outer: Option<&Correlation>) -> Result<StepId> {
        let query = self.queries[id].clone();
        let step = match (outer, self.lowered.get(&id)) {
            (None, Some(step)) => return Ok(*step),
            (Some(outer), _) if query.free.is_empty() => {
                let step = self.decompose(id, None)?;
                self.in_order(step, query.span, |this, rows, _| {
                    Ok((this.pathway.add(Form::Join(vec![outer.keys, rows], Vec::new()), query.span), 1))
                })?
            }
            _ => crate::stack::grow(|| self.decompose_form(&query, outer))?,
        };
        if self.pathway[step].height > MAX_HEIGHT {
            let error = Diagnostic::new(
                Code::Limit,
                format!("this is more than {MAX_HEIGHT} steps away from its sources"),
                query.span,
                "too deep",
            );
            return Err(error.hint("combine steps, or keep an intermediate result in a file"));
        }
        if outer.is_none() {
            self.lowered.insert(id, step);
        }
        Ok(step)
    }

    fn decompose_form(&mut self, query: &Query, outer: Option<&Correlation>) -> Result<StepId> {
        let (span, correlated) = (query.span, outer.is_some());
        let form = match &query.form {
            Nested::Step(step) => return Ok(*step),
            Nested::Literal(elements) if elements.iter().all(|element| element.paths().is_empty()) => {
                return Ok(self.pathway.add_typed(Form::Constant(elements.clone()), query.ty.clone(), span));
            }
            Nested::Literal(elements) => {
                let singletons = elements
                    .iter()
                    .map(|element| self.decompose_comprehension(&[], element, outer, span))
                    .try_collect()?;
                return Ok(self.pathway.union(singletons, span));
            }
            Nested::Held(_) | Nested::Optional(_) => {
                let mut frame = Frame::new(outer, span, self);
                let element = self.draw(&mut frame, query)?;
                return Ok(frame.finish(element, self));
            }
            Nested::Comprehension(clauses, head) => return self.decompose_comprehension(clauses, head, outer, span),
            Nested::Map(input, variable, body) => {
                let input = self.decompose(*input, outer)?;
                return self.decompose_map(input, variable, body, outer, span);
            }
            Nested::Union(inputs) => {
                Form::Union(inputs.iter().map(|input| self.decompose(*input, outer)).try_collect()?)
            }
            Nested::Monus(left, right) => Form::Monus {
                left: self.decompose(*left, outer)?,
                right: self.decompose(*right, outer)?,
                keyed: correlated,
            },
            Nested::Alias(input) => {
                let input = self.decompose(*input, outer)?;
                Form::Map(input, self.pathway.row(input))
            }
            Nested::Covered(input) => {
                let input = self.decompose(*input, outer)?;
                return Ok(self.pathway.cover(input, span));
            }
            Nested::Window(input, window) => {
                let input = self.decompose(*input, outer)?;
                if correlated {
                    return Ok(self.window_by_key(input, window, span));
                }
                Form::Window(input, window.clone())
            }
            Nested::Distinct(input) => Form::Distinct(self.decompose(*input, outer)?),
            Nested::Positions(input) => {
                let input = self.decompose(*input, None)?;
                self.pathway.row_numbers(input, span)
            }
            Nested::Sort(input, keys) => {
                let input = self.decompose(*input, outer)?;
                let element = element_of(self.pathway.row(input), correlated);
                Form::Sort(input, keys.iter().map(|key| key.of(&element)).collect())
            }
            Nested::Take { input, count, keyed: false } => Form::Take {
                input: self.decompose(*input, outer)?,
                count: self.decompose(*count, None)?,
                keyed: correlated,
            },
            Nested::Take { input, count, keyed: true } => {
                let count = self.decompose(*count, None)?;
                return self.by_first_part(*input, outer, span, |input| Form::Take { input, count, keyed: true });
            }
            Nested::Group(aggregator, input) => {
                return self.by_first_part(*input, outer, span, |input| Form::Group(aggregator.clone(), input));
            }
        };
        Ok(self.pathway.add(form, span))
    }

    /// Adds a step that works on the pairs with one first part. Under a correlation, the key joins that part.
    fn by_first_part(
        &mut self,
        input: QueryId,
        outer: Option<&Correlation>,
        span: Span,
        form: impl FnOnce(StepId) -> Form,
    ) -> Result<StepId> {
        let input = self.decompose(input, outer)?;
        if outer.is_none() {
            return Ok(self.pathway.add(form(input), span));
        }
        let regrouped = self.pathway.map(
            input,
            |row| Expr::pair(Expr::pair(row.part(0), row.part(1).part(0)), row.part(1).part(1)),
            span,
        );
        let step = self.pathway.add(form(regrouped), span);
        Ok(self.pathway.map(
            step,
            |row| Expr::pair(row.part(0).part(0), Expr::pair(row.part(0).part(1), row.part(1))),
            span,
        ))
    }

    /// A window under a correlation, where the key joins the partition.
    fn window_by_key(&mut self, input: StepId, window: &Window, span: Span) -> StepId {
        let (key, element) = (self.pathway.row(input).part(0), self.pathway.row(input).part(1));
        let of_element = window.map(|expr| expr.of(&element));
        let partition = Expr::pair(key, of_element.partition);
        let step = self.pathway.add(Form::Window(input, Window { partition, ..of_element }), span);
        let keyed = |row: Expr| match window.function {
            Windowing::Latest => row,
            Windowing::Neighbour { .. } => {
                Expr::pair(row.part(1).part(0), Expr::pair(row.part(0).part(1), row.part(1).part(1)))
            }
            _ => Expr::pair(row.part(1).part(0), Expr::pair(row.part(0), row.part(1).part(1))),
        };
        self.pathway.map(step, keyed, span)
    }

    fn decompose_map(
        &mut self,
        input: StepId,
        variable: &Expr,
        body: &Expr,
        outer: Option<&Correlation>,
        span: Span,
    ) -> Result<StepId> {
        if !self.queries.has_subquery(body) {
            let row = self.pathway.row(input);
            let frame = Frame::over(input, row, variable, outer, span, self);
            return Ok(frame.finish_in_order(body.clone(), self));
        }
        self.in_order(input, span, |this, rows, ordered| {
            let whole = this.pathway.row(rows);
            let mut frame =
                Frame::over(rows, if ordered { whole.part(1) } else { whole.clone() }, variable, outer, span, this);
            let position = ordered.then(|| frame.name(whole.part(0), this));
            let body = this.resolve(&mut frame, body, &[])?;
            Ok((
                frame.finish(position.map_or(body.clone(), |position| Expr::pair(position, body)), this),
                usize::from(outer.is_some()),
            ))
        })
    }

    /// Carries the order of `input`, if it has one, through steps that would lose it. `work` then gets
    /// pairs `(position, row)`, and gives a step that has such pairs as its rows (0) or as their second parts (1).
    fn in_order(
        &mut self,
        input: StepId,
        span: Span,
        work: impl FnOnce(&mut Self, StepId, bool) -> Result<(StepId, usize)>,
    ) -> Result<StepId> {
        if !self.pathway[input].ordered {
            return Ok(work(self, input, false)?.0);
        }
        let numbered = self.pathway.add(Form::Positions(input), span);
        let (step, place) = work(self, numbered, true)?;
        let (row, keyed) = (self.pathway.row(step), place == 1);
        let pair = element_of(row.clone(), keyed);
        let sorted = self.pathway.add(Form::Sort(step, vec![SortKey { value: pair.part(0), descending: false }]), span);
        Ok(self.pathway.map(sorted, |_| if keyed { Expr::pair(row.part(0), pair.part(1)) } else { pair.part(1) }, span))
    }

    fn decompose_comprehension(
        &mut self,
        clauses: &[Clause],
        head: &Expr,
        outer: Option<&Correlation>,
        span: Span,
    ) -> Result<StepId> {
        let mut frame = Frame::new(outer, span, self);
        let head = self.add_clauses(&mut frame, clauses, head)?;
        Ok(frame.finish(head, self))
    }

    /// Gives the head, with its subqueries in the rows.
    fn add_clauses(&mut self, frame: &mut Frame, clauses: &[Clause], head: &Expr) -> Result<Expr> {
        for clause in self.hoisted(clauses) {
            let (variable, bag) = match clause {
                Clause::Generator(variable, bag) => (variable, *bag),
                Clause::Condition(condition) => {
                    self.require(frame, condition)?;
                    continue;
                }
            };
            let is_new = |clause: &Clause| !matches!(clause, Clause::Generator(inner, _) if frame.has(inner));
            match (&self.queries[bag].form, self.queries[bag].free.is_empty()) {
                // Drawing from a comprehension is the same as having its clauses, which saves joining it back on its keys.
                (Nested::Comprehension(inner, element), false)
                    if inner.iter().all(is_new) && frame.may_define(element, inner.is_empty()) =>
                {
                    let (inner, element) = (inner.clone(), element.clone());
                    let element = crate::stack::grow(|| self.add_clauses(frame, &inner, &element))?;
                    frame.define(variable, element);
                }
                (Nested::Held(_), _) | (_, false) => {
                    let element = self.draw_correlated(frame, bag)?;
                    frame.alias(variable, &element);
                }
                _ => {
                    let step = self.decompose(bag, None)?;
                    let element = frame.join(step, self);
                    frame.alias(variable, &element);
                }
            }
        }
        self.resolve(frame, head, &[])
    }

    /// Moves each simple condition ahead of the subqueries before it, which then see fewer rows and no cross product.
    fn hoisted<'a>(&self, clauses: &'a [Clause]) -> Vec<&'a Clause> {
        let is_nested = |clause: &Clause| match clause {
            Clause::Generator(_, bag) => !self.queries[*bag].free.is_empty(),
            Clause::Condition(condition) => self.queries.has_subquery(condition),
        };
        if !clauses.iter().any(is_nested) {
            return clauses.iter().collect();
        }
        let mut ordered: Vec<&Clause> = Vec::new();
        for clause in clauses {
            let mut place = ordered.len();
            if let Clause::Condition(condition) = clause
                && !is_nested(clause)
                && !condition.can_fail()
            {
                let paths = condition.paths();
                let stops = |earlier: &&Clause| match earlier {
                    Clause::Generator(variable, _) => paths.iter().any(|path| variable.binds(path)),
                    Clause::Condition(other) => other.can_fail() && !is_nested(earlier),
                };
                let earliest = ordered.iter().rposition(stops).map_or(0, |stop| stop + 1);
                place = (earliest..place).find(|index| is_nested(ordered[*index])).unwrap_or(place);
            }
            ordered.insert(place, clause);
        }
        ordered
    }
}

fn element_of(row: Expr, correlated: bool) -> Expr {
    if correlated { row.part(1) } else { row }
}
