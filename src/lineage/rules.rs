//! The tracing rule of each form, as data that every kind of trace reads.

use super::Mode;
use crate::siql::{Aggregate, Comparison, Expr, Form, Matching, Op, Pathway, StepId, Window, Windowing};

/// A row `x` of `input` is behind a traced row `t` when `behind(x)` is the same as `traced(t)`,
/// `only(x)` holds, and `x` is within the bounds of `t`.
#[derive(Clone, Debug)]
pub struct Link {
    pub input: StepId,
    pub traced: Expr,
    pub behind: Expr,
    pub only: Option<Expr>,
    pub bounds: Vec<Bound>,
    /// The part of `t` that values flow into, and what it is computed from in `x`; nothing, if it counts rows.
    pub carries: Option<(Expr, Option<Expr>)>,
    /// Whether the step's other links cover this one, so that only the trace of a cell needs it.
    pub is_covered: bool,
}

/// It demands `place(x) comparison limit(t)`.
#[derive(Clone, Debug)]
pub struct Bound {
    pub place: Expr,
    pub comparison: Comparison,
    pub limit: Expr,
}

impl Bound {
    /// The same demand, seen from the other row.
    pub fn flipped(&self) -> Self {
        Self { place: self.limit.clone(), comparison: self.comparison.flipped(), limit: self.place.clone() }
    }
}

impl Link {
    fn new(input: StepId, traced: Expr, behind: Expr) -> Self {
        Self { input, traced, behind, only: None, bounds: Vec::new(), carries: None, is_covered: false }
    }

    fn carrying(self, into: Expr, from: Option<Expr>) -> Self {
        Self { carries: Some((into, from)), ..self }
    }

    fn covered(self, is_covered: bool) -> Self {
        Self { is_covered, ..self }
    }
}

