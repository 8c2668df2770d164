//! A connection in replication mode, which the client library lacks. It uses the same address and the same TLS.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use ring::digest;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::config::{self, Host, SslMode};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5912 as oids;

use super::{Link, READING};
use crate::adapt::{Fault, Result, side};
use crate::control::Control;
use crate::io::ReadError;
use crate::io::database::postgres::{Address, tls};
use crate::value::Name;

/// How often the server hears from it, whatever else it is doing.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// How long the server may leave those unanswered. While it decodes a huge transaction it answers seldom.
const SILENCE: Duration = Duration::from_secs(120);
const COPY_BOTH: u8 = b'W';

/// What the ordinary connection has found, so that this one reaches the same server in the same way.
const SESSION: &str = "
    SELECT session_user::text, current_database()::text, (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()) IS TRUE";
const STARTED: &str = "SELECT extract(epoch FROM pg_postmaster_start_time())::text";

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

struct Wire {
    reader: ReadHalf<Box<dyn Socket>>,
    /// Once the stream has started, the heartbeat has it.
    writer: Option<WriteHalf<Box<dyn Socket>>>,
    buffer: BytesMut,
}

pub struct Replication {
    wire: Wire,
    /// The position up to which the server may forget.
    confirmed: watch::Sender<u64>,
    silence: Duration,
    shown: Name,
    control: Control,
    runtime: Runtime,
}

fn told(body: &ErrorResponseBody) -> io::Error {
    let (mut fields, mut message, mut code) = (body.fields(), String::new(), String::new());
    while let Ok(Some(field)) = fields.next() {
        match field.type_() {
            b'M' => message = String::from_utf8_lossy(field.value_bytes()).into(),
            b'C' => code = String::from_utf8_lossy(field.value_bytes()).into(),
            _ => {}
        }
    }
    let raise = |setting| format!("; run `ALTER SYSTEM SET {setting} = N;` with a greater N, and restart the server");
    io::Error::other(match &*code {
        "53400" => message + &raise("max_replication_slots"),
        "53300" if message.contains("max_wal_senders") => message + &raise("max_wal_senders"),
        _ => message,
    })
}

/// The hash of the server's certificate, by the algorithm that signed it.
fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    let algorithm = match x509_cert::Certificate::from_der(certificate).ok()?.signature_algorithm.oid {
        oids::SHA_256_WITH_RSA_ENCRYPTION | oids::ECDSA_WITH_SHA_256 | oids::SHA_1_WITH_RSA_ENCRYPTION => {
            &digest::SHA256
        }
        oids::SHA_384_WITH_RSA_ENCRYPTION | oids::ECDSA_WITH_SHA_384 => &digest::SHA384,
        oids::SHA_512_WITH_RSA_ENCRYPTION => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(algorithm, certificate).as_ref().into())
}

impl Wire {
    /// Also gives what binds a password to its TLS channel.
    async fn connect(
        config: &config::Config,
        place: usize,
        tls: Option<Arc<rustls::ClientConfig>>,
    ) -> io::Result<(Self, Option<Vec<u8>>)> {
        let port = config.get_ports().get(place).or(config.get_ports().first()).copied().unwrap_or(5432);
        let (mut socket, name): (Box<dyn Socket>, _) = match &config.get_hosts()[place] {
            Host::Tcp(name) => {
                let host = config.get_hostaddrs().get(place).map_or_else(|| name.clone(), ToString::to_string);
                let socket = tokio::net::TcpStream::connect((host, port)).await?;
                socket.set_nodelay(true)?;
                (Box::new(socket), name.clone())
            }
            #[cfg(unix)]
            Host::Unix(folder) => (
                Box::new(tokio::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?),
                String::new(),
            ),
        };
        let mut binding = None;
        if let Some(tls) = tls {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            socket.write_all(&request).await?;
            if socket.read_u8().await? != b'S' {
                return Err(io::Error::other("the server does not support TLS"));
            }
            let secured = tokio_rustls::TlsConnector::from(tls)
                .connect(name.try_into().map_err(io::Error::other)?, socket)
                .await?;
            binding = secured.get_ref().1.peer_certificates().and_then(|chain| end_point(chain.first()?));
            socket = Box::new(secured);
        }
        let (reader, writer) = tokio::io::split(socket);
        Ok((Self { reader, writer: Some(writer), buffer: BytesMut::new() }, binding))
    }

