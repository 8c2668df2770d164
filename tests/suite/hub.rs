//! The hub as a library, on a clock of the test's own.

use iql::propagate::{Hub, Millis, Request, Resolution, Retention};
use iql::{Options, Script, Session};

struct Running(Session, Hub);

impl Running {
    fn new(script: &str, retention: Retention) -> Self {
        let mut session = Session::new(Options::default()).unwrap();
        let network = session.network(&Script::new("routes", script)).unwrap();
        let mut hub = Hub::open(None, retention).unwrap();
        hub.load(network, &mut session, 0).unwrap();
        Self(session, hub)
    }

    fn commit(&mut self, requests: &[Request], now: Millis) {
        self.1.commit(requests, &mut self.0, now).unwrap().replies.into_iter().for_each(|reply| _ = reply.unwrap());
    }

    fn insert(&mut self, system: &str, bodies: impl IntoIterator<Item = impl std::fmt::Display>, now: Millis) {
        let lines: Vec<_> = bodies.into_iter().map(|body| format!(r#"{{"action":"insert","body":{body}}}"#)).collect();
        self.commit(&[Request::Send(self.1.network().parse_lines(system, &lines.join("\n")).unwrap())], now);
    }

    fn bodies(&self, system: &str) -> Vec<String> {
        self.1.store().pending(system, usize::MAX, usize::MAX).unwrap().into_iter().map(|it| it.body).collect()
    }
}

#[test]
fn a_function_leaves_arrays_and_digits_as_they_came() {
    let schema = "{id: int, price: decimal, tags: [string], lines: [{n: int}]}";
    let script = format!(
        r"system a {{ schema x = {schema}; }} system b {{ schema x = {schema}; }}
          route r {{ wait a as m; transform m with \m -> {{..m, id: m.id + 1}}; propagate m to b; }}"
    );
    let body = |id| format!(r#"{{"id":{id},"price":1.25,"tags":["z","a","z"],"lines":[{{"n":2}},null,{{"n":1}}]}}"#);
    let mut running = Running::new(&script, Retention::default());
    running.insert("a", [body(1)], 0);
    assert_eq!(running.bodies("b"), [body(2)]);
}

#[test]
fn only_the_faulty_messages_of_a_batch_are_parked() {
    let script = r"system a { schema x = {n: int}; } system b { schema x = {n: int}; }
        route r { wait a as m; transform m with \m -> {n: m.n + div 0 (mod m.n 100)}; propagate m to b; }";
    let mut running = Running::new(script, Retention::default());
    let body = |n| format!(r#"{{"n":{n}}}"#);
    running.insert("a", (1..=1000).map(body), 0);
    assert_eq!(running.bodies("b"), (1..=1000).filter(|n| n % 100 > 0).map(body).collect::<Vec<_>>());
    assert_eq!(running.1.store().parked(0, 100).unwrap().len(), 10);
}

#[test]
fn time_is_not_up_while_the_awaited_message_is_parked() {
    let script = r#"system orders { schema x = {id: int}; } system paid { schema x = {id: int}; } system late { schema x = {id: int}; }
        route r {
          wait orders as o by o.id;
          wait paid as p by p.id timeout "1 second" { propagate o to late; stop; }
          filter p with \p -> div 1 (p.id - 1) = 0;
        }"#;
    let mut running = Running::new(script, Retention::default());
    running.insert("orders", [r#"{"id":1}"#], 0);
    running.insert("paid", [r#"{"id":1}"#], 500);
    running.commit(&[], 5000);
    assert!(running.bodies("late").is_empty());
    running.1.store().resolve(None, Resolution::Drop).unwrap();
    running.commit(&[], 6000);
    assert_eq!(running.bodies("late"), [r#"{"id":1}"#]);
}

#[test]
fn only_what_is_acknowledged_and_old_is_swept() {
    let script = "system a { schema x = {n: int}; } system b { schema x = {n: int}; } route r { wait a as m; propagate m to b; }";
    let mut running = Running::new(script, Retention { time: 10_000, messages: 1000 });
    running.insert("a", (1..=4).map(|n| format!(r#"{{"n":{n}}}"#)), 0);
    running.commit(&[Request::Ack { system: "b".into(), seq: 2 }], 5000);
    let causes = |running: &Running| {
        [1, 2, 3, 4].map(|seq| running.1.store().provenance("b", seq).unwrap().map(|it| it.causes.len()))
    };
    assert_eq!(causes(&running), [Some(1); 4]);
    running.commit(&[], 20_000);
    assert_eq!(causes(&running), [None, None, Some(1), Some(1)]);
    assert_eq!([2, 3].map(|number| running.1.store().logged(number).unwrap().is_some()), [false, true]);
}

#[test]
fn an_included_stylesheet_is_part_of_the_version() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let sheet = |body: &str| {
        format!(r#"<x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">{body}</x:stylesheet>"#)
    };
    write("outer.xsl", &sheet(r#"<x:include href="inner.xsl"/>"#));
    write(
        "r.iql",
        r#"system a { schema x = xml; } system b { schema x = xml; } dependency d = forwardAs(a, b, xslt "outer.xsl");"#,
    );
    let mut hub = Hub::open(None, Retention::default()).unwrap();
    for (name, version) in [("one", 1), ("one", 1), ("two", 2)] {
        let inner = sheet(&format!(r#"<x:template match="/"><{name}/></x:template>"#));
        write("inner.xsl", &inner);
        let mut session = Session::new(Options::default()).unwrap();
        let network = session.network(&Script::read(&folder.path().join("r.iql")).unwrap()).unwrap();
        hub.load(network, &mut session, 0).unwrap();
        assert_eq!(hub.version(), version);
        assert!(hub.store().script(version).unwrap().iter().any(|(_, text)| *text == inner));
    }
}

#[test]
fn an_id_is_known_again_across_runs_of_the_log_and_restarts() {
    const COUNT: u64 = 270_000;
    let (folder, mut session) = (tempfile::tempdir().unwrap(), Session::new(Options::default()).unwrap());
    let script = "system a { schema x = {n: int}; } system b { schema x = {n: int}; }";
    let network = session.network(&Script::new("routes", script)).unwrap();
    let request = |system, numbers: &mut dyn Iterator<Item = u64>| {
        let line = |n: u64| format!("{{\"id\":{},\"action\":\"insert\",\"body\":{{\"n\":1}}}}\n", n.reverse_bits());
        Request::Send(network.parse_lines(system, &numbers.map(line).collect::<String>()).unwrap())
    };
    let mut send = |hub: &mut Hub, request| {
        hub.load(network.clone(), &mut session, 0).unwrap();
        hub.commit(&[request], &mut session, 0).map(|tally| tally.replies[0].clone().unwrap().accepted)
    };
    let open = || Hub::open(Some(folder.path()), Retention::default()).unwrap();
    let mut hub = open();
    hub.store().limit_size(200_000).unwrap();
    assert!(send(&mut hub, request("a", &mut (0..10_000))).is_err());
    hub.store().limit_size(1 << 40).unwrap();
    assert_eq!(send(&mut hub, request("a", &mut (0..COUNT))), Ok(COUNT as usize));
    assert_eq!(send(&mut hub, request("a", &mut (0..COUNT + 1000).step_by(100))), Ok(10));
    drop(hub);
    let mut hub = open();
    assert_eq!(send(&mut hub, request("a", &mut (0..COUNT + 1000).step_by(50))), Ok(10));
    assert_eq!(send(&mut hub, request("b", &mut (0..1000))), Ok(1000));
}

const JOINED: &str = "
    system a { schema x = {id: int, k: int} key (id); } system b { schema y = {k: int, n: int} key (k); }
    system out { schema o = {n: int} key (n); } source xs from a; source ys from b;
    publish {n: sum [y.n | x <- xs; y <- ys; x.k = y.k]} to out;";

fn keyed(ids: std::ops::Range<i64>, k: i64) -> impl Iterator<Item = String> {
    ids.map(move |id| format!(r#"{{"id":{id},"k":{k}}}"#))
}

#[test]
fn a_join_meets_the_rows_of_a_load_that_its_index_has_yet_to_take_in() {
    let mut running = Running::new(JOINED, Retention::default());
    running.insert("a", keyed(0..1500, 1), 0);
    running.insert("a", keyed(0..7, 2), 0);
    running.insert("b", [r#"{"k":1,"n":1}"#], 0);
    running.insert("a", keyed(1500..3000, 2), 0);
    running.commit(&[], 0);
    running.insert("b", [r#"{"k":2,"n":10000}"#], 0);
    assert_eq!(running.bodies("out").last().unwrap(), r#"{"n":15071493}"#);
}

#[test]
fn a_failed_transaction_leaves_a_view_as_it_was() {
    let mut running = Running::new(JOINED, Retention::default());
    running.insert("b", [r#"{"k":1,"n":1}"#], 0);
    let lines: Vec<_> = keyed(0..500, 1).map(|body| format!(r#"{{"action":"insert","body":{body}}}"#)).collect();
    let requests = [Request::Send(running.1.network().parse_lines("a", &lines.join("\n")).unwrap())];
    // With each page more, it gets further before the store is full.
    let size = running.1.store().size().unwrap() as u64;
    let failures = (0..).take_while(|pages| {
        running.1.store().limit_size(size + 4096 * pages).unwrap();
        running.1.commit(&requests, &mut running.0, 0).is_err()
    });
    assert!(failures.count() > 5);
    assert_eq!(running.bodies("out"), [r#"{"n":0}"#, r#"{"n":0}"#, r#"{"n":500}"#]);
}
