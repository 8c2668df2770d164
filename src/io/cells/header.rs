//! What tells a table's header from a title or a row, in text and in workbooks, and the doubts that are left.

use std::collections::HashSet;
use std::fmt::Display;

use super::{is_any_of, is_date, is_missing, is_number_or_date};
use crate::io::{ReadError, excerpt};

/// How many rows are looked at to find the header.
pub const SAMPLE_ROWS: usize = 64;
pub const MOST_TITLE_ROWS: usize = 10;
pub const TOTALS: &str = "starts a row of totals, which is not data";
pub const NOTE: &str = "looks like a note below the table";

/// The name of a column that has none.
pub fn numbered(column: usize) -> String {
    format!("column{}", column + 1)
}

/// Whether some cells of a column are numbers or dates, and the others missing.
pub fn is_typed<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let mut values = cells.filter(|cell| !is_missing(cell)).peekable();
    values.peek().is_some() && values.all(is_number_or_date)
}

/// Whether the first cell of a row says that it holds totals.
pub fn is_totals(cell: &str) -> bool {
    is_any_of(cell.trim_end_matches(':'), &["total", "totals", "grand total", "sum"])
}

pub fn is_period(cell: &str) -> bool {
    is_date(cell) || cell.parse().is_ok_and(|year: u16| (1800..2200).contains(&year))
}

/// A cell which suggests that a row is no header. Years and dates often do name the columns after the first.
pub fn likely_value<'a>(cells: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut cells = cells.enumerate();
    cells.find(|&(column, cell)| is_number_or_date(cell) && (column == 0 || !is_period(cell))).map(|(_, cell)| cell)
}

pub fn value_for_name(place: impl Display, value: &str) -> ReadError {
    ReadError::at(place, format!("{} looks like a value, not a column's name", excerpt(value)))
        .hint("use `with {header: false}` if the line is a row, or `with {header: true}` if it is not")
}

/// `skip` leaves out the header.
pub fn repeated(place: impl Display, name: &str, skip: u64) -> ReadError {
    ReadError::at(place, format!("the header names two columns `{name}`"))
        .hint(format!("rename one, or number the columns: `with {{header: false, skip: {skip}}}`"))
}

/// `skip` leaves out the title, and `keep` is the options that make it the header.
pub fn title_or_header(place: impl Display, title: &str, skip: u64, keep: &str) -> ReadError {
    ReadError::at(place, format!("{} could be a title or the header", excerpt(title)))
        .hint(format!("use `with {{skip: {skip}}}` if it is a title, or {keep} if it is the header"))
}

/// Fails unless the header at a place has the same names as that of an `other` file.
pub fn agree(place: impl Display, names: &[&str], other: impl Display, others: &[&str]) -> Result<(), ReadError> {
    let first_not_in = |some: &[&str], all: &[&str]| {
        let all: HashSet<_> = all.iter().collect();
        some.iter().find(|name| !all.contains(name)).map(ToString::to_string)
    };
    let cause = match (first_not_in(others, names), first_not_in(names, others)) {
        (None, None) => return Ok(()),
        (Some(lacked), None) => format!("there is no column `{lacked}`, which {other} has"),
        (None, Some(extra)) => format!("there is a column `{extra}`, which {other} lacks"),
        (Some(lacked), Some(extra)) => format!("there is a column `{extra}`, where {other} has `{lacked}`"),
    };
    let hint = "the files of a glob need the same columns, in any order";
    Err(ReadError::at(place, cause).hint(format!("{hint}; narrow it, or read this file as a source of its own")))
}
