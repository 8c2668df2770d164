//! The transaction that loads a PostgreSQL database.

use std::io::{self, Write};
use std::pin::Pin;

use bytes::Bytes;
use futures::{SinkExt, TryFutureExt};
use itertools::Itertools;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tokio_postgres::types::{Kind, Type as Sql};
use tokio_postgres::{Client, CopyInSink, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::types::{base, digits};
use super::{Address, catalog, connection, copy};
use crate::control::Control;
use crate::io::ReadError;
use crate::io::database::link::CLOSING;
use crate::io::database::load::{self, Description, Holds, Slot};
use crate::io::database::sql::TableName;
use crate::io::write::{Column, Data, Nowhere, check_cancelled};
use crate::value::{Name, Type};

/// Each statement has to see what a run that it waited for has committed. A server that checks on its client stops
/// working for one that was killed.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL DEFERRED;
    SELECT set_config(name, '1s', true) FROM pg_settings
    WHERE name = 'client_connection_check_interval' AND version() LIKE '%linux%'";

const IDENTITY: &str = "
    SELECT concat(extract(epoch FROM pg_postmaster_start_time()), ' ', current_database()),
        concat(current_user, ' ', current_schemas(false))";

/// The types of a table's columns, and the tables that follow its deletions.
const DETAILS: &str = "
    SELECT ARRAY(SELECT format_type(atttypid, atttypmod) FROM pg_attribute
                 WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        ARRAY(SELECT coalesce(pg_partition_root(conrelid)::oid, conrelid) FROM pg_constraint
              WHERE confrelid = $1::regclass AND confdeltype IN ('c', 'n', 'd'))";

pub struct Writer {
    client: Client,
    tls: MakeRustlsConnect,
    identity: (String, String),
    shown: Name,
    is_dry: bool,
    control: Control,
    /// It works only while it is waited for. Dropping it closes the socket, and the server then rolls back.
    runtime: Runtime,
}

/// Waits for the work until the run is cancelled.
fn wait<T>(runtime: &Runtime, control: &Control, work: impl Future<Output = Result<T, ReadError>>) -> io::Result<T> {
    check_cancelled(control)?;
    control.wait(runtime, work).ok_or_else(|| io::Error::other("cancelled"))?.map_err(io::Error::other)
}

impl Writer {
    pub fn open(address: &Address, is_dry: bool, control: &Control) -> io::Result<Self> {
        let ((config, tls), shown) = (connection::settings(address).map_err(io::Error::other)?, address.shown());
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (client, _) = wait(&runtime, control, connection::connect(config, &tls, &shown))?;
        let (identity, control) = (Default::default(), control.clone());
        let mut writer = Self { client, tls, identity, shown, is_dry, control, runtime };
        writer.ask(writer.client.batch_execute(if is_dry { "BEGIN READ ONLY" } else { BEGIN }))?;
        let row = writer.ask(writer.client.query_typed_one(IDENTITY, &[]))?;
        writer.identity = (row.get(0), row.get(1));
        Ok(writer)
    }

    fn ask<T>(&self, work: impl Future<Output = Result<T, Error>>) -> io::Result<T> {
        wait(&self.runtime, &self.control, work.map_err(|error| self.failure(&error))).inspect_err(|_| {
            if self.control.is_cancelled() {
                let cancel = self.client.cancel_token();
                _ = self.runtime.block_on(async { timeout(CLOSING, cancel.cancel_query(self.tls.clone())).await });
            }
        })
    }

    /// The server's details name the row or the key at fault.
    fn failure(&self, error: &Error) -> ReadError {
        let failure = connection::failure(&self.shown, error);
        let details = error.as_db_error().into_iter().flat_map(|told| [told.detail(), told.where_()]).flatten();
        let hint = details.chain(failure.hint.as_deref()).join("\n");
        ReadError { hint: (!hint.is_empty()).then_some(hint), ..failure }
    }
}

/// The data of a `COPY` that is under way.
struct Copying<'a>(&'a Writer, Pin<Box<CopyInSink<Bytes>>>);

impl Write for Copying<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.ask(self.1.send(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl load::Writer for Writer {
    fn identity(&self) -> &(String, String) {
        &self.identity
    }

    fn execute(&self, sql: &str) -> io::Result<u64> {
        self.ask(self.client.execute(sql, &[]))
    }

    /// A lock on the table itself would also wait for a vacuum, and needs the table to be there.
    fn reserve(&self, table: &str) -> io::Result<()> {
        let sql = "SELECT pg_advisory_xact_lock(hashtext('iql'), hashtext($1))";
        self.ask(self.client.query_typed(sql, &[(&table, Sql::TEXT)])).map(drop)
    }

    fn tables(&self) -> io::Result<Vec<TableName>> {
        Ok(self.ask(catalog::tables(&self.client))?.into_iter().map(|(_, table)| table).collect())
    }

    fn declared(&self, column: &Column, _: &Data) -> io::Result<String> {
        Ok(String::from(match column.ty {
            Type::Bool => "boolean",
            Type::Int => "bigint",
            // The next load may have more digits after the point.
            Type::Decimal(_) => "numeric",
            Type::Float => "double precision",
            Type::Date => "date",
            Type::Timestamp => "timestamp",
            _ => "text",
        }))
    }

    fn describe(&self, table: &TableName) -> io::Result<Description> {
        let (table, client) = (table.quoted(), &self.client);
        let statement = self.ask(client.prepare(&format!("SELECT * FROM {table}")))?;
        let details = self.ask(client.query_typed_one(DETAILS, &[(&table, Sql::TEXT)]))?;
        let (types, dependents): (Vec<String>, Vec<u32>) = (details.get(0), details.get(1));
        let slots = statement.columns().iter().zip(types).map(|(column, spelled)| Slot {
            name: column.name().into(),
            spelled,
            holds: holds(column),
            is_loose: false,
        });
        let tables = self.ask(catalog::tables(client))?.into_iter();
        let dependents = tables.filter_map(|(oid, table)| dependents.contains(&oid).then_some(table)).collect();
        Ok(Description { slots: slots.collect(), dependents, on_conflict: "", overriding: " OVERRIDING SYSTEM VALUE" })
    }

    fn insert(&self, table: &str, description: &Description, columns: &[Column], data: &Data) -> io::Result<()> {
        let slots = &description.slots;
        if self.is_dry {
            return copy::write(&mut Nowhere(&self.control), slots, columns, data);
        }
        let format = if copy::is_binary(slots) { "binary" } else { "text" };
        let sql = format!("COPY {table} ({}) FROM STDIN (FORMAT {format})", description.list());
        let mut copying = Copying(self, Box::pin(self.ask(self.client.copy_in(&sql))?));
        copy::write(&mut copying, slots, columns, data)?;
        self.ask(copying.1.as_mut().finish()).map(drop)
    }

    fn scratch(&self) -> &'static str {
        "pg_temp.iql_given"
    }

    fn settle(&self) -> io::Result<()> {
        self.ask(self.client.batch_execute("SET CONSTRAINTS ALL IMMEDIATE"))
    }

    /// It cannot be cancelled, since its outcome would then be unknown.
    fn commit(&self) -> io::Result<()> {
        self.runtime.block_on(self.client.batch_execute("COMMIT")).map_err(|error| {
            let failure = self.failure(&error);
            let unknown = "the commit may have gone through all the same, so look before running this again";
            io::Error::other(if error.as_db_error().is_some() { failure } else { failure.hint(unknown) })
        })
    }
}

pub fn holds(column: &tokio_postgres::Column) -> Holds {
    let (ty, modifier) = (base(column.type_()), column.type_modifier());
    match *ty {
        Sql::BOOL => Holds::Bool,
        Sql::INT2 => Holds::Int { bits: 16 },
        Sql::INT4 => Holds::Int { bits: 32 },
        Sql::INT8 => Holds::Int { bits: 64 },
        Sql::NUMERIC => Holds::Decimal { scale: digits(column).map(|(_, scale)| scale) },
        Sql::FLOAT4 | Sql::FLOAT8 => Holds::Float { is_single: *ty == Sql::FLOAT4 },
        Sql::TEXT | Sql::VARCHAR | Sql::BPCHAR => Holds::Text { length: usize::try_from(modifier - 4).ok() },
        // The binary form of a label is its text.
        _ if matches!(ty.kind(), Kind::Enum(_)) => Holds::Text { length: None },
        Sql::DATE => Holds::Date,
        Sql::TIMESTAMP | Sql::TIMESTAMPTZ => {
            Holds::Timestamp { unit: 10i64.pow(6 - u32::try_from(modifier).unwrap_or(6).min(6)) }
        }
        _ => Holds::Parsed,
    }
}
