//! The rows within a table that are not data: units under the header, totals, and notes at the end.

use itertools::Itertools;

use super::cell::{Kind, letters};
use super::flaw::Flaw;
use super::layout::{Layout, Row, is_set_apart, is_typed, lines, sample};
use crate::io::cells::{header, is_missing, is_number_or_date, or_as_text, title};
use crate::io::excerpt;

/// A first row of words that starts with a blank cell, one of them above numbers or dates.
pub fn units<'a>(layout: &Layout<'a>, is_declared: impl Fn(&str) -> bool) -> Option<Flaw<'a>> {
    let (sheet, (first, below)) = (layout.sheet, sample(&layout.rows).split_first()?);
    let is_words = first.iter().all(|cell| cell.kind == Kind::Text && !is_number_or_date(sheet.text(cell)));
    if !is_words || below.len() < 2 || first[0].column == layout.columns[0].1 {
        return None;
    }
    first.iter().filter(|cell| !is_missing(sheet.text(cell)) && is_typed(sheet, cell.column, below)).find_map(|unit| {
        let (name, _) = layout.columns.iter().find(|(name, column)| *column == unit.column && !is_declared(name))?;
        let cause = format!("{} in column `{name}` looks like a unit, not a value", excerpt(sheet.text(unit)));
        Some(Flaw { sheet, row: unit.row, column: None, cause, hint: format!("remove the row, {}", or_as_text(name)) })
    })
}

pub fn totals_and_notes<'a>(layout: &Layout<'a>, is_text: impl Fn(&str) -> bool) -> Vec<Flaw<'a>> {
    let Layout { sheet, columns, rows, top } = layout;
    let lone = rows.iter().rev().take_while(|row| matches!(row, [only] if only.kind == Kind::Text)).count();
    let notes = (rows.len() - lone..rows.len()).find(|&index| columns.len() > 1 && is_set_apart(rows, index));
    let is_text = |column: usize| columns.iter().any(|(name, own)| *own as usize == column && is_text(name));
    let worded = title::notes(&lines(sheet, &rows[rows.len().saturating_sub(header::SAMPLE_ROWS)..]), is_text);
    let (table, notes) = rows.split_at(notes.unwrap_or(rows.len()).min(rows.len() - worded));
    let is_totals = |index: &usize| {
        let (first, is_last) = (&table[*index][0], *index > 0 && index + 1 == table.len());
        is_last && header::is_totals(sheet.text(first)) || sheet.sums.contains(&first.row)
    };
    let end = (0..table.len()).rfind(|index| !is_totals(index)).map_or(*top, |index| table[index][0].row);
    let totals = (0..table.len()).filter(is_totals).map(|index| table[index]).collect_vec();

    let (left, right) = (letters(columns[0].1), letters(columns[columns.len() - 1].1));
    let hint = match totals.first() {
        Some(subtotals) if subtotals[0].row < end => "remove the row".into(),
        _ => format!("say where the table ends, as in `with {{range: \"{left}{top}:{right}{end}\"}}`"),
    };
    let flaw = |row: &Row, fault: &str| {
        let cause = format!("{} {fault}", excerpt(sheet.text(&row[0])));
        Flaw { sheet, row: row[0].row, column: None, cause, hint: hint.clone() }
    };
    let totals = totals.iter().map(|row| flaw(row, header::TOTALS));
    totals.chain(notes.iter().map(|row| flaw(row, header::NOTE))).collect()
}
