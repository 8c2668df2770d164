//! The messages in a file: lines of messages, one XML document, or the rows of a table in any format that a source can have.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::{Folder, name_of};
use crate::adapt::{Fault, Result, Side};
use crate::engine::values;
use crate::io::{self, ReadError, Request, Table};
use crate::propagate::network::{Endpoint, Field, Form};
use crate::propagate::{Action, Envelope, Error, Incoming, is_event, json};
use crate::spelling::place_among;
use crate::value::{Name, Value};

/// What one line or one document may have.
const MOST_BYTES: u64 = 256 << 20;

pub struct File<'p> {
    path: &'p Path,
    kind: Kind,
}

enum Kind {
    Messages,
    Document(Arc<Endpoint>),
    /// With the place of each column that is read, and its name in the schema.
    Rows(Arc<Endpoint>, Arc<dyn Table>, Vec<(usize, Name)>),
}

/// The name of the column that says what has happened to a row. It is no field's.
pub fn action_column(of: &Endpoint) -> String {
    let mut name = "action".to_owned();
    while of.fields().iter().any(|(own, _)| **own == name) {
        name.insert(0, '_');
    }
    name
}

fn refused(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Fault {
    Fault::Refused(format!("{place}: {cause}"))
}

/// A file is taken whole or not at all, so `onError` is no remedy here.
fn unreadable(ReadError { message, hint }: ReadError) -> Fault {
    let hints = hint.iter().flat_map(|hint| hint.split("; ")).filter(|hint| !hint.contains("onError"));
    Fault::Refused([&*message].into_iter().chain(hints).join("; "))
}

/// Each without its end.
fn lines(path: &Path) -> std::io::Result<impl Iterator<Item = std::io::Result<String>>> {
    let mut reader = std::io::Read::take(BufReader::new(fs::File::open(path)?), MOST_BYTES);
    Ok(std::iter::from_fn(move || {
        let mut line = String::new();
        reader.set_limit(MOST_BYTES + 1);
        let read = match reader.read_line(&mut line) {
            _ if reader.limit() == 0 => Err(std::io::Error::other(format!("a line may have {} MiB", MOST_BYTES >> 20))),
            read => read.map(|count| (count > 0).then_some(line)),
        };
        read.transpose().map(|line| line.map(|line| line.trim_start_matches('\u{feff}').trim().to_owned()))
    }))
}

/// Whether its first line is a message or an event, and no row of one of the schemas.
fn has_messages(path: &Path, side: &Side) -> bool {
    let first =
        lines(path).ok().and_then(|mut lines| lines.find(|line| !line.as_ref().is_ok_and(String::is_empty))?.ok());
    let (first, mut names) = (first.unwrap_or_default(), Vec::new());
    let scanned = json::members(&first, |name, _| {
        names.push(name.to_owned());
        Ok(())
    });
    let is_row = |of: &Arc<Endpoint>| {
        names.iter().all(|name| *name == action_column(of) || of.fields().iter().any(|it| *it.0 == **name))
    };
    scanned.is_ok()
        && !side.endpoints.iter().any(is_row)
        && (names.iter().any(|name| name == "body") || is_event(&first))
}

/// The only one, or else the one with the longest name that the file's starts with.
fn schema_of<'s>(name: &str, side: &'s Side) -> Result<&'s Arc<Endpoint>> {
    let fits =
        |it: &&Arc<Endpoint>| side.endpoints.len() == 1 || name.to_lowercase().starts_with(&it.schema.to_lowercase());
    side.endpoints.iter().filter(fits).max_by_key(|it| it.schema.len()).ok_or_else(|| {
        let known = side.endpoints.iter().map(|it| format!("`{}`", it.schema)).join(", ");
        refused(name, format!("its name has to start with that of a schema: {known}"))
    })
}

/// The file with its columns in the types of the fields. If it spells their names otherwise, it is first opened to see how.
fn typed(from: &Endpoint, request: &Request, side: &Side) -> std::result::Result<Arc<dyn Table>, ReadError> {
    let open = |declared| io::open(&Request { declared, ..request.clone() }, &side.control).map(|source| source.table);
    let single = from.fields().iter().filter(|(_, field)| !matches!(field, Field::Record(_) | Field::Bag(_)));
    let declared = single.map(|(name, field)| (name.clone(), field.ty())).collect_vec();
    open(declared.clone()).or_else(|error| {
        let plain = open(Vec::new()).map_err(|_| error)?;
        let names = plain.columns().iter().map(|(name, _)| &**name).collect_vec();
        open(
            declared
                .into_iter()
                .map(|(name, ty)| (place_among(&name, names.iter().copied()).map_or(name, |it| names[it].into()), ty))
                .collect(),
        )
    })
}

