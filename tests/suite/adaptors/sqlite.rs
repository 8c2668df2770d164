//! What is particular to SQLite.

use fastrand::Rng;

use super::*;

const ROWS: &str = "SELECT * FROM t ORDER BY 1, 2, 3";

/// Every way of writing, on tables with every kind of unique index, keeps a copy equal.
#[test]
fn what_replace_deletes_is_captured() {
    let tables = [
        ("t0", "(id INTEGER PRIMARY KEY, a INT UNIQUE, b TEXT COLLATE NOCASE UNIQUE)"),
        ("t1", "(id INT, a INT, b TEXT, PRIMARY KEY (id, a), UNIQUE (b)) WITHOUT ROWID"),
        (
            "t2",
            "(id INT PRIMARY KEY ON CONFLICT REPLACE, a INT, b TEXT); CREATE UNIQUE INDEX i2 ON t2 (lower(b)) WHERE a > 1",
        ),
        ("t3", "(id INT, a INT UNIQUE, b TEXT)"),
    ];
    let a = sqlite(&tables.map(|(name, rest)| format!("CREATE TABLE {name} {rest};")).concat());
    let b = sqlite(&tables.map(|(name, _)| format!("CREATE TABLE {name} (id INT, a INT, b TEXT);")).concat());
    let (job, mut rng) = (Job::new(&forwarding(&a, &b, &tables.map(|(name, _)| name))), Rng::with_seed(1));
    job.run();
    a.ask("PRAGMA synchronous = OFF");
    for round in 0..6 {
        a.ask(&format!("PRAGMA recursive_triggers = {}", round % 2));
        for _ in 0..400 {
            let (t, id, n, text) =
                (tables[rng.usize(..4)].0, rng.u8(..5), rng.u8(..5), rng.choice(["x", "X", "y", "z", "w"]).unwrap());
            let rule = rng.choice(["OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL", ""]).unwrap();
            let statement = match rng.u8(..7) {
                0 | 1 => format!("INSERT {rule} INTO {t} VALUES ({id}, {n}, '{text}'), ({n}, {id}, '{text}{n}')"),
                2 => format!("INSERT INTO {t} VALUES ({id}, {n}, '{text}') ON CONFLICT DO UPDATE SET b = excluded.b"),
                3 => format!("UPDATE {rule} {t} SET a = {n}, b = '{text}' WHERE id >= {id}"),
                4 => format!("UPDATE {rule} {t} SET id = {n} WHERE id = {id}"),
                5 => format!("INSERT {rule} INTO {t} (rowid, id, a, b) VALUES ({id}, {id}, {n}, '{text}')"),
                _ => format!("DELETE FROM {t} WHERE id = {id}"),
            };
            _ = a.0.execute_batch(&statement);
        }
        job.run();
        for (name, _) in tables {
            let rows = format!("SELECT * FROM {name} ORDER BY 1, 2, b COLLATE BINARY");
            assert_eq!(b.ask(&rows), a.ask(&rows), "{name} in round {round}");
        }
    }
    assert_eq!(job.parked(), []);
}

