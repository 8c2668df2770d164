//! Targets in SQLite.

use itertools::Itertools;
use rusqlite::Connection;

use super::{AWKWARD, interrupt, kill, wait_for};
use crate::cli::Folder;
use crate::export::numbers;

fn connect(folder: &Folder) -> Connection {
    Connection::open(folder.0.path().join("w.db")).unwrap()
}

fn warehouse(statements: &str) -> Folder {
    let folder = Folder::with(&[]);
    connect(&folder).execute_batch(&format!("PRAGMA synchronous = OFF; {statements}")).unwrap();
    folder
}

/// The texts that a query of one column gives.
fn texts(folder: &Folder, query: &str) -> String {
    let connection = connect(folder);
    let mut statement = connection.prepare(query).unwrap();
    statement.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap).join(" ")
}

fn to(table: &str, mode: &str) -> String {
    format!(r#"to "w.db" with {{table: {table:?}, mode: "{mode}"}};"#)
}

#[test]
fn values_read_back_from_a_new_table_and_an_old_one() {
    let folder = Folder::with(&[]);
    for mode in ["append", "replace", "merge"] {
        folder.load(&format!("{AWKWARD} target T key (id) = rows {}", to("a.b \"c\"", mode)));
        folder.load(&format!(r#"{AWKWARD} source t from "w.db"; assert isEmpty ((t -- rows) ++ (rows -- t));"#));
    }
    let long = format!("target L = [{{d: 12345678901234567890.123}}] {}", to("long", "append"));
    folder.load(&long);
    folder.load(&long);
    assert_eq!(texts(&folder, "SELECT d FROM long"), "12345678901234567890.123 12345678901234567890.123");
}

#[test]
fn each_mode_keeps_the_table_and_its_other_columns() {
    let folder = warehouse(
        "CREATE TABLE t (note TEXT DEFAULT '-', ID INT, v TEXT); CREATE INDEX by_v ON t (v);
         CREATE VIEW shown AS SELECT id || v || note AS line FROM t ORDER BY 1; INSERT INTO t VALUES ('!', 1, 'a'), ('!', 2, 'b')",
    );
    let cases = [
        ("merge", "(merge: 1 added, 1 updated)", "1a! 2x! 3y-"),
        ("append", "(append)", "1a! 2x! 2x- 3y- 3y-"),
        ("replace", "(replace: 5 removed)", "2x- 3y-"),
    ];
    for (mode, report, rows) in cases {
        let told =
            folder.load(&format!(r#"target T key (id) = [{{v: "x", id: 2}}, {{v: "y", id: 3}}] {}"#, to("T", mode)));
        assert_eq!(told, format!("target T: 2 rows to w.db, table T {report}\n"));
        assert_eq!(texts(&folder, "SELECT line FROM shown"), rows);
    }
    assert_eq!(texts(&folder, "SELECT name FROM sqlite_schema"), "t by_v shown");
}

#[test]
fn a_target_that_does_not_fit_changes_nothing() {
    let folder = warehouse(
        "CREATE TABLE t (id INTEGER UNIQUE ON CONFLICT IGNORE, x REAL, code UUID, name TEXT COLLATE NOCASE);
         CREATE TABLE parent (id INTEGER PRIMARY KEY); CREATE TABLE child (p INT REFERENCES parent ON DELETE CASCADE);
         INSERT INTO t (id, name) VALUES (1, 'a'); INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)",
    );
    let (first, before) =
        (format!(r#"target F = [1] to "f.csv"; target N = [1] {}"#, to("new", "append")), folder.bytes("w.db"));
    let faults = [
        ("= [{nane: \"a\"}]", "t", "replace", "did you mean `name`?", true),
        ("= [{id: \"a\"}]", "t", "replace", "is INTEGER, and the target gives it string", true),
        ("= [{id: 1.5}]", "t", "replace", "cannot hold 1.5 exactly", true),
        ("= [{x: 9007199254740993}]", "t", "replace", "cannot hold 9007199254740993 exactly", true),
        ("= [{code: \"007\"}]", "t", "replace", "cannot hold \"007\" exactly", true),
        ("= [{id: 1}]", "parent", "replace", "would delete or change the rows of `child`", true),
        ("= [{id: 1}]", "t", "append", "UNIQUE constraint failed: t.id", false),
        ("= [{p: 2}]", "child", "append", "a row of `child` would refer to one that `parent` lacks", false),
        (
            "key (name) = [{name: \"a\", x: 1}, {name: \"A\", x: 2}]",
            "t",
            "merge",
            "takes different keys for one",
            false,
        ),
        ("= [2]", "main.NEW", "append", "an earlier target also writes the table `new`", false),
    ];
    for (query, table, mode, mention, is_seen_dry) in faults {
        let script = format!("{first} target T {query} {}", to(table, mode));
        folder.refuses(&script, &[mention]);
        assert_eq!(folder.iql(&["run", "--dry-run", "-e", &script]).status, i32::from(is_seen_dry), "{query}");
        assert!(folder.listing() == ["w.db"] && folder.bytes("w.db") == before, "{query}");
    }
    folder.load(&format!(
        "target P = [{{id: 5}}] {} target C = [{{p: 5}}] {}",
        to("parent", "replace"),
        to("child", "replace")
    ));
    assert_eq!(texts(&folder, "SELECT 'p' || p FROM child"), "p5");
}

#[test]
fn a_full_disk_keeps_the_old_rows_and_leaves_no_new_file() {
    let folder = warehouse("CREATE TABLE t (value INT); INSERT INTO t VALUES (7)");
    for file in ["w.db", "new/w.db"] {
        let target = to("t", "replace").replace("w.db", file);
        let ran =
            folder.cramped(&format!(r#"{} target F = [1] to "f.csv"; target T = numbers {target}"#, numbers(150)));
        assert!(ran.status == 1 && ran.err.contains("w.db: the file cannot be written"), "{ran:?}");
        assert_eq!(
            (texts(&folder, "SELECT 'v' || value FROM t"), folder.listing()),
            ("v7".into(), vec!["w.db".into()])
        );
    }
}

#[test]
fn a_table_is_loaded_from_itself_even_after_a_run_was_killed() {
    // Its trigger fills more pages than are cached, so that the file itself is written, and then never ends.
    let folder = warehouse(
        "CREATE TABLE t (n INT); INSERT INTO t VALUES (1); CREATE TABLE ballast (b); CREATE TABLE slow (value INT);
         CREATE TRIGGER stall AFTER INSERT ON slow BEGIN INSERT INTO ballast VALUES (zeroblob(20000000));
         SELECT count(*) FROM (WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT n FROM c); END",
    );
    let next = format!(
        r#"source t from "w.db" with {{table: "t"}}; target T = [{{n: r.n + 1}} | r <- t] {}"#,
        to("t", "replace")
    );
    for (stop, rows) in [(interrupt as fn(_), "n2"), (kill, "n3")] {
        let mut child = folder.start(&format!("{next} target S = [1] {}", to("slow", "append")));
        wait_for(&mut child, || folder.0.path().join("w.db").metadata().unwrap().len() > 1 << 20);
        stop(child);
        let left = folder.listing();
        assert_eq!((folder.pipe(&next, &["check", "-"]).status, folder.listing()), (i32::from(rows == "n3"), left));
        folder.load(&next);
        assert_eq!((folder.listing(), texts(&folder, "SELECT 'n' || n FROM t")), (vec!["w.db".into()], rows.into()));
    }
}
