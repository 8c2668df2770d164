//! Databases that all change the same rows end with the same rows, and then fall quiet.

use fastrand::Rng;

use super::*;
use crate::server::served::eventually;

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, v int)";
const ROWS: &str = "SELECT * FROM t ORDER BY 1";

fn linked(all: &[&dyn Sql], links: &[(usize, usize, &str)]) -> String {
    let systems = all.iter().enumerate().map(|(place, database)| system(&format!("s{place}"), *database, &["t"]));
    let routes = links
        .iter()
        .map(|(from, to, policy)| format!("route r{from}{to} {{ wait s{from} as m; propagate m to s{to} {policy}; }}"));
    systems.chain(routes).join("\n")
}

fn converges(all: &[&dyn Sql], links: &[(usize, usize, &str)]) {
    let (mut served, mut rng) = (Served::new(&linked(all, links), &[]), Rng::with_seed(7));
    for time in 0..60 {
        let id = rng.u8(..4);
        all[rng.usize(..all.len())].ask(&match rng.u8(..5) {
            0 => format!("DELETE FROM t WHERE id = {id}"),
            _ => format!("INSERT INTO t VALUES ({id}, {time}) ON CONFLICT (id) DO UPDATE SET v = {time}"),
        });
        std::thread::sleep(Duration::from_millis(rng.u64(..30)));
        if time == 40 {
            served.restart(&[]);
        }
    }
    eventually(|| all.iter().map(|database| database.ask(ROWS)).all_equal());
    served.kill();
    let queues = || {
        assert_eq!(served.iql(&["run", "hub.iql"]).status, 0);
        served.iql(&["queue"]).out
    };
    assert_eq!(queues(), queues());
    assert!(
        all.iter().map(|database| database.ask(ROWS)).all_equal(),
        "{:?}",
        all.iter().map(|it| it.ask(ROWS)).collect_vec()
    );
}

#[test]
fn two_ways_between_postgres_and_sqlite() {
    converges(&[&postgres(T), &sqlite(T)], &[(0, 1, "on conflict newest v"), (1, 0, "on conflict newest v")]);
}

#[test]
fn two_ways_with_a_side_that_wins() {
    converges(&[&postgres(T), &postgres(T)], &[(0, 1, "on conflict keep source"), (1, 0, "on conflict keep target")]);
}

#[test]
fn round_a_ring_of_three() {
    converges(&[&sqlite(T), &postgres(T), &sqlite(T)], &[(0, 1, ""), (1, 2, ""), (2, 0, "")]);
}

#[test]
fn a_change_goes_round_a_ring_once() {
    let all: [&dyn Sql; 3] = [&sqlite(T), &postgres(T), &sqlite(T)];
    let job = Job::new(&linked(&all, &[(0, 1, ""), (1, 2, ""), (2, 0, "")]));
    job.run();
    all[0].ask("INSERT INTO t VALUES (1, 1); UPDATE t SET v = 2");
    job.run();
    assert_eq!(all.map(|database| database.ask(ROWS)), ["1|2"; 3]);
    let lines = job.iql(&["queue", "--format", "json"]).out;
    assert_eq!(
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["sent"].clone()).collect_vec(),
        [0, 2, 2]
    );
}

/// Each side has its own ids, a column of its own, and a trigger that counts the changes to a row.
#[test]
fn tables_that_differ_share_some_columns() {
    let a = postgres(
        "CREATE TABLE t (id serial PRIMARY KEY, email text UNIQUE, name text, at int, own text DEFAULT 'a');
        INSERT INTO t (email, name, at) VALUES ('ann', 'Ann', 2), ('bo', 'old', 1)",
    );
    let b = sqlite(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, email TEXT UNIQUE, name TEXT, at INT, changes INT DEFAULT 0);
        CREATE TRIGGER touch AFTER UPDATE OF name ON t BEGIN UPDATE t SET changes = changes + 1 WHERE id = NEW.id; END;
        INSERT INTO t (email, name, at) VALUES ('cy', 'Cy', 1), ('bo', 'Bo', 5), ('ann', 'old', 1)",
    );
    let route = r"route share(x, y) { wait x as m; transform m with \r -> {email: r.email, name: r.name, at: r.at}; propagate m to y on conflict newest at; }
        dependency ab = share(a, b); dependency ba = share(b, a);";
    let job = Job::new(
        &((system("a", &a, &["t"]) + &system("b", &b, &["t"])).replace("\"t\";", "\"t\" key (email);") + route),
    );
    let shared = "SELECT email, name FROM t ORDER BY 1";
    job.run();
    assert_eq!([a.ask(shared), b.ask(shared)], ["ann|Ann\nbo|Bo\ncy|Cy"; 2]);
    a.ask("UPDATE t SET name = 'Cyd', at = 9 WHERE email = 'cy'");
    b.ask("UPDATE t SET name = 'Cyril', at = 8 WHERE email = 'cy'; DELETE FROM t WHERE email = 'bo'");
    job.run();
    assert_eq!([a.ask(shared), b.ask(shared)], ["ann|Ann\ncy|Cyd"; 2]);
    assert_eq!(
        (a.ask("SELECT DISTINCT own FROM t"), b.ask("SELECT id, changes FROM t WHERE email = 'cy'")),
        ("a".into(), "1|2".into())
    );
}
