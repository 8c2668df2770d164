//! Parquet's hybrid of repeated and bit-packed runs, in which dictionary codes and null marks are stored.

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType};
use parquet::errors::{ParquetError, Result};

/// A group of eight values is read as whole words, which reach this far at most.
const REACH: usize = 40;

/// `count` codes below `entries`, spread over the valid rows. Their width is in the first byte.
pub fn codes<T: ArrowPrimitiveType<Native: Ord>>(
    bytes: &[u8],
    count: usize,
    entries: usize,
    valid: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (width, runs) = bytes.split_first().unwrap_or((&0, &[]));
    let mut codes: Vec<T::Native> = decode(runs, (*width).into(), count)?;
    if codes.iter().copied().reduce(Ord::max).is_some_and(|code| code.as_usize() >= entries) {
        return Err(ParquetError::General("a code is not in its dictionary".into()));
    }
    if let Some(valid) = &valid {
        codes = spread(codes, valid);
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(codes.into(), valid)))
}

/// The values at the valid rows, with 0 between them.
pub fn spread<T: ArrowNativeType>(values: Vec<T>, valid: &NullBuffer) -> Vec<T> {
    let mut spread = vec![T::default(); valid.len()];
    valid.valid_indices().zip(values).for_each(|(row, value)| spread[row] = value);
    spread
}

pub fn decode<T: ArrowNativeType>(mut bytes: &[u8], width: usize, count: usize) -> Result<Vec<T>> {
    let cut_short = || ParquetError::EOF("a page has too few values".into());
    let unpack = unpacker::<T>(width).ok_or_else(|| ParquetError::General("its codes are too wide".into()))?;
    let (mut values, mut done) = (vec![T::default(); count + 8], 0);
    while done < count {
        let header = varint(&mut bytes).filter(|header| *header > 1).ok_or_else(cut_short)?;
        if header & 1 == 0 {
            let value = bytes.split_off(..width.div_ceil(8)).ok_or_else(cut_short)?;
            let length = (header >> 1).min(count - done);
            values[done..done + length]
                .fill(T::usize_as(value.iter().rfold(0, |all, byte| all << 8 | usize::from(*byte))));
            done += length;
        } else {
            let groups = (header >> 1).min((count - done).div_ceil(8));
            if bytes.len() * 8 < (8 * groups).min(count - done) * width {
                return Err(cut_short());
            }
            unpack(bytes, values[done..done + 8 * groups].as_chunks_mut().0);
            (bytes, done) = (bytes.get(groups * width..).unwrap_or_default(), done + 8 * groups);
        }
    }
    values.truncate(count);
    Ok(values)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

type Unpacker<T> = fn(&[u8], &mut [[T; 8]]);

/// With a constant width, every shift and offset is a constant too.
fn unpacker<T: ArrowNativeType>(width: usize) -> Option<Unpacker<T>> {
    macro_rules! by_width {
        ($($width:literal)*) => { [$(unpack::<T, $width> as Unpacker<T>),*] };
    }
    by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
        .get(width)
        .copied()
}

fn unpack<T: ArrowNativeType, const WIDTH: usize>(bytes: &[u8], groups: &mut [[T; 8]]) {
    let eight = |window: &[u8; REACH]| {
        std::array::from_fn(|index| {
            let word = window[index * WIDTH / 8..].first_chunk().expect("a group is within reach");
            T::usize_as((u64::from_le_bytes(*word) >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)) as usize)
        })
    };
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = bytes.get(index * WIDTH..).unwrap_or_default();
        *group = rest.first_chunk().map_or_else(|| eight(&padded(rest)), eight);
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; REACH] {
    let mut window = [0; REACH];
    window[..bytes.len()].copy_from_slice(bytes);
    window
}
