//! What holds for both kinds of database.

use super::*;
use crate::server::served::eventually;

type Make = fn(&str) -> Box<dyn Sql>;

/// Runs a test on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($test:ident),*) => {
        mod on_sqlite { $(#[test] fn $test() { super::$test(|sql| Box::new(super::sqlite(sql))) })* }
        mod on_postgres { $(#[test] fn $test() { super::$test(|sql| Box::new(super::postgres(sql))) })* }
    };
}

on_both!(
    a_snapshot_is_followed_by_each_change_with_whole_rows,
    a_new_key_leaves_no_old_row,
    columns_that_a_body_lacks_stay,
    a_table_without_a_key_keeps_its_copies,
    a_refused_row_holds_back_only_its_key,
    rows_that_refer_to_one_another_all_arrive,
    a_deferred_constraint_parks_only_the_row_at_fault,
    a_huge_transaction_that_is_cut_short_arrives_once_and_whole,
    a_snapshot_that_is_cut_short_leaves_no_stale_row,
    a_new_column_stops_its_table_until_a_snapshot,
    a_new_snapshot_mends_the_destination,
    a_destination_that_is_restored_gets_its_messages_again,
    a_table_that_the_script_adds_gets_a_snapshot
);

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, v int);";
const ROWS: &str = "SELECT * FROM t ORDER BY 1, 2";

fn many(count: usize) -> String {
    format!(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) INSERT INTO t SELECT i, 1 FROM n;"
    )
}

fn a_snapshot_is_followed_by_each_change_with_whole_rows(make: Make) {
    let a = make(&format!("{T} INSERT INTO t VALUES (1, 10), (2, NULL)"));
    let job = Job::new(&watching(&*a, "id: int, v: int"));
    assert_eq!(job.0.iql(&["run", "hub.iql", "--format", "json"]).out, "{\"kind\":\"messages\",\"messages\":[]}\n");
    assert_eq!(job.run(), ["insert 1,10", "insert 2,null"]);
    a.ask("INSERT INTO t VALUES (3, 30); UPDATE t SET v = 31 WHERE id = 3; DELETE FROM t WHERE id = 1");
    a.ask("BEGIN; DELETE FROM t; ROLLBACK");
    assert_eq!(job.run(), ["insert 3,30", "update 3,31 from 3,30", "delete 1,10"]);
    assert_eq!(job.run(), [""; 0]);
}

fn a_new_key_leaves_no_old_row(make: Make) {
    let (a, b) = (make(&format!("{T} INSERT INTO t VALUES (1, 10), (2, 20)")), make(T));
    let job = Job::new(&forwarding(&*a, &*b, &["t"]));
    job.run();
    a.ask("UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2");
    job.run();
    assert_eq!(b.ask(ROWS), "1|20\n3|10");
}

fn columns_that_a_body_lacks_stay(make: Make) {
    let b = make(
        "CREATE TABLE t (id int PRIMARY KEY DEFAULT 9, email text, name text, note text NOT NULL DEFAULT 'new', must int NOT NULL);
        INSERT INTO t VALUES (1, 'ann@x', 'Ann', 'kept', 5)",
    );
    let job = Job::new(&format!(
        r#"system hr {{ schema person = {{email: string, name: string}}; }}
        system b at "{}" {{ schema t = table "t" key (email); }}
        dependency d = forward(hr, b);
        send hr insert {{email: "ann@x", name: "Ann Lee"}};"#,
        b.at()
    ));
    job.run();
    assert_eq!(b.ask(ROWS), "1|ann@x|Ann Lee|kept|5");
}

fn a_table_without_a_key_keeps_its_copies(make: Make) {
    let table = "CREATE TABLE t (k char(3), v decimal(6, 2));";
    let (a, b) =
        (make(&format!("{table} INSERT INTO t VALUES ('a', 1), ('a', 1), ('b', NULL), ('b', NULL)")), make(table));
    let job = Job::new(&forwarding(&*a, &*b, &["t"]));
    job.run();
    a.ask("INSERT INTO t VALUES ('c', 1.5), ('c', 1.5); UPDATE t SET v = 2 WHERE k = 'a'; DELETE FROM t WHERE v IS NULL; INSERT INTO t VALUES ('b', NULL)");
    job.run();
    assert_eq!((b.ask(ROWS), b.ask("SELECT count(*) FROM t")), (a.ask(ROWS), "5".into()));
    assert_eq!(job.iql(&["queue", "snapshot", "a"]).status, 0);
    job.run();
    assert_eq!(b.ask(ROWS), a.ask(ROWS));
}

