//! Which columns of a view's inputs feed which of its own.

use itertools::Itertools;
use petgraph::graph::NodeIndex;

use super::cell::Cell;
use super::columns;
use super::expression::Constants;
use super::rules::Flows;
use super::uses::{Role, Term, Uses};
use crate::siql::{Extent, Form, Pathway, StepId};

pub struct Feed {
    pub input: StepId,
    pub from: usize,
    /// None where it decides which rows there are.
    pub to: Option<usize>,
    pub role: Role,
}

/// The `inputs` are all that the step reads. For any construct of a source, the feeds come from the source's records.
pub fn feeds(pathway: &Pathway, step: StepId, inputs: &[StepId]) -> Vec<Feed> {
    let (mut flows, mut terms) = (Flows::new(pathway, Constants::default()), Vec::new());
    let source = |step: StepId| if let Form::Source(id, _) = pathway[step].form { Some(id) } else { None };
    let records = inputs.iter().map(|input| source(*input).map_or(*input, |id| pathway.source_step(id, Extent::Rows)));
    for input in records.unique() {
        let (ty, first) = (&pathway[input].ty, terms.len());
        terms.extend((0..columns(ty).len()).map(|column| (input, column)));
        let row = Cell::row(ty, &mut (first..).map(|term| Term::Attribute(NodeIndex::new(term))));
        let rows = if let Some(id) = source(input) { flows.constructs(id, row) } else { vec![(input, row)] };
        rows.into_iter().for_each(|(step, row)| flows.give(step, row));
    }
    let flow = flows.of(step);
    let of = |to: Option<usize>, uses: &Uses| {
        // Of a term's roles, the most direct one comes first.
        let used = uses.attributes().dedup_by(|a, b| a.0 == b.0).map(|(term, role)| (terms[term.index()], role));
        used.map(|((input, from), role)| Feed { input, from, to, role }).collect_vec()
    };
    let own = flow.row.columns(&pathway[step].ty);
    let values = own.iter().enumerate().flat_map(|(column, uses)| of(Some(column), &uses.only(Role::is_direct)));
    let deciding = own.iter().cloned().chain([flow.conditions.clone()]).collect::<Uses>();
    values.chain(of(None, &deciding.only(|role| !role.is_direct() && role != Role::Tie))).collect()
}
