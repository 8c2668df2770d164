//! Tables and queries of SQLite and PostgreSQL. A run has one connection to each database, and so one snapshot.

mod driver;
mod link;
pub mod load;
mod narrow;
pub mod postgres;
mod relation;
pub mod sql;
pub mod sqlite;

use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::{ReadError, Request, Source, Table};
use crate::control::Control;
use driver::Subject;
use relation::Relation;
pub(super) use sql::quoted;

const SQLITE_EXTENSIONS: [&str; 3] = ["sqlite", "sqlite3", "db"];
const OTHER_DATABASES: [&str; 14] = [
    "clickhouse",
    "cockroachdb",
    "db2",
    "duckdb",
    "jdbc",
    "mariadb",
    "mongodb",
    "mssql",
    "mysql",
    "odbc",
    "oracle",
    "redshift",
    "snowflake",
    "sqlserver",
];

pub enum Location<'a> {
    Sqlite(&'a str),
    /// What follows the `//`.
    Postgres(&'a str),
    Unusable(ReadError),
}

impl<'a> Location<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        let (scheme, rest) = request.location.trim().split_once(':').unwrap_or_default();
        // Some libraries name their driver too, as in `postgresql+psycopg://`.
        match scheme.split('+').next()?.to_ascii_lowercase().as_str() {
            "sqlite" => Some(Self::Sqlite(rest.strip_prefix("//").unwrap_or(rest))),
            "postgres" | "postgresql" => Some(match rest.strip_prefix("//") {
                Some(url) => Self::Postgres(url),
                None => Self::Unusable(postgres::malformed("`//` does not follow the scheme")),
            }),
            scheme if let Some(name) = OTHER_DATABASES.iter().find(|name| **name == scheme) => {
                let error = ReadError::at(name, "this kind of database is not supported");
                Some(Self::Unusable(
                    error.hint("the databases are SQLite (`sqlite:PATH`) and PostgreSQL (`postgres://`)"),
                ))
            }
            _ if rest.starts_with("//") || request.options.iter().any(|(name, _)| &**name == "format") => None,
            _ => {
                let (_, extension) = request.location.rsplit_once('.')?;
                let is_sqlite = SQLITE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension));
                is_sqlite.then_some(Self::Sqlite(&request.location))
            }
        }
    }
}

impl Request {
    /// The path of the SQLite file that it names, if it names one.
    pub fn sqlite_file(&self) -> Option<&str> {
        if let Location::Sqlite(path) = Location::of(self)? { Some(path) } else { None }
    }

    /// The `host:port` and the database of a PostgreSQL URL.
    pub fn postgres_database(&self) -> Option<(String, String)> {
        let Location::Postgres(url) = Location::of(self)? else { return None };
        let address = postgres::Address::parse(url, self).ok()?;
        let first = |name| address.get(name)?.split(',').next().filter(|it| !it.is_empty());
        let (host, port) = (first("host").unwrap_or("localhost"), first("port").unwrap_or("5432"));
        let server = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Some((server, address.get("dbname").or(address.get("user")).unwrap_or_default().into()))
    }

    pub fn is_for_database(&self) -> bool {
        Location::of(self).is_some()
    }
}

/// The connections of the present run.
#[derive(Default)]
pub struct Connections {
    /// Whether to roll back what a killed process left half written in a SQLite file, which takes writing to it.
    pub may_recover: bool,
    sqlite: Mutex<HashMap<PathBuf, Arc<sqlite::Connection>>>,
    postgres: Mutex<HashMap<postgres::Address, Arc<postgres::Connection>>>,
}

impl Connections {
    /// Opens what the request names, be it files or a database.
    pub fn open(&self, request: &Request, control: &Control) -> Result<Source, ReadError> {
        self.open_as_declared(&super::listed::apply(request, control)?, control)
    }

    /// Opens a source without the types that are listed beside it.
    pub(super) fn open_as_declared(&self, request: &Request, control: &Control) -> Result<Source, ReadError> {
        let Some(location) = Location::of(request) else { return super::open(request, control) };
        let (description, driver) = match location {
            Location::Sqlite(path) => {
                let (subject, path) = (Subject::of(request)?, sqlite::find(path, request)?);
                let connection = shared(&self.sqlite, path, |path| {
                    sqlite::Connection::open(path, self.may_recover, request, control)
                })?;
                sqlite::describe(connection, subject, request)?
            }
            Location::Postgres(url) => {
                let (subject, address) = (Subject::of(request)?, postgres::Address::parse(url, request)?);
                let connection =
                    shared(&self.postgres, address, |address| postgres::Connection::open(address, control))?;
                postgres::describe(connection, subject, request)?
            }
            Location::Unusable(error) => return Err(error),
        };
        let table: Arc<dyn Table> = Arc::new(Relation::new(description, driver, request)?);
        Ok(Source { table, files: None })
    }

    /// Ends every snapshot, and stops what the databases are still doing.
    pub fn close(&self) {
        self.sqlite.lock().expect("no holder panics").drain().for_each(|(_, connection)| connection.close());
        self.postgres.lock().expect("no holder panics").drain().for_each(|(_, connection)| connection.close());
    }
}

fn shared<K: Eq + Hash, C>(
    connections: &Mutex<HashMap<K, Arc<C>>>,
    database: K,
    connect: impl FnOnce(&K) -> Result<C, ReadError>,
) -> Result<Arc<C>, ReadError> {
    let known = connections.lock().expect("no holder panics").get(&database).cloned();
    let connection = known.map_or_else(|| connect(&database).map(Arc::new), Ok)?;
    connections.lock().expect("no holder panics").insert(database, connection.clone());
    Ok(connection)
}
