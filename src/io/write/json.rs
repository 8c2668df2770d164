//! JSON and JSON Lines.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;

use super::data::compress;
use super::outline::{Branch, Mark};
use super::{Cell, Cells, Column, Data, Result, refusal};
use crate::io::format::Compression;
use crate::value::{Type, Value};

/// How what JSON lacks is spelled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// A tuple is an array, and a float that is not finite is a string.
    Printed,
    /// A row or tuple is an object, and a float that is not finite is refused.
    Exported,
    /// As exported, but every float reads back as a float.
    Typed,
}

#[derive(Clone)]
pub(super) struct Json {
    pub is_lines: bool,
    pub spelling: Spelling,
    /// The fields that lead to the array of rows.
    pub path: Vec<String>,
    pub has_bom: bool,
}

/// Several tables have paths of their own.
pub(super) fn write(out: &mut dyn Write, tables: &[(&Json, &Data)], compression: Option<Compression>) -> Result<()> {
    let (mut text, mut is_first) = (Vec::from(if tables[0].0.has_bom { "\u{feff}" } else { "" }), true);
    let branches = tables.iter().map(|table| Branch { path: &table.0.path, leaf: table });
    let marks = Branch::outline(branches.collect());
    for (index, mark) in marks.iter().enumerate() {
        match mark {
            Mark::Open(name) => {
                text.extend([if is_first { b"{" } else { b"," }, &single(Cell::Text(name))[..], b":"].concat())
            }
            Mark::Close(_) if matches!(marks.get(index + 1), Some(Mark::Open(_))) => {}
            Mark::Close(_) => text.extend(b"}\n"),
            Mark::Leaf((json, data)) => {
                let [start, between, end] = match (json.is_lines && json.path.is_empty(), data.count()) {
                    (true, 0) => ["", "", ""],
                    (true, _) => ["", "\n", "\n"],
                    (false, 0) => ["[", "", "]\n"],
                    (false, _) => ["[\n", ",\n", "\n]\n"],
                };
                text.extend(start.bytes());
                out.write_all(&compress(std::mem::replace(&mut text, end.into()), compression)?)?;
                rows(out, data, json.spelling, between, compression)?;
            }
        }
        is_first = matches!(mark, Mark::Open(_));
    }
    out.write_all(&compress(text, compression)?)
}

/// The rows as they print, with commas between them.
pub fn elements(out: &mut dyn Write, data: &Data) -> Result<()> {
    rows(out, data, Spelling::Printed, ",", None)
}

/// A single value as it prints.
pub fn single(value: Cell) -> Vec<u8> {
    let mut bytes = Vec::new();
    cell(value, Spelling::Printed, &mut bytes);
    bytes
}

/// Appends any value as it prints.
pub fn value(shown: &Value, out: &mut Vec<u8>) {
    match shown {
        Value::Tuple(parts) | Value::Bag(parts) => {
            out.push(b'[');
            for (index, part) in parts.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                value(part, out);
            }
            out.push(b']');
        }
        Value::Record(fields) => {
            out.push(b'{');
            for (index, (name, field)) in fields.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                cell(Cell::Text(name), Spelling::Printed, out);
                out.push(b':');
                value(field, out);
            }
            out.push(b'}');
        }
        single => cell(single.into(), Spelling::Printed, out),
    }
}

fn rows(
    out: &mut dyn Write,
    data: &Data,
    spelling: Spelling,
    between: &str,
    compression: Option<Compression>,
) -> Result<()> {
    let written = data.write_text(out, compression, |piece| {
        let (mut bytes, mut before, arrays) = (Vec::new(), piece.start, piece.arrays()?);
        bytes.reserve(arrays.iter().map(|rows| rows.len() * data.ty.width() * 24).sum());
        for rows in &arrays {
            let node = match spelling {
                Spelling::Printed => Node::new(rows, &data.ty, spelling),
                _ if data.ty.is_compound() => Node::new(rows, &data.ty, spelling),
                _ => Node::object(rows, &data.ty, None, spelling),
            };
            for row in 0..rows.len() {
                bytes.extend(between.bytes().filter(|_| before > 0));
                before += 1;
                node.write(row, spelling, &mut bytes).map_err(|float| {
                    let advice = "replace it, or use Parquet or CSV";
                    refusal(format!("JSON cannot hold the float {float:?} in row {before}; {advice}"))
                })?;
            }
        }
        Ok((bytes, 0))
    });
    written.map(drop)
}

