//! A trace as the views on its way, with a count for each and a page of some.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::atlas::nearest;
use super::{Asked, Exploration, Page, Problem, Purpose, Window};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::lineage::{self, Found, Request};
use crate::session::Session;
use crate::session::answer::Question;
use crate::session::trace::Traced;
use crate::siql::{Expr, Form, Kind, Matching, Membership, StepId};
use crate::value::Value;

pub struct Trail {
    /// The traced view comes first. There are none if the trace picks no row.
    pub stops: Vec<Stop>,
    /// Why it gets nowhere, if it does not.
    pub note: Option<&'static str>,
}

/// A view, source or constant bag in which a trace reaches rows.
pub struct Stop {
    /// A constant bag within a query is none.
    pub view: Option<usize>,
    pub name: String,
    pub count: usize,
    /// The places among the stops of those that the trace went on to.
    pub next: Vec<usize>,
    pub page: Option<Page>,
    step: StepId,
}

impl Exploration {
    /// The statement traces rows of the `start` view: back `with route`, or forward `at` the views to count.
    /// `window` is asked once for each stop, in order, and gives the rows to fetch of it.
    pub fn trace(
        &mut self,
        start: usize,
        statement: &str,
        mut window: impl FnMut(&Stop) -> Option<Window>,
    ) -> Result<Trail, Problem> {
        let views: HashMap<_, _> =
            self.views.iter().enumerate().map(|(index, it)| (it.step, (index, it.id.clone()))).collect();
        let start = self.views[start].step;
        self.ask(statement, Purpose::Tracing, |session, asked| {
            let Asked { question, span, reached, kept, .. } = asked;
            let span = *span;
            let Question::Trace(traced) = question else { return Err(Diagnostic::internal("this is no trace", span)) };
            let reached = reached.get_or_insert_with(|| session.count_views(traced, span));
            let steps = traced.steps();
            kept.extend(steps.iter().chain([&start]));
            session.tell_stale_targets(&session.lowering.pathway.below(&steps, |_| false));
            // It builds no index for later traces, since that would hold up one click for seconds and keep gigabytes.
            session.engine.compute_trace(&session.lowering.pathway, &steps, span)?;
            if session.engine.count(traced.picked.rows) == 0 {
                return Ok(Trail { stops: Vec::new(), note: None });
            }
            let mut stops = session.stops(traced, &views, span)?;
            for stop in &mut stops {
                let Some(window) = window(stop) else { continue };
                stop.page = Some(match traced.reached.pools.get(&stop.step) {
                    Some(found) => {
                        let page = session.page_at(stop.step, found.step(), &window, kept, span)?;
                        let cells = traced.reached.cells.get(&stop.step).map_or(&[][..], Vec::as_slice);
                        Page { marks: session.marks(cells, &page.positions, kept, span)?, ..page }
                    }
                    None => session.page(reached[&stop.step], &window, kept, span)?,
                });
            }
            let has_end =
                if traced.is_impact { stops.len() > 1 } else { stops.iter().any(|it| !reached.contains_key(&it.step)) };
            Ok(Trail { stops, note: (!has_end).then(|| traced.why_no_pool()) })
        })
    }
}

impl Session {
    /// Has a trace pass each view with a count in place of its rows, and gives the steps of those rows.
    fn count_views(&mut self, traced: &mut Traced, span: Span) -> BTreeMap<StepId, StepId> {
        let (Traced { picked, reached, mode, .. }, pathway) = (&mut *traced, &mut self.lowering.pathway);
        let mut rows = std::mem::take(&mut reached.passed);
        let pools = reached.pools.extract_if(.., |_, found| matches!(found, Found::Rows(_)));
        rows.extend(pools.map(|(view, found)| (view, found.step())));
        if pathway[picked.from].form.is_base() {
            // Going forward too, the traced rows have their places.
            let request = Request { mode: *mode, cell: None, stops: Vec::new(), route: false };
            reached.pools.extend(lineage::trace(pathway, picked, &request, span).pools);
        } else if pathway.name(picked.from).is_some() {
            rows.insert(picked.from, picked.rows);
        }
        reached.passed = rows.iter().map(|(view, rows)| (*view, self.count_of(*rows, span))).collect();
        rows
    }

