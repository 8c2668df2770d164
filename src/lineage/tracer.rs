//! Follows the rules from a result down to its sources.
//!
//! The pool at a step is held as a selector: tests that exactly its rows pass. A test depends on a
//! row's value alone, so every copy of a value is in or out together. Where it can, a selector is
//! rewritten for the step's input without computing anything; elsewhere the selected rows' keys become
//! a step, and the input's selector tests for membership in it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Mode;
use super::rules::{Link, links};
use crate::diagnostic::Span;
use crate::lower::Picked;
use crate::siql::{Expr, Form, Matching, Membership, Pathway, StepId, widest};

/// A selector that grows past this is replaced by the set of values that pass it.
const MAX_SELECTOR_SIZE: usize = 400;

pub struct Pools {
    /// For each source construct or constant bag reached, a step with the positions of its pool, perhaps repeated.
    pub positions: Vec<(StepId, StepId)>,
    /// Whether the trace passed a sum, which leaves out zeros and nulls.
    pub skips_zeros: bool,
}

#[derive(Clone, PartialEq)]
enum Test {
    Holds(Expr),
    Member(Membership),
}

/// Each test guards the next.
#[derive(Clone, Default, PartialEq)]
struct Selector(Vec<Test>);

impl Selector {
    fn among(set: StepId, probe: Expr) -> Self {
        Self(vec![Test::Member(Membership { set, probe, matching: Matching::Same, negated: false })])
    }

    fn all_of(conditions: &[Expr]) -> Self {
        Self(conditions.iter().cloned().map(Test::Holds).collect())
    }

    fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().map(|(Test::Holds(expr) | Test::Member(Membership { probe: expr, .. }))| expr)
    }

    fn paths(&self) -> Vec<Expr> {
        widest(self.exprs().flat_map(Expr::paths))
    }

    /// The selector with `old`, a path of the row, replaced.
    fn replacing(&self, old: &Expr, new: &Expr) -> Self {
        let replace = |expr: &Expr| expr.rewrite(&|part| (part == old).then(|| new.clone()));
        let tests = self.0.iter().map(|test| match test {
            Test::Holds(condition) => Test::Holds(replace(condition)),
            Test::Member(test) => Test::Member(Membership { probe: replace(&test.probe), ..*test }),
        });
        Self(tests.collect())
    }
}

struct Tracer<'a> {
    pathway: &'a mut Pathway,
    span: Span,
    /// The steps still to pass, each with one selector for every way in which it was reached.
    waiting: BTreeMap<StepId, Vec<Selector>>,
    positions: BTreeMap<StepId, Vec<StepId>>,
    /// The steps made by `select`, so that none is made twice.
    selected: BTreeMap<StepId, Vec<(Selector, StepId)>>,
}

/// Adds the steps that compute the pools of the picked rows.
pub fn trace(pathway: &mut Pathway, picked: &Picked, mode: Mode, span: Span) -> Pools {
    let selector = match &picked.conditions {
        Some(conditions) => Selector::all_of(conditions),
        None => Selector::among(picked.rows, pathway.row(picked.from)),
    };
    let selected = BTreeMap::from([(picked.from, vec![(selector.clone(), picked.rows)])]);
    let mut tracer = Tracer {
        pathway,
        span,
        waiting: BTreeMap::from([(picked.from, vec![selector])]),
        positions: BTreeMap::new(),
        selected,
    };
    let mut skips_zeros = false;
    // A step is later than its inputs, so the last one waiting cannot be reached again.
    while let Some((step, selectors)) = tracer.waiting.pop_last() {
        if tracer.pathway[step].form.is_base() {
            selectors.iter().for_each(|selector| tracer.arrive(step, selector));
        } else {
            let links = links(tracer.pathway, step, mode);
            skips_zeros |= links.iter().any(|link| link.only.is_some());
            tracer.pass(step, selectors, links);
        }
    }
    let positions = tracer.positions.into_iter().map(|(base, steps)| (base, pathway.union(steps, span)));
    Pools { positions: positions.collect(), skips_zeros }
}

