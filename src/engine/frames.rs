//! Aggregates over each row's frame. Frames mostly slide forward, so each is found and computed from the one before.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, take};
use datafusion_common::Result;
use itertools::Itertools;

use super::bags::Bags;
use super::sum;
use crate::diagnostic::Span;
use crate::siql::Aggregate;

/// The frame of each row, in partitions that are sorted by place. Also gives the operands that follow the bounds.
pub fn find<'a>(
    operands: &'a [ArrayRef],
    open: [bool; 2],
    partitions: &[Range<usize>],
) -> Result<(Vec<Range<usize>>, &'a [ArrayRef])> {
    let (places, mut rest) = (&operands[0], &operands[1..]);
    let mut frames = partitions.iter().flat_map(|rows| rows.clone().map(|_| rows.clone())).collect_vec();
    for is_high in [false, true].into_iter().filter(|is_high| !open[usize::from(*is_high)]) {
        let bounds = rest.split_off_first().expect("a bound that is not open is an operand");
        let compare = make_comparator(places, bounds, SortOptions::default())?;
        let is_before = |other, row| if is_high { compare(other, row).is_le() } else { compare(other, row).is_lt() };
        for rows in partitions {
            // Null places come last, and no bound admits them.
            let end = rows.clone().rfind(|row| places.is_valid(*row)).map_or(rows.start, |last| last + 1);
            let mut edge = rows.start;
            for row in rows.clone() {
                let frame = &mut frames[row];
                if bounds.is_null(row) {
                    frame.end = frame.start;
                    continue;
                }
                while edge > rows.start && !is_before(edge - 1, row) {
                    edge -= 1;
                }
                while edge < end && is_before(edge, row) {
                    edge += 1;
                }
                *frame = if is_high { frame.start..edge.clamp(frame.start, frame.end) } else { edge..end };
            }
        }
    }
    Ok((frames, rest))
}

/// `value` is one column, unless it is collected.
pub fn aggregate(
    function: Aggregate,
    value: &[ArrayRef],
    frames: &[Range<usize>],
    bags: &Bags,
    span: Span,
) -> Result<ArrayRef> {
    Ok(match function {
        Aggregate::Count => Arc::new(Int64Array::from_iter_values(frames.iter().map(|frame| frame.len() as i64))),
        Aggregate::CountValues => {
            let mut before = vec![0];
            (0..value[0].len()).for_each(|row| before.push(before[row] + i64::from(value[0].is_valid(row))));
            Arc::new(Int64Array::from_iter_values(frames.iter().map(|frame| before[frame.end] - before[frame.start])))
        }
        Aggregate::Min | Aggregate::Max => extremes(&value[0], frames, function == Aggregate::Max)?,
        Aggregate::Collect { ordered } => {
            let repeats = frames.iter().dedup_with_count();
            let distinct = bags.pack(value, repeats.clone().map(|(_, frame)| Some(frame.clone())), ordered)?;
            let picks = repeats.zip(0..).flat_map(|((count, _), bag)| std::iter::repeat_n(bag, count));
            take(&distinct, &UInt64Array::from_iter_values(picks), None)?
        }
        Aggregate::Sum | Aggregate::SumOrNull | Aggregate::Avg | Aggregate::Variance => {
            sum::sliding(function, &value[0], frames, span)?
        }
    })
}

/// Whether `next` can be reached from `held` by taking rows in at the end and letting rows go at the start.
pub fn slides(held: &Range<usize>, next: &Range<usize>) -> bool {
    (held.start..=held.end).contains(&next.start) && held.end <= next.end
}

fn extremes(values: &ArrayRef, frames: &[Range<usize>], descending: bool) -> Result<ArrayRef> {
    let compare = make_comparator(values, values, SortOptions { descending, nulls_first: false })?;
    // The rows held that no later one beats, the best first.
    let (mut held, mut contenders) = (0..0, VecDeque::new());
    let best = frames.iter().map(|frame| {
        if frame.is_empty() {
            return None;
        }
        if !slides(&held, frame) {
            held = frame.start..frame.start;
            contenders.clear();
        }
        for row in held.end..frame.end {
            while contenders.pop_back_if(|last| compare(*last, row).is_ge()).is_some() {}
            contenders.push_back(row);
        }
        while contenders.pop_front_if(|first| *first < frame.start).is_some() {}
        held = frame.clone();
        contenders.front().map(|row| *row as u64)
    });
    Ok(take(values, &best.collect::<UInt64Array>(), None)?)
}