    /// In the order in which the trace meets them.
    fn stops(&mut self, traced: &Traced, views: &HashMap<StepId, (usize, String)>, span: Span) -> Result<Vec<Stop>> {
        let (reached, mut counts) = (&traced.reached, BTreeMap::new());
        for (step, found) in &reached.pools {
            counts.insert(*step, self.engine.positions(found.step(), Some(0), span)?.0);
        }
        for (step, count) in &reached.passed {
            if let Value::Int(count) = self.single(*count, span)? {
                counts.insert(*step, count as usize);
            }
        }
        let mut met = counts.iter().filter(|(_, count)| **count > 0).map(|(step, _)| *step).collect_vec();
        if !traced.is_impact {
            met.reverse();
        }
        let (places, pathway): (HashMap<_, _>, _) = (met.iter().copied().zip(0..).collect(), &self.lowering.pathway);
        let behind = |step: StepId| match pathway[step].form {
            // Going forward, a source's record takes its schemes' rows with it.
            Form::Source(id, _) if traced.is_impact && step != traced.picked.from => vec![traced.picked.from]
                .into_iter()
                .filter(|from| matches!(pathway[*from].form, Form::Source(own, _) if own == id))
                .collect(),
            _ if traced.is_impact => pathway[step].form.inputs(),
            _ => reached.onward.get(&step).into_iter().flatten().copied().collect(),
        };
        let stop = |step: &StepId| {
            let view = views.get(step);
            let name = view.map_or_else(|| self.construct(*step), |(_, id)| id.clone());
            Stop {
                view: view.map(|(index, _)| *index),
                name,
                count: counts[step],
                next: Vec::new(),
                page: None,
                step: *step,
            }
        };
        let mut stops = met.iter().map(stop).collect_vec();
        for (place, step) in met.iter().enumerate() {
            for input in
                nearest(*step, behind, |step| counts.contains_key(&step)).iter().filter_map(|it| places.get(it))
            {
                let (from, to) = if traced.is_impact { (*input, place) } else { (place, *input) };
                stops[from].next.push(to);
            }
        }
        Ok(stops)
    }

    /// For each position, the paths of its row that flow into the traced cell.
    fn marks(
        &mut self,
        cells: &[(Vec<Expr>, StepId)],
        positions: &[i64],
        kept: &mut Vec<StepId>,
        span: Span,
    ) -> Result<Vec<Vec<Vec<usize>>>> {
        let (mut marks, is_same_for_all) =
            (vec![Vec::new(); positions.len()], cells.iter().map(|it| &it.0).all_equal());
        for (paths, set) in cells {
            let mut marked = positions.iter().copied().map(Value::Int).collect_vec();
            if !is_same_for_all {
                self.keep(*set, kept, span)?;
                let (shown, pathway) = (self.ints(positions, span), &mut self.lowering.pathway);
                let test =
                    Membership { set: *set, probe: pathway.row(shown), matching: Matching::Same, negated: false };
                let both = pathway.add(Form::Member(shown, test), span);
                marked = self.rows(both, None, span)?.iter().collect();
            }
            let rows = marks.iter_mut().zip(positions).filter(|(_, position)| marked.contains(&Value::Int(**position)));
            rows.for_each(|(marks, _)| marks.extend(paths.iter().map(indices)));
        }
        Ok(marks)
    }
}

fn indices(path: &Expr) -> Vec<usize> {
    if let Kind::Part(whole, index) = path.kind() { [indices(whole), vec![*index]].concat() } else { Vec::new() }
}