impl Tracer<'_> {
    fn arrive(&mut self, base: StepId, selector: &Selector) {
        let numbered = self.pathway.add(Form::Positions(base), self.span);
        let pair = self.pathway.row(numbered);
        let positions =
            self.values(numbered, &selector.replacing(&self.pathway.row(base), &pair.part(1)), pair.part(0));
        self.positions.entry(base).or_default().push(positions);
    }

    fn pass(&mut self, step: StepId, selectors: Vec<Selector>, links: Vec<Link>) {
        let selector = self.merge(step, selectors);
        match self.pathway[step].form.clone() {
            Form::Join(inputs, conditions) if inputs.len() > 1 => {
                self.pass_join(&inputs, &conditions, &selector, links)
            }
            form => {
                for (index, link) in links.into_iter().enumerate() {
                    let behind = match (&form, survivors(&form, index)) {
                        (_, Some(survivors))
                            if link.traced.root().is_some()
                                && selector.paths().iter().all(|path| path.is_within(&link.traced)) =>
                        {
                            survivors.then(selector.replacing(&link.traced, &link.behind))
                        }
                        (Form::Outer { .. } | Form::Unnest(..), _) => {
                            let row = self.pathway.row(step);
                            let read = match &form {
                                Form::Outer { key: own, .. } | Form::Unnest(_, own) if index == 0 => {
                                    own.of(&row.part(0))
                                }
                                _ => row.part(1).part(0),
                            };
                            // The null that pads an outer join must not pass for a pair of nulls.
                            let key = Expr::pair(link.traced.is_null(), deciding(&link, &selector, &[read]));
                            Selector::among(self.values(step, &selector, key.clone()), within(&key, &link))
                        }
                        _ => Selector::among(self.values(step, &selector, link.traced.clone()), link.behind.clone()),
                    };
                    self.reach(link.input, behind.then(Selector::all_of(link.only.as_slice())));
                }
            }
        }
    }

    /// Runs the join once more, on the selected rows only, with each base input's positions beside its rows.
    fn pass_join(&mut self, inputs: &[StepId], conditions: &[Expr], selector: &Selector, links: Vec<Link>) {
        let is_base = inputs.iter().map(|input| self.pathway[*input].form.is_base()).collect_vec();
        let number =
            |(&input, &is_base)| if is_base { self.pathway.add(Form::Positions(input), self.span) } else { input };
        let numbered = inputs.iter().zip(&is_base).map(number).collect_vec();
        let (old, new) = (self.pathway.joined_row(inputs), self.pathway.joined_row(&numbered));
        let plain = Expr::tuple(
            is_base
                .iter()
                .enumerate()
                .map(|(index, &is_base)| if is_base { new.part(index).part(1) } else { new.part(index) }),
        );
        let join = self
            .pathway
            .add(Form::Join(numbered, conditions.iter().map(|condition| condition.of(&plain)).collect()), self.span);
        let selected = selector.replacing(&old, &plain);
        for (index, link) in links.into_iter().enumerate() {
            if is_base[index] {
                let positions = self.values(join, &selected, new.part(index).part(0));
                self.positions.entry(link.input).or_default().push(positions);
            } else {
                let key = deciding(&link, selector, conditions);
                let set = self.values(join, &selected, key.of(&plain));
                self.reach(link.input, Selector::among(set, within(&key, &link)));
            }
        }
    }

    fn reach(&mut self, step: StepId, selector: Selector) {
        let selectors = self.waiting.entry(step).or_default();
        if !selectors.contains(&selector) {
            selectors.push(selector);
        }
    }

    /// One small selector for the rows that pass any of these.
    fn merge(&mut self, step: StepId, mut selectors: Vec<Selector>) -> Selector {
        if selectors.iter().any(|selector| selector.0.is_empty()) {
            return Selector::default();
        }
        if let [only] = &selectors[..]
            && only.exprs().map(Expr::size).sum::<usize>() <= MAX_SELECTOR_SIZE
        {
            return selectors.remove(0);
        }
        let key = Expr::bundle(widest(selectors.iter().flat_map(Selector::paths)));
        let sets = selectors.iter().map(|selector| self.values(step, selector, key.clone())).collect();
        Selector::among(self.pathway.union(sets, self.span), key)
    }

    /// A step with `value` for each selected row.
    fn values(&mut self, step: StepId, selector: &Selector, value: Expr) -> StepId {
        let rows = self.select(step, selector);
        self.pathway.map(rows, |_| value, self.span)
    }

    fn select(&mut self, step: StepId, selector: &Selector) -> StepId {
        let made = self.selected.entry(step).or_default();
        if let Some((_, rows)) = made.iter().find(|(earlier, _)| earlier == selector) {
            return *rows;
        }
        let runs = selector.0.chunk_by(|a, b| matches!((a, b), (Test::Holds(_), Test::Holds(_))));
        let rows = runs.fold(step, |rows, run| {
            let form = match run {
                [Test::Member(test)] => Form::Member(rows, test.clone()),
                _ => Form::Join(vec![rows], Selector(run.to_vec()).exprs().cloned().collect()),
            };
            self.pathway.add(form, self.span)
        });
        made.push((selector.clone(), rows));
        rows
    }
}

/// Which rows of the input of a step's link reach its output, if a row alone can tell.
fn survivors(form: &Form, link: usize) -> Option<Selector> {
    match form {
        Form::Union(_) | Form::Sort(..) | Form::Distinct(_) | Form::Map(..) | Form::Group(..) | Form::Positions(_) => {
            Some(Selector::default())
        }
        Form::Outer { .. } if link == 0 => Some(Selector::default()),
        Form::Join(_, conditions) => Some(Selector::all_of(conditions)),
        Form::Member(_, test) if link == 0 => Some(Selector(vec![Test::Member(test.clone())])),
        _ => None,
    }
}

/// The values of a joined row that decide whether its part from the link's input is selected: what the
/// step and the selector read of that part. Tracing by these, not by whole rows, leaves other columns unread.
fn deciding(link: &Link, selector: &Selector, read_by_step: &[Expr]) -> Expr {
    let part = &link.traced;
    let read = selector.exprs().chain(read_by_step).flat_map(Expr::paths);
    Expr::bundle(widest(read.filter_map(|path| {
        if part.is_within(&path) { Some(part.clone()) } else { path.is_within(part).then_some(path) }
    })))
}

/// A function of a link's part of the joined row, as a function of the input's row.
fn within(key: &Expr, link: &Link) -> Expr {
    key.rewrite(&|part| (*part == link.traced).then(|| link.behind.clone()))
}
