//! Each side's changes meet the other side's rows that have their key.

use super::Result;
use super::backlog::Backlogged;
use super::circuit::Work;
use super::delta::{Cause, Delta, Diff, by_key};
use super::reader::Reader;
use super::row::{self, NULL};
use super::space::Space;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::io::BATCH_ROWS;

/// The pairs so far. They are tested a batch at a time, since a join without a key makes far more than pass.
pub struct Pairs<'r> {
    conditions: Option<&'r Reader>,
    untested: Delta,
    passed: Delta,
    span: Span,
}

impl<'r> Pairs<'r> {
    pub fn new(conditions: Option<&'r Reader>, span: Span) -> Self {
        Self { conditions, untested: Delta::new(), passed: Delta::new(), span }
    }

    fn add(&mut self, [left, right]: [&[u8]; 2], [a, b]: [i64; 2], cause: Cause, work: &mut Work) -> Result<()> {
        let too_many =
            || Diagnostic::new(Code::Limit, "this join has more rows than can be counted", self.span, "here");
        self.untested.push(Diff::new(row::pair(left, right), a.checked_mul(b).ok_or_else(too_many)?, cause));
        if self.untested.len() >= BATCH_ROWS { self.test(work) } else { Ok(()) }
    }

    fn test(&mut self, work: &mut Work) -> Result<()> {
        work.engine.expect_running(self.span)?;
        match self.conditions {
            Some(conditions) => conditions.read(&std::mem::take(&mut self.untested), work, &mut self.passed)?,
            None => self.passed.append(&mut self.untested),
        }
        Ok(())
    }
}

/// The right changes meet the left rows as they were, and the left changes the right rows as they have become.
pub fn join(
    [left, right]: [&Delta; 2],
    [lefts, rights]: [Space; 2],
    is_outer: bool,
    mut pairs: Pairs,
    work: &mut Work,
) -> Result<Delta> {
    if !right.is_empty() {
        Backlogged(lefts).settled()?;
    }
    for (key, diffs) in by_key(right) {
        let null = if is_outer { add_outer(rights, key, diffs)? } else { 0 };
        let null = (null != 0).then(|| Diff::new(vec![NULL], null, work.causes.of_all(diffs)));
        lefts.each(key, |row, times| {
            let mut all = diffs.iter().chain(&null);
            all.try_for_each(|it| pairs.add([&row[key.len()..], it.payload()], [times, it.times], it.cause, work))
        })?;
    }
    if !is_outer {
        Backlogged(rights).add(right)?;
    }
    if !left.is_empty() {
        Backlogged(rights).settled()?;
    }
    for (key, diffs) in by_key(left) {
        let mut is_matched = false;
        let mut meet = |other: &[u8], times| {
            diffs.iter().try_for_each(|it| pairs.add([it.payload(), other], [it.times, times], it.cause, work))
        };
        rights.each(key, |row, times| {
            is_matched = true;
            meet(&row[key.len()..], times)
        })?;
        if is_outer && !is_matched {
            meet(&[NULL], 1)?;
        }
    }
    Backlogged(lefts).add(left)?;
    pairs.test(work)?;
    Ok(pairs.passed)
}

/// Adds one key's changes to the right side of an outer join. Gives the change to the null that stands for no rows.
fn add_outer(rights: Space, key: &[u8], diffs: &[Diff]) -> Result<i64> {
    let was_empty = rights.first(key)?.is_none();
    diffs.iter().try_for_each(|diff| rights.add(&diff.row, diff.times))?;
    Ok(i64::from(rights.first(key)?.is_none()) - i64::from(was_empty))
}
