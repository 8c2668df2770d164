//! What may stand in `from`: a source or view, a subquery, a list or a series.

use itertools::Itertools;
use sqlparser::ast::{self, TableFactor};

use super::from::Tables;
use super::query::columns_of;
use super::{Translator, mistake, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::{Clause, Meaning, QueryId};
use crate::siql::{Expr, Op};
use crate::spelling::{did_you_mean, is_same_name, nearest};
use crate::value::{Name, Type, Value};

const MAX_SERIES: i128 = 100_000;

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

impl<'a> Translator<'a> {
    pub(super) fn table(&mut self, table: &'a TableFactor) -> Result<Tables> {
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
        let mut columns = columns_of(&row, name.as_ref());
        let is_function = matches!(
            table,
            TableFactor::Table { args: Some(_), .. } | TableFactor::Function { .. } | TableFactor::UNNEST { .. }
        );
        if let Some(name) = name.filter(|_| is_function && alias.is_some() && names.is_empty()) {
            columns[0].function = Some(std::mem::replace(&mut columns[0].name, name));
        }
        Ok(Tables { columns, clauses: vec![Clause::Generator(row, rows)] })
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
                    Some(near) if !is_same_name(near, name) => did_you_mean(near),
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