fn a_refused_row_holds_back_only_its_key(make: Make) {
    let a = make(T);
    let b = make(
        "CREATE TABLE known (v int PRIMARY KEY); INSERT INTO known VALUES (1); CREATE TABLE t (id int PRIMARY KEY, v int REFERENCES known CHECK (v > 0))",
    );
    let job = Job::new(&forwarding(&*a, &*b, &["t"]));
    job.run();
    a.ask("INSERT INTO t VALUES (1, 1), (2, 7), (4, 1)");
    job.run();
    a.ask("INSERT INTO t VALUES (3, -1)");
    job.run();
    a.ask("UPDATE t SET v = 8 WHERE id = 2; UPDATE t SET v = 1 WHERE id = 3; DELETE FROM t WHERE id = 1");
    job.run();
    assert_eq!(b.ask(ROWS), "4|1");
    let (ids, reasons): (Vec<_>, Vec<_>) =
        job.parked().into_iter().map(|(id, reason)| (id, reason.to_lowercase())).unzip();
    assert_eq!(reasons.len(), 4);
    reasons
        .iter()
        .zip(["foreign key", "check", "waits behind", "waits behind"])
        .for_each(|(it, word)| assert_mentions(it, &[word]));

    b.ask("INSERT INTO known VALUES (7), (8)");
    job.iql(&["queue", "replay", &ids[0]]);
    job.run();
    assert_eq!((b.ask(ROWS), job.parked().len()), ("2|8\n4|1".into(), 2));
    job.iql(&["queue", "drop", &ids[1]]);
    job.run();
    assert_eq!((b.ask(ROWS), job.parked().len()), (a.ask(ROWS), 0));
}

fn rows_that_refer_to_one_another_all_arrive(make: Make) {
    let tables = "CREATE TABLE parent (id int PRIMARY KEY, boss int REFERENCES parent, name text UNIQUE);
        CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE)";
    let (a, b) = (make(tables), make(tables));
    a.ask("INSERT INTO parent VALUES (1, NULL, 'x'), (2, NULL, 'y'); UPDATE parent SET boss = 2 WHERE id = 1; INSERT INTO child VALUES (1, 1)");
    let job = Job::new(&forwarding(&*a, &*b, &["child", "parent"]));
    job.run();
    a.ask(
        "UPDATE parent SET name = 'z' WHERE id = 1; UPDATE parent SET name = 'x' WHERE id = 2; UPDATE parent SET name = 'y' WHERE id = 1;
        INSERT INTO child VALUES (2, 2); INSERT INTO parent VALUES (3, 2, 'w'); INSERT INTO child VALUES (3, 3);
        UPDATE child SET parent = 3 WHERE id = 1; DELETE FROM parent WHERE id = 1",
    );
    job.run();
    assert_eq!(b.ask("SELECT * FROM parent ORDER BY 1"), "2||x\n3|2|w");
    assert_eq!((b.ask("SELECT * FROM child ORDER BY 1"), job.parked()), ("1|3\n2|2\n3|3".into(), vec![]));
}

fn a_deferred_constraint_parks_only_the_row_at_fault(make: Make) {
    let a = make(&format!("{T} INSERT INTO t VALUES (1, 1), (2, 99), (3, 1)"));
    let b = make("CREATE TABLE t (id int PRIMARY KEY, v int REFERENCES t DEFERRABLE INITIALLY DEFERRED)");
    let job = Job::new(&forwarding(&*a, &*b, &["t"]));
    job.run();
    assert_eq!((b.ask(ROWS), job.parked().len()), ("1|1\n3|1".into(), 1));
}

const MANY: usize = 12_000;

/// Starts a server whose store fills up in the middle of what comes next, and waits for that.
fn cut_short(job: Job, b: &dyn Sql, before: &str) -> Served {
    let served = Served::within(job.0, &["--max-store", "1200KiB"]);
    eventually(|| of_side(&served, "retries_total", "a", "source") > 0);
    assert!((1000..MANY as i64).contains(&sent(&served, "b")), "{}", served.read("log"));
    assert_eq!(b.ask("SELECT count(*) FROM t"), before);
    served
}

/// In PostgreSQL's log, the rows that one `COPY` puts on a page share a position.
fn a_huge_transaction_that_is_cut_short_arrives_once_and_whole(make: Make) {
    let (a, b) = (make("CREATE TABLE t (id int, v int)"), make("CREATE TABLE t (id int, v int)"));
    let job = Job::new(&forwarding(&*a, &*b, &["t"]));
    job.run();
    a.ask(&if a.at().starts_with("sqlite") { many(MANY) } else { format!("COPY t (id) FROM PROGRAM 'seq {MANY}'") });
    let mut served = cut_short(job, &*b, "0");
    served.restart(&[]);
    b.comes_to("SELECT count(*) > 0 OR NULL FROM t", if a.at().starts_with("sqlite") { "1" } else { "t" });
    assert_eq!(b.ask("SELECT count(*), count(DISTINCT id) FROM t"), format!("{MANY}|{MANY}"));
    assert_eq!(sent(&served, "b"), MANY as i64);
}

