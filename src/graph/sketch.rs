//! A graph that is being put together.

use foldhash::{HashMap, HashSet};
use petgraph::graph::NodeIndex;

use super::columns;
use super::model::{EdgeKind, Graph, Node, NodeKind, Side};
use crate::value::{Name, Type};

#[derive(Default)]
pub struct Sketch {
    pub graph: Graph,
    ids: HashSet<Name>,
    /// How many nodes have wanted an id that was taken.
    repeats: HashMap<Name, usize>,
    /// The instances of each type. Types are added last, so that they take no name that the script has.
    types: HashMap<(String, bool), Vec<NodeIndex>>,
}

impl Sketch {
    /// An id that is taken gets a number after it.
    fn add(&mut self, wanted: Name, label: Name, kind: NodeKind, owner: Option<NodeIndex>) -> NodeIndex {
        let mut id = wanted.clone();
        while !self.ids.insert(id.clone()) {
            let repeats = self.repeats.entry(wanted.clone()).or_insert(1);
            *repeats += 1;
            id = format!("{wanted} ({repeats})").into();
        }
        let label = if owner.is_none() && matches!(kind, NodeKind::Activity | NodeKind::Recordset(_)) {
            id.clone()
        } else {
            label
        };
        self.graph.net.add_node(Node { id, label, kind, owner })
    }

    pub fn owner(&mut self, name: &Name, kind: NodeKind) -> NodeIndex {
        self.add(name.clone(), name.clone(), kind, None)
    }

    pub fn part(&mut self, owner: NodeIndex, kind: NodeKind, label: &str) -> NodeIndex {
        let owner_id = &self.graph[owner].id;
        let id = match kind {
            NodeKind::Attribute(Side::Stored) => format!("{owner_id}.{label}"),
            NodeKind::Attribute(side) => format!("{owner_id}.{side}.{label}"),
            NodeKind::Parameter => format!("{owner_id}.PAR.{label}"),
            NodeKind::Function => format!("{owner_id}.FUN.{label}"),
            _ => format!("{owner_id}.CONST.{label}"),
        };
        let part = self.add(id.into(), label.into(), kind, Some(owner));
        if matches!(kind, NodeKind::Attribute(_) | NodeKind::Parameter) {
            self.link(part, owner, EdgeKind::PartOf);
        }
        part
    }

    /// A part that is an instance of the type with this name.
    pub fn instance(&mut self, owner: NodeIndex, kind: NodeKind, label: &str, ty: String) -> NodeIndex {
        let part = self.part(owner, kind, label);
        self.types.entry((ty, kind == NodeKind::Function)).or_default().push(part);
        part
    }

    /// An attribute for each column of a row.
    pub fn schema(&mut self, owner: NodeIndex, side: Side, row: &Type) -> Vec<NodeIndex> {
        let kind = NodeKind::Attribute(side);
        columns(row).iter().map(|column| self.instance(owner, kind, &column.heading, column.ty.to_string())).collect()
    }

    pub fn link(&mut self, from: NodeIndex, to: NodeIndex, kind: EdgeKind) {
        self.graph.net.add_edge(from, to, kind);
    }

    pub fn finish(mut self) -> Graph {
        let mut types = Vec::from_iter(std::mem::take(&mut self.types));
        types.sort_by_key(|(_, instances)| instances[0]);
        for ((name, is_function), instances) in types {
            let (name, kind) =
                (Name::from(name), if is_function { NodeKind::FunctionType } else { NodeKind::DataType });
            let ty = self.add(name.clone(), name, kind, None);
            instances.into_iter().for_each(|instance| self.link(instance, ty, EdgeKind::InstanceOf));
        }
        self.graph
    }
}
