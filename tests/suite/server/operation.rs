//! Starting, stopping, reloading, parking and tracing.

use itertools::Itertools;
use serde_json::{Value, json};

use super::served::{ADMIN, Served, eventually, serve_command};
use super::{DIVIDING, FORWARD, column, person};
use crate::cli::{Folder, Ran};

#[test]
fn a_server_that_cannot_start_says_why() {
    let served = Served::new(FORWARD, &[]);
    let second = Ran::of(serve_command(&served.folder, &[]).spawn().unwrap());
    assert_eq!(second, Ran::new(1, "", "Error: cannot use the store in store: another iql process has it\n"));
    let taken = served.folder.iql(&["serve", "hub.iql", "--store", "other", "--listen", &served.address]);
    assert!(taken.status == 1 && taken.err.contains("cannot listen on 127.0.0.1:"), "{taken:?}");
    assert_eq!(served.send("hr", &[person(1, 1)])["accepted"], 1);

    let folder = Folder::with(&[("hub.iql", &FORWARD.replace("to crm", "to crn"))]);
    let faulty = Ran::of(serve_command(&folder, &[]).spawn().unwrap());
    assert!(faulty.status == 1 && faulty.out.is_empty() && faulty.err.contains("hub.iql:4"), "{faulty:?}");
    assert_eq!(folder.iql(&["queue", "--store", "store"]), Ran::new(1, "", "Error: there is no store in store\n"));
    assert_eq!(folder.iql(&["queue"]).status, 2);
}

#[test]
#[cfg(unix)]
fn sigterm_finishes_the_requests_under_way() {
    use std::io::{Read, Write};

    use super::served::{Answer, LINES};

    let mut served = Served::new(FORWARD, &[]);
    let (poll, body) = (
        served.open(served.head(Some("hr"), "GET /systems/hr/messages?wait=300", "")).unwrap(),
        person(1, 1).to_string(),
    );
    let headers = format!("Content-Type: {LINES}\r\nContent-Length: {}\r\nExpect: 100-continue\r\n", body.len());
    let (_idle, mut post) = (
        served.open("").unwrap(),
        served.open(served.head(Some("hr"), "POST /systems/hr/messages", &headers)).unwrap(),
    );
    post.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    let id = nix::unistd::Pid::from_raw(served.process.lock().unwrap().id() as i32);
    nix::sys::signal::kill(id, nix::sys::signal::SIGTERM).unwrap();
    assert_eq!(Answer::read(poll).unwrap().lines(), [] as [Value; 0]);
    post.write_all(body.as_bytes()).unwrap();
    assert_eq!(Answer::read(post).unwrap().json()["accepted"], 1);
    assert!(served.process.lock().unwrap().wait().unwrap().success());
    served.restart(&[]);
    assert_eq!(served.pending("crm").len(), 1);
}

#[test]
fn a_changed_script_is_loaded_and_a_faulty_one_is_refused() {
    let served = Served::new(FORWARD, &[]);
    served.send("hr", &[person(1, 300)]);
    served.folder.write("hub.iql", DIVIDING.replace("p.pay}", "p.wage}"));
    eventually(|| served.read("log").contains("the changed script is refused"));
    served.ask(ADMIN, "POST /reload").assert_refused(422, "wage");
    assert_eq!(served.metric("iql_script_refused"), Some(1));
    served.send("hr", &[person(2, 300)]);
    served.folder.write("hub.iql", DIVIDING);
    eventually(|| served.metric("iql_script_version") == Some(2));
    served.send("hr", &[person(3, 300)]);
    assert_eq!(column(&served.pending("crm"), "pay"), [300, 300, 100]);
    assert_eq!(served.ask(ADMIN, "POST /reload").json(), json!({"version": 2}));
    assert_eq!(served.metric("iql_script_refused"), Some(0));

    assert_eq!([2, 3].map(|seq| served.ask(ADMIN, &format!("GET /trace/crm/{seq}")).json()["version"].clone()), [1, 2]);
    assert_eq!(served.ask(ADMIN, "GET /scripts/1").json()["text"], FORWARD);
    assert_eq!(served.iql(&["queue", "script", "2"]).out, format!("# hub.iql\n{DIVIDING}\n"));
}

