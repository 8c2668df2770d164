//! One connection to PostgreSQL, inside one read-only transaction. Its thread has a runtime of its own.

use std::cell::{Cell, RefCell};
use std::error::Error as _;
use std::io::ErrorKind;
use std::sync::OnceLock;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use itertools::Itertools;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, Config, Error, IsolationLevel, Transaction};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Address, tls};
use crate::control::Control;
use crate::io::ReadError;
use crate::io::database::link::{CLOSING, Jobs, Link, Replies, Reply};
use crate::io::database::sql::TableName;
use crate::value::Name;

/// It fixes how values are spelled, and takes the snapshot. The time zone stays, since views and queries may rest on it.
/// A scan that starts at the table's start gives the same order on every run, and a server that checks on its client
/// stops working for one that was killed.
const SETUP: &str = "
    SELECT current_setting('server_encoding') = 'UTF8', scale(0::money::numeric),
        (SELECT datcollate IN ('C', 'POSIX') AND coalesce(to_jsonb(d) ->> 'datlocprovider', 'c') = 'c'
         FROM pg_database d WHERE datname = current_database()),
        (SELECT count(set_config(name, value, true))
         FROM (VALUES ('DateStyle', 'ISO'), ('IntervalStyle', 'postgres'), ('bytea_output', 'hex'),
                      ('extra_float_digits', '3'), ('synchronize_seqscans', 'off'),
                      ('client_connection_check_interval', '1s')) wanted (name, value)
         WHERE current_setting(name, true) IS NOT NULL AND (name NOT LIKE 'client%' OR version() LIKE '%linux%'))";

type Job = Box<dyn for<'a> FnOnce(&'a Snapshot<'a>) -> LocalBoxFuture<'a, ()> + Send>;

pub struct Connection {
    link: Link<Job>,
    pub server: Server,
    tables: OnceLock<Vec<(u32, TableName)>>,
}

#[derive(Clone, Copy)]
pub struct Server {
    pub is_utf8: bool,
    /// Whether its default collation sorts by bytes.
    pub sorts_bytes: bool,
    pub money_scale: u8,
}

struct Snapshot<'a> {
    transaction: Transaction<'a>,
    shown: Name,
    /// What broke the transaction. Every later statement fails because of it.
    first_failure: RefCell<Option<ReadError>>,
    running: Cell<usize>,
}

impl Connection {
    pub fn open(address: &Address, control: &Control) -> Result<Self, ReadError> {
        let ((config, tls), shown) = (settings(address)?, address.shown());
        let (link, server) =
            Link::start(
                shown.clone(),
                control,
                move |reply, jobs| match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => runtime.block_on(serve(config, tls, shown, reply, jobs)),
                    Err(error) => reply.only(Err(ReadError::at(shown, error))),
                },
            )?;
        Ok(Self { link, server, tables: OnceLock::new() })
    }

    /// They are listed once, since its snapshot does not change.
    pub fn tables(&self) -> Result<&[(u32, TableName)], ReadError> {
        let list = async |transaction: &Transaction| super::catalog::tables(transaction.client()).await;
        match self.tables.get() {
            Some(tables) => Ok(tables),
            None => self.ask(list).map(|tables| &self.tables.get_or_init(|| tables)[..]),
        }
    }

    pub fn shown(&self) -> &Name {
        &self.link.shown
    }

    /// While the work waits for its reader it must have no answer of the server's unread, or other scans would wait too.
    pub fn stream<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&Transaction, &Reply<T>) -> Result<(), Error> + Send + 'static,
    ) -> Replies<T> {
        self.link.ask(|reply| {
            Box::new(move |snapshot| {
                async move {
                    snapshot.running.update(|running| running + 1);
                    let outcome = work(&snapshot.transaction, &reply).await;
                    snapshot.running.update(|running| running - 1);
                    reply.end(outcome.map_err(|error| snapshot.failure(&error)));
                }
                .boxed_local()
            })
        })
    }

    pub fn ask<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&Transaction) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, ReadError> {
        let job = async |transaction: &Transaction, reply: &Reply<T>| {
            reply.send(work(transaction).await?).await;
            Ok(())
        };
        self.stream(job).only()
    }

    /// Like [`Self::ask`], but a failure leaves the transaction usable. No scan may be running.
    pub fn attempt<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&Transaction) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, ReadError> {
        let outcome = self.ask(async |transaction: &Transaction| {
            transaction.batch_execute("SAVEPOINT attempt").await?;
            let outcome = work(transaction).await;
            let undo = if outcome.is_err() { "ROLLBACK TO attempt; " } else { "" };
            transaction.batch_execute(&format!("{undo}RELEASE attempt")).await.map(|()| outcome)
        });
        outcome?.map_err(|error| failure(self.shown(), &error))
    }

    pub fn close(&self) {
        self.link.close(|| ());
    }
}

impl Snapshot<'_> {
    fn failure(&self, error: &Error) -> ReadError {
        self.first_failure.borrow_mut().get_or_insert_with(|| failure(&self.shown, error)).clone()
    }
}

