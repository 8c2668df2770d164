//! An activity's parameter nodes: one for each term that its conditions and computations use.

use foldhash::HashMap;
use itertools::Itertools;
use petgraph::graph::NodeIndex;

use super::derive::{Deriving, Lookup};
use super::expression::Constant;
use super::model::{EdgeKind, NodeKind, Side};
use super::sketch::Sketch;
use super::uses::{Term, Uses};
use crate::siql::{Activity, Expr, Form, Parameter};
use crate::text::shortened;
use crate::value::{Name, Type, Value};

/// How much of a constant's text names it.
const LONGEST_LABEL: usize = 40;

pub struct Parameters {
    pub owner: NodeIndex,
    /// Those of its conditions and sort keys.
    pub decisive: Vec<NodeIndex>,
    /// Each constant by its number, with its label and type.
    constants: Vec<(Constant, String, Type)>,
    /// The name under which it reads each attribute of another owner.
    lookups: HashMap<NodeIndex, Name>,
    /// Each term's own node, and its parameter.
    nodes: HashMap<Term, (NodeIndex, NodeIndex)>,
}

impl Parameters {
    pub fn new(deriving: &Deriving, owner: NodeIndex, constants: Vec<Constant>) -> Self {
        let describe = |constant| {
            let (text, ty) = match &constant {
                Constant::Single(value) => (value.to_string(), Type::of_scalar(value)),
                Constant::Bag(step) => {
                    let (step, none) = (&deriving.pathway[*step], &Vec::new());
                    let rows = if let Form::Constant(rows) = &step.form { rows } else { none };
                    (format!("[{}]", rows.iter().take(LONGEST_LABEL).format(", ")), Type::bag(step.ty.clone(), false))
                }
            };
            (constant, label(deriving, &text), ty)
        };
        let (constants, (decisive, lookups, nodes)) =
            (constants.into_iter().map(describe).collect(), Default::default());
        Self { owner, decisive, constants, lookups, nodes }
    }

    /// Adds the parameters that the activity declares. Constants with a parameter's value are taken for that parameter.
    pub fn declare(&mut self, deriving: &mut Deriving, activity: &Activity, lookups: &[Lookup]) {
        for Lookup { name, provided, .. } in lookups {
            self.lookups.extend(provided.row.uses().attributes().map(|(attribute, _)| (attribute, name.clone())));
        }
        for (name, parameter) in &activity.parameters {
            let (kind, text, ty, is_its): (_, _, _, &dyn Fn(&Constant) -> bool) = match parameter {
                Parameter::Function => (NodeKind::Function, name.to_string(), "function".into(), &|_| false),
                Parameter::Constant(value) => {
                    let is_its = |constant: &Constant| matches!(constant, Constant::Single(used) if holds(value, used));
                    (NodeKind::Constant, label(deriving, &value.to_string()), value.ty().to_string(), &{ is_its })
                }
                Parameter::Recordset(step) if lookups.iter().any(|lookup| lookup.step == *step) => continue,
                Parameter::Recordset(step) => {
                    let (inputs, ty) = (deriving.pathway[*step].form.inputs(), deriving.pathway[*step].ty.clone());
                    let is_its = move |constant: &Constant| *constant == Constant::Bag(inputs[0]);
                    let text =
                        self.constants.iter().find(|it| is_its(&it.0)).map_or(name.to_string(), |it| it.1.clone());
                    (NodeKind::Constant, text, Type::bag(ty, false).to_string(), &{ is_its })
                }
            };
            let term = deriving.sketch.instance(self.owner, kind, &text, ty);
            let nodes = (term, self.add(&mut deriving.sketch, term, name));
            for number in self.constants.iter().positions(|(constant, ..)| is_its(constant)) {
                self.nodes.entry(Term::Constant(number)).or_insert(nodes);
            }
        }
    }

    /// A recordset that is read for none of its attributes regulates the activity as a whole.
    pub fn add_unread(&mut self, sketch: &mut Sketch, lookups: &[Lookup]) {
        for Lookup { name, provided, .. } in lookups {
            if !provided.row.uses().iter().any(|(term, _)| self.nodes.contains_key(&term)) {
                let parameter = sketch.part(self.owner, NodeKind::Parameter, name);
                provided.owners.iter().unique().for_each(|owner| sketch.link(*owner, parameter, EdgeKind::Regulator));
                self.decisive.push(parameter);
            }
        }
    }

    /// Lets the terms regulate an output, or else the activity's rows. Gives the nodes of those that are no functions.
    pub fn regulate(&mut self, sketch: &mut Sketch, uses: &Uses, output: Option<NodeIndex>) -> Vec<NodeIndex> {
        let nodes = uses.iter().filter_map(|(term, _)| self.nodes_of(sketch, term)).sorted().dedup().collect_vec();
        for (_, parameter) in &nodes {
            match output {
                Some(output) => sketch.link(*parameter, output, EdgeKind::Regulator),
                None => self.decisive.push(*parameter),
            }
        }
        nodes.into_iter().map(|(term, _)| term).filter(|term| sketch.graph[*term].kind != NodeKind::Function).collect()
    }

    fn nodes_of(&mut self, sketch: &mut Sketch, term: Term) -> Option<(NodeIndex, NodeIndex)> {
        if let Some(known) = self.nodes.get(&term) {
            return Some(*known);
        }
        let node = match term {
            Term::Null => return None,
            Term::Attribute(attribute) => attribute,
            Term::Function(name) => sketch.instance(self.owner, NodeKind::Function, name, name.into()),
            Term::Constant(number) => {
                let (_, label, ty) = &self.constants[number];
                sketch.instance(self.owner, NodeKind::Constant, label, ty.to_string())
            }
        };
        let label = &sketch.graph[node].label;
        let label = match (self.lookups.get(&node), sketch.graph[node].kind) {
            (Some(lookup), _) => format!("{lookup}.{label}"),
            (_, NodeKind::Attribute(side @ Side::In(Some(_)))) => format!("{side}.{label}"),
            _ => label.to_string(),
        };
        let nodes = (node, self.add(sketch, node, &label));
        self.nodes.insert(term, nodes);
        Some(nodes)
    }

    fn add(&self, sketch: &mut Sketch, term: NodeIndex, label: &str) -> NodeIndex {
        let parameter = sketch.part(self.owner, NodeKind::Parameter, label);
        sketch.link(term, parameter, EdgeKind::Regulator);
        parameter
    }
}

fn label(deriving: &Deriving, text: &str) -> String {
    shortened(&deriving.secrets.masked(text), LONGEST_LABEL, "…")
}

/// Whether an expression has this constant in it, perhaps in a narrower type.
fn holds(expr: &Expr, used: &Value) -> bool {
    match expr.as_constant() {
        Some(value) => value.widen(&Type::of_scalar(used)).as_ref() == Some(used),
        None => expr.children().iter().any(|child| holds(child, used)),
    }
}
