//! Numbers the distinct keys of any columns. Each value becomes a cell of 128 bits, so keys hash and compare as numbers.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The number of a key that is not there.
pub const ABSENT: u32 = u32::MAX;
/// No decimal is this large, and no text this long.
const NULL: u128 = u128::MAX >> 1;
/// Arrow holds text up to this length in its view.
const SHORT: u32 = 12;

/// Turns values into cells. A long text's cell holds its number among the long texts.
#[derive(Default)]
pub struct Cells {
    texts: HashTable<(u64, usize)>,
    /// Each text after its length.
    bytes: Vec<u8>,
    hasher: RandomState,
}

fn text_at(bytes: &[u8], start: usize) -> &[u8] {
    let (length, rest) = bytes[start..].split_first_chunk().expect("a text follows its length");
    &rest[..u32::from_le_bytes(*length) as usize]
}

impl Cells {
    /// The cells of each row in turn.
    pub fn learn(&mut self, columns: &[ArrayRef]) -> Vec<u128> {
        let Self { texts, bytes, hasher } = self;
        encode(columns, |text| {
            let hash = hasher.hash_one(text);
            let entry = texts.entry(hash, |(_, start)| text_at(bytes, *start) == text, |(hash, _)| *hash);
            let known = entry.or_insert_with(|| {
                bytes.extend((text.len() as u32).to_le_bytes());
                bytes.extend(text);
                (hash, bytes.len() - text.len() - 4)
            });
            known.get().1
        })
    }

    /// The same, but every text that was not learnt gets one cell of its own.
    pub fn look_up(&self, columns: &[ArrayRef]) -> Vec<u128> {
        encode(columns, |text| {
            let found = self.texts.find(self.hasher.hash_one(text), |(_, start)| text_at(&self.bytes, *start) == text);
            found.map_or(usize::MAX, |(_, start)| *start)
        })
    }

    fn bytes(&self) -> usize {
        self.bytes.capacity() + self.texts.allocation_size()
    }
}

fn encode(columns: &[ArrayRef], mut number: impl FnMut(&[u8]) -> usize) -> Vec<u128> {
    let mut cells = vec![0; columns.len() * columns[0].len()];
    let mut long = |text: &[u8]| (number(text) as u128) << 32 | u128::from(SHORT + 1);
    for (place, column) in columns.iter().enumerate() {
        let own = cells.chunks_exact_mut(columns.len()).map(|row| &mut row[place]);
        fn fill<'a, T: Copy>(cells: impl Iterator<Item = &'a mut u128>, values: &[T], cell: impl Fn(T) -> u128) {
            cells.zip(values).for_each(|(place, value)| *place = cell(*value));
        }
        match column.data_type() {
            DataType::Int64 => fill(own, column.as_primitive::<Int64Type>().values(), |int| (int as u64).into()),
            DataType::Date32 => fill(own, column.as_primitive::<Date32Type>().values(), |day| (day as u32).into()),
            DataType::Float64 => {
                fill(own, column.as_primitive::<Float64Type>().values(), |float| float.to_bits().into())
            }
            DataType::Decimal128(..) => {
                fill(own, column.as_primitive::<Decimal128Type>().values(), |units| units as u128)
            }
            DataType::Timestamp(..) => {
                fill(own, column.as_primitive::<TimestampMicrosecondType>().values(), |time| (time as u64).into())
            }
            DataType::Boolean => own.zip(column.as_boolean().values()).for_each(|(cell, value)| *cell = value.into()),
            DataType::Utf8View if column.as_string_view().data_buffers().is_empty() => {
                fill(own, column.as_string_view().views(), |view| view)
            }
            DataType::Utf8View => {
                let texts = column.as_string_view();
                for (row, (cell, view)) in own.zip(texts.views()).enumerate() {
                    let is_whole = *view as u32 <= SHORT || texts.is_null(row);
                    *cell = if is_whole { *view } else { long(texts.value(row).as_bytes()) };
                }
            }
            _ => own.zip(column.as_binary::<i64>()).for_each(|(cell, bytes)| *cell = long(bytes.unwrap_or_default())),
        }
        if let Some(valid) = column.nulls().filter(|valid| valid.null_count() > 0) {
            (!valid.inner()).set_indices().for_each(|row| cells[row * columns.len() + place] = NULL);
        }
    }
    cells
}

