//! SQL as the nested queries of `lower`, so that everything which reads steps serves it too. `parse` and `models` read
//! the text; the other files each translate one part of the language. Where dialects differ, it follows DuckDB.

mod aggregate;
mod call;
mod cast;
mod dialect;
mod expr;
mod from;
mod group;
mod interval;
mod keys;
mod library;
mod models;
mod outputs;
mod over;
mod parse;
mod places;
mod query;
mod repeats;
mod scope;
mod select;
mod subquery;
mod table;
mod template;
mod to_char;
mod tokens;
mod walk;
mod window;

use std::collections::HashMap;

use itertools::Itertools;
use sqlparser::ast;

use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::{Clause, Lowering, Meaning, Nested, QueryId, Subquery};
use crate::siql::{Expr, Function, Kind, Op};
use crate::spelling::is_same_name;
use crate::value::{Name, Type, Value};
pub use models::{Model, Origin, models};
pub use parse::{Document, Mention, Query};
use scope::Level;

/// How deep expressions and queries may nest. Lists and chains of `and`, `or`, `||` and `union` are flat.
const MAX_DEPTH: usize = 2_000;
/// How many expressions one query may have, once its aliases and functions are written out.
const MAX_WORK: usize = 2_000_000;
/// A larger expression is computed by a step of its own before it is used twice.
const COPIED_SIZE: usize = 300;
const LONGEST_FOLDED: usize = 1_000;

/// What a query's names mean outside it.
#[derive(Clone, Default)]
pub struct Names {
    /// By the start of each [`Mention`].
    pub tables: HashMap<usize, Meaning>,
    /// The values and functions that it may name.
    pub values: Vec<(Name, Meaning)>,
    /// The tables in scope, for suggestions.
    pub known: Vec<Name>,
}

/// The query's rows, as a bag of records.
pub fn translate(lowering: &mut Lowering, query: &Query, names: &Names) -> Result<QueryId> {
    let (levels, views, repeats) = Default::default();
    let mut translator =
        Translator { lowering, document: query.document, names, levels, views, repeats, site: None, depth: 0, work: 0 };
    query.document.with_room(|| translator.statement(query))
}

/// The last candidate that is spelled so, or else the last that is in another letter case.
pub fn named<T>(name: &str, candidates: impl IntoIterator<Item = T>, spelling: impl Fn(&T) -> &str) -> Option<T> {
    candidates.into_iter().filter(|it| is_same_name(spelling(it), name)).max_by_key(|it| spelling(it) == name)
}

fn unsupported(what: impl std::fmt::Display, span: Span) -> Diagnostic {
    Diagnostic::new(Code::Syntax, format!("{what} is not supported"), span, "here")
        .hint("docs/sql.md lists the SQL that is")
}

fn mistake(title: impl Into<String>, span: Span, hint: impl Into<String>) -> Diagnostic {
    Diagnostic::new(Code::Type, title, span, "here").hint(hint)
}

fn record(fields: impl IntoIterator<Item = (Name, Expr)>) -> Expr {
    let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().map(|(name, value)| ((name, Type::Null), value)).unzip();
    Expr::pack(&Type::Record(names.into()), values)
}

struct Translator<'a> {
    lowering: &'a mut Lowering,
    document: &'a Document,
    names: &'a Names,
    /// The enclosing `select`s and library functions, outermost first.
    levels: Vec<Level<'a>>,
    /// What `with` has named. One without a query is being defined under `recursive`.
    views: Vec<(Name, Option<QueryId>)>,
    /// The joins that are written several times.
    repeats: repeats::Repeats,
    /// Inside a function of the library, the user's call.
    site: Option<Span>,
    depth: usize,
    work: usize,
}

impl<'a> Translator<'a> {
    fn span(&self, expr: &ast::Expr) -> Span {
        self.site.unwrap_or_else(|| self.document.places.of_expr(expr))
    }

    /// Where a part of the tree starts.
    fn start(&self, node: &impl ast::Visit) -> Span {
        self.site.unwrap_or_else(|| self.document.places.of_start(node))
    }

    /// Refuses the first of these clauses that is there, at its keyword after `near`.
    fn refuse(&self, clauses: &[(bool, &str)], near: Span) -> Result<()> {
        let Some((_, name)) = clauses.iter().find(|(is_there, _)| *is_there) else { return Ok(()) };
        Err(unsupported(format_args!("`{name}`"), self.document.places.of_keyword(name, near)))
    }

