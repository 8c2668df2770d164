//! The commands, with entries from a pipe.

use super::{read, shop};
use crate::cli::{Folder, Ran, done};

#[test]
fn lines_are_gathered_into_entries() {
    let lines = "let d =\n  [1,\n\n 2];\n# a comment\nsum d\n\ncount d\n:format json\n:limit 1\nd";
    assert_eq!(Folder::with(&[]).pipe(lines, &[]), done("3\n\n2\n{\"kind\":\"value\",\"count\":2,\"value\":[1]}\n"));
}

#[test]
fn a_bracket_left_open_swallows_no_later_entry() {
    let folder = Folder::with(&[]);
    for (lines, out) in [("count (map (\\x -> x) [1];\n2;", "2\n"), ("[x | x <- [1;\n:type 1\n2;", "int\n2\n")] {
        let ran = folder.pipe(lines, &[]);
        assert_eq!((&*ran.out, ran.status), (out, 1), "{lines}");
    }
    let whole = "sum ([x | x <- [1];\n\n x > 0]\n\n);\n{a\n: 2}.a;\nlength \"\"\"a\n:quit\nb\"\"\";";
    assert_eq!(folder.pipe(whole, &[]), done("1\n\n2\n\n9\n"));
}

#[test]
fn it_goes_on_after_a_failure_and_remembers_it() {
    let folder = Folder::with(&[("x.iql", "let x = 5;")]);
    assert_eq!(folder.pipe(":load x.iql\nx;\n:quit\nnonsense;", &[]), done("5\n"));
    let errors = "Error: there is no command `:fly`; `:help` lists them\nError: write `:limit [N|all]`\n";
    assert_eq!(folder.pipe(":fly\n:limit x\n1;", &[]), Ran::new(1, "1\n", errors));
    let ran = folder.pipe("let x = 1;\nnonsense;\nx;", &[]);
    assert_eq!((ran.status, &*ran.out, ran.errors().len()), (1, "1\n", 1));
}

#[test]
fn a_command_that_cannot_be_obeyed_says_why() {
    let cases = [
        (":trace 1", "there is no result to trace; show one first"),
        ("[1, 2];\n:trace 3", "give the number of a row of the last result, from 1 to 2"),
        ("[1, 2];\n:trace", "give the number of a row of the last result, from 1 to 2"),
        ("[1];\nlet it = [2];\n:trace 1", "there is no result to trace; show one first"),
        ("[1];\n:more", "there are no more rows to show"),
        (":save a.iql", "there is nothing to save yet"),
        ("1;\n:save gone/a.iql", "cannot write gone/a.iql: No such file or directory"),
        (":doc cuont", "there is no name `cuont`; did you mean `count`?"),
        (":schema x", "there is no source or view `x`"),
        (":tpye 1", "there is no command `:tpye`; did you mean `:type`?"),
        (":type", "write `:type EXPRESSION`"),
    ];
    for (lines, error) in cases {
        assert_eq!(Folder::with(&[]).pipe(lines, &[]).err, format!("Error: {error}\n"));
    }
}

#[test]
fn time_is_told_for_one_statement_or_for_all() {
    let ran = Folder::with(&[]).pipe(":time 1 + 1\n3;\n:time\n4;\n5;\n:time off\n6;", &[]);
    assert_eq!((&*ran.out, ran.err.matches("Time: ").count()), ("2\n\n3\n\n4\n\n5\n\n6\n", 3));
}

#[test]
fn every_command_is_in_the_help_and_on_the_page() {
    let help = Folder::with(&[]).pipe(":help", &[]).out;
    let commands: Vec<_> =
        help.lines().filter(|line| line.starts_with(':')).flat_map(|line| line.split(' ').next()).collect();
    assert!(
        commands.len() > 10
            && commands.iter().all(|it| include_str!("../../../docs/repl.md").contains(&format!("`{it}")))
    );
}

/// Gives what the entries print, once a script that `:save` makes of them has printed the same.
#[track_caller]
fn saved(folder: &Folder, entries: &str) -> String {
    let typed = folder.pipe(&format!("{entries}\n:save! saved.iql"), &["orders.csv"]);
    assert!(typed.err.ends_with("Saved saved.iql\n"), "{}", typed.err);
    assert_eq!(folder.iql(&["run", "saved.iql"]), done(&typed.out), "{}", read(folder, "saved.iql"));
    typed.out.replace("\n\n", " ").trim_end().to_owned()
}

