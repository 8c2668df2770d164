//! Arrow IPC files and streams. Opening reads the headers and dictionaries; a run of batches is a part.

mod message;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Fields, SchemaRef};
use arrow_ipc::convert::fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow_ipc::root_as_footer;
use itertools::Itertools;

use super::columnar::{Decoded, Decoder};
use super::{BATCH_ROWS, Input, ReadError};
use message::{Frame, unverified};

const PART_ROWS: usize = 8 * BATCH_ROWS;

#[derive(Clone, Debug)]
pub struct IpcFile {
    input: Input,
    schema: SchemaRef,
    parts: Arc<[Vec<Batch>]>,
    /// A stream may replace a dictionary, which starts a new set of them.
    dictionaries: Arc<[HashMap<i64, ArrayRef>]>,
}

#[derive(Clone, Debug)]
struct Batch {
    frame: Frame,
    rows: usize,
    dictionaries: usize,
}

impl Decoder for IpcFile {
    const FORMAT: &str = "Arrow";

    fn open(input: &Input) -> Result<Self, ReadError> {
        let start = input.bytes(0..input.size()?.min(6))?;
        if start.starts_with(b"FEA1") {
            return Err(input.error("this is Feather version 1, which cannot be read").hint("save it as version 2"));
        }
        let (schema, frames) = if *start == *b"ARROW1" { file(input)? } else { stream(input)? };
        let (mut parts, mut part_rows) = (Vec::<Vec<Batch>>::new(), PART_ROWS);
        let mut dictionaries = vec![HashMap::new()];
        for frame in frames {
            let (message, last) = (frame.message(), dictionaries.len() - 1);
            if let Some(dictionary) = message.header_as_dictionary_batch() {
                if !dictionary.isDelta() && dictionaries[last].contains_key(&dictionary.id()) {
                    dictionaries.push(dictionaries[last].clone());
                }
                let data = dictionary.data().ok_or_else(|| Self::damaged(input, "a dictionary has no values"))?;
                let current = dictionaries.last_mut().expect("there is one from the start");
                read_dictionary(&frame.body(input, data)?, dictionary, &schema, current, &message.version())
                    .map_err(|error| Self::damaged(input, error))?;
                continue;
            }
            let rows = message.header_as_record_batch().and_then(|batch| usize::try_from(batch.length()).ok());
            let rows = rows.ok_or_else(|| Self::damaged(input, "a message is not a batch of rows"))?;
            if u32::try_from(rows).is_err() {
                return Err(input.error(format!("a batch has more than {} rows, which is over the limit", u32::MAX)));
            }
            if part_rows >= PART_ROWS {
                parts.push(Vec::new());
                part_rows = 0;
            }
            part_rows += rows;
            parts.last_mut().expect("one was started").push(Batch { frame, rows, dictionaries: last });
        }
        Ok(Self { input: input.clone(), schema, parts: parts.into(), dictionaries: dictionaries.into() })
    }

    fn fields(&self) -> &Fields {
        self.schema.fields()
    }

    fn part_rows(&self) -> Vec<u64> {
        self.parts.iter().map(|part| part.iter().map(|batch| batch.rows as u64).sum()).collect()
    }

    fn decode(&self, part: usize, fields: &[usize], selection: Option<&BooleanBuffer>) -> Result<Decoded, ReadError> {
        let (mut wanted, mut start) = (Vec::new(), 0);
        for batch in &self.parts[part] {
            let selection = selection.map(|selection| selection.slice(start, batch.rows));
            start += batch.rows;
            if selection.as_ref().map_or(batch.rows, BooleanBuffer::count_set_bits) > 0 {
                wanted.push((batch.clone(), selection));
            }
        }
        let (file, fields) = (self.clone(), fields.to_vec());
        let batches = wanted.into_iter().map(move |(batch, selection)| file.batch(&batch, &fields, selection));
        Ok(Box::new(batches.map_ok(super::batches).flatten_ok().map(|batch| Ok(batch??.into_parts().1))))
    }
}

impl IpcFile {
    fn batch(&self, batch: &Batch, fields: &[usize], rows: Option<BooleanBuffer>) -> Result<RecordBatch, ReadError> {
        let (message, dictionaries) = (batch.frame.message(), &self.dictionaries[batch.dictionaries]);
        let header = message.header_as_record_batch().expect("it was checked when the file was opened");
        let body = batch.frame.body(&self.input, header)?;
        let whole =
            read_record_batch(&body, header, self.schema.clone(), dictionaries, Some(fields), &message.version());
        let selected = match rows {
            Some(rows) => whole.and_then(|whole| filter_record_batch(&whole, &BooleanArray::new(rows, None))),
            None => whole,
        };
        selected.map_err(|error| Self::damaged(&self.input, error))
    }
}

/// The schema, dictionaries and batches that a file's footer lists.
fn file(input: &Input) -> Result<(SchemaRef, Vec<Frame>), ReadError> {
    let no_footer = || IpcFile::damaged(input, "it has no footer");
    let (end, mut tail) = (input.size()?.checked_sub(10).ok_or_else(no_footer)?, [0; 10]);
    input.read_at(end, &mut tail)?;
    let start = read_footer_length(tail).ok().and_then(|length| end.checked_sub(length as u64));
    let footer = input.bytes(start.ok_or_else(no_footer)?..end)?;
    let footer = root_as_footer(&footer).map_err(|error| unverified(input, error, "it has no footer"))?;
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let frames = blocks.map(|block| Frame::read(input, &mut (block.offset() as u64))?.ok_or_else(no_footer));
    Ok((schema(input, footer.schema())?, frames.try_collect()?))
}

fn stream(input: &Input) -> Result<(SchemaRef, Vec<Frame>), ReadError> {
    let (mut offset, mut frames) = (0, Vec::new());
    let first = Frame::read(input, &mut offset)?;
    let schema = schema(input, first.as_ref().and_then(|frame| frame.message().header_as_schema()))?;
    while offset < input.size()? {
        match Frame::read(input, &mut offset)? {
            Some(frame) => frames.push(frame),
            None if offset == input.size()? => break,
            None => return Err(IpcFile::damaged(input, "there is more data after the end of the stream")),
        }
    }
    Ok((schema, frames))
}

fn schema(input: &Input, stored: Option<arrow_ipc::Schema>) -> Result<SchemaRef, ReadError> {
    let stored = stored.ok_or_else(|| IpcFile::damaged(input, "it has no schema"))?;
    if !stored.endianness().equals_to_target_endianness() {
        return Err(input.error("the file was written in another byte order than this machine's"));
    }
    Ok(Arc::new(fb_to_schema(stored)))
}
