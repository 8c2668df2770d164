//! What is particular to PostgreSQL.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::*;
use crate::server::served::eventually;

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, v int);";
const ROWS: &str = "SELECT * FROM t ORDER BY 1";

/// A transaction that stays open until it is committed.
struct Open(Child);

impl Open {
    fn new(database: &Database, statements: &str) -> Self {
        let mut psql = Command::new(database.server.programs.join("psql"));
        let mut psql =
            psql.args(["-XAtq", &database.url()]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(psql.stdin.as_ref().unwrap(), "BEGIN; {statements}; SELECT 1;").unwrap();
        BufReader::new(psql.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Self(psql)
    }

    fn commit(mut self) {
        writeln!(self.0.stdin.take().unwrap(), "COMMIT;").unwrap();
        assert!(self.0.wait().unwrap().success());
    }
}

/// The server's own time zone is India's, and its dates are German.
#[test]
fn a_value_is_the_same_in_a_snapshot_and_in_the_stream() {
    let table = r#"CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN short AS varchar(3);
        CREATE TABLE t (id bigint PRIMARY KEY, big numeric, fixed numeric(30, 4), zoned timestamptz, plain timestamp, day date,
            single real, double float8, words text, padded char(4), "it's ""odd""" short, bytes bytea, key uuid, doc jsonb, raw json,
            span interval, cash money, host inet, ok bool, felt mood, ints int[], texts text[], times timestamptz[], period tstzrange,
            bits bit(3));"#;
    let insert = |id: u8| {
        format!(
            r#"INSERT INTO t VALUES ({id}223372036854775807, 1234567890123456789.5, -0.0001, '0001-01-01 00:00:00+00', '9999-12-31 23:59:59.999999',
            '0001-01-01', 1.1, '-Infinity', E'a\tb\n\\N "é"', 'x', 'abc', '\x00ff', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{{"a": [1, null]}}',
            '"text"', '-1 mon 2 days -03:00', -1234.5, '10.0.0.1', true, 'glad', '{{3,NULL,1}}', ARRAY['NULL', '', 'a,"b"\', NULL],
            '{{2024-01-01 10:00+02}}', '[2024-01-01, 2024-02-01)', '101'); INSERT INTO t (id, double, ints) VALUES ({id}, 'NaN', '{{}}');"#
        )
    };
    let (a, b) = (postgres(&format!("{table} {}", insert(8))), postgres(table));
    let job = Job::new(&forwarding(&a, &b, &["t"]));
    job.run();
    a.ask(&insert(9));
    // So many go by `COPY`.
    a.ask("INSERT INTO t (id, words, zoned, texts, ok) SELECT n, words, zoned, texts, ok FROM t, generate_series(100, 200) n WHERE id > 9e18");
    job.run();
    assert_eq!((b.ask(ROWS), job.parked()), (a.ask(ROWS), vec![]));
    let body = |seq: &str| {
        let out = job.iql(&["queue", "trace", "b", seq, "--format", "json"]).out;
        out.split_once("223372036854775807,").unwrap().1.split_once("\"dependency\"").unwrap().0.to_owned()
    };
    assert_eq!(body("1"), body("3"));
    assert_mentions(
        &body("1"),
        &[r#""big":1234567890123456789.5,"#, r#""zoned":"0001-01-01T00:00:00","#, r#""single":1.1,"#],
    );
}

#[test]
fn nothing_is_cut_or_rounded_to_fit_and_what_has_no_value_is_parked() {
    let a = postgres(
        "CREATE TABLE t (id int PRIMARY KEY, s text, n numeric, at timestamp);
        INSERT INTO t VALUES (1, 'long', 1, NULL), (2, 'a', 1.234, NULL), (3, 'a', 1, '2024-01-01 00:00:00.5'), (4, 'a', 1, 'infinity'), (5, 'a', 1.5, NULL)",
    );
    let b = postgres(
        "CREATE TABLE t (id int PRIMARY KEY, s varchar(3), n numeric(5, 2), at timestamp(0), twice int GENERATED ALWAYS AS (2 * id) STORED)",
    );
    let job = Job::new(&forwarding(&a, &b, &["t"]));
    job.run();
    assert_eq!(b.ask(ROWS), "5|a|1.50||10");
    assert_mentions(
        &job.parked().into_iter().map(|(_, reason)| reason).join("\n"),
        &["\"long\"", "1.234", "00:00:00.5", "infinity"],
    );
}

#[test]
fn tables_go_between_postgres_and_sqlite() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, price numeric(8, 2), at timestamp, ok bool, bytes bytea);";
    let (a, c) = (
        postgres(&format!(r"{table} INSERT INTO t VALUES (1, 9.5, '2024-02-29 12:30', true, '\x01')")),
        postgres(table),
    );
    let b = sqlite(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, price DECIMAL(8, 2), at TIMESTAMP, ok BOOLEAN, bytes BLOB); CREATE TABLE loose (id INT, price REAL, at TEXT, ok INTEGER, bytes)",
    );
    let routes = "dependency ab = fanOut(a, [b.t, b.loose]); dependency bc = forward(b.t, c);";
    Job::new(&(system("a", &a, &["t"]) + &system("b", &b, &["t", "loose"]) + &system("c", &c, &["t"]) + routes)).run();
    assert_eq!(b.ask("SELECT * FROM loose"), "1|9.5|2024-02-29T12:30:00|1|[1]");
    assert_eq!(c.ask(ROWS), a.ask(ROWS));
}

