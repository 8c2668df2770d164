//! What an expression means while it is inlined, and how one kind of meaning becomes another.

use std::sync::Arc;

use super::builtin::Builtin;
use super::query::{Nested, QueryId, Subquery};
use super::{Context, Global, Lowering};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::siql::{Aggregate, Expr, Kind, Op};
use crate::syntax::tree::Lambda;
use crate::value::{Name, Type};

/// How many single values one row may hold.
const MAX_WIDTH: usize = 20_000;

#[derive(Clone)]
pub enum Meaning {
    Data(Expr),
    Bag(QueryId),
    /// A tuple or record as written, whose parts may be bags or functions. The type gives only its field names.
    Compound(Type, Arc<[Meaning]>),
    /// A lambda, the scope that has its first arguments, and how many those are.
    Closure(Arc<Lambda>, Arc<Scope>, usize),
    /// A builtin and its first arguments.
    Builtin(Builtin, Arc<[Meaning]>),
    /// `if` between two functions.
    Choice(Expr, [Global; 2]),
    Descending(Arc<Meaning>),
    /// SQL that reads local names, and so is lowered at each use.
    Embedded(Embedded),
}

pub type Embedded = Arc<dyn Fn(&mut Lowering, &Scope) -> Result<Meaning> + Send + Sync>;

#[derive(Clone)]
pub struct Scope {
    pub(super) context: Arc<Context>,
    pub(super) in_function: bool,
    locals: Vec<(Name, Meaning)>,
}

/// Closures may hold one another in a chain of any length.
impl Drop for Scope {
    fn drop(&mut self) {
        crate::stack::grow(|| self.locals.clear());
    }
}

impl Scope {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), in_function: false, locals: Vec::new() }
    }

    pub fn local(&self, name: &str) -> Option<&Meaning> {
        self.locals.iter().rfind(|(local, _)| **local == *name).map(|(_, meaning)| meaning)
    }

    pub(super) fn bind(&mut self, name: Name, meaning: Meaning) {
        self.locals.push((name, meaning));
    }
}

impl Meaning {
    pub fn is_bag(&self) -> bool {
        matches!(self, Self::Bag(_)) || matches!(self, Self::Data(data) if matches!(data.ty(), Type::Bag { .. }))
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Self::Closure(..) | Self::Builtin(..) | Self::Choice(..))
    }

    /// The type whose parts or fields it has.
    pub fn shape(&self) -> &Type {
        match self {
            Self::Data(data) => data.ty(),
            Self::Compound(shape, _) => shape,
            _ => &Type::Null,
        }
    }

    /// A part of a tuple or record. A part of null is null.
    pub fn part(&self, index: Option<usize>, span: Span) -> Result<Meaning> {
        match (self, index.filter(|index| *index < self.shape().parts().len())) {
            (Self::Compound(_, parts), Some(index)) => Ok(parts[index].clone()),
            (Self::Data(data), Some(index)) => Ok(Self::Data(data.part(index))),
            (Self::Data(data), None) if *data.ty() == Type::Null => Ok(self.clone()),
            _ => Err(misuse("this value has no such part", span, "`desc` may only wrap a whole part of a sort key")),
        }
    }

    pub(super) fn field(&self, name: &str, span: Span) -> Result<Meaning> {
        self.part(self.shape().position(name), span)
    }
}

pub(super) fn misuse(title: &str, span: Span, hint: &str) -> Diagnostic {
    Diagnostic::new(Code::Type, title, span, "here").hint(hint)
}

impl Lowering {
    /// The meaning as a value that a row can hold.
    pub fn data(&mut self, meaning: &Meaning, span: Span) -> Result<Expr> {
        match meaning {
            Meaning::Data(data) => Ok(data.clone()),
            // In a row, the condition is behind the value even where the branch taken is empty.
            Meaning::Bag(query) if let Some(choice) = self.choices.get(query).cloned() => {
                let chosen = crate::stack::grow(|| self.operate(Op::If, &choice, span))?;
                self.data(&chosen, span)
            }
            Meaning::Bag(query) => match &self.queries[*query].form {
                Nested::Held(bag) => Ok(bag.clone()),
                Nested::Literal(elements) => {
                    let ty = Type::bag(self.queries[*query].ty.clone(), false);
                    Ok(Expr::new(Kind::Call(Op::Bag, elements.clone(), span), ty))
                }
                _ => {
                    let collect = Aggregate::Collect { ordered: self.queries[*query].ordered };
                    Ok(self.queries.defer(Subquery::Aggregate(collect, *query), span))
                }
            },
            Meaning::Compound(shape, parts) => {
                let parts = parts.iter().map(|part| crate::stack::grow(|| self.data(part, span)));
                let packed = Expr::pack(shape, parts.collect::<Result<_>>()?);
                check_width(packed.ty(), span).map(|()| packed)
            }
            Meaning::Descending(_) => {
                Err(misuse("`desc` belongs in the key of `sortBy`", span, "write `sortBy (\\r -> desc r.total) rows`"))
            }
            _ => Err(misuse(
                "a function is not data",
                span,
                "it cannot be printed, compared or put in a bag: is an argument missing?",
            )),
        }
    }

    /// Like [`Self::bag`], but a bag that a row holds keeps its order.
    pub fn bag_in_order(&mut self, meaning: &Meaning, span: Span) -> Result<QueryId> {
        let bag = self.bag(meaning, span)?;
        let Nested::Held(held) = &self.queries[bag].form else { return Ok(bag) };
        if !matches!(held.ty(), Type::Bag { ordered: true, .. }) {
            return Ok(bag);
        }
        let pairs = self.bag(&Meaning::Data(held.numbered()), span)?;
        let sorted = self.queries.add(Nested::Sort(pairs, Vec::new()), self.queries[pairs].ty.clone(), span);
        self.map(sorted, span, |_, pair| Ok(pair.part(1)))
    }

    /// The meaning as a bag to draw from. A null bag has no elements.
    pub fn bag(&mut self, meaning: &Meaning, span: Span) -> Result<QueryId> {
        if let Meaning::Bag(query) = meaning {
            return Ok(*query);
        }
        let data = self.data(meaning, span)?;
        let form = match (data.kind(), data.ty()) {
            (_, Type::Null) => Nested::Literal(Vec::new()),
            (Kind::Call(Op::Bag, elements, _), _) => Nested::Literal(elements.clone()),
            (_, Type::Bag { .. }) => Nested::Held(data.clone()),
            (_, other) => {
                return Err(misuse(
                    &format!("expected a bag, found `{other}`"),
                    span,
                    "a bag of one value is written `[x]`",
                ));
            }
        };
        Ok(self.queries.add(form, data.ty().element().clone(), span))
    }
}

pub fn check_width(row: &Type, span: Span) -> Result<()> {
    if row.width() > MAX_WIDTH {
        let title = format!("a row may hold {MAX_WIDTH} values, and this one holds more");
        return Err(Diagnostic::new(Code::Limit, title, span, "too wide").hint("keep only the fields that you need"));
    }
    Ok(())
}
