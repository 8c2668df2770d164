//! Finds the rows of a piece, and gathers evidence of some columns' types.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::Csv;
use super::grid::Grid;
use crate::io::cells::{Evidence, Fault, Reading, header, is_number_or_date};
use crate::io::text::{Flaw, Piece, Survey, Task};

/// What some rows say.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    pub fields: BTreeMap<usize, Evidence>,
    /// The same for each group of files, if there are several.
    pub groups: BTreeMap<usize, BTreeMap<usize, Evidence>>,
    /// For each file that has rows.
    pub edges: BTreeMap<usize, Edges>,
}

/// The positions of the first and last rows, which may not be data.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Edges {
    /// With whether it could be a row of units.
    first: (u64, bool),
    /// With whether it starts with a word for totals.
    last: (u64, bool),
}

impl Edges {
    fn of(grid: &Grid, piece: &Piece) -> Option<Self> {
        let last = grid.len().checked_sub(1)?;
        let is_units = grid.row(0).next()?.is_empty() && !grid.row(0).any(is_number_or_date);
        let is_totals = header::is_totals(grid.row(last).next()?);
        let position = |row| piece.position(grid.span(row).start);
        Some(Self { first: (position(0), is_units), last: (position(last), is_totals) })
    }

    pub fn units(self) -> Option<u64> {
        self.first.1.then_some(self.first.0)
    }

    pub fn totals(self) -> Option<u64> {
        (self.last.1 && self.last.0 != self.first.0).then_some(self.last.0)
    }
}

impl Seen {
    pub fn merge(&mut self, other: Self) {
        let add = |whole: &mut BTreeMap<usize, Evidence>, part: BTreeMap<usize, Evidence>| {
            for (field, evidence) in part {
                whole.entry(field).and_modify(|whole| whole.merge(&evidence)).or_insert(evidence);
            }
        };
        add(&mut self.fields, other.fields);
        for (group, fields) in other.groups {
            add(self.groups.entry(group).or_default(), fields);
        }
        for (file, edges) in other.edges {
            let whole = self.edges.entry(file).or_insert(edges);
            *whole = Edges { first: whole.first.min(edges.first), last: whole.last.max(edges.last) };
        }
    }
}

pub fn run(csv: &Csv, piece: &Piece, task: &Task<(usize, Reading)>) -> Survey<Seen> {
    let (mut grid, positions) = (csv.grid(piece), &csv.files[piece.file()].positions);
    if piece.rejects() {
        set_misfits_aside(csv, positions, &mut grid);
    }
    let (mut seen, mut arrays) = (Seen::default(), vec![None; task.converted.len()]);
    seen.edges.extend(Edges::of(&grid, piece).map(|edges| (piece.file(), edges)));
    let converted: HashMap<_, _> =
        task.converted.iter().zip(0..).map(|(column, index)| (column.reading.0, index)).collect();
    for (number, field) in csv.fields.iter().enumerate() {
        if task.examined.is_some_and(|examined| !examined.contains(&field.name)) {
            continue;
        }
        let (mut evidence, cells) = (field.blank.clone(), grid.column(positions[number]));
        let position = |row| piece.position(grid.span(row).start);
        match converted.get(&number).map(|&index| (index, &task.converted[index].reading.1)) {
            Some((index, guess)) if task.keeps || *guess != Reading::Text => {
                arrays[index] = Some(evidence.convert(guess, cells, position));
            }
            _ => evidence.see_all(cells, position),
        }
        seen.fields.insert(number, evidence);
    }
    seen.groups.extend(csv.files[piece.file()].group.map(|group| (group, seen.fields.clone())));
    grid.flaws.sort_by_key(|flaw| flaw.row.start);
    Survey { length: grid.length, rows: grid.len(), evidence: seen, arrays, flaws: grid.flaws }
}

/// Takes out the rows in which a cell does not fit its declared type.
fn set_misfits_aside(csv: &Csv, positions: &[Option<usize>], grid: &mut Grid) {
    let mut flaws = BTreeMap::new();
    for (field, &position) in csv.fields.iter().zip(positions) {
        let Some(declared) = &field.blank.declared else { continue };
        let mut evidence = field.blank.clone();
        evidence.see_all(grid.column(position), |row| row as u64);
        if evidence.misfit().never() {
            continue;
        }
        for (row, cell) in grid.column(position).enumerate().filter(|(_, cell)| !field.blank.admits(cell)) {
            let (Fault { cause, .. }, span) = (Fault::misfit(&field.name, declared, 0, &cell), grid.span(row));
            flaws.entry(row).or_insert(Flaw { at: span.start, row: span, cause, hint: None });
        }
    }
    if !flaws.is_empty() {
        grid.select((0..grid.len()).filter(|row| !flaws.contains_key(row)));
        grid.flaws.extend(flaws.into_values());
    }
}
