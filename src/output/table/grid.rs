//! Rows in aligned columns. They are read twice, to measure and to write, so that no copy of them is held.

use std::io::{Result, Write};

use indicatif::HumanCount;
use itertools::Itertools;

use super::fit::{GAP, Need, fit};
use super::{BOLD, FAINT, Style, cell, counted, text};
use crate::io::write::Column;
use crate::{Place, Pool, Rows, Type, Value};

/// Where nothing is cut, a cell wider than this sticks out, so that it does not pad every other row.
const WIDEST_PADDING: usize = 200;
const NARROWEST_TEXT: usize = 14;
const NARROWEST_PLACE: usize = 22;
/// How many of the columns that do not fit are named.
const MOST_NAMED: usize = 12;

pub struct Grid<'a> {
    rows: &'a Rows,
    lanes: Vec<Lane<'a>>,
}

/// A column of the grid.
enum Lane<'a> {
    /// Each row's number, from 1.
    Number,
    /// Where each row of a pool is to be found.
    Place(&'a [Place]),
    Data(Column<'a>),
}

impl Lane<'_> {
    fn heading(&self) -> String {
        match self {
            Self::Number => "#".into(),
            Self::Place(_) => "at".into(),
            Self::Data(column) => text::escaped(&column.heading),
        }
    }

    /// Puts the text of this lane's cell in `cell`, and gives its paint.
    fn read(&self, cell: &mut String, index: usize, row: &Value) -> &'static str {
        cell.clear();
        match self {
            Self::Number => {
                *cell = (index + 1).to_string();
                FAINT
            }
            Self::Place(places) => {
                *cell = text::escaped(&places[index].to_string());
                ""
            }
            Self::Data(column) => {
                let value = column.pick(row);
                cell::write(cell, value);
                if matches!(value, Value::Null) { FAINT } else { "" }
            }
        }
    }

    /// A number or a date with digits cut off would mislead, so those are whole or left out.
    fn need(&self, whole: usize) -> Need {
        let least = match self {
            Self::Number => whole,
            Self::Place(_) => NARROWEST_PLACE,
            Self::Data(Column { ty, .. }) if ty.is_number() || matches!(ty, Type::Date | Type::Timestamp) => whole,
            Self::Data(_) => NARROWEST_TEXT,
        };
        Need { least: least.min(whole), whole }
    }

    fn shorten(&self, cell: &str, room: usize) -> String {
        match self {
            Self::Place(_) => text::keep_end(cell, room),
            Self::Number | Self::Data(_) => text::keep_start(cell, room),
        }
    }

    fn is_right_aligned(&self) -> bool {
        matches!(self, Self::Number) || matches!(self, Self::Data(column) if column.ty.is_number())
    }
}

impl<'a> Grid<'a> {
    pub fn of_rows(rows: &'a Rows) -> Self {
        Self { rows, lanes: Column::split(rows.ty(), 1).into_iter().map(Lane::Data).collect() }
    }

    pub fn numbered(rows: &'a Rows) -> Self {
        let mut grid = Self::of_rows(rows);
        grid.lanes.insert(0, Lane::Number);
        grid
    }

    pub fn of_pool(pool: &'a Pool) -> Self {
        let mut grid = Self::of_rows(&pool.values);
        grid.lanes.splice(..0, pool.places.as_deref().map(Lane::Place));
        grid
    }

    pub fn write(&self, out: &mut impl Write, style: &Style) -> Result<()> {
        let needs = self.measure(style.skip);
        let widths = match style.width {
            Some(room) => fit(&needs, room),
            None => needs.iter().map(|need| need.whole.min(WIDEST_PADDING)).collect(),
        };
        let mut pen = Pen { out, style, lanes: &self.lanes, widths: &widths, cell: String::new() };
        pen.line(|lane, cell| {
            *cell = lane.heading();
            BOLD
        })?;
        style.paint(pen.out, FAINT, &widths.iter().map(|width| "─".repeat(*width)).join(&" ".repeat(GAP)))?;
        writeln!(pen.out)?;
        let mut shown = style.skip;
        for row in self.rows.iter().skip(style.skip) {
            pen.line(|lane, cell| lane.read(cell, shown, &row))?;
            shown += 1;
        }
        let is_shortened = style.width.is_some() && needs.iter().zip(&widths).any(|(need, width)| need.whole > *width);
        let remarks = [
            self.rows_remark(shown, style),
            is_shortened.then(|| "cells shortened to fit".into()),
            self.columns_remark(widths.len()),
        ];
        let remarks = remarks.iter().flatten().join("; ");
        if remarks.is_empty() { Ok(()) } else { style.line(out, FAINT, &format!("({remarks})")) }
    }

    fn measure(&self, skip: usize) -> Vec<Need> {
        let mut widths = self.lanes.iter().map(|lane| text::width(&lane.heading())).collect_vec();
        let mut cell = String::new();
        for (index, row) in self.rows.iter().enumerate().skip(skip) {
            for (lane, width) in self.lanes.iter().zip(&mut widths) {
                lane.read(&mut cell, index, &row);
                *width = text::width(&cell).max(*width);
            }
        }
        self.lanes.iter().zip(widths).map(|(lane, whole)| lane.need(whole)).collect()
    }

    fn rows_remark(&self, shown: usize, style: &Style) -> Option<String> {
        let all = counted(self.rows.count(), "row");
        let (first, last) = (HumanCount(style.skip as u64 + 1), HumanCount(shown as u64));
        let advice = style.advice.filter(|_| shown < self.rows.count()).map(|advice| format!(", {advice}"));
        match style.skip {
            // A pool's title has its count already.
            0 if shown == self.rows.count() => (!matches!(self.lanes[0], Lane::Place(_))).then_some(all),
            0 => Some(format!("first {last} of {all}{}", advice.unwrap_or_default())),
            _ => Some(format!("{first} to {last} of {all}{}", advice.unwrap_or_default())),
        }
    }

    fn columns_remark(&self, kept: usize) -> Option<String> {
        let dropped = &self.lanes[kept..];
        let names = dropped.iter().take(MOST_NAMED).map(Lane::heading).join(", ");
        let rest = if dropped.len() > MOST_NAMED { ", …" } else { "" };
        (!dropped.is_empty()).then(|| format!("no room for {}: {names}{rest}", counted(dropped.len(), "column")))
    }
}

/// Writes lines of cells at settled widths.
struct Pen<'a, W> {
    out: &'a mut W,
    style: &'a Style,
    lanes: &'a [Lane<'a>],
    widths: &'a [usize],
    cell: String,
}

impl<W: Write> Pen<'_, W> {
    fn line(&mut self, read: impl Fn(&Lane, &mut String) -> &'static str) -> Result<()> {
        // Spaces wait for the next cell, so that no line ends in them.
        let mut owed = 0;
        for (lane, &room) in self.lanes.iter().zip(self.widths) {
            let paint = read(lane, &mut self.cell);
            if self.style.width.is_some() && text::width(&self.cell) > room {
                self.cell = lane.shorten(&self.cell, room);
            }
            let spare = room.saturating_sub(text::width(&self.cell));
            let (before, after) = if lane.is_right_aligned() { (spare, 0) } else { (0, spare) };
            self.spaces(owed + before)?;
            self.style.paint(self.out, paint, &self.cell)?;
            owed = after + GAP;
        }
        self.out.write_all(b"\n")
    }

    fn spaces(&mut self, count: usize) -> Result<()> {
        const RUN: [u8; 64] = [b' '; 64];
        (0..count).step_by(RUN.len()).try_for_each(|done| self.out.write_all(&RUN[..RUN.len().min(count - done)]))
    }
}
