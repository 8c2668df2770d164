//! XML. The files' text is held in memory by path; opening types it all, and reading converts what is asked for.

mod fields;
mod parse;
mod rows;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use itertools::Itertools;
use quick_xml::events::Event;

use super::cells::{Fault, Spelling};
use super::text::TextFile;
use super::{BATCH_ROWS, Batches, Input, Place, ReadError, Reject, Request, Table, batch_schema};
use crate::control::Control;
use crate::value::{Name, Type};
use fields::Field;
use parse::Parser;
use tree::{Node, Path, PathId, Tree, within};

/// Offsets have 32 bits.
const MOST_BYTES: u64 = 3 << 30;
/// A part with many fields has fewer rows.
const PART_CELLS: usize = 4 << 20;

pub struct XmlTable {
    tree: Tree,
    rows: PathId,
    fields: Vec<Field>,
    columns: Vec<(Name, Type)>,
    parts: Vec<Range<u64>>,
    rejects: Vec<Reject>,
}

pub fn open(inputs: &[Input], request: &Request, control: &Control) -> Result<XmlTable, ReadError> {
    request.allow_options(&["rows", "encoding", "decimal", "dateFormat", "onError"])?;
    let (spelling, rejects_bad_rows) = (Spelling::of(request)?, request.rejects_bad_rows()?);
    let selector = request.text_option("rows", r#"an element's name, or a path such as "orders/order""#, |path| {
        let names = path.strip_prefix("//").unwrap_or(path).split('/').collect_vec();
        (!path.is_empty() && !names[1..].contains(&"")).then_some(names)
    })?;
    let check_size = |size: u64| match size {
        ..=MOST_BYTES => Ok(()),
        _ => Err(request.error(format!("the XML is over the limit of {} GiB", MOST_BYTES >> 30))),
    };
    check_size(inputs.iter().map(Input::size).sum::<Result<_, _>>()?)?;

    let (mut parser, mut texts, mut size) = (Parser::new(selector.as_deref(), request, control), Vec::new(), 0);
    for input in inputs {
        TextFile::with_whole(input, request.encoding()?.map_or_else(|| declared_encoding(input), Ok)?, |text| {
            size += text.len() as u64;
            check_size(size)?;
            texts.extend(rejects_bad_rows.then(|| text.to_string()));
            parser.add_file(input.shown(), text)
        })?;
    }
    let Parser { mut tree, rows, .. } = parser;
    let rows = match (&selector, rows) {
        (Some(names), None) => rows::check_absent(&tree, names, request).map(|()| None)?,
        (Some(_), rows) => rows,
        (None, _) => rows::find(&tree, request)?,
    };
    if let Some(note) = rows::describe(&tree, rows).filter(|_| selector.is_none()) {
        control.note(format!("{}: {note}", request.shown()));
    }

    let (rows, mut fields) = match rows {
        Some(rows) => (rows, declared_fields(&mut tree, rows, request)?),
        None => {
            tree.paths.push(Path::default());
            let rows = tree.paths.len() - 1;
            (rows, request.declared.iter().map(|(name, ty)| Field::declared(name.clone(), rows, ty)).collect())
        }
    };
    let misfits = fields.iter().filter(|_| rejects_bad_rows).flat_map(|field| field.misfits(&tree, &spelling));
    let misfits = misfits.collect_vec();
    let rejects = set_aside(&mut tree, rows, misfits, &texts);
    fields::type_cells(&tree, &mut fields, &spelling).map_err(|fault| {
        let place = fault.row.map_or_else(|| request.shown(), |offset| tree.shown(offset as u32));
        fault.at(place)
    })?;

    let (count, part_rows) = (tree[rows].nodes.len(), BATCH_ROWS.min(PART_CELLS / tree.paths.len()));
    control.count_rows(count);
    let parts = (0..count).step_by(part_rows).map(|start| start as u64..count.min(start + part_rows) as u64).collect();
    let columns = fields.iter().map(|field| (field.name.clone(), field.ty())).collect();
    Ok(XmlTable { tree, rows, fields, columns, parts, rejects })
}

