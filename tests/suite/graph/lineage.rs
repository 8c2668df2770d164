//! The lineage of columns, as OpenLineage has it.

use boon::{Compiler, Schemas};
use itertools::Itertools;
use serde_json::Value;

use super::{PARTSUPP, SOURCES, folder, iql, lines, list, text};

const SCHEMAS: [&str; 3] = [
    include_str!("openlineage/OpenLineage.json"),
    include_str!("openlineage/ColumnLineageDatasetFacet.json"),
    include_str!("openlineage/SchemaDatasetFacet.json"),
];

fn event(script: &str) -> Value {
    lines(script, "graph", &["--format", "openlineage"]).remove(0)
}

/// Each input field as its name and its subtypes.
fn described(fields: &Value) -> String {
    let field = |field: &Value| {
        let subtype =
            |it: &Value| if it["description"].is_null() { text(&it["subtype"]).to_owned() } else { "TIE".into() };
        let dataset = text(&field["name"]).rsplit('/').next().unwrap();
        format!("{dataset}.{}:{}", text(&field["field"]), list(&field["transformations"]).map(subtype).join("+"))
    };
    list(fields).map(field).join(" ")
}

/// What is behind each column of the last view, and then what is behind its rows.
#[track_caller]
fn assert_lineage(statements: &str, expected: &[&str]) {
    let event = event(&format!("{SOURCES}{statements};"));
    let facet = &list(&event["outputs"]).last().unwrap()["facets"]["columnLineage"];
    let columns = facet["fields"].as_object().unwrap().values().map(|field| described(&field["inputFields"]));
    assert_eq!(columns.chain([described(&facet["dataset"])]).collect_vec(), expected, "{statements}");
}

#[test]
fn the_event_and_its_facets_fit_the_published_schemas() {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.enable_format_assertions();
    let ids = SCHEMAS.map(|schema| {
        let schema: Value = serde_json::from_str(schema).unwrap();
        compiler.add_resource(text(&schema["$id"]), schema.clone()).unwrap();
        text(&schema["$id"]).to_owned()
    });
    let mut fits = |schema: &str, value: &Value| {
        let schema = compiler.compile(schema, &mut schemas).unwrap();
        schemas.validate(value, schema).map_err(|error| format!("{error:#}"))
    };
    for script in [PARTSUPP, &format!("{SOURCES} let `a b` = take 1 R;"), ""] {
        let event = event(script);
        assert_eq!(fits(&ids[0], &event).and(fits(text(&event["schemaURL"]), &event)), Ok(()));
        let datasets = list(&event["inputs"]).chain(list(&event["outputs"]));
        for facet in datasets.flat_map(|dataset| dataset["facets"].as_object().unwrap().values()) {
            assert_eq!(fits(text(&facet["_schemaURL"]), facet), Ok(()));
        }
    }
    let mut facets = event(PARTSUPP)["outputs"][0]["facets"].take();
    assert_eq!(fits(&ids[1], &facets), Ok(()));
    facets["columnLineage"]["dataset"][0]["field"].take();
    assert!(fits(&ids[1], &facets).is_err());
}

#[test]
fn join_columns_are_behind_what_is_loaded_and_what_is_rejected() {
    let event = event(PARTSUPP);
    let [loaded, rejected] = [0, 1].map(|output| &event["outputs"][output]["facets"]["columnLineage"]);
    assert_eq!(described(&loaded["fields"]["SKEY"]["inputFields"]), "lookup.csv.SKEY:IDENTITY");
    assert_eq!(described(&rejected["fields"]["QTY"]["inputFields"]), "ps1.csv.QTY:IDENTITY");
    for facet in [loaded, rejected] {
        assert_eq!(described(&facet["dataset"]), "ps1.csv.PKEY:JOIN lookup.csv.PKEY:JOIN lookup.csv.SOURCE:JOIN");
    }
}

