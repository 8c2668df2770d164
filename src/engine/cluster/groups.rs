//! A grouping in two halves. Each share gives the states of its groups, and those with one key are then merged, so that
//! a sum is as exact as in one process.

use datafusion_common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::engine::execute::Run;
use crate::engine::flow::Flow;
use crate::engine::grouping::Grouping;
use crate::engine::stored::Stored;
use crate::optimize::{Column, Formula, Measure};

#[derive(Clone, Serialize, Deserialize)]
pub struct Grouped {
    pub keys: Vec<(Column, Formula)>,
    measures: Vec<(Column, Measure)>,
    /// The keys' columns, and one for the state of each measure.
    pub states: Vec<Column>,
}

impl Grouped {
    pub fn new(keys: Vec<(Column, Formula)>, measures: Vec<(Column, Measure)>) -> Result<Self> {
        Ok(Self { states: Grouping::new(&keys, &measures)?.states, keys, measures })
    }

    pub fn results(&self) -> Vec<Column> {
        self.keys
            .iter()
            .map(|(column, _)| column)
            .chain(self.measures.iter().map(|(column, _)| column))
            .cloned()
            .collect()
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.keys.iter().map(|(_, key)| key).chain(self.measures.iter().map(|(_, measure)| &measure.argument))
    }
}

impl Run<'_> {
    /// A key may come several times. Without keys there is at least one row.
    pub(super) fn group_to_states(&mut self, input: Flow, grouped: Grouped) -> Result<Flow> {
        let grouping = std::sync::Arc::new(Grouping::new(&grouped.keys, &grouped.measures)?);
        let (input, room) = (self.evaluate(input, &grouping.operands)?, self.engine.memory.for_an_operator() / 2);
        Ok(Flow::new(grouped.states, 1, input.work, move |_| {
            let (grouping, input, mut is_done) = (grouping.clone(), input.clone(), false);
            let mut batches = (0..input.morsels).flat_map(move |morsel| input.batches(morsel));
            let mut fill = move || {
                let mut table = grouping.table()?;
                while table.bytes() <= room || table.groups.count == 0 {
                    let Some(batch) = batches.next() else {
                        return Ok((grouping.completed(table)?, true));
                    };
                    grouping.update(&mut table, &batch?)?;
                }
                Ok((table, false))
            };
            let tables = std::iter::from_fn(move || {
                (!is_done).then(|| {
                    let filled: Result<_> = fill();
                    is_done = !matches!(filled, Ok((_, false)));
                    filled?.0.states()
                })
            });
            Ok(Box::new(tables.flatten_ok()))
        }))
    }

    pub(super) fn merge_states(&self, states: Stored, grouped: Grouped) -> Result<Stored> {
        let grouping = Grouping::new(&grouped.keys, &grouped.measures)?;
        self.collect(self.merge_parts(grouping, vec![states], self.threads)?)
    }
}
