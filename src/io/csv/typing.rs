//! Settles each column's type from the evidence, or says why the file leaves it in doubt.

use super::Column;
use super::header::Header;
use super::options::Options;
use super::scan::Scanner;
use super::survey::Survey;
use super::text::Text;
use crate::io::ReadError;
use crate::io::cells::{Evidence, Fault, Marks, Spelling, is_any_of, is_missing, is_number_or_date, or_as_text};

pub fn decide(text: &Text, header: &Header, survey: &Survey, options: &Options) -> Result<Vec<Column>, ReadError> {
    // Spreadsheets write semicolons where the decimal mark is a comma.
    let spelling = Spelling { leans_to_comma: header.dialect.delimiter == b';', ..options.spelling.clone() };
    let marks = Marks::of(&survey.columns, &spelling);
    let mut columns = Vec::new();
    for (position, evidence) in survey.columns.iter().enumerate() {
        let case = Case { text, header, position, evidence };
        if header.nameless.binary_search(&position).is_ok() && evidence.declared.is_none() {
            // A delimiter at the end of each line makes a column with neither a name nor values.
            if !evidence.has_text && header.nameless.len() < header.names.len() {
                continue;
            }
            // Data frames are saved with a nameless first column of row labels.
            if position > 0 && options.header.is_none() {
                return Err(case.nameless());
            }
        }
        if position == 0 {
            case.refuse_totals(&survey.starts)?;
        }
        case.refuse_units(&survey.starts)?;
        let reading = evidence.reading(&header.names[position], marks, &|row| case.cell(row as usize).into());
        columns.push(Column { position, reading: reading.map_err(|fault| case.locate(fault))? });
    }
    Ok(columns)
}

/// One column, with what the rest of the file says about it.
struct Case<'a> {
    text: &'a Text,
    header: &'a Header,
    position: usize,
    evidence: &'a Evidence,
}

impl Case<'_> {
    /// A last row of totals would double every sum, and turn a first column of numbers or dates into text.
    fn refuse_totals(&self, starts: &[usize]) -> Result<(), ReadError> {
        match *starts {
            [_, .., last]
                if self.evidence.declared.is_none()
                    && self.evidence.misfit().get() == Some(last as u64)
                    && is_any_of(self.cell(last).trim_end_matches(':'), &["total", "totals", "grand total", "sum"]) =>
            {
                Err(self.totals_or_units(last, "starts a row of totals, which is not data"))
            }
            _ => Ok(()),
        }
    }

    /// A row of units below the header would turn each column that has a unit into text.
    fn refuse_units(&self, starts: &[usize]) -> Result<(), ReadError> {
        const ROWS_COMPARED: usize = 64;
        let [first, ref below @ ..] = *starts else { return Ok(()) };
        let is_suspect = self.evidence.declared.is_none() && self.evidence.misfit().get() == Some(first as u64);
        if !is_suspect || self.cells(first).next() != Some("") {
            return Ok(());
        }
        let values = below.iter().take(ROWS_COMPARED).map(|&row| self.cell(row)).filter(|cell| !is_missing(cell));
        if !values.clone().all(is_number_or_date) || values.count() < 2 || self.cells(first).any(is_number_or_date) {
            return Ok(());
        }
        Err(self.totals_or_units(first, "looks like a unit, not a value"))
    }

    fn nameless(&self) -> ReadError {
        let (name, skip) = (&self.header.names[self.position], self.text.line_at(self.header.start));
        let error = self.text.error_at(self.header.start, format!("column {} has no name", self.position + 1));
        error.hint(format!(
            "use `with {{skip: {skip}}}` if the header is below, or `with {{header: true}}` to call it {name}"
        ))
    }

    fn totals_or_units(&self, row: usize, fault: &str) -> ReadError {
        let name = &self.header.names[self.position];
        self.locate(Fault::in_cell(
            name,
            row as u64,
            self.cell(row),
            fault,
            format!("remove the line, {}", or_as_text(name)),
        ))
    }

    fn locate(&self, fault: Fault) -> ReadError {
        match fault.row {
            Some(row) => self.text.error_at(row as usize, fault.cause).hint(fault.hint),
            None => fault.at(&self.text.shown),
        }
    }

    fn cell(&self, row: usize) -> &str {
        self.cells(row).nth(self.position).unwrap_or_default()
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = &str> {
        let mut scanner = Scanner::new(self.text, self.header.dialect, row..self.text.len());
        std::iter::from_fn(move || Some(scanner.cell().ok()?.raw)).take(self.header.width)
    }
}