    fn deeper<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.work += 1;
        if self.depth > MAX_DEPTH || self.work > MAX_WORK {
            let title = format!("SQL may nest {MAX_DEPTH} levels deep, and expand to {MAX_WORK} expressions");
            return Err(
                Diagnostic::new(Code::Limit, title, span, "too large").hint("split the query over several views")
            );
        }
        self.depth += 1;
        let done = crate::stack::grow(|| work(self));
        self.depth -= 1;
        done
    }

    fn op(&mut self, op: Op, operands: impl IntoIterator<Item = Expr>, span: Span) -> Result<Expr> {
        let operands = operands.into_iter().collect_vec();
        // A pattern or format that the library builds from a literal stays one, so a mistake in it is found at once.
        let texts =
            operands.iter().map(|it| if let Some(Value::Text(text)) = it.as_constant() { Some(&**text) } else { None });
        match (op, texts.collect::<Option<Vec<_>>>().as_deref()) {
            (_, Some(texts)) if texts.iter().any(|text| text.len() > LONGEST_FOLDED) => {}
            (Op::Concat, Some(texts)) => return Ok(Expr::constant(Value::text(&texts.concat()))),
            (Op::Function(Function::Replace), Some(&[text, old, new])) if !old.is_empty() => {
                return Ok(Expr::constant(Value::text(&text.replace(old, new))));
            }
            _ => {}
        }
        let call = self.lowering.operate(op, &operands.into_iter().map(Meaning::Data).collect_vec(), span)?;
        self.lowering.data(&call, span)
    }

    /// The value in a form that is cheap to mention several times.
    fn reused(&mut self, value: Expr, span: Span) -> Expr {
        if value.size() > COPIED_SIZE { self.lowering.queries.defer(Subquery::Shared(value), span) } else { value }
    }

    fn variable(&mut self, like: &Expr) -> Expr {
        self.lowering.queries.variable(like.ty().clone())
    }

    fn row_type(&self, bag: QueryId) -> Type {
        self.lowering.queries[bag].ty.clone()
    }

    fn is_correlated(&self, bag: QueryId) -> bool {
        !self.lowering.queries[bag].free.is_empty()
    }

    /// A bag with elements of the same type as its `input`.
    fn over(&mut self, input: QueryId, form: impl FnOnce(QueryId) -> Nested, span: Span) -> QueryId {
        let ty = self.row_type(input);
        self.lowering.queries.add(form(input), ty, span)
    }

    /// The `head` of each row. Rows that come straight from a sorted bag keep their order.
    fn project(&mut self, clauses: Vec<Clause>, head: Expr, span: Span) -> QueryId {
        match &clauses[..] {
            [Clause::Generator(row, bag)] if self.lowering.queries[*bag].ordered => {
                self.lowering.queries.add(Nested::Map(*bag, row.clone(), head.clone()), head.ty().clone(), span)
            }
            _ => self.lowering.comprehension(clauses, head, span),
        }
    }

    /// Makes one bag of the clauses' rows, and lets the `values` read its element, which it gives too.
    fn seal(&mut self, clauses: Vec<Clause>, values: Vec<&mut Expr>, span: Span) -> (Expr, QueryId) {
        if let [Clause::Generator(row, bag)] = &clauses[..]
            && row.root().is_some()
            && values.iter().all(|value| value.is_within(row))
        {
            return (row.clone(), *bag);
        }
        let parts = values.iter().map(|value| Expr::clone(value)).unique().collect_vec();
        let bag = self.lowering.comprehension(clauses, Expr::bundle(parts.clone()), span);
        let (row, places) = (self.lowering.element(bag), parts.into_iter().zip(0..).collect::<HashMap<_, _>>());
        values.into_iter().for_each(|value| *value = row.unbundle(places[&*value], places.len()));
        (row, bag)
    }

    /// Whether two expressions are the same but for where they are written.
    fn alike(&self, a: &Expr, b: &Expr) -> bool {
        let queries = &self.lowering.queries;
        let all = |a: &[Expr], b: &[Expr]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.alike(a, b));
        let listed = |set: QueryId| match queries[set].form {
            Nested::Covered(list) if let Nested::Literal(list) = &queries[list].form => Some(list),
            _ => None,
        };
        match (a.kind(), b.kind()) {
            _ if a.ty() != b.ty() => false,
            (Kind::Call(this, these, _), Kind::Call(that, those, _)) => this == that && all(these, those),
            (Kind::Pack(these), Kind::Pack(those)) => all(these, those),
            (Kind::Part(a, this), Kind::Part(b, that)) => this == that && self.alike(a, b),
            _ if a == b => true,
            _ => match (queries.subquery(a), queries.subquery(b)) {
                (Some((Subquery::Shared(a), _)), Some((Subquery::Shared(b), _))) => self.alike(&a, &b),
                (Some((Subquery::Member(this, a, _), _)), Some((Subquery::Member(that, b, _), _))) => {
                    listed(this).is_some_and(|list| listed(that) == Some(list)) && self.alike(&a, &b)
                }
                _ => false,
            },
        }
    }
}
