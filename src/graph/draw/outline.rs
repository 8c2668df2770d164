//! What a picture shows: `part-of` as nesting, `instance-of` as a note beside a name, and the other edges as lines.

use std::collections::BTreeMap;

use itertools::Itertools;
use petgraph::graph::NodeIndex;

use crate::graph::{EdgeKind, Graph, NodeKind, Side, Store};
use crate::text::{escaped, one_line};

pub struct Outline<'a> {
    pub graph: &'a Graph,
    pub owners: Vec<Owner>,
    pub lines: Vec<Line>,
    types: Vec<Option<NodeIndex>>,
    is_copy: Vec<bool>,
}

/// A recordset or activity, with what is drawn inside it.
#[derive(Default)]
pub struct Owner {
    pub node: NodeIndex,
    pub schemas: BTreeMap<Side, Vec<NodeIndex>>,
    pub parameters: Vec<NodeIndex>,
    /// Constants and functions.
    pub terms: Vec<NodeIndex>,
}

#[derive(Clone, Copy)]
pub struct Line {
    pub from: NodeIndex,
    pub to: NodeIndex,
    pub kind: EdgeKind,
}

impl<'a> Outline<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let count = graph.nodes().count();
        let (mut types, mut is_copy, mut has_edge) = (vec![None; count], vec![false; count], vec![false; count]);
        let mut lines = Vec::new();
        for (from, to, kind) in graph.edges() {
            (has_edge[from.index()], has_edge[to.index()]) = (true, true);
            is_copy[to.index()] |= kind == EdgeKind::Provider;
            match kind {
                EdgeKind::PartOf => {}
                EdgeKind::InstanceOf => types[from.index()] = Some(to),
                _ => lines.push(Line { from, to, kind }),
            }
        }
        let mut owners = BTreeMap::new();
        for (index, node) in graph.nodes() {
            if matches!(node.kind, NodeKind::DataType | NodeKind::FunctionType) {
                continue;
            }
            let home = node.owner.unwrap_or(index);
            let owner = owners.entry(home).or_insert_with(|| Owner { node: home, ..Owner::default() });
            match node.kind {
                _ if home == index => {}
                NodeKind::Attribute(side) => owner.schemas.entry(side).or_default().push(index),
                // These say nothing once all their edges are left out.
                _ if !has_edge[index.index()] => {}
                NodeKind::Parameter => owner.parameters.push(index),
                _ => owner.terms.push(index),
            }
        }
        Self { graph, owners: owners.into_values().collect(), lines, types, is_copy }
    }

    /// Its name as one harmless line, cut if it is long.
    pub fn label(&self, node: NodeIndex) -> String {
        let is_term = matches!(self.graph[node].kind, NodeKind::Constant | NodeKind::Function);
        cut(&self.graph[node].label, if is_term { 18 } else { 36 })
    }

    /// The small text after a name. An attribute's type is given where it is stored or made, not at each copy.
    pub fn note(&self, node: NodeIndex) -> String {
        match self.graph[node].kind {
            NodeKind::Recordset(_) => self.class(node).into(),
            NodeKind::Attribute(side) if side == Side::Stored || !self.is_copy[node.index()] => {
                self.type_of(node).map(|name| cut(name, 16)).unwrap_or_default()
            }
            _ => String::new(),
        }
    }

    /// Its whole id, what it is, and its type.
    pub fn tooltip(&self, node: NodeIndex) -> String {
        let (id, label) = (&*self.graph[node].id, &*self.graph[node].label);
        let name = if id.ends_with(label) { id.into() } else { format!("{id} = {label}") };
        let kind = [self.class(node)].into_iter().chain(self.type_of(node)).join(", ");
        cut(&format!("{name} ({kind})"), 1000)
    }

    /// Its kind, with sources told from targets.
    pub fn class(&self, node: NodeIndex) -> &'static str {
        match self.graph[node].kind {
            NodeKind::Recordset(Store::Source) => "source",
            NodeKind::Recordset(Store::Target) => "target",
            kind => kind.name(),
        }
    }

    /// Whether `derived` lines should recede, since they mostly repeat what the regulators show.
    pub fn has_regulators(&self) -> bool {
        self.lines.iter().any(|line| line.kind == EdgeKind::Regulator && self.graph[line.to].owner.is_some())
    }

    /// Whether it carries rejected rows, which are drawn lighter than the main flow.
    pub fn is_rejection(&self, line: Line) -> bool {
        let is_rejected = |node| self.graph[node].kind == NodeKind::Attribute(Side::Rej);
        line.kind == EdgeKind::Provider && (is_rejected(line.from) || is_rejected(line.to))
    }

    fn type_of(&self, node: NodeIndex) -> Option<&str> {
        self.types[node.index()].map(|ty| &*self.graph[ty].label)
    }
}

impl Owner {
    pub fn parts(&self) -> impl Iterator<Item = NodeIndex> {
        self.terms.iter().chain(&self.parameters).chain(self.schemas.values().flatten()).copied()
    }
}

/// Spells out the characters that XML cannot hold, or that would disturb the text around them.
pub fn harmless(text: &str) -> String {
    escaped(text).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}

pub fn cut(text: &str, room: usize) -> String {
    // Characters of no width would otherwise be unlimited.
    let start: String = text.chars().take(2 * room).collect();
    one_line(&(harmless(&start) + if start.len() < text.len() { "…" } else { "" }), room)
}
