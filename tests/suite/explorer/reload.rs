//! Changes to the script and to what it reads.

use serde_json::json;

use super::{Ui, lines};
use crate::cli::Folder;
use crate::server::served::eventually;

#[test]
fn it_follows_its_imports_and_its_data() {
    let folder = Folder::with(&[
        ("main.iql", r#"import "lib.iql"; import "models"; source d from "sqlite:d.db" with {table: "d"};"#),
        ("lib.iql", r#"source s from "s.csv"; let v = [r.n | r <- s];"#),
        ("models/one.sql", "select n from s"),
        ("s.csv", "n\n1\n"),
    ]);
    let database = rusqlite::Connection::open(folder.0.path().join("d.db")).unwrap();
    database.execute_batch("pragma journal_mode = wal; create table d(n integer)").unwrap();
    let ui = Ui::within(folder, &["main.iql"]);
    let after = |change: &dyn Fn(), view: &str, rows: &[&str]| {
        let version = ui.status()["version"].take();
        change();
        eventually(|| ui.status()["version"] != version);
        assert_eq!(lines(&ui.ask("rows", json!({"view": view}))["table"]), rows);
    };
    after(&|| ui.folder.write("s.csv", "n\n1\n2\n"), "v", &["1", "2"]);
    after(&|| ui.folder.write("s.csv", "n\nx\n"), "v", &["x"]);
    after(&|| ui.folder.write("lib.iql", r#"source s from "s.csv"; let v = [upper r.n | r <- s];"#), "v", &["X"]);
    after(&|| ui.folder.write("models/two.sql", "select count(*) as c from one"), "two", &["1"]);
    after(&|| database.execute_batch("insert into d values (7)").unwrap(), "d", &["d rowid = 1 7"]);
}

#[test]
fn errors_have_their_place_until_they_are_mended() {
    let ui = Ui::new("source s from \"s.csv\";\nlet v = [1 / r.n | r <- s];");
    let problem = || ui.status()["problem"].as_str().unwrap_or_default().to_owned();
    assert!(problem().contains("main.iql:1:15"), "{}", problem());
    ui.folder.write("s.csv", "n\n0\n");
    eventually(|| problem().is_empty());
    let fault = ui.try_ask("rows", json!({"view": "v"}))["problem"].to_string();
    assert!(fault.contains("by zero") && fault.contains("main.iql:2:"), "{fault}");
    ui.folder.write("main.iql", "\nlet v = nothing;");
    eventually(|| problem().contains("main.iql:2:9"));
    assert_eq!(lines(&ui.ask("rows", json!({"view": "s"}))["table"]), ["s.csv:2 0"]);
}

#[test]
fn a_type_that_the_start_of_a_large_file_belies_is_settled() {
    let file = format!("n,late\n{}2,x\n", "1,1234567890\n".repeat(700_000));
    let ui = Ui::within(
        Folder::with(&[("main.iql", r#"source s from "s.csv"; let v = s;"#), ("s.csv", &file)]),
        &["main.iql"],
    );
    assert_eq!(lines(&ui.ask("rows", json!({"view": "s", "filters": {"n": "2"}}))["table"]), ["s.csv:700002 2 x"]);
    assert_eq!(ui.status()["version"], 1);
}
