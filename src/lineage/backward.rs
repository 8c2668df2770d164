//! `affect` and `origin`: follows the rules from a result down to its sources.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::cell::{Cell, flows};
use super::rules::{Link, links};
use super::selecting::{End, Selecting};
use super::selector::Selector;
use super::{Found, Mode, Reached};
use crate::diagnostic::Span;
use crate::lower::Picked;
use crate::siql::{Expr, Form, Pathway, StepId, Window, Windowing, widest};

const MOST_APART: usize = 3;

pub struct Request {
    pub mode: Mode,
    /// The path of the one cell to follow.
    pub cell: Option<Expr>,
    /// The views to stop at.
    pub stops: Vec<StepId>,
    pub route: bool,
}

struct Tracer<'a> {
    selecting: Selecting<'a>,
    /// The steps still to pass, each with a selector for every way in which it was reached.
    waiting: BTreeMap<StepId, Vec<(Cell, Selector)>>,
    positions: BTreeMap<StepId, Vec<StepId>>,
    reached: Reached,
}

/// Adds the steps that compute the pools of the picked rows.
pub fn trace(pathway: &mut Pathway, picked: &Picked, request: &Request, span: Span) -> Reached {
    let (selecting, selector) = Selecting::from(pathway, picked, span);
    let waiting = BTreeMap::from([(picked.from, vec![(request.cell.clone().map(|path| vec![path]), selector)])]);
    let mut tracer = Tracer { selecting, waiting, positions: BTreeMap::new(), reached: Reached::default() };
    // A step is later than its inputs, so the last one waiting cannot be reached again.
    while let Some((step, ways)) = tracer.waiting.pop_last() {
        tracer.visit(step, ways, request);
    }
    let Tracer { positions, mut reached, mut selecting, .. } = tracer;
    reached.pools.extend(positions.into_iter().map(|(base, steps)| (base, Found::Positions(selecting.union(steps)))));
    let roots = [reached.steps(), vec![picked.rows]].concat();
    (reached.hubs, reached.met) = (selecting.hubs(&roots), selecting.met(&roots, picked.from));
    reached.held = selecting.held(&reached.met, picked.from);
    reached
}

