//! What is said, or done again, when a part of the cluster fails.

use std::net::TcpListener;

use iql::{Answer, Options, Script, Session, Value};
use itertools::Itertools;

use super::processes::{Running, joined};
use crate::cli::{Folder, Ran, done};
use crate::server::served::eventually;

const SMALL: (&str, &str) = ("t.csv", "id\n0\n1\n2\n");
/// It takes some seconds without optimisation.
const SLOW: &str = r#"source t from "t.csv"; count [1 | a <- t; b <- t; a.id + b.id != 7]"#;

#[track_caller]
fn assert_fails(ran: &Ran, status: i32, words: &str) {
    assert!(ran.status == status && ran.out.is_empty() && ran.err.contains(words), "{ran:?}");
}

fn numbers() -> Folder {
    Folder::with(&[("t.csv", &format!("id\n{}\n", (0..8000).join("\n")))])
}

/// Starts the slow script, and waits until its last job is running.
fn slow_run(running: &Running) -> (Folder, std::process::Child) {
    let data = numbers();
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
fn a_file_that_the_script_replaces_is_read_as_it_was() {
    let (running, data) = (Running::with_workers(1), Folder::with(&[SMALL]));
    let script = r#"source t from "t.csv"; export [{id: 99}] to "t.csv"; sum [r.id | r <- t];"#;
    assert_eq!(data.iql(&["run", "-e", script, "--cluster", &running.url()]).out, "3\n");
}

#[cfg(unix)]
fn signal(process: &std::process::Child, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(process.id() as i32), signal).unwrap();
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_the_job() {
    let running = Running::with_workers(1);
    let (_data, child) = slow_run(&running);
    signal(&child, nix::sys::signal::SIGINT);
    assert_fails(&Ran::of(child), 1, "cancelled");
    eventually(|| running.jobs().iter().any(|job| job["status"] == "Failed"));
}

#[cfg(unix)]
#[test]
fn a_worker_that_falls_silent_with_rows_costs_only_time() {
    let (running, data) = (Running::with_workers(2), numbers());
    let mut session = joined(Session::new(Options::default()).unwrap(), &running.settings()[1]);
    let script = Script { folder: data.0.path().into(), ..Script::new("slow.iql", SLOW) };
    let outcomes = std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually(|| running.jobs().len() > 1);
            signal(&running.workers[0].child, nix::sys::signal::SIGSTOP);
        });
        session.evaluate(&script).unwrap()
    });
    assert!(matches!(outcomes[0].answer, Answer::Value(Value::Int(count)) if count == 8000 * 8000 - 8));
}
