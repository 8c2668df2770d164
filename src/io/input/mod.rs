//! The bytes of one version of a file, wherever it is and however it is compressed. Any thread reads any part.

mod find;
mod local;
mod remote;
mod spool;

use std::fmt::{Debug, Display};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use twox_hash::XxHash3_128;

use super::ReadError;
use super::format::Compression;
use crate::control::Control;
use crate::value::Name;
pub use find::{Files, WILDCARDS};
pub use local::version as local_version;
pub use remote::{fetch, scheme};
use spool::Shelf;

const GIB: u64 = 1 << 30;
/// Past its first GiB, a file may expand this many times. Real tables expand 3 to 30 times.
const MOST_EXPANSION: u64 = 200;

/// Where bytes are kept.
pub trait Storage: Debug + Send + Sync {
    fn size(&self) -> u64;

    /// Fills the buffer, or fails with [`changed`] if the bytes are no longer those of the version opened.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Says that these ranges will be read in small steps, for storage that is slow to answer each.
    fn prefetch(&self, _ranges: &[Range<u64>]) -> io::Result<()> {
        Ok(())
    }

    /// All of it, if it is in memory.
    fn in_memory(&self) -> Option<&Bytes> {
        None
    }

    /// Whether opening it again would give this version.
    fn is_current(&self) -> bool {
        true
    }

    /// Text that no other file or version has, where that is certain.
    fn identity(&self) -> Option<String> {
        None
    }

    /// What its server calls this version, which saves downloading all of it.
    fn tag(&self) -> Option<&str> {
        None
    }

    /// Text by which another machine knows this version.
    #[cfg(feature = "cluster")]
    fn stamp(&self) -> Option<String> {
        self.tag().map(String::from)
    }
}

pub fn changed() -> io::Error {
    ErrorKind::StaleNetworkFileHandle.into()
}

#[derive(Clone, Debug)]
pub struct Input(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    shown: Name,
    stored: Box<dyn Storage>,
    compression: Option<Compression>,
    /// Decompressed when first read.
    expanded: OnceLock<Box<dyn Storage>>,
    digest: OnceLock<String>,
    /// Where the files of one source keep what they are decompressed or decoded to.
    shelf: Arc<Shelf>,
    control: Control,
}

impl Input {
    fn new(
        shown: Name,
        stored: Box<dyn Storage>,
        compression: Option<Compression>,
        shelf: &Arc<Shelf>,
        control: &Control,
    ) -> Self {
        let (shelf, control) = (shelf.clone(), control.clone());
        Self(Arc::new(Shared {
            shown,
            stored,
            compression,
            expanded: OnceLock::new(),
            digest: OnceLock::new(),
            shelf,
            control,
        }))
    }

    /// How messages name it.
    pub fn shown(&self) -> &Name {
        &self.0.shown
    }

    pub fn compression(&self) -> Option<Compression> {
        self.0.compression
    }

    pub fn error(&self, cause: impl Display) -> ReadError {
        ReadError::at(self.shown(), cause)
    }

    /// Text that no other file or version has, where that is certain.
    pub fn identity(&self) -> Option<String> {
        self.0.stored.identity()
    }

    #[cfg(feature = "cluster")]
    pub fn stamp(&self) -> Option<String> {
        Some(format!("{} {}", self.shown(), self.0.stored.stamp()?))
    }

    /// Text that changes when its bytes do.
    pub fn digest(&self) -> Result<&str, ReadError> {
        let Shared { stored, digest, control, .. } = &*self.0;
        if let Some(known) = stored.tag().or(digest.get().map(String::as_str)) {
            return Ok(known);
        }
        let (mut hasher, mut bytes, mut buffer) = (XxHash3_128::new(), Stored(&**stored, 0), vec![0; 1 << 18]);
        while let count @ 1.. = bytes.read(&mut buffer).map_err(|error| self.failure(&error))? {
            if control.is_cancelled() {
                return Err(self.error("reading was cancelled"));
            }
            hasher.write(&buffer[..count]);
        }
        Ok(digest.get_or_init(|| format!("{:032x}", hasher.finish_128())))
    }

