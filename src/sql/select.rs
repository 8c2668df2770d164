//! One `select`, clause by clause in the order in which they take effect.

use itertools::Itertools;
use sqlparser::ast::{self, Distinct, OrderByKind};

use super::outputs::{Output, Source, distinct_names};
use super::query::columns_of;
use super::scope::{Level, Phase};
use super::walk::{Node, walk};
use super::{Translator, library, mistake, named, record};
use crate::diagnostic::{Result, Span};
use crate::lower::{Clause, Nested, QueryId};
use crate::siql::{Expr, SortKey, Window, Windowing};
use crate::value::Type;

/// How many aggregates and windows a part of a query calls, outside its subqueries.
#[derive(Clone, Copy, Default)]
pub struct Calls {
    pub aggregates: usize,
    pub windows: usize,
    /// Whether one of the aggregates depends on the order of its rows.
    minds_order: bool,
}

impl Calls {
    pub fn and(mut self, tree: &impl ast::Visit) -> Self {
        let mut depth = 0;
        walk(tree, |node| match node {
            Node::Enter(_) => depth += 1,
            Node::Leave(_) => depth -= 1,
            Node::Call(function) if depth == 0 && function.over.is_some() => self.windows += 1,
            Node::Call(function) if depth == 0 => {
                let last = function.name.0.last().and_then(ast::ObjectNamePart::as_ident);
                let name = last.map(|word| word.value.to_lowercase()).unwrap_or_default();
                self.aggregates += usize::from(library::role(&name) == Some(library::Role::Aggregate));
                self.minds_order |= library::minds_order(&name);
            }
            _ => {}
        });
        self
    }
}

/// What becomes of each row that is left.
struct Results {
    row: Expr,
    order: Vec<SortKey>,
    /// What no two results may share.
    distinct_on: Option<Expr>,
}

impl<'a> Translator<'a> {
    pub(super) fn select(
        &mut self,
        select: &'a ast::Select,
        order: Option<&'a ast::OrderBy>,
        is_limited: bool,
    ) -> Result<QueryId> {
        let ast::Select {
            select_token: _,
            optimizer_hints: _,
            top_before_distinct: _,
            window_before_qualify: _,
            flavor: _,
            distinct,
            select_modifiers,
            top,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            value_table_mode,
        } = select;
        let span = self.start(select);
        let refused = [
            (select_modifiers.is_some(), "a modifier of SELECT"),
            (top.is_some(), "TOP"),
            (exclude.is_some(), "EXCLUDE after the columns"),
            (into.is_some(), "INTO"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (value_table_mode.is_some(), "AS STRUCT"),
        ];
        self.refuse(&refused, span)?;
        let calls = Calls::default().and(projection).and(having).and(qualify).and(distinct).and(named_window);
        let calls = order.map_or(calls, |order| calls.and(order));
        let mut from = self.from(from)?;
        // A condition loses the order of a sorted table, in which a limit is to count the rows that pass.
        let keeps_order =
            is_limited && order.is_none() && distinct.is_none() && (selection.is_some() || qualify.is_some());
        let position = if keeps_order || calls.minds_order { self.position(&mut from.clauses, span) } else { None };
        self.within(
            Level { columns: from.columns, named_windows: named_window, position, ..Level::default() },
            |this| {
                let aliased = |item: &'a ast::SelectItem| {
                    if let ast::SelectItem::ExprWithAlias { expr, alias } = item { Some((alias, expr)) } else { None }
                };
                this.level().aliases = projection.iter().filter_map(aliased).collect();
                let clauses = [from.clauses, this.conditions(selection.as_ref())?].concat();
                let clauses = this.shared(select, &clauses, span).map_or(clauses, |shared| vec![shared]);
                let outputs = this.outputs(projection, span)?;
                this.begin_grouping(
                    group_by,
                    calls.aggregates + usize::from(having.is_some() && calls.aggregates == 0),
                    &clauses,
                    &outputs,
                    span,
                )?;
                let having = this.during(Phase::Groups, |this| this.conditions(having.as_ref()))?;
                this.level().windows = (calls.windows > 0).then(Default::default);
                this.level().phase = Phase::Results;
                let (mut results, qualify) =
                    (this.results(&outputs, order, distinct.as_ref())?, this.conditions(qualify.as_ref())?);
                if let Level { position: Some(position), grouping: None, .. } = this.level() {
                    let position = position.clone();
                    results
                        .order
                        .push(SortKey { value: this.staged(this.levels.len() - 1, position), descending: false });
                }
                let clauses = [this.finish_grouping(span)?.unwrap_or(clauses), having].concat();
                let clauses =
                    [this.finish_windows(clauses, span)?, qualify, Vec::from_iter(this.level().unnested.take())]
                        .concat();
                this.arrange(clauses, results, span)
            },
        )
    }

