//! Sets lines in from the margin.

use std::io::{Result, Write};

pub const INDENT: &[u8] = b"  ";

pub struct Indented<W> {
    out: W,
    is_at_margin: bool,
}

impl<W> Indented<W> {
    pub fn new(out: W) -> Self {
        Self { out, is_at_margin: true }
    }
}

impl<W: Write> Write for Indented<W> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if std::mem::replace(&mut self.is_at_margin, piece.ends_with(b"\n")) {
                self.out.write_all(INDENT)?;
            }
            self.out.write_all(piece)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> Result<()> {
        self.out.flush()
    }
}
