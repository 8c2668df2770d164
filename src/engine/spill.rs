//! Batches in a temporary file. It has no name, so it is gone however the process ends.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::AsArray;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion_common::Result;

use super::batch::{Batch, schema};
use crate::optimize::Column;

/// The file is made for the first batch.
#[derive(Clone, Default)]
pub struct Spill(Arc<Mutex<Option<File>>>);

pub struct Spilled(Spill, Range<u64>);

impl Batch {
    /// The buffers of a slice hold its neighbours' text too, which would be written with it.
    pub fn with_own_text(mut self) -> Self {
        for array in &mut self.arrays {
            *array = array.as_string_view_opt().map_or(array.clone(), |texts| Arc::new(texts.gc()));
        }
        self
    }

    pub fn encode(self, columns: &[Column]) -> Result<Vec<u8>> {
        let schema = schema(columns);
        let mut writer = StreamWriter::try_new(Vec::with_capacity(self.bytes() + 4096), &schema)?;
        writer.write(&self.with_own_text().into_record(&schema)?)?;
        Ok(writer.into_inner()?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(StreamReader::try_new(bytes, None)?.next().expect("one batch was written")?.into())
    }
}

impl Spill {
    pub fn write(&self, batch: Batch, columns: &[Column]) -> Result<Spilled> {
        let bytes = batch.encode(columns)?;
        let start = self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes).map(|()| start)
        })?;
        Ok(Spilled(self.clone(), start..start + bytes.len() as u64))
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let mut file = self.0.lock().expect("no holder panics");
        Ok(work(match &mut *file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        })?)
    }
}

impl Spilled {
    pub fn read(&self) -> Result<Batch> {
        let Self(spill, range) = self;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        spill.with_file(|file| file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes)))?;
        Batch::decode(&bytes)
    }
}
