//! Traces, against those of `iql run`.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Ui, code, lines, list, pool, route};

fn trace(ui: &Ui, view: &str, cell: &str, mut question: Value) -> Value {
    (question["view"], question["row"]) = (json!(view), ui.key(view, cell));
    question["mode"] = question.get("mode").cloned().unwrap_or(json!("origin"));
    ui.ask("trace", question)
}

#[test]
fn a_cell_marks_the_cells_behind_it() {
    let ui = Ui::example("shop", "revenue.iql");
    let cell = trace(&ui, "revenue", "FR", json!({"cell": "2"}));
    assert_eq!(code(&cell["statement"]), r#"trace origin ("FR", 1323.70) in revenue on 2 with route;"#);
    let payments =
        ["payments.csv:2 1 1 card 42.50*", "payments.csv:5 4 4 card 1250.00*", "payments.csv:9 8 7 card 31.20*"];
    assert_eq!(pool(&cell, "payments"), payments);
    assert_eq!(route(&trace(&ui, "revenue", "FR", json!({}))), ["revenue 1", "payments 3", "orders 3"]);
    assert_eq!(route(&trace(&ui, "revenue", "FR", json!({"mode": "affect"}))), ["revenue 1", "payments 4", "orders 3"]);
    let later = trace(&ui, "revenue", "FR", json!({"size": 2, "pages": {"payments": 2, "orders": null}}));
    assert_eq!((pool(&later, "payments").len(), &later["stops"][2]["table"]), (1, &json!(null)));
}

#[test]
fn marks_follow_the_branch_that_each_row_takes() {
    let ui = Ui::new(
        "source s(k: int, a: int, b: int, c: int) = [(1, 10, 20, 0), (2, 30, 40, 0)];
        let total = sum [if r.k = 1 then r.a else r.b | r <- s];",
    );
    let traced = trace(&ui, "total", "50", json!({"cell": "value"}));
    assert_eq!(pool(&traced, "s"), ["main.iql:1 1* 10* 20 0", "main.iql:1 2* 30 40* 0"]);
    assert_eq!(ui.run(&traced)["pools"][0]["rows"], json!([1, 2]));
}

#[test]
fn rows_that_look_alike_are_told_apart() {
    let long = "x".repeat(3000);
    let bags = [
        "[9007199254740992, 9007199254740993, -9223372036854775807 - 1, null]",
        "[0.1e0 + 0.2e0, 0.3e0, floatDivide 0 0, floatDivide 1 0, floatDivide (-1) 0, 5e-324, null]",
        "[0.10000000000000000000000000000000000001, 0.1, -0.1]",
        "[round 99999999999999999999.0 0, round 99999999999999999998.0 0, round (-99999999999999999999.0) 0]",
        r#"["", " ", "null", null, "\"", "\\", "a\nb", "a\\nb", "\u{202e}", "\0", "é", "e\u{301}"]"#,
        r#"[timestamp "2024-01-31T10:00:00.000001", timestamp "2024-01-31T10:00:00"]"#,
        "[(1, null), (1, (null, null)), (1, (null, 2)), (null, null), null]",
        r#"[{`a b`: [1, 1], at: date "2024-01-31"}, {`a b`: [1], at: null}, {`a b`: [], at: null}, {`a b`: null, at: null}]"#,
        "[[(1, floatDivide 0 0)], [(1, 2e0)], [null], [(null, null)]]",
        &format!(r#"[(1, "{long}a"), (1, "{long}b"), (2, "{long}a")]"#),
    ];
    let script = bags
        .iter()
        .enumerate()
        .map(|(index, bag)| format!("let b{index} = {bag}; let v{index} = b{index} ++ b{index};"))
        .join("\n");
    let ui = Ui::new(&script);
    for view in (0..bags.len()).map(|index| format!("v{index}")) {
        let table = &ui.ask("rows", json!({"view": view}))["table"];
        let keys = list(&table["rows"]).iter().map(|row| &row["key"]).dedup().collect_vec();
        assert_eq!(json!(2 * keys.len()), table["count"], "{view}");
        let positions = keys.iter().map(|key| {
            let traced = ui.ask("trace", json!({"view": view, "row": key, "mode": "origin"}));
            let pool = format!("{} 1", view.replace('v', "b"));
            assert_eq!(route(&traced), [format!("{view} 2"), pool], "{key}");
            assert_eq!(&traced["stops"][1]["table"]["rows"][0]["key"], *key);
            ui.run(&traced)["pools"][0]["rows"].to_string()
        });
        assert_eq!(positions.unique().count(), keys.len());
    }
    for row in ["\"7\"", "[]", "1) in b0; [1", "{}"] {
        assert_eq!(ui.ask("trace", json!({"view": "v0", "row": row, "mode": "origin"}))["stops"], json!([]), "{row}");
    }
}

#[test]
fn every_view_of_the_examples_is_traced_as_its_statement_says() {
    for (example, script) in [("warehouse", "load.iql"), ("staff", "staff.path"), ("pivot", "quarters.path")] {
        let ui = Ui::example(example, script);
        for view in list(&ui.ask("outline", json!({}))["views"]) {
            let diagram = ui.ask("diagram", json!({"views": [view["id"]], "columns": true}));
            assert!(list(&diagram["cards"]).iter().any(|card| card["id"] == view["owner"]), "{view}");
            let Some(row) = list(&ui.ask("rows", json!({"view": view["id"]}))["table"]["rows"]).first().cloned() else {
                continue;
            };
            let traced = ui.ask(
                "trace",
                json!({"view": view["id"], "row": row["key"], "mode": "affect", "forward": view["isSource"]}),
            );
            assert!(route(&traced)[0].starts_with(view["id"].as_str().unwrap()), "{traced}");
            if !code(&traced["statement"]).starts_with('#') {
                for pool in list(&ui.run(&traced)["pools"]).iter().filter(|pool| pool["source"].is_string()) {
                    let is_alike = |stop: &String| {
                        stop.starts_with(pool["construct"].as_str().unwrap())
                            && stop.ends_with(&format!(" {}", pool["count"]))
                    };
                    assert!(route(&traced).iter().any(is_alike), "{pool} is not in {traced}");
                }
            }
        }
    }
}

#[test]
fn a_source_s_row_goes_forward_into_results_and_rejects() {
    let ui = Ui::new(
        r#"source s(n: int) = [1, 2, 3];
        activity big(input = s) = [r | r <- input; require r.n > 1 else "small"];
        let total = sum [r.n | r <- big];"#,
    );
    let (passed, rejected) =
        (trace(&ui, "s", "2", json!({"forward": true})), trace(&ui, "s", "1", json!({"forward": true})));
    assert_eq!(route(&passed), ["s 1", "big 1", "total 1"]);
    assert_eq!(pool(&passed, "total"), ["5"]);
    assert_eq!(pool(&rejected, "reasons big"), ["small 1"]);
    assert_eq!(
        list(&ui.run(&passed)["pools"]).iter().map(|pool| pool["construct"].as_str().unwrap()).collect_vec(),
        ["big", "total"]
    );
}

#[test]
fn a_missing_row_is_explained() {
    let ui = Ui::example("shop", "revenue.iql");
    let answer = ui.ask("missing", json!({"view": "revenue", "values": {"1": "IT", "2": ""}}));
    assert_eq!(code(&answer["statement"]), r#"trace missing ("IT", _) in revenue;"#);
    let [reason] = list(&answer["reasons"]) else { panic!("{answer}") };
    assert_eq!(code(&reason["code"]), r#"o.status != "returned""#);
    assert_eq!(lines(&reason["table"]), ["8 106 IT 2024-03-04 returned"]);
    assert_eq!(ui.ask("missing", json!({"view": "revenue", "values": {"2": "82"}}))["present"], 1);
}
