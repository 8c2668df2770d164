//! Room on the disk that is held back for acknowledgements. Without it, no queue could be emptied once the disk is full.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::propagate::{Error, Result, Store};

/// It covers what the write-ahead log may hold for the store's file, which has to go there before the log is used again.
const BYTES: u64 = 8 << 20;

pub struct Reserve {
    path: PathBuf,
    is_held: bool,
}

impl Reserve {
    pub fn new(store: &Path) -> Self {
        let path = store.join("reserve");
        Self { is_held: fs::metadata(&path).is_ok_and(|file| file.len() == BYTES), path }
    }

    /// Fails unless new messages would leave that room: on the disk, or else in the store's file.
    pub fn hold(&mut self, store: &Store) -> Result<()> {
        if self.is_held || store.spare()? as u64 >= BYTES {
            return Ok(());
        }
        match File::create(&self.path).and_then(|mut file| io::copy(&mut io::repeat(1).take(BYTES), &mut file)) {
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                self.release();
                return Err(Error::Full);
            }
            // Any other fault is for the store to meet.
            _ => self.is_held = true,
        }
        Ok(())
    }

    /// Says whether that makes any room.
    pub fn release(&mut self) -> bool {
        self.is_held = false;
        fs::remove_file(&self.path).is_ok()
    }
}