async fn serve(config: Config, tls: MakeRustlsConnect, shown: Name, reply: Reply<Server>, jobs: Jobs<Job>) {
    let (mut client, socket) = match connect(config, &tls, &shown).await {
        Ok(connected) => connected,
        Err(error) => return reply.only(Err(error)),
    };
    let cancel = client.cancel_token();
    let is_busy = match begin(&mut client).await {
        Ok((transaction, server)) => {
            reply.only(Ok(server));
            let snapshot = Snapshot { transaction, shown, first_failure: RefCell::default(), running: Cell::new(0) };
            jobs.serve(|job| job(&snapshot)).await;
            let is_busy = snapshot.running.get() > 0;
            if is_busy {
                _ = timeout(CLOSING, cancel.cancel_query(tls)).await;
            }
            _ = timeout(CLOSING, snapshot.transaction.rollback()).await;
            is_busy
        }
        Err(error) => return reply.only(Err(failure(&shown, &error))),
    };
    // Without its client, the socket's task says goodbye and ends.
    drop(client);
    if !is_busy {
        _ = timeout(CLOSING, socket).await;
    }
}

pub fn settings(address: &Address) -> Result<(Config, MakeRustlsConnect), ReadError> {
    let (mut config, (mode, tls)) = (address.config()?, tls::settings(address)?);
    config.ssl_mode(mode);
    Ok((config, MakeRustlsConnect::new(tls)))
}

/// A client, and the task that serves its socket.
type Connected = (Client, tokio::task::JoinHandle<()>);

pub async fn connect(config: Config, tls: &MakeRustlsConnect, shown: &str) -> Result<Connected, ReadError> {
    let patience = Address::patience(&config);
    let Ok(connected) = timeout(patience, negotiate(config, tls)).await else {
        let error = ReadError::at(shown, format!("the server did not answer within {} s", patience.as_secs()));
        return Err(error.hint("check the host and port, or raise `connect_timeout`"));
    };
    connected.map_err(|error| refusal(shown, &error))
}

async fn negotiate(mut config: Config, tls: &MakeRustlsConnect) -> Result<Connected, Error> {
    let mut connected = config.connect(tls.clone()).await;
    // As libpq does, `prefer` tries again in the clear if TLS fails or the server's rules turn it away.
    if let (Err(error), SslMode::Prefer) = (&connected, config.get_ssl_mode())
        && (is_tls(error) || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION))
    {
        connected = config.ssl_mode(SslMode::Disable).connect(tls.clone()).await.or(connected);
    }
    connected.map(|(client, socket)| (client, tokio::spawn(socket.map(drop))))
}

async fn begin(client: &mut Client) -> Result<(Transaction<'_>, Server), Error> {
    let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let transaction = builder.read_only(true).start().await?;
    let row = transaction.query_typed_one(SETUP, &[]).await?;
    let (is_utf8, money_scale, sorts_bytes): (_, i32, _) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    Ok((transaction, Server { is_utf8, sorts_bytes, money_scale: money_scale as u8 }))
}

fn is_tls(error: &Error) -> bool {
    error.to_string().contains("TLS")
}

/// What lies behind the library's own few words.
fn causes(error: &Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source()).join(": ");
    if causes.is_empty() { error.to_string() } else { causes }
}

fn io_kind(error: &Error) -> Option<ErrorKind> {
    Some(error.source()?.downcast_ref::<std::io::Error>()?.kind())
}

/// Why connecting failed.
fn refusal(server: &str, error: &Error) -> ReadError {
    const PASSWORD: &str = "give the password in the URL or in PGPASSWORD";
    let (at, cause) = (|cause: &str| ReadError::at(server, cause), causes(error));
    match error.as_db_error() {
        Some(told) if *told.code() == SqlState::INVALID_PASSWORD => at(told.message()).hint(PASSWORD),
        Some(told) => at(told.message()),
        None if cause == "password missing" => at("the server asks for a password").hint(PASSWORD),
        None if cause.contains("UnknownIssuer") || cause.contains("BadSignature") => {
            at("TLS failed: the server's certificate is not signed by a trusted root")
                .hint("name the file of the root that signed it with `sslrootcert`")
        }
        None if is_tls(error) => at(&format!("TLS failed: {cause}")),
        None if io_kind(error) == Some(ErrorKind::ConnectionRefused) => {
            at("the connection was refused").hint("check that the server is running, at this host and port")
        }
        None => at(&format!("cannot connect: {cause}")),
    }
}

pub fn failure(server: &str, error: &Error) -> ReadError {
    let lost = |cause: &str| ReadError::at(server, format!("the connection was lost{cause}")).hint("run this again");
    match error.as_db_error() {
        Some(told) if told.parsed_severity() == Some(Severity::Fatal) => lost(&format!(": {}", told.message())),
        Some(told) if told.message().contains("multiple commands") => {
            ReadError::at(server, "the query holds more than one statement")
        }
        Some(told) => ReadError { hint: told.hint().map(Into::into), ..ReadError::at(server, told.message()) },
        None if error.is_closed() || io_kind(error).is_some() => lost(""),
        None => ReadError::at(server, causes(error)),
    }
}
