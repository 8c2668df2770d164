//! Types a column whose cells may be text, or numbers, dates and bools already, as it would be typed if saved as text.

use std::borrow::Cow;

use arrow::array::ArrayRef;

use super::cell::Kind;
use crate::io::cells::{Evidence, Fault, Mark, Marks, Reading, Spelling, is_missing};
use crate::io::columnar::value_at;
use crate::value::Type;

/// What a column's cells would have to fit, before any is seen.
pub struct Expected<'a> {
    pub name: &'a str,
    pub declared: Option<&'a Type>,
    text: Evidence,
    /// For the spelling that [`super::cell`] gives a value, which the options have no say in.
    typed: Evidence,
}

impl<'a> Expected<'a> {
    pub fn new(name: &'a str, declared: Option<&'a Type>, spelling: &Spelling) -> Self {
        let ours = Spelling { decimal: Some(Mark::Point), ..Spelling::default() };
        Self { name, declared, text: Evidence::new(declared, spelling), typed: Evidence::new(declared, &ours) }
    }

    pub fn admits(&self, kind: Kind, text: &str) -> bool {
        if kind == Kind::Text { self.text.admits(text) } else { self.typed.admits(text) }
    }

    /// What the text cells say.
    pub fn examine<'b>(&self, cells: impl Iterator<Item = (Kind, &'b str)>) -> Evidence {
        let mut evidence = self.text.clone();
        cells
            .zip(0..)
            .filter(|((kind, _), _)| *kind == Kind::Text)
            .for_each(|((_, text), row)| evidence.see(text, row));
        evidence
    }

    /// `texts` is what [`Self::examine`] gave. Faults count rows from 0.
    pub fn convert(&self, cells: &[(Kind, &str)], texts: &Evidence, marks: Marks) -> Result<(Type, ArrayRef), Fault> {
        let spelled = |row: u64| cells[row as usize].1.to_string();
        let as_written = |reading: Reading| Ok((reading.ty(), reading.array(cells.iter().map(|(_, text)| text))));
        let reading = texts.reading(self.name, marks, &spelled)?;
        let is_text = matches!(reading, Reading::Text) && texts.has_value || self.declared == Some(&Type::Text);
        if is_text || cells.iter().all(|(kind, _)| *kind == Kind::Text) {
            return as_written(reading);
        }

        // The text cells are spelled as the others are, and then all are typed together.
        let only_texts = cells.iter().map(|(kind, text)| if *kind == Kind::Text { *text } else { "" });
        let values = texts.has_value.then(|| reading.array(only_texts));
        let respelled = cells.iter().enumerate().map(|(row, (kind, text))| match &values {
            Some(values) if *kind == Kind::Text => {
                value_at(values, row).map(|it| it.plain()).unwrap_or_default().into()
            }
            _ => Cow::from(*text),
        });
        let (respelled, mut evidence) = (respelled.collect::<Vec<_>>(), self.typed.clone());
        for (row, ((kind, _), text)) in (0..).zip(cells.iter().zip(&respelled)) {
            // Its digits alone would make it a decimal.
            evidence.see(if *kind == Kind::Float && self.declared.is_none() { "1e0" } else { text }, row);
        }
        let is_number = |(kind, text): &(Kind, &str)| matches!(kind, Kind::Exact | Kind::Float) || is_missing(text);
        let reading = match evidence.reading(self.name, Marks::default(), &spelled)? {
            // Too far apart for a decimal, they are still the floats that the sheet holds.
            Reading::Text if cells.iter().all(is_number) => Reading::Float(Mark::Point),
            Reading::Text => return as_written(Reading::Text),
            reading => reading,
        };
        Ok((reading.ty(), reading.array(respelled.iter())))
    }
}
