//! One read-only connection to a SQLite file, inside one transaction.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use rusqlite::limits::Limit;
use rusqlite::{Error, ErrorCode, InterruptHandle, OpenFlags};

use super::Listed;
use crate::control::Control;
use crate::io::database::link::{Link, Replies, Reply};
use crate::io::{ReadError, Request};
use crate::value::Name;

type Job = Box<dyn for<'a> FnOnce(&'a rusqlite::Connection) -> LocalBoxFuture<'a, ()> + Send>;

pub struct Connection {
    link: Link<Job>,
    interrupt: InterruptHandle,
    /// Whether it sorts text as the language does.
    pub is_utf8: bool,
    tables: OnceLock<Vec<Listed>>,
}

/// The file's one true path. Being absolute, it is never taken for a URI or for `:memory:`.
pub fn find(path: &str, request: &Request) -> Result<PathBuf, ReadError> {
    let found = request.folder.join(path).canonicalize().map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            request.error("there is no such file").hint("the path starts at the script's folder")
        }
        _ => request.error(format!("the file cannot be read: {error}")),
    })?;
    if found.is_file() { Ok(found) } else { Err(request.error("this is not a file")) }
}

/// Even a reader of a file in WAL mode makes a log beside it. If there is none yet, a confined one does without.
pub fn open_to_read(path: &Path, is_confined: bool) -> rusqlite::Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let would_make_log = || {
        let mut header = [0; 20];
        let is_wal =
            std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok() && header[19] == 2;
        is_wal && !Path::new(&format!("{}-wal", path.display())).exists()
    };
    match url::Url::from_file_path(path).ok().filter(|_| is_confined && would_make_log()) {
        Some(url) => {
            rusqlite::Connection::open_with_flags(format!("{url}?immutable=1"), flags | OpenFlags::SQLITE_OPEN_URI)
        }
        None => rusqlite::Connection::open_with_flags(path, flags),
    }
}

fn begin(path: &Path, is_confined: bool) -> rusqlite::Result<(rusqlite::Connection, bool)> {
    let connection = open_to_read(path, is_confined)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.execute_batch("PRAGMA query_only = ON; BEGIN")?;
    first_read(&connection)?;
    let encoding: String = connection.query_row("PRAGMA encoding", [], |row| row.get(0))?;
    Ok((connection, encoding == "UTF-8"))
}

/// It takes the snapshot. A connection that may write first undoes a transaction that was cut short.
pub fn first_read(connection: &rusqlite::Connection) -> rusqlite::Result<()> {
    connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))
}

fn recover(path: &Path) -> rusqlite::Result<()> {
    first_read(&rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?)
}

fn is_cut_short(error: &Error) -> bool {
    error.sqlite_error().is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_READONLY_ROLLBACK)
}

impl Connection {
    pub fn open(path: &Path, may_recover: bool, request: &Request, control: &Control) -> Result<Self, ReadError> {
        let (path, shown, is_confined) = (path.to_owned(), Name::from(request.shown()), control.is_confined());
        let begin = move || match begin(&path, is_confined) {
            Err(error) if may_recover && is_cut_short(&error) => {
                recover(&path).and_then(|()| begin(&path, is_confined))
            }
            begun => begun,
        };
        let (link, (interrupt, is_utf8)) =
            Link::<Job>::start(shown.clone(), control, move |reply, jobs| match begin() {
                Ok((connection, is_utf8)) => {
                    reply.only(Ok((connection.get_interrupt_handle(), is_utf8)));
                    futures::executor::block_on(jobs.serve(|job| job(&connection)));
                }
                Err(error) => reply.only(Err(failure(&shown, &error))),
            })?;
        Ok(Self { link, interrupt, is_utf8, tables: OnceLock::new() })
    }

    pub fn shown(&self) -> &Name {
        &self.link.shown
    }

    /// They are listed once, since its snapshot does not change.
    pub fn tables(&self) -> Result<&[Listed], ReadError> {
        match self.tables.get() {
            Some(tables) => Ok(tables),
            None => self.ask(super::tables).map(|tables| &self.tables.get_or_init(|| tables)[..]),
        }
    }

    pub fn stream<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&rusqlite::Connection, &Reply<T>) -> rusqlite::Result<()> + Send + 'static,
    ) -> Replies<T> {
        let shown = self.shown().clone();
        self.link.ask(|reply| {
            Box::new(move |connection| {
                async move {
                    let outcome = work(connection, &reply).await;
                    reply.end(outcome.map_err(|error| failure(&shown, &error)));
                }
                .boxed_local()
            })
        })
    }

    pub fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, ReadError> {
        let job = async |connection: &rusqlite::Connection, reply: &Reply<T>| {
            reply.send(work(connection)?).await;
            Ok(())
        };
        self.stream(job).only()
    }

    pub fn close(&self) {
        self.link.close(|| self.interrupt.interrupt());
    }
}

pub fn failure(database: &str, error: &Error) -> ReadError {
    let at = |cause: &str| ReadError::at(database, cause);
    match (error, error.sqlite_error_code()) {
        (Error::MultipleStatement, _) => at("the query holds more than one statement"),
        _ if is_cut_short(error) => at("a write to the file was cut short, and has yet to be rolled back")
            .hint("`iql run` does that, unless it is a dry run, if it may write the file"),
        (Error::SqlInputError { msg, .. }, _) => at(msg),
        (_, Some(ErrorCode::NotADatabase)) => at("the file is not a SQLite database, or is encrypted"),
        (_, Some(ErrorCode::DatabaseCorrupt)) => at(&format!("the file is damaged: {error}")),
        (_, Some(ErrorCode::DatabaseBusy)) => at("a writer has kept the database locked for 5 seconds")
            .hint("run this again later; with `PRAGMA journal_mode = WAL`, writers never hold readers up"),
        (_, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)) => at("the file cannot be opened for reading alone")
            .hint("SQLite has to read the file, and to write in the folder of one in WAL mode"),
        _ => at(&error.to_string()),
    }
}
