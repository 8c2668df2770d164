//! Debezium's envelope in and out. The events are spelled as its connector for PostgreSQL spells them.

use itertools::Itertools;
use serde_json::{Value, json};

use super::served::{ADMIN, Served};

const UNCHANGED: &str = "__debezium_unavailable_value";
const NOTES: &str = r"
    system pg { schema notes = {id: int, stars: int, text: string} key (id); schema other = {n: int}; }
    system out { schema notes = {id: int, stars: int, text: string} key (id); }
    dependency d = forwardIf(pg.notes, out, \n -> n.stars > 0);";
const TYPES: &str =
    "{id: int, price: decimal(2), rate: decimal, day: date, at: timestamp, zoned: timestamp, tags: [date]} key (id)";

fn event(op: &str, lsn: i64, before: Value, after: Value) -> Value {
    let snapshot = if op == "r" { "last" } else { "false" };
    let source =
        json!({"connector": "postgresql", "snapshot": snapshot, "schema": "public", "table": "notes", "lsn": lsn});
    json!({"before": before, "after": after, "source": source, "transaction": null, "op": op, "ts_ms": 1})
}

fn note(id: i64, stars: i64, text: &str) -> Value {
    json!({"id": id, "stars": stars, "text": text})
}

fn changes(served: &Served, system: &str) -> Vec<Value> {
    served.pending(system).iter().map(|it| json!([it["action"], it["body"], it["before"]])).collect()
}

fn of_types() -> Served {
    let systems =
        ["pg", "out", "again", "end"].map(|name| format!("system {name} {{ schema notes = {TYPES}; }}")).join("\n");
    Served::new(&(systems + "dependency d = forward(pg, out); dependency e = forward(again, end);"), &[])
}

#[test]
fn what_an_event_leaves_out_comes_from_earlier_ones() {
    let mut served = Served::new(NOTES, &[]);
    served.send(
        "pg",
        &[event("r", 10, json!(null), note(1, 3, "long")), event("r", 10, json!(null), note(2, 1, "short"))],
    );
    served.restart(&[]);
    let streamed = [
        json!({"key": {"id": 1}, "value": event("u", 20, json!(null), note(1, 4, UNCHANGED))}),
        json!({"status": "BEGIN", "id": "7:30", "event_count": null, "data_collections": null, "ts_ms": 1}),
        // The key changes. A column that is not null has a zero in the delete.
        event("d", 30, json!({"id": 1, "stars": 0, "text": null}), json!(null)),
        json!({"key": {"id": 1}, "value": null}),
        json!({"schema": null, "payload": event("c", 30, json!(null), note(5, 4, UNCHANGED))}),
        json!(null),
        json!({"ts_ms": 1}),
        event("u", 40, json!(null), note(2, 0, "short")),
        event("t", 50, json!(null), json!(null)),
        event("c", 60, json!(null), note(6, 1, "after")),
    ];
    assert_eq!(served.send("pg", &streamed)["accepted"], 6);
    // After a restart it sends again what it had not noted as done.
    served.send("pg", &streamed);
    let expected = [
        json!(["insert", note(1, 3, "long"), null]),
        json!(["insert", note(2, 1, "short"), null]),
        json!(["update", note(1, 4, "long"), note(1, 3, "long")]),
        json!(["delete", note(1, 4, "long"), null]),
        json!(["insert", note(5, 4, "long"), null]),
        json!(["delete", note(2, 1, "short"), null]),
        json!(["delete", note(5, 4, "long"), null]),
        json!(["insert", note(6, 1, "after"), null]),
    ];
    assert_eq!(changes(&served, "out"), expected);
    assert_eq!(served.ask(ADMIN, "GET /parked").body, "");
}