/// Numbers keys from 0 in the order in which they first come.
#[derive(Default)]
pub struct KeyTable {
    pub cells: Cells,
    /// The cells of each distinct key in turn.
    pub keys: Vec<u128>,
    /// By open addressing, at most a third full: each key's number, or [`ABSENT`].
    slots: Vec<u32>,
    count: usize,
}

#[inline(always)]
fn hash(seed: u64, key: &[u128]) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let mixed = key.iter().fold(seed, |hash, cell| fold(*cell as u64 ^ hash, (*cell >> 64) as u64 ^ !seed));
    fold(mixed, 0x9e37_79b9_7f4a_7c15)
}

#[inline(always)]
pub fn are_same(a: &[u128], b: &[u128]) -> bool {
    a.iter().zip(b).fold(true, |same, (a, b)| same & (a == b))
}

impl KeyTable {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.cells.bytes() + 16 * self.keys.capacity() + 4 * self.slots.len()
    }

    /// Gives `found` the number of each row's key in turn.
    pub fn insert(&mut self, columns: &[ArrayRef], found: impl FnMut(u32)) {
        let cells = self.cells.learn(columns);
        // A known width unrolls the loops over a key.
        match columns.len() {
            1 => self.insert_cells(&cells, 1, found),
            2 => self.insert_cells(&cells, 2, found),
            width => self.insert_cells(&cells, width, found),
        }
    }

    #[inline(always)]
    fn insert_cells(&mut self, cells: &[u128], width: usize, mut found: impl FnMut(u32)) {
        let seed = self.cells.hasher.hash_one(0);
        let most = self.count + cells.len() / width;
        if self.slots.len() <= 3 * most {
            self.slots = vec![ABSENT; (4 * most + 1).next_power_of_two()];
            for (key, number) in self.keys.chunks_exact(width).zip(0..) {
                let slot = probe(&self.slots, hash(seed, key), |_| false);
                self.slots[slot] = number;
            }
        }
        // In a loop of their own, the reads of the slots wait for memory together.
        let mask = self.slots.len() - 1;
        let guesses: Vec<_> =
            cells.chunks_exact(width).map(|key| self.slots[hash(seed, key) as usize & mask]).collect();
        for (key, guess) in cells.chunks_exact(width).zip(guesses) {
            if guess != ABSENT && are_same(&self.keys[guess as usize * width..][..width], key) {
                found(guess);
                continue;
            }
            let slot = self.slot(seed, key, width);
            if self.slots[slot] == ABSENT {
                (self.slots[slot], self.count) = (self.count as u32, self.count + 1);
                self.keys.extend(key);
            }
            found(self.slots[slot]);
        }
    }

    #[inline(always)]
    fn slot(&self, seed: u64, key: &[u128], width: usize) -> usize {
        probe(&self.slots, hash(seed, key), |number| are_same(&self.keys[number as usize * width..][..width], key))
    }

    /// The number of each row's key, or [`ABSENT`].
    pub fn find(&self, columns: &[ArrayRef]) -> Vec<u32> {
        let (seed, cells) = (self.cells.hasher.hash_one(0), self.cells.look_up(columns));
        match columns.len() {
            _ if self.count == 0 => vec![ABSENT; columns[0].len()],
            1 => cells.chunks_exact(1).map(|key| self.slots[self.slot(seed, key, 1)]).collect(),
            width => cells.chunks_exact(width).map(|key| self.slots[self.slot(seed, key, width)]).collect(),
        }
    }
}

/// The first slot from the hash's own on that is free or holds the key.
#[inline(always)]
fn probe(slots: &[u32], hash: u64, is_key: impl Fn(u32) -> bool) -> usize {
    let mut slot = hash as usize & (slots.len() - 1);
    while slots[slot] != ABSENT && !is_key(slots[slot]) {
        slot = (slot + 1) & (slots.len() - 1);
    }
    slot
}
