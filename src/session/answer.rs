//! Runs the statements that have results.

use itertools::Itertools;

use super::compile::Question;
use super::{Answer, Pool, Session, Trace};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lineage::{self, Mode};
use crate::lower::Picked;
use crate::siql::{Expr, Form, Matching, Membership, Printer, Shown, StepId};
use crate::value::Value;

impl Session {
    pub(super) fn answer(&mut self, question: &Question, span: Span) -> Result<Answer> {
        Ok(match question {
            Question::Bag(step) => Answer::Bag(self.rows(*step, self.limit, span)?),
            Question::Single(step) => Answer::Value(self.single(*step, span)?),
            Question::Trace(mode, picked) => Answer::Trace(self.trace(*mode, picked, span)?),
            Question::Explained(script) => Answer::Explanation(script.clone()),
        })
    }

    fn rows(&mut self, step: StepId, limit: Option<usize>, span: Span) -> Result<crate::Rows> {
        self.engine.compute(&self.lowering.pathway, &[step], span)?;
        self.engine.rows(&self.lowering.pathway, step, limit, span)
    }

    /// The value in a bag of one.
    pub(super) fn single(&mut self, step: StepId, span: Span) -> Result<Value> {
        Ok(self.rows(step, None, span)?.iter().next().unwrap_or(Value::Null))
    }

    fn trace(&mut self, mode: Mode, picked: &Picked, span: Span) -> Result<Trace> {
        let reached = lineage::trace(&mut self.lowering.pathway, picked, mode, span);
        let steps = reached.positions.iter().map(|(_, positions)| *positions).chain([picked.rows]).collect_vec();
        self.engine.compute(&self.lowering.pathway, &steps, span)?;
        if self.engine.count(picked.rows) == 0 {
            return Err(self.nothing_picked(picked, span)?);
        }
        let traced = self.engine.rows(&self.lowering.pathway, picked.rows, self.limit, span)?;
        let found = reached.positions.into_iter().filter(|(_, positions)| self.engine.count(*positions) > 0);
        let found =
            found.sorted_by_key(|(base, _)| (matches!(self.lowering.pathway[*base].form, Form::Constant(_)), *base));
        let pools: Vec<_> = found.map(|(base, positions)| self.pool(base, positions, span)).try_collect()?;
        let note = match reached.skips_zeros {
            true => {
                "no row is an origin: a sum of zeros, of nulls or of nothing has none; `trace affect` shows the rows that it read"
            }
            false => "no source row is behind this: it comes from constants, or from a bag that has no rows",
        };
        Ok(Trace { mode, traced, note: pools.is_empty().then(|| note.to_owned()), pools })
    }

    /// Fetches the values of the pool's first rows.
    fn pool(&mut self, base: StepId, positions: StepId, span: Span) -> Result<Pool> {
        let (all, pathway) = (self.engine.positions(positions), &mut self.lowering.pathway);
        let set = match self.limit.filter(|limit| (*limit as u64) < all.len()) {
            Some(limit) => pathway.add_typed(
                Form::Constant(all.iter().take(limit).map(|position| Expr::int(position as i64)).collect()),
                crate::Type::Int,
                span,
            ),
            None => positions,
        };
        let numbered = pathway.add(Form::Positions(base), span);
        let probe = pathway.row(numbered).part(0);
        let shown = pathway
            .add(Form::Member(numbered, Membership { set, probe, matching: Matching::Same, negated: false }), span);
        let (rows, values) = self.rows(shown, None, span)?.without_positions(all.len() as usize);

        let (pathway, construct) = (&self.lowering.pathway, self.construct(base));
        let Form::Source(source, _) = pathway[base].form else {
            let written = pathway[base].span;
            return Ok(Pool {
                construct,
                source: None,
                file: self.script(written).name.clone(),
                lines: Some(vec![self.line(written); rows.len()]),
                values,
                rows,
            });
        };
        let (origin, table) = (&self.origins[&source], self.engine.table(source));
        let line = |row: &u64| {
            table.map_or_else(|| Some(origin.lines.as_ref()?[*row as usize - 1]), |table| table.line(row - 1))
        };
        Ok(Pool {
            construct,
            source: Some(pathway[source].name.to_string()),
            file: origin.file.clone(),
            lines: rows.iter().map(line).collect(),
            values,
            rows,
        })
    }

    /// What a source's construct or a constant bag is called: its name, or else the start of its text.
    fn construct(&self, base: StepId) -> String {
        const LONGEST: usize = 60;
        let span = self.lowering.pathway[base].span;
        self.lowering.pathway.name(base).map(|name| name.to_string()).unwrap_or_else(|| {
            let text = self.script(span).text[span.start..span.end].split_whitespace().join(" ");
            if text.chars().count() > LONGEST {
                text.chars().take(LONGEST).chain("...".chars()).collect()
            } else {
                text
            }
        })
    }

    fn nothing_picked(&mut self, picked: &Picked, span: Span) -> Result<Diagnostic> {
        let nearest = lineage::nearest_rows(&mut self.lowering.pathway, picked, span)?;
        let nearest = self.rows(nearest, None, span)?.iter().map(|row| format!("\n  {row}")).join("");
        let found = if nearest.is_empty() {
            "the query has no rows at all".to_owned()
        } else {
            format!("the nearest rows are{nearest}")
        };
        let error = Diagnostic::new(Code::Trace, "no row matches this trace", span, "picks no row");
        Ok(error.hint(format!("{found}\n`trace missing` tells why a row is not there")))
    }

    /// The steps of a query or trace, as source that runs.
    pub(super) fn explain(&mut self, question: &Question, span: Span) -> String {
        let results = match question {
            Question::Bag(step) => vec![(*step, Shown::Bag(None))],
            Question::Single(step) => vec![(*step, Shown::Single)],
            Question::Trace(mode, picked) => {
                let pools = lineage::trace(&mut self.lowering.pathway, picked, *mode, span).positions.into_iter().map(
                    |(base, positions)| {
                        let note = format!("the positions of the pool in {}", self.construct(base));
                        (self.lowering.pathway.add(Form::Distinct(positions), span), Shown::Bag(Some(note)))
                    },
                );
                [(picked.rows, Shown::Bag(Some("the traced rows".into())))].into_iter().chain(pools).collect()
            }
            Question::Explained(script) => return script.clone(),
        };
        Printer::script(&self.lowering.pathway, &results, |name| self.scope.get(name).is_some())
    }
}
