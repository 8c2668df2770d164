//! One survey of every row. Only a walk from the start of a file tells where its rows start, so each thread guesses
//! where its part does. A part counts once the one before is found to end there; any other stretch is surveyed again.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;
use itertools::Itertools;

use super::kept::{self, Bounds};
use super::rows::Part;
use super::{Column, MOST_ROW_BYTES, Names, Piece, Syntax, Task, TextFile, in_parallel, line_ends};
use crate::control::Control;
use crate::io::{ReadError, Reject, Request, Spot};

/// Parts are surveyed this many for each thread at a time, so that an early fault is reported early.
const PARTS_PER_THREAD: usize = 32;
const MOST_REJECTED_BYTES: usize = 1 << 30;

pub struct Pass<'a, S: Syntax> {
    pub syntax: &'a S,
    pub files: &'a [TextFile],
    pub request: &'a Request,
    pub control: &'a Control,
    pub part_bytes: usize,
    pub examined: Option<&'a Names>,
    pub converted: &'a [Column<S::Reading>],
    /// The bytes left for arrays.
    pub room: AtomicIsize,
}

/// What has been found in some parts.
pub struct Findings<S: Syntax> {
    pub parts: Vec<Part>,
    pub evidence: S::Evidence,
    /// For each part, and in it for each converted column.
    pub values: Vec<Vec<(Option<ArrayRef>, Option<Bounds>)>>,
    pub rejects: Vec<Reject>,
    rejected_bytes: usize,
}

impl<S: Syntax> Default for Findings<S> {
    fn default() -> Self {
        let (parts, evidence, values, rejects, rejected_bytes) = Default::default();
        Self { parts, evidence, values, rejects, rejected_bytes }
    }
}

/// What has been found in one.
struct Found<S: Syntax> {
    part: Part,
    evidence: S::Evidence,
    values: Vec<(Option<ArrayRef>, Option<Bounds>)>,
    rejects: Vec<Reject>,
}

