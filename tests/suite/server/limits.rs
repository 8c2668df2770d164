//! Clients that send too much, too fast or too slowly, and a store without room.

use std::io::Read;

use itertools::Itertools;
use serde_json::json;

use super::served::{Answer, LINES, Served, eventually};
use super::{FORWARD, column, person};

const POST: &str = "POST /systems/hr/messages";

#[test]
fn a_body_past_the_limit_is_refused() {
    let served = Served::new(FORWARD, &["--max-body", "1KiB"]);
    let padded = |size: usize| person(1, 1).to_string().chars().pad_using(size, |_| ' ').collect::<String>();
    assert_eq!(served.try_ask(Some("hr"), POST, LINES, padded(1024)).unwrap().status, 200);
    // The larger is still being sent when its answer is.
    [1025, 8 << 20]
        .into_iter()
        .for_each(|size| served.try_ask(Some("hr"), POST, LINES, padded(size)).unwrap().assert_refused(413, "1.0 KiB"));
    let head = served.head(Some("hr"), POST, &format!("Content-Type: {LINES}\r\nTransfer-Encoding: chunked\r\n"));
    let chunked =
        |chunks| served.open(format!("{head}{}0\r\n\r\n", format!("200\r\n{}\n\r\n", padded(511)).repeat(chunks)));
    assert_eq!([2, 3].map(|chunks| Answer::read(chunked(chunks).unwrap()).unwrap().status), [200, 413]);
    assert_eq!(served.pending("crm").len(), 3);
}

#[test]
fn a_system_that_is_too_fast_is_refused_and_others_are_not() {
    let served = Served::new(FORWARD, &["--max-rate", "1", "--max-requests", "2"]);
    served.send("hr", &(0..1000).map(|id| person(id, 1)).collect_vec());
    let refused = served.try_send("hr", &[person(1000, 1)]).unwrap();
    refused.assert_refused(429, "may send 1 messages a second");
    assert!((800..1000).contains(&refused.headers["retry-after"].parse().unwrap()));
    assert_eq!(served.send("crm", &[person(1, 1)])["accepted"], 1);

    let polls =
        [(); 3].map(|()| served.open(served.head(Some("hr"), "GET /systems/hr/messages?wait=300", "")).unwrap());
    polls.iter().for_each(|poll| poll.set_nonblocking(true).unwrap());
    eventually(|| polls.iter().any(|poll| poll.peek(&mut [0]).is_ok()));
    served.ask("hr", "GET /systems/hr/messages").assert_refused(429, "2 requests open at once");
    assert_eq!(served.pending("crm").len(), 1000);
    drop(polls);
    eventually(|| served.ask("hr", "GET /systems/hr/messages").status == 200);
}

#[test]
fn a_slow_client_is_dropped_but_a_long_poll_is_not() {
    let served = Served::new(FORWARD, &["--timeout", "1s"]);
    let poll = served.open(served.head(Some("crm"), "GET /systems/crm/messages?wait=2", "")).unwrap();
    let head = served.head(Some("hr"), POST, &format!("Content-Type: {LINES}\r\nContent-Length: 1000\r\n"));
    let [silent, in_head, in_body] =
        ["", &head[..30], &format!("{head}{}\n", person(1, 1))].map(|sent| served.open(sent).unwrap());
    [silent, in_head].into_iter().for_each(|mut stream| assert_eq!(stream.read(&mut [0]).unwrap(), 0));
    Answer::read(in_body).unwrap().assert_refused(408, "within 1s");
    assert_eq!(Answer::read(poll).unwrap().lines().len(), 0);
}

