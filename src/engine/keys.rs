//! A set of keys that rows are tested against, and a number for each of them.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{max, min, take};
use arrow::datatypes::Int64Type;

use super::batch::Batch;
use super::cells::{ABSENT, KeyTable};
use crate::io::BATCH_ROWS;

/// Null matches null.
pub struct KeySet {
    keys: Keys,
    count: usize,
}

enum Keys {
    /// Every row has the key without columns.
    Nothing,
    Bits(Bits),
    /// Several ints as the digits of one, each with its column's lowest value and its radix.
    Packed(Vec<(i64, i64)>, Box<KeySet>),
    /// One column tells the keys apart: its place and its set. The others, with their places, are only compared.
    Led(usize, Box<KeySet>, Vec<(usize, ArrayRef)>),
    /// With the lowest and highest key, if keys are single ints.
    Hashed(KeyTable, Option<(i64, i64)>),
}

/// A bit for each int from `low` on. A key's number is the count of bits before its own.
struct Bits {
    low: i64,
    words: Vec<u64>,
    before: OnceLock<Vec<u32>>,
}

impl Bits {
    /// The word that holds an int's bit, or else the last, which is 0; and the bit.
    #[inline]
    fn find(&self, int: i64) -> (usize, u64) {
        let offset = int.wrapping_sub(self.low) as u64;
        ((offset >> 6).min(self.words.len() as u64 - 1) as usize, 1 << (offset & 63))
    }
}

impl KeySet {
    pub fn new(keys: &Batch) -> Self {
        let (columns, rows) = (&keys.arrays[..], keys.rows);
        let digits = match columns {
            [] => return Self { keys: Keys::Nothing, count: rows.min(1) },
            [column] => return Self::dense(column).unwrap_or_else(|| Self::hashed(keys, range(column))),
            _ => digits(columns),
        };
        let is_dense =
            |digits: &Vec<_>| digits.iter().map(|(_, radix)| radix).product::<i64>() as u64 <= most_bits(rows);
        if let Some(led) = (!digits.as_ref().is_some_and(is_dense)).then(|| Self::led(columns)).flatten() {
            return led;
        }
        let Some(digits) = digits else { return Self::hashed(keys, None) };
        let set = Self::new(&Batch { arrays: vec![pack(columns, &digits)], rows });
        Self { count: set.count, keys: Keys::Packed(digits, Box::new(set)) }
    }

    fn dense(column: &ArrayRef) -> Option<Self> {
        let (low, high) = range(column).filter(|(low, high)| high.abs_diff(*low) < most_bits(column.len()))?;
        let mut bits = Bits { low, words: vec![0; high.abs_diff(low) as usize / 64 + 2], before: OnceLock::new() };
        for int in column.as_primitive::<Int64Type>().values() {
            let (word, bit) = bits.find(*int);
            bits.words[word] |= bit;
        }
        Some(Self { count: bits.words.iter().map(|word| word.count_ones() as usize).sum(), keys: Keys::Bits(bits) })
    }

    fn led(columns: &[ArrayRef]) -> Option<Self> {
        let unique = |(place, column)| Some((place, Self::dense(column).filter(|set| set.count == column.len())?));
        let (leader, set) = columns.iter().enumerate().find_map(unique)?;
        let mut rows = vec![0; set.count];
        let numbers = set.numbers(&Batch { arrays: vec![columns[leader].clone()], rows: set.count });
        numbers.iter().zip(0..).for_each(|(number, row)| rows[*number as usize] = row);
        let (rows, others) = (UInt32Array::from(rows), (0..columns.len()).filter(|place| *place != leader));
        let others =
            others.map(|place| Some((place, take(&columns[place], &rows, None).ok()?))).collect::<Option<_>>()?;
        Some(Self { count: set.count, keys: Keys::Led(leader, Box::new(set), others) })
    }

    fn hashed(keys: &Batch, range: Option<(i64, i64)>) -> Self {
        let mut table = KeyTable::default();
        keys.clone().chunks().for_each(|keys| table.insert(&keys.arrays, drop));
        Self { count: table.len(), keys: Keys::Hashed(table, range) }
    }

