//! Starts a cluster, and reads its scheduler's records.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use iql::Session;
use iql::cluster::Cluster;
use serde_json::Value;

use crate::cli::Folder;
use crate::server::served::Answer;

pub struct Process {
    pub child: Child,
    /// Its host and port.
    pub address: String,
}

pub struct Running {
    pub workers: Vec<Process>,
    pub scheduler: Process,
    /// It has no data, so that a worker finds files only by their whole paths.
    pub folder: Folder,
}

impl Process {
    fn start(folder: &Folder, arguments: &[&str]) -> Self {
        let mut command = folder.command(&[&["cluster"], arguments, &["--listen", "127.0.0.1:0"]].concat());
        let mut child = command.env("TMPDIR", folder.0.path()).stderr(Stdio::inherit()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().expect("it starts").unwrap();
        Self { child, address: line.rsplit([' ', '/']).next().unwrap().into() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl Running {
    pub fn with_workers(count: usize) -> Self {
        let folder = Folder::with(&[]);
        let scheduler = Process::start(&folder, &["scheduler"]);
        let worker = |_| Process::start(&folder, &["worker", "--scheduler", &scheduler.address, "--threads", "1"]);
        Self { workers: (0..count).map(worker).collect(), scheduler, folder }
    }

    pub fn url(&self) -> String {
        format!("df://{}", self.scheduler.address)
    }

    /// The usual settings; those with which small data stays on the workers; and those with which it is also shuffled.
    pub fn settings(&self) -> [Cluster; 3] {
        let usual = Cluster::at(&self.url()).unwrap();
        [usual.clone(), Cluster { few_rows: 0, ..usual.clone() }, Cluster { few_rows: 0, broadcast_bytes: 0, ..usual }]
    }

    pub fn records(&self, path: &str) -> Value {
        let mut stream = TcpStream::connect(&self.scheduler.address).unwrap();
        write!(stream, "GET /api/{path} HTTP/1.1\r\nHost: scheduler\r\nConnection: close\r\n\r\n").unwrap();
        Answer::read(stream).unwrap().json()
    }

    pub fn jobs(&self) -> Vec<Value> {
        self.records("jobs").as_array().unwrap().clone()
    }
}

pub fn joined(mut session: Session, cluster: &Cluster) -> Session {
    session.use_cluster(cluster.clone()).unwrap();
    session
}
