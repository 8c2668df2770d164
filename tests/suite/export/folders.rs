//! Records of bags as folders, and traces as cases that their script runs on.

use crate::cli::{Folder, done};

const ORDERS: &str = "id,country,note\n3,FR,=x\n2,DE,b\n1,FR,c\n";

/// Traces `picked` in `query` into repro/, and checks that the same script there finds the same rows.
/// Gives the export's notes.
fn reproduce(folder: &Folder, sources: &str, query: &str, picked: &str) -> String {
    let script = format!(
        r#"{sources} let q = {query}; let bad = trace origin r in q where {picked};
        export bad to "repro/"; [r | r <- q; {picked}];"#
    );
    folder.write("s.iql", &script);
    let first = folder.iql(&["run", "--format", "json", "s.iql"]);
    assert_eq!(first.status, 0, "{}", first.err);
    folder.write("repro/s.iql", &script);
    let again = folder.iql(&["run", "--format", "json", "repro/s.iql"]);
    assert_eq!((again.status, again.out), (0, first.out), "{}", again.err);
    first.err
}

#[test]
fn a_trace_keeps_names_order_and_text() {
    let files = [("data/o.csv", ORDERS), ("vip.tsv", "id\tsince\n9\t2020\n"), ("unread.csv", "a,b\n1,2\n")];
    let folder = Folder::with(&files);
    let sources = r#"source orders from "data/o.csv"; source vip from "vip.tsv"; source unread from "unread.csv";
        source rates(country: string, rate: decimal) = [("FR", 0.2), ("DE", 0.1)];"#;
    let query =
        "[(o.note, x.rate) | o <- orders; x <- rates; x.country = o.country; not (member [v.id | v <- vip] o.id)]";
    let notes = reproduce(&folder, sources, query, "second r = 0.2");
    assert_eq!(folder.text("repro/data/o.csv"), "id,country,note\r\n3,FR,=x\r\n1,FR,c\r\n");
    assert_eq!([folder.text("repro/vip.tsv"), folder.text("repro/unread.csv")], ["id\tsince\r\n", "a,b\r\n"]);
    assert_eq!(folder.text("repro/rates.csv"), "country,rate\r\nFR,0.2\r\n");
    assert!(notes.starts_with("Note: repro/data/o.csv: 1 cell that a spreadsheet would run"), "{notes}");
}

