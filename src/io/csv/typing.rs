//! Which columns the files have, and the doubts that are particular to delimited text.

use itertools::Itertools;

use super::scan::Scanner;
use super::survey::Seen;
use super::{Csv, Field, marks};
use crate::io::ReadError;
use crate::io::cells::header::TOTALS;
use crate::io::cells::{Evidence, Fault, Marks, Reading, is_missing, is_number_or_date, or_as_text};
use crate::io::text::{Column, Names, Rows};

pub fn columns(csv: &Csv, seen: &Seen) -> Vec<Column<(usize, Reading)>> {
    let marks = Marks::of(seen.fields.values(), &csv.spelling);
    let column = |case: Case| {
        let reading = case.evidence.reading(&case.field.name, marks, &|_| String::new()).unwrap_or(Reading::Text);
        Column { name: case.field.name.as_str().into(), ty: reading.ty(), reading: (case.number, reading) }
    };
    table_cases(csv, seen).map(column).collect()
}

pub fn needs(csv: &Csv, seen: &Seen, asked: &Names) -> Names {
    let needs_all = cases(csv, seen).any(|case| case.is_checked(asked) && case.needs_marks());
    let is_needed = |case: &Case| {
        needs_all || case.is_checked(asked) || case.field.nameless_in.is_some() || case.totals().count() > 0
    };
    cases(csv, seen).filter(is_needed).map(|case| case.field.name.clone()).collect()
}

pub fn check(csv: &Csv, seen: &Seen, asked: &Names, rows: &Rows) -> Result<(), ReadError> {
    let marks = Marks::of(seen.fields.values(), &csv.spelling);
    for case in table_cases(csv, seen) {
        if case.field.blank.declared.is_none() {
            case.refuse_nameless(rows)?;
            case.refuse_totals(rows)?;
            case.refuse_units(rows)?;
        }
        if case.is_checked(asked) {
            let cell = |row| case.cell(rows, row).unwrap_or_default();
            let reading = case.evidence.reading(&case.field.name, marks, &cell);
            if let Err(fault) = reading.and_then(|reading| marks::agree(csv, seen, case.number, &reading, &cell)) {
                let is_rejectable = fault.row.is_some_and(|row| !case.field.blank.admits(&cell(row)));
                let error = locate(fault, rows);
                return Err(if is_rejectable { error.or_reject() } else { error });
            }
        }
    }
    Ok(())
}

fn cases<'a>(csv: &'a Csv, seen: &'a Seen) -> impl Iterator<Item = Case<'a>> {
    csv.fields.iter().enumerate().map(move |(number, field)| Case {
        csv,
        seen,
        number,
        field,
        evidence: seen.fields.get(&number).unwrap_or(&field.blank),
    })
}

/// A delimiter at the end of each line makes a field with neither a name nor values, which is no column.
fn table_cases<'a>(csv: &'a Csv, seen: &'a Seen) -> impl Iterator<Item = Case<'a>> {
    let has_names = csv.fields.iter().any(|field| field.nameless_in.is_none());
    cases(csv, seen).filter(move |Case { field, evidence, .. }| {
        field.nameless_in.is_none() || evidence.declared.is_some() || evidence.has_text || !has_names
    })
}

fn locate(fault: Fault, rows: &Rows) -> ReadError {
    match fault.row.map_or_else(|| Ok(rows.shown()), |row| rows.place(row)) {
        Ok(place) => fault.at(place),
        Err(unreadable) => unreadable,
    }
}

/// One field, with what the files say about it.
struct Case<'a> {
    csv: &'a Csv,
    seen: &'a Seen,
    number: usize,
    field: &'a Field,
    evidence: &'a Evidence,
}

impl Case<'_> {
    fn is_checked(&self, asked: &Names) -> bool {
        self.field.blank.declared.is_some() || asked.contains(&self.field.name)
    }

    fn needs_marks(&self) -> bool {
        let groups = self.seen.groups.values().filter_map(|fields| fields.get(&self.number));
        groups.chain([self.evidence]).any(Evidence::needs_marks)
    }

    fn position_in(&self, file: usize) -> Option<usize> {
        self.csv.files[file].positions[self.number]
    }

    /// Data frames are saved with a nameless first column of row labels. Any other calls the header into doubt.
    fn refuse_nameless(&self, rows: &Rows) -> Result<(), ReadError> {
        let Some(file) = self.field.nameless_in.filter(|_| !self.csv.is_header_certain) else { return Ok(()) };
        let Some(position @ 1..) = self.position_in(file) else { return Ok(()) };
        let (name, line) = (&self.field.name, self.csv.files[file].header.line);
        Err(rows.files[file].error_at(line, format!("column {} has no name", position + 1)).hint(format!(
            "use `with {{skip: {line}}}` if the header is below, or `with {{header: true}}` to call it {name}"
        )))
    }

    /// The last rows in which this is the first cell, and a word for totals.
    fn totals(&self) -> impl Iterator<Item = u64> {
        let edges = self.seen.edges.iter().filter(|(file, _)| self.position_in(**file) == Some(0));
        edges.filter_map(|(_, edges)| edges.totals())
    }

    /// A last row of totals would double every sum, and turn a first column of numbers or dates into text.
    fn refuse_totals(&self, rows: &Rows) -> Result<(), ReadError> {
        match self.evidence.misfit().get().filter(|row| self.totals().contains(row)) {
            Some(row) => Err(self.not_data(rows, row, TOTALS)?),
            None => Ok(()),
        }
    }

    /// A row of units below the header would turn each column that has a unit into text.
    fn refuse_units(&self, rows: &Rows) -> Result<(), ReadError> {
        const ROWS_COMPARED: usize = 64;
        let is_suspect = |row: &u64| self.seen.edges.values().any(|edges| edges.units() == Some(*row));
        let Some(row) = self.evidence.misfit().get().filter(is_suspect) else { return Ok(()) };
        let below = self.cells(rows, row, 1 + ROWS_COMPARED)?;
        let values = below.iter().skip(1).filter(|cell| !is_missing(cell));
        if !values.clone().all(|cell| is_number_or_date(cell)) || values.count() < 2 {
            return Ok(());
        }
        Err(self.not_data(rows, row, "looks like a unit, not a value")?)
    }

    fn not_data(&self, rows: &Rows, row: u64, fault: &str) -> Result<ReadError, ReadError> {
        let hint = format!("remove the line, {}", or_as_text(&self.field.name));
        Ok(locate(Fault::in_cell(&self.field.name, row, &self.cell(rows, row)?, fault, hint), rows))
    }

    fn cell(&self, rows: &Rows, row: u64) -> Result<String, ReadError> {
        Ok(self.cells(rows, row, 1)?.concat())
    }

    /// Its cells in a few rows from one on.
    fn cells(&self, rows: &Rows, row: u64, count: usize) -> Result<Vec<String>, ReadError> {
        let (file, text) = rows.text(row)?;
        let dialect = self.csv.files[file].header.dialect;
        let records = Scanner::new(&text, dialect, 0).records().take(count);
        Ok(records
            .filter_map(|record| Some(dialect.unescape(*record.cells.get(self.position_in(file)?)?).into()))
            .collect())
    }
}