#[test]
fn the_last_result_is_it_in_the_repl_and_in_what_it_saves() {
    let folder = shop();
    folder.write("lib/shown.iql", "source o from \"../orders.csv\"; count o; let later = 1;");
    let cases = [
        ("1;\nit + 1;\nit;\nit * 5;", "1 2 2 10"),
        ("1; it + 1; it + 1;\nit;", "1 2 3 3"),
        ("let x = 1;\nx;\nlet x = 2;\nit;", "1 1"),
        ("let x = 1; x; let x = 2;\n(it, x);", "1 (1, 2)"),
        ("1;\nlet it = 5;\nit;\n2;\nit;", "1 5 2 2"),
        ("1;\nnonsense;\n1 / 0;\nit;", "1 1"),
        ("1; 2; 1 / 0; 4;\nit;", "1 2 2"),
        ("let x = 1; assert x = 2; let y = 3; 4;\ny;", "3"),
        ("7 # no semicolon\n\nsum [r.x | r <- sql \"select it as x\"];", "7 7"),
        ("pathway p { }\napply p\n\n1;", "1"),
        (":load lib/shown.iql\nit + later;", "3 4"),
    ];
    for (entries, shown) in cases {
        assert_eq!(saved(&folder, entries), shown, "{entries}");
    }
    assert_eq!(saved(&folder, "target t = orders to \"t.csv\"; assert false;\n1;"), "1");
    assert!(!folder.0.path().join("t.csv").exists());
}

#[test]
fn a_saved_script_has_the_traces_and_what_was_typed_for_them() {
    let folder = shop();
    let entries = "# by country\nlet v = gc sum [(o.country, o.total) | o <- orders];\nv;\n:trace affect 1\n\
        [r | r <- v; second r > 10];\n:type it\n";
    let shown = saved(&folder, &entries.replace(":type it", ":trace 1 2\ntrace impact {id: 2} in orders at v;"));
    assert!(shown.contains("v: 1 row reached"), "{shown}");
    let script = "source orders from \"orders.csv\";\n# by country\nlet v = gc sum [(o.country, o.total) | o <- orders];\nv;\n\
        trace affect (\"DE\", 7.00) in v;\nlet it = [r | r <- v; second r > 10]; it;\n\
        trace origin (\"FR\", 115.75) in it on 2;\ntrace impact {id: 2} in orders at v;\n";
    assert_eq!(read(&folder, "saved.iql"), script);
}

#[test]
fn impact_leaves_out_the_last_result_but_no_view_that_the_user_calls_it() {
    const IMPACT: &str = "trace impact {id: 2} in orders;";
    let folder = shop();
    let reached = |out: &str| -> Vec<String> {
        out.lines().filter_map(|line| Some(line.strip_suffix(": 1 row reached")?.trim().to_owned())).collect()
    };
    let view = "let v = [o.id | o <- orders];";
    folder.write("own.iql", "let it = [x | x <- v];");
    let cases = [
        ("v;\n", "v"),
        ("count v;\n", "v"),
        ("v; [x | x <- it]; count it; let later = 1;\n", "v"),
        ("v; [x | x <- it]; let later = 1; ", "v"),
        ("[x | x <- v];\nexport [{id: 2, other: 1}] to \"orders.csv\";\n", "v"),
        ("let it = [x | x <- v];\n", "it"),
        ("v;\nlet it = [x | x <- v]; it;\n", "it"),
        ("v;\nimport \"own.iql\";\n", "it"),
        (":load own.iql\n", "it"),
    ];
    for (entries, name) in cases {
        let ran = folder.pipe(&format!("{view}\n{entries}{IMPACT}\n:schema"), &["orders.csv"]);
        assert_eq!(reached(&ran.out), [name], "{entries}{}", ran.err);
        assert_eq!(ran.out.contains("it: view"), name == "it", "{entries}");
    }
    let script = format!("source orders from \"orders.csv\"; {view} import \"own.iql\"; {IMPACT}");
    assert_eq!(reached(&folder.iql(&["run", "-e", &script]).out), ["it"]);

    let imported = folder.pipe(&format!("{view}\nv;\nimport \"own.iql\";\n:trace 1"), &["orders.csv"]);
    assert_eq!(imported.errors(), ["Error: there is no result to trace; show one first"]);
    let saved = folder.pipe(&format!("{view}\nv;\ncount it;\n{IMPACT}\n:save a.iql"), &["orders.csv"]);
    assert!(saved.err.contains("`trace impact` also reports on `it`"), "{}", saved.err);
}

