//! `iql graph`, `iql metrics` and the warnings of `iql check`.

mod edges;
mod lineage;
mod pictures;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::{Folder, Ran};

/// The running example of "Modeling ETL Activities as Graphs".
const PARTSUPP: &str = r#"
source PS1 from "ps1.csv";
source LOOKUP from "lookup.csv";
activity AddSPK(input = PS1) with (supplier = 1) = [{..r, SUPPKEY: supplier} | r <- input];
activity SK(input = AddSPK) with (lookup = LOOKUP) =
  [{SKEY: l.SKEY, SUPPKEY: r.SUPPKEY, DATE: r.DATE, QTY: r.QTY, COST: r.COST}
  | r <- input; l <- lookup; l.PKEY = r.PKEY; l.SOURCE = r.SUPPKEY];
target PARTSUPP = SK to "out/partsupp.csv";
target UNMATCHED = rejects SK to "out/unmatched.csv";
"#;

const SOURCES: &str = "
source R(k: int, x: int, y: int) = [(1, 2, 3)];
source S(k: int, u: int, v: int) = [(1, 2, 3)];
";

fn folder(script: &str) -> Folder {
    let (parts, lookup) = ("PKEY,DATE,QTY,COST\n10,2002-01-05,5,1.50\n", "PKEY,SOURCE,SKEY\n10,1,100\n");
    Folder::with(&[("load.iql", script), ("ps1.csv", parts), ("lookup.csv", lookup)])
}

fn iql(script: &str, command: &str, flags: &[&str]) -> Ran {
    folder(script).iql(&[&[command, "load.iql"], flags].concat())
}

