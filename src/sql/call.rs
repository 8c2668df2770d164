//! Calls. Most functions are defined in `functions.sql`, in terms of IQL's builtins and of one another.

use std::rc::Rc;

use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause as Extra, FunctionArguments};

use super::aggregate::Modifiers;
use super::cast::Fit;
use super::library::{self, Definition, Role};
use super::scope::{Column, Level, Phase};
use super::{Translator, mistake, named, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::{Clause, Meaning};
use crate::siql::{Aggregate, Expr, Function, Op};
use crate::spelling::{did_you_mean, nearest};
use crate::value::{Type, Value};

/// A call as written.
pub struct Call<'a> {
    pub name: String,
    pub arguments: &'a [FunctionArg],
    pub is_distinct: bool,
    pub filter: Option<&'a ast::Expr>,
    pub order: &'a [ast::OrderByExpr],
    pub ignores_nulls: bool,
    pub over: Option<&'a ast::WindowType>,
}

const VARYING: [&str; 12] = [
    "now",
    "today",
    "random",
    "uuid",
    "gen_random_uuid",
    "getdate",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "get_current_timestamp",
];

/// The functions that `scalar` knows and the library does not.
const BUILT_IN: [&str; 9] = ["coalesce", "ifnull", "nvl", "try", "unnest", "row", "date_part", "datepart", "to_char"];

