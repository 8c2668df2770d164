//! Targets that are files, and what a run does whatever its targets are.

use iql::{Counted, Options, Report, Script, Session, Written};

use super::{interrupt, kill, wait_for};
use crate::cli::{Folder, Ran, done};
use crate::export::numbers;

const LOAD: &str = r#"source raw from "raw.csv";
    activity Valid(input = raw) = [r | r <- input; require r.qty > 0 else "none"];
    activity Total(input = Valid) = [{total: sum [r.qty | r <- input]}];
    target GOOD key (id) = Valid to "out/good.csv";
    target SUM = Total to "out/sum.jsonl";"#;

fn shop() -> Folder {
    Folder::with(&[("load.iql", LOAD), ("raw.csv", "id,qty\n1,5\n2,0\n3,7\n")])
}

#[test]
fn a_run_reports_its_activities_and_targets() {
    let folder = shop();
    let report = "activity Valid: 3 in, 2 out, 1 rejected\nactivity Total: 2 in, 1 out, 0 rejected\n\
        target GOOD: 2 rows to out/good.csv\ntarget SUM: 1 row to out/sum.jsonl\n";
    assert_eq!(folder.iql(&["run", "load.iql"]), Ran::new(0, "", report));
    assert_eq!(
        [folder.text("out/good.csv"), folder.text("out/sum.jsonl")],
        ["id,qty\r\n1,5\r\n3,7\r\n", "{\"total\":12}\n"]
    );

    let mut session = Session::new(Options { select: vec!["GOOD".into()], ..Options::default() }).unwrap();
    session.evaluate(&Script::read(&folder.0.path().join("load.iql")).unwrap()).unwrap();
    let activities = vec![Counted { name: "Valid".into(), rows_in: 3, rows_out: 2, rejected: 1 }];
    let targets = vec![Written { name: "GOOD".into(), location: "out/good.csv".into(), rows: 2, table: None }];
    assert_eq!(session.report(), Some(&Report { activities, targets, is_dry: false }));
}

