//! Keeps a stream that can be read only once: in memory while it is small, and else in a nameless temporary file.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex};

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
            return Ok(match file {
                Some(file) => Box::new(Spooled { file: file.into(), start: 0, size }),
                None => Box::new(Bytes::from(bytes)),
            });
        }
    }
}

/// Keeps many copies, which together would fill memory, and in a file each would be too many to hold open.
#[derive(Debug, Default)]
pub struct Shelf(Mutex<(usize, Option<Arc<File>>)>);

impl Shelf {
    pub fn keep(&self, copy: Box<dyn Storage>) -> io::Result<Box<dyn Storage>> {
        let Some(bytes) = copy.in_memory() else { return Ok(copy) };
        let (in_memory, file) = &mut *self.0.lock().expect("no holder panics");
        if *in_memory + bytes.len() <= MOST_IN_MEMORY {
            *in_memory += bytes.len();
            return Ok(copy);
        }
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::Builder::new().append(true).tempfile()?.into_file().into()),
        };
        let start = file.metadata()?.len();
        file.write_all(bytes)?;
        Ok(Box::new(Spooled { file: file.clone(), start, size: copy.size() }))
    }
}

#[derive(Debug)]
struct Spooled {
    file: Arc<File>,
    start: u64,
    size: u64,
}

impl Storage for Spooled {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_exact_at(&self.file, self.start + offset, buffer)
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

#[cfg(test)]
mod tests {
    use super::{Bytes, MOST_IN_MEMORY, Shelf};

    #[test]
    fn a_full_shelf_keeps_copies_in_one_file() {
        let shelf = Shelf::default();
        let keep = |bytes: Vec<u8>| shelf.keep(Box::new(Bytes::from(bytes))).unwrap();
        assert!(keep(vec![0; MOST_IN_MEMORY]).in_memory().is_some());
        for (copy, expected) in [(keep(b"abc".into()), b"bc"), (keep(b"xyz".into()), b"yz")] {
            let mut read = [0; 2];
            copy.read_at(1, &mut read).unwrap();
            assert_eq!((copy.in_memory(), copy.size(), &read), (None, 3, expected));
        }
    }
}
