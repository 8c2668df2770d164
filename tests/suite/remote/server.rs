//! A web server on loopback that answers as a test says.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use url::Url;

#[derive(Clone, Debug)]
pub struct Asked {
    /// How many requests came before.
    pub number: usize,
    pub url: Url,
    pub headers: HashMap<String, String>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

pub fn etag(file: &[u8]) -> String {
    format!("\"{:x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(file))
}

impl Reply {
    /// With no header at all: the body ends where the connection does.
    pub fn bare(status: u16, body: impl AsRef<[u8]>) -> Self {
        Self { status, headers: Vec::new(), body: body.as_ref().into() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// A file, or the range of it that is asked for.
    pub fn file(asked: &Asked, file: impl AsRef<[u8]>) -> Self {
        let (file, size) = (file.as_ref(), file.as_ref().len());
        let range = asked.headers.get("range").map(|range| match range["bytes=".len()..].split_once('-').unwrap() {
            ("", length) => size.saturating_sub(length.parse().unwrap())..size,
            (first, last) => first.parse().unwrap()..size.min(last.parse::<usize>().unwrap() + 1),
        });
        let reply = match range {
            Some(range) if range.is_empty() => Self::bare(416, ""),
            Some(range) => Self::bare(206, &file[range.clone()])
                .with("Content-Range", format!("bytes {}-{}/{size}", range.start, range.end - 1)),
            None => Self::bare(200, file),
        };
        let length = reply.body.len();
        reply
            .with("Content-Length", length)
            .with("ETag", etag(file))
            .with("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
    }
}

pub struct Server {
    pub url: String,
    /// Each request, and the length of the body that answered it.
    log: Arc<Mutex<Vec<(Asked, usize)>>>,
}

impl Server {
    pub fn http(answer: impl Fn(&Asked) -> Reply + Send + 'static) -> Self {
        Self::start(None, answer)
    }

    /// Also gives the certificate that it made for itself.
    #[expect(deprecated, reason = "`ring` is the provider that the client is built with")]
    pub fn https(answer: impl Fn(&Asked) -> Reply + Send + 'static) -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
        (Self::start(Some(config.unwrap().into()), answer), made.cert.pem())
    }

    pub fn requests(&self) -> Vec<Asked> {
        self.log.lock().unwrap().iter().map(|(asked, _)| asked.clone()).collect()
    }

    pub fn bytes_sent(&self) -> usize {
        self.log.lock().unwrap().iter().map(|(_, length)| length).sum()
    }

    fn start(tls: Option<Arc<ServerConfig>>, answer: impl Fn(&Asked) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let server = Self { url: url.clone(), log: Arc::default() };
        let log = server.log.clone();
        std::thread::spawn(move || {
            let respond = |target: &str, headers| {
                let mut log = log.lock().unwrap();
                let asked = Asked { number: log.len(), url: format!("{url}{target}").parse().unwrap(), headers };
                let reply = answer(&asked);
                log.push((asked, reply.body.len()));
                reply
            };
            for socket in listener.incoming().flatten() {
                // A client may hang up at any time.
                let _ = match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(session) => exchange(StreamOwned::new(session, socket), respond),
                    None => exchange(socket, respond),
                };
            }
        });
        server
    }
}

fn exchange(mut stream: impl Read + Write, respond: impl Fn(&str, HashMap<String, String>) -> Reply) -> io::Result<()> {
    let mut lines = BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let ["GET", target, _] = first.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let headers =
        lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into())));
    let reply = respond(target, headers.collect());
    let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {} -\r\nConnection: close\r\n{headers}\r\n", reply.status);
    stream.write_all(&[head.as_bytes(), &reply.body].concat())?;
    stream.flush()
}
