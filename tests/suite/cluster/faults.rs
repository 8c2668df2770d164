//! What is said, or done again, when a part of the cluster fails.

use std::net::TcpListener;

use itertools::Itertools;

use super::processes::Running;
use crate::cli::{Folder, Ran, done};
use crate::server::served::eventually;

const SMALL: (&str, &str) = ("t.csv", "id\n0\n1\n2\n");
/// It takes some seconds without optimisation.
const SLOW: &str = r#"source t from "t.csv"; count [1 | a <- t; b <- t; a.id + b.id != 7]"#;

#[track_caller]
fn assert_fails(ran: &Ran, status: i32, words: &str) {
    assert!(ran.status == status && ran.out.is_empty() && ran.err.contains(words), "{ran:?}");
}

/// Starts the slow script, and waits until its last job is running.
fn slow_run(running: &Running) -> (Folder, std::process::Child) {
    let data = Folder::with(&[("t.csv", &format!("id\n{}\n", (0..8000).join("\n")))]);
    let child = data.command(&["run", "-e", SLOW, "--cluster", &running.url()]).spawn().unwrap();
    eventually(|| running.jobs().len() > 1);
    (data, child)
}

#[test]
fn a_killed_worker_costs_only_time() {
    let mut running = Running::with_workers(2);
    let (_data, child) = slow_run(&running);
    running.workers.pop();
    assert_eq!(Ran::of(child), done(&format!("{}\n", 8000 * 8000 - 8)));
}

#[test]
fn without_its_only_worker_or_its_scheduler_a_query_fails() {
    let mut running = Running::with_workers(1);
    let (_data, child) = slow_run(&running);
    running.workers.pop();
    assert_fails(&Ran::of(child), 1, "has no worker");

    let running = Running::with_workers(1);
    let (_data, child) = slow_run(&running);
    drop(running.scheduler);
    assert_fails(&Ran::of(child), 1, "cannot reach a scheduler");
}

#[test]
fn a_wrong_address_is_said_plainly() {
    let (data, taken) = (Folder::with(&[SMALL]), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    assert_fails(&data.iql(&["cluster", "scheduler", "--listen", &address]), 1, "cannot listen on");
    drop(taken);
    let unreachable = format!("cannot reach a scheduler at {address}: Connection refused");
    assert_fails(&data.iql(&["run", "-e", "1", "--cluster", &format!("df://{address}")]), 1, &unreachable);
    assert_fails(&data.iql(&["cluster", "worker", "--scheduler", &address]), 1, &unreachable);
    assert_fails(&data.iql(&["run", "-e", "1", "--cluster", "nowhere"]), 2, "such as df://");
}

#[test]
fn a_fault_in_the_data_is_told_as_in_one_process() {
    let (running, data) = (Running::with_workers(2), Folder::with(&[SMALL]));
    let call = ["run", "-e", r#"source t from "t.csv"; [div 1 r.id | r <- t]"#];
    let alone = data.iql(&call);
    assert_fails(&alone, 1, "zero");
    assert_eq!(data.iql(&[&call[..], &["--cluster", &running.url()]].concat()), alone);
}

#[test]
fn a_worker_refuses_another_version_of_a_file() {
    let (running, data) = (Running::with_workers(1), Folder::with(&[SMALL]));
    let session = iql::Session::new(iql::Options::default()).unwrap();
    let mut session = super::processes::joined(session, &running.settings()[0]);
    let text = r#"source t from "t.csv"; 1; sum [r.id | r <- t];"#;
    let errors = session.run(&iql::Script { folder: data.0.path().into(), ..iql::Script::new("t.iql", text) }, |_| {
        data.write("t.csv", "id\n7\n8\n99\n");
        std::ops::ControlFlow::Continue(())
    });
    assert_eq!(errors.unwrap_err()[0].title, "on a worker, t.csv: this is not the version that the script has read");
}
