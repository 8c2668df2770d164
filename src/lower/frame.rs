//! The rows of a comprehension so far.

use std::collections::HashMap;
use std::mem::take;

use super::Lowering;
use super::decompose::Correlation;
use crate::diagnostic::Span;
use crate::siql::{Expr, Form, Kind, Membership, Op, StepId};

const MAX_DEFINED: usize = 100;

/// A join that is still being collected. Its expressions are over variables, until it becomes steps.
#[derive(Clone)]
pub(super) struct Frame {
    pub inputs: Vec<StepId>,
    pub conditions: Vec<Expr>,
    pub memberships: Vec<(Membership, Span)>,
    /// For each variable or outer path: the input that has its value, and where in that input's row.
    pub places: HashMap<Expr, (usize, Expr)>,
    /// The variables that stand for an expression over those.
    pub definitions: HashMap<Expr, Expr>,
    /// Each subquery in the rows: its variable, the guard under which it was computed, and its value.
    pub computed: Vec<(Expr, Vec<Expr>, Expr)>,
    /// How many subqueries have been begun.
    pub subqueries: usize,
    /// Under a correlation, the key of the row.
    pub key: Option<Expr>,
    pub span: Span,
}

impl Frame {
    fn empty(span: Span) -> Self {
        Self {
            inputs: Vec::new(),
            conditions: Vec::new(),
            memberships: Vec::new(),
            places: HashMap::new(),
            definitions: HashMap::new(),
            computed: Vec::new(),
            subqueries: 0,
            key: None,
            span,
        }
    }

    /// The start of a comprehension: no rows yet, or one for each key.
    pub fn new(outer: Option<&Correlation>, span: Span, lowering: &mut Lowering) -> Self {
        let mut frame = Self::empty(span);
        if let Some(outer) = outer {
            frame.inputs.push(outer.keys);
            frame.correlate(outer, lowering.pathway.row(outer.keys), lowering);
        }
        frame
    }

    /// The rows of a step that is already computed for each key. `row` says where in them the key and element are.
    pub fn over(
        step: StepId,
        row: Expr,
        variable: &Expr,
        outer: Option<&Correlation>,
        span: Span,
        lowering: &mut Lowering,
    ) -> Self {
        let mut frame = Self { inputs: vec![step], ..Self::empty(span) };
        if let Some(outer) = outer {
            frame.correlate(outer, row.part(0), lowering);
        }
        frame.put(variable, if outer.is_some() { row.part(1) } else { row });
        frame
    }

    fn correlate(&mut self, outer: &Correlation, key: Expr, lowering: &mut Lowering) {
        let places = outer
            .paths
            .iter()
            .enumerate()
            .map(|(index, path)| (path.clone(), (0, key.unbundle(index, outer.paths.len()))));
        self.places.extend(places);
        self.key = Some(self.name(key, lowering));
    }

    /// A new variable for a place in the last input's row.
    pub fn name(&mut self, place: Expr, lowering: &mut Lowering) -> Expr {
        let variable = lowering.queries.variable(place.ty().clone());
        self.put(&variable, place);
        variable
    }

    /// Lets `variable` stand for a path of the frame.
    pub fn alias(&mut self, variable: &Expr, path: &Expr) {
        self.put(variable, path.rewrite(&|part| self.places.get(part).map(|(_, place)| place.clone())));
    }

    /// Whether a variable, or one of a tuple of them, is bound already.
    pub fn has(&self, binder: &Expr) -> bool {
        binder
            .paths()
            .iter()
            .any(|variable| self.places.contains_key(variable) || self.definitions.contains_key(variable))
    }

    /// Whether an expression is small enough to copy to each use. A bare definition has no cheaper way to go.
    pub fn may_define(&self, value: &Expr, is_bare: bool) -> bool {
        self.defined(value).size() <= if is_bare { MAX_DEFINED * 500 } else { MAX_DEFINED }
    }

    /// Lets a variable, or a tuple of them, stand for an expression.
    pub fn define(&mut self, binder: &Expr, value: Expr) {
        match binder.kind() {
            Kind::Pack(parts) => {
                parts.iter().enumerate().for_each(|(index, part)| self.define(part, value.part(index)))
            }
            _ => drop(self.definitions.insert(binder.clone(), self.defined(&value))),
        }
    }

    pub fn defined(&self, expr: &Expr) -> Expr {
        expr.rewrite(&|part| {
            if let Kind::Variable(_) = part.kind() { self.definitions.get(part).cloned() } else { None }
        })
    }

