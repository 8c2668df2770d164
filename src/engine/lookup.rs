//! Reads a stage. In one that is kept for traces, equalities are looked up in an index.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, Int64Array, UInt32Array};
use datafusion_common::Result;
use itertools::Itertools;

use super::batch::{Batch, place};
use super::cells::ABSENT;
use super::execute::{Run, Wanted, with};
use super::flow::{Flow, ROWS_PER_THREAD};
use super::keys::KeySet;
use super::stored::Stored;
use super::vector::Vector;

use crate::optimize::{Column, Formula, Id, Kernel, Term};
use crate::value::Value;

impl Run<'_> {
    /// Some columns of a stage, under new names, in the rows that meet the conditions.
    pub fn read(
        &mut self,
        stage: Id,
        mut read: Vec<(usize, Column)>,
        positions: Vec<Column>,
        mut conditions: Vec<Formula>,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let mut stored = self.stage(stage)?;
        if !positions.is_empty() {
            let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(1..=stored.rows as i64));
            let numbered = stored.all()?.beside(vec![numbers; positions.len()]);
            stored = Arc::new(Stored::of([&stored.columns[..], &positions].concat(), numbered));
            read.extend(positions.into_iter().map(|column| (column.id.0, column)));
        }
        let found = if stored.is_indexed { self.look_up(&stored, &read, &mut conditions)? } else { None };

        let needed = with(wanted, &conditions);
        let read = read.into_iter().filter(|(_, column)| needed.contains(&column.id));
        let (places, columns): (Vec<_>, _) = read.map(|(id, column)| (place(&stored.columns, Id(id)), column)).unzip();
        let flow = match found {
            Some(rows) => Flow::picked(columns, stored.all()?.project(&places), rows),
            None => stored.flow().map(columns, move |batch| Ok(batch.project(&places))),
        };
        self.filter(flow, conditions, wanted)
    }

    /// Removes the equalities with constants and one membership, if there are any, and gives the rows that meet them.
    fn look_up(
        &mut self,
        stored: &Arc<Stored>,
        read: &[(usize, Column)],
        conditions: &mut Vec<Formula>,
    ) -> Result<Option<UInt32Array>> {
        let is_key = |key: &Formula| {
            let mut reads_stage = false;
            key.walk(&mut |part| reads_stage |= matches!(part.term(), Term::Call(Kernel::In(_), ..)));
            !reads_stage
        };
        let (mut keys, mut constants, mut members, mut rest) = (Vec::new(), Vec::new(), None, Vec::new());
        for condition in conditions.iter() {
            if let Term::Call(Kernel::In(set), probe, _) = condition.term()
                && members.is_none()
                && !probe.is_empty()
                && probe.iter().all(is_key)
            {
                members = Some((self.stage(set.stage)?.whole(set.columns.iter().copied())?, probe));
                continue;
            }
            let sides = condition.as_equality().map(|(a, b, _)| if b.columns().is_empty() { (a, b) } else { (b, a) });
            match sides.filter(|(key, value)| is_key(key) && !key.columns().is_empty() && value.columns().is_empty()) {
                Some((key, value))
                    if let Some(value) = self.specialise(value)?.as_constant().filter(|it| **it != Value::Null) =>
                {
                    keys.push(key.clone());
                    constants.push(Vector::constant(value, key.ty()));
                }
                _ => rest.push(condition.clone()),
            }
        }
        let (sought, probe) =
            members.map_or((Batch { arrays: Vec::new(), rows: 1 }, &[][..]), |(rows, probe)| (rows, probe));
        let constants = constants.into_iter().map(|constant| constant.into_array(sought.rows)).collect();
        let own = |id| {
            let (stored_id, _) = read.iter().find(|(_, column)| column.id == id)?;
            Some(Formula::from(&stored.columns[place(&stored.columns, Id(*stored_id))]))
        };
        let keys = probe.iter().chain(&keys).map(|key| key.substitute(&own)).collect_vec();
        if keys.is_empty() {
            return Ok(None);
        }
        let index = self.index(stored, &keys)?;
        let numbers = self.numbers_among(&index.set, sought.beside(constants))?;
        *conditions = rest;
        Ok(Some(index.lists().of_all(&numbers)))
    }

    /// The numbers of the set's keys that are sought, each once and ascending.
    fn numbers_among(&self, set: &KeySet, sought: Batch) -> Result<Vec<u32>> {
        let (threads, chunks) = (self.threads.min(sought.rows / ROWS_PER_THREAD), sought.chunks().collect_vec());
        let find = |found: &mut Vec<u32>, chunk: usize| {
            found.extend(set.numbers(&chunks[chunk]).into_iter().filter(|number| *number != ABSENT));
            Ok(())
        };
        let found = self.engine.threads.share(threads, chunks.len(), || Ok(Vec::new()), find)?.concat();
        // A bit for each key costs less than sorting many.
        if found.len() < set.count() / 512 {
            return Ok(found.into_iter().sorted_unstable().dedup().collect());
        }
        let mut bits = BooleanBufferBuilder::new(set.count());
        bits.append_n(set.count(), false);
        found.into_iter().for_each(|number| bits.set_bit(number as usize, true));
        Ok(bits.finish().set_indices_u32().collect())
    }
}
