//! Settles a column's type from the evidence, or says why its cells leave it in doubt.

use std::fmt::Display;

use super::Spelling;
use super::evidence::{DateCandidate, Evidence, NumberCandidate};
use super::number::Mark;
use super::reading::Reading;
use crate::io::{ReadError, excerpt};
use crate::value::{Decimal, Quoted, Type};

/// A float holds every number with no more digits than this before its point, give or take the last.
const FLOAT_DIGITS: usize = 16;

/// Why a column has no type, or a cell no value.
#[derive(Clone, Debug)]
pub struct Fault {
    /// As it was given with the cell. `None` if no one cell is to blame.
    pub row: Option<u64>,
    pub cause: String,
    pub hint: String,
}

impl Fault {
    pub fn in_cell(column: &str, row: u64, cell: &str, fault: &str, hint: impl Into<String>) -> Self {
        Self { row: Some(row), cause: format!("{} in column `{column}` {fault}", excerpt(cell)), hint: hint.into() }
    }

    pub fn misfit(column: &str, declared: &Type, row: u64, cell: &str) -> Self {
        let mend = match declared {
            Type::Date | Type::Timestamp => "mend the cell, set `dateFormat`",
            Type::Bool => "mend the cell",
            _ => "mend the cell, set `decimal`",
        };
        let hint = format!("{mend}, {}", or_as_text(column));
        Self::in_cell(column, row, cell, &format!("does not fit the declared type {declared}"), hint)
    }

    /// `place` is the file's name, and where in it the row is.
    pub fn at(self, place: impl Display) -> ReadError {
        ReadError::at(place, self.cause).hint(self.hint)
    }
}

/// The end of a hint.
pub fn or_as_text(column: &str) -> String {
    format!("or declare the column as ({}: string)", Quoted(column))
}

/// What a table as a whole says about its decimal mark.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    uses_point: bool,
    uses_comma: bool,
    leans_to_comma: bool,
}

impl Marks {
    pub fn of<'a>(columns: impl IntoIterator<Item = &'a Evidence>, spelling: &Spelling) -> Self {
        let used: Vec<_> = columns.into_iter().filter_map(settled_mark).collect();
        let uses_comma = used.contains(&Mark::Comma) || spelling.decimal == Some(Mark::Comma);
        Self { uses_point: used.contains(&Mark::Point), uses_comma, leans_to_comma: spelling.leans_to_comma }
    }
}

/// The decimal mark, if the column has fractions and only one mark reads them.
fn settled_mark(evidence: &Evidence) -> Option<Mark> {
    let mut fitting = evidence.numbers.iter().filter(|number| number.misfit.never());
    fitting.next().filter(|only| only.shape.scale > 0 && fitting.next().is_none()).map(|only| only.mark)
}

impl Evidence {
    /// `cell` fetches the column's cell in a row, for a fault to quote.
    pub fn reading(&self, name: &str, marks: Marks, cell: &dyn Fn(u64) -> String) -> Result<Reading, Fault> {
        Case { name, evidence: self, marks, cell }.reading()
    }
}

/// One column, with what the rest of the table says about it.
struct Case<'a> {
    name: &'a str,
    evidence: &'a Evidence,
    marks: Marks,
    cell: &'a dyn Fn(u64) -> String,
}