#[test]
fn replacing_a_row_by_its_key_is_an_update_and_the_changes_are_trimmed() {
    let a = sqlite("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    let job = Job::new(&watching(&a, "id: int, v: string"));
    job.run();
    a.ask("REPLACE INTO t VALUES (1, 'b'); DELETE FROM t");
    assert_eq!(job.run(), [r#"delete 2,"b""#, r#"update 1,"b" from 1,"a""#, r#"delete 1,"b""#]);
    let changes = a.ask("SELECT name FROM sqlite_schema WHERE name LIKE '%changes'");
    assert_eq!(a.ask(&format!("SELECT count(*) FROM {changes}")), "1");
    job.iql(&["detach", "hub.iql"]);
    assert_eq!(a.ask("SELECT name FROM sqlite_schema WHERE name LIKE 'iql%'"), "");
}

#[test]
fn what_the_triggers_miss_is_found_by_a_snapshot() {
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY, v INT, w INT);";
    let (a, b) = (sqlite(&format!("{table} INSERT INTO t VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0)")), sqlite(table));
    let job = Job::new(&forwarding(&a, &b, &["t"]));
    job.run();
    for statements in [
        "CREATE UNIQUE INDEX later ON t (v); REPLACE INTO t VALUES (4, 1, 0)".into(),
        "CREATE TRIGGER touch AFTER UPDATE OF v ON t BEGIN UPDATE t SET w = w + 1 WHERE id = NEW.id; END; UPDATE t SET v = v + 10".into(),
        "UPDATE t SET v = v + 10".into(),
        format!("ALTER TABLE t RENAME TO old; {table} INSERT INTO t SELECT * FROM old WHERE id > 2; DROP TABLE old"),
    ] {
        a.ask(&statements);
        job.run();
        assert_eq!(b.ask(ROWS), a.ask(ROWS), "{statements}");
    }
}

#[test]
fn a_file_that_is_replaced_is_compared_with_what_it_held() {
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY, v INT, w INT);";
    let (a, b) = (sqlite(&format!("{table} INSERT INTO t VALUES (1, 1, 0)")), sqlite(table));
    let _served = Served::new(&forwarding(&a, &b, &["t"]), &[]);
    b.comes_to(ROWS, "1|1|0");
    let backup = a.1.0.path().join("backup.db");
    a.ask(&format!("VACUUM INTO '{}'; INSERT INTO t VALUES (2, 2, 0)", backup.display()));
    b.comes_to(ROWS, "1|1|0\n2|2|0");
    Connection::open(&backup).unwrap().execute_batch("INSERT INTO t VALUES (3, 3, 0), (4, 4, 0)").unwrap();
    std::fs::rename(backup, a.1.0.path().join("data.db")).unwrap();
    b.comes_to(ROWS, "1|1|0\n3|3|0\n4|4|0");
}

#[test]
fn values_keep_their_types_and_one_that_has_none_is_parked() {
    let table = r#"CREATE TABLE t (id INTEGER PRIMARY KEY, n INT, d DECIMAL(10, 2), r REAL, "it's ""b""" BLOB, free, day DATE, ok BOOLEAN);"#;
    let (a, b) = (sqlite(table), sqlite(table));
    let job = Job::new(&forwarding(&a, &b, &["t"]));
    job.run();
    a.ask(
        "INSERT INTO t VALUES (1, 9223372036854775807, 0.1 + 0.2, 1e999, x'00ff', 1, '0001-01-01', TRUE),
            (2, NULL, 5, 0.1, x'', '1', NULL, FALSE), (3, 'many', 1, 1, NULL, 1.0, NULL, NULL)",
    );
    job.run();
    let rows = "SELECT *, typeof(free) FROM t ORDER BY 1";
    assert_eq!(b.ask(rows), "1|9223372036854775807|0.3|inf|[0, 255]|1|0001-01-01|1|integer\n2||5|0.1|[]|1||0|text");
    assert_mentions(&job.parked()[0].1, &["column `n`", "\"many\" is not of the type `int`"]);
    a.ask("UPDATE t SET n = 3 WHERE id = 3");
    job.run();
    assert_eq!(b.ask(rows).lines().last(), Some("3|3|1|1.0||1.0|||real"));
}

#[test]
fn a_trigger_that_rolls_back_parks_its_row() {
    let a = sqlite(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, w INT); INSERT INTO t VALUES (1, 1, 1), (2, -1, 1), (3, 1, 1)",
    );
    let b = sqlite(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, w INT);
        CREATE TRIGGER strict BEFORE INSERT ON t WHEN NEW.v < 0 BEGIN SELECT RAISE(ROLLBACK, 'too small'); END",
    );
    let job = Job::new(&forwarding(&a, &b, &["t"]));
    job.run();
    assert_eq!((b.ask(ROWS), &*job.parked()[0].1), ("1|1|1\n3|1|1".into(), "too small"));
}

