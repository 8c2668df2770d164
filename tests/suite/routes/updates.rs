//! No destination keeps a stale row, and systems that write to each other end up with the same one.

use super::*;

#[test]
fn an_update_enters_and_leaves_a_filter() {
    for test in [r"\m -> m.n >= 18", r#"xpath "/x/n >= 18""#] {
        expect(&format!(
            "dependency d = forwardIf(a, out, {test});
            send a insert {{id: 1, n: 16}};
            send a update {{id: 1, n: 17}} from {{id: 1, n: 16}};
            send a update {{id: 1, n: 18}} from {{id: 1, n: 17}};
            send a update {{id: 1, n: 19}} from {{id: 1, n: 18}};
            send a update {{id: 1, n: null}} from {{id: 1, n: 19}};
            send a delete {{id: 1, n: null}};
            receive out;  #> insert 1,18 | update 1,19 from 1,18 | delete 1,19
            send a update {{id: 2, n: 3}};
            send a update {{id: 3, n: 30}};
            receive out;  #> delete 2,3 | update 3,30"
        ));
    }
}

#[test]
fn a_delete_of_just_a_key_passes_every_filter() {
    expect(
        r"dependency d = forwardIf(a, out, \m -> m.n >= 18);
        send a delete {id: 1};
        receive out;  #> delete 1,null",
    );
}

#[test]
fn a_changed_key_is_a_delete_and_an_insert() {
    expect(
        r"dependency plain = forward(a, out);
        dependency swapped = forwardAs(a, other, \m -> {id: m.n, n: m.id});
        send a update {id: 2, n: 5} from {id: 1, n: 5};
        send a update {id: 2, n: 6} from {id: 2, n: 5};
        receive out;  #> delete 1,5 | insert 2,5 | update 2,6 from 2,5
        receive other;  #> update 5,2 from 5,1 | delete 5,2 | insert 6,2",
    );
}

#[test]
fn the_rows_of_a_bag_are_matched_by_the_destinations_key() {
    expect(
        r"dependency d = forwardAs(a, out, \m -> [{id: k, n: m.n} | k <- [1, 2, 3]; k <= m.n]);
        send a insert {id: 1, n: 2};
        receive out;  #> insert 1,2 | insert 2,2
        send a update {id: 1, n: 1} from {id: 1, n: 2};
        receive out;  #> delete 2,2 | update 1,1 from 1,2
        send a update {id: 1, n: 0} from {id: 1, n: 1};
        receive out;  #> delete 1,1",
    );
}

#[test]
fn a_route_reads_and_changes_the_action() {
    expect(
        r#"route r {
          wait a as m;
          propagate m to other as update;
          if (action m = "update") { transform m with \r -> {id: r.id, n: m.n - (before m).n}; propagate m to out as insert; }
        }
        send a insert {id: 1, n: 2};
        send a update {id: 1, n: 7} from {id: 1, n: 2};
        receive other;  #> update 1,2 | update 1,7 from 1,2
        receive out;  #> insert 1,5"#,
    );
}

#[test]
fn a_change_goes_round_a_ring_once() {
    expect(
        "dependency ab = forward(a, b); dependency bc = forward(b, c); dependency ca = forward(c, a);
        send a insert {id: 1, n: 1};
        receive b;  #> insert 1,1
        send b insert {id: 1, n: 1} cause 1;
        receive c;  #> insert 1,1
        send c insert {id: 1, n: 1} cause 1;
        receive a;  #>
        send c update {id: 1, n: 2} from {id: 1, n: 1};
        receive a;  #> update 1,2 from 1,1",
    );
}

/// Both sides have the row `1,1`, and each changes it before it hears of the other's change.
fn crossing(there: &str, back: &str, in_a: u8, in_b: u8) -> String {
    format!(
        "route there {{ wait a as m; propagate m to b on conflict {there}; }}
        route back {{ wait b as m; propagate m to a on conflict {back}; }}
        send a insert {{id: 1, n: 1}};
        receive b;  #> insert 1,1
        send b insert {{id: 1, n: 1}} cause 1;
        send a update {{id: 1, n: {in_a}}} from {{id: 1, n: 1}};
        send b update {{id: 1, n: {in_b}}} from {{id: 1, n: 1}};\n"
    )
}

