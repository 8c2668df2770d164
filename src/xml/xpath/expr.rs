//! An expression with its names resolved.

use super::functions::Function;
use super::lookup::Lookup;
use super::sideways::Sideways;
use super::total::Total;
pub use crate::syntax::tree::Comparison;
use crate::xml::axis::Axis;
use crate::xml::error::Error;
use crate::xml::name::OwnedName;
use crate::xml::tree::{Kind, Node};

pub enum Expr {
    Number(f64),
    Text(Box<str>),
    /// A template's variable, by its place among those in scope.
    Local(usize),
    Global(usize),
    Context,
    Root,
    Current,
    Or(Vec<Expr>),
    And(Vec<Expr>),
    Compare(Comparison, Box<[Expr; 2]>),
    /// Operations from left to right.
    Arithmetic(Box<Expr>, Vec<(Operation, Expr)>),
    Union(Vec<Expr>),
    Path(Box<Path>),
    Filter(Box<Expr>, Vec<Predicate>),
    Lookup(Box<Lookup>),
    Sideways(Box<Sideways>),
    Total(Box<Total>),
    Call(Function, Vec<Expr>),
    /// A function of the host's, by its number there.
    Host(usize, Type, Vec<Expr>),
    /// An error only if it is evaluated.
    Fail(Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Nodes,
    Bool,
    Number,
    Text,
    Unknown,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

pub struct Path {
    pub start: Expr,
    pub steps: Vec<Step>,
    /// What holds for the nodes that the steps reach from one node, taken depth first.
    pub is_distinct: bool,
    pub is_ordered: bool,
}

pub struct Step {
    pub axis: Axis,
    pub test: Test,
    pub predicates: Vec<Predicate>,
}

pub enum Test {
    Name(OwnedName),
    /// `prefix:*`
    Namespace(Box<str>),
    /// `*`
    Principal,
    Kind(Kind),
    Instruction(Box<str>),
    Node,
}

pub struct Predicate {
    pub condition: Expr,
    pub reads: Reads,
}

/// What an expression's value depends on.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    pub node: bool,
    pub position: bool,
    pub size: bool,
    /// Variables, the current node or anything of the host's, which may differ from one time to the next.
    pub outside: bool,
    /// Among those, the ones that differ within a transformation: a template's variables and the current node.
    pub locals: bool,
}

impl Expr {
    pub fn joined(operands: Vec<Self>, join: fn(Vec<Self>) -> Self) -> Self {
        <[Self; 1]>::try_from(operands).map_or_else(join, |[only]| only)
    }

    /// The operand after so many minus signs.
    pub fn signed(operand: Self, signs: usize) -> Self {
        match (operand, if signs % 2 == 1 { -1.0 } else { 1.0 }) {
            (operand, _) if signs == 0 => operand,
            (Self::Number(number), sign) => Self::Number(sign * number),
            (operand, sign) => Self::Arithmetic(Box::new(operand), vec![(Operation::Multiply, Self::Number(sign))]),
        }
    }

    #[inline]
    pub fn ty(&self) -> Type {
        match self {
            Self::Number(_) | Self::Arithmetic(..) | Self::Total(_) => Type::Number,
            Self::Text(_) => Type::Text,
            Self::Or(_) | Self::And(_) | Self::Compare(..) => Type::Bool,
            Self::Local(_) | Self::Global(_) | Self::Fail(_) => Type::Unknown,
            Self::Context
            | Self::Root
            | Self::Current
            | Self::Union(_)
            | Self::Path(_)
            | Self::Filter(..)
            | Self::Lookup(_) => Type::Nodes,
            Self::Sideways(sideways) => sideways.written.ty(),
            Self::Call(function, _) => function.result(),
            Self::Host(_, ty, _) => *ty,
        }
    }

    /// It is asked before an expression is planned.
    pub fn reads(&self) -> Reads {
        let none = Reads::default();
        let all = |operands: &[Self]| operands.iter().fold(none, |reads, operand| reads.and(operand.reads()));
        // A predicate has a focus of its own.
        let under =
            |reads: Reads, it: &Predicate| reads.and(Reads { node: false, position: false, size: false, ..it.reads });
        match self {
            Self::Number(_) | Self::Text(_) | Self::Root => none,
            // It stays where it is written, behind whatever guards it.
            Self::Fail(_) => Reads { node: true, outside: true, ..none },
            Self::Global(_) => Reads { outside: true, ..none },
            Self::Local(_) | Self::Current => Reads { outside: true, locals: true, ..none },
            Self::Context => Reads { node: true, ..none },
            Self::Lookup(_) => Reads { node: true, outside: true, locals: true, ..none },
            Self::Or(operands) | Self::And(operands) | Self::Union(operands) => all(operands),
            Self::Sideways(sideways) => sideways.written.reads(),
            Self::Total(total) => total.written.reads(),
            Self::Compare(_, operands) => all(&operands[..]),
            Self::Arithmetic(first, rest) => rest.iter().fold(first.reads(), |reads, (_, it)| reads.and(it.reads())),
            Self::Path(path) => path.steps.iter().flat_map(|step| &step.predicates).fold(path.start.reads(), under),
            Self::Filter(nodes, predicates) => predicates.iter().fold(nodes.reads(), under),
            Self::Call(function, arguments) => {
                let (position, size) = (*function == Function::Position, *function == Function::Last);
                Reads { node: *function == Function::Lang, position, size, ..none }.and(all(arguments))
            }
            Self::Host(.., arguments) => {
                Reads { node: arguments.is_empty(), outside: true, ..none }.and(all(arguments))
            }
        }
    }
}

impl Reads {
    fn and(self, other: Self) -> Self {
        Self {
            node: self.node || other.node,
            position: self.position || other.position,
            size: self.size || other.size,
            outside: self.outside || other.outside,
            locals: self.locals || other.locals,
        }
    }
}

impl Predicate {
    pub fn new(condition: Expr) -> Self {
        Self { reads: condition.reads(), condition }
    }

    /// Whether it depends on the other nodes that it is asked of.
    pub fn is_positional(&self) -> bool {
        self.reads.position || self.reads.size || matches!(self.condition.ty(), Type::Number | Type::Unknown)
    }
}

impl Step {
    pub fn any(axis: Axis) -> Self {
        Self { axis, test: Test::Node, predicates: Vec::new() }
    }

    pub fn is_any(&self, axis: Axis) -> bool {
        self.axis == axis && matches!(self.test, Test::Node) && self.predicates.is_empty()
    }

    pub fn is_positional(&self) -> bool {
        self.predicates.iter().any(Predicate::is_positional)
    }
}

impl Test {
    #[inline(always)]
    pub fn admits(&self, node: Node, principal: Kind) -> bool {
        match self {
            Self::Name(name) if principal == Kind::Namespace => node.name() == name.get(),
            Self::Name(name) => node.kind() == principal && node.is_named(name.get()),
            Self::Namespace(uri) => node.kind() == principal && node.name().uri == &**uri,
            Self::Principal => node.kind() == principal,
            Self::Kind(kind) => node.kind() == *kind,
            Self::Instruction(target) => node.kind() == Kind::Instruction && node.name().local == &**target,
            Self::Node => true,
        }
    }
}
