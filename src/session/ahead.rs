//! Work that is done ahead: for traces while their query runs and once a view is traced again, and for a load.

use std::collections::BTreeSet;

use super::Session;
use super::answer::Question;
use crate::diagnostic::{Code, Result, Span};
use crate::siql::StepId;

impl Session {
    /// The first statement to read a target computes the whole load, which would otherwise do that work again.
    pub(super) fn load_ahead(&mut self, below: &BTreeSet<StepId>, later: &[(Question, Span)]) -> Result<()> {
        let Some((Question::Load(load), span)) = later.last() else { return Ok(()) };
        if !self.loaded.is_empty() || !load.targets.iter().any(|target| below.contains(&target.rows)) {
            return Ok(());
        }
        self.loaded = load.steps().into_iter().collect();
        self.engine.prepare_load(&self.lowering.pathway, &load.steps());
        // Any other error waits for its turn, since an `assert` before it may say more.
        match self.engine.compute(&self.lowering.pathway, &load.steps(), *span) {
            Err(error) if error.code == Code::Cancelled => Err(error),
            _ => Ok(()),
        }
    }

    /// `below` are the steps that the question rests on, and `later` the questions after it in its script.
    pub(super) fn work_ahead(
        &mut self,
        question: &Question,
        below: &BTreeSet<StepId>,
        later: &[(Question, Span)],
        span: Span,
    ) -> Result<()> {
        let (pathway, sources) = (&self.lowering.pathway, self.lowering.pathway.sources_among(below));
        if let Question::Load(load) = question {
            self.engine.prepare_load(pathway, &load.steps());
        }
        // A database has indexes of its own.
        if !self.uses_index || sources.iter().any(|source| pathway[*source].in_database) {
            return Ok(());
        }
        let mut later =
            later.iter().filter_map(|(it, _)| if let Question::Trace(traced) = it { Some(traced) } else { None });
        let size = self.engine.largest(&sources);
        let Question::Trace(traced) = question else {
            let first = later.find(|traced| traced.reached.met.iter().any(|step| below.contains(step)));
            let Some(traced) = first else { return Ok(()) };
            let (roots, reached) = ([question.steps(), traced.steps()].concat(), &traced.reached);
            let most_rows = |step| if reached.held.contains(&step) { usize::MAX } else { (size / 8).max(1024) };
            return self.engine.capture(pathway, &roots, &reached.met, &most_rows, span);
        };
        let is_alone = !std::mem::replace(&mut self.has_traced, true);
        // The view itself is shared by traces of every kind.
        let hubs = self.engine.repeated(&traced.reached.hubs);
        let is_repeated = hubs.iter().any(|hub| *hub != traced.picked.from);
        // A script's last trace of a view would not repay an index, but more may follow a trace that is sent alone.
        if is_repeated && (is_alone || later.any(|next| next.reached.hubs.iter().any(|hub| hubs.contains(hub)))) {
            self.engine.decode(&sources, span)?;
            self.engine.compute_by_index(pathway, &traced.steps(), &hubs, size, span)?;
        }

        Ok(())
    }
}
