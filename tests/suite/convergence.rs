//! Systems that all change the same rows, and send and apply messages at random moments, end with the same rows.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use iql::propagate::{Hub, Request, Resolution, Retention};
use iql::{Options, Script, Session};
use serde_json::{Value, json};

struct System {
    name: String,
    rows: BTreeMap<i64, Value>,
    /// What it has done and not yet sent.
    outbox: VecDeque<Value>,
}

struct World {
    session: Session,
    hub: Hub,
    systems: Vec<System>,
    /// Whether systems report the changes that they apply, as a trigger or a log does.
    echoes: bool,
    /// Round a ring they also report those that change nothing, since the next system may need them.
    is_ring: bool,
    story: Vec<String>,
}

impl World {
    fn new(count: usize, links: &[(usize, usize, &str)]) -> Self {
        let systems =
            (0..count).map(|n| format!("system s{n} {{ schema row = {{id: int, text: string, at: int}} key (id); }}"));
        let routes = links.iter().map(|(from, to, policy)| {
            let policy = if policy.is_empty() { String::new() } else { format!("on conflict {policy}") };
            format!("route r{from}{to} {{ wait s{from} as m; propagate m to s{to} {policy}; }}")
        });
        let mut session = Session::new(Options { threads: 1.try_into().ok(), ..Options::default() }).unwrap();
        let network = session.network(&Script::new("sync", systems.chain(routes).collect::<String>())).unwrap();
        let mut hub = Hub::open(None, Retention::default()).unwrap();
        hub.load(network, &mut session, 0).unwrap();
        let systems =
            (0..count).map(|n| System { name: format!("s{n}"), rows: BTreeMap::new(), outbox: VecDeque::new() });
        Self {
            session,
            hub,
            systems: systems.collect(),
            echoes: true,
            is_ring: count > 2 && links.len() == count,
            story: Vec::new(),
        }
    }

    fn commit(&mut self, requests: &[Request]) {
        let tally = self.hub.commit(requests, &mut self.session, 0).unwrap();
        tally.replies.into_iter().for_each(|reply| _ = reply.unwrap());
    }

    /// Gives the message that reports it, if it changes anything.
    fn set(&mut self, system: usize, id: i64, row: Option<Value>) -> Option<Value> {
        let rows = &mut self.systems[system].rows;
        let old = if let Some(row) = &row { rows.insert(id, row.clone()) } else { rows.remove(&id) };
        match (old, row) {
            (None, None) => None,
            (None, Some(new)) => Some(json!({"action": "insert", "body": new})),
            (Some(old), None) => Some(json!({"action": "delete", "body": old})),
            (Some(old), Some(new)) => (old != new).then(|| json!({"action": "update", "body": new, "before": old})),
        }
    }

    fn change(&mut self, system: usize, time: usize, rng: &mut Rng) {
        let id = rng.i64(0..2);
        let at = self.systems[system].rows.get(&id).map_or(0, |row| row["at"].as_i64().unwrap()) + rng.i64(0..3);
        let row = (rng.u8(..5) > 0).then(|| json!({"id": id, "text": format!("t{time}"), "at": at}));
        let message = self.set(system, id, row);
        self.story.extend(message.iter().map(|message| format!("s{system} does {message}")));
        self.systems[system].outbox.extend(message);
    }

    /// Says whether there was anything to send.
    fn send(&mut self, system: usize, most: usize) -> bool {
        let System { name, outbox, .. } = &mut self.systems[system];
        let lines: Vec<_> = outbox.drain(..most.min(outbox.len())).map(|message| message.to_string()).collect();
        self.story.extend(lines.iter().map(|line| format!("{name} sends {line}")));
        let request = Request::Send(self.hub.network().parse_lines(name, &lines.join("\n")).unwrap());
        self.commit(&[request]);
        !lines.is_empty()
    }

    /// Says whether there was anything to apply.
    fn apply(&mut self, system: usize, most: usize) -> bool {
        let name = self.systems[system].name.clone();
        let pending = self.hub.store().pending(&name, most, usize::MAX).unwrap();
        for message in &pending {
            self.story.push(format!("{name} applies {} {} {}", message.seq, message.action, message.body));
            let body: Value = serde_json::from_str(&message.body).unwrap();
            let unchanged = self.is_ring.then(|| json!({"action": message.action, "body": body}));
            let echo =
                self.set(system, body["id"].as_i64().unwrap(), Some(body).filter(|_| message.action != "delete"));
            if let Some(mut echo) = echo.or(unchanged).filter(|_| self.echoes) {
                echo["cause"] = message.seq.into();
                self.systems[system].outbox.push_back(echo);
            }
        }
        // One that does not say what it has applied sends its own changes before it acknowledges.
        if !self.echoes {
            self.send(system, usize::MAX);
        }
        pending.last().inspect(|last| self.commit(&[Request::Ack { system: name, seq: last.seq }])).is_some()
    }

    fn settle(&mut self) {
        for _ in 0..30 {
            let moved =
                (0..self.systems.len()).filter(|n| self.send(*n, usize::MAX) | self.apply(*n, usize::MAX)).count();
            if moved == 0 {
                let Some(parked) = self.hub.store().parked(0, 1).unwrap().pop() else { return };
                self.story.push(format!("replay {}", parked.reason));
                self.hub.store().resolve(None, Resolution::Replay).unwrap();
                self.commit(&[]);
            }
        }
        panic!("messages go round for ever:\n{}", self.story.join("\n"));
    }
}

fn converges(count: usize, links: &[(usize, usize, &str)], needs_echoes: bool) {
    crate::seeds::for_seeds(0..20, |seed| {
        let (mut world, mut rng) = (World::new(count, links), Rng::with_seed(seed));
        world.echoes = needs_echoes || rng.bool();
        for time in 0..rng.usize(4..40) {
            let (system, most) = (rng.usize(..count), rng.usize(1..4));
            match rng.u8(..3) {
                0 => world.change(system, time, &mut rng),
                1 => _ = world.send(system, most),
                _ => _ = world.apply(system, most),
            }
        }
        world.settle();
        let rows: Vec<_> = world.systems.iter().map(|system| json!(system.rows).to_string()).collect();
        if rows.iter().all(|it| *it == rows[0]) { Ok(()) } else { Err([world.story, rows].concat().join("\n")) }
    });
}

#[test]
fn one_side_wins() {
    converges(2, &[(0, 1, "keep source"), (1, 0, "keep target")], false);
}

#[test]
fn the_newest_wins() {
    converges(2, &[(0, 1, "newest at"), (1, 0, "newest at")], false);
}

#[test]
fn the_last_to_arrive_wins_without_a_policy() {
    converges(2, &[(0, 1, ""), (1, 0, "")], false);
}

#[test]
fn parked_conflicts_are_replayed() {
    converges(2, &[(0, 1, "park"), (1, 0, "park")], false);
}

#[test]
fn round_a_ring() {
    for policy in ["", "newest at"] {
        converges(3, &[(0, 1, policy), (1, 2, policy), (2, 0, policy)], true);
    }
}

#[test]
fn along_a_chain() {
    for (down, up) in [("keep source", "keep target"), ("newest at", "newest at"), ("park", "park")] {
        converges(3, &[(0, 1, down), (1, 0, up), (1, 2, down), (2, 1, up)], true);
    }
}

#[test]
fn through_a_master() {
    converges(3, &[(0, 1, "keep source"), (1, 0, "keep target"), (0, 2, "keep source"), (2, 0, "keep target")], true);
}
