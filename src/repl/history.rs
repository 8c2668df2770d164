//! The entries that Up brings back, in a file that only its owner can read, and without their passwords.
//! History is not worth an error, so a file that cannot be used is done without.

use std::collections::HashMap;
use std::path::PathBuf;

use iql::Session;
use itertools::Itertools;
use rustyline::history::{FileHistory, History as _};

pub struct History {
    file: Option<PathBuf>,
    /// The entries of this run that have a text in them, as they are stored.
    stored: Vec<String>,
}

impl History {
    pub fn load(entries: &mut FileHistory) -> Self {
        let file = history_file();
        // There is none on the first day.
        let _ = file.as_ref().map(|file| entries.load(file));
        Self { file, stored: Vec::new() }
    }

    /// Saves the entry at once, so that it outlives a killed process. `rustyline` keeps the file private.
    pub fn add(&mut self, entries: &mut FileHistory, entry: &str, session: &Session) {
        let entry = session.masked(entry);
        let _ = entries.add(&entry);
        let _ = self.file.as_ref().map(|file| entries.append(file));
        self.stored.extend(entry.contains('"').then_some(entry));
    }

    /// A text turns out to be a password only once a location is made of it.
    pub fn hide_new_secrets(&mut self, entries: &mut FileHistory, session: &Session) {
        let changed = self.stored.iter_mut().filter_map(|stored| {
            let masked = Some(session.masked(stored)).filter(|masked| masked != stored)?;
            Some((std::mem::replace(stored, masked.clone()), masked))
        });
        let changed: HashMap<String, String> = changed.collect();
        if changed.is_empty() {
            return;
        }
        // The file also has what other REPLs have added since.
        let mut on_disk = FileHistory::new();
        let is_loaded =
            self.file.as_ref().is_some_and(|file| on_disk.set_max_len(usize::MAX).and(on_disk.load(file)).is_ok());
        let all = if is_loaded { &on_disk } else { &*entries }.iter();
        let all = all.map(|entry| changed.get(entry).unwrap_or(entry).clone()).collect_vec();
        let _ = entries.clear().and_then(|()| all.into_iter().try_for_each(|entry| entries.add_owned(entry).map(drop)));
        let _ = self.file.as_ref().map(|file| entries.save(file));
    }
}

fn history_file() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("iql");
    iql::disk::make_private_folder(&folder).ok()?;
    Some(folder.join("history"))
}
