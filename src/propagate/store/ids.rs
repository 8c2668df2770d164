//! Knows the id of a message again, at a cost that does not depend on the order of the ids.
//!
//! An index on the ids would have a page written for each one that comes out of order. Instead the log is cut into runs.
//! The hashes of the latest run's ids are in memory, and those of each earlier one are written once, sorted, with a Bloom
//! filter in memory. A hash only says where to look: the log decides, so a transaction that is undone leaves no harm here.

use std::collections::BTreeMap;

use hashbrown::HashTable;
use itertools::Itertools;
use parquet::bloom_filter::Sbbf;
use twox_hash::XxHash3_128;

use super::Store;
use crate::propagate::error::Result;
use crate::propagate::hub::Retention;

/// An entry is a hash, and below it so many bits of its message's number. The number's other bits are its run.
const RUN_BITS: u32 = 18;
/// So many of an entry's first bits say which of its run's rows has it.
const BUCKET_BITS: u32 = 11;

#[derive(Default)]
pub struct Ids {
    recent: BTreeMap<i64, HashTable<u64>>,
    written: BTreeMap<i64, Sbbf>,
    /// The first run that is yet to be written.
    next: i64,
}

fn hash(system: i64, id: &str) -> u64 {
    XxHash3_128::oneshot_with_seed(system as u64, id.as_bytes()) as u64 >> RUN_BITS << RUN_BITS
}

fn hash_of(entry: &u64) -> u64 {
    entry >> RUN_BITS << RUN_BITS
}

/// A hash table reads the last bits too.
fn spread(entry: &u64) -> u64 {
    hash_of(entry) ^ entry >> RUN_BITS
}

fn bucket(run: i64, entry: &u64) -> i64 {
    run << BUCKET_BITS | (entry >> (u64::BITS - BUCKET_BITS)) as i64
}

fn entries(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

fn filter(entries: &[u64]) -> Sbbf {
    let mut filter = Sbbf::new_with_num_of_bytes(2 * entries.len());
    entries.iter().for_each(|entry| filter.insert(&hash_of(entry)));
    filter
}

impl Store {
    pub(in crate::propagate) fn latest_number(&self) -> Result<i64> {
        Ok(self.one("select seq from sqlite_sequence where name = 'log'", [])?.map_or(0, |(number,)| number))
    }
}

impl Ids {
    pub fn load(store: &Store, retention: Retention) -> Result<Self> {
        let next = store.latest_number()?.saturating_sub(retention.messages).max(0) >> RUN_BITS;
        let mut ids = Self { next, ..Self::default() };
        for (run,) in store.all::<(i64,)>("select distinct bucket >> ? from ids order by 1", [BUCKET_BITS])? {
            let sql = "select entries from ids where bucket >= ? and bucket < ?";
            let rows: Vec<(Vec<u8>,)> = store.all(sql, [run << BUCKET_BITS, (run + 1) << BUCKET_BITS])?;
            ids.written.insert(run, filter(&rows.iter().flat_map(|(bytes,)| entries(bytes)).collect_vec()));
            ids.next = ids.next.max(run + 1);
        }
        let mut query = store.0.prepare("select system, id, number from log where number >= ? and id is not null")?;
        for row in query.query_map([ids.next << RUN_BITS], |row| <(i64, String, i64)>::try_from(row))? {
            let (system, id, number) = row?;
            ids.add(system, &id, number);
        }
        Ok(ids)
    }

    pub fn add(&mut self, system: i64, id: &str, number: i64) {
        let entry = hash(system, id) | number as u64 & ((1 << RUN_BITS) - 1);
        self.recent.entry(number >> RUN_BITS).or_default().insert_unique(spread(&entry), entry, spread);
    }

    pub fn has(&self, store: &Store, system: i64, id: &str) -> Result<bool> {
        let (hash, mut numbers) = (hash(system, id), Vec::new());
        let number =
            |run: i64, entry: u64| (hash_of(&entry) == hash).then_some(run << RUN_BITS | (entry ^ hash) as i64);
        for (run, table) in &self.recent {
            numbers.extend(table.iter_hash(spread(&hash)).filter_map(|entry| number(*run, *entry)));
        }
        for (run, _) in self.written.iter().filter(|(_, filter)| filter.check(&hash)) {
            let row: Option<(Vec<u8>,)> =
                store.one("select entries from ids where bucket = ?", [bucket(*run, &hash)])?;
            numbers.extend(entries(&row.unwrap_or_default().0).filter_map(|entry| number(*run, entry)));
        }
        let sql = "select 1 from log where number = ? and system = ? and id = ?";
        let logged = numbers.into_iter().map(|number| store.one::<(i64,)>(sql, (number, system, id)));
        logged.process_results(|mut rows| rows.any(|row| row.is_some()))
    }

    /// Writes the runs that are complete, and forgets those past the retention. It makes transactions of its own.
    pub fn settle(&mut self, store: &Store, retention: Retention) -> Result<()> {
        let latest = store.latest_number()?;
        while let Some(oldest) = self.written.first_entry() {
            let (run, kept) = (*oldest.key(), latest.saturating_sub(retention.messages));
            let numbers = [kept.max(run << RUN_BITS), (run + 1) << RUN_BITS];
            if store.one::<(i64,)>("select 1 from log where number >= ? and number < ?", numbers)?.is_some() {
                break;
            }
            store.execute("delete from ids where bucket < ?", [(run + 1) << BUCKET_BITS])?;
            oldest.remove();
        }
        for run in self.next..latest >> RUN_BITS {
            let all = self.recent.get(&run).into_iter().flatten().copied().sorted_unstable().collect_vec();
            let transaction = store.begin()?;
            // Even a run without ids has a row, lest each start look through it again.
            store.execute("insert into ids values (?, x'')", [bucket(run, &0)])?;
            for own in all.chunk_by(|a, b| bucket(run, a) == bucket(run, b)) {
                let bytes = own.iter().flat_map(|entry| entry.to_le_bytes()).collect_vec();
                store.execute("insert or replace into ids values (?, ?)", (bucket(run, &own[0]), bytes))?;
            }
            transaction.commit()?;
            self.written.insert(run, filter(&all));
            self.recent.remove(&run);
            self.next = run + 1;
        }
        Ok(())
    }
}
