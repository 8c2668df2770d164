//! Values that are made once for a text, and shared by all threads, for as long as there is room.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

const SHELVES: usize = 16;
/// What one shelf holds: together, the texts of a few batches.
const MAX_ENTRIES: usize = 4096;
const MAX_BYTES: usize = 8 << 20;
/// Larger texts have a shelf to themselves, so that the rows that pass do not push a constant out.
const LARGE: usize = 256 << 10;
const MAX_LARGE_BYTES: usize = 128 << 20;

pub struct Memo<V> {
    hasher: RandomState,
    shelves: [Mutex<Shelf<V>>; SHELVES + 1],
}

struct Shelf<V> {
    entries: HashTable<Arc<Entry<V>>>,
    bytes: usize,
}

struct Entry<V> {
    hash: u64,
    parts: Vec<Box<str>>,
    value: OnceLock<V>,
}

impl<V> Default for Shelf<V> {
    fn default() -> Self {
        Self { entries: HashTable::new(), bytes: 0 }
    }
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self { hasher: RandomState::default(), shelves: Default::default() }
    }
}

impl<V: Clone> Memo<V> {
    /// The value for a text in several parts. Threads that want the same one wait for the first.
    pub fn get(&self, parts: &[&str], make: impl FnOnce() -> V) -> V {
        let (hash, bytes) = (self.hasher.hash_one(parts), parts.iter().map(|part| part.len()).sum::<usize>());
        let (index, room) =
            if bytes > LARGE { (SHELVES, MAX_LARGE_BYTES) } else { ((hash >> 32) as usize % SHELVES, MAX_BYTES) };
        let mut shelf = self.shelves[index].lock().expect("no holder panics");
        let known = shelf.entries.find(hash, |entry| entry.parts.iter().map(|part| &**part).eq(parts.iter().copied()));
        let entry = known.cloned().unwrap_or_else(|| {
            if shelf.entries.len() == MAX_ENTRIES || shelf.bytes > room {
                *shelf = Shelf::default();
            }
            shelf.bytes += bytes;
            let entry =
                Entry { hash, parts: parts.iter().map(|part| (*part).into()).collect(), value: OnceLock::new() };
            shelf.entries.insert_unique(hash, Arc::new(entry), |entry| entry.hash).get().clone()
        });
        drop(shelf);
        entry.value.get_or_init(make).clone()
    }

    pub fn clear(&self) {
        self.shelves.iter().for_each(|shelf| *shelf.lock().expect("no holder panics") = Shelf::default());
    }
}
