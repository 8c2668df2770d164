//! Targets: what a run writes, and what is left when it fails or is killed.

mod files;
mod postgres;
mod sqlite;
mod traces;

use std::process::{Child, Command};

use crate::cli::{Folder, Ran};

impl Folder {
    /// Runs a script that has to succeed, and gives its notes and its report.
    #[track_caller]
    fn load(&self, script: &str) -> String {
        let ran = self.iql(&["run", "-e", script]);
        assert_eq!(ran.status, 0, "{}", ran.err);
        ran.err
    }

    #[track_caller]
    fn refuses(&self, script: &str, mentions: &[&str]) -> String {
        let ran = self.iql(&["run", "-e", script]);
        assert!(ran.status == 1 && mentions.iter().all(|mention| ran.err.contains(mention)), "{script}\n{}", ran.err);
        ran.err
    }

    fn start(&self, script: &str) -> Child {
        self.command(&["run", "-e", script]).spawn().unwrap()
    }

    /// Runs a script in which no file may grow past 32 KiB.
    fn cramped(&self, script: &str) -> Ran {
        let limited = ["-c", r#"trap '' XFSZ; ulimit -f 64; exec "$0" run -e "$1""#, env!("CARGO_BIN_EXE_iql"), script];
        let output = Command::new("sh").args(limited).current_dir(&self.0).output().unwrap();
        Ran::new(output.status.code().unwrap(), "", &String::from_utf8(output.stderr).unwrap())
    }
}

/// Waits until the running child has brought something about.
#[track_caller]
fn wait_for(child: &mut Child, has_happened: impl Fn() -> bool) {
    while !has_happened() {
        assert_eq!(child.try_wait().unwrap(), None, "the run ended first");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None, "the run ended first");
}

#[track_caller]
fn interrupt(child: Child) {
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!(Ran::of(child).errors(), ["[cancelled] Error: cancelled"]);
}

/// Rows with the least, the greatest and the most awkward values of each type.
const AWKWARD: &str = r#"let rows = [
    {id: 1, Yes: true, n: -9223372036854775807, d: -0.00010, f: 1e-300, `a "b"`: "\\N\t\r\n\\.é'", day: date "0001-01-01",
     at: timestamp "9999-12-31T23:59:59.999999"},
    {id: 2, Yes: false, n: 0, d: 1234567890.12345, f: -2.5e0, `a "b"`: "007", day: date "2024-02-29",
     at: timestamp "1969-12-31T23:59:59.5"},
    {id: 3, Yes: null, n: null, d: 0.0, f: null, `a "b"`: "", day: null, at: null}];"#;
