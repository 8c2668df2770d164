//! Adds the steps that select rows. Those that do not depend on which rows are traced are made only once, so that
//! traces of one view share them, and the engine can keep them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::rules::Bound;
use super::selector::{Kind, Selector, Test};
use crate::diagnostic::Span;
use crate::lower::Picked;
use crate::siql::{
    Aggregate, Aggregator, Comparison, Expr, Form, Frame, Op, Pathway, SortKey, StepId, Window, Windowing, widest,
};

/// A selector that grows past this is replaced by the set of values that pass it.
const MAX_SIZE: usize = 400;

/// One end of a link: a step, and the key that its rows are matched on.
pub struct End {
    pub step: StepId,
    pub key: Expr,
}

/// Adds the steps that select rows.
pub struct Selecting<'a> {
    pub pathway: &'a mut Pathway,
    pub span: Span,
    /// The first step of this statement's own, and the later ones that are the same whichever rows it picks.
    first: StepId,
    fixed: BTreeSet<StepId>,
    /// For each step that has the rows of one of the view's beside their positions: that step, and its row.
    originals: BTreeMap<StepId, (StepId, Expr)>,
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
                originals: BTreeMap::new(),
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

    /// The selector as one that a step demands itself, of any row that reaches it.
    pub fn owned(&self, step: StepId, mut selector: Selector) -> Selector {
        selector.0.iter_mut().for_each(|test| test.owner = Some(step).filter(|step| self.is_fixed(*step)));
        selector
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

    /// The steps that the `roots` read and that the query of the `view` computes whole, or could as well.
    pub fn met(&self, roots: &[StepId], view: StepId) -> Vec<StepId> {
        let narrowed = narrowed(self.pathway, view);
        let is_met = |step| self.originals.contains_key(&step) || (step < self.first && !self.fixed.contains(&step));
        let original = |step: &StepId| self.originals.get(step).map_or(*step, |(original, _)| *original);
        let steps = self.pathway.below(roots, is_met).into_iter().filter(|step| is_met(*step) && self.is_fixed(*step));
        steps
            .filter(|step| !self.pathway[original(step)].form.is_base() && !narrowed.contains(&original(step)))
            .collect()
    }

    /// Those of the `met` steps that are joins which the query of the `view` holds whole anyway, to read them twice.
    pub fn held(&self, met: &[StepId], view: StepId) -> Vec<StepId> {
        let (pathway, steps) = (&*self.pathway, self.pathway.below(&[view], |_| false));
        let mut held: BTreeSet<_> = steps.iter().flat_map(|step| pathway[*step].form.inputs()).duplicates().collect();
        let narrowable = pathway.read_only_by_joins(steps.iter().copied());
        held.retain(|step| !narrowable.contains(step));
        for step in steps.iter().rev() {
            if let (Form::Map(input, _), true) = (&pathway[*step].form, held.contains(step)) {
                held.insert(*input);
            }
        }
        held.retain(|step| matches!(&pathway[*step].form, Form::Join(inputs, _) if inputs.len() > 1));
        let reads = |step: &StepId| match (self.originals.get(step), &pathway[*step].form) {
            (Some((original, _)), _) | (None, Form::Map(original, _)) => *original,
            _ => *step,
        };
        met.iter().copied().filter(|step| held.contains(&reads(step))).collect()
    }

    fn pair_up(&mut self, original: StepId, twin: StepId, row: Expr) {
        if self.is_fixed(twin) && !self.pathway[original].form.is_base() {
            self.pathway.set_twin(original, twin, row.clone());
        }
        self.originals.insert(twin, (original, row));
    }

    /// The rows of a step that pass one membership or some conditions, all of one owner.
    fn filtered(&mut self, input: StepId, tests: &[Test]) -> StepId {
        let form = match &tests[0].kind {
            Kind::Member(test) => Form::Member(input, test.clone()),
            Kind::Holds(_) => Form::Join(vec![input], Selector(tests.to_vec()).exprs().cloned().collect()),
        };
        let Some(owner) = tests[0].owner else {
            return if let Form::Member(..) = form { self.add(form) } else { self.pathway.add(form, self.span) };
        };
        let (original, row) = self.originals.get(&input).cloned().unwrap_or_else(|| (input, self.pathway.row(input)));
        let is_twin = match (&self.pathway[owner].form, &form) {
            (Form::Member(own, test), Form::Member(_, made)) => *own == original && test.probe.of(&row) == made.probe,
            (Form::Join(own, tests), Form::Join(_, made)) => {
                *own == [original] && tests.iter().map(|test| test.of(&row)).eq(made.iter().cloned())
            }
            _ => false,
        };
        if is_twin && original == input {
            return owner;
        }
        let step = self.add(form);
        if is_twin {
            self.pair_up(owner, step, row);
        }
        step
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
        let is_fixed = |test: &Test| {
            let is_fixed = test.owner.is_some()
                || matches!(&test.kind, Kind::Member(it) if self.is_fixed(it.set) && (is_unguarded || !it.probe.can_fail()));
            is_unguarded &= is_fixed;
            is_fixed
        };
        let (mut fixed, others): (Vec<_>, Vec<_>) = selector.0.iter().cloned().partition(is_fixed);
        fixed.sort_by_key(|test| test.owner.is_none());
        let is_run =
            |a: &Test, b: &Test| a.owner == b.owner && matches!((&a.kind, &b.kind), (Kind::Holds(_), Kind::Holds(_)));
        let rows = [fixed, others].concat().chunk_by(is_run).fold(step, |rows, run| self.filtered(rows, run));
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
                    self.values(input, &self.owned(step, Selector::member(test)).then(selector.clone()), value)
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
        let step = if numbered == inputs {
            join
        } else {
            let step =
                self.add(Form::Join(numbered, conditions.iter().map(|condition| condition.of(&plain)).collect()));
            self.pair_up(join, step, plain.clone());
            step
        };
        self.rejoined.entry(join).or_insert((step, plain)).clone()
    }

    /// A step with the position of each selected row of a source's construct or a constant bag.
    pub fn positions(&mut self, base: StepId, selector: &Selector) -> StepId {
        let numbered = self.add(Form::Positions(base));
        let pair = self.pathway.row(numbered);
        self.pair_up(base, numbered, pair.part(1));
        self.values(numbered, &selector.replacing(&self.pathway.row(base), &pair.part(1)), pair.part(0))
    }

    /// The rows at the other end of a link from the selected ones, which set the limits of the `bounds`.
    pub fn across(&mut self, from: End, selector: &Selector, to: End, bounds: &[Bound]) -> Selector {
        let bound = match bounds {
            [] => return Selector::among(self.values(from.step, selector, from.key), to.key),
            [only] => only,
            [low, high] | [high, low] if low.comparison == Comparison::GreaterEqual => {
                return self.between(from, selector, to, [low, high]);
            }
            _ => unreachable!("a frame has a lower bound and an upper one"),
        };
        let limits = self.values(from.step, selector, Expr::pair(from.key, bound.limit.clone()));
        // Of limits on one side, only the widest matters.
        let limits = match bound.comparison {
            Comparison::LessEqual => Form::Group(Aggregator::One(Aggregate::Max), limits),
            Comparison::GreaterEqual => Form::Group(Aggregator::One(Aggregate::Min), limits),
            _ => Form::Distinct(limits),
        };
        let inputs = vec![to.step, self.add(limits)];
        let (probe, row) = (Expr::pair(to.key, bound.place.clone()), self.pathway.joined_row(&inputs));
        let (own, limit) = (probe.of(&row.part(0)), row.part(1));
        let conditions = [(Op::Same, 0), (Op::Compare(bound.comparison), 1)];
        let conditions = conditions.map(|(op, part)| Expr::test(op, [own.part(part), limit.part(part)]));
        let join = self.add(Form::Join(inputs, conditions.into()));
        Selector::among(self.map(join, own), probe)
    }

    /// The same for bounds on both sides. A join would pair every row with every selected one of its key, so the two
    /// kinds are sorted together: a row is within some bounds if the highest of those that start before it reaches it.
    fn between(&mut self, from: End, selector: &Selector, to: End, [low, high]: [&Bound; 2]) -> Selector {
        // Each has its key, its place in the order, how far it reaches, and how far it has to be reached.
        let null = Expr::null(high.place.ty().clone());
        let limits = Expr::tuple([from.key, low.limit.clone(), high.limit.clone(), null.clone()]);
        let limits = self.values(from.step, selector, limits);
        let keys = self.map(limits, self.pathway.row(limits).part(0));
        let probe = Expr::tuple([to.key.clone(), low.place.clone(), null, high.place.clone()]);
        let places = self.values(to.step, &Selector::among(keys, to.key), probe.clone());
        let both = self.union(vec![limits, places]);
        let row = self.pathway.row(both);
        let frame = Frame { aggregate: Aggregate::Max, value: row.part(2), low: None, high: Some(row.part(1)) };
        let order = vec![SortKey { value: row.part(1), descending: false }];
        let window = Window { partition: row.part(0), order, function: Windowing::Framed(frame) };
        let reaches = self.add(Form::Window(both, window));
        let pair = self.pathway.row(reaches);
        let is_reached = Expr::test(Op::Compare(high.comparison), [pair.part(1).part(3), pair.part(0)]);
        let within = self.add(Form::Join(vec![reaches], vec![is_reached]));
        Selector::among(self.map(within, pair.part(1)), probe)
    }
}

/// The steps below a view that only a join reads, which may need few of their rows.
fn narrowed(pathway: &Pathway, view: StepId) -> BTreeSet<StepId> {
    let steps = pathway.below(&[view], |_| false);
    let (uses, mut narrowed) = (steps.iter().flat_map(|step| pathway[*step].form.inputs()).counts(), BTreeSet::new());
    for step in steps.iter().rev() {
        let form = &pathway[*step].form;
        let inputs = match form {
            Form::Join(inputs, _) if inputs.len() > 1 => &inputs[..],
            _ if !narrowed.contains(step) => &[],
            Form::Join(inputs, _) | Form::Union(inputs) => inputs,
            Form::Map(input, _) | Form::Member(input, _) | Form::Group(_, input) | Form::Distinct(input) => {
                std::slice::from_ref(input)
            }
            _ => &[],
        };
        narrowed.extend(inputs.iter().filter(|input| uses[input] == 1));
    }
    narrowed
}
