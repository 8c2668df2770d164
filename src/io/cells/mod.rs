//! Types text cells, whatever the format that holds them. An empty cell is null.
//!
//! [`convert`] does it all for columns that are in memory. A reader that streams shows each cell to an [`Evidence`],
//! asks that for the column's [`Reading`], and has the reading make the arrays.

mod date;
mod evidence;
pub mod header;
mod number;
mod reading;
#[cfg(test)]
mod tests;
mod verdict;

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{ReadError, Request};
use crate::value::Type;
use date::DateFormat;
pub use evidence::Evidence;
pub use number::{Mark, Number};
pub use reading::{Reading, is_any_of, is_date, is_missing, is_number_or_date, iso_has_time};
pub use verdict::{Fault, Marks, or_as_text};

/// What is known of how a table writes numbers and dates, before any cell is seen.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spelling {
    pub decimal: Option<Mark>,
    pub date_format: Option<DateFormat>,
    /// Whether the format hints at decimal commas, so that `1.234` may be thousands.
    pub leans_to_comma: bool,
}

impl Spelling {
    /// Reads the options `decimal` and `dateFormat`.
    pub fn of(request: &Request) -> Result<Self, ReadError> {
        let decimal = request.text_option("decimal", r#""." or ",""#, |text| match text {
            "." => Some(Mark::Point),
            "," => Some(Mark::Comma),
            _ => None,
        })?;
        let date_format = request.text_option(
            "dateFormat",
            r#"a format with a day, month and year, such as "%d/%m/%Y""#,
            DateFormat::new,
        )?;
        Ok(Self { decimal, date_format, leans_to_comma: false })
    }
}

/// A whole column of text. Its faults count rows from 0.
#[cfg_attr(not(test), allow(dead_code))]
pub struct TextColumn<'a, Cell> {
    pub name: &'a str,
    pub declared: Option<&'a Type>,
    pub cells: &'a [Cell],
}

#[cfg_attr(not(test), allow(dead_code))]
impl<Cell: AsRef<str>> TextColumn<'_, Cell> {
    /// The cells that do not fit the declared type however they are read. These are what `onError` may set aside.
    pub fn misfits(&self, spelling: &Spelling) -> Vec<Fault> {
        let Some(declared) = self.declared else { return Vec::new() };
        let blank = Evidence::new(self.declared, spelling);
        let misfits = self.rows().filter(|(_, cell)| !blank.admits(cell));
        misfits.map(|(row, cell)| Fault::misfit(self.name, declared, row, cell)).collect()
    }

    fn rows(&self) -> impl Iterator<Item = (u64, &str)> {
        (0..).zip(self.cells.iter().map(Cell::as_ref))
    }
}

/// The type and values of each of a table's columns. They go together, as one may tell another's decimal mark.
#[cfg_attr(not(test), allow(dead_code))]
pub fn convert<Cell: AsRef<str>>(
    columns: &[TextColumn<Cell>],
    spelling: &Spelling,
) -> Result<Vec<(Type, ArrayRef)>, Fault> {
    let examine = |column: &TextColumn<Cell>| {
        let mut evidence = Evidence::new(column.declared, spelling);
        column.rows().for_each(|(row, cell)| evidence.see(cell, row));
        evidence
    };
    let evidence = columns.iter().map(examine).collect_vec();
    let marks = Marks::of(&evidence, spelling);
    let converted = columns.iter().zip(&evidence).map(|(column, evidence)| {
        let reading = evidence.reading(column.name, marks, &|row| column.cells[row as usize].as_ref().into())?;
        Ok((reading.ty(), reading.array(column.cells.iter())))
    });
    converted.collect()
}
