//! Rows as SQLite stores them, and a file that stands in for a source's, with a table for each bag.

use std::io::{Error, Write};

use arrow::array::ArrayRef;
use itertools::Itertools;
use rusqlite::Connection;
use rusqlite::types::Value as Stored;

use super::{Cell, Cells, Column, Data, Result};
use crate::io::database::quoted;
use crate::value::{Decimal, Type};

pub(super) fn write(out: &mut dyn Write, tables: &[(&String, &Data)]) -> Result<()> {
    let mut scratch = tempfile::NamedTempFile::new()?;
    let database = Connection::open(scratch.path()).map_err(Error::other)?;
    let execute = |sql: &str| database.execute_batch(sql).map_err(Error::other);
    execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
    for (name, data) in tables {
        let (table, columns) = (quoted(name), Column::split(&data.ty, 1));
        let define = |column: &Column| Ok(format!("{} {}", quoted(&column.heading), declared(column, data)?));
        let defined = columns.iter().map(define).collect::<Result<Vec<_>>>()?;
        execute(&format!("CREATE TABLE {table} ({})", defined.join(", ")))?;
        insert(&database, &format!("INSERT INTO {table}"), &columns, data, |_, cell| Ok(stored(cell)))?;
    }
    execute("COMMIT")?;
    std::io::copy(&mut scratch, out).map(drop)
}

/// Runs a statement, which lacks only its `VALUES`, for each row. `store` takes a column's place and a cell of it.
pub fn insert(
    database: &Connection,
    into: &str,
    columns: &[Column],
    data: &Data,
    store: impl Fn(usize, Cell) -> Result<Stored>,
) -> Result<()> {
    let sql = format!("{into} VALUES ({})", vec!["?"; columns.len()].join(", "));
    let mut insert = database.prepare(&sql).map_err(Error::other)?;
    for rows in data.arrays() {
        let rows = rows?;
        let columns = columns.iter().map(|column| Cells::new(column.array(&rows))).collect_vec();
        for row in 0..rows.len() {
            for (index, cells) in columns.iter().enumerate() {
                insert.raw_bind_parameter(index + 1, store(index, cells.get(row))?).map_err(Error::other)?;
            }
            insert.raw_execute().map_err(Error::other)?;
        }
    }
    Ok(())
}

pub fn declared(column: &Column, data: &Data) -> Result<String> {
    let has_text = |rows: &ArrayRef| {
        Ok(column.cells(std::slice::from_ref(rows)).any(|cell| matches!(stored(cell), Stored::Text(_))))
    };
    Ok(match column.ty {
        Type::Bool => "BOOLEAN".into(),
        Type::Int => "INTEGER".into(),
        // A numeric column would round the text of a long decimal.
        Type::Decimal(scale) if !data.survey(has_text)?.contains(&true) => {
            format!("DECIMAL({}, {scale})", Decimal::DIGITS)
        }
        Type::Float => "REAL".into(),
        Type::Date => "DATE".into(),
        Type::Timestamp => "TIMESTAMP".into(),
        Type::Null => String::new(),
        _ => "TEXT".into(),
    })
}

pub fn stored(cell: Cell) -> Stored {
    match cell {
        Cell::Text(text) => Stored::Text(text.into()),
        Cell::Null => Stored::Null,
        Cell::Bool(bool) => Stored::Integer(bool.into()),
        Cell::Int(int) => Stored::Integer(int),
        Cell::Decimal(decimal) if let Some(Ok(whole)) = decimal.units_at(0).map(i64::try_from) => {
            Stored::Integer(whole)
        }
        Cell::Decimal(decimal) if decimal.is_float() => Stored::Real(decimal.to_f64()),
        Cell::Float(float) => Stored::Real(float),
        _ => Stored::Text(cell.spelling(false)),
    }
}
