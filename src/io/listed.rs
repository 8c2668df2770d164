//! `iql-types.json`, which lists the types that the files beside it have too few rows to show.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::input::WILDCARDS;
use super::{ReadError, Request};
use crate::control::Control;
use crate::disk;
use crate::value::{Name, Type};

pub const FILE_NAME: &str = "iql-types.json";
const VERSION: u32 = 1;
/// The options that pick one of a file's tables.
const SELECTORS: [&str; 5] = ["sheet", "range", "path", "rows", "table"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct List {
    version: u32,
    tables: Vec<Listed>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Listed {
    #[serde(flatten)]
    subject: Subject,
    /// A bag is an array of its elements' type, and a record an object.
    columns: BTreeMap<String, Json>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// A name or a glob, from the list's folder.
    file: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    with: BTreeMap<String, String>,
}

/// Where the list for a request would be, and what it would call the table. A glob's is above its first wildcard.
pub fn locate(request: &Request) -> Option<(PathBuf, Subject)> {
    let location = Path::new(request.sqlite_file().unwrap_or(&request.location));
    let is_plain = |folder: &&Path| !folder.to_string_lossy().contains(WILDCARDS);
    let folder = location.ancestors().skip(1).find(is_plain).filter(|_| request.is_path())?;
    let file = location.strip_prefix(folder).ok()?.iter().map(|part| part.to_string_lossy()).join("/");
    let with = SELECTORS.iter().filter_map(|name| Some((name.to_string(), request.given(name)?.plain()))).collect();
    (file != FILE_NAME).then(|| (request.folder.join(folder).join(FILE_NAME), Subject { file, with }))
}

/// The request with the listed types of the columns that it does not declare.
pub fn apply(request: &Request, control: &Control) -> Result<Request, ReadError> {
    let mut request = request.clone();
    let Some((path, subject)) = locate(&request).filter(|(path, _)| path.is_file()) else { return Ok(request) };
    let (list, own) = (List::read(&path)?, request.declared.len());
    for (name, ty) in list.tables.iter().filter(|table| table.subject == subject).flat_map(|table| &table.columns) {
        let ty = parse(ty).ok_or_else(|| unusable(&path, format!("{ty} is no type")))?;
        if request.declared.iter().all(|(declared, _)| **declared != **name) {
            request.declared.push((name.as_str().into(), ty));
        }
    }
    if request.declared.len() > own {
        control.note(format!("{} is read with the types in {}", request.shown(), path.display()));
    }
    Ok(request)
}

impl List {
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let listed = disk::read_json(path, VERSION).map_err(|error| unusable(path, error))?;
        Ok(listed.unwrap_or(Self { version: VERSION, tables: Vec::new() }))
    }

    /// Replaces what it says of a table.
    pub fn set(&mut self, subject: Subject, columns: &[(Name, Type)]) {
        self.tables.retain(|table| table.subject != subject);
        if !columns.is_empty() {
            self.tables.push(Listed { subject, columns: spell_all(columns) });
        }
    }
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> ReadError {
    ReadError::at(path.display(), format!("this list of types cannot be used: {cause}")).hint("mend or remove it")
}

fn spell_all<T: FromIterator<(String, Json)>>(fields: &[(Name, Type)]) -> T {
    fields.iter().map(|(name, ty)| (name.to_string(), spell(ty))).collect()
}

fn spell(ty: &Type) -> Json {
    match ty {
        Type::Bag { element, .. } => Json::Array(vec![spell(element)]),
        Type::Record(fields) => Json::Object(spell_all(fields)),
        _ => ty.to_string().into(),
    }
}

fn parse(json: &Json) -> Option<Type> {
    use Type::*;
    match json {
        Json::Array(element) => Some(Type::bag(parse(element.iter().exactly_one().ok()?)?, true)),
        Json::Object(fields) => {
            fields.iter().map(|(name, ty)| Some((name.as_str().into(), parse(ty)?))).collect::<Option<_>>().map(Record)
        }
        _ => [Null, Bool, Int, Decimal(0), Float, Text, Date, Timestamp].into_iter().find(|ty| spell(ty) == *json),
    }
}
