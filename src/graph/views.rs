//! Smaller graphs that are made from a whole one.

use std::collections::HashSet;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::model::{EdgeKind, Graph, Node, NodeKind};
use crate::value::Name;

impl Graph {
    /// The recordsets and activities.
    pub fn owners(&self) -> impl Iterator<Item = (NodeIndex, &Name)> {
        let owners = self.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Recordset(_) | NodeKind::Activity));
        owners.map(|(index, node)| (index, &node.id))
    }

    /// The owners whose names pass the test take the place of their parts.
    pub fn zoomed_out(&self, is_chosen: impl Fn(&str) -> bool) -> Self {
        let closed: HashSet<_> = self.owners().filter(|(_, name)| is_chosen(name)).map(|(owner, _)| owner).collect();
        let place = |node: NodeIndex| self[node].owner.filter(|owner| closed.contains(owner)).unwrap_or(node);
        let is_shown = |node: NodeIndex| {
            !is_type(&self[node]) || self.net.neighbors_directed(node, Incoming).any(|it| place(it) == it)
        };
        self.contracted(|node| is_shown(node).then(|| place(node)), |_| true)
    }

    /// Only the edges of these kinds, and the nodes that they touch. Recordsets and activities always stay.
    pub fn with_edges(&self, kinds: &[EdgeKind]) -> Self {
        let edges = self.edges().filter(|(.., kind)| kinds.contains(kind));
        let kept: HashSet<_> = edges.flat_map(|(from, to, _)| [from, to]).chain(self.owners().map(|it| it.0)).collect();
        self.contracted(|node| kept.contains(&node).then_some(node), |kind| kinds.contains(&kind))
    }

    /// `place` keeps a node, drops it, or gives the node that takes over its edges to others, apart from its type.
    pub(super) fn contracted(
        &self,
        place: impl Fn(NodeIndex) -> Option<NodeIndex>,
        keep: impl Fn(EdgeKind) -> bool,
    ) -> Self {
        let (places, mut graph): (Vec<_>, _) = (self.net.node_indices().map(place).collect(), Self::default());
        let mut moved: Vec<Option<NodeIndex>> = vec![None; places.len()];
        for (index, node) in self.nodes() {
            moved[index.index()] = match places[index.index()] {
                Some(place) if place == index => {
                    let owner = node.owner.and_then(|owner| moved[owner.index()]);
                    Some(graph.net.add_node(Node { owner, ..node.clone() }))
                }
                place => place.and_then(|place| moved[place.index()]),
            };
        }
        let mut seen = HashSet::new();
        for (from, to, kind) in self.edges().filter(|(.., kind)| keep(*kind)) {
            let is_own = kind != EdgeKind::InstanceOf || places[from.index()] == Some(from);
            if let (Some(from), Some(to)) = (moved[from.index()], moved[to.index()])
                && from != to
                && is_own
                && seen.insert((from, to, kind))
            {
                graph.net.add_edge(from, to, kind);
            }
        }
        graph
    }
}

fn is_type(node: &Node) -> bool {
    matches!(node.kind, NodeKind::DataType | NodeKind::FunctionType)
}
