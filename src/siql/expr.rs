//! Typed expressions over single rows. They read no bag but one that a row holds.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;

use super::{Comparison, Membership, Op};
use crate::diagnostic::Span;
use crate::value::{Type, Value};

/// In a step the only variable is [`Variable::ROW`]. Lowering has more, and removes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable(pub usize);

impl Variable {
    pub const ROW: Self = Self(0);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expr(Arc<Node>);

#[derive(Debug, PartialEq, Eq)]
struct Node {
    kind: Kind,
    ty: Type,
    size: usize,
    height: usize,
    has_member: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A single value or null; never a tuple, record or bag.
    Constant(Value),
    Variable(Variable),
    /// A part of a tuple or a field of a record.
    Part(Expr, usize),
    /// A tuple or a record, as its type says.
    Pack(Vec<Expr>),
    Call(Op, Vec<Expr>, Span),
}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.kind.hash(state);
    }
}

impl Kind {
    fn children(&self) -> &[Expr] {
        match self {
            Self::Constant(_) | Self::Variable(_) => &[],
            Self::Part(whole, _) => std::slice::from_ref(whole),
            Self::Pack(children) | Self::Call(_, children, _) => children,
        }
    }
}

impl Expr {
    pub fn new(kind: Kind, ty: Type) -> Self {
        let children = kind.children();
        let size = children.iter().fold(1usize, |size, child| size.saturating_add(child.size()));
        let height = 1 + children.iter().map(Self::height).max().unwrap_or(0);
        let has_member =
            matches!(kind, Kind::Call(Op::Member(..), ..)) || children.iter().any(|child| child.0.has_member);
        Self(Arc::new(Node { kind, ty, size, height, has_member }))
    }

