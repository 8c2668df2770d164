//! Delimited text. The head of each file gives its dialect and header; [`super::text`] takes it from there.

mod footer;
mod grid;
mod header;
mod layout;
mod marks;
mod options;
#[cfg(test)]
mod properties;
mod scan;
mod separators;
mod survey;
#[cfg(test)]
mod tests;
mod typing;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cells::{Evidence, Reading, Spelling};
use super::text::{self, Column, Names, Piece, Rows, Survey, Syntax, Task, TextFile, in_parallel};
use super::{Input, ReadError, Request, Table};
use crate::control::Control;
use crate::value::Name;
use footer::Footer;
use grid::Grid;
use header::Header;
use options::Options;
use survey::Seen;

/// `usual_delimiter` is the one that the file's extension promises.
pub fn open(
    inputs: &[Input],
    usual_delimiter: u8,
    request: &Request,
    control: &Control,
) -> Result<Arc<dyn Table>, ReadError> {
    let options = Options::of(request)?;
    text::open(inputs, options.encoding, request, control, |files| {
        let headers = in_parallel(files, |file| {
            request.stop_if_cancelled(control)?;
            let mut header = file.head(|text| header::find(text, &options, usual_delimiter))??;
            header.footer = Footer::find(file, &header, request, control)?;
            Ok::<_, ReadError>(header)
        });
        Csv::new(files, headers.into_iter().try_collect()?, &options, request)
    })
}

#[derive(Clone, Serialize, Deserialize)]
struct Csv {
    fields: Vec<Field>,
    files: Vec<File>,
    spelling: Spelling,
    /// Whether the option `header` is given.
    is_header_certain: bool,
}

/// A column of the files, which is one of the table's unless it has neither a name nor values.
#[derive(Clone, Serialize, Deserialize)]
struct Field {
    name: String,
    /// The first file that has it, if its header cell is empty.
    nameless_in: Option<usize>,
    /// The evidence before any cell is seen.
    blank: Evidence,
}

#[derive(Clone, Serialize, Deserialize)]
struct File {
    header: Header,
    /// Which cell of a row is each field's. Only a nameless one may be missing.
    positions: Vec<Option<usize>>,
    /// The first file that seems to write numbers as this one does, unless all do.
    group: Option<usize>,
}

impl Csv {
    fn new(files: &[TextFile], headers: Vec<Header>, options: &Options, request: &Request) -> Result<Self, ReadError> {
        for (file, header) in files.iter().zip(&headers).skip(1) {
            header.agree(file, &headers[0], &files[0])?;
        }
        let named = headers.iter().enumerate().flat_map(|(file, header)| {
            let columns = header.names.iter().enumerate();
            columns.map(move |(position, name)| (name, header.is_nameless(position).then_some(file)))
        });
        let named = named.unique_by(|(name, _)| *name).collect_vec();
        let declared =
            request.declared_types(&named.iter().map(|(name, _)| Name::from(name.as_str())).collect_vec())?;
        // Spreadsheets write semicolons where the decimal mark is a comma.
        let leans_to_comma = headers.iter().any(|header| header.dialect.delimiter == b';');
        let spelling = Spelling { leans_to_comma, ..options.spelling.clone() };
        let fields = named.into_iter().zip(declared).map(|((name, nameless_in), declared)| Field {
            name: name.clone(),
            nameless_in,
            blank: Evidence::new(declared, &spelling),
        });
        let fields = fields.collect_vec();
        let styles = headers.iter().map(|header| (header.dialect.delimiter, header.has_decimal_commas)).collect_vec();
        let firsts: HashMap<_, _> = styles.iter().enumerate().rev().map(|(file, style)| (style, file)).collect();
        let files = headers.into_iter().zip(&styles).map(|(header, style)| {
            let positions: HashMap<_, _> = header.names.iter().zip(0..).collect();
            let positions = fields.iter().map(|field| positions.get(&field.name).copied()).collect();
            File { positions, header, group: (firsts.len() > 1).then(|| firsts[style]) }
        });
        Ok(Self { files: files.collect(), fields, spelling, is_header_certain: options.header.is_some() })
    }

    fn grid<'a>(&'a self, piece: &'a Piece) -> Grid<'a> {
        Grid::new(piece, &self.files[piece.file()].header)
    }
}

impl Syntax for Csv {
    type Evidence = Seen;
    /// The field, and how its cells are read.
    type Reading = (usize, Reading);

    fn body(&self, file: usize) -> (u64, u64) {
        self.files[file].header.body
    }

    fn guess_start(&self, file: usize, bytes: &[u8], reach: usize) -> Option<usize> {
        text::among_lines(bytes, reach, |lines| self.files[file].header.guess_start(lines))
    }

    fn survey(&self, piece: &Piece, task: &Task<Self::Reading>) -> Result<Survey<Seen>, ReadError> {
        Ok(survey::run(self, piece, task))
    }

    fn merge(whole: &mut Seen, part: Seen) {
        whole.merge(part);
    }

    fn columns(&self, seen: &Seen) -> Vec<Column<Self::Reading>> {
        typing::columns(self, seen)
    }

    fn needs(&self, seen: &Seen, asked: &Names) -> Names {
        typing::needs(self, seen, asked)
    }

    fn check(&self, seen: &Seen, asked: &Names, rows: &Rows) -> Result<(), ReadError> {
        typing::check(self, seen, asked, rows)
    }

    fn read(
        &self,
        piece: &Piece,
        columns: &[Column<Self::Reading>],
        selection: Option<&BooleanBuffer>,
    ) -> Vec<ArrayRef> {
        let (mut grid, positions) = (self.grid(piece), &self.files[piece.file()].positions);
        if let Some(selection) = selection {
            grid.select(selection.set_indices());
        }
        let read = |Column { reading: (field, reading), .. }: &Column<Self::Reading>| {
            reading.array(grid.column(positions[*field]))
        };
        columns.iter().map(read).collect()
    }

    fn starts(&self, piece: &Piece) -> Vec<usize> {
        let grid = self.grid(piece);
        (0..grid.len()).map(|row| grid.span(row).start).collect()
    }
}
