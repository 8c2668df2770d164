//! Tables and joins, as the generators and conditions of one comprehension.

use itertools::Itertools;
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::query::columns_of;
use super::scope::{Column, find, unknown_column};
use super::{Translator, is_same_name, mistake, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result, Span, nearest};
use crate::lower::{Clause, Meaning, Nested, QueryId};
use crate::siql::{Comparison, Expr, Op};
use crate::value::{Name, Type, Value};

const MAX_SERIES: i128 = 100_000;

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

    fn joined(&mut self, table: &'a ast::TableWithJoins) -> Result<Tables> {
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

    fn table(&mut self, table: &'a TableFactor) -> Result<Tables> {
        let span = self.start(table);
        let (rows, name, alias) = match table {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance,
            } => {
                let refused = [
                    (!with_hints.is_empty() || !index_directives.is_empty(), "a hint on a table"),
                    (version.is_some(), "a version of a table"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION"),
                    (json_path.is_some(), "a JSON path"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (inheritance.is_some(), "ONLY"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                ];
                self.refuse(&refused, span)?;
                let own = name.0.last().and_then(ast::ObjectNamePart::as_ident).map(|word| Name::from(&*word.value));
                (
                    if let Some(args) = args {
                        self.table_function(name, &args.args, span)
                    } else {
                        self.stored(name)
                    }?,
                    own,
                    alias,
                )
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality: false, alias } => {
                (self.table_function(name, args, span)?, None, alias)
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality: false,
            } if let [list] = &array_exprs[..] => {
                let list = self.expr(list)?;
                (self.listed(&list, "unnest", span)?, None, alias)
            }
            TableFactor::Derived { lateral: _, subquery, alias, sample: None } => (self.query(subquery)?, None, alias),
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joined(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let Tables { clauses, mut columns } = self.joined(table_with_joins)?;
                columns.retain(|column| !column.is_merged);
                let names = super::outputs::distinct_names(columns.iter().map(|column| column.name.clone()).collect());
                let row = super::record(names.into_iter().zip(columns.into_iter().map(|column| column.value)));
                (self.lowering.comprehension(clauses, row, span), None, alias)
            }
            other => {
                let name = match other {
                    TableFactor::Derived { .. } => "TABLESAMPLE",
                    TableFactor::Function { .. } | TableFactor::UNNEST { .. } => {
                        "WITH ORDINALITY, or UNNEST of several lists"
                    }
                    TableFactor::Pivot { .. } => "PIVOT",
                    TableFactor::Unpivot { .. } | TableFactor::UnpivotExpr { .. } => "UNPIVOT",
                    TableFactor::MatchRecognize { .. } => "MATCH_RECOGNIZE",
                    TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => "JSON_TABLE",
                    TableFactor::XmlTable { .. } => "XMLTABLE",
                    _ => "TABLE(...)",
                };
                return self.refuse(&[(true, name)], span).map(|()| Tables::default());
            }
        };
        let names = alias.as_ref().map_or(Ok(Vec::new()), |alias| self.alias_columns(alias))?;
        let rows = self.renamed(rows, &names, span)?;
        let (row, name) =
            (self.lowering.element(rows), alias.as_ref().map(|alias| alias.name.value.as_str().into()).or(name));
        Ok(Tables { columns: columns_of(&row, name.as_ref()), clauses: vec![Clause::Generator(row, rows)] })
    }

    fn stored(&mut self, name: &ast::ObjectName) -> Result<QueryId> {
        let (mention, span) = (self.document.mention(name), self.start(name));
        let is_bare = mention.is_bare() || self.site.is_some();
        if let Some((_, view)) = self.views.iter().rfind(|(view, _)| is_bare && is_same_name(view, &mention.name)) {
            return view.ok_or_else(|| {
                unsupported("`WITH RECURSIVE`", span)
                    .hint("a query cannot read itself; join a fixed number of levels instead")
            });
        }
        let name = &mention.name;
        match self.names.tables.get(&mention.span.start) {
            Some(meaning) if meaning.is_bag() => self.lowering.bag_in_order(meaning, span),
            Some(_) => Err(mistake(
                format!("`{name}` is not known to be a table"),
                mention.span,
                "SQL reads sources, views and an activity's inputs, but not a function's parameter",
            )),
            None => {
                let known = self.views.iter().map(|(view, _)| view).chain(&self.names.known).collect_vec();
                let hint = match nearest(name, &known) {
                    Some(near) if !is_same_name(near, name) => format!("did you mean `{near}`?"),
                    _ => format!("declare it first, as in `source {name} from \"{name}.csv\";`"),
                };
                Err(Diagnostic::new(Code::Name, format!("unknown table `{name}`"), mention.span, "not defined")
                    .hint(hint))
            }
        }
    }

    fn table_function(
        &mut self,
        name: &ast::ObjectName,
        arguments: &'a [ast::FunctionArg],
        span: Span,
    ) -> Result<QueryId> {
        let name = name.to_string().to_lowercase();
        let list = match &*name {
            "unnest" if let [list] = &self.arguments(arguments)?[..] => list.clone(),
            "range" | "generate_series" => series(&self.arguments(arguments)?, name == "range", span)?,
            _ => {
                return Err(
                    unsupported(format_args!("the table function `{name}`"), span).hint("declare a file with `source`")
                );
            }
        };
        self.listed(&list, &name, span)
    }

    /// A list's elements as the one column of a table.
    fn listed(&mut self, list: &Expr, column: &str, span: Span) -> Result<QueryId> {
        let elements = self.lowering.bag_in_order(&Meaning::Data(list.clone()), span)?;
        self.lowering.map(elements, span, |_, element| Ok(super::record([(column.into(), element)])))
    }
}

/// A `range` stops before its end.
fn series(arguments: &[Expr], is_range: bool, span: Span) -> Result<Expr> {
    let ints = arguments
        .iter()
        .map(|it| if let Some(Value::Int(int)) = it.as_constant() { Some(i128::from(*int)) } else { None });
    let (start, end, step) = match ints.collect::<Option<Vec<_>>>().as_deref() {
        Some(&[end]) => (0, end, 1),
        Some(&[start, end]) => (start, end, 1),
        Some(&[start, end, step]) if step != 0 => (start, end, step),
        _ => return Err(unsupported("a series of anything but literal ints", span)),
    };
    let distance = (end - start) * step.signum() - i128::from(is_range);
    let count = if distance < 0 { 0 } else { distance / step.abs() + 1 };
    if count > MAX_SERIES {
        return Err(unsupported(format_args!("a series of more than {MAX_SERIES} numbers"), span));
    }
    let numbers = (0..count).map(|index| Expr::int((start + index * step) as i64));
    Ok(Expr::plain(Op::Bag, numbers.collect(), Type::bag(Type::Int, false)))
}
