//! Types, values and sources. Values are few, so that rows repeat, join and cancel.

use super::{Generator, Size};
use crate::oracle::tree::Source;
use crate::oracle::value::{Type, Value};

impl Generator {
    pub(super) fn scalar_type(&mut self) -> Type {
        if self.chance(50) { Type::Int } else { self.choose(&[Type::Decimal, Type::Float, Type::Text, Type::Bool]) }
    }

    pub(super) fn number_type(&mut self) -> Type {
        self.choose(&[Type::Int, Type::Int, Type::Decimal, Type::Float])
    }

    /// A value with no null in it, which therefore shows its type.
    pub(super) fn value(&mut self, ty: &Type) -> Value {
        match ty {
            Type::Bool => Value::Bool(self.rng.bool()),
            Type::Int => Value::Int(self.choose(&[-1, 0, 0, 1, 1, 2, 2, 3])),
            Type::Decimal => Value::Decimal(self.choose(&[-150, 0, 10, 25, 100, 150])),
            Type::Float => Value::float(self.choose(&[-1.5, 0.0, 0.1, 1.0, 1.5])),
            Type::Text => Value::Text(self.choose(&["a", "ab", "B", "é"]).into()),
            Type::Tuple(parts) => Value::Tuple(parts.iter().map(|part| self.value(part)).collect()),
            Type::Record(parts) => Value::Record(parts.iter().map(|part| self.value(part)).collect()),
            Type::Bag(element) => {
                let mut elements = self.several(1..=2, |this| this.value(element));
                elements.sort();
                Value::Bag(elements)
            }
        }
    }

    pub(super) fn nullable_value(&mut self, ty: &Type) -> Value {
        match ty {
            _ if self.chance(15) => Value::Null,
            Type::Tuple(parts) => Value::Tuple(self.row(parts)),
            Type::Record(parts) => Value::Record(self.row(parts)),
            _ => self.value(ty),
        }
    }

    pub(super) fn source(&mut self, name: &str, size: Size) -> Source {
        let mut columns = self.several(2..=3, Self::scalar_type);
        let (rows, file) = match size {
            Size::Small => {
                let rows = self.few_rows(&columns);
                // A blank line is no row.
                let fits_a_file = rows.iter().all(|row| row.iter().any(|cell| *cell != Value::Null));
                (rows, (fits_a_file && self.chance(25)).then(|| format!("{name}.csv")))
            }
            Size::Large => {
                columns[0] = Type::Int;
                (self.many_rows(&columns), Some(format!("{name}.csv")))
            }
        };
        let source = Source { name: name.into(), key: self.rng.usize(0..=2), columns, rows, file };
        let key = match &source.columns[..source.key] {
            [] => Type::Int,
            [only] => only.clone(),
            several => Type::Tuple(several.to_vec()),
        };
        for (index, column) in source.columns.iter().enumerate() {
            self.constructs.push((source.column_scheme(index), Type::Tuple(vec![key.clone(), column.clone()])));
        }
        self.constructs.push((source.key_scheme(), key));
        self.constructs.extend(std::iter::repeat_n((name.into(), Type::Record(source.columns.clone())), 2));
        self.files.extend(source.file.as_ref().map(|_| (name.into(), Type::Record(source.columns.clone()))));
        source
    }

    /// Gives a column other values. A file gets no new nulls, since a blank line is no row.
    pub fn redraw(&mut self, source: &mut Source, column: usize) {
        let ty = &source.columns[column];
        for row in &mut source.rows {
            row[column] = if source.file.is_some() { self.value(ty) } else { self.nullable_value(ty) };
        }
    }

    pub fn row(&mut self, columns: &[Type]) -> Vec<Value> {
        columns.iter().map(|column| self.nullable_value(column)).collect()
    }

    fn few_rows(&mut self, columns: &[Type]) -> Vec<Vec<Value>> {
        let counts = if self.chance(6) { 0..=0 } else { 2..=6 };
        let mut rows = self.several(counts, |this| this.row(columns));
        rows.extend(self.any(&rows).filter(|_| self.chance(50)));
        rows
    }

    /// The first column is never null, since a blank line is no row. It may be dense, sparse or few-valued.
    fn many_rows(&mut self, columns: &[Type]) -> Vec<Vec<Value>> {
        let (values, stride) = (self.choose(&[10, 2_000, 50_000]), self.choose(&[1, 1, 37]));
        self.several(40_000..=45_000, |this| {
            let mut row = this.row(columns);
            row[0] = Value::Int(this.rng.i64(-1..values) * stride);
            row
        })
    }
}
