//! Reads a file's footer, and refuses one that is past the limits.

use std::sync::Arc;

use parquet::basic::ConvertedType;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescPtr, Type, TypePtr};

use super::{ParquetFile, schema};
use crate::io::columnar::{Decoder, MOST_DEPTH, column_error};
use crate::io::{Input, ReadError};

const MOST_FIELDS: usize = 200_000;
/// The decoder recurses for each level of the schema, before its depth can be checked. Unused stack costs nothing.
const STACK_BYTES_PER_FIELD: usize = 8 << 10;

/// The footer, whose schema is [`schema::without_intervals`], and the file's own schema.
pub fn read(input: &Input) -> Result<(Arc<ParquetMetaData>, SchemaDescPtr), ReadError> {
    let missing = || ParquetFile::damaged(input, "it does not end in a footer");
    let (end, mut tail) = (input.size()?.checked_sub(8).ok_or_else(missing)?, [0; 8]);
    input.read_at(end, &mut tail)?;
    let tail = FooterTail::try_new(&tail).map_err(|_| missing())?;
    if tail.is_encrypted_footer() {
        return Err(input.error("the file is encrypted"));
    }
    let bytes = input.bytes(end.checked_sub(tail.metadata_length() as u64).ok_or_else(missing)?..end)?;
    let fields = field_count(&bytes);
    if fields > Some(MOST_FIELDS) {
        return Err(input.error(format!("it has more than {MOST_FIELDS} columns and fields, which is over the limit")));
    }
    let stack = (fields.unwrap_or(bytes.len().min(MOST_FIELDS)) + 64) * STACK_BYTES_PER_FIELD;
    stacker::maybe_grow(stack, stack, || decode(input, &bytes))
}

/// Writers start the footer with a version, and then the schema as a list. Its length is in Thrift's compact form.
fn field_count(footer: &[u8]) -> Option<usize> {
    match footer {
        [0x15, ..0x80, 0x19, 0xFC, rest @ ..] => {
            let length = &rest[..=rest.iter().take(4).position(|byte| *byte < 0x80)?];
            Some(length.iter().rev().fold(0, |count, byte| count << 7 | usize::from(byte & 0x7F)))
        }
        [0x15, ..0x80, 0x19, short, ..] => Some(usize::from(short >> 4)),
        _ => None,
    }
}

/// A list is one level, though it takes two nodes.
fn is_deeper(node: &Type, levels: usize) -> bool {
    let is_list =
        |node: &Type| matches!(node.get_basic_info().converted_type(), ConvertedType::LIST | ConvertedType::MAP);
    let inner = |child: &TypePtr| is_deeper(child, levels - usize::from(!is_list(node) || is_list(child)));
    levels == 0 || node.is_group() && node.get_fields().iter().any(inner)
}

fn decode(input: &Input, bytes: &[u8]) -> Result<(Arc<ParquetMetaData>, SchemaDescPtr), ReadError> {
    let damaged = |error| ParquetFile::damaged(input, error);
    let mut footer = ParquetMetaDataReader::decode_metadata(bytes).map_err(damaged)?;
    let stored = footer.file_metadata().schema_descr_ptr();
    let mut columns = stored.root_schema().get_fields().iter();
    if let Some(column) = columns.find(|column| is_deeper(column, MOST_DEPTH)) {
        let cause = format!("it nests more than {MOST_DEPTH} deep, which is over the limit");
        return Err(column_error(input, column.name(), cause));
    }
    if let Some(bare) = schema::without_intervals(&stored).map_err(damaged)? {
        let options = ParquetMetaDataOptions::new().with_schema(bare.into());
        footer = ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options)).map_err(damaged)?;
    }
    let mut counts = footer.row_groups().iter().map(|group| group.num_rows());
    let rows = counts.try_fold(0i64, |sum, count| sum.checked_add(count).filter(|_| count >= 0));
    if rows != Some(footer.file_metadata().num_rows()) {
        return Err(ParquetFile::damaged(input, "the row counts in its footer disagree"));
    }
    Ok((Arc::new(footer), stored))
}
