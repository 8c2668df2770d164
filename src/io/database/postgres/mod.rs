//! A table, view or query of PostgreSQL, read in the binary format through portals.

mod address;
mod binary;
pub mod catalog;
pub mod connection;
pub mod copy;
mod filter;
pub mod tls;
pub mod types;
mod writer;

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray};
use futures::TryStreamExt;
use itertools::Itertools;
use tokio_postgres::types::{FromSql, Type as Sql};
use tokio_postgres::{Row, Transaction};

use super::driver::{Chunk, ChunkBuilder, Driver};
use super::link::{Replies, Reply};
use super::sql::Dialect;
use crate::io::{BATCH_ROWS, Filter, ReadError};
use crate::value::Type;
pub use address::{Address, malformed};
pub use catalog::describe;
pub use connection::Connection;
use types::Column;
pub use writer::{Writer, holds};

/// The first fetch is small, and tells how many rows fill the later ones.
const FIRST_FETCH: usize = 256;
const FETCH_BYTES: usize = 16 << 20;

struct Postgres {
    connection: Arc<Connection>,
    /// A quoted table, or a query in brackets.
    from: String,
    /// The oids of the tables that hold its rows, ascending; none if the rows have no address.
    family: Arc<[u32]>,
    columns: Vec<Column>,
}

/// A cell of any type, as it arrives.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Sql, bytes: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Sql) -> bool {
        true
    }
}

/// The table's place in its family, then the 48 bits of the `ctid`, which are the row's columns from `first` on.
fn position(row: &Row, first: usize, family: &[u32]) -> Result<i64, tokio_postgres::Error> {
    let table = if family.len() > 1 { row.try_get(first + 1)? } else { 0 };
    let Raw(address) = row.try_get(first)?;
    Ok(address
        .iter()
        .fold(family.partition_point(|oid| *oid < table) as i64, |bits, byte| bits << 8 | i64::from(*byte)))
}

/// The `ctid` of a position, as text.
fn ctid(position: i64) -> String {
    format!("({},{})", (position >> 16) as u32, position as u16)
}

impl Postgres {
    fn ask_row(&self, sql: String) -> Result<Row, ReadError> {
        self.connection.ask(async move |transaction: &Transaction| transaction.query_typed_one(&sql, &[]).await)
    }
}

impl Driver for Postgres {
    fn stored(&self, column: usize) -> Type {
        self.columns[column].ty()
    }

    fn is_certain(&self, column: usize) -> bool {
        self.columns[column].is_certain()
    }

    fn survey(&self, columns: &[usize], held: Option<&[Chunk]>) -> Result<(), ReadError> {
        let Some(held) = held else {
            let list = columns.iter().map(|column| self.columns[*column].widest_scale()).join(", ");
            let row = self.ask_row(format!("SELECT {list} FROM {}", self.from))?;
            let scale = |index| row.try_get::<_, i32>(index).unwrap_or(0) as u8;
            columns.iter().enumerate().for_each(|(index, column)| self.columns[*column].set_scale(scale(index)));
            return Ok(());
        };
        for &index in columns {
            let column = &self.columns[index];
            column.set_scale(held.iter().map(|chunk| column.scale_in(&chunk.columns[index])).max().unwrap_or(0));
        }
        Ok(())
    }

    fn fetch(&self, columns: &[usize], with_identity: bool, filter: &Filter) -> Replies<Chunk> {
        let identity = ["ctid", "tableoid"].into_iter().take(if with_identity { self.family.len() } else { 0 });
        let list = columns.iter().map(|column| &*self.columns[*column].expression).chain(identity).join(", ");
        let ((condition, parameters), width) = (self.where_clause(filter), columns.len());
        let (sql, family) = (format!("SELECT {list} FROM {}{condition}", self.from), self.family.clone());

        self.connection.stream(async move |transaction: &Transaction, reply: &Reply<Chunk>| {
            let portal = transaction.bind_raw(&sql, &parameters).await?;
            let (mut chunk, mut wanted) = (ChunkBuilder::new(width), FIRST_FETCH);
            loop {
                let (mut full, mut count, mut bytes) = (Vec::new(), 0, 1);
                let mut rows = pin!(transaction.query_portal_raw(&portal, wanted as i32).await?);
                while let Some(row) = rows.try_next().await? {
                    for (index, cells) in chunk.columns.iter_mut().enumerate() {
                        cells.append_option(row.try_get::<_, Option<Raw>>(index)?.map(|raw| raw.0));
                    }
                    full.extend(chunk.end_row(with_identity.then(|| position(&row, width, &family)).transpose()?));
                    (count, bytes) = (count + 1, bytes + row.raw_size_bytes());
                }
                let is_last = count < wanted;
                for full in full.into_iter().chain(is_last.then(|| chunk.finish()).flatten()) {
                    if !reply.send(full).await {
                        return Ok(());
                    }
                }
                if is_last {
                    return Ok(());
                }
                wanted = (FETCH_BYTES * count / bytes).clamp(1, 8 * BATCH_ROWS);
            }
        })
    }

    fn decode(&self, column: usize, cells: &LargeBinaryArray) -> Result<ArrayRef, String> {
        binary::decode(cells, &self.stored(column))
    }

    fn count(&self) -> Result<u64, ReadError> {
        Ok(self.ask_row(format!("SELECT count(*) FROM {}", self.from))?.get::<_, i64>(0) as u64)
    }

    /// The planner's own.
    fn estimate(&self) -> Result<u64, ReadError> {
        let row = self.ask_row(format!("EXPLAIN (FORMAT JSON) SELECT FROM {}", self.from))?;
        let plan: serde_json::Value = serde_json::from_slice(row.get::<_, Raw>(0).0).unwrap_or_default();
        Ok(plan[0]["Plan"]["Plan Rows"].as_f64().unwrap_or_default() as u64)
    }
}