fn declared_encoding(input: &Input) -> Result<&'static Encoding, ReadError> {
    let start = input.bytes(0..input.size()?.min(1024))?;
    Ok(match (&*start, quick_xml::Reader::from_str(String::from_utf8_lossy(&start).trim_start()).read_event()) {
        ([b'<', 0, ..], _) => UTF_16LE,
        ([0, b'<', ..], _) => UTF_16BE,
        // A declaration that reads as ASCII is not in UTF-16, whatever it says.
        (_, Ok(Event::Decl(declaration))) => declaration.encoder().map_or(UTF_8, Encoding::output_encoding),
        _ => UTF_8,
    })
}

fn declared_fields(tree: &mut Tree, rows: PathId, request: &Request) -> Result<Vec<Field>, ReadError> {
    let mut fields = fields::of(tree, rows, "");
    // Only a list of types declares bags and records.
    let is_nested = |(_, ty): &(Name, Type)| ty.is_compound() || matches!(ty, Type::Bag { .. });
    let (nested, declared): (Vec<_>, _) = request.declared.iter().cloned().partition(is_nested);
    fields::impose(tree, &mut fields, &nested, "");
    let request = &Request { declared, ..request.clone() };
    let declared = request.declared_types(&fields.iter().map(|field| field.name.clone()).collect_vec())?;
    for (field, ty) in fields.iter_mut().zip(declared).filter_map(|(field, ty)| Some((field, ty?))) {
        let has_elements = field.path != rows && tree.elements(field.path).next().is_some();
        if field.repeats || has_elements && *ty != Type::Text {
            return Err(request.error(format!(
                "column `{}` is a {}, and cannot be read as {ty}",
                field.name,
                if field.repeats { "bag" } else { "record" }
            )));
        }
        *field = Field::declared(field.name.clone(), field.path, ty);
    }
    Ok(fields)
}

/// Takes the rows that hold these cells out of the tree. `texts` has each file's.
fn set_aside(tree: &mut Tree, rows: PathId, misfits: Vec<Fault>, texts: &[String]) -> Vec<Reject> {
    let mut rejects = BTreeMap::new();
    for Fault { row, cause, .. } in misfits {
        let above = within(&tree[rows].nodes, &(0..row.expect("a misfit is one cell") as u32 + 1));
        let Range { start, end } = above.last().expect("the cell is in a row").span;
        let file = tree.file_at(start);
        let text = &texts[file][(start - tree.files[file].0) as usize..][..(end - start) as usize];
        rejects.entry(start).or_insert((end, Reject { place: tree.place(start), reason: cause, text: text.into() }));
    }
    let is_kept = |at: u32| rejects.range(..=at).next_back().is_none_or(|(_, (end, _))| *end <= at);
    if !rejects.is_empty() {
        tree.paths.iter_mut().for_each(|path| path.nodes.retain(|node| is_kept(node.span.start)));
    }
    rejects.into_values().map(|(_, reject)| reject).collect()
}

impl XmlTable {
    fn row(&self, row: u64) -> &Node {
        &self.tree[self.rows].nodes[row as usize]
    }
}

impl Table for XmlTable {
    fn columns(&self) -> &[(Name, Type)] {
        &self.columns
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError> {
        let selected = self.parts[part].clone().enumerate().filter(|(at, _)| selection.is_none_or(|it| it.value(*at)));
        let rows = selected.map(|(_, row)| Some(self.row(row))).collect_vec();
        let arrays = columns.iter().map(|column| self.fields[*column].array(&self.tree, &rows)).collect();
        let batch = RecordBatch::try_new(batch_schema(self, columns), arrays).expect("each has its column's type");
        Ok(Box::new([Ok(batch)].into_iter()))
    }

    fn places(&self, rows: &[u64]) -> Result<Vec<Place>, ReadError> {
        Ok(rows.iter().map(|row| self.tree.place(self.row(*row).span.start)).collect())
    }

    fn rejects(&self) -> &[Reject] {
        &self.rejects
    }
}

impl Debug for XmlTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("XmlTable").field("columns", &self.columns).finish_non_exhaustive()
    }
}
