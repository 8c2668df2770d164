//! What surrounds a `select`: `with`, set operations, `values`, `limit` and `offset`.

use itertools::Itertools;
use sqlparser::ast::{self, Ident, LimitClause, SetExpr, SetOperator, SetQuantifier};

use super::outputs::distinct_names;
use super::parse::Query;
use super::scope::Column;
use super::{Translator, mistake, record, unsupported};
use crate::diagnostic::{Result, Span};
use crate::lower::{Clause, Meaning, Nested, QueryId};
use crate::siql::{Comparison, Expr, Matching, Op, SortKey, Window, Windowing};
use crate::spelling::is_same_name;
use crate::value::{Name, Type, Value};

impl<'a> Translator<'a> {
    pub(super) fn statement(&mut self, statement: &Query<'a>) -> Result<QueryId> {
        for view in &statement.views {
            let rows = self.statement(view)?;
            self.views.extend(view.name.map(|name| (name.value.as_str().into(), Some(rows))));
        }
        self.repeats.find_in(statement.tree);
        let rows = self.query(statement.tree)?;
        self.renamed(rows, &statement.columns, statement.span)
    }

    pub(super) fn query(&mut self, query: &'a ast::Query) -> Result<QueryId> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let (span, outer) = (self.start(query), self.views.len());
        let refused = [
            (!locks.is_empty(), "FOR UPDATE"),
            (for_clause.is_some(), "FOR XML"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "|>"),
        ];
        self.refuse(&refused, span)?;
        let rows = self.deeper(span, |this| {
            with.iter().try_for_each(|with| this.with(with))?;
            let rows = match (&**body, order_by) {
                (SetExpr::Select(select), _) => {
                    this.select(select, order_by.as_ref(), limit_clause.is_some() || fetch.is_some())?
                }
                (_, None) => this.set(body)?,
                (_, Some(order)) => this.set(body).and_then(|rows| this.ordered(body, rows, order, span))?,
            };
            this.seeing(Vec::new(), |this| this.limited(rows, limit_clause.as_ref(), fetch.as_ref(), span))
        });
        self.views.truncate(outer);
        rows
    }

