//! The cells of one sheet that have a value. Blank ones cost nothing, however far apart the others are.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Range;

use calamine::{DataRef, Dimensions};
use itertools::Itertools;

use super::cell::{Kind, letters, spell};
use super::over_limit;
use crate::control::Control;
use crate::io::{Input, Place, ReadError, Spot};
use crate::value::{Name, Quoted};

pub const MOST_CELLS: usize = 50_000_000;
pub const MOST_TEXT_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct Cell {
    /// From 1.
    pub row: u32,
    /// From 0.
    pub column: u32,
    pub kind: Kind,
    text: Range<u32>,
}

pub struct Sheet {
    pub input: Input,
    pub name: Name,
    /// Whether `export` wrote it, so that its text is text, spaces and all.
    pub is_exported: bool,
    /// By row and column, once the sheet is finished.
    pub cells: Vec<Cell>,
    /// The rows that have a formula which adds up the cells above it.
    pub sums: BTreeSet<u32>,
    texts: String,
    /// For each column with formulas: the cells in which one gave 0, and whether any gave another value.
    zeros: BTreeMap<u32, (Vec<usize>, bool)>,
}

impl Sheet {
    pub fn new(input: &Input, name: &str, is_exported: bool) -> Self {
        let (cells, sums, texts, zeros) = Default::default();
        Self { input: input.clone(), name: name.into(), is_exported, cells, sums, texts, zeros }
    }

    /// The position counts both from 0.
    pub fn push(&mut self, position: (u32, u32), value: &DataRef, formula: Option<&str>) -> Result<(), ReadError> {
        let (row, column, mut start) = (position.0.saturating_add(1), position.1, self.texts.len());
        let mut kind = spell(value, &mut self.texts);
        if let Some(formula) = formula {
            if *value == DataRef::Empty {
                kind = Kind::Uncomputed;
                self.texts.extend(["=", formula]);
            }
            let (zeros, has_others) = self.zeros.entry(column).or_default();
            match value {
                DataRef::Float(0.0) => zeros.push(self.cells.len()),
                DataRef::DateTime(time) if time.as_f64() == 0.0 => zeros.push(self.cells.len()),
                _ => *has_others = true,
            }
            self.sums.extend(adds_up(formula, row, column).then_some(row));
        }
        if kind == Kind::Text && !self.is_exported {
            self.texts.truncate(start + self.texts[start..].trim_end().len());
            start = self.texts.len() - self.texts[start..].trim_start().len();
        }
        if self.texts.len() > MOST_TEXT_BYTES {
            return Err(over_limit(&self.input, format!("{} MiB of text", MOST_TEXT_BYTES >> 20)));
        } else if start < self.texts.len() {
            self.cells.push(Cell { row, column, kind, text: start as u32..self.texts.len() as u32 });
        }
        self.check_size(self.cells.len())
    }

    pub fn check_size(&self, cells: usize) -> Result<(), ReadError> {
        if cells > MOST_CELLS { Err(over_limit(&self.input, format!("{MOST_CELLS} cells"))) } else { Ok(()) }
    }

    /// Some writers save 0 for each formula that they cannot compute. In a column of nothing else, that is no value.
    pub fn doubt_zeros(&mut self, control: &Control) {
        for (zeros, has_others) in std::mem::take(&mut self.zeros).into_values() {
            if !has_others {
                zeros.into_iter().for_each(|index| self.cells[index].kind = Kind::Uncomputed);
            } else if let Some(first) = zeros.first() {
                let place = self.cell_place(self.cells[*first].row, self.cells[*first].column);
                control.note(format!("{place}: the formula's 0 may be a stand-in, as no spreadsheet has computed it"));
            }
        }
    }

    /// Sorts the cells, and repeats each merged one in those rows that it covers which have cells of their own.
    pub fn finish(&mut self, merges: &[Dimensions]) -> Result<(), ReadError> {
        let position = |cell: &Cell| (cell.row, cell.column);
        if !self.cells.is_sorted_by_key(position) {
            self.cells.sort_by_key(position);
        }
        let (rows, own) = (self.cells.iter().map(|cell| cell.row).dedup().collect_vec(), self.cells.len());
        for &Dimensions { start: (top, column), end: (bottom, _) } in merges {
            let Ok(first) = self.cells[..own].binary_search_by_key(&(top.saturating_add(1), column), position) else {
                continue;
            };
            let (first, after) = (self.cells[first].clone(), |last| rows.partition_point(|row| row - 1 <= last));
            let covered = rows.get(after(top)..after(bottom)).unwrap_or_default();
            self.check_size(self.cells.len() + covered.len())?;
            self.cells.extend(covered.iter().map(|&row| Cell { row, ..first.clone() }));
        }
        if self.cells.len() > own {
            // What a merged cell hides gives way to what it shows.
            self.cells.rotate_left(own);
            self.cells.sort_by_key(position);
            self.cells.dedup_by_key(|cell| position(cell));
        }
        match self.cells.iter().tuple_windows().find(|(one, next)| position(one) == position(next)) {
            Some((cell, _)) => Err(self.cell_error(cell, "the file is damaged: it holds this cell twice")),
            None => Ok(()),
        }
    }

    pub fn text(&self, cell: &Cell) -> &str {
        &self.texts[cell.text.start as usize..cell.text.end as usize]
    }

    pub fn place(&self, row: u32) -> Place {
        Place { file: self.input.shown().clone(), spot: Spot::Sheet { name: self.name.clone(), row: row.into() } }
    }

    pub fn cell_place(&self, row: u32, column: u32) -> String {
        format!("{self} cell {}{row}", letters(column))
    }

    pub fn cell_error(&self, cell: &Cell, cause: impl Display) -> ReadError {
        ReadError::at(self.cell_place(cell.row, cell.column), cause)
    }
}

impl Display for Sheet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} sheet {}", self.input.shown(), Quoted(&self.name))
    }
}

/// Whether it is such as `SUM(C2:C9)` in C10, or the formula that Excel puts in a table's row of totals.
fn adds_up(formula: &str, row: u32, column: u32) -> bool {
    let own_range = |range: &str| {
        let (range, own) = (range.replace('$', ""), letters(column));
        let row_of = |corner: &str| corner.strip_prefix(&own)?.parse::<u32>().ok();
        let (first, last) = range.split_once(':')?;
        Some(row_of(first)? < row && row_of(last)? < row)
    };
    match formula.strip_suffix(')').and_then(|call| call.split_once('(')) {
        Some(("SUM", range)) => own_range(range) == Some(true),
        Some(("SUBTOTAL", arguments)) => arguments.split_once(',').is_some_and(|(_, range)| {
            range.ends_with(']') && !range.contains(['#', '@', ':']) || own_range(range) == Some(true)
        }),
        _ => false,
    }
}
