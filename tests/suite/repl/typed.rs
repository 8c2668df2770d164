//! What a person at a terminal does and sees.

use std::os::unix::fs::PermissionsExt;

use itertools::Itertools;
use vt100::Color;

use super::terminal::Terminal;
use super::{read, shop};
use crate::cli::Folder;
use crate::docs::blocks;

const UP: &str = "\x1b[A";
const CLEAR_LINE: &str = "\x15";

/// Each `iql> ` line of the page is typed in `examples/shop`, and shows what follows it there.
#[test]
fn the_documented_session_is_what_the_screen_shows() {
    let folder = Folder::with(&[
        ("orders.csv", include_str!("../../../examples/shop/orders.csv")),
        ("payments.csv", include_str!("../../../examples/shop/payments.csv")),
    ]);
    let mut terminal = Terminal::open(&folder, &["orders.csv", "payments.csv"], &[]);
    let sessions = blocks(include_str!("../../../docs/repl.md")).into_iter().filter(|block| block.language == "repl");
    let exchanges = sessions.map(|block| block.text).join("");
    assert!(exchanges.matches("iql> ").count() > 5);
    for exchange in exchanges.split("iql> ").skip(1) {
        let (typed, shown) = exchange.split_once('\n').unwrap();
        assert_eq!(terminal.enter(typed), shown.trim_end(), "{typed}");
    }
    assert_eq!(terminal.leave(), Some(0));
}

#[test]
fn code_is_coloured_as_it_is_typed_unless_colour_is_unwanted() {
    let folder = shop();
    let mut terminal = Terminal::open(&folder, &[], &[]);
    terminal.expect_line("let key = (\"text\", 12", "iql> let key = (\"text\", 12");
    let colours = ["let", "text", "12", "key"].map(|word| terminal.colour_of(word));
    assert!(colours.iter().array_combinations().all(|[a, b]| a != b) && colours[3] == Color::Default, "{colours:?}");
    terminal.enter(", \"\"\"raw");
    terminal.expect_line("let it be", "...> let it be");
    assert_eq!(terminal.colour_of("let"), terminal.colour_of("be"));

    let mut plain = Terminal::open(&folder, &["orders.csv"], &[("NO_COLOR", "1")]);
    for line in ["let x = \"a\" ++ 1;", "orders;", ":trace 1", ":nothing"] {
        plain.enter(line);
    }
    assert!(!regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(&plain.written()), "{:?}", plain.written());
}

#[test]
fn tab_completes_keywords_names_schemes_paths_fields_and_commands() {
    let folder = shop();
    folder.write("more data/extra.iql", "41 + 1");
    let mut terminal = Terminal::open(&folder, &["orders.csv"], &[]);
    let cases = [
        ("expla\t", "explain"),
        ("count orde\t", "count orders"),
        ("<<orders, cou\t", "<<orders, country>>"),
        ("source s from \"ord\t", "source s from \"orders.csv"),
        ("[o | o <- orders; o.tot\t", "[o | o <- orders; o.total"),
        ("[o.cou | o <- orders]\x01\x06\x06\x06\x06\x06\x06\t", "[o.country | o <- orders]"),
        ("(\"é𝄞\", countDis\t", "(\"é𝄞\", countDistinct"),
        (":sch\t", ":schema"),
        (":doc countDis\t", ":doc countDistinct"),
        (":trace aff\t", ":trace affect"),
        (":schema o\t", ":schema orders"),
    ];
    for (keys, line) in cases {
        terminal.expect_line(keys, &format!("iql> {line}"));
        terminal.expect_line(&format!("\x05{CLEAR_LINE}"), "iql>");
    }
    terminal.press("[o | o <- orders; o.\t\t");
    terminal.wait_until(|terminal| {
        ["id", "country", "total"]
            .iter()
            .all(|it| terminal.screen().lines().rev().take(3).any(|line| line.contains(it)))
    });
    terminal.answer("\x03", 1);

    assert_eq!(terminal.enter(":load mo\tex\t"), "42");
    terminal.enter("[{sum: o.total} | o <- orders];");
    terminal.expect_line(":trace 2 s\t", "iql> :trace 2 sum");
    terminal.answer("\x03", 1);
    terminal.enter("[r | r <- it;");
    terminal.expect_line("\t\tr.s\t", "...>     r.sum");
}

#[test]
fn help_and_exit_need_no_colon_unless_they_are_names() {
    let mut terminal = Terminal::open(&shop(), &[], &[]);
    assert!(terminal.enter("help").contains(":schema [NAME]"));
    assert_eq!(terminal.enter("let help = 5;"), "");
    assert_eq!(terminal.enter("help;"), "5");
    terminal.enter("source quit(n: int) = [{n: 1}];");
    assert!(terminal.enter("quit;").ends_with("(1 row)"));
    terminal.press("exit\r");
    assert_eq!(terminal.status(), Some(0));
}

#[test]
fn an_entry_may_span_lines_and_comes_back_whole() {
    let mut terminal = Terminal::open(&shop(), &[], &[]);
    assert_eq!(
        [terminal.enter("sum [1,"), terminal.enter(""), terminal.enter("2]"), terminal.enter("")],
        ["", "", "", "3"]
    );
    assert!(terminal.answer(&format!("{UP}\r\r"), 2).ends_with("2]\n...>\n3"));
    terminal.enter("[1,");
    terminal.answer("\x03", 1);
    assert_eq!(terminal.enter("5;"), "5");
}

