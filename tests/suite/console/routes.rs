//! The graphs of routes, and their trials.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{STAFF, each};
use crate::cli::Folder;
use crate::server::served::{ADMIN, Served};

pub const EVERY_STEP: &str = r#"
system a { schema x = {id: int} key (id); schema y = {id: int} key (id); }
system b { schema z = {id: int} key (id); }
route every {
  wait a.x as m by m.id;
  while (m.id < 3) { transform m with \m -> {id: m.id + 1}; }
  if (m.id = 3) { exec ["touch", "ran"] with m; } else { terminate; }
  choice {
    sequence { filter m with \m -> m.id > 5; stop; }
    wait any { a.y as n by n.id; b.z as n by n.id; } timeout "1 hour" { wait for "1 day"; }
  }
  parallel { propagate m to [b.z, a.y] as update; any order { transform m with \m -> {id: div 1 (m.id - 2)}; } }
}
"#;

pub fn factory() -> Served {
    let folder = Folder::with(&[]);
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/factory")).unwrap().map(Result::unwrap)
    {
        folder.write(
            &file.file_name().to_string_lossy().replace("factory.iql", "hub.iql"),
            std::fs::read(file.path()).unwrap(),
        );
    }
    Served::within(folder, &[])
}

/// Each as the titles at its ends, with the row that it starts from.
fn arrows(diagram: &Value) -> Vec<String> {
    let end = |end: &Value| {
        let card = &diagram["cards"][end["card"].as_u64().unwrap() as usize];
        let row = end["row"].as_u64().map(|row| &card["rows"][row as usize]["label"]);
        [&card["title"]].into_iter().chain(row).map(|text| text.as_str().unwrap()).join("/")
    };
    diagram["arrows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} > {}", end(&it["from"]), end(&it["to"])))
        .collect()
}

#[test]
fn a_graph_has_every_step_and_every_way() {
    let expected = [
        "a.x > while",
        "while/true > transform m",
        "while/false > if",
        "transform m > repeat",
        "if/true > exec with m",
        "if/false > terminate",
        "exec with m > choice",
        "choice > filter m",
        "choice > wait any",
        "filter m > stop",
        "wait any/timeout > wait for",
        "wait any > parallel",
        "wait for > parallel",
        "parallel > each of",
        "parallel > any order",
        "any order > transform m",
    ];
    assert_eq!(arrows(&Served::new(EVERY_STEP, &[]).definition("dependency", "every")["diagram"]), expected);
}

