//! One SQLite file, which any number of processes may read and mark while one hub writes it.

mod adaptors;
mod appender;
mod history;
mod ids;
mod inspect;
mod known;
mod sweep;
mod tables;
mod tokens;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior};

use super::error::{Error, Result};
use crate::disk::{self, Readers};
pub use adaptors::{Backlog, Stuck};
pub use appender::{Appender, Cell};
pub use history::{Entry, Wanted};
pub use ids::Ids;
pub use inspect::{Delivered, Depth, Logged, Parked, Provenance, Resolution};
pub use known::Known;
pub use sweep::Sweeper;
pub use tokens::Bearer;

const FORMAT: u32 = 1;
/// "iqls"
const APPLICATION: u32 = 0x6971_6c73;
pub const SEQ_BITS: u32 = 40;

pub struct Store(pub(super) Connection);

/// A system's row.
#[derive(Clone, Copy)]
pub struct Counters {
    pub id: i64,
    pub sent: i64,
    pub acked: i64,
}

impl Counters {
    /// The id in the queue of the message with this `seq`.
    pub fn place(&self, seq: i64) -> i64 {
        self.id << SEQ_BITS | seq
    }
}

pub fn unusable(folder: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Store(format!("cannot use the store in {}: {cause}", folder.display()))
}

impl Store {
    /// It is made if it is not there, readable by its owner alone.
    pub fn open(folder: &Path) -> Result<Self> {
        disk::make_private_folder(folder).map_err(|error| unusable(folder, error))?;
        // Closing an existing file here would drop the locks that SQLite holds on it in this process.
        drop(disk::new_file(&Self::file(folder), Readers::OwnerOnly));
        Connection::open(Self::file(folder))
            .map_err(Error::from)
            .and_then(Self::prepare)
            .map_err(|error| unusable(folder, error))
    }

    pub fn exists(folder: &Path) -> bool {
        Self::file(folder).exists()
    }

    fn file(folder: &Path) -> PathBuf {
        folder.join("store.sqlite")
    }

    /// One that goes when it is dropped.
    pub fn temporary() -> Result<Self> {
        Self::prepare(Connection::open("")?)
    }

    fn prepare(mut connection: Connection) -> Result<Self> {
        connection.busy_timeout(Duration::from_secs(30))?;
        connection.set_prepared_statement_cache_capacity(128);
        let stamps = |connection: &Connection| {
            connection.query_row(
                "select *, (select count(*) from sqlite_schema) from pragma_application_id, pragma_user_version",
                [],
                |row| <(u32, u32, u32)>::try_from(row),
            )
        };
        if stamps(&connection)? == (0, 0, 0) {
            connection.pragma_update(None, "journal_mode", "wal")?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if stamps(&transaction)? == (0, 0, 0) {
                transaction.execute_batch(include_str!("format.sql"))?;
                transaction
                    .execute_batch(&format!("pragma application_id = {APPLICATION}; pragma user_version = {FORMAT}"))?;
            }
            transaction.commit()?;
        }
        match stamps(&connection)? {
            (APPLICATION, FORMAT, _) => {}
            (APPLICATION, later, _) => {
                return Err(Error::Store(format!("it has format {later}, which needs a later version of iql")));
            }
            _ => return Err(Error::Store("its file is some other database".into())),
        }
        connection.execute_batch("pragma synchronous = full; pragma journal_size_limit = 67108864")?;
        Ok(Self(connection))
    }

    /// How many of its bytes are in use.
    pub fn size(&self) -> Result<i64> {
        let sql = "select (page_count - freelist_count) * page_size from pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.one(sql, [])?.map_or(0, |(bytes,)| bytes))
    }

    /// How many of its file's bytes are not in use.
    pub fn spare(&self) -> Result<i64> {
        let sql = "select freelist_count * page_size from pragma_freelist_count, pragma_page_size";
        Ok(self.one(sql, [])?.map_or(0, |(bytes,)| bytes))
    }

    /// Empties the write-ahead log into the file, so that its room is used again.
    pub fn checkpoint(&self) -> Result<()> {
        self.one::<(i64,)>("pragma wal_checkpoint(restart)", []).map(drop)
    }

    /// Through this connection, it is full once its file has so many bytes.
    pub fn limit_size(&self, bytes: u64) -> Result<()> {
        let page: u32 = self.0.pragma_query_value(None, "page_size", |row| row.get(0))?;
        let pages = u32::try_from(bytes / u64::from(page)).unwrap_or(u32::MAX);
        Ok(self.0.pragma_update(None, "max_page_count", pages.max(1))?)
    }

    pub(super) fn begin(&self) -> Result<Transaction<'_>> {
        Ok(Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?)
    }

    /// Gives how many rows it changed.
    #[inline]
    pub(super) fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(parameters)?)
    }

    pub(super) fn insert(&self, sql: &str, parameters: impl Params) -> Result<i64> {
        self.execute(sql, parameters).map(|_| self.0.last_insert_rowid())
    }

    /// The first row, as a tuple.
    pub(super) fn one<T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(parameters, |row| row.try_into()).optional()?)
    }

    pub(super) fn all<T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(parameters, |row| row.try_into())?.collect::<rusqlite::Result<_>>()?)
    }

    pub(super) fn counters(&self, system: &str) -> Result<Option<Counters>> {
        let row = self.one("select id, sent, acked from systems where name = ?", [system])?;
        Ok(row.map(|(id, sent, acked)| Counters { id, sent, acked }))
    }
}
