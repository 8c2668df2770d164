//! Targets in a real PostgreSQL.

use itertools::Itertools;

use super::{AWKWARD, interrupt, kill, wait_for};
use crate::cli::{Folder, Ran};
use crate::databases::server::{Database, SERVER, wait_until};

fn to(database: &Database, table: &str, mode: &str) -> String {
    format!(r#"to "{}" with {{table: {table:?}, mode: "{mode}"}};"#, database.url())
}

#[test]
fn values_read_back_through_both_formats_of_copy() {
    let (folder, database) = (Folder::with(&[]), Database::new("CREATE SCHEMA s"));
    let check = format!(r#"source t from "{}"; assert isEmpty ((t -- rows) ++ (rows -- t));"#, database.url());
    let with_uuid =
        format!(r#"{AWKWARD} let rows = [{{..r, u: "00000000-0000-0000-0000-00000000000a"}} | r <- rows];"#);
    let with_uuid = with_uuid.replacen("let rows", "let plain", 1).replace("r <- rows", "r <- plain");
    for (rows, change) in
        [(AWKWARD, "ALTER at TYPE timestamptz USING at AT TIME ZONE 'UTC', ADD u uuid"), (&with_uuid, "DROP u")]
    {
        for mode in ["replace", "merge"] {
            folder.load(&format!("{rows} target T key (id) = rows {}", to(&database, "s.\"a.B\"", mode)));
            folder.load(&format!("{rows} {check}"));
        }
        database.sql(&format!(r#"ALTER TABLE s."a.B" {change}"#));
    }
}

#[test]
fn decimals_of_every_length_and_scale_arrive_as_they_are_spelled() {
    let (folder, database, mut random) = (Folder::with(&[]), Database::new(""), fastrand::Rng::with_seed(1));
    let mut number = |scale: usize| {
        let (sign, length) = (if random.bool() { "-" } else { "" }, random.usize(..=38));
        let digits: String = (0..length).map(|_| if random.bool() { '0' } else { random.digit(10) }).collect();
        let digits = format!("{digits:0>38}");
        let whole = Some(digits[..38 - scale].trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
        format!("{}{whole}.{}", if digits.trim_matches('0').is_empty() { "" } else { sign }, &digits[38 - scale..])
    };
    let rows = (0..40).map(|_| (1..=38).map(&mut number).collect_vec()).collect_vec();
    let tuples = rows.iter().enumerate().map(|(id, row)| format!("({id}, {})", row.join(", "))).join(", ");
    folder.load(&format!("target T = [{tuples}] {}", to(&database, "t", "append")));
    let expected = rows.iter().enumerate().map(|(id, row)| format!("{id}|{}", row.join("|"))).join("\n");
    assert_eq!(database.sql("SELECT * FROM t ORDER BY 1"), expected);
}

#[test]
fn each_mode_keeps_the_table_with_its_grants_and_views() {
    let database = Database::new(
        "CREATE TYPE letter AS ENUM ('a', 'b', 'x', 'y');
         CREATE TABLE t (note text DEFAULT '-', id smallint GENERATED ALWAYS AS IDENTITY, v letter); GRANT SELECT ON t TO guest;
         CREATE VIEW shown AS SELECT string_agg(concat(id, v, note), ' ' ORDER BY id, note) FROM t;
         INSERT INTO t (note, v) VALUES ('!', 'a'), ('!', 'b')",
    );
    let cases = [
        ("merge", "(merge: 1 added, 1 updated)", "1a! 2x! 3y-"),
        ("append", "(append)", "1a! 2x! 2x- 3y- 3y-"),
        ("replace", "(replace: 5 removed)", "2x- 3y-"),
    ];
    for (mode, report, rows) in cases {
        let script =
            format!(r#"target T key (ID) = [{{v: "x", ID: 2}}, {{v: "y", ID: 3}}] {}"#, to(&database, "t", mode));
        let told = Folder::with(&[]).load(&script);
        assert_eq!(
            told,
            format!("target T: 2 rows to 127.0.0.1:{}/{}, table t {report}\n", SERVER.port, database.name)
        );
        assert_eq!(database.sql("TABLE shown"), rows);
    }
    assert_eq!(database.sql("SELECT has_table_privilege('guest', 't', 'SELECT')"), "t");
}

#[test]
fn a_target_that_does_not_fit_changes_nothing_anywhere() {
    let database = Database::new(
        "CREATE DOMAIN price AS numeric(6, 2);
         CREATE TABLE t (id int PRIMARY KEY DEFAULT 5, p price, r real, c varchar(2), at timestamp(0), u uuid);
         CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (1)",
    );
    let (folder, other) = (Folder::with(&[]), Database::new(""));
    let first = format!(
        r#"target F = [1] to "f.csv"; target S = [1] to "s.db" with {{table: "t", mode: "append"}};
        target O = [1] {} target N = [1] {}"#,
        to(&other, "new", "append"),
        to(&database, "new", "append")
    );
    let faults = [
        ("[{idd: 2}]", "t", "append", "did you mean `id`?", true),
        ("[{c: 2}]", "t", "append", "is character varying(2), and the target gives it int", true),
        ("[{id: 2147483648}]", "t", "append", "cannot hold 2147483648 exactly", true),
        ("[{p: 1.235}]", "t", "append", "cannot hold 1.235 exactly", true),
        ("[{r: 1 / 3}]", "t", "append", "cannot hold 0.3333333333333333 exactly", true),
        ("[{c: \"ab \"}]", "t", "append", "cannot hold \"ab \" exactly", true),
        ("[{at: timestamp \"2024-01-31T10:00:00.5\"}]", "t", "append", "cannot hold 2024-01-31T10:00:00.500", true),
        ("[{id: 1}]", "t", "replace", "would delete or change the rows of `child`", true),
        ("[{id: 1}]", "t", "append", "Key (id)=(1) already exists", false),
        ("[{u: \"x\"}]", "t", "append", "invalid input syntax for type uuid", false),
        ("[{id: 2}]", "child", "append", "Key (id)=(2) is not present", false),
        ("[2]", "public.NEW", "append", "an earlier target also writes the table `new`", false),
    ];
    for (query, table, mode, mention, is_seen_dry) in faults {
        let script = format!("{first} target T = {query} {}", to(&database, table, mode));
        assert!(!folder.refuses(&script, &[mention]).contains("s3cr"));
        assert_eq!(folder.iql(&["run", "--dry-run", "-e", &script]).status, i32::from(is_seen_dry), "{query}");
    }
    let as_guest = to(&database, "g", "append").replace("ann:", "guest:");
    folder.refuses(&format!("{first} target T = [1] {as_guest}"), &["as another user"]);
    assert_eq!(folder.listing(), [""; 0]);
    assert_eq!([&database, &other].map(|it| it.sql("SELECT to_regclass('new') IS NULL")), ["t", "t"]);
    assert_eq!(database.sql("SELECT id FROM t UNION ALL TABLE child"), "1");
}

#[test]
fn readers_see_the_old_rows_until_the_commit_and_runs_take_turns() {
    let database = Database::new(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (1); CREATE TABLE slow (value int); CREATE TABLE gate ();
         CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
         'BEGIN WHILE NOT EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW; END';
         CREATE TRIGGER stall BEFORE INSERT ON slow FOR EACH ROW EXECUTE FUNCTION stall()",
    );
    let (folder, source) = (Folder::with(&[]), format!(r#"source t from "{}" with {{table: "t"}};"#, database.url()));
    // Another spelling of the location shares the transaction.
    let slow = to(&database, "slow", "append").replace("\" with", "?connect_timeout=30\" with");
    let script = format!(
        "{source} target T = [{{n: r.n + 1}} | r <- t] {} target S = [1] {slow}",
        to(&database, "t", "replace")
    );
    let start = |waiting_for: &str| {
        let mut child = folder.start(&script);
        wait_for(&mut child, || database.connections(&format!("wait_event = '{waiting_for}'")) == 1);
        assert_eq!(database.sql("TABLE t"), "1");
        child
    };
    for stop in [interrupt, kill] {
        stop(start("PgSleep"));
        wait_until(|| database.connections("true") == 0);
    }
    let runs = [start("PgSleep"), start("advisory")];
    database.sql("INSERT INTO gate DEFAULT VALUES");
    assert_eq!(runs.map(|run| Ran::of(run).status), [0, 0]);
    assert_eq!([database.sql("TABLE t"), database.sql("TABLE slow")], ["2", "1\n1"]);
}
