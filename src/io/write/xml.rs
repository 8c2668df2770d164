//! XML that stands in for a source's: an element for each row, and in it one for each field.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use itertools::Itertools;

use super::outline::{Branch, Mark};
use super::{Cells, Data, Result};
use crate::value::Type;

#[derive(Clone)]
pub(super) struct Xml {
    /// The outermost element, if the source names it.
    root: Option<String>,
    /// The elements from there down to a row.
    pub path: Vec<String>,
    decimal_mark: String,
}

impl Xml {
    /// `rows` is the source's option of that name.
    pub fn new(rows: &str, decimal_mark: &str) -> Self {
        let mut path = rows.split('/').filter(|name| !name.is_empty()).map(String::from).collect_vec();
        let root = (rows.starts_with('/') && !rows.starts_with("//") && !path.is_empty()).then(|| path.remove(0));
        // In a list that is named after them, rows are found even if there is one or none.
        if let (None, [row]) = (&root, &path[..]) {
            path.insert(0, format!("{row}s"));
        }
        Self { root, path, decimal_mark: decimal_mark.into() }
    }
}

pub(super) fn write(out: &mut dyn Write, tables: &[(&Xml, &Data)]) -> Result<()> {
    let root = tables.iter().find_map(|(xml, _)| xml.root.clone()).unwrap_or("data".into());
    let paths = tables.iter().map(|(xml, _)| [std::slice::from_ref(&root), &xml.path].concat()).collect_vec();
    let branches =
        paths.iter().zip(tables).map(|(path, table)| Branch { path: &path[..path.len() - 1], leaf: (path, table) });
    // The mark overrides whatever `encoding` the source gives.
    writeln!(out, "\u{feff}<?xml version=\"1.0\" encoding=\"UTF-8\"?>")?;
    for mark in Branch::outline(branches.collect()) {
        match mark {
            Mark::Open(name) => writeln!(out, "<{}>", start(name).0)?,
            Mark::Close(name) => writeln!(out, "</{}>", start(name).1)?,
            Mark::Leaf((path, (xml, data))) => {
                for rows in data.arrays() {
                    let rows = rows?;
                    for row in 0..rows.len() {
                        writeln!(out, "{}", xml.elements(&path[path.len() - 1], &rows, &data.ty, row))?;
                    }
                }
            }
        }
    }
    Ok(())
}

impl Xml {
    /// One element for a value, or one for each of a bag's. An empty one keeps a null's field in being.
    fn elements(&self, name: &str, array: &ArrayRef, ty: &Type, row: usize) -> String {
        let ((mut opening, closing), mut content) = (start(name), String::new());
        match ty {
            Type::Bag { element, .. } => {
                let elements = array.as_list::<i32>().value(row);
                return (0..elements.len()).map(|index| self.elements(name, &elements, element, index)).collect();
            }
            Type::Record(_) if array.is_null(row) => return String::new(),
            Type::Record(fields) => {
                for ((name, ty), part) in fields.iter().zip(array.as_struct().columns()) {
                    match name.strip_prefix('@') {
                        Some(attribute) => opening += &format!(" {attribute}=\"{}\"", self.text(part, ty, row)),
                        None if &**name == "#text" => content += &self.text(part, ty, row),
                        None => content += &self.elements(name, part, ty, row),
                    }
                }
            }
            _ => content = self.text(array, ty, row),
        }
        format!("<{opening}>{content}</{closing}>")
    }

    /// Markup, and the spaces that a reader would drop or change, are references.
    fn text(&self, array: &ArrayRef, ty: &Type, row: usize) -> String {
        let text = Cells::new(array).get(row).spelling(true);
        let escaped = text.char_indices().map(|(at, character)| match character {
            '.' if ty.is_number() => self.decimal_mark.clone(),
            ' ' if at > 0 && at + 1 < text.len() => " ".into(),
            ..=' ' | '<' | '>' | '&' | '"' => format!("&#{};", u32::from(character)),
            _ => String::from(character),
        });
        escaped.collect()
    }
}

/// The inside of a start tag, and of the end tag, for a field that may be `p:name` or `{namespace}name`.
fn start(name: &str) -> (String, String) {
    match (name.strip_prefix('{').and_then(|name| name.split_once('}')), name.split_once(':')) {
        (Some((namespace, local)), _) => {
            (format!("{local} xmlns=\"{}\"", quick_xml::escape::escape(namespace)), local.into())
        }
        (_, Some((prefix, _))) if prefix != "xml" => (format!("{name} xmlns:{prefix}=\"urn:{prefix}\""), name.into()),
        _ => (name.into(), name.into()),
    }
}