/// A column of values, ready to be written.
enum Node<'a> {
    Single(Cells<'a>),
    /// Each part after the text that leads up to it, and the closing text.
    Compound(Option<&'a NullBuffer>, Vec<(Vec<u8>, Node<'a>)>, &'static [u8]),
    Bag(Option<&'a NullBuffer>, &'a [i32], Box<Node<'a>>),
}

impl<'a> Node<'a> {
    fn new(array: &'a ArrayRef, ty: &Type, spelling: Spelling) -> Self {
        match ty {
            Type::Bag { element, .. } => {
                let lists = array.as_list::<i32>();
                Self::Bag(lists.nulls(), lists.value_offsets(), Box::new(Self::new(lists.values(), element, spelling)))
            }
            _ if !ty.is_compound() => Self::Single(Cells::new(array)),
            Type::Tuple(parts) if spelling == Spelling::Printed => {
                let part = |(index, ty)| {
                    let lead = if index == 0 { b'[' } else { b',' };
                    (vec![lead], Self::new(array.as_struct().column(index), ty, spelling))
                };
                let end = if parts.is_empty() { "[]" } else { "]" };
                Self::Compound(array.nulls(), parts.iter().enumerate().map(part).collect(), end.as_bytes())
            }
            _ if ty.parts().len() == 0 => Self::Compound(array.nulls(), Vec::new(), b"{}"),
            _ => Self::object(array, ty, array.nulls(), spelling),
        }
    }

    fn object(array: &'a ArrayRef, ty: &Type, nulls: Option<&'a NullBuffer>, spelling: Spelling) -> Self {
        let field = |(index, column): (usize, Column)| {
            let lead = [if index == 0 { b"{" } else { b"," }, &single(Cell::Text(&column.heading))[..], b":"].concat();
            (lead, Self::new(column.array(array), column.ty, spelling))
        };
        Self::Compound(nulls, Column::split(ty, 1).into_iter().enumerate().map(field).collect(), b"}")
    }

    /// It fails with a float that the spelling refuses.
    #[inline(always)]
    fn write(&self, row: usize, spelling: Spelling, out: &mut Vec<u8>) -> Result<(), f64> {
        let Self::Single(cells) = self else { return self.write_nested(row, spelling, out) };
        match cells.get(row) {
            Cell::Float(float) if !float.is_finite() && spelling == Spelling::Exported => return Err(float),
            value => cell(value, spelling, out),
        }
        Ok(())
    }

    fn write_nested(&self, row: usize, spelling: Spelling, out: &mut Vec<u8>) -> Result<(), f64> {
        match self {
            Self::Compound(nulls, parts, end) if nulls.is_none_or(|nulls| nulls.is_valid(row)) => {
                for (lead, part) in parts {
                    out.extend_from_slice(lead);
                    part.write(row, spelling, out)?;
                }
                out.extend_from_slice(end);
            }
            Self::Bag(nulls, offsets, elements) if nulls.is_none_or(|nulls| nulls.is_valid(row)) => {
                out.push(b'[');
                for element in offsets[row]..offsets[row + 1] {
                    out.extend((element > offsets[row]).then_some(b','));
                    elements.write(element as usize, spelling, out)?;
                }
                out.push(b']');
            }
            _ => out.extend_from_slice(b"null"),
        }
        Ok(())
    }
}

#[inline(always)]
fn cell(value: Cell, spelling: Spelling, out: &mut Vec<u8>) {
    let is_string = match value {
        Cell::Null => return out.extend_from_slice(b"null"),
        Cell::Text(text) => return serde_json::to_writer(out, text).expect("writing to memory cannot fail"),
        Cell::Float(float) if float.is_infinite() && spelling == Spelling::Typed => {
            return out.extend_from_slice(if float > 0.0 { b"Infinity" } else { b"-Infinity" });
        }
        Cell::Float(float) => !float.is_finite() && spelling == Spelling::Printed,
        _ => matches!(value, Cell::Date(_) | Cell::Timestamp(_)),
    };
    if is_string {
        out.push(b'"');
    }
    value.spell(spelling == Spelling::Typed, out);
    if is_string {
        out.push(b'"');
    }
}
