//! Ordered work within one partition, with its tracing rule.

use super::aggregate::aggregate;
use super::bag::{Row, lineage_of};
use super::tree::{Aggregate, Windowing};
use super::value::Value;

/// A row of a partition, with what the window's functions give for it.
pub struct Entry {
    pub row: Row,
    pub order: Vec<Value>,
    /// What a running sum or a frame reads of it.
    pub added: Row,
}

/// The rows that a partition gives, once it is in order.
pub fn over(function: &Windowing, entries: &[Entry]) -> Vec<Row> {
    let partition = lineage_of(entries.iter().map(|entry| &entry.row)).affect_only();
    let counted = |before: usize| Row::plain(Value::Int(before as i64 + 1));
    let neighbour = |place: Option<usize>| {
        let row = place.and_then(|place| entries.get(place)).map(|entry| entry.row.clone());
        row.filter(|row| row.value != Value::Null).unwrap_or(Row::plain(Value::Null))
    };
    let result = |(place, Entry { row, order, .. }): (usize, &Entry)| {
        let own = row.lineage.and(partition.clone());
        let computed = match function {
            Windowing::Latest => return (place == 0).then(|| Row { value: row.value.clone(), lineage: own }),
            Windowing::RowNumber => counted(place),
            Windowing::Rank => counted(entries.iter().take_while(|other| other.order != *order).count()),
            Windowing::DenseRank => counted(entries[..=place].chunk_by(|a, b| a.order == b.order).count() - 1),
            Windowing::Lag => neighbour(place.checked_sub(1)),
            Windowing::Lead => neighbour(Some(place + 1)),
            Windowing::RunningSum(_, ty) => {
                let added: Vec<_> = entries[..=place].iter().map(|entry| entry.added.clone()).collect();
                aggregate(&Aggregate::Sum(ty.clone()), &added)
            }
            Windowing::Framed(function, _, [low, high]) => {
                let is_within = |other: &&Entry| match (&order[0], &other.order[0]) {
                    (Value::Int(own), Value::Int(other)) => {
                        (low.unwrap_or(i64::MIN)..=high.unwrap_or(i64::MAX)).contains(&(other - own))
                    }
                    _ => false,
                };
                let is_open = low.is_none() && high.is_none();
                let framed = entries.iter().filter(|other| is_open || is_within(other));
                aggregate(function, &framed.map(|entry| entry.added.clone()).collect::<Vec<_>>())
            }
        };
        Some(Row { value: Value::pair(computed.value, row.value.clone()), lineage: own.and(computed.lineage) })
    };
    entries.iter().enumerate().filter_map(result).collect()
}
