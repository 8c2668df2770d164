//! Lowers the kinds of trace to steps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::Session;
use super::answer::Question;
use super::compile::Checked;
use super::guard::Guard;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lineage::{self, Found, Mode, Reached, Request};
use crate::lower::{Context, Meaning, Picked};
use crate::siql::{Expr, Extent, Form, Matching, Membership, StepId};
use crate::spelling::suggestion;
use crate::syntax::tree::{self, Word};
use crate::value::{Name, Type};

/// A trace, as the steps that answer it.
pub struct Traced {
    pub mode: Mode,
    pub is_impact: bool,
    pub follows_cell: bool,
    pub route: bool,
    pub picked: Picked,
    pub reached: Reached,
}

impl Traced {
    pub fn steps(&self) -> Vec<StepId> {
        [self.reached.steps(), vec![self.picked.rows]].concat()
    }
}

impl Session {
    pub(super) fn lower_trace(&mut self, trace: &tree::Trace, context: &Arc<Context>, span: Span) -> Result<Question> {
        const KINDS: [&str; 4] = ["origin", "affect", "impact", "missing"];
        let (mode, is_impact) = match trace.modes.iter().map(|word| &*word.name).collect_vec()[..] {
            ["affect"] | ["missing"] => (Mode::Affect, false),
            ["origin"] => (Mode::Origin, false),
            ["impact"] | ["impact", "affect"] => (Mode::Affect, true),
            ["impact", "origin"] => (Mode::Origin, true),
            ref words => {
                let hint = suggestion(words[0], KINDS)
                    .filter(|_| words.len() == 1)
                    .unwrap_or_else(|| format!("the kinds are {}", KINDS.join(", ")));
                return Err(Diagnostic::new(
                    Code::Name,
                    format!("unknown kind of trace `{}`", words.join(" ")),
                    context.spans.at(trace.modes[0].spot),
                    "here",
                )
                .hint(hint));
            }
        };
        let (picked, is_missing) = (self.lowering.pick(trace, context, span)?, &*trace.modes[0].name == "missing");
        if (is_impact || is_missing) && (trace.route || !trace.cell.is_empty())
            || (is_missing && !trace.stops.is_empty())
        {
            let error = Diagnostic::new(
                Code::Trace,
                format!("`trace {}` does not take this clause", trace.modes[0].name),
                span,
                "here",
            );
            return Err(error.hint("`on` and `with route` go with `origin` and `affect`; `at` with `impact` too"));
        }
        if is_missing {
            let condition = trace.condition.as_ref().map_or(span, |condition| context.spans.at(condition.spot));
            let suspects = lineage::suspects(&mut self.lowering.pathway, &picked, condition, span)?;
            return Ok(Question::Missing(picked, suspects));
        }
        let cell = trace
            .cell
            .iter()
            .try_fold(self.lowering.pathway.row(picked.from), |path, word| cell_part(&path, word, context))?;
        let behind =
            (!is_impact && !trace.stops.is_empty()).then(|| self.lowering.pathway.below(&[picked.from], |_| false));
        let stops: Vec<_> = trace.stops.iter().map(|stop| self.stop(stop, behind.as_ref(), context)).try_collect()?;
        let (follows_cell, route) = (!trace.cell.is_empty(), trace.route);
        let reached = if is_impact {
            let views = if stops.is_empty() { self.final_views(picked.from, span)? } else { stops };
            lineage::impact(&mut self.lowering.pathway, &picked, mode, &views, span)
        } else {
            lineage::trace(
                &mut self.lowering.pathway,
                &picked,
                &Request { mode, cell: follows_cell.then_some(cell), stops, route },
                span,
            )
        };
        Ok(Question::Trace(Traced { mode, is_impact, follows_cell, route, picked, reached }))
    }

    /// The step of a view after `at`, which for a backward trace has to be among those `behind` its start.
    fn stop(
        &mut self,
        written: &tree::Expr,
        behind: Option<&BTreeSet<StepId>>,
        context: &Arc<Context>,
    ) -> Result<StepId> {
        let (meaning, at) = (self.lowering.evaluate(written, context)?, context.spans.at(written.spot));
        let step = self.lowering.step(&meaning, at)?;
        if let (tree::ExprKind::Name(name), None) = (&written.kind, behind) {
            self.lowering.pathway.name_step(step, name.clone());
        }
        let pathway = &self.lowering.pathway;
        if pathway.name(step).is_some() && behind.is_none_or(|behind| behind.contains(&step)) {
            return Ok(step);
        }
        let views = behind.into_iter().flatten().filter_map(|step| pathway.name(*step)).take(20).join(", ");
        let hint = if views.is_empty() {
            "name a view or a construct".to_owned()
        } else {
            format!("the traced query reads {views}")
        };
        Err(Diagnostic::new(Code::Trace, "a trace cannot stop here", at, "not a view on its way").hint(hint))
    }

