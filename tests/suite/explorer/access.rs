//! Who is let in, and what is never done or shown.

use serde_json::json;

use super::{Ui, code, lines, list};
use crate::cli::Folder;
use crate::server::served::Answer;

#[test]
fn only_its_own_page_is_answered() {
    let ui = Ui::new("let v = [1];");
    assert!(ui.address.starts_with("127.0.0.1:") && ui.token.len() >= 32, "{}", ui.url);
    let (own, page, port) = (ui.own_headers(), format!("GET /?token={}", ui.token), &ui.address[10..]);
    let (host, bearer) = (format!("Host: {}\r\n", ui.address), format!("Authorization: Bearer {}\r\n", ui.token));
    let from_elsewhere = |kind| format!("{host}Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: {kind}\r\n");
    for (request, headers, status) in [
        (&*page, host.clone(), 200),
        (&page, format!("Host: localhost:{port}\r\n"), 200),
        (&page, from_elsewhere("document"), 200),
        ("POST /ask", format!("{own}Origin: http://{}\r\n", ui.address), 200),
        ("GET /", host.clone(), 401),
        ("GET /?token=", host.clone(), 401),
        ("GET /status", host.clone(), 401),
        ("POST /ask", host.clone(), 401),
        ("POST /ask", format!("{host}Authorization: Bearer {}\r\n", &ui.token[1..]), 401),
        (&page, format!("Host: example.org:{port}\r\n"), 403),
        (&page, from_elsewhere("iframe"), 403),
        ("GET /assets/explorer/main.js", from_elsewhere("script"), 403),
        ("POST /ask", format!("Host: localhost.example.org:{port}\r\n{bearer}"), 403),
        ("POST /ask", format!("{own}Origin: https://example.org\r\n"), 403),
        ("POST /ask", format!("{own}Origin: http://127.0.0.1:1\r\n"), 403),
        ("POST /ask", format!("{own}Origin: null\r\n"), 403),
        ("GET /assets/../main.iql", own.clone(), 404),
    ] {
        let answer = Answer::read(ui.open(request, &headers, r#"{"for": "outline"}"#)).unwrap();
        assert_eq!(answer.status, status, "{request} with {headers}");
        assert!(answer.headers["content-security-policy"].contains("frame-ancestors 'none'"));
        assert_eq!(answer.headers["referrer-policy"], "no-referrer");
        assert!(!answer.headers.contains_key("set-cookie") && !answer.body.contains(&ui.token));
    }
    Answer::read(ui.open("POST /ask", &own, "v;")).unwrap().assert_refused(400, "this is no question");
}

#[test]
fn nothing_is_written_or_sent() {
    let ui = Ui::new(
        r#"source s(id: int) = [1, 2];
        target t = s to "t.csv";
        export [r.id + 1 | r <- s] to "e.csv";
        system a { schema x = {id: int} key (id); }
        system b at "dir:outbox/" { schema x = {id: int} key (id); }
        route copy { wait a.x as m; propagate m to b.x; }
        source live from a.x;
        send a.x insert {id: 1};"#,
    );
    let views = ui.ask("outline", json!({}))["views"].take();
    let counts = list(&views)
        .iter()
        .map(|view| format!("{} {}", view["id"], ui.ask("rows", json!({"view": view["id"]}))["table"]["count"]));
    assert_eq!(Vec::from_iter(counts), [r#""s" 2"#, r#""t" 2"#, r#""live" 0"#, r#""e.csv" 2"#]);
    assert_eq!(ui.folder.0.path().read_dir().unwrap().count(), 1);
}

#[test]
fn no_secret_and_no_other_file_is_shown() {
    let script = r#"source s(id: int) = [1];
        target t = s to "postgres://ann:hunter2@localhost/db" with {table: "t", mode: "append"};
        source f from "f.csv";"#;
    let ui =
        Ui::within(Folder::with(&[("main.iql", script), ("f.csv", "a\n1\n"), ("other.csv", "b\n")]), &["main.iql"]);
    let (rows, quoted) =
        (ui.ask("rows", json!({"view": "t"})), ui.ask("lines", json!({"view": "s", "file": "main.iql", "line": 1})));
    assert!(code(&rows["definition"]).contains("ann:*") && quoted.to_string().contains("ann:*"));
    for answer in
        [rows, quoted, ui.ask("outline", json!({})), ui.ask("diagram", json!({"views": ["t"], "columns": true}))]
    {
        assert!(!answer.to_string().contains("hunter2"), "{answer}");
    }
    for view in [json!("f"), json!(null)] {
        let answer = ui.try_ask("lines", json!({"view": view, "file": "other.csv", "line": 1}));
        assert_eq!(answer["problem"], "these rows are from no such file");
    }
}

#[test]
fn it_takes_parameters_and_refuses_wrong_calls() {
    let ui = Ui::within(
        Folder::with(&[("main.iql", "param n = 1; let v = [n];")]),
        &["main.iql", "--param", "n=7", "--threads", "1"],
    );
    assert_eq!(lines(&ui.ask("rows", json!({"view": "v"}))["table"]), ["7"]);
    for (arguments, status, words) in [
        (&["ui", "main.iql", "--param", "m=7"][..], 2, "`m`"),
        (&["ui", "none.iql"], 1, "cannot read none.iql"),
        (&["ui", "main.iql", "--port", &ui.address[10..]], 1, "cannot listen on port"),
    ] {
        let ran = ui.folder.iql(arguments);
        assert!(ran.status == status && ran.out.is_empty() && ran.err.contains(words), "{ran:?}");
    }
}

#[test]
fn work_that_nobody_waits_for_is_cancelled() {
    let (numbers, question) = (Vec::from_iter(0..2000), json!({"for": "rows", "view": "endless", "size": 1}));
    let script = "source d from \"d.csv\"; let endless = sum [mod (a.n * b.n + c.n) (e.n + 1) | a <- d; b <- d; c <- d; e <- d];";
    let rows = format!("n\n{}", itertools::join(numbers, "\n"));
    let ui = Ui::within(Folder::with(&[("main.iql", script), ("d.csv", &rows)]), &["main.iql"]);
    let waiting = ui.open("POST /ask", &ui.own_headers(), &question.to_string());
    crate::server::served::eventually(|| ui.status()["doing"] == "computing");
    drop(waiting);
    assert_eq!(ui.ask("rows", json!({"view": "d"}))["table"]["count"], 2000);
}
