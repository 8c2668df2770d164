//! Faults that were once found, each with the right value.

use iql::{Answer, Options, Script, Session};
use itertools::Itertools;

/// The last statement's result as source, from a new session.
fn run(script: &str) -> String {
    let mut outcomes = Session::new(Options::default()).unwrap().evaluate(&Script::new("test.iql", script)).unwrap();
    match outcomes.pop().unwrap().answer {
        Answer::Value(value) => value.to_string(),
        Answer::Bag(rows) => format!("[{}]", rows.iter().join(", ")),
        Answer::Explanation(steps) => steps,
        other => panic!("this has no source: {other:?}"),
    }
}

fn run_explained(query: &str) -> String {
    run(&run(&format!("explain {query}")))
}

#[test]
fn an_explanation_keeps_the_order_of_a_correlated_bag_in_a_row() {
    let query = "[(x, sortBy desc [y | y <- [1, 2]; y <= x]) | x <- [0, 2]]";
    assert_eq!(run_explained(query), "[(0, []), (2, [2, 1])]");
}

#[test]
fn a_bag_keeps_its_order_in_a_construct_and_in_a_row() {
    assert_eq!(run("addRel(<<t>>, sortBy desc [1, 2]); [<<t>>]"), "[[2, 1]]");
    assert_eq!(run("[take 1 b | b <- [sortBy desc [1, 2, 3], sort [1, 2, 3]]]"), "[[1], [3]]");
    assert_eq!(run(r#"split "c,a,b" ",""#), r#"["c", "a", "b"]"#);
    let query = r#"[joinWith "" (map upper (split s ",")) | s <- ["c,a,b", "a,b,c"]]"#;
    assert_eq!(run(query), r#"["ABC", "CAB"]"#);
    assert_eq!(run_explained(query), r#"["ABC", "CAB"]"#);
}
