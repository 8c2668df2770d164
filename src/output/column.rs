//! Splits a row's type into headed columns.

use crate::{Type, Value};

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

    /// This column's cell in a row. A part of null is null.
    pub fn pick<'v>(&self, row: &'v Value) -> &'v Value {
        self.path.iter().fold(row, |value, &index| match value {
            Value::Tuple(parts) => &parts[index],
            Value::Record(fields) => &fields[index].1,
            _ => &Value::Null,
        })
    }
}
