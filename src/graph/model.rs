//! The nodes and edges of an architecture graph.

use std::fmt;

use petgraph::graph::{DiGraph, NodeIndex};

use crate::value::Name;

/// Owners come in the order the script declares them, each before its parts, and a schema's attributes in its order.
/// No two edges have the same ends and kind.
///
/// Zooming out of a recordset or activity removes its parts, and moves their edges to the owner itself. So any edge
/// may end at an owner, and an owner may have no parts.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(super) net: DiGraph<Node, EdgeKind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Unique in its graph: `PS1`, `PS1.QTY`, `SK.IN.QTY`, `SK.PAR.lookup`.
    pub id: Name,
    /// What to call it beside its owner: `PS1`, `QTY`, `lookup`, `1`, `int`.
    pub label: Name,
    pub kind: NodeKind,
    /// The recordset or activity that it belongs to, even where `part-of` edges are left out. Types have none.
    /// Functions and constants belong to the activity that uses them, without a `part-of` edge.
    pub owner: Option<NodeIndex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Recordset(Store),
    Activity,
    Attribute(Side),
    Parameter,
    Function,
    Constant,
    DataType,
    FunctionType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Source,
    Target,
}

/// Which of its owner's schemas an attribute is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    /// A recordset's only one.
    Stored,
    /// An activity's input, numbered from 1 if it has several.
    In(Option<usize>),
    Out,
    Rej,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum EdgeKind {
    /// From an attribute or parameter to its owner.
    PartOf,
    /// From an attribute, constant or function to its type.
    InstanceOf,
    /// From an attribute to one that copies it unchanged.
    Provider,
    /// From a term to a parameter, and from that to the output it computes.
    Regulator,
    /// From a term to an output that is computed from it, or under a condition on it.
    Derived,
}

impl Graph {
    pub fn nodes(&self) -> impl Iterator<Item = (NodeIndex, &Node)> {
        self.net.node_indices().map(|index| (index, &self.net[index]))
    }

    pub fn edges(&self) -> impl Iterator<Item = (NodeIndex, NodeIndex, EdgeKind)> {
        self.net.raw_edges().iter().map(|edge| (edge.source(), edge.target(), edge.weight))
    }
}

impl std::ops::Index<NodeIndex> for Graph {
    type Output = Node;

    fn index(&self, index: NodeIndex) -> &Node {
        &self.net[index]
    }
}

impl NodeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Recordset(_) => "recordset",
            Self::Activity => "activity",
            Self::Attribute(_) => "attribute",
            Self::Parameter => "parameter",
            Self::Function => "function",
            Self::Constant => "constant",
            Self::DataType => "data-type",
            Self::FunctionType => "function-type",
        }
    }
}

impl EdgeKind {
    pub const ALL: [Self; 5] = [Self::PartOf, Self::InstanceOf, Self::Provider, Self::Regulator, Self::Derived];

    pub fn name(self) -> &'static str {
        match self {
            Self::PartOf => "part-of",
            Self::InstanceOf => "instance-of",
            Self::Provider => "provider",
            Self::Regulator => "regulator",
            Self::Derived => "derived",
        }
    }
}

/// `IN`, `IN2`, `OUT` or `REJ`; nothing for a recordset.
impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stored => Ok(()),
            Self::In(None) => f.write_str("IN"),
            Self::In(Some(number)) => write!(f, "IN{number}"),
            Self::Out => f.write_str("OUT"),
            Self::Rej => f.write_str("REJ"),
        }
    }
}
