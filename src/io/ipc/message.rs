//! The framing of Arrow IPC: a prefix, a header that says what follows, and a body of buffers.

use std::ops::Range;

use arrow::buffer::Buffer;
use arrow_ipc::{Message, RecordBatch, root_as_message};
use bytes::Bytes;

use super::IpcFile;
use crate::io::columnar::{Decoder, MOST_DEPTH};
use crate::io::{Input, ReadError};

/// A batch is decompressed whole, into as much memory as its header asks for.
const MOST_EXPANDED_BYTES: i64 = 4 << 30;
/// What starts a prefix, except in streams older than Arrow 0.15.
const MARKER: i32 = -1;

#[derive(Clone, Debug)]
pub struct Frame {
    header: Bytes,
    body: Range<u64>,
}

impl Frame {
    /// The message at an offset, unless the stream ends there. The offset is moved past either.
    pub fn read(input: &Input, offset: &mut u64) -> Result<Option<Self>, ReadError> {
        let mut next = |length: i64| {
            let range = *offset..offset.saturating_add(length as u64);
            *offset = range.end;
            let is_inside = range.end <= input.size()?;
            if is_inside { Ok(range) } else { Err(IpcFile::damaged(input, "it ends in the middle of a message")) }
        };
        let mut number = || Ok(i32::from_le_bytes(input.bytes(next(4)?)?.as_chunks().0[0]));
        let length = number().and_then(|first| if first == MARKER { number() } else { Ok(first) })?;
        if length == 0 {
            return Ok(None);
        }
        let header = input.bytes(next(length.into())?)?;
        let message = root_as_message(&header).map_err(|error| unverified(input, error, "a message has no header"))?;
        let body = next(message.bodyLength())?;
        Ok(Some(Self { header, body }))
    }

    pub fn message(&self) -> Message<'_> {
        root_as_message(&self.header).expect("it was checked when it was read")
    }

    /// The body, which `batch` describes.
    pub fn body(&self, input: &Input, batch: RecordBatch) -> Result<Buffer, ReadError> {
        let body = input.bytes(self.body.clone())?;
        let buffers = batch.buffers().filter(|_| batch.compression().is_some()).into_iter().flatten();
        let expanded = buffers.filter(|buffer| buffer.length() > 0).filter_map(|buffer| {
            Some(i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?).max(0))
        });
        if expanded.fold(0, i64::saturating_add) > MOST_EXPANDED_BYTES {
            let limit = MOST_EXPANDED_BYTES >> 30;
            let error = input.error(format!("a batch expands to more than {limit} GiB, which is over the limit"));
            return Err(error.hint("write the file in smaller batches"));
        }
        Ok(body.into())
    }
}

/// The error for a header or footer that Arrow's verifier refuses. It also does so for a sound schema that is too deep.
pub fn unverified(input: &Input, error: impl ToString, damage: &str) -> ReadError {
    if error.to_string().contains("depth limit") {
        input.error(format!("a column nests more than {MOST_DEPTH} deep, which is over the limit"))
    } else {
        IpcFile::damaged(input, damage)
    }
}
