//! The columns that a glob's folders give, when they are named as Hive names them: `year=2024/`.

use arrow::array::ArrayRef;
use itertools::Itertools;
use percent_encoding::percent_decode_str;

use crate::io::cells::{Evidence, Fault, Marks, Spelling, or_as_text};
use crate::io::{Input, ReadError, Request};
use crate::value::{Name, Type};

const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

pub struct Partition {
    pub name: Name,
    pub ty: Type,
    /// One for each file.
    pub values: ArrayRef,
}

/// There are none unless every path names the same columns.
pub fn find(
    inputs: &[Input],
    request: &Request,
    is_stored: impl Fn(&str) -> bool,
) -> Result<Vec<Partition>, ReadError> {
    let paths = inputs.iter().map(|input| folders(input.shown())).collect_vec();
    let is_glob = **inputs[0].shown() != request.shown();
    if !is_glob || !paths.iter().map(|path| path.iter().map(|(name, _)| name).collect_vec()).all_equal() {
        return Ok(Vec::new());
    }
    let partition = |(index, (name, _)): (usize, &(String, String))| {
        let declared = request.declared.iter().find(|(declared, _)| **declared == **name).map(|(_, ty)| ty);
        let (cells, mut evidence) =
            (paths.iter().map(|path| &path[index].1), Evidence::new(declared, &Spelling::default()));
        evidence.see_all(cells.clone(), |file| file as u64);
        let reading = evidence.reading(name, Marks::default(), &|file| paths[file as usize][index].1.clone());
        let reading = reading.map_err(|Fault { row, cause, .. }| {
            inputs[row.unwrap_or(0) as usize].error(cause).hint(format!("rename the folder, {}", or_as_text(name)))
        })?;
        Ok(Partition { name: name.as_str().into(), ty: reading.ty(), values: reading.array(cells) })
    };
    paths[0].iter().enumerate().filter(|(_, (name, _))| !is_stored(name)).map(partition).collect()
}

/// Each name with its cell, outermost first. Of two folders with one name, the inner counts.
fn folders(path: &str) -> Vec<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
    let named = path.rsplit(std::path::is_separator).skip(1).filter_map(|folder| folder.split_once('='));
    let cells = named.map(|(name, cell)| (decoded(name), decoded(if NULLS.contains(&cell) { "" } else { cell })));
    let mut folders = cells.filter(|(name, _)| !name.is_empty()).unique_by(|(name, _)| name.clone()).collect_vec();
    folders.reverse();
    folders
}
