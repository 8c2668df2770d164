//! Outcomes as people read them.

mod cell;
mod fit;
mod grid;
mod indent;
mod text;

use std::io::{Result, Write};

use indicatif::HumanCount;

use crate::{Answer, Outcome, Trace};
use grid::Grid;
use indent::{INDENT, Indented};
pub use text::one_line;

/// How tables look. The default suits a file: no colour, and nothing cut to a width.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// The terminal's columns.
    pub width: Option<usize>,
    pub colour: bool,
    /// What to type to see the rows beyond the limit.
    pub lift_limit: Option<&'static str>,
}

const BOLD: &str = "\x1b[1m";
const FAINT: &str = "\x1b[2m";

impl Style {
    fn paint(&self, out: &mut impl Write, paint: &str, text: &str) -> Result<()> {
        if self.colour && !paint.is_empty() {
            write!(out, "{paint}{text}\x1b[0m")
        } else {
            out.write_all(text.as_bytes())
        }
    }

    /// A title or remark, which may quote names from the data.
    fn line(&self, out: &mut impl Write, paint: &str, line: &str) -> Result<()> {
        for line in text::wrap(&text::escaped(line), self.width.unwrap_or(usize::MAX)) {
            self.paint(out, paint, &line)?;
            writeln!(out)?;
        }
        Ok(())
    }
}

pub fn write_table(out: &mut impl Write, outcome: &Outcome, style: &Style) -> Result<()> {
    match &outcome.answer {
        Answer::Value(single) => {
            let mut text = String::new();
            cell::write(&mut text, single);
            writeln!(out, "{text}")
        }
        Answer::Bag(bag) => Grid::of_rows(bag).write(out, style),
        Answer::Trace(trace) => write_trace(out, trace, style),
        Answer::Explanation(script) => writeln!(out, "{}", script.trim_end()),
    }
}

fn write_trace(out: &mut impl Write, trace: &Trace, style: &Style) -> Result<()> {
    style.line(out, BOLD, "Traced")?;
    Grid::of_rows(&trace.traced).write(out, style)?;
    // What stands in from the margin cannot be taken for the next statement's result.
    let style = &Style { width: style.width.map(|width| width.saturating_sub(INDENT.len()).max(1)), ..*style };
    for pool in &trace.pools {
        writeln!(out)?;
        let (out, count) = (&mut Indented::new(&mut *out), counted(pool.values.count(), "row"));
        style.line(out, BOLD, &format!("{}: {count} in the {} pool", pool.construct, trace.mode.name()))?;
        Grid::of_pool(pool).write(out, style)?;
    }
    if let Some(note) = &trace.note {
        writeln!(out)?;
        style.line(&mut Indented::new(out), "", &format!("Note: {note}"))?;
    }
    Ok(())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}
