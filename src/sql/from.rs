//! Joins, as the generators and conditions of one comprehension.

use itertools::Itertools;
use sqlparser::ast::{self, JoinConstraint, JoinOperator};

use super::scope::{Column, find, unknown_column};
use super::{Translator, unsupported};
use crate::diagnostic::{Result, Span};
use crate::lower::{Clause, Nested};
use crate::siql::{Comparison, Expr, Op};
use crate::spelling::is_same_name;
use crate::value::Name;

/// The places on each side of a column that `using` merges.
type Shared = (usize, usize);

#[derive(Clone, Default)]
pub struct Tables {
    pub clauses: Vec<Clause>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Copy, PartialEq)]
enum Join {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a partner, or that have none.
    Having(bool),
}

impl Tables {
    fn and(mut self, more: Self) -> Self {
        self.clauses.extend(more.clauses);
        self.columns.extend(more.columns);
        self
    }
}

impl<'a> Translator<'a> {
    /// Each table sees those before it, with or without `lateral`.
    pub(super) fn from(&mut self, tables: &'a [ast::TableWithJoins]) -> Result<Tables> {
        tables.iter().try_fold(Tables::default(), |earlier, table| {
            let more = self.seeing(earlier.columns.clone(), |this| this.joined(table))?;
            Ok(earlier.and(more))
        })
    }

    pub(super) fn joined(&mut self, table: &'a ast::TableWithJoins) -> Result<Tables> {
        table.joins.iter().try_fold(
            self.table(&table.relation)?,
            |left, ast::Join { relation, global, join_operator }| {
                use JoinOperator as Written;
                let span = self.start(relation);
                let (join, constraint) = match join_operator {
                    _ if *global => return Err(unsupported("`GLOBAL JOIN`", span)),
                    Written::Join(on) | Written::Inner(on) | Written::CrossJoin(on) | Written::StraightJoin(on) => {
                        (Join::Inner, on)
                    }
                    Written::Left(on) | Written::LeftOuter(on) => (Join::Left, on),
                    Written::Right(on) | Written::RightOuter(on) => (Join::Right, on),
                    Written::FullOuter(on) => (Join::Full, on),
                    Written::Semi(on) | Written::LeftSemi(on) => (Join::Having(true), on),
                    Written::Anti(on) | Written::LeftAnti(on) => (Join::Having(false), on),
                    Written::CrossApply => (Join::Inner, &JoinConstraint::None),
                    Written::OuterApply => (Join::Left, &JoinConstraint::None),
                    Written::RightSemi(_) | Written::RightAnti(_) => {
                        return Err(unsupported("a `RIGHT SEMI` or `RIGHT ANTI` join", span).hint("swap its sides"));
                    }
                    Written::AsOf { .. } => return Err(unsupported("`ASOF JOIN`", span)),
                    Written::ArrayJoin | Written::LeftArrayJoin | Written::InnerArrayJoin => {
                        return Err(unsupported("`ARRAY JOIN`", span));
                    }
                };
                // Rows without a partner come from the right side alone, which therefore cannot read the left.
                let seen = if matches!(join, Join::Right | Join::Full) { Vec::new() } else { left.columns.clone() };
                let right = self.seeing(seen, |this| this.deeper(span, |this| this.table(relation)))?;
                self.join(join, left, right, constraint, span)
            },
        )
    }

