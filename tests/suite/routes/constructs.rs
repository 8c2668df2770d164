//! Each routing construct does what XRL's definition says.

use super::*;

#[test]
fn a_filter_or_a_stop_ends_only_its_branch() {
    expect(
        r"route r {
          wait a as m;
          parallel {
            sequence { filter m with \m -> m.n > 5 as big; propagate big to b; }
            sequence { if (m.n = 1) { stop; } propagate m to c; }
          }
          propagate m to out;
        }
        send a insert [{id: 1, n: 1}, {id: 2, n: 9}];
        receive b;  #> insert 2,9
        receive c;  #> insert 2,9
        receive out;  #> insert 1,1 | insert 2,9",
    );
}

#[test]
fn terminate_ends_every_branch_of_one_instance() {
    expect(
        r#"route r {
          wait a as m by m.id;
          parallel {
            sequence { wait for "1 hour"; propagate m to out; }
            sequence { wait b as cancel by cancel.id; terminate; }
          }
        }
        send a insert [{id: 1, n: 0}, {id: 2, n: 0}];
        send b insert {id: 1, n: 0};
        advance "2 hours";
        receive out;  #> insert 2,0"#,
    );
}

/// Two branches that each wait for a message, and then a last step.
fn fork(head: &str) -> String {
    format!(
        "route r {{
          wait a as m by m.id;
          {head} {{
            sequence {{ wait b as p by p.id; propagate p to out; }}
            sequence {{ wait c as q by q.id; propagate q to out; }}
          }}
          propagate m to out;
        }}
        send a insert {{id: 1, n: 1}};"
    )
}

#[test]
fn each_fork_goes_on_when_it_should() {
    let cases = [
        ("parallel", "", "insert 1,3", "insert 1,2 | insert 1,1"),
        ("parallel none", "insert 1,1", "insert 1,3", "insert 1,2"),
        ("parallel first 1", "", "insert 1,3 | insert 1,1", "insert 1,2"),
        ("parallel first 1 cancel", "", "insert 1,3 | insert 1,1", ""),
        ("parallel first 2", "", "insert 1,3", "insert 1,2 | insert 1,1"),
        ("any order", "", "insert 1,3", "insert 1,2 | insert 1,1"),
        ("choice", "", "insert 1,3 | insert 1,1", ""),
    ];
    for (head, at_once, after_c, after_b) in cases {
        expect(&format!(
            "{} receive out;  #> {at_once}
            send c insert {{id: 1, n: 3}}; receive out;  #> {after_c}
            send b insert {{id: 1, n: 2}}; receive out;  #> {after_b}",
            fork(head)
        ));
    }
}

#[test]
fn any_order_runs_one_branch_at_a_time() {
    expect(
        r#"route r {
          wait a as m by m.id;
          any order {
            sequence { wait b as p by p.id; propagate p to out; }
            sequence { wait c as q by q.id; propagate q to out; wait for "1 hour"; propagate m to out; }
          }
        }
        send a insert {id: 1, n: 1};
        send c insert {id: 1, n: 3};
        send b insert {id: 1, n: 2};
        receive out;  #> insert 1,3
        advance "1 hour";
        receive out;  #> insert 1,1 | insert 1,2"#,
    );
}

#[test]
fn a_choice_takes_the_first_branch_that_passes_and_an_update_may_move_a_row() {
    expect(
        r"route r {
          wait a as m;
          choice {
            sequence { filter m with \m -> m.n > 10; propagate m to b; }
            sequence { filter m with \m -> m.n > 5; propagate m to c; }
            propagate m to out;
          }
          propagate m to other;
        }
        send a insert [{id: 1, n: 20}, {id: 2, n: 7}, {id: 3, n: 1}];
        receive b;  #> insert 1,20
        receive c;  #> insert 2,7
        receive out;  #> insert 3,1
        receive other;  #> insert 1,20 | insert 2,7 | insert 3,1
        send a update {id: 1, n: 1} from {id: 1, n: 20};
        send a update {id: 1, n: 30} from {id: 1, n: 1};
        send a update {id: 1, n: 40} from {id: 1, n: 30};
        receive b;  #> delete 1,20 | insert 1,30 | update 1,40 from 1,30
        receive c;  #>
        receive out;  #> insert 1,1 | delete 1,1
        receive other;  #> update 1,1 from 1,20 | update 1,30 from 1,1 | update 1,40 from 1,30
        send a update {id: 1, n: 2};
        receive b;  #> delete 1,2
        receive c;  #> delete 1,2
        receive out;  #> update 1,2
        receive other;  #> update 1,2",
    );
}

