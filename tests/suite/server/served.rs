//! A server in a folder of its own, and a client of it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::{Folder, Ran};

/// The bearer that stands for the administrator.
pub const ADMIN: &str = "--admin";
pub const LINES: &str = "application/x-ndjson";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Served {
    pub folder: Folder,
    pub address: String,
    pub process: Mutex<Child>,
    tokens: Mutex<HashMap<String, String>>,
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub status: u16,
    /// All but `date`, by their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Answer {
    /// Reads to the end of the connection. An answer that is cut short is an error.
    pub fn read(mut stream: impl Read) -> io::Result<Self> {
        let mut text = String::new();
        stream.read_to_string(&mut text)?;
        let (head, body) = text.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        let headers = head.lines().filter_map(|line| line.split_once(": ")).filter(|(name, _)| *name != "date");
        let headers: HashMap<_, _> = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        if headers["content-length"] != body.len().to_string() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { status: head[9..12].parse().unwrap(), headers, body: body.into() })
    }

    /// The lines of an answer that has succeeded.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.lines().into_iter().exactly_one().unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, words: &str) {
        assert!(self.status == status && self.body.contains(words), "{self:?}");
    }
}

/// Waits for something that a server does by itself.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it has not happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn serve_command(folder: &Folder, flags: &[&str]) -> Command {
    folder.command(&[&["serve", "hub.iql", "--store", "store", "--listen", "127.0.0.1:0"], flags].concat())
}

/// Starts a server that logs to the file `log`, and gives its address once it listens.
fn launch(folder: &Folder, mut command: Command) -> (Mutex<Child>, String) {
    let log = folder.0.path().join("log");
    let mut process = command.stderr(File::options().create(true).append(true).open(&log).unwrap()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let address = line.strip_prefix("listening on http").and_then(|url| url.trim_end().split_once("://"));
    (process.into(), address.unwrap_or_else(|| panic!("{line}{}", fs::read_to_string(log).unwrap())).1.into())
}

impl Served {
    pub fn new(script: &str, flags: &[&str]) -> Self {
        Self::within(Folder::with(&[("hub.iql", script)]), flags)
    }

    /// The folder has the script as `hub.iql`.
    pub fn within(folder: Folder, flags: &[&str]) -> Self {
        let (process, address) = launch(&folder, serve_command(&folder, flags));
        Self { folder, address, process, tokens: Mutex::default() }
    }

    /// As `kill -9` does.
    pub fn kill(&self) {
        let mut process = self.process.lock().unwrap();
        process.kill().and_then(|()| process.wait()).unwrap();
    }

    pub fn restart(&mut self, flags: &[&str]) {
        self.restart_by(serve_command(&self.folder, flags));
    }

    pub fn restart_by(&mut self, command: Command) {
        self.kill();
        (self.process, self.address) = launch(&self.folder, command);
    }

    pub fn iql(&self, arguments: &[&str]) -> Ran {
        self.folder.iql(&[arguments, &["--store", "store"]].concat())
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.0.path().join(file)).unwrap_or_default()
    }

    pub fn token(&self, bearer: &str) -> String {
        let new = || self.iql(&["token", bearer]).out.trim_end().to_owned();
        self.tokens.lock().unwrap().entry(bearer.into()).or_insert_with(new).clone()
    }

    /// The head of a request such as `GET /health`, with further lines of headers.
    pub fn head(&self, bearer: Option<&str>, request: &str, headers: &str) -> String {
        let token =
            bearer.map(|bearer| format!("Authorization: Bearer {}\r\n", self.token(bearer))).unwrap_or_default();
        format!("{request} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{token}{headers}\r\n")
    }

    /// A connection on which these bytes have been sent.
    pub fn open(&self, bytes: impl AsRef<[u8]>) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(bytes.as_ref()).map(|()| stream)
    }

    pub fn try_ask(
        &self,
        bearer: Option<&str>,
        request: &str,
        kind: &str,
        body: impl AsRef<[u8]>,
    ) -> io::Result<Answer> {
        let headers = format!("Content-Type: {kind}\r\nContent-Length: {}\r\n", body.as_ref().len());
        Answer::read(self.open([self.head(bearer, request, &headers).as_bytes(), body.as_ref()].concat())?)
    }

    pub fn ask(&self, bearer: &str, request: &str) -> Answer {
        self.try_ask(Some(bearer), request, LINES, "").unwrap()
    }

    pub fn try_send(&self, system: &str, messages: &[Value]) -> io::Result<Answer> {
        self.try_ask(Some(system), &format!("POST /systems/{system}/messages"), LINES, messages.iter().join("\n"))
    }

    #[track_caller]
    pub fn send(&self, system: &str, messages: &[Value]) -> Value {
        self.try_send(system, messages).unwrap().json()
    }

    pub fn try_ack(&self, system: &str, seq: &Value) -> io::Result<Answer> {
        self.try_ask(
            Some(system),
            &format!("POST /systems/{system}/ack"),
            "application/json",
            json!({"seq": seq}).to_string(),
        )
    }

    /// What waits for a system now.
    #[track_caller]
    pub fn pending(&self, system: &str) -> Vec<Value> {
        self.ask(system, &format!("GET /systems/{system}/messages?max=50000")).lines()
    }

    /// Waits for so many messages, and acknowledges them.
    #[track_caller]
    pub fn take(&self, system: &str, count: usize) -> Vec<Value> {
        let mut all = Vec::new();
        while all.len() < count {
            let fetched =
                self.ask(system, &format!("GET /systems/{system}/messages?wait=100&max={}", count - all.len())).lines();
            self.try_ack(system, &fetched.last().expect("a message comes")["seq"]).unwrap().json();
            all.extend(fetched);
        }
        all
    }

    /// The value of a series, such as `iql_queue_depth{system="crm"}`.
    pub fn metric(&self, series: &str) -> Option<i64> {
        let text = self.ask(ADMIN, "GET /metrics").body;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.kill();
    }
}
