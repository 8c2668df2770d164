//! A set of keys that rows are tested against: for `member`, for traces, and to narrow a join's scan.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, Int64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{max, min};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::row::Rows;
use datafusion::error::Result;
use hashbrown::{HashSet, HashTable};
use std::hash::BuildHasher;
use std::sync::Arc;

use super::encoding::to_rows;

pub struct KeySet(Keys);

enum Keys {
    Ints {
        members: Ints,
        range: (i64, i64),
        has_null: bool,
    },
    /// Several ints as the digits of one, each with its column's lowest value and its radix.
    Packed {
        digits: Vec<(i64, i64)>,
        set: Box<KeySet>,
    },
    /// The table holds the index of one row for each distinct key.
    Encoded {
        rows: Rows,
        table: HashTable<usize>,
        hasher: foldhash::fast::RandomState,
    },
}

enum Ints {
    /// A bit for each int of the range.
    Dense(BooleanBuffer),
    Sparse(HashSet<i64>),
}

impl KeySet {
    /// The keys are the rows of one or more columns.
    pub fn new(columns: &[ArrayRef]) -> Result<Self> {
        /// A bitmap may always take 4 MB, and beyond that what a hash table would.
        const FREE_BITS: u64 = 1 << 25;
        if let [column] = columns
            && let Some(ints) = column.as_primitive_opt::<Int64Type>()
        {
            let range = (min(ints).unwrap_or(0), max(ints).unwrap_or(0));
            let members = match range.1.abs_diff(range.0) {
                width if width < FREE_BITS.max(128 * ints.len() as u64) => {
                    let mut bits = BooleanBufferBuilder::new(0);
                    bits.append_n(width as usize + 1, false);
                    ints.iter().flatten().for_each(|int| bits.set_bit(int.abs_diff(range.0) as usize, true));
                    Ints::Dense(bits.finish())
                }
                _ => {
                    let mut set = HashSet::with_capacity(ints.len());
                    set.extend(ints.iter().flatten());
                    Ints::Sparse(set)
                }
            };
            return Ok(Self(Keys::Ints { members, range, has_null: ints.null_count() > 0 }));
        }
        if let Some(digits) = digits(columns) {
            let set = Box::new(Self::new(&[pack(columns, &digits)])?);
            return Ok(Self(Keys::Packed { digits, set }));
        }
        let (rows, mut table, hasher) = (to_rows(columns)?, HashTable::new(), foldhash::fast::RandomState::default());
        let hash = |index: &usize| hasher.hash_one(rows.row(*index).data());
        for index in 0..rows.num_rows() {
            table.entry(hash(&index), |other| rows.row(*other) == rows.row(index), hash).or_insert(index);
        }
        Ok(Self(Keys::Encoded { rows, table, hasher }))
    }

    /// The row of each distinct key, if there are so few that comparing with each is faster than a look-up.
    pub fn few(&self) -> Option<Vec<usize>> {
        const FEW: usize = 4;
        match &self.0 {
            Keys::Ints { members: Ints::Dense(bits), has_null, .. } => {
                (bits.len() == 1 && bits.value(0) != *has_null).then(|| vec![0])
            }
            Keys::Ints { .. } => None,
            Keys::Packed { set, .. } => set.few(),
            Keys::Encoded { table, .. } => (table.len() <= FEW).then(|| table.iter().copied().collect()),
        }
    }

    /// Whether a key could match a column whose ints are within these bounds.
    pub fn may_meet(&self, low: i64, high: i64) -> bool {
        let Keys::Ints { members, range, has_null: false } = &self.0 else { return true };
        let (low, high) = (low.max(range.0), high.min(range.1));
        match members {
            Ints::Dense(bits) if low <= high => bits
                .slice(low.abs_diff(range.0) as usize, high.abs_diff(low) as usize + 1)
                .set_indices()
                .next()
                .is_some(),
            _ => low <= high,
        }
    }

    /// Which rows of the columns are keys. Null matches null.
    pub fn holds(&self, columns: &[ArrayRef]) -> Result<BooleanBuffer> {
        let count = columns[0].len();
        Ok(match &self.0 {
            Keys::Ints { members, range, has_null } => {
                let ints = columns[0].as_primitive::<Int64Type>();
                let values = ints.values();
                let found = match members {
                    Ints::Dense(bits) => BooleanBuffer::collect_bool(count, |row| {
                        let offset = values[row].wrapping_sub(range.0) as usize;
                        offset < bits.len() && bits.value(offset)
                    }),
                    Ints::Sparse(set) => BooleanBuffer::collect_bool(count, |row| set.contains(&values[row])),
                };
                match ints.nulls() {
                    Some(valid) if *has_null => &found | &!valid.inner(),
                    Some(valid) => &found & valid.inner(),
                    None => found,
                }
            }
            Keys::Packed { digits, set } => set.holds(&[pack(columns, digits)])?,
            Keys::Encoded { rows, table, hasher } => {
                let probes = to_rows(columns)?;
                BooleanBuffer::collect_bool(count, |row| {
                    let probe = probes.row(row).data();
                    table.find(hasher.hash_one(probe), |index| rows.row(*index).data() == probe).is_some()
                })
            }
        })
    }
}

/// Each column's lowest value and radix, if all are ints without nulls and fit in one together.
fn digits(columns: &[ArrayRef]) -> Option<Vec<(i64, i64)>> {
    let digit = |column: &ArrayRef| {
        let ints = column.as_primitive_opt::<Int64Type>().filter(|ints| ints.null_count() == 0)?;
        let low = min(ints)?;
        Some((low, max(ints)?.checked_sub(low)?.checked_add(1)?))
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
