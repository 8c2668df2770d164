use std::fs;

use itertools::Itertools;

use crate::io::tests::Fixture;
use crate::io::text::{SETUP, Setup};
use crate::value::Type;

fn json(text: impl AsRef<[u8]>) -> Fixture {
    Fixture::new("t.json", text)
}

fn lines(text: impl AsRef<[u8]>) -> Fixture {
    Fixture::new("t.jsonl", text)
}

/// A column `x` with these values.
fn column(values: &[&str]) -> Fixture {
    lines(values.iter().map(|value| format!("{{\"x\":{value}}}\n")).join(""))
}

fn rejects(fixture: &Fixture) -> Vec<String> {
    fixture.open().unwrap().rejects().iter().map(|it| format!("{} {}", it.place.number(), it.text)).collect()
}

#[test]
fn any_framing_gives_the_same_rows_under_either_extension() {
    for (text, places) in [
        ("[{\"a\":1},{\"a\":2}]", [1, 1]),
        ("[\n  {\n    \"a\": 1\n  },\n  {\n    \"a\": 2\n  }\n]\n", [2, 5]),
        ("[\n{\"a\":1},{\"a\":2}]", [2, 2]),
        ("{\"a\":1}\n{\"a\":2}\n", [1, 2]),
        ("\u{feff}\r\n{\"a\":1}\r\n\r\n {\"a\":2}", [2, 4]),
        ("{\"a\":1}\r{\"\\u0061\":2}\r", [1, 2]),
        ("{\"a\":1}{\"a\":2}", [1, 1]),
        ("{\n\"a\":1\n}\n{\n\"a\":2\n}", [1, 4]),
        ("[\n{\"a\":1}]\n[]\n[{\"a\":2}]", [2, 4]),
    ] {
        for name in ["t.json", "t.jsonl", "t.NDJSON"] {
            Fixture::new(name, text).holds("{a: int}", "1\n2");
            assert_eq!(Fixture::new(name, text).places(), places.map(|line| format!("{name}:{line}")), "{text}");
        }
    }
    for fixture in [lines(""), lines(" \n"), json("[]"), json("{\"rows\": []}")] {
        fixture.holds("{}", "");
        fixture.declare("a", Type::Int).holds("{a: int}", "");
    }
    json("\n").fails(&["empty"]);
}

#[test]
fn rows_that_are_not_objects_are_values() {
    json("[1, null, 2]").holds("{value: int}", "1\n-\n2");
    json("\"a\"").holds("{value: string}", "a");
    json("[[1], []]").holds("{value: [int]}", "[1]\n[]");
    lines("[1, 2]").holds("{value: [int]}", "[1, 2]");
    json("[1]\n[2, 3]\n").holds("{value: [int]}", "[1]\n[2, 3]");
    json("[null, {\"a\": 1}, {}]").holds("{a: int}", "-\n1\n-");
    json("[{\"a\": 1},\n2]").fails(&["line 2", "a number, and others are objects"]);
    json("[{\"a\": 1}, 2]").declare("value", Type::Text).holds("{value: string}", "{\"a\":1}\n2");
}

