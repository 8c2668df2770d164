//! The `with {...}` record of a workbook.

use std::ops::RangeInclusive;

use crate::io::cells::Spelling;
use crate::io::{ReadError, Request};
use crate::value::Value;

pub struct Options {
    pub sheet: Option<Value>,
    pub header: Option<bool>,
    /// The number of the table's first row, where `skip` or `range` gives it.
    pub first_row: Option<u32>,
    pub last_row: Option<u32>,
    pub columns: RangeInclusive<u32>,
    pub spelling: Spelling,
    pub rejects: bool,
}

impl Options {
    pub fn of(request: &Request) -> Result<Self, ReadError> {
        request.allow_options(&["sheet", "header", "skip", "range", "decimal", "dateFormat", "onError"])?;
        let sheet = request.option("sheet", "a name, or a number from 1", |value| {
            matches!(value, Value::Text(_) | Value::Int(1..)).then(|| value.clone())
        })?;
        let below_skipped = request.option("skip", "a number of rows", |value| match value {
            Value::Int(rows) => u32::try_from(*rows).ok()?.checked_add(1),
            _ => None,
        })?;
        let range = request.text_option("range", r#"cells such as "B3:F20", "B3:F" or "B:F""#, |text| {
            let (first, last) = text.split_once(':')?;
            let ((left, top), (right, bottom)) = (corner(first)?, corner(last)?);
            (left <= right && (bottom.is_none() || top <= bottom)).then_some((left..=right, top, bottom))
        })?;
        let (columns, top, last_row) = range.unwrap_or((0..=u32::MAX, None, None));
        Ok(Self {
            sheet,
            header: request.flag("header")?,
            first_row: top.max(below_skipped),
            last_row,
            columns,
            spelling: Spelling::of(request)?,
            rejects: request.rejects_bad_rows()?,
        })
    }

    pub fn includes(&self, row: u32, column: u32) -> bool {
        (self.first_row.unwrap_or(1)..=self.last_row.unwrap_or(u32::MAX)).contains(&row)
            && self.columns.contains(&column)
    }
}

/// Reads `B3` or `B` as a column from 0, and perhaps a row from 1.
fn corner(text: &str) -> Option<(u32, Option<u32>)> {
    let text = text.trim().replace('$', "").to_ascii_uppercase();
    let (letters, digits) = text.split_at(text.bytes().take_while(u8::is_ascii_uppercase).count());
    let row = if digits.is_empty() { None } else { Some(digits.parse().ok().filter(|row| *row > 0)?) };
    let column = || letters.bytes().fold(0, |column, letter| column * 26 + u32::from(letter - b'A') + 1) - 1;
    (1..=3).contains(&letters.len()).then(|| (column(), row))
}
