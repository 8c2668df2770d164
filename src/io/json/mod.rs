//! JSON and JSON Lines. The head of each file tells how its rows are framed; [`super::text`] takes it from there.

mod defect;
mod frame;
mod head;
mod object;
#[cfg(test)]
mod properties;
mod rows;
mod shape;
pub mod syntax;
#[cfg(test)]
mod tests;
mod typing;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cells::Spelling;
use super::nested::NAMELESS;
use super::text::{self, Column, Names, Piece, Rows, Survey, Syntax, Task, TextFile};
use super::{Input, ReadError, Request, Table};
use crate::control::Control;
use crate::value::Type;
pub use defect::Defect;
use frame::Frame;
pub use head::path;
use rows::Found;
use typing::{Declared, Reading, Seen};

/// `is_lines` says that the extension promises JSON Lines.
pub fn open(
    inputs: &[Input],
    is_lines: bool,
    request: &Request,
    control: &Control,
) -> Result<Arc<dyn Table>, ReadError> {
    request.allow_options(&["path", "encoding", "decimal", "dateFormat", "onError"])?;
    let spelling = Spelling::of(request)?;
    request.declared_types(&request.declared.iter().map(|(name, _)| name.clone()).collect_vec())?;
    text::open(inputs, request.encoding()?.unwrap_or(encoding_rs::UTF_8), request, control, |files| {
        let frames = head::frames(files, is_lines, request, control)?;
        let declared = request.declared.iter().map(|(name, ty)| (name.to_string(), Declared::new(ty, &spelling)));
        Ok(Json { has_objects: has_objects(files, &frames, request)?, frames, declared: declared.collect() })
    })
}

#[derive(Clone, Serialize, Deserialize)]
struct Json {
    /// Each file's.
    frames: Vec<Frame>,
    /// Whether the rows are objects. Otherwise each is the one column's value.
    has_objects: bool,
    declared: BTreeMap<String, Declared>,
}

/// The first rows that are not null decide. Rows of mixed kinds are values if those are declared as text.
fn has_objects(files: &[TextFile], frames: &[Frame], request: &Request) -> Result<bool, ReadError> {
    for (file, frame) in files.iter().zip(frames) {
        match head::first_kinds(file, frame)? {
            (true, true) => return Ok(request.declared != [(NAMELESS.into(), Type::Text)]),
            (true, false) => return Ok(true),
            (false, true) => return Ok(false),
            (false, false) => {}
        }
    }
    Ok(true)
}

impl Syntax for Json {
    type Evidence = Seen;
    type Reading = Reading;

    const CUTS_LINES: bool = true;

    fn guess_start(&self, file: usize, bytes: &[u8], reach: usize) -> Option<usize> {
        self.frames[file].guess_start(bytes, reach)
    }

    fn survey(&self, piece: &Piece, task: &Task<Reading>) -> Result<Survey<Seen>, ReadError> {
        rows::survey(self, piece, task)
    }

    fn merge(whole: &mut Seen, part: Seen) {
        whole.merge(part);
    }

    fn columns(&self, seen: &Seen) -> Vec<Column<Reading>> {
        typing::columns(self, seen)
    }

    fn needs(&self, _: &Seen, asked: &Names) -> Names {
        asked.iter().chain(self.declared.keys()).cloned().collect()
    }

    fn check(&self, seen: &Seen, asked: &Names, rows: &Rows) -> Result<(), ReadError> {
        typing::check(self, seen, asked, rows)
    }

    fn read(&self, piece: &Piece, columns: &[Column<Reading>], selection: Option<&BooleanBuffer>) -> Vec<ArrayRef> {
        let names: Names = columns.iter().map(|column| column.name.to_string()).collect();
        let found = Found::in_piece(self, piece, piece, Some(&names), selection).expect(SURVEYED);
        columns.iter().map(|column| found.array(self, column)).collect()
    }

    fn starts(&self, piece: &Piece) -> Vec<usize> {
        let found = Found::in_piece(self, piece, piece, Some(&Names::new()), None).expect(SURVEYED);
        found.rows.iter().map(|row| row.start).collect()
    }
}

const SURVEYED: &str = "the piece was surveyed";