#[test]
fn a_script_is_saved_over_nothing_unasked_and_finds_its_files_from_any_folder() {
    let folder = shop();
    folder.write("deep/er/mine.iql", "mine");
    let entries = "export orders to \"out/o.json\";\ncount orders;\n:save deep/er/mine.iql\n:save 'deep/er/a b.iql'";
    let ran = folder.pipe(entries, &["orders.csv"]);
    assert_eq!(ran.errors(), ["Error: deep/er/mine.iql is there already; `:save!` replaces it"]);
    assert_eq!(read(&folder, "deep/er/mine.iql"), "mine");
    let script = "source orders from \"../../orders.csv\";\nexport orders to \"../../out/o.json\";\ncount orders;\n";
    assert_eq!(read(&folder, "deep/er/a b.iql"), script);
    assert_eq!(folder.iql(&["run", "deep/er/a b.iql"]), done("3\n"));

    let computed = folder.pipe("let file = \"orders.csv\";\nsource o from file;\n:save deep/c.iql", &[]);
    assert!(
        computed.err.contains("a path that it computes") && computed.err.contains("it needs mending"),
        "{}",
        computed.err
    );
}

#[test]
fn the_last_result_outlasts_a_change_of_its_sources_columns() {
    let folder = shop();
    let entries = "count orders;\nlet n = it;\nexport [{other: 1}] to \"orders.csv\";\ncount orders + n;";
    assert_eq!(folder.pipe(entries, &["orders.csv"]).out, "3\n\n2\n");
}

#[test]
fn files_on_the_command_line_are_declared_under_names_that_can_be_typed() {
    let names =
        ["Sales 2024 (EU).v2.CSV", "2024.csv", "in.csv", "a/t.csv", "b/t.csv", "größe \"1\".tsv", "+++.csv", "it.csv"];
    let folder = Folder::with(&names.map(|name| (name, "n\n1\n")));
    let setup = "export [{n: 1}] to \"p.parquet\"; export [{n: 1}] to \"j.jsonl.gz\"; export [{n: 1}] to \"w.xlsx\";";
    assert_eq!(folder.iql(&["run", "-e", setup]), done(""));
    let database = rusqlite::Connection::open(folder.0.path().join("shop.db")).unwrap();
    database.execute_batch("create table `x y` as select 1 as n; create table z as select 1 as n").unwrap();
    folder.write("view.iql", "let both = t ++ t_2;");
    folder.write("model.sql", "select n from z");

    let files = [&names[..], &["p.parquet", "j.jsonl.gz", "w.xlsx", "shop.db", "view.iql", "model.sql"]].concat();
    let all = "Sales_2024_EU_v2 ++ _2024 ++ in_ ++ both ++ größe_1 ++ data ++ it_ ++ p ++ j ++ w ++ x_y ++ z ++ model";
    let ran = folder.pipe(&format!("count ({all});"), &files);
    assert_eq!((ran.status, &*ran.out), (0, "14\n"), "{}", ran.err);
}

#[test]
fn load_takes_what_the_command_line_does_and_no_source_hides_a_function() {
    let names = ["date.csv", "count.csv", "cafe\u{301}.csv", "हिन्दी.csv"];
    let folder = Folder::with(&names.map(|name| (name, "n\n1\n")));
    folder.write("setup", "let day = date \"2024-01-31\";");
    let loads = names.map(|name| format!(":load {name}\n")).concat();
    let ran = folder.pipe(&format!("{loads}:load setup\ncount (date_ ++ count_ ++ caf\u{e9} ++ हिन्दी); day;"), &[]);
    assert_eq!((ran.status, &*ran.out), (0, "4\n\n2024-01-31\n"), "{}", ran.err);
}

#[test]
fn a_mistyped_file_or_command_starts_no_repl() {
    let folder = shop();
    assert_eq!(
        folder.iql(&["order.csv"]),
        Ran::new(1, "", "Error: cannot read order.csv: No such file or directory\n")
    );
    let ran = folder.iql(&["chekc", "a.iql"]);
    assert!(ran.status == 2 && ran.err.contains("similar subcommand") && ran.err.contains("'check'"), "{}", ran.err);
    assert_eq!(folder.iql(&["--timing", "run", "a.iql"]).status, 2);
}