    fn join(
        &mut self,
        join: Join,
        mut left: Tables,
        mut right: Tables,
        constraint: &'a JoinConstraint,
        span: Span,
    ) -> Result<Tables> {
        // A side that may be padded with nulls is one generator, with this variable.
        let mut rows = [None, None];
        for (side, row, is_padded) in itertools::izip!([&mut left, &mut right], &mut rows, [Join::Right, Join::Left]) {
            if join == is_padded || join == Join::Full {
                let values = side.columns.iter_mut().map(|column| &mut column.value).collect();
                let (variable, bag) = self.seal(side.clauses.clone(), values, span);
                (side.clauses, *row) = (vec![Clause::Generator(variable.clone(), bag)], Some(variable));
            }
        }
        let (on, shared) = self.constraint(&left, &right, constraint, span)?;
        let partners = |this: &mut Self, side: &Tables, head: Expr| {
            this.lowering.comprehension([side.clauses.clone(), on.clone()].concat(), head, span)
        };
        // The generator for a side's partners, or one null, and its columns there.
        let padded = |this: &mut Self, side: &Tables, row: &Expr| {
            let partners = partners(this, side, row.clone());
            let (bag, partner) = (this.over(partners, Nested::Optional, span), this.variable(row));
            let columns =
                side.columns.iter().map(|it| Column { value: it.value.replacing(row, &partner), ..it.clone() });
            Tables { columns: columns.collect(), clauses: vec![Clause::Generator(partner, bag)] }
        };
        let width = left.columns.len();
        let mut both = match (join, &rows) {
            (Join::Having(wanted), _) => {
                let partners = partners(self, &right, Expr::bool(true));
                left.clauses.push(Clause::Condition(self.has_rows(partners, wanted, span)?));
                return Ok(left);
            }
            (_, [None, None]) => left.and(right).and(Tables { clauses: on.clone(), columns: Vec::new() }),
            (_, [None, Some(row)]) => left.and(padded(self, &right, row)),
            (_, [Some(row), None]) => {
                let left = padded(self, &left, row);
                Tables {
                    clauses: [right.clauses, left.clauses].concat(),
                    columns: [left.columns, right.columns].concat(),
                }
            }
            (_, [Some(_), Some(row)]) => {
                let (matched, partners) =
                    (left.clone().and(padded(self, &right, row)), partners(self, &left, Expr::bool(true)));
                let values = Expr::tuple(matched.columns.iter().map(|column| column.value.clone()));
                let nulls = left.columns.iter().map(|column| Expr::null(column.value.ty().clone()));
                let alone = Expr::tuple(nulls.chain(right.columns.iter().map(|column| column.value.clone())));
                right.clauses.push(Clause::Condition(self.has_rows(partners, false, span)?));
                let sides = [(matched.clauses, values), (right.clauses, alone)]
                    .map(|(clauses, head)| self.lowering.comprehension(clauses, head, span));
                let all = self.lowering.union(&sides, span)?;
                let row = self.lowering.element(all);
                let columns =
                    matched.columns.into_iter().enumerate().map(|(place, it)| Column { value: row.part(place), ..it });
                Tables { columns: columns.collect(), clauses: vec![Clause::Generator(row, all)] }
            }
        };
        shared
            .iter()
            .for_each(|(a, b)| [*a, width + b].into_iter().for_each(|place| both.columns[place].is_merged = true));
        let merged = shared
            .iter()
            .sorted()
            .rev()
            .map(|(a, b)| (*a, both.columns[*a].clone(), both.columns[width + b].value.clone()));
        for (place, left, right) in merged.collect_vec() {
            let value = match join {
                Join::Right => right,
                Join::Full => self.op(Op::Coalesce, [left.value, right], span)?,
                _ => left.value,
            };
            both.columns.insert(place, Column::new(None, left.name, value));
        }
        Ok(both)
    }

    /// The conditions of a join, and the columns that it merges.
    fn constraint(
        &mut self,
        left: &Tables,
        right: &Tables,
        constraint: &'a JoinConstraint,
        span: Span,
    ) -> Result<(Vec<Clause>, Vec<Shared>)> {
        let names: Vec<(Name, Span)> = match constraint {
            JoinConstraint::None => Vec::new(),
            JoinConstraint::On(on) => {
                return Ok((
                    self.seeing([&left.columns[..], &right.columns].concat(), |this| this.conditions(Some(on)))?,
                    Vec::new(),
                ));
            }
            JoinConstraint::Using(names) => {
                names.iter().map(|name| self.document.mention(name)).map(|it| (it.name, it.span)).collect()
            }
            JoinConstraint::UsingAlias(_, alias) => {
                return Err(unsupported("an alias after `USING`", self.start(alias)));
            }
            JoinConstraint::Natural => {
                let is_common = |it: &&Column| {
                    !it.is_merged && right.columns.iter().any(|other| is_same_name(&other.name, &it.name))
                };
                left.columns.iter().filter(is_common).map(|column| (column.name.clone(), span)).collect()
            }
        };
        let (mut on, mut shared) = (Vec::new(), Vec::new());
        for (name, span) in names.into_iter().unique_by(|(name, _)| name.to_lowercase()) {
            let place = |side: &Tables| {
                find(&side.columns, None, &name, span)?
                    .ok_or_else(|| unknown_column(&name, side.columns.iter().map(|it| &*it.name), span))
            };
            let (a, b) = (place(left)?, place(right)?);
            on.push(Clause::Condition(self.compare(
                Comparison::Equal,
                left.columns[a].value.clone(),
                right.columns[b].value.clone(),
                span,
            )?));
            shared.push((a, b));
        }
        Ok((on, shared))
    }
}
