//! What keeps a row out of the table: an error, or a reject if `onError` says so.

use super::cell::{Kind, letters};
use super::sheet::{Cell, Sheet};
use crate::io::{Place, ReadError, Reject};

pub struct Flaw<'a> {
    pub sheet: &'a Sheet,
    pub row: u32,
    /// The column of the cell to blame, unless it is the whole row.
    pub column: Option<u32>,
    pub cause: String,
    pub hint: String,
}

/// Why a cell has no value, if it has none. It is `within` a column or the header.
pub fn of_cell<'a>(sheet: &'a Sheet, cell: &Cell, within: &str) -> Option<Flaw<'a>> {
    let text = sheet.text(cell);
    let (cause, hint) = match cell.kind {
        Kind::Error => (format!("{within} holds the error {text}"), "mend the formula"),
        Kind::NoDate => (format!("{text} in {within} is formatted as a date, but is none"), "mend the cell"),
        Kind::Uncomputed => (
            format!("the formula in {within} was saved without its value"),
            "open the workbook in a spreadsheet program, recalculate it and save it",
        ),
        _ => return None,
    };
    Some(Flaw { sheet, row: cell.row, column: Some(cell.column), cause, hint: hint.into() })
}

impl Flaw<'_> {
    pub fn error(self) -> ReadError {
        let place = self.column.map_or_else(|| self.place().to_string(), |it| self.sheet.cell_place(self.row, it));
        ReadError::at(place, self.cause).hint(self.hint)
    }

    pub fn reject(self, text: String) -> Reject {
        let cell = self.column.map(|column| format!("cell {}{}: ", letters(column), self.row)).unwrap_or_default();
        Reject { place: self.place(), reason: cell + &self.cause, text }
    }

    fn place(&self) -> Place {
        self.sheet.place(self.row)
    }
}
