//! The functions that IQL cannot define in itself: their names, their types and what they lower to.

use super::Lowering;
use super::meaning::Meaning;
use super::query::Nested;
use super::window::Call;
use crate::check::Signature;
use crate::diagnostic::{Result, Span};
use crate::siql::{Aggregate, Aggregator, Expr, Function, Kind, Matching, Op, XmlCall};
use crate::value::Type;

#[derive(Clone, Copy)]
pub struct Builtin {
    pub(super) primitive: Primitive,
    pub(super) arity: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Primitive {
    Scalar(Op),
    Part(usize),
    Aggregate(Aggregate),
    Member(Matching),
    Group {
        ordered: bool,
    },
    Take {
        keyed: bool,
    },
    Window(Call),
    Framed,
    /// The file (0) or line (1) of a row.
    Place(usize),
    Gc,
    Map,
    Distinct,
    Optional,
    Positions,
    Sort,
    SortBy,
    Desc,
}

const NUMBERING: &str = "( a -> k ) -> ( a -> o ) -> [ a ] -> [ ( number , a ) ]";
const PAIRING: &str = "( a -> k ) -> ( a -> o ) -> [ a ] -> [ ( a , a ) ]";

const PRIMITIVES: &[(&str, Primitive, &str)] = &[
    ("isNull", Primitive::Scalar(Op::IsNull), "a -> bool"),
    ("same", Primitive::Scalar(Op::Same), "a -> a -> bool"),
    ("try", Primitive::Scalar(Op::Try), "a -> a"),
    ("errorOf", Primitive::Scalar(Op::ErrorOf), "a -> string"),
    ("first", Primitive::Part(0), "t -> a where first t a"),
    ("second", Primitive::Part(1), "t -> a where second t a"),
    ("count", Primitive::Aggregate(Aggregate::Count), "[ a ] -> number"),
    ("countValues", Primitive::Aggregate(Aggregate::CountValues), "[ a ] -> number"),
    ("sum", Primitive::Aggregate(Aggregate::Sum), "[ number ] -> number"),
    ("sumOrNull", Primitive::Aggregate(Aggregate::SumOrNull), "[ number ] -> number"),
    ("variance", Primitive::Aggregate(Aggregate::Variance), "[ number ] -> number"),
    ("avg", Primitive::Aggregate(Aggregate::Avg), "[ number ] -> number"),
    ("min", Primitive::Aggregate(Aggregate::Min), "[ a ] -> a"),
    ("max", Primitive::Aggregate(Aggregate::Max), "[ a ] -> a"),
    ("member", Primitive::Member(Matching::Equal), "[ a ] -> a -> bool"),
    ("holds", Primitive::Member(Matching::Same), "[ a ] -> a -> bool"),
    ("group", Primitive::Group { ordered: false }, "[ ( k , v ) ] -> [ ( k , [ v ] ) ]"),
    ("groupInOrder", Primitive::Group { ordered: true }, "[ ( k , v ) ] -> [ ( k , [ v ] ) ]"),
    ("take", Primitive::Take { keyed: false }, "number -> [ a ] -> [ a ]"),
    ("takeEach", Primitive::Take { keyed: true }, "number -> [ ( k , v ) ] -> [ ( k , v ) ]"),
    ("gc", Primitive::Gc, "f -> [ ( k , v ) ] -> [ ( k , r ) ] where aggregate f v r"),
    ("map", Primitive::Map, "( a -> b ) -> [ a ] -> [ b ]"),
    ("distinct", Primitive::Distinct, "[ a ] -> [ a ]"),
    ("optional", Primitive::Optional, "[ a ] -> [ a ]"),
    ("positions", Primitive::Positions, "[ a ] -> [ ( number , a ) ]"),
    ("sort", Primitive::Sort, "[ a ] -> [ a ]"),
    ("sortBy", Primitive::SortBy, "( a -> k ) -> [ a ] -> [ a ]"),
    ("desc", Primitive::Desc, "a -> a"),
    ("rowNumber", Primitive::Window(Call::Number), NUMBERING),
    ("rank", Primitive::Window(Call::Rank { dense: false }), NUMBERING),
    ("denseRank", Primitive::Window(Call::Rank { dense: true }), NUMBERING),
    ("lag", Primitive::Window(Call::Neighbour { earlier: true }), PAIRING),
    ("lead", Primitive::Window(Call::Neighbour { earlier: false }), PAIRING),
    (
        "runningSum",
        Primitive::Window(Call::Total),
        "( a -> k ) -> ( a -> o ) -> ( a -> number ) -> [ a ] -> [ ( number , a ) ]",
    ),
    (
        "framed",
        Primitive::Framed,
        "( [ v ] -> r ) -> ( a -> k ) -> ( a -> o ) -> ( a -> ( o , o ) ) -> ( a -> v ) -> [ a ] -> [ ( r , a ) ]",
    ),
    ("latestBy", Primitive::Window(Call::Latest), "( a -> k ) -> ( a -> o ) -> [ a ] -> [ a ]"),
    ("fileOf", Primitive::Place(0), "a -> string"),
    ("lineOf", Primitive::Place(1), "a -> number"),
];

/// Each builtin's name, type and meaning.
pub fn builtins() -> impl Iterator<Item = (&'static str, Signature, Meaning)> {
    let primitives =
        PRIMITIVES.iter().map(|(name, primitive, signature)| (*name, *primitive, Signature::parse(signature)));
    let functions = Function::ALL.iter().map(|function| {
        (function.name(), Primitive::Scalar(Op::Function(*function)), Signature::parse(&function.signature()))
    });
    primitives.chain(functions).map(|(name, primitive, signature)| {
        let builtin = Builtin { primitive, arity: signature.arity() };
        (name, signature, Meaning::Builtin(builtin, [].into()))
    })
}

/// What a document says is data, even where no row is involved.
fn reads_xml(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Call(Op::Xml(_), ..)) || expr.children().iter().any(reads_xml)
}

