//! A few rows from anywhere among many.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;

use super::{Asked, Exploration, Problem, Purpose};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::engine::Rows;
use crate::io::{BATCH_ROWS, Place};
use crate::session::Session;
use crate::session::answer::Question;
use crate::siql::{Aggregate, Comparison, Expr, Form, Matching, Membership, Op, Pathway, SortKey, StepId};
use crate::value::{Type, Value};

/// How many elements the bags of one column may have on a page.
const MOST_HELD: i64 = 500_000;

/// The rows that are wanted. A start past the end gives the last page.
pub struct Window {
    pub start: usize,
    pub size: usize,
    pub order: Option<Order>,
}

#[derive(Clone)]
pub struct Order {
    /// The part to take at each level of a row.
    pub path: Vec<usize>,
    pub descending: bool,
}

pub struct Page {
    pub ty: Type,
    /// Of all the rows, and how many of them come before these.
    pub count: usize,
    pub start: usize,
    pub rows: Vec<Value>,
    /// Each of these is empty for a view, and has an entry for each row of a source or constant bag.
    pub places: Vec<Place>,
    pub positions: Vec<i64>,
    /// The paths of each row that flow into a traced cell.
    pub marks: Vec<Vec<Vec<usize>>>,
}

impl Page {
    /// Of a view.
    pub fn of(ty: Type, count: usize, start: usize, rows: Vec<Value>) -> Self {
        Self { ty, count, start, rows, places: Vec::new(), positions: Vec::new(), marks: Vec::new() }
    }
}

impl Window {
    fn among(&self, count: usize) -> Range<usize> {
        let start = if self.start < count { self.start } else { count.saturating_sub(1) / self.size * self.size };
        start..count.min(start + self.size)
    }
}

impl Order {
    fn key(&self, row: Expr) -> SortKey {
        SortKey { value: self.path.iter().fold(row, |whole, index| whole.part(*index)), descending: self.descending }
    }
}

/// The same order, by keys that are single values or bags.
fn leaves(key: SortKey) -> Vec<SortKey> {
    let SortKey { value, descending } = &key;
    if !value.ty().is_compound() {
        return vec![key];
    }
    let parts =
        (0..value.ty().parts().len()).map(|index| SortKey { value: value.part(index), descending: *descending });
    parts.flat_map(leaves).chain([SortKey { value: value.is_null(), descending: false }]).collect()
}

/// The keys that give the very opposite of a leaf's order, so with nulls first.
fn opposite(SortKey { value, descending }: &SortKey) -> [SortKey; 2] {
    [SortKey { value: value.is_null(), descending: true }, SortKey { value: value.clone(), descending: !descending }]
}

/// The keys that come before the whole row in the order in which a step prints, if its row tells them.
fn own_keys(pathway: &Pathway, mut step: StepId) -> Option<Vec<SortKey>> {
    loop {
        step = match &pathway[step].form {
            Form::Sort(_, keys) => return Some(keys.clone()),
            Form::Map(input, function) if function.is_row() => *input,
            _ => return (!pathway[step].ordered).then(Vec::new),
        }
    }
}

/// The parts of a value that are bags.
fn bags(value: Expr) -> Vec<Expr> {
    match value.ty() {
        Type::Bag { .. } => vec![value],
        ty => (0..ty.parts().len()).flat_map(|index| bags(value.part(index))).collect(),
    }
}

impl Exploration {
    /// The statement is a query, or a trace that picks rows of a source. Those come in the source's order.
    pub fn list(&mut self, view: usize, statement: &str, window: &Window) -> Result<Page, Problem> {
        let whole = self.views[view].step;
        self.ask(statement, Purpose::Listing, |session, Asked { question, span, kept, .. }| match question {
            Question::Bag(rows) => {
                // The view is kept for the next filter.
                session.keep(whole, kept, *span)?;
                session.page(*rows, window, kept, *span)
            }
            Question::Trace(traced) => session.page_at(whole, traced.reached.pools[&whole].step(), window, kept, *span),
            _ => Err(Diagnostic::internal("this lists no rows", *span)),
        })
    }
}

