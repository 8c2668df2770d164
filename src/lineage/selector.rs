//! Some rows of a step, held as the tests that exactly they pass.
//!
//! A test depends on a row's value alone, so every copy of a value is in or out together. A selector
//! can often be rewritten for a neighbouring step without computing anything; elsewhere the selected
//! rows' keys become a step, and the neighbour's selector tests for membership in it.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::Span;
use crate::lower::Picked;
use crate::siql::{Aggregate, Aggregator, Comparison, Expr, Form, Matching, Membership, Op, Pathway, StepId, widest};

/// A selector that grows past this is replaced by the set of values that pass it.
const MAX_SIZE: usize = 400;

#[derive(Clone, PartialEq)]
enum Test {
    /// A condition of the traced view itself.
    Always(Expr),
    /// One that comes from the traced rows.
    Holds(Expr),
    Member(Membership),
}

/// Each test guards the next.
#[derive(Clone, Default, PartialEq)]
pub struct Selector(Vec<Test>);

impl Selector {
    pub fn member(test: Membership) -> Self {
        Self(vec![Test::Member(test)])
    }

    pub fn among(set: StepId, probe: Expr) -> Self {
        Self::member(Membership { set, probe, matching: Matching::Same, negated: false })
    }

    pub fn all_of(conditions: &[Expr]) -> Self {
        Self(conditions.iter().cloned().map(Test::Holds).collect())
    }

    /// The conditions of the view itself, which can be tested on any row that reaches the step.
    pub fn always(conditions: &[Expr]) -> Self {
        Self(conditions.iter().cloned().map(Test::Always).collect())
    }

    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.0
            .iter()
            .map(|(Test::Always(expr) | Test::Holds(expr) | Test::Member(Membership { probe: expr, .. }))| expr)
    }

    pub fn paths(&self) -> Vec<Expr> {
        widest(self.exprs().flat_map(Expr::paths))
    }

    /// The selector with `old`, a path of the row, replaced.
    pub fn replacing(&self, old: &Expr, new: &Expr) -> Self {
        let tests = self.0.iter().map(|test| match test {
            Test::Always(condition) => Test::Always(condition.replacing(old, new)),
            Test::Holds(condition) => Test::Holds(condition.replacing(old, new)),
            Test::Member(test) => Test::Member(Membership { probe: test.probe.replacing(old, new), ..*test }),
        });
        Self(tests.collect())
    }
}

/// One end of a link: a step, the key that its rows are matched on, and perhaps their place in an order.
pub struct End {
    pub step: StepId,
    pub key: Expr,
    pub place: Option<Expr>,
}

/// Adds the steps that select rows.
pub struct Selecting<'a> {
    pub pathway: &'a mut Pathway,
    pub span: Span,
    /// The first step of this statement's own, and the later ones that are the same whichever rows it picks.
    first: StepId,
    fixed: BTreeSet<StepId>,
    /// The steps made by `rows`, so that none is made twice.
    selected: BTreeMap<StepId, Vec<(Selector, StepId)>>,
    rejoined: BTreeMap<StepId, (StepId, Expr)>,
    /// For some selectors of a step, a cheaper step that has their rows, though perhaps not every copy.
    samples: BTreeMap<StepId, Vec<(Selector, StepId)>>,
}

impl<'a> Selecting<'a> {
    /// Starts from the picked rows, and gives their selector.
    pub fn from(pathway: &'a mut Pathway, picked: &Picked, span: Span) -> (Self, Selector) {
        let selector = if picked.is_simple {
            Selector::all_of(&picked.conditions)
        } else {
            Selector::among(picked.rows, pathway.row(picked.from))
        };
        (
            Self {
                pathway,
                span,
                first: picked.first,
                fixed: BTreeSet::new(),
                rejoined: BTreeMap::new(),
                samples: BTreeMap::new(),
                selected: BTreeMap::from([(picked.from, vec![(selector.clone(), picked.rows)])]),
            },
            selector,
        )
    }

    /// Whether another trace of the same view has this very step.
    pub fn is_fixed(&self, step: StepId) -> bool {
        step < self.first || self.fixed.contains(&step)
    }

    pub fn add(&mut self, form: Form) -> StepId {
        if !form.inputs().into_iter().all(|input| self.is_fixed(input)) {
            return self.pathway.add(form, self.span);
        }
        let step = self.pathway.share(form, self.span);
        self.fixed.insert(step);
        step
    }

    pub fn map(&mut self, input: StepId, function: Expr) -> StepId {
        if function.is_row() { input } else { self.add(Form::Map(input, function)) }
    }

    pub fn union(&mut self, inputs: Vec<StepId>) -> StepId {
        if let [only] = inputs[..] { only } else { self.add(Form::Union(inputs)) }
    }

    /// The fixed steps that the `roots` are, or look rows up in.
    pub fn hubs(&self, roots: &[StepId]) -> Vec<StepId> {
        let steps = self.pathway.below(roots, |step| self.is_fixed(step)).into_iter();
        steps.filter(|step| self.is_fixed(*step) && !matches!(self.pathway[*step].form, Form::Source(..))).collect()
    }

    /// One small selector for the rows that pass any of these.
    pub fn merge(&mut self, step: StepId, mut selectors: Vec<Selector>) -> Selector {
        if selectors.iter().any(|selector| selector.0.is_empty()) {
            return Selector::default();
        }
        if selectors.iter().all(|selector| *selector == selectors[0])
            && selectors[0].exprs().map(Expr::size).sum::<usize>() <= MAX_SIZE
        {
            return selectors.swap_remove(0);
        }
        let key = Expr::bundle(widest(selectors.iter().flat_map(Selector::paths)));
        let sets = selectors.iter().map(|selector| self.values(step, selector, key.clone())).collect();
        Selector::among(self.union(sets), key)
    }

