//! Small files of a person's or of iql's own: who may read them, and how one is written whole or not at all.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

/// Who may read a new file.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    Usual,
    OwnerOnly,
}

/// An empty file to write. It fails if anything has that name already.
pub(crate) fn new_file(path: &Path, readers: Readers) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if readers == Readers::Usual { 0o666 } else { 0o600 });
    options.write(true).create_new(true).open(path)
}

/// Fails if anything has that name already.
pub fn create(path: &Path, text: &str, readers: Readers) -> io::Result<()> {
    new_file(path, readers)?.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

/// Makes a folder that only its owner can read, unless it is there.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Replaces the file that the path leads to, so that a link stays a link. It keeps its owner, and its usual readers.
pub fn replace(path: &Path, text: &str, readers: Readers) -> io::Result<()> {
    replace_if(path, text, readers, || Ok(true)).map(drop)
}

/// The same, if `is_wanted` holds at the last moment. It tells whether that did.
pub(crate) fn replace_if(
    path: &Path,
    text: &str,
    readers: Readers,
    is_wanted: impl FnOnce() -> io::Result<bool>,
) -> io::Result<bool> {
    let path = path.canonicalize()?;
    let Some(folder) = path.parent().filter(|_| path.is_file()) else {
        return Err(io::Error::other("it is not a regular file"));
    };
    // A rename would succeed even where the file is read-only.
    let old = File::options().write(true).open(&path)?.metadata()?;
    let mut new = NamedTempFile::with_prefix_in(".iql-", folder)?;
    new.write_all(text.as_bytes())?;
    keep_owner(new.as_file(), &old);
    if readers == Readers::Usual {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    if !is_wanted()? {
        return Ok(false);
    }
    new.persist(&path)?;
    sync_folder(folder);
    Ok(true)
}

/// Only root may give a file away, and others only to their own groups.
pub(crate) fn keep_owner(file: &File, old: &Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    }
}

/// Makes its names last through a power cut, where the system can sync a folder.
pub(crate) fn sync_folder(folder: &Path) {
    drop(File::open(folder).and_then(|folder| folder.sync_all()));
}

/// What a JSON file holds, if there is one. Its field `version` has to be this one.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path, version: u32) -> io::Result<Option<T>> {
    let json: serde_json::Value = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    if json["version"] != version {
        return Err(io::Error::other(format!("it is of version {}, and this iql reads {version}", json["version"])));
    }
    Ok(serde_json::from_value(json)?)
}
