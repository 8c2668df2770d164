//! Messages go in, and come out once and in order.

use itertools::Itertools;
use serde_json::{Value, json};

use super::served::{ADMIN, Answer, LINES, Served, eventually};
use super::{FORWARD, column, person};

#[test]
fn a_message_comes_until_it_is_acknowledged_and_a_repeated_id_is_dropped() {
    let served = Served::new(FORWARD, &[]);
    let message = |id: i64| json!({"id": id, "schema": "person", "action": "insert", "body": {"id": id, "pay": 5}});
    assert_eq!(served.send("hr", &[message(1), message(2), message(1)]), json!({"accepted": 2, "repeated": 1}));
    assert_eq!(served.send("hr", &[message(2), message(3)]), json!({"accepted": 1, "repeated": 1}));
    let first = "{\"seq\":1,\"schema\":\"contact\",\"action\":\"insert\",\"body\":{\"id\":1,\"pay\":5}}\n";
    (0..2).for_each(|_| assert_eq!(served.ask("crm", "GET /systems/crm/messages?max=1").body, first));
    [2, 1].into_iter().for_each(|seq| drop(served.try_ack("crm", &json!(seq)).unwrap().json()));
    assert_eq!(column(&served.pending("crm"), "id"), [3]);
    served.try_ack("crm", &json!(4)).unwrap().assert_refused(422, "its last is 3");
    served.try_ack("crm", &json!("all")).unwrap().assert_refused(422, "the body has to be");
    assert_eq!(served.metric(r#"iql_messages_accepted_total{system="hr"}"#), Some(3));
    assert_eq!(served.metric(r#"iql_messages_repeated_total{system="hr"}"#), Some(2));
    assert_eq!(served.metric(r#"iql_queue_depth{system="crm"}"#), Some(1));
}

#[test]
fn one_wrong_line_refuses_its_request_and_names_its_place() {
    let served = Served::new(FORWARD, &[]);
    let post = |query: &str, kind, body: &[u8]| {
        served.try_ask(Some("hr"), &format!("POST /systems/hr/messages{query}"), kind, body).unwrap()
    };
    let after_one = |line: &[u8]| post("", LINES, &[person(1, 1).to_string().as_bytes(), b"\n", line].concat());
    after_one(br#"{"action":"insert","body":{"id":2,"pay":"much"}}"#).assert_refused(422, "line 2: body: field `pay`");
    after_one(br#"{"action":"insert","body":{"id":2"#).assert_refused(422, "line 2: ");
    after_one(b"{\"id\":\"\xff\"}").assert_refused(422, "line 2: this is not UTF-8");
    after_one(br#"{"action":"insert","body":{"id":2,"pay":1},"cause":9}"#).assert_refused(422, "line 2: the `cause` 9");
    post("?action=delete", LINES, b"").assert_refused(422, "no parameter `action`");
    post("?action=insert&id=%ff", "application/xml", b"<a/>").assert_refused(422, "not UTF-8");
    post("", "text/csv", b"1,2").assert_refused(415, "application/x-ndjson");
    for query in ["max=0", "max=x", "wait=-1", "wait=NaN", "wait=1&wait=2"] {
        served.ask("crm", &format!("GET /systems/crm/messages?{query}")).assert_refused(422, &query[..3]);
    }
    assert_eq!(served.pending("crm"), [] as [Value; 0]);
}

#[test]
fn an_xml_document_has_its_envelope_in_the_query() {
    let served = Served::new(FORWARD, &[]);
    let post = |query: &str, body| {
        served
            .try_ask(Some("hr"), &format!("POST /systems/hr/messages?{query}"), "application/xml; charset=utf-8", body)
            .unwrap()
    };
    let query = "id=a+b&schema=person&action=update&before=%3Cp+id='1'+pay='2'/%3E";
    assert_eq!(post(query, "<p id='1'><pay>3</pay></p>").json()["accepted"], 1);
    assert_eq!(post(query, "<p id='1'><pay>4</pay></p>").json()["repeated"], 1);
    post("action=insert", "<p>\n<pay></p>").assert_refused(422, "2");
    let expected = json!({"seq": 1, "schema": "contact", "action": "update", "body": {"id": 1, "pay": 3}, "before": {"id": 1, "pay": 2}});
    assert_eq!(served.pending("crm"), [expected]);
}

#[test]
fn an_xml_document_is_read_in_its_charset_and_traced_as_it_is() {
    let script = "system a { schema x = xml; } system b { schema x = xml; } dependency d = forward(a, b);";
    let served = Served::new(script, &[]);
    let post =
        |kind| served.try_ask(Some("a"), "POST /systems/a/messages?action=insert", kind, b"<p n=\"Zo\xeb\"/>").unwrap();
    post("application/xml").assert_refused(422, "not valid UTF-8");
    post("application/xml; charset=klingon").assert_refused(422, "`klingon` is unknown");
    post("text/xml; Charset=\"ISO-8859-1\"").json();
    assert_eq!(served.iql(&["queue", "trace", "b", "1"]).out.matches(" <p n=\"Zo\u{eb}\"/>").count(), 2);
}

#[test]
fn a_long_poll_ends_with_a_message_or_with_its_time() {
    let served = Served::new(FORWARD, &[]);
    assert_eq!(served.ask("crm", "GET /systems/crm/messages?wait=0.05").lines(), [] as [Value; 0]);
    let poll = served.open(served.head(Some("crm"), "GET /systems/crm/messages?wait=300", "")).unwrap();
    served.send("hr", &[person(7, 1)]);
    assert_eq!(column(&Answer::read(poll).unwrap().lines(), "id"), [7]);
}

#[test]
fn senders_at_once_each_keep_their_order_and_a_stalled_destination_holds_up_no_other() {
    let script = format!(
        "{FORWARD} system slow {{ schema row = {{id: int, pay: int}}; }} route also {{ wait hr as p; propagate p to slow; }}"
    );
    let served = &Served::new(&script, &["--batch", "25"]);
    let _unread = served.open(served.head(Some("slow"), "GET /systems/slow/messages?wait=300", "")).unwrap();
    let taken = std::thread::scope(|scope| {
        for sender in 0..4 {
            scope.spawn(move || {
                (0..500)
                    .map(|pay| person(sender, pay))
                    .collect_vec()
                    .chunks(20)
                    .for_each(|batch| drop(served.send("hr", batch)))
            });
        }
        served.take("crm", 2000)
    });
    assert!(taken.iter().map(|message| message["seq"].as_i64().unwrap()).eq(1..=2000));
    let by_sender = column(&taken, "id").into_iter().zip(column(&taken, "pay")).into_group_map();
    assert!(by_sender.values().all(|pays| pays.iter().copied().eq(0..500)));
    assert_eq!(served.metric(r#"iql_queue_depth{system="slow"}"#), Some(2000));
    assert!(served.take("slow", 2000).iter().map(|it| &it["body"]).eq(taken.iter().map(|it| &it["body"])));
}

#[test]
fn a_change_goes_once_round_a_ring_of_three() {
    let script = "
        system a { schema row = {id: int, pay: int} key (id); }
        system b { schema row = {id: int, pay: int} key (id); }
        system c { schema row = {id: int, pay: int} key (id); }
        route link(source, dest) { wait source as m; propagate m to dest on conflict newest pay; }
        dependency ab = link(a, b);
        dependency bc = link(b, c);
        dependency ca = link(c, a);";
    let served = Served::new(script, &[]);
    for (id, [first, second, third]) in (1..).zip([["a", "b", "c"], ["b", "c", "a"], ["c", "a", "b"]]) {
        served.send(first, &[person(id, 1)]);
        for system in [second, third] {
            let applied = served.take(system, 1).remove(0);
            assert_eq!(applied["body"]["id"], id);
            served.send(
                system,
                &[json!({"action": applied["action"], "body": applied["body"], "cause": applied["seq"]})],
            );
        }
        assert!(served.ask(ADMIN, "GET /queues").lines().iter().all(|queue| queue["waiting"] == 0));
    }
}

#[test]
#[cfg(unix)]
fn programs_run_beside_the_hub_in_order_and_again_after_a_crash() {
    let script = format!(
        r#"{FORWARD} system ops {{ schema job = {{name: string}}; }} system done {{ schema job = {{name: string}}; }}
        route later {{ wait hr as p; exec ["true"]; propagate p to crm; }}
        route jobs {{ wait ops as j; exec ["sh", "job.sh", j.name] with j; propagate j to done; }}"#
    );
    let mut served = Served::new(&script, &[]);
    // It waits for the file `go`, and gives up once its server is gone.
    served.folder.write(
        "job.sh",
        r#"echo "$IQL_MESSAGE_ID $1" >> ran; until [ -e go ]; do kill -0 $PPID || exit; sleep 0.05; done"#,
    );
    let job = |id, name| json!({"id": id, "action": "insert", "body": {"name": name}});
    served.send("ops", &[job("one", "$HOME; *"), job("two", "b")]);
    eventually(|| !served.read("ran").is_empty());
    served.send("hr", &[person(1, 1)]);
    assert_eq!((served.take("crm", 2).len(), served.pending("done").len()), (2, 0));
    served.restart(&[]);
    served.folder.write("go", "");
    assert_eq!(served.take("done", 2)[1]["body"]["name"], "b");
    assert_eq!(served.read("ran"), "one $HOME; *\none $HOME; *\ntwo b\n");
}
