//! Knows by its first bytes a file that is not the text that it is taken for.

use crate::io::{Input, ReadError};

pub const TELLING_BYTES: u64 = 64;

/// How each starts, what it is, and the `format` that reads it.
const SIGNATURES: [(&[u8], &str, &str); 5] = [
    (b"\x1F\x8B\x08", "gzip data", "csv.gz"),
    (b"\x28\xB5\x2F\xFD", "zstd data", "csv.zst"),
    (b"PK\x03\x04", "a workbook or another zip archive", "xlsx"),
    (b"PAR1\x15", "Parquet data", "parquet"),
    (b"ARROW1\0\0", "Arrow data", "arrow"),
];

pub fn refuse(input: &Input, head: &[u8], is_utf_8: bool) -> Result<(), ReadError> {
    if let Some((_, kind, format)) = SIGNATURES.iter().find(|(start, ..)| head.starts_with(start)) {
        let hint = format!("name its format, as in `with {{format: \"{format}\"}}`");
        return Err(input.error(format!("the file is {kind}, not text")).hint(hint));
    }
    // In UTF-16, one byte of each ASCII character is NUL.
    let is_mostly_nul = |side: usize| {
        let nuls = head.as_chunks::<2>().0.iter().filter(|unit| unit[side] == 0 && unit[1 - side] != 0);
        nuls.count() > (head.len() / 8).max(1)
    };
    match ["utf-16be", "utf-16le"].iter().enumerate().find(|(side, _)| is_utf_8 && is_mostly_nul(*side)) {
        Some((_, label)) => Err(input
            .error("the text has the NUL bytes of UTF-16, but no byte-order mark")
            .hint(format!("name its encoding, as in `with {{encoding: \"{label}\"}}`"))),
        None => Ok(()),
    }
}
