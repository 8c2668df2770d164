//! Opens a workbook of any kind, whatever its extension says, and reads the sheet that is meant.

use std::io::Cursor;

use bytes::Bytes;
use calamine::{
    Data, DataRef, Dimensions, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, XlsError, XlsOptions, Xlsb, Xlsx,
    XlsxError, XlsxFormulaMetadata,
};
use itertools::Itertools;

use super::options::Options;
use super::package::{Flavour, MOST_BYTES, Package};
use super::sheet::Sheet;
use super::{MOST_DENSE_CELLS, damaged, encrypted, over_limit};
use crate::control::Control;
use crate::io::{Input, ReadError};
use crate::value::Value;

type Parser = Sheets<Cursor<Bytes>>;

pub struct Workbook<'a> {
    input: &'a Input,
    parser: Parser,
    package: Package,
    control: &'a Control,
}

impl<'a> Workbook<'a> {
    pub fn open(input: &'a Input, control: &'a Control) -> Result<Self, ReadError> {
        if input.size()? > MOST_BYTES {
            return Err(over_limit(input, format!("{} MiB", MOST_BYTES >> 20)));
        }
        let bytes = input.bytes(0..input.size()?)?;
        let (file, mut package) = (Cursor::new(bytes.clone()), Package::default());
        let parser = if bytes.starts_with(b"PK") {
            package = Package::survey(input, &bytes, control)?;
            match package.flavour {
                Flavour::Xlsx => Sheets::Xlsx(Xlsx::new(file).map_err(|error| damaged(input, error))?),
                Flavour::Xlsb => Sheets::Xlsb(Xlsb::new(file).map_err(|error| damaged(input, error))?),
                Flavour::Ods => Sheets::Ods(Ods::new(file).map_err(|error| damaged(input, error))?),
            }
        } else if bytes.starts_with(b"\xD0\xCF\x11\xE0") {
            // The container of an old workbook also holds a new one that is encrypted.
            let mut options = XlsOptions::default();
            options.max_cells = MOST_DENSE_CELLS;
            Sheets::Xls(Xls::new_with_options(file.clone(), options).map_err(|error| {
                match (error, Xlsx::new(file)) {
                    (XlsError::Password, _) | (_, Err(XlsxError::Password)) => encrypted(input),
                    (error, _) => damaged(input, error),
                }
            })?)
        } else {
            let error = input.error(if bytes.is_empty() { "the file is empty" } else { "this is not a workbook" });
            return Err(error.hint("if it is text under a workbook's name, add `with {format: \"csv\"}`"));
        };
        Ok(Self { input, parser, package, control })
    }

    pub fn read(mut self, options: &Options) -> Result<Sheet, ReadError> {
        let index = self.choose(options.sheet.as_ref())?;
        let mut sheet = self.cells(index, usize::MAX)?;
        if self.package.awaits_computing {
            sheet.doubt_zeros(self.control);
        }
        sheet.finish(&self.merges(index).map_err(|error| damaged(self.input, error))?)?;
        sheet.cells.retain(|cell| options.includes(cell.row, cell.column));
        Ok(sheet)
    }

    fn choose(&mut self, asked: Option<&Value>) -> Result<usize, ReadError> {
        let tabs = self.parser.sheets_metadata().to_vec();
        let names = tabs.iter().map(|tab| tab.name.as_str()).collect_vec();
        let listed = |indices: &[usize]| indices.iter().map(|index| Value::text(names[*index])).join(", ");
        let all = (0..tabs.len()).collect_vec();
        if let Some(asked) = asked {
            let loose = |name: &str| name.trim().to_lowercase();
            let found = match asked {
                Value::Int(number) => all.get(*number as usize - 1).copied(),
                _ => (names.iter().position(|name| *name == asked.plain()))
                    .or_else(|| names.iter().position(|name| loose(name) == loose(&asked.plain()))),
            };
            let error = self.input.error(format!("there is no sheet {asked}"));
            return match found {
                Some(index) if tabs[index].typ == SheetType::WorkSheet => Ok(index),
                Some(_) => Err(self.input.error(format!("sheet {asked} is a chart or a form, and has no cells"))),
                None => Err(error.hint(format!("the sheets are {}", listed(&all)))),
            };
        }
        let mut filled = Vec::new();
        for (index, tab) in tabs.iter().enumerate() {
            let is_shown = tab.typ == SheetType::WorkSheet && tab.visible == SheetVisible::Visible;
            if is_shown && !self.cells(index, 1)?.cells.is_empty() {
                filled.push(index);
            }
        }
        let hint = |indices: &[usize]| format!("name one, as in `with {{sheet: {}}}`", listed(&indices[..1]));
        match filled[..] {
            [only] => Ok(only),
            [] if tabs.len() < 2 => Err(self.input.error("the workbook is empty")),
            [] => {
                Err(self.input.error("every visible sheet is empty").hint(format!("the sheets are {}", listed(&all))))
            }
            _ => Err(self.input.error(format!("several sheets have data: {}", listed(&filled))).hint(hint(&filled))),
        }
    }

