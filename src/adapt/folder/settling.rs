//! Tells which files are whole: they have a proper name, have stayed the same for a while, and are not being written.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use itertools::Itertools;

use super::writers::Writers;

/// How the names end that programs give to a file until it is whole.
const TEMPORARY: [&str; 10] =
    [".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".swp", ".lock", "~"];

/// A version of a file, under any name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp {
    modified: Option<SystemTime>,
    size: u64,
    inode: u64,
}

impl Stamp {
    /// Only a regular file has one. A link could lead anywhere.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok().filter(Metadata::is_file)?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Some(Self { modified: metadata.modified().ok(), size: metadata.len(), inode })
    }
}

pub fn is_temporary(name: &str) -> bool {
    let name = name.to_lowercase();
    name == "-"
        || name.starts_with(['.', '~'])
        || TEMPORARY.iter().any(|end| name.ends_with(end) || name.contains(&format!("{end}.")))
}

pub struct Settling {
    time: Duration,
    /// When each was first seen. A file's own times may come from another clock, or be set at will.
    seen: HashMap<Stamp, Instant>,
    writers: Writers,
}

impl Settling {
    pub fn new(folder: &Path, time: Duration) -> Self {
        Self { time, seen: HashMap::new(), writers: Writers::new(folder) }
    }

    /// Those of the files that are whole, in the order in which they were written. An empty one is yet to be.
    pub fn whole(&mut self, paths: Vec<PathBuf>) -> Vec<(Stamp, PathBuf)> {
        let (now, files) = (Instant::now(), paths.into_iter().filter_map(|path| Some((Stamp::of(&path)?, path))));
        let mut files =
            files.filter(|(stamp, _)| stamp.size > 0).sorted_by_key(|(stamp, _)| stamp.modified).collect_vec();
        self.seen = files.iter().map(|(stamp, _)| (*stamp, self.seen.get(stamp).copied().unwrap_or(now))).collect();
        files.retain(|(stamp, _)| now - self.seen[stamp] >= self.time);
        let is_written = self.writers.look(!files.is_empty());
        files.retain(|(_, path)| !is_written(path));
        files
    }

    /// Whether the last look found any file.
    pub fn has_any(&self) -> bool {
        !self.seen.is_empty()
    }
}
