//! Workbooks. One sheet of each is read whole when the source is opened.

mod cell;
mod flaw;
mod layout;
mod ods;
mod options;
mod package;
mod sheet;
mod stray;
#[cfg(test)]
mod tests;
mod typing;
mod workbook;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::cells::{Fault, Marks, header, or_as_text};
use super::memory::MemoryTable;
use super::{Input, ReadError, Reject, Request};
use crate::control::Control;
use crate::value::{Name, Type};
use cell::Kind;
use flaw::Flaw;
use layout::{Layout, Row, cell_in};
pub use options::Options;
use sheet::Sheet;
use typing::Expected;
use workbook::Workbook;

/// The document property that marks a workbook as written by `export`.
pub const EXPORT_PROPERTY: &str = "iql.typed";
/// For `.xls` and `.ods`, whose parsers hold every sheet with its blank cells.
const MOST_DENSE_CELLS: usize = 20_000_000;

/// One workbook's table.
struct Part<'a> {
    layout: Layout<'a>,
    /// Where each of the source's columns is in the sheet.
    columns: Vec<u32>,
}

pub fn open(inputs: &[Input], request: &Request, control: &Control) -> Result<MemoryTable, ReadError> {
    let options = Options::of(request)?;
    let read = |input| {
        let read = catch_unwind(AssertUnwindSafe(|| Workbook::open(input, control)?.read(&options)));
        request.stop_if_cancelled(control)?;
        read.unwrap_or_else(|_| Err(damaged(input, "its data cannot be decoded")))
    };
    let sheets: Vec<Sheet> = inputs.par_iter().map(read).collect::<Vec<_>>().into_iter().try_collect()?;
    let layouts: Vec<_> = sheets.iter().map(|sheet| Layout::find(sheet, &options)).try_collect()?;
    let names = layouts[0].columns.iter().map(|(name, _)| name.clone()).collect_vec();
    let mut parts: Vec<_> = layouts.into_iter().map(|layout| Part::new(layout, &names, &sheets[0])).try_collect()?;

    let declared = names.iter().zip(request.declared_types(&names)?).enumerate().map(|(column, (name, declared))| {
        let is_text =
            |part: &Part| part.layout.sheet.is_exported && part.cells(column).all(|(kind, _)| kind == Kind::Text);
        let has_text = || parts.iter().flat_map(|part| part.cells(column)).any(|(_, text)| !text.is_empty());
        let exported = (parts.iter().all(is_text) && has_text()).then_some(&Type::Text);
        Expected::new(name, declared.or(exported), &options.spelling)
    });
    let (expected, mut rejects) = (declared.collect_vec(), Vec::new());
    for part in &mut parts {
        request.stop_if_cancelled(control)?;
        part.sift(&expected, &options, &mut rejects)?;
    }

    let cells = |column: usize| parts.iter().flat_map(move |part| part.cells(column));
    let texts: Vec<_> = expected.par_iter().enumerate().map(|(column, it)| it.examine(cells(column))).collect();
    let marks = Marks::of(&texts, &options.spelling);
    let rows = || parts.iter().flat_map(|part| part.layout.rows.iter().map(move |row| (part, row[0].row)));
    let converted = expected.par_iter().enumerate().map(|(column, expected)| {
        request.stop_if_cancelled(control)?;
        expected.convert(&cells(column).collect_vec(), &texts[column], marks).map_err(|fault| {
            match fault.row.and_then(|row| rows().nth(row as usize)) {
                Some((part, row)) => fault.at(part.layout.sheet.cell_place(row, part.columns[column])),
                None => fault.at(request.shown()),
            }
        })
    });
    let (types, arrays): (Vec<_>, _) = converted.collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
    let places = rows().map(|(part, row)| part.layout.sheet.place(row)).collect();
    Ok(MemoryTable::new(names.iter().cloned().zip(types).collect(), arrays, places, rejects))
}