#[test]
fn a_template_is_drawn_with_its_arguments_and_xrl_as_its_route() {
    let served = factory();
    served.apply(
        &served.adding("dependency", r#"dependency late = forwardIf(floor.delay, WH.picking, \d -> d.job > 7);"#),
    );
    let diagram = &served.definition("dependency", "late")["diagram"];
    assert_eq!(arrows(diagram), ["floor.delay > filter change", "filter change > WH.picking"]);
    assert_eq!(diagram["cards"][1]["note"], r"\d -> d.job > 7");
    assert_eq!(arrows(&served.definition("dependency", "picking")["diagram"]).len(), 3);
    let map = arrows(&served.get("map?system=WH&search=PICK")["diagram"]);
    assert!(
        ["ERP/job > picking", "picking > WH/picking", "WH/picked > overdue"]
            .iter()
            .all(|it| map.contains(&it.to_string())),
        "{map:?}"
    );
}

#[test]
fn a_trial_tells_each_step_and_touches_nothing() {
    let served = Served::new(EVERY_STEP, &[]);
    let edit = served.changing("dependency", "every", str::to_owned);
    let messages = json!([{"schema": "a.x", "action": "insert", "body": "{\n\"id\": 2\n}"}]);
    let [waiting, done] = [false, true]
        .map(|advance| served.post("try", &json!({"edit": edit, "messages": messages, "advance": advance})).json());
    assert_eq!(
        [&waiting["programs"], &waiting["waiting"], &waiting["total"]],
        [&json!([["touch", "ran"]]), &json!(1), &json!(0)]
    );
    let diagram = &served.definition("dependency", "every")["diagram"];
    let title = |step: &Value| {
        let card = diagram["tools"][step["tool"].as_u64().unwrap() as usize].as_u64().unwrap();
        format!("{} {}", diagram["cards"][card as usize]["title"].as_str().unwrap(), step["value"].as_str().unwrap())
    };
    let steps = [
        "while true",
        r#"transform m {"id":3}"#,
        "while false",
        "if true",
        r#"exec with m ["touch","ran"]"#,
        "filter m false",
        r#"transform m {"id":1}"#,
    ];
    assert_eq!(done["computed"].as_array().unwrap().iter().map(title).collect_vec(), steps);
    assert_eq!(each(&done["delivered"], "system"), ["a", "b"]);
    assert!(!served.folder.0.path().join("ran").exists() && served.pending("b").is_empty());
    assert_eq!(served.get("messages")["items"], json!([]));
}

#[test]
fn a_trial_tells_what_fails_and_has_a_time_limit() {
    let served = Served::new(STAFF, &[]);
    let person = r#"{"id": 1, "name": "Ann", "age": 0}"#;
    let edit = served.replacing("dependency", "adults", "p.age >= 18", "div 1 p.age > 0");
    assert!(
        served.attempt(&edit, "hr.person", person).json()["failures"][0]
            .as_str()
            .unwrap()
            .contains("hub.iql:10: division by zero")
    );
    served.attempt(&edit, "hr.person", r#"{"id": "one"}"#).assert_refused(422, "message 1: body: field `id`");
    served.attempt(&edit, "hr.person", "{").assert_refused(422, "neither JSON nor XML");

    served.post("settings", &json!({"flag": "step-timeout", "value": "200ms"})).json();
    let slow = format!(
        "let s = [n | n <- [{}]; n > p.age] in count [a | a <- s; b <- s; c <- s; d <- s; e <- s; f <- s; {}] > 0",
        (1..=200).join(", "),
        "mod (a * b + c * d + e * f) 7 = 9"
    );
    let edit = served.replacing("dependency", "adults", "p.age >= 18", &slow);
    served.attempt(&edit, "hr.person", person).assert_refused(422, "takes longer than 200ms");
    assert_eq!(served.ask(ADMIN, "GET /parked").body, "");
}

#[test]
fn each_sample_fits_its_schema() {
    let served = factory();
    let all = "{i: int, d: decimal, e: decimal(2), z: decimal(0), f: float, b: bool, on: date, at: timestamp, tags: [string], home: {city: string}}";
    served.apply(&served.adding("system", &format!("system every {{ schema type = {all}; }}")));
    served.apply(&served.adding("dependency", "dependency typed = forward(every, WH.picking);"));
    // The numbers that an XRL file is given may change.
    served.apply(&served.replacing("dependency", "picking", "1000", "5"));
    for name in ["typed", "picking"] {
        let sample = &served.definition("dependency", name)["samples"][0];
        let [schema, body] = ["schema", "body"].map(|field| sample[field].as_str().unwrap());
        assert_eq!(
            served.attempt(&served.changing("dependency", name, str::to_owned), schema, body).json()["total"],
            1
        );
    }
}

#[test]
fn a_view_is_tried_on_the_samples_alone() {
    let view = "source people from hr; system dw { schema n = {n: int}; } publish [{n: p.age} | p <- people] to dw;";
    let served = Served::new(&format!("{STAFF}{view}"), &[]);
    let edit = served.replacing("view", "dw.n", "p.age", "p.age + 1");
    let trial = served.attempt(&edit, "hr.person", r#"{"id": 1, "name": "Ann", "age": 40}"#).json();
    assert_eq!(each(&trial["delivered"], "body"), [r#"{"n":41}"#]);
}

#[test]
fn many_dependencies_come_in_pages_and_share_cards() {
    let routes = (0..600).map(|n| format!("dependency d{n} = forward(a.{}, b);\n", ["x", "y"][n % 2])).join("");
    let served = Served::new(&format!("{EVERY_STEP}{routes}"), &[]);
    let page = served.get("definitions?search=a.y&skip=299&max=5");
    assert_eq!((&page["total"], each(&page["items"], "name")), (&json!(301), vec!["d597".into(), "d599".to_owned()]));
    assert_eq!(each(&served.get("map")["diagram"]["cards"], "title"), ["a", "b", "every", "600 flows", "b", "a"]);
}
