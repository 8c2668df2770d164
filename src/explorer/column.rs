//! The columns of a table of rows: one for each single value and each bag.

use crate::session::explore::Problem;
use crate::value::{Quoted, Type, Value};

pub struct Column {
    /// As `on` spells it: `total`, `2`, `address.city`; `value` for a row without parts.
    pub id: String,
    /// The expression that gives it from the row `r`.
    pub expression: String,
    /// The part to take at each level of a row.
    pub path: Vec<usize>,
    pub ty: Type,
}

impl Column {
    pub fn all(row: &Type) -> Vec<Self> {
        Self { id: "value".into(), expression: "r".into(), path: Vec::new(), ty: row.clone() }.divide()
    }

    pub fn named(row: &Type, id: &str) -> Result<Self, Problem> {
        let found = Self::all(row).into_iter().find(|column| column.id == id);
        found.ok_or_else(|| Problem::new(format!("these rows have no column `{id}`")))
    }

    fn divide(self) -> Vec<Self> {
        let (count, whole) = (self.ty.parts().len(), &self.expression);
        let part = |(index, ty): (usize, &Type)| {
            let (name, expression) = match self.ty.fields().get(index) {
                Some((name, _)) => (Quoted(name).to_string(), format!("{whole}.{}", Quoted(name))),
                None if count == 2 => ((index + 1).to_string(), format!("({} {whole})", ["first", "second"][index])),
                None => {
                    let parts: Vec<_> = (0..count).map(|other| if other == index { "x" } else { "_" }).collect();
                    ((index + 1).to_string(), format!("(let ({}) = {whole} in x)", parts.join(", ")))
                }
            };
            let id = if self.path.is_empty() { name } else { format!("{}.{name}", self.id) };
            Self { id, expression, path: [&self.path[..], &[index]].concat(), ty: ty.clone() }
        };
        if count == 0 { vec![self] } else { self.ty.parts().enumerate().map(part).flat_map(Self::divide).collect() }
    }

    pub fn heading(&self) -> String {
        self.id.split("``").map(|piece| piece.replace('`', "")).collect::<Vec<_>>().join("`")
    }

    /// Whether only a number names it.
    pub fn is_nameless(&self) -> bool {
        self.path.is_empty() || self.id.chars().all(|character| character.is_ascii_digit() || character == '.')
    }

    pub fn of<'v>(&self, row: &'v Value) -> &'v Value {
        row.at(&self.path)
    }
}
