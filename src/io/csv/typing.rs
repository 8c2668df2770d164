//! Settles each column's type from the evidence, or says why the file leaves it in doubt.

use super::column::{Column, Reading, is_any_of, is_missing, is_number_or_date};
use super::evidence::{DateCandidate, Evidence, NumberCandidate};
use super::header::Header;
use super::number::Mark;
use super::options::Options;
use super::scan::Scanner;
use super::survey::Survey;
use super::text::Text;
use crate::io::ReadError;
use crate::io::error::excerpt;
use crate::value::{Decimal, Quoted, Type};

/// A float holds every number with no more digits than this before its point, give or take the last.
const FLOAT_DIGITS: usize = 16;

pub fn decide(text: &Text, header: &Header, survey: &Survey, options: &Options) -> Result<Vec<Column>, ReadError> {
    let uses = |mark: Mark| survey.columns.iter().any(|column| settled_mark(column) == Some(mark));
    let (uses_point, uses_comma) = (uses(Mark::Point), uses(Mark::Comma) || options.decimal == Some(Mark::Comma));
    let mut columns = Vec::new();
    for (position, evidence) in survey.columns.iter().enumerate() {
        let case = Case { text, header, position, evidence, uses_point, uses_comma };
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
        columns.push(Column { position, reading: case.reading()? });
    }
    Ok(columns)
}

/// The decimal mark, if the column has fractions and only one mark reads them.
fn settled_mark(evidence: &Evidence) -> Option<Mark> {
    let mut fitting = evidence.numbers.iter().filter(|number| number.misfit.never());
    fitting.next().filter(|only| only.shape.scale > 0 && fitting.next().is_none()).map(|only| only.mark)
}

/// One column, with what the rest of the file says about it.
struct Case<'a> {
    text: &'a Text,
    header: &'a Header,
    position: usize,
    evidence: &'a Evidence<'a>,
    uses_point: bool,
    uses_comma: bool,
}

