//! The table over some text files, which learns its columns as they are asked for.

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use encoding_rs::Encoding;
use itertools::Itertools;

use super::knowledge::Knowledge;
use super::pass::Pass;
use super::rows::Part;
use super::{Column, Names, Rows, Setup, Syntax, TextFile};
use crate::control::Control;
use crate::io::cache::Entry;
use crate::io::{Batches, Input, Place, ReadError, Reject, Request, Spot, Table, batch_schema, batches};
use crate::value::{Name, Type, Value};

/// What stays the same as a table is settled.
struct Origin {
    files: Vec<TextFile>,
    request: Request,
    setup: Setup,
}

#[derive(Clone)]
struct TextTable<S: Syntax> {
    origin: Arc<Origin>,
    entry: Option<Entry>,
    known: Knowledge<S>,
    columns: Vec<Column<S::Reading>>,
    schema: Vec<(Name, Type)>,
    /// The columns that have been asked for and are certain.
    settled: Names,
    /// `None` until the table is first settled.
    counted: Option<Arc<Counted>>,
}

struct Counted {
    rows: Vec<Range<u64>>,
    rejects: Vec<Reject>,
    /// The lines of a part's rows, counted from its first, once they are asked for.
    lines: Vec<OnceLock<Vec<u32>>>,
}

/// `start` reads the heads of the files, unless the cache knows them. The option `onError` is read here.
pub fn open<S: Syntax>(
    inputs: &[Input],
    encoding: &'static Encoding,
    request: &Request,
    control: &Control,
    start: impl FnOnce(&[TextFile]) -> Result<S, ReadError>,
) -> Result<Arc<dyn Table>, ReadError> {
    let (rejects, setup) = (request.rejects_bad_rows()?, Setup::current());
    let files = inputs
        .iter()
        .enumerate()
        .map(|(index, input)| TextFile::new(index, input.clone(), encoding).read_as::<S>(rejects));
    let entry =
        setup.cache.as_ref().filter(|_| !control.is_confined()).and_then(|folder| Entry::of(folder, inputs, request));
    let origin = Arc::new(Origin { files: files.collect(), request: request.clone(), setup });
    if let Some(known) = entry.as_ref().and_then(Entry::load) {
        return Ok(Arc::new(TextTable::<S>::new(origin, entry, known)));
    }
    let syntax = start(&origin.files)?;
    let evidence = origin.pass(&syntax, control).sample()?;
    let size: u64 = origin.files.iter().map(TextFile::size).sum::<Result<_, _>>()?;
    let is_small = size <= 2 * origin.setup.part_bytes as u64;
    let mut table = TextTable::new(origin, entry.filter(|_| !is_small), Knowledge::new(syntax, evidence));
    while is_small && !table.is_settled() {
        table.make_certain(&(0..table.columns.len()).collect_vec(), control)?;
    }
    Ok(Arc::new(table))
}

impl Origin {
    /// A pass that examines every column and keeps nothing.
    fn pass<'a, S: Syntax>(&'a self, syntax: &'a S, control: &'a Control) -> Pass<'a, S> {
        let Self { files, request, setup: Setup { part_bytes, .. } } = self;
        Pass {
            syntax,
            files,
            request,
            control,
            part_bytes: *part_bytes,
            examined: None,
            converted: &[],
            room: 0.into(),
        }
    }
}

impl<S: Syntax> TextTable<S> {
    fn new(origin: Arc<Origin>, entry: Option<Entry>, known: Knowledge<S>) -> Self {
        let (columns, schema, settled, counted) = Default::default();
        let mut table = Self { origin, entry, known, columns, schema, settled, counted };
        table.update_columns();
        table
    }

    fn update_columns(&mut self) {
        self.columns = self.known.syntax.columns(&self.known.evidence);
        self.schema = self.columns.iter().map(|column| (column.name.clone(), column.ty.clone())).collect();
    }

    fn make_certain(&mut self, columns: &[usize], control: &Control) -> Result<(), ReadError> {
        self.settled.extend(columns.iter().map(|column| self.columns[*column].name.to_string()));
        if self.counted.is_none() && self.known.parts.is_some() {
            self.count(self.recall_rejects(control)?);
        }
        // What a survey finds may call for other columns.
        loop {
            let missing = &self.known.syntax.needs(&self.known.evidence, &self.settled) - &self.known.examined;
            if missing.is_empty() && self.counted.is_some() {
                let rows = Rows { files: &self.origin.files, parts: self.known_parts(), request: &self.origin.request };
                return self.known.syntax.check(&self.known.evidence, &self.settled, &rows);
            }
            self.survey(missing, control)?;
        }
    }

    fn survey(&mut self, examined: Names, control: &Control) -> Result<(), ReadError> {
        let is_converted = |name: &str| examined.contains(name) && self.settled.contains(name);
        let converted = self.columns.iter().filter(|column| is_converted(&column.name)).cloned().collect_vec();
        let room = (self.origin.setup.kept_bytes.saturating_sub(self.known.kept_bytes()) as isize).into();
        let pass = Pass {
            examined: Some(&examined),
            converted: &converted,
            room,
            ..self.origin.pass(&self.known.syntax, control)
        };
        let findings = self.known.parts.as_ref().map_or_else(|| pass.first(), |parts| pass.again(parts))?;
        let rejects = self.known.learn(examined, converted, findings);
        self.update_columns();
        if self.counted.is_none() {
            self.count(rejects);
        }
        self.entry.iter().for_each(|entry| entry.store(&self.known));
        Ok(())
    }