    /// Stops once it has the `most` that are wanted.
    fn cells(&mut self, index: usize, most: usize) -> Result<Sheet, ReadError> {
        let (input, control, name) = (self.input, self.control, &self.parser.sheet_names()[index]);
        let mut sheet = Sheet::new(input, name, self.package.is_exported);
        let mut last_row = 0;
        let mut push = |position: (u32, u32), value: &DataRef, formula: Option<&str>| {
            if std::mem::replace(&mut last_row, position.0) != position.0 {
                control.count_rows(1);
            }
            if control.is_cancelled() {
                return Err(input.error("reading was cancelled"));
            }
            sheet.push(position, value, formula).map(|()| sheet.cells.len() < most)
        };
        match &mut self.parser {
            Sheets::Xlsx(parser) => {
                let mut cells = parser.worksheet_cells_reader(name).map_err(|error| damaged(input, error))?;
                while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(|error| damaged(input, error))? {
                    let formula = cell.formula.as_ref().map(|formula| match formula {
                        XlsxFormulaMetadata::Normal { formula } | XlsxFormulaMetadata::Shared { formula, .. } => {
                            formula
                        }
                        _ => "",
                    });
                    if !push(cell.pos, &cell.value, formula)? {
                        break;
                    }
                }
            }
            Sheets::Xlsb(parser) => {
                let mut cells = parser.worksheet_cells_reader(name).map_err(|error| damaged(input, error))?;
                while let Some(cell) = cells.next_cell().map_err(|error| damaged(input, error))?
                    && push(cell.get_position(), cell.get_value(), None)?
                {}
            }
            parser => {
                let values = parser.worksheet_range(name).map_err(|error| damaged(input, error))?;
                let formulas = parser.worksheet_formula(name).map_err(|error| damaged(input, error))?;
                for position in used(&values).merge(used(&formulas)).dedup() {
                    let formula = formulas.get_value(position).filter(|formula| !formula.is_empty());
                    let value = values.get_value(position).map_or(DataRef::Empty, borrowed);
                    if !push(position, &value, formula.map(|formula| formula.trim_start_matches("of:=")))? {
                        break;
                    }
                }
            }
        }
        Ok(sheet)
    }

    fn merges(&mut self, index: usize) -> Result<Vec<Dimensions>, calamine::Error> {
        Ok(match &mut self.parser {
            Sheets::Xlsx(parser) if self.package.has_merges => parser.merge_cells_by_sheet_id(index)?,
            Sheets::Xlsb(parser) => parser.merge_cells_by_sheet_id(index)?,
            Sheets::Xls(parser) => parser.merge_cells_by_sheet_id(index)?,
            _ => self.package.merges.get(index).cloned().unwrap_or_default(),
        })
    }
}

/// The positions in the sheet of the cells that hold anything, in order.
fn used<T: calamine::CellType>(range: &calamine::Range<T>) -> impl Iterator<Item = (u32, u32)> {
    let (top, left) = range.start().unwrap_or_default();
    range.used_cells().map(move |(row, column, _)| (top + row as u32, left + column as u32))
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Empty => DataRef::Empty,
        Data::Int(int) => DataRef::Int(*int),
        Data::Float(float) => DataRef::Float(*float),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(bool) => DataRef::Bool(*bool),
        Data::DateTime(time) => DataRef::DateTime(*time),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
    }
}
