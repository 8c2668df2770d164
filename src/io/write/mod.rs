//! Writes rows in each format, straight from their columns. A [`Target`] is staged whole, and committed afterwards.

mod cell;
mod column;
mod columnar;
pub mod csv;
mod data;
mod excel;
pub mod json;
mod outline;
mod replica;
pub(super) mod sqlite;
mod staging;
mod xml;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::format::{Compression, Format};
use super::{ReadError, Request};
use crate::control::Control;
use crate::value::Type;
pub use cell::{Cell, Cells};
pub use column::Column;
use csv::Csv;
pub use data::{Data, Part, Piece};
use excel::Sheet;
use json::{Json, Spelling};
pub use replica::{Original, keep_types};
pub use staging::{Staging, resolve};
use xml::Xml;

type Result<T, E = io::Error> = std::result::Result<T, E>;

/// A file, and how one bag is written in it.
#[derive(Clone)]
pub struct Target {
    pub path: PathBuf,
    /// How messages name it.
    pub shown: String,
    layout: Layout,
    compression: Option<Compression>,
}

#[derive(Clone)]
enum Layout {
    Csv(Csv),
    Json(Json),
    Parquet,
    Arrow {
        is_stream: bool,
    },
    Excel(Sheet),
    /// These two are written only in place of a source's file. The text is a table's name.
    Xml(Xml),
    Sqlite(String),
}

impl Layout {
    fn of(format: Format, request: &Request) -> Result<Self, ReadError> {
        let json =
            |is_lines| Self::Json(Json { is_lines, spelling: Spelling::Exported, path: Vec::new(), has_bom: false });
        Ok(match format {
            Format::Csv => Self::Csv(Csv::of(request, b',')?),
            Format::Tsv => Self::Csv(Csv::of(request, b'\t')?),
            Format::Json => json(false),
            Format::JsonLines => json(true),
            Format::Xml => {
                return Err(request
                    .error("rows are not written as XML")
                    .hint("JSON holds the same values; one `xml` value is written as it is"));
            }
            Format::Parquet => Self::Parquet,
            Format::Arrow => Self::Arrow { is_stream: request.location.ends_with(".arrows") },
            Format::Excel => Self::Excel(Sheet::of(request)?),
        })
    }
}

impl Target {
    /// The file that a request names, in the format of its extension.
    pub fn new(request: &Request) -> Result<Self, ReadError> {
        const FORMATS: &str =
            "the formats are csv, tsv, json and jsonl, each also with .gz or .zst, and parquet, arrow and xlsx";
        let unknown = || request.error("the extension names no format that can be exported").hint(FORMATS);
        let (format, compression) = match Format::of(&request.location, request) {
            Err(_) if request.given("format").is_none() => return Err(unknown()),
            found => found?,
        };
        let layout = Layout::of(format, request)?;
        let named = request.text_option("format", "text", Some)?.unwrap_or(&request.location);
        request.allow_options(match layout {
            Layout::Csv(_) => Csv::OPTIONS,
            Layout::Json(_) => &[],
            _ if compression.is_some() => return Err(unknown()),
            // The other kinds of workbook are only read.
            Layout::Excel(_) if !named.to_lowercase().ends_with("xlsx") => return Err(unknown()),
            Layout::Excel(_) => Sheet::OPTIONS,
            _ => &[],
        })?;
        Ok(Self::at(request, layout, compression))
    }

    fn at(request: &Request, layout: Layout, compression: Option<Compression>) -> Self {
        Self { path: request.path(), shown: request.shown(), layout, compression }
    }

    /// Whether the format holds rows of this type.
    pub fn check(&self, row: &Type) -> Result<(), ReadError> {
        let checked = match &self.layout {
            Layout::Csv(_) => Column::flat(row, "CSV").map(drop),
            Layout::Json(_) | Layout::Xml(_) | Layout::Sqlite(_) => Ok(()),
            Layout::Parquet => columnar::check(row, "Parquet"),
            Layout::Arrow { .. } => columnar::check(row, "Arrow"),
            Layout::Excel(_) => excel::columns(row).map(drop),
        };
        checked.map_err(|error| failure(&self.shown, &error))
    }

