//! Files that stand in for a source's own, and that its declaration reads.

use itertools::Itertools;

use super::json::Spelling;
use super::{Layout, Target};
use crate::control::Control;
use crate::io::format::{Compression, Format};
use crate::io::input::Input;
use crate::io::{ReadError, Request, excel};
use crate::value::{Name, Quoted, Type, Value};

/// One of a source's files.
pub struct Original {
    /// As the places of its rows name it.
    pub name: Name,
    format: Format,
    compression: Option<Compression>,
}

impl Original {
    pub(in crate::io) fn new(input: &Input, format: Format) -> Self {
        Self { name: input.shown().clone(), format, compression: input.compression() }
    }

    /// The extensions that say its format.
    pub fn extension(&self) -> String {
        let suffix = self.compression.map(|compression| if compression == Compression::Gzip { ".gz" } else { ".zst" });
        format!("{}{}", self.format.extension(), suffix.unwrap_or_default())
    }
}

impl Target {
    /// A stand-in for the `file` of a source, at a location in a folder.
    pub fn replica(source: &Request, file: &Original, folder: &Request, location: &str) -> Result<Self, ReadError> {
        const SHARED: [&str; 5] = ["delimiter", "decimal", "header", "encoding", "sheet"];
        let given = |name: &str| source.options.iter().find(|(option, _)| **option == *name).map(|(_, value)| value);
        let is_shared = |(name, value): &&(Name, Value)| SHARED.contains(&&**name) && !matches!(value, Value::Int(_));
        let options = source.options.iter().filter(is_shared).cloned().collect();
        let request = Request { options, ..folder.within(location) };
        let skip = if let Some(Value::Int(lines)) = given("skip") { *lines as usize } else { 0 };
        let mut layout = Layout::of(file.format, &request)?;
        match &mut layout {
            Layout::Csv(csv) => {
                (csv.skip, csv.keeps_formulas, csv.is_replica) = (skip, true, true);
                if let Some(Value::Text(quote)) = given("quote") {
                    csv.quote = quote.bytes().next();
                }
            }
            Layout::Json(json) => json.spelling = Spelling::Typed,
            Layout::Excel(sheet) => {
                let excel::Options { first_row, columns, .. } = excel::Options::of(source)?;
                (sheet.skip, sheet.left) = (first_row.map_or(0, |row| row as usize - 1), *columns.start() as u16);
                if let Some(Value::Int(number)) = given("sheet") {
                    (sheet.name, sheet.number) = (format!("Sheet{number}"), Some(*number as usize));
                }
            }
            Layout::Parquet | Layout::Arrow { .. } => {}
        }
        Ok(Self::at(&request, layout, file.compression))
    }

    /// Whether both can be written in one file.
    pub fn goes_with(&self, other: &Self) -> bool {
        match (&self.layout, &other.layout) {
            (Layout::Excel(one), Layout::Excel(other)) => one.name.to_lowercase() != other.name.to_lowercase(),
            _ => false,
        }
    }
}

/// How reading a replica fails to give so many rows of this type, if it does.
pub fn difference(replica: &Request, row: &Type, count: usize, control: &Control) -> Option<String> {
    let table = crate::io::open(replica, control).and_then(|source| {
        let all = (0..source.table.columns().len()).collect_vec();
        Ok(source.table.settle(&all, control)?.unwrap_or(source.table))
    });
    let table = match table {
        Ok(table) => table,
        Err(ReadError { message, hint }) => return Some([message].into_iter().chain(hint).join("; ")),
    };
    let found = Type::Record(table.columns().into());
    let differs = |(name, ty): &(Name, Type)| match found.position(name).map(|column| found.part(column)) {
        None => Some(format!("it has no column `{name}`")),
        Some(found) if found.widen(&ty.unordered()) == Some(ty.unordered()) => None,
        Some(found) => Some(format!("`{name}` reads as {found} unless the source declares `{}: {ty}`", Quoted(name))),
    };
    let read = table.parts().last().map_or(0, |rows| rows.end as usize);
    let lost = (read != count).then(|| format!("it gives {read} rows of {count}"));
    Some(lost.into_iter().chain(row.fields().iter().filter_map(differs)).take(5).join("; ")).filter(|it| !it.is_empty())
}
