//! The rows to write, and how they are encoded on several threads and yet in order.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use flate2::write::GzEncoder;
use rayon::prelude::*;

use super::Result;
use crate::io::format::Compression;
use crate::value::Type;

/// Rows of one type, in arrays of its [`crate::io::nested_type`]. The parts of a null are null.
#[derive(Clone)]
pub struct Data {
    pub ty: Type,
    parts: Vec<Part>,
}

/// Some rows of an array that may be on disk until they are written.
#[derive(Clone)]
pub struct Part {
    rows: Range<usize>,
    read: Arc<dyn Fn() -> Result<ArrayRef> + Send + Sync>,
}

/// Some rows that follow one another.
pub struct Piece {
    /// How many rows come before them.
    pub start: usize,
    parts: Vec<Part>,
}

impl Part {
    pub fn new(rows: usize, read: impl Fn() -> Result<ArrayRef> + Send + Sync + 'static) -> Self {
        Self { rows: 0..rows, read: Arc::new(read) }
    }

    fn slice(&self, offset: usize, length: usize) -> Self {
        Self { rows: self.rows.start + offset..self.rows.start + offset + length, read: self.read.clone() }
    }

    fn array(&self) -> Result<ArrayRef> {
        Ok((self.read)()?.slice(self.rows.start, self.rows.len()))
    }
}

impl Piece {
    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        self.parts.iter().map(Part::array).collect()
    }
}

impl Data {
    pub fn new(ty: Type, arrays: Vec<ArrayRef>) -> Self {
        Self::of(ty, arrays.into_iter().map(|array| Part::new(array.len(), move || Ok(array.clone()))).collect())
    }

    pub fn of(ty: Type, parts: Vec<Part>) -> Self {
        Self { ty: ty.as_stored(), parts }
    }

    pub fn count(&self) -> usize {
        self.parts.iter().map(|part| part.rows.len()).sum()
    }

    /// Each array is read when it is asked for.
    pub fn arrays(&self) -> impl Iterator<Item = Result<ArrayRef>> {
        self.parts.iter().map(Part::array)
    }

    /// What `look` finds in each array, on several threads.
    pub fn survey<T: Send>(&self, look: impl Fn(&ArrayRef) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.parts.par_iter().map(|part| look(&part.array()?)).collect()
    }

    pub fn slice(&self, start: usize, count: usize) -> Self {
        let mut end = 0;
        let overlap = |part: &Part| {
            let first = end;
            end += part.rows.len();
            let (from, to) = (start.max(first), (start + count).min(end));
            (from < to).then(|| part.slice(from - first, to - from))
        };
        Self::of(self.ty.clone(), self.parts.iter().filter_map(overlap).collect())
    }

    /// Pieces of so many rows. They do not depend on how the rows came in batches, so neither do a file's bytes.
    pub fn pieces(&self, rows: usize) -> Vec<Piece> {
        let (mut pieces, mut start) = (Vec::<Piece>::new(), 0);
        for part in &self.parts {
            let mut offset = 0;
            while offset < part.rows.len() {
                if start % rows == 0 {
                    pieces.push(Piece { start, parts: Vec::new() });
                }
                let length = (part.rows.len() - offset).min(rows - start % rows);
                pieces[start / rows].parts.push(part.slice(offset, length));
                (start, offset) = (start + length, offset + length);
            }
        }
        pieces
    }

    /// Writes the text that `encode` makes of each piece, and adds up the counts that it gives with them.
    pub(in crate::io) fn write_text(
        &self,
        out: &mut dyn Write,
        compression: Option<Compression>,
        encode: impl Fn(&Piece) -> Result<(Vec<u8>, usize)> + Sync,
    ) -> Result<usize> {
        let mut total = 0;
        let compressed =
            |piece: &Piece| encode(piece).and_then(|(text, count)| Ok((compress(text, compression)?, count)));
        self.each_piece(compressed, |(bytes, count)| {
            total += count;
            out.write_all(&bytes)
        })?;
        Ok(total)
    }

    /// Gives `take` what several threads `make` of pieces of a handy size, in order.
    pub fn each_piece<T: Send>(
        &self,
        make: impl Fn(&Piece) -> Result<T> + Sync,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        const CELLS: usize = 1 << 16;
        in_order(&self.pieces(CELLS.div_ceil(self.ty.width())), 8, make, take)
    }
}

/// Encodes the pieces, `ahead` of them for each thread at a time, while the calling thread writes the earlier ones.
pub(super) fn in_order<T: Send>(
    pieces: &[Piece],
    ahead: usize,
    encode: impl Fn(&Piece) -> Result<T> + Sync,
    mut write: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if let [only] = pieces {
        return write(encode(only)?);
    }
    let mut ready = Vec::new();
    for round in pieces.chunks(ahead * rayon::current_num_threads()) {
        let earlier = std::mem::take(&mut ready);
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| ready = round.par_iter().with_max_len(1).map(&encode).collect());
            earlier.into_iter().try_for_each(|encoded: Result<T>| write(encoded?))
        })?;
    }
    ready.into_iter().try_for_each(|encoded| write(encoded?))
}

/// One member of a gzip file, or one frame of a zstd file. Readers join them up.
pub(super) fn compress(text: Vec<u8>, compression: Option<Compression>) -> Result<Vec<u8>> {
    match compression {
        None => Ok(text),
        Some(Compression::Zstd) => {
            let mut encoder = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true).and_then(|()| encoder.compress(&text))
        }
        Some(Compression::Gzip) => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(4));
            encoder.write_all(&text).and_then(|()| encoder.finish())
        }
    }
}
