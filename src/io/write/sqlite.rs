//! A SQLite file that stands in for a source's, with a table for each bag.

use std::io::Write;

use itertools::Itertools;
use rusqlite::types::Value as Stored;
use rusqlite::{Connection, params_from_iter};

use super::{Cell, Cells, Column, Data, Result};
use crate::io::database::quoted;
use crate::value::{Decimal, Type};

pub(super) fn write(out: &mut dyn Write, tables: &[(&String, &Data)]) -> Result<()> {
    let mut scratch = tempfile::NamedTempFile::new()?;
    let built = Connection::open(scratch.path()).and_then(|database| {
        database.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
        tables.iter().try_for_each(|(name, data)| fill(&database, name, data))?;
        database.execute_batch("COMMIT")
    });
    built.map_err(std::io::Error::other)?;
    std::io::copy(&mut scratch, out).map(drop)
}

fn fill(database: &Connection, name: &str, data: &Data) -> rusqlite::Result<()> {
    let (table, columns) = (quoted(name), Column::split(&data.ty, 1));
    let declared = columns.iter().map(|column| format!("{} {}", quoted(&column.heading), declared(column, data)));
    database.execute(&format!("CREATE TABLE {table} ({})", declared.format(", ")), [])?;
    let mut insert =
        database.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns.len()].join(", ")))?;
    for rows in &data.arrays {
        let columns = columns.iter().map(|column| Cells::new(column.array(rows))).collect_vec();
        for row in 0..rows.len() {
            insert.execute(params_from_iter(columns.iter().map(|cells| stored(cells.get(row)))))?;
        }
    }
    Ok(())
}

fn declared(column: &Column, data: &Data) -> String {
    match column.ty {
        Type::Bool => "BOOLEAN".into(),
        Type::Int => "INTEGER".into(),
        // A numeric column would round the text of a long decimal.
        Type::Decimal(scale) if !column.cells(data).any(|cell| matches!(stored(cell), Stored::Text(_))) => {
            format!("DECIMAL({}, {scale})", Decimal::DIGITS)
        }
        Type::Float => "REAL".into(),
        Type::Date => "DATE".into(),
        Type::Timestamp => "TIMESTAMP".into(),
        Type::Null => String::new(),
        _ => "TEXT".into(),
    }
}

fn stored(cell: Cell) -> Stored {
    let is_real = |decimal: Decimal| {
        let shortest = Decimal::parse(&decimal.to_f64().to_string());
        shortest.and_then(|shortest| shortest.units_at(decimal.scale)) == Some(decimal.units)
    };
    match cell {
        Cell::Null => Stored::Null,
        Cell::Bool(bool) => Stored::Integer(bool.into()),
        Cell::Int(int) => Stored::Integer(int),
        Cell::Decimal(decimal) if let Some(Ok(whole)) = decimal.units_at(0).map(i64::try_from) => {
            Stored::Integer(whole)
        }
        Cell::Decimal(decimal) if is_real(decimal) => Stored::Real(decimal.to_f64()),
        Cell::Float(float) => Stored::Real(float),
        _ => Stored::Text(cell.spelling(false)),
    }
}