impl Session {
    /// A page of a step's rows, in the order in which they print unless the window has another. The steps that serve
    /// the next page too are `kept`.
    pub(super) fn page(&mut self, rows: StepId, window: &Window, kept: &mut Vec<StepId>, span: Span) -> Result<Page> {
        let count = self.keep(rows, kept, span)?;
        let (range, pathway) = (window.among(count), &self.lowering.pathway);
        let (start, row) = (range.start, pathway.row(rows));
        let keys = window.order.as_ref().map(|order| vec![order.key(row.clone())]).or_else(|| own_keys(pathway, rows));
        // The rows before a page are fetched too, so there may be none if they hold bags.
        let near = if bags(row.clone()).is_empty() { BATCH_ROWS } else { window.size };
        let whole = SortKey { value: row.clone(), descending: false };
        let values = match keys.map(|keys| keys.into_iter().chain([whole]).flat_map(leaves).collect_vec()) {
            None if range.end <= near => self.first(rows, range.end, span)?.split_off(start),
            None => self.between(rows, range, kept, span)?,
            Some(keys) if range.end <= near => {
                let sorted = self.lowering.pathway.share(Form::Sort(rows, keys), span);
                self.first(sorted, range.end, span)?.split_off(start)
            }
            Some(keys) if count - start <= near => {
                let backwards = Form::Sort(rows, keys.iter().flat_map(opposite).collect());
                let backwards = self.lowering.pathway.share(backwards, span);
                self.first(backwards, count - start, span)?.into_iter().rev().take(range.len()).collect()
            }
            Some(keys) => self.far(rows, keys, range, kept, span)?,
        };
        Ok(Page::of(row.ty().clone(), count, start, values))
    }

    /// Computes a step, and gives the number of its rows.
    pub(super) fn keep(&mut self, step: StepId, kept: &mut Vec<StepId>, span: Span) -> Result<usize> {
        kept.push(step);
        self.engine.compute(&self.lowering.pathway, &[step], span).map(|()| self.engine.count(step))
    }

    /// Rows far from both ends. Sorting whole rows would copy them all, so ever more of the leading keys are sorted by
    /// themselves, and only the rows that tie with the wanted ones stay.
    fn far(
        &mut self,
        mut rows: StepId,
        keys: Vec<SortKey>,
        mut range: Range<usize>,
        kept: &mut Vec<StepId>,
        span: Span,
    ) -> Result<Vec<Value>> {
        let mut width = 1;
        while width < keys.len() && self.keep(rows, kept, span)? > BATCH_ROWS {
            let (leading, pathway) = (&keys[..width], &mut self.lowering.pathway);
            let probe = Expr::tuple(leading.iter().map(|key| key.value.clone()));
            let narrow = pathway.share(Form::Map(rows, probe.clone()), span);
            let order = leading
                .iter()
                .enumerate()
                .map(|(index, key)| SortKey { value: pathway.row(narrow).part(index), ..*key });
            let sorted = pathway.share(Form::Sort(narrow, order.collect()), span);
            let (numbered, wanted) = self.numbered(sorted, &range, kept, span)?;

            let pathway = &mut self.lowering.pathway;
            let (set, pair) = (pathway.map(wanted, |pair| pair.part(1), span), pathway.row(numbered));
            let among = |probe| Membership { set, probe, matching: Matching::Same, negated: false };
            let tied = pathway.add(Form::Member(numbered, among(pair.part(1))), span);
            let numbers = pathway.map(tied, |pair| pair.part(0), span);
            rows = pathway.add(Form::Member(rows, among(probe)), span);
            self.engine.compute(pathway, &[numbers], span)?;
            let before =
                self.engine.positions(numbers, Some(1), span)?.1.first().map_or(0, |number| *number as usize - 1);
            (range, width) = (range.start - before..range.end - before, 2 * width);
        }
        let sorted = self.lowering.pathway.share(Form::Sort(rows, keys), span);
        self.between(sorted, range, kept, span)
    }

