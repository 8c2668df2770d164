//! The one pass over every cell, which finds the rows and gathers evidence of each column's type.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::header::Header;
use super::options::Options;
use super::scan::Scanner;
use super::text::Text;
use crate::io::ReadError;
use crate::io::cells::Evidence;
use crate::value::Type;

/// Parts are surveyed this many for each thread at a time, so that an early fault is reported early.
const PARTS_PER_THREAD: usize = 16;

pub struct Survey {
    pub columns: Vec<Evidence>,
    pub parts: Vec<Range<u64>>,
    /// The offset in the text of each row.
    pub starts: Vec<usize>,
}

/// `progress` is told of the rows in each part, and stops the survey by failing.
pub fn run(
    text: &Text,
    header: &Header,
    declared: &[Option<&Type>],
    options: &Options,
    progress: &(dyn Fn(usize) -> Result<(), ReadError> + Sync),
) -> Result<Survey, ReadError> {
    let columns = declared.iter().map(|&declared| Evidence::new(declared, &options.spelling)).collect();
    let mut whole = Survey { columns, parts: Vec::new(), starts: Vec::new() };
    let parts = header.dialect.split(text, header.body);
    // Even asking for the number of threads starts them, which takes longer than reading a small file.
    let threads = if parts.len() > 1 { rayon::current_num_threads() } else { 1 };
    for round in parts.chunks(threads * PARTS_PER_THREAD) {
        let survey = |part: &Range<usize>| {
            progress(0)?;
            let mut columns = whole.columns.clone();
            let starts = survey_part(text, header, part.clone(), &mut columns)?;
            progress(starts.len())?;
            Ok((columns, starts))
        };
        let surveyed: Vec<Result<_, ReadError>> =
            if threads > 1 { round.par_iter().map(survey).collect() } else { round.iter().map(survey).collect_vec() };
        for part in surveyed {
            let (columns, starts) = part?;
            whole.append(&columns, &starts);
        }
    }
    Ok(whole)
}

fn survey_part(
    text: &Text,
    header: &Header,
    part: Range<usize>,
    columns: &mut [Evidence],
) -> Result<Vec<usize>, ReadError> {
    let mut scanner = Scanner::new(text, header.dialect, part);
    let (mut cells, mut starts) = (Vec::new(), Vec::new());
    while let Some(start) = scanner.record(&mut cells)? {
        if !header.fits(&cells) {
            return Err(header.ragged(text, start, cells.len()));
        }
        for (column, cell) in columns.iter_mut().zip(&cells) {
            column.see(cell.raw, start as u64);
        }
        starts.push(start);
    }
    Ok(starts)
}

impl Survey {
    fn append(&mut self, columns: &[Evidence], starts: &[usize]) {
        self.columns.iter_mut().zip(columns).for_each(|(whole, part)| whole.merge(part));
        if !starts.is_empty() {
            let first = self.starts.len() as u64;
            self.parts.push(first..first + starts.len() as u64);
            self.starts.extend(starts);
        }
    }
}
