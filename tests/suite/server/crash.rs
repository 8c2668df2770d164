//! `kill -9` at random moments under load. `IQL_KILLS=200` makes it a longer run.

use std::io;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::column;
use super::served::{Served, eventually, serve_command};

/// A row goes straight on. An order waits for its payment, which the odd ones never get, so that their time runs out.
const SCRIPT: &str = r#"
    system rows { schema row = {n: int}; }
    system shop { schema order = {n: int}; schema payment = {n: int}; }
    system copy { schema row = {n: int, twice: int}; }
    system paid { schema order = {n: int}; }
    system late { schema order = {n: int}; }
    route copying { wait rows as r; transform r with \r -> {n: r.n, twice: 2 * r.n} as t; propagate t to copy; }
    route paying {
      wait shop.order as o by o.n;
      if (mod o.n 2 = 0) { wait shop.payment as p by p.n; propagate o to paid; }
      else { wait shop.payment as p by p.n timeout "1 second" { propagate o to late; } }
    }"#;
const ROWS: i64 = 50;
/// How many batches of orders come between an order and its payment, which is often in a later life of the server.
const CREDIT: i64 = 5;

/// It sends a batch again until it is acknowledged, and never after.
struct Sender {
    system: &'static str,
    batch: fn(i64) -> Vec<Value>,
    acknowledged: i64,
}

#[derive(Default)]
struct Receiver {
    system: &'static str,
    /// By `seq`.
    seen: Vec<Value>,
    acknowledged: u64,
}

fn message(schema: &str, n: i64) -> Value {
    json!({"id": format!("{schema} {n}"), "schema": schema, "action": "insert", "body": {"n": n}})
}

fn orders_and_payments(batch: i64) -> Vec<Value> {
    let payment = (batch >= CREDIT).then(|| message("payment", 2 * (batch - CREDIT)));
    [2 * batch, 2 * batch + 1].map(|n| message("order", n)).into_iter().chain(payment).collect()
}

impl Sender {
    fn step(&mut self, served: &Served) -> io::Result<()> {
        let batch = (self.batch)(self.acknowledged);
        let reply = served.try_send(self.system, &batch)?.json();
        assert!(reply["accepted"] == batch.len() || reply["repeated"] == batch.len(), "a batch is split: {reply}");
        self.acknowledged += 1;
        Ok(())
    }
}

impl Receiver {
    fn step(&mut self, served: &Served) -> io::Result<()> {
        let request = format!("GET /systems/{}/messages?wait=0.1", self.system);
        let messages = served.try_ask(Some(self.system), &request, "", "")?.lines();
        for message in &messages {
            let seq = message["seq"].as_u64().unwrap();
            assert!(seq > self.acknowledged, "{message} comes after it was acknowledged");
            if seq as usize == self.seen.len() + 1 {
                self.seen.push(message.clone());
            }
            assert_eq!(self.seen.get(seq as usize - 1), Some(message));
        }
        if let Some(last) = messages.last() {
            self.acknowledged = served.try_ack(self.system, &last["seq"])?.json()["acknowledged"].as_u64().unwrap();
        }
        Ok(())
    }
}

#[test]
fn nothing_acknowledged_is_lost_doubled_or_out_of_order() {
    let kills = std::env::var("IQL_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let (mut served, mut random) = (Served::new(SCRIPT, &[]), Rng::with_seed(kills));
    let rows = |batch: i64| (ROWS * batch..ROWS * (batch + 1)).map(|n| message("row", n)).collect();
    let mut senders = [("rows", rows as fn(i64) -> _), ("shop", orders_and_payments)].map(|(system, batch)| Sender {
        system,
        batch,
        acknowledged: 0,
    });
    let mut receivers = ["copy", "paid", "late"].map(|system| Receiver { system, ..Receiver::default() });
    let _tokens = ["rows", "shop", "copy", "paid", "late"].map(|system| served.token(system));
    for _ in 0..kills {
        std::thread::scope(|scope| {
            let served = &served;
            senders.iter_mut().for_each(|sender| drop(scope.spawn(move || while sender.step(served).is_ok() {})));
            receivers.iter_mut().for_each(|receiver| drop(scope.spawn(move || while receiver.step(served).is_ok() {})));
            std::thread::sleep(Duration::from_micros(random.u64(..500_000)));
            served.kill();
        });
        // Some die as they start, perhaps while they recover.
        if random.u8(..4) == 0 {
            let mut starting = serve_command(&served.folder, &[]).spawn().unwrap();
            std::thread::sleep(Duration::from_micros(random.u64(..300_000)));
            starting.kill().and_then(|()| starting.wait()).unwrap();
        }
        served.restart(&[]);
    }
    senders.iter_mut().for_each(|sender| (0..=CREDIT).for_each(|_| sender.step(&served).unwrap()));
    let [rows, orders] = senders.map(|sender| sender.acknowledged);
    // Only the orders whose payments are yet to come go on waiting.
    eventually(|| served.metric("iql_instances_waiting") == Some(CREDIT));
    for receiver in &mut receivers {
        eventually(|| receiver.step(&served).is_ok() && served.pending(receiver.system).is_empty());
    }
    let [copy, paid, late] = receivers.map(|receiver| receiver.seen);
    assert!(column(&copy, "n").into_iter().eq(0..ROWS * rows));
    assert!(column(&copy, "twice").into_iter().eq((0..ROWS * rows).map(|n| 2 * n)));
    assert_eq!(column(&paid, "n"), (0..orders - CREDIT).map(|batch| 2 * batch).collect_vec());
    assert_eq!(column(&late, "n"), (0..orders).map(|batch| 2 * batch + 1).collect_vec());
    assert_eq!(served.metric("iql_parked"), Some(0));
    println!("{kills} kills, {} rows, {} orders", copy.len(), 2 * orders);
}