#[test]
fn conditions_pick_one_way() {
    expect(
        r#"route r {
          wait a as m;
          if (m.n > 10) { propagate m to b; }
          else if (m with xpath "/x/n = 7") { propagate m to c; }
          else { propagate m to out; }
          if (action m = "delete") { propagate m to other as insert; }
        }
        send a insert [{id: 1, n: 20}, {id: 2, n: 7}, {id: 3, n: null}];
        send a delete {id: 1, n: 20};
        receive b;  #> insert 1,20 | delete 1,20
        receive c;  #> insert 2,7
        receive out;  #> insert 3,null
        receive other;  #> insert 1,20"#,
    );
}

#[test]
fn a_loop_goes_round_while_its_condition_holds() {
    expect(
        r"route r {
          wait a as m;
          while (m.n > 0) { propagate m to out; transform m with \m -> {..m, n: m.n - 1}; }
        }
        send a insert [{id: 1, n: 2}, {id: 2, n: 0}, {id: 3, n: 1}];
        receive out;  #> insert 1,2 | insert 1,1 | insert 3,1",
    );
}

#[test]
fn a_loop_may_wait_in_each_round() {
    expect(
        r"route r {
          wait a as owed by owed.id;
          while (owed.n > 0) { wait b as paid by paid.id; transform owed with \o -> {..o, n: o.n - paid.n}; }
          propagate owed to out;
        }
        send b insert {id: 1, n: 4};
        send a insert {id: 1, n: 10};
        send b insert [{id: 1, n: 5}, {id: 2, n: 5}];
        receive out;  #>
        send b insert {id: 1, n: 3};
        receive out;  #> insert 1,-2",
    );
}

#[test]
fn an_endless_loop_parks_its_message() {
    let notes = notes(
        r#"route r { wait a as m; while (m with xpath "/x/n > 0") { } propagate m to out; }
        send a insert [{id: 1, n: 1}, {id: 2, n: 0}];
        receive out;  #> insert 2,0"#,
    );
    assert!(notes.len() == 1 && notes[0].contains("1000 times"), "{notes:?}");
}

#[test]
fn wait_all_pairs_messages_by_key_in_any_order() {
    expect(
        r"route r {
          wait all { a as p by p.id; b as q by q.id; }
          transform p with \p -> {id: p.id, n: 10 * p.n + q.n};
          propagate p to out;
        }
        send a insert [{id: 1, n: 1}, {id: 1, n: 2}];
        send b insert {id: 2, n: 3};
        receive out;  #>
        send a insert {id: 2, n: 4};
        send b insert [{id: 1, n: 5}, {id: 1, n: 6}];
        receive out;  #> insert 2,43 | insert 1,15 | insert 1,26",
    );
}

#[test]
fn wait_any_and_wait_first_go_on_with_some() {
    expect(
        r"route one { wait any { a as m; b as m; } propagate m to other; }
        route two {
          wait first 2 { a as p by p.id; b as q by q.id; c as r by r.id; }
          transform r with \r -> {id: r.id, n: (p.n ?? 0) + (q.n ?? 0) + r.n};
          propagate r to out;
        }
        send b insert {id: 1, n: 20};
        send a insert {id: 2, n: 1};
        receive other;  #> insert 1,20 | insert 2,1
        send c insert {id: 1, n: 300};
        receive out;  #> insert 1,320",
    );
}