    /// A step with the selected rows.
    pub fn rows(&mut self, step: StepId, selector: &Selector) -> StepId {
        if let Some((_, rows)) = self.selected.entry(step).or_default().iter().find(|(earlier, _)| earlier == selector)
        {
            return *rows;
        }
        // The tests that every trace shares go first, so that the step after them is shared too.
        let mut is_unguarded = true;
        let is_fixed = |test: &&Test| {
            let is_fixed = match test {
                Test::Always(_) => true,
                Test::Holds(_) => false,
                Test::Member(test) => self.is_fixed(test.set) && (is_unguarded || !test.probe.can_fail()),
            };
            is_unguarded &= is_fixed;
            is_fixed
        };
        let (fixed, others): (Vec<_>, Vec<_>) = selector.0.iter().partition(is_fixed);
        let tests = fixed.into_iter().chain(others).cloned().collect::<Vec<_>>();
        let runs = tests
            .chunk_by(|a, b| matches!((a, b), (Test::Holds(_), Test::Holds(_)) | (Test::Always(_), Test::Always(_))));
        let rows = runs.fold(step, |rows, run| {
            let conditions = Selector(run.to_vec()).exprs().cloned().collect();
            match run {
                [Test::Member(test)] => self.add(Form::Member(rows, test.clone())),
                [Test::Always(_), ..] => self.add(Form::Join(vec![rows], conditions)),
                _ => self.pathway.add(Form::Join(vec![rows], conditions), self.span),
            }
        });
        self.selected.entry(step).or_default().push((selector.clone(), rows));
        rows
    }

    /// A step with the `value` of each selected row, once or more.
    pub fn values(&mut self, step: StepId, selector: &Selector, value: Expr) -> StepId {
        let rows = match (self.sample(step, selector), self.pathway[step].form.clone()) {
            (Some(sample), _) => sample,
            // Everything that a trace wants of one join then comes from one run of it.
            (_, Form::Member(input, test)) if self.pathway.name(step).is_none() => {
                return crate::stack::grow(|| {
                    self.values(input, &Selector::member(test).then(selector.clone()), value)
                });
            }
            (_, Form::Join(inputs, _)) if inputs.len() > 1 => {
                let (join, plain) = self.rejoin(step);
                let rows = self.rows(join, &selector.replacing(&self.pathway.row(step), &plain));
                return self.map(rows, value.of(&plain));
            }
            _ => self.rows(step, selector),
        };
        self.map(rows, value)
    }

    pub fn sample(&self, step: StepId, selector: &Selector) -> Option<StepId> {
        self.samples.get(&step)?.iter().find(|(sampled, _)| sampled == selector).map(|(_, sample)| *sample)
    }

    /// The selector of the rows of `step` that are in `sample`, which has no others.
    pub fn sampled(&mut self, step: StepId, sample: StepId) -> Selector {
        let selector = Selector::among(sample, self.pathway.row(step));
        self.samples.entry(step).or_default().push((selector.clone(), sample));
        selector
    }

    /// A join once more, with each base input's positions beside its rows. Also gives the original's row, from the new one's.
    pub fn rejoin(&mut self, join: StepId) -> (StepId, Expr) {
        if let Some(rejoined) = self.rejoined.get(&join) {
            return rejoined.clone();
        }
        let Form::Join(inputs, conditions) = self.pathway[join].form.clone() else {
            unreachable!("only a join is rejoined")
        };
        let numbered: Vec<_> = inputs
            .iter()
            .map(|&input| if self.pathway[input].form.is_base() { self.add(Form::Positions(input)) } else { input })
            .collect();
        let row = self.pathway.joined_row(&numbered);
        let plain = Expr::tuple(
            (0..inputs.len())
                .map(|index| if numbered[index] == inputs[index] { row.part(index) } else { row.part(index).part(1) }),
        );
        let step = self.add(Form::Join(numbered, conditions.iter().map(|condition| condition.of(&plain)).collect()));
        self.rejoined.entry(join).or_insert((step, plain)).clone()
    }

    /// A step with the position of each selected row of a source's construct or a constant bag.
    pub fn positions(&mut self, base: StepId, selector: &Selector) -> StepId {
        let numbered = self.add(Form::Positions(base));
        let pair = self.pathway.row(numbered);
        self.values(numbered, &selector.replacing(&self.pathway.row(base), &pair.part(1)), pair.part(0))
    }

    /// The rows at the other end of a link from the selected ones. Where places matter, `reach` is
    /// `Max` for the rows up to them, and `Min` for the rows from them on.
    pub fn across(&mut self, from: End, selector: &Selector, to: End, reach: Aggregate) -> Selector {
        let (Some(start), Some(place)) = (from.place, to.place) else {
            return Selector::among(self.values(from.step, selector, from.key), to.key);
        };
        let starts = self.values(from.step, selector, Expr::pair(from.key, start));
        let inputs = vec![to.step, self.add(Form::Group(Aggregator::One(reach), starts))];
        let (row, probe) = (self.pathway.joined_row(&inputs), Expr::pair(to.key, place));
        let (own, bound) = (probe.of(&row.part(0)), row.part(1));
        let within = if reach == Aggregate::Max { Comparison::LessEqual } else { Comparison::GreaterEqual };
        let conditions = vec![
            Expr::test(Op::Same, [own.part(0), bound.part(0)]),
            Expr::test(Op::Compare(within), [own.part(1), bound.part(1)]),
        ];
        let join = self.add(Form::Join(inputs, conditions));
        Selector::among(self.map(join, own), probe)
    }
}
