//! A flat column of a row group, page by page. Nothing is decompressed until it is read, and codes stay codes.

use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, UInt16Type, UInt32Type};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::plain::{self, Reading};
use super::{ParquetFile, runs};
use crate::io::columnar::{Decoder, Finish, guard};
use crate::io::{Input, Pages, ReadError};

pub struct Chunk {
    input: Input,
    stored: ColumnChunkMetaData,
    rows: usize,
    read: Reading,
    finish: Finish,
    layout: OnceLock<Result<Layout, ReadError>>,
}

struct Layout {
    dictionary: Option<Slot>,
    /// The dictionary in its final type, unless an entry does not fit that. No row may be using that entry.
    entries: OnceLock<Option<ArrayRef>>,
    pages: Vec<Slot>,
    ends: Vec<usize>,
}

struct Slot {
    /// Its header and compressed bytes, until it is decoded.
    stored: Mutex<Bytes>,
    count: usize,
    is_coded: bool,
    array: OnceLock<Result<ArrayRef, ReadError>>,
}

fn damage(cause: &str) -> ParquetError {
    ParquetError::General(cause.into())
}

impl Chunk {
    /// `None` unless its type and encodings are the usual ones.
    pub fn new(
        input: &Input,
        stored: &ColumnChunkMetaData,
        rows: usize,
        ty: &DataType,
        finish: Finish,
    ) -> Option<Self> {
        use Encoding::*;
        let column = stored.column_descr();
        // Some writers list the old encoding of levels for the levels that a flat column does not have.
        let has_new_levels = column.max_def_level() == 0 || stored.encodings().any(|encoding| encoding == RLE);
        #[expect(deprecated)]
        let is_known = |encoding| matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED);
        let is_usual = has_new_levels && stored.encodings().all(is_known);
        let read = plain::reading(column, ty)
            .filter(|_| is_usual && column.max_rep_level() == 0 && column.max_def_level() <= 1)?;
        Some(Self { input: input.clone(), stored: stored.clone(), rows, read, finish, layout: OnceLock::new() })
    }

    fn reader(&self, bytes: &Bytes, compression: Compression) -> Result<SerializedPageReader<Bytes>> {
        let alone = ColumnChunkMetaData::builder(self.stored.column_descr_ptr())
            .set_compression(compression)
            .set_total_compressed_size(bytes.len() as i64);
        SerializedPageReader::new(Arc::new(bytes.clone()), &alone.build()?, self.rows, None)
    }

    fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T, ReadError> {
        guard::<ParquetFile, _>(&self.input, || work().map_err(|error| ParquetFile::damaged(&self.input, error)))
    }

    fn layout(&self) -> Result<&Layout, ReadError> {
        let read = || {
            let (start, length) = self.guarded(|| Ok(self.stored.byte_range()))?;
            let bytes = self.input.bytes(start..start.saturating_add(length))?;
            self.guarded(|| self.find_pages(&bytes))
        };
        self.layout.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    /// Read as if they were not compressed, the pages are slices of `bytes`, which says where each ends.
    fn find_pages(&self, bytes: &Bytes) -> Result<Layout> {
        let (mut layout, mut start) =
            (Layout { dictionary: None, entries: OnceLock::new(), pages: Vec::new(), ends: Vec::new() }, 0);
        let mut reader = self.reader(bytes, Compression::UNCOMPRESSED)?;
        while layout.ends.last().is_none_or(|end| *end < self.rows) {
            let page = reader.get_next_page()?.ok_or_else(|| damage("a column has too few rows"))?;
            let body = page.buffer().as_ptr_range();
            // An empty slice may point anywhere. Its page is the last, or else is passed over with the next.
            let end = Some(body.end.addr()).filter(|_| !body.is_empty()).map(|end| end - bytes.as_ptr().addr());
            let end = end.unwrap_or(start);
            let (count, is_coded) = (page.num_values() as usize, page.encoding() != Encoding::PLAIN);
            let stored = Mutex::new(bytes.slice(std::mem::replace(&mut start, end)..end));
            let slot = Slot { stored, count, is_coded, array: OnceLock::new() };
            if page.is_dictionary_page() {
                layout.dictionary = Some(slot);
            } else if count > 0 {
                layout.ends.push(layout.ends.last().unwrap_or(&0) + count);
                layout.pages.push(slot);
            }
        }
        let is_whole = layout.dictionary.is_some() || layout.pages.iter().all(|page| !page.is_coded);
        if is_whole && layout.ends.last() == Some(&self.rows) {
            Ok(layout)
        } else {
            Err(damage("its pages do not add up"))
        }
    }

    /// `finish` gets what the slot holds, and whether that is codes.
    fn load<'a>(
        &self,
        slot: &'a Slot,
        entries: usize,
        finish: impl FnOnce(ArrayRef, bool) -> Result<ArrayRef, ReadError>,
    ) -> Result<&'a ArrayRef, ReadError> {
        let load = || {
            let stored = std::mem::take(&mut *slot.stored.lock().expect("no holder panics"));
            let (array, is_coded) = self.guarded(|| {
                let mut pages = self.reader(&stored, self.stored.compression())?;
                match pages.find(|page| !page.as_ref().is_ok_and(|page| page.buffer().is_empty())) {
                    _ if slot.count == 0 => Ok(((self.read)(Bytes::new(), 0)?, false)),
                    page => self.decode(page.ok_or_else(|| damage("a page is empty"))??, entries),
                }
            })?;
            finish(array, is_coded)
        };
        slot.array.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// The dictionary as it is stored, and in its final type if it fits that.
    fn entries<'a>(&self, layout: &'a Layout) -> Result<(&'a ArrayRef, Option<&'a ArrayRef>), ReadError> {
        let stored = self.load(layout.dictionary.as_ref().expect("a coded page has one"), 0, |array, _| Ok(array))?;
        Ok((stored, layout.entries.get_or_init(|| (self.finish)(stored).ok()).as_ref()))
    }

    /// The page's values or, if it says so, its codes, of which there are `entries`.
    fn decode(&self, page: Page, entries: usize) -> Result<(ArrayRef, bool)> {
        let (count, is_optional) = (page.num_values() as usize, self.stored.column_descr().max_def_level() == 1);
        let (levels, values) = match &page {
            Page::DictionaryPage { buf, .. } => return Ok(((self.read)(buf.clone(), count)?, false)),
            Page::DataPage { buf, .. } if !is_optional => (0..0, buf.clone()),
            Page::DataPage { def_level_encoding, .. } if *def_level_encoding != Encoding::RLE => {
                return Err(damage("its pages differ in how they mark nulls"));
            }
            Page::DataPage { buf, .. } => {
                let length = buf.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
                let end = length.ok_or_else(|| damage("a page is cut short"))? + 4;
                (4..end, buf.slice(end..))
            }
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                let (start, length) = (*rep_levels_byte_len as usize, *def_levels_byte_len as usize);
                (start..start + length, buf.slice(start + length..))
            }
        };
        let valid = is_optional.then(|| validity(&page.buffer()[levels], count)).transpose()?.flatten();
        let present = count - valid.as_ref().map_or(0, NullBuffer::null_count);
        match page.encoding() {
            Encoding::PLAIN => {
                let values = (self.read)(values, present)?;
                let Some(valid) = valid else { return Ok((values, false)) };
                let places = UInt32Array::new(runs::spread((0..present as u32).collect(), &valid).into(), Some(valid));
                Ok((take(&values, &places, None)?, false))
            }
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY if entries <= u16::MAX.into() => {
                Ok((runs::codes::<UInt16Type>(&values, present, entries, valid)?, true))
            }
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                Ok((runs::codes::<UInt32Type>(&values, present, entries, valid)?, true))
            }
            _ => Err(damage("a page has an encoding that the footer does not list")),
        }
    }
}