#[test]
fn connections_past_the_limit_wait_their_turn() {
    let served = Served::new(FORWARD, &["--max-connections", "1", "--timeout", "1s"]);
    let mut first = served.open("").unwrap();
    assert_eq!(served.try_ask(None, "GET /health", LINES, "").unwrap().status, 200);
    first.set_nonblocking(true).unwrap();
    assert_eq!(first.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_large_request_is_taken_in_pieces_and_still_whole_or_not_at_all() {
    let served = Served::new(FORWARD, &[]);
    let line = |id: i64| format!(r#"{{"id":{},"action":"insert","body":{{"id":{id},"pay":1}}}}{:500}"#, id % 5000, "");
    let post = |last: &str| {
        served.try_ask(Some("hr"), POST, LINES, (0..6000).map(line).chain([last.into()]).join("\n")).unwrap()
    };
    post("{").assert_refused(422, "line 6001");
    post(r#"{"action":"insert","body":{"id":1,"pay":1},"cause":1}"#).assert_refused(422, "line 6001: the `cause` 1");
    assert_eq!(post("").json(), json!({"accepted": 5000, "repeated": 1000}));
    assert!(column(&served.pending("crm"), "id").into_iter().eq(0..5000));
}

#[test]
fn a_reader_that_stalls_is_dropped_and_holds_up_no_one() {
    let script =
        "system a { schema x = {text: string}; } system b { schema x = {text: string}; } dependency d = forward(a, b);";
    let mut served = Served::new(script, &[]);
    let message = |size| json!({"action": "insert", "body": {"text": "x".repeat(size)}});
    served.send("a", &[message(12 << 20)]);
    served.restart(&["--timeout", "2s"]);
    let _stalled = [(); 2].map(|()| {
        let stream = served.open(served.head(Some("b"), "GET /systems/b/messages", "")).unwrap();
        stream.peek(&mut [0]).map(|_| stream).unwrap()
    });
    served.send("a", &[message(1)]);
    served.try_ack("b", &json!(1)).unwrap().json();
    assert_eq!(served.take("b", 1)[0]["body"]["text"], "x");
}

/// Sends until it is refused. Gives the refusal, and how many messages were taken.
fn fill(served: &Served) -> (Answer, i64) {
    let send =
        |first| (served.try_send("hr", &(first..first + 500).map(|id| person(id, 1)).collect_vec()).unwrap(), first);
    (0..1_000_000).step_by(500).map(send).find(|(answer, _)| answer.status != 200).expect("it fills up")
}

fn assert_goes_on_with_room(mut served: Served, acknowledged: i64, taken: i64) {
    served.restart(&[]);
    served.send("hr", &[person(taken, 1)]);
    assert!(taken > 0 && column(&served.pending("crm"), "id").into_iter().eq(acknowledged..=taken));
}

#[test]
fn a_full_store_refuses_new_messages_and_still_delivers() {
    let served = Served::new(FORWARD, &["--max-store", "500KiB"]);
    let (refusal, taken) = fill(&served);
    refusal.assert_refused(507, "full");
    assert!(column(&served.take("crm", 100), "id").into_iter().eq(0..100));
    assert_eq!(served.try_ack("crm", &json!(200)).unwrap().status, 200);
    assert_goes_on_with_room(served, 200, taken);
}

#[test]
#[cfg(unix)]
fn a_disk_that_takes_no_more_loses_nothing() {
    use std::process::{Command, Stdio};

    let mut served = Served::new(FORWARD, &[]);
    let (serve, mut limited) = (super::served::serve_command(&served.folder, &[]), Command::new("sh"));
    limited.args(["-c", r#"ulimit -f 2000 && exec "$@""#, "sh"]).arg(serve.get_program()).args(serve.get_args());
    limited.current_dir(&served.folder.0).stdout(Stdio::piped());
    let _tokens = ["hr", "crm"].map(|system| served.token(system));
    served.restart_by(limited);
    let (refusal, taken) = fill(&served);
    refusal.assert_refused(503, "the store cannot be used");
    assert!(column(&served.pending("crm"), "id").into_iter().eq(0..taken));
    assert_goes_on_with_room(served, 0, taken);
}
