//! What the engine asks of a table in a database, which finds rows by itself.

use arrow::array::{Int64Array, RecordBatch};

use super::ReadError;
use crate::siql::Comparison;
use crate::value::{Name, Value};

/// A row's position is any int that stays its own until the run ends.
pub trait Selectable {
    /// What `fileOf` gives.
    fn location(&self) -> Name;

    /// Whether the column has been settled, or never needed to be.
    fn is_certain(&self, column: usize) -> bool;

    /// About how many rows it has.
    fn size(&self) -> Result<u64, ReadError>;

    /// The `columns` (ascending, perhaps none) of the rows that pass the filter and perhaps of others, in any order.
    fn select(&self, columns: &[usize], with_positions: bool, filter: &Filter) -> Result<Selected, ReadError>;

    /// Each position's rank among those of all rows, from 1.
    fn numbers(&self, positions: &Int64Array) -> Result<Int64Array, ReadError>;
}

/// Batches of columns, with their rows' positions if those were asked for.
pub type Selected = Box<dyn Iterator<Item = Result<(RecordBatch, Option<Int64Array>), ReadError>> + Send>;

/// It has no negation, so taking any part of it to be true only lets more rows pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Column(usize, Test),
    Positions(Vec<i64>),
}

/// No value is null. One may be of a wider type than its column: a decimal for an int, or a timestamp for a date.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Null,
    Present,
    Among(Vec<Value>),
    /// Equality is `Among`.
    Compare(Comparison, Value),
}

impl Filter {
    pub const EVERYTHING: Self = Self::All(Vec::new());
    pub const NOTHING: Self = Self::Any(Vec::new());
}