    /// Binds a variable, or a tuple of them, to a place in the last input's row.
    fn put(&mut self, binder: &Expr, place: Expr) {
        match binder.kind() {
            Kind::Pack(parts) => parts.iter().enumerate().for_each(|(index, part)| self.put(part, place.part(index))),
            _ => drop(self.places.insert(binder.clone(), (self.inputs.len() - 1, place))),
        }
    }

    /// Adds an input, and gives the variable for its row.
    pub fn join(&mut self, step: StepId, lowering: &mut Lowering) -> Expr {
        // A `member` guards a later generator, unless that is plain data and cannot fail.
        if !self.memberships.is_empty() && !lowering.pathway[step].form.is_base() {
            self.flush(lowering);
        }
        self.inputs.push(step);
        self.name(lowering.pathway.row(step), lowering)
    }

    pub fn filter(&mut self, condition: Expr, lowering: &mut Lowering) {
        if !self.memberships.is_empty() && self.defined(&condition).can_fail() {
            self.flush(lowering);
        }
        // With no row to test yet, the condition guards what follows from a row of its own.
        if self.inputs.is_empty() {
            self.flush(lowering);
        }
        self.conditions.push(condition);
    }

    /// The expression as a function of the joined row.
    fn close(&self, expr: &Expr, lowering: &Lowering) -> Expr {
        let row = lowering.pathway.joined_row(&self.inputs);
        let is_placed = |part: &Expr| part.root().is_some() || matches!(part.kind(), Kind::Call(Op::Numbered, ..));
        let place = |part: &Expr| if is_placed(part) { self.places.get(part) } else { None };
        self.defined(expr)
            .rewrite(&|part| place(part).map(|(input, place)| place.of(&row.unbundle(*input, self.inputs.len()))))
    }

    /// Makes steps of what has been collected: form 9, then form 10 or 11 for each `member`.
    pub fn flush(&mut self, lowering: &mut Lowering) -> StepId {
        if self.inputs.is_empty() {
            self.inputs.push(lowering.pathway.add(Form::Unit, self.span));
        }
        let conditions: Vec<_> =
            take(&mut self.conditions).iter().map(|condition| self.close(condition, lowering)).collect();
        let mut step = match self.inputs[..] {
            [only] if conditions.is_empty() => only,
            _ => lowering.pathway.add(Form::Join(self.inputs.clone(), conditions), self.span),
        };
        for (test, span) in take(&mut self.memberships) {
            let probe = self.close(&test.probe, lowering);
            step = lowering.pathway.add(Form::Member(step, Membership { probe, ..test }), span);
        }
        let (row, count) = (lowering.pathway.row(step), self.inputs.len());
        self.relocate(step, |input| row.unbundle(input, count));
        step
    }

    /// Goes on from `step` alone. `old_row` says where in its row each old input's row is.
    fn relocate(&mut self, step: StepId, old_row: impl Fn(usize) -> Expr) {
        for (input, place) in self.places.values_mut() {
            (*input, *place) = (0, place.of(&old_row(*input)));
        }
        self.inputs = vec![step];
    }

    /// Goes on from a step of pairs `(row, more)`, and gives the variable for `more`.
    pub fn extend(&mut self, step: StepId, lowering: &mut Lowering) -> Expr {
        let row = lowering.pathway.row(step);
        self.relocate(step, |_| row.part(0));
        self.name(row.part(1), lowering)
    }

    /// Adds a step on the rows so far, given those rows and `expr` as a function of one.
    pub fn step(&mut self, expr: &Expr, lowering: &mut Lowering, form: impl FnOnce(StepId, Expr) -> Form) -> StepId {
        let rows = self.flush(lowering);
        let function = self.close(expr, lowering);
        lowering.pathway.add(form(rows, function), self.span)
    }

    /// The step that has `head` for each row, in the order of the one input.
    pub fn finish_in_order(mut self, head: Expr, lowering: &mut Lowering) -> StepId {
        let rows = self.flush(lowering);
        let head = self.close(&self.key.clone().map_or(head.clone(), |key| Expr::pair(key, head)), lowering);
        lowering.pathway.map(rows, |_| head, self.span)
    }

    /// The step that has `head` for each row. A comprehension has no order, so it is a step even over one bag.
    pub fn finish(mut self, head: Expr, lowering: &mut Lowering) -> StepId {
        let rows = self.flush(lowering);
        let input = &lowering.pathway[rows];
        if input.ordered || (input.form.is_base() && self.close(&head, lowering).is_row()) {
            self.inputs = vec![lowering.pathway.add(Form::Join(vec![rows], Vec::new()), self.span)];
        }
        self.finish_in_order(head, lowering)
    }
}
