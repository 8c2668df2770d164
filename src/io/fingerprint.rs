//! The record of the files that a target was written from, by which a later trace knows that they have changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::cache::digest;
use super::delivery::Destination;
use super::input::Input;
use super::write::{self, Staging};
use super::{ReadError, Source};
use crate::control::Control;
use crate::disk;
use crate::value::Name;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub written: String,
    files: BTreeMap<String, Fingerprint>,
}

#[derive(Serialize, Deserialize)]
struct Fingerprint {
    digest: String,
    /// While this stays the same, the bytes need not be read.
    stamp: Option<String>,
}

fn stamp(input: &Input) -> Option<String> {
    input.identity().map(|identity| digest(identity.as_bytes()))
}

/// The files of some sources, and those on this machine among some documents, each a folder and a path from there.
pub fn inputs(sources: &[&Source], documents: &[(PathBuf, Name)], control: &Control) -> Result<Vec<Input>, ReadError> {
    let tables = sources.iter().flat_map(|source| &source.files).flat_map(|files| &files.inputs);
    let paths = documents.iter().map(|(folder, name)| (folder.join(&**name), name)).filter(|(path, _)| path.is_file());
    tables.cloned().map(Ok).chain(paths.map(|(path, name)| Input::local(&path, name.clone(), control))).collect()
}

/// Each file, after the name that its script knows it by.
fn files(inputs: &[Input]) -> impl Iterator<Item = (String, &Input)> {
    let mut seen = HashMap::<_, usize>::new();
    // Scripts in different folders may know different files by one name.
    inputs.iter().map(move |input| match *seen.entry(input.shown()).and_modify(|times| *times += 1).or_insert(1) {
        1 => (input.shown().to_string(), input),
        times => (format!("{} ({times})", input.shown()), input),
    })
}

/// Where a target's record is kept: hidden beside its file, or else in the `folder` of its script.
pub fn place(destination: &Destination, folder: &Path) -> PathBuf {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    const LONGEST_NAME: usize = 200;
    let file = destination.file().unwrap_or(Path::new(""));
    let own = file.file_name().map_or(destination.shown().replace([':', '/'], "-").into(), |it| it.to_string_lossy());
    let name = [&*own].into_iter().chain(destination.table().map(|table| &*table.name)).join(".");
    let name = Some(utf8_percent_encode(&name, ESCAPED).to_string())
        .filter(|it| it.len() <= LONGEST_NAME)
        .unwrap_or_else(|| digest(name.as_bytes()));
    file.parent().unwrap_or(folder).join(format!(".{name}.sources"))
}

impl Record {
    /// Stages the record of these files, if there are any.
    pub fn stage(inputs: &[Input], place: &Path, staging: &mut Staging, control: &Control) -> Result<(), ReadError> {
        let print = |input: &Input| input.digest().map(|it| Fingerprint { digest: it.into(), stamp: stamp(input) });
        let files = files(inputs).map(|(name, input)| print(input).map(|print| (name, print))).try_collect()?;
        let written = DateTime::<Utc>::from(SystemTime::now()).format("%FT%TZ").to_string();
        let record = Self { version: VERSION, written, files };
        if record.files.is_empty() && !place.exists() {
            return Ok(());
        }
        let shown = place.display().to_string();
        let staged = staging
            .stage(place, shown.clone(), control, |out| writeln!(out, "{}", serde_json::to_string_pretty(&record)?));
        staged.map_err(|error| write::failure(shown, &error))
    }

    pub fn read(place: &Path) -> Result<Option<Self>, ReadError> {
        disk::read_json(place, VERSION).map_err(|error| ReadError::at(place.display(), error))
    }

    /// How these files differ from those recorded, such as `a.csv has changed`.
    pub fn changes(&self, inputs: &[Input]) -> Result<Vec<String>, ReadError> {
        let (mut changes, mut unseen) = (Vec::new(), self.files.keys().collect::<BTreeSet<_>>());
        for (name, input) in files(inputs) {
            match self.files.get(&name) {
                None => changes.push(format!("{} was added", input.shown())),
                Some(old) if old.stamp.is_some() && old.stamp == stamp(input) || old.digest == input.digest()? => {}
                Some(_) => changes.push(format!("{} has changed", input.shown())),
            }
            unseen.remove(&name);
        }
        Ok(changes.into_iter().unique().chain(unseen.iter().map(|file| format!("{file} has gone"))).collect())
    }
}