impl<S: Syntax> Pass<'_, S> {
    /// Surveys the first rows of the table.
    pub fn sample(&self) -> Result<S::Evidence, ReadError> {
        let (mut findings, mut left) = (Findings::default(), self.part_bytes as u64 / 8);
        for file in self.files {
            let (start, _) = self.syntax.body(file.index);
            let end = file.size()?.min(start + left);
            self.walk(file, end, &mut findings)?;
            left -= end - start;
        }
        Ok(findings.evidence)
    }

    /// Cuts the files into parts as it surveys them.
    pub fn first(&self) -> Result<Findings<S>, ReadError> {
        let (mut stretches, mut findings) = (Vec::new(), Findings::default());
        for file in self.files {
            let starts = (self.syntax.body(file.index).0..file.size()?).step_by(self.part_bytes);
            stretches.extend(starts.map(|start| (file, start)));
        }
        for round in rounds(&stretches) {
            // Near the limit on rejects, the walk goes on alone, and stops at it.
            let rejected = AtomicUsize::new(findings.rejected_bytes);
            let guesses = in_parallel(round, |&(file, start)| {
                let found = if rejected.load(Relaxed) > MOST_REJECTED_BYTES { None } else { self.guess(file, start)? };
                rejected.fetch_add(found.as_ref().map_or(0, Found::rejected_bytes), Relaxed);
                Ok(found)
            });
            for (&(file, start), found) in round.iter().zip(guesses) {
                let found = found?;
                let (offset, line) =
                    self.walk(file, found.as_ref().map_or(start, |found| found.part.offset), &mut findings)?;
                if let Some(mut found) = found.filter(|found| found.part.offset == offset) {
                    found.move_to(line);
                    self.add(found, &mut findings)?;
                }
                if start + self.part_bytes as u64 >= file.size()? {
                    self.walk(file, file.size()?, &mut findings)?;
                }
            }
        }
        Ok(findings)
    }

    /// Surveys parts that are known. Their holes, unless the parts given have none, are passed over.
    pub fn again(&self, parts: &[Part]) -> Result<Findings<S>, ReadError> {
        let mut findings = Findings::default();
        for round in rounds(parts) {
            for found in in_parallel(round, |part| part.with_piece(self.files, |piece| self.survey(piece))?) {
                self.add(found?, &mut findings)?;
            }
        }
        Ok(findings)
    }

    /// Surveys the rows that seem to start in a part's length from `start`. It gives up on any that has an error.
    fn guess(&self, file: &TextFile, start: u64) -> Result<Option<Found<S>>, ReadError> {
        self.request.stop_if_cancelled(self.control)?;
        // The next stretch looks at the same lines to find its start, and so finds this one's end.
        let overlap = self.part_bytes / 32;
        let row_start =
            |bytes: &[u8]| self.syntax.guess_start(file.index, bytes, overlap).filter(|at| *at < bytes.len());
        let is_last = start + self.part_bytes as u64 >= file.size()?;
        file.with_bytes(start, self.part_bytes + overlap, |bytes| {
            let from = if start == self.syntax.body(file.index).0 { 0 } else { row_start(bytes)? };
            let next = || row_start(&bytes[self.part_bytes..]).map(|next| self.part_bytes + next);
            let to = if is_last { bytes.len() } else { next().unwrap_or_else(|| file.last_cut(bytes)) };
            let found =
                file.with_piece(bytes.get(from..to)?, start + from as u64, 0, is_last, |piece| self.survey(piece));
            found.ok().filter(|found| found.part.length > 0)
        })
    }

    /// Surveys a file from where the findings end until they reach `goal`. Gives the offset and line that are next.
    fn walk(&self, file: &TextFile, goal: u64, findings: &mut Findings<S>) -> Result<(u64, u64), ReadError> {
        loop {
            let (offset, line) = match findings.parts.last().filter(|last| last.file == file.index) {
                Some(last) => (last.offset + last.length as u64, last.line + last.lines),
                None => self.syntax.body(file.index),
            };
            if offset >= goal {
                return Ok((offset, line));
            }
            let length = (goal - offset).min(self.part_bytes as u64) as usize;
            self.add(self.at_least_a_row(file, offset, line, length)?, findings)?;
        }
    }

    fn at_least_a_row(
        &self,
        file: &TextFile,
        offset: u64,
        line: u64,
        mut length: usize,
    ) -> Result<Found<S>, ReadError> {
        loop {
            let (found, first_end) = file
                .with_lines(offset, line, length, |piece| (self.survey(piece), line_ends(piece.as_bytes()).next()))?;
            match (found?, first_end) {
                (found, _) if found.part.length > 0 => return Ok(found),
                _ if length <= MOST_ROW_BYTES => length = (length * 4).min(MOST_ROW_BYTES + 2),
                _ if S::CUTS_LINES => return Err(file.overlong(line)),
                (_, None) => return Err(file.overlong(line)),
                (_, Some(_)) if !file.rejects => {
                    return Err(file.overlong(line).hint("look for a quote that is not closed").or_reject());
                }
                // The line is flawed once nothing may follow it.
                (_, Some(end)) => {
                    let survey =
                        |bytes: &mut [u8]| file.with_piece(bytes, offset, line, true, |piece| self.survey(piece));
                    return file.with_bytes(offset, end + 1, survey)?;
                }
            }
        }
    }

    fn survey(&self, piece: &Piece) -> Result<Found<S>, ReadError> {
        self.request.stop_if_cancelled(self.control)?;
        let keeps = self.room.load(Relaxed) > 0;
        let mut survey =
            self.syntax.survey(piece, &Task { examined: self.examined, converted: self.converted, keeps })?;
        if !piece.rejects() && !survey.flaws.is_empty() {
            return Err(piece.failure(survey.flaws.swap_remove(0)).or_reject());
        }
        let values = survey.arrays.into_iter().map(|array| {
            let bounds = array.as_ref().and_then(kept::bounds);
            let fits = |array: &ArrayRef| {
                let bytes = array.get_array_memory_size() as isize;
                self.room.fetch_sub(bytes, Relaxed) >= bytes
            };
            (array.filter(fits), bounds)
        });
        let part = Part {
            file: piece.file(),
            offset: piece.offset,
            length: survey.length,
            line: piece.line_at(0),
            lines: piece.count_lines(survey.length),
            rows: survey.rows,
            holes: survey.flaws.iter().map(|flaw| flaw.row.clone()).collect_vec(),
        };
        Ok(Found { part, evidence: survey.evidence, values: values.collect(), rejects: piece.set_aside(survey.flaws) })
    }

    fn add(&self, found: Found<S>, findings: &mut Findings<S>) -> Result<(), ReadError> {
        findings.rejected_bytes += found.rejected_bytes();
        findings.rejects.extend(found.rejects);
        if findings.rejected_bytes > MOST_REJECTED_BYTES {
            let Reject { place, reason, .. } = &findings.rejects[0];
            let cause = format!("the rows set aside are over the limit of {} GiB", MOST_REJECTED_BYTES >> 30);
            return Err(self.request.error(cause).hint(format!("the first is at {place}: {reason}")));
        }
        if self.examined.is_some() {
            self.control.count_rows(found.part.rows);
        }
        S::merge(&mut findings.evidence, found.evidence);
        findings.parts.push(found.part);
        findings.values.push(found.values);
        Ok(())
    }
}

impl<S: Syntax> Found<S> {
    fn rejected_bytes(&self) -> usize {
        let bytes = |reject: &Reject| reject.text.capacity() + reject.reason.capacity();
        self.rejects.iter().map(bytes).sum::<usize>() + size_of_val(&*self.rejects) + size_of_val(&*self.part.holes)
    }

    /// A guessed part counts its lines from 0 until its first is known.
    fn move_to(&mut self, line: u64) {
        self.part.line = line;
        self.rejects.iter_mut().for_each(|reject| reject.place.spot = Spot::Line(line + reject.place.number()));
    }
}

fn rounds<T>(items: &[T]) -> impl Iterator<Item = &[T]> {
    // Even asking for the number of threads starts them.
    items.chunks(if items.len() > 1 { rayon::current_num_threads() * PARTS_PER_THREAD } else { 1 })
}
