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

/// A job that publishes the totals of `a`'s table `t` to `b`.
fn totalling(a: &dyn Sql, b: &dyn Sql) -> Job {
    Job::new(&(system("a", a, &["t"]) + &system("b", b, &["totals"]) + TOTALS))
}

/// Changes the source, runs the job, and gives the totals.
#[track_caller]
fn totals_after(job: &Job, a: &dyn Sql, statements: &str, b: &dyn Sql) -> String {
    a.ask(statements);
    job.run();
    b.ask("SELECT * FROM totals ORDER BY k")
}

#[test]
fn a_source_follows_its_table_to_other_types() {
    for key in ["primary key", ""] {
        let a = super::postgres(&format!("CREATE TABLE t (id int {key}, k text, n numeric(9, 1), other int)"));
        let b = sqlite("CREATE TABLE totals (k text primary key, total numeric)");
        let job = totalling(&a, &b);
        let run = |statements: &str| totals_after(&job, &a, statements, &b);
        assert_eq!(run("INSERT INTO t VALUES (1, 'x', 1.4, 1), (2, 'x', 2, 2), (3, 'y', 4, 3)"), "x|3.4\ny|4");
        assert_eq!(run("ALTER TABLE t ALTER other TYPE text"), "x|3.4\ny|4");
        assert_eq!(run("ALTER TABLE t ALTER n TYPE int, ALTER id TYPE text; DELETE FROM t WHERE k = 'y'"), "x|3");
        assert_eq!((run("DELETE FROM t WHERE id = '2'"), job.parked()), ("x|1".into(), Vec::new()));
    }
}

#[test]
fn a_column_without_a_type_may_come_to_hold_other_values() {
    let a = sqlite("CREATE TABLE t (id integer primary key, k text, n integer, any)");
    let b = sqlite("CREATE TABLE totals (k text primary key, total integer)");
    let job = totalling(&a, &b);
    let run = |statements: &str| totals_after(&job, &a, statements, &b);
    assert_eq!(run("INSERT INTO t VALUES (1, 'x', 1, 'word'), (2, 'x', 2, 5)"), "x|3");
    assert_eq!(run("DELETE FROM t WHERE id = 1"), "x|2");
    assert_eq!((run("INSERT INTO t VALUES (3, 'x', 4, 0.5)"), job.parked()), ("x|6".into(), Vec::new()));
}

#[test]
fn decimals_that_sqlite_has_reckoned_with_count_as_they_were_meant() {
    let a = sqlite("CREATE TABLE t (id integer primary key, k text, n numeric)");
    let b = sqlite("CREATE TABLE totals (k text primary key, total numeric)");
    let job = totalling(&a, &b);
    let run = |statements: &str| totals_after(&job, &a, statements, &b);
    let rows = "INSERT INTO t VALUES (1, 'x', 0.1 + 0.2), (2, 'x', 100.1 - 100), (3, 'y', 1100 * 1.1)";
    assert_eq!((run(rows), job.parked()), ("x|0.4\ny|1210".into(), Vec::new()));
    assert_eq!(run("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4, 'z', 1 / 3.0)"), "x|0.1\ny|1210");
    super::assert_mentions(&job.parked()[0].1, &["0.3333333333333333", "the field `n`", "`decimal(10)`"]);
}

#[test]
fn fields_match_columns_in_any_letter_case() {
    let a = sqlite("CREATE TABLE t (id integer primary key, k text, n integer)");
    let b = sqlite(
        "CREATE TABLE totals (Total integer, K text primary key); CREATE TABLE t (ID integer primary key, K text, N integer)",
    );
    let systems = system("a", &a, &["t"]) + &system("b", &b, &["t", "totals"]);
    let job = Job::new(&format!("{systems}{TOTALS} dependency copy = forward(a.t, b.t);"));
    assert_eq!(totals_after(&job, &a, "INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2)", &b), "1|x\n2|y");
    assert_eq!(totals_after(&job, &a, "DELETE FROM t WHERE id = 2; UPDATE t SET n = 5, id = 3", &b), "5|x");
    assert_eq!(b.ask("SELECT * FROM t"), "3|x|5");
    let sent = Job::new(&format!("{systems}{TOTALS} send a.t insert {{ID: 9, K: \"z\", N: 7}};"));
    sent.run();
    assert_eq!(b.ask("SELECT Total FROM totals WHERE K = 'z'"), "7");
}