    pub fn is_workbook(&self) -> bool {
        matches!(self.layout, Layout::Excel(_))
    }

    /// Another sheet of the same workbook.
    pub fn sheet(&self, name: &str) -> Result<Self, ReadError> {
        match &self.layout {
            Layout::Excel(sheet) if Sheet::is_name(name) => {
                Ok(Self { layout: Layout::Excel(Sheet { name: name.into(), ..sheet.clone() }), ..self.clone() })
            }
            _ => Err(ReadError::at(&self.shown, format!("`{name}` cannot name a sheet"))
                .hint(format!("give it {}", Sheet::NAMES))),
        }
    }
}

impl Staging {
    /// Writes one file whose bytes are ready.
    pub fn write_bytes(&mut self, path: &Path, shown: &str, bytes: &[u8], control: &Control) -> Result<(), ReadError> {
        self.stage(path, shown.into(), control, |out| out.write_all(bytes)).map_err(|error| failure(shown, &error))
    }

    /// Writes one file: a bag, or the several that its format can hold. Gives what users should hear of once it is there.
    pub fn write(&mut self, bags: &[(Target, Data)], control: &Control) -> Result<Vec<String>, ReadError> {
        let Target { path, shown, .. } = &bags[0].0;
        let remarks = match self.is_dry {
            true => staging::replaced(&resolve(path)).and_then(|_| encode(&mut Nowhere(control), bags, control)),
            false => self.stage(path, shown.clone(), control, |out| encode(out, bags, control)),
        };
        let remarks = remarks.map_err(|error| failure(shown, &error))?;
        Ok(remarks.into_iter().map(|remark| format!("{shown}: {remark}")).collect())
    }
}

/// Where a dry run writes.
pub(super) struct Nowhere<'a>(pub &'a Control);

impl Write for Nowhere<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        check_cancelled(self.0).map(|()| bytes.len())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

fn encode(out: &mut (dyn Write + Send), bags: &[(Target, Data)], control: &Control) -> Result<Vec<String>> {
    let (Target { layout, compression, .. }, data) = &bags[0];
    // A source may be a file of any format that was compressed afterwards.
    if compression.is_some() && !matches!(layout, Layout::Csv(_) | Layout::Json(_)) {
        let plain = bags.iter().map(|(target, data)| (Target { compression: None, ..target.clone() }, data.clone()));
        let mut bytes = Vec::new();
        let remarks = encode(&mut bytes, &plain.collect_vec(), control)?;
        return out.write_all(&data::compress(bytes, *compression)?).map(|()| remarks);
    }
    macro_rules! tables {
        ($kind:ident) => {
            bags.iter()
                .filter_map(
                    |(target, data)| if let Layout::$kind(it) = &target.layout { Some((it, data)) } else { None },
                )
                .collect_vec()
        };
    }
    match layout {
        Layout::Csv(csv) => return Ok(csv.remark(csv.write(out, data, *compression)?).into_iter().collect()),
        Layout::Json(_) => json::write(out, &tables!(Json), *compression)?,
        Layout::Xml(_) => xml::write(out, &tables!(Xml))?,
        Layout::Sqlite(_) => sqlite::write(out, &tables!(Sqlite))?,
        Layout::Parquet => columnar::parquet(out, data)?,
        Layout::Arrow { is_stream } => columnar::arrow(out, data, *is_stream)?,
        Layout::Excel(_) => return excel::write(out, &tables!(Excel), control),
    }
    Ok(Vec::new())
}

/// The error for what a format cannot hold. Any advice follows the last semicolon.
pub(super) fn refusal(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message.into())
}

pub(super) fn failure(shown: impl Display, error: &io::Error) -> ReadError {
    let message = error.to_string();
    match message.rsplit_once("; ").filter(|_| error.kind() == ErrorKind::InvalidData) {
        Some((cause, advice)) => ReadError::at(shown, cause).hint(advice),
        None => ReadError::at(shown, format!("the file cannot be written: {message}")),
    }
}

pub(super) fn check_cancelled(control: &Control) -> Result<()> {
    if control.is_cancelled() { Err(io::Error::other("cancelled")) } else { Ok(()) }
}
