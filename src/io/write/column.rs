//! Splits a row's type into headed columns.

use arrow::array::{ArrayRef, AsArray};
use itertools::Itertools;

use super::{Cell, Cells, Result, refusal};
use crate::value::{Type, Value};

pub struct Column<'a> {
    pub heading: String,
    pub ty: &'a Type,
    /// The part to take at each level of the row.
    path: Vec<usize>,
}

impl<'a> Column<'a> {
    /// A column for each field or part, down to `depth` levels. A row that has none is one column.
    pub fn split(row: &'a Type, depth: usize) -> Vec<Self> {
        Self { heading: "value".into(), ty: row, path: Vec::new() }.divide(depth)
    }

    /// The columns of a `format` whose cells hold single values.
    pub fn flat(row: &'a Type, format: &str) -> Result<Vec<Self>> {
        let columns = Self::split(row, usize::MAX);
        let nested = columns.iter().find(|column| column.ty.is_compound() || matches!(column.ty, Type::Bag { .. }));
        if let Some(Self { heading, ty, .. }) = nested {
            let held = if ty.is_compound() { "empty record" } else { "nested bag" };
            let cause = format!("{format} cannot hold the {held} in column `{heading}`");
            return Err(refusal(format!("{cause}; flatten it, or use the JSON format")));
        }
        match columns.iter().map(|column| &column.heading).duplicates().next() {
            Some(heading) => Err(refusal(format!("two columns would be headed `{heading}`; rename one of the fields"))),
            None => Ok(columns),
        }
    }

    fn divide(self, depth: usize) -> Vec<Self> {
        if depth == 0 || self.ty.parts().len() == 0 {
            return vec![self];
        }
        let part = |(index, ty): (usize, _)| {
            let name =
                self.ty.fields().get(index).map_or_else(|| (index + 1).to_string(), |(name, _)| name.to_string());
            let heading = if self.path.is_empty() { name } else { format!("{}.{name}", self.heading) };
            Self { heading, ty, path: [&self.path[..], &[index]].concat() }
        };
        self.ty.parts().enumerate().map(part).flat_map(|part| part.divide(depth - 1)).collect()
    }

    /// This column's cells in an array of rows.
    pub fn array<'r>(&self, rows: &'r ArrayRef) -> &'r ArrayRef {
        self.path.iter().fold(rows, |array, &index| array.as_struct().column(index))
    }

    /// All of its cells, if it has single values.
    pub fn cells<'d>(&self, arrays: &'d [ArrayRef]) -> impl Iterator<Item = Cell<'d>> {
        arrays.iter().flat_map(|rows| {
            let cells = Cells::new(self.array(rows));
            (0..rows.len()).map(move |row| cells.get(row))
        })
    }

    /// This column's cell in a row.
    pub fn pick<'v>(&self, row: &'v Value) -> &'v Value {
        row.at(&self.path)
    }
}
