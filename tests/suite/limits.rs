//! Bad, odd and very large input gives a right result or a clear error.

use iql::{Answer, Options, Script, Session};
use itertools::Itertools;

fn session() -> Session {
    Session::new(Options::default()).unwrap()
}

/// The last statement's result as source, or the title of each error on a line of its own.
fn run_in(session: &mut Session, script: &str) -> String {
    match session.evaluate(&Script::new("test.iql", script)).map(|mut outcomes| outcomes.pop().unwrap().answer) {
        Ok(Answer::Value(value)) => value.to_string(),
        Ok(Answer::Bag(rows)) => format!("[{}]", rows.iter().join(", ")),
        Ok(other) => panic!("this has no source: {other:?}"),
        Err(errors) => errors.iter().map(|error| &error.title).join("\n"),
    }
}

fn run(script: &str) -> String {
    run_in(&mut session(), script)
}

fn rendered(script: &str) -> String {
    let mut session = session();
    let errors = session.evaluate(&Script::new("test.iql", script)).unwrap_err();
    errors.iter().map(|error| session.render(error, false)).collect()
}

/// Definitions 1 to `count`, in which `@` is the number and `%` the one before.
fn series(definition: &str, count: usize) -> String {
    (1..=count).map(|n| definition.replace('@', &n.to_string()).replace('%', &(n - 1).to_string())).collect()
}

const TOO_DEEP: &str = "this expression nests more than 1000 levels deep";

#[test]
fn deep_brackets_are_one_error_whether_closed_or_not() {
    for (open, close) in [("(", ")"), ("[", "]"), ("{a:", "}"), ("<< ", " >>"), ("[1,", ""), ("(", "+)")] {
        assert_eq!(run(&format!("let x = {}1{};\nx", open.repeat(20_000), close.repeat(20_000))), TOO_DEEP);
    }
    assert_eq!(run(&format!("{}1{}", "(".repeat(1000), ")".repeat(1000))), "1");
    assert_eq!(run(&format!("{}a{}", "<< ".repeat(500), " >>".repeat(500))), "this nests more than 100 levels deep");
}

#[test]
fn deep_forms_without_brackets_are_one_error() {
    for form in ["not ", "- ", "\\x -> ", "let x = 1 in ", "if true then 1 else "] {
        assert_eq!(run(&format!("{}null", form.repeat(5000))), TOO_DEEP);
    }
    assert_eq!(run(&format!("\\{}-> 1", series("x@ ", 5000))), TOO_DEEP);
    assert_eq!(run(&format!("[1 | {}]", series("x@ <- [1]; ", 5000))), TOO_DEEP);
}

#[test]
fn long_chains_of_operators_give_their_value() {
    assert_eq!(run(&format!("count ([0]{})", series(" ++ [@]", 20_000))), "20001");
    assert_eq!(run(&format!("0{}", series(" + @", 100_000))), "5000050000");
}

#[test]
fn long_chains_of_functions_need_no_deep_stack() {
    assert_eq!(run("let t f x = f (f x); let wrap f x = f x; (t t t t wrap (\\x -> x)) 1"), "1");
    assert_eq!(run("let t f x = f (f x); sortBy (t t t t desc) [2, 1]"), "[1, 2]");
}

#[test]
fn what_doubles_stops_at_a_limit() {
    let too_large = "the types here grow too large or nest too deep";
    assert_eq!(run(&format!("let s0 = 1; {} s20", series("let s@ = (s%, s%);", 20))), too_large);
    let text = format!("let s0 = \"ab\"; {} length s40", series("let s@ = s% ++ s%;", 40));
    assert_eq!(run(&text), "overflow: the text would be longer than 64 MiB");
    let edges = format!("addNode(<<e0>>, []); {}", series("addEdge(<<e@, e%, e%>>, []);", 14));
    assert_eq!(run(&edges), "a row may hold 20000 values, and this one holds more");
    let calls = format!("let f0 x = x; {} f40 1", series("let f@ x = f% (f% x);", 40));
    assert_eq!(run(&calls), "this grows too large when its functions are applied");
}

#[test]
fn a_flood_of_errors_is_cut_off() {
    for script in ["1 +;\n".repeat(5000), series("x@;\n", 5000), format!("[{}]", series("x@,", 5000))] {
        let titles = run(&script);
        assert_eq!((titles.lines().count(), titles.lines().last()), (1001, Some("there are more than 1000 errors")));
    }
}

#[test]
fn a_wide_relation_has_its_records() {
    let (columns, values) = (series("c@: int,", 100), series("@,", 100));
    let changed = format!("source s({columns}) = [({values}), ({values})]; addAtt(<<s, z>>, [(1, 0)]);");
    let fields = series("c@: @, ", 100);
    assert_eq!(run(&format!("{changed} s")), format!("[{{{fields}z: 0}}, {{{fields}z: null}}]"));
}

#[test]
fn reserved_words_are_fields_and_labels() {
    assert_eq!(run("[{then, if}.if | {if, then} <- [{if: 1, then: 2}]]"), "[1]");
    assert_eq!(run("source t(a: int) = [1]; renameAtt(<<t, a>>, in); [r.in | r <- t]"), "[1]");
}

#[test]
fn an_error_has_no_echo() {
    assert_eq!(run("addRel(<<b>>, 1 +); <<b>>"), "unexpected `)`");
    assert_eq!(run("let (a, b) = 1 +; a; b"), "unexpected `;`");
    let deletes = "source s(a: int) = [1]; delAtt(<<s, a>>, zz); addAtt(<<s, a>>, []); delRel(<<s>>, [1])";
    assert_eq!(run(deletes), "unknown name `zz`");
}

