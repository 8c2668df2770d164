//! The rule for any form that works on each key's rows by themselves: the engine runs the form on the rows of the touched keys as
//! they were and as they are, and the one result is taken from the other.

use itertools::Itertools;

use super::Result;
use super::circuit::Work;
use super::delta::{Cause, Delta, Diff, by_key, consolidate, payload_of};
use super::row::{self, Row};
use super::space::{Space, beyond};
use crate::diagnostic::{Code, Span};
use crate::engine::Routine;
use crate::io::BATCH_ROWS;
use crate::value::Type;

pub struct Rerun {
    /// It gives pairs of a key and a row.
    pub routine: Routine,
    pub payload: Type,
    pub pair: Type,
    /// Whether it gives a row even of no rows. It has no key then.
    pub is_total: bool,
    /// Whether a row's result rests only on the rows beside it in the order.
    pub is_local: bool,
}

struct Partition<'p> {
    key: &'p [u8],
    cause: Cause,
    /// As they were, and as they are.
    rows: [Vec<(Row, i64)>; 2],
}

impl Rerun {
    pub fn step(&self, delta: &Delta, space: Space, node: usize, span: Span, work: &mut Work) -> Result<Delta> {
        let (is_new, mut touched, mut size, mut out) = (work.is_first && self.is_total, Vec::new(), 0, Delta::new());
        let mut keys = by_key(delta).chain((is_new && delta.is_empty()).then_some((&[][..], &[][..]))).peekable();
        while let Some((key, diffs)) = keys.next() {
            let ([from, to], mut rows) = (self.reach(key, diffs, space)?, [Vec::new(), Vec::new()]);
            let fetch = |rows: &mut Vec<_>| {
                space.scan([&from, &to], |entry, count, _| {
                    rows.push((payload_of(entry).to_vec(), count));
                    Ok(true)
                })
            };
            fetch(&mut rows[0])?;
            diffs.iter().try_for_each(|diff| space.add(&diff.entry(), diff.times))?;
            fetch(&mut rows[1])?;
            size += rows[0].len() + rows[1].len();
            touched.push(Partition { key, cause: work.causes.of_all(diffs), rows });
            if size >= 8 * BATCH_ROWS || keys.peek().is_none() {
                let mut changes = Delta::new();
                (usize::from(is_new)..2)
                    .try_for_each(|side| self.run(&touched, side, node, span, work, &mut changes))?;
                consolidate(&mut changes, work.causes);
                out.append(&mut changes);
                (touched, size) = (Vec::new(), 0);
            }
        }
        Ok(out)
    }

    /// The range of the entries that have to be run. What is wrong at its ends is so in both results, and cancels.
    fn reach(&self, key: &[u8], diffs: &[Diff], space: Space) -> Result<[Row; 2]> {
        let (start, end) = (key.to_vec(), beyond(key));
        let (true, Some(first), Some(last)) = (self.is_local, diffs.first(), diffs.last()) else {
            return Ok([start, end]);
        };
        let before = space.last_in([&start, &first.entry()])?;
        let after = space.first_in([&beyond(&last.entry()), &end])?;
        Ok([before.map_or(start, |(entry, _)| entry), after.map_or(end, |(entry, _)| beyond(&entry))])
    }

    /// A fault is tracked down to its key by halving.
    fn run(
        &self,
        all: &[Partition],
        side: usize,
        node: usize,
        span: Span,
        work: &mut Work,
        out: &mut Delta,
    ) -> Result<()> {
        let (rows, times) = (all.iter().flat_map(|partition| &partition.rows[side]), [-1, 1][side]);
        let rows = rows.flat_map(|(row, count)| std::iter::repeat_n(&row[..], *count.max(&0) as usize)).collect_vec();
        if rows.is_empty() && !self.is_total {
            return Ok(());
        }
        match (self.routine.run(work.engine, &row::decode_whole(&rows, &self.payload), span), all) {
            (Ok(pairs), _) => out.extend(row::encode(&pairs, &self.pair).iter().map(|pair| {
                let (key, row) = row::parts(pair, &self.pair).collect_tuple().expect("it is a pair");
                let place = all.binary_search_by(|partition| partition.key.cmp(key)).unwrap_or(0);
                Diff::new(row.to_vec(), times, all[place].cause)
            })),
            (Err(error), _) if error.code != Code::Data => return Err(error.into()),
            (Err(error), [only]) => work.faults.add([node, 1], (only.key, self.pair.part(0)), error, times, only.cause),
            (Err(_), _) => {
                let (early, late) = all.split_at(all.len() / 2);
                [early, late].into_iter().try_for_each(|half| self.run(half, side, node, span, work, out))?
            }
        }
        Ok(())
    }
}
