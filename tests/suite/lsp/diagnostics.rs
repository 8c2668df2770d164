//! Errors and warnings while a script is edited.

use itertools::Itertools;
use serde_json::json;

use super::{Editor, MAIN, SOURCE};

/// Views that each read the one before, and functions between them.
fn long_script(lines: usize) -> String {
    let line = |n: usize| match n % 2 {
        0 => format!("let v{n} = [{{id: r.id, total: f{} r.total}} | r <- v{}; r.id > {n}];\n", n - 1, n - 2),
        _ => format!("let f{n} x = x + {n};\n"),
    };
    format!("{SOURCE}let v0 = orders;\n{}", (1..lines - 1).map(line).join(""))
}

#[test]
fn they_are_those_of_iql_check() {
    let scripts = [
        "let a = [o.contry | o <- orders]; let b = nope + 1; 1 + \"a\"; let c = (1 +);",
        "source more from \"missing.csv\"; [m.x | m <- more]; <<orders, nope>>;",
        "target t(id: int, extra: string) = [{id: o.id} | o <- orders] to \"out.csv\";",
        "delAtt(<<orders, total>>, void); [o.total | o <- orders];",
        "sql \"\"\"select nope from orders\"\"\";",
        "system s { schema t = {id: int}; } route r { wait s.t as m; propagate n to s.t; }",
        "count orders;",
    ];
    let mut editor = Editor::new(&[]);
    for script in scripts.map(|script| format!("{SOURCE}{script}")) {
        editor.set(MAIN, &script);
        editor.folder.write(MAIN, &script);
        let checked = editor.folder.iql(&["check", MAIN]).err;
        let told = editor.diagnostics(MAIN).into_iter().map(|it| {
            let severity = ["", "Error", "Warning"][it["severity"].as_u64().unwrap() as usize];
            let title = it["message"].as_str().unwrap().lines().next().unwrap();
            format!("[{}] {severity}: {title}", it["code"].as_str().unwrap())
        });
        assert_eq!(told.collect_vec(), checked.lines().filter(|line| line.starts_with('[')).collect_vec(), "{script}");
    }
}

#[test]
fn an_import_is_read_as_the_editor_has_it() {
    let mut editor = Editor::new(&[("lib/é 1.iql", "\u{feff}let rate = nope;")]);
    let library = "lib/é 1.iql";
    editor.set(MAIN, "import \"lib/é 1.iql\"; rate + 1;");
    assert_eq!(editor.diagnostics(library)[0]["range"]["start"], json!({"line": 0, "character": 11}));

    editor.set(library, "let rate = \"high\";");
    editor.logged(MAIN, "checked in full");
    assert_eq!(editor.problems(library), [""; 0]);
    assert_eq!(editor.problems(MAIN), ["rate: expected `number`, found `string`"]);

    editor.set(library, "let rate = 2;");
    editor.logged(MAIN, "checked in full");
    assert_eq!(editor.problems(MAIN), [""; 0]);

    editor.close(library);
    editor.logged(MAIN, "checked in full");
    assert_eq!(editor.diagnostics(library).len(), 1);
    editor.close(MAIN);
    editor.request("no/such", json!({}));
    assert_eq!(editor.diagnostics(library).len(), 0);
}

#[test]
fn a_source_is_read_again_when_it_changes() {
    let mut editor = Editor::new(&[]);
    editor.set(MAIN, &format!("{SOURCE}[o.city | o <- orders];"));
    assert_eq!(editor.problems(MAIN), ["city: this record has no field `city`"]);
    editor.folder.write("orders.csv", "id,city\n1,Lyon\n");
    editor.notify("workspace/didChangeWatchedFiles", json!({"changes": []}));
    editor.logged(MAIN, "checked in full");
    assert_eq!(editor.problems(MAIN), [""; 0]);
}

#[test]
fn files_are_watched_where_the_editor_does_not() {
    let mut editor = Editor::new(&[("parts/a.csv", "id\n1\n")]);
    editor.set(MAIN, "import \"lib.iql\";\nsource parts from \"parts/*.csv\";\n[p.city | p <- parts];");
    for (file, text, problems) in [("lib.iql", "1;", 1), ("parts/a.csv", "city\nLyon\n", 0), ("lib.iql", "nope;", 0)] {
        editor.folder.write(file, text);
        editor.logged(MAIN, "checked in full");
        assert_eq!(editor.problems(MAIN).len(), problems, "{file}: {:?}", editor.problems(MAIN));
    }
    assert_eq!(editor.problems("lib.iql").len(), 1);
}

