//! The edges inside an activity.

use super::{Graph, SOURCES};

/// The providers of one of `V`'s attributes, and after a bar the terms that it is derived from.
#[track_caller]
fn assert_into(statements: &str, attribute: &str, expected: &str) {
    let graph = Graph::of(&format!("{SOURCES}{statements};"), &[]);
    let found = ["provider", "derived"].map(|kind| graph.sources(kind, &format!("V.{attribute}")).replace("V.", ""));
    assert_eq!(found.join(" | ").trim(), expected, "{statements}");
}

#[test]
fn computed_outputs_rest_on_their_own_terms_and_on_the_conditions() {
    let view = "let V = [{a: r.x + r.x, b: -r.y, c: r.x} | r <- R; r.k = r.k]";
    assert_into(view, "OUT.a", "| IN.k IN.x");
    assert_into(view, "OUT.b", "| IN.k IN.y");
    assert_into(view, "OUT.c", "IN.x |");
    let grouped = "let V = gc (sum, count) [(r.k, (r.x, r.y)) | r <- R]";
    assert_into(grouped, "OUT.1", "IN.k |");
    assert_into(grouped, "OUT.2.1", "| IN.k IN.x");
    assert_into(grouped, "OUT.2.2", "| IN.k");
}

#[test]
fn a_subquery_bears_only_on_the_output_that_has_it() {
    let view = "let V = [{a: sum [s.u | s <- S; s.k = r.k], b: -r.x, c: member [s.v | s <- S] r.y, d: r.k} | r <- R]";
    assert_into(view, "OUT.a", "| IN1.k IN2.k IN2.u");
    assert_into(view, "OUT.b", "| IN1.x");
    assert_into(view, "OUT.c", "| IN1.y IN2.v");
    assert_into(view, "OUT.d", "IN1.k |");
}

#[test]
fn each_input_of_a_union_provides() {
    assert_into("let V = [r.x | r <- R] ++ [s.u | s <- S]", "OUT.value", "IN1.x IN2.u |");
    assert_into("let V = [{a: r.x, b: r.y} | r <- R] ++ [{b: 0.5 * s.u, a: s.v} | s <- S]", "OUT.a", "IN1.x IN2.v |");
}

#[test]
fn rejecting_failures_leaves_copies_as_they_are() {
    let activity =
        r#"activity V(input = R) with (onError = "reject") = [{a: 1 / r.x, b: r.y} | r <- input]; reasons V"#;
    assert_into(activity, "OUT.a", "| CONST.1 IN.x");
    assert_into(activity, "OUT.b", "IN.y |");
    assert_into(activity, "REJ.k", "IN.k |");
    assert_into(activity, "REJ.reason", "| CONST.1 IN.x");
    assert_into("activity V(input = R) = input rejects [-r.x | r <- input]; rejects V", "REJ.value", "| IN.x");
}

#[test]
fn functions_and_constants_are_instances_of_types() {
    let script = "activity V(input = R) with (field = \\r -> r.x, codes = [1, 2]) =
        [round (field r) 2 | r <- input; member codes r.k];";
    let graph = Graph::of(&format!("{SOURCES}{script}"), &[]);
    assert_eq!(graph.sources("instance-of", "round"), "V.FUN.round");
    assert_eq!(graph.nodes("function-type"), "function round");
    assert_eq!(graph.sources("regulator", "V.PAR.field"), "V.FUN.field");
    assert_eq!(graph.sources("regulator", "V.PAR.codes"), "V.CONST.[1, 2]");
    assert_eq!(graph.sources("derived", "V.OUT.value"), "V.CONST.2 V.CONST.[1, 2] V.IN.k V.IN.x");
}

#[test]
fn steps_and_queries_in_place_are_activities() {
    let pathway = "source P(id: int, pay: int) key (id) = [(1, 2)];
        addAtt(<<P, yearly>>, [(k, 12 * pay) | (k, pay) <- <<P, pay>>]); renameAtt(<<P, pay>>, monthly);";
    let graph = Graph::of(pathway, &[]);
    assert_eq!(graph.nodes("activity"), "<<P, yearly>> <<P, monthly>>");
    assert_eq!(graph.sources("provider", "<<P, yearly>>.IN.1"), "P.id");
    assert_eq!(graph.sources("derived", "<<P, yearly>>.OUT.2"), "<<P, yearly>>.CONST.12 <<P, yearly>>.IN.2");

    let script = r#"let v = R; let v = distinct v; let int = v;
        activity A(input = [r | r <- int; r.k > 0]) = input; target T = [-r.x | r <- A] to "t.csv";"#;
    let graph = Graph::of(&format!("{SOURCES}{script}"), &[]);
    assert_eq!(graph.nodes("activity"), "v v (2) int input of A A load T");
    assert!(graph.nodes("data-type").starts_with("int (2)"));
}
