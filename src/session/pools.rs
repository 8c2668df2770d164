//! Gathers the answer of a trace whose steps are computed.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::Script;
use super::trace::Traced;
use super::{Missing, Pool, Reason, Route, Session, Trace};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::secret::Secrets;
use crate::io::{Place, Spot};
use crate::lineage::{self, Found, Mode, Reached, Suspect, Why};
use crate::lower::Picked;
use crate::siql::{Expr, Form, StepId};
use crate::text::shortened;
use crate::value::Type;

/// How many of the rows that a reason dropped it shows.
const SAMPLE: usize = 5;

/// The text at a place, on one line and without secrets.
pub(super) fn excerpt(scripts: &[Script], secrets: &Secrets, span: Span) -> String {
    secrets.masked(&scripts[span.file.0 as usize].text[span.start..span.end]).lines().map(str::trim).join(" ")
}

impl Traced {
    pub fn why_no_pool(&self) -> &'static str {
        match self.mode {
            _ if self.is_impact && self.reached.steps().is_empty() => {
                "no view reads these rows: pick them from a source or a named view, before the views that use it"
            }
            Mode::Affect if self.is_impact => "these rows reach no row of any view: a condition or a join drops them",
            Mode::Origin if self.is_impact => {
                "these rows are the origin of no row of any view; `trace impact` tells which they affect"
            }
            _ if self.reached.skips_zeros => {
                "no row is an origin: a sum of zeros, of nulls or of nothing has none; `trace affect` shows the rows that it read"
            }
            _ if self.follows_cell => {
                "no source's value flows into this cell: it is a constant, or the null of a missing row"
            }
            _ => "no source row is behind this: it comes from constants, or from a bag that has no rows",
        }
    }
}

impl Session {
    pub(super) fn pools(&mut self, traced: &Traced, span: Span) -> Result<Trace> {
        let Traced { mode, is_impact, picked, reached, .. } = traced;
        self.expect_picked(picked, span)?;
        let found = reached.pools.iter().filter(|(_, found)| self.engine.count(found.step()) > 0);
        let found = found.sorted_by_key(|(step, _)| !matches!(self.lowering.pathway[**step].form, Form::Source(..)));
        let pools: Vec<_> = found.map(|(step, found)| self.pool(*step, *found, span)).try_collect()?;
        let note = pools.is_empty().then(|| traced.why_no_pool());
        let route = traced.route.then(|| Route {
            name: self.lowering.pathway.name(picked.from).map_or("the query".to_owned(), ToString::to_string),
            count: self.engine.count(picked.rows),
            inputs: self.routes(picked.from, reached, &mut HashSet::new()),
        });
        Ok(Trace {
            mode: *mode,
            is_impact: *is_impact,
            traced: self.rows(picked.rows, self.limit, span)?,
            pools,
            route,
            note: note.map(str::to_owned),
        })
    }

    /// The nearest views and pools that the trace reached from a step. What lies behind one is told once.
    fn routes(&self, from: StepId, reached: &Reached, told: &mut HashSet<StepId>) -> Vec<Route> {
        let count = |step: &StepId| match reached.pools.get(step) {
            Some(Found::Positions(positions)) => {
                self.engine.positions(*positions, Some(0), Span::default()).ok().map(|(count, _)| count)
            }
            Some(Found::Rows(rows)) => Some(self.engine.count(*rows)),
            None => reached.passed.get(step).map(|rows| self.engine.count(*rows)),
        };
        let (mut waiting, mut seen, mut nearest) = (vec![from], HashSet::new(), BTreeSet::new());
        while let Some(step) = waiting.pop() {
            for next in reached.onward.get(&step).into_iter().flatten().filter(|next| seen.insert(**next)) {
                match count(next) {
                    Some(count) => nearest.extend((count > 0).then_some((*next, count))),
                    None => waiting.push(*next),
                }
            }
        }
        let route = |(step, count)| {
            let inputs =
                if told.insert(step) { crate::stack::grow(|| self.routes(step, reached, told)) } else { Vec::new() };
            Route { name: self.construct(step), count, inputs }
        };
        nearest.into_iter().map(route).collect()
    }

    /// Fetches the values of the pool's first rows.
    fn pool(&mut self, step: StepId, found: Found, span: Span) -> Result<Pool> {
        let Found::Positions(positions) = found else {
            let (construct, values) = (self.construct(step), self.rows(found.step(), self.limit, span)?);
            return Ok(Pool { construct, source: None, values, rows: None, places: None });
        };
        let (count, first) = self.engine.positions(positions, self.limit, span)?;
        let set = if first.len() < count { self.ints(&first, span) } else { positions };
        self.pool_at(step, set, count, span)
    }

