//! `missing`: pushes what is wanted of a row down through the rules, and makes a step of the candidates
//! that each condition, join or cut drops on the way.

use std::collections::HashSet;

use itertools::Itertools;

use super::Mode;
use super::rules::{Link, links};
use super::selecting::Selecting;
use super::selector::Selector;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::Picked;
use crate::siql::{Comparison, Expr, Extent, Form, Kind, Matching, Membership, Op, Pathway, StepId, Window, Windowing};

/// How large the conditions on a wanted row may grow on their way down, and how many ways they may go.
const MAX_SIZE: usize = 5_000;
const MAX_VISITS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    Condition,
    NoPartner,
    NoSourceRow,
    Subtracted,
    CutOff,
    OtherValue,
}

impl Why {
    pub fn name(self) -> &'static str {
        ["condition", "no_partner", "no_source_row", "subtracted", "cut_off", "other_value"][self as usize]
    }
}

/// Something that may be why a row is missing. It is, if it has `rows` and none of `unless` has any;
/// `NoSourceRow` is the reason if it has none, and nothing else is.
pub struct Suspect {
    pub why: Why,
    pub span: Span,
    pub rows: StepId,
    /// The side of a join that lacks a partner, or the source that lacks a row. A row's own bag is no step.
    pub side: Option<StepId>,
    /// Rows that came further, and so are a better reason.
    pub unless: Vec<StepId>,
}

struct Search<'a> {
    selecting: Selecting<'a>,
    /// Each step with what is wanted of its row, and the better reasons above it.
    waiting: Vec<(StepId, Vec<Expr>, Vec<StepId>)>,
    unless: Vec<StepId>,
    found: Vec<Suspect>,
}

/// `condition` is where the trace's own `where` is written.
pub fn suspects(pathway: &mut Pathway, picked: &Picked, condition: Span, span: Span) -> Result<Vec<Suspect>> {
    let selecting = Selecting::from(pathway, picked, span).0;
    let mut search = Search { selecting, waiting: Vec::new(), unless: Vec::new(), found: Vec::new() };
    if !picked.is_simple {
        // A `where` that reads a bag is not pushed down, so it alone turns away the rows that fit the rest.
        let others = search.matching(picked.from, &picked.conditions);
        search.suspect(Why::Condition, condition, others, None);
        search.unless.push(others);
    }
    search.descend(picked.from, picked.conditions.clone());
    let mut seen = HashSet::new();
    while let Some((step, wanted, unless)) = search.waiting.pop() {
        if wanted.iter().map(Expr::size).fold(0, usize::saturating_add) > MAX_SIZE || seen.len() > MAX_VISITS {
            let error = Diagnostic::new(
                Code::Limit,
                "this row is computed in too many steps to follow back",
                span,
                "too long a way",
            );
            return Err(error.hint("ask about a view nearer to the sources, or put `_` for its computed parts"));
        }
        if seen.insert((step, wanted.clone())) {
            search.unless = unless;
            search.visit(step, &wanted);
        }
    }
    Ok(search.found)
}

/// An expression that has left its guards behind.
fn lenient(condition: &Expr) -> Expr {
    if condition.can_fail() { condition.lenient() } else { condition.clone() }
}

fn reads_only(condition: &Expr, parts: &[Expr]) -> bool {
    condition.paths().iter().all(|path| parts.iter().any(|part| path.is_within(part)))
}