    /// Keeps what a stream makes of this input, under the same name.
    pub fn spool(&self, stream: impl Read) -> Result<Self, ReadError> {
        let Shared { shown, shelf, control, .. } = &*self.0;
        let stored = spool::copy(stream, u64::MAX, control).and_then(|copy| shelf.keep(copy));
        Ok(Self::new(shown.clone(), stored.map_err(|error| self.failure(&error))?, None, shelf, control))
    }

    /// Its size once decompressed.
    pub fn size(&self) -> Result<u64, ReadError> {
        Ok(self.content()?.size())
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.content()?.read_at(offset, buffer).map_err(|error| self.failure(&error))
    }

    pub fn prefetch(&self, ranges: &[Range<u64>]) -> Result<(), ReadError> {
        self.content()?.prefetch(ranges).map_err(|error| self.failure(&error))
    }

    pub fn bytes(&self, range: Range<u64>) -> Result<Bytes, ReadError> {
        // Checked first, so that a damaged length allocates nothing.
        if range.start > range.end || range.end > self.size()? {
            return Err(self.error("the file is damaged: data is said to lie past its end"));
        }
        if let Some(whole) = self.content()?.in_memory() {
            return Ok(whole.slice(range.start as usize..range.end as usize));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(range.start, &mut bytes).map(|()| bytes.into())
    }

    /// Reads on from an offset. It has no buffer.
    pub fn reader(&self, offset: u64) -> Reader {
        Reader { input: self.clone(), offset }
    }

    /// The error for a failure of its [`Reader`], or of a decoder over one.
    pub fn failure(&self, error: &io::Error) -> ReadError {
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<ReadError>()) {
            return error.clone();
        }
        match (error.kind(), self.0.compression) {
            (ErrorKind::StaleNetworkFileHandle, _) => {
                self.error("the file changed while it was being read").hint("run this again once the file is whole")
            }
            (ErrorKind::FileTooLarge, _) => self
                .error(format!("the data expands more than {MOST_EXPANSION} times, which is over the limit"))
                .hint("decompress the file first"),
            (ErrorKind::UnexpectedEof, Some(kind)) => self.error(format!("the {kind} data is truncated")),
            (ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::Other, Some(kind)) => {
                self.error(format!("the file is not {kind} data, or is damaged: {error}"))
            }
            _ => self.error(format!("the file cannot be read: {error}")),
        }
    }

    fn content(&self) -> Result<&dyn Storage, ReadError> {
        let Shared { stored, compression, expanded, shelf, control, .. } = &*self.0;
        let Some(compression) = compression else { return Ok(&**stored) };
        if expanded.get().is_none() {
            let (compressed, limit) = (Stored(&**stored, 0), GIB.max(stored.size().saturating_mul(MOST_EXPANSION)));
            let content = match compression {
                Compression::Gzip => spool::copy(MultiGzDecoder::new(compressed), limit, control),
                Compression::Zstd => zstd::Decoder::new(compressed).and_then(|data| spool::copy(data, limit, control)),
            };
            let content = content.and_then(|copy| shelf.keep(copy)).map_err(|error| self.failure(&error))?;
            return Ok(&**expanded.get_or_init(|| content));
        }
        Ok(&**expanded.wait())
    }
}

/// Reads storage from an offset to its end.
struct Stored<'a>(&'a dyn Storage, u64);

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.size().saturating_sub(self.1).min(buffer.len() as u64);
        if count > 0 {
            self.0.read_at(self.1, &mut buffer[..count as usize])?;
        }
        self.1 += count;
        Ok(count as usize)
    }
}

pub struct Reader {
    input: Input,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = Stored(self.input.content().map_err(io::Error::other)?, self.offset).read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}
