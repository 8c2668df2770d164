//! Writes a person's own files, whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Who may read a new file.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    Usual,
    OwnerOnly,
}

/// Fails if anything has that name already.
pub fn create(path: &Path, text: &str, readers: Readers) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if readers == Readers::Usual { 0o666 } else { 0o600 });
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

/// Replaces the file that the path leads to, so that a link stays a link. It keeps its owner, and its usual readers.
pub fn replace(path: &Path, text: &str, readers: Readers) -> io::Result<()> {
    let path = path.canonicalize()?;
    if !path.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // A rename would succeed even where the file is read-only.
    let old = File::options().write(true).open(&path)?.metadata()?;
    let mut new = NamedTempFile::with_prefix_in(".iql-", path.parent().expect("a file is in a folder"))?;
    new.write_all(text.as_bytes())?;
    keep_owner(new.as_file(), &old);
    if readers == Readers::Usual {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    new.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// As far as this user may give files away.
fn keep_owner(file: &File, old: &Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    }
}
