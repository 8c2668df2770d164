//! The formatter: its style, what it must never do, and `iql fmt`.

mod command;
mod properties;

use std::fs;

use iql::format::format;
use similar::TextDiff;

use crate::docs::{blocks, pages};
use crate::golden::ROOT;

/// The name and text of each script in these folders of the project.
fn scripts_in(folders: &[&str]) -> Vec<(String, String)> {
    let root = glob::Pattern::escape(ROOT);
    let patterns = folders.iter().flat_map(|folder| ["iql", "path"].map(|kind| format!("{root}/{folder}/**/*.{kind}")));
    let paths = patterns.flat_map(|pattern| glob::glob(&pattern).unwrap().map(Result::unwrap));
    paths.map(|path| (path.display().to_string(), fs::read_to_string(&path).unwrap())).collect()
}

/// Every script of the project and of its pages, with or without errors.
pub fn all_scripts() -> Vec<String> {
    let files = scripts_in(&["examples", "stdlib", "tests", "benches/workloads"]).into_iter().map(|(_, text)| text);
    let shown = pages().into_iter().flat_map(|page| {
        let page = fs::read_to_string(page).unwrap();
        blocks(&page).into_iter().filter(|block| block.language == "iql").map(|block| block.text).collect::<Vec<_>>()
    });
    files.chain(shown).collect()
}

/// `style.iql` shows each layout. The properties show that any other spacing of it comes back to this.
#[test]
fn the_examples_the_library_and_the_style_guide_are_formatted() {
    let scripts = scripts_in(&["examples", "stdlib", "tests/suite/format"]);
    assert!(scripts.len() > 10);
    for (name, text) in scripts {
        let formatted = format(&text).unwrap();
        assert!(formatted == text, "run `iql fmt {name}`:\n{}", TextDiff::from_lines(&text, &formatted).unified_diff());
    }
}

#[track_caller]
fn assert_formats(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(format(text).unwrap(), *expected, "{text:?}");
        assert_eq!(format(expected).unwrap(), *expected, "{text:?} again");
    }
}

#[test]
fn optional_separators_and_empty_lines_are_tidied() {
    assert_formats(&[
        ("", ""),
        (" \n;;\n", ""),
        ("\n\n1;;2\n\n\n\n;3;\n\n\n\n4\n\n", "1;\n2;\n3;\n\n4;\n"),
        ("[1,2,];(1,);[x|x<-d;]", "[1, 2];\n(1);\n[x | x <- d];\n"),
        ("pathway p{\n\napply q\n\n};pathway q{ }", "pathway p {\n  apply q;\n}\npathway q {}\n"),
        ("[1,\n\n2]", "[\n  1,\n\n  2,\n];\n"),
    ]);
}

#[test]
fn tokens_keep_their_spelling_and_do_not_run_together() {
    assert_formats(&[
        ("- - x; a - - 1; a< -1", "- -x;\na - -1;\na < -1;\n"),
        ("map(λx . x*1.50E0)⟨⟨ `a b`,in ⟩⟩", "map (λx. x * 1.50E0) ⟨⟨`a b`, in⟩⟩;\n"),
        (
            "trace origin _ in q on 2 . 1;trace origin _ in q on 2.1",
            "trace origin _ in q on 2. 1;\ntrace origin _ in q on 2.1;\n",
        ),
        ("sql   \"\"\"select  1,  \n\n\t 2\"\"\"", "sql \"\"\"select  1,  \n\n\t 2\"\"\";\n"),
    ]);
}

#[test]
fn comments_stay_with_what_they_are_about() {
    assert_formats(&[
        ("# only  ", "# only\n"),
        ("/* a */ 1 /* b */ + /* c */ 2 /* d */", "/* a */ 1 /* b */ + /* c */ 2; /* d */\n"),
        ("# a\n\n\n# b\n1 # c\n;\n\n# d", "# a\n\n# b\n1;  # c\n\n# d\n"),
        ("[ a # one\n, b # two\n]", "[\n  a,  # one\n  b,  # two\n];\n"),
        ("let x = # why\n1", "let x =  # why\n  1;\n"),
        ("pathway p { # first\napply q;\n# last\n}", "pathway p {  # first\n  apply q;\n  # last\n}\n"),
        ("[\n# none\n]", "[\n  # none\n];\n"),
        ("xs\n# keep\n|> f # then\n|> g", "xs\n  # keep\n  |> f  # then\n  |> g;\n"),
    ]);
}

#[test]
fn a_byte_order_mark_and_line_ends_are_kept() {
    assert_formats(&[
        ("\u{feff}1;2", "\u{feff}1;\n2;\n"),
        ("# a\r\n\r\n[1, # b\n2]", "# a\r\n\r\n[\r\n  1,  # b\r\n  2,\r\n];\r\n"),
        ("\"\"\"a\nb\r\r\n\"\"\";\r\n1", "\"\"\"a\nb\r\r\n\"\"\";\r\n1;\r\n"),
        ("# a\r1", "# a\n1;\n"),
    ]);
}

#[test]
fn nesting_is_formatted_up_to_its_limits_and_refused_past_them() {
    let shapes = [
        ("(", ")", 990),
        ("[", "]", 990),
        ("{a: ", "}", 990),
        ("f (\\x -> ", ")", 490),
        ("[x | x <- ", "]", 990),
        ("if c then 1 else ", "", 990),
        ("let x = 1 in ", "", 990),
        ("- ", "", 990),
        ("1 + (", ")", 990),
    ];
    for (open, close, depth) in shapes {
        let nested = |depth| format!("{}x{}", open.repeat(depth), close.repeat(depth));
        let formatted = format(&nested(depth)).unwrap();
        assert!(formatted.len() < 200 * depth, "{open} takes {} bytes", formatted.len());
        assert_eq!(format(&formatted).unwrap(), formatted);
        assert_eq!(format(&nested(3 * depth)).unwrap_err()[0].code, iql::Code::Limit, "{open}");
    }
    assert!(format(&format!("{}{}", "for x in d {".repeat(99), "}".repeat(99))).is_ok());
}

#[test]
fn long_lists_and_chains_fill_no_stack() {
    for (open, separator, close) in [("[", ",", "]"), ("", "+", ""), ("f ", " ", ""), ("[1|", ";", "]"), ("", ";", "")]
    {
        let formatted = format(&format!("{open}{}{close}", ["x"; 20_000].join(separator))).unwrap();
        assert_eq!(formatted.matches('x').count(), 20_000);
        assert!(formatted.lines().all(|line| line.len() <= iql::format::WIDTH), "{open}{separator}");
    }
}
