//! Ordered work within partitions.

use super::Lowering;
use super::meaning::Meaning;
use super::query::{Nested, QueryId};
use crate::diagnostic::{Result, Span};
use crate::siql::{Expr, SortKey, Window, Windowing, widen};
use crate::value::Type;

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
        let results: Vec<_> = functions
            .iter()
            .map(|function| self.apply(function, Meaning::Data(element.clone()), span))
            .collect::<Result<_>>()?;
        let mut order = Vec::new();
        self.sort_keys(&results[1], matches!(call, Call::Latest), &mut order, span)?;
        let (partition, added) =
            (self.data(&results[0], span)?, results.get(2).map(|value| self.data(value, span)).transpose()?);
        let mut read: Vec<_> = order.iter().map(|key| key.value.clone()).chain([partition]).chain(added).collect();
        let of_row = read.iter().map(|value| self.function_of(&element, value)).collect::<Option<_>>();
        let is_beside = of_row.is_none();
        let bag = match of_row {
            Some(functions) => {
                read = functions;
                bag
            }
            // They read more than the row, so they are computed beside it first.
            None => {
                let beside = Expr::tuple([element.clone()].into_iter().chain(read.iter().cloned()));
                read = (1..=read.len()).map(|part| Expr::row(beside.ty().clone()).part(part)).collect();
                let (ty, (binder, bag)) = (beside.ty().clone(), self.binder(element, bag));
                self.queries.add(Nested::Map(bag, binder, beside), ty, span)
            }
        };
        let mut read = read.into_iter();
        let order = order.iter().zip(&mut read).map(|(key, value)| SortKey { value, ..*key }).collect();
        let rows =
            self.window_of_rows(call, bag, read.next().expect("it follows the order"), order, read.next(), span)?;
        self.map(rows, span, |_, row| {
            Ok(match call {
                _ if !is_beside => row,
                Call::Latest => row.part(0),
                Call::Neighbour { .. } => Expr::pair(row.part(0).part(0), row.part(1).part(0)),
                _ => Expr::pair(row.part(0), row.part(1).part(0)),
            })
        })
    }

    /// The expressions are functions of the row alone.
    fn window_of_rows(
        &mut self,
        call: Call,
        bag: QueryId,
        partition: Expr,
        order: Vec<SortKey>,
        added: Option<Expr>,
        span: Span,
    ) -> Result<QueryId> {
        let function = match call {
            Call::Number | Call::Total => Windowing::Number,
            Call::Rank { dense } => Windowing::Rank { dense },
            Call::Neighbour { earlier } => Windowing::Neighbour { earlier },
            Call::Latest => Windowing::Latest,
        };
        let rows = self.add_window(bag, Window { partition: partition.clone(), order, function }, span);
        let Some(added) = added else { return Ok(rows) };

        // The total runs over numbered rows, so that a trace can tell which came before.
        let numbered = Expr::row(self.queries[rows].ty.clone());
        let added = added.cast(&widen(&Type::Int, added.ty(), span)?, span).of(&numbered.part(1));
        let order = vec![SortKey { value: numbered.part(0), descending: false }];
        let totals = self.add_window(
            rows,
            Window { partition: partition.of(&numbered.part(1)), order, function: Windowing::Total(added) },
            span,
        );
        self.map(totals, span, |_, row| Ok(Expr::pair(row.part(0), row.part(1).part(1))))
    }

    pub(super) fn add_window(&mut self, bag: QueryId, window: Window, span: Span) -> QueryId {
        let ty = window.function.result(&self.queries[bag].ty);
        self.queries.add(Nested::Window(bag, window), ty, span)
    }
}
