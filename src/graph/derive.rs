//! Makes the graph of a load, one recordset or activity at a time.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use petgraph::graph::NodeIndex;

use super::cell::Cell;
use super::expression::Constants;
use super::load::{Unit, entrances, recordsets, rejected_steps};
use super::model::{EdgeKind, NodeKind, Side, Store};
use super::parameters::Parameters;
use super::rules::{Flow, Flows};
use super::sketch::Sketch;
use super::uses::{Role, Term, Uses};
use crate::io::secret::Secrets;
use crate::siql::{Activity, Pathway, StepId};
use crate::value::{Name, Type};

/// A step's rows as other activities read them.
#[derive(Clone)]
pub struct Offer {
    /// There are several for a union that passes their attributes on.
    pub owners: Vec<NodeIndex>,
    /// Its terms are their attributes.
    pub row: Cell,
}

/// A recordset that an activity reads without having it as an input.
pub struct Lookup {
    pub name: Name,
    pub step: StepId,
    pub provided: Offer,
}

pub struct Deriving<'a> {
    pub pathway: &'a Pathway,
    pub secrets: &'a Secrets,
    pub sketch: Sketch,
    pub offers: HashMap<StepId, Offer>,
    /// For each owner, what decides which rows it has: its providers, and the parameters of its conditions.
    pub needs: HashMap<NodeIndex, Vec<NodeIndex>>,
}

fn row_of(attributes: &[NodeIndex], ty: &Type, like: &Cell) -> Cell {
    Cell::row(ty, &mut attributes.iter().copied().map(Term::Attribute)).veiled(!like.nullness().is_empty())
}

