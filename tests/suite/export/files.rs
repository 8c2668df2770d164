//! When and where files are written, and what is left when that fails.

use std::fs;

use super::numbers;
use crate::cli::{Folder, Ran, done};

#[test]
fn a_location_is_a_constant_from_the_scripts_folder() {
    let script = r#"param year = "2024"; export sortBy (\x -> desc x) [1, 3, 2] to "out/" ++ year ++ "/n.csv";"#;
    let folder = Folder::with(&[("a/s.iql", script)]);
    assert_eq!(folder.iql(&["run", "a/s.iql", "--limit", "1", "--param", "year=2025"]), done(""));
    assert_eq!(folder.text("a/out/2025/n.csv"), "value\r\n3\r\n2\r\n1\r\n");
}

#[test]
fn export_and_to_are_names_elsewhere() {
    let folder = Folder::with(&[]);
    let script = r#"let export = [{to: 1}]; let to = 2; export |> count; export [e.to + to | e <- export] to "a.csv""#;
    assert_eq!(folder.run(script), done("value\r\n1\r\n"));
    assert_eq!(folder.text("a.csv"), "value\r\n3\r\n");
}

#[test]
fn checking_and_importing_write_nothing() {
    let faulty = r#"export [1] to "a.foo"; export [1] to "a.csv" with {sheet: "x"}; export group [(1, 2)] to "a.xlsx";
        export [1] to "a.parquet.gz"; export [{a: {}}] to "a.parquet"; export [1] to "a/"; export [1] to "-";"#;
    let folder = Folder::with(&[("good.iql", r#"export [1] to "a.csv";"#), ("bad.iql", faulty)]);
    assert_eq!(folder.iql(&["check", "good.iql"]), done(""));
    assert_eq!(folder.run(r#"import "good.iql";"#), done(""));
    let errors = [
        "a.foo: the extension names no format that can be exported",
        "a.csv: unknown option `sheet`",
        "a.xlsx: a worksheet cannot hold the nested bag in column `2`",
        "a.parquet.gz: the extension names no format that can be exported",
        "a.parquet: Parquet cannot hold a record without fields",
        "only a record of bags is exported as a folder",
        "an export is a file or a folder",
    ];
    assert_eq!(folder.iql(&["check", "bad.iql"]).errors(), errors.map(|error| format!("[export] Error: {error}")));
    assert_eq!(folder.listing(), ["bad.iql", "good.iql"]);
}

#[test]
fn a_failed_export_leaves_everything_as_it_was() {
    let folder = Folder::with(&[("a.csv", "old")]);
    for location in ["a.csv", "new/deep/a.csv"] {
        let ran = folder.run(&format!(r#"export ["a", "Ω"] to "{location}" with {{encoding: "latin1"}}"#));
        assert_eq!(ran.errors(), [format!("[export] Error: {location}: windows-1252 cannot hold \"Ω\"")]);
    }
    assert_eq!(folder.run(r#"export [1 / x | x <- [1, 0]] to "a.csv""#).status, 1);
    assert_eq!((folder.listing(), folder.text("a.csv")), (vec!["a.csv".into()], "old".into()));
}

#[cfg(unix)]
#[test]
fn running_out_of_room_keeps_the_old_file() {
    for name in ["a.csv", "a.jsonl.gz", "a.parquet", "a.arrow"] {
        let (folder, script) = (Folder::with(&[(name, "old")]), format!("{} export numbers to {name:?}", numbers(150)));
        let limited = ["-c", r#"trap '' XFSZ; ulimit -f 8; exec "$0" run -e "$1""#, env!("CARGO_BIN_EXE_iql"), &script];
        let output = std::process::Command::new("sh").args(limited).current_dir(&folder.0).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.contains(&format!("{name}: the file cannot be written: File too large")), "{error}");
        assert_eq!((folder.listing(), folder.text(name)), (vec![name.into()], "old".into()));
    }
}

#[cfg(unix)]
#[test]
fn an_interrupt_leaves_nothing_behind() {
    let folder = Folder::with(&[]);
    let script = format!(r#"{} export [(n, n, n, n) | n <- numbers] to "out/a.xlsx""#, numbers(1000));
    let mut child = folder.command(&["run", "-e", &script]).spawn().unwrap();
    while folder.listing().len() < 2 {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(folder.listing()[1].starts_with("out/."));
    let interrupt = format!("kill -INT {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    assert_eq!(Ran::of(child).errors(), ["[cancelled] Error: cancelled"]);
    assert_eq!(folder.listing(), [""; 0]);
}

#[cfg(unix)]
#[test]
fn links_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with(&[("data/real.csv", "old"), ("usual", "")]);
    let path = |name: &str| folder.0.path().join(name);
    let mode = |name: &str| fs::metadata(path(name)).unwrap().permissions().mode() & 0o777;
    fs::set_permissions(path("data/real.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("data/real.csv", path("link.csv")).unwrap();
    symlink("data/new.csv", path("dangling.csv")).unwrap();
    symlink("loop.csv", path("loop.csv")).unwrap();
    assert_eq!(folder.run(r#"export 1 to "link.csv"; export 2 to "dangling.csv""#), done(""));
    assert_eq!([folder.text("data/real.csv"), folder.text("data/new.csv")], ["value\r\n1\r\n", "value\r\n2\r\n"]);
    assert_eq!((mode("data/real.csv"), mode("data/new.csv")), (0o640, mode("usual")));
    assert_eq!(folder.run(r#"export 1 to "loop.csv""#).status, 1);
    assert!(["link.csv", "dangling.csv", "loop.csv"].iter().all(|name| path(name).is_symlink()));
}

#[test]
fn a_source_reads_the_file_as_it_is_where_it_is_declared() {
    let script = r#"source old from "t.csv"; export [{b: r.a + 1} | r <- old] to "./t.csv";
        source new from "t.csv"; export [{c: r.b * 10} | r <- new] to "t.csv";
        source new from "*.csv"; (sum [r.a | r <- old], sum [r.c | r <- new]);"#;
    let folder = Folder::with(&[("t.csv", "a\n1\n"), ("s.iql", script)]);
    assert_eq!(folder.iql(&["check", "s.iql"]), done(""));
    assert_eq!(folder.run(script), done("1,2\r\n1,20\r\n"));
}

#[test]
fn a_large_file_can_be_exported_over_while_it_is_read() {
    let rows: String = (0..5000).map(|row| format!("{row},{}\n", "x".repeat(1000))).collect();
    let folder = Folder::with(&[("t.csv", &format!("id,text\n{rows}"))]);
    let script = r#"source t from "t.csv"; export [r.id | r <- t; r.id < 2] to "t.csv"; max [r.id | r <- t]"#;
    assert_eq!(folder.run(script), done("value\r\n4999\r\n"));
    assert_eq!(folder.text("t.csv"), "value\r\n0\r\n1\r\n");
}

#[test]
fn errors_that_do_not_rest_on_an_awaited_source_come_first() {
    let folder = Folder::with(&[]);
    let ran = folder.run(r#"export [1] to "t.csv"; source t from "t.csv"; [r.value | r <- t]; nonsense"#);
    assert_eq!((ran.errors(), folder.listing()), (vec!["[name] Error: unknown name `nonsense`"], vec![]));
}

#[test]
fn the_bytes_do_not_depend_on_the_threads() {
    let folder = Folder::with(&[]);
    let names = ["csv.gz", "jsonl", "parquet", "arrow"];
    for threads in ["1", "3"] {
        let exports = names.map(|name| format!("export rows to \"{threads}.{name}\";")).concat();
        let script = format!("{} let rows = [(mod n 7, toString n) | n <- numbers]; {exports}", numbers(370));
        assert_eq!(folder.iql(&["run", "--threads", threads, "-e", &script]), done(""));
    }
    for name in names {
        assert!(folder.bytes(&format!("1.{name}")) == folder.bytes(&format!("3.{name}")), "{name}");
        let ran = folder.run(&format!(
            r#"source t from "3.{name}" with {}; count t"#,
            if name == "csv.gz" { "{header: true}" } else { "{}" }
        ));
        assert_eq!(ran, done("value\r\n136900\r\n"));
    }
}