    /// The steps of all pairs `(number, row)` in a step's order, and of those in a range.
    fn numbered(
        &mut self,
        sorted: StepId,
        range: &Range<usize>,
        kept: &mut Vec<StepId>,
        span: Span,
    ) -> Result<(StepId, StepId)> {
        let numbered = self.lowering.pathway.share(Form::Positions(sorted), span);
        self.keep(numbered, kept, span)?;
        let number = self.lowering.pathway.row(numbered).part(0);
        let is =
            |comparison, bound: usize| Expr::test(Op::Compare(comparison), [number.clone(), Expr::int(bound as i64)]);
        let bounds = vec![is(Comparison::Greater, range.start), is(Comparison::Less, range.end + 1)];
        Ok((numbered, self.lowering.pathway.add(Form::Join(vec![numbered], bounds), span)))
    }

    fn between(
        &mut self,
        sorted: StepId,
        range: Range<usize>,
        kept: &mut Vec<StepId>,
        span: Span,
    ) -> Result<Vec<Value>> {
        let (_, wanted) = self.numbered(sorted, &range, kept, span)?;
        Ok(self.showable(wanted, span)?.without_positions(range.len()).1.iter().collect())
    }

    fn first(&mut self, sorted: StepId, count: usize, span: Span) -> Result<Vec<Value>> {
        let count = self.ints(&[count as i64], span);
        let taken = self.lowering.pathway.add(Form::Take { input: sorted, count, keyed: false }, span);
        Ok(self.showable(taken, span)?.iter().collect())
    }

    /// All the rows of a step, unless the bags in them are too large to turn into values.
    fn showable(&mut self, rows: StepId, span: Span) -> Result<Rows> {
        self.engine.compute(&self.lowering.pathway, &[rows], span)?;
        for bag in bags(self.lowering.pathway.row(rows)) {
            let elements = self.lowering.pathway.add(Form::Unnest(rows, bag), span);
            let count = self.count_of(elements, span);
            if matches!(self.single(count, span)?, Value::Int(count) if count > MOST_HELD) {
                let title =
                    format!("the bags in these rows hold more than {MOST_HELD} elements, which is too many to show");
                return Err(Diagnostic::new(Code::Limit, title, span, "on this page")
                    .hint("filter the rows, or look at a view that counts the bags"));
            }
        }
        self.rows(rows, None, span)
    }

    /// A bag of one with the number of a step's rows, which reads none of their columns.
    pub(super) fn count_of(&mut self, rows: StepId, span: Span) -> StepId {
        let marks = self.lowering.pathway.map(rows, |_| Expr::bool(true), span);
        self.lowering.pathway.add(Form::Aggregate(Aggregate::Count, marks), span)
    }

    /// A page of a source's or constant bag's rows at some positions. Only the column to sort by is read for them all.
    pub(super) fn page_at(
        &mut self,
        base: StepId,
        positions: StepId,
        window: &Window,
        kept: &mut Vec<StepId>,
        span: Span,
    ) -> Result<Page> {
        self.keep(positions, kept, span)?;
        let (count, _) = self.engine.positions(positions, Some(0), span)?;
        let Range { start, end } = window.among(count);
        let shown = match &window.order {
            None => self.engine.positions(positions, Some(end), span)?.1.split_off(start),
            Some(order) => {
                let pathway = &mut self.lowering.pathway;
                let all = pathway.share(Form::Positions(base), span);
                let pair = pathway.row(all);
                let among =
                    Membership { set: positions, probe: pair.part(0), matching: Matching::Same, negated: false };
                let pairs = pathway.share(Form::Member(all, among), span);
                let keyed =
                    pathway.share(Form::Map(pairs, Expr::pair(order.key(pair.part(1)).value, pair.part(0))), span);
                let order = Some(Order { path: vec![0], ..*order });
                let page = self.page(keyed, &Window { order, ..*window }, kept, span)?;
                let position = |pair: &Value| match pair {
                    Value::Tuple(parts) if let Value::Int(position) = parts[1] => Some(position),
                    _ => None,
                };
                page.rows.iter().filter_map(position).collect()
            }
        };
        let set = self.ints(&shown, span);
        let pool = self.pool_at(base, set, count, span)?;
        let found = pool.values.iter().zip(pool.places.unwrap_or_default());
        let mut found: HashMap<_, _> = shown.iter().sorted().zip(found).collect();
        let (rows, places) = shown.iter().filter_map(|position| found.remove(position)).unzip();
        Ok(Page { ty: pool.values.ty().clone(), count, start, rows, places, positions: shown, marks: Vec::new() })
    }
}
