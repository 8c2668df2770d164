//! Where the table is in a sheet: its header below any title, and its columns.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::cell::letters;
use super::options::Options;
use super::sheet::{Cell, Sheet};
use crate::io::cells::header::{self, SAMPLE_ROWS};
use crate::io::cells::title::{self, Line, Top};
use crate::io::{ReadError, excerpt};
use crate::value::Name;

/// The cells of a row that have a value. There is at least one.
pub type Row<'a> = &'a [Cell];

pub struct Layout<'a> {
    pub sheet: &'a Sheet,
    /// Each column's name, and its place in the sheet.
    pub columns: Vec<(Name, u32)>,
    pub rows: Vec<Row<'a>>,
    /// The number of the table's first row, which may be its header.
    pub top: u32,
}

impl<'a> Layout<'a> {
    pub fn find(sheet: &'a Sheet, options: &Options) -> Result<Self, ReadError> {
        let mut rows = sheet.cells.chunk_by(|one, next| one.row == next.row).collect_vec();
        if rows.is_empty() {
            let is_cut = options.first_row.is_some() || *options.columns.end() < u32::MAX;
            let part = if is_cut { "the part that `skip` or `range` leaves" } else { "it" };
            return Err(ReadError::at(sheet, format!("{part} is empty")));
        }
        if options.first_row.is_none() && options.header != Some(false) && !sheet.is_exported {
            rows.drain(..title_rows(sheet, &rows, options)?);
        }
        let top = rows[0][0].row;
        let used: BTreeSet<u32> = rows.iter().copied().flatten().map(|cell| cell.column).collect();
        sheet.check_size(rows.len().saturating_mul(used.len()))?;
        let numbered = |column: u32| Name::from(header::numbered((column - used.first().unwrap_or(&0)) as usize));
        let mut columns: BTreeMap<u32, Name> = used.iter().map(|&column| (column, numbered(column))).collect();
        if options.header != Some(false) {
            let names = rows.remove(0);
            if options.header.is_none() && !sheet.is_exported {
                check_header(sheet, names, &rows, &used)?;
            }
            for cell in names {
                if let Some(flaw) = super::flaw::of_cell(sheet, cell, "the header") {
                    return Err(flaw.error());
                }
                columns.insert(cell.column, sheet.text(cell).into());
            }
            if let Some(name) = columns.values().duplicates().next() {
                return Err(header::repeated(sheet.place(names[0].row), name, names[0].row.into()));
            }
        }
        Ok(Self { sheet, columns: columns.into_iter().map(|(column, name)| (name, column)).collect(), rows, top })
    }
}

pub fn cell_in(row: Row<'_>, column: u32) -> Option<&Cell> {
    row.binary_search_by_key(&column, |cell| cell.column).ok().map(|index| &row[index])
}

pub fn sample<'r, 'a>(rows: &'r [Row<'a>]) -> &'r [Row<'a>] {
    &rows[..rows.len().min(SAMPLE_ROWS)]
}

/// Whether a blank row comes between this one and the one above.
pub fn is_set_apart(rows: &[Row], index: usize) -> bool {
    index > 0 && rows[index - 1][0].row + 1 < rows[index][0].row
}

pub fn is_typed(sheet: &Sheet, column: u32, rows: &[Row]) -> bool {
    header::is_typed(rows.iter().filter_map(|row| Some(sheet.text(cell_in(row, column)?))))
}

pub fn lines<'a>(sheet: &'a Sheet, rows: &[Row]) -> Vec<Line<'a>> {
    let line = |(index, row): (usize, &Row)| Line {
        cells: row.iter().map(|cell| (cell.column as usize, sheet.text(cell))).collect(),
        is_set_apart: is_set_apart(rows, index),
        is_short: false,
    };
    rows.iter().enumerate().map(line).collect()
}

/// How many rows above the header are a title.
fn title_rows(sheet: &Sheet, rows: &[Row], options: &Options) -> Result<usize, ReadError> {
    match title::find(&lines(sheet, sample(rows))) {
        Some(Top::Title(count)) => Ok(count),
        Some(Top::Doubt(count)) if options.header.is_none() => {
            let (first, skip) = (&rows[0][0], rows[count][0].row - 1);
            Err(header::title_or_header(
                sheet.place(first.row),
                sheet.text(first),
                skip.into(),
                "`with {header: true}`",
            ))
        }
        _ => Ok(0),
    }
}

/// Fails if the row may not be the header after all.
fn check_header(sheet: &Sheet, names: Row, rows: &[Row], used: &BTreeSet<u32>) -> Result<(), ReadError> {
    let row = names[0].row;
    if let Some(value) = header::likely_value(names.iter().map(|cell| sheet.text(cell))) {
        return Err(header::value_for_name(sheet.place(row), value));
    }
    // Data frames are saved with a nameless first column of row labels.
    let Some(&nameless) = used.iter().skip(1).find(|column| cell_in(names, **column).is_none()) else { return Ok(()) };
    let cell = rows.iter().find_map(|row| cell_in(row, nameless)).expect("a column in use has a cell");
    let (left, right) = (letters(*used.first().unwrap_or(&0)), letters(names[names.len() - 1].column));
    let cause = format!("{} is in a column that has no name in row {row}", excerpt(sheet.text(cell)));
    Err(sheet.cell_error(cell, cause).hint(format!(
        "use `with {{skip: {row}}}` if the header is below, `with {{range: \"{left}:{right}\"}}` if this is not part of \
         the table, or `with {{header: true}}` to number the column"
    )))
}