#[test]
fn a_new_type_goes_down_a_long_chain_in_slices() {
    let chain = (1..9000).map(|n| format!("let v{n} = [r | r <- v{}; r.id > {n}];\n", n - 1)).join("");
    let mut editor = Editor::new(&[]);
    editor.set(MAIN, &format!("let v0 = [{{id: 1, n: 2}}];\n{chain}let last = [r.n + 1 | r <- v8999];"));
    for (old, new, problems) in [("n: 2", "n: true", 1), ("n: true", "n: 3", 0)] {
        editor.replace(MAIN, old, new);
        let first = editor.logged(MAIN, "inferred the types of ");
        assert!(first.split(' ').next().unwrap().parse::<usize>().unwrap() < 9000, "{first}");
        while editor.problems(MAIN).len() != problems {
            editor.receive();
        }
    }
}

#[test]
fn an_open_block_does_not_swallow_a_long_script() {
    let mut editor = Editor::new(&[]);
    editor.set(MAIN, &long_script(2000));
    for (old, new, problems) in [("let v0", "route r {\n  stop;\nlet v0", 1), ("stop;", "stop; }", 0)] {
        editor.replace(MAIN, old, new);
        let work = editor.logged(MAIN, "inferred the types of ");
        assert!(["0 of 200", "1 of 200"].iter().any(|start| work.starts_with(start)), "{work}");
        let syntax = |editor: &Editor| editor.diagnostics(MAIN).iter().filter(|it| it["code"] == "syntax").count();
        assert_eq!(syntax(&editor), problems);
        editor.logged(MAIN, "checked in full");
        assert_eq!(syntax(&editor), problems);
    }
}

#[test]
fn an_edit_of_a_long_script_checks_only_what_it_touches() {
    let mut editor = Editor::new(&[]);
    editor.set(MAIN, &format!("{}<<nope>>;\n", long_script(10_000)));
    let deeper = "<<nope>>: unknown construct `<<nope>>`";
    let mut edit = |old: &str, new: &str| {
        editor.replace(MAIN, old, new);
        (editor.logged(MAIN, "inferred the types of "), editor.problems(MAIN))
    };
    let outcome = |inferred: usize, all: usize, problems: &[&str]| {
        (
            format!("{inferred} of {all} statements"),
            problems.iter().chain([&deeper]).map(|it| it.to_string()).collect_vec(),
        )
    };
    assert_eq!(edit("r.id > 5000]", "r.id > 5000.5]"), outcome(1, 10_001, &[]));
    assert_eq!(edit("let v4000 ", "# A comment\n\nlet v4000 "), outcome(1, 10_001, &[]));
    assert!(edit("# A comment", "/* A comment").1[0].ends_with("this comment is never closed"));
    assert_eq!(edit("/* A comment", "/* A comment */").0, "0 of 10001 statements");
    assert_eq!(edit("r.id > 5000.5]", "r.di > 5000.5]"), outcome(1, 10_001, &["di: this record has no field `di`"]));
    assert_eq!(edit("r.di > 5000.5]", "r.id > ]"), outcome(1, 10_001, &["]: unexpected `]`"]));
    assert_eq!(edit("r.id > ]", "r.id > 0]"), outcome(1, 10_001, &[]));
    assert_eq!(edit("let v6000 ", "let new = count v5998;\nlet v6000 "), outcome(1, 10_002, &[]));
    // A new type is also news to the one statement that reads it.
    let (inferred, problems) = edit("let f7001 x = x + 7001", "let f7001 x = length x");
    assert_eq!((inferred, problems.len()), ("2 of 10002 statements".into(), 2));
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_number_of_edits() {
    let mut editor = Editor::new(&[]);
    let filler = format!("# {}\n", "x".repeat(1 << 20));
    editor.set(MAIN, &format!("{SOURCE}let a = \"\";\n{filler}"));
    let mut megabytes_after = |edits: std::ops::Range<usize>| {
        for edit in edits {
            let (start, end) = (SOURCE.len() + 9, editor.text(MAIN).len() - filler.len() - 3);
            editor.edit(MAIN, start..end, &format!("{edit:01000}"));
            editor.logged(MAIN, if edit % 20 == 0 { "checked in full" } else { "inferred" });
        }
        let status = std::fs::read_to_string(format!("/proc/{}/status", editor.server.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() >> 10
    };
    let (early, late) = (megabytes_after(0..100), megabytes_after(100..400));
    assert!(late < early + 40, "{early} MiB grew to {late}");
}
