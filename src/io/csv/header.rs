//! The names of the columns, and how many cells each row must have.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::footer::Footer;
use super::layout::{self, Layout};
use super::options::Options;
use super::scan::{Broken, Cell, Dialect, Record, Scanner};
use crate::io::ReadError;
use crate::io::cells::header::{self, SAMPLE_ROWS, likely_value, numbered};
use crate::io::cells::{Mark, Number};
use crate::io::error::excerpt;
use crate::io::text::{Flaw, Piece, TextFile, line_ends};
use crate::text::plural;

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The columns whose header cell is empty, in ascending order.
    nameless: Vec<usize>,
    /// The line of the table's first record.
    pub line: u64,
    /// The offset and line from which records are rows.
    pub body: (u64, u64),
    /// The cells in every row. Any past the last name are empty.
    pub width: usize,
    /// The line of the record that sets the width.
    model: u64,
    /// Whether the first rows have a number that only a decimal comma reads.
    pub has_decimal_commas: bool,
    pub footer: Footer,
}

/// Reads the first lines of a file, or gives `None` if it takes more of them.
pub fn find(text: &Piece, options: &Options, usual_delimiter: u8) -> Option<Result<Header, ReadError>> {
    if !text.is_last && !layout::is_enough(text, options) {
        return None;
    }
    let header = layout::find(text, options, usual_delimiter).and_then(|layout| read(text, &layout, options));
    // The wrong encoding is the likeliest cause of any other fault. In the rows, it is the survey's to find.
    let checked = match &header {
        Ok(header) => header.body.0 as usize,
        Err(_) if text.rejects() => line_ends(text.as_bytes()).next().unwrap_or(text.len()),
        Err(_) => text.len(),
    };
    Some(text.damage(0..checked).map_or(header, |flaw| Err(text.failure(flaw))))
}

fn read(text: &Piece, layout: &Layout, options: &Options) -> Result<Header, ReadError> {
    let dialect = layout.dialect;
    let mut scanner = Scanner::new(text, dialect, layout.start);
    let first = scanner.record().map_err(|broken| text.failure(broken.flaw(text, scanner.position)))?;
    let Some(Record { start, end, mut cells }) = first else {
        return Err(text.error(match options.skip {
            Some(lines @ 1..) => format!("the file is empty after the {lines} lines that `skip` leaves out"),
            _ => "the file is empty".into(),
        }));
    };
    if cells.iter().any(|cell| cell.raw.contains('\0')) {
        let error = text.error_at(start, "the line holds NUL bytes, so this is not UTF-8 text");
        return Err(error.hint(r#"name the file's encoding, as in `with {encoding: "utf-16le"}`"#));
    }
    let (width, line) = (cells.len(), text.line_at(start));
    let needs_comma = |cell: Cell| Mark::ALL.map(|mark| Number::parse(cell.raw, mark).is_some()) == [false, true];
    let sample = Scanner::new(text, dialect, start).records().take(SAMPLE_ROWS);
    let (has_decimal_commas, footer) = (sample.flat_map(|row| row.cells).any(needs_comma), Footer::default());
    if options.header == Some(false) {
        let (names, body) = ((0..width).map(numbered).collect(), (start as u64, line));
        return Ok(Header {
            dialect,
            names,
            nameless: Vec::new(),
            line,
            body,
            width,
            model: line,
            has_decimal_commas,
            footer,
        });
    }
    if let Some(value) = likely_value(cells.iter().map(|cell| cell.raw)).filter(|_| options.header.is_none()) {
        return Err(header::value_for_name(text.place(start), value));
    }

    // Some programs end the header with a delimiter but not the rows, or the rows but not the header.
    let rows = scanner.records().take(if text.rejects() { SAMPLE_ROWS } else { 1 }).collect_vec();
    let is_usual =
        |row: &&Record| 2 * rows.iter().filter(|other| other.cells.len() == row.cells.len()).count() > rows.len();
    let (width, model) = match rows.iter().find(is_usual) {
        Some(row) if differ_by_empty_cells(&cells, &row.cells) => (row.cells.len(), text.line_at(row.start)),
        _ => (width, line),
    };
    cells.truncate(width);
    let nameless = cells.iter().positions(|cell| cell.raw.trim().is_empty()).collect();
    let names = cells.iter().enumerate().map(|(column, &cell)| match dialect.unescape(cell).trim() {
        "" => numbered(column),
        name => name.into(),
    });
    let names = names.collect_vec();
    if let Some(name) = names.iter().duplicates().next() {
        return Err(header::repeated(text.place(start), name, text.line_at(end - 1)));
    }
    Ok(Header {
        dialect,
        names,
        nameless,
        line,
        body: (end as u64, text.line_at(end)),
        width,
        model,
        has_decimal_commas,
        footer,
    })
}

impl Header {
    pub fn is_nameless(&self, position: usize) -> bool {
        self.nameless.binary_search(&position).is_ok()
    }

    /// Fails unless this file names the same columns as the first.
    pub fn agree(&self, file: &TextFile, first: &Self, first_file: &TextFile) -> Result<(), ReadError> {
        header::agree(file.place(self.line), &self.given_names(), first_file.shown(), &first.given_names())
    }

    fn given_names(&self) -> Vec<&str> {
        let given = self.names.iter().enumerate().filter(|(position, _)| !self.is_nameless(*position));
        given.map(|(_, name)| name.as_str()).collect()
    }

    /// Whether a record of so many cells is a row.
    #[inline]
    pub fn fits(&self, cells: usize, is_empty: impl Fn(usize) -> bool) -> bool {
        cells == self.width && (self.names.len()..cells).all(is_empty)
    }

    /// The flaw of a record that does not fit.
    #[cold]
    pub fn ragged(&self, text: &str, row: Range<usize>, cells: usize) -> Flaw {
        let (model, width) = if cells == self.width { (self.line, self.names.len()) } else { (self.model, self.width) };
        let line = excerpt(text[row.clone()].split(['\r', '\n']).next().unwrap_or_default());
        let cause = format!("{line} has {cells} cell{}, but line {model} has {width}", plural(cells));
        let mend = if cells > width { "quote any cell that holds the delimiter" } else { "add the missing cells" };
        let hint = format!("{mend}; if the header or delimiter is not the right one, set `skip` or `delimiter`");
        Flaw { at: row.start, row, cause, hint: Some(hint) }
    }

    /// The first line from which a few records are as wide as rows. From within a quoted cell, they seldom are.
    pub fn guess_start(&self, lines: &str) -> usize {
        const RECORDS_TRIED: usize = 4;
        let starts_rows = |start: &usize| {
            let mut scanner = Scanner::new(lines, self.dialect, *start);
            (0..RECORDS_TRIED).all(|tried| match scanner.record() {
                Ok(Some(record)) => record.cells.len() == self.width,
                Ok(None) | Err(Broken::Unclosed { .. }) => tried > 0,
                Err(_) => false,
            })
        };
        let starts = std::iter::once(0).chain(line_ends(lines.as_bytes()).map(|end| end + 1));
        let filled =
            starts.tuple_windows().filter(|&(start, end)| !self.dialect.is_blank(&lines.as_bytes()[start..end]));
        filled.map(|(start, _)| start).find(starts_rows).unwrap_or(0)
    }
}

fn differ_by_empty_cells(one: &[Cell], other: &[Cell]) -> bool {
    let shared = one.len().min(other.len());
    one.len() != other.len() && one[shared..].iter().chain(&other[shared..]).all(|cell| cell.raw.is_empty())
}