impl Lowering {
    fn call_on_xml(&mut self, function: Function, arguments: &[Meaning], span: Span) -> Result<Meaning> {
        let subject = self.data(&arguments[function.subject()], span)?;
        let call = XmlCall {
            function,
            named_at: self.literals.get(&subject.identity()).map_or(span, |(_, at)| *at),
            is_named: subject.variable().is_none() && !reads_xml(&subject),
            is_on_node: *arguments[arguments.len() - 1].shape() == Type::Xml { is_node: true },
        };
        let meaning = self.operate(Op::Xml(call), arguments, span)?;
        if let Meaning::Data(call) = &meaning {
            self.xml_calls.push(call.clone());
        }
        Ok(meaning)
    }

    /// Applies a builtin to all of its arguments.
    pub(super) fn call(&mut self, builtin: Builtin, arguments: &[Meaning], span: Span) -> Result<Meaning> {
        let first = &arguments[0];
        match builtin.primitive {
            Primitive::Scalar(Op::Try) => {
                return self.data(first, span).and_then(|tried| self.attempt(&tried, span)).map(Meaning::Data);
            }
            Primitive::Scalar(Op::ErrorOf) => {
                return self.data(first, span).and_then(|tried| self.error_of(&tried, span)).map(Meaning::Data);
            }
            Primitive::Scalar(Op::Function(function)) if function.is_on_xml() => {
                return self.call_on_xml(function, arguments, span);
            }
            Primitive::Scalar(op) => return self.operate(op, arguments, span),
            Primitive::Part(index) => return first.part(Some(index), span),
            Primitive::Place(part) => return Ok(Meaning::Data(self.place_of(first, span)?.part(part))),
            Primitive::Desc if let Meaning::Descending(ascending) = first => return Ok(Meaning::clone(ascending)),
            Primitive::Desc => return Ok(Meaning::Descending(first.clone().into())),
            Primitive::Member(matching) => return self.member(first, &arguments[1], matching, span).map(Meaning::Data),
            _ => {}
        }
        let last = &arguments[arguments.len() - 1];
        let bag = match builtin.primitive {
            Primitive::Map
            | Primitive::Take { .. }
            | Primitive::Window(_)
            | Primitive::Positions
            | Primitive::Group { ordered: true } => self.bag_in_order(last, span)?,
            _ => self.bag(last, span)?,
        };
        let ty = self.queries[bag].ty.clone();
        Ok(Meaning::Bag(match builtin.primitive {
            Primitive::Aggregate(aggregate) => return self.aggregate(aggregate, bag, span).map(Meaning::Data),
            Primitive::Group { ordered } => {
                self.group(Aggregator::One(Aggregate::Collect { ordered }), first, bag, span)?
            }
            Primitive::Take { keyed } => self.take(first, bag, keyed, span)?,
            Primitive::Window(call) => self.window(call, &arguments[..arguments.len() - 1], bag, span)?,
            Primitive::Framed => self.framed(first, &arguments[1..5], bag, span)?,
            Primitive::Gc => self.gc(first, bag, span)?,
            Primitive::Map => {
                let mapped = self.map(bag, span, |this, element| {
                    let result = this.apply(first, Meaning::Data(element), span)?;
                    this.data(&result, span)
                })?;
                // Even a map that changes nothing is a step, which a trace can stop at.
                if mapped == bag { self.queries.add(Nested::Alias(bag), ty, span) } else { mapped }
            }
            Primitive::Distinct => self.queries.add(Nested::Distinct(bag), ty, span),
            Primitive::Optional => self.queries.add(Nested::Optional(bag), ty, span),
            Primitive::Positions => self.queries.add(
                Nested::Positions(self.uncorrelated(bag, "`positions`", span)?),
                Type::pair(Type::Int, ty),
                span,
            ),
            Primitive::Sort => self.queries.add(Nested::Sort(bag, Vec::new()), ty, span),
            Primitive::SortBy => self.sort_by(first, bag, span)?,
            Primitive::Scalar(_)
            | Primitive::Place(_)
            | Primitive::Part(_)
            | Primitive::Desc
            | Primitive::Member(_) => {
                unreachable!("handled above")
            }
        }))
    }
}
