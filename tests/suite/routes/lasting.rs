//! What outlasts a script: a store between runs, and the routes of the REPL.

use iql::propagate::{Resolution, Store};

use super::*;

#[track_caller]
fn run(folder: &Folder, text: &str) -> Vec<String> {
    noted(
        folder,
        Options { store: Some(folder.0.path().join("store")), ..Options::default() },
        &format!("{SYSTEMS}{text}"),
    )
}

#[test]
fn queues_and_waiting_instances_outlast_a_run() {
    let (folder, routes) = (
        Folder::with(&[]),
        "dependency d = forward(a, other); route r { wait all { a as p by p.id; b as q by q.id; } propagate p to out; }",
    );
    run(&folder, &format!("{routes} send a insert {{id: 1, n: 1}};"));
    run(&folder, &format!("{routes} send b insert {{id: 1, n: 2}}; receive other;  #> insert 1,1"));
    run(&folder, &format!("{routes} receive other;  #>\n receive out;  #> insert 1,1"));
}

#[test]
fn a_parked_message_is_replayed_through_the_mended_route_with_those_behind_it() {
    let folder = Folder::with(&[]);
    let route =
        |divisor: &str| format!(r"dependency d = forwardAs(a, out, \m -> {{id: m.id, n: div 100 ({divisor})}});");
    let notes = run(&folder, &(route("m.n") + "send a insert {id: 1, n: 0}; send a update {id: 1, n: 4};"));
    assert_eq!(notes.len(), 2);
    let store = Store::open(&folder.0.path().join("store")).unwrap();
    store.resolve(Some(store.parked(0, 1).unwrap()[0].id), Resolution::Replay).unwrap();
    run(&folder, &(route("m.n + 1") + "receive out;  #> insert 1,100 | update 1,20"));
    assert!(store.parked(0, 1).unwrap().is_empty());
}

#[test]
fn an_instance_whose_route_is_gone_is_parked() {
    let folder = Folder::with(&[]);
    run(&folder, "route r { wait a as m; wait b as n; propagate m to out; } send a insert {id: 1, n: 1};");
    let notes = run(&folder, "send b insert {id: 1, n: 1}; receive out;  #>");
    assert!(notes.len() == 1 && notes[0].contains("changed or removed"), "{notes:?}");
}

#[test]
fn the_repl_keeps_routes_and_lets_one_be_replaced() {
    let entries = r#"
        route r {
          wait a as m;
          wait b as n timeout "1 hour" {
            propagate m to out;
          }
        }
        send a insert {id: 1, n: 1};
        send a insert {id: 2};
        advance "1 hour";
        route r { wait a as m; transform m with \m -> {..m, n: 0}; propagate m to out; }
        send a insert {id: 3, n: 3};
        receive out;
    "#;
    let ran = Folder::with(&[]).pipe(&format!("{SYSTEMS}{entries}"), &["--format", "json"]);
    let messages = r#"{"seq":1,"schema":"o","action":"insert","body":{"id":1,"n":1}},{"seq":2,"schema":"o","action":"insert","body":{"id":3,"n":0}}"#;
    assert_eq!(
        (&ran.out, ran.errors().len()),
        (&format!("{{\"kind\":\"messages\",\"messages\":[{messages}]}}\n"), 1),
        "{ran:?}"
    );
}

#[test]
fn an_instance_waits_with_deep_branches_and_deep_values() {
    let nested = |open: &str, inside: &str, close: &str| [&open.repeat(60), inside, &close.repeat(60)].concat();
    let (value, path) = (nested("{v: ", "p.n", "}"), ".v".repeat(60));
    let steps = format!(r"wait b as q; transform deep with \it -> {{id: q.id, n: it{path}}} as r; propagate r to out;");
    let steps = nested("parallel { propagate p to other; ", &format!("sequence {{ {steps} }}"), "}");
    let route = format!(r"route r {{ wait a as p; transform p with \p -> {value} as deep; {steps} }}");
    let folder = Folder::with(&[]);
    run(&folder, &format!("{route} send a insert {{id: 1, n: 5}};"));
    run(&folder, &format!("{route} send b insert {{id: 2, n: 0}}; receive out;  #> insert 2,5"));
}
