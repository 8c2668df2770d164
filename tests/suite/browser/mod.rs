//! Real Chromium, driven through chromedriver by the WebDriver protocol.
//!
//! With `IQL_SCREENSHOTS=FOLDER`, the tests leave pictures of their pages there.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::*;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::install::{found_or_installed, program_folders};

const PATIENCE: Duration = Duration::from_secs(90);
/// The field in which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// WebDriver's characters for keys.
pub mod key {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const LEFT: &str = "\u{e012}";
    pub const RIGHT: &str = "\u{e014}";
    pub const DOWN: &str = "\u{e015}";
}

/// Elements are named by CSS selectors, and every method waits for its own. An error that the page has logged, and
/// that [`Self::take_errors`] has not taken, fails the test when the browser is dropped.
pub struct Browser {
    driver: Child,
    port: u16,
    session: String,
    /// Holds the profile, and what is downloaded.
    folder: TempDir,
}

fn programs() -> (PathBuf, PathBuf) {
    found_or_installed("chromium chromedriver", "apt-get install -y chromium chromium-driver", |environment| {
        let find = |names: &[&str]| {
            let paths = names.iter().cartesian_product(program_folders(environment));
            paths.map(|(name, folder)| folder.join(name)).find(|path| path.is_file())
        };
        find(&["chromium", "chromium-browser", "google-chrome"]).zip(find(&["chromedriver"]))
    })
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let ((chromium, chromedriver), folder) = (programs(), TempDir::new().unwrap());
        let mut driver =
            Command::new(chromedriver).arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let port =
            lines.find_map(|line| line.split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok());
        let mut browser = Self { port: port.expect("chromedriver starts"), driver, session: String::new(), folder };

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage";
        let profile = format!("--user-data-dir={}", browser.folder.path().join("profile").display());
        // Chromium does not start as root with its sandbox.
        let flags = flags.split(' ').chain([&*profile]).chain(is_root().then_some("--no-sandbox")).collect_vec();
        let preferences = json!({"download.default_directory": browser.folder.path()});
        let wanted = json!({
            "goog:chromeOptions": {"binary": chromium, "args": flags, "prefs": preferences},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let started = browser.command("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/{}", started["sessionId"].as_str().unwrap());
        browser.resize(1360, 860);
        browser.go(url);
        browser
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<Value, String> {
        let exchange = || -> std::io::Result<Value> {
            let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
            stream.set_read_timeout(Some(2 * PATIENCE))?;
            let head = format!("{method} /session{}{path} HTTP/1.1\r\nHost: 127.0.0.1:{}", self.session, self.port);
            stream.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
            let mut answer = BufReader::new(stream);
            answer.by_ref().lines().map_while(Result::ok).find(String::is_empty);
            let mut values = serde_json::Deserializer::from_reader(answer).into_iter();
            Ok(values.next().ok_or(std::io::ErrorKind::UnexpectedEof)??)
        };
        let value = exchange().map_err(|error| error.to_string())?["value"].take();
        if value["error"].is_string() && value["stacktrace"].is_string() {
            return Err(value["message"].to_string());
        }
        Ok(value)
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        self.send("POST", path, &body.to_string())
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.post(path, body).unwrap()
    }

    /// Tries until it succeeds. If it never does, the test fails with the last reason and what the page shows.
    #[track_caller]
    pub fn eventually<T>(&self, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        let started = Instant::now();
        loop {
            match attempt() {
                Ok(done) => return done,
                Err(reason) if started.elapsed() > PATIENCE => {
                    self.screenshot("failure");
                    let page = self.run("return document.body.innerText");
                    panic!("{reason}\nerrors: {:?}\npage: {}", self.take_errors(), page.as_str().unwrap_or_default())
                }
                Err(_) => std::thread::sleep(Duration::from_millis(30)),
            }
        }
    }

    #[track_caller]
    pub fn go(&self, url: &str) {
        self.command("/url", json!({"url": url}));
    }

    /// Runs the body of a JavaScript function, and gives what it returns.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.command("/execute/sync", json!({"script": script, "args": []}))
    }

    /// The text of each element that there is now, without waiting.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = "map((it) => it.value || (it.innerText ?? it.textContent))";
        let script = format!("return [...document.querySelectorAll({})].{texts}.map(String)", json!(selector));
        serde_json::from_value(self.run(&script)).unwrap()
    }

    /// Waits for an element whose text has these words, and gives all of its text.
    #[track_caller]
    pub fn see(&self, selector: &str, words: &str) -> String {
        self.eventually(|| {
            let texts = self.texts(selector);
            let found = texts.iter().find(|text| text.contains(words)).cloned();
            found.ok_or_else(|| format!("no `{selector}` has {words:?}: {texts:?}"))
        })
    }

    /// Waits until the elements have just these texts.
    #[track_caller]
    pub fn see_all(&self, selector: &str, expected: &[&str]) {
        self.eventually(|| match self.texts(selector) {
            texts if texts == expected => Ok(()),
            texts => Err(format!("`{selector}` has {texts:?}, not {expected:?}")),
        });
    }

    /// Does something to the first element whose text has these words. It starts again if the page replaces that one.
    #[track_caller]
    fn with(&self, selector: &str, words: &str, act: impl Fn(&str) -> Result<Value, String>) {
        let script =
            "return [...document.querySelectorAll(arguments[0])].find((it) => it.textContent.includes(arguments[1]))";
        self.eventually(|| {
            let found = self.post("/execute/sync", json!({"script": script, "args": [selector, words]}))?;
            act(found[ELEMENT].as_str().ok_or_else(|| format!("no `{selector}` has {words:?}"))?)
        });
    }

    /// Clicks the first element whose text has these words, which may be none.
    #[track_caller]
    pub fn click(&self, selector: &str, words: &str) {
        self.with(selector, words, |element| self.post(&format!("/element/{element}/click"), json!({})));
    }

    #[track_caller]
    pub fn hover(&self, selector: &str, words: &str) {
        self.with(selector, words, |element| {
            let moving = json!({"type": "pointerMove", "origin": {ELEMENT: element}, "x": 0, "y": 0});
            self.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": [moving]}]}))
        });
    }

    /// Replaces the text of a field by typing.
    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        // Control, A, the release of Control, and Backspace.
        let text = format!("\u{e009}a\u{e000}\u{e003}{text}");
        self.with(selector, "", |element| self.post(&format!("/element/{element}/value"), json!({"text": text})));
    }

    /// Presses a key for each character, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.command("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect_vec()}]}));
    }

    fn emulate(&self, what: &str, parameters: Value) {
        self.command("/goog/cdp/execute", json!({"cmd": format!("Emulation.{what}"), "params": parameters}));
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.emulate("setDeviceMetricsOverride", metrics);
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        self.emulate("setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}));
    }

    /// Waits for a download, and gives its path.
    #[track_caller]
    pub fn downloaded(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        let is_there = || path.metadata().is_ok_and(|file| file.len() > 0);
        self.eventually(|| is_there().then(|| path.clone()).ok_or_else(|| format!("{name} is not downloaded")))
    }

    pub fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("IQL_SCREENSHOTS") else { return };
        let picture = BASE64_STANDARD.decode(self.send("GET", "/screenshot", "").unwrap().as_str().unwrap());
        std::fs::write(Path::new(&folder).join(format!("{name}.png")), picture.unwrap()).unwrap();
    }

    /// The errors that the page has logged since the last call. A request that was refused is one.
    pub fn take_errors(&self) -> Vec<String> {
        let log = self.command("/se/log", json!({"type": "browser"}));
        log.as_array().unwrap().iter().map(|entry| entry["message"].as_str().unwrap().to_owned()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let errors = if std::thread::panicking() { Vec::new() } else { self.take_errors() };
        let _ = self.send("DELETE", "", "");
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
        assert!(errors.is_empty(), "the page logged errors: {errors:#?}");
    }
}
