//! Packs the leading keys of a sort into one number for each row, which sorts as they do.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use itertools::Itertools;

use super::cells::KeyTable;
use super::encoding::ordinal;
use crate::io::BATCH_ROWS;

/// The bits below these hold the row's index.
const KEY_BITS: u32 = 96;
/// Text with more distinct values than this is sorted by its first bytes instead of by their ranks.
const MOST_RANKED: usize = 1 << 14;

pub struct Prefixes {
    pub rows: Vec<u128>,
    /// The bits that are still free.
    free: u32,
}

impl Prefixes {
    pub fn new(rows: usize) -> Self {
        Self { rows: (0..rows as u128).collect(), free: KEY_BITS }
    }

    /// Adds a key, with nulls last, and says whether all of it fits. After one that does not, no more may follow.
    pub fn add(&mut self, key: &ArrayRef, descending: bool) -> bool {
        match key.data_type() {
            DataType::Int64 => self.values(key, descending, key.as_primitive::<Int64Type>().values(), i128::from),
            DataType::Date32 => self.values(key, descending, key.as_primitive::<Date32Type>().values(), i128::from),
            DataType::Decimal128(..) => {
                self.values(key, descending, key.as_primitive::<Decimal128Type>().values(), |it| it)
            }
            DataType::Timestamp(..) => {
                self.values(key, descending, key.as_primitive::<TimestampMicrosecondType>().values(), i128::from)
            }
            DataType::Float64 => {
                let floats = key.as_primitive::<Float64Type>().values();
                self.values(key, descending, floats, |float| ordinal(float.to_bits() as i64).into())
            }
            DataType::Boolean => {
                self.values(key, descending, &key.as_boolean().values().iter().collect_vec(), i128::from)
            }
            DataType::Utf8View => match ranks(key) {
                Some(ranks) => self.values(key, descending, &ranks, i128::from),
                None => {
                    self.values(key, descending, &first_bytes(key), |bytes| bytes);
                    false
                }
            },
            _ => false,
        }
    }

    /// Each value takes the bits of its distance from the first in the order.
    fn values<T: Copy>(&mut self, key: &ArrayRef, descending: bool, values: &[T], number: impl Fn(T) -> i128) -> bool {
        let valid = values.iter().enumerate().filter(|(row, _)| key.null_count() == 0 || key.is_valid(*row));
        let Some((low, high)) = valid.map(|(_, value)| number(*value)).minmax().into_option() else { return true };
        let last = high.abs_diff(low) + u128::from(key.null_count() > 0);
        let bits = u128::BITS - last.leading_zeros();
        let lost = bits.saturating_sub(self.free);
        if bits == lost {
            return lost == 0;
        }
        self.free -= bits - lost;
        let (start, shift, nulls) = (if descending { high } else { low }, self.free + 32, key.nulls());
        for (row, (prefix, value)) in self.rows.iter_mut().zip(values).enumerate() {
            let distance =
                if nulls.is_some_and(|nulls| nulls.is_null(row)) { last } else { number(*value).abs_diff(start) };
            *prefix |= distance >> lost << shift;
        }
        lost == 0
    }
}

/// Each text's place among the distinct ones, if those are few.
fn ranks(key: &ArrayRef) -> Option<Vec<u32>> {
    let (mut table, mut numbers, mut firsts) = (KeyTable::default(), Vec::with_capacity(key.len()), Vec::new());
    for start in (0..key.len()).step_by(BATCH_ROWS) {
        table.insert(&[key.slice(start, BATCH_ROWS.min(key.len() - start))], |number| {
            firsts.extend((number as usize == firsts.len()).then_some(numbers.len()));
            numbers.push(number);
        });
        (firsts.len() <= MOST_RANKED).then_some(())?;
    }
    let (texts, mut ranks) = (key.as_string_view(), vec![0; firsts.len()]);
    let in_order =
        (0..firsts.len()).sorted_by_key(|number| texts.is_valid(firsts[*number]).then(|| texts.value(firsts[*number])));
    in_order.zip(0..).for_each(|(number, rank)| ranks[number] = rank);
    numbers.iter_mut().for_each(|number| *number = ranks[*number as usize]);
    Some(numbers)
}

/// The first bytes of each text after those that all have in common.
fn first_bytes(key: &ArrayRef) -> Vec<i128> {
    let texts = key.as_string_view();
    let common = texts.iter().flatten().map(str::as_bytes).reduce(|common, text| {
        if text.starts_with(common) {
            common
        } else {
            &common[..common.iter().zip(text).take_while(|(a, b)| a == b).count()]
        }
    });
    let first = |text: Option<&str>| {
        let (rest, mut bytes) =
            (text.map_or(&[][..], |text| &text.as_bytes()[common.map_or(0, <[u8]>::len)..]), [0; 16]);
        let length = rest.len().min(12);
        bytes[4..4 + length].copy_from_slice(&rest[..length]);
        i128::from_be_bytes(bytes)
    };
    texts.iter().map(first).collect()
}
