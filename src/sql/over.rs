//! What follows `over`: the partition, the order and the frame.

use itertools::Itertools;
use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowType};

use super::scope::{Level, Phase};
use super::window::{Over, Place};
use super::{Translator, mistake};
use crate::diagnostic::{Result, Span};
use crate::siql::{Expr, Op};
use crate::spelling::is_same_name;
use crate::value::Value;

/// A window as written, with the parts that it takes from a named one.
#[derive(Default)]
struct Written<'a> {
    partition: &'a [ast::Expr],
    order: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

impl<'a> Written<'a> {
    fn with(self, base: &'a ast::WindowSpec) -> Self {
        Self {
            partition: if self.partition.is_empty() { &base.partition_by } else { self.partition },
            order: if self.order.is_empty() { &base.order_by } else { self.order },
            frame: self.frame.or(base.window_frame.as_ref()),
        }
    }
}

/// A bound's distance, and whether it lies before the row.
fn offset(bound: &WindowFrameBound) -> Option<(&ast::Expr, bool)> {
    match bound {
        WindowFrameBound::Preceding(distance) => Some((distance.as_deref()?, true)),
        WindowFrameBound::Following(distance) => Some((distance.as_deref()?, false)),
        WindowFrameBound::CurrentRow => None,
    }
}

impl<'a> Translator<'a> {
    fn spelled_out(
        &self,
        window: &'a WindowType,
        mut defined: &'a [ast::NamedWindowDefinition],
        span: Span,
    ) -> Result<Written<'a>> {
        let (mut written, mut next) = match window {
            WindowType::NamedWindow(name) => (Written::default(), Some(name)),
            WindowType::WindowSpec(own) => (Written::default().with(own), own.window_name.as_ref()),
        };
        while let Some(name) = next {
            let place = defined.iter().rposition(|it| is_same_name(&it.0.value, &name.value));
            let place = place.ok_or_else(|| {
                mistake(format!("unknown window `{}`", name.value), span, "define it in a `window` clause")
            })?;
            (written, next) = match &defined[place].1 {
                NamedWindowExpr::NamedWindow(name) => (written, Some(name)),
                NamedWindowExpr::WindowSpec(base) => (written.with(base), base.window_name.as_ref()),
            };
            defined = &defined[..place];
        }
        Ok(written)
    }

    pub(super) fn window(&mut self, window: &'a WindowType, span: Span) -> Result<Over> {
        let Level { phase: Phase::Results, windows: Some(_), named_windows, .. } = *self.level() else {
            return Err(mistake(
                "a window function cannot stand here",
                span,
                "it belongs in the outputs, `qualify` or `order by`; or use a subquery",
            ));
        };
        let Written { partition, order, frame } = self.spelled_out(window, named_windows, span)?;
        let partition = Expr::bundle(partition.iter().map(|key| self.carried(key)).try_collect()?);
        let keys = self.sort_keys(order, Self::carried)?;
        let (units, bounds) = frame.map_or(
            (WindowFrameUnits::Range, [&WindowFrameBound::Preceding(None), &WindowFrameBound::CurrentRow]),
            |frame| {
                (frame.units, [&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow)])
            },
        );
        if let [WindowFrameBound::Following(None), _] | [_, WindowFrameBound::Preceding(None)] = bounds {
            return Err(mistake(
                "this frame runs backwards",
                span,
                "it may start at `unbounded preceding`, and end at `unbounded following`",
            ));
        }
        let mut over =
            Over { level: self.levels.len() - 1, partition, order: keys, place: Place::Peers, reach: [None, None] };
        let by_value = units == WindowFrameUnits::Range && bounds.iter().any(|bound| offset(bound).is_some());
        if by_value {
            let [key] = order else {
                return Err(mistake("a `range` with an offset needs one `order by` key", span, "or use `rows`"));
            };
            over.place = Place::Value(self.on_axis(key, &WindowFrameBound::CurrentRow, span)?);
        } else if units == WindowFrameUnits::Rows {
            over.place = Place::Row;
        } else if order.is_empty() && units == WindowFrameUnits::Range {
            return Ok(over);
        }
        for (reach, bound) in over.reach.iter_mut().zip(bounds) {
            *reach = match (bound, offset(bound)) {
                (WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None), _) => None,
                _ if by_value => Some(self.on_axis(&order[0], bound, span)?),
                (_, None) => Some(Expr::int(0)),
                (_, Some((written, is_before))) => {
                    let distance =
                        self.carried(written).and_then(|distance| self.library("_count", vec![distance], span))?;
                    if let Some(Value::Int(..0) | Value::Null) = distance.as_constant() {
                        return Err(mistake(
                            "a frame's offset cannot be negative or null",
                            span,
                            "choose `preceding` or `following`",
                        ));
                    }
                    Some(if is_before { Op::Subtract.call(vec![Expr::int(0), distance], span)? } else { distance })
                }
            };
        }
        Ok(over)
    }

    /// A bound of a `range` frame, as a number that ascends with the order, and on which the nulls lie far out.
    fn on_axis(&mut self, key: &'a ast::OrderByExpr, bound: &'a WindowFrameBound, span: Span) -> Result<Expr> {
        let is_descending = key.options.sort == Some(ast::OrderBySort::Desc);
        let number = self.during(Phase::Groups, |this| {
            let mut value = this.expr(&key.expr)?;
            if let Some((offset, is_before)) = offset(bound) {
                value = this.moved(value, offset, is_before != is_descending, span)?;
            }
            let signs = [!is_descending, key.options.nulls_first != Some(true)]
                .map(|is_up| Expr::int(if is_up { 1 } else { -1 }));
            this.library("_axis", [&[value], &signs[..]].concat(), span)
        })?;
        Ok(self.carry(self.levels.len() - 1, number))
    }
}