/// What the rows of a step rest on.
pub fn links(pathway: &Pathway, step: StepId, mode: Mode) -> Vec<Link> {
    let (t, x) = (pathway.row(step), |input| pathway.row(input));
    let equal_to = |input, traced| Link::new(input, traced, x(input));
    let copied_to = |input, part: Expr| equal_to(input, part.clone()).carrying(part, Some(x(input)));
    let same = |input| copied_to(input, t.clone());
    let all = |input| Link::new(input, Expr::tuple([]), Expr::tuple([]));
    let group_of = |input, key| Link::new(input, key, x(input).part(0));

    match (&pathway[step].form, mode) {
        (Form::Source(..) | Form::Constant(_) | Form::Unit | Form::Keys(_), _) => vec![],
        (Form::Union(inputs), _) => inputs.iter().copied().map(same).collect(),
        (Form::Sort(input, _) | Form::Distinct(input) | Form::Take { input, .. }, _) => vec![same(*input)],
        (Form::Map(input, function), _) => {
            vec![Link::new(*input, t.clone(), function.clone()).carrying(t, Some(function.clone()))]
        }

        (Form::Monus { left, right, .. }, Mode::Origin) => vec![same(*left), equal_to(*right, t.clone())],
        (Form::Monus { left, right, keyed: false }, Mode::Affect) => vec![same(*left), all(*right)],
        (Form::Monus { left, right, keyed: true }, Mode::Affect) => vec![same(*left), group_of(*right, t.part(0))],

        (Form::Aggregate(aggregate, input), _) => vec![narrow(all(*input), *aggregate, mode, t.clone(), x(*input))],
        (Form::Group(aggregator, input), _) => {
            let values = aggregator.leaves(t.part(1)).into_iter().zip(aggregator.leaves(x(*input).part(1)));
            let group = group_of(*input, t.part(0));
            let each: Vec<_> = values
                .map(|((aggregate, result), (_, value))| narrow(group.clone(), aggregate, mode, result, value))
                .collect();
            // The key's cell comes from the rows behind the whole row, and from no others.
            let keyed = |link: Link| link.carrying(t.part(0), Some(x(*input).part(0)));
            unite(&each, group).into_iter().map(keyed).chain(each.into_iter().map(|link| link.covered(true))).collect()
        }

        (Form::Join(inputs, conditions), _) => {
            let parts =
                inputs.iter().enumerate().map(|(index, input)| copied_to(*input, t.unbundle(index, inputs.len())));
            // A `member` counts by its own outcome, in the rows that evaluate it.
            let members = conditions.iter().flat_map(Expr::members).flat_map(|(test, call, guard)| {
                let when = |outcome: Expr| Expr::connect(Op::And, [guard.clone(), vec![outcome]].concat()).lenient();
                let found = Link::new(
                    test.set,
                    Expr::pair(when(call.clone()), test.probe.lenient()),
                    Expr::pair(Expr::bool(true), x(test.set)),
                );
                [found]
                    .into_iter()
                    .chain((mode == Mode::Affect).then(|| Link::new(test.set, when(call.negated()), Expr::bool(true))))
            });
            parts.chain(members).collect()
        }
        (Form::Outer { left, right, .. }, _) => vec![copied_to(*left, t.part(0)), copied_to(*right, t.part(1))],
        (Form::Unnest(input, bag), _) => vec![
            copied_to(*input, t.part(0)),
            equal_to(*input, t.part(0)).carrying(t.part(1), Some(bag.clone())).covered(true),
        ],
        (Form::Positions(input), _) => vec![copied_to(*input, t.part(1))],
        (Form::Located(input), _) => {
            vec![copied_to(*input, t.part(0)), equal_to(*input, t.part(0)).carrying(t.part(1), None).covered(true)]
        }

        (Form::Member(input, test), _) if !test.negated => vec![same(*input), equal_to(test.set, test.probe.clone())],
        (Form::Member(input, _), Mode::Origin) => vec![same(*input)],
        (Form::Member(input, test), Mode::Affect) => match test.matching {
            Matching::Equal | Matching::Same => vec![same(*input), all(test.set)],
            Matching::Keyed { .. } => vec![same(*input), group_of(test.set, test.probe.part(0))],
        },

        (Form::Window(input, Window { partition, order, function }), _) => {
            let (is_affect, value) = (mode == Mode::Affect, || t.part(0));
            let row = if let Windowing::Latest = function { t.clone() } else { t.part(1) };
            let (own, whole) =
                (copied_to(*input, row.clone()), Link::new(*input, partition.of(&row), partition.clone()));
            let made_from = match function {
                Windowing::Latest => None,
                Windowing::Number | Windowing::Rank { .. } => {
                    Some(if is_affect { whole.clone() } else { own.clone() }.carrying(value(), None).covered(true))
                }
                Windowing::Neighbour { .. } => Some(
                    Link { only: Some(x(*input).is_null().negated()), ..copied_to(*input, value()) }.covered(is_affect),
                ),
                Windowing::Framed(frame) => {
                    let limits = match (&frame.low, &frame.high) {
                        (Some(low), Some(high)) if low == high => vec![(Comparison::Equal, Some(low))],
                        (low, high) => {
                            vec![(Comparison::GreaterEqual, low.as_ref()), (Comparison::LessEqual, high.as_ref())]
                        }
                    };
                    let bounds = limits.into_iter().filter_map(|(comparison, limit)| {
                        Some(Bound { place: order[0].value.clone(), comparison, limit: limit?.of(&row) })
                    });
                    let framed = Link { bounds: bounds.collect(), ..whole.clone() };
                    Some(narrow(framed, frame.aggregate, mode, value(), frame.value.clone()).covered(is_affect))
                }
            };
            [own.covered(is_affect)].into_iter().chain(made_from).chain(is_affect.then_some(whole)).collect()
        }
    }
}

/// Of the rows that an aggregate read, those that are behind its result.
fn narrow(read: Link, aggregate: Aggregate, mode: Mode, result: Expr, value: Expr) -> Link {
    let read = read.carrying(result.clone(), Some(value.clone()).filter(|_| aggregate != Aggregate::Count));
    match (aggregate, mode) {
        (Aggregate::Sum | Aggregate::SumOrNull, Mode::Origin) => Link { only: Some(value.differs_from_zero()), ..read },
        (Aggregate::Min | Aggregate::Max, Mode::Origin) => {
            Link { traced: Expr::pair(read.traced, result), behind: Expr::pair(read.behind, value), ..read }
        }
        _ => read,
    }
}

/// The union of several aggregates' links into one group, in as few links as say it.
fn unite(links: &[Link], group: Link) -> Vec<Link> {
    let (whole, mut extremes): (Vec<_>, Vec<_>) = links.iter().cloned().partition(|link| link.traced == group.traced);
    match whole.into_iter().map(|link| link.only).collect::<Option<Vec<_>>>() {
        Some(sums) if sums.is_empty() && !extremes.is_empty() => extremes,
        Some(sums) if !sums.is_empty() => {
            extremes.push(Link { only: Some(Expr::connect(Op::Or, sums)), ..group });
            extremes
        }
        _ => vec![group],
    }
}
