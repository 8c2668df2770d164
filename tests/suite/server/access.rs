//! Tokens, and what stays hidden.

use std::io::{Read, Write};
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use super::served::{ADMIN, Answer, LINES, Served, eventually, serve_command};
use super::{DIVIDING, FORWARD, person};
use crate::cli::{Folder, Ran};

#[test]
fn a_refusal_does_not_tell_what_exists() {
    let served = Served::new(FORWARD, &[]);
    served.send("hr", &[person(1, 10)]);
    let ask = |bearer, request| served.try_ask(bearer, request, LINES, r#"{"seq": 1}"#).unwrap();
    let requests = [
        "GET /systems/crm/messages",
        "GET /systems/nowhere/messages",
        "GET /systems/HR/messages?max=none",
        "POST /systems/crm/messages",
        "POST /systems/crm/ack",
        "GET /trace/hr/1",
        "GET /trace/crm/1",
        "GET /metrics",
    ];
    for (bearer, status) in [(None, 401), (Some("hr"), 403)] {
        let first = ask(bearer, requests[0]);
        assert_eq!(first.status, status);
        requests.into_iter().for_each(|request| assert_eq!(ask(bearer, request), first, "{request}"));
    }
    let without = ask(None, "GET /nothing");
    assert_eq!((without.status, &*without.headers["www-authenticate"]), (401, "Bearer"));
    for given in ["Bearer iql_wrong".into(), "Bearer ".into(), format!("Basic {}", served.token("crm"))] {
        let head = served.head(None, requests[0], &format!("Authorization: {given}\r\n"));
        assert_eq!(Answer::read(served.open(head).unwrap()).unwrap(), without);
    }
    assert_eq!(served.pending("crm").len(), 1);
    served.ask("hr", "GET /nothing").assert_refused(404, "no such path");
    served.ask("new", "GET /systems/new/messages").assert_refused(404, "the script has no system `new`");
    served.ask("new", "POST /systems/new/messages").assert_refused(404, "the script has no system `new`");
}

#[test]
fn a_revoked_token_ends_at_once() {
    let served = Served::new(FORWARD, &[]);
    assert_eq!((served.pending("hr"), served.pending("crm")), (vec![], vec![]));
    assert_eq!(served.iql(&["token", "hr", "--revoke"]), Ran::new(0, "revoked 1 token of `hr`\n", ""));
    assert_eq!(served.ask("hr", "GET /systems/hr/messages").status, 401);
    assert_eq!(served.ask("crm", "GET /systems/crm/messages").status, 200);
    assert_eq!(served.iql(&["token", "hr", "--revoke"]), Ran::new(1, "", "Error: `hr` has no token\n"));
    assert_eq!(served.iql(&["token"]).status, 2);
}

#[test]
fn the_log_is_json_without_bodies_or_tokens_and_the_store_has_no_tokens() {
    let served = Served::new(DIVIDING, &["--log-level", "debug"]);
    served.send("hr", &[person(271_828_182, 0), person(314_159_265, 7)]);
    served
        .try_send("hr", &[json!({"action": "insert", "body": {"id": "hush", "pay": 1}})])
        .unwrap()
        .assert_refused(422, "hush");
    let token = served.token("hr");
    served.try_ask(None, &format!("GET /{token}?token={token}"), LINES, "").unwrap();
    served.take("crm", 1);
    eventually(|| served.read("log").contains("/ack"));
    let log = served.read("log");
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["level"] == "WARN" && event["lane"] == "people"), "{log}");
    assert!(events.iter().any(|event| event["status"] == 422 && event["system"] == "hr"), "{log}");
    ["271828182", "314159265", "hush", &token].into_iter().for_each(|secret| assert!(!log.contains(secret), "{log}"));
    for file in std::fs::read_dir(served.folder.0.path().join("store")).unwrap() {
        assert_eq!(memchr::memmem::find(&std::fs::read(file.unwrap().path()).unwrap(), token.as_bytes()), None);
    }
}

#[test]
#[expect(deprecated, reason = "`ring` is the provider that the server is built with")]
fn it_speaks_tls() {
    let [made, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    let (key, other) = (made.signing_key.serialize_pem(), other.signing_key.serialize_pem());
    let folder =
        Folder::with(&[("hub.iql", FORWARD), ("cert.pem", &made.cert.pem()), ("key.pem", &key), ("other.pem", &other)]);
    for (cert, key, error) in [
        ("key.pem", "key.pem", "cannot read a certificate from key.pem"),
        ("cert.pem", "other.pem", "cannot use the key in other.pem"),
    ] {
        let ran = Ran::of(serve_command(&folder, &["--tls-cert", cert, "--tls-key", key]).spawn().unwrap());
        assert!(ran.status == 1 && ran.err.contains(error), "{ran:?}");
    }
    let served = Served::within(folder, &["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    // A client that has not begun its handshake holds up no other.
    let (_silent, mut roots) = (served.open("").unwrap(), RootCertStore::empty());
    roots.add(made.cert.der().clone()).unwrap();
    let config = Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth());
    let session = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    let (mut stream, head) =
        (StreamOwned::new(session, served.open("").unwrap()), served.head(Some(ADMIN), "GET /queues", ""));
    stream.write_all(head.as_bytes()).unwrap();
    assert_eq!(Answer::read(stream).unwrap().lines()[0]["system"], "crm");
    let mut plain = Vec::new();
    let _ = served.open(head).unwrap().read_to_end(&mut plain);
    assert!(!plain.starts_with(b"HTTP"));
}
