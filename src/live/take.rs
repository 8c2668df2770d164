//! The first rows of each key. Those that are taken and those that are left are kept apart, each in order, so a change moves
//! rows only across the border between them.

use std::collections::BTreeMap;

use super::Result;
use super::circuit::Work;
use super::delta::{Cause, Delta, Diff, by_key, payload_of};
use super::row;
use super::space::Space;

struct Partition<'a> {
    key: &'a [u8],
    taken: Space<'a>,
    left: Space<'a>,
    /// How many rows are taken.
    held: i64,
    out: &'a mut Delta,
}

pub fn take([rows, counts]: [&Delta; 2], [taken, left, sizes, limit]: [Space; 4], work: &mut Work) -> Result<Delta> {
    let (old, mut out) = (limit.count(&[])?, Delta::new());
    let given = counts.iter().find(|diff| diff.times > 0).and_then(|diff| row::whole(diff.payload()));
    let new = if counts.is_empty() { old } else { given.unwrap_or(0).max(0) as i64 };
    let mut keys = Vec::new();
    if new != old {
        limit.set(&[], new, None)?;
        sizes.each(&[], |key, _| {
            keys.push(key.to_vec());
            Ok(())
        })?;
    }
    let touched: BTreeMap<&[u8], &[Diff]> = keys.iter().map(|key| (&key[..], &[][..])).chain(by_key(rows)).collect();
    let by_count = work.causes.of_all(counts);
    for (key, diffs) in touched {
        let size = sizes.count(key)?;
        sizes.set(key, size + diffs.iter().map(|diff| diff.times).sum::<i64>(), None)?;
        let mut partition = Partition { key, taken, left, held: size.min(old), out: &mut out };
        diffs.iter().try_for_each(|diff| partition.apply(diff))?;
        let cause = work.causes.of_all(diffs);
        partition.balance(new, work.causes.both(cause, by_count))?;
    }
    Ok(out)
}

impl Partition<'_> {
    /// A copy that goes is one that was left, while there are any.
    fn apply(&mut self, diff: &Diff) -> Result<()> {
        let entry = diff.entry();
        let of_left = if diff.times > 0 { diff.times } else { diff.times.max(-self.left.count(&entry)?) };
        self.left.add(&entry, of_left)?;
        if of_left != diff.times { self.hold(&entry, diff.times - of_left, diff.cause) } else { Ok(()) }
    }

    fn hold(&mut self, entry: &[u8], times: i64, cause: Cause) -> Result<()> {
        self.held += times;
        self.out.push(Diff::new(payload_of(entry).to_vec(), times, cause));
        self.taken.add(entry, times)
    }

    fn balance(&mut self, limit: i64, cause: Cause) -> Result<()> {
        loop {
            let (entry, times) = match (self.left.first(self.key)?, self.held - limit) {
                (Some((first, count)), room @ ..0) => (first, count.min(-room)),
                (None, ..=0) => return Ok(()),
                (first, excess) => match (self.taken.last(self.key)?, first) {
                    (Some((last, count)), _) if excess > 0 => (last, -count.min(excess)),
                    (Some((last, count)), Some((first, better))) if first < last => (last, -count.min(better)),
                    _ => return Ok(()),
                },
            };
            self.left.add(&entry, -times)?;
            self.hold(&entry, times, cause)?;
        }
    }
}