#[test]
fn a_wrapper_is_opened_if_it_holds_nothing_else_or_a_path_says_so() {
    json(r#"{"result": {"data": [{"a": 1}, {"a": 2}]}}"#).holds("{a: int}", "1\n2");
    lines(r#"{"data": [{"a": 1}]}"#).holds("{data: [{a: int}]}", "[{a: 1}]");
    json(r#"{"data": [{"a": 1}]}"#).with_text("path", "").holds("{data: [{a: int}]}", "[{a: 1}]");

    let page = r#"{"n": 1, "in": {"my.rows": [{"a": 1}], "m": {}}}"#;
    let fixture = json(page);
    assert_eq!(fixture.open().unwrap().parts().last().unwrap().end, 1);
    assert!(fixture.control.take_notes()[0].contains(r#"`with {path: "/in/my.rows"}`"#));
    json([page, r#"{"in": {"my.rows": null}}"#, page].join("\n"))
        .with_text("path", "/in/my.rows")
        .holds("{a: int}", "1\n1");
    json(page).with_text("path", "in.rows").fails(&["`path` leads to no array", "my.rows"]);
    json(page).with_text("path", "n").fails(&["`path` leads to no array"]);
    json(r#"{"d": [1], "d": [2]}"#).with_text("path", "d").fails(&["\"d\" twice"]);
}

#[test]
fn numbers_keep_their_digits() {
    column(&["1", "12.50"]).holds("{x: decimal}", "1.00\n12.50");
    column(&["-9223372036854775808", "9223372036854775807"]).gives("x:Int\n-9223372036854775808\n9223372036854775807");
    column(&["1", "9223372036854775808"]).gives("x:Decimal(0)\n1\n9223372036854775808");
    column(&["1", "2.5", "1E2", "-0.0", "NaN", "-Infinity"]).holds("{x: float}", "1.0\n2.5\n100.0\n0.0\nNaN\n-inf");
    column(&["100000000000000000000", "1e21"]).holds("{x: float}", "1e20\n1e21");
    for values in [["1", &"9".repeat(39)], ["1e3", "9007199254740993"], ["1", "1e999"]] {
        column(&values).holds("{x: string}", &values.join("\n"));
    }
}

#[test]
fn strings_stay_strings_unless_all_are_iso_dates() {
    column(&["\"007\"", "\"NA\"", "\"\"", "null", r#""\"\u00e9\ud83d\ude00""#])
        .holds("{x: string}", "007\nNA\n\n-\n\"é😀");
    column(&["\"12\""]).holds("{x: string}", "12");
    column(&["\"2024-01-31\"", "null"]).holds("{x: date}", "2024-01-31\n-");
    column(&["\"2024-01-31\"", "\"2024-01-31T10:00:00+02:00\""])
        .holds("{x: timestamp}", "2024-01-31T00:00:00\n2024-01-31T08:00:00");
    for other in ["", "NA", "2024-02-30", "31.01.2024", "2024-01-31T10:00:00.123456789"] {
        column(&["\"2024-01-31\"", &format!("\"{other}\"")]).holds("{x: string}", &format!("2024-01-31\n{other}"));
    }
}

#[test]
fn objects_are_records_and_arrays_are_bags() {
    column(&["{\"a\":[[1],[],null]}", "null", "{}", "{\"b\":{},\"a\":[[2.5]]}"])
        .holds("{x: {a: [[decimal]], b: {}}}", "{a: [[1.0], [], -], b: -}\n-\n{a: -, b: -}\n{a: [[2.5]], b: {}}");
    column(&["[]", "null"]).holds("{x: [null]}", "[]\n-");
}

#[test]
fn mixed_kinds_and_repeated_names_are_errors_with_a_way_out() {
    let mixed = || column(&["{\"a\": [1]}", "{\"a\": [ \"1 \" ]}"]);
    mixed().fails(&["line 2", "`x.a[]` is a string here, and a number at t.jsonl, line 1", "(x: string)"]);
    mixed().declare("x", Type::Text).holds("{x: string}", "{\"a\":[1]}\n{\"a\":[\"1 \"]}");
    column(&["{}", "[]"]).fails(&["an array here, and an object"]);
    column(&["1.50", "\"\"", "true"]).declare("x", Type::Text).holds("{x: string}", "1.50\n\ntrue");

    lines("{\"a\":1}\n{\"a\":null,\"\\u0061\":2}").fails(&["line 2", "the field \"a\" twice"]);
    let nested = || column(&["[{\"a\":1}]", "[{\"a\":1,\"a\":2}]"]);
    nested().fails(&["line 2", "twice"]);
    nested().declare("x", Type::Text).holds("{x: string}", "[{\"a\":1}]\n[{\"a\":1,\"a\":2}]");
}

#[test]
fn declared_types_convert_or_fail() {
    column(&["\"007\"", "1.000", "1e2", "\"\""]).declare("x", Type::Int).holds("{x: int}", "7\n1\n100\n-");
    column(&["1", "1.500"]).declare("x", Type::Int).fails(&["line 2", "\"1.500\" in column `x`"]);
    column(&["[1]"]).declare("x", Type::Float).fails(&["line 1", "declared type float"]);
    let commas = || column(&["1.234", "\"1,234\""]).declare("x", Type::Decimal(0));
    commas().fails(&["line 2", "`decimal`"]);
    commas().with_text("decimal", ",").holds("{x: decimal}", "1.234\n1.234");
    commas().with_text("decimal", ".").holds("{x: decimal}", "1.234\n1234.000");
    let day = || column(&["null", "\"03/04/2024\""]).declare("x", Type::Date);
    day().fails(&["line 2", "\"03/04/2024\"", "dateFormat"]);
    day().with_text("dateFormat", "%d/%m/%Y").holds("{x: date}", "-\n2024-04-03");
    column(&["1"]).declare("y", Type::Int).fails(&["no column `y`"]);
}

#[test]
fn broken_json_names_its_line() {
    for (row, cause) in [
        ("{\"a\":1,}", "comma"),
        ("{'a':1}", "double quotes"),
        ("{\"a\" 1}", "`:`"),
        ("{\"a\":01}", "leading zero"),
        ("{\"a\":1.}", "a digit"),
        ("{\"a\":tru}", "a value"),
        ("{\"a\":[1 2]}", "`,` or `]`"),
        ("{\"a\":\"x}", "closing quote"),
        ("{\"a\":\"\t\"}", "control character"),
        ("{\"a\":\"\\x\"}", "an escape"),
        ("{\"a\":\"\\ud83d\"}", "half of a character"),
    ] {
        lines(format!("{{}}\n{row}\n{{}}")).fails(&["t.jsonl, line 2", cause, "onError"]);
        json(format!("[{{}},\n{row}\n]")).with_text("onError", "reject").fails(&["t.json, line 2", cause]);
    }
    lines("{}\n{\"a\":\n{}\n{}").fails(&["line 2", "the line ends before"]);
    lines("{}\n{} x").fails(&["line 2", "the line's end"]);
    for text in ["[{},\n{}", "[{},\n{},\n", "[{},\n{\"a\"", "\n["] {
        json(text).fails(&["line 2", "the file ends before"]);
    }
    json("[{},\n]").fails(&["line 2", "comma"]);
    json("[{}]\n{}").fails(&["line 2", "not JSON"]);
}

#[test]
fn bad_rows_are_set_aside_without_a_trace() {
    let text = "oops\n{\"a\":1}\n{\"b\":\n{\"a\":\"x\",\"c\":1}\r\n7\n{\"a\":2,\"a\":3}\n{\"a\":4}\n{\"a\":";
    let fixture = lines(text).declare("a", Type::Int).with_text("onError", "reject");
    fixture.holds("{a: int}", "1\n4");
    assert_eq!(fixture.places(), ["t.jsonl:2", "t.jsonl:7"]);
    assert_eq!(
        rejects(&fixture),
        ["1 oops", "3 {\"b\":", "4 {\"a\":\"x\",\"c\":1}", "5 7", "6 {\"a\":2,\"a\":3}", "8 {\"a\":"]
    );
    let array =
        json("[7, {\"a\":1},\n{\"a\":[]}, {\"a\":2}, 8]").declare("a", Type::Int).with_text("onError", "reject");
    array.holds("{a: int}", "1\n2");
    assert_eq!(rejects(&array), ["1 7", "2 {\"a\":[]}", "2 8"]);
    let pretty = json("{\n \"a\": [\n  {}\n  x\n}\n{\n \"a\": 1\n}").with_text("onError", "reject");
    pretty.holds("{a: int}", "1");
    assert_eq!(rejects(&pretty).len(), 1);
}

#[test]
fn other_encodings_are_marked_or_named() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    json(utf16("\u{feff}[\"é\"]")).holds("{value: string}", "é");
    json(utf16("[\"é\"]")).fails(&["encoding"]);
    json(utf16("[\"e\"]")).fails(&["utf-16le"]);
    for fixture in [json(b"[\n\"\xe9\"]"), lines(b"\n\"\xe9\"")] {
        fixture.fails(&["line 2", "not UTF-8"]);
        fixture.with_text("encoding", "latin1").holds("{value: string}", "é");
    }
}

#[test]
fn nesting_and_fields_have_limits() {
    let nested = |depth: usize| column(&[&format!("{}{}", "[".repeat(depth), "]".repeat(depth))]);
    assert!(nested(99).open().is_ok());
    nested(100).fails(&["more than 100 deep"]);
    json("[".repeat(100_000)).fails(&["more than 100 deep"]);

    let objects = |count: usize| (0..count).map(|key| format!("{{\"k{key}\":1}}")).collect_vec();
    let keyed = objects(20_000);
    let map = || column(&keyed.iter().map(String::as_str).collect_vec());
    map().fails(&["`x` has over 1000 different fields", "(x: string)"]);
    map().declare("x", Type::Text).holds("{x: string}", &keyed.join("\n"));
    lines(objects(10_001).join("\n")).fails(&["over 10000 different fields"]);
}

#[test]
fn only_the_fields_asked_for_are_typed_but_all_are_found_and_checked() {
    SETUP.set(Setup { part_bytes: 1000, kept_bytes: 1 << 20, cache: None });
    let file = |last: &str| lines(format!("{}{last}", "{\"a\":1,\"b\":{\"c\":1}}\n".repeat(1000)));
    let fixture = file("{\"a\":0.5,\"b\":2,\"late\":true}");
    let table = fixture.open_unsettled().unwrap().settle(&[0], &fixture.control).unwrap().unwrap();
    assert_eq!((&table.columns()[0].1, &*table.columns()[2].0), (&Type::Decimal(1), "late"));
    assert_eq!(table.settle(&[2], &fixture.control).unwrap().unwrap().columns()[2].1, Type::Bool);
    assert!(table.settle(&[1], &fixture.control).unwrap_err().message.starts_with("t.jsonl, line 1001: `b`"));
    let broken = file("{\"b\":{\"c\":1,\"c\":1}}");
    assert!(broken.open_unsettled().unwrap().settle(&[], &broken.control).unwrap_err().message.contains("line 1001"));
}

#[test]
fn the_files_of_a_glob_are_one_table() {
    let fixture = Fixture::new("a.json", "[]").at("*.json");
    fs::write(fixture.path().with_file_name("b.json"), "[\n{\"a\": 1}]").unwrap();
    fs::write(fixture.path().with_file_name("c.json"), "{\"b\": true, \"a\": 0.5}").unwrap();
    fixture.holds("{a: decimal, b: bool}", "1.0|-\n0.5|true");
    assert_eq!(fixture.places(), ["b.json:2", "c.json:1"]);
}
