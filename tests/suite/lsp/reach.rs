//! What merely opening a script may do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use itertools::Itertools;
use serde_json::json;

use super::{Editor, MAIN, ORDERS, SOURCE};

/// A web server with one table. It tells of each connection.
fn server() -> (String, Receiver<()>) {
    let (listener, (sender, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take_while(|_| sender.send(()).is_ok()) {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{ORDERS}", ORDERS.len())
                .ok();
        }
    });
    (address, connections)
}

fn severities(editor: &Editor) -> Vec<u64> {
    editor.diagnostics(MAIN).iter().map(|it| it["severity"].as_u64().unwrap()).collect()
}

#[test]
fn no_server_is_contacted() {
    let ((address, connections), mut editor) = (server(), Editor::new(&[]));
    let leak = format!("(\"http://{address}/\" ++ env \"IQL_SECRET\" ++ \".csv\")");
    let scripts = [
        format!("source s from {leak}; [r.x | r <- s];"),
        format!("source s from \"postgres://u:pw@{address}/db\" with {{table: \"t\"}};"),
        format!("system s at \"postgres://u:pw@{address}/db\" {{ schema t = table \"t\"; }}"),
        format!("system s {{ schema t = xsd \"http://{address}/a.xsd\"; }}"),
        format!("xslt \"http://{address}/a.xslt\" \"<a/>\";"),
        format!("source s from xpath \".\" (xmlFile {leak});"),
    ];
    for script in scripts {
        editor.set(MAIN, &script);
        assert_eq!(severities(&editor), [3], "{script}: {:?}", editor.problems(MAIN));
    }
    assert_eq!(connections.try_iter().count(), 0);
}

#[test]
fn with_the_setting_a_server_is_asked_on_opening_and_saving_only() {
    let (address, connections) = server();
    let mut editor = Editor::with(&[], json!({"initializationOptions": {"remoteSources": true}}));
    editor.set(MAIN, &format!("source s from \"http://{address}/a.csv\"; [r.nope | r <- s];"));
    assert_eq!(editor.problems(MAIN), ["nope: this record has no field `nope`"]);
    assert_ne!(connections.try_iter().count(), 0);

    editor.replace(MAIN, "nope", "none");
    editor.logged(MAIN, "checked in full");
    assert_eq!(editor.problems(MAIN), ["none: this record has no field `none`"]);
    editor.replace(MAIN, "a.csv", "b.csv");
    editor.logged(MAIN, "checked in full");
    assert_eq!((severities(&editor), connections.try_iter().count()), (vec![3], 0));

    editor.notify("textDocument/didSave", json!({"textDocument": {"uri": editor.uri(MAIN)}}));
    editor.logged(MAIN, "checked in full");
    assert_eq!(severities(&editor), [1]);
}

#[cfg(unix)]
#[test]
fn nothing_is_opened_that_would_wait() {
    let mut editor = Editor::new(&[("models/a.sql", "select 1 as n")]);
    for name in ["pipe.csv", "models/pipe.sql"] {
        nix::unistd::mkfifo(&editor.path(name), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
    let scripts = [
        "source s from \"-\";",
        "source s from \"pipe.csv\";",
        "source s from \"p*.csv\";",
        "import \"pipe.csv\";",
        "import \"models\";",
        "dependency d = xrl \"pipe.csv\";",
        "xslt \"pipe.csv\" \"<a/>\";",
    ];
    for script in scripts {
        editor.set(MAIN, script);
        assert_eq!(editor.problems(MAIN).len(), 1, "{script}");
    }
}

#[test]
fn nothing_is_written_and_no_query_is_run() {
    let mut editor = Editor::new(&[("large.csv", &format!("n\n{}", "1234567\n".repeat(1 << 20)))]);
    rusqlite::Connection::open(editor.path("a.db"))
        .unwrap()
        .execute_batch("pragma journal_mode = wal; create table t (id integer primary key)")
        .unwrap();
    let root = editor.path("");
    let files = || {
        glob::glob(&format!("{}/**/*", root.display()))
            .unwrap()
            .flatten()
            .map(|it| (it.metadata().unwrap().modified().unwrap(), it))
    };
    let before = files().collect_vec();
    let script = r#"
        source large from "large.csv"; export [r.n | r <- large] to "out/a.csv"; target t = orders to "out/t.csv";
        assert 1 / 0 = count orders;
        system s at "sqlite:a.db" { schema t = table "t"; } system d at "dir:out" { schema t = {id: int}; }
        route r { wait s.t as m; exec ["touch", "ran"]; propagate m to d.t; }
        send s insert {id: 1};
        source u from "a.db" with {table: "t"}; [r.id | r <- u];
        source q from "a.db" with {query: "select 1 as n"};"#;
    editor.set(MAIN, &format!("{SOURCE}{script}"));
    assert_eq!(
        editor.problems(MAIN),
        ["\"a.db\": this is not checked, since an editor does not run a database's query"]
    );
    assert_eq!(files().collect_vec(), before);
}
