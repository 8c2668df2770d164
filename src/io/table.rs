//! What the engine needs of a source, whatever its format.

use std::fmt::Debug;
use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use crate::value::{Decimal, Name, Type, Value};

/// The most rows in one batch.
pub const BATCH_ROWS: usize = 8192;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ReadError>> + Send>;

/// One version of a source's rows. Every call sees that same version, or fails.
pub trait Table: Debug + Send + Sync {
    fn columns(&self) -> &[(Name, Type)];

    /// The rows of each part, counted from 0 and in order. Parts are read in parallel.
    fn parts(&self) -> &[Range<u64>];

    /// Bounds on the values that are not null in one column of a part, where they are known.
    fn bounds(&self, part: usize, column: usize) -> Option<(Value, Value)>;

    /// Reads the `columns` (ascending, at least one) of a part, in order, as their [`arrow_type`].
    /// `selection` has a bit for each row of the part. Floats have one zero and one NaN.
    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError>;

    /// The line of the file on which a row (from 0) starts, in a format that has lines.
    fn line(&self, row: u64) -> Option<u64>;
}

/// Why a source cannot be read. The message names the file, the place in it and the cause.
#[derive(Clone, Debug)]
pub struct ReadError {
    pub message: String,
    pub hint: Option<String>,
}

/// How one column is held in memory. A bag is held as its number in the engine's store of bags.
pub fn arrow_type(ty: &Type) -> DataType {
    match ty {
        Type::Null | Type::Bool | Type::Tuple(_) | Type::Record(_) => DataType::Boolean,
        Type::Int | Type::Bag { .. } => DataType::Int64,
        Type::Decimal(scale) => DataType::Decimal128(Decimal::DIGITS, *scale as i8),
        Type::Float => DataType::Float64,
        Type::Text => DataType::Utf8View,
        Type::Date => DataType::Date32,
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
    }
}
