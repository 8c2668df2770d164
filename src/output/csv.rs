//! One RFC 4180 table for each outcome.

use std::io::{Error, ErrorKind, Result, Write};

use super::column::Column;
use crate::{Answer, Failure, Outcome, Reason, Rows, Spot, Trace, Type, Value};

/// Writes the outcome under a header, and tells how many cells got a `'` so that no spreadsheet runs them.
///
/// A nested bag is an error of the kind [`ErrorKind::InvalidData`], and nothing is written.
pub fn write_csv(out: &mut impl Write, outcome: &Outcome) -> Result<usize> {
    let mut csv = Csv { out, defused: 0 };
    match &outcome.answer {
        Answer::Value(single) => csv.table(&shape(single), [single.clone()])?,
        Answer::Bag(bag) => csv.table(bag.ty(), bag.iter())?,
        Answer::Trace(trace) => csv.trace(trace)?,
        Answer::Missing(missing) => {
            csv.header(["why", "file", "line", "text", "side", "dropped"].map(String::from))?;
            for Reason { why, file, line, text, side, dropped } in &missing.reasons {
                let side = side.as_deref().map_or(Value::Null, Value::text);
                csv.row(
                    [
                        Value::text(why.name()),
                        Value::text(file),
                        Value::Int(*line as i64),
                        Value::text(text),
                        side,
                        count(Some(dropped)),
                    ]
                    .iter(),
                )?;
            }
        }
        Answer::Verification(failures) => {
            csv.header(["construct", "reason", "missing", "extra"].map(String::from))?;
            for Failure { construct, reason, missing, extra } in failures {
                csv.row(
                    [Value::text(construct), Value::text(reason), count(missing.as_ref()), count(extra.as_ref())]
                        .iter(),
                )?;
            }
        }
        Answer::Explanation(script) => csv.table(&Type::Text, [Value::text(script)])?,
    }
    Ok(csv.defused)
}

fn count(rows: Option<&Rows>) -> Value {
    Value::Int(rows.map_or(0, Rows::count) as i64)
}

struct Csv<W> {
    out: W,
    defused: usize,
}

impl<W: Write> Csv<W> {
    fn table(&mut self, ty: &Type, rows: impl IntoIterator<Item = Value>) -> Result<()> {
        let columns = flat_columns(ty)?;
        self.header(columns.iter().map(|column| column.heading.clone()))?;
        rows.into_iter().try_for_each(|row| self.row(columns.iter().map(|column| column.pick(&row))))
    }

    /// All pools make one table, in which each has columns of its own and leaves the others empty.
    fn trace(&mut self, trace: &Trace) -> Result<()> {
        let (mut headings, mut columns) = (["construct", "file", "line", "row"].map(String::from).to_vec(), Vec::new());
        for (owner, pool) in trace.pools.iter().enumerate() {
            for column in flat_columns(pool.values.ty())? {
                headings.push(format!("{}.{}", pool.construct, column.heading));
                columns.push((owner, column));
            }
        }
        self.header(headings)?;
        for (current, pool) in trace.pools.iter().enumerate() {
            for (index, row) in pool.values.iter().enumerate() {
                let place = pool.places.as_ref().map(|places| &places[index]);
                let line = place.filter(|place| !matches!(place.spot, Spot::Row(_) | Spot::Key { .. }));
                let place = [
                    Value::text(&pool.construct),
                    place.map_or(Value::Null, |place| Value::Text(place.file.clone())),
                    line.map_or(Value::Null, |place| Value::Int(place.number() as i64)),
                    pool.rows.as_ref().map_or(Value::Null, |rows| Value::Int(rows[index] as i64)),
                ];
                let cells = columns
                    .iter()
                    .map(|(owner, column)| column.pick(if *owner == current { &row } else { &Value::Null }));
                self.row(place.iter().chain(cells))?;
            }
        }
        Ok(())
    }

    fn header(&mut self, headings: impl IntoIterator<Item = String>) -> Result<()> {
        let headings: Vec<_> = headings.into_iter().map(|heading| Value::text(&heading)).collect();
        self.row(headings.iter())
    }

    fn row<'v>(&mut self, cells: impl Iterator<Item = &'v Value>) -> Result<()> {
        let mut is_blank = true;
        for (index, cell) in cells.enumerate() {
            if index > 0 {
                self.out.write_all(b",")?;
            }
            is_blank = index == 0 && matches!(cell, Value::Null);
            self.cell(cell)?;
        }
        // Readers skip a blank line, which would lose the row.
        self.out.write_all(if is_blank { b"\"\"\r\n" } else { b"\r\n" })
    }

    fn cell(&mut self, cell: &Value) -> Result<()> {
        match cell {
            Value::Null => Ok(()),
            Value::Text(text) => self.text(text),
            Value::Float(float) => write!(self.out, "{float}"),
            Value::Date(_) | Value::Timestamp(_) => self.out.write_all(cell.plain().as_bytes()),
            other => write!(self.out, "{other}"),
        }
    }

    fn text(&mut self, text: &str) -> Result<()> {
        let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
        self.defused += guard.len();
        let is_padded = text.trim().len() < text.len();
        if text.is_empty() || is_padded || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n')) {
            return write!(self.out, "\"{guard}{}\"", text.replace('"', "\"\""));
        }
        self.out.write_all(guard.as_bytes())?;
        self.out.write_all(text.as_bytes())
    }
}

fn flat_columns(row: &Type) -> Result<Vec<Column<'_>>> {
    let columns = Column::split(row, usize::MAX);
    if let Some(Column { heading, .. }) = columns.iter().find(|column| matches!(column.ty, Type::Bag { .. })) {
        let message =
            format!("CSV cannot hold the nested bag in column `{heading}`; flatten it, or use the JSON format");
        return Err(Error::new(ErrorKind::InvalidData, message));
    }
    Ok(columns)
}

/// As much of a value's type as decides its columns.
fn shape(value: &Value) -> Type {
    match value {
        Value::Tuple(parts) => Type::tuple(parts.iter().map(shape)),
        Value::Record(fields) => {
            Type::Record(fields.iter().map(|(name, field)| (name.clone(), shape(field))).collect())
        }
        Value::Bag(_) => Type::bag(Type::Null, false),
        scalar => Type::of_scalar(scalar),
    }
}
