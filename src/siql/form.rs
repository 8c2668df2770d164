//! The forms that a step can have.

use super::{Expr, Op, SourceId, StepId};
use crate::diagnostic::Span;
use crate::value::Type;

/// Each expression in a form is a function of one row of the form's input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Source(SourceId, Extent),
    /// The paper's form 1.
    Constant(Vec<Expr>),
    /// Form 2.
    Union(Vec<StepId>),
    /// Form 3. When `keyed`, rows are pairs, and those with one first part are a bag of their own.
    Monus {
        left: StepId,
        right: StepId,
        keyed: bool,
    },
    /// Forms 4 and 8: `group` is the aggregate that collects.
    Group(Aggregator, StepId),
    /// Form 5. Ties break by the whole row.
    Sort(StepId, Vec<SortKey>),
    /// Form 6.
    Distinct(StepId),
    /// Form 7, as a bag of one.
    Aggregate(Aggregate, StepId),
    /// Form 9. A row is the [`Expr::bundle`] of the inputs' rows; each condition guards the next.
    Join(Vec<StepId>, Vec<Expr>),
    /// Forms 10 and 11.
    Member(StepId, Membership),
    /// Form 12.
    Map(StepId, Expr),
    /// The first rows, as many as the bag of one `count` says. When `keyed`, that many for each first part.
    Take {
        input: StepId,
        count: StepId,
        keyed: bool,
    },
    /// Pairs of a row and each element of a bag that it holds.
    Unnest(StepId, Expr),
    /// Pairs of a `left` row and each `right` pair whose first part is its `key`, or of the row and null.
    Outer {
        left: StepId,
        right: StepId,
        key: Expr,
    },
    /// The distinct values that a correlated bag is computed for. No trace passes through it.
    Keys(StepId),
    /// Pairs `(n, row)`, from 1: as a source or constant bag holds them, else in the order they print.
    Positions(StepId),
    /// Pairs of a value and the row that it is for; for `Latest`, the winning rows themselves.
    Window(StepId, Window),
    /// Pairs of a source's row and its `(file, line)`.
    Located(StepId),
    /// One empty row, for a comprehension without a generator.
    Unit,
}

/// Which of a source's three constructs a step is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Extent {
    Rows,
    Keys,
    Attribute(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub value: Expr,
    pub descending: bool,
}

/// Ordered work on the rows of each partition. Ties in `order` break as the input prints.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub partition: Expr,
    pub order: Vec<SortKey>,
    pub function: Windowing,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Windowing {
    /// 1, 2, 3, ...
    Number,
    /// Rows that tie in the order share a rank. Unless `dense`, ranks are skipped after them.
    Rank { dense: bool },
    /// The row before or after, or null.
    Neighbour { earlier: bool },
    /// An aggregate of some rows of the partition. The order is one ascending single value, the row's place.
    Framed(Frame),
    /// Only the first row.
    Latest,
}

/// For each row, it aggregates the `value` of the rows whose place is from `low` to `high`. A missing bound is open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub aggregate: Aggregate,
    pub value: Expr,
    pub low: Option<Expr>,
    pub high: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Membership {
    pub set: StepId,
    pub probe: Expr,
    pub matching: Matching,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Matching {
    /// As `=` does: a null matches nothing.
    Equal,
    /// Null matches null.
    Same,
    /// Pairs from a correlated bag: their keys are the same, and their elements are equal or, with `nulls`, the same.
    Keyed { nulls: bool },
}

impl Matching {
    /// The same test within the pairs that have the row's key.
    pub fn keyed(self) -> Self {
        Self::Keyed { nulls: self == Self::Same }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Aggregate {
    Count,
    /// SQL's count of a column, which skips nulls.
    CountValues,
    Sum,
    /// SQL's sum, which is null of no numbers.
    SumOrNull,
    Avg,
    /// That of a sample of floats.
    Variance,
    Min,
    Max,
    /// The values themselves, as a bag held in a row.
    Collect {
        ordered: bool,
    },
}

/// One aggregate, or one for each part of a tuple or record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Aggregator {
    One(Aggregate),
    Parts(Vec<Aggregator>),
}

impl Extent {
    pub fn all(columns: usize) -> impl Iterator<Item = Self> {
        [Self::Rows, Self::Keys].into_iter().chain((0..columns).map(Self::Attribute))
    }
}

impl Aggregate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::CountValues => "countValues",
            Self::Sum => "sum",
            Self::SumOrNull => "sumOrNull",
            Self::Avg => "avg",
            Self::Variance => "variance",
            Self::Min => "min",
            Self::Max => "max",
            Self::Collect { .. } => "(\\bag -> bag)",
        }
    }

    /// The narrowest type that it reads.
    pub fn least_operand(self) -> Type {
        match self {
            Self::Sum | Self::SumOrNull | Self::Avg => Type::Int,
            Self::Variance => Type::Float,
            Self::Count | Self::CountValues | Self::Min | Self::Max | Self::Collect { .. } => Type::Null,
        }
    }

    pub fn result(self, value: &Type) -> Type {
        match self {
            Self::Count | Self::CountValues => Type::Int,
            Self::Avg | Self::Variance => Type::Float,
            Self::Sum | Self::SumOrNull | Self::Min | Self::Max => value.clone(),
            Self::Collect { ordered } => Type::bag(value.clone(), ordered),
        }
    }

    /// What it gives when there is nothing to aggregate.
    pub fn of_nothing(self, value: &Type) -> Expr {
        let ty = self.result(value);
        match self {
            Self::Count | Self::CountValues | Self::Sum => Expr::int(0).cast(&ty, Span::default()),
            Self::SumOrNull | Self::Avg | Self::Variance | Self::Min | Self::Max => Expr::null(ty),
            Self::Collect { .. } => Expr::plain(Op::Bag, Vec::new(), ty),
        }
    }
}

