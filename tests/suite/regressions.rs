//! Faults that were once found, each with the right value.

use iql::{Answer, Options, Script, Session};
use itertools::Itertools;

/// The last statement's result as text, from a new session.
fn run(script: &str) -> String {
    let mut outcomes = Session::new(Options::default()).unwrap().evaluate(&Script::new("test.iql", script)).unwrap();
    match outcomes.pop().unwrap().answer {
        Answer::Value(value) => value.to_string(),
        Answer::Bag(rows) => format!("[{}]", rows.iter().join(", ")),
        Answer::Explanation(steps) => steps,
        Answer::Trace(trace) => {
            trace.pools.iter().map(|pool| format!("{}: {}", pool.construct, pool.values.iter().join(", "))).join("; ")
        }
        Answer::Missing(missing) => {
            let reasons = missing.reasons.iter();
            reasons.map(|reason| format!("{}: {}", reason.why.name(), reason.dropped.iter().join(", "))).join("; ")
        }
        other => panic!("this has no text: {other:?}"),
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

#[test]
fn the_origin_of_a_groups_key_is_within_that_of_its_row() {
    let trace = |aggregate| run(&format!("let d = [(1, 0), (1, 5), (1, 7)]; trace origin _ in gc {aggregate} d on 1"));
    assert_eq!(trace("max"), "d: (1, 7)");
    assert_eq!(trace("sum"), "d: (1, 5), (1, 7)");
}

#[test]
fn no_value_flows_from_an_operand_that_is_not_evaluated() {
    let trace = |cell| run(&format!("let l = [1]; let r = [2]; trace affect _ in [({cell}, 0) | x <- l; y <- r] on 1"));
    assert_eq!(trace("x = 1 or y = 2"), "l: 1");
    assert_eq!(trace("x = 0 and y = 2"), "l: 1");
    assert_eq!(trace("x = 0 or y = 2"), "l: 1; r: 2");
}

#[test]
fn a_missing_row_always_has_a_reason() {
    assert_eq!(run("trace missing x in [1] where member [2] x"), "condition: 1");
    assert_eq!(run("trace missing (1, _) in [(k, x) | (k, b) <- [(1, []), (2, [3])]; x <- b]"), "no_partner: (1, [])");
    assert_eq!(run("trace missing (_, 0) in [(x, count [y | y <- [1]; y < x]) | x <- [1]; x > 5]"), "condition: 1");
    assert_eq!(run("trace missing 2 in [1 | true]"), "no_source_row: ");
    let stray = "addRel(<<r>>, [1]); addAtt(<<r, a>>, [(2, 5)]); trace missing {a: 5} in r";
    assert_eq!(run(stray), "no_partner: (2, 5)");
}

#[test]
fn a_comment_ends_at_any_line_end() {
    assert_eq!(run("# one\r1 + # two\r\n2"), "3");
}

#[test]
fn the_condition_of_an_if_between_bags_is_behind_an_empty_branch_too() {
    let script = "source k(n: int) = [1, 2]; source c(n: int) = [3];
        let behind = trace affect _ in [(a, if member [r.n | r <- k] a then [r | r <- c; r.n = a] else c) | a <- [2]];
        behind.k";
    assert_eq!(run(script), "[{n: 2}]");
}

#[test]
fn a_join_key_is_found_in_an_or_that_has_a_subquery() {
    let pairs = "[(x, y) | x <- l; y <- l; (x = y and x = min [2, 5]) or (x = y and any (\\z -> z = y) [3, 4])]";
    let numbers = (1..=30_000).join(", ");
    assert_eq!(run(&format!("let l = [{numbers}]; {pairs}")), "[(2, 2), (3, 3), (4, 4)]");
    let guarded = "[x | x <- [0, 1, 2]; (x > min [0] and 2 / x = 2) or (x = 0 and member [0] x)]";
    assert_eq!(run(guarded), "[0, 1]");
}

#[test]
fn a_subquery_inside_a_condition_is_not_blamed_for_a_row_that_passes() {
    let later = "trace missing 9 in [x | x <- [9]; x > 5 or member [x + 1] x; member [1] x]";
    assert_eq!(run(later), "condition: (9, null)");
    assert_eq!(run("trace missing 1 in [x | x <- [1, 9]; x > 5 or member [x + 1] x]"), "condition: (1, false)");
    assert_eq!(run("trace missing (1, true) in [(x, member [2] x) | x <- [1, 2]]"), "other_value: (1, false)");
}

#[test]
fn a_trace_does_not_fail_in_a_subquery_that_no_row_has_reached() {
    let sources = "source t(a: int) = [1, 2]; source u(k: int, v: int) = [(1, 0), (2, 20)];";
    let views = [
        r#"sql """select a, case when a = 9 then (select v from u) else 0 end as x from t""""#,
        "[{a, x: if a = 9 then sum [y.v | y <- u; div 1 y.v > 0] else 0} | {a} <- t]",
        "[{a, x: if a = 9 then max (map second (gc sum [(y.k, div 1 y.v) | y <- u])) else 0} | {a} <- t]",
    ];
    for (view, mode) in views.into_iter().cartesian_product(["origin", "affect"]) {
        let traces = format!("trace {mode} {{a: 2}} in v;").repeat(3);
        assert_eq!(run(&format!("{sources} let v = {view}; v; {traces}")), "t: {a: 2}", "{view}");
    }
}

#[test]
fn a_fault_at_the_end_of_a_long_trace_is_met_once() {
    let views = (0..60).map(|n| format!("let v{} = gc max [(k + 1, x) | (k, x) <- v{n}];", n + 1)).join("");
    let script = format!("let v0 = [(1, 0), (2, 20)]; {views} trace origin (k, x) in v60 where div 1 x = 0;");
    let errors = Session::new(Options::default()).unwrap().evaluate(&Script::new("test.iql", script)).unwrap_err();
    assert_eq!(errors[0].title, "division by zero");
}

#[test]
fn a_trace_stops_at_a_map_that_changes_nothing() {
    assert_eq!(run("let v = map (\\x -> x) [1, 1, 2]; let t = trace affect 1 in v at v; t.v"), "[1, 1]");
}

#[test]
fn a_windows_functions_may_have_subqueries_and_read_outer_rows() {
    let uses = "let uses x = count [y | y <- [1, 1, 1, 2, 3, 3]; y = x]; let all _ = ();";
    assert_eq!(run(&format!("{uses} rank all uses [1, 2, 3]")), "[(1, 2), (2, 3), (3, 1)]");
    assert_eq!(run(&format!("{uses} lag all uses [1, 2, 3]")), "[(2, 3), (3, 1), (null, 2)]");
    assert_eq!(run(&format!("{uses} runningSum all (\\x -> x) uses [1, 2, 3]")), "[(3, 1), (4, 2), (6, 3)]");
    assert_eq!(run("[(s, x) | s <- [1, -1]; x <- latestBy (\\_ -> ()) (\\x -> s * x) [1, 2]]"), "[(-1, 1), (1, 2)]");
}

#[test]
fn a_long_case_takes_steps_in_proportion_and_traces_the_branch_taken() {
    let query = |branches: usize| {
        let cases = (0..branches).map(|n| format!("when l.value = {n} then mod(r.value, {n})")).join(" ");
        format!(r#"sql """select case {cases} else 0 end as x from l, r""""#)
    };
    let size = |branches| run(&format!("let l = [1]; let r = [1]; explain {}", query(branches))).matches(" = ").count();
    assert!(size(800) < 3 * size(400));
    let script = |l, asked| run(&format!("let l = [{l}]; let r = [1000]; let v = {}; {asked}", query(400)));
    assert_eq!(script("7, 350, 400", "v"), "[{x: 0}, {x: 6}, {x: 300}]");
    assert_eq!(script("350", "trace origin _ in v on x"), "l: 350; r: 1000");
    assert_eq!(script("400", "trace origin _ in v on x"), "l: 400");
}

#[test]
fn the_frames_of_several_rows_are_traced_without_the_rows_between_them() {
    let view = r"let d = [1, 2, 3, 4, 5, 6, 7, 8, null];
        let v = framed count (\x -> x > 6) (\x -> x) (\x -> (x - 1, x + 1)) (\x -> x) d;";
    let origin = run(&format!("{view} trace origin (_, x) in v where x = 1 or x = 6 or isNull x"));
    assert_eq!(origin, "d: 1, 2, 5, 6, null");
    assert_eq!(
        run(&format!("{view} trace impact origin x in d where x = 1 or x = 6")),
        "v: (2, 1), (2, 6), (3, 2), (3, 5)"
    );
}
