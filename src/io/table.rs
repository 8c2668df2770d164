//! What the engine needs of a source, whatever its format.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, TimeUnit};

use super::{Place, ReadError, Reject, Selectable};
use crate::control::Control;
use crate::value::{Decimal, Name, Type, Value};

/// The most rows in one batch.
pub const BATCH_ROWS: usize = 8192;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ReadError>> + Send>;

/// One version of a source's rows. Every call sees that same version, or fails.
pub trait Table: Debug + Send + Sync {
    /// Until they are settled, the columns and their types may be a guess from the first rows.
    fn columns(&self) -> &[(Name, Type)];

    /// Whether every column is certain.
    fn is_settled(&self) -> bool {
        true
    }

    /// The table with its rows counted and these columns certain, unless it is that already.
    /// The methods below are called only on a table that has been through this, and for such columns.
    fn settle(&self, _columns: &[usize], _control: &Control) -> Result<Option<Arc<dyn Table>>, ReadError> {
        Ok(None)
    }

    /// A table of a database has no parts. It is read through this, and [`Self::places`] takes its positions.
    fn selectable(&self) -> Option<&dyn Selectable> {
        None
    }

    /// The rows of each part, counted from 0 and in order. Parts are read in parallel.
    fn parts(&self) -> &[Range<u64>];

    /// Bounds on the values that are not null in one column of a part, where they are known.
    fn bounds(&self, _part: usize, _column: usize) -> Option<(Value, Value)> {
        None
    }

    /// Whether a column is known to have no null, without reading it.
    fn is_full(&self, _column: usize) -> bool {
        false
    }

    /// Reads the `columns` (ascending, at least one) of a part, in order, as their [`nested_type`].
    /// `selection` has a bit for each row of the part. Floats have one zero and one NaN.
    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError>;

    /// A column of a part as pages, in a format that can decode each by itself. This call reads nothing.
    fn pages(&self, _part: usize, _column: usize) -> Option<Box<dyn Pages>> {
        None
    }

    /// The place of each of these rows, which count from 0 and mostly ascend.
    fn places(&self, rows: &[u64]) -> Result<Vec<Place>, ReadError>;

    /// What `onError: "reject"` has set aside, in order. These are not rows.
    fn rejects(&self) -> &[Reject] {
        &[]
    }
}

/// One flat column of a part. A page is decoded when it is first read, and then kept.
pub trait Pages: Send + Sync {
    /// The row after each page's last, counted within the part.
    fn ends(&self) -> Result<&[usize], ReadError>;

    /// The values that a page's codes stand for, if it has codes. All such pages share them.
    fn dictionary(&self, page: usize) -> Result<Option<&ArrayRef>, ReadError>;

    /// A page's values, or its codes as 16 or 32 bits without a sign.
    fn page(&self, page: usize) -> Result<&ArrayRef, ReadError>;

    /// About how much memory it takes with every page decoded.
    fn bytes(&self) -> usize;
}

/// How a whole value crosses the edge of the engine: a record or tuple as a struct, and a bag as a list.
pub fn nested_type(ty: &Type) -> DataType {
    let field = |name: &str, ty: &Type| Field::new(name, nested_type(ty), true);
    match ty {
        Type::Record(fields) => DataType::Struct(fields.iter().map(|(name, ty)| field(name, ty)).collect()),
        Type::Tuple(parts) => DataType::Struct((1..).zip(&**parts).map(|(n, ty)| field(&n.to_string(), ty)).collect()),
        Type::Bag { element, .. } => DataType::new_list(nested_type(element), true),
        _ => arrow_type(ty),
    }
}

/// How one column is held in memory. A bag is held as its number in the engine's store of bags.
pub fn arrow_type(ty: &Type) -> DataType {
    match ty {
        Type::Null | Type::Bool | Type::Tuple(_) | Type::Record(_) => DataType::Boolean,
        Type::Int | Type::Bag { .. } => DataType::Int64,
        Type::Decimal(scale) => DataType::Decimal128(Decimal::DIGITS, *scale as i8),
        Type::Float => DataType::Float64,
        Type::Text | Type::Xml { .. } => DataType::Utf8View,
        Type::Date => DataType::Date32,
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
    }
}
