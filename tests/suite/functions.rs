//! The function library: the examples in its documentation, its edge cases and its errors.

use std::fs;
use std::path::Path;

use iql::{Answer, Code, Diagnostic, Options, Script, Session, Value};

const ARROW: &str = "  =>  ";

fn session() -> Session {
    Session::new(Options::default()).unwrap()
}

fn printed(session: &mut Session, expression: &str) -> Result<String, Diagnostic> {
    let mut outcomes = session.evaluate(&Script::new("example", expression)).map_err(|mut errors| errors.remove(0))?;
    match outcomes.remove(0).answer {
        Answer::Value(value) => Ok(value.to_string()),
        Answer::Bag(rows) => Ok(Value::Bag(rows.iter().collect()).to_string()),
        other => panic!("{expression} gives {other:?}"),
    }
}

/// Runs each piece that has an arrow, and reports all that are wrong together.
fn run_examples<'a>(pieces: impl Iterator<Item = &'a str>) {
    let examples: Vec<_> = pieces.filter_map(|piece| piece.split_once(ARROW)).collect();
    assert!(!examples.is_empty(), "there are no examples");
    let mut session = session();
    let wrong = examples.iter().filter_map(|(expression, value)| {
        let (found, expected) = (printed(&mut session, expression), printed(&mut session, value));
        (found.is_err() || found != expected).then(|| format!("{expression}\n  gives {found:?}\n  not {expected:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

/// Each line is an expression, an arrow and some words of its error.
fn errors(lines: &str) -> impl Iterator<Item = (&str, &str)> {
    lines.trim().lines().map(|line| line.split_once(ARROW).unwrap())
}

#[test]
fn the_reference_is_right() {
    run_examples(include_str!("../../docs/functions.md").split('`'));
    run_examples(include_str!("../../docs/etl.md").split('`'));
    run_examples(include_str!("../../docs/routes.md").split('`'));
    run_examples(include_str!("../../docs/xml.md").split('`'));
}

#[test]
fn the_doc_comments_are_right() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("stdlib")).unwrap();
    let library: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    run_examples(library.lines().filter_map(|line| line.strip_prefix("##")));
}

#[test]
fn numbers_at_their_edges() {
    let examples = r#"
        round 1.005e0 2  =>  1e0
        round (-2.5e0) 0  =>  -3e0
        round (-0.1e0) 0  =>  0e0
        round 0.49999999999999994e0 0  =>  0e0
        round 1250e0 (-2)  =>  1300e0
        (round 1.115e0 2, round 8.345e0 2, round 0.125e0 2)  =>  (1.11e0, 8.35e0, 0.13e0)
        round 1.26e-30 31  =>  1.3e-30
        round 5e-324 400  =>  5e-324
        round 1e300 9223372036854775807  =>  1e300
        round 1e308 (-9223372036854775807)  =>  0e0
        round (-1250) (-2)  =>  -1300
        round 9223372036854775807 (-99)  =>  0
        round 1249.99 (-2)  =>  toDecimal 1200
        round 0.99999999999999999999999999999999999999 2  =>  1.00
        [round 1.255 n | n <- [-1, 2, 9]]  =>  [0.000, 1.255, 1.260]
        divide (-1) 8 2  =>  -0.13
        divide 0.1 0.99999999999999999999999999999999999999 38  =>  0.10000000000000000000000000000000000000
        mod (-9223372036854775807 - 1) (-1)  =>  0
        (div 7.5 2, mod 7.5 2)  =>  (3, 1.5)
        (div 1e0 1e-1, round (mod 1e0 1e-1) 9)  =>  (9, 1e-1)
        (floor (-0.5), ceil (-0.5), ceil 2.0, floor 3, floor (-1.5e0), ceil 1.5e0)  =>  (-1, 0, 2, 3, -2, 2)
        power (-2) 3  =>  -8e0
        [sqrt x | x <- [-1, 4, null]; isNull x or x >= 0]  =>  [2e0, null]
        [try (ln x) | x <- [0, 1]]  =>  [0e0, null]
        (floor null, sqrt null, power 2 null, sign null)  =>  (null, null, null, null)
    "#;
    run_examples(examples.lines());
}

#[test]
fn text_at_its_edges() {
    let examples = r#"
        substring "a😀c" 0 3  =>  "a😀"
        substring "a text that is longer than a view" 3 24  =>  "text that is longer than"
        substring "é text that is longer than a view" 3 99  =>  "text that is longer than a view"
        [substring s 2 n | (s, n) <- [(null, 1), ("abc", null), ("a text that is long", 14), ("xy", 5)]]  =>  [null, null, " text that is ", "y"]
        substring "abc" 2 9223372036854775807  =>  "bc"
        substring "abc" (-9223372036854775807) (-1)  =>  ""
        (like "a\nb" "a_b", like "a.c" "a\\_c", like "a\\" "a\\\\", like "ab" "a\\%")  =>  (true, false, true, false)
        [like "a%" p | p <- ["%\\%", "\\%%", null]]  =>  [false, true, null]
        [(startsWith "é%" p, endsWith "é%" p, contains "é%" p) | p <- ["", "%"]]  =>  [(false, true, true), (true, true, true)]
        (indexOf "a" "", indexOf "a" "b")  =>  (1, 0)
        (padLeft "abc" 2 "0", padLeft "a" (-1) "0", padLeft "a" 3 "", padLeft "é" 2 "ü")  =>  ("abc", "a", "a", "üé")
        (splitPart "a,b" "," 0, splitPart "a,b" "," 3, splitPart "a,b" "," (-9223372036854775807 - 1))  =>  ("", "", "")
        (split "" ",", split "aé" "", split null ",")  =>  ([""], ["a", "é"], null)
        split "b,a" "," = ["a", "b"]  =>  true
        [joinWith "-" (split s ",") | s <- ["c,,a", "b", null]]  =>  ["b", "c--a", null]
        [p | s <- ["b a", "c", null]; p <- split s " "]  =>  ["a", "b", "c"]
        joinWith "" (sortBy desc ["a", "c", "b"])  =>  "cba"
        (joinWith "," [], joinWith "," [null], joinWith null ["a"])  =>  ("", "", null)
        [joinWith s ["a", "b"] | s <- ["+", "-"]]  =>  ["a+b", "a-b"]
        [try (matches "a" p) | p <- ["a", "b", "(", null]]  =>  [false, true, null, null]
        (extract "b" "a" 0, extract "b" "(a)?b" 1, extract null "a" 0)  =>  (null, null, null)
        replaceRegex "aé" "" "-"  =>  "-a-é-"
        replaceRegex "a1" "(?<n>[0-9])" "$$${n}x"  =>  "a$1x"
    "#;
    run_examples(examples.lines());
}

#[test]
fn dates_at_their_edges() {
    let examples = r#"
        addMonths (timestamp "2024-03-31T10:00") (-1)  =>  timestamp "2024-02-29T10:00"
        let t = timestamp "1969-12-31T23:59:58.5" in (day t, hour t, minute t, secondOf t)  =>  (31, 23, 59, 58)
        daysBetween (date "9999-12-31") (date "0001-01-01")  =>  -3652058
        parseDate "%d/%m/%Y" " 31/01/0024 "  =>  date "0024-01-31"
        parseDate "%d/%m/%y" "31/01/70"  =>  date "1970-01-31"
        parseDate "%Y-%j" "2024-060"  =>  date "2024-02-29"
        parseDate "%F %R%z" "2024-01-01 01:00+0200"  =>  date "2024-01-01"
        parseTimestamp "%F %R%z" "2024-01-01 01:00+0200"  =>  timestamp "2023-12-31T23:00"
        parseTimestamp "%F %I %p" "2024-01-01 03 PM"  =>  timestamp "2024-01-01T15:00"
        parseTimestamp "%s" "86461"  =>  timestamp "1970-01-02T00:01:01"
        formatDate (timestamp "2021-01-01T10:00:00.5") "%G-W%V %T%.f%z"  =>  "2020-W53 10:00:00.500+0000"
        [try (formatDate (date "2024-01-01") f) | f <- ["%Y", "%Q", "%#z"]]  =>  ["2024", null, null]
        (hour null, makeDate 1 null 1, formatDate null "%Y", endOfMonth null)  =>  (null, null, null, null)
    "#;
    run_examples(examples.lines());
}

#[test]
fn bag_functions_work_on_groups() {
    let examples = r#"
        [(k, variance v, countDistinct v) | (k, v) <- group [(1, 1), (1, 3), (2, 5)]]  =>  [(1, 2e0, 2), (2, null, 1)]
        gc stddev [(1, 1), (1, 3), (1, 5)]  =>  [(1, 2e0)]
        gc (joinWith ",") [(1, "b"), (1, "a"), (2, "c")]  =>  [(1, "a,b"), (2, "c")]
        [(k, maxBy abs v, all (\x -> x > 0) v) | (k, v) <- group [(1, -4), (1, 3), (2, 5)]]  =>  [(1, -4, false), (2, 5, true)]
    "#;
    run_examples(examples.lines());
}

#[test]
fn a_bad_row_is_a_fault_that_try_catches() {
    let faults = r#"
        abs (-9223372036854775807 - 1)  =>  overflow
        div (-9223372036854775807 - 1) (-1)  =>  overflow
        div 1e0 0  =>  division by zero
        divide 1 0 2  =>  division by zero
        divide 10 1 38  =>  overflow
        round 9223372036854775807 (-1)  =>  overflow
        round 1.7e308 (-308)  =>  overflow
        floor 1e19  =>  overflow
        ceil 9223372036854775807.1  =>  overflow
        toDecimal (1e30 * 1)  =>  overflow
        sqrt (-1)  =>  no real root
        power (-8) 0.5  =>  no real root
        power 0 (-1)  =>  division by zero
        exp 1000  =>  overflow
        log10 0  =>  logarithm
        padLeft "a" 9223372036854775807 "x"  =>  10000 characters
        let s = padLeft "" 10000 "x" in replace s "x" s  =>  64 MiB
        let s = padLeft "" 10000 "x" in replaceRegex s "x" s  =>  64 MiB
        let s = padLeft "" 10000 "x" in joinWith s (split s "")  =>  64 MiB
        matches "a" (trim "(")  =>  not a regular expression
        extract "a" "a" (abs 1)  =>  no such group
        makeDate 2023 2 29  =>  no date has
        makeDate 4294969320 1 1  =>  no date has
        addMonths (date "2024-01-01") (-9223372036854775807 - 1)  =>  years 1 to 9999
        addDays (date "9999-12-31") 1  =>  years 1 to 9999
        addSeconds (date "0001-01-01") (-1)  =>  years 1 to 9999
        addSeconds (date "2024-01-01") 9223372036854775807  =>  years 1 to 9999
        parseDate "%d/%m/%Y" "30/02/2024"  =>  not a date in that format
        parseDate "%d/%m/%Y" "31/01/24"  =>  not a date in that format
        parseTimestamp "%F %I:%M" "2024-01-01 03:00"  =>  not a date in that format
    "#;
    let mut session = session();
    for (expression, words) in errors(faults) {
        let error = printed(&mut session, expression).expect_err(expression);
        assert!(error.code == Code::Data && error.title.contains(words), "{expression}: {error:?}");
        assert_eq!(printed(&mut session, &format!("try ({expression})")).as_deref(), Ok("null"), "{expression}");
    }
}

#[test]
fn a_bad_literal_is_found_without_running() {
    let mistakes = r#"
        try (matches "a" "(")  =>  unclosed group
        extract "a" "(a)" 2  =>  no group `2`
        replaceRegex "a" "(a)" "$1x"  =>  no group `1x`
        formatDate (date "2024-01-01") "%Q"  =>  no known field
        formatDate (date "2024-01-01") "YYYY-MM"  =>  no `%` field
        parseDate "%d/%m" "01/02"  =>  no year
        parseTimestamp "%F %R %Z" "2024-01-01 10:00 EST"  =>  zone's name
        padLeft "a" 2.5 "x"  =>  needs an int
    "#;
    let mut session = session();
    for (expression, words) in errors(mistakes) {
        let found = format!("{:?}", session.check(&Script::new("mistake", expression)));
        assert!(found.contains(words), "{expression}: {found}");
    }
}