    async fn log_in(
        &mut self,
        config: &config::Config,
        [user, database]: [&str; 2],
        binding: Option<Vec<u8>>,
    ) -> io::Result<()> {
        let given = [("options", config.get_options()), ("application_name", config.get_application_name())];
        let parameters =
            [("user", user), ("database", database), ("replication", "database")].into_iter().chain(READING);
        let parameters = parameters.chain(given.into_iter().filter_map(|(name, value)| Some((name, value?))));
        self.send(|out| frontend::startup_message(parameters, out)).await?;
        let (password, wish) = (config.get_password().unwrap_or_default(), config.get_channel_binding());
        let (mut binding, mut scram, mut is_bound) =
            (binding.filter(|_| wish != config::ChannelBinding::Disable), None, false);
        let unbound = || Err(io::Error::other("the server did not use channel binding"));
        loop {
            let may_go_on = is_bound || wish != config::ChannelBinding::Require;
            match (self.next().await?, &mut scram) {
                (Message::AuthenticationSasl(body), _) => {
                    let offers_binding = body.mechanisms().any(|it| Ok(it == SCRAM_SHA_256_PLUS))?;
                    let (mechanism, binding) = match binding.take() {
                        Some(hash) if offers_binding => {
                            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                        }
                        _ if !may_go_on => return unbound(),
                        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                    };
                    let first = scram.insert(ScramSha256::new(password, binding)).message();
                    self.send(|out| frontend::sasl_initial_response(mechanism, first, out)).await?;
                }
                (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                    scram.update(body.data())?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                (Message::AuthenticationSaslFinal(body), Some(scram)) => {
                    is_bound = scram.finish(body.data()).map(|()| true)?
                }
                _ if !may_go_on => return unbound(),
                (Message::AuthenticationCleartextPassword, _) => {
                    self.send(|out| frontend::password_message(password, out)).await?
                }
                (Message::AuthenticationMd5Password(body), _) => {
                    let hash = md5_hash(user.as_bytes(), password, body.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (Message::AuthenticationOk, scram) if scram.is_none() || is_bound => {
                    return self.answer().await.map(drop);
                }
                _ => {
                    return Err(io::Error::other("the server asks for a kind of authentication that is not supported"));
                }
            }
        }
    }

    async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
        let (mut message, writer) = (BytesMut::new(), self.writer.as_mut().expect("the stream has not started"));
        write(&mut message)?;
        writer.write_all(&message).await?;
        writer.flush().await
    }

    /// The next message, if all of it has arrived.
    fn buffered(&mut self) -> io::Result<Option<Message>> {
        loop {
            if Header::parse(&self.buffer)?.is_some_and(|header| header.tag() == COPY_BOTH) {
                // The library does not know it, and it has the same form as this one.
                self.buffer[0] = b'H';
            }
            match Message::parse(&mut self.buffer)? {
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                Some(Message::ErrorResponse(body)) => return Err(told(&body)),
                other => return Ok(other),
            }
        }
    }

    async fn next(&mut self) -> io::Result<Message> {
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(message);
            }
            if self.buffer.capacity() - self.buffer.len() < 16 << 10 {
                self.buffer.reserve(256 << 10);
            }
            if self.reader.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::other("the connection was lost"));
            }
        }
    }

    /// The cells of a command's rows, once it has ended or has started a stream.
    async fn answer(&mut self) -> io::Result<Vec<String>> {
        let mut cells = Vec::new();
        loop {
            match self.next().await? {
                Message::ReadyForQuery(_) | Message::CopyOutResponse(_) => return Ok(cells),
                Message::DataRow(row) => row.ranges().for_each(|range| {
                    cells.push(String::from_utf8_lossy(&row.buffer()[range.unwrap_or_default()]).into());
                    Ok(())
                })?,
                _ => {}
            }
        }
    }

    async fn command(&mut self, command: &str) -> io::Result<Vec<String>> {
        self.send(|out| frontend::query(command, out)).await?;
        self.answer().await
    }
}

