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
use crate::siql::{Aggregate, Comparison, Expr, Form, Op, SortKey, StepId};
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

/// The keys that give the very opposite of a key's order, so with nulls first.
fn opposite(SortKey { value, descending }: &SortKey) -> Vec<SortKey> {
    let nulls = SortKey { value: value.is_null(), descending: true };
    let parts =
        (0..value.ty().parts().len()).map(|index| SortKey { value: value.part(index), descending: *descending });
    let rest = match value.ty().is_compound() {
        true => parts.flat_map(|part| opposite(&part)).collect(),
        false => vec![SortKey { value: value.clone(), descending: !descending }],
    };
    [vec![nulls], rest].concat()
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
                kept.push(whole);
                session.engine.compute(&session.lowering.pathway, &[whole], *span)?;
                session.page(*rows, window, kept, *span)
            }
            Question::Trace(traced) => session.page_at(whole, traced.reached.pools[&whole].step(), window, kept, *span),
            _ => Err(Diagnostic::internal("this lists no rows", *span)),
        })
    }
}

impl Session {
    /// A page of a step's rows, in the order in which they print unless the window has another. The steps that serve
    /// the next page too are `kept`. Near either end, only the rows up to there are sorted.
    pub(super) fn page(&mut self, rows: StepId, window: &Window, kept: &mut Vec<StepId>, span: Span) -> Result<Page> {
        kept.push(rows);
        self.engine.compute(&self.lowering.pathway, &[rows], span)?;
        let (count, pathway) = (self.engine.count(rows), &mut self.lowering.pathway);
        let (Range { start, end }, row) = (window.among(count), pathway.row(rows));
        let has_own_order = window.order.is_none() && pathway[rows].ordered;
        let whole = SortKey { value: row.clone(), descending: false };
        let keys = window.order.iter().map(|order| order.key(row.clone())).chain([whole]).collect_vec();
        let sorted = if has_own_order { rows } else { pathway.share(Form::Sort(rows, keys.clone()), span) };
        // The rows before a page are fetched too, so there may be none if they hold bags.
        let near = if bags(row.clone()).is_empty() { BATCH_ROWS } else { window.size };
        let values = if end <= near {
            self.first(sorted, end, span)?.split_off(start)
        } else if count - start <= near && !has_own_order {
            let backwards = pathway.share(Form::Sort(rows, keys.iter().flat_map(opposite).collect()), span);
            self.first(backwards, count - start, span)?.into_iter().rev().take(end - start).collect()
        } else {
            let numbered = pathway.share(Form::Positions(sorted), span);
            let is = |comparison, bound: usize| {
                Expr::test(Op::Compare(comparison), [pathway.row(numbered).part(0), Expr::int(bound as i64)])
            };
            let bounds = vec![is(Comparison::Greater, start), is(Comparison::Less, end + 1)];
            let wanted = pathway.add(Form::Join(vec![numbered], bounds), span);
            kept.push(numbered);
            self.engine.compute(&self.lowering.pathway, &[numbered], span)?;
            self.showable(wanted, span)?.without_positions(count).1.iter().collect()
        };
        Ok(Page::of(row.ty().clone(), count, start, values))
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
        kept.push(positions);
        self.engine.compute(&self.lowering.pathway, &[positions], span)?;
        let (count, _) = self.engine.positions(positions, Some(0), span)?;
        let Range { start, end } = window.among(count);
        let shown = match &window.order {
            None => self.engine.positions(positions, Some(end), span)?.1.split_off(start),
            Some(order) => {
                let pathway = &mut self.lowering.pathway;
                let pairs = pathway.at_positions(base, positions, span);
                let keyed = pathway.map(pairs, |pair| Expr::pair(order.key(pair.part(1)).value, pair.part(0)), span);
                let order = Some(Order { path: vec![0], ..*order });
                let page = self.page(keyed, &Window { order, ..*window }, &mut Vec::new(), span)?;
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
