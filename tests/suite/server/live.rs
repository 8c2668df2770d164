//! Published views in a server, and `POST /query`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::served::{ADMIN, Answer, Served, eventually};
use crate::cli::Folder;

const REVENUE: &str = r#"
    system shop { schema orders = {id: int, country: string, amount: int} key (id); }
    system dw { schema revenue = {country: string, total: int} key (country); }
    source orders from shop.orders;
    let revenue = [{country, total} | (country, total) <- gc sum [(o.country, div 100 o.amount) | o <- orders]];
    publish revenue to dw.revenue;"#;

fn order(id: i64, country: &str, amount: i64) -> Value {
    json!({"action": "insert", "body": {"id": id, "country": country, "amount": amount}})
}

fn ask(served: &Served, statements: &str) -> Answer {
    served.try_ask(Some(ADMIN), "POST /query", "text/plain", statements).unwrap()
}

#[test]
fn a_live_row_is_traced_to_its_messages_and_to_the_present_rows() {
    let served = Served::new(REVENUE, &[]);
    served.send("shop", &[order(1, "FR", 10), order(2, "DE", 1), order(3, "FR", 5)]);
    served.send("shop", &[json!({"action": "delete", "body": {"id": 1}})]);
    assert_eq!(served.take("dw", 3)[2]["body"], json!({"country": "FR", "total": 20}));
    let made = served.ask(ADMIN, "GET /trace/dw/2").json();
    assert_eq!(made["dependency"], "revenue");
    assert_eq!(super::column(made["causes"].as_array().unwrap(), "id"), [1, 3]);

    let answers = ask(&served, r#"let n = count orders; n; trace origin {country: "FR"} in revenue"#).lines();
    assert_eq!(answers[0]["value"], 2);
    assert_eq!(answers[1]["pools"][0]["values"], json!([{"id": 3, "country": "FR", "amount": 5}]));
    ask(&served, "n").assert_refused(422, "unknown name");
}

#[test]
fn a_query_only_reads_and_only_what_the_script_names() {
    let script = format!(
        r#"{REVENUE} let named = xmlFile "named.xml"; let open path = xmlFile path; let home = env "HOME";
        let url = "postgres://ann:hunter2@localhost/shop"; let homes = [(o.id, env "HOME") | o <- orders];"#
    );
    let served = Served::within(
        Folder::with(&[("hub.iql", &script), ("named.xml", "<a>1</a>"), ("other.xml", "<a>2</a>")]),
        &[],
    );
    assert_eq!(ask(&served, r#"xpath "/a" named"#).json()["value"], "1");
    assert_eq!(ask(&served, "count homes").json()["value"], 0);
    let writing = [
        r#"send shop insert {id: 1, country: "FR", amount: 1}"#,
        "receive dw",
        "publish revenue to dw",
        r#"export 1 to "x.json""#,
    ];
    let opening = [r#"source s from "other.xml""#, r#"import "hub.iql""#, r#"allow "..""#];
    writing.iter().chain(&opening).for_each(|it| ask(&served, it).assert_refused(422, "only statements that read"));
    let reading =
        [r#"xmlFile "other.xml""#, r#"open "other.xml""#, r#"map open ["other.xml"]"#, r#"xslt "other.xml" named"#];
    let secret = [r#"env "HOME""#, "home", "let h = [home]; h", "url", "explain url"];
    reading.iter().chain(&secret).for_each(|it| ask(&served, it).assert_refused(422, "only what its script names"));
    assert_eq!((served.pending("dw").len(), served.read("x.json")), (0, String::new()));
}

#[test]
fn a_slow_query_is_given_up_and_holds_up_no_message() {
    let served = Served::new(REVENUE, &["--timeout", "3s"]);
    served.send("shop", &Vec::from_iter((0..1000).map(|id| order(id, "FR", 1))));
    let endless = "count [1 | a <- orders; b <- orders; c <- orders; d <- orders; a.id + b.id < c.id + d.id]";
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| ask(&served, endless));
        served.send("shop", &[order(-1, "DE", 1)]);
        assert_eq!(served.take("dw", 2)[1]["body"]["country"], "DE");
        slow.join().unwrap().assert_refused(422, "takes longer than 3s");
    });
    eventually(|| ask(&served, "1").status == 200);
}

#[test]
fn a_fault_is_shown_everywhere_until_its_row_is_corrected() {
    let mut served = Served::new(REVENUE, &[]);
    served.send("shop", &[order(1, "FR", 10), order(2, "FR", 0)]);
    served.restart(&[]);
    let faults = |served: &Served| served.metric(r#"iql_view_faults{destination="dw.revenue"}"#);
    let fault = served.ask(ADMIN, "GET /faults").json();
    assert_eq!(
        (&fault["place"], &fault["message"]["body"]["id"], faults(&served)),
        (&json!("hub.iql:5"), &json!(2), Some(1))
    );
    assert!(served.read("log").contains("a destination lacks rows of its view"));
    assert!(served.iql(&["queue"]).err.contains("the view for `dw.revenue` fails on 1 row"));
    assert!(served.iql(&["queue", "faults"]).out.contains("division by zero"));
    served.send("shop", &[order(2, "FR", 50)]);
    assert_eq!((super::column(&served.take("dw", 2), "total"), faults(&served)), (vec![10, 12], Some(0)));
}

#[test]
fn a_changed_file_and_a_changed_view_reach_the_destination_by_themselves() {
    let script = |factor: i64| {
        let view = format!(
            "publish [{{..r, total: {factor} * r.total * f.rate}} | r <- revenue; f <- rates; f.country = r.country]"
        );
        format!(
            r#"{} to dw;"#,
            REVENUE.replace("publish revenue to dw.revenue;", &format!(r#"source rates from "rates.csv"; {view}"#))
        )
    };
    let served = Served::within(Folder::with(&[("hub.iql", &script(1)), ("rates.csv", "country,rate\nFR,2\n")]), &[]);
    let replace = |name: &str, text: &str| {
        served.folder.write("new", text);
        std::fs::rename(served.folder.0.path().join("new"), served.folder.0.path().join(name)).unwrap();
        super::column(&served.take("dw", 1), "total")
    };
    served.send("shop", &[order(1, "FR", 10)]);
    assert_eq!(super::column(&served.take("dw", 1), "total"), [20]);
    assert_eq!(replace("rates.csv", "country,rate\nFR,30\n"), [300]);
    assert_eq!(replace("hub.iql", &script(2)), [600]);
}

#[test]
fn the_destination_ends_equal_whenever_the_server_is_killed() {
    let (mut served, mut rng) = (Served::new(REVENUE, &[]), fastrand::Rng::with_seed(9));
    let mut orders = HashMap::new();
    for round in 0..5 {
        let batches = (0..8).map(|batch| {
            Vec::from_iter((0..20).map(|line| {
                let (id, country, amount) = (rng.i64(0..50), ["DE", "ES", "FR"][rng.usize(..3)], rng.i64(1..100));
                orders.insert(id, (country, 100 / amount));
                let mut message = order(id, country, amount);
                message["id"] = json!(format!("{round}.{batch}.{line}"));
                message
            }))
        });
        let (batches, last) = (Vec::from_iter(batches), rng.usize(..8));
        batches[..last].iter().for_each(|batch| drop(served.send("shop", batch)));
        std::thread::scope(|scope| {
            scope.spawn(|| served.try_send("shop", &batches[last]));
            std::thread::sleep(std::time::Duration::from_millis(rng.u64(..15)));
            served.kill();
        });
        served.restart(&[]);
        batches.iter().for_each(|batch| drop(served.send("shop", batch)));
    }
    let (mut expected, mut found) = (HashMap::new(), HashMap::new());
    orders.values().for_each(|(country, share)| *expected.entry(country.to_string()).or_default() += share);
    for message in served.pending("dw") {
        let (country, total) =
            (message["body"]["country"].as_str().unwrap().to_owned(), message["body"]["total"].as_i64());
        assert_eq!(found.insert(country, total.unwrap()), message["before"]["total"].as_i64());
    }
    assert_eq!(found, expected);
}