    fn with(&mut self, with: &'a ast::With) -> Result<()> {
        for ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } in &with.cte_tables {
            let (name, span) = (Name::from(&*alias.name.value), self.start(alias));
            self.refuse(&[(from.is_some(), "FROM after a WITH query")], span)?;
            self.views.extend(with.recursive.then(|| (name.clone(), None)));
            let rows = self.query(query)?;
            let rows = self.alias_columns(alias).and_then(|columns| self.renamed(rows, &columns, span))?;
            self.views.push((name, Some(rows)));
        }
        Ok(())
    }

    pub(super) fn alias_columns(&self, alias: &'a ast::TableAlias) -> Result<Vec<&'a Ident>> {
        let ast::TableAlias { explicit, name, columns, at } = alias;
        let refused = [
            (at.is_some(), "AT"),
            (columns.iter().any(|column| column.data_type.is_some()), "a type in an alias"),
            (!explicit && name.quote_style.is_none() && is_same_name(&name.value, "positional"), "POSITIONAL JOIN"),
        ];
        self.refuse(&refused, self.start(alias))?;
        Ok(columns.iter().map(|column| &column.name).collect())
    }

    /// The rows with these names for their first columns.
    pub(super) fn renamed(&mut self, rows: QueryId, names: &[&Ident], span: Span) -> Result<QueryId> {
        if names.is_empty() {
            return Ok(rows);
        }
        self.lowering.map(rows, span, |_, row| {
            let mut columns = columns_of(&row, None);
            if names.len() > columns.len() {
                let title = format!("{} names are given to {} columns", names.len(), columns.len());
                return Err(mistake(title, span, "give each column at most one"));
            }
            columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name.value.as_str().into());
            let names = distinct_names(columns.iter().map(|column| column.name.clone()).collect());
            Ok(record(names.into_iter().zip(columns.into_iter().map(|column| column.value))))
        })
    }

    fn set(&mut self, mut set: &'a SetExpr) -> Result<QueryId> {
        let mut chain = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = set {
            chain.push((*op, *set_quantifier, &**right));
            set = left;
        }
        let span = self.start(set);
        let mut rows = match set {
            SetExpr::Select(select) => self.select(select, None, false)?,
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => self.seeing(Vec::new(), |this| this.values(values, span))?,
            SetExpr::Table(_) => return Err(unsupported("`TABLE`", span).hint("write `select * from` it")),
            _ => return Err(unsupported("changing a table", span)),
        };
        chain.reverse();
        for run in chain.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1) && a.0 == SetOperator::Union) {
            let (operator, quantifier, span) = (run[0].0, run[0].1, self.start(run[0].2));
            let mut sides = vec![(rows, span)];
            for (.., side) in run {
                sides.push((self.deeper(span, |this| this.set(side))?, self.start(*side)));
            }
            let by_name =
                matches!(quantifier, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName);
            let sides = self.aligned(&sides, by_name)?;
            let keeps_copies = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
            rows = self.combine(operator, keeps_copies, &sides, span)?;
        }
        Ok(rows)
    }

    fn combine(&mut self, operator: SetOperator, keeps_copies: bool, sides: &[QueryId], span: Span) -> Result<QueryId> {
        let once = |this: &mut Self, rows| if keeps_copies { rows } else { this.over(rows, Nested::Distinct, span) };
        match operator {
            SetOperator::Union => self.lowering.union(sides, span).map(|rows| once(self, rows)),
            SetOperator::Except | SetOperator::Minus => {
                let left = once(self, sides[0]);
                self.lowering.monus(&[left, sides[1]], span)
            }
            SetOperator::Intersect => {
                // Once each copy has a number, the common rows are the common copies.
                let [left, right] =
                    [sides[0], sides[1]].map(|rows| if keeps_copies { self.copies(rows, span) } else { rows });
                let row = self.lowering.element(left);
                let is_common =
                    self.lowering.member(&Meaning::Bag(right), &Meaning::Data(row.clone()), Matching::Same, span)?;
                let head = if keeps_copies { row.part(1) } else { row.clone() };
                let common = self.lowering.comprehension(
                    vec![Clause::Generator(row, left), Clause::Condition(is_common)],
                    head,
                    span,
                );
                Ok(once(self, common))
            }
        }
    }

    /// Pairs `(n, row)`, in which `n` counts the copies of the row.
    pub(super) fn copies(&mut self, rows: QueryId, span: Span) -> QueryId {
        let window =
            Window { partition: Expr::row(self.row_type(rows)), order: Vec::new(), function: Windowing::Number };
        self.lowering.add_window(rows, window, span)
    }

    /// The sides of a set operation, with the same columns of the same types.
    fn aligned(&mut self, sides: &[(QueryId, Span)], by_name: bool) -> Result<Vec<QueryId>> {
        let rows = sides.iter().map(|(side, _)| self.lowering.element(*side)).collect_vec();
        let names = rows.iter().take(if by_name { usize::MAX } else { 1 }).flat_map(|row| row.ty().fields());
        let names = names.map(|(name, _)| name.clone()).unique_by(|name| name.to_lowercase()).collect_vec();
        let mut table = Vec::new();
        for (row, (_, span)) in rows.iter().zip(sides) {
            let fields = row.ty().fields();
            let place = |(index, name): (usize, &Name)| {
                if by_name { fields.iter().position(|it| is_same_name(&it.0, name)) } else { Some(index) }
            };
            if !by_name && fields.len() != names.len() {
                let title = format!("this side has {} columns, and the first has {}", fields.len(), names.len());
                return Err(mistake(title, *span, "each side of a set operation needs as many"));
            }
            table.push(
                names
                    .iter()
                    .enumerate()
                    .map(place)
                    .map(|place| place.map_or(Expr::null(Type::Null), |it| row.part(it)))
                    .collect(),
            );
        }
        let table = self.in_columns(table, sides[0].1)?;
        let aligned = rows.into_iter().zip(table).zip(sides).map(|((row, values), (side, span))| {
            let head = record(names.iter().cloned().zip(values));
            if head.ty() == row.ty() && !by_name {
                *side
            } else {
                self.lowering.comprehension(vec![Clause::Generator(row, *side)], head, *span)
            }
        });
        Ok(aligned.collect())
    }

    fn values(&mut self, values: &'a ast::Values, span: Span) -> Result<QueryId> {
        let table: Vec<_> = values.rows.iter().map(|row| self.exprs(&row.content)).try_collect()?;
        if !table.iter().map(Vec::len).all_equal() {
            return Err(mistake("the rows of `values` differ in length", span, "give each row as many values"));
        }
        let names = (0..table[0].len()).map(|column| Name::from(format!("col{column}"))).collect_vec();
        let rows = self.in_columns(table, span)?.into_iter().map(|row| record(names.iter().cloned().zip(row)));
        self.lowering.literal(rows.collect(), span)
    }

    fn limited(
        &mut self,
        mut rows: QueryId,
        clause: Option<&'a LimitClause>,
        fetch: Option<&'a ast::Fetch>,
        span: Span,
    ) -> Result<QueryId> {
        let (limit, offset) = match clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                self.refuse(&[(!limit_by.is_empty(), "LIMIT BY")], span)?;
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
        };
        let mut count = limit.map(|limit| self.row_count(limit, i64::MAX / 2)).transpose()?;
        if let Some(ast::Fetch { with_ties, percent, quantity }) = fetch {
            self.refuse(
                &[(*with_ties, "FETCH WITH TIES"), (*percent, "PERCENT"), (count.is_some(), "FETCH after LIMIT")],
                span,
            )?;
            count = Some(quantity.as_ref().map_or(Ok(Expr::int(1)), |quantity| self.row_count(quantity, 1))?);
        }
        let skipped = offset.map(|offset| self.row_count(offset, 0)).transpose()?;
        if let Some(count) = count {
            let count =
                skipped.iter().try_fold(count, |count, skipped| self.op(Op::Add, [count, skipped.clone()], span))?;
            rows =
                self.lowering.take(&Meaning::Data(count), rows, false, limit.map_or(span, |limit| self.span(limit)))?;
        }
        let Some((skipped, span)) = skipped.zip(offset.map(|offset| self.span(offset))) else { return Ok(rows) };
        let numbered = self.positions(rows, span).unwrap_or_else(|| {
            self.lowering.add_window(
                rows,
                Window { partition: Expr::tuple([]), order: Vec::new(), function: Windowing::Number },
                span,
            )
        });
        let pair = self.lowering.element(numbered);
        let is_kept = self.op(Op::Compare(Comparison::Greater), [pair.part(0), skipped], span)?;
        let key = SortKey { value: Expr::row(pair.ty().clone()).part(0), descending: false };
        let kept = self.lowering.comprehension(
            vec![Clause::Generator(pair.clone(), numbered), Clause::Condition(is_kept)],
            pair,
            span,
        );
        let sorted = self.over(kept, |kept| Nested::Sort(kept, vec![key]), span);
        self.lowering.map(sorted, span, |_, pair| Ok(pair.part(1)))
    }

    /// Pairs `(n, row)` in the rows' order, unless they depend on an outer row.
    pub(super) fn positions(&mut self, rows: QueryId, span: Span) -> Option<QueryId> {
        let ty = Type::pair(Type::Int, self.row_type(rows));
        (!self.is_correlated(rows)).then(|| self.lowering.queries.add(Nested::Positions(rows), ty, span))
    }

    fn row_count(&mut self, written: &'a ast::Expr, of_null: i64) -> Result<Expr> {
        let (count, span) = (self.expr(written)?, self.span(written));
        match count.as_constant() {
            Some(Value::Int(0..)) => Ok(count),
            Some(Value::Int(_)) => {
                Err(mistake("a count of rows cannot be negative", span, "leave the clause out to get all rows"))
            }
            _ => {
                let count = self.library("_count", vec![count], span)?;
                self.op(Op::Coalesce, [count, Expr::int(of_null)], span)
            }
        }
    }
}

/// A record's fields, a tuple's parts as `col0` and so on, or any other value as `value`.
pub fn columns_of(row: &Expr, table: Option<&Name>) -> Vec<Column> {
    let column = |name: Name, value| Column::new(table.cloned(), name, value);
    match row.ty() {
        Type::Record(fields) => {
            fields.iter().enumerate().map(|(place, (name, _))| column(name.clone(), row.part(place))).collect()
        }
        Type::Tuple(parts) => {
            (0..parts.len()).map(|place| column(format!("col{place}").into(), row.part(place))).collect()
        }
        _ => vec![column("value".into(), row.clone())],
    }
}
