//! A subject of NATS JetStream. `consumer` reads it in order, and `publisher` writes to it.

mod consumer;
mod publisher;

use std::path::PathBuf;

use async_nats::connection::State;
use async_nats::jetstream::context::GetStreamByNameErrorKind;
use async_nats::jetstream::{self, Context, stream::Stream};
use async_nats::{ConnectOptions, ServerAddr};
use futures::TryStreamExt;
use percent_encoding::percent_decode_str;
use tokio::runtime::{Builder, Runtime};

use super::side::{POLL, wait};
use super::{Adaptor, Destination, Fault, Names, Result, Side, Source};
use crate::control::Control;
use crate::io::{ReadError, Request};
use crate::propagate::Format;
use crate::value::Value;

pub const SCHEMES: [&str; 2] = ["nats://", "tls://"];
const EXAMPLE: &str = "write `nats://USER:PASSWORD@HOST:4222/SUBJECT`, with `%` escapes in the password";
const LOST: &str = "the connection is lost";
const MOST_PARTS: i64 = 1024;

/// Whatever goes wrong with the connection or the server.
type Trouble = async_nats::Error;

#[derive(Clone)]
pub struct Nats {
    servers: Vec<ServerAddr>,
    /// The user and the password, or else a token.
    login: Option<(String, Option<String>)>,
    subject: String,
    format: Format,
    /// Among how many subjects a destination shares its messages out.
    parts: Option<u64>,
    credentials: Option<PathBuf>,
    authority: Option<PathBuf>,
    certificate: Option<(PathBuf, PathBuf)>,
    shown: String,
}

/// A connection. Its runtime has a thread of its own, which answers the server's pings.
struct Link {
    context: Context,
    runtime: Runtime,
    control: Control,
    shown: String,
}

impl Nats {
    pub fn new(request: &Request) -> std::result::Result<Self, ReadError> {
        request.allow_options(&["parts", "credentials", "tlsCa", "tlsCert", "tlsKey"])?;
        let (scheme, rest) = request.location.split_once("://").unwrap_or_default();
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        let (hosts, subject) = rest.split_once('/').unwrap_or((rest, ""));
        let servers =
            hosts.split(',').map(|host| format!("{scheme}://{host}").parse().ok().filter(|_| !host.is_empty()));
        let servers =
            servers.collect::<Option<_>>().ok_or_else(|| request.error("this names no server").hint(EXAMPLE))?;
        if subject
            .split('.')
            .any(|token| token.is_empty() || token.contains(|it: char| it.is_whitespace() || "/?".contains(it)))
        {
            return Err(request
                .error("the server has to be followed by a subject, such as `shop.orders`")
                .hint(EXAMPLE));
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|it| {
            it.split_once(':').map_or((decoded(it), None), |(user, secret)| (decoded(user), Some(decoded(secret))))
        });
        let file = |name| request.text_option(name, "a file's path", |path| Some(request.folder.join(path)));
        let certificate = match (file("tlsCert")?, file("tlsKey")?) {
            (Some(_), None) | (None, Some(_)) => return Err(request.error("`tlsCert` and `tlsKey` go together")),
            (certificate, key) => certificate.zip(key),
        };
        let parts =
            |value: &Value| if let Value::Int(parts @ 1..=MOST_PARTS) = value { Some(*parts as u64) } else { None };
        Ok(Self {
            servers,
            login,
            subject: subject.into(),
            format: request.text_option("format", Format::NAMES, |name| name.parse().ok())?.unwrap_or_default(),
            parts: request.option("parts", &format!("a number from 1 to {MOST_PARTS}"), parts)?,
            credentials: file("credentials")?,
            authority: file("tlsCa")?,
            certificate,
            shown: format!("{scheme}://{rest}"),
        })
    }

    fn options(&self) -> std::result::Result<ConnectOptions, Trouble> {
        let mut options = match self.login.clone() {
            Some((user, Some(password))) => ConnectOptions::with_user_and_password(user, password),
            Some((token, None)) => ConnectOptions::with_token(token),
            None => ConnectOptions::new(),
        };
        if let Some(path) = &self.credentials {
            let text =
                std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            options = match text.trim() {
                seed if seed.starts_with("SU") => options.nkey(seed.into()),
                _ => options
                    .credentials(&text)
                    .map_err(|_| format!("{} has neither a user's JWT nor a seed", path.display()))?,
            };
        }
        if let Some(path) = &self.authority {
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let Some((certificate, key)) = self.certificate.clone() {
            options = options.add_client_certificate(certificate, key).require_tls(true);
        }
        Ok(options.name("iql"))
    }

    fn connect(&self, control: &Control) -> Result<Link> {
        let broken = |error: Trouble| Fault::Broken(format!("{}: cannot connect: {error}", self.shown));
        let runtime =
            Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(|it| broken(it.into()))?;
        let connected = async { Ok(jetstream::new(self.options()?.connect(&self.servers).await?)) };
        let context = wait(&runtime, control, connected)?.map_err(broken)?;
        Ok(Link { context, runtime, control: control.clone(), shown: self.shown.clone() })
    }
}

impl Link {
    fn broken(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::Broken(format!("{}: {cause}", self.shown))
    }

    /// The client would connect again by itself, unseen by the metrics and the log.
    fn probe(&self) -> Result<()> {
        let is_connected = self.context.client().connection_state() == State::Connected;
        if is_connected { Ok(()) } else { Err(self.broken(LOST)) }
    }

    fn run<T>(&self, work: impl Future<Output = std::result::Result<T, Trouble>>) -> Result<T> {
        let lost = async {
            while self.probe().is_ok() {
                tokio::time::sleep(POLL).await;
            }
        };
        wait(&self.runtime, &self.control, async {
            tokio::select! {
                biased;
                () = lost => Err(self.broken(LOST)),
                outcome = work => outcome.map_err(|error| self.broken(error)),
            }
        })?
    }

    /// The one that keeps a subject's messages.
    async fn stream(&self, subject: &str) -> std::result::Result<Option<Stream>, Trouble> {
        match self.context.stream_by_subject(subject).await {
            Err(error) if error.kind() == GetStreamByNameErrorKind::NotFound => Ok(None),
            Err(error) => Err(format!("JetStream does not answer; the server needs `--jetstream` ({error})").into()),
            Ok(name) => Ok(Some(self.context.get_stream(name).await?)),
        }
    }
}

/// Gives their names.
async fn remove_consumers(
    stream: &Stream,
    is_chosen: impl Fn(&str) -> bool,
) -> std::result::Result<Vec<String>, Trouble> {
    let mut names: Vec<String> = stream.consumer_names().try_collect().await?;
    names.retain(|name| is_chosen(name));
    for name in &names {
        stream.delete_consumer(name).await?;
    }
    Ok(names)
}

impl Adaptor for Nats {
    fn source(&self, side: &Side) -> Result<Box<dyn Source>> {
        Ok(Box::new(consumer::Consumer::open(self, side)?))
    }

    fn destination(&self, side: &Side) -> Result<Box<dyn Destination>> {
        Ok(Box::new(publisher::Publisher::open(self, side)?))
    }

    /// A stream stays, since others may read it.
    fn remove(&self, names: &Names, control: &Control) -> Result<Vec<String>> {
        let link = self.connect(control)?;
        link.run(async {
            let Some(stream) = link.stream(&self.subject).await? else { return Ok(Vec::new()) };
            let removed = remove_consumers(&stream, |name| names.has(name)).await?;
            Ok(removed.into_iter().map(|name| format!("the consumer {name}")).collect())
        })
    }
}
