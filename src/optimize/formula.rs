//! Expressions over flat columns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::datatypes::DataType;

use crate::diagnostic::Span;
use crate::siql::{Comparison, Inline, Op, SourceId};
use crate::value::{Type, Value};

/// Names one column or stage. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Id(pub usize);

static NEXT_ID: AtomicUsize = AtomicUsize::new(0);

impl Id {
    pub fn fresh() -> Self {
        Self(NEXT_ID.fetch_add(1, Relaxed))
    }

    /// Keeps fresh ids apart from those that another process has made up to this one.
    #[cfg(feature = "cluster")]
    pub fn reserve(self) {
        NEXT_ID.fetch_max(self.0 + 1, Relaxed);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Column {
    pub id: Id,
    pub ty: DataType,
}

impl Column {
    pub fn fresh(ty: DataType) -> Self {
        Self { id: Id::fresh(), ty }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Formula(Arc<(Term, DataType, usize)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Term {
    Column(Id),
    Constant(Value),
    Call(Kernel, Vec<Formula>, Span),
}

/// Some columns of a stage, as a set of keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct KeyColumns {
    pub stage: Id,
    pub columns: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Kernel {
    /// The operation on single values. `If` takes any number of conditions, each before its value.
    Op(Op),
    /// Whether the operands are among the keys. Null matches null.
    In(KeyColumns),
    /// Whether computing any operand fails.
    Fails,
    /// The bag whose elements' columns are the operands, element after element.
    Bag(Type),
    /// The pairs `(n, element)` of a bag of this element type.
    Numbered(Type),
    /// A bag with each element, given as the columns `from`, replaced by `to`.
    Recast { from: Vec<Column>, to: Vec<Formula>, ordered: bool },
    /// As text the file, and as an int the line, of the source's row at a position.
    Place(SourceId, Option<Inline>),
    /// Bytes that sort as bags of this type do.
    BagKey(Type),
    /// The operands as one value that sorts as they do together; null where the first is null.
    Encode,
    /// One operand of an `Encode` over these types.
    Decode(Arc<[DataType]>, usize),
}

impl From<&Column> for Formula {
    fn from(column: &Column) -> Self {
        Self(Arc::new((Term::Column(column.id), column.ty.clone(), 1)))
    }
}

impl Formula {
    pub fn constant(value: Value, ty: DataType) -> Self {
        Self(Arc::new((Term::Constant(value), ty, 1)))
    }

    pub fn null(ty: DataType) -> Self {
        Self::constant(Value::Null, ty)
    }

    pub fn bool(value: bool) -> Self {
        Self::constant(Value::Bool(value), DataType::Boolean)
    }

    pub fn int(value: i64) -> Self {
        Self::constant(Value::Int(value), DataType::Int64)
    }

    /// The call, or something simpler where constants decide it.
    pub fn call(kernel: Kernel, mut operands: Vec<Formula>, ty: DataType, span: Span) -> Self {
        let constants: Vec<_> = operands.iter().map(Self::as_constant).collect();
        match (&kernel, &constants[..]) {
            (Kernel::Op(Op::IsNull), [Some(value)]) => return Self::bool(**value == Value::Null),
            (Kernel::Op(Op::Not), [Some(Value::Bool(value))]) => return Self::bool(!value),
            (Kernel::Op(Op::Same), [Some(a), Some(b)]) => return Self::bool(a == b),
            (Kernel::Op(Op::Compare(Comparison::Equal)), [Some(Value::Bool(a)), Some(Value::Bool(b))]) => {
                return Self::bool(a == b);
            }
            (Kernel::Op(Op::If), [Some(known), _, _]) => {
                return operands[if **known == Value::Bool(true) { 1 } else { 2 }].clone();
            }
            (Kernel::Op(Op::If), [_, Some(a), Some(b)]) if a == b && !operands[0].can_fail() => {
                return operands.remove(1);
            }
            (Kernel::Op(op @ (Op::And | Op::Or)), _) => {
                let neutral = Self::bool(*op == Op::And);
                operands.retain(|operand| *operand != neutral);
                if operands.len() <= 1 {
                    return operands.pop().unwrap_or(neutral);
                }
            }
            _ => {}
        }
        // A test has no fault to point at, and without a place it is equal to the same test written elsewhere.
        let span = if ty == DataType::Boolean && !matches!(kernel, Kernel::Op(op) if op.can_fail()) {
            Span::default()
        } else {
            span
        };
        let size = operands.iter().fold(1usize, |size, operand| size.saturating_add(operand.size()));
        Self(Arc::new((Term::Call(kernel, operands, span), ty, size)))
    }

    /// A condition that cannot fail itself.
    pub fn test(op: Op, operands: impl IntoIterator<Item = Formula>) -> Self {
        Self::call(Kernel::Op(op), operands.into_iter().collect(), DataType::Boolean, Span::default())
    }

    pub fn among(keys: KeyColumns, probe: Vec<Formula>) -> Self {
        Self::call(Kernel::In(keys), probe, DataType::Boolean, Span::default())
    }

    pub fn is_present(&self) -> Self {
        Self::test(Op::Not, [Self::test(Op::IsNull, [self.clone()])])
    }

    pub fn term(&self) -> &Term {
        &self.0.0
    }

    pub fn ty(&self) -> &DataType {
        &self.0.1
    }

    pub fn size(&self) -> usize {
        self.0.2
    }

    pub fn operands(&self) -> &[Formula] {
        if let Term::Call(_, operands, _) = self.term() { operands } else { &[] }
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let Term::Constant(value) = self.term() { Some(value) } else { None }
    }

    pub fn as_column(&self) -> Option<Id> {
        if let Term::Column(id) = self.term() { Some(*id) } else { None }
    }

    /// The two sides of an equality, and whether null matches null in it.
    pub fn as_equality(&self) -> Option<(&Formula, &Formula, bool)> {
        match self.term() {
            Term::Call(Kernel::Op(op @ (Op::Same | Op::Compare(Comparison::Equal))), sides, _) => {
                Some((&sides[0], &sides[1], *op == Op::Same))
            }
            _ => None,
        }
    }

    pub fn conjuncts(&self) -> Vec<Formula> {
        match self.term() {
            Term::Call(Kernel::Op(Op::And), parts, _) => parts.iter().flat_map(Self::conjuncts).collect(),
            Term::Constant(Value::Bool(true)) => Vec::new(),
            _ => vec![self.clone()],
        }
    }

    /// For an `or`, the conjuncts of each alternative.
    pub fn alternatives(&self) -> Option<Vec<Vec<Formula>>> {
        if let Term::Call(Kernel::Op(Op::Or), alternatives, _) = self.term() {
            Some(alternatives.iter().map(Self::conjuncts).collect())
        } else {
            None
        }
    }

    /// Calls `visit` on this formula and everything in it.
    pub fn walk(&self, visit: &mut impl FnMut(&Formula)) {
        visit(self);
        self.operands().iter().for_each(|operand| operand.walk(visit));
    }

    /// The columns that it reads, with repeats.
    pub fn columns(&self) -> Vec<Id> {
        let mut columns = Vec::new();
        self.walk(&mut |formula| columns.extend(formula.as_column()));
        columns
    }

    pub fn reads_only(&self, allowed: impl Fn(Id) -> bool) -> bool {
        let mut all = true;
        self.walk(&mut |formula| all = all && formula.as_column().is_none_or(&allowed));
        all
    }

    pub fn can_fail(&self) -> bool {
        match self.term() {
            Term::Call(Kernel::Op(Op::Try | Op::ErrorOf) | Kernel::Fails, ..) => false,
            Term::Call(Kernel::Op(op), ..) if op.can_fail() => true,
            _ => self.operands().iter().any(Self::can_fail),
        }
    }

    pub fn with_operands(&self, operands: Vec<Formula>) -> Self {
        match self.term() {
            Term::Call(kernel, _, span) => Self::call(kernel.clone(), operands, self.ty().clone(), *span),
            _ => self.clone(),
        }
    }

    /// The formula with the columns that `replace` knows replaced.
    pub fn substitute(&self, replace: &impl Fn(Id) -> Option<Formula>) -> Self {
        let replaced = self.as_column().and_then(replace);
        replaced.unwrap_or_else(|| {
            self.with_operands(self.operands().iter().map(|operand| operand.substitute(replace)).collect())
        })
    }
}
