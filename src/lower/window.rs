//! Ordered work within partitions.

use super::Lowering;
use super::bags::aggregator;
use super::meaning::{Meaning, misuse};
use super::query::{Nested, QueryId};
use crate::diagnostic::{Result, Span};
use crate::siql::{Aggregate, Aggregator, Expr, Frame, SortKey, Window, Windowing, common_type, widen};
use crate::value::{Type, Value};

/// A window function as users call it. `Total` takes one more function, for the value to add.
#[derive(Clone, Copy)]
pub(super) enum Call {
    Number,
    Rank { dense: bool },
    Neighbour { earlier: bool },
    Total,
    Latest,
}

impl Lowering {
    /// `functions` give a row's partition, its order and perhaps its value.
    pub(super) fn window(&mut self, call: Call, functions: &[Meaning], bag: QueryId, span: Span) -> Result<QueryId> {
        let element = self.element(bag);
        let results = self.applied(functions, &element, span)?;
        let (partition, mut order) = (self.data(&results[0], span)?, Vec::new());
        self.sort_keys(&results[1], matches!(call, Call::Latest), &mut order, span)?;
        let function = match call {
            Call::Number | Call::Total => Windowing::Number,
            Call::Rank { dense } => Windowing::Rank { dense },
            Call::Neighbour { earlier } => Windowing::Neighbour { earlier },
            Call::Latest => Windowing::Latest,
        };
        let rows = self.window_over(element, bag, &Window { partition, order, function }, span)?;
        let Some(added) = functions.get(2) else { return Ok(rows) };

        // The total runs over numbered rows, so that a trace can tell which came before.
        let numbered = self.element(rows);
        let results = self.applied(&[functions[0].clone(), added.clone()], &numbered.part(1), span)?;
        let (partition, value) = (self.data(&results[0], span)?, self.data(&results[1], span)?);
        let frame = Frame { aggregate: Aggregate::Sum, value, low: None, high: Some(numbered.part(0)) };
        let window = framing(partition, numbered.part(0), frame, span)?;
        let totals = self.window_over(numbered, rows, &window, span)?;
        self.map(totals, span, |_, row| Ok(Expr::pair(row.part(0), row.part(1).part(1))))
    }

    /// `functions` give a row's partition, its place, the bounds of its frame and its value.
    pub(super) fn framed(
        &mut self,
        summary: &Meaning,
        functions: &[Meaning],
        bag: QueryId,
        span: Span,
    ) -> Result<QueryId> {
        let element = self.element(bag);
        let results = self.applied(functions, &element, span)?;
        let results = results.iter().map(|result| self.data(result, span)).collect::<Result<Vec<_>>>()?;
        let bound = |index| Some(results[2].part(index)).filter(|bound| bound.as_constant() != Some(&Value::Null));
        let builtin = if let Some(Aggregator::One(aggregate)) = aggregator(summary) { Some(aggregate) } else { None };
        let aggregate = builtin.unwrap_or(Aggregate::Collect { ordered: false });
        let frame = Frame { aggregate, value: results[3].clone(), low: bound(0), high: bound(1) };
        let rows =
            self.window_over(element, bag, &framing(results[0].clone(), results[1].clone(), frame, span)?, span)?;
        if builtin.is_some() {
            return Ok(rows);
        }
        self.map(rows, span, |this, row| {
            let result = this.apply(summary, Meaning::Data(row.part(0)), span)?;
            Ok(Expr::pair(this.data(&result, span)?, row.part(1)))
        })
    }

    fn applied(&mut self, functions: &[Meaning], row: &Expr, span: Span) -> Result<Vec<Meaning>> {
        functions.iter().map(|function| self.apply(function, Meaning::Data(row.clone()), span)).collect()
    }

    /// The window's expressions are over `element`, which stands for a row of the bag.
    fn window_over(&mut self, element: Expr, bag: QueryId, window: &Window, span: Span) -> Result<QueryId> {
        let read = window.exprs();
        if read.iter().all(|expr| self.function_of(&element, expr).is_some()) {
            let row = Expr::row(element.ty().clone());
            return Ok(self.add_window(bag, window.map(|expr| expr.replacing(&element, &row)), span));
        }
        // They read more than the row, so they are computed beside it first.
        let beside = Expr::tuple([&element].into_iter().chain(read).cloned());
        let (row, mut parts, (binder, bag)) = (Expr::row(beside.ty().clone()), 1.., self.binder(element, bag));
        let bag = self.queries.add(Nested::Map(bag, binder, beside), row.ty().clone(), span);
        let rows = self.add_window(bag, window.map(|_| row.part(parts.next().expect("endless"))), span);
        self.map(rows, span, |_, row| {
            Ok(match window.function {
                Windowing::Latest => row.part(0),
                Windowing::Neighbour { .. } => Expr::pair(row.part(0).part(0), row.part(1).part(0)),
                _ => Expr::pair(row.part(0), row.part(1).part(0)),
            })
        })
    }

    pub fn add_window(&mut self, bag: QueryId, window: Window, span: Span) -> QueryId {
        let ty = window.function.result(&self.queries[bag].ty);
        self.queries.add(Nested::Window(bag, window), ty, span)
    }
}

/// The window for a frame, with its place and bounds of one type and its value as the aggregate reads it.
pub fn framing(partition: Expr, place: Expr, frame: Frame, span: Span) -> Result<Window> {
    let Frame { aggregate, value, low, high } = frame;
    let ty = common_type(place.ty(), &[low.as_slice(), high.as_slice()].concat(), span)?;
    if ty.is_compound() || matches!(ty, Type::Bag { .. }) {
        return Err(misuse(
            "a row's place in a frame is a single value",
            span,
            "number the rows with `rowNumber` first",
        ));
    }
    let [low, high] = [low, high].map(|bound| bound.map(|bound| bound.cast(&ty, span)));
    let value = value.cast(&widen(&aggregate.least_operand(), value.ty(), span)?, span);
    let order = vec![SortKey { value: place.cast(&ty, span), descending: false }];
    Ok(Window { partition, order, function: Windowing::Framed(Frame { aggregate, value, low, high }) })
}
