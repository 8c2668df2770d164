//! The commands in the first section of docs/server.md print what it shows.

use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::docs::blocks;

#[test]
#[cfg(unix)]
fn the_walk_through_runs() {
    let page = include_str!("../../../docs/server.md").split("\n## ").nth(1).unwrap();
    let all = |language| {
        blocks(page).into_iter().filter(|block| block.language == language).map(|block| block.text).collect::<String>()
    };
    let address = format!("127.0.0.1:{}", crate::databases::server::free_port());
    let [commands, shown] = ["sh", "text"].map(|language| all(language).replace("127.0.0.1:7070", &address));
    let (folder, binary) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_BIN_EXE_iql")));
    let script = format!("PATH=\"$0:$PATH\"; trap 'kill $! 2>/dev/null || true' EXIT; set -e\n{commands}");
    let mut shell = Command::new("sh");
    let output = shell
        .args(["-c", &script])
        .arg(binary.parent().unwrap())
        .current_dir(&folder)
        .env("no_proxy", "*")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let timeless = |text: &str| Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap().replace_all(text, "TIME").into_owned();
    assert!(!shown.is_empty());
    assert_eq!(timeless(&String::from_utf8(output.stdout).unwrap()), timeless(&shown));
}
