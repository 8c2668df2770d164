//! Files that stand in for a source's own, and that its declaration reads.

use std::io::Write;

use itertools::Itertools;

use super::json::Spelling;
use super::{Column, Data, Layout, Staging, Target, Xml, failure};
use crate::control::Control;
use crate::io::format::{Compression, Format};
use crate::io::input::{Files, Input};
use crate::io::listed::{self, List};
use crate::io::{Connections, ReadError, Request, Source, Table, excel};
use crate::value::{Name, Quoted, Type, Value};

/// One of a source's files.
pub struct Original {
    /// As the places of its rows name it.
    pub name: Name,
    /// A SQLite file has none.
    format: Option<Format>,
    compression: Option<Compression>,
}

impl Original {
    /// The files that a source's rows are in. A query's rows are in none.
    pub fn all(source: &Source, request: &Request) -> Vec<Self> {
        let Some(Files { inputs, format, .. }) = &source.files else {
            let file = request.sqlite_file().filter(|_| request.given("query").is_none());
            return Vec::from_iter(file.map(|file| Self { name: file.into(), format: None, compression: None }));
        };
        let original = |input: &Input| Self {
            name: input.shown().clone(),
            format: Some(*format),
            compression: input.compression(),
        };
        inputs.iter().map(original).collect()
    }

    /// The extensions that say its format.
    pub fn extension(&self) -> String {
        let suffix = self.compression.map(|compression| if compression == Compression::Gzip { ".gz" } else { ".zst" });
        format!("{}{}", self.format.map_or("sqlite", Format::extension), suffix.unwrap_or_default())
    }
}

impl Target {
    /// A stand-in for the `file` of a source, at a location in a folder.
    pub fn replica(source: &Request, file: &Original, folder: &Request, location: &str) -> Result<Self, ReadError> {
        const SHARED: [&str; 5] = ["delimiter", "decimal", "header", "encoding", "sheet"];
        let text = |name| source.text_option(name, "text", Some);
        let is_shared = |(name, value): &&(Name, Value)| SHARED.contains(&&**name) && !matches!(value, Value::Int(_));
        let options = source.options.iter().filter(is_shared).cloned().collect();
        let request = Request { options, ..folder.within(location) };
        let skip = if let Some(Value::Int(lines)) = source.given("skip") { *lines as usize } else { 0 };
        let mut layout = match file.format {
            None => {
                let table = text("table")?.map_or("rows", |table| table.strip_prefix("main.").unwrap_or(table));
                let quoted = table.strip_prefix('"').and_then(|table| table.strip_suffix('"'));
                Layout::Sqlite(quoted.map_or(table.into(), |table| table.replace("\"\"", "\"")))
            }
            Some(Format::Xml) => Layout::Xml(Xml::new(text("rows")?.unwrap_or("row"), text("decimal")?.unwrap_or("."))),
            Some(format) => Layout::of(format, &request)?,
        };
        match &mut layout {
            Layout::Csv(csv) => {
                (csv.skip, csv.keeps_formulas, csv.is_replica) = (skip, true, true);
                csv.quote = text("quote")?.map_or(csv.quote, |quote| quote.bytes().next());
            }
            Layout::Json(json) => {
                (json.spelling, json.path) = (Spelling::Typed, crate::io::json::path(source)?.unwrap_or_default());
                // The mark overrides the encoding.
                json.has_bom = source.given("encoding").is_some();
            }
            Layout::Excel(sheet) => {
                let excel::Options { first_row, columns, .. } = excel::Options::of(source)?;
                (sheet.skip, sheet.left) = (first_row.map_or(0, |row| row as usize - 1), *columns.start() as u16);
                if let Some(Value::Int(number)) = source.given("sheet") {
                    (sheet.name, sheet.number) = (format!("Sheet{number}"), Some(*number as usize));
                }
            }
            _ => {}
        }
        Ok(Self::at(&request, layout, file.compression))
    }

    /// Whether both can be written in one file.
    pub fn goes_with(&self, other: &Self) -> bool {
        let part_ways = |one: &[String], other: &[String]| !one.starts_with(other) && !other.starts_with(one);
        match (&self.layout, &other.layout) {
            (Layout::Excel(one), Layout::Excel(other)) => one.name.to_lowercase() != other.name.to_lowercase(),
            (Layout::Sqlite(one), Layout::Sqlite(other)) => !one.eq_ignore_ascii_case(other),
            (Layout::Json(one), Layout::Json(other)) => part_ways(&one.path, &other.path),
            (Layout::Xml(one), Layout::Xml(other)) => part_ways(&one.path, &other.path),
            _ => false,
        }
    }
}

