//! Has the engine compute what an operator takes of each changed row.

use itertools::Itertools;

use super::Result;
use super::circuit::Work;
use super::delta::{Delta, Diff};
use super::node::{Input, Need, all_of, need_of};
use super::row::{self, Row};
use crate::diagnostic::Span;
use crate::engine::Function;
use crate::io::BATCH_ROWS;
use crate::value::Type;

pub struct Reader {
    function: Function,
    /// The type of the rows that it reads, and what it needs of them.
    ty: Type,
    pub reads: Need,
    /// The type of each value, and whether it descends.
    values: Vec<(Type, bool)>,
    has_key: bool,
    /// Its node and which input of that it is.
    place: [usize; 2],
    span: Span,
}

impl Reader {
    /// What is not `needed` of the payload is left null, so a change to that alone comes to nothing.
    pub fn new(input: &Input, ty: &Type, needed: Need, place: [usize; 2], span: Span) -> Self {
        let keys =
            input.key.iter().map(|key| (key, false)).chain(input.order.iter().map(|it| (&it.value, it.descending)));
        let keys = keys.map(|(key, descending)| (key.cast(&key.ty().unordered(), span), descending)).collect_vec();
        let values =
            keys.iter().map(|(key, _)| (key, all_of(key.ty()))).chain([(&input.payload, needed)]).collect_vec();
        let function = Function::new(ty, &input.conditions, &values);
        let values = keys.iter().map(|(key, descending)| (key.ty().clone(), *descending));
        let (values, reads) =
            (values.chain([(input.payload.ty().clone(), false)]).collect(), need_of(ty, function.reads()));
        Self { function, ty: ty.clone(), reads, values, has_key: input.key.is_some(), place, span }
    }

    pub fn read(&self, delta: &[Diff], work: &mut Work, out: &mut Delta) -> Result<()> {
        for batch in delta.chunks(BATCH_ROWS) {
            let rows = row::decode(&batch.iter().map(|diff| &diff.row[..]).collect_vec(), &self.ty, &self.reads);
            let applied = self.function.apply(work.engine, &rows, self.span)?;
            for (place, error) in applied.faults {
                let Diff { row, times, cause, .. } = &batch[place as usize];
                work.faults.add(self.place, (row, &self.ty), error, *times, *cause);
            }
            let mut rows = applied.passed.iter().map(|_| Row::with_capacity(32)).collect_vec();
            let mut cuts = vec![[0; 2]; rows.len()];
            for (index, (array, (ty, descending))) in applied.values.iter().zip(&self.values).enumerate() {
                for (cut, at) in [usize::from(self.has_key), self.values.len() - 1].into_iter().enumerate() {
                    if at == index {
                        cuts.iter_mut().zip(&rows).for_each(|(cuts, row)| cuts[cut] = row.len() as u32);
                    }
                }
                row::append(array, ty, *descending, &mut rows);
            }
            let read = rows.into_iter().zip(cuts).zip(applied.passed.iter().map(|place| &batch[*place as usize]));
            out.extend(read.map(|((row, cuts), diff)| Diff { row, cuts, times: diff.times, cause: diff.cause }));
        }
        Ok(())
    }
}
