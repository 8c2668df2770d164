//! Types text cells, whatever the format that holds them. An empty cell is null.
//!
//! A reader shows each cell to an [`Evidence`], asks that for the column's [`Reading`], and has that make the arrays.

mod date;
mod evidence;
pub mod header;
mod number;
mod reading;
#[cfg(test)]
mod tests;
pub mod title;
mod verdict;

use serde::{Deserialize, Serialize};

use super::{ReadError, Request};
use date::DateFormat;
pub use evidence::Evidence;
pub use number::{Mark, Number, Plain};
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