impl Search<'_> {
    fn matching(&mut self, step: StepId, wanted: &[Expr]) -> StepId {
        self.selecting.rows(step, &Selector::all_of(&wanted.iter().map(lenient).collect_vec()))
    }

    fn suspect(&mut self, why: Why, span: Span, rows: StepId, side: Option<StepId>) {
        self.found.push(Suspect { why, span, rows, side, unless: self.unless.clone() });
    }

    fn descend(&mut self, step: StepId, wanted: Vec<Expr>) {
        self.waiting.push((step, wanted, self.unless.clone()));
    }

    /// A row that one branch turns away takes another, so the branches themselves drop nothing.
    fn reunion(&mut self, step: StepId, rows: StepId, wanted: &[Expr]) {
        let (row, behind) = (self.selecting.pathway.row(step).part(0), self.selecting.pathway.row(rows));
        let (key, rest): (Vec<_>, Vec<_>) =
            wanted.iter().cloned().partition(|condition| reads_only(condition, std::slice::from_ref(&row)));
        if !rest.is_empty() {
            let others = self.matching(step, &key);
            self.other_value(step, others, &rest);
        }
        self.descend(rows, key.iter().map(|condition| condition.replacing(&row, &behind)).collect());
    }

    fn visit(&mut self, step: StepId, wanted: &[Expr]) {
        if let Some(rows) = self.selecting.pathway.parted(step) {
            return self.reunion(step, rows, wanted);
        }
        let (form, span) = (self.selecting.pathway[step].form.clone(), self.selecting.pathway[step].span);
        match &form {
            Form::Source(..) | Form::Constant(_) | Form::Unit => return self.base(step, &form, wanted),
            // No pool lies behind the keys of a correlated bag, but the outer rows that they come from may be lacking.
            Form::Keys(input) => return self.descend(*input, wanted.to_vec()),
            Form::Join(inputs, conditions) => return self.join(step, inputs, conditions, wanted),
            Form::Member(input, test) => {
                let candidates = self.matching(*input, wanted);
                let dropped =
                    self.selecting.add(Form::Member(candidates, Membership { negated: !test.negated, ..test.clone() }));
                self.suspect(Why::Condition, span, dropped, None);
            }
            Form::Monus { left: input, .. }
            | Form::Take { input, .. }
            | Form::Window(input, Window { function: Windowing::Latest, .. }) => {
                let (candidates, kept) = (self.matching(*input, wanted), self.matching(step, wanted));
                let dropped = self.selecting.add(Form::Monus { left: candidates, right: kept, keyed: false });
                self.suspect(
                    if let Form::Monus { .. } = form { Why::Subtracted } else { Why::CutOff },
                    span,
                    dropped,
                    None,
                );
                self.unless.push(dropped);
            }
            _ => {}
        }
        // Rows come from every input of a union, and else from one: the first, or the only one that anything is wanted of.
        let mut links = links(self.selecting.pathway, step, Mode::Affect);
        if matches!(form, Form::Outer { .. })
            && !wanted.is_empty()
            && wanted.iter().all(|condition| reads_only(condition, std::slice::from_ref(&links[1].traced)))
        {
            links.reverse();
        }
        for link in links.iter().take(if let Form::Union(_) = form { usize::MAX } else { 1 }) {
            let (key, rest): (Vec<_>, Vec<_>) =
                wanted.iter().cloned().partition(|condition| reads_only(condition, std::slice::from_ref(&link.traced)));
            if !rest.is_empty() {
                let others = self.matching(step, &key);
                self.other_value(step, others, &rest);
            }
            let of_input = key.iter().map(|condition| condition.replacing(&link.traced, &link.behind)).collect_vec();
            match form {
                Form::Unnest(..) => self.unpaired(step, link, &of_input, None),
                Form::Outer { left, .. } if link.input != left => self.unpaired(step, link, &of_input, Some(left)),
                _ => {}
            }
            self.descend(link.input, of_input);
        }
    }

    /// Suspects the candidates that are part of no row of the step, such as those whose bag is empty.
    fn unpaired(&mut self, step: StepId, link: &Link, wanted: &[Expr], side: Option<StepId>) {
        let candidates = self.matching(link.input, wanted);
        let set = self.selecting.values(step, &Selector::default(), link.traced.clone());
        let test = Membership { set, probe: link.behind.clone(), matching: Matching::Same, negated: true };
        let alone = self.selecting.add(Form::Member(candidates, test));
        self.suspect(Why::NoPartner, self.selecting.pathway[step].span, alone, side);
    }

    /// `rows` have the wanted key. They are the reason if all of them fail the `rest` of what is wanted.
    fn other_value(&mut self, step: StepId, rows: StepId, rest: &[Expr]) {
        let fails = Expr::connect(Op::And, rest.iter().map(lenient).collect()).is_true().negated();
        let others = self.selecting.rows(rows, &Selector::all_of(&[fails]));
        let span = self.selecting.pathway[step].span;
        let unless = [self.unless.clone(), vec![self.matching(rows, rest)]].concat();
        self.found.push(Suspect { why: Why::OtherValue, span, rows: others, side: None, unless });
        self.unless.push(others);
    }

    fn base(&mut self, step: StepId, form: &Form, wanted: &[Expr]) {
        let (pathway, row) = (&*self.selecting.pathway, self.selecting.pathway.row(step));
        let key = match form {
            Form::Source(source, Extent::Rows) => pathway[*source].key.iter().map(|column| row.part(*column)).collect(),
            Form::Source(_, Extent::Attribute(_)) => vec![row.part(0)],
            _ => Vec::new(),
        };
        let span = pathway[step].span;
        let (of_key, rest): (Vec<_>, Vec<_>) =
            wanted.iter().cloned().partition(|condition| reads_only(condition, &key));
        if !rest.is_empty() && of_key.iter().any(|condition| !condition.paths().is_empty()) {
            let rows = self.matching(step, &of_key);
            self.other_value(step, rows, &rest);
        }
        let candidates = self.matching(step, wanted);
        self.suspect(Why::NoSourceRow, span, candidates, Some(step));
    }

    /// Joins the candidates one input at a time, from one that something is wanted of.
    fn join(&mut self, step: StepId, inputs: &[StepId], conditions: &[Expr], wanted: &[Expr]) {
        let (row, span) = (self.selecting.pathway.row(step), self.selecting.pathway[step].span);
        let parts = (0..inputs.len()).map(|index| row.unbundle(index, inputs.len())).collect_vec();
        let own = |index: usize, condition: &Expr| reads_only(condition, &parts[index..=index]);
        let anchor = (0..inputs.len())
            .find(|index| wanted.iter().any(|condition| own(*index, condition) && !condition.paths().is_empty()))
            .unwrap_or(0);
        let (mut wanted, mut conditions, mut order) = (wanted.to_vec(), conditions.to_vec(), Vec::<usize>::new());
        let mut so_far = None;
        while order.len() < inputs.len() {
            let joined = order.iter().map(|index| parts[*index].clone()).collect_vec();
            let key = |index: usize, condition: &Expr| match condition.kind() {
                Kind::Call(Op::Same | Op::Compare(Comparison::Equal), sides, _)
                    if sides.iter().all(|side| !side.paths().is_empty()) =>
                {
                    [(&sides[0], &sides[1]), (&sides[1], &sides[0])]
                        .into_iter()
                        .find(|(old, new)| own(index, new) && reads_only(old, &joined))
                        .map(|(old, new)| (old.clone(), new.clone()))
                }
                _ => None,
            };
            let left = (0..inputs.len()).filter(|index| !order.contains(index));
            let next = left
                .min_by_key(|index| {
                    (*index != anchor, !conditions.iter().any(|condition| key(*index, condition).is_some()))
                })
                .expect("an input is left");

            let input_row = self.selecting.pathway.row(inputs[next]);
            let of_input = wanted
                .extract_if(.., |condition| own(next, condition))
                .map(|condition| condition.replacing(&parts[next], &input_row))
                .collect_vec();
            let mut rows = self.matching(inputs[next], &of_input);
            if let Form::Keys(_) = self.selecting.pathway[rows].form {
                // The optimiser may drop a join's keys, but here only candidates with a real key count.
                rows = self.selecting.add(Form::Distinct(rows));
            }
            if next == anchor || !of_input.is_empty() {
                self.descend(inputs[next], of_input);
            }
            let before = self.as_joined(&parts, &order);
            order.push(next);
            let after = self.as_joined(&parts, &order);
            if let Some(earlier) = so_far {
                let equalities = conditions.extract_if(.., |condition| key(next, condition).is_some()).collect_vec();
                let (old, new): (Vec<_>, Vec<_>) = equalities
                    .iter()
                    .filter_map(|condition| key(next, condition))
                    .map(|(old, new)| (lenient(&old), lenient(&new)))
                    .unzip();
                let set =
                    self.selecting.pathway.map(rows, |_| Expr::tuple(new).replacing(&parts[next], &input_row), span);
                let matching =
                    if equalities.iter().all(|condition| matches!(condition.kind(), Kind::Call(Op::Same, ..))) {
                        Matching::Same
                    } else {
                        Matching::Equal
                    };
                let alone = self.selecting.add(Form::Member(
                    earlier,
                    Membership { set, probe: before(&Expr::tuple(old)), matching, negated: true },
                ));
                self.suspect(
                    Why::NoPartner,
                    equalities.first().and_then(Expr::span).unwrap_or(span),
                    alone,
                    Some(inputs[next]),
                );

                let pair = self.selecting.pathway.joined_row(&[earlier, rows]);
                let flat = Expr::tuple(
                    (0..order.len() - 1)
                        .map(|index| pair.part(0).unbundle(index, order.len() - 1))
                        .chain([pair.part(1)]),
                );
                let join = self.selecting.add(Form::Join(
                    vec![earlier, rows],
                    equalities.iter().map(|condition| lenient(&after(condition)).of(&flat)).collect(),
                ));
                rows = self.selecting.pathway.map(join, |_| flat, span);
            }

            let joined = order.iter().map(|index| parts[*index].clone()).collect_vec();
            let across = wanted
                .extract_if(.., |condition| reads_only(condition, &joined))
                .map(|condition| after(&condition))
                .collect_vec();
            if !across.is_empty() {
                self.other_value(step, rows, &across);
                self.unless.pop();
                rows = self.matching(rows, &across);
            }
            for condition in conditions.extract_if(.., |condition| reads_only(condition, &joined)).collect_vec() {
                let test = lenient(&after(&condition));
                let dropped = self.matching(rows, &[test.is_true().negated()]);
                self.suspect(Why::Condition, condition.span().unwrap_or(span), dropped, None);
                rows = self.matching(rows, &[test]);
            }
            so_far = Some(rows);
        }
    }

    /// Rewrites a function of the join's row for rows that bundle only the inputs in `order`.
    fn as_joined(&self, parts: &[Expr], order: &[usize]) -> impl Fn(&Expr) -> Expr + use<> {
        let joined = order.iter().map(|index| parts[*index].clone()).collect_vec();
        let row = Expr::row(Expr::bundle(joined.clone()).ty().clone());
        let whole = Expr::bundle(
            parts
                .iter()
                .map(|part| {
                    joined
                        .iter()
                        .position(|other| other == part)
                        .map_or_else(|| Expr::null(part.ty().clone()), |place| row.unbundle(place, joined.len()))
                })
                .collect(),
        );
        move |expr| expr.of(&whole)
    }
}
