//! `iql`, its source and its destination crash in turn, under `pgbench`.

use std::process::{Child, Command, Stdio};

use super::*;
use crate::server::served::eventually;

const TABLES: [&str; 4] = ["pgbench_accounts", "pgbench_branches", "pgbench_history", "pgbench_tellers"];

/// Each of pgbench's transactions adds one amount to all four tables.
const SUMS: &str = "SELECT count(DISTINCT total) FROM (SELECT coalesce(sum(abalance), 0) FROM pgbench_accounts
    UNION ALL SELECT coalesce(sum(bbalance), 0) FROM pgbench_branches UNION ALL SELECT coalesce(sum(tbalance), 0) FROM pgbench_tellers
    UNION ALL SELECT coalesce(sum(delta), 0) FROM pgbench_history) AS sums (total)";

/// Its own script, for fewer accounts.
const SCRIPT: &str = r"
    \set aid random(1, 2000)
    \set tid random(1, 10)
    \set delta random(-5000, 5000)
    BEGIN;
    UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
    UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
    UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
    INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, 1, :aid, :delta, now());
    END;";

struct Load(Child);

impl Drop for Load {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn pgbench(database: &Database, arguments: &[&str]) -> Child {
    let mut command = Command::new(database.server.programs.join("pgbench"));
    command.args(arguments).arg(database.url()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn the_tables_end_equal_and_are_never_seen_between_two_transactions() {
    let servers = [start(LOGICAL), start("log_statement = none")];
    let [a, b] = servers.each_ref().map(|server| Database::on(server, ""));
    [&a, &b].into_iter().for_each(|it| assert!(pgbench(it, &["-i", "-I", "dtpf"]).wait().unwrap().success()));
    a.ask(
        "INSERT INTO pgbench_branches VALUES (1, 0); INSERT INTO pgbench_tellers SELECT n, 1, 0 FROM generate_series(1, 10) n;
        INSERT INTO pgbench_accounts SELECT n, 1, 0, '' FROM generate_series(1, 2000) n",
    );
    give_whole_rows(&a);
    let mut served = Served::new(&forwarding(&a, &b, &TABLES), &[]);
    served.folder.write("load.sql", SCRIPT);
    let script = served.folder.0.path().join("load.sql");
    let load = || Load(pgbench(&a, &["-n", "-c", "3", "-R", "150", "-T", "600", "-f", script.to_str().unwrap()]));
    let moves_on = || {
        let count = || b.ask("SELECT count(*) FROM pgbench_history").parse::<i64>().unwrap();
        let before = count();
        eventually(|| {
            assert_eq!(b.ask(SUMS), "1");
            count() > before + 30
        });
    };

    let mut running = load();
    for round in 0..2 {
        moves_on();
        served.restart(&[]);
        for (server, system, side) in [(&servers[0], "a", "source"), (&servers[1], "b", "destination")] {
            moves_on();
            let retries = of_side(&served, "retries_total", system, side);
            server.crash();
            eventually(|| of_side(&served, "retries_total", system, side) > retries + 1);
            if round == 1 {
                served.restart(&[]);
            }
            assert_eq!(of_side(&served, "connected", system, side), 0);
            server.start();
            running = load();
            eventually(|| of_side(&served, "connected", system, side) == 1);
        }
    }
    moves_on();
    drop(running);
    a.comes_to("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'", "0");
    for table in TABLES {
        let digest = format!("SELECT count(*), md5(string_agg(t::text, ' ' ORDER BY t::text)) FROM {table} t");
        b.comes_to(&digest, &a.ask(&digest));
    }
    let changes: i64 = a.ask("SELECT 2011 + 4 * count(*) FROM pgbench_history").parse().unwrap();
    assert!(sent(&served, "b") <= changes && served.metric("iql_parked") == Some(0));
    assert_eq!(served.read("log").matches("taking a snapshot").count(), TABLES.len());
}
