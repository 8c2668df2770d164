//! One open file that many threads read at once, each from a position of its own.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::reader::{ChunkReader, Length};

use crate::io::ReadError;

/// Streams read only page headers, and few of those are longer than this.
const HEADER_BYTES: usize = 512;

#[derive(Clone, Debug)]
pub struct Source(Arc<Opened>);

#[derive(Debug)]
struct Opened {
    file: File,
    shown: String,
    version: Version,
}

#[derive(Debug, PartialEq)]
struct Version {
    size: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| Self { size: metadata.len(), modified: metadata.modified().ok() })
    }
}

impl Source {
    pub fn new(file: File, shown: &str) -> io::Result<Self> {
        Ok(Self(Arc::new(Opened { version: Version::of(&file)?, file, shown: shown.into() })))
    }

    pub fn shown(&self) -> &str {
        &self.0.shown
    }

    pub fn check_unchanged(&self) -> Result<(), ReadError> {
        if Version::of(&self.0.file).is_ok_and(|version| version == self.0.version) {
            return Ok(());
        }
        let error = ReadError::at(self.shown(), "the file has changed since it was opened");
        Err(error.hint("run the `source` statement again"))
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.0.version.size
    }
}

impl ChunkReader for Source {
    type T = BufReader<Stream>;

    fn get_read(&self, position: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, Stream { source: self.clone(), position }))
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes> {
        // Checked first, so that a damaged length allocates nothing.
        if position.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("data is said to lie past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        Stream { source: self.clone(), position }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

pub struct Stream {
    source: Source,
    position: u64,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&self.source.0.file, buffer, self.position)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&self.source.0.file, buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
