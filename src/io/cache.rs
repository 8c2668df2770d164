//! The schema cache: what was found out about files that have not changed since. It only saves time, so any failure
//! to use it is passed over.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use etcetera::BaseStrategy;
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

use super::{Input, Request};

/// An entry is a line of this and the digest of the rest, which is JSON.
const FORMAT: &str = "iql schema 1";
const MOST_BYTES: u64 = 64 << 20;
const MOST_ENTRIES: usize = 1000;

pub fn folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("iql").join("schemas"))
}

#[derive(Clone)]
pub struct Entry {
    folder: PathBuf,
    name: String,
}

impl Entry {
    /// `None` unless each input is certain to be told from its other versions.
    pub fn of(folder: &Path, inputs: &[Input], request: &Request) -> Option<Self> {
        let identities: Vec<_> = inputs.iter().map(Input::identity).collect::<Option<_>>()?;
        // Two builds of one version may type a file differently.
        let program = std::env::current_exe().and_then(fs::metadata).ok()?;
        let program = (env!("CARGO_PKG_VERSION"), program.len(), program.modified().ok());
        let key = format!("{program:?} {identities:?} {:?} {:?}", request.declared, request.options);
        Some(Self { folder: folder.into(), name: digest(key.as_bytes()) })
    }

    /// The entry for one more fact about the same files.
    pub fn about(self, topic: &str) -> Self {
        Self { name: digest(format!("{} {topic}", self.name).as_bytes()), ..self }
    }

    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let path = self.folder.join(&self.name);
        let text = fs::read_to_string(&path).ok()?;
        let (_, json) = text.split_once('\n').filter(|(first, json)| *first == first_line(json))?;
        // The entries that were used longest ago are the first to go.
        File::open(path).and_then(|file| file.set_modified(SystemTime::now())).ok();
        serde_json::from_str(json).ok()
    }

    pub fn store(&self, content: &impl Serialize) {
        self.write(content).and_then(|()| self.make_room()).ok();
    }

    fn write(&self, content: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_string(content)?;
        if json.len() as u64 > MOST_BYTES / 2 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        crate::disk::make_private_folder(&self.folder)?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        write!(file, "{}\n{json}", first_line(&json))?;
        file.persist(self.folder.join(&self.name))?;
        Ok(())
    }

    fn make_room(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.filter_map(|entry| {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
            Some((Reverse(metadata.modified().ok()?), metadata.len(), path))
        });
        let mut total = 0;
        for (newer, (_, bytes, path)) in entries.sorted().enumerate() {
            total += bytes;
            if total > MOST_BYTES || newer >= MOST_ENTRIES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn first_line(json: &str) -> String {
    format!("{FORMAT} {}", digest(json.as_bytes()))
}

pub fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}
