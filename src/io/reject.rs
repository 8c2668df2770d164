//! The lines that `onError: "reject"` sets aside, and the table that `rejects R` reads.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};

use super::memory::MemoryTable;
use super::{Place, Table};
use crate::value::Type;

#[derive(Clone, Debug)]
pub struct Reject {
    pub place: Place,
    pub reason: String,
    /// What the file has there.
    pub text: String,
}

pub fn table(rejects: &[Reject]) -> Arc<dyn Table> {
    let texts =
        |text: fn(&Reject) -> &str| Arc::new(StringViewArray::from_iter_values(rejects.iter().map(text))) as ArrayRef;
    let lines = Int64Array::from_iter_values(rejects.iter().map(|reject| reject.place.number() as i64));
    let columns = [
        (("file".into(), Type::Text), texts(|reject| &reject.place.file)),
        (("line".into(), Type::Int), Arc::new(lines)),
        (("reason".into(), Type::Text), texts(|reject| &reject.reason)),
        (("text".into(), Type::Text), texts(|reject| &reject.text)),
    ];
    let (columns, arrays) = columns.into_iter().unzip();
    Arc::new(MemoryTable::new(columns, arrays, rejects.iter().map(|reject| reject.place.clone()).collect(), Vec::new()))
}