#[test]
fn a_faulty_pathway_tells_every_error_and_changes_nothing() {
    let mut session = session();
    assert_eq!(run_in(&mut session, "source s(a: int) = [1]; 0"), "0");
    let script =
        "pathway p { renameAtt(<<s, a>>, b); addRel(<<x>>, xx); addRel(<<y>>, <<x>>); addRel(<<z>>, zz) } apply p";
    assert_eq!(run_in(&mut session, script), "unknown name `xx`\nunknown name `zz`");
    assert_eq!(run_in(&mut session, "s"), "[{a: 1}]");
    assert_eq!(run("pathway p { apply p; apply p; } apply p"), "`apply` nests more than 50 deep");
}

#[test]
fn a_rename_reaches_an_edge_that_rests_on_it_twice() {
    let schema = "addNode(<<s>>, [1]); addNode(<<n>>, [2]); addEdge(<<e, s, n>>, [(1, 2)]);
        addEdge(<<f, <<e, s, n>>, n>>, [((1, 2), 2)]); renameNode(<<n>>, m);";
    assert_eq!(run(&format!("{schema} <<f, <<e, s, m>>, m>>")), "[((1, 2), 2)]");
    assert!(rendered(&format!("{schema} <<f, <<e, s, n>>, n>>")).contains("it is now `<<f, <<e, s, m>>, m>>`"));
}

#[test]
fn a_report_holds_nothing_that_a_terminal_obeys() {
    let long = format!("`\x1b[2J`; # {}", "x".repeat(2000));
    for script in ["1;\n`a\x1b[2J\u{9b}\u{202e}`; # \x07\r \x0c", "assert false else \"\\u{1b}[2J\"", "\x1b", &long] {
        let report = rendered(script);
        assert!(!report.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{report:?}");
    }
    assert!(rendered("1; # \x0c\u{2028}\r\n\"é\"; x\r\n").contains("test.iql:2:6"));
}

#[test]
fn a_pattern_of_like_may_have_any_length() {
    let like = |text: &str, pattern: &str| {
        run(&format!(r#"like (repeat "é" 30000 ++ "{text}") (repeat "_" 30000 ++ """{pattern}""")"#))
    };
    for (text, pattern) in [("", ""), ("", "%%"), ("abab", "%ab"), ("xa%by", r"%a\%b_"), ("abc", "a%c%")] {
        assert_eq!(like(text, pattern), "true", "{text} {pattern}");
    }
    for (text, pattern) in [("a", ""), ("", "%_"), ("aba", "%ab"), ("ab", r"a\%"), ("ab", "%c%")] {
        assert_eq!(like(text, pattern), "false", "{text} {pattern}");
    }
}

#[test]
fn work_that_would_take_hours_is_refused() {
    let distance = r#"editDistance (repeat "a" 50001) (repeat "b" 50000)"#;
    assert_eq!(run(distance), "these texts are too long for an edit distance");
    assert_eq!(run(&format!("try ({distance})")), "null");
    assert_eq!(run(r#"editDistance (repeat "a" 100000) "b""#), "100000");
    let windows = format!(r#"sql "select {} a from range(2) t(a)""#, series("sum(a) over (order by a + @),", 201));
    assert_eq!(run(&windows), "a `select` may have 400 windows, and this one needs 402");
}

#[test]
fn an_export_is_no_deeper_than_can_be_read_back() {
    let folder = tempfile::TempDir::new().unwrap();
    for (extension, (open, close)) in ["parquet", "arrow"].into_iter().cartesian_product([("{a: ", "}"), ("[", "]")]) {
        let rows = |depth| format!("[{{a: {}1{}}}]", open.repeat(depth), close.repeat(depth));
        let path = folder.path().join(format!("deep.{extension}"));
        let script = |depth| format!("export {} to {path:?}; source back from {path:?}; back", rows(depth));
        // Unoptimised, Parquet's writer needs the stack of a main thread for that.
        let back = |depth| stacker::grow(8 << 20, || run(&script(depth)));
        assert_eq!(back(59), rows(59));
        assert!(back(60).contains("may nest 60 deep"));
    }
}

#[test]
fn the_widest_table_of_sqlite_is_traced() {
    let columns = series(", c@", 1999);
    let file =
        crate::databases::sqlite::File::new(&format!("create table t (id{columns}); insert into t (id) values (7)"));
    let traced = format!("source t from {:?}; let pools = trace origin _ in t; pools.t", file.location());
    assert!(run(&traced).starts_with("[{id: 7, c1: null"));
}

#[test]
fn data_that_is_named_as_a_script_is_refused() {
    let refusal = Script::text_of(std::io::repeat(b',')).unwrap_err();
    assert!(refusal.to_string().contains("a script may have 32 MiB"));
}

#[test]
fn the_widest_text_file_is_read() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("wide.csv");
    std::fs::write(&path, format!("id{}\n7{}\n", series(",c@", 99_999), series(",@", 99_999))).unwrap();
    assert_eq!(run(&format!("source wide from {path:?}; [r.id | r <- wide]")), "[7]");
}

#[test]
fn a_schema_is_no_deeper_than_the_store_can_keep() {
    let system = |depth| format!("system s {{ schema t = {}int{}; }} 1", "{a: ".repeat(depth), "}".repeat(depth));
    assert_eq!(run(&system(40)), "1");
    assert_eq!(run(&system(41)), "a schema may nest 40 deep");
}
