//! Where the table is in a sheet: its header below any title, its columns, and the rows in it that are not data.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::cell::{Kind, letters};
use super::options::Options;
use super::sheet::{Cell, Sheet};
use crate::io::cells::header::{self, MOST_TITLE_ROWS, SAMPLE_ROWS};
use crate::io::cells::{is_missing, is_number_or_date, or_as_text};
use crate::io::{ReadError, excerpt};
use crate::value::Name;

/// The cells of a row that have a value. There is at least one.
pub type Row<'a> = &'a [Cell];

pub struct Layout<'a> {
    pub sheet: &'a Sheet,
    /// Each column's name, and its place in the sheet.
    pub columns: Vec<(Name, u32)>,
    pub rows: Vec<Row<'a>>,
}

impl<'a> Layout<'a> {
    pub fn find(sheet: &'a Sheet, options: &Options) -> Result<Self, ReadError> {
        let mut rows = sheet.cells.chunk_by(|one, next| one.row == next.row).collect_vec();
        if rows.is_empty() {
            let is_cut = options.first_row.is_some() || *options.columns.end() < u32::MAX;
            let part = if is_cut { "the part that `skip` or `range` leaves" } else { "it" };
            return Err(ReadError::at(sheet, format!("{part} is empty")));
        }
        if options.first_row.is_none() && options.header != Some(false) {
            rows.drain(..title_rows(sheet, &rows, options)?);
        }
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
        Ok(Self { sheet, columns: columns.into_iter().map(|(column, name)| (name, column)).collect(), rows })
    }

    /// The rows of totals, notes and units, each with why it is not data and what to do about it.
    pub fn strays(&self, options: &Options, is_declared: impl Fn(&str) -> bool) -> BTreeMap<u32, (String, String)> {
        let (Self { sheet, columns, rows }, mut strays) = (self, BTreeMap::new());
        if sheet.is_exported {
            return strays;
        }
        if let [first, below @ ..] = &rows[..below_sample(rows)]
            && below.len() > 1
            && first[0].column > columns[0].1
            && first.iter().all(|cell| cell.kind == Kind::Text && !is_number_or_date(sheet.text(cell)))
            && let Some(unit) = first.iter().find(|cell| is_typed(sheet, cell.column, below))
            && !is_missing(sheet.text(unit))
            && let Some((name, _)) = columns.iter().find(|(name, column)| *column == unit.column && !is_declared(name))
        {
            let cause = format!("{} in column `{name}` looks like a unit, not a value", excerpt(sheet.text(unit)));
            strays.insert(unit.row, (cause, format!("remove the row, {}", or_as_text(name))));
        }
        // Whoever names the last row has seen what is in the table.
        if options.last_row.is_some() {
            return strays;
        }
        let is_lone_text = |row: &&Row| matches!(row, [only] if only.kind == Kind::Text);
        let lone = rows.iter().rev().take_while(is_lone_text).count();
        let notes = (rows.len() - lone..rows.len()).find(|&index| columns.len() > 1 && is_set_apart(rows, index));
        let (table, notes) = rows.split_at(notes.unwrap_or(rows.len()));
        let is_totals = |index: usize| {
            let is_last = index > 0 && index + 1 == table.len();
            is_last && header::is_totals(sheet.text(&table[index][0])) || sheet.sums.contains(&table[index][0].row)
        };
        let totals = (0..table.len()).filter(|index| is_totals(*index)).map(|index| table[index]).collect_vec();
        let (left, right) = (letters(columns[0].1), letters(columns[columns.len() - 1].1));
        let end = table.iter().rev().map(|row| row[0].row).find(|row| totals.iter().all(|it| it[0].row != *row));
        let top = options.first_row.map(|row| row.to_string()).unwrap_or_default();
        let hint =
            format!("say where the table ends, as in `with {{range: \"{left}{top}:{right}{}\"}}`", end.unwrap_or(1));
        let faults =
            [(&*totals, "starts a row of totals, which is not data"), (notes, "looks like a note below the table")];
        for (row, fault) in faults.into_iter().flat_map(|(rows, fault)| rows.iter().map(move |row| (row, fault))) {
            strays.insert(row[0].row, (format!("{} {fault}", excerpt(sheet.text(&row[0]))), hint.clone()));
        }
        strays
    }
}

pub fn cell_in(row: Row<'_>, column: u32) -> Option<&Cell> {
    row.binary_search_by_key(&column, |cell| cell.column).ok().map(|index| &row[index])
}

fn below_sample(rows: &[Row]) -> usize {
    rows.len().min(SAMPLE_ROWS)
}

/// Whether a blank row comes between this one and the one above.
fn is_set_apart(rows: &[Row], index: usize) -> bool {
    index > 0 && rows[index - 1][0].row + 1 < rows[index][0].row
}

fn is_typed(sheet: &Sheet, column: u32, rows: &[Row]) -> bool {
    header::is_typed(rows.iter().filter_map(|row| Some(sheet.text(cell_in(row, column)?))))
}

/// How many rows above the header are a title. They must not look like rows, and the header must look like one.
fn title_rows(sheet: &Sheet, rows: &[Row], options: &Options) -> Result<usize, ReadError> {
    let rows = &rows[..below_sample(rows)];
    let texts = |index: usize| rows[index].iter().map(|cell| sheet.text(cell));
    let is_names = |index: usize| texts(index).all_unique() && header::likely_value(texts(index)).is_none();
    let heads = |index: usize| {
        let mut names = rows[index].iter().filter(|cell| !is_missing(sheet.text(cell)));
        is_names(index) && names.any(|cell| is_typed(sheet, cell.column, &rows[index + 1..]))
    };
    let is_header = |index: usize| {
        let (above, below) = (&rows[..index], &rows[index + 1..]);
        let widest = above.iter().map(|row| row.len()).max().unwrap_or(0);
        let is_wide = |row: &&Row| row.len() > 1;
        match (widest, rows[index].len()) {
            (1, 1) => is_set_apart(rows, index) && heads(index) && !rows.iter().any(|row| is_wide(&row)),
            (1, _) => is_names(index) && (heads(index) || 2 * below.iter().filter(is_wide).count() > below.len()),
            (_, width) => width > widest && is_set_apart(rows, index) && heads(index),
        }
    };
    let most = if sheet.is_exported { 0 } else { MOST_TITLE_ROWS.min(rows.len() - 1) };
    // A title is text. Below the first rows of a table that has gaps, numbers would be lost.
    let is_rows = |index: usize| index > 2 && rows[1..index].iter().all(|row| is_number_or_date(sheet.text(&row[0])));
    if let Some(index) = (1..=most).find(|index| is_header(*index) && !is_rows(*index)) {
        return Ok(index);
    }
    if most > 0 && options.header.is_none() && is_set_apart(rows, 1) && rows[1].len() > 1 && heads(1) {
        let (title, skip) = (sheet.text(&rows[0][0]), rows[1][0].row - 1);
        return Err(header::title_or_header(sheet.place(rows[0][0].row), title, skip.into(), "`with {header: true}`"));
    }
    Ok(0)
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
