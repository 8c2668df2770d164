//! What each kind of database provides for one table or query.

use arrow::array::{ArrayRef, Int64Array, LargeBinaryArray, LargeBinaryBuilder};

use super::link::Replies;
use crate::io::{BATCH_ROWS, Filter, ReadError, Request};
use crate::value::{Name, Type};

/// A chunk ends early once it has this many bytes.
const CHUNK_BYTES: usize = 4 << 20;

/// What a source asks of its database.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// Without a name, the only one.
    Table(Option<&'a str>),
    Query(&'a str),
}

impl<'a> Subject<'a> {
    pub fn of(request: &'a Request) -> Result<Self, ReadError> {
        request.allow_options(&["table", "query"])?;
        let text = |option| request.text_option(option, "text without NUL", |it| (!it.contains('\0')).then_some(it));
        match (text("table")?, text("query")?) {
            (table, None) => Ok(Self::Table(table)),
            (None, Some(query)) => Ok(Self::Query(query)),
            _ => Err(request.error("both `table` and `query` are given").hint("keep one of them")),
        }
    }
}

pub struct Description {
    /// How messages name the database.
    pub database: Name,
    /// The table's name, or `None` for a query.
    pub table: Option<Name>,
    pub columns: Vec<Name>,
    pub primary_key: Vec<usize>,
    pub identity: Identity,
}

/// The database's own name for each row, which is its position.
#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    /// It means something to a person too.
    Rowid,
    Address,
    None,
}

pub type Described = (Description, Box<dyn Driver>);

/// Columns count from 0, in the order of the [`Description`].
pub trait Driver: Send + Sync {
    /// The type that a column's cells have, which is a guess until it is certain.
    fn stored(&self, column: usize) -> Type;

    fn is_certain(&self, column: usize) -> bool;

    /// Makes the types of these columns certain: from all columns' `held` cells if there are such, else by asking.
    fn survey(&self, columns: &[usize], held: Option<&[Chunk]>) -> Result<(), ReadError>;

    /// The filter's values are of the stored types. A query is only ever fetched whole.
    fn fetch(&self, columns: &[usize], with_identity: bool, filter: &Filter) -> Replies<Chunk>;

    /// The cells as their stored type, or why one cannot be that.
    fn decode(&self, column: usize, cells: &LargeBinaryArray) -> Result<ArrayRef, String>;

    /// How many rows a table has.
    fn count(&self) -> Result<u64, ReadError>;

    fn estimate(&self) -> Result<u64, ReadError> {
        self.count()
    }
}

/// Some rows, with each cell as bytes that only its driver understands.
#[derive(Clone)]
pub struct Chunk {
    pub rows: usize,
    pub columns: Vec<LargeBinaryArray>,
    pub positions: Option<Int64Array>,
}

pub struct ChunkBuilder {
    pub columns: Vec<LargeBinaryBuilder>,
    positions: Vec<i64>,
    rows: usize,
}

impl ChunkBuilder {
    pub fn new(columns: usize) -> Self {
        Self { columns: (0..columns).map(|_| LargeBinaryBuilder::new()).collect(), positions: Vec::new(), rows: 0 }
    }

    /// Ends the row whose cells were just added, and gives the chunk if that fills it.
    pub fn end_row(&mut self, position: Option<i64>) -> Option<Chunk> {
        self.positions.extend(position);
        self.rows += 1;
        let bytes: usize = self.columns.iter().map(|column| column.values_slice().len()).sum();
        if self.rows < BATCH_ROWS && bytes < CHUNK_BYTES { None } else { self.finish() }
    }

    /// The rows so far, if there are any.
    pub fn finish(&mut self) -> Option<Chunk> {
        let (rows, positions) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.positions));
        let columns = self.columns.iter_mut().map(LargeBinaryBuilder::finish).collect();
        (rows > 0).then(|| Chunk { rows, columns, positions: (!positions.is_empty()).then(|| positions.into()) })
    }
}

/// The array of what `read` makes of each cell that is not null.
pub fn each_cell<'a, T, A: FromIterator<Option<T>>>(
    cells: &'a LargeBinaryArray,
    read: impl Fn(&'a [u8]) -> Result<T, String>,
) -> Result<A, String> {
    let mut fault = None;
    let array = cells.iter().map(|cell| read(cell?).map_err(|cause| _ = fault.get_or_insert(cause)).ok()).collect();
    fault.map_or(Ok(array), Err)
}

pub fn not_a_query(database: &str) -> ReadError {
    ReadError::at(database, "the query has to be one that only reads, and gives columns").hint("write one `SELECT`")
}
