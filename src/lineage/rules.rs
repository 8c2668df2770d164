//! The tracing rule of each form, as data.

use super::Mode;
use crate::siql::{Aggregate, Expr, Form, Matching, Op, Pathway, StepId};

/// A row `x` of `input` is behind a traced row `t` when `behind(x)` is the same as `traced(t)`
/// and `only(x)` holds.
#[derive(Clone, Debug)]
pub struct Link {
    pub input: StepId,
    pub traced: Expr,
    pub behind: Expr,
    pub only: Option<Expr>,
}

/// What the rows of a step rest on.
pub fn links(pathway: &Pathway, step: StepId, mode: Mode) -> Vec<Link> {
    let t = pathway.row(step);
    let link = |input, traced, behind| Link { input, traced, behind, only: None };
    let equal_to = |input, traced| link(input, traced, pathway.row(input));
    let same = |input| equal_to(input, t.clone());
    let all = |input| link(input, Expr::tuple([]), Expr::tuple([]));
    let group_of = |input, key| link(input, key, pathway.row(input).part(0));

    match (&pathway[step].form, mode) {
        (Form::Source(..) | Form::Constant(_) | Form::Unit | Form::Keys(_), _) => vec![],
        (Form::Union(inputs), _) => inputs.iter().copied().map(same).collect(),
        (Form::Sort(input, _) | Form::Distinct(input) | Form::Take { input, .. }, _) => vec![same(*input)],
        (Form::Map(input, function), _) => vec![link(*input, t, function.clone())],

        (Form::Monus { left, right, .. }, Mode::Origin) => vec![same(*left), same(*right)],
        (Form::Monus { left, right, keyed: false }, Mode::Affect) => vec![same(*left), all(*right)],
        (Form::Monus { left, right, keyed: true }, Mode::Affect) => vec![same(*left), group_of(*right, t.part(0))],

        (Form::Aggregate(aggregate, input), _) => {
            vec![narrow(all(*input), *aggregate, mode, t.clone(), pathway.row(*input))]
        }
        (Form::Group(aggregator, input), _) => {
            let values = aggregator.leaves(t.part(1)).into_iter().zip(aggregator.leaves(pathway.row(*input).part(1)));
            let group = group_of(*input, t.part(0));
            let links =
                values.map(|((aggregate, result), (_, value))| narrow(group.clone(), aggregate, mode, result, value));
            unite(links.collect(), group)
        }

        (Form::Join(inputs, _), _) => {
            inputs.iter().enumerate().map(|(index, input)| equal_to(*input, t.unbundle(index, inputs.len()))).collect()
        }
        (Form::Outer { left, right, .. }, _) => vec![equal_to(*left, t.part(0)), equal_to(*right, t.part(1))],
        (Form::Unnest(input, _), _) => vec![equal_to(*input, t.part(0))],
        (Form::Positions(input), _) => vec![equal_to(*input, t.part(1))],

        (Form::Member(input, test), _) if !test.negated => vec![same(*input), equal_to(test.set, test.probe.clone())],
        (Form::Member(input, _), Mode::Origin) => vec![same(*input)],
        (Form::Member(input, test), Mode::Affect) => match test.matching {
            Matching::Equal | Matching::Same => vec![same(*input), all(test.set)],
            Matching::Keyed { .. } => vec![same(*input), group_of(test.set, test.probe.part(0))],
        },
    }
}

/// Of the rows that an aggregate read, those that are behind its result.
fn narrow(read: Link, aggregate: Aggregate, mode: Mode, result: Expr, value: Expr) -> Link {
    match (aggregate, mode) {
        (_, Mode::Affect) | (Aggregate::Count | Aggregate::Avg | Aggregate::Collect { .. }, _) => read,
        (Aggregate::Sum, Mode::Origin) => Link { only: Some(value.differs_from_zero()), ..read },
        (Aggregate::Min | Aggregate::Max, Mode::Origin) => {
            Link { traced: Expr::pair(read.traced, result), behind: Expr::pair(read.behind, value), ..read }
        }
    }
}

/// The union of several aggregates' links into one group, in as few links as say it.
fn unite(links: Vec<Link>, group: Link) -> Vec<Link> {
    let (whole, mut extremes): (Vec<_>, Vec<_>) = links.into_iter().partition(|link| link.traced == group.traced);
    match whole.into_iter().map(|link| link.only).collect::<Option<Vec<_>>>() {
        Some(sums) if sums.is_empty() && !extremes.is_empty() => extremes,
        Some(sums) if !sums.is_empty() => {
            extremes.push(Link { only: Some(Expr::connect(Op::Or, sums)), ..group });
            extremes
        }
        _ => vec![group],
    }
}
