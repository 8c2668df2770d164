//! Keeps a stream that can be read only once: in memory while it is small, and else in a nameless temporary file.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};

use bytes::Bytes;

use super::Storage;
use super::local::read_exact_at;
use crate::control::Control;

const MOST_IN_MEMORY: usize = 128 << 20;
/// How much is read between two looks at whether the work is cancelled.
const STEP_BYTES: u64 = 4 << 20;

/// Past `limit` bytes, it fails with [`ErrorKind::FileTooLarge`].
pub fn copy(mut stream: impl Read, limit: u64, control: &Control) -> io::Result<Box<dyn Storage>> {
    let (mut bytes, mut size, mut file) = (Vec::new(), 0, None::<File>);
    loop {
        let count = stream.by_ref().take(STEP_BYTES).read_to_end(&mut bytes)? as u64;
        size += count;
        if control.is_cancelled() {
            return Err(ErrorKind::Interrupted.into());
        }
        if size > limit {
            return Err(ErrorKind::FileTooLarge.into());
        }
        if file.is_none() && bytes.len() > MOST_IN_MEMORY {
            file = Some(tempfile::tempfile()?);
        }
        if let Some(file) = &mut file {
            file.write_all(&bytes)?;
            bytes.clear();
        }
        if count < STEP_BYTES {
            return Ok(
                file.map_or_else(|| Box::new(Bytes::from(bytes)) as _, |file| Box::new(Spooled(file, size)) as _)
            );
        }
    }
}

#[derive(Debug)]
struct Spooled(File, u64);

impl Storage for Spooled {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_exact_at(&self.0, offset, buffer)
    }
}

impl Storage for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.get(offset as usize..).unwrap_or_default().read_exact(buffer)
    }

    fn in_memory(&self) -> Option<&Bytes> {
        Some(self)
    }
}