impl Case<'_> {
    fn reading(&self) -> Result<Reading, ReadError> {
        let evidence = self.evidence;
        match (evidence.declared, evidence.misfit().get()) {
            (None, _) if !evidence.has_text => Ok(Reading::Null),
            (None, _) if !evidence.has_value => Ok(Reading::Text),
            (None, Some(_)) | (Some(Type::Text), _) => Ok(Reading::Text),
            (Some(declared), Some(row)) => Err(self.misfit(declared, row)),
            (_, None) if evidence.bool_misfit.never() => Ok(Reading::Bool),
            (_, None) if evidence.dates.iter().any(|date| date.misfit.never()) => self.date(),
            (_, None) => self.number(),
        }
    }

    fn date(&self) -> Result<Reading, ReadError> {
        let [day_first, month_first] = &self.evidence.dates;
        let DateCandidate { dates, has_time, needs_order, short_year, .. } =
            if day_first.misfit.never() { day_first } else { month_first };
        if let Some(row) = short_year.get() {
            let example = if day_first.misfit.never() { "%d/%m/%y" } else { "%m/%d/%y" };
            let hint = format!("give its format, as in `with {{dateFormat: \"{example}\"}}`, {}", self.or_as_text());
            return Err(self.error(row, "is a date whose year has only two digits").hint(hint));
        }
        if let Some(row) = needs_order.get().filter(|_| day_first.misfit.never() && month_first.misfit.never()) {
            let separator = self.cell(row).chars().find(|character| !character.is_ascii_digit()).unwrap_or('/');
            let option =
                |first, second| format!("`with {{dateFormat: \"%{first}{separator}%{second}{separator}%Y\"}}`");
            let hint = format!("use {} for day first, or {} for month first", option('d', 'm'), option('m', 'd'));
            return Err(self.error(row, "could have the day or the month first").hint(hint));
        }
        let is_timestamp = self.evidence.declared.map_or(*has_time, |declared| *declared == Type::Timestamp);
        Ok(if is_timestamp { Reading::Timestamp(dates.clone()) } else { Reading::Date(dates.clone()) })
    }

    fn number(&self) -> Result<Reading, ReadError> {
        let candidate = self.mark()?;
        let (mark, shape) = (candidate.mark, self.evidence.shape(candidate));
        Ok(match self.evidence.declared {
            Some(Type::Int) => Reading::Int(mark),
            Some(Type::Float) => Reading::Float(mark),
            Some(_) if shape.fits_decimal() => Reading::Decimal(mark, shape.scale as u8),
            Some(_) => {
                let (name, digits) = (&self.header.names[self.position], shape.whole_digits + shape.scale);
                let cause = format!("column `{name}` needs {digits} digits, and a decimal has {}", Decimal::DIGITS);
                return Err(self.text.error(cause).hint("declare it as float or string"));
            }
            // With no decimal comma in the file, `192.168.100.200` is no number.
            None if mark == Mark::Comma && shape.grouped && !self.uses_comma => Reading::Text,
            // Nor is `612 345 678`, unless it is among fractions.
            None if shape.spaced && shape.scale == 0 => Reading::Text,
            None if shape.float && shape.whole_digits <= FLOAT_DIGITS => Reading::Float(mark),
            None if shape.float || !shape.fits_decimal() => Reading::Text,
            None if shape.scale == 0 && !shape.beyond_int => Reading::Int(mark),
            None => Reading::Decimal(mark, shape.scale as u8),
        })
    }

    /// Either mark reads `1,234` and `1.234`, so the file's other columns have a say.
    fn mark(&self) -> Result<&NumberCandidate, ReadError> {
        let [point, comma] = &self.evidence.numbers;
        if !point.misfit.never() || !comma.misfit.never() {
            return Ok(if point.misfit.never() { point } else { comma });
        }
        // Spreadsheets write semicolons where the decimal mark is a comma.
        let may_use_comma = self.uses_comma || self.header.dialect.delimiter == b';' && !self.uses_point;
        match (point.grouped.get(), comma.grouped.get()) {
            (None, None) => Ok(point),
            (None, Some(_)) if !may_use_comma => Ok(point),
            (Some(_), _) if self.uses_comma && !self.uses_point => Ok(comma),
            (Some(row), _) | (_, Some(row)) => {
                let hint = r#"name the decimal mark: `with {decimal: "."}` or `with {decimal: ","}`"#;
                Err(self.error(row, "could be a fraction or thousands").hint(hint))
            }
        }
    }

    /// A last row of totals would double every sum, and turn a first column of numbers or dates into text.
    fn refuse_totals(&self, starts: &[usize]) -> Result<(), ReadError> {
        match *starts {
            [_, .., last]
                if self.evidence.declared.is_none()
                    && self.evidence.misfit().get() == Some(last)
                    && is_any_of(self.cell(last).trim_end_matches(':'), &["total", "totals", "grand total", "sum"]) =>
            {
                let hint = format!("remove the line, {}", self.or_as_text());
                Err(self.error(last, "starts a row of totals, which is not data").hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// A row of units below the header would turn each column that has a unit into text.
    fn refuse_units(&self, starts: &[usize]) -> Result<(), ReadError> {
        const ROWS_COMPARED: usize = 64;
        let [first, ref below @ ..] = *starts else { return Ok(()) };
        let is_suspect = self.evidence.declared.is_none() && self.evidence.misfit().get() == Some(first);
        if !is_suspect || self.cells(first).next() != Some("") {
            return Ok(());
        }
        let values = below.iter().take(ROWS_COMPARED).map(|&row| self.cell(row)).filter(|cell| !is_missing(cell));
        if !values.clone().all(is_number_or_date) || values.count() < 2 || self.cells(first).any(is_number_or_date) {
            return Ok(());
        }
        Err(self.error(first, "looks like a unit, not a value").hint(format!("remove the line, {}", self.or_as_text())))
    }

    fn misfit(&self, declared: &Type, row: usize) -> ReadError {
        let mend = match declared {
            Type::Date | Type::Timestamp => "mend the cell, set `dateFormat`",
            Type::Bool => "mend the cell",
            _ => "mend the cell, set `decimal`",
        };
        let error = self.error(row, &format!("does not fit the declared type {declared}"));
        error.hint(format!("{mend}, {}", self.or_as_text()))
    }

    fn nameless(&self) -> ReadError {
        let (name, skip) = (&self.header.names[self.position], self.text.line_at(self.header.start));
        let error = self.text.error_at(self.header.start, format!("column {} has no name", self.position + 1));
        error.hint(format!(
            "use `with {{skip: {skip}}}` if the header is below, or `with {{header: true}}` to call it {name}"
        ))
    }

    fn or_as_text(&self) -> String {
        format!("or declare the column as ({}: string)", Quoted(&self.header.names[self.position]))
    }

    fn error(&self, row: usize, fault: &str) -> ReadError {
        let name = &self.header.names[self.position];
        self.text.error_at(row, format!("{} in column `{name}` {fault}", excerpt(self.cell(row))))
    }

    fn cell(&self, row: usize) -> &str {
        self.cells(row).nth(self.position).unwrap_or_default()
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = &str> {
        let mut scanner = Scanner::new(self.text, self.header.dialect, row..self.text.len());
        std::iter::from_fn(move || Some(scanner.cell().ok()?.raw)).take(self.header.width)
    }
}