#[test]
fn a_workbook_keeps_its_text_and_the_place_of_its_table() {
    let folder = Folder::with(&[]);
    let sheets = r#"{first: [0], second: [{a: 0, n: 1, code: " 12"}, {a: 0, n: 2, code: "13"}]}"#;
    assert_eq!(folder.run(&format!(r#"export {sheets} to "t.xlsx""#)).status, 0);
    let source = r#"source t from "t.xlsx" with {sheet: 2, range: "B1:C3"};"#;
    assert_eq!(reproduce(&folder, source, "t", r#"r.code = " 12""#), "");
    assert!(folder.run(r#"export [1] to "t.ods""#).err.contains("no format that can be exported"));
}

#[test]
fn a_file_is_read_by_its_sources_own_options() {
    let folder = Folder::with(&[]);
    folder.write("t.dat", b"title\n\n1|'caf\xe9|'|03/04/2024|1.234,50|1e0\n2|b|05/06/2024|2,5|2e0\n");
    let source = r#"source t from "t.dat" with {format: "csv", delimiter: "|", quote: "'", encoding: "latin1", skip: 2,
        header: false, dateFormat: "%d/%m/%Y", decimal: ","};"#;
    assert_eq!(reproduce(&folder, source, "t", "r.column1 = 1"), "");
    assert_eq!(folder.bytes("repro/t.dat"), b"#\r\n#\r\n1|'caf\xe9|'|2024-04-03|1234,50|1e0\r\n");
}

#[test]
fn every_format_gives_its_rows_again() {
    let rows =
        r#"[{id: n, price: n + 0.25, ratio: n / 7, day: date "2024-01-31", name: "n" ++ toString n} | n <- [1, 2]]"#;
    for name in ["t.csv.gz", "t.tsv.zst", "t.parquet", "t.arrow", "t.arrows", "t.json", "t.jsonl.gz", "t.xlsx"] {
        let folder = Folder::with(&[]);
        assert_eq!(folder.run(&format!("export {rows} to {name:?}")), done(""));
        assert_eq!(reproduce(&folder, &format!("source t from {name:?};"), "t", "r.id = 2"), "", "{name}");
        assert_eq!(folder.run(&format!(r#"source t from "repro/{name}"; count t"#)), done("value\r\n1\r\n"));
    }
}

#[test]
fn json_keeps_its_paths() {
    let folder = Folder::with(&[]);
    let json = b"{\"r\": {\"a\": [{\"id\": 1, \"t\": [\"\xe9\"], \"f\": NaN}, {\"id\": 2}], \"b\": [{\"id\": 1}]}, \"c\": [1, 2]}";
    folder.write("t.json", json);
    let sources = ["r.a", "/r/b", "c"]
        .iter()
        .zip(["a", "b", "c"])
        .map(|(path, name)| format!(r#"source {name} from "t.json" with {{path: "{path}", encoding: "latin1"}};"#));
    let query = "[x | x <- a; y <- b; z <- c; x.id = y.id; z.value = y.id]";
    assert_eq!(reproduce(&folder, &sources.collect::<String>(), query, "true"), "");
    let expected = r#"{"c":[{"value":1}],"r":{"a":[{"id":1,"t":["é"],"f":NaN}],"b":[{"id":1}]}}"#;
    assert_eq!(folder.text("repro/t.json").replace(['\n', '\u{feff}'], ""), expected);
}

#[test]
fn xml_keeps_its_rows_and_fields() {
    let xml = r#"<shop><orders>
        <order id="7"><id>x</id><total unit="EUR">12,50</total><item><![CDATA[ <a> & b ]]></item><item>c</item><note/></order>
        <order id="8"><id>y</id><total unit="USD">1,25</total><note>late</note></order>
        </orders><people><person><id>7</id></person><person><id>9</id></person></people></shop>"#;
    let folder = Folder::with(&[("t.xml", xml), ("plain.xml", "<a><b><n>7</n></b><b><n>8</n></b></a>")]);
    let sources = r#"source o from "t.xml" with {rows: "order", decimal: ","}; source n from "plain.xml";
        source p from "t.xml" with {rows: "/shop/people/person"};"#;
    assert_eq!(reproduce(&folder, sources, "[x | x <- o; y <- p; z <- n; x.`@id` = y.id; z.n = y.id]", "true"), "");
    assert_eq!(folder.text("repro/t.xml").matches("<order ").count(), 1);
}

#[test]
fn a_script_runs_on_json_and_xml_without_rows() {
    let files = [("o.csv", ORDERS), ("j.json", r#"[{"id": 9}]"#), ("x.xml", "<rs><r><id>9</id></r></rs>")];
    let sources = r#"source o from "o.csv"; source j key (id) from "j.json"; source x from "x.xml";"#;
    let query = "[r.id | r <- o; not (member ([k.id | k <- j] ++ [k.id | k <- x]) r.id)]";
    assert_eq!(reproduce(&Folder::with(&files), sources, query, "r = 1"), "");
}

#[test]
fn sqlite_keeps_its_tables() {
    let folder = Folder::with(&[]);
    let tables = r#"CREATE TABLE "a ""b"""(id INTEGER, zip TEXT, price NUMERIC(10,2), ratio REAL, day DATE, at DATETIME, ok BOOL);
        INSERT INTO "a ""b""" VALUES (1, '007', 1, 1, NULL, NULL, 0), (2, '123', 2.5, 2, '2024-01-31', '2024-01-31 10:00:00', 1);
        CREATE TABLE c(id INTEGER); INSERT INTO c VALUES (2), (3); CREATE TABLE d(x TEXT); INSERT INTO d VALUES ('x');"#;
    rusqlite::Connection::open(folder.0.path().join("t.db")).unwrap().execute_batch(tables).unwrap();
    let sources = r#"source a from "t.db" with {table: "a \"b\""}; source c from "sqlite:t.db" with {table: "main.c"};
        source d from "t.db" with {table: "d"};"#;
    assert_eq!(reproduce(&folder, sources, "[x | x <- a; y <- c; x.id = y.id]", "true"), "");
    let copy = rusqlite::Connection::open(folder.0.path().join("repro/t.db")).unwrap();
    let counts = r#"SELECT (SELECT count(*) FROM "a ""b"""), (SELECT count(*) FROM c), (SELECT count(*) FROM d)"#;
    assert_eq!(copy.query_row(counts, [], |row| <(i64, i64, i64)>::try_from(row)).unwrap(), (1, 1, 0));

    let script = r#"source q from "t.db" with {query: "SELECT id FROM c"}; let bad = trace origin {id: 3} in q;
        export bad to "other/""#;
    assert_eq!(folder.run(script).err, "Note: `q` is in other/q.csv; have the copied script read it from there\n");
    assert_eq!(folder.text("other/q.csv"), "id\r\n3\r\n");
}

#[test]
fn a_globs_rows_stay_in_their_files() {
    let folder = Folder::with(&[]);
    let parts = r#"export [{n: 1}, {n: 2}] to "p/a.parquet"; export [{n: 3}] to "p/b.parquet"; export [{n: 4}] to "p/c.parquet""#;
    assert_eq!(folder.run(parts), done(""));
    let (source, query) = (r#"source t from "p/*.parquet";"#, "[(r.n, fileOf r) | r <- t]");
    reproduce(&folder, source, query, "first r = 3");
    reproduce(&folder, source, query, "mod (first r) 2 = 0");
    assert_eq!(folder.run(r#"source t from "repro/p/*.parquet"; t"#), done("n\r\n2\r\n4\r\n"));
}

#[test]
fn sources_of_one_file_share_it() {
    let folder = Folder::with(&[("o.csv", ORDERS)]);
    let sources = r#"source a from "o.csv"; source b key (id) from "./o.csv";"#;
    reproduce(&folder, sources, "[(x.id, y.id) | x <- a; y <- b; x.id = y.id + 1]", "first r = 2");
    assert_eq!(folder.text("repro/o.csv"), "id,country,note\r\n2,DE,b\r\n1,FR,c\r\n");
}

#[test]
fn types_that_the_fewer_rows_do_not_show_are_kept() {
    let xml = r#"<os><o id="1"><t c="1">1.5</t><i>2</i></o>
        <o id="2"><t c="F">2</t><i>a</i><i>b</i><j><k>1</k></j><j><k>2</k></j></o></os>"#;
    let files = [
        ("d/t.csv", "id,zip,state,price\n1,123,NA,\n1,124,5,\n2,007,FR,1.5\n"),
        ("j/t.json", r#"[{"id": 1, "day": "2024-01-31"}, {"id": 2, "day": "soon"}]"#),
        ("t.xml", xml),
    ];
    let folder = Folder::with(&files);
    let times = r#"export [{id: 1, t: timestamp "2024-01-31 00:00:00"}, {id: 2, t: timestamp "2024-01-31 10:00:00"}]"#;
    assert_eq!(folder.run(&format!(r#"{times} to "t.xlsx""#)), done(""));
    for name in ["d/t.csv", "j/*.json", "t.xml", "t.xlsx"] {
        assert_eq!(reproduce(&folder, &format!("source t from {name:?};"), "t", "r.id = 1"), "", "{name}");
    }
    let zips =
        |declared: &str| folder.run(&format!(r#"source t{declared} from "repro/d/t.csv"; max [r.zip + 1 | r <- t]"#));
    assert_eq!((zips("").status, zips("(zip: int)").out.as_str()), (1, "value\r\n125\r\n"));

    // A later export takes back what is no longer so.
    folder.write("d/t.csv", "id,zip\n1,5\n");
    reproduce(&folder, r#"source t from "d/t.csv";"#, "t", "true");
    assert_eq!(zips(""), done("value\r\n6\r\n"));
    folder.write("repro/d/iql-types.json", r#"{"version": 2}"#);
    assert!(zips("").err.contains("it is of version 2, and this iql reads 1"));
}

#[test]
fn a_type_that_cannot_be_kept_is_told() {
    let folder = Folder::with(&[("z.json", r#"[{"id": 1, "a": {"b": "2024-01-31"}}, {"id": 2, "a": {"b": "x"}}]"#)]);
    let ran =
        folder.run(r#"source z from "z.json"; let bad = trace origin r in z where r.id = 1; export bad to "repro""#);
    let note = "Note: `z` does not read the same in the exported folder: `a` reads as {b: date}, not {b: string}\n";
    assert_eq!(ran.err, note);
}

#[test]
fn nothing_is_written_outside_the_folder_or_over_a_source() {
    let folder = Folder::with(&[("o.csv", ORDERS), ("in/up.csv", "id\n1\n")]);
    let absolute = folder.0.path().join("o.csv");
    let script = |to: &str| {
        format!(
            r#"source up from "../o.csv" with {{header: true}}; source `../far` from {absolute:?}; source near from "up.csv";
            let bad = trace origin _ in [n.id | u <- up; f <- `../far`; n <- near; u.id = n.id; f.id = 2];
            export bad to "{to}";"#
        )
    };
    folder.write("in/s.iql", script("repro/"));
    assert_eq!(folder.iql(&["run", "in/s.iql"]).status, 0);
    let written = ["in/repro/___far.csv", "in/repro/up-2.csv", "in/repro/up.csv"];
    assert_eq!(folder.listing(), [&["in", "in/repro"], &written[..], &["in/s.iql", "in/up.csv", "o.csv"]].concat());
    folder.write("in/s.iql", script("./"));
    assert_eq!(folder.iql(&["run", "in/s.iql"]).errors(), ["[export] Error: ./up.csv is a source's own file"]);
    #[cfg(unix)]
    {
        std::fs::remove_file(folder.0.path().join("in/repro/up.csv")).unwrap();
        std::os::unix::fs::symlink("../elsewhere.csv", folder.0.path().join("in/repro/up.csv")).unwrap();
        folder.write("in/s.iql", script("repro/"));
        let error = "[export] Error: a link leads repro/up.csv out of the folder";
        assert_eq!(folder.iql(&["run", "in/s.iql"]).errors(), [error]);
    }
    assert_eq!(folder.text("o.csv"), ORDERS);
}

#[test]
fn standard_input_is_named_after_its_source() {
    let folder = Folder::with(&[]);
    let script = r#"source piped from "-"; let bad = trace origin {id: 2} in piped; export bad to "repro/""#;
    assert_eq!(folder.pipe(ORDERS, &["run", "-e", script]).status, 0);
    assert_eq!(folder.text("repro/piped.csv"), "id,country,note\r\n2,DE,b\r\n");
}

#[test]
fn any_record_of_bags_is_written_whole_or_not_at_all() {
    let folder = Folder::with(&[]);
    let script = r#"export {flat: [1], nested: group [(1, 2)]} to "a/"; export {flat: [1]} to "b" with {format: "jsonl"};
        source flat from "a/flat.csv"; count flat"#;
    assert_eq!(folder.run(script), done("value\r\n1\r\n"));
    assert_eq!(folder.run(r#"export {good: ["a"], bad: ["Ω"]} to "c/" with {encoding: "latin1"}"#).status, 1);
    assert_eq!(folder.listing(), ["a", "a/flat.csv", "a/nested.parquet", "b", "b/flat.jsonl"]);
}
