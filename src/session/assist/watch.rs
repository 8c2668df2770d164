//! The files on this machine that a script names, whether or not they are there yet.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::io::write::resolve;

/// The size of each file of a location, and when it was written.
type Stamp = Vec<(u64, Option<SystemTime>)>;

#[derive(Default)]
pub struct Watch(HashMap<(PathBuf, String), Stamp>);

/// What a path or a glob leads to.
pub fn found(folder: &Path, location: &str) -> impl Iterator<Item = Metadata> {
    let pattern = Path::new(&glob::Pattern::escape(&resolve(folder).to_string_lossy())).join(location);
    let matches = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
    [folder.join(location)].into_iter().chain(matches).filter_map(|path| path.metadata().ok())
}

fn stamp(folder: &Path, location: &str) -> Stamp {
    found(folder, location).map(|file| (file.len(), file.modified().ok())).collect()
}

impl Watch {
    pub fn add(&mut self, folder: &Path, location: &str) {
        self.0.entry((folder.into(), location.into())).or_insert_with(|| stamp(folder, location));
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|((folder, location), known)| stamp(folder, location) != *known)
    }
}
