//! The operators of a plan.

use super::formula::{Column, Formula, Id};
use crate::diagnostic::Span;
use crate::siql::{Aggregate, SourceId};

/// A tree of operators whose result is held in memory.
#[derive(Clone)]
pub struct Stage {
    pub node: Node,
    pub outputs: Vec<(Column, Formula)>,
}

/// How a step's rows are read from a stage: each formula is a constant or one of its columns.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Shape {
    pub stage: Id,
    pub row: Vec<Formula>,
    pub order: Option<Order>,
}

impl Shape {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.row.iter().chain(self.order.iter().flatten().map(|(key, _)| key))
    }
}

/// Sort keys, each with whether it descends. Nulls come last either way.
pub type Order = Vec<(Formula, bool)>;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Origin {
    Source(SourceId),
    Stage(Id),
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Node {
    /// One row without columns.
    #[default]
    Unit,
    /// `columns` are a source's by their index, or a stage's by their id. Each of `positions` counts rows from 1.
    Scan {
        origin: Origin,
        columns: Vec<(usize, Column)>,
        positions: Vec<Column>,
    },
    /// Rows of formulas that read no column.
    Values(Vec<Column>, Vec<Vec<Formula>>),
    /// Each condition guards the next.
    Filter(Box<Node>, Vec<Formula>),
    /// Adds columns.
    Compute(Box<Node>, Vec<(Column, Formula)>),
    Join(Vec<Node>, Vec<Formula>),
    /// Keeps every left row. Each pair is a left and a right key, in which null matches null.
    Outer(Box<[Node; 2]>, Vec<(Formula, Formula)>),
    /// Each input with its formula for each column.
    Union(Vec<Column>, Vec<(Node, Vec<Formula>)>),
    /// Without keys, it gives one row even of no input.
    Aggregate {
        input: Box<Node>,
        keys: Vec<(Column, Formula)>,
        measures: Vec<(Column, Measure)>,
    },
    /// Works on the rows of each partition, in order.
    Sorted {
        input: Box<Node>,
        partition: Vec<Formula>,
        order: Order,
        then: Sequence,
    },
    /// Gives each row once for each element of a bag, with the element's columns.
    Unnest {
        input: Box<Node>,
        bag: Formula,
        element: Vec<Column>,
    },
    /// Gives each row as many times as the formula says.
    Repeat(Box<Node>, Formula),
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Measure {
    /// Never `Collect`, which is a [`Sequence`].
    pub function: Aggregate,
    pub argument: Formula,
    pub span: Span,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Sequence {
    /// The first rows, as many as the one row of this shape says.
    Take(Shape),
    /// Adds a column that counts from 1.
    Number(Column),
    /// Adds the rank, in which rows with equal `peers` tie.
    Rank { rank: Column, peers: Vec<Formula>, dense: bool },
    /// Adds the `values` of the row before or after.
    Neighbour { columns: Vec<Column>, values: Vec<Formula>, earlier: bool },
    /// Adds an aggregate of each row's frame. The `operands` are its place, its bounds that are not `open`, and its value.
    Framed { result: Column, function: Aggregate, open: [bool; 2], operands: Vec<Formula>, span: Span },
    /// The first row, with a column for the bag of all rows' `element`. If `total`, also for no rows at all.
    Collect { bag: Column, element: Vec<Formula>, ordered: bool, total: bool },
}

impl Sequence {
    /// The columns that it adds.
    pub fn added(&self) -> &[Column] {
        match self {
            Self::Take(_) => &[],
            Self::Number(column)
            | Self::Rank { rank: column, .. }
            | Self::Framed { result: column, .. }
            | Self::Collect { bag: column, .. } => std::slice::from_ref(column),
            Self::Neighbour { columns, .. } => columns,
        }
    }

    /// What it reads of each row.
    pub fn operands(&self) -> &[Formula] {
        match self {
            Self::Take(_) | Self::Number(_) => &[],
            Self::Rank { peers: operands, .. }
            | Self::Neighbour { values: operands, .. }
            | Self::Framed { operands, .. }
            | Self::Collect { element: operands, .. } => operands,
        }
    }
}

impl Node {
    pub fn filter(self, conditions: Vec<Formula>) -> Self {
        match self {
            _ if conditions.is_empty() => self,
            Self::Filter(input, earlier) => Self::Filter(input, [earlier, conditions].concat()),
            _ => Self::Filter(Box::new(self), conditions),
        }
    }

    /// The columns that it gives.
    pub fn columns(&self) -> Vec<Column> {
        let added = |pairs: &[(Column, Formula)]| pairs.iter().map(|(column, _)| column.clone()).collect::<Vec<_>>();
        match self {
            Self::Unit => Vec::new(),
            Self::Scan { columns, positions, .. } => {
                columns.iter().map(|(_, column)| column).chain(positions).cloned().collect()
            }
            Self::Values(columns, _) | Self::Union(columns, _) => columns.clone(),
            Self::Filter(input, _) | Self::Repeat(input, _) => input.columns(),
            Self::Compute(input, computed) => [input.columns(), added(computed)].concat(),
            Self::Join(inputs, _) => inputs.iter().flat_map(Self::columns).collect(),
            Self::Outer(sides, _) => sides.iter().flat_map(Self::columns).collect(),
            Self::Aggregate { keys, measures, .. } => {
                added(keys).into_iter().chain(measures.iter().map(|(column, _)| column.clone())).collect()
            }
            Self::Sorted { input, then, .. } => [&input.columns(), then.added()].concat(),
            Self::Unnest { input, element, .. } => [input.columns(), element.clone()].concat(),
        }
    }

    /// The formulas that it evaluates itself.
    pub fn formulas(&self) -> Vec<&Formula> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Values(..) => Vec::new(),
            Self::Filter(_, conditions) | Self::Join(_, conditions) => conditions.iter().collect(),
            Self::Compute(_, computed) => computed.iter().map(|(_, formula)| formula).collect(),
            Self::Outer(_, keys) => keys.iter().flat_map(|(left, right)| [left, right]).collect(),
            Self::Union(_, inputs) => inputs.iter().flat_map(|(_, formulas)| formulas).collect(),
            Self::Aggregate { keys, measures, .. } => {
                keys.iter().map(|(_, key)| key).chain(measures.iter().map(|(_, measure)| &measure.argument)).collect()
            }
            Self::Sorted { partition, order, then, .. } => {
                partition.iter().chain(order.iter().map(|(key, _)| key)).chain(then.operands()).collect()
            }
            Self::Unnest { bag: formula, .. } | Self::Repeat(_, formula) => vec![formula],
        }
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Node> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Values(..) => Vec::new(),
            Self::Join(inputs, _) => inputs.iter_mut().collect(),
            Self::Outer(sides, _) => sides.iter_mut().collect(),
            Self::Union(_, inputs) => inputs.iter_mut().map(|(input, _)| input).collect(),
            Self::Filter(input, _)
            | Self::Compute(input, _)
            | Self::Repeat(input, _)
            | Self::Aggregate { input, .. }
            | Self::Sorted { input, .. }
            | Self::Unnest { input, .. } => vec![input],
        }
    }
}