#[test]
fn a_large_column_outlasts_an_update_and_a_new_key() {
    let table =
        "CREATE TABLE t (id int PRIMARY KEY, v int, large text); ALTER TABLE t ALTER large SET STORAGE EXTERNAL;";
    let (a, b) = (
        postgres(&format!(
            "{table} INSERT INTO t SELECT n, 0, repeat(md5(n::text), 5000) FROM generate_series(1, 2) n"
        )),
        postgres(table),
    );
    let job = Job::new(&forwarding(&a, &b, &["t"]));
    job.run();
    a.ask("UPDATE t SET v = 1 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2");
    job.run();
    let rows = "SELECT id, v, md5(large) FROM t ORDER BY 1";
    assert_eq!(b.ask(rows), a.ask(rows));
}

#[test]
fn a_transaction_that_writes_first_and_commits_last_is_not_missed() {
    let (a, b) = (postgres(T), postgres(T));
    let mut served = Served::new(&forwarding(&a, &b, &["t"]), &[]);
    a.ask("INSERT INTO t VALUES (0, 0)");
    b.comes_to(ROWS, "0|0");
    let first = Open::new(&a, "INSERT INTO t VALUES (1, 1)");
    a.ask("INSERT INTO t VALUES (2, 2)");
    b.comes_to(ROWS, "0|0\n2|2");
    served.restart(&[]);
    first.commit();
    b.comes_to(ROWS, "0|0\n1|1\n2|2");
    assert_eq!(sent(&served, "b"), 3);
}

#[test]
fn a_truncate_deletes_each_row() {
    let a = postgres(&format!("{T} INSERT INTO t VALUES (1, 10), (2, 20)"));
    let job = Job::new(&watching(&a, "id: int, v: int"));
    job.run();
    a.ask("UPDATE t SET v = 21 WHERE id = 2; TRUNCATE t; INSERT INTO t VALUES (3, 30)");
    assert_eq!(job.run(), ["update 2,21 from 2,20", "delete 2,21", "delete 1,10", "insert 3,30"]);
}

#[test]
fn what_the_stream_does_not_tell_is_found_by_a_snapshot() {
    let a = postgres(
        "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (1, 1), (2, 2), (11, 11)",
    );
    let job = Job::new(&watching(&a, "id: int, v: int"));
    job.run();
    a.ask("UPDATE t SET id = 12 WHERE id = 2; UPDATE t SET v = 5 WHERE id = 1; TRUNCATE low");
    assert_eq!(job.run(), ["delete 2,2", "insert 12,2", "update 1,5 from 1,1", "delete 1,5"]);
    a.ask("ALTER TABLE t ALTER v TYPE int USING v % 10");
    assert_eq!(job.run(), ["update 11,1 from 11,11"]);
    a.ask("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()");
    a.ask("DELETE FROM t WHERE id = 11");
    assert_eq!(job.run(), ["delete 11,1"]);
}

