//! A PostgreSQL database, whose changes come by logical replication. Values travel as text, with the settings that spell
//! them fixed, so that a snapshot and the stream are read by the same code, whatever their types.

mod batch;
mod catalog;
mod destination;
mod pgoutput;
mod replication;
mod slot;
mod source;
mod text;

use std::sync::OnceLock;

use itertools::Itertools;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::{ToSql, Type as Sql};
use tokio_postgres::{Client, Error, Row};

use super::{Adaptor, Destination, Fault, Names, Result, Side, Source, side};
use crate::control::Control;
use crate::io::database::postgres::{Address, connection};
use crate::io::{ReadError, Request};
use crate::propagate::Store;
use crate::propagate::network::Table;
use crate::value::Name;

/// What a session of the source's has set. Waiting is part of its work, and a policy that hides rows would only hide them
/// from the snapshot.
const READING: [(&str, &str); 10] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("row_security", "off"),
    ("synchronize_seqscans", "off"),
];

pub struct Postgres {
    address: Address,
    /// The connection by which a script's tables are looked up.
    catalogue: OnceLock<Result<Link>>,
}

/// An ordinary connection.
struct Link {
    client: Client,
    shown: Name,
    control: Control,
    /// It works only while it is waited for. Dropping it closes the socket, and the server then rolls back.
    runtime: Runtime,
}

impl Postgres {
    pub fn new(url: &str, request: &Request) -> std::result::Result<Self, ReadError> {
        request.allow_options(&[])?;
        Ok(Self { address: Address::parse(url, request)?, catalogue: OnceLock::new() })
    }
}

impl Link {
    fn open(address: &Address, settings: &[(&str, &str)], control: &Control) -> Result<Self> {
        let ((config, tls), shown) = (connection::settings(address)?, address.shown());
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(|error| ReadError::at(&shown, error))?;
        let (client, _) = side::wait(&runtime, control, connection::connect(config, &tls, &shown))??;
        let link = Self { client, shown, control: control.clone(), runtime };
        link.execute(&settings.iter().map(|(name, value)| format!("SET {name} = '{value}';")).join(""))?;
        Ok(link)
    }

    /// An error is the fault of some row unless its class says that it is the server's, the connection's or the schema's.
    /// Triggers raise what they like.
    fn fault(&self, error: &Error) -> Fault {
        const BROKEN: [&str; 18] = [
            "08", "0A", "0B", "25", "26", "28", "2B", "2D", "3B", "3D", "3F", "40", "42", "53", "55", "57", "58", "XX",
        ];
        match error.as_db_error().map(|told| (told, told.code().code())) {
            Some((told, code)) if code == "428C9" || !BROKEN.iter().any(|class| code.starts_with(class)) => {
                Fault::Refused([told.message()].into_iter().chain(told.detail()).join(": "))
            }
            _ => Fault::Broken(connection::failure(&self.shown, error).message),
        }
    }

    /// For what applies messages, and so may be refused.
    fn attempt<T>(&self, work: impl Future<Output = std::result::Result<T, Error>>) -> Result<T> {
        side::wait(&self.runtime, &self.control, work)?.map_err(|error| self.fault(&error))
    }

    fn ask<T>(&self, work: impl Future<Output = std::result::Result<T, Error>>) -> Result<T> {
        let outcome = side::wait(&self.runtime, &self.control, work)?;
        outcome.map_err(|error| Fault::Broken(connection::failure(&self.shown, &error).message))
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.ask(self.client.batch_execute(sql))
    }

    /// Its parameters are text.
    fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        let typed = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Sql::TEXT)).collect_vec();
        self.ask(self.client.query_typed(sql, &typed))
    }

    /// For a query that always has a row.
    fn row(&self, sql: &str, parameters: &[&str]) -> Result<Row> {
        let gone = || ReadError::at(&self.shown, "a table has gone while it was read").into();
        self.query(sql, parameters)?.pop().ok_or_else(gone)
    }

    /// The first column, which is text.
    fn texts(&self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        Ok(self.query(sql, parameters)?.iter().map(|row| row.get(0)).collect())
    }

    fn has_progress_table(&self) -> Result<bool> {
        Ok(self.row("SELECT to_regclass('iql_applied') IS NOT NULL", &[])?.get(0))
    }
}

impl Adaptor for Postgres {
    fn has_tables(&self) -> bool {
        true
    }

    fn table(&self, name: &str, store: Option<&Store>, control: &Control) -> Result<Table> {
        let address = &self.address;
        let place = format!("{} {} {name}", address.get("user").unwrap_or_default(), address.shown());
        match self.catalogue.get_or_init(|| Link::open(address, &[], control)) {
            Ok(link) => {
                let table = catalog::describe(link, &catalog::find(link, name)?)??.table;
                store.map(|store| store.remember_table(&place, &table)).transpose()?;
                Ok(table)
            }
            Err(fault) => {
                let known = store.map(|store| store.recall_table(&place)).transpose()?;
                known.flatten().ok_or_else(|| fault.clone())
            }
        }
    }

    fn source(&self, side: &Side) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::Reader::open(&self.address, side)?))
    }

    fn destination(&self, side: &Side) -> Result<Box<dyn Destination>> {
        Ok(Box::new(destination::Writer::open(&self.address, side)?))
    }

    fn remove(&self, names: &Names, control: &Control) -> Result<Vec<String>> {
        let (link, mut removed) = (Link::open(&self.address, &[], control)?, Vec::new());
        let own = |sql| Ok::<_, Fault>(link.texts(sql, &[])?.into_iter().filter(|name| names.has(name)));
        for name in own("SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()")? {
            slot::drop(&link, &name)?;
            removed.push(format!("the replication slot {name}"));
        }
        for name in own("SELECT pubname::text FROM pg_publication")? {
            link.execute(&format!("DROP PUBLICATION {}", crate::io::database::sql::quoted(&name)))?;
            removed.push(format!("the publication {name}"));
        }
        if link.has_progress_table()? {
            for name in own("SELECT name FROM iql_applied")? {
                link.query("DELETE FROM iql_applied WHERE name = $1", &[&name])?;
                removed.push(format!("the row {name} of iql_applied"));
            }
            link.execute("BEGIN; LOCK iql_applied")?;
            if link.query("SELECT FROM iql_applied", &[])?.is_empty() {
                link.execute("DROP TABLE iql_applied")?;
                removed.push("the table iql_applied".into());
            }
            link.execute("COMMIT")?;
        }
        Ok(removed)
    }
}
