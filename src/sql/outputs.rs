//! The list after `select`, with its stars written out and a usable name for each column.

use std::collections::HashSet;

use itertools::Itertools;
use sqlparser::ast::{self, Expr, Ident, SelectItem, SelectItemQualifiedWildcardKind};

use super::scope::{Column, unknown_column};
use super::{Translator, mistake, unsupported};
use crate::diagnostic::{Result, Span};
use crate::spelling::is_same_name;
use crate::value::Name;

#[derive(Clone)]
pub struct Output<'a> {
    pub name: Name,
    pub source: Source<'a>,
    pub span: Span,
}

#[derive(Clone)]
pub enum Source<'a> {
    Written(&'a Expr),
    Column(Column),
}

impl<'a> Translator<'a> {
    pub(super) fn outputs(&mut self, items: &'a [SelectItem], span: Span) -> Result<Vec<Output<'a>>> {
        let mut outputs = if items.is_empty() { self.star(None, None, span)? } else { Vec::new() };
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    let name = self.natural_name(expr).unwrap_or_else(|| format!("col{}", outputs.len()));
                    outputs.push(Output { name: name.into(), source: Source::Written(expr), span: self.span(expr) });
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    outputs.push(Output {
                        name: alias.value.as_str().into(),
                        source: Source::Written(expr),
                        span: self.span(expr),
                    });
                }
                SelectItem::Wildcard(options) => outputs.extend(self.star(None, Some(options), span)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    let (table, span) = (table.0.last().and_then(ast::ObjectNamePart::as_ident), self.start(table));
                    outputs.extend(self.star(table, Some(options), span)?);
                }
                _ => return Err(unsupported("this kind of output", self.start(item))),
            }
        }
        if outputs.is_empty() {
            return Err(mistake("this selects no column", span, "`*` needs a table after `from`"));
        }
        Ok(outputs)
    }

    pub(super) fn star(
        &mut self,
        table: Option<&Ident>,
        options: Option<&'a ast::WildcardAdditionalOptions>,
        span: Span,
    ) -> Result<Vec<Output<'a>>> {
        let columns =
            self.level().columns.iter().filter(|it| table.map_or(!it.is_merged, |table| it.is_of(&table.value)));
        let mut columns = columns.cloned().collect_vec();
        if let (Some(table), []) = (table, &columns[..]) {
            return Err(self.unknown_alias(&table.value, span));
        }
        let output =
            |column: &Column| Output { name: column.name.clone(), source: Source::Column(column.clone()), span };
        let Some(ast::WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        }) = options
        else {
            return Ok(columns.iter().map(output).collect());
        };
        self.refuse(&[(opt_ilike.is_some(), "ILIKE after *"), (opt_alias.is_some(), "AS after *")], span)?;
        let places = |columns: &[Column], table: Option<&Ident>, name: &Ident| {
            let fits =
                |it: &Column| is_same_name(&it.name, &name.value) && table.is_none_or(|table| it.is_of(&table.value));
            let places = columns.iter().positions(fits).collect_vec();
            let unknown = || unknown_column(&name.value, columns.iter().map(|it| &*it.name), self.start(name));
            if places.is_empty() { Err(unknown()) } else { Ok(places) }
        };
        let excluded = opt_exclude.iter().flat_map(|excluded| match excluded {
            ast::ExcludeSelectItem::Single(name) => std::slice::from_ref(name),
            ast::ExcludeSelectItem::Multiple(names) => names,
        });
        let excluded = excluded.filter_map(|name| {
            let mut words = name.0.iter().rev().filter_map(ast::ObjectNamePart::as_ident);
            Some((words.next()?, words.next()))
        });
        let excepted = opt_except.iter().flat_map(|it| [&it.first_element].into_iter().chain(&it.additional_elements));
        for (name, table) in excluded.chain(excepted.map(|name| (name, None))) {
            places(&columns, table, name)?.into_iter().rev().for_each(|place| drop(columns.remove(place)));
        }
        let mut outputs = columns.iter().map(output).collect_vec();
        for replaced in opt_replace.iter().flat_map(|it| &it.items) {
            for place in places(&columns, None, &replaced.column_name)? {
                outputs[place].source = Source::Written(&replaced.expr);
            }
        }
        let renamed = opt_rename.iter().flat_map(|renamed| match renamed {
            ast::RenameSelectItem::Single(one) => std::slice::from_ref(one),
            ast::RenameSelectItem::Multiple(several) => several,
        });
        for ast::IdentWithAlias { ident, alias } in renamed {
            places(&columns, None, ident)?
                .into_iter()
                .for_each(|place| outputs[place].name = alias.value.as_str().into());
        }
        Ok(outputs)
    }

    /// A column keeps its own spelling, and `sum(amount)` is `sum_amount`.
    fn natural_name(&self, expr: &Expr) -> Option<String> {
        let spelled = |table: Option<&Ident>, name: &Ident| {
            let columns = self
                .levels
                .iter()
                .flat_map(|level| &level.columns)
                .filter(|it| table.is_none_or(|table| it.is_of(&table.value)));
            Some(
                super::named(&name.value, columns, |column| &column.name)
                    .map_or(name.value.clone(), |column| column.name.to_string()),
            )
        };
        match expr {
            Expr::Identifier(name) => spelled(None, name),
            Expr::CompoundIdentifier(words) => spelled(words.iter().nth_back(1), words.last()?),
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => self.natural_name(inner),
            Expr::Function(function) => {
                let name = function.name.0.last()?.as_ident()?.value.to_lowercase();
                let first =
                    if let ast::FunctionArguments::List(list) = &function.args { list.args.first() } else { None };
                let argument = match first {
                    Some(ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(argument))) => {
                        self.natural_name(argument)
                    }
                    _ => None,
                };
                Some([name].into_iter().chain(argument).join("_"))
            }
            _ => None,
        }
    }
}

/// The names, with `_1`, `_2` and so on after those that repeat.
pub fn distinct_names(names: Vec<Name>) -> Vec<Name> {
    let (written, mut taken) = (names.iter().map(|name| name.to_lowercase()).collect::<HashSet<_>>(), HashSet::new());
    let unique = |name: Name| {
        if taken.insert(name.to_lowercase()) {
            return name;
        }
        let mut others = (1..).map(|number| format!("{name}_{number}"));
        others
            .find(|other| !written.contains(&other.to_lowercase()) && taken.insert(other.to_lowercase()))
            .expect("endless")
            .into()
    };
    names.into_iter().map(unique).collect()
}
