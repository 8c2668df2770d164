//! What every format's tests share, and the tests of finding and loading a file.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use flate2::write::GzEncoder;
use itertools::Itertools;
use tempfile::TempDir;

use super::{BATCH_ROWS, ReadError, Request, Table, nested_type, open};
use crate::control::Control;
use crate::value::{Name, Type, Value};

/// A file in a folder of its own, and the request to read it.
pub struct Fixture {
    folder: TempDir,
    name: String,
    declared: Vec<(Name, Type)>,
    options: Vec<(Name, Value)>,
    pub control: Control,
}

impl Fixture {
    pub fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join(name), content).unwrap();
        Self { folder, name: name.into(), declared: Vec::new(), options: Vec::new(), control: Control::default() }
    }

    /// The request for another location in the same folder.
    pub fn at(self, location: &str) -> Self {
        Self { name: location.into(), ..self }
    }

    pub fn declare(mut self, column: &str, ty: Type) -> Self {
        self.declared.push((column.into(), ty));
        self
    }

    pub fn with(mut self, option: &str, value: Value) -> Self {
        self.options.push((option.into(), value));
        self
    }

    pub fn with_text(self, option: &str, text: &str) -> Self {
        self.with(option, Value::text(text))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(&self.name)
    }

    pub fn open_unsettled(&self) -> Result<Arc<dyn Table>, ReadError> {
        let (folder, location) = (self.folder.path().into(), self.name.as_str().into());
        let request = Request {
            folder,
            location,
            declared: self.declared.clone(),
            key: Vec::new(),
            options: self.options.clone(),
        };
        Ok(open(&request, &self.control)?.table)
    }

    pub fn open(&self) -> Result<Arc<dyn Table>, ReadError> {
        let mut table = self.open_unsettled()?;
        while let Some(settled) = table.settle(&(0..table.columns().len()).collect_vec(), &self.control)? {
            table = settled;
        }
        Ok(table)
    }

    /// The columns and then the rows, a line each.
    pub fn try_show(&self) -> Result<String, ReadError> {
        let table = self.open()?;
        let mut lines = vec![table.columns().iter().map(|(name, ty)| format!("{name}:{ty:?}")).join(" ")];
        for part in (0..table.parts().len()).filter(|_| !table.columns().is_empty()) {
            lines.extend(rows(&*table, part, &(0..table.columns().len()).collect_vec(), None)?);
        }
        Ok(lines.join("\n"))
    }

    #[track_caller]
    pub fn gives(&self, expected: &str) {
        assert_eq!(self.try_show().unwrap(), expected);
    }

    /// Like [`Self::gives`], with the type of a row as a script would write it.
    #[track_caller]
    pub fn holds(&self, row: &str, rows: &str) {
        assert_eq!(Type::Record(self.open().unwrap().columns().into()).to_string(), row);
        assert_eq!(self.try_show().unwrap().split_once('\n').unwrap_or_default().1, rows);
    }

    pub fn places(&self) -> Vec<String> {
        let table = self.open().unwrap();
        let places = table.places(&table.parts().iter().cloned().flatten().collect_vec()).unwrap();
        places.iter().map(ToString::to_string).collect()
    }

    #[track_caller]
    pub fn fails(&self, mentions: &[&str]) {
        let error = self.try_show().unwrap_err();
        let said = format!("{} {}", error.message, error.hint.unwrap_or_default());
        assert!(said.starts_with(&self.name) && mentions.iter().all(|mention| said.contains(mention)), "{said}");
    }
}

/// Each row as its cells with `|` between them, and `-` for null.
pub fn rows(
    table: &dyn Table,
    part: usize,
    columns: &[usize],
    selection: Option<&BooleanBuffer>,
) -> Result<Vec<String>, ReadError> {
    let options = FormatOptions::new().with_null("-");
    let mut rows = Vec::new();
    for batch in table.read(part, columns, selection)? {
        let batch = batch?;
        assert!(batch.num_rows() <= BATCH_ROWS);
        for (array, &column) in batch.columns().iter().zip_eq(columns) {
            assert_eq!(*array.data_type(), nested_type(&table.columns()[column].1));
        }
        let cells = batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options).unwrap()).collect_vec();
        rows.extend((0..batch.num_rows()).map(|row| cells.iter().map(|cells| cells.value(row)).join("|")));
    }
    Ok(rows)
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_extension_names_the_format_in_any_case() {
    Fixture::new("t.CSV", "a,b\n1,2").gives("a:Int b:Int\n1|2");
    Fixture::new("t.txt", "a\tb\n1\t2").gives("a:Int b:Int\n1|2");
    Fixture::new("t.Tsv.GZ", gzip("a\nx, y")).gives("a:Text\nx, y");
    for name in ["t.xyz", "t", "t.gz"] {
        Fixture::new(name, "a\n1").fails(&["extension", "parquet", "format:"]);
    }
}

#[test]
fn gzip_is_read_whole_or_not_at_all() {
    Fixture::new("t.csv.gz", [gzip("a\n1\n"), gzip("2\n")].concat()).gives("a:Int\n1\n2");
    let whole = gzip("a\n1\n2\n");
    Fixture::new("t.csv.gz", &whole[..whole.len() - 3]).fails(&["truncated"]);
    Fixture::new("t.csv.gz", "name,price\nbolt,1\n").fails(&["not gzip"]);
}

#[test]
fn a_missing_file_suggests_its_neighbour() {
    let fixture = Fixture { name: "order.csv".into(), ..Fixture::new("orders.csv", "a\n1") };
    fixture.fails(&["no such file", "`orders.csv`"]);
    fs::create_dir(fixture.path()).unwrap();
    fixture.fails(&["folder"]);
}

#[test]
fn a_mistaken_request_says_what_was_meant() {
    let file = || Fixture::new("t.csv", "price\n1");
    file().with_text("delimeter", ";").fails(&["unknown option `delimeter`", "`delimiter`"]);
    file().with_text("header", "no").fails(&["`header` must be true or false"]);
    file().with_text("delimiter", "||").fails(&["`delimiter` must be one"]);
    file().with_text("dateFormat", "DD/MM/YYYY").fails(&["%d/%m/%Y"]);
    file().with("skip", Value::Int(-1)).fails(&["`skip`"]);
    file().declare("prize", Type::Int).fails(&["no column `prize`", "`price`"]);
}

#[test]
fn reading_is_counted_and_can_be_cancelled() {
    let fixture = Fixture::new("t.csv", "a\n1\n\n2\n");
    fixture.open().unwrap();
    assert_eq!(fixture.control.progress().1, 2);
    fixture.control.cancel();
    fixture.fails(&["cancelled"]);
}
