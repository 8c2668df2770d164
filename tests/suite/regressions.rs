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
        Answer::Trace(trace) => panic!("a trace has no source: {trace:?}"),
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
