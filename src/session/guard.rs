//! Steps that make sense only if the data is right, which is tested when something first reads them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Session;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::Picked;
use crate::siql::StepId;
use crate::value::{Name, Value};

#[derive(Clone)]
pub enum Guard {
    /// `repeated` has a pair `(construct, key)` for each key that would give the relation two records.
    OneRecordAKey { repeated: StepId, relation: Name },
    /// The trace that a value comes from picks some row.
    PicksRows(Picked, Span),
}

impl Session {
    pub(super) fn test_guards(&mut self, steps: &BTreeSet<StepId>, statement: Span) -> Result<()> {
        for step in steps.iter().filter(|step| self.guards.contains_key(step)).collect_vec() {
            match self.guards[step].clone() {
                Guard::PicksRows(picked, span) => self.expect_picked(&picked, span)?,
                Guard::OneRecordAKey { repeated, relation } => {
                    if let Some(Value::Tuple(found)) = self.rows(repeated, Some(1), statement)?.iter().next() {
                        let title = format!("the key {} repeats in `{}`", found[1], found[0].plain());
                        let error = Diagnostic::new(
                            Code::Data,
                            title,
                            self.lowering.pathway[*step].span,
                            format!("so `{relation}` has no one record for it"),
                        );
                        return Err(
                            error.hint("`verify` lists the keys that repeat; the schemes themselves can still be read")
                        );
                    }
                }
            }
            // The rows of a live source may yet break it.
            let pathway = &self.lowering.pathway;
            let is_live = |id| self.exchange.live.sources.contains_key(&id);
            if self.exchange.live.sources.is_empty()
                || !pathway.sources_among(&pathway.below(&[*step], |_| false)).into_iter().any(is_live)
            {
                self.guards.remove(step);
            }
        }
        Ok(())
    }
}