#[test]
fn a_row_that_no_event_has_told_of_is_never_guessed() {
    let served = Served::new(NOTES, &[]);
    let events = [
        event("u", 10, json!(null), note(1, 4, UNCHANGED)),
        event("u", 20, note(2, 1, "whole"), note(2, 2, UNCHANGED)),
        event("d", 30, json!({"id": 3, "stars": 0, "text": ""}), json!(null)),
    ];
    served.send("pg", &events);
    let key = json!({"id": 3, "stars": null, "text": null});
    assert_eq!(
        changes(&served, "out"),
        [json!(["update", note(2, 2, "whole"), note(2, 1, "whole")]), json!(["delete", key, null])]
    );
    let parked = served.ask(ADMIN, "GET /parked").json();
    assert!(
        parked["reason"].as_str().unwrap().contains("the value of `text`") && parked["key"] == json!([1]),
        "{parked}"
    );

    let refused = |mut event: Value, table: &str, words| {
        event["source"]["table"] = json!(table);
        served.try_send("pg", &[event]).unwrap().assert_refused(422, words);
    };
    refused(event("t", 40, json!(null), json!(null)), "other", "line 1: `pg.other` needs a `key`");
    refused(event("d", 40, json!(null), json!(null)), "other", "REPLICA IDENTITY FULL");
    refused(event("c", 40, json!(null), json!({"n": 1, "m": 2})), "other", "after: the schema has no field `m`");
    refused(event("c", 40, json!(null), json!({"n": 1})), "third", "no schema `third`");
    refused(event("x", 40, json!(null), json!(null)), "other", "`op` has to be");
}

#[test]
fn values_are_read_by_the_events_schema_or_else_without_a_guess() {
    let served = of_types();
    // -129 is 0xff7f, and 256 is 0x0100. The 20,000th day is in October 2024.
    let row = |id, changed: Value| {
        let mut row = json!({"id": id, "price": "/38=", "rate": {"scale": 3, "value": "AQA="}, "day": 20000,
            "at": 1_728_000_000_000_001_i64, "zoned": "2024-10-04T02:00:00+02:00", "tags": [-1]});
        changed.as_object().unwrap().iter().for_each(|(name, value)| row[name] = value.clone());
        event("c", id, json!(null), row)
    };
    let fields = json!([
        {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}},
        {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "at", "type": "int64", "name": "io.debezium.time.Timestamp"},
    ]);
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]});
    let wrapped = json!({"schema": schema, "payload": row(2, json!({"at": 86_400_001}))});
    served.send("pg", &[row(1, json!({})), wrapped, row(3, json!({"price": "12.50"}))]);
    let bodies = served.pending("out").into_iter().map(|it| it["body"].clone()).collect_vec();
    let first = json!({"id": 1, "price": -1.29, "rate": 0.256, "day": "2024-10-04", "at": "2024-10-04T00:00:00.000001",
        "zoned": "2024-10-04T00:00:00", "tags": ["1969-12-31"]});
    assert_eq!(bodies[0], first);
    assert_eq!(
        json!([bodies[1]["price"], bodies[1]["at"], bodies[2]["price"]]),
        json!([-12.9, "1970-01-02T00:00:00.001", 12.5])
    );
    let doubts = [
        (json!({"at": 1_728_000_000_000_i64}), "field `at`: the unit of"),
        (json!({"at": 9_223_372_036_825_200_000_i64}), "outside the years"),
        (json!({"rate": "AQA="}), "has no scale"),
        (json!({"price": "1234"}), "digits or Base64"),
    ];
    doubts
        .into_iter()
        .for_each(|(changed, words)| served.try_send("pg", &[row(9, changed)]).unwrap().assert_refused(422, words));
}

#[test]
fn messages_go_out_as_events_that_give_them_back() {
    let served = of_types();
    let row = |price| json!({"id": 1, "price": price, "rate": -0.5, "day": "0001-01-01", "at": "1970-01-01T00:00:01", "zoned": null, "tags": []});
    let messages = [
        json!({"action": "insert", "body": row(1.28)}),
        json!({"action": "update", "body": row(0.0), "before": row(1.28)}),
        json!({"action": "delete", "body": row(0.0)}),
    ];
    served.send("pg", &messages);
    let fetch = |format| served.ask("out", &format!("GET /systems/out/messages?format={format}"));
    let events = fetch("debezium").lines();
    let after = json!({"id": 1, "price": "AIA=", "rate": {"scale": 1, "value": "+w=="}, "day": -719_162, "at": 1_000_000, "zoned": null, "tags": []});
    assert_eq!([&events[0]["payload"]["after"], &events[2]["payload"]["source"]["seq"]], [&after, &json!(3)]);
    served.send("again", &events);
    assert_eq!(changes(&served, "end"), changes(&served, "out"));
    let plain = fetch("debezium-payload").lines();
    assert_eq!((plain.iter().map(|it| &it["op"]).join(""), &plain[2]["before"]), (r#""c""u""d""#.into(), &row(0.0)));
    fetch("avro").assert_refused(422, "`format` is");
}