    /// How many distinct keys there are.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        match &self.keys {
            Keys::Nothing => 0,
            Keys::Bits(bits) => 12 * bits.words.len(),
            Keys::Packed(_, set) => set.bytes(),
            Keys::Led(_, set, others) => set.bytes() + 16 * self.count * others.len(),
            Keys::Hashed(table, _) => table.bytes(),
        }
    }

    /// Whether a key could match a column whose ints are within these bounds.
    pub fn may_meet(&self, low: i64, high: i64) -> bool {
        match &self.keys {
            Keys::Bits(bits) if high >= bits.low && low <= high => {
                bits.words[bits.find(low.max(bits.low)).0..=bits.find(high).0].iter().any(|word| *word != 0)
            }
            Keys::Bits(_) => false,
            Keys::Hashed(_, Some(range)) => low <= range.1 && high >= range.0,
            _ => true,
        }
    }

    /// Which rows are keys.
    pub fn holds(&self, rows: &Batch) -> BooleanBuffer {
        match &self.keys {
            Keys::Bits(bits) => {
                let ints = rows.arrays[0].as_primitive::<Int64Type>();
                let values = &ints.values()[..];
                let found = BooleanBuffer::collect_bool(values.len(), |row| {
                    let (word, bit) = bits.find(values[row]);
                    bits.words[word] & bit != 0
                });
                ints.nulls().map_or(found.clone(), |valid| &found & valid.inner())
            }
            Keys::Packed(digits, set) => {
                set.holds(&Batch { arrays: vec![pack(&rows.arrays, digits)], rows: rows.rows })
            }
            _ => self.numbers(rows).iter().map(|number| *number != ABSENT).collect(),
        }
    }

    /// The number of each row's key, below [`Self::count`], or [`ABSENT`].
    pub fn numbers(&self, rows: &Batch) -> Vec<u32> {
        match &self.keys {
            Keys::Nothing => vec![if self.count == 0 { ABSENT } else { 0 }; rows.rows],
            Keys::Bits(bits) => {
                let counts =
                    || bits.words.iter().scan(0, |sum, word| Some(std::mem::replace(sum, *sum + word.count_ones())));
                let (before, ints) =
                    (bits.before.get_or_init(|| counts().collect()), rows.arrays[0].as_primitive::<Int64Type>());
                let number = |int: &i64| {
                    let (word, bit) = bits.find(*int);
                    let number = before[word] + (bits.words[word] & (bit - 1)).count_ones();
                    std::hint::select_unpredictable(bits.words[word] & bit != 0, number, ABSENT)
                };
                let mut numbers: Vec<_> = ints.values().iter().map(number).collect();
                forget_nulls(&mut numbers, ints);
                numbers
            }
            Keys::Packed(digits, set) => {
                set.numbers(&Batch { arrays: vec![pack(&rows.arrays, digits)], rows: rows.rows })
            }
            Keys::Led(leader, set, others) => {
                let mut numbers = set.numbers(&rows.project(&[*leader]));
                let picks = UInt32Array::from_iter_values(
                    numbers.iter().map(|number| if *number == ABSENT { 0 } else { *number }),
                );
                for (place, known) in others {
                    let differs = take(known, &picks, None).and_then(|known| distinct(&known, &rows.arrays[*place]));
                    differs
                        .expect("both sides of a key have one type")
                        .values()
                        .set_indices()
                        .for_each(|row| numbers[row] = ABSENT);
                }
                numbers
            }
            Keys::Hashed(table, _) if rows.rows <= BATCH_ROWS => table.find(&rows.arrays),
            Keys::Hashed(table, _) => rows.clone().chunks().flat_map(|rows| table.find(&rows.arrays)).collect(),
        }
    }
}

/// Makes the rows in which the column is null [`ABSENT`].
pub fn forget_nulls(numbers: &mut [u32], column: &dyn Array) {
    if let Some(valid) = column.nulls().filter(|valid| valid.null_count() > 0) {
        (!valid.inner()).set_indices().for_each(|row| numbers[row] = ABSENT);
    }
}

/// A bitmap may take two words for each key, and more while it is small.
fn most_bits(keys: usize) -> u64 {
    (128 * keys).max((keys << 14).min(1 << 25)) as u64
}

fn range(column: &ArrayRef) -> Option<(i64, i64)> {
    ints(column).and_then(|ints| min(ints).zip(max(ints)))
}

fn ints(column: &ArrayRef) -> Option<&Int64Array> {
    column.as_primitive_opt().filter(|ints| ints.null_count() == 0)
}

/// Each column's lowest value and radix, if all are ints without nulls and fit in one together.
fn digits(columns: &[ArrayRef]) -> Option<Vec<(i64, i64)>> {
    let digit = |column: &ArrayRef| {
        let (low, high) = range(column)?;
        Some((low, high.checked_sub(low)?.checked_add(1)?))
    };
    let digits: Vec<_> = columns.iter().map(digit).collect::<Option<_>>()?;
    digits.iter().try_fold(1i64, |product, (_, radix)| product.checked_mul(*radix)).map(|_| digits)
}

/// The columns as one number, or -1 where a value is null or no digit.
fn pack(columns: &[ArrayRef], digits: &[(i64, i64)]) -> ArrayRef {
    let mut packed = vec![0; columns[0].len()];
    for (column, (low, radix)) in columns.iter().zip(digits) {
        for (packed, value) in packed.iter_mut().zip(column.as_primitive::<Int64Type>().values()) {
            // Below `low`, the difference wraps to past every radix.
            let digit = value.wrapping_sub(*low);
            let is_digit = (digit as u64) < *radix as u64 && *packed >= 0;
            *packed = if is_digit { *packed * radix + digit } else { -1 };
        }
        column.nulls().into_iter().for_each(|valid| (!valid.inner()).set_indices().for_each(|row| packed[row] = -1));
    }
    Arc::new(Int64Array::from(packed))
}
