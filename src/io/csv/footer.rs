//! The last records of a file that are not data: a row of totals, and notes below the table.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::grid::Grid;
use super::header::Header;
use super::layout::lines;
use super::scan::{Record, Scanner};
use crate::control::Control;
use crate::io::cells::header::{self, NOTE, SAMPLE_ROWS, TOTALS};
use crate::io::cells::{Mark, Number, title};
use crate::io::text::{Flaw, Piece, TextFile};
use crate::io::{ReadError, Request, excerpt};
use crate::value::Type;

/// The [`Piece::position`] of each such record.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Footer {
    totals: Option<u64>,
    notes: Vec<u64>,
}

/// A number in a row that is labelled as totals, as one decimal mark reads it.
struct Total {
    column: usize,
    mark: Mark,
    value: f64,
    /// How far rounding may have moved it.
    slack: f64,
    sum: f64,
}

impl Footer {
    /// Only a file whose last row is labelled as totals is read whole, to add up the others.
    pub fn find(file: &TextFile, header: &Header, request: &Request, control: &Control) -> Result<Self, ReadError> {
        let is_text = |column: usize| {
            let mut texts = request.declared.iter().filter(|(_, ty)| *ty == Type::Text);
            texts.any(|(name, _)| header.names.get(column).is_some_and(|own| **own == **name))
        };
        let (notes, last) = file.tail(header.body.0, |piece, start| {
            let records = Scanner::new(piece, header.dialect, start).records().tail(SAMPLE_ROWS).collect_vec();
            let (rows, notes) = records.split_at(records.len() - title::notes(&lines(&records, header.width), is_text));
            let position = |record: &Record| piece.position(record.start);
            let last = rows.iter().rfind(|row| row.cells.len() == header.width);
            (notes.iter().map(position).collect(), last.map(|row| (position(row), totals_in(row))))
        })?;
        let Some((position, mut totals)) = last.filter(|(_, totals)| !totals.is_empty()) else {
            return Ok(Self { totals: None, notes });
        };
        file.walk(header.body.0, |piece| {
            request.stop_if_cancelled(control)?;
            let grid = Grid::new(piece, header);
            let above = (0..grid.len()).take_while(|row| piece.position(grid.span(*row).start) < position).count();
            for Total { column, mark, sum, .. } in &mut totals {
                let cells = grid.column(Some(*column)).take(above);
                *sum += cells.filter_map(|cell| Number::parse(&cell, *mark)?.to_float()).sum::<f64>();
            }
            Ok(grid.length)
        })?;
        let adds_up = totals.iter().any(|total| (total.sum - total.value).abs() <= total.slack);
        Ok(Self { totals: adds_up.then_some(position), notes })
    }

    #[inline]
    pub fn flaw(&self, piece: &Piece, row: Range<usize>) -> Option<Flaw> {
        let position = piece.position(row.start);
        let fault =
            if self.totals == Some(position) { TOTALS } else { self.notes.contains(&position).then_some(NOTE)? };
        let cause = format!("{} {fault}", excerpt(&piece[row.clone()]));
        Some(Flaw { at: row.start, row, cause, hint: Some("remove the line".into()) })
    }
}

/// The numbers of a row that has a label such as `Total` or `Total sales`.
fn totals_in(row: &Record) -> Vec<Total> {
    let is_label = |cell: &str| cell.split(' ').any(header::is_totals);
    if !row.cells.iter().any(|cell| is_label(cell.raw)) {
        return Vec::new();
    }
    let total = |(column, mark): (usize, Mark)| {
        let number = Number::parse(row.cells[column].raw, mark)?;
        let value = number.to_float().filter(|value| value.is_normal())?;
        let rounding = if number.shape.scale > 1 { 0.1f64.powi(number.shape.scale as i32) } else { 0.0 };
        Some(Total { column, mark, value, slack: rounding + value.abs() * 1e-10, sum: 0.0 })
    };
    (0..row.cells.len()).cartesian_product(Mark::ALL).filter_map(total).collect()
}