fn a_snapshot_that_is_cut_short_leaves_no_stale_row(make: Make) {
    let (a, b) = (make(&format!("{T} {}", many(MANY))), make(T));
    let mut served = cut_short(Job::new(&forwarding(&*a, &*b, &["t"])), &*b, "0");
    served.kill();
    a.ask("DELETE FROM t WHERE id = 1; UPDATE t SET v = 5 WHERE id = 2");
    served.restart(&[]);
    b.comes_to("SELECT count(*), sum(v), min(id) FROM t", &format!("{}|{}|2", MANY - 1, MANY + 3));
    assert_eq!(sent(&served, "b"), MANY as i64 + 2);
}

fn a_new_column_stops_its_table_until_a_snapshot(make: Make) {
    let tables = format!("{T} CREATE TABLE u (id int PRIMARY KEY);");
    let (a, b) = (make(&format!("{tables} INSERT INTO t VALUES (1, 10), (2, 20)")), make(&tables));
    let served = Served::new(&forwarding(&*a, &*b, &["t", "u"]), &[]);
    b.comes_to(ROWS, "1|10\n2|20");
    a.ask("ALTER TABLE t ADD COLUMN w int DEFAULT 7");
    eventually(|| of_side(&served, "tables_stopped", "a", "source") == 1);
    assert_mentions(&served.read("log"), &["a.t", "columns have changed", "iql queue snapshot a"]);
    a.ask("UPDATE t SET v = 11 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 30, 3); INSERT INTO u VALUES (1)");
    b.comes_to("SELECT * FROM u", "1");
    assert_eq!(b.ask(ROWS), "1|10\n2|20");

    b.ask("ALTER TABLE t ADD COLUMN w int");
    assert_eq!(served.iql(&["queue", "snapshot", "a"]).status, 0);
    b.comes_to(ROWS, "1|11|7\n3|30|3");
    eventually(|| served.metric("iql_parked") == Some(0));
}

fn a_new_snapshot_mends_the_destination(make: Make) {
    let (a, b) = (make(&format!("{T} INSERT INTO t VALUES (1, 10), (2, 20)")), make(T));
    let job = Job::new(&forwarding(&*a, &*b, &["t"]));
    job.run();
    b.ask("DELETE FROM t WHERE id = 1; UPDATE t SET v = 0");
    assert_mentions(&job.iql(&["queue", "snapshot", "b"]).err, &["no adaptor has read a system `b`"]);
    job.iql(&["queue", "snapshot", "a"]);
    job.run();
    assert_eq!(b.ask(ROWS), "1|10\n2|20");

    assert_mentions(&job.iql(&["detach", "hub.iql"]).out, &["a: removed the", "b: removed the table iql_applied"]);
    assert_eq!(job.0.iql(&["detach", "hub.iql", "--any-store"]).out, "there was nothing to remove\n");
    a.ask("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 30)");
    job.run();
    assert_eq!(b.ask(ROWS), "2|20\n3|30");
}

fn a_destination_that_is_restored_gets_its_messages_again(make: Make) {
    let (a, b) = (make(&format!("{T} INSERT INTO t VALUES (1, 10)")), make(T));
    let job = Job::new(&forwarding(&*a, &*b, &["t"]));
    job.run();
    let progress = b.ask("SELECT progress FROM iql_applied");
    a.ask("INSERT INTO t VALUES (2, 20)");
    job.run();
    b.ask(&format!("DELETE FROM t WHERE id = 2; UPDATE iql_applied SET progress = '{progress}'"));
    a.ask("INSERT INTO t VALUES (3, 30)");
    job.run();
    assert_eq!(b.ask(ROWS), a.ask(ROWS));
}

fn a_table_that_the_script_adds_gets_a_snapshot(make: Make) {
    let tables = format!("{T} CREATE TABLE u (id int PRIMARY KEY);");
    let (a, b) = (make(&format!("{tables} INSERT INTO t VALUES (1, 10); INSERT INTO u VALUES (1)")), make(&tables));
    let served = Served::new(&forwarding(&*a, &*b, &["t"]), &[]);
    b.comes_to(ROWS, "1|10");
    served.folder.write("hub.iql", forwarding(&*a, &*b, &["t", "u"]));
    a.ask("INSERT INTO t VALUES (2, 20); INSERT INTO u VALUES (2)");
    b.comes_to("SELECT * FROM u ORDER BY 1", "1\n2");
    b.comes_to(ROWS, "1|10\n2|20");
    assert_eq!(sent(&served, "b"), 4);
}
