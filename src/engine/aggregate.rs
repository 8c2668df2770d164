//! Grouping. Each thread gathers groups of its own. If they are many, they are split by their keys
//! and merged a part at a time, and past memory by DataFusion, which can spill.

use std::sync::Arc;

use datafusion_common::Result;
use datafusion_physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion_physical_plan::repartition::RepartitionExec;
use datafusion_physical_plan::{ExecutionPlan, Partitioning};
use itertools::Itertools;

use super::batch::Batch;
use super::execute::Run;
use super::external::column;
use super::flow::Flow;
use super::grouping::{Grouping, Table};
use super::scatter::{Rests, Scatter};
use super::stored::Stored;
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula, Measure};

/// More hashed groups than this miss the cache so often that they are better split up before they are merged.
const MOST_HASHED: usize = 1 << 17;
const PARTS: usize = 32;

impl Run<'_> {
    /// Without keys, it gives one row even of no input.
    pub fn group(
        &mut self,
        input: Flow,
        keys: Vec<(Column, Formula)>,
        measures: Vec<(Column, Measure)>,
    ) -> Result<Flow> {
        let grouping = Grouping::new(&keys, &measures)?;
        let input = self.evaluate(input, &grouping.operands)?;
        let overflow = Scatter::new(&grouping.states, PARTS, &self.engine.memory);
        let put = |rests: &mut Rests, states: Batch| overflow.add(rests, &states.arrays[..keys.len()], &states);
        let set_aside = |rests: &mut Rests, table: Table| table.states()?.try_for_each(|states| put(rests, states));
        // Growing, merging and emitting each need as much again.
        let (threads, room) = (self.threads_for(&input), self.engine.memory.for_an_operator() / 2);
        let gathered = self.drain(
            &input,
            || Ok((grouping.table()?, None)),
            |(table, rests), _, batch| {
                if table.is_futile {
                    return put(rests.get_or_insert_default(), grouping.singly(table, &batch)?);
                }
                grouping.update(table, &batch)?;
                table.rows += batch.rows;
                let is_crowded = table.groups.is_hashed() && table.groups.count > MOST_HASHED;
                if is_crowded || (table.groups.count > BATCH_ROWS && table.bytes() > room / threads) {
                    let is_futile = is_crowded && table.groups.count > table.rows / 5 * 4;
                    set_aside(rests.get_or_insert_default(), std::mem::replace(table, grouping.table()?))?;
                    table.is_futile = is_futile;
                }
                Ok(())
            },
        )?;

        let (mut tables, rests): (Vec<_>, Vec<_>) = gathered.into_iter().unzip();
        let mut rests = rests.into_iter().flatten().collect_vec();
        if !rests.is_empty() {
            tables.into_iter().try_for_each(|table| set_aside(&mut rests[0], table))?;
            return self.merge_parts(grouping, overflow.finish(rests)?, threads);
        }
        tables.sort_by_key(|table| table.groups.count);
        let mut whole = tables.pop().expect("some thread ran");
        for table in tables {
            table.states()?.try_for_each(|states| grouping.merge(&mut whole, &states))?;
        }
        let Some(rows) = grouping.completed(whole)?.results()? else {
            return Ok(Flow::empty(grouping.results));
        };
        Ok(Stored::of(grouping.results, rows).into_flow().steady(keys.is_empty()))
    }

    /// The groups of some parts of keys and states, none of which has a key of another.
    pub fn merge_parts(&self, grouping: Grouping, parts: Vec<Stored>, threads: usize) -> Result<Flow> {
        let room = self.engine.memory.for_an_operator() / 2;
        if parts.iter().all(|part| 3 * part.bytes <= room / threads) {
            return Ok(merge_each(grouping, parts));
        }
        let columns = grouping.results.clone();
        Ok(self.apart(parts, columns, |states| merge_plan(&grouping, states, self.threads))?.into_flow())
    }
}

fn merge_plan(grouping: &Grouping, states: Arc<dyn ExecutionPlan>, threads: usize) -> Result<Arc<dyn ExecutionPlan>> {
    let keys = (0..grouping.keys).map(|place| column(&grouping.schema, place)).collect_vec();
    let names = grouping.schema.fields().iter().map(|field| field.name().clone());
    let merged = AggregateExec::try_new(
        AggregateMode::FinalPartitioned,
        PhysicalGroupBy::new_single(keys.iter().cloned().zip(names).collect()),
        grouping.functions.iter().map(|(function, _)| function.clone()).collect(),
        vec![None; grouping.functions.len()],
        Arc::new(RepartitionExec::try_new(states, Partitioning::Hash(keys, threads))?),
        grouping.schema.clone(),
    )?;
    Ok(Arc::new(merged))
}

/// A morsel for each part, whose groups are in no other.
fn merge_each(grouping: Grouping, parts: Vec<Stored>) -> Flow {
    Flow::new(grouping.results.clone(), parts.len(), parts.iter().map(|part| part.rows).sum(), move |part| {
        let mut table = grouping.table()?;
        parts[part].batches().try_for_each(|states| grouping.merge(&mut table, &states?))?;
        Ok(Box::new(table.results()?.into_iter().flat_map(Batch::chunks).map(Ok)))
    })
}
