//! The monitor, the settings, tokens, parked messages and histories.

use itertools::Itertools;
use serde_json::json;

use super::each;
use crate::server::served::{ADMIN, Answer, Served, eventually};
use crate::server::{DIVIDING, FORWARD, person};

#[test]
fn the_monitor_has_depths_lag_and_rates() {
    let served = Served::new(FORWARD, &[]);
    served.send("hr", &[person(1, 1), person(2, 1), person(3, 1)]);
    served.take("crm", 1);
    let sums = |queue: usize| {
        let traffic = served.get("monitor")["queues"][queue]["traffic"].take();
        [0, 1].map(|way| traffic[way].as_array().unwrap().iter().map(|count| count.as_i64().unwrap()).sum::<i64>())
    };
    eventually(|| [sums(0), sums(1)] == [[0, 3], [3, 0]]);
    let monitor = served.get("monitor");
    assert!(each(&monitor["queues"], "waiting") == ["2", "0"] && monitor["lag"].is_i64(), "{monitor}");
}

#[test]
fn the_monitor_tells_why_an_adaptor_is_down_and_where_a_view_fails() {
    let more = r#"source people from hr; system out at "dir:hub.iql/out" { schema n = {n: int}; }
        publish [{n: div 1 p.pay} | p <- people] to out;"#;
    let served = Served::new(&format!("{FORWARD}{more}"), &[]);
    served.send("hr", &[person(1, 0), person(2, 1)]);
    eventually(|| served.get("monitor")["adaptors"][0]["reason"].to_string().contains("hub.iql/out"));
    let monitor = served.get("monitor");
    assert_eq!([&monitor["views"][0]["faults"], &monitor["faults"][0]["message"]], [1, 1]);
}

#[test]
fn a_setting_changes_at_once_and_until_the_server_stops() {
    let mut served = Served::new(FORWARD, &["--max-store", "1GiB"]);
    let set = |flag: &str, value: &str| served.post("settings", &json!({"flag": flag, "value": value}));
    let values = |served: &Served| each(&served.get("settings")["settings"], "value");
    let first = values(&served);
    assert!(["1GiB", "16MiB", "7days"].iter().all(|value| first.contains(&value.to_string())), "{first:?}");
    set("batch", "0").assert_refused(422, "`--batch`: expected a whole number");
    set("listen", "127.0.0.1:0").assert_refused(422, "no setting that can be changed");
    set("edits", "any").assert_refused(422, "no setting that can be changed");

    let many = (0..2000).map(|id| person(id, 1)).collect_vec();
    set("max-store", "1KiB").json();
    served.try_send("hr", &many).unwrap().assert_refused(507, "full");
    set("max-store", "").json();
    set("max-rate", "1").json();
    served.send("hr", &many);
    served.try_send("hr", &many).unwrap().assert_refused(429, "1 messages a second");
    set("retain-messages", "1").json();
    served.take("crm", 2000);
    eventually(|| served.ask(ADMIN, "GET /trace/crm/1").status == 404);
    served.restart(&["--max-store", "1GiB"]);
    assert_eq!(values(&served), first);
}

#[test]
fn a_new_system_gets_a_token_of_its_own() {
    let served = Served::new(FORWARD, &[]);
    let new = json!({"system": "new"});
    served.post("token", &new).assert_refused(404, "no system `new`");
    served.apply(&served.adding("system", "system new { schema s = xml; }"));
    let header = format!("Authorization: Bearer {}\r\n", served.post("token", &new).json()["token"].as_str().unwrap());
    let status = |request| Answer::read(served.open(served.head(None, request, &header)).unwrap()).unwrap().status;
    assert_eq!(
        ["GET /systems/new/messages", "GET /systems/hr/messages", "GET /console/status"].map(status),
        [200, 403, 403]
    );
    assert_eq!(served.post("revoke", &new).json(), json!({"revoked": 1}));
    assert_eq!(status("GET /systems/new/messages"), 401);
}

#[test]
fn parked_messages_are_listed_and_resolved_by_dependency() {
    let other = r"route other { wait hr.person as p; filter p with \p -> div 1 p.pay > 5; }";
    let served = Served::new(&format!("{DIVIDING}{other}"), &[]);
    served.send("hr", &(0..60).map(|id| person(id, 0)).collect_vec());
    let first = served.get("parked?lane=people");
    assert_eq!(
        [&first["total"], &first["more"], &first["lanes"]],
        [&json!(60), &json!(true), &json!([["other", 60], ["people", 60]])]
    );
    let rest = served.get(&format!("parked?lane=people&after={}", first["items"][49]["id"]));
    assert_eq!((each(&rest["items"], "key")[9].as_str(), &rest["more"]), ("[59]", &json!(false)));

    served.apply(&served.replacing("dependency", "people", "mod 1000 p.pay", "p.pay"));
    assert_eq!(served.ask(ADMIN, "POST /parked/all/replay?lane=people").json()["marked"], 60);
    assert_eq!((served.pending("crm").len(), &served.get("status")["parked"]), (60, &json!(60)));
}

#[test]
fn a_history_leads_both_ways() {
    let pairs = "system pay { schema paid = {id: int}; } system dw { schema s = {id: int}; }
        route paired { wait hr.person as p by p.id; wait pay.paid as m by m.id; propagate m to dw; }";
    let served = Served::new(&format!("{DIVIDING}{pairs}"), &[]);
    served.send("hr", &[json!({"id": "m1", "action": "insert", "body": {"id": i64::MAX, "pay": 7}}), person(2, 0)]);
    served.send("hr", &(10..70).map(|id| person(id, 1)).collect_vec());
    served.send("pay", &[json!({"action": "insert", "body": {"id": i64::MAX}})]);

    assert_eq!(each(&served.get("messages?search=m1")["items"], "body"), [format!(r#"{{"id":{},"pay":7}}"#, i64::MAX)]);
    assert_eq!(each(&served.get("message?number=1")["made"], "dependency"), ["people", "paired"]);
    assert_eq!(each(&served.get("message?number=63")["made"], "system"), ["dw"]);
    assert_eq!(each(&served.get("message?to=dw&number=1")["causes"], "number"), ["1", "63"]);
    let stuck = served.get("message?number=2");
    assert_eq!((each(&stuck["parked"], "lane"), &stuck["waiting"]), (vec!["people".into()], &json!(["paired"])));
    for (list, count) in [("from=hr", 62), ("to=crm", 61)] {
        let first = served.get(&format!("messages?{list}"));
        let rest = served.get(&format!("messages?{list}&before={}", first["next"]));
        let numbers = [each(&first["items"], "number"), each(&rest["items"], "number")].concat();
        assert!(
            numbers == (1..=count).rev().map(|number| number.to_string()).collect_vec() && rest["next"].is_null(),
            "{numbers:?}"
        );
    }
    served.ask(ADMIN, "GET /console/message?number=99").assert_refused(404, "no message 99");
}
