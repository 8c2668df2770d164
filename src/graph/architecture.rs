//! The graph of a script, with what only the script as a whole can tell.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::derive::Deriving;
use super::load::{Load, Unit};
use super::model::{EdgeKind, Graph, NodeKind};
use super::uses::{Role, Uses};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::io::Dataset;
use crate::io::secret::Secrets;
use crate::siql::{Extent, StepId};

const MAX_EDGES: usize = 20_000_000;

#[derive(Debug)]
pub struct Architecture {
    pub graph: Graph,
    /// One for each target or, if there is none, for each activity that nothing reads.
    pub lineage: Vec<Lineage>,
    /// The attributes of sources that have no bearing on any target or result, not even through a condition.
    pub unused: Vec<NodeIndex>,
    /// Where the recordsets are kept, unless it is in the script.
    pub datasets: HashMap<NodeIndex, Dataset>,
    needs: HashMap<NodeIndex, Vec<NodeIndex>>,
}

/// The attributes of sources behind a target or an activity's output.
#[derive(Debug)]
pub struct Lineage {
    pub owner: NodeIndex,
    /// Each of its attributes, with those that bear on it alone.
    pub columns: Vec<(NodeIndex, Vec<(NodeIndex, Role)>)>,
    /// Those that decide which rows it has, and their order.
    pub rows: Vec<(NodeIndex, Role)>,
}

impl Load<'_> {
    /// `datasets` are by the step of a source's records or a target's rows.
    pub fn architecture(
        &self,
        mut datasets: HashMap<StepId, Dataset>,
        secrets: &Secrets,
        control: &Control,
    ) -> Result<Architecture> {
        let (pathway, (sketch, offers, needs)) = (self.pathway, Default::default());
        let mut deriving = Deriving { pathway, secrets, sketch, offers, needs };
        for (step, unit) in &self.units {
            deriving.add(*step, *unit);
            if control.is_cancelled() {
                return Err(Diagnostic::cancelled(pathway[*step].span));
            }
            if deriving.sketch.graph.net.edge_count() > MAX_EDGES {
                let title = format!("the graph has more than {MAX_EDGES} edges");
                return Err(Diagnostic::new(Code::Limit, title, pathway[*step].span, "by the time it has this")
                    .hint("split the script, or drop the columns that it does not need earlier"));
            }
        }
        let Deriving { sketch, offers, needs, .. } = deriving;
        let mut flows = self.follow(|source| offers[&pathway.source_step(source, Extent::Rows)].row.clone());
        let (owner, attributes) = (|step: &StepId| offers[step].owners[0], |step: &StepId| offers[step].row.uses());

        let read: HashSet<_> = needs.values().flatten().collect();
        let steps_of = |keep: &dyn Fn(&StepId, &Unit) -> bool| {
            self.units.iter().filter(|(step, unit)| keep(step, unit)).map(|(step, _)| *step).collect_vec()
        };
        let targets = steps_of(&|_, unit| matches!(unit, Unit::Target(_)));
        let last =
            steps_of(&|step, unit| matches!(unit, Unit::View(_) | Unit::Activity(_)) && !read.contains(&owner(step)));
        let ends = targets.iter().chain(&last).chain(&self.results).map(|step| flows.of(*step));
        let used: HashSet<_> = ends
            .flat_map(|flow| flow.row.uses().and(&flow.conditions).and(&flow.sort_keys()).attributes().collect_vec())
            .map(|(attribute, _)| attribute)
            .collect();
        let stored: Uses = steps_of(&|_, unit| matches!(unit, Unit::Source(_))).iter().map(attributes).collect();
        let unused = stored.attributes().map(|(attribute, _)| attribute).filter(|it| !used.contains(it)).collect();

        let lineage = |step: &StepId| {
            let (flow, own) = (flows.of(*step), attributes(step));
            let behind = flow.row.columns(&pathway[*step].ty).into_iter().map(|uses| uses.attributes().collect());
            let columns = own.attributes().map(|(attribute, _)| attribute).zip(behind).collect();
            Lineage { owner: owner(step), columns, rows: flow.conditions.and(&flow.sort_keys()).attributes().collect() }
        };
        let lineage = if targets.is_empty() { last } else { targets }.iter().map(lineage).collect();
        let datasets = self.units.keys().filter_map(|step| Some((owner(step), datasets.remove(step)?))).collect();
        Ok(Architecture { graph: sketch.finish(), lineage, unused, datasets, needs })
    }
}

impl Architecture {
    /// The recordsets and activities that these rest on, themselves included, in the script's order.
    pub fn upstream(&self, owners: &[NodeIndex]) -> Vec<NodeIndex> {
        let is_owner = |node: &NodeIndex| self.graph[*node].owner.is_none();
        let (mut found, mut waiting) = (HashSet::new(), owners.to_vec());
        while let Some(owner) = waiting.pop() {
            if found.insert(owner) {
                waiting.extend(self.needs.get(&owner).into_iter().flatten().copied().filter(is_owner));
            }
        }
        found.into_iter().sorted().collect()
    }

    /// Only what it takes to populate these recordsets, or the outputs of these activities. Types are left out.
    pub fn major_flow(&self, ends: &[NodeIndex]) -> Graph {
        let (graph, mut is_needed) = (&self.graph, vec![false; self.graph.net.node_count()]);
        let is_result = |kind| matches!(kind, NodeKind::Attribute(super::Side::Stored | super::Side::Out));
        let wanted =
            graph.nodes().filter(|(_, node)| is_result(node.kind) && node.owner.is_some_and(|it| ends.contains(&it)));
        let mut waiting = wanted.map(|(index, _)| index).collect_vec();
        while let Some(node) = waiting.pop() {
            if !std::mem::replace(&mut is_needed[node.index()], true) {
                let feeding =
                    graph.net.edges_directed(node, Incoming).filter(|edge| *edge.weight() != EdgeKind::PartOf);
                waiting.extend(feeding.map(|edge| edge.source()).chain(graph[node].owner));
                waiting.extend(self.needs.get(&node).into_iter().flatten());
            }
        }
        graph.contracted(|node| is_needed[node.index()].then_some(node), |_| true)
    }
}
