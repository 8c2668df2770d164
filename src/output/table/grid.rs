//! Rows in aligned columns. They are read twice, to measure and to write, so that no copy of them is held.

use std::io::{Result, Write};

use arrow::array::ArrayRef;
use indicatif::HumanCount;
use itertools::Itertools;

use super::fit::{GAP, Need, fit};
use super::{BOLD, FAINT, Style, cell, counted, text};
use crate::engine::values;
use crate::io::write::{Cell, Cells, Column, Data, Piece};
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

/// A lane's cells in one array of rows.
enum Strip<'a> {
    Numbers(usize),
    Places(&'a [Place]),
    Single(Cells<'a>),
    Nested(Vec<Value>),
}

impl Strip<'_> {
    /// Appends a cell's text, and gives its paint.
    fn read(&self, row: usize, out: &mut Vec<u8>) -> &'static str {
        let is_faint = match self {
            Self::Numbers(first) => {
                Cell::Int((first + row) as i64).spell(false, out);
                true
            }
            Self::Places(places) => {
                out.extend(text::escaped(&places[row].to_string()).bytes());
                false
            }
            Self::Single(cells) => {
                cell::write_single(out, cells.get(row));
                cells.get(row) == Cell::Null
            }
            Self::Nested(values) => {
                out.extend(cell::spelled(&values[row]).bytes());
                values[row] == Value::Null
            }
        };
        if is_faint { FAINT } else { "" }
    }
}

fn as_text(cell: &[u8]) -> &str {
    str::from_utf8(cell).expect("a cell is spelled in UTF-8")
}

fn width(cell: &[u8]) -> usize {
    if cell.is_ascii() { cell.len() } else { text::width(as_text(cell)) }
}

impl Lane<'_> {
    fn heading(&self) -> String {
        match self {
            Self::Number => "#".into(),
            Self::Place(_) => "at".into(),
            Self::Data(column) => text::escaped(&column.heading),
        }
    }

    /// Its cells in some rows, which come after the `first` of the grid.
    fn cells<'r>(&'r self, rows: &'r ArrayRef, first: usize) -> Strip<'r> {
        match self {
            Self::Number => Strip::Numbers(first + 1),
            Self::Place(places) => Strip::Places(&places[first..]),
            Self::Data(column @ Column { ty, .. }) if ty.is_compound() || matches!(ty, Type::Bag { .. }) => {
                Strip::Nested(values(column.array(rows), ty))
            }
            Self::Data(column) => Strip::Single(Cells::new(column.array(rows))),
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
        let all = Data::new(self.rows.ty().clone(), self.rows.arrays());
        let data = all.slice(style.skip, all.count());
        let (needs, shown) = (self.measure(&data, style.skip)?, style.skip + data.count());
        let widths = match style.width {
            Some(room) => fit(&needs, room),
            None => needs.iter().map(|need| need.whole.min(WIDEST_PADDING)).collect(),
        };
        let pen = || Pen { style, lanes: &self.lanes, widths: &widths, lines: Vec::new(), cell: Vec::new() };
        let mut head = pen();
        head.line(|lane, cell| {
            cell.extend(self.lanes[lane].heading().bytes());
            BOLD
        })?;
        out.write_all(&head.lines)?;
        style.paint(out, FAINT, widths.iter().map(|width| "─".repeat(*width)).join(&" ".repeat(GAP)).as_bytes())?;
        writeln!(out)?;
        let lines = |piece: &Piece| {
            let mut pen = pen();
            self.each_row(piece, style.skip, |strips, row| pen.line(|lane, cell| strips[lane].read(row, cell)))?;
            Ok(pen.lines)
        };
        data.each_piece(lines, |lines| out.write_all(&lines))?;
        let is_shortened = style.width.is_some() && needs.iter().zip(&widths).any(|(need, width)| need.whole > *width);
        let remarks = [
            self.rows_remark(shown, style),
            is_shortened.then(|| "cells shortened to fit".into()),
            self.columns_remark(widths.len()),
        ];
        let remarks = remarks.iter().flatten().join("; ");
        if remarks.is_empty() { Ok(()) } else { style.line(out, FAINT, &format!("({remarks})")) }
    }

    /// `skip` rows of the grid come before the data that the piece is of.
    fn each_row(&self, piece: &Piece, skip: usize, mut visit: impl FnMut(&[Strip], usize) -> Result<()>) -> Result<()> {
        let mut first = skip + piece.start;
        for rows in &piece.arrays()? {
            let strips = self.lanes.iter().map(|lane| lane.cells(rows, first)).collect_vec();
            (0..rows.len()).try_for_each(|row| visit(&strips, row))?;
            first += rows.len();
        }
        Ok(())
    }

    fn measure(&self, data: &Data, skip: usize) -> Result<Vec<Need>> {
        let widest = |piece: &Piece| {
            let (mut widths, mut cell) = (vec![0; self.lanes.len()], Vec::new());
            self.each_row(piece, skip, |strips, row| {
                for (strip, widest) in strips.iter().zip(&mut widths) {
                    cell.clear();
                    strip.read(row, &mut cell);
                    *widest = width(&cell).max(*widest);
                }
                Ok(())
            })?;
            Ok(widths)
        };
        let mut widths = self.lanes.iter().map(|lane| text::width(&lane.heading())).collect_vec();
        data.each_piece(widest, |own| {
            widths.iter_mut().zip(own).for_each(|(width, own)| *width = own.max(*width));
            Ok(())
        })?;
        Ok(self.lanes.iter().zip(widths).map(|(lane, whole)| lane.need(whole)).collect())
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

/// Gathers lines of cells at settled widths.
struct Pen<'a> {
    style: &'a Style,
    lanes: &'a [Lane<'a>],
    widths: &'a [usize],
    lines: Vec<u8>,
    cell: Vec<u8>,
}

impl Pen<'_> {
    fn line(&mut self, read: impl Fn(usize, &mut Vec<u8>) -> &'static str) -> Result<()> {
        // Spaces wait for the next cell, so that no line ends in them.
        let mut owed = 0;
        for (place, (lane, &room)) in self.lanes.iter().zip(self.widths).enumerate() {
            self.cell.clear();
            let paint = read(place, &mut self.cell);
            if self.style.width.is_some() && width(&self.cell) > room {
                self.cell = lane.shorten(as_text(&self.cell), room).into();
            }
            let spare = room.saturating_sub(width(&self.cell));
            let (before, after) = if lane.is_right_aligned() { (spare, 0) } else { (0, spare) };
            self.lines.resize(self.lines.len() + owed + before, b' ');
            self.style.paint(&mut self.lines, paint, &self.cell)?;
            owed = after + GAP;
        }
        self.lines.write_all(b"\n")
    }
}
