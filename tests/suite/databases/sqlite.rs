//! SQLite's types, row identities, files and snapshots.

use std::fs;

use iql::{Options, Value};
use rusqlite::Connection;
use tempfile::TempDir;

use super::User;

pub struct File(TempDir);

impl File {
    pub fn new(statements: &str) -> Self {
        let file = Self(TempDir::new().unwrap());
        file.sql(statements);
        file
    }

    pub fn location(&self) -> String {
        self.0.path().join("shop.db").display().to_string()
    }

    fn sql(&self, statements: &str) {
        let connection = Connection::open(self.location()).unwrap();
        connection.execute_batch(&format!("PRAGMA synchronous = OFF; {statements}")).unwrap();
    }
}

#[test]
fn a_type_holds_every_value_in_its_column() {
    let cases = [
        ("INTEGER", "(-9223372036854775808), (NULL)", "[-9223372036854775808, null]"),
        ("INTEGER PRIMARY KEY DESC", "(1), ('x')", r#"["1", "x"]"#),
        ("INTEGER", "(1), (2.5)", "[1e0, 2.5e0]"),
        ("INTEGER", "(9007199254740993), (0.5)", "[0.5, 9007199254740993.0]"),
        ("INTEGER", "(1), (''), (2.5), (x'00ff')", r#"["", "1", "2.5", "\\x00ff"]"#),
        ("NUMERIC(10,2)", "(0.99), (2), (1.1)", "[0.99, 1.10, 2.00]"),
        ("DECIMAL(10, 2)", "(0.1 + 0.2), (1)", "[0.30000000000000004, 1.00000000000000000]"),
        ("NUMERIC(10,2)", "(1e300), (1)", "[1e0, 1e300]"),
        ("NUMERIC", "(1), (2)", "[1, 2]"),
        ("REAL", "(1), (9e999), (-0.0)", "[0e0, 1e0, inf]"),
        ("VARCHAR(9)", "('007'), ('2024-01-31')", r#"["007", "2024-01-31"]"#),
        ("BOOLEAN", "(0), (1), ('true')", "[false, true, true]"),
        ("BOOLEAN", "(0), (2)", "[0, 2]"),
        ("DATE", "('2024-02-29')", r#"[date "2024-02-29"]"#),
        ("DATE", "('2024-01-31'), ('2023-02-29')", r#"["2023-02-29", "2024-01-31"]"#),
        (
            "DATE",
            "('2024-01-31'), ('2024-01-31 10:00')",
            r#"[timestamp "2024-01-31T00:00:00", timestamp "2024-01-31T10:00:00"]"#,
        ),
        ("DATETIME", "('2024-01-31T00:30:00.5+01:00')", r#"[timestamp "2024-01-30T23:30:00.500"]"#),
        ("DATETIME", "('2024-01-31 10:00:00.123456789')", r#"["2024-01-31 10:00:00.123456789"]"#),
        ("TIMESTAMP", "(1700000000)", "[1700000000]"),
        ("BLOB", "(x''), (x'61')", r#"["\\x", "\\x61"]"#),
        ("", "(NULL)", "[null]"),
    ];
    for (ty, rows, expected) in cases {
        let file = File::new(&format!("CREATE TABLE t (v {ty}); INSERT INTO t VALUES {rows}"));
        let script =
            r#"source t from db; source q from db with {query: "SELECT * FROM t;"}; [r.v | r <- t]; [r.v | r <- q];"#;
        User::of(&file.location()).gives(script, &format!("{expected}\n{expected}"));
    }
}

#[test]
fn the_last_row_counts_and_a_misfit_is_named() {
    let file = File::new(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER, raw TEXT); INSERT INTO t (v)
         WITH RECURSIVE n (v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM n WHERE v < 200000) SELECT v FROM n;
         INSERT INTO t VALUES (200001, 'n/a', CAST(x'ff' AS TEXT))",
    );
    let mut user = User::of(&file.location());
    user.gives(
        "source t from db; max [r.v | r <- t]; sum ([r.id | r <- t] ++ [-r.id | r <- t; r.id > 1]);",
        "\"n/a\"\n1",
    );
    user.fails(
        "count (distinct [r.raw | r <- t]);",
        &["table `t`, id = 200001, column `raw`: it holds bytes that are not UTF-8"],
    );
    user.fails("source t(v: int) from db; sum [r.v | r <- t];", &[r#"id = 200001, column `v`: "n/a" does not fit"#]);
}

#[test]
fn rows_are_named_by_key_or_rowid_and_numbered_from_one() {
    let file = File::new(
        r#"CREATE TABLE plain (v); INSERT INTO plain (rowid, v) VALUES (9, 30), (0, 20), (-9223372036854775808, 10);
           CREATE TABLE "odd ""one""" (rowid TEXT, v); INSERT INTO "odd ""one""" SELECT 'x', v FROM plain;
           CREATE TABLE bare (k TEXT PRIMARY KEY, v) WITHOUT ROWID; CREATE INDEX backwards ON bare (v DESC);
           INSERT INTO bare VALUES ('c', 30), ('a', 10), ('b', 20); CREATE VIEW seen AS SELECT v FROM plain"#,
    );
    let mut user = User::of(&file.location());
    let places = [("plain", "rowid = 0"), ("odd \"one\"", "rowid = 2"), ("bare", "k = \"b\""), ("seen", "row 2")];
    for (table, key) in places {
        let script = format!(
            "source t from db with {{table: {}}}; <<t, v>>; [lineOf r | r <- t; r.v > 10];",
            Value::text(table)
        );
        user.gives(&script, "[(1, 10), (2, 20), (3, 30)]\n[2, 3]");
        user.gives(
            "trace affect _ in [r.v | r <- t; r.v = 20]; trace affect (2, _) in <<t, v>>;",
            &format!("{table} {key}\n{table} {key}"),
        );
    }
    let mut limited = User::with(&file.location(), Options { limit: Some(2), ..Options::default() });
    let script = r#"source t from db with {table: "PLAIN"}; trace affect _ in t;"#;
    limited.gives(script, "plain rowid = -9223372036854775808; plain rowid = 0");
    user.fails("source t from db;", &["name a table", "the tables are bare, `odd \"one\"`, plain, seen"]);
    user.fails(r#"source t from db with {table: "plane"};"#, &["there is no table `plane`", "did you mean `plain`?"]);
}

#[test]
fn nothing_is_written_or_created() {
    let file = File::new("CREATE TABLE t (v); INSERT INTO t VALUES (1)");
    let (before, other) =
        (fs::read(file.location()).unwrap(), file.0.path().join("other.sqlite3").display().to_string());
    let mut user = User::of(&format!("sqlite:{}", file.location()));
    let writes =
        ["DELETE FROM t RETURNING v", "COMMIT", &format!("VACUUM INTO '{other}'"), &format!("ATTACH '{other}' AS o")];
    for (sql, cause) in
        writes.map(|sql| (sql, "only reads")).into_iter().chain([("SELECT 1; DELETE FROM t", "more than one")])
    {
        user.fails(&format!("source q from db with {{query: {}}}; q;", Value::text(sql)), &[cause]);
    }
    user.fails(r#"source q from db with {query: "SELECT 1", table: "t"};"#, &["both `table` and `query`"]);
    User::of(&other).fails("source t from db;", &["no such file"]);
    assert_eq!((fs::read(file.location()).unwrap(), fs::read_dir(&file.0).unwrap().count()), (before, 1));
    fs::write(&other, "id,name\n1,a\n").unwrap();
    User::of(&other).fails("source t from db;", &["not a SQLite database"]);
}

#[test]
fn a_run_reads_one_snapshot_and_the_next_reads_another() {
    let file = File::new("PRAGMA journal_mode = WAL; CREATE TABLE t (v INTEGER); INSERT INTO t VALUES (1)");
    let mut user = User::of(&file.location());
    let script = r#"source t from db; source q from "sqlite:" ++ db with {query: "SELECT count(*) AS n FROM t"};
                    let all = [r.v | r <- t]; count t; all; q;"#;
    assert_eq!(user.run_with(script, || file.sql("INSERT INTO t VALUES (2)")).unwrap(), "1\n[1]\n[{n: 1}]");
    user.gives("all; q;", "[1, 2, 2, 2]\n[{n: 4}]");
    // Leaving WAL mode needs every other connection gone.
    file.sql("PRAGMA journal_mode = DELETE; DELETE FROM t; ALTER TABLE t ADD w; INSERT INTO t VALUES (0.5, 'new')");
    user.gives("all; [r.w | r <- t];", "[5e-1]\n[\"new\"]");
    assert_eq!(user.0.control().take_notes(), [""; 0]);
}

#[test]
fn an_endless_query_can_be_cancelled() {
    let file = File::new("CREATE TABLE t (v)");
    let mut user = User::of(&file.location());
    let control = user.0.control();
    let endless = "WITH RECURSIVE n (v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM n) SELECT max(v) AS v FROM n";
    std::thread::scope(|scope| {
        scope.spawn(|| (super::server::wait_until(|| control.progress().0.starts_with("reading")), control.cancel()));
        user.fails(&format!("source q from db with {{query: \"{endless}\"}}; q;"), &["[cancelled]"]);
    });
    // A reader that was still at work would hold this up.
    file.sql("INSERT INTO t VALUES (1)");
}