/// `None` if no value is null.
fn validity(levels: &[u8], count: usize) -> Result<Option<NullBuffer>> {
    let levels: Vec<u16> = runs::decode(levels, 1, count)?;
    let is_whole = levels.iter().fold(1, |all, level| all & level) == 1;
    Ok((!is_whole).then(|| BooleanBuffer::collect_bool(count, |row| levels[row] == 1).into()))
}

impl Pages for Chunk {
    fn ends(&self) -> Result<&[usize], ReadError> {
        Ok(&self.layout()?.ends)
    }

    fn dictionary(&self, page: usize) -> Result<Option<&ArrayRef>, ReadError> {
        let layout = self.layout()?;
        if layout.pages[page].is_coded { Ok(self.entries(layout)?.1) } else { Ok(None) }
    }

    fn page(&self, page: usize) -> Result<&ArrayRef, ReadError> {
        let layout = self.layout()?;
        let finish = |array: ArrayRef, is_coded: bool| match is_coded.then(|| self.entries(layout)).transpose()? {
            None => (self.finish)(&array),
            Some((_, Some(_))) => Ok(array),
            Some((stored, None)) => (self.finish)(&self.guarded(|| Ok(take(stored, &array, None)?))?),
        };
        self.load(&layout.pages[page], layout.dictionary.as_ref().map_or(0, |dictionary| dictionary.count), finish)
    }

    fn bytes(&self) -> usize {
        let stored = self.stored.uncompressed_size().max(0) as usize;
        // Few bytes for each row mean small codes. Else a value takes up to 16 bytes, and text its own too.
        stored + self.rows * if stored < 3 * self.rows { 2 } else { 16 }
    }
}
