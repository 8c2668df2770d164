//! Calls of aggregates and window functions, with all that may modify them.

use std::rc::Rc;

use itertools::Itertools;
use sqlparser::ast::{FunctionArg, FunctionArgExpr};

use super::call::Call;
use super::library::{Role, minds_order};
use super::scope::{Column, Level, Phase};
use super::window::Over;
use super::{Translator, mistake, record, unsupported};
use crate::diagnostic::{Result, Span};
use crate::lower::{Clause, Nested};
use crate::siql::{Expr, SortKey, Window, Windowing};
use crate::value::Name;

/// What a call of an aggregate or window function says besides its arguments.
pub struct Modifiers {
    pub level: usize,
    pub filter: Option<Expr>,
    /// The arguments, if each counts once.
    pub distinct: Option<Expr>,
    order: Vec<SortKey>,
    pub over: Option<Over>,
    pub ignores_nulls: bool,
}

impl<'a> Translator<'a> {
    pub(super) fn aggregate(&mut self, call: Call<'a>, role: Role, span: Span) -> Result<Expr> {
        let name = call.name.as_str();
        if let Some(modifiers) = self.level().modifiers.clone() {
            let arguments = self.arguments(call.arguments)?;
            return self.summarise(name, arguments, &modifiers, span);
        }
        let (level, over) = (self.levels.len() - 1, call.over.map(|over| self.window(over, span)).transpose()?);
        let picks = matches!(name, "lag" | "lead" | "first_value" | "last_value")
            || (over.is_some() && matches!(name, "first" | "last"));
        let refused = [
            (
                (role == Role::Window || picks)
                    && (call.is_distinct || call.filter.is_some() || !call.order.is_empty()),
                "DISTINCT, FILTER or ORDER BY in this call",
            ),
            (call.ignores_nulls && !picks, "IGNORE NULLS in this call"),
            (over.is_some() && name.starts_with("grouping"), "GROUPING with OVER"),
        ];
        self.refuse(&refused, span)?;
        if over.is_none() && role == Role::Window {
            return Err(mistake(
                format!("`{name}` needs a window"),
                span,
                format!("write `{name}(...) over (order by ...)`"),
            ));
        }
        if over.is_none()
            && !matches!(self.level(), Level { grouping: Some(_), phase: Phase::Groups | Phase::Results, .. })
        {
            return Err(mistake(
                "an aggregate cannot stand here",
                span,
                "it belongs in the outputs, `having` or `order by`, and not in another aggregate",
            ));
        }
        let value_of = |this: &mut Self, written| {
            if over.is_some() { this.carried(written) } else { this.during(Phase::Rows, |this| this.expr(written)) }
        };
        let reads =
            |this: &Self| (this.levels[..level].iter().map(|it| it.reads).sum::<usize>(), this.levels[level].reads);
        let (before, is_star) =
            (reads(self), matches!(call.arguments, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]));
        let written =
            if is_star && name == "count" && !call.is_distinct { Vec::new() } else { self.written(call.arguments)? };
        let mut arguments: Vec<_> = written.into_iter().map(|argument| value_of(self, argument)).try_collect()?;
        if over.is_none() && reads(self).0 > before.0 && reads(self).1 == before.1 {
            return Err(unsupported("an aggregate of an outer query's columns alone", span)
                .hint("compute it in a subquery of that query's `from`"));
        }
        let (filter, mut order) =
            (call.filter.map(|filter| value_of(self, filter)).transpose()?, self.sort_keys(call.order, value_of)?);
        let mut name = name;
        if name.starts_with("percentile") || (name == "mode" && arguments.is_empty()) {
            self.refuse(&[(call.order.len() != 1, "WITHIN GROUP with anything but one key")], span)?;
            name = match name {
                _ if !order[order.len() - 1].descending => name,
                "percentile_cont" => "_percentile_cont_desc",
                "percentile_disc" => "_percentile_disc_desc",
                _ => return Err(unsupported("`mode` with a descending key", span)),
            };
            arguments.insert(0, order.remove(order.len() - 1).value);
            order.clear();
        }
        if name.starts_with("grouping") {
            return self.grouping_bits(level, &arguments, span);
        }
        // Without an order, that of the frame or of a sorted table is the one that users expect.
        if order.is_empty() && minds_order(name) && !picks {
            let position = match &over {
                Some(over) => Some(self.number(Windowing::Number, over)),
                None => self.level().position.clone().filter(|_| !call.is_distinct),
            };
            order.extend(position.map(|value| SortKey { value, descending: false }));
        }
        let filter = filter.map(|filter| self.library("_bool", vec![filter], span)).transpose()?;
        let arguments = arguments.into_iter().map(|argument| self.reused(argument, span)).collect_vec();
        let distinct = call.is_distinct.then(|| Expr::bundle(arguments.clone()));
        let name = if name == "any_value" && !order.is_empty() { "_first_present" } else { name };
        self.summarise(
            name,
            arguments,
            &Rc::new(Modifiers { level, filter, distinct, order, over, ignores_nulls: call.ignores_nulls }),
            span,
        )
    }

    fn summarise(&mut self, name: &str, arguments: Vec<Expr>, modifiers: &Rc<Modifiers>, span: Span) -> Result<Expr> {
        match self.navigate(name, &arguments, modifiers, span)? {
            Some(value) => Ok(value),
            None => self.expand(name, arguments, Some(modifiers.clone()), span),
        }
    }

    /// Defines the table `grouped`, with the parameters `x` and `y` in each row of the group or frame, in the call's order.
    pub(super) fn name_rows(&mut self, parameters: &[Column], modifiers: &Modifiers, span: Span) -> Result<()> {
        let (own, others): (Vec<_>, Vec<_>) = parameters.iter().cloned().partition(|it| matches!(&*it.name, "x" | "y"));
        let (own, Modifiers { filter, distinct, order, .. }) =
            (record(own.into_iter().map(|it| (it.name, it.value))), modifiers);
        if others.iter().any(|parameter| self.lowering.varies(&parameter.value)) {
            return Err(mistake(
                "only the first argument of this aggregate may differ between rows",
                span,
                "give it a constant",
            ));
        }
        let read = [own, filter.clone().unwrap_or(Expr::bool(true))]
            .into_iter()
            .chain(order.iter().map(|key| key.value.clone()));
        let all = self.values_of(Expr::tuple(read), None, modifiers, span)?;
        let row = self.lowering.element(all);
        let keys = order
            .iter()
            .zip(2..)
            .map(|(key, part)| SortKey { value: Expr::row(row.ty().clone()).part(part), ..*key })
            .collect_vec();
        let mut rows = self.lowering.comprehension(
            vec![Clause::Generator(row.clone(), all), Clause::Condition(row.part(1))],
            row.clone(),
            span,
        );
        if distinct.is_some() && !keys.is_empty() {
            let partition = Expr::row(row.ty().clone()).part(0);
            rows = self.lowering.add_window(
                rows,
                Window { partition, order: keys.clone(), function: Windowing::Latest },
                span,
            );
        } else if distinct.is_some() {
            rows = self.over(rows, Nested::Distinct, span);
        }
        if !keys.is_empty() {
            rows = self.over(rows, |rows| Nested::Sort(rows, keys), span);
        }
        let rows = self.lowering.map(rows, span, |_, row| Ok(row.part(0)))?;
        self.views.push((Name::from("grouped"), Some(rows)));
        Ok(())
    }
}