impl<'a> Part<'a> {
    fn new(layout: Layout<'a>, names: &[Name], first: &Sheet) -> Result<Self, ReadError> {
        let own = layout.columns.iter().map(|(name, _)| &**name).collect_vec();
        header::agree(layout.sheet, &own, first, &names.iter().map(|name| &**name).collect_vec())?;
        let places: HashMap<_, _> = layout.columns.iter().cloned().collect();
        Ok(Self { columns: names.iter().map(|name| places[name]).collect(), layout })
    }

    /// A blank cell is empty text.
    fn cells(&self, column: usize) -> impl Iterator<Item = (Kind, &'a str)> {
        let cells = self.layout.rows.iter().map(move |row| cell_in(row, self.columns[column]));
        cells.map(|cell| cell.map_or((Kind::Text, ""), |cell| (cell.kind, self.layout.sheet.text(cell))))
    }

    /// Fails at the first row that has a flaw, or else sets all such rows aside.
    fn sift(&mut self, expected: &[Expected], options: &Options, rejects: &mut Vec<Reject>) -> Result<(), ReadError> {
        let is_declared = |name: &str| expected.iter().any(|it| it.name == name && it.declared.is_some());
        let is_text = |name: &str| expected.iter().any(|it| it.name == name && it.declared == Some(&Type::Text));
        let (sheet, mut strays) = (self.layout.sheet, Vec::new());
        if !sheet.is_exported {
            strays.extend(stray::units(&self.layout, is_declared));
            // Whoever names the last row has seen what is in the table.
            strays.extend(
                options.last_row.map_or_else(|| stray::totals_and_notes(&self.layout, is_text), |_| Vec::new()),
            );
        }
        let mut strays: HashMap<_, _> = strays.into_iter().map(|flaw| (flaw.row, flaw)).collect();
        for row in std::mem::take(&mut self.layout.rows) {
            match strays.remove(&row[0].row).or_else(|| self.flaw(row, expected)) {
                None => self.layout.rows.push(row),
                Some(flaw) if options.rejects => {
                    let cells = self.layout.columns.iter().map(|(_, column)| cell_in(row, *column));
                    rejects.push(flaw.reject(cells.map(|cell| cell.map_or("", |cell| sheet.text(cell))).join("\t")));
                }
                Some(flaw) => return Err(flaw.error().or_reject()),
            }
        }
        Ok(())
    }

    fn flaw(&self, row: Row, expected: &[Expected]) -> Option<Flaw<'a>> {
        let sheet = self.layout.sheet;
        self.columns.iter().zip(expected).find_map(|(&column, expected)| {
            let (cell, name) = (cell_in(row, column)?, expected.name);
            match (cell.kind, expected.declared) {
                (Kind::Error | Kind::NoDate, Some(Type::Text)) => None,
                (Kind::Error | Kind::NoDate, _) => flaw::of_cell(sheet, cell, &format!("column `{name}`"))
                    .map(|flaw| Flaw { hint: format!("{}, {}", flaw.hint, or_as_text(name)), ..flaw }),
                (Kind::Uncomputed, _) => flaw::of_cell(sheet, cell, &format!("column `{name}`")),
                (kind, Some(declared)) if !expected.admits(kind, sheet.text(cell)) => {
                    let Fault { cause, hint, .. } = Fault::misfit(name, declared, 0, sheet.text(cell));
                    Some(Flaw { sheet, row: cell.row, column: Some(column), cause, hint })
                }
                _ => None,
            }
        })
    }
}

fn damaged(input: &Input, cause: impl Display) -> ReadError {
    input.error(format!("the file is damaged, or is not a workbook: {cause}"))
}

fn encrypted(input: &Input) -> ReadError {
    input.error("the workbook is encrypted").hint("save a copy of it without a password")
}

fn over_limit(input: &Input, limit: String) -> ReadError {
    input.error(format!("the workbook is over the limit of {limit}")).hint("save the table as CSV")
}