#[test]
fn a_row_that_its_table_could_not_hold_is_refused() {
    let b = sqlite("CREATE TABLE t (id integer primary key, any)");
    for (row, words) in [
        ("{id: 1, any: [1, 2]}", "the field `any`"),
        ("{id: 1, any: {n: 1}}", "the field `any`"),
        ("{id: 1, any: 1, ANY: 2}", "two fields would go in the column `any`"),
        ("{any: 1}", "`key (...)`"),
        ("b.t", "`b` is a system"),
    ] {
        let job = Job::new(&format!("{} publish [{row}] to b.t;", system("b", &b, &["t"])));
        super::assert_mentions(&job.0.iql(&["check", "hub.iql"]).err, &[words]);
    }
}

#[test]
fn a_snapshot_mends_the_destination_of_a_view() {
    for key in ["primary key", ""] {
        let a = sqlite("CREATE TABLE t (id integer primary key, k text, n integer)");
        let b = sqlite(&format!("CREATE TABLE totals (k text {key}, total integer)"));
        let job = totalling(&a, &b);
        assert_eq!(totals_after(&job, &a, "INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2)", &b), "x|1\ny|2");
        for system in ["a", "b"] {
            b.ask("DELETE FROM totals WHERE k = 'x'");
            assert_eq!(totals_after(&job, &a, "", &b), "y|2");
            assert_eq!(job.iql(&["queue", "snapshot", system]).status, 0);
            assert_eq!(totals_after(&job, &a, "", &b), "x|1\ny|2");
        }
    }
}

#[test]
fn views_that_share_a_database_source_read_it_without_a_fault() {
    let a = sqlite("CREATE TABLE t (id integer primary key, n integer); INSERT INTO t VALUES (1, 0)");
    let b = sqlite("CREATE TABLE one (id integer primary key, n integer); CREATE TABLE two AS SELECT * FROM one");
    let rates = sqlite("CREATE TABLE rates (id integer, rate integer); INSERT INTO rates VALUES (1, 2)");
    let view = "[{id: t.id, n: t.n * r.rate} | t <- ts; r <- rates; r.id = t.id]";
    let script = format!("source ts from a.t; source rates from \"{}\"; publish {view} to [b.one, b.two];", rates.at());
    let served = Served::new(&(system("a", &a, &["t"]) + &system("b", &b, &["one", "two"]) + &script), &[]);
    for n in 1..=30 {
        a.ask("UPDATE t SET n = n + 1");
        b.comes_to("SELECT one.n, two.n FROM one, two", &format!("{0}|{0}", 2 * n));
    }
    assert!(!served.read("log").contains("lacks rows"), "{}", served.read("log"));
}

#[test]
fn the_graph_leads_from_a_live_source_to_the_schemas_of_its_view() {
    let a = sqlite("CREATE TABLE t (id integer primary key, k text, n integer)");
    let b = sqlite("CREATE TABLE totals (k text primary key, total integer)");
    let rest = "system c { schema ids = {id: int}; } publish [{id: t.id} | t <- ts] to c.ids;";
    let job = Job::new(&(system("a", &a, &["t"]) + &system("b", &b, &["totals"]) + TOTALS + rest));
    let graph = |format: &str| job.0.iql(&["graph", "hub.iql", "--format", format]).out;
    let nodes = ["ts", "b.totals", "c.ids"].map(|id| format!(r#"{{"id":"{id}","kind":"recordset"}}"#));
    super::assert_mentions(&graph("json"), &nodes.each_ref().map(String::as_str));
    super::assert_mentions(&graph("json"), &[r#""to":"b.totals.total","kind":"provider""#]);
    super::assert_mentions(&graph("openlineage"), &[r#""t","namespace":"sqlite:"#, r#""totals","namespace":"sqlite:"#]);
}