#[test]
fn each_form_gives_its_columns_their_roles() {
    let cases: &[(&str, &[&str])] = &[
        (
            "[r.x + s.u | r <- R; s <- S; s.k = r.k; s.v > 0]",
            &["R.x:TRANSFORMATION S.u:TRANSFORMATION", "R.k:JOIN S.k:JOIN S.v:FILTER"],
        ),
        ("gc sum [(r.k, r.x * 2) | r <- R]", &["R.k:IDENTITY", "R.x:AGGREGATION", "R.k:GROUP_BY"]),
        ("gc countDistinct [(r.k, r.x) | r <- R]", &["R.k:IDENTITY", "R.x:FILTER+GROUP_BY", "R.k:GROUP_BY"]),
        ("[sum [r.x | r <- rows] | (k, rows) <- group [(r.k, r) | r <- R]]", &["R.x:AGGREGATION", "R.k:GROUP_BY"]),
        ("distinct [r.x | r <- R]", &["R.x:IDENTITY", "R.x:GROUP_BY"]),
        ("[r.x | r <- R] -- [s.u | s <- S; s.v > 0]", &["R.x:IDENTITY", "R.x:FILTER S.u:FILTER S.v:FILTER"]),
        ("[r.x | r <- R; not (member [s.k | s <- S] r.k)]", &["R.x:IDENTITY", "R.k:FILTER S.k:FILTER"]),
        ("[r.x | r <- R; r.y > avg [s.u | s <- S]]", &["R.x:IDENTITY", "R.y:FILTER S.u:FILTER"]),
        ("[if r.k > 0 then r.x else 0 | r <- R]", &["R.k:CONDITIONAL R.x:TRANSFORMATION", ""]),
        ("[r.x ?? r.y | r <- R]", &["R.x:TRANSFORMATION+CONDITIONAL R.y:TRANSFORMATION", ""]),
        (
            "[if r.k > 0 then r else {..r, y: 0} | r <- R]",
            &["R.k:IDENTITY", "R.x:IDENTITY", "R.k:CONDITIONAL R.y:TRANSFORMATION", ""],
        ),
        ("[r.x | r <- R; s <- optional [s | s <- S; s.k = r.k]; isNull s]", &["R.x:IDENTITY", "R.k:JOIN S.k:JOIN"]),
        ("[max [s.u * r.y | s <- S; s.k = r.k] | r <- R]", &["R.k:JOIN R.y:AGGREGATION S.k:JOIN S.u:AGGREGATION", ""]),
        (
            "[u | r <- R; u <- distinct [s.u + r.y | s <- S]]",
            &["R.y:TRANSFORMATION S.u:TRANSFORMATION", "R.y:GROUP_BY S.u:GROUP_BY"],
        ),
        ("map (\\r -> r.x) (sortBy (\\r -> r.y) R)", &["R.x:IDENTITY", "R.y:SORT"]),
        ("map (\\r -> r.x) (take 1 (sortBy (\\r -> r.y) R))", &["R.x:IDENTITY", "R.k:TIE R.x:TIE R.y:SORT"]),
        ("[n | (n, r) <- rank (\\r -> r.k) (\\r -> r.x) R]", &["R.k:WINDOW R.x:WINDOW", ""]),
        ("[r.y | r <- latestBy (\\r -> r.k) (\\r -> r.x) R]", &["R.y:IDENTITY", "R.k:WINDOW R.x:WINDOW R.y:TIE"]),
        ("[count [r | r <- R; r.x > 0]]", &["R.x:FILTER", ""]),
    ];
    cases.iter().for_each(|(query, expected)| assert_lineage(&format!("let V = {query}"), expected));
}

#[test]
fn only_what_decides_a_rejection_is_behind_the_rejects() {
    let rejected = |activity: &str, expected| {
        assert_lineage(
            &format!("activity A(input = R) {activity}; let V = [r.k | r <- rejects A]"),
            &["R.k:IDENTITY", expected],
        )
    };
    rejected("= [count [s | s <- S; s.k = r.k] | r <- input; r.x > 0]", "R.x:FILTER");
    rejected("= gc sum [(r.k, r.y) | r <- input]", "");
    rejected("= [sum [r.y | r <- input; r.x > 0]]", "R.x:FILTER");
    rejected("with (onError = \"reject\") = [(1 / r.y, r.x) | r <- input]", "R.y:FILTER");
}

#[test]
fn datasets_have_conventional_names_and_no_secrets() {
    let folder = folder(
        r#"source PS1 from "./ps1.csv";
        let marked = [{..r, url: "https://ann:hunter2@example.com/"} | r <- PS1];
        target A = marked to "out/../a.csv";
        target B = marked to "b.sqlite" with {table: "b", mode: "append"};"#,
    );
    let ran = folder.iql(&["graph", "load.iql", "--format", "openlineage"]);
    let (event, root) = (serde_json::from_str::<Value>(&ran.out).unwrap(), folder.0.path().canonicalize().unwrap());
    let names = list(&event["inputs"])
        .chain(list(&event["outputs"]))
        .map(|it| format!("{} {}", text(&it["namespace"]), text(&it["name"])));
    let names = names.map(|name| name.replace(root.to_str().unwrap(), "")).collect_vec();
    assert_eq!(names, ["file /ps1.csv", "file /a.csv", "sqlite:///b.sqlite b"]);
    let graph = folder.iql(&["graph", "load.iql", "--format", "json"]).out;
    assert!(graph.contains("@example.com") && !graph.contains("hunter"), "{graph}");
    assert_eq!(
        iql(PARTSUPP, "graph", &["--format", "openlineage", "--major-flow", "UNMATCHED"])
            .out
            .matches("columnLineage")
            .count(),
        1
    );
}