    /// A number that its copies have, and no equal expression that is made while it lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub fn ty(&self) -> &Type {
        &self.0.ty
    }

    /// How many nodes it has, written out as a tree.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn height(&self) -> usize {
        self.0.height
    }

    pub fn children(&self) -> &[Expr] {
        self.kind().children()
    }

    pub fn constant(value: Value) -> Self {
        let ty = Type::of_scalar(&value);
        Self::new(Kind::Constant(value), ty)
    }

    pub fn null(ty: Type) -> Self {
        Self::new(Kind::Constant(Value::Null), ty)
    }

    pub fn bool(value: bool) -> Self {
        Self::constant(Value::Bool(value))
    }

    pub fn int(value: i64) -> Self {
        Self::constant(Value::Int(value))
    }

    pub fn row(ty: Type) -> Self {
        Self::new(Kind::Variable(Variable::ROW), ty)
    }

    pub fn tuple(parts: impl IntoIterator<Item = Expr>) -> Self {
        Self::pack(&Type::tuple([]), parts.into_iter().collect())
    }

    pub fn pair(first: Expr, second: Expr) -> Self {
        Self::tuple([first, second])
    }

    /// A tuple, or the one part itself, since there are no tuples of one.
    pub fn bundle(parts: Vec<Expr>) -> Self {
        <[Expr; 1]>::try_from(parts).map_or_else(Self::tuple, |[only]| only)
    }

    /// Undoes [`Self::bundle`] of `count` parts.
    pub fn unbundle(&self, index: usize, count: usize) -> Self {
        if count == 1 { self.clone() } else { self.part(index) }
    }

    /// A tuple, or a record with the field names of `shape`.
    pub fn pack(shape: &Type, parts: Vec<Expr>) -> Self {
        let ty = shape.with_parts(parts.iter().map(|part| part.ty().clone()));
        Self::new(Kind::Pack(parts), ty)
    }

    pub fn part(&self, index: usize) -> Self {
        match self.kind() {
            _ if *self.ty() == Type::Null => self.clone(),
            Kind::Pack(parts) => parts[index].clone(),
            Kind::Constant(_) => Self::null(self.ty().part(index).clone()),
            _ => Self::new(Kind::Part(self.clone(), index), self.ty().part(index).clone()),
        }
    }

    /// The same value in a type that its own widens to.
    pub fn cast(&self, ty: &Type, span: Span) -> Self {
        if self.ty() == ty {
            return self.clone();
        }
        match self.kind() {
            Kind::Constant(value) if let Some(value) = value.widen(ty) => Self::new(Kind::Constant(value), ty.clone()),
            Kind::Pack(parts) => {
                let parts =
                    (0..parts.len()).map(|index| parts[ty.counterpart(index, self.ty())].cast(ty.part(index), span));
                Self::pack(ty, parts.collect())
            }
            _ => Self::new(Kind::Call(Op::Cast, vec![self.clone()], span), ty.clone()),
        }
    }

    /// A call that cannot fail, on arguments that already have the types it needs.
    pub fn plain(op: Op, arguments: Vec<Expr>, ty: Type) -> Self {
        Self::new(Kind::Call(op, arguments, Span::default()), ty)
    }

    pub fn test(op: Op, arguments: impl IntoIterator<Item = Expr>) -> Self {
        Self::plain(op, arguments.into_iter().collect(), Type::Bool)
    }

    pub fn negated(&self) -> Self {
        Self::test(Op::Not, [self.clone()])
    }

    pub fn is_null(&self) -> Self {
        Self::test(Op::IsNull, [self.clone()])
    }

    /// The value, or null where it fails.
    pub fn lenient(&self) -> Self {
        Self::plain(Op::Try, vec![self.clone()], self.ty().clone())
    }

    /// Whether this condition is true, rather than false or null.
    pub fn is_true(&self) -> Self {
        Self::test(Op::Coalesce, [self.clone(), Self::bool(false)])
    }

    /// The elements of this bag, each after its place in the bag's order.
    pub fn numbered(&self) -> Self {
        Self::plain(
            Op::Numbered,
            vec![self.clone()],
            Type::bag(Type::pair(Type::Int, self.ty().element().clone()), false),
        )
    }

    pub fn differs_from_zero(&self) -> Self {
        Self::test(Op::Compare(Comparison::NotEqual), [self.clone(), Self::int(0).cast(self.ty(), Span::default())])
    }

    /// The conditions joined by `Op::And` or `Op::Or`; there is at least one.
    pub fn connect(op: Op, conditions: Vec<Expr>) -> Self {
        <[Expr; 1]>::try_from(conditions).map_or_else(|several| Self::test(op, several), |[only]| only)
    }

    pub fn conjuncts(&self) -> Vec<Expr> {
        match self.kind() {
            Kind::Call(Op::And, parts, _) => parts.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self.clone()],
        }
    }

    /// The conditions under which this call evaluates the operand that follows the `earlier` ones.
    pub fn guards(&self, earlier: &[Expr]) -> Vec<Expr> {
        match (self.kind(), earlier) {
            (Kind::Call(Op::If, ..), [condition]) => vec![condition.is_true()],
            (Kind::Call(Op::If, ..), [condition, _]) => vec![condition.is_true().negated()],
            (Kind::Call(Op::And, ..), _) => {
                earlier.iter().map(|operand| operand.negated().is_true().negated()).collect()
            }
            (Kind::Call(Op::Or, ..), _) => earlier.iter().map(|operand| operand.is_true().negated()).collect(),
            (Kind::Call(Op::Coalesce, ..), _) => earlier.iter().map(Self::is_null).collect(),
            _ => Vec::new(),
        }
    }

    /// Each `member` in it: its test, its call, and the conditions under which that is evaluated.
    pub fn members(&self) -> Vec<(Membership, Expr, Vec<Expr>)> {
        let mut found = Vec::new();
        if let Kind::Call(Op::Member(set, matching), probe, _) = self.kind() {
            found.push((
                Membership { set: *set, probe: probe[0].clone(), matching: *matching, negated: false },
                self.clone(),
                Vec::new(),
            ));
        }
        for (index, operand) in self.children().iter().enumerate().filter(|(_, operand)| operand.0.has_member) {
            let guarded = |(test, call, guard): (_, _, Vec<Expr>)| {
                (test, call, [self.guards(&self.children()[..index]), guard].concat())
            };
            found.extend(operand.members().into_iter().map(guarded));
        }
        found
    }

    /// Where a call was written, if anywhere.
    pub fn span(&self) -> Option<Span> {
        if let Kind::Call(_, _, span) = self.kind() {
            Some(*span).filter(|span| *span != Span::default())
        } else {
            None
        }
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let Kind::Constant(value) = self.kind() { Some(value) } else { None }
    }

    pub fn is_row(&self) -> bool {
        *self.kind() == Kind::Variable(Variable::ROW)
    }

    /// The first variable that it reads.
    pub fn variable(&self) -> Option<&Expr> {
        if let Kind::Variable(_) = self.kind() { Some(self) } else { self.children().iter().find_map(Self::variable) }
    }

    /// The variable of a path: a variable, or a part of a path.
    pub fn root(&self) -> Option<Variable> {
        match self.kind() {
            Kind::Variable(variable) => Some(*variable),
            Kind::Part(whole, _) => whole.root(),
            _ => None,
        }
    }

    /// This path, and each that it leads on from.
    pub fn wholes(&self) -> impl Iterator<Item = &Expr> {
        std::iter::successors(
            Some(self),
            |path| if let Kind::Part(whole, _) = path.kind() { Some(whole) } else { None },
        )
    }

    /// Whether this path is `other` or leads on from it.
    pub fn is_within(&self, other: &Expr) -> bool {
        self.wholes().contains(other)
    }

    /// Whether an expression reads this variable, or one of this tuple of variables.
    pub fn binds(&self, path: &Expr) -> bool {
        Self::bound_by([self])(path)
    }

    /// The same test for any of several binders, to be asked of many expressions.
    pub fn bound_by<'a>(binders: impl IntoIterator<Item = &'a Expr>) -> impl Fn(&Expr) -> bool {
        let variables: HashSet<_> = binders.into_iter().flat_map(Self::paths).collect();
        move |expr| expr.paths().iter().flat_map(Self::wholes).any(|whole| variables.contains(whole))
    }

    /// The paths that it reads, with repeats.
    pub fn paths(&self) -> Vec<Expr> {
        if self.root().is_some() { vec![self.clone()] } else { self.children().iter().flat_map(Self::paths).collect() }
    }

    /// Whether some row could make it an error.
    pub fn can_fail(&self) -> bool {
        match self.kind() {
            Kind::Call(Op::Try | Op::ErrorOf, ..) => false,
            Kind::Call(op, ..) if op.can_fail() => true,
            _ => self.children().iter().any(Self::can_fail),
        }
    }

    /// The same node over other children of the same types.
    pub fn with_children(&self, children: Vec<Expr>) -> Self {
        match self.kind() {
            Kind::Constant(_) | Kind::Variable(_) => self.clone(),
            Kind::Part(_, index) => children[0].part(*index),
            Kind::Pack(_) => Self::new(Kind::Pack(children), self.ty().clone()),
            Kind::Call(op, _, span) => Self::new(Kind::Call(*op, children, *span), self.ty().clone()),
        }
    }

    /// Replaces the outermost expressions for which `replace` has an answer.
    pub fn rewrite(&self, replace: &impl Fn(&Expr) -> Option<Expr>) -> Self {
        replace(self)
            .unwrap_or_else(|| self.with_children(self.children().iter().map(|child| child.rewrite(replace)).collect()))
    }

    pub fn replacing(&self, old: &Expr, new: &Expr) -> Self {
        self.rewrite(&|part| (part == old).then(|| new.clone()))
    }

    /// This function of a row, applied to `argument`.
    pub fn of(&self, argument: &Expr) -> Self {
        self.rewrite(&|expr| expr.is_row().then(|| argument.clone()))
    }
}

/// The paths without repeats, and without those that another one covers.
pub fn widest(paths: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let paths = paths.into_iter().unique().collect_vec();
    let all: HashSet<&Expr> = paths.iter().collect();
    let covered = |path: &Expr| path.wholes().skip(1).any(|whole| all.contains(whole));
    paths.iter().filter(|path| !covered(path)).cloned().collect()
}