impl Aggregator {
    pub fn result(&self, value: &Type) -> Type {
        match self {
            Self::One(aggregate) => aggregate.result(value),
            Self::Parts(parts) => value.with_parts(parts.iter().zip(value.parts()).map(|(part, ty)| part.result(ty))),
        }
    }

    /// Each aggregate, with the part of `value` that it reads.
    pub fn leaves(&self, value: Expr) -> Vec<(Aggregate, Expr)> {
        match self {
            Self::One(aggregate) => vec![(*aggregate, value)],
            Self::Parts(parts) => {
                parts.iter().enumerate().flat_map(|(index, part)| part.leaves(value.part(index))).collect()
            }
        }
    }
}

impl Window {
    /// The expressions that it evaluates.
    pub fn exprs(&self) -> Vec<&Expr> {
        let frame = if let Windowing::Framed(frame) = &self.function { Some(frame) } else { None };
        let framed =
            frame.into_iter().flat_map(|frame| [&frame.value].into_iter().chain(&frame.low).chain(&frame.high));
        self.order.iter().map(|key| &key.value).chain([&self.partition]).chain(framed).collect()
    }

    /// The same window with each of [`Self::exprs`] replaced, in turn.
    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let order = self.order.iter().map(|key| SortKey { value: replace(&key.value), ..*key }).collect();
        let partition = replace(&self.partition);
        let function = match &self.function {
            Windowing::Framed(Frame { aggregate, value, low, high }) => Windowing::Framed(Frame {
                aggregate: *aggregate,
                value: replace(value),
                low: low.as_ref().map(&mut replace),
                high: high.as_ref().map(&mut replace),
            }),
            other => other.clone(),
        };
        Self { partition, order, function }
    }
}

impl Windowing {
    /// The type of the window's rows, from that of its input's.
    pub fn result(&self, row: &Type) -> Type {
        match self {
            Self::Number | Self::Rank { .. } => Type::pair(Type::Int, row.clone()),
            Self::Neighbour { .. } => Type::pair(row.clone(), row.clone()),
            Self::Framed(frame) => Type::pair(frame.aggregate.result(frame.value.ty()), row.clone()),
            Self::Latest => row.clone(),
        }
    }
}

impl SortKey {
    pub fn of(&self, argument: &Expr) -> Self {
        Self { value: self.value.of(argument), descending: self.descending }
    }
}

impl Form {
    pub fn inputs(&self) -> Vec<StepId> {
        [self.streams(), self.tables()].concat()
    }

    /// The inputs that it looks values up in.
    pub fn tables(&self) -> Vec<StepId> {
        let (own, exprs) = match self {
            Self::Member(_, test) => (Some(test.set), std::slice::from_ref(&test.probe)),
            Self::Take { count, .. } => (Some(*count), &[][..]),
            Self::Join(_, conditions) => (None, &conditions[..]),
            Self::Map(_, function) => (None, std::slice::from_ref(function)),
            _ => (None, &[][..]),
        };
        own.into_iter().chain(exprs.iter().flat_map(Expr::members).map(|(test, ..)| test.set)).collect()
    }

    /// The expressions that it evaluates.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Constant(exprs) | Self::Join(_, exprs) => exprs.iter().collect(),
            Self::Map(_, expr)
            | Self::Unnest(_, expr)
            | Self::Outer { key: expr, .. }
            | Self::Member(_, Membership { probe: expr, .. }) => vec![expr],
            Self::Sort(_, keys) => keys.iter().map(|key| &key.value).collect(),
            Self::Window(_, window) => window.exprs(),
            _ => Vec::new(),
        }
    }

    /// Whether computing it from its inputs could be an error.
    pub fn can_fail(&self) -> bool {
        match self {
            Self::Constant(exprs) | Self::Join(_, exprs) => exprs.iter().any(Expr::can_fail),
            Self::Map(_, expr)
            | Self::Unnest(_, expr)
            | Self::Outer { key: expr, .. }
            | Self::Member(_, Membership { probe: expr, .. }) => expr.can_fail(),
            Self::Sort(_, keys) => keys.iter().any(|key| key.value.can_fail()),
            Self::Group(Aggregator::One(aggregate), _) | Self::Aggregate(aggregate, _) => {
                matches!(aggregate, Aggregate::Sum | Aggregate::SumOrNull | Aggregate::Variance)
            }
            Self::Group(..) | Self::Window(..) => true,
            Self::Source(..)
            | Self::Union(_)
            | Self::Monus { .. }
            | Self::Distinct(_)
            | Self::Take { .. }
            | Self::Keys(_)
            | Self::Positions(_)
            | Self::Located(_)
            | Self::Unit => false,
        }
    }

    /// The inputs whose rows it goes through.
    fn streams(&self) -> Vec<StepId> {
        match self {
            Self::Source(..) | Self::Constant(_) | Self::Unit => vec![],
            Self::Union(inputs) | Self::Join(inputs, _) => inputs.clone(),
            Self::Monus { left, right, .. } | Self::Outer { left, right, .. } => vec![*left, *right],
            Self::Member(input, _)
            | Self::Take { input, .. }
            | Self::Group(_, input)
            | Self::Sort(input, _)
            | Self::Distinct(input)
            | Self::Aggregate(_, input)
            | Self::Map(input, _)
            | Self::Unnest(input, _)
            | Self::Keys(input)
            | Self::Window(input, _)
            | Self::Located(input)
            | Self::Positions(input) => vec![*input],
        }
    }

    /// Whether its rows are data that a trace ends at.
    pub fn is_base(&self) -> bool {
        matches!(self, Self::Source(..) | Self::Constant(_))
    }
}