#[test]
fn a_timeout_runs_its_fallback_when_its_time_is_up() {
    expect(
        r#"route r {
          wait a as order by order.id;
          wait b as paid by paid.id timeout "2 hours" { propagate order to other; stop; }
          propagate paid to out;
        }
        send a insert [{id: 1, n: 0}, {id: 2, n: 0}];
        advance "1 hour";
        send a insert {id: 3, n: 0};
        send b insert {id: 2, n: 5};
        advance "50 minutes";
        receive other;  #>
        advance "10 minutes";
        receive other;  #> insert 1,0
        send b insert {id: 1, n: 5};
        receive out;  #> insert 2,5
        advance "1 day";
        receive other;  #> insert 3,0"#,
    );
}

#[test]
fn a_timeout_of_the_first_wait_counts_from_its_first_message() {
    expect(
        r#"route r {
          wait all { a as p by p.id; b as q by q.id; } timeout "1 hour";
          transform p with \p -> {..p, n: q.n};
          propagate p to out;
        }
        advance "3 hours";
        send a insert {id: 1, n: 1};
        advance "50 minutes";
        receive out;  #>
        advance "10 minutes";
        receive out;  #> insert 1,null"#,
    );
}

#[test]
fn timers_follow_one_another_within_one_advance() {
    expect(
        r#"route r {
          wait a as m;
          wait until "2001-01-01 10:00";
          while (m.n < 9) { wait for "1 day"; transform m with \m -> {..m, n: m.n + 1}; propagate m to out; }
        }
        route late { wait a as m; wait b as p timeout until "2900-01-01" { propagate m to other; } }
        send a insert {id: 1, n: 0};
        advance "3 days 1 hour";
        receive out;  #> insert 1,1 | insert 1,2 | insert 1,3
        receive other;  #>
        advance "900 years";
        receive other;  #> insert 1,0"#,
    );
}

#[test]
fn a_message_that_comes_early_is_kept_for_its_wait() {
    expect(
        "route r { wait a as m by m.id; wait b as p by p.id; propagate p to out; }
        send b insert [{id: 1, n: 1}, {id: 1, n: 2}];
        send a insert {id: 1, n: 0};
        receive out;  #> insert 1,1
        send a insert {id: 1, n: 0};
        receive out;  #> insert 1,2",
    );
}

#[test]
fn a_delay_keeps_the_order_of_changes() {
    expect(
        r#"route r { wait a as m; wait for "1 minute"; propagate m to out; }
        send a insert {id: 1, n: 1};
        send a update {id: 1, n: 2} from {id: 1, n: 1};
        send a delete {id: 1, n: 2};
        advance "1 minute";
        receive out;  #> insert 1,1 | update 1,2 from 1,1 | delete 1,2"#,
    );
}

#[cfg(unix)]
#[test]
fn a_program_gets_its_arguments_as_they_are_and_the_body_as_input() {
    let folder = Folder::with(&[("note.sh", "printf '%s|%s|' \"$IQL_MESSAGE_ID\" \"$1\" >> seen; cat >> seen")]);
    expect_in(
        &folder,
        r#"system s { schema m = {text: string}; }
        system t { schema m = {text: string}; }
        route r { wait s as m; exec ["sh", "note.sh", m.text] with m; propagate m to t; }
        send s insert {text: "$(touch made); `touch made` *"};
        receive t;  #> insert "$(touch made); `touch made` *""#,
    );
    let seen = std::fs::read_to_string(folder.0.path().join("seen")).unwrap();
    assert_eq!(seen, "1|$(touch made); `touch made` *|{\"text\":\"$(touch made); `touch made` *\"}\n");
    assert!(!folder.0.path().join("made").exists());
}

#[test]
fn a_program_that_fails_parks_its_instance() {
    let notes = notes(
        r#"route r { wait a as m; exec ["./no-such-program"]; propagate m to out; }
        send a insert {id: 1, n: 1};
        receive out;  #>"#,
    );
    assert!(notes.len() == 1 && notes[0].contains("`./no-such-program` cannot be run"), "{notes:?}");
}

#[test]
fn only_the_message_that_is_named_is_propagated() {
    expect(
        "route r { wait any { a as p; b as q; } propagate p to out; }
        send a insert {id: 1, n: 1};
        send b insert {id: 2, n: 2};
        receive out;  #> insert 1,1",
    );
}
