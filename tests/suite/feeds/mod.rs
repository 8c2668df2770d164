//! Systems at folders and at a real NATS server, through the real binary.

mod folder;
mod nats;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::server::served::{ADMIN, Served};

const ROW: &str = "{id: int, name: string} key (id)";

/// A script that forwards `a` to `b`. Each is followed by its place, if it has one.
fn forwarding(a: &str, b: &str) -> String {
    format!(
        "system a {a} {{ schema row = {ROW}; }} system b {b} {{ schema row = {ROW}; }} dependency d = forward(a, b);"
    )
}

fn insert(id: i64) -> Value {
    json!({"id": id, "action": "insert", "body": {"id": id, "name": "x"}})
}

fn ids(messages: &[Value]) -> Vec<i64> {
    messages.iter().map(|message| message["body"]["id"].as_i64().unwrap()).collect()
}

fn reasons(served: &Served) -> String {
    served.ask(ADMIN, "GET /parked").lines().iter().map(|it| it["reason"].as_str().unwrap()).join("\n")
}

/// Kills it at a random moment, and starts it again.
fn crash(served: &mut Served, random: &mut fastrand::Rng) {
    std::thread::sleep(std::time::Duration::from_millis(random.u64(..400)));
    served.restart(&[]);
}
