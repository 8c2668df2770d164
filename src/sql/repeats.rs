//! A join that is written twice, as to compare each group with the total, is computed once.

use std::collections::HashMap;

use itertools::Itertools;
use sqlparser::ast;

use super::Translator;
use super::walk::{Node, walk};
use crate::diagnostic::Span;
use crate::lower::{Clause, QueryId};
use crate::siql::Expr;

#[derive(Default)]
pub struct Repeats {
    counts: HashMap<String, usize>,
    /// By its text and the views in scope there: a join's rows, and each column as a function of one.
    made: HashMap<(String, Views), (QueryId, Vec<Expr>)>,
}

type Views = Vec<Option<QueryId>>;

fn join_of(select: &ast::Select) -> Option<String> {
    let is_join = select.from.len() > 1 || select.from.iter().any(|table| !table.joins.is_empty());
    is_join.then(|| format!("{} WHERE {}", select.from.iter().format(", "), select.selection.iter().format("")))
}

impl Repeats {
    pub fn find_in(&mut self, query: &ast::Query) {
        walk(query, |node| {
            if let Node::Select(select) = node
                && let Some(join) = join_of(select)
            {
                *self.counts.entry(join).or_default() += 1;
            }
        });
    }
}

impl Translator<'_> {
    /// If the clauses of `from` and `where` repeat, the generator of their shared rows, which the level's columns then read.
    pub(super) fn shared(&mut self, select: &ast::Select, clauses: &[Clause], span: Span) -> Option<Clause> {
        let join = join_of(select).filter(|join| self.repeats.counts.get(join).is_some_and(|count| *count > 1))?;
        let mut values = self.level().columns.iter().map(|column| column.value.clone()).collect_vec();
        let (row, rows) = self.seal(clauses.to_vec(), values.iter_mut().collect(), span);
        // The same text means something else where it reads an outer row, or an output's alias.
        if self.is_correlated(rows) || !self.level().known.is_empty() {
            return None;
        }
        let values = values.iter().map(|value| value.replacing(&row, &Expr::row(row.ty().clone()))).collect();
        let key = (join, self.views.iter().map(|(_, view)| *view).collect());
        let (rows, values) = self.repeats.made.entry(key).or_insert((rows, values)).clone();
        let row = self.lowering.element(rows);
        self.level().columns.iter_mut().zip(values).for_each(|(column, value)| column.value = value.of(&row));
        Some(Clause::Generator(row, rows))
    }
}