    /// If the clauses draw from one sorted table, makes them bind each row's place in it too, and gives that.
    fn position(&mut self, clauses: &mut [Clause], span: Span) -> Option<Expr> {
        let [Clause::Generator(row, rows)] = clauses else { return None };
        if !self.lowering.queries[*rows].ordered {
            return None;
        }
        *rows = self.positions(*rows, span)?;
        let position = self.lowering.queries.variable(Type::Int);
        *row = Expr::pair(position.clone(), row.clone());
        Some(position)
    }

    /// The rows of a set operation, in order. A key may also be written as an output of its first `select` is.
    pub(super) fn ordered(
        &mut self,
        mut set: &'a ast::SetExpr,
        rows: QueryId,
        order: &'a ast::OrderBy,
        span: Span,
    ) -> Result<QueryId> {
        while let ast::SetExpr::SetOperation { left, .. } = set {
            set = left;
        }
        let spelled = |item: &ast::SelectItem| match item {
            ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. } => Some(expr.to_string()),
            _ => None,
        };
        let first = set.as_select().iter().flat_map(|select| select.projection.iter().map_while(spelled)).collect_vec();
        let row = self.lowering.element(rows);
        self.seeing(columns_of(&row, None), |this| {
            let outputs = this.star(None, None, span)?;
            let order =
                this.order(order, &outputs, |this, key| match first.iter().position(|it| *it == key.to_string()) {
                    Some(place) if !matches!(key, ast::Expr::Value(_) | ast::Expr::Identifier(_)) => {
                        Ok(row.part(place))
                    }
                    _ => this.output_or_expr(key, &outputs),
                })?;
            let results = Results { order, ..this.results(&outputs, None, None)? };
            this.arrange(vec![Clause::Generator(row.clone(), rows)], results, span)
        })
    }

    fn order(
        &mut self,
        ast::OrderBy { kind, interpolate }: &'a ast::OrderBy,
        outputs: &[Output<'a>],
        value_of: impl FnMut(&mut Self, &'a ast::Expr) -> Result<Expr>,
    ) -> Result<Vec<SortKey>> {
        self.refuse(&[(interpolate.is_some(), "INTERPOLATE")], outputs[0].span)?;
        match kind {
            OrderByKind::All(options) => {
                let keys = outputs
                    .iter()
                    .map(|output| self.output(output).and_then(|it| self.sort_key(it, options, output.span)));
                keys.flatten_ok().collect()
            }
            OrderByKind::Expressions(written) => self.sort_keys(written, value_of),
        }
    }

    pub(super) fn output(&mut self, output: &Output<'a>) -> Result<Expr> {
        match &output.source {
            Source::Written(written) => self.aliased(written),
            Source::Column(column) => self.read(self.levels.len() - 1, column, output.span),
        }
    }

    /// The output that a number stands for.
    pub(super) fn numbered<'o>(
        &self,
        written: &ast::Expr,
        outputs: &'o [Output<'a>],
    ) -> Result<Option<&'o Output<'a>>> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = written else {
            return Ok(None);
        };
        let output = digits.parse::<usize>().ok().and_then(|number| outputs.get(number.checked_sub(1)?));
        let hint = || format!("a number here counts the selected columns, from 1 to {}", outputs.len());
        output.map(Some).ok_or_else(|| mistake(format!("there is no column {digits}"), self.span(written), hint()))
    }

    /// In `order by` and `distinct on`, an output's name or number comes before a table's column.
    fn output_or_expr(&mut self, written: &'a ast::Expr, outputs: &[Output<'a>]) -> Result<Expr> {
        let by_name = if let ast::Expr::Identifier(word) = written {
            named(&word.value, outputs.iter().rev(), |it| &it.name)
        } else {
            None
        };
        match by_name.or(self.numbered(written, outputs)?) {
            Some(output) => self.output(output),
            None => self.expr(written),
        }
    }

    fn results(
        &mut self,
        outputs: &[Output<'a>],
        order: Option<&'a ast::OrderBy>,
        distinct: Option<&'a Distinct>,
    ) -> Result<Results> {
        let values: Vec<_> = outputs.iter().map(|output| self.output(output)).try_collect()?;
        let keys = order.map_or(Ok(Vec::new()), |order| {
            self.order(order, outputs, |this, key| this.output_or_expr(key, outputs))
        })?;
        let row =
            record(distinct_names(outputs.iter().map(|output| output.name.clone()).collect()).into_iter().zip(values));
        let distinct_on = match distinct {
            None | Some(Distinct::All) => None,
            Some(Distinct::Distinct) => Some(row.clone()),
            Some(Distinct::On(written)) => {
                Some(Expr::bundle(written.iter().map(|it| self.output_or_expr(it, outputs)).try_collect()?))
            }
        };
        Ok(Results { row, order: keys, distinct_on })
    }

    pub(super) fn sort_keys(
        &mut self,
        written: &'a [ast::OrderByExpr],
        mut value_of: impl FnMut(&mut Self, &'a ast::Expr) -> Result<Expr>,
    ) -> Result<Vec<SortKey>> {
        let keys = written.iter().map(|ast::OrderByExpr { expr, options, with_fill }| {
            self.refuse(&[(with_fill.is_some(), "WITH FILL")], self.span(expr))?;
            let value = value_of(self, expr)?;
            self.sort_key(value, options, self.span(expr))
        });
        keys.flatten_ok().collect()
    }

    /// The last key is the value itself.
    fn sort_key(&self, value: Expr, options: &ast::OrderByOptions, span: Span) -> Result<Vec<SortKey>> {
        self.refuse(&[(matches!(options.sort, Some(ast::OrderBySort::Using(_))), "USING in ORDER BY")], span)?;
        let nulls = (options.nulls_first == Some(true)).then(|| SortKey { value: value.is_null(), descending: true });
        Ok(nulls
            .into_iter()
            .chain([SortKey { value, descending: options.sort == Some(ast::OrderBySort::Desc) }])
            .collect())
    }

    /// The same value, read from the `result` where it is made of the `row`'s parts.
    fn of_result(&self, value: &Expr, row: &Expr, result: &Expr) -> Option<Expr> {
        if let Some(place) = row.children().iter().position(|part| self.alike(part, value)) {
            return Some(result.part(place));
        }
        let children = value.children().iter().map(|child| self.of_result(child, row, result));
        value.root().is_none().then(|| Some(value.with_children(children.collect::<Option<_>>()?)))?
    }

    fn arrange(
        &mut self,
        clauses: Vec<Clause>,
        Results { row, order, distinct_on }: Results,
        span: Span,
    ) -> Result<QueryId> {
        let result = Expr::row(row.ty().clone());
        let read = order.iter().map(|key| key.value.clone()).chain(distinct_on.clone()).collect_vec();
        let of_result: Option<Vec<_>> = read.iter().map(|value| self.of_result(value, &row, &result)).collect();
        let is_beside = of_result.is_none();
        let (head, mut read) = match of_result {
            Some(read) => (whole(&row), read),
            // What the results lack is computed beside them.
            None => {
                let beside = Expr::tuple([row.clone()].into_iter().chain(read.iter().cloned()));
                let parts = (1..=read.len()).map(|part| Expr::row(beside.ty().clone()).part(part)).collect();
                (beside, parts)
            }
        };
        let mut rows = if order.is_empty() {
            self.project(clauses, head, span)
        } else {
            self.lowering.comprehension(clauses, head, span)
        };
        let partition = read.split_off(order.len()).pop();
        let order = order.iter().zip(read).map(|(key, value)| SortKey { value, ..*key }).collect_vec();
        if distinct_on == Some(row) && !is_beside {
            rows = self.over(rows, Nested::Distinct, span);
        } else if let Some(partition) = partition {
            rows = self.lowering.add_window(
                rows,
                Window { partition, order: order.clone(), function: Windowing::Latest },
                span,
            );
        }
        if !order.is_empty() {
            rows = self.over(rows, |rows| Nested::Sort(rows, order), span);
        }
        self.lowering.map(rows, span, |_, row| Ok(if is_beside { row.part(0) } else { row }))
    }
}

/// A table's row itself, where the record only lists its fields.
fn whole(record: &Expr) -> Expr {
    let row = record.variable().filter(|row| row.ty() == record.ty());
    row.filter(|row| record.children().iter().enumerate().all(|(place, part)| *part == row.part(place)))
        .unwrap_or(record)
        .clone()
}