impl<'p> File<'p> {
    /// A fault in the file is [`Fault::Refused`].
    pub fn open(path: &'p Path, folder: &Folder, side: &Side) -> Result<Self> {
        if has_messages(path, side) {
            return Ok(Self { path, kind: Kind::Messages });
        }
        let name = name_of(path);
        let from = schema_of(&name, side)?.clone();
        if let Form::Xml(_) = from.form {
            return Ok(Self { path, kind: Kind::Document(from) });
        }
        let request = Request {
            folder: path.parent().expect("it is in one").into(),
            location: name.into(),
            ..folder.files.clone()
        };
        let table = typed(&from, &request, side).map_err(unreadable)?;
        let (names, action) = (table.columns().iter().map(|(name, _)| &**name).collect_vec(), action_column(&from));
        let known = from.fields().iter().map(|(name, _)| name.clone()).chain([action.into()]);
        let mut columns =
            known.filter_map(|name| Some((place_among(&name, names.iter().copied())?, name))).collect_vec();
        columns.sort();
        let extra = (0..names.len()).find(|place| columns.iter().all(|(own, _)| own != place));
        if let Some(extra) = extra.filter(|_| !folder.ignores_extra) {
            let mend = r#"add it, or leave such columns out `with {extraColumns: "ignore"}`"#;
            return Err(refused(request.location, format!("the schema has no field `{:.60}`; {mend}", names[extra])));
        }
        let settled = table.settle(&columns.iter().map(|it| it.0).collect_vec(), &side.control).map_err(unreadable)?;
        side.control.take_notes();
        Ok(Self { path, kind: Kind::Rows(from, settled.unwrap_or(table), columns) })
    }

    pub fn read(&self, side: &Side, mut each: impl FnMut(Incoming) -> Result<()>) -> Result<()> {
        let (name, Side { network, system, .. }) = (&name_of(self.path), side);
        match &self.kind {
            Kind::Messages => {
                lines(self.path).map_err(|it| refused(name, it))?.zip(1..).try_for_each(|(line, number)| {
                    side.check()?;
                    let message = line.map_err(Error::invalid).and_then(|line| network.parse_line(system, &line));
                    message.map_err(|error| refused(format_args!("{name}:{number}"), error))?.map_or(Ok(()), &mut each)
                })
            }
            Kind::Document(from) => {
                let actions = Action::ALL.map(Action::name).into_iter();
                let action = actions.rev().find(|action| name.contains(&format!(".{action}."))).unwrap_or("insert");
                let envelope = Envelope {
                    schema: Some((*from.schema).into()),
                    action: Some(action.into()),
                    ..Envelope::default()
                };
                if fs::metadata(self.path).is_ok_and(|file| file.len() > MOST_BYTES) {
                    return Err(refused(name, format!("a document may have {} MiB", MOST_BYTES >> 20)));
                }
                let bytes = fs::read(self.path).map_err(|error| refused(name, error))?;
                each(
                    network
                        .parse_document(system, envelope, (&bytes, None), None)
                        .map_err(|error| refused(name, error))?,
                )
            }
            Kind::Rows(from, table, columns) => rows(&**table, columns, |number, row| {
                side.check()?;
                let place = || {
                    table.places(&[number]).ok().and_then(|mut it| it.pop()).map_or(name.clone(), |it| it.to_string())
                };
                each(message(from, row).map_err(|error| refused(place(), error))?)
            }),
        }
    }
}

/// Each after its number, from 0.
fn rows(
    table: &dyn Table,
    columns: &[(usize, Name)],
    mut each: impl FnMut(u64, Vec<(Name, Value)>) -> Result<()>,
) -> Result<()> {
    let (places, mut numbers) = (columns.iter().map(|(place, _)| *place).collect_vec(), 0..);
    for part in 0..table.parts().len() {
        for batch in table.read(part, &places, None).map_err(unreadable)? {
            let batch = batch.map_err(unreadable)?;
            let column = |(array, place): (_, &usize)| values(array, &table.columns()[*place].1).into_iter();
            let mut all = batch.columns().iter().zip(&places).map(column).collect_vec();
            for (_, number) in (0..batch.num_rows()).zip(&mut numbers) {
                each(
                    number,
                    columns.iter().map(|it| it.1.clone()).zip(all.iter_mut().filter_map(Iterator::next)).collect(),
                )?;
            }
        }
    }
    Ok(())
}

/// The row is checked as a body that comes as JSON is, down to its nested fields.
fn message(from: &Arc<Endpoint>, mut row: Vec<(Name, Value)>) -> std::result::Result<Incoming, Error> {
    let place_of = |name: &str| from.fields().iter().position(|(own, _)| **own == *name);
    let column = action_column(from);
    let given = row.iter().position(|(name, _)| **name == column);
    let action = match given.map(|place| row.remove(place).1) {
        None => Action::Insert,
        Some(word) => Action::named(&word.plain().to_lowercase())
            .ok_or_else(|| Error::invalid("`action` has to be `insert`, `update` or `delete`"))?,
    };
    let (is_key, mut is_partial) = (|name: &str| place_of(name).is_some_and(|it| from.key.contains(&it)), false);
    if action == Action::Delete
        && !from.key.is_empty()
        && row.iter().all(|(name, it)| is_key(name) || *it == Value::Null)
    {
        row.retain(|(name, _)| is_key(name));
    }
    let body =
        from.decode(&json::encode(&Value::Record(row)), (action == Action::Delete).then_some(&mut is_partial))?;
    Incoming::captured(from.clone(), crate::propagate::Change { action, body, before: None, is_partial }, None)
}