    /// A constant bag.
    pub(super) fn ints(&mut self, ints: &[i64], span: Span) -> StepId {
        self.lowering.pathway.add_typed(Form::Constant(ints.iter().copied().map(Expr::int).collect()), Type::Int, span)
    }

    /// A pool of `count` rows, with the values at the positions in `set`.
    pub(super) fn pool_at(&mut self, step: StepId, set: StepId, count: usize, span: Span) -> Result<Pool> {
        let (construct, pathway) = (self.construct(step), &mut self.lowering.pathway);
        let written = pathway[step].span;
        let shown = pathway.at_positions(step, set, span);
        let (rows, values) = self.rows(shown, None, span)?.without_positions(count);
        let pathway = &self.lowering.pathway;
        let (source, places) = match pathway[step].form {
            Form::Source(id, _) => (Some(pathway[id].name.to_string()), self.engine.places(pathway, id, &rows, span)?),
            _ => {
                let file = self.script(written).name.as_str().into();
                (None, vec![Place { file, spot: Spot::Line(self.line(written)) }; rows.len()])
            }
        };
        let in_database = matches!(pathway[step].form, Form::Source(id, _) if pathway[id].in_database);
        Ok(Pool { construct, source, values, rows: (!in_database).then_some(rows), places: Some(places) })
    }

    /// What a step is called: its name, or else the start of its text.
    pub(super) fn construct(&self, step: StepId) -> String {
        const LONGEST: usize = 60;
        let pathway = &self.lowering.pathway;
        pathway
            .name(step)
            .map_or_else(|| shortened(&self.excerpt(pathway[step].span), LONGEST, "..."), ToString::to_string)
    }

    /// The text of a span, on one line.
    pub(super) fn excerpt(&self, span: Span) -> String {
        excerpt(&self.scripts, &self.secrets, span)
    }

    pub(super) fn expect_picked(&mut self, picked: &Picked, span: Span) -> Result<()> {
        self.engine.compute(&self.lowering.pathway, &[picked.rows], span)?;
        if self.engine.count(picked.rows) > 0 {
            return Ok(());
        }
        let nearest = lineage::nearest_rows(&mut self.lowering.pathway, picked, span)?;
        let nearest = self.rows(nearest, None, span)?.iter().map(|row| format!("\n  {row}")).join("");
        let found = if nearest.is_empty() {
            "the query has no rows at all".to_owned()
        } else {
            format!("the nearest rows are{nearest}")
        };
        let error = Diagnostic::new(Code::Trace, "no row matches this trace", span, "picks no row");
        Err(error.hint(format!("{found}\n`trace missing` tells why a row is not there")))
    }

    pub(super) fn reasons(&mut self, picked: &Picked, suspects: &[Suspect], span: Span) -> Result<Missing> {
        let present = self.engine.count(picked.rows);
        let has_rows = |step: &StepId| self.engine.count(*step) > 0;
        let open = suspects.iter().filter(|suspect| present == 0 && !suspect.unless.iter().any(has_rows));
        let (lacking, mut guilty): (Vec<_>, Vec<_>) = open
            .filter(|suspect| has_rows(&suspect.rows) != (suspect.why == Why::NoSourceRow))
            .partition(|suspect| suspect.why == Why::NoSourceRow);
        if guilty.is_empty() {
            guilty = lacking.into_iter().unique_by(|suspect| suspect.side).collect();
        }
        let mut reasons = Vec::new();
        for Suspect { why, span: at, rows, side, .. } in guilty.into_iter().sorted_by_key(|suspect| suspect.span) {
            let own_bag = (*why == Why::NoPartner).then(|| "an empty bag".to_owned());
            let side = side.map(|side| self.construct(side)).or(own_bag);
            let text = side.clone().filter(|_| *why == Why::NoSourceRow).unwrap_or_else(|| self.excerpt(*at));
            let dropped = self.rows(*rows, Some(self.limit.map_or(SAMPLE, |limit| limit.min(SAMPLE))), span)?;
            reasons.push(Reason {
                why: *why,
                file: self.script(*at).name.clone(),
                line: self.line(*at),
                text,
                side,
                dropped,
            });
        }
        Ok(Missing { present, reasons })
    }
}
