//! Text files of any size with a row on each line, or on several. A format gives its [`Syntax`], and gets a table.
//!
//! Opening guesses the columns from the first rows. Settling some of them surveys every part in parallel: that checks
//! the structure, counts the rows, and gathers the evidence and values of those columns alone. No file is held whole.

mod decode;
mod file;
mod foreign;
mod kept;
mod knowledge;
mod pass;
mod piece;
mod rows;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{ReadError, cache};
use crate::value::{Name, Type};
pub use file::TextFile;
pub use piece::{Flaw, Piece, among_lines, line_ends};
pub use rows::Rows;
pub use table::open;

const MOST_ROW_BYTES: usize = 256 << 20;

pub type Names = BTreeSet<String>;

/// What goes to the schema cache, and so must hold no cell's value.
pub trait Cached: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Cached for T {}

/// A format, with its options and whatever it has learnt from the heads of the files.
pub trait Syntax: Cached {
    /// What some rows say about the columns. It names a row by its [`Piece::position`].
    type Evidence: Cached + Default;
    /// How a column's text becomes values. Equal readings make equal arrays.
    type Reading: Cached + PartialEq;

    /// Whether rows may share a line. A piece may then start and end within one, and lines may be of any length.
    const CUTS_LINES: bool = false;

    /// The offset and line at which a file's rows start.
    fn body(&self, _file: usize) -> (u64, u64) {
        (0, 1)
    }

    /// Where a row seems to start in some bytes from the middle of a file, judging by no more than `reach` of them.
    /// A wrong guess costs only time.
    fn guess_start(&self, file: usize, bytes: &[u8], reach: usize) -> Option<usize>;

    /// Goes through a piece that starts with a row, if a guess was right. Blank lines are not rows.
    /// It fails only for what no row can be set aside for.
    fn survey(&self, piece: &Piece, task: &Task<Self::Reading>) -> Result<Survey<Self::Evidence>, ReadError>;

    /// Adds evidence from any rows and columns. What is there already must change nothing when added again.
    fn merge(whole: &mut Self::Evidence, part: Self::Evidence);

    /// The columns as this evidence has them, with a guess for any in doubt.
    fn columns(&self, evidence: &Self::Evidence) -> Vec<Column<Self::Reading>>;

    /// The columns that must be examined before the `asked` ones are certain, those included.
    fn needs(&self, evidence: &Self::Evidence, asked: &Names) -> Names;

    /// Fails if an asked or declared column is in doubt, now that all they need has been examined in every row.
    fn check(&self, evidence: &Self::Evidence, asked: &Names, rows: &Rows) -> Result<(), ReadError>;

    /// An array for each column, from a piece that has been surveyed. Its flawed rows are now blank lines.
    fn read(
        &self,
        piece: &Piece,
        columns: &[Column<Self::Reading>],
        selection: Option<&BooleanBuffer>,
    ) -> Vec<ArrayRef>;

    /// The offset of each row in such a piece.
    fn starts(&self, piece: &Piece) -> Vec<usize>;
}

#[derive(Clone)]
pub struct Column<Reading> {
    pub name: Name,
    pub ty: Type,
    pub reading: Reading,
}

/// What a survey is to find, besides the rows.
pub struct Task<'a, Reading> {
    /// The columns to gather evidence of. `None` is all.
    pub examined: Option<&'a Names>,
    /// Those of them to make arrays of, by a reading that is still a guess. If it proves wrong they are thrown away.
    pub converted: &'a [Column<Reading>],
    /// Whether there is room to keep the arrays. If not, only those of numbers and dates are of use, for their bounds.
    pub keeps: bool,
}

pub struct Survey<Evidence> {
    /// Where a row starts that goes on past the piece, or else the piece's length. No row goes past the last piece.
    pub length: usize,
    pub rows: usize,
    /// Of the rows without a flaw.
    pub evidence: Evidence,
    /// One for each converted column.
    pub arrays: Vec<Option<ArrayRef>>,
    /// In order. Unless the piece [`Piece::rejects`] them, the first is all that is read of the survey.
    pub flaws: Vec<Flaw>,
}

#[derive(Clone)]
pub struct Setup {
    pub part_bytes: usize,
    /// The most memory for the arrays that a table keeps from its surveys.
    pub kept_bytes: usize,
    pub cache: Option<PathBuf>,
}

#[cfg(test)]
thread_local! {
    /// How this test opens files.
    pub static SETUP: std::cell::RefCell<Setup> = Setup { cache: None, ..Setup::usual() }.into();
}

impl Setup {
    fn usual() -> Self {
        Self { part_bytes: 2 << 20, kept_bytes: 256 << 20, cache: cache::folder() }
    }

    fn current() -> Self {
        #[cfg(test)]
        return SETUP.with_borrow(Self::clone);
        #[cfg(not(test))]
        Self::usual()
    }
}

/// Maps in parallel. Starting the threads takes longer than reading a small file, so one item does not.
pub fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync + Send) -> Vec<U> {
    if items.len() > 1 { items.par_iter().map(work).collect() } else { items.iter().map(work).collect() }
}
