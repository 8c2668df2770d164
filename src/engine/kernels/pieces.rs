//! Cuts text into pieces at a separator, and joins pieces into text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use arrow::datatypes::{DataType, Int64Type as Int};
use datafusion_common::Result;
use itertools::{Either, Itertools};

use super::Call;
use super::text::room_for;

/// An empty separator cuts after every character.
fn pieces<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    if separator.is_empty() {
        Either::Left(text.split_inclusive(|_| true))
    } else {
        Either::Right(text.split(separator))
    }
}

pub fn split(call: &Call) -> Result<ArrayRef> {
    let (text, separator) = (call.operands[0].texts(), call.operands[1].texts());
    let (mut elements, mut count) = (StringViewBuilder::new(), 0);
    let range = |row| {
        let start = count;
        for piece in pieces(text(row)?, separator(row)?) {
            elements.append_value(piece);
            count += 1;
        }
        Some(start..count)
    };
    let ranges = (0..call.rows).map(range).collect_vec();
    call.bags.pack(&[Arc::new(elements.finish())], ranges.into_iter(), true)
}

pub fn split_part(call: &Call) -> ArrayRef {
    let operands = call.operands;
    let (text, separator, place) = (operands[0].texts(), operands[1].texts(), operands[2].values::<Int>());
    call.each_text(|row| {
        let (text, separator, place) = (text(row)?, separator(row)?, place(row)?);
        let index = if place < 0 { pieces(text, separator).count() as i64 + place } else { place - 1 };
        Some(usize::try_from(index).ok().and_then(|index| pieces(text, separator).nth(index)).unwrap_or_default())
    })
}

pub fn join(call: &mut Call) -> Result<ArrayRef> {
    let operands = call.operands;
    let (separator, bag) = (operands[0].texts(), &operands[1]);
    let (ranges, elements) = call.bags.unpack(&bag.array, [DataType::Utf8View])?;
    let elements = elements[0].as_string_view();
    // A fault shows the operands, and a bag's number would mean nothing to the reader.
    call.operands = &operands[..1];
    Ok(call.each_as::<StringViewArray, _>(|row| {
        let (separator, place) = (separator(row)?, row & bag.stride());
        let range = bag.array.is_valid(place).then(|| ranges[place].clone())?;
        let pieces = range.filter(|index| elements.is_valid(*index)).map(|index| elements.value(index)).collect_vec();
        let bytes = pieces.iter().map(|piece| piece.len()).sum();
        Some(room_for(bytes, pieces.len().saturating_sub(1), separator).map(|()| pieces.join(separator)))
    }))
}