    /// The views, constructs and named values in scope that no other one reads, apart from `start`.
    fn final_views(&mut self, start: StepId, span: Span) -> Result<Vec<StepId>> {
        let mut views = self.scope.schema.all(|_| true).iter().filter_map(|construct| construct.step()).collect_vec();
        for (name, global) in self
            .scope
            .definitions
            .iter()
            // The REPL's last result would hide the view that it stands for.
            .filter(|(_, entry)| entry.meaning != self.scope.last_result)
            .filter_map(|(name, entry)| Some((name, entry.meaning?)))
            .sorted_by_key(|(_, global)| *global)
        {
            if let meaning @ (Meaning::Bag(_) | Meaning::Data(_)) = self.lowering.meaning(global) {
                views.push(self.lowering.step(&meaning, span)?);
                self.lowering.pathway.name_step(views[views.len() - 1], name.clone());
            }
        }
        let pathway = &self.lowering.pathway;
        let read = pathway.below(&views.iter().flat_map(|view| pathway[*view].form.inputs()).collect_vec(), |_| false);
        Ok(views
            .into_iter()
            .filter(|view| !read.contains(view) && *view != start && !pathway[*view].form.is_base())
            .collect())
    }

    /// Defines a record with a bag of whole rows for each source and each view that the trace may end at.
    pub(super) fn define_trace(
        &mut self,
        name: &Name,
        trace: &tree::Trace,
        context: &Arc<Context>,
        span: Span,
    ) -> Checked<()> {
        let Question::Trace(Traced { picked, reached, .. }) = self.lower_trace(trace, context, span)? else {
            return Err(Diagnostic::new(
                Code::Trace,
                "`trace missing` gives reasons, not rows",
                span,
                "it cannot be named",
            )
            .hint("run it as a statement of its own")
            .into());
        };
        let pathway = &mut self.lowering.pathway;
        let source_of = |form: &Form| if let Form::Source(source, _) = form { Some(*source) } else { None };
        let behind = pathway.below(&[picked.from], |step| reached.pools.contains_key(&step));
        let mut positions: BTreeMap<_, Vec<StepId>> = behind
            .iter()
            .filter_map(|step| source_of(&pathway[*step].form))
            .map(|source| (source, Vec::new()))
            .collect();
        let mut views = Vec::new();
        for (step, found) in reached.pools {
            match (found, source_of(&pathway[step].form)) {
                (Found::Positions(pool), Some(source)) => positions.entry(source).or_default().push(pool),
                (Found::Positions(_), None) => {}
                (Found::Rows(rows), _) => {
                    let (set, probe) = (pathway.add(Form::Keys(rows), span), pathway.row(step));
                    views.push((
                        pathway.name(step).cloned().unwrap_or_default(),
                        pathway.add(
                            Form::Member(step, Membership { set, probe, matching: Matching::Same, negated: false }),
                            span,
                        ),
                    ));
                }
            }
        }
        let bags = positions.into_iter().map(|(source, mut pools)| {
            pools.push(pathway.add_typed(Form::Constant(Vec::new()), Type::Int, span));
            // `Keys` keeps a later trace of these rows from following the steps that found them.
            let (pools, records) = (pathway.union(pools, span), pathway.source_step(source, Extent::Rows));
            let set = pathway.add(Form::Keys(pools), span);
            let numbered = pathway.at_positions(records, set, span);
            let rows = pathway.map(numbered, |pair| pair.part(1), span);
            self.pooled.insert(rows, (source, set));
            (pathway[source].name.clone(), rows)
        });
        let bags = bags
            .chain(views)
            .collect_vec()
            .into_iter()
            .rev()
            .unique_by(|(name, _)| name.clone())
            .collect_vec()
            .into_iter()
            .rev()
            .collect_vec();
        self.guards.extend(bags.iter().map(|(_, bag)| (*bag, Guard::PicksRows(picked.clone(), span))));
        let record = self.lowering.of_bags(&bags);
        let entry = self.entry(record);
        self.scope.definitions.insert(name.clone(), entry);
        Ok(())
    }
}

/// The field or the part, counted from 1, that a word after `on` names.
fn cell_part(whole: &Expr, word: &Word, context: &Context) -> Result<Expr> {
    // The lexer reads `2.1` as one number.
    let numbers: Option<Vec<usize>> = word.name.split('.').map(|number| number.parse().ok()).collect();
    let by_number = |whole: Expr, number: usize| {
        (matches!(whole.ty(), Type::Tuple(parts) if (1..=parts.len()).contains(&number)))
            .then(|| whole.part(number - 1))
    };
    let part = whole
        .ty()
        .position(&word.name)
        .map(|index| whole.part(index))
        .or_else(|| numbers?.into_iter().try_fold(whole.clone(), by_number));
    part.ok_or_else(|| {
        let meant = suggestion(&word.name, whole.ty().fields().iter().map(|(name, _)| name));
        let hint =
            meant.unwrap_or_else(|| "`on` takes a record's field, or the number of a tuple's part from 1".to_owned());
        Diagnostic::new(
            Code::Trace,
            format!("the traced rows have no cell `{}`", word.name),
            context.spans.at(word.spot),
            format!("they are `{}`", whole.ty()),
        )
        .hint(hint)
    })
}
