//! Attributes that nothing populates.

use std::collections::HashSet;

use itertools::Itertools;

use super::cell::Cell;
use super::columns;
use super::load::{Load, Unit, entrances, rejected_steps};
use super::rules::Flows;
use super::uses::{Term, Uses};
use crate::diagnostic::{Code, Diagnostic, MAX_ERRORS};
use crate::siql::{Form, StepId, Target};

impl Load<'_> {
    /// In the order of the script.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let mut flows = self.follow(|_| Cell::of(Term::Function("source")));
        let (mut warnings, mut roots, mut hidden) = (Vec::new(), Vec::new(), HashSet::new());
        for (step, unit) in &self.units {
            roots.push(*step);
            match unit {
                Unit::Target(target) => warnings.extend(of_target(&mut flows, target)),
                Unit::Activity(activity) => {
                    roots.extend(entrances(activity));
                    hidden.extend(rejected_steps(activity).chain(activity.screened));
                }
                Unit::Source(_) | Unit::View(_) => {}
            }
        }
        for step in
            self.pathway.below(&roots, |step| hidden.contains(&step)).into_iter().filter(|it| !hidden.contains(it))
        {
            if let (Form::Union(inputs), None) = (&self.pathway[step].form, self.pathway.parted(step)) {
                warnings.extend(of_union(&mut flows, step, inputs));
            }
        }
        warnings.into_iter().sorted_by_key(Diagnostic::place).unique().take(MAX_ERRORS).collect()
    }
}

/// Each column's name, and whether it holds nothing but null.
fn gaps(flows: &mut Flows, step: StepId) -> Vec<(String, bool)> {
    let ty = &flows.pathway[step].ty;
    let uses = flows.of(step).row.columns(ty);
    columns(ty).into_iter().map(|column| column.heading).zip(uses.iter().map(Uses::is_unpopulated)).collect()
}

fn of_target(flows: &mut Flows, target: &Target) -> Vec<Diagnostic> {
    let empty = gaps(flows, target.rows).into_iter().filter(|(_, is_empty)| *is_empty).map(|(name, _)| name);
    let warning = |column: String| {
        let title = format!("nothing populates `{}.{column}`", target.name);
        Diagnostic::new(
            Code::Unpopulated,
            title,
            target.span,
            format!("no row of this target gives `{column}` a value"),
        )
        .hint("give it one in the query or in an activity before it, or leave the column out")
    };
    empty.chain(target.unpopulated.iter().map(ToString::to_string)).map(warning).collect()
}

fn of_union(flows: &mut Flows, union: StepId, inputs: &[StepId]) -> Vec<Diagnostic> {
    // Under a correlation, a union may be only a bag that is written out from a row's values.
    if flows.of(union).keys.is_some() {
        return Vec::new();
    }
    let (whole, span) = (gaps(flows, union), flows.pathway[union].span);
    let warning = |(index, input): (usize, &StepId)| {
        let own = gaps(flows, *input);
        let left = own.iter().zip(&whole).filter(|(own, whole)| own.1 && !whole.1).map(|(own, _)| &own.0);
        let left = left.map(|name| format!("`{name}`")).join(", ");
        // An empty bag populates nothing, and has no row to lack a value.
        (!left.is_empty() && own.iter().any(|(_, is_empty)| !is_empty)).then(|| {
            let title = format!("input {} of this union leaves {left} unpopulated", index + 1);
            Diagnostic::new(Code::Unpopulated, title, span, "its rows have null where those of another have values")
                .hint("give that input a value or a default, unless null is meant")
        })
    };
    inputs.iter().enumerate().filter_map(warning).collect()
}