impl<'a> Translator<'a> {
    pub(super) fn function(&mut self, function: &'a ast::Function, span: Span) -> Result<Expr> {
        let ast::Function { name, uses_odbc_syntax: _, parameters, args, within_group, filter, null_treatment, over } =
            function;
        self.refuse(&[(*parameters != FunctionArguments::None, "a second list of arguments")], span)?;
        let words = name.0.iter().filter_map(ast::ObjectNamePart::as_ident).map(|word| &*word.value).collect_vec();
        let ignores_nulls = *null_treatment == Some(ast::NullTreatment::IgnoreNulls);
        let (name, filter, over) = (words.last().unwrap_or(&"").to_lowercase(), filter.as_deref(), over.as_ref());
        let mut call =
            Call { name, arguments: &[], is_distinct: false, filter, order: within_group, ignores_nulls, over };
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) if call.name == "array" => {
                let values = self.column_of(query, span)?;
                return self.lowering.data(&Meaning::Bag(values), span);
            }
            FunctionArguments::Subquery(_) => {
                return Err(mistake(
                    "a subquery as an argument needs its own brackets",
                    span,
                    "write `f((select ...))`",
                ));
            }
            FunctionArguments::List(ast::FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                (call.arguments, call.is_distinct) =
                    (args, *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct));
                for clause in clauses {
                    match clause {
                        Extra::OrderBy(order) if call.order.is_empty() => call.order = order,
                        Extra::IgnoreOrRespectNulls(nulls) => {
                            call.ignores_nulls |= *nulls == ast::NullTreatment::IgnoreNulls
                        }
                        other => return Err(unsupported(format_args!("`{other}` in a call"), span)),
                    }
                }
            }
        }
        let is_private = call.name.starts_with('_') && self.site.is_none();
        match (&words[..], library::role(&call.name).filter(|_| !is_private)) {
            (["iql", builtin], _) if self.site.is_some() => {
                self.arguments(call.arguments).and_then(|it| self.builtin(builtin, it, span))
            }
            ([_, _, ..], _) if !matches!(words[words.len() - 2], "main" | "pg_catalog") => {
                Err(unsupported(format_args!("the function `{}`", words.join(".")), span))
            }
            (_, Some(role @ (Role::Aggregate | Role::Window))) => self.aggregate(call, role, span),
            _ if call.over.is_some()
                || call.is_distinct
                || call.filter.is_some()
                || !call.order.is_empty()
                || call.ignores_nulls =>
            {
                Err(self.unknown_function(&call.name, "aggregate or window function", span))
            }
            (_, role) => self.scalar(&call, role.is_some(), span),
        }
    }

    pub(super) fn written(&self, arguments: &'a [FunctionArg]) -> Result<Vec<&'a ast::Expr>> {
        let plain = |argument: &'a FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(unsupported(format_args!("the argument `{argument}`"), self.start(argument))),
        };
        arguments.iter().map(plain).collect()
    }

    pub(super) fn arguments(&mut self, arguments: &'a [FunctionArg]) -> Result<Vec<Expr>> {
        self.written(arguments)?.into_iter().map(|argument| self.expr(argument)).collect()
    }

    fn scalar(&mut self, Call { name, arguments, .. }: &Call<'a>, is_defined: bool, span: Span) -> Result<Expr> {
        let name = name.as_str();
        let of_script = named(name, &self.names.values, |(name, _)| name);
        match (name, &self.written(arguments).unwrap_or_default()[..]) {
            ("date_add" | "dateadd", [start, interval]) => {
                return self.expr(start).and_then(|start| self.moved(start, interval, false, span));
            }
            ("epoch", [value]) => return self.part_of("epoch", value, span),
            ("date_part" | "datepart", [part, value])
                if let Some(Value::Text(part)) = self.expr(part)?.as_constant() =>
            {
                return self.part_of(part, value, span);
            }
            _ if VARYING.contains(&name) && of_script.is_none() => {
                return Err(unsupported(format_args!("`{name}`"), span).hint(format!(
                    "a script gives the same rows on every run; `param {name} = ...;` gives it a value"
                )));
            }
            // It may be an aggregate, whose arguments would be blamed for not being grouped by.
            _ if !is_defined && !BUILT_IN.contains(&name) && of_script.is_none() => {
                return Err(self.unknown_function(name, "function", span));
            }
            _ => {}
        }
        let arguments = self.arguments(arguments)?;
        match (name, &arguments[..]) {
            ("coalesce" | "ifnull" | "nvl", [_, ..]) => {
                let values = self.mix(arguments, false, span)?;
                if let [only] = &values[..] { Ok(only.clone()) } else { self.op(Op::Coalesce, values, span) }
            }
            ("try", [value]) => self.lowering.attempt(value, span),
            ("unnest", [list]) if matches!(self.level(), Level { phase: Phase::Results, unnested: None, .. }) => {
                let elements = self.lowering.bag(&Meaning::Data(list.clone()), span)?;
                let element = self.lowering.element(elements);
                self.level().unnested = Some(Clause::Generator(element.clone(), elements));
                Ok(element)
            }
            ("unnest", _) => {
                Err(unsupported("this `unnest`", span)
                    .hint("one may stand among the outputs, and any number in `from`"))
            }
            ("row", [_, _, ..]) => Ok(Expr::tuple(arguments)),
            ("greatest" | "least" | "concat", [first, rest @ ..]) => {
                let first = self.library(name, vec![first.clone(), Expr::null(Type::Null)], span)?;
                rest.iter().try_fold(first, |so_far, next| self.library(name, vec![so_far, next.clone()], span))
            }
            ("concat_ws", [separator, rest @ ..]) if !rest.is_empty() => {
                let parts: Vec<_> = rest
                    .iter()
                    .map(|it| self.library("_separated", vec![separator.clone(), it.clone()], span))
                    .try_collect()?;
                let joined = self.op(Op::Concat, parts.into_iter().chain([Expr::constant(Value::text(""))]), span)?;
                self.library(name, vec![separator.clone(), joined], span)
            }
            ("to_char", [time, format]) => self.formatted(time, format, span),
            _ if is_defined => self.library(name, arguments, span),
            _ => match of_script {
                Some((_, meaning)) if meaning.is_function() != arguments.is_empty() => {
                    let result = arguments
                        .into_iter()
                        .try_fold(meaning.clone(), |it, next| self.lowering.apply(&it, Meaning::Data(next), span))?;
                    self.lowering.data(&result, span)
                }
                _ => Err(self.unknown_function(name, "function", span)),
            },
        }
    }

    fn unknown_function(&self, name: &str, what: &str, span: Span) -> Diagnostic {
        let near = nearest(name, library::names().chain(BUILT_IN).chain(["row_number", "dense_rank"]))
            .filter(|near| *near != name);
        let hint = near.map_or("docs/sql.md lists the functions".to_owned(), did_you_mean);
        Diagnostic::new(Code::Name, format!("the {what} `{name}` is not supported"), span, "here").hint(hint)
    }

    fn builtin(&mut self, name: &str, mut arguments: Vec<Expr>, span: Span) -> Result<Expr> {
        use Aggregate::*;
        if let Some(aggregate) =
            [Count, CountValues, SumOrNull, Avg, Variance, Min, Max].into_iter().find(|it| it.name() == name)
        {
            let modifiers = self.level().modifiers.clone().expect("only aggregates call these");
            return self.measure(aggregate, arguments.remove(0), &modifiers, span);
        }
        let operators = [("add", Op::Add), ("subtract", Op::Subtract), ("multiply", Op::Multiply)];
        if let Some((_, op)) = operators.into_iter().find(|(own, _)| *own == name) {
            return self.op(op, arguments, span);
        }
        match Function::ALL.iter().find(|function| function.name() == name) {
            Some(function) => self.op(Op::Function(*function), arguments, span),
            None => Ok(arguments[0].part(usize::from(name == "second"))),
        }
    }

    /// Calls a function of the library on single values.
    pub(super) fn library(&mut self, name: &str, arguments: Vec<Expr>, span: Span) -> Result<Expr> {
        self.expand(name, arguments, None, span)
    }

    pub(super) fn expand(
        &mut self,
        name: &str,
        arguments: Vec<Expr>,
        modifiers: Option<Rc<Modifiers>>,
        span: Span,
    ) -> Result<Expr> {
        let fit = |definition: &&Definition| {
            let fits =
                definition.parameters.iter().zip(&arguments).map(|((_, kind), argument)| Fit::of(argument, kind));
            if definition.parameters.len() == arguments.len() { fits.max().unwrap_or(Fit::Exact) } else { Fit::None }
        };
        let definition = library::definitions(name).iter().min_by_key(fit).filter(|it| fit(it) != Fit::None);
        let definition = definition.ok_or_else(|| misfit(name, &arguments, span))?;
        let mut columns = Vec::new();
        for ((parameter, kind), argument) in definition.parameters.iter().zip(arguments) {
            let argument = self.fitted(argument, kind, span)?;
            columns.push(Column::new(None, (*parameter).into(), self.reused(argument, span)));
        }
        let (views, site) = (self.views.len(), self.site.replace(span));
        let table = modifiers
            .as_ref()
            .filter(|_| definition.text.contains("from grouped"))
            .map(|it| self.name_rows(&columns, it, span));
        let level = Level { columns, modifiers, ..Level::default() };
        let value = table.transpose().and_then(|_| self.within(level, |this| this.expr(definition.body())));
        self.views.truncate(views);
        self.site = site;
        value
    }
}

fn misfit(name: &str, arguments: &[Expr], span: Span) -> Diagnostic {
    let given = arguments.iter().map(|argument| match argument.as_constant() {
        Some(Value::Text(text)) => format!("'{text}'"),
        _ => argument.ty().to_string(),
    });
    let forms = library::definitions(name).iter().map(|definition| {
        format!(
            "({})",
            definition.parameters.iter().map(|(_, kind)| if kind.is_empty() { "any value" } else { kind }).join(", ")
        )
    });
    let (forms, name) = (forms.unique().join(" or "), name.trim_start_matches('_'));
    let hint = if forms.is_empty() {
        "docs/sql.md lists the functions".into()
    } else {
        format!("it takes {forms}; `cast` converts a value")
    };
    mistake(format!("`{name}` does not take ({})", given.format(", ")), span, hint)
}
