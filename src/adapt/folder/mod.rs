//! A folder of files. `inbox` takes each file in it once, when `settling` finds it whole, and `rows` reads it. `outbox` writes
//! files. What either has under way is in a hidden folder with the side's name.

mod inbox;
mod outbox;
mod rows;
mod settling;
mod writers;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Adaptor, Destination, Fault, Names, Result, Side, Source};
use crate::control::Control;
use crate::io::{ReadError, Request};

pub const SCHEME: &str = "dir:";
const SETTLE: Duration = Duration::from_secs(2);
const OWN_OPTIONS: [&str; 3] = ["settle", "marker", "extraColumns"];
/// Those of the readers and the writers.
const FILE_OPTIONS: [&str; 14] = [
    "bom",
    "dateFormat",
    "decimal",
    "delimiter",
    "encoding",
    "formulas",
    "header",
    "newline",
    "path",
    "quote",
    "range",
    "rows",
    "sheet",
    "skip",
];

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    /// How its files are read or written.
    files: Request,
    settle: Duration,
    /// What is added to a file's name to make that of the file which says it is whole.
    marker: Option<String>,
    /// Whether a table may have columns that its schema lacks.
    ignores_extra: bool,
}

impl Folder {
    pub fn new(path: &str, request: &Request) -> std::result::Result<Self, ReadError> {
        request.allow_options(&[&OWN_OPTIONS[..], &FILE_OPTIONS].concat())?;
        if path.is_empty() {
            return Err(request.error("this names no folder").hint("write `dir:inbox/`"));
        }
        let settle = request
            .text_option("settle", r#"a length of time, such as "10s""#, |it| humantime::parse_duration(it).ok())?;
        let is_ending = |text: &str| !text.is_empty() && !text.contains(std::path::is_separator);
        let marker = request
            .text_option("marker", r#"the end of a name, such as ".ok""#, |it| is_ending(it).then(|| it.into()))?;
        let ignores = |word| ["fail", "ignore"].contains(&word).then_some(word == "ignore");
        let ignores_extra = request.text_option("extraColumns", r#""fail" or "ignore""#, ignores)?.unwrap_or(false);
        let mut files = request.clone();
        files.options.retain(|(name, _)| !OWN_OPTIONS.contains(&&**name));
        let settle = settle.unwrap_or(if marker.is_some() { Duration::ZERO } else { SETTLE });
        Ok(Self {
            path: request.folder.join(path.strip_prefix("//").unwrap_or(path)),
            files,
            settle,
            marker,
            ignores_extra,
        })
    }

    fn fault(&self, error: io::Error) -> Fault {
        Fault::Broken(format!("{}: {error}", self.files.shown()))
    }

    /// The side's hidden folder, which it makes.
    fn workshop(&self, side: &Side) -> Result<PathBuf> {
        if side.read().next().is_some() && side.endpoints.iter().any(|endpoint| side.network.is_written(endpoint)) {
            let cause = "it would read what it writes; declare one system for each way, with folders of their own";
            return Err(self.fault(io::Error::other(cause)));
        }
        let path = self.path.join(format!(".{}", side.name));
        fs::create_dir_all(&path).map_err(|error| self.fault(error)).map(|()| path)
    }

    fn clear(&self, workshop: &Path) -> io::Result<()> {
        outbox::hand_over(workshop, &self.path)?;
        if let Some(claim) = inbox::Claim::find(workshop)? {
            claim
                .move_to(&self.path.join(inbox::FAILED), Some("the adaptor was removed while it took this file in"))?;
        }
        fs::remove_dir_all(workshop)
    }
}

impl Adaptor for Folder {
    fn source(&self, side: &Side) -> Result<Box<dyn Source>> {
        Ok(Box::new(inbox::Inbox::open(self.clone(), side)?))
    }

    fn destination(&self, side: &Side) -> Result<Box<dyn Destination>> {
        Ok(Box::new(outbox::Outbox::open(self.clone(), side)?))
    }

    fn remove(&self, names: &Names, _: &Control) -> Result<Vec<String>> {
        let is_own = |name: &str| name.strip_prefix('.').is_some_and(|name| names.has(name));
        let mut removed = Vec::new();
        for path in
            paths_in(&self.path).map_err(|error| self.fault(error))?.into_iter().filter(|it| is_own(&name_of(it)))
        {
            self.clear(&path).map_err(|error| self.fault(error))?;
            removed.push(format!("the folder {}", path.display()));
        }
        Ok(removed)
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// In the order of their names. A folder that is not there has none.
fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    paths.sort();
    Ok(paths)
}