    /// The cache knows where the rejects are, but holds none of their text.
    fn recall_rejects(&self, control: &Control) -> Result<Vec<Reject>, ReadError> {
        let flawed = self.known_parts().iter().filter(|part| !part.holes.is_empty());
        let flawed = flawed.map(|part| Part { holes: Vec::new(), ..*part }).collect_vec();
        let none = Names::new();
        Ok(Pass { examined: Some(&none), ..self.origin.pass(&self.known.syntax, control) }.again(&flawed)?.rejects)
    }

    fn count(&mut self, rejects: Vec<Reject>) {
        let ends = self.known_parts().iter().scan(0, |end, part| {
            *end += part.rows as u64;
            Some(*end - part.rows as u64..*end)
        });
        let rows = ends.collect_vec();
        self.counted = Some(Arc::new(Counted { lines: vec![OnceLock::new(); rows.len()], rows, rejects }));
    }

    fn counted(&self) -> &Counted {
        self.counted.as_ref().expect("a table is settled before its rows are used")
    }

    fn known_parts(&self) -> &[Part] {
        self.known.parts.as_deref().unwrap_or_default()
    }

    fn settled_column(&self, column: usize) -> &Column<S::Reading> {
        let column = &self.columns[column];
        assert!(self.settled.contains(&*column.name), "column `{}` is read while its type is a guess", column.name);
        column
    }

    /// The line of a part's row.
    fn line(&self, index: usize, row: usize) -> Result<u64, ReadError> {
        let (part, lines) = (&self.known_parts()[index], &self.counted().lines[index]);
        if !S::CUTS_LINES && part.lines == part.rows as u64 {
            return Ok(part.line + row as u64);
        }
        if lines.get().is_none() {
            part.with_piece(&self.origin.files, |piece| {
                let found = piece.lines_at(self.known.syntax.starts(piece));
                lines.get_or_init(|| found.map(|line| (line - part.line) as u32).collect());
            })?;
        }
        Ok(part.line + u64::from(lines.wait()[row]))
    }
}

impl<S: Syntax> Table for TextTable<S> {
    fn columns(&self) -> &[(Name, Type)] {
        &self.schema
    }

    fn is_settled(&self) -> bool {
        self.counted.is_some() && self.columns.iter().all(|column| self.settled.contains(&*column.name))
    }

    fn settle(&self, columns: &[usize], control: &Control) -> Result<Option<Arc<dyn Table>>, ReadError> {
        if self.counted.is_some() && columns.iter().all(|column| self.settled.contains(&*self.columns[*column].name)) {
            return Ok(None);
        }
        let mut table = self.clone();
        table.make_certain(columns, control)?;
        Ok(Some(Arc::new(table)))
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.counted().rows
    }

    fn bounds(&self, part: usize, column: usize) -> Option<(Value, Value)> {
        let column = self.settled_column(column);
        self.known.kept(column)?.bounds[part]?.values(&column.ty)
    }

    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError> {
        const FITS: &str = "each array has its column's type, and a value for each row";
        let (schema, columns) =
            (batch_schema(self, columns), columns.iter().map(|column| self.settled_column(*column)));
        let kept = |column: &Column<S::Reading>| self.known.kept(column)?.arrays.get(part)?.as_ref();
        let unkept = columns.clone().filter(|column| kept(column).is_none()).cloned().collect_vec();
        let mut fresh = if unkept.is_empty() {
            Vec::new().into_iter()
        } else {
            let part = &self.known_parts()[part];
            part.with_piece(&self.origin.files, |piece| self.known.syntax.read(piece, &unkept, selection))?.into_iter()
        };
        let selection = selection.map(|selection| BooleanArray::new(selection.clone(), None));
        let select =
            |array: &ArrayRef| selection.as_ref().map_or(array.clone(), |rows| filter(array, rows).expect(FITS));
        let arrays = columns.filter_map(|column| kept(column).map(select).or_else(|| fresh.next()));
        Ok(batches(RecordBatch::try_new(schema, arrays.collect()).expect(FITS)))
    }

    fn places(&self, rows: &[u64]) -> Result<Vec<Place>, ReadError> {
        let place = |row: &u64| {
            let part = self.parts().partition_point(|rows| rows.end <= *row);
            let line = self.line(part, (row - self.parts()[part].start) as usize)?;
            Ok(Place { file: self.origin.files[self.known_parts()[part].file].shown().clone(), spot: Spot::Line(line) })
        };
        rows.iter().map(place).collect()
    }

    fn rejects(&self) -> &[Reject] {
        self.counted.as_ref().map_or(&[], |counted| &counted.rejects)
    }
}

impl<S: Syntax> Debug for TextTable<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextTable")
            .field("schema", &self.schema)
            .field("settled", &self.settled)
            .finish_non_exhaustive()
    }
}