#[test]
fn messages_under_way_during_reloads_meet_the_script_that_runs() {
    // The fields change places, so a message that was read for one version would be garbled by the other.
    let versions = [DIVIDING.replace("{id: int, pay: int}", "{pay: int, id: int}"), DIVIDING.into()];
    let served = &Served::new(DIVIDING, &[]);
    let sent = std::thread::scope(|scope| {
        let reloads = scope.spawn(|| {
            for script in versions.iter().cycle().take(4) {
                served.folder.write("hub.iql", script);
                served.ask(ADMIN, "POST /reload").json();
            }
        });
        let mut sent = 0;
        while !reloads.is_finished() {
            served.send("hr", &(sent..sent + 200).map(|id| person(id, 300)).collect_vec());
            sent += 200;
        }
        sent
    });
    let taken = served.take("crm", sent as usize);
    assert!(column(&taken, "id").into_iter().eq(0..sent) && column(&taken, "pay").into_iter().all(|pay| pay == 100));
}

#[test]
fn a_parked_message_holds_back_its_key_until_it_is_replayed_or_dropped() {
    let served = Served::new(DIVIDING, &[]);
    served.send("hr", &[person(1, 0), person(1, 7), person(2, 300), person(3, 0), person(3, 9)]);
    assert_eq!(column(&served.take("crm", 1), "id"), [2]);
    let parked = served.ask(ADMIN, "GET /parked");
    assert_eq!(served.iql(&["queue", "parked", "--format", "json"]).out, parked.body);
    let brief = |it: &Value| json!([it["id"], it["key"], it["held"], it["message"]["body"]["pay"]]);
    assert_eq!(
        parked.lines().iter().map(brief).collect::<Value>(),
        json!([[1, [1], false, 0], [2, [1], true, 7], [3, [3], false, 0], [4, [3], true, 9]])
    );
    assert_eq!(served.ask(ADMIN, "GET /parked?after=2&max=1").json()["id"], 3);
    assert!(served.iql(&["queue", "parked"]).out.contains("by zero"));
    assert_eq!(served.iql(&["queue"]).err, "Note: 4 messages parked; see `iql queue parked`\n");

    assert_eq!(served.ask(ADMIN, "POST /parked/1/replay").json(), json!({"marked": 1}));
    assert_eq!(served.metric("iql_parked"), Some(4));
    served.ask(ADMIN, "POST /parked/3/drop").json();
    assert_eq!(served.take("crm", 1)[0]["body"], json!({"id": 3, "pay": 1}));
    assert_eq!(served.iql(&["queue", "drop", "3"]), Ran::new(1, "", "Error: no message is parked with the id 3\n"));

    served.folder.write("hub.iql", FORWARD);
    served.ask(ADMIN, "POST /reload").json();
    assert_eq!(served.iql(&["queue", "replay", "1"]).status, 0);
    assert_eq!(column(&served.take("crm", 2), "pay"), [0, 7]);
    assert_eq!(served.metric("iql_parked"), Some(0));
}

#[test]
fn a_delivered_message_is_traced_until_its_retention_ends() {
    let script = r"
        system shop { schema bought = {id: int}; schema paid = {id: int, sum: int}; }
        system dw { schema sale = {id: int, sum: int}; }
        route sales { wait all { shop.bought as b by b.id; shop.paid as p by p.id; }; propagate p to dw.sale; }";
    let mut served = Served::new(script, &[]);
    let message = |id, schema, body| json!({"id": id, "schema": schema, "action": "insert", "body": body});
    served.send("shop", &[message("b1", "bought", json!({"id": 1})), message("b2", "bought", json!({"id": 2}))]);
    served.send("shop", &[message("p2", "paid", json!({"id": 2, "sum": 5}))]);
    let (delivered, trace) = (served.take("dw", 1).remove(0), served.ask(ADMIN, "GET /trace/dw/1"));
    assert_eq!(served.iql(&["queue", "trace", "dw", "1", "--format", "json"]).out, trace.body);
    let trace = trace.json();
    assert_eq!([&trace["message"], &trace["dependency"], &trace["version"]], [&delivered, &json!("sales"), &json!(1)]);
    assert_eq!(trace["causes"].as_array().unwrap().iter().map(|cause| &cause["id"]).collect_vec(), ["b2", "p2"]);
    served.ask(ADMIN, "GET /trace/dw/2").assert_refused(404, "no message 2");

    served.restart(&["--retention", "1ms"]);
    eventually(|| served.ask(ADMIN, "GET /trace/dw/1").status == 404);
    served.send("shop", &[message("p1", "paid", json!({"id": 1, "sum": 9}))]);
    assert_eq!(served.ask(ADMIN, "GET /trace/dw/2").json()["causes"][0]["id"], "b1");
}
