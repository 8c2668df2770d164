//! One RFC 4180 table for each outcome.

use std::io::{Result, Write};

use crate::io::write::csv::{Csv, Lines};
use crate::io::write::{Cell, Column, Data};
use crate::{Answer, Failure, Messages, Outcome, Reason, Rows, Spot, Trace, Type, Value};

/// Writes the outcome under a header, and tells how many cells got a `'` so that no spreadsheet runs them.
///
/// A nested bag is an error of the kind [`std::io::ErrorKind::InvalidData`], and nothing is written.
pub fn write_csv(out: &mut impl Write, outcome: &Outcome) -> Result<usize> {
    let csv = Csv::default();
    let mut lines = Lines::new(&csv);
    match &outcome.answer {
        Answer::Bag(bag) | Answer::Messages(Messages { rows: bag, .. }) => {
            return csv.write(out, &Data::new(bag.ty().clone(), bag.arrays()), None);
        }
        Answer::Value(value) => single(&mut lines, value)?,
        Answer::Trace(trace) => pools(&mut lines, trace)?,
        Answer::Missing(missing) => {
            lines.row(["why", "file", "line", "text", "side", "dropped"].map(Cell::Text));
            for Reason { why, file, line, text, side, dropped } in &missing.reasons {
                let (line, side) = (Cell::Int(*line as i64), side.as_deref().map_or(Cell::Null, Cell::Text));
                lines.row([
                    Cell::Text(why.name()),
                    Cell::Text(file),
                    line,
                    Cell::Text(text),
                    side,
                    count(Some(dropped)),
                ]);
            }
        }
        Answer::Verification(failures) => {
            lines.row(["construct", "reason", "missing", "extra"].map(Cell::Text));
            for Failure { construct, reason, missing, extra } in failures {
                lines.row([Cell::Text(construct), Cell::Text(reason), count(missing.as_ref()), count(extra.as_ref())]);
            }
        }
        Answer::Explanation(script) => single(&mut lines, &Value::text(script))?,
    }
    out.write_all(&lines.bytes).map(|()| lines.formulas)
}

fn count(rows: Option<&Rows>) -> Cell<'static> {
    Cell::Int(rows.map_or(0, Rows::count) as i64)
}

fn single(lines: &mut Lines, value: &Value) -> Result<()> {
    let shape = shape(value);
    let columns = Column::flat(&shape, "CSV")?;
    lines.row(columns.iter().map(|column| Cell::Text(&column.heading)));
    lines.row(columns.iter().map(|column| column.pick(value).into()));
    Ok(())
}

/// All pools make one table, in which each has columns of its own and leaves the others empty.
fn pools(lines: &mut Lines, trace: &Trace) -> Result<()> {
    let (mut headings, mut columns) = (["construct", "file", "line", "row"].map(String::from).to_vec(), Vec::new());
    for (owner, pool) in trace.pools.iter().enumerate() {
        for column in Column::flat(pool.values.ty(), "CSV")? {
            headings.push(format!("{}.{}", pool.construct, column.heading));
            columns.push((owner, column));
        }
    }
    lines.row(headings.iter().map(|heading| Cell::Text(heading)));
    for (current, pool) in trace.pools.iter().enumerate() {
        for (index, row) in pool.values.iter().enumerate() {
            let place = pool.places.as_ref().map(|places| &places[index]);
            let line = place.filter(|place| !matches!(place.spot, Spot::Row(_) | Spot::Key { .. }));
            let place = [
                Cell::Text(&pool.construct),
                place.map_or(Cell::Null, |place| Cell::Text(&place.file)),
                line.map_or(Cell::Null, |place| Cell::Int(place.number() as i64)),
                pool.rows.as_ref().map_or(Cell::Null, |rows| Cell::Int(rows[index] as i64)),
            ];
            let cell = |(owner, column): &(usize, Column)| {
                if *owner == current { column.pick(&row).into() } else { Cell::Null }
            };
            lines.row(place.into_iter().chain(columns.iter().map(cell)));
        }
    }
    Ok(())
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
