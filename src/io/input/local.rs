//! A file on this machine, and how a change to it is noticed.

use std::fs::{self, File, Metadata};
use std::hash::BuildHasher;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use super::{Storage, changed};

#[derive(Debug)]
pub struct Local {
    path: PathBuf,
    version: Version,
    /// Whether it was written so lately that another write could get the same timestamps.
    is_fresh: bool,
    held: Held,
}

#[derive(Debug)]
enum Held {
    Bytes(Bytes),
    /// It still reads this version after the file is replaced.
    Handle(File),
    Nothing,
}

/// What is left to hold files with. A glob may match more than a process can keep open.
pub struct Allowance {
    bytes: u64,
    handles: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { bytes: 64 << 20, handles: 32 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Version {
    size: u64,
    modified: Option<SystemTime>,
    /// The inode, and when it last changed. No program can set these, as it can `modified`.
    inode: Option<(u64, SystemTime)>,
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = {
            use std::os::unix::fs::MetadataExt;
            let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            // Removing or replacing a file changes its inode and not its bytes.
            (metadata.nlink() > 0).then(|| (metadata.ino(), UNIX_EPOCH + changed))
        };
        #[cfg(not(unix))]
        let inode = None;
        Self { size: metadata.len(), modified: metadata.modified().ok(), inode }
    }

    fn is_fresh(&self) -> bool {
        let Some(written) = self.inode.map(|(_, changed)| changed).or(self.modified) else { return true };
        let is_coarse = written.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
        !written.elapsed().is_ok_and(|age| age > Duration::from_millis(if is_coarse { 2000 } else { 20 }))
    }
}

/// A number that changes whenever the file does. One that was written too lately to be sure of that has none.
pub fn version(path: &Path) -> Option<u128> {
    let version = fs::metadata(path).ok().map(|metadata| Version::of(&metadata));
    let is_settled = version.is_none_or(|version| !version.is_fresh());
    is_settled.then(|| foldhash::quality::FixedState::default().hash_one(version).into())
}

impl Local {
    pub fn open(path: &Path, mut file: File, allowance: &mut Allowance) -> io::Result<Self> {
        const SMALL: u64 = 4 << 20;
        let version = Version::of(&file.metadata()?);
        let is_fresh = version.is_fresh();
        let held = if version.size <= SMALL.min(allowance.bytes) {
            let mut bytes = Vec::new();
            allowance.bytes = allowance.bytes.saturating_sub(file.read_to_end(&mut bytes)? as u64);
            check(&file, version)?;
            Held::Bytes(bytes.into())
        } else if allowance.handles > 0 {
            allowance.handles -= 1;
            Held::Handle(file)
        } else {
            Held::Nothing
        };
        Ok(Self { path: std::path::absolute(path)?, version, is_fresh, held })
    }
}

fn check(file: &File, opened: Version) -> io::Result<()> {
    let now = Version::of(&file.metadata()?);
    if now == (Version { inode: now.inode.and(opened.inode), ..opened }) { Ok(()) } else { Err(changed()) }
}

impl Storage for Local {
    fn size(&self) -> u64 {
        self.in_memory().map_or(self.version.size, Bytes::size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let file = match &self.held {
            Held::Bytes(bytes) => return bytes.read_at(offset, buffer),
            Held::Handle(file) => file,
            Held::Nothing => &File::open(&self.path)?,
        };
        let read = read_exact_at(file, offset, buffer);
        check(file, self.version).and(read)
    }

    fn in_memory(&self) -> Option<&Bytes> {
        if let Held::Bytes(bytes) = &self.held { Some(bytes) } else { None }
    }

    fn is_current(&self) -> bool {
        let is_same = |bytes: &Bytes| fs::read(&self.path).is_ok_and(|now| now == *bytes);
        fs::metadata(&self.path).is_ok_and(|now| Version::of(&now) == self.version)
            && self.in_memory().filter(|_| self.is_fresh).is_none_or(is_same)
    }

    fn identity(&self) -> Option<String> {
        (!self.is_fresh).then(|| format!("{:?} {:?}", self.path, self.version))
    }

    #[cfg(feature = "cluster")]
    fn stamp(&self) -> Option<String> {
        Some(format!("{} {}", self.version.size, self.version.modified?.duration_since(UNIX_EPOCH).ok()?.as_nanos()))
    }
}

#[cfg(unix)]
pub fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
pub fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
    if count == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