#[test]
fn changes_that_cross_end_in_the_row_that_the_policy_picks() {
    let (a_wins, b_wins) = (
        "receive a;  #>\n receive b;  #> update 1,5 from 1,1",
        "receive a;  #> update 1,7 from 1,5\n receive b;  #> update 1,5 from 1,1 | update 1,7 from 1,5",
    );
    expect(&(crossing("keep source", "keep target", 5, 7) + a_wins));
    expect(&(crossing("keep target", "keep source", 5, 7) + b_wins));
    expect(&(crossing("newest n", "newest n", 5, 7) + b_wins));
    expect(&(crossing("newest n", "newest n", 5, 3) + a_wins));
    let notes = notes(&(crossing("park", "park", 5, 7) + a_wins));
    assert!(notes.len() == 1 && notes[0].contains("conflicts with the row in `a.x`"), "{notes:?}");
}

#[test]
fn a_fault_holds_back_only_its_own_key() {
    let notes = notes(
        r"dependency d = forwardAs(a, out, \m -> {id: m.id, n: div 100 m.n});
        dependency e = forward(a, other);
        send a insert [{id: 1, n: 0}, {id: 2, n: 5}];
        send a update {id: 1, n: 4};
        send a update {id: 2, n: 4};
        receive out;  #> insert 2,20 | update 2,25
        receive other;  #> insert 1,0 | insert 2,5 | update 1,4 | update 2,4",
    );
    assert!(notes.len() == 2 && notes[0].contains("division by zero") && notes[1].contains("behind"), "{notes:?}");
}

#[test]
fn the_update_that_mends_a_bad_row_is_not_failed_by_its_before() {
    expect(
        r"dependency d = forwardAs(a, out, \m -> {id: m.id, n: div 100 m.n});
        send a update {id: 1, n: 4} from {id: 1, n: 0};
        receive out;  #> update 1,25",
    );
}

#[test]
fn a_row_that_moves_between_the_ways_of_an_if_leaves_one_and_enters_the_other() {
    expect(
        r"route r {
          wait a as m;
          if (m.n > 10) { propagate m to b; } else { propagate m to c; }
          propagate m to out;
        }
        send a update {id: 1, n: 1} from {id: 1, n: 20};
        send a update {id: 1, n: 2} from {id: 1, n: 1};
        receive b;  #> delete 1,20
        receive c;  #> insert 1,1 | update 1,2 from 1,1
        receive out;  #> update 1,1 from 1,20 | update 1,2 from 1,1",
    );
}

#[test]
fn a_row_moves_between_branches_that_lead_with_its_own_wait() {
    expect(
        r"route r {
          choice {
            sequence { wait a as m; filter m with \m -> m.n > 10; propagate m to b; }
            sequence { wait a as m; propagate m to c; }
          }
          propagate m to out;
        }
        send a update {id: 1, n: 1} from {id: 1, n: 20};
        send a update {id: 1, n: 30} from {id: 1, n: 1};
        receive b;  #> delete 1,20 | insert 1,30
        receive c;  #> insert 1,1 | delete 1,1
        receive out;  #> update 1,1 from 1,20 | update 1,30 from 1,1",
    );
}

#[test]
fn a_moved_rows_delete_may_wait_and_then_spares_the_new_row() {
    let ways = [
        r#"choice { sequence { filter m with \m -> m.n > 10; propagate m to b; } sequence { wait for "1 hour"; propagate m to c; } }"#,
        r#"if (m.n > 10) { propagate m to b; } else { wait for "1 hour"; propagate m to c; }"#,
    ];
    for ways in ways {
        expect(&format!(
            r#"route r {{ wait a as m; {ways} propagate m to out; }}
            send a update {{id: 1, n: 1}} from {{id: 1, n: 20}};
            advance "2 hours";
            send a update {{id: 1, n: 30}} from {{id: 1, n: 1}};
            advance "2 hours";
            receive b;  #> delete 1,20 | insert 1,30
            receive c;  #> insert 1,1 | delete 1,1
            receive out;  #> delete 1,20 | insert 1,1 | insert 1,30"#
        ));
    }
}

#[test]
fn a_moved_rows_delete_neither_ends_its_instance_nor_doubles_it() {
    expect(
        r"route ends { wait a as m; if (m.n > 10) { propagate m to b; terminate; } else { propagate m to c; } }
        route loops {
          wait a as m by m.id;
          while (true) { if (m.n > 10) { propagate m to out; } else { propagate m to other; } wait a as m by m.id; }
        }
        send a update {id: 1, n: 1} from {id: 1, n: 20};
        send a update {id: 1, n: 2} from {id: 1, n: 1};
        receive c;  #> insert 1,1 | update 1,2 from 1,1
        receive other;  #> insert 1,1 | update 1,2 from 1,1",
    );
}
