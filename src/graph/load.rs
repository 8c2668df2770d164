//! A script as the graph sees it: its sources, views, activities and targets, and what flows through them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::cell::Cell;
use super::expression::Constants;
use super::rules::{Flow, Flows};
use super::uses::{Role, Term, Uses};
use crate::siql::{Activity, Expr, Extent, Form, Parameter, Pathway, SourceId, StepId, Target};
use crate::value::Name;

pub struct Load<'a> {
    pub pathway: &'a Pathway,
    /// By the step with its rows, so each comes after those that it reads.
    pub units: BTreeMap<StepId, Unit<'a>>,
    /// The steps that the script prints or asserts, and those of the constructs that it adds.
    pub results: Vec<StepId>,
}

#[derive(Clone, Copy)]
pub enum Unit<'a> {
    Source(SourceId),
    View(&'a Name),
    Activity(&'a Activity),
    Target(&'a Target),
}

impl<'a> Load<'a> {
    /// Takes in every source and view that is among the `views`, or that anything here rests on.
    pub fn new(
        pathway: &'a Pathway,
        activities: &'a [Activity],
        targets: &'a [Target],
        views: &[StepId],
        results: Vec<StepId>,
    ) -> Self {
        let declared = activities.iter().map(|activity| (activity.output, Unit::Activity(activity)));
        let mut units: BTreeMap<_, _> =
            declared.chain(targets.iter().map(|target| (target.rows, Unit::Target(target)))).collect();
        let rejected: HashSet<_> = activities.iter().flat_map(rejected_steps).collect();
        let entrances = activities.iter().flat_map(entrances);
        let roots = units.keys().chain(&rejected).chain(views).chain(&results).copied().chain(entrances).collect_vec();
        for step in pathway.below(&roots, |_| false) {
            match (&pathway[step].form, pathway.name(step)) {
                (Form::Source(id, _), _) => {
                    units.entry(pathway.source_step(*id, Extent::Rows)).or_insert(Unit::Source(*id))
                }
                (_, Some(name)) if !rejected.contains(&step) => units.entry(step).or_insert(Unit::View(name)),
                _ => continue,
            };
        }
        Self { pathway, units, results }
    }

    pub fn targets(&self) -> impl Iterator<Item = &'a Target> {
        self.units.values().filter_map(|unit| if let Unit::Target(target) = unit { Some(*target) } else { None })
    }

    /// Follows the sources' records through the whole script.
    pub fn follow(&self, mut record: impl FnMut(SourceId) -> Cell) -> Flows<'a> {
        let mut flows = Flows::new(self.pathway, Constants::default());
        for (step, unit) in &self.units {
            match unit {
                Unit::Source(id) => {
                    flows.constructs(*id, record(*id)).into_iter().for_each(|(step, row)| flows.give(step, row))
                }
                Unit::Activity(activity) => flows.carry_out(activity),
                Unit::View(_) | Unit::Target(_) => drop(flows.of(*step)),
            }
        }
        flows
    }
}

/// The steps of an activity's inputs, and then of its parameters that are recordsets.
pub fn entrances(activity: &Activity) -> impl Iterator<Item = StepId> {
    activity.inputs.iter().map(|(_, step)| *step).chain(recordsets(activity).map(|(_, step)| step))
}

pub fn recordsets(activity: &Activity) -> impl Iterator<Item = (&Name, StepId)> {
    activity.parameters.iter().filter_map(|(name, parameter)| match parameter {
        Parameter::Recordset(step) => Some((name, *step)),
        _ => None,
    })
}

pub fn rejected_steps(activity: &Activity) -> impl Iterator<Item = StepId> + use<> {
    activity.rejects.into_iter().chain(activity.reasons)
}

impl Flows<'_> {
    /// The row of each of a source's constructs. A position rests on no column.
    pub fn constructs(&self, id: SourceId, record: Cell) -> Vec<(StepId, Cell)> {
        let source = &self.pathway[id];
        let construct = |extent| {
            let row = source.extent(extent, Expr::tuple([]), Expr::row(source.row.clone()));
            (self.pathway.source_step(id, extent), self.value(&row, &record))
        };
        Extent::all(source.row.parts().len()).map(construct).collect()
    }

    /// Finds the flows of an activity's output, rejects and reasons. The steps that set rows aside compare them whole,
    /// which tells nothing of why they were set aside, so only the activity's own conditions count.
    pub fn carry_out(&mut self, activity: &Activity) {
        let input = entrances(activity).map(|step| self.of(step)).collect_vec().swap_remove(0);
        if let Some(screened) = activity.screened {
            self.set(screened, input.clone());
            self.fallible = Some(RefCell::default());
        }
        let output = self.of(activity.output);
        let output = output.under(&self.fallible.take().unwrap_or_default().into_inner().within(Role::Filter));
        self.set(activity.output, output.clone());

        let Some(found) = rejected_steps(activity).next().map(|step| self.of(step)) else { return };
        let rejects = if activity.states_rejects {
            if activity.rejects.is_some() { found } else { found.giving(found.row.part(1)) }
        } else {
            let consulted: HashSet<Term> = found.conditions.iter().map(|(term, _)| term).collect();
            let deciding = output.conditions.and(&output.row.uses().only(|role| !role.is_direct()));
            let deciding = deciding.iter().filter(|(term, _)| consulted.contains(term)).collect();
            Flow { order: Uses::default(), ..input.under(&deciding) }
        };
        if let Some(reasons) = activity.reasons {
            let reason = self.of(reasons).row.part(0).uses().and(&rejects.conditions.without(&input.conditions));
            let reason = reason.attributes().map(|(attribute, role)| (Term::Attribute(attribute), role));
            let reason = Cell::whole(reason.collect::<Uses>().within(Role::Transformation));
            self.set(reasons, rejects.giving(Cell::pack([reason, rejects.row.clone()])));
        }
        activity.rejects.into_iter().for_each(|step| self.set(step, rejects.clone()));
    }
}