/// Reads a replica whole, as it is declared, and looks at it. A blank one has nothing to look at.
fn inspect<T>(
    replica: &Request,
    data: &Data,
    control: &Control,
    look: impl FnOnce(&dyn Table) -> Result<Vec<T>, ReadError>,
) -> Result<Vec<T>, ReadError> {
    let connections = Connections::default();
    let found = connections.open_as_declared(replica, control).and_then(|source| {
        if source.is_blank() && data.count() == 0 {
            return Ok(Vec::new());
        }
        let table = source.table;
        let all = (0..table.columns().len()).collect_vec();
        look(&*table.settle(&all, control)?.unwrap_or(table))
    });
    connections.close();
    found
}

/// The columns that a replica gives other types, as far as declaring them helps. If it cannot be read, that is all.
fn lost_types(replica: &Request, data: &Data, control: &Control) -> Vec<(Name, Type)> {
    let is_xml = matches!(Format::of(&replica.location, replica), Ok((Format::Xml, _)));
    let can_be_declared = |(name, ty): &&(Name, Type)| {
        let is_nested = ty.is_compound() || matches!(ty, Type::Bag { .. });
        *ty != Type::Null && (is_xml || !is_nested) && replica.declared.iter().all(|(declared, _)| declared != name)
    };
    let columns = data.ty.fields().iter().filter(can_be_declared).cloned();
    let lost = inspect(replica, data, control, |table| {
        let is_lost = |(name, ty): &(Name, Type)| match table.columns().iter().find(|(found, _)| found == name) {
            // A declared decimal takes its scale from the data too.
            Some((_, found)) => found.to_string() != ty.to_string(),
            None => is_xml && (ty.is_compound() || matches!(ty, Type::Bag { .. })),
        };
        Ok(columns.clone().filter(is_lost).collect())
    });
    lost.unwrap_or_else(|_| columns.collect())
}

/// Lists the types that a replica's rows no longer show in a file beside it. Says how it still differs, if it does.
pub fn keep_types(replica: &Request, data: &Data, control: &Control) -> Result<Option<String>, ReadError> {
    const MOST_LISTED: usize = 5;
    let mut replica = replica.clone();
    if let Some((path, subject)) = listed::locate(&replica) {
        let (old, lost, shown) = (List::read(&path)?, lost_types(&replica, data, control), path.display().to_string());
        let mut list = old.clone();
        list.set(subject, &lost);
        if list != old {
            if path.is_symlink() {
                return Err(ReadError::at(shown, "this is a link, which may lead out of the folder").hint("remove it"));
            }
            let mut staging = Staging::default();
            let write = |out: &mut (dyn Write + Send)| writeln!(out, "{}", serde_json::to_string_pretty(&list)?);
            staging.stage(&path, shown.clone(), control, write).map_err(|error| failure(shown, &error))?;
            staging.commit()?;
        }
        replica.declared.extend(lost);
    }
    let found = inspect(&replica, data, control, |table| differences(table, data));
    let found = found.unwrap_or_else(|ReadError { message, hint }| [message].into_iter().chain(hint).collect());
    Ok((!found.is_empty()).then(|| found.iter().take(MOST_LISTED).join("; ")))
}

fn differences(table: &dyn Table, data: &Data) -> Result<Vec<String>, ReadError> {
    let (row, mut differences) = (Type::Record(table.columns().into()), Vec::new());
    let mut alike = Vec::new();
    for column in Column::split(&data.ty, 1).into_iter().filter(|_| data.ty.parts().len() > 0) {
        let (name, ty) = (&column.heading, column.ty);
        match row.position(name).map(|index| (index, row.part(index))) {
            None => differences.push(format!("it has no column `{name}`")),
            // A database is not read by parts.
            Some((index, found)) if found == ty && table.selectable().is_none() => alike.push((index, column)),
            Some((_, found)) if found.unordered().widen(ty) == Some(ty.unordered()) => {}
            Some((_, found)) if ty.is_compound() || matches!(ty, Type::Bag { .. }) => {
                differences.push(format!("`{name}` reads as {found}, not {ty}"))
            }
            Some((_, found)) => differences
                .push(format!("`{name}` reads as {found} unless the source declares `{}: {ty}`", Quoted(name))),
        }
    }
    alike.sort_by_key(|(index, _)| *index);
    let (indexes, mut count) = (alike.iter().map(|(index, _)| *index).collect_vec(), 0);
    for part in (0..table.parts().len()).filter(|_| !alike.is_empty()) {
        for batch in table.read(part, &indexes, None)? {
            let (batch, mut offset) = (batch?, 0);
            for rows in data.slice(count, batch.num_rows()).arrays() {
                let rows = rows.map_err(|error| failure("the exported rows", &error))?;
                let columns = alike.iter().zip(batch.slice(offset, rows.len()).columns().to_vec());
                let changed = columns.filter(|((_, column), read)| column.array(&rows) != read);
                differences.extend(changed.map(|((_, column), _)| format!("`{}` has other values", column.heading)));
                offset += rows.len();
            }
            count += batch.num_rows();
        }
    }
    if count != data.count() && !alike.is_empty() {
        differences = vec![format!("it gives {count} rows of {}", data.count())];
    }
    Ok(differences.into_iter().unique().collect())
}
