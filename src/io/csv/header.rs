//! The names of the columns, and how many cells each row must have.

use itertools::Itertools;

use super::layout::Layout;
use super::options::Options;
use super::scan::{Cell, Dialect, Scanner};
use super::text::Text;
use crate::io::ReadError;
use crate::io::cells::{is_date, is_number_or_date};
use crate::io::error::excerpt;
use crate::value::Name;

pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<Name>,
    /// The columns whose header cell is empty, in ascending order.
    pub nameless: Vec<usize>,
    /// The offset of the table's first record.
    pub start: usize,
    /// The offset from which records are rows.
    pub body: usize,
    /// The cells in every row. Any past the last name are empty.
    pub width: usize,
    /// The offset of the record that sets the width.
    model: usize,
}

pub fn read(text: &Text, layout: &Layout, options: &Options) -> Result<Header, ReadError> {
    let dialect = layout.dialect;
    let mut scanner = Scanner::new(text, dialect, layout.start..text.len());
    let mut cells = Vec::new();
    let Some(start) = scanner.record(&mut cells)? else {
        return Err(text.error(match options.skip {
            Some(lines @ 1..) => format!("the file is empty after the {lines} lines that `skip` leaves out"),
            _ => "the file is empty".into(),
        }));
    };
    if cells.iter().any(|cell| cell.raw.contains('\0')) {
        let error = text.error_at(start, "the line holds NUL bytes, so this is not UTF-8 text");
        return Err(error.hint(r#"name the file's encoding, as in `with {encoding: "utf-16le"}`"#));
    }
    let (width, model) = (cells.len(), start);
    if options.header == Some(false) {
        let names = (0..width).map(numbered).collect();
        return Ok(Header { dialect, names, nameless: Vec::new(), start, body: start, width, model });
    }
    if let Some(value) = likely_value(&cells).filter(|_| options.header.is_none()) {
        let error = text.error_at(start, format!("{} looks like a value, not a column's name", excerpt(value)));
        return Err(
            error.hint("use `with {header: false}` if the line is a row, or `with {header: true}` if it is not")
        );
    }

    let body = scanner.position();
    // Some programs end the header with a delimiter but not the rows, or the rows but not the header.
    let mut first_row = Vec::new();
    let (width, model) = match scanner.record(&mut first_row)? {
        Some(row) if differ_by_empty_cells(&cells, &first_row) => (first_row.len(), row),
        _ => (width, model),
    };
    cells.truncate(width);
    let nameless = cells.iter().positions(|cell| cell.raw.trim().is_empty()).collect();
    let names = cells.iter().enumerate().map(|(column, &cell)| match dialect.unescape(cell).trim() {
        "" => numbered(column),
        name => name.into(),
    });
    let names = names.collect_vec();
    if let Some(name) = names.iter().duplicates().next() {
        let error = text.error_at(start, format!("the header names two columns `{name}`"));
        let skip = text.line_at(body.saturating_sub(1));
        return Err(error.hint(format!("rename one, or number the columns: `with {{header: false, skip: {skip}}}`")));
    }
    Ok(Header { dialect, names, nameless, start, body, width, model })
}

impl Header {
    #[inline]
    pub fn fits(&self, row: &[Cell]) -> bool {
        row.len() == self.width && row[self.names.len()..].iter().all(|cell| cell.raw.is_empty())
    }

    /// The error for a row that does not fit.
    pub fn ragged(&self, text: &Text, start: usize, cells: usize) -> ReadError {
        let (model, width) =
            if cells == self.width { (self.start, self.names.len()) } else { (self.model, self.width) };
        let plural = if cells == 1 { "" } else { "s" };
        let line = excerpt(text[start..].split(['\r', '\n']).next().unwrap_or_default());
        let cause = format!("{line} has {cells} cell{plural}, but line {} has {width}", text.line_at(model));
        let mend = if cells > width { "quote any cell that holds the delimiter" } else { "add the missing cells" };
        let hint = format!("{mend}; if the header or delimiter is not the right one, set `skip` or `delimiter`");
        text.error_at(start, cause).hint(hint)
    }
}

fn numbered(column: usize) -> Name {
    format!("column{}", column + 1).into()
}

fn differ_by_empty_cells(one: &[Cell], other: &[Cell]) -> bool {
    let shared = one.len().min(other.len());
    one.len() != other.len() && one[shared..].iter().chain(&other[shared..]).all(|cell| cell.raw.is_empty())
}

/// A cell which suggests that a file has no header. Years and dates often do name the columns after the first.
fn likely_value<'a>(cells: &[Cell<'a>]) -> Option<&'a str> {
    let is_period = |cell: &str| is_date(cell) || cell.parse().is_ok_and(|year: u16| (1800..2200).contains(&year));
    let mut cells = cells.iter().map(|cell| cell.raw).enumerate();
    cells.find(|&(column, cell)| is_number_or_date(cell) && (column == 0 || !is_period(cell))).map(|(_, cell)| cell)
}
