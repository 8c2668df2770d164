//! Excel workbooks. Text is always a text cell, and so is a column that Excel's numbers or dates would change.

use std::io::Write;

use arrow::array::ArrayRef;
use itertools::Itertools;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::{Cell, Cells, Column, Data, Result, refusal};
use crate::control::Control;
use crate::io::excel::EXPORT_PROPERTY;
use crate::io::{ReadError, Request};
use crate::value::Type;
use crate::value::time::MICROS_PER_DAY;

const MOST_ROWS: usize = 1 << 20;
const MOST_COLUMNS: usize = 1 << 14;
const MOST_CHARACTERS: usize = 32_767;
/// Excel's number for 1970-01-01.
const EPOCH: f64 = 25_569.0;
/// 1900-03-01. Excel has no days before 1900, and counts a 29 February in that year.
const FIRST_DAY: i64 = -25_508;

#[derive(Clone)]
pub(super) struct Sheet {
    pub name: String,
    /// How many rows come before the table.
    pub skip: usize,
    /// How many columns come before it.
    pub left: u16,
    /// The number, from 1, that the sheet must have in its workbook.
    pub number: Option<usize>,
    pub has_header: bool,
}

impl Sheet {
    pub const OPTIONS: &[&str] = &["sheet", "header"];
    pub const NAMES: &str = r"a name of 1 to 31 characters, without any of [ ] : * ? / \";

    pub fn of(request: &Request) -> Result<Self, ReadError> {
        let name = request.text_option("sheet", Self::NAMES, |name| Self::is_name(name).then_some(name))?;
        let has_header = request.flag("header")?.unwrap_or(true);
        Ok(Self { name: name.unwrap_or("Sheet1").into(), skip: 0, left: 0, number: None, has_header })
    }

    pub fn is_name(name: &str) -> bool {
        rust_xlsxwriter::utility::check_sheet_name(name).is_ok()
    }
}

pub fn columns(row: &Type) -> Result<Vec<Column<'_>>> {
    let columns = Column::flat(row, "a worksheet")?;
    match columns.len() {
        ..=MOST_COLUMNS => Ok(columns),
        count => Err(refusal(format!("a worksheet holds {MOST_COLUMNS} columns, not {count}; use Parquet or CSV"))),
    }
}

/// Gives remarks on what it wrote.
pub(super) fn write(
    out: &mut (dyn Write + Send),
    sheets: &[(&Sheet, &Data)],
    control: &Control,
) -> Result<Vec<String>> {
    let (mut workbook, mut remarks) = (Workbook::new(), Vec::new());
    // The time of writing would make every run's bytes differ.
    let created = ExcelDateTime::from_ymd(2000, 1, 1).map_err(failure)?;
    workbook.set_properties(
        &DocProperties::new().set_creation_datetime(&created).set_custom_property(EXPORT_PROPERTY, true),
    );
    for (sheet, data) in sheets.iter().sorted_by_key(|(sheet, _)| (sheet.number.is_none(), sheet.number)) {
        while sheet.number > Some(workbook.worksheets().len() + 1) {
            workbook.add_worksheet();
        }
        let worksheet = workbook.add_worksheet_with_constant_memory().and_then(|new| new.set_name(&sheet.name));
        remarks.extend(fill(worksheet.map_err(failure)?, sheet, data, control)?);
    }
    workbook.save_to_writer(out).map(|()| remarks).map_err(failure)
}

fn fill(worksheet: &mut Worksheet, sheet: &Sheet, data: &Data, control: &Control) -> Result<Vec<String>> {
    let (columns, mut at) = (columns(&data.ty)?, sheet.skip + usize::from(sheet.has_header));
    if at + data.count() > MOST_ROWS {
        let (most, count) = (MOST_ROWS.saturating_sub(at), data.count());
        return Err(refusal(format!("a worksheet holds {most} rows, not {count}; use Parquet or CSV")));
    }
    let arrays: Vec<_> = data.arrays().try_collect()?;
    let styles = columns.iter().map(|column| Style::of(column, &arrays)).collect_vec();
    for ((column, style), index) in columns.iter().zip(&styles).zip(sheet.left..) {
        worksheet.set_column_width(index, style.width as f64).map_err(failure)?;
        if sheet.has_header {
            let (row, bold) = (sheet.skip as u32, Format::new().set_bold());
            worksheet.write_string_with_format(row, index, &column.heading, &bold).map_err(failure)?;
            worksheet.set_freeze_panes(row + 1, 0).map_err(failure)?;
        }
    }
    let mut blank_rows = 0;
    for rows in &arrays {
        super::check_cancelled(control)?;
        let cells = columns.iter().map(|column| Cells::new(column.array(rows))).collect_vec();
        for row in 0..rows.len() {
            for (index, (cells, style)) in cells.iter().zip(&styles).enumerate() {
                style.write(worksheet, at as u32, sheet.left + index as u16, cells.get(row)).map_err(|error| {
                    let XlsxError::MaxStringLengthExceeded = error else { return failure(error) };
                    let place = format!("column `{}` has more in row {}", columns[index].heading, at + 1);
                    refusal(format!("a cell holds {MOST_CHARACTERS} characters, and {place}; use Parquet or CSV"))
                })?;
            }
            blank_rows += usize::from(cells.iter().all(|cells| matches!(cells.get(row), Cell::Null | Cell::Text(""))));
            at += 1;
        }
    }
    let as_text = columns.iter().zip(&styles).filter_map(|(Column { heading, .. }, style)| {
        Some(format!("column `{heading}` is written as text, since Excel would change {}", style.misfit.as_ref()?))
    });
    let blank = format!("rows with no value are blank rows, which readers pass over: {blank_rows} of {}", data.count());
    Ok(as_text.chain((blank_rows > 0).then_some(blank)).collect())
}

