//! Outcomes as people read them.

mod cell;
mod fit;
mod grid;
mod indent;
mod lineage;

use std::io::{Result, Write};

use crate::{Answer, Messages, Outcome};
use grid::Grid;

use crate::text::{self, counted};

/// How tables look. The default suits a file: no colour, and nothing cut to a width.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// The terminal's columns.
    pub width: Option<usize>,
    pub colour: bool,
    /// How to see the rows beyond the limit.
    pub advice: Option<&'static str>,
    /// Whether the rows of a bag have their numbers beside them.
    pub is_numbered: bool,
    /// How many rows of each table an earlier page has shown.
    pub skip: usize,
}

const BOLD: &str = "\x1b[1m";
const FAINT: &str = "\x1b[2m";

impl Style {
    fn paint(&self, out: &mut impl Write, paint: &str, text: &[u8]) -> Result<()> {
        if self.colour && !paint.is_empty() {
            out.write_all(&[paint.as_bytes(), text, b"\x1b[0m"].concat())
        } else {
            out.write_all(text)
        }
    }

    /// A title or remark, which may quote names from the data.
    fn line(&self, out: &mut impl Write, paint: &str, line: &str) -> Result<()> {
        for line in text::wrap(&text::escaped(line), self.width.unwrap_or(usize::MAX)) {
            self.paint(out, paint, line.as_bytes())?;
            writeln!(out)?;
        }
        Ok(())
    }
}

pub fn write_table(out: &mut impl Write, outcome: &Outcome, style: &Style) -> Result<()> {
    match &outcome.answer {
        Answer::Value(single) => writeln!(out, "{}", cell::spelled(single)),
        Answer::Messages(messages) if messages.delivered.is_empty() => style.line(out, FAINT, "(no messages)"),
        Answer::Bag(bag) if style.is_numbered && bag.count() > 0 => Grid::numbered(bag).write(out, style),
        Answer::Bag(bag) | Answer::Messages(Messages { rows: bag, .. }) => Grid::of_rows(bag).write(out, style),
        Answer::Trace(trace) => lineage::write_trace(out, trace, style),
        Answer::Missing(missing) => lineage::write_missing(out, missing, style),
        Answer::Verification(failures) => lineage::write_verification(out, failures, style),
        Answer::Explanation(script) => writeln!(out, "{}", script.trim_end()),
    }?;
    if !outcome.partial.is_empty() {
        style.line(
            out,
            "",
            &format!("Note: rows may be lacking, since this rests on the partial {}", outcome.partial.join(", ")),
        )?;
    }
    Ok(())
}
