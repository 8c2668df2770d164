//! Finds the scripts in folders.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Result, Stop};

pub const EXTENSIONS: [&str; 2] = ["iql", "path"];

pub fn is_script(file: &Path) -> bool {
    file.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known))
}

/// In the order of their names. Links to folders are not followed, since they can form a loop.
pub fn scripts_under(path: &Path, is_skipped: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(Vec::from_iter(is_script(path).then(|| path.to_owned())));
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map_ok(|entry| entry.path()).collect());
    let entries: Vec<_> = entries.map_err(|error| Stop::cannot("read", path, &error))?;
    let is_wanted = |entry: &PathBuf| match entry.is_dir() {
        true => !is_skipped(entry) && !entry.is_symlink(),
        false => is_script(entry),
    };
    entries.into_iter().filter(is_wanted).sorted().map(|entry| scripts_under(&entry, is_skipped)).flatten_ok().collect()
}