#[test]
fn only_a_real_run_of_the_script_itself_writes() {
    let folder = shop();
    let before = folder.listing();
    for command in ["check", "graph", "metrics"] {
        assert_eq!(folder.iql(&[command, "load.iql"]).status, 0);
    }
    assert_eq!(folder.iql(&["run", "-e", r#"import "load.iql"; count GOOD"#]), done("2\n"));
    let dry = folder.pipe(&format!(r#"{LOAD} export GOOD to "e.csv";"#), &["run", "-", "--dry-run"]);
    assert!(
        dry.status == 0 && dry.err.ends_with("1 row to out/sum.jsonl\nDry run: no target was written\n"),
        "{dry:?}"
    );
    assert!(folder.iql(&["test", "load.iql"]).out.contains("load.out is missing"));
    assert_eq!(folder.listing(), before);

    let unknown = folder.iql(&["run", "load.iql", "--select", "SUM", "--select", "GOD"]);
    assert!(unknown.status == 2 && unknown.err.contains("did you mean `GOOD`?"), "{unknown:?}");
    assert_eq!(folder.iql(&["run", "load.iql", "--select", "SUM"]).status, 0);
    assert_eq!(folder.listing(), ["load.iql", "out", "out/.sum.jsonl.sources", "out/sum.jsonl", "raw.csv"]);
}

#[test]
fn each_entry_of_the_repl_is_a_run() {
    let folder = Folder::with(&[]);
    let entries =
        "activity A(input = [1, 2]) = input;\ntarget T = A to \"t.csv\";\ntarget T = [3] to \"t.csv\";\ncount T;\n";
    let report = "activity A: 2 in, 2 out, 0 rejected\ntarget T: 2 rows to t.csv\ntarget T: 1 row to t.csv\n";
    assert_eq!(
        (folder.pipe(entries, &[]), folder.text("t.csv")),
        (Ran::new(0, "1\n", report), "value\r\n3\r\n".into())
    );
}

#[test]
fn declared_columns_give_order_types_and_nulls() {
    let folder = Folder::with(&[]);
    folder.load(
        r#"target T(day: date, note: string, x: float) = [{x: 1, day: "2024-01-31"}] to "t.csv";
        target U(a: int, b: string) key (a) = sortBy (\p -> desc p) [(1, "x"), (2, "y")] to "u.csv";"#,
    );
    assert_eq!(
        [folder.text("t.csv"), folder.text("u.csv")],
        ["day,note,x\r\n2024-01-31,,1.0\r\n", "a,b\r\n2,y\r\n1,x\r\n"]
    );
}

#[test]
fn sources_see_the_state_before_the_run() {
    let folder = Folder::with(&[("t.csv", "n\n1\n")]);
    let script = r#"source old from "t.csv"; target T = [{n: r.n + 1} | r <- old] to "t.csv";
        source later from "./t.csv"; target U = later ++ T to "u.csv";"#;
    folder.load(script);
    assert_eq!([folder.text("t.csv"), folder.text("u.csv")], ["n\r\n2\r\n", "n\r\n1\r\n2\r\n"]);
}

#[test]
fn any_failure_leaves_every_target_as_it_was() {
    let folder = Folder::with(&[("a.csv", "old"), ("folder.csv/kept", "")]);
    let (first, before) = (r#"target A = [1] to "a.csv"; target N = [1] to "new/n.csv";"#, folder.listing());
    let faults = [
        ("assert count A = 2;", "assertion failed"),
        (r#"target B = [1 / x | x <- [0]] to "b.csv";"#, "division by zero"),
        (r#"target B = ["Ω"] to "b.csv" with {encoding: "latin1"};"#, "cannot hold"),
        (r#"target B = [1] to "folder.csv";"#, "this is a folder"),
        (r#"target B key (k) = [{k: 7, v: 1}, {k: 7, v: 2}] to "b.csv";"#, "the key {k: 7} is a duplicate, in 2 rows"),
        (r#"target B key (k, v) = [{k: 7, v: null}] to "b.csv";"#, "the key {k: 7, v: null} has a null"),
        (r#"target B(qty: int) = [{qyt: 1}] to "b.csv";"#, "did you mean `qty`?"),
        (r#"target B(a: int) = [{a: 1.5}] to "b.csv";"#, "declared `int`, but holds `decimal`"),
        (r#"target B = [2] to "new/../a.csv";"#, "two targets write"),
        (r#"target A = [2] to "b.csv";"#, "two targets are named `A`"),
        (r#"export [2] to "a.csv";"#, "an export and a target both write a.csv"),
        (r#"target B = [2] to "b.db" with {table: "t"};"#, "needs both `table` and `mode`"),
        (r#"target B = [2] to "b.db" with {table: "t", mode: "merge"};"#, "needs a key"),
    ];
    for (fault, mention) in faults {
        folder.refuses(&format!("{first} {fault}"), &[mention]);
        assert_eq!((folder.listing(), folder.text("a.csv")), (before.clone(), "old".into()), "{fault}");
    }
    let ran = folder.cramped(&format!(r#"{first} {} target B = numbers to "b.csv";"#, numbers(150)));
    assert!(ran.status == 1 && ran.err.contains("b.csv: the file cannot be written: File too large"), "{ran:?}");
    assert_eq!((folder.listing(), folder.text("a.csv")), (before, "old".into()));
}

#[test]
fn a_closed_pipe_is_a_fault_if_it_stops_a_load() {
    let folder = Folder::with(&[]);
    for rows in ["let rows = [1];", r#"export [1] to "e.csv"; source rows from "e.csv";"#] {
        let mut child = folder.start(&format!(r#"{} numbers; {rows} target T = rows to "t.csv";"#, numbers(200)));
        drop(child.stdout.take());
        let ran = Ran::of(child);
        assert!(ran.status == 1 && ran.err.contains("no target was written"), "{ran:?}");
    }
}

#[test]
fn a_target_may_rest_on_an_export_of_its_script() {
    let script = r#"export [1] to "e.csv"; source e from "e.csv"; target T = e to "t.csv";"#;
    let folder = Folder::with(&[]);
    let dry = folder.iql(&["run", "--dry-run", "-e", script]);
    assert_eq!(dry.errors(), ["[source] Error: a dry run does not write what this source reads"]);
    assert_eq!(folder.iql(&["run", "--select", "T", "-e", script]), Ran::new(0, "", "target T: 1 row to t.csv\n"));
}

#[test]
fn the_next_run_removes_what_a_killed_one_left_but_not_what_a_live_one_has() {
    let folder = Folder::with(&[("a.csv", "old")]);
    let slow =
        format!(r#"{} target A = [1] to "a.csv"; target B = [(n, n, n, n) | n <- numbers] to "b.xlsx";"#, numbers(700));
    let staged = || folder.listing().iter().filter(|name| name.ends_with(".tmp")).count();
    let mut child = folder.start(&slow);
    wait_for(&mut child, || staged() == 2);
    folder.load(r#"target C = [1] to "c.csv";"#);
    kill(child);
    assert_eq!((staged(), folder.text("a.csv")), (2, "old".into()));
    folder.load(r#"target C = [1] to "c.csv";"#);
    assert_eq!(folder.listing(), ["a.csv", "c.csv"]);

    let mut child = folder.start(&slow);
    wait_for(&mut child, || staged() == 2);
    interrupt(child);
    assert_eq!((folder.listing(), folder.text("a.csv")), (vec!["a.csv".into(), "c.csv".into()], "old".into()));
}

#[test]
fn more_targets_than_can_be_locked_are_all_written() {
    let folder = Folder::with(&[("t.csv", "id\n1\n")]);
    let targets: String = (0..130).map(|n| format!(r#"target T{n} = t to "{n}.csv";"#)).collect();
    folder.load(&format!(r#"source t from "t.csv"; {targets}"#));
    assert_eq!(folder.text("129.csv"), "id\r\n1\r\n");
}

#[test]
fn rows_that_wait_on_disk_give_the_same_bytes() {
    let folder = Folder::with(&[]);
    for memory in ["16M", "4G"] {
        let targets = ["csv", "parquet"].map(|format| format!(r#"target {format} = rows to "{memory}.{format}";"#));
        let script =
            format!("{} let rows = [(n, n * 1.5, toString n) | n <- numbers]; {}", numbers(450), targets.concat());
        assert_eq!(folder.iql(&["run", "--memory", memory, "-e", &script]).status, 0);
    }
    assert!(
        folder.bytes("16M.csv") == folder.bytes("4G.csv") && folder.bytes("16M.parquet") == folder.bytes("4G.parquet")
    );
}
