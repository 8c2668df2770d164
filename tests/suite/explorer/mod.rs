//! `iql ui`: the real binary, asked as its page asks it, and its page in Chromium.

mod access;
mod page;
mod reload;
mod rows;
mod traces;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Child;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::Folder;
use crate::server::served::Answer;

/// An explorer of a script in a folder of its own.
struct Ui {
    folder: Folder,
    script: String,
    process: Child,
    url: String,
    address: String,
    token: String,
}

impl Ui {
    fn new(script: &str) -> Self {
        Self::within(Folder::with(&[("main.iql", script)]), &["main.iql"])
    }

    /// On a copy of an example's files.
    fn example(name: &str, script: &str) -> Self {
        let folder = Folder::with(&[]);
        let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name).read_dir().unwrap();
        for file in files.map(Result::unwrap).filter(|file| file.path().is_file()) {
            folder.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
        Self::within(folder, &[script])
    }

    /// The first argument is the script.
    fn within(folder: Folder, arguments: &[&str]) -> Self {
        let (mut process, mut url) = (folder.command(&[&["ui"], arguments].concat()).spawn().unwrap(), String::new());
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        let url = url.trim_end().to_owned();
        let (address, token) = url.strip_prefix("http://").and_then(|rest| rest.split_once("/?token=")).expect(&url);
        Self { folder, script: arguments[0].into(), process, address: address.into(), token: token.into(), url }
    }

    /// A connection on which a request such as `GET /` has been sent, with these lines of headers.
    fn open(&self, request: &str, headers: &str, body: &str) -> TcpStream {
        let (mut stream, length) = (TcpStream::connect(&self.address).unwrap(), body.len());
        write!(stream, "{request} HTTP/1.1\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}")
            .unwrap();
        stream
    }

    fn own_headers(&self) -> String {
        format!("Host: {}\r\nAuthorization: Bearer {}\r\n", self.address, self.token)
    }

    fn status(&self) -> Value {
        Answer::read(self.open("GET /status", &self.own_headers(), "")).unwrap().json()
    }

    fn try_ask(&self, wanted: &str, mut question: Value) -> Value {
        question["for"] = json!(wanted);
        question["size"] = question.get("size").cloned().unwrap_or(json!(100));
        Answer::read(self.open("POST /ask", &self.own_headers(), &question.to_string())).unwrap().json()
    }

    #[track_caller]
    fn ask(&self, wanted: &str, question: Value) -> Value {
        let answer = self.try_ask(wanted, question.clone());
        assert!(answer["problem"].is_null(), "{question}: {}", answer["problem"].as_str().unwrap());
        answer
    }

    /// The key of the first row of a view that has this cell.
    #[track_caller]
    fn key(&self, view: &str, cell: &str) -> Value {
        let table = self.ask("rows", json!({"view": view}))["table"].take();
        let row = list(&table["rows"]).iter().find(|row| list(&row["cells"]).contains(&json!(cell)));
        row.unwrap_or_else(|| panic!("{table}"))["key"].clone()
    }

    /// What an answer's statement gives at the end of the script.
    #[track_caller]
    fn run(&self, answer: &Value) -> Value {
        let script = format!("import \"{}\";\n{}", self.script, code(&answer["statement"]));
        let ran = self.folder.iql(&["run", "-e", &script, "--format", "json"]);
        serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{script}\n{}", ran.err))
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no array"))
}

fn code(pieces: &Value) -> String {
    list(pieces).iter().map(|piece| piece[1].as_str().unwrap()).collect()
}

/// Each row of a table as its place and its cells, with a `*` after those that are marked.
fn lines(table: &Value) -> Vec<String> {
    let line = |row: &Value| {
        let cell = |(index, cell): (usize, &Value)| {
            cell.as_str().unwrap_or("null").to_owned()
                + if list(&row["marks"]).contains(&json!(index)) { "*" } else { "" }
        };
        row["place"]["text"]
            .as_str()
            .map(str::to_owned)
            .into_iter()
            .chain(list(&row["cells"]).iter().enumerate().map(cell))
            .join(" ")
    };
    list(&table["rows"]).iter().map(line).collect()
}

/// Each stop of a trace, with its count.
fn route(trace: &Value) -> Vec<String> {
    list(&trace["stops"]).iter().map(|stop| format!("{} {}", stop["name"].as_str().unwrap(), stop["count"])).collect()
}

#[track_caller]
fn pool(trace: &Value, name: &str) -> Vec<String> {
    lines(&list(&trace["stops"]).iter().find(|stop| stop["name"] == name).unwrap_or_else(|| panic!("{trace}"))["table"])
}
