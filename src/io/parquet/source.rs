//! A file as the Parquet decoder reads it.

use std::io::BufReader;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::io::ReadError;
use crate::io::input::{Input, Reader};

/// Streams read only page headers, and few of those are longer than this.
const HEADER_BYTES: usize = 512;

#[derive(Clone, Debug)]
pub struct Source {
    pub input: Input,
    size: u64,
}

impl Source {
    pub fn new(input: &Input) -> Result<Self, ReadError> {
        Ok(Self { input: input.clone(), size: input.size()? })
    }

    /// Has a server send whole column chunks, rather than each page and its header.
    pub fn prefetch<'a>(&self, chunks: impl Iterator<Item = &'a ColumnChunkMetaData>) -> Result<(), ReadError> {
        let ranges =
            chunks.map(|chunk| chunk.byte_range()).map(|(start, size)| start..start + size + HEADER_BYTES as u64);
        self.input.prefetch(&ranges.collect::<Vec<_>>())
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Source {
    type T = BufReader<Reader>;

    fn get_read(&self, position: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, self.input.reader(position)))
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes> {
        let bytes = self.input.bytes(position..position.saturating_add(length as u64));
        bytes.map_err(|error| ParquetError::External(error.into()))
    }
}