#[test]
fn pasted_lines_all_run() {
    let mut terminal = Terminal::open(&shop(), &[], &[]);
    let marked = terminal.enter("\x1b[200~let x = 1\r\r\t+ 2;\rx * 2;\r:type x\rit + 1;\r\x1b[201~");
    assert!(marked.ends_with("\n6\nint\n7"), "{marked}");
    assert_eq!(terminal.answer("let y = 4;\ry;\ry + x;\r", 3), "iql> y;\n4\niql> y + x;\n7");
}

#[test]
fn ctrl_c_cancels_a_query_and_keeps_all_else() {
    let folder = shop();
    let mut terminal = Terminal::open(&folder, &[], &[]);
    terminal.enter(&format!("let d = {:?}; count d;", (0..300).collect_vec()));
    terminal.press("sum [a * b | a <- d; b <- d; c <- d; e <- d; f <- d];\r");
    terminal.wait_until(|terminal| terminal.screen().contains("running line 1"));
    terminal.press("\x03");
    terminal.wait_until(|terminal| {
        terminal.screen().contains("Error: cancelled") && terminal.screen().trim_end().ends_with("iql>")
    });
    assert_eq!(terminal.enter(":type d"), "[int]");
    assert_eq!(terminal.enter("it + max d;"), "599");
    terminal.enter(":save kept.iql");
    assert_eq!(folder.iql(&["run", "kept.iql"]).out, "300\n\n599\n");
}

#[test]
fn a_cut_table_and_a_cut_pool_are_paged_through() {
    let folder = Folder::with(&[("n.csv", &format!("n\n{}\n", (101..=200).join("\n")))]);
    let mut terminal = Terminal::open(&folder, &["n.csv"], &[]);
    assert!(terminal.enter("n;").ends_with("40  140\n(first 40 of 100 rows, `:more` shows more)"));
    let page = " #    n\n──  ───\n41  141\n42  142\n(41 to 42 of 100 rows, `:more` shows more)";
    assert_eq!(terminal.enter(":more 2"), page);
    assert!(terminal.enter(":trace 42").starts_with("trace origin {n: 142} in n;\n"));
    assert!(terminal.enter(":more").ends_with("82  182\n(43 to 82 of 100 rows, `:more` shows more)"));
    assert!(terminal.enter(":more").ends_with("100  200\n(83 to 100 of 100 rows)"));
    assert_eq!(terminal.enter(":more"), "Error: there are no more rows to show");

    terminal.enter("count n;");
    assert!(terminal.enter(":trace").ends_with("n.csv:41  140\n  (first 40 of 100 rows, `:more` shows more)"));
    let rest = terminal.enter(":more all");
    assert!(
        !rest.contains("Traced") && rest.contains("─\n  n.csv:42   141") && rest.ends_with("(41 to 100 of 100 rows)"),
        "{rest}"
    );
}

#[test]
fn control_characters_are_shown_and_not_obeyed() {
    const EVIL: &str = "\x1b]x\x07\u{9b}2J\u{202e}";
    let name = format!("e{EVIL}.csv");
    let folder = Folder::with(&[(&name, &format!("a{EVIL},ab\nv{EVIL},1\n")), ("e2.csv", "")]);
    folder.write(&format!("s{EVIL}.iql"), format!("## about{EVIL}\nlet noted = \"{EVIL}\";\nexplain [noted];"));
    folder.write(&format!("t{EVIL}.iql"), format!("nonsense \"{EVIL}\";"));
    let mut terminal = Terminal::open(&folder, &[&name], &[]);
    assert!(terminal.enter("let t = e_x_2J; t;").contains(r#""v\u{1b}]x\u{7}\u{9b}2J\u{202e}""#));
    assert!(terminal.enter(":trace 1 1").contains(r"e\u{1b}]x"));
    let lines = [
        ":schema",
        ":type t",
        "[r.b | r <- t];",
        "toInt (first (max [(r, 1) | r <- t]));",
        "trace origin {ab: 2} in t;",
        "explain t;",
    ];
    for line in lines.into_iter().chain([
        ":load s\t",
        ":doc noted",
        ":load t\t",
        ":save s\t",
        ":format csv",
        "t;",
        ":format json",
        "t;",
    ]) {
        terminal.enter(line);
    }
    for keys in
        ["[r | r <- t; r.\t\t", "source s from \"e\t\t", ":load e\t\t", &format!("\x1b[200~\"{EVIL}\"\x1b[201~")]
    {
        terminal.answer(&format!("{keys}\x03"), 1);
    }
    let written = terminal.written();
    let obeyed = written.find("\x1b]").or(written.find(['\u{9b}', '\u{202e}']));
    assert_eq!(obeyed.map(|at| &written[written.floor_char_boundary(at.saturating_sub(200))..at]), None);
}

#[test]
fn history_is_private_lasts_and_holds_no_password() {
    let folder = shop();
    let mut terminal = Terminal::open(&folder, &[], &[]);
    terminal.enter("let dbPassword = \"QZ1\";");
    terminal.enter("let p = \"QZ2\";");
    assert!(!read(&folder, "state/iql/history").contains("QZ1"));
    // The format is refused before anything is reached.
    terminal.enter("source s from \"mysql://ann:\" ++ p ++ \"@localhost/shop\";");
    terminal.enter("\"postgres://ann:QZ3@localhost/shop\";");
    terminal.enter("count [\"kept\"];");
    terminal.enter(":save private.iql");
    drop(terminal);
    let history = read(&folder, "state/iql/history");
    assert!(!history.contains("QZ") && history.contains("let p = \"***\";") && history.contains("kept"), "{history}");
    for (name, mode) in [("state/iql/history", 0o600), ("state/iql", 0o700), ("private.iql", 0o600)] {
        assert_eq!(folder.0.path().join(name).metadata().unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
    assert_eq!(Terminal::open(&folder, &[], &[]).enter(&UP.repeat(2)), "1");
}