/// Says how far it has come, and asks for an answer.
async fn heartbeat(mut writer: WriteHalf<Box<dyn Socket>>, mut confirmed: watch::Receiver<u64>) -> io::Result<()> {
    while !matches!(timeout(HEARTBEAT, confirmed.changed()).await, Ok(Err(_))) {
        let (position, mut status, mut message) = (*confirmed.borrow_and_update(), vec![b'r'], BytesMut::new());
        // Written, flushed, applied, and the time, which the server only shows.
        [position, position, position, super::source::clock() as u64].into_iter().for_each(|it| status.put_u64(it));
        status.push(1);
        frontend::CopyData::new(&status[..])?.write(&mut message);
        writer.write_all(&message).await?;
        writer.flush().await?;
    }
    Ok(())
}

impl Replication {
    pub fn open(address: &Address, link: &Link) -> Result<Self> {
        let (config, (mode, tls), shown) = (address.config()?, tls::settings(address)?, link.shown.clone());
        let (session, started) = (link.row(SESSION, &[])?, link.texts(STARTED, &[])?);
        let tls = (mode == SslMode::Require || mode == SslMode::Prefer && session.get(2)).then(|| Arc::new(tls));
        let connect = async |place| {
            let (mut wire, binding) = Wire::connect(&config, place, tls.clone()).await?;
            wire.log_in(&config, [session.get(0), session.get(1)], binding).await?;
            let is_same = config.get_hosts().len() == 1 || wire.command(STARTED).await? == started;
            if is_same { Ok(wire) } else { Err(io::Error::other("the server has changed")) }
        };
        let any = async {
            let mut outcome = Err(io::ErrorKind::NotFound.into());
            for place in 0..config.get_hosts().len() {
                if outcome.is_err() {
                    outcome = timeout(Address::patience(&config), connect(place))
                        .await
                        .unwrap_or_else(|late| Err(late.into()));
                }
            }
            outcome
        };
        let refuse = |error: io::Error| ReadError::at(&shown, format!("cannot connect for replication: {error}"));
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(refuse)?;
        let (wire, control) = (side::wait(&runtime, &link.control, any)?.map_err(refuse)?, link.control.clone());
        Ok(Self { wire, confirmed: watch::Sender::new(0), silence: Duration::ZERO, shown, control, runtime })
    }

    fn fault(&self, error: impl std::fmt::Display) -> Fault {
        ReadError::at(&self.shown, error).into()
    }

    pub fn command(&mut self, command: &str) -> Result<Vec<String>> {
        side::wait(&self.runtime, &self.control, self.wire.command(command))?.map_err(|error| self.fault(error))
    }

    /// The slot and the publication have the same name.
    pub fn start(&mut self, name: &str, position: &str) -> Result<()> {
        let options = format!("proto_version '1', publication_names '{name}', messages 'true'");
        self.command(&format!("START_REPLICATION SLOT {name} LOGICAL {position} ({options})"))?;
        self.runtime.spawn(heartbeat(self.wire.writer.take().expect("it starts once"), self.confirmed.subscribe()));
        Ok(())
    }

    pub fn confirm(&self, position: u64) {
        self.confirmed.send_if_modified(|confirmed| std::mem::replace(confirmed, position) != position);
    }

    /// The stream's next frame, unless it takes longer than this.
    pub fn next(&mut self, patience: Duration) -> Result<Option<Bytes>> {
        let message = match self.wire.buffered().transpose() {
            Some(message) => message,
            None => {
                let (since, length) = (Instant::now(), self.wire.buffer.len());
                let waited =
                    side::wait(&self.runtime, &self.control, async { timeout(patience, self.wire.next()).await })?;
                let is_silent = waited.is_err() && self.wire.buffer.len() == length;
                self.silence = if is_silent { self.silence + since.elapsed() } else { Duration::ZERO };
                match waited {
                    Ok(message) => message,
                    Err(_) if self.silence > SILENCE => return Err(self.fault("the server no longer answers")),
                    Err(_) => return Ok(None),
                }
            }
        };
        match message.map_err(|error| self.fault(error))? {
            Message::CopyData(body) => Ok(Some(body.into_bytes())),
            _ => Err(self.fault("the server has ended the stream")),
        }
    }
}
