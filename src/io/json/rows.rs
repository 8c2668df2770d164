//! Finds the rows of a piece with the values of some columns, and gathers evidence from those.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use itertools::Itertools;

use super::Json;
use super::defect::{Cause, Defect, Scanned};
use super::frame::Walk;
use super::object::Objects;
use super::shape::Shape;
use super::syntax;
use super::typing::{Reading, Seen};
use super::values::Values;
use crate::io::ReadError;
use crate::io::nested::NAMELESS;
use crate::io::text::{Column, Flaw, Names, Piece, Survey, Task};
use crate::value::{Name, Type};

pub struct Found<'a> {
    pub rows: Vec<Range<usize>>,
    /// Every column that the rows have, in the order met.
    names: Vec<Name>,
    values: HashMap<Name, Values<'a>>,
    defects: Vec<(Range<usize>, Defect)>,
    length: usize,
}

impl<'a> Found<'a> {
    /// `text` is the piece's, perhaps with some rows blanked. `wanted` names the columns, and `None` is all.
    pub fn in_piece(
        json: &Json,
        piece: &Piece,
        text: &'a str,
        wanted: Option<&Names>,
        selection: Option<&BooleanBuffer>,
    ) -> Scanned<Self> {
        let (mut walk, mut objects) = (Walk::new(&json.frames[piece.file()], piece, text), Objects::default());
        objects.opaque = json.declared.keys().map(|name| Name::from(&**name)).collect();
        let (mut rows, mut columns, mut cells) = (Vec::new(), Vec::<Option<Values>>::new(), Vec::new());
        for index in 0.. {
            let read = |at: usize| {
                cells.clear();
                let found = |position: usize, value| {
                    if columns.get(position).is_none_or(Option::is_some) {
                        cells.push((position, value));
                    }
                };
                match text.as_bytes()[at] {
                    b'{' if json.has_objects => objects.read(text, at, 0, found),
                    _ if !json.has_objects => objects.read_as(NAMELESS, text, at, found),
                    b'n' => syntax::value(text.as_bytes(), at, 0),
                    _ => Cause::NotObject.at(at),
                }
            };
            let Some(row) = walk.next(read)? else { break };
            for member in &objects.members[columns.len()..] {
                columns.push(wanted.is_none_or(|wanted| wanted.contains(&*member.name)).then(Values::default));
            }
            if selection.is_none_or(|selection| selection.value(index)) {
                for (position, value) in &cells {
                    columns[*position].iter_mut().for_each(|values| values.push(rows.len(), &text[value.clone()]));
                }
                rows.push(row);
            }
        }
        let names = objects.members[..columns.len()].iter().map(|member| member.name.clone()).collect_vec();
        let values = names.iter().zip(columns).filter_map(|(name, values)| Some((name.clone(), values?))).collect();
        Ok(Self { rows, names, values, defects: walk.defects, length: walk.at })
    }

    pub fn array(&self, json: &Json, column: &Column<Reading>) -> ArrayRef {
        let none = Values::default();
        let values = self.values.get(&column.name).unwrap_or(&none);
        match &column.reading {
            Reading::Converted(reading) => {
                let declared = &json.declared[&*column.name];
                reading
                    .array(values.slots(self.rows.len()).map(|value| value.map_or("".into(), |it| declared.cell(it))))
            }
            Reading::Shaped(_) => values.array(self.rows.len(), &column.ty),
        }
    }

    /// What is wrong with the rows, in order.
    fn flaws(&self, json: &Json, piece: &Piece) -> Vec<Flaw> {
        let mut flaws = BTreeMap::new();
        for (row, defect) in &self.defects {
            flaws.insert(row.start, flaw(piece, row.clone(), *defect));
        }
        for (name, declared) in &json.declared {
            let misfits = self.values.get(&**name).into_iter().flat_map(|values| declared.misfits(name, values));
            for (row, value, fault) in misfits {
                let (row, at) = (self.rows[row].clone(), offset_in(piece, value));
                flaws.entry(row.start).or_insert(Flaw { row, at, cause: fault.cause, hint: Some(fault.hint) });
            }
        }
        flaws.into_values().collect()
    }
}

pub fn survey(json: &Json, piece: &Piece, task: &Task<Reading>) -> Result<Survey<Seen>, ReadError> {
    let wanted: Option<Names> = task.examined.map(|names| names.iter().chain(json.declared.keys()).cloned().collect());
    let find = |text| {
        let found = Found::in_piece(json, piece, text, wanted.as_ref(), None);
        found.map_err(|defect| piece.failure(flaw(piece, defect.at..piece.len().min(defect.at + 1), defect)))
    };
    let (mut text, mut found, mended): (&str, _, String);
    (text, found) = (piece, find(piece)?);
    let flaws = found.flaws(json, piece);
    // A row that is set aside must leave no trace, not even a column's name.
    if piece.rejects() && !flaws.is_empty() {
        let mut bytes = piece.as_bytes().to_vec();
        flaws.iter().for_each(|flaw| bytes[flaw.row.clone()].fill(b' '));
        mended = String::from_utf8(bytes).expect("a row is whole characters");
        (text, found) = (&mended, Found { length: found.length, ..find(&mended)? });
    }

    let (mut seen, position) = (Seen::default(), |value: &str| piece.position(offset_in(text, value)));
    seen.has_rows = !found.rows.is_empty();
    seen.names = found.names.iter().map(Name::to_string).collect();
    for (name, values) in &found.values {
        match json.declared.get(&**name) {
            Some(declared) => seen.declared.extend([(name.to_string(), declared.examine(values, position))]),
            None => seen.shapes.extend([(name.to_string(), Shape::of(values, &position))]),
        }
    }
    // Arrays of fields that few rows have would be much larger than the text.
    let cells = task.converted.iter().map(|column| column.ty.width()).sum::<usize>() * found.rows.len();
    let is_of_use = |ty: &Type| task.keeps || ty.is_number() || matches!(ty, Type::Date | Type::Timestamp);
    let convert =
        |column: &Column<Reading>| (cells <= piece.len() && is_of_use(&column.ty)).then(|| found.array(json, column));
    let arrays = task.converted.iter().map(convert).collect();
    Ok(Survey { length: found.length, rows: found.rows.len(), evidence: seen, arrays, flaws })
}

fn flaw(piece: &Piece, row: Range<usize>, defect: Defect) -> Flaw {
    piece.damage(row.clone()).unwrap_or_else(|| {
        let (cause, hint) = defect.describe(piece);
        let at = defect.at.min(piece.trim_end().len());
        Flaw { row, at, cause, hint: hint.map(String::from) }
    })
}

fn offset_in(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}