/// Each line that a command prints.
fn lines(script: &str, command: &str, flags: &[&str]) -> Vec<Value> {
    let ran = iql(script, command, flags);
    assert_eq!((ran.status, &*ran.err), (0, ""), "{script}");
    ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

struct Graph(Value);

impl Graph {
    fn of(script: &str, flags: &[&str]) -> Self {
        Self(lines(script, "graph", &[&["--format", "json"], flags].concat()).remove(0))
    }

    fn nodes(&self, kind: &str) -> String {
        list(&self.0["nodes"]).filter(|node| node["kind"] == kind).map(|node| text(&node["id"])).join(" ")
    }

    /// Where the edges of a kind into a node come from.
    fn sources(&self, kind: &str, to: &str) -> String {
        let edges = list(&self.0["edges"]).filter(|edge| edge["kind"] == kind && edge["to"] == to);
        edges.map(|edge| text(&edge["from"])).sorted().join(" ")
    }

    fn edges(&self) -> Vec<String> {
        let edge = |edge: &Value| ["from", "kind", "to"].map(|field| text(&edge[field])).join(" ");
        list(&self.0["edges"]).map(edge).sorted().collect()
    }
}

#[test]
fn the_papers_example_has_the_papers_graph() {
    let graph = Graph::of(PARTSUPP, &[]);
    assert_eq!(graph.nodes("recordset"), "PS1 LOOKUP PARTSUPP UNMATCHED");
    assert_eq!(graph.nodes("activity"), "AddSPK SK");
    // Figures 2.3 and 2.4: five parameters, of which only one regulates an output, and five derived providers.
    let five = "SK.PAR.lookup.PKEY SK.PAR.lookup.SOURCE SK.PAR.PKEY SK.PAR.SUPPKEY SK.PAR.lookup.SKEY";
    assert_eq!(graph.nodes("parameter"), format!("AddSPK.PAR.supplier {five}"));
    assert_eq!(graph.sources("regulator", "SK.PAR.lookup.SKEY"), "LOOKUP.SKEY");
    assert_eq!(graph.sources("regulator", "SK.OUT.SKEY"), "SK.PAR.lookup.SKEY");
    assert_eq!(
        graph.sources("derived", "SK.OUT.SKEY"),
        "LOOKUP.PKEY LOOKUP.SKEY LOOKUP.SOURCE SK.IN.PKEY SK.IN.SUPPKEY"
    );
    assert_eq!(graph.sources("provider", "SK.OUT.SKEY") + &graph.sources("derived", "SK.OUT.QTY"), "");
    let edges = graph.edges();
    for edge in [
        "PS1.QTY provider AddSPK.IN.QTY",
        "SK.IN.QTY provider SK.OUT.QTY",
        "SK.IN.QTY provider SK.REJ.QTY",
        "SK.OUT.QTY provider PARTSUPP.QTY",
        "SK.REJ.PKEY provider UNMATCHED.PKEY",
        "AddSPK.CONST.1 regulator AddSPK.PAR.supplier",
        "AddSPK.PAR.supplier regulator AddSPK.OUT.SUPPKEY",
        "AddSPK.CONST.1 instance-of int",
        "PS1.DATE instance-of date",
        "SK.PAR.PKEY part-of SK",
        "SK.REJ.COST part-of SK",
    ] {
        assert!(edges.contains(&edge.to_owned()), "{edge}");
    }
    assert!(edges.iter().all_unique() && !graph.nodes("attribute").contains("AddSPK.REJ"));
}

#[test]
fn the_surrogate_key_is_the_most_dependent_attribute() {
    let lines = lines(PARTSUPP, "metrics", &["--format", "json"]);
    let expected = json!({"attribute": "SK.OUT.SKEY",
        "local_dependence": 5, "transitive_dependence": 4, "total_dependence": 9,
        "local_responsibility": 1, "transitive_responsibility": 0, "total_responsibility": 1,
        "local_degree": 6, "transitive_degree": 4, "total_degree": 10});
    assert_eq!(lines.iter().max_by_key(|line| line["local_dependence"].as_u64()), Some(&expected));
    let sum = |field| lines.iter().map(|line| line[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!(sum("total_dependence"), sum("total_responsibility"));
}

#[test]
fn metrics_end_in_averages_and_findings() {
    let script = format!(
        r#"{SOURCES}
        let a = [{{..r, n: r.x}} | r <- R; r.k > 0];
        target T = [{{n: r.n}} | r <- a] ++ [{{n: s.u}} | s <- S] to "t.csv";
        target U = T to "u.csv";"#
    );
    let table = iql(&script, "metrics", &[]).out;
    let findings = "Hot-spot recordsets: T\nTransitive recordsets: T\nUnused source attributes: R.y, S.k, S.v\n";
    assert!(table.ends_with(findings), "{table}");
    // 10 edges among 15 attributes.
    assert!(table.lines().any(|line| line.split_whitespace().take(2).eq(["average", "0.67"])), "{table}");
    let lines = lines(&script, "metrics", &["--format", "json"]);
    let flagged =
        |field| lines.iter().filter(|line| line[field] == true).map(|line| text(&line["attribute"])).join(" ");
    assert_eq!(["unused", "hot_spot", "transitive_recordset"].map(flagged), ["R.y S.k S.v", "T.n", "T.n"]);
}

#[test]
fn zooming_out_moves_edges_to_the_owner() {
    let whole = [
        "AddSPK provider SK",
        "LOOKUP derived SK",
        "LOOKUP regulator SK",
        "PS1 provider AddSPK",
        "SK provider PARTSUPP",
        "SK provider UNMATCHED",
    ];
    let graph = Graph::of(PARTSUPP, &["--zoom-out"]);
    assert_eq!((graph.edges(), list(&graph.0["nodes"]).count()), (whole.map(String::from).into(), 6));
    let one = Graph::of(PARTSUPP, &["--zoom-out", "SK"]);
    assert_eq!(one.sources("derived", "SK"), "LOOKUP.PKEY LOOKUP.SKEY LOOKUP.SOURCE");
    assert_eq!(one.sources("provider", "PARTSUPP.QTY"), "SK");
    assert_eq!(one.nodes("parameter"), "AddSPK.PAR.supplier");
}

#[test]
fn the_major_flow_has_what_populates_a_target_and_what_decides_its_rows() {
    let loaded = Graph::of(PARTSUPP, &["--major-flow", "PARTSUPP"]);
    assert_eq!((&*loaded.nodes("recordset"), &*loaded.nodes("data-type")), ("PS1 LOOKUP PARTSUPP", ""));
    assert!(!loaded.nodes("attribute").contains("REJ"));
    let rejected = Graph::of(PARTSUPP, &["--major-flow", "UNMATCHED"]).nodes("attribute");
    assert!(rejected.contains("LOOKUP.SOURCE") && !rejected.contains("SKEY"), "{rejected}");
}

#[test]
fn edges_can_be_chosen_by_kind() {
    let graph = Graph::of(PARTSUPP, &["--edges", "derived", "--edges", "regulator"]);
    let kinds = list(&graph.0["edges"]).map(|edge| text(&edge["kind"])).unique().sorted().collect_vec();
    assert_eq!(kinds, ["derived", "regulator"]);
    assert!(!graph.nodes("attribute").contains("QTY"));
}

#[test]
fn a_wrong_call_says_what_is_there() {
    let wrong = |flags: &[&str], message: &str| {
        let ran = iql(PARTSUPP, "graph", flags);
        assert!(ran.status == 2 && ran.out.is_empty() && ran.err.contains(message), "{ran:?}");
    };
    wrong(&["--major-flow", "PARTSUP"], "no target or activity `PARTSUP`; did you mean `PARTSUPP`?");
    wrong(&["--zoom-out", "nothing"], "it has PS1, LOOKUP, AddSPK");
    wrong(&["--edges", "all"], "part-of, instance-of, provider, regulator, derived");
    wrong(&["--format", "openlineage", "--zoom-out"], "takes no --zoom-out");
    wrong(&["--param", "year=1"], "year");
    assert_eq!(iql("let a = b;", "graph", &[]).errors(), ["[name] Error: unknown name `b`"]);
}

#[test]
fn nothing_runs_and_nothing_is_written() {
    let folder = folder(&format!("{PARTSUPP} 1 / 0; assert false; export SK to \"out/sk.csv\";"));
    let ran = folder.iql(&["graph", "load.iql", "--format", "json"]);
    assert_eq!((ran.status, folder.0.path().join("out").exists()), (0, false));
    assert!(ran.out.contains(r#"{"from":"SK.OUT.QTY","to":"out/sk.csv.QTY","kind":"provider"}"#));
}

#[test]
fn check_warns_of_unpopulated_attributes() {
    let warnings = |statements: &str| {
        let ran = iql(&format!("{SOURCES}{statements}"), "check", &[]);
        assert_eq!(ran.status, 0, "{}", ran.err);
        ran.err.lines().filter_map(|line| line.strip_prefix("[unpopulated] Warning: ")).join("; ")
    };
    let (full, half) = ("[{k: r.k, x: r.x} | r <- R]", "let half = [{k: s.k, x: null} | s <- S];");
    assert_eq!(warnings(&format!("{half} target T = half to \"t.csv\";")), "nothing populates `T.x`");
    assert_eq!(
        warnings(&format!("{half} activity U(a = {full}, b = half) = a ++ b; target T = U to \"t.csv\";")),
        "input 2 of this union leaves `x` unpopulated"
    );
    let sometimes = "[{k: r.k, x: if r.k > 0 then s.u else null} | r <- R; s <- optional S]";
    assert_eq!(warnings(&format!("target T = {full} ++ {sometimes} ++ [] to \"t.csv\";")), "");
    assert_eq!(iql(PARTSUPP, "check", &[]), Ran::new(0, "", ""));
}
