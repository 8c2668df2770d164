//! Files that are written whole beside their places, and then moved there together.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use itertools::Itertools;
use tempfile::{NamedTempFile, TempPath};

use super::{Result, check_cancelled, refusal};
use crate::control::Control;
use crate::disk::{self, Readers};
use crate::io::ReadError;

const PREFIX: &str = ".iql-";
const SUFFIX: &str = ".tmp";
/// A process may have only so many files open.
const MOST_LOCKED: usize = 128;
/// The random characters in a name. Their number tells whether the file stays locked.
const IF_LOCKED: usize = 6;
const IF_UNLOCKED: usize = 12;
/// The age at which a file that is never locked counts as a leftover.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// Dropped before its commit, it leaves nothing behind.
#[derive(Default)]
pub struct Staging {
    /// Whether it only tries the rows against their formats.
    pub(super) is_dry: bool,
    /// Each temporary file, its place, and how messages name that.
    files: VecDeque<(TempPath, PathBuf, String)>,
    /// A lock on a temporary file tells other processes that it is no leftover.
    locked: Vec<File>,
    /// The folders made for them, outermost first.
    folders: Vec<PathBuf>,
    swept: HashSet<PathBuf>,
}

/// A temporary file that is being written. Writing fails once the work is cancelled.
pub(super) struct Draft<'a> {
    file: &'a NamedTempFile,
    control: &'a Control,
    /// The bytes written since a sync was last asked for, and the way to ask.
    unsynced: usize,
    sync: SyncSender<()>,
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const SYNCED_AT_ONCE: usize = 16 << 20;
        self.unsynced += bytes.len();
        if self.unsynced > SYNCED_AT_ONCE && self.sync.try_send(()).is_ok() {
            self.unsynced = 0;
        }
        check_cancelled(self.control).and_then(|()| self.file.as_file().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staging {
    pub fn new(is_dry: bool) -> Self {
        let mut staging = Self::default();
        staging.is_dry = is_dry;
        staging
    }

    /// Has `write` fill a temporary file that is to replace the one at `path`, and syncs it.
    pub(in crate::io) fn stage<T>(
        &mut self,
        path: &Path,
        shown: String,
        control: &Control,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
    ) -> Result<T> {
        let place = resolve(path);
        let file = self.create_beside(&place)?;
        let (sync, requests) = sync_channel(0);
        let written = std::thread::scope(|scope| {
            // The disk works while the rest is encoded, and the last sync has little to wait for.
            let syncing = scope.spawn(|| requests.into_iter().try_for_each(|()| file.as_file().sync_data()));
            let mut out = BufWriter::with_capacity(1 << 16, Draft { file: &file, control, unsynced: 0, sync });
            let written = write(&mut out)?;
            out.into_inner()?;
            syncing.join().expect("syncing does not panic").map(|()| written)
        })?;
        file.as_file().sync_all()?;
        check_cancelled(control)?;
        let (file, path) = file.into_parts();
        self.locked.extend((self.locked.len() < MOST_LOCKED).then_some(file));
        self.files.push_back((path, place, shown));
        Ok(written)
    }

    /// Makes the folders that lead to a place, and gives the last.
    pub(in crate::io) fn make_way<'a>(&mut self, place: &'a Path) -> Result<&'a Path> {
        let folder = place.parent().unwrap_or(place);
        for missing in folder.ancestors().take_while(|folder| !folder.exists()).collect_vec().into_iter().rev() {
            fs::create_dir_all(missing)?;
            self.folders.push(missing.into());
        }
        Ok(folder)
    }

    fn create_beside(&mut self, place: &Path) -> Result<NamedTempFile> {
        let (old, folder) = (replaced(place)?, self.make_way(place)?);
        if self.swept.insert(folder.into()) {
            sweep(folder);
        }
        let readers = if old.is_some() { Readers::OwnerOnly } else { Readers::Usual };
        let create = |path: &Path| {
            let file = disk::new_file(path, readers)?;
            // Another process may sweep it away before it is locked, and then a new name is tried.
            let is_swept = matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !path.exists();
            if is_swept { Err(ErrorKind::AlreadyExists.into()) } else { Ok(file) }
        };
        let random = if self.locked.len() < MOST_LOCKED { IF_LOCKED } else { IF_UNLOCKED };
        let file = tempfile::Builder::new().prefix(PREFIX).rand_bytes(random).suffix(SUFFIX).make_in(folder, create)?;
        if let Some(old) = old {
            disk::keep_owner(file.as_file(), &old);
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(file)
    }

    /// How many files are not in their places yet.
    pub fn waiting(&self) -> usize {
        self.files.len()
    }

    /// Moves each file to its place, in order. Whatever stops it, each place has a whole file, old or new.
    pub fn commit(&mut self) -> Result<(), ReadError> {
        let folders = self.files.iter().filter_map(|(_, place, _)| Some(place.parent()?.to_owned())).collect_vec();
        while let Some((file, place, shown)) = self.files.pop_front() {
            if let Err(refused) = file.persist(&place) {
                let error = super::failure(&shown, &refused.error);
                self.files.push_front((refused.path, place, shown));
                return Err(error);
            }
        }
        folders.into_iter().unique().for_each(|folder| disk::sync_folder(&folder));
        self.folders.clear();
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.files.clear();
        self.folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

/// The file at a place, if there is one, unless it cannot be replaced.
pub(super) fn replaced(place: &Path) -> Result<Option<Metadata>> {
    match fs::metadata(place) {
        Ok(old) if old.is_dir() => Err(refusal("this is a folder; name a file in it")),
        Ok(old) if !old.is_file() => Err(refusal("this is not a regular file; `--format` prints to a pipe")),
        // Renaming would replace even a file that may not be written.
        Ok(old) => OpenOptions::new().write(true).open(place).map(|_| Some(old)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Removes the temporary files of processes that were killed. The system has released their locks.
fn sweep(folder: &Path) {
    let may_be_left = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let random = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        match random.filter(|random| random.bytes().all(|byte| byte.is_ascii_alphanumeric())).map(str::len) {
            Some(IF_LOCKED) => true,
            Some(IF_UNLOCKED) => age().is_some_and(|age| age > ABANDONED),
            _ => false,
        }
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if may_be_left(&entry)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = OpenOptions::new().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

/// The absolute path without links, `.` or `..`, whether or not the file and its folders exist.
pub fn resolve(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    fn follow(mut place: PathBuf, path: &Path, links: &mut usize) -> PathBuf {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(place.pop()),
                _ => place.push(component),
            }
            if let (Ok(link), true) = (fs::read_link(&place), *links < MOST_LINKS) {
                *links += 1;
                place.pop();
                place = follow(place, &link, links);
            }
        }
        place
    }
    follow(std::env::current_dir().unwrap_or_default(), path, &mut 0)
}