#[test]
fn a_stalled_destination_holds_up_neither_the_source_nor_another_and_the_slot_moves_on() {
    let server = start(&format!("{LOGICAL}\nwal_sender_timeout = 4s"));
    let [a, b, c] = [(); 3].map(|()| Database::on(&server, &format!("{T} CREATE TABLE other (id int)")));
    give_whole_rows(&a);
    let script = forwarding(&a, &b, &["t"]) + &system("c", &c, &["t"]) + "dependency more = forward(a, c);";
    let served = Served::new(&script, &[]);
    a.ask("INSERT INTO t VALUES (1, 1)");
    b.comes_to(ROWS, "1|1");
    let (reader, lock) = (a.ask("SELECT active_pid FROM pg_replication_slots"), Open::new(&b, "LOCK t"));
    a.ask("INSERT INTO t VALUES (2, 2)");
    c.comes_to(ROWS, "1|1\n2|2");
    let place = a.ask("INSERT INTO other VALUES (1); SELECT pg_current_wal_insert_lsn()");
    let is_older = format!("backend_start < now() - interval '6s' FROM pg_stat_replication WHERE pid = {reader}");
    a.comes_to(
        &format!("SELECT confirmed_flush_lsn >= '{place}' AND (SELECT {is_older}) FROM pg_replication_slots"),
        "t",
    );
    lock.commit();
    b.comes_to(ROWS, "1|1\n2|2");
    assert_eq!(of_side(&served, "retries_total", "a", "source"), 0);
}

#[test]
fn what_is_not_set_up_gets_the_statement_that_mends_it() {
    let refusal = |a: &dyn Sql| {
        let job = Job::new(&watching(a, "id: int, v: int"));
        let (checked, ran) = (job.0.iql(&["check", "hub.iql"]), job.iql(&["serve", "hub.iql"]));
        assert!(checked == ran && ran.status == 1 && !ran.err.contains(server::ENCODED_PASSWORD), "{ran:?}");
        ran.err
    };
    assert_mentions(&refusal(&Database::new(T)), &["ALTER SYSTEM SET wal_level = logical;"]);
    let a = Database::on(&SERVER, T);
    assert_mentions(&refusal(&a), &["ALTER TABLE t REPLICA IDENTITY FULL;"]);
    // A destination needs neither.
    let b = Database::new(T);
    Job::new(&forwarding(&sqlite(&format!("{T} INSERT INTO t VALUES (1, 1)")), &b, &["t"])).run();
    assert_eq!(b.ask(ROWS), "1|1");

    a.ask("ALTER TABLE t REPLICA IDENTITY FULL; GRANT SELECT ON t TO guest");
    let job = Job::new(&watching(&a, "id: int, v: int").replace("//ann:", "//guest:"));
    assert_mentions(&job.try_run().err, &["ALTER ROLE guest REPLICATION;"]);
    a.ask("ALTER ROLE guest REPLICATION");
    let said = job.try_run().err;
    a.ask(said.split('`').find(|part| part.starts_with("CREATE PUBLICATION")).expect(&said));
    job.run();
}