/// How a column's cells are written.
struct Style {
    format: Format,
    width: usize,
    /// A value that Excel can hold only as text, as which the whole column is then written.
    misfit: Option<String>,
}

impl Style {
    fn of(column: &Column, arrays: &[ArrayRef]) -> Self {
        const MEASURED: usize = 1000;
        const WIDEST: usize = 60;
        let cells = || column.cells(arrays);
        let misfit = cells().find(|cell| !fits(*cell)).map(|cell| cell.spelling(false));
        let has_fraction = |cell| matches!(cell, Cell::Timestamp(micros) if micros % 1_000_000 != 0);
        let format = match column.ty {
            _ if misfit.is_some() => "@".into(),
            Type::Text => "@".into(),
            Type::Int | Type::Decimal(0) => "0".into(),
            Type::Decimal(scale) => format!("0.{}", "0".repeat((*scale).min(30).into())),
            Type::Date => "yyyy-mm-dd".into(),
            Type::Timestamp if cells().any(has_fraction) => "yyyy-mm-dd hh:mm:ss.000".into(),
            Type::Timestamp => "yyyy-mm-dd hh:mm:ss".into(),
            _ => String::from("General"),
        };
        // A number or date that is too wide shows as `###`, so all of those are measured.
        let measured = cells().take(if *column.ty == Type::Text { MEASURED } else { usize::MAX });
        let widths = measured.chain([Cell::Text(&column.heading)]).map(|cell| cell.spelling(false).chars().count());
        let width = (widths.max().unwrap_or(0) + 2).clamp(8, WIDEST);
        Self { format: Format::new().set_num_format(format), width, misfit }
    }

    fn write(&self, worksheet: &mut Worksheet, row: u32, column: u16, cell: Cell) -> Result<(), XlsxError> {
        let number = match cell {
            Cell::Null => return Ok(()),
            Cell::Bool(bool) => return worksheet.write_boolean(row, column, bool).map(drop),
            Cell::Int(int) if self.misfit.is_none() => int as f64,
            Cell::Decimal(decimal) if self.misfit.is_none() => decimal.to_f64(),
            Cell::Float(float) if self.misfit.is_none() => float,
            Cell::Date(days) if self.misfit.is_none() => EPOCH + f64::from(days),
            Cell::Timestamp(micros) if self.misfit.is_none() => EPOCH + micros as f64 / MICROS_PER_DAY as f64,
            _ => return worksheet.write_string_with_format(row, column, cell.spelling(false), &self.format).map(drop),
        };
        worksheet.write_number_with_format(row, column, number, &self.format).map(drop)
    }
}

/// Excel keeps 15 digits of a number, and a time to the millisecond.
fn fits(cell: Cell) -> bool {
    const DIGITS: u128 = 10u128.pow(15);
    match cell {
        Cell::Int(int) => u128::from(int.unsigned_abs()) < DIGITS,
        Cell::Decimal(decimal) => {
            let spare_zeros = (1..=decimal.scale.into()).take_while(|zeros| decimal.units % 10i128.pow(*zeros) == 0);
            decimal.units.unsigned_abs() / 10u128.pow(spare_zeros.count() as u32) < DIGITS
        }
        Cell::Float(float) => float == 0.0 || float.is_normal(),
        Cell::Date(days) => i64::from(days) >= FIRST_DAY,
        Cell::Timestamp(micros) => micros >= FIRST_DAY * MICROS_PER_DAY && micros % 1000 == 0,
        Cell::Null | Cell::Bool(_) | Cell::Text(_) => true,
    }
}

fn failure(error: XlsxError) -> std::io::Error {
    if let XlsxError::IoError(error) = error { error } else { std::io::Error::other(error.to_string()) }
}