impl Tracer<'_> {
    fn visit(&mut self, step: StepId, ways: Vec<(Cell, Selector)>, request: &Request) {
        let selecting = &mut self.selecting;
        if selecting.pathway.is_covered(step) && request.cell.is_none() {
            return;
        }
        if selecting.pathway[step].form.is_base() {
            for (cell, selector) in &ways {
                let positions = self.selecting.positions(step, selector);
                self.arrive(step, positions, [cell]);
            }
            return;
        }
        let stops = request.stops.contains(&step);
        if stops || (request.route && selecting.pathway.name(step).is_some()) {
            let selector = selecting.merge(step, ways.iter().map(|(_, selector)| selector.clone()).collect());
            let rows = selecting.rows(step, &selector);
            if stops {
                self.reached.pools.insert(step, Found::Rows(rows));
                return;
            }
            self.reached.passed.insert(step, rows);
        }
        let links = links(selecting.pathway, step, request.mode);
        self.reached.skips_zeros |=
            links.iter().any(|link| link.only.is_some() && link.behind != selecting.pathway.row(link.input));
        for cell in ways.iter().map(|(cell, _)| cell).unique() {
            let selectors = ways.iter().filter(|(other, _)| other == cell).map(|(_, selector)| selector.clone());
            let mut selectors = selectors.collect_vec();
            // Merging computes the selected rows, which is needless where a few selectors can go straight to a source.
            if selectors.len() > MOST_APART || !only_filters(self.selecting.pathway, step) {
                // Nor are the rows behind a total worth looking up one by one.
                let kinds: (Vec<_>, Vec<_>) = selectors.into_iter().partition(Selector::is_all_or_nothing);
                let kinds = [kinds.0, kinds.1].into_iter().filter(|kind| !kind.is_empty());
                selectors = kinds.map(|kind| self.selecting.merge(step, kind)).collect();
            }
            for selector in selectors {
                let selector = self.selecting.merge(step, vec![selector]);
                self.pass(step, &selector, &links, cell);
            }
        }
    }

    /// Notes some positions of a pool, and the cells that were followed to them.
    fn arrive<'c>(&mut self, base: StepId, positions: StepId, cells: impl IntoIterator<Item = &'c Cell>) {
        self.positions.entry(base).or_default().push(positions);
        let cells = cells.into_iter().flatten().map(|paths| (paths.clone(), positions));
        self.reached.cells.entry(base).or_default().extend(cells);
    }

    fn pass(&mut self, step: StepId, selector: &Selector, links: &[Link], cell: &Cell) {
        let form = self.selecting.pathway[step].form.clone();

        for (index, link) in links.iter().enumerate() {
            let flows = flows(link, cell);
            if flows.is_empty() {
                continue;
            }
            self.reached.onward.entry(step).or_default().insert(link.input);
            let behind = match &form {
                Form::Join(inputs, conditions) if inputs.len() > 1 && index < inputs.len() => {
                    if self.selecting.pathway[link.input].form.is_base() {
                        let (join, plain) = self.selecting.rejoin(step);
                        let rows =
                            self.selecting.rows(join, &selector.replacing(&self.selecting.pathway.row(step), &plain));
                        let positions = self.selecting.map(rows, self.selecting.pathway.row(rows).part(index).part(0));
                        self.arrive(link.input, positions, flows.iter().map(|(_, cell)| cell));
                        continue;
                    }
                    let key = deciding(link, selector, conditions);
                    Selector::among(
                        self.selecting.values(step, selector, key.clone()),
                        key.replacing(&link.traced, &link.behind),
                    )
                }
                _ => self.behind(step, &form, index, link, selector),
            };
            let behind = behind.then(self.own(step, link.only.as_slice()));
            let ways = flows
                .into_iter()
                .map(|(guard, cell)| (cell, behind.clone().then(self.own(step, &guard))))
                .collect_vec();
            self.waiting.entry(link.input).or_default().extend(ways);
        }
    }

    /// Which rows of the input of a step's link reach its output, if a row alone can tell.
    fn survivors(&self, step: StepId, form: &Form, link: usize) -> Option<Selector> {
        match form {
            Form::Union(_)
            | Form::Sort(..)
            | Form::Distinct(_)
            | Form::Map(..)
            | Form::Group(..)
            | Form::Positions(_)
            | Form::Located(_) => Some(Selector::default()),
            Form::Window(_, Window { function: Windowing::Latest, .. }) => None,
            Form::Outer { .. } | Form::Window(..) if link == 0 => Some(Selector::default()),
            Form::Join(_, conditions) if link == 0 => Some(self.own(step, conditions)),
            Form::Member(_, test) if link == 0 => Some(self.selecting.owned(step, Selector::member(test.clone()))),
            _ => None,
        }
    }

    /// The selector for some conditions of a step's own.
    fn own(&self, step: StepId, conditions: &[Expr]) -> Selector {
        self.selecting.owned(step, Selector::all_of(conditions))
    }

    /// The rows of a link's input that are behind the selected rows.
    fn behind(&mut self, step: StepId, form: &Form, index: usize, link: &Link, selector: &Selector) -> Selector {
        if matches!(form, Form::Take { .. })
            || (matches!(form, Form::Sort(..)) && self.selecting.sample(step, selector).is_some())
        {
            let rows = self.selecting.values(step, selector, link.traced.clone());
            return self.selecting.sampled(link.input, rows);
        }
        let reads_only_link =
            link.traced.root().is_some() && selector.paths().iter().all(|path| path.is_within(&link.traced));
        if let Some(survivors) = self.survivors(step, form, index).filter(|_| reads_only_link) {
            return survivors.then(selector.replacing(&link.traced, &link.behind));
        }
        let (mut traced, mut behind) = (link.traced.clone(), link.behind.clone());
        if let Form::Outer { key: own, .. } | Form::Unnest(_, own) = form {
            let row = self.selecting.pathway.row(step);
            let is_left = link.traced == row.part(0);
            traced = deciding(link, selector, &[if is_left { own.of(&link.traced) } else { link.traced.part(0) }]);
            behind = traced.replacing(&link.traced, &link.behind);
            if !is_left {
                // The null that pads an outer join must not pass for a pair of nulls.
                (traced, behind) = (Expr::pair(link.traced.is_null(), traced), Expr::pair(Expr::bool(false), behind));
            }
        }
        self.selecting.across(End { step, key: traced }, selector, End { step: link.input, key: behind }, &link.bounds)
    }
}

/// Whether a step has some rows of a source or constant bag, as they are.
fn only_filters(pathway: &Pathway, mut step: StepId) -> bool {
    loop {
        step = match &pathway[step].form {
            Form::Join(inputs, _) if inputs.len() == 1 => inputs[0],
            Form::Member(input, _) => *input,
            form => return form.is_base(),
        }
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