impl Deriving<'_> {
    pub fn add(&mut self, step: StepId, unit: Unit) {
        match unit {
            Unit::Source(id) => {
                let source = &self.pathway[id];
                let owner = self.sketch.owner(&source.name, NodeKind::Recordset(Store::Source));
                let record =
                    row_of(&self.sketch.schema(owner, Side::Stored, &source.row), &source.row, &Cell::default());
                let constructs = Flows::new(self.pathway, Constants::default()).constructs(id, record);
                self.offers
                    .extend(constructs.into_iter().map(|(step, row)| (step, Offer { owners: vec![owner], row })));
            }
            Unit::View(name) => self.view(name, step),
            Unit::Activity(activity) => self.activity(activity),
            Unit::Target(target) => {
                let provided = self.provide(step, || format!("load {}", target.name));
                let owner = self.sketch.owner(&target.name, NodeKind::Recordset(Store::Target));
                let row = self.receive(owner, Side::Stored, step, &provided);
                self.offers.insert(step, Offer { owners: vec![owner], row });
            }
        }
    }

    /// The offered steps that the `roots` read, in the order written. Nothing behind the `given` ones counts.
    fn read_by(&self, roots: &[StepId], given: &[StepId]) -> Vec<StepId> {
        let (mut seen, mut found) = (HashSet::<StepId>::from_iter(given.iter().copied()), Vec::new());
        let mut waiting = roots.iter().rev().copied().collect_vec();
        while let Some(step) = waiting.pop() {
            match seen.insert(step) {
                true if self.offers.contains_key(&step) => found.push(step),
                true => waiting.extend(self.pathway[step].form.inputs().into_iter().rev()),
                false => {}
            }
        }
        found
    }

    /// A query that feeds an input, a parameter or a target, as an offer. If it does more than pass attributes on, it
    /// becomes an activity.
    fn provide(&mut self, step: StepId, name: impl FnOnce() -> String) -> Offer {
        let (read, mut flows) = (self.read_by(&[step], &[]), Flows::new(self.pathway, Constants::default()));
        read.iter().for_each(|step| flows.give(*step, self.offers[step].row.clone()));
        let flow = flows.of(step);
        let is_copy = |(term, role)| term == Term::Null || matches!((term, role), (Term::Attribute(_), Role::Identity));
        let copies = flow.row.columns(&self.pathway[step].ty).iter().flat_map(Uses::iter).all(is_copy);
        if copies && flow.conditions.is_empty() && flow.sort_keys().is_empty() {
            return Offer {
                owners: read.iter().flat_map(|step| self.offers[step].owners.clone()).collect(),
                row: flow.row,
            };
        }
        self.view(&name().into(), step);
        self.offers.remove(&step).expect("the view offers it")
    }

    /// Adds the attributes that copy a provided row, and gives their row.
    fn receive(&mut self, owner: NodeIndex, side: Side, step: StepId, Offer { owners, row }: &Offer) -> Cell {
        let ty = &self.pathway[step].ty;
        let attributes = self.sketch.schema(owner, side, ty);
        for (attribute, uses) in attributes.iter().zip(row.columns(ty)) {
            uses.attributes().for_each(|(provider, _)| self.sketch.link(provider, *attribute, EdgeKind::Provider));
        }
        self.needs.entry(owner).or_default().extend(owners);
        row_of(&attributes, ty, row)
    }

    /// Adds an activity with its inputs.
    fn start(&mut self, name: &Name, inputs: &[(StepId, Offer)], flows: &mut Flows) -> NodeIndex {
        let owner = self.sketch.owner(name, NodeKind::Activity);
        for (number, (step, provided)) in (1..).zip(inputs) {
            flows.give(*step, self.receive(owner, Side::In((inputs.len() > 1).then_some(number)), *step, provided));
        }
        owner
    }

    /// Whatever a plain view reads is an input.
    fn view(&mut self, name: &Name, output: StepId) {
        let inputs =
            self.read_by(&[output], &[]).into_iter().map(|step| (step, self.offers[&step].clone())).collect_vec();
        let mut flows = Flows::new(self.pathway, Constants::told_apart());
        let owner = self.start(name, &inputs, &mut flows);
        let flow = flows.of(output);
        let mut parameters = Parameters::new(self, owner, flows.constants.into_list());
        self.send(&mut parameters, output, &flow);
        self.needs.entry(owner).or_default().extend(parameters.decisive);
    }

    fn activity(&mut self, activity: &Activity) {
        let (pathway, mut flows) = (self.pathway, Flows::new(self.pathway, Constants::told_apart()));
        // A parameter that is written out is a constant, and has no attributes to read.
        let read = recordsets(activity).filter(|(_, step)| !self.read_by(&[*step], &[]).is_empty()).collect_vec();
        let mut provide = |name: &Name, step| self.provide(step, || format!("{name} of {}", activity.name));
        let inputs = activity.inputs.iter().map(|(name, step)| (*step, provide(name, *step))).collect_vec();
        let mut lookups = read
            .into_iter()
            .map(|(name, step)| Lookup { name: name.clone(), step, provided: provide(name, step) })
            .collect_vec();
        let owner = self.start(&activity.name, &inputs, &mut flows);

        let roots = rejected_steps(activity).chain([activity.output]).collect_vec();
        for step in self.read_by(&roots, &entrances(activity).collect_vec()) {
            // `fileOf` and `lineOf` go round an input's own step.
            match inputs.iter().find(|(input, _)| pathway[*input].form.inputs() == [step]) {
                Some((input, _)) => {
                    let row = flows.of(*input).row;
                    flows.give(step, row)
                }
                None => {
                    let provided = self.offers[&step].clone();
                    lookups.push(Lookup { name: self.sketch.graph[provided.owners[0]].id.clone(), step, provided })
                }
            }
        }
        lookups.iter().for_each(|lookup| flows.give(lookup.step, lookup.provided.row.clone()));
        flows.carry_out(activity);
        let (output, rejects, reasons) = (
            flows.of(activity.output),
            activity.rejects.map(|it| flows.of(it)),
            activity.reasons.map(|it| flows.of(it)),
        );

        let mut parameters = Parameters::new(self, owner, flows.constants.into_list());
        parameters.declare(self, activity, &lookups);
        self.send(&mut parameters, activity.output, &output);
        self.reject(&mut parameters, activity.rejects.zip(rejects), activity.reasons.zip(reasons));
        parameters.add_unread(&mut self.sketch, &lookups);
        let providers = lookups.into_iter().flat_map(|lookup| lookup.provided.owners);
        self.needs.entry(owner).or_default().extend(providers.chain(parameters.decisive));
    }

    fn send(&mut self, parameters: &mut Parameters, output: StepId, flow: &Flow) {
        let row = self.produce(parameters, Side::Out, &self.pathway[output].ty, flow);
        self.offers.insert(output, Offer { owners: vec![parameters.owner], row });
    }

    /// A reason is one more attribute beside those of the rejects.
    fn reject(
        &mut self,
        parameters: &mut Parameters,
        rejects: Option<(StepId, Flow)>,
        reasons: Option<(StepId, Flow)>,
    ) {
        let (pathway, owner) = (self.pathway, parameters.owner);
        let row = match (&rejects, &reasons) {
            (Some((step, flow)), _) => self.produce(parameters, Side::Rej, &pathway[*step].ty, flow),
            (_, Some((step, flow))) => {
                self.produce(parameters, Side::Rej, pathway[*step].ty.part(1), &flow.giving(flow.row.part(1)))
            }
            _ => return,
        };
        self.offers.extend(rejects.map(|(step, _)| (step, Offer { owners: vec![owner], row: row.clone() })));
        if let Some((step, flow)) = reasons {
            let record = Type::Record([("reason".into(), Type::Text)].into());
            let reason = self.produce(parameters, Side::Rej, &record, &flow.giving(Cell::pack([flow.row.part(0)])));
            self.offers.insert(step, Offer { owners: vec![owner], row: Cell::pack([reason.part(0), row]) });
        }
    }

    /// Adds the attributes of a flow that leaves an activity, with the edges into them, and gives their row.
    fn produce(&mut self, parameters: &mut Parameters, side: Side, ty: &Type, flow: &Flow) -> Cell {
        let (attributes, sketch) = (self.sketch.schema(parameters.owner, side, ty), &mut self.sketch);
        let conditions = parameters.regulate(sketch, &flow.conditions, None);
        parameters.regulate(sketch, &flow.sort_keys(), None);
        for (attribute, uses) in attributes.iter().zip(flow.row.columns(ty)) {
            let is_input = |node: NodeIndex| sketch.graph[node].owner == Some(parameters.owner);
            let copied = uses.attributes().filter(|(node, role)| *role == Role::Identity && is_input(*node));
            let copied: Uses = copied.map(|(node, role)| (Term::Attribute(node), role)).collect();
            let computed: Uses = uses.without(&copied).iter().filter(|(term, _)| *term != Term::Null).collect();
            copied.attributes().for_each(|(input, _)| sketch.link(input, *attribute, EdgeKind::Provider));
            if !computed.is_empty() {
                let terms = parameters.regulate(sketch, &computed, Some(*attribute));
                for term in terms.iter().chain(&conditions).sorted().dedup() {
                    sketch.link(*term, *attribute, EdgeKind::Derived);
                }
            }
        }
        row_of(&attributes, ty, &flow.row)
    }
}
