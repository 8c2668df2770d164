//! Views over tables, and into them.

use std::path::Path;
use std::process::Command;

use super::{Job, Sql, sqlite, system};
use crate::install::{found_or_installed, program_folders};
use crate::server::served::Served;

const TOTALS: &str =
    "source ts from a.t; publish [{k, total} | (k, total) <- gc sum [(t.k, t.n) | t <- ts]] to b.totals;";

#[test]
#[cfg(unix)]
fn the_example_keeps_two_files_in_step() {
    let find = |environment: &Path| program_folders(environment).into_iter().find(|it| it.join("sqlite3").is_file());
    let sqlite = found_or_installed("sqlite", "apt-get install --yes sqlite3", find);
    let own = [Path::new(env!("CARGO_BIN_EXE_iql")).parent().unwrap().to_owned(), sqlite];
    let path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/live");
    let output = Command::new("sh").arg(example.join("run.sh")).env("PATH", path.unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8(output.stdout).unwrap(), std::fs::read_to_string(example.join("run.txt")).unwrap());
}

#[test]
fn a_source_that_is_added_has_the_rows_that_were_captured_before() {
    let a = sqlite(
        "CREATE TABLE t (id integer primary key, k text, n integer, any); INSERT INTO t VALUES (1, 'x', 1, 7), (2, 'x', 2, 'y')",
    );
    let b = sqlite(
        "CREATE TABLE totals (k text primary key, total integer, note text); CREATE TABLE t (id integer primary key, k text, n integer, any)",
    );
    let systems = system("a", &a, &["t"]) + &system("b", &b, &["t", "totals"]) + "dependency copy = forward(a.t, b.t);";
    let job = Job::new(&systems);
    let run = |script: &str| {
        job.0.write("hub.iql", format!("{systems}{script}"));
        job.run();
        b.ask("SELECT * FROM totals ORDER BY k")
    };
    assert_eq!(run(""), "");
    // Only the rows are left, as after the messages' retention.
    let store = rusqlite::Connection::open(job.0.0.path().join("store/store.sqlite")).unwrap();
    store.execute("delete from log", []).unwrap();
    assert_eq!(run(TOTALS), "x|3|");
    b.ask("UPDATE totals SET note = 'seen'");
    a.ask("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'z', 5, NULL)");
    assert_eq!(run(""), "x|3|seen");
    assert_eq!((run(TOTALS), job.parked()), ("x|2|seen\nz|5|".into(), Vec::new()));
}

#[test]
fn what_a_route_writes_to_a_table_counts_once() {
    let table = "CREATE TABLE t (id integer primary key, k text default 'none', n integer)";
    let (c, a) = (sqlite(table), sqlite(table));
    let b = sqlite("CREATE TABLE totals (k text primary key, total integer)");
    let systems = system("c", &c, &["t"]) + &system("a", &a, &["t"]) + &system("b", &b, &["totals"]);
    let job = Job::new(&format!(r"{systems}{TOTALS} dependency d = forwardAs(c, a, \t -> {{id: t.id, n: t.n}});"));
    let run = |statements: &str| {
        c.ask(statements);
        job.run();
        b.ask("SELECT * FROM totals ORDER BY k")
    };
    assert_eq!(run("INSERT INTO t VALUES (1, 'x', 1), (2, 'x', 2)"), "none|3");
    a.ask("UPDATE t SET k = 'own' WHERE id = 2");
    assert_eq!(run("UPDATE t SET n = n + 10; UPDATE t SET n = n + 100"), "none|111\nown|112");
}

#[test]
fn a_huge_source_transaction_reaches_the_destination_as_one() {
    let a = super::postgres("CREATE TABLE t (id int primary key, k text, n int); INSERT INTO t VALUES (0, 'x', 0)");
    let b = sqlite("CREATE TABLE totals (k text primary key, total integer)");
    let _served = Served::new(&(system("a", &a, &["t"]) + &system("b", &b, &["totals"]) + TOTALS), &[]);
    b.comes_to("SELECT total FROM totals", "0");
    a.ask("INSERT INTO t SELECT id, 'x', 1 FROM generate_series(1, 20000) id");
    crate::server::served::eventually(|| {
        let total = b.ask("SELECT total FROM totals");
        assert!(total == "0" || total == "20000", "{total}");
        total == "20000"
    });
}
