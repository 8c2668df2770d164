//! `iql lsp`, driven as an editor drives it. In the scripts here, `‸` is the cursor.

mod completion;
mod diagnostics;
mod library;
mod navigation;
mod protocol;
mod random;
mod reach;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::Folder;

const MAIN: &str = "main.iql";
const ORDERS: &str = "id,country,total,Order Date\n1,FR,10.50,2024-01-31\n2,DE,7.00,2024-02-01\n";
const SOURCE: &str = "source orders key (id) from \"orders.csv\";\n";

struct Editor {
    folder: Folder,
    server: Child,
    input: Option<ChildStdin>,
    messages: Receiver<Value>,
    capabilities: Value,
    /// The version and the text of each open file.
    open: HashMap<String, (i32, String)>,
    /// Every list of diagnostics that has come, and every line of the server's trace.
    published: Vec<Value>,
    log: Vec<String>,
    requests: i32,
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}

fn read_message(output: &mut impl BufRead) -> Option<Value> {
    let headers = output.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect_vec();
    let mut body = vec![0; headers.first()?.strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
    output.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).unwrap())
}

impl Editor {
    /// A server that has been sent nothing yet.
    fn spawn(files: &[(&str, &str)]) -> Self {
        let folder = Folder::with(&[&[("orders.csv", ORDERS)], files].concat());
        let mut command = folder.command(&["lsp"]);
        let mut server =
            command.env("XDG_CACHE_HOME", folder.0.path().join(".cache")).env("IQL_SECRET", "s3cret").spawn().unwrap();
        let (input, mut output) = (server.stdin.take(), BufReader::new(server.stdout.take().unwrap()));
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || std::iter::from_fn(|| read_message(&mut output)).try_for_each(|it| sender.send(it)));
        let (capabilities, open, published, log, requests) = Default::default();
        Self { folder, server, input, messages, capabilities, open, published, log, requests }
    }

    fn with(files: &[(&str, &str)], mut params: Value) -> Self {
        let mut editor = Self::spawn(files);
        (params["trace"], params["rootUri"]) = (json!("messages"), json!(editor.uri("")));
        editor.capabilities = editor.request("initialize", params)["result"]["capabilities"].take();
        editor.notify("initialized", json!({}));
        editor
    }

    fn new(files: &[(&str, &str)]) -> Self {
        Self::with(files, json!({"capabilities": {}}))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.0.path().canonicalize().unwrap().join(name)
    }

    fn uri(&self, name: &str) -> String {
        url::Url::from_file_path(self.path(name)).unwrap().into()
    }

    fn write(&mut self, body: &str) {
        write!(self.input.as_mut().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(Duration::from_secs(300)).expect("the server answers");
        match message["method"].as_str() {
            Some("textDocument/publishDiagnostics") => self.published.push(message["params"].clone()),
            Some("$/logTrace") => self.log.push(message["params"]["message"].as_str().unwrap().into()),
            _ => {}
        }
        message
    }

    /// Gives the whole response.
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        let id = self.requests;
        self.write(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string());
        std::iter::repeat_with(|| self.receive()).find(|message| message["id"] == id).unwrap()
    }

    fn exit_status(&mut self) -> i32 {
        self.server.wait().unwrap().code().unwrap()
    }

    fn text(&self, name: &str) -> String {
        self.open.get(name).map_or_else(|| std::fs::read_to_string(self.path(name)).unwrap(), |(_, text)| text.clone())
    }

    /// The columns of some text, as the server has agreed to count them.
    fn width(&self, text: &str) -> usize {
        if self.capabilities["positionEncoding"] == "utf-8" { text.len() } else { text.encode_utf16().count() }
    }

    fn position(&self, name: &str, offset: usize) -> Value {
        let text = self.text(name);
        let line = text[..offset].rsplit('\n').next().unwrap();
        json!({"line": text[..offset].matches('\n').count(), "character": self.width(line)})
    }

    fn bytes(&self, name: &str, range: &Value) -> std::ops::Range<usize> {
        let text = self.text(name);
        let offset = |position: &Value| {
            let start =
                text.split_inclusive('\n').take(position["line"].as_u64().unwrap() as usize).map(str::len).sum();
            let mut places = (start..=text.len()).filter(|at| text.is_char_boundary(*at));
            places.find(|at| position["character"] == self.width(&text[start..*at])).expect("the place exists")
        };
        offset(&range["start"])..offset(&range["end"])
    }

    fn name(&self, uri: &str) -> String {
        let path = url::Url::parse(uri).unwrap().to_file_path().unwrap();
        path.strip_prefix(self.path("")).unwrap().to_str().unwrap().into()
    }

    /// A location as `file:line text`.
    fn shown(&self, location: &Value) -> String {
        let (name, range) = (self.name(location["uri"].as_str().unwrap()), &location["range"]);
        format!(
            "{name}:{} {}",
            range["start"]["line"].as_u64().unwrap() + 1,
            &self.text(&name)[self.bytes(&name, range)]
        )
    }

    fn edit(&mut self, name: &str, bytes: std::ops::Range<usize>, new: &str) {
        let range = json!({"start": self.position(name, bytes.start), "end": self.position(name, bytes.end)});
        let uri = self.uri(name);
        let (version, text) = self.open.get_mut(name).unwrap();
        text.replace_range(bytes, new);
        *version += 1;
        let params = json!({"textDocument": {"uri": uri, "version": version}, "contentChanges": [{"range": range, "text": new}]});
        self.notify("textDocument/didChange", params);
    }

    fn replace(&mut self, name: &str, old: &str, new: &str) {
        let start = self.text(name).find(old).unwrap();
        self.edit(name, start..start + old.len(), new);
    }

    /// Opens a file or replaces its text, and waits for the full check. Gives the cursor.
    fn set(&mut self, name: &str, marked: &str) -> usize {
        let text = marked.replace('‸', "");
        match self.open.get(name) {
            Some((_, old)) => self.edit(name, 0..old.len(), &text),
            None => {
                let item = json!({"uri": self.uri(name), "languageId": "iql", "version": 1, "text": text});
                self.notify("textDocument/didOpen", json!({"textDocument": item}));
                self.open.insert(name.into(), (1, text));
            }
        }
        self.logged(name, "checked in full");
        marked.find('‸').unwrap_or(0)
    }

    /// Waits for the server to trace something about the present version of a file, and gives what follows that.
    fn logged(&mut self, name: &str, start: &str) -> String {
        let start = format!("{} version {}: {start}", self.uri(name), self.open[name].0);
        loop {
            if let Some(index) = self.log.iter().position(|line| line.starts_with(&start)) {
                return self.log.remove(index)[start.len()..].into();
            }
            self.receive();
        }
    }

    fn close(&mut self, name: &str) {
        self.open.remove(name);
        self.notify("textDocument/didClose", json!({"textDocument": {"uri": self.uri(name)}}));
    }

    fn diagnostics(&self, name: &str) -> Vec<Value> {
        let last = self.published.iter().rfind(|it| it["uri"] == self.uri(name));
        last.map(|it| it["diagnostics"].as_array().unwrap().clone()).unwrap_or_default()
    }

    /// The text under each of a file's latest diagnostics, and its title.
    fn problems(&self, name: &str) -> Vec<String> {
        let told = |it: &Value| {
            let title = it["message"].as_str().unwrap().lines().next().unwrap();
            format!("{}: {title}", &self.text(name)[self.bytes(name, &it["range"])])
        };
        self.diagnostics(name).iter().map(told).collect()
    }

    /// Asks at an offset, and gives the result or else why not.
    fn ask(&mut self, method: &str, name: &str, offset: usize, mut params: Value) -> Result<Value, String> {
        (params["textDocument"], params["position"]) = (json!({"uri": self.uri(name)}), self.position(name, offset));
        let mut response = self.request(&format!("textDocument/{method}"), params);
        assert_ne!(response["error"]["code"], -32603, "{method} at {offset} of {:?}: {response}", self.text(name));
        response["error"]["message"].as_str().map(String::from).map_or_else(|| Ok(response["result"].take()), Err)
    }

    fn ask_in(&mut self, method: &str, marked: &str) -> Value {
        let offset = self.set(MAIN, marked);
        self.ask(method, MAIN, offset, json!({})).unwrap()
    }

    /// The text of a file after some edits.
    fn edited(&self, name: &str, edits: &Value) -> String {
        let mut text = self.text(name);
        let edits = edits.as_array().unwrap().iter().map(|edit| (self.bytes(name, &edit["range"]), &edit["newText"]));
        for (bytes, new) in edits.sorted_by_key(|(bytes, _)| bytes.start).rev() {
            text.replace_range(bytes, new.as_str().unwrap());
        }
        text
    }

    /// The name and the new text of each file that a rename changes.
    fn rename(&mut self, name: &str, offset: usize, new: &str) -> Result<Vec<(String, String)>, String> {
        let answer = self.ask("rename", name, offset, json!({"newName": new}))?;
        let changes = answer["changes"].as_object().unwrap().iter().map(|(uri, edits)| (self.name(uri), edits));
        Ok(changes.map(|(name, edits)| (name.clone(), self.edited(&name, edits))).sorted().collect())
    }

    fn stderr(&mut self) -> String {
        let mut text = String::new();
        self.server.stderr.take().unwrap().read_to_string(&mut text).unwrap();
        text
    }
}
