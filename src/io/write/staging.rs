//! Files that are written whole beside their places, and then moved there together.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};

use itertools::Itertools;
use tempfile::{NamedTempFile, TempPath};

use super::{Result, check_cancelled, refusal};
use crate::control::Control;
use crate::io::ReadError;

/// Dropped before its commit, it leaves nothing behind.
#[derive(Default)]
pub struct Staging {
    /// Each temporary file, its place, and how messages name that.
    files: Vec<(TempPath, PathBuf, String)>,
    /// The folders made for them, outermost first.
    folders: Vec<PathBuf>,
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
    /// Has `write` fill a temporary file that is to replace the one at `path`, and syncs it.
    pub(super) fn stage<T>(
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
        self.files.push((file.into_temp_path(), place, shown));
        Ok(written)
    }

    fn create_beside(&mut self, place: &Path) -> Result<NamedTempFile> {
        let old = match fs::metadata(place) {
            Ok(old) if old.is_dir() => return Err(refusal("this is a folder; name a file in it")),
            Ok(old) if !old.is_file() => {
                return Err(refusal("this is not a regular file; `--format` prints to a pipe"));
            }
            // Renaming would replace even a file that may not be written.
            Ok(old) => OpenOptions::new().write(true).open(place).map(|_| Some(old))?,
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let folder = place.parent().unwrap_or(place);
        for missing in folder.ancestors().take_while(|folder| !folder.exists()).collect_vec().into_iter().rev() {
            fs::create_dir_all(missing)?;
            self.folders.push(missing.into());
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, if old.is_some() { 0o600 } else { 0o666 });
        let create = |path: &Path| options.write(true).create_new(true).open(path);
        let file = tempfile::Builder::new().prefix(".iql-").suffix(".tmp").make_in(folder, create)?;
        if let Some(old) = old {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away, and others only to their own groups.
                let _ =
                    fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
            }
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(file)
    }

    /// Moves each file to its place. Whatever stops it, each place has a whole file, old or new.
    pub fn commit(mut self) -> Result<(), ReadError> {
        let folders = self.files.iter().filter_map(|(_, place, _)| Some(place.parent()?.to_owned())).collect_vec();
        for (file, place, shown) in self.files.drain(..) {
            file.persist(place).map_err(|error| super::failure(shown, &error.error))?;
        }
        // This makes the new names last through a power cut, where the system can sync a folder.
        folders.into_iter().unique().for_each(|folder| drop(File::open(folder).and_then(|folder| folder.sync_all())));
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
