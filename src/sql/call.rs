//! Calls. Most functions are defined in `functions.sql`, in terms of IQL's builtins and of one another.

use std::rc::Rc;

use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause as Extra, FunctionArguments};

use super::cast::Fit;
use super::library::{self, Definition, Role};
use super::scope::{Column, Level, Phase};
use super::window::Over;
use super::{Translator, mistake, named, record, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result, Span, nearest};
use crate::lower::{Clause, Meaning, Nested};
use crate::siql::{Aggregate, Expr, Function, Op, SortKey, Window, Windowing};
use crate::value::{Name, Type, Value};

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

/// A call as written.
struct Call<'a> {
    name: String,
    arguments: &'a [FunctionArg],
    is_distinct: bool,
    filter: Option<&'a ast::Expr>,
    order: &'a [ast::OrderByExpr],
    ignores_nulls: bool,
    over: Option<&'a ast::WindowType>,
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

    fn written(&self, arguments: &'a [FunctionArg]) -> Result<Vec<&'a ast::Expr>> {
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
        match (name, &self.written(arguments).unwrap_or_default()[..]) {
            ("date_add" | "dateadd", [start, interval]) => {
                return self.expr(start).and_then(|start| self.moved(start, interval, false, span));
            }
            ("epoch", [value]) => return self.part_of("epoch", value, span),
            _ if VARYING.contains(&name) && named(name, &self.names.values, |(name, _)| name).is_none() => {
                return Err(unsupported(format_args!("`{name}`"), span).hint(format!(
                    "a script gives the same rows on every run; `param {name} = ...;` gives it a value"
                )));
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
            ("date_part" | "datepart", [part, value]) if let Some(Value::Text(part)) = part.as_constant() => {
                self.part(part, value.clone(), span)
            }
            _ if is_defined => self.library(name, arguments, span),
            _ => match named(name, &self.names.values, |(name, _)| name) {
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
        let near = nearest(name, library::names().chain(["coalesce", "row_number", "dense_rank"]))
            .filter(|near| *near != name);
        let hint = near.map_or("docs/sql.md lists the functions".to_owned(), |near| format!("did you mean `{near}`?"));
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

    fn aggregate(&mut self, call: Call<'a>, role: Role, span: Span) -> Result<Expr> {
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
        if name.starts_with("percentile") || (name == "mode" && arguments.is_empty()) {
            self.refuse(
                &[(
                    call.order.len() != 1 || order[order.len() - 1].descending,
                    "WITHIN GROUP with anything but one ascending key",
                )],
                span,
            )?;
            arguments.insert(0, order.remove(order.len() - 1).value);
            order.clear();
        }
        if name.starts_with("grouping") {
            return self.grouping_bits(level, &arguments, span);
        }
        // Without an order, the frame's own is the one that users expect.
        if let (Some(over), true) = (
            &over,
            order.is_empty() && matches!(name, "list" | "array_agg" | "string_agg" | "listagg" | "group_concat"),
        ) {
            order.push(SortKey { value: self.number(Windowing::Number, over), descending: false });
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

    /// Calls a function of the library on single values.
    pub(super) fn library(&mut self, name: &str, arguments: Vec<Expr>, span: Span) -> Result<Expr> {
        self.expand(name, arguments, None, span)
    }

    fn expand(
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

    /// Defines the table `grouped`, with the parameters `x` and `y` in each row of the group or frame, in the call's order.
    fn name_rows(&mut self, parameters: &[Column], modifiers: &Modifiers, span: Span) -> Result<()> {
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