#[test]
fn the_stream_is_reached_as_the_url_says_and_detaching_leaves_nothing() {
    let a = postgres(&format!(
        "{T} ALTER ROLE only_tls SUPERUSER; ALTER ROLE never_tls SUPERUSER; INSERT INTO t VALUES (1, 1)"
    ));
    let root = SERVER.folder.join("root.crt");
    let verified = format!("?sslmode=verify-full&channel_binding=require&sslrootcert={}", root.display());
    let jobs = [SERVER.url("only_tls", &a.name) + &verified, SERVER.url("never_tls", &a.name)].map(|url| {
        let job = Job::new(&watching(&a, "id: int, v: int").replace(&format!("\"{}\"", a.url()), "env \"SHOP\""));
        let ran = Ran::of(job.0.command(&["run", "hub.iql", "--store", "store"]).env("SHOP", &url).spawn().unwrap());
        assert_mentions(&(ran.out + &ran.err), &[r#"{"id":1,"v":1}"#]);
        job.0.write("hub.iql", watching(&a, "id: int, v: int"));
        job
    });
    let made = "SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), count(*) FROM pg_publication";
    assert_eq!(a.ask(made), "2|2");
    jobs[0].iql(&["detach", "hub.iql", "a"]);
    assert_eq!(a.ask(made), "1|1");
    jobs[0].0.iql(&["detach", "hub.iql", "--any-store"]);
    assert_eq!(a.ask(made), "0|0");
}

/// Each change has to start from the row as the last one left it.
#[test]
fn updates_during_a_snapshot_and_kills_at_its_end_leave_no_gap_and_no_overlap() {
    let a =
        postgres(&format!("{T} INSERT INTO t SELECT n, 0 FROM generate_series(1, 3000) n; CREATE TABLE stop (id int)"));
    let busy = "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM stop) LOOP
        UPDATE t SET v = v + 1 WHERE id IN (1, 3000, (SELECT (random() * 3000)::int)); COMMIT; PERFORM pg_sleep(0.01); END LOOP; END $$";
    let mut served = Served::new(&watching(&a, "id: int, v: int"), &[]);
    std::thread::scope(|scope| {
        scope.spawn(|| a.ask(busy));
        for delay in [0, 30, 100] {
            let snapshots = |served: &Served| served.read("log").matches("taking a snapshot").count();
            let before = snapshots(&served);
            eventually(|| snapshots(&served) > before || sent(&served, "out") >= 3000);
            std::thread::sleep(Duration::from_millis(delay));
            served.restart(&[]);
        }
        eventually(|| sent(&served, "out") > 3100);
        a.ask("INSERT INTO stop VALUES (1)");
    });
    a.ask("INSERT INTO t VALUES (0, 0)");
    let mut rows = std::collections::BTreeMap::new();
    eventually(|| {
        let messages = served.pending("out");
        rows.clear();
        for message in &messages {
            let old = rows.insert(message["body"]["id"].as_i64().unwrap(), message["body"]["v"].clone());
            assert_eq!(old.unwrap_or_default(), message["before"]["v"], "{message}");
        }
        rows.contains_key(&0)
    });
    assert_eq!(rows.iter().map(|(id, v)| format!("{id}|{v}")).join("\n"), a.ask(ROWS));
}

#[test]
fn a_locked_table_holds_up_no_other() {
    let tables = format!("{T} CREATE TABLE u (id int PRIMARY KEY)");
    // The lock would keep other tests' snapshots waiting.
    let server = start(LOGICAL);
    let (a, b) = (Database::on(&server, &tables), sqlite(&tables));
    give_whole_rows(&a);
    let _served = Served::new(&forwarding(&a, &b, &["t", "u"]), &[]);
    a.ask("INSERT INTO u VALUES (1)");
    b.comes_to("SELECT * FROM u", "1");
    let lock = Open::new(&a, "TRUNCATE u");
    a.ask("SELECT pg_sleep(3); INSERT INTO t VALUES (1, 1)");
    b.comes_to(ROWS, "1|1");
    lock.commit();
    b.comes_to("SELECT count(*) FROM u", "0");
}

#[test]
fn a_table_that_stops_giving_whole_rows_stays_writable_and_catches_up_once_mended() {
    let table = "CREATE TABLE t (id int, v int);";
    let (a, b) = (postgres(&format!("{table} INSERT INTO t VALUES (1, 1)")), sqlite(table));
    let job = Job::new(&forwarding(&a, &b, &["t"]));
    job.run();
    let _served = Served::within(job.0, &[]);
    a.ask("ALTER TABLE t REPLICA IDENTITY DEFAULT");
    a.comes_to("SELECT count(*) FROM pg_publication_rel", "0");
    a.ask("UPDATE t SET v = 2; ALTER TABLE t REPLICA IDENTITY FULL");
    b.comes_to(ROWS, "1|2");
}
