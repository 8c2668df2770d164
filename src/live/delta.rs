//! The changes to a bag, and the messages that caused each.

use super::row::Row;

pub type Delta = Vec<Diff>;

/// So many copies of a row have come, or gone if that is negative.
#[derive(Clone)]
pub struct Diff {
    /// Once it has been read for an operator: a key, its place in an order, and a payload.
    pub row: Row,
    /// Where the key ends and where the payload starts.
    pub cuts: [u32; 2],
    pub times: i64,
    pub cause: Cause,
}

/// A message's place among those of the transaction, from 1; or a negated one among the unions; or 0 for none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Cause(i64);

/// Sets of messages, each made of two earlier ones, so that uniting takes no time.
#[derive(Default)]
pub struct Causes(Vec<[Cause; 2]>);

impl Diff {
    pub fn new(row: Row, times: i64, cause: Cause) -> Self {
        Self { row, cuts: [0; 2], times, cause }
    }

    pub fn key(&self) -> &[u8] {
        &self.row[..self.cuts[0] as usize]
    }

    pub fn payload(&self) -> &[u8] {
        &self.row[self.cuts[1] as usize..]
    }

    /// The row as it is stored where [`payload_of`] has to find its payload again.
    pub fn entry(&self) -> Row {
        [&self.row[..], &self.cuts[1].to_be_bytes()].concat()
    }
}

pub fn payload_of(entry: &[u8]) -> &[u8] {
    let (row, start) = entry.split_last_chunk().expect("an entry ends with a place");
    &row[u32::from_be_bytes(*start) as usize..]
}

/// The runs of a consolidated delta that have one key.
pub fn by_key(delta: &[Diff]) -> impl Iterator<Item = (&[u8], &[Diff])> {
    delta.chunk_by(|a, b| a.key() == b.key()).map(|run| (run[0].key(), run))
}

/// Sorts it, and leaves each row once unless its changes cancel.
pub fn consolidate(delta: &mut Delta, causes: &mut Causes) {
    delta.sort_by(|a, b| a.row.cmp(&b.row));
    delta.dedup_by(|next, kept| {
        let is_same = next.row == kept.row;
        if is_same {
            (kept.times, kept.cause) = (kept.times + next.times, causes.both(kept.cause, next.cause));
        }
        is_same
    });
    delta.retain(|diff| diff.times != 0);
}

impl Cause {
    pub fn message(place: usize) -> Self {
        Self(place as i64 + 1)
    }
}

impl Causes {
    pub fn both(&mut self, a: Cause, b: Cause) -> Cause {
        match (a.0, b.0) {
            (0, _) => b,
            (_, other) if other == 0 || a == b => a,
            _ => {
                self.0.push([a, b]);
                Cause(-(self.0.len() as i64))
            }
        }
    }

    pub fn of_all(&mut self, diffs: &[Diff]) -> Cause {
        diffs.iter().fold(Cause::default(), |all, diff| self.both(all, diff.cause))
    }

    /// The places of the messages in a set, or of some of them if there are more than about `most`.
    pub fn messages(&self, cause: Cause, most: usize) -> Vec<usize> {
        let (mut waiting, mut found, mut seen) = (vec![cause], Vec::new(), foldhash::HashSet::default());
        while let Some(Cause(next)) = waiting.pop().filter(|_| found.len() < most) {
            match next {
                _ if next == 0 || !seen.insert(next) => {}
                1.. => found.push(next as usize - 1),
                _ => waiting.extend(self.0[(-next - 1) as usize]),
            }
        }
        found.sort_unstable();
        found
    }
}