impl Case<'_> {
    fn reading(&self) -> Result<Reading, Fault> {
        let evidence = self.evidence;
        match (&evidence.declared, evidence.misfit().get()) {
            (None, _) if !evidence.has_text => Ok(Reading::Null),
            (None, _) if !evidence.has_value => Ok(Reading::Text),
            (None, Some(_)) | (Some(Type::Text), _) => Ok(Reading::Text),
            (Some(declared), Some(row)) => Err(Fault::misfit(self.name, declared, row, &(self.cell)(row))),
            (_, None) if evidence.bool_misfit.never() => Ok(Reading::Bool),
            (_, None) if evidence.dates.iter().any(|date| date.misfit.never()) => self.date(),
            (_, None) => self.number(),
        }
    }

    fn date(&self) -> Result<Reading, Fault> {
        let [day_first, month_first] = &self.evidence.dates;
        let DateCandidate { dates, has_time, needs_order, short_year, .. } =
            if day_first.misfit.never() { day_first } else { month_first };
        if let Some(row) = short_year.get() {
            let example = if day_first.misfit.never() { "%d/%m/%y" } else { "%m/%d/%y" };
            let hint =
                format!("give its format, as in `with {{dateFormat: \"{example}\"}}`, {}", or_as_text(self.name));
            return Err(self.fault(row, "is a date whose year has only two digits", hint));
        }
        if let Some(row) = needs_order.get().filter(|_| day_first.misfit.never() && month_first.misfit.never()) {
            let separator = (self.cell)(row).chars().find(|character| !character.is_ascii_digit()).unwrap_or('/');
            let option =
                |first, second| format!("`with {{dateFormat: \"%{first}{separator}%{second}{separator}%Y\"}}`");
            let hint = format!("use {} for day first, or {} for month first", option('d', 'm'), option('m', 'd'));
            return Err(self.fault(row, "could have the day or the month first", hint));
        }
        let is_timestamp = self.evidence.declared.as_ref().map_or(*has_time, |declared| *declared == Type::Timestamp);
        Ok(if is_timestamp { Reading::Timestamp(dates.clone()) } else { Reading::Date(dates.clone()) })
    }

    fn number(&self) -> Result<Reading, Fault> {
        let candidate = self.mark()?;
        let (mark, shape) = (candidate.mark, self.evidence.shape(candidate));
        Ok(match &self.evidence.declared {
            Some(Type::Int) => Reading::Int(mark),
            Some(Type::Float) => Reading::Float(mark),
            Some(_) if shape.fits_decimal() => Reading::Decimal(mark, shape.scale as u8),
            Some(_) => {
                let (name, digits) = (self.name, shape.whole_digits + shape.scale);
                let cause = format!("column `{name}` needs {digits} digits, and a decimal has {}", Decimal::DIGITS);
                return Err(Fault { row: None, cause, hint: "declare it as float or string".into() });
            }
            // With no decimal comma in the file, `192.168.100.200` is no number.
            None if mark == Mark::Comma && shape.grouped && !self.marks.uses_comma => Reading::Text,
            // Nor is `612 345 678`, unless it is among fractions.
            None if shape.spaced && shape.scale == 0 => Reading::Text,
            None if shape.float && shape.whole_digits <= FLOAT_DIGITS => Reading::Float(mark),
            None if shape.float || !shape.fits_decimal() => Reading::Text,
            None if shape.scale == 0 && !shape.beyond_int => Reading::Int(mark),
            None => Reading::Decimal(mark, shape.scale as u8),
        })
    }

    /// Either mark reads `1,234` and `1.234`, so the file's other columns have a say.
    fn mark(&self) -> Result<&NumberCandidate, Fault> {
        let [point, comma] = &self.evidence.numbers;
        if !point.misfit.never() || !comma.misfit.never() {
            return Ok(if point.misfit.never() { point } else { comma });
        }
        let may_use_comma = self.marks.uses_comma || self.marks.leans_to_comma && !self.marks.uses_point;
        match (point.grouped.get(), comma.grouped.get()) {
            (None, None) => Ok(point),
            (None, Some(_)) if !may_use_comma => Ok(point),
            (Some(_), _) if self.marks.uses_comma && !self.marks.uses_point => Ok(comma),
            (Some(row), _) | (_, Some(row)) => {
                let hint = r#"name the decimal mark: `with {decimal: "."}` or `with {decimal: ","}`"#;
                Err(self.fault(row, "could be a fraction or thousands", hint))
            }
        }
    }

    fn fault(&self, row: u64, fault: &str, hint: impl Into<String>) -> Fault {
        Fault::in_cell(self.name, row, &(self.cell)(row), fault, hint)
    }
}
