//! The files that a location names: one file, a glob's matches, standard input, or what a URL names.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use itertools::Itertools;

use super::local::{Allowance, Local};
use super::remote::{self, Listing};
use super::{Input, Storage, spool};
use crate::control::Control;
use crate::io::format::Format;
use crate::io::{ReadError, Request, listed};
use crate::spelling::{did_you_mean, nearest};
use crate::value::Name;

pub const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Files of one format, in the order of their names. There is at least one.
#[derive(Clone, Debug)]
pub struct Files {
    pub format: Format,
    pub inputs: Vec<Input>,
    listing: Option<Listing>,
}

impl Files {
    pub fn find(request: &Request, control: &Control) -> Result<Self, ReadError> {
        let (files, listing) = match remote::scheme(&request.location) {
            Some(scheme) => remote::find(&scheme, request, control)?,
            None => (nearby(request, control)?, None),
        };
        let (formats, inputs): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        match formats.iter().position(|format| *format != formats[0]) {
            None => Ok(Self { format: formats[0], inputs, listing }),
            Some(other) => {
                let (one, other) = (inputs[0].shown(), inputs[other].shown());
                Err(request.error(format!("{one} and {other} differ in format")).hint("end the glob in one extension"))
            }
        }
    }

    /// Whether the request would find these same files now.
    pub fn are_current(&self, request: &Request) -> bool {
        if let Some(listing) = &self.listing {
            return listing.is_current();
        }
        let is_path = &*request.location != "-" && remote::scheme(&request.location).is_none();
        let is_listed = |names: Vec<Name>| names.iter().eq(self.inputs.iter().map(Input::shown));
        (!is_path || names(request).is_ok_and(is_listed)) && self.inputs.iter().all(|input| input.0.stored.is_current())
    }
}

impl Input {
    /// The bytes of a file on this machine, of any format.
    pub fn local(path: &Path, shown: Name, control: &Control) -> Result<Self, ReadError> {
        let stored = open(path, &shown, &mut Allowance::default(), control)?;
        Ok(Self::new(shown, stored, None, &std::sync::Arc::default(), control))
    }
}

/// Excel keeps one beside each workbook that is open.
pub fn is_lock_file(path: impl AsRef<Path>) -> bool {
    path.as_ref().file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"))
}

/// The files on this machine.
fn nearby(request: &Request, control: &Control) -> Result<Vec<(Format, Input)>, ReadError> {
    let mut allowance = Allowance::default();
    let shelf = std::sync::Arc::default();
    let files = names(request)?.into_iter().map(|name| {
        let stored = if &*name == "-" {
            standard_input(request, control)?
        } else {
            open(&request.folder.join(&*name), &name, &mut allowance, control)?
        };
        let (format, compression) = Format::of(&name, request)?;
        let shown = if &*name == "-" { request.shown().into() } else { name };
        Ok((format, Input::new(shown, stored, compression, &shelf, control)))
    });
    files.collect()
}

/// Each file's path from the script's folder. A name that is a file's is never a glob.
fn names(request: &Request) -> Result<Vec<Name>, ReadError> {
    let Request { folder, location, .. } = request;
    if !location.contains(WILDCARDS) || folder.join(&**location).exists() {
        return Ok(vec![location.clone()]);
    }
    let folder = std::path::absolute(folder.join(".")).map_err(|error| request.error(error))?;
    let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(&**location);
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let paths = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| request.error(format!("this is no glob: {}", error.msg)))?;
    let paths: Vec<PathBuf> = paths.try_collect().map_err(|error| request.error(error))?;
    let name = |path: &PathBuf| {
        let relative = path.strip_prefix(&folder).ok().filter(|_| Path::new(&**location).is_relative());
        Name::from(relative.unwrap_or(path).to_string_lossy())
    };
    let is_data = |path: &&PathBuf| !path.is_dir() && !is_lock_file(path) && !path.ends_with(listed::FILE_NAME);
    let names = paths.iter().filter(is_data).map(name).sorted().collect_vec();
    if names.is_empty() {
        return Err(request.error("no file matches").hint("the glob starts at the script's folder"));
    }
    Ok(names)
}

fn standard_input(request: &Request, control: &Control) -> Result<Box<dyn Storage>, ReadError> {
    if io::stdin().is_terminal() {
        return Err(request.error("it is a terminal").hint("pipe the data in, as in `cat orders.csv | iql run a.iql`"));
    }
    spool::copy(io::stdin().lock(), u64::MAX, control).map_err(|error| request.error(error))
}

fn open(path: &Path, shown: &str, allowance: &mut Allowance, control: &Control) -> Result<Box<dyn Storage>, ReadError> {
    if path.is_dir() {
        let hint = format!("name a file in it, or several, as in \"{}/*.csv\"", shown.trim_end_matches('/'));
        return Err(ReadError::at(shown, "this is a folder, not a file").hint(hint));
    }
    let stored = File::open(path).and_then(|file| {
        // A pipe can be read only once.
        if file.metadata()?.is_file() {
            Ok(Box::new(Local::open(path, file, allowance)?) as _)
        } else {
            spool::copy(file, u64::MAX, control)
        }
    });
    stored.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            let hint = nearest_neighbour(path).map(did_you_mean);
            ReadError { hint, ..ReadError::at(shown, "there is no such file") }
        }
        ErrorKind::StaleNetworkFileHandle => ReadError::at(shown, "the file changed while it was being read"),
        _ => ReadError::at(shown, format!("the file cannot be opened: {error}")),
    })
}

fn nearest_neighbour(path: &Path) -> Option<String> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let names = fs::read_dir(folder).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    nearest(path.file_name()?.to_str()?, names)
}
