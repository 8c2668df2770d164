//! The rows of a piece of text, with any of their cells at hand.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;

use super::header::Header;
use super::scan::{Broken, Scanner};
use super::separators::Separators;
use crate::io::text::{Flaw, Piece};

pub struct Grid<'a> {
    text: &'a str,
    header: &'a Header,
    /// As in [`Separators`].
    starts: Vec<u32>,
    /// The index in `starts` of each row's first cell.
    rows: Vec<u32>,
    /// How much of the piece is whole records.
    pub length: usize,
    /// The records that are no rows and not blank, in no order.
    pub flaws: Vec<Flaw>,
}

impl<'a> Grid<'a> {
    pub fn new(piece: &'a Piece, header: &'a Header) -> Self {
        let (Separators { starts, records }, mut flaws) = separate(piece, header);
        let (length, mut rows) =
            (piece.len().min(starts[starts.len() - 1] as usize), Vec::with_capacity(records.len()));
        let broken = flaws.iter().map(|flaw| flaw.row.start).collect_vec();
        for (&first, &next) in records.iter().tuple_windows() {
            let starts = &starts[first as usize..=next as usize];
            let (row, width) = (starts[0] as usize..starts[starts.len() - 1] as usize - 1, starts.len() - 1);
            if header.dialect.is_blank(&piece.as_bytes()[row.clone()]) || broken.binary_search(&row.start).is_ok() {
                continue;
            }
            let is_empty = |position| header.dialect.cell(between(piece, starts, position)).raw.is_empty();
            let ragged = || (!header.fits(width, is_empty)).then(|| header.ragged(piece, row.clone(), width));
            match piece.damage(row.clone()).or_else(ragged).or_else(|| header.footer.flaw(piece, row.clone())) {
                None => rows.push(first),
                Some(flaw) => {
                    flaws.push(flaw);
                    if !piece.rejects() {
                        break;
                    }
                }
            }
        }
        Self { text: piece, header, starts, rows, length, flaws }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Keeps only these rows.
    pub fn select(&mut self, rows: impl Iterator<Item = usize>) {
        self.rows = rows.map(|row| self.rows[row]).collect();
    }

    /// A row's text, without its line end.
    pub fn span(&self, row: usize) -> Range<usize> {
        let first = self.rows[row] as usize;
        self.starts[first] as usize..self.starts[first + self.header.width] as usize - 1
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = &str> {
        let starts = &self.starts[self.rows[row] as usize..];
        (0..self.header.width).map(|position| self.header.dialect.cell(between(self.text, starts, position)).raw)
    }

    /// The cell at a position in each row. With no position, all are empty.
    #[inline]
    pub fn column(&self, position: Option<usize>) -> impl ExactSizeIterator<Item = Cow<'a, str>> {
        let (text, starts, dialect) = (self.text, &*self.starts, self.header.dialect);
        self.rows.iter().map(
            #[inline(always)]
            move |&first| match position {
                Some(position) => dialect.unescape(dialect.cell(between(text, starts, first as usize + position))),
                None => "".into(),
            },
        )
    }
}

/// What lies between a cell's separators.
#[inline(always)]
fn between<'a>(text: &'a str, starts: &[u32], cell: usize) -> &'a str {
    &text[starts[cell] as usize..starts[cell + 1] as usize - 1]
}

/// Finds the records: in bulk where it can, and else one at a time. A broken one is given a single cell.
fn separate(piece: &Piece, header: &Header) -> (Separators, Vec<Flaw>) {
    let (mut separators, mut flaws) = (Separators::new(piece.len()), Vec::new());
    while separators.end() < piece.len() {
        separators.scan(piece.as_bytes(), header.dialect);
        let start = separators.end();
        if start == piece.len() {
            break;
        }
        let scanned = Scanner::new(piece, header.dialect, start).cells(|_, end| separators.starts.push(end as u32 + 1));
        if let Err(broken) = scanned {
            separators.drop_unfinished();
            if matches!(broken, Broken::Unclosed { .. }) && !piece.is_last {
                break;
            }
            let flaw = broken.flaw(piece, start);
            separators.starts.push(flaw.row.end as u32 + 1);
            flaws.push(piece.damage(flaw.row.clone()).unwrap_or(flaw));
        }
        separators.end_record();
        if !flaws.is_empty() && !piece.rejects() {
            break;
        }
    }
    (separators, flaws)
}