/// So many updates have the store cancel the rows that are gone against those that came.
#[test]
fn the_known_rows_outlast_many_changes() {
    let a = sqlite("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)");
    let script = |rest: &str| system("a", &a, &["t"]) + "system out { schema t = {id: int, v: int}; }" + rest;
    let job = Job::new(&script("route idle { wait a as m; }"));
    job.run();
    a.ask(&format!("BEGIN; {} COMMIT", "UPDATE t SET v = v + 1 WHERE id < 3;".repeat(10_500)));
    job.run();
    job.iql(&["detach", "hub.iql"]);
    a.ask("DELETE FROM t WHERE id > 1");
    job.0.write("hub.iql", script("dependency d = forward(a, out); receive out;"));
    assert_eq!(job.run().into_iter().sorted().collect_vec(), ["delete 2,10500", "delete 3,0"]);
}

#[test]
fn a_wrong_declaration_says_what_is_wrong() {
    let a = sqlite("CREATE TABLE orders (id INT PRIMARY KEY, total INT); CREATE VIEW big AS SELECT * FROM orders");
    let at = |schemas: &str| format!("system a at \"{}\" {{ {schemas} }}", a.at());
    let from = |fields: &str| {
        at("schema o = table \"orders\";")
            + &format!("system s {{ schema o = {{{fields}}}; }} dependency d = forward(s, a);")
    };
    for (script, words) in [
        (at("schema o = table \"order\";"), "did you mean `orders`?"),
        (at("schema o = table \"big\";"), "is a view"),
        (at("schema o = table \"orders\" key (no);"), "no field `no`"),
        (at("schema o = {id: int};"), "a database's schemas are its tables"),
        (from("total: int"), "the key's field `id` is missing"),
        (from("id: int, sum: int"), "the table has no column `sum`"),
        (from("id: int, total: string"), "the field `total` is `string`"),
        ("system a { schema o = table \"orders\"; }".into(), "only a system at a database has tables"),
        ("system a at \"sqlite:none.db\" {}".into(), "there is no such file"),
        ("system a at \"kafka://ann:secret@host\" {}".into(), "there is no adaptor for this"),
        (format!("system a at \"{}\" with {{fast: true}} {{}}", a.at()), "unknown option `fast`"),
    ] {
        let ran = Job::new(&script).0.iql(&["check", "hub.iql"]);
        assert!(ran.status == 1 && ran.err.contains(words) && !ran.err.contains("secret"), "{}", ran.err);
    }
}

#[test]
fn times_stay_as_their_programs_keep_them() {
    let table = "CREATE TABLE t (id INT PRIMARY KEY, own DATETIME, seconds DATETIME, flag BOOLEAN);";
    let (a, b) = (
        sqlite(&format!("{table} INSERT INTO t VALUES (1, datetime(0, 'unixepoch'), 86400, 'Y')")),
        sqlite(&format!("{table} INSERT INTO t VALUES (1, NULL, 0, 'N')")),
    );
    Job::new(&forwarding(&a, &b, &["t"])).run();
    assert_eq!(b.ask(ROWS), "1|1970-01-01 00:00:00|86400|Y");
}

#[test]
fn a_key_that_the_destination_takes_for_another_is_parked() {
    let caseless = [
        Box::new(sqlite("CREATE TABLE t (id TEXT PRIMARY KEY COLLATE NOCASE, v INT, w INT DEFAULT 0)")) as Box<dyn Sql>,
        Box::new(postgres("CREATE EXTENSION citext; CREATE TABLE t (id citext PRIMARY KEY, v int, w int DEFAULT 0)")),
    ];
    for b in caseless {
        let a = sqlite("CREATE TABLE t (id TEXT PRIMARY KEY, v INT); INSERT INTO t VALUES ('a', 1)");
        let job = Job::new(&forwarding(&a, &*b, &["t"]));
        job.run();
        a.ask("INSERT INTO t VALUES ('A', 2)");
        job.run();
        assert_eq!((b.ask(ROWS), job.parked().len()), ("a|1|0".into(), 1));
    }
}
