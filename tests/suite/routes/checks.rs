//! What `iql check` finds in a route before any message is sent.

use super::*;

#[track_caller]
fn expect_faults(lines: &str) {
    expect_errors(lines, |session, text| session.check(&Script::new("test", format!("{SYSTEMS}\n{text}"))));
}

#[test]
fn a_message_is_used_before_it_exists() {
    expect_faults(
        r"route r { propagate m to out; }  =>  no message `m`
        route r { wait a as m; propagate n to out; transform m with \m -> m as n; }  =>  no message `n`
        route r { wait a as m; if (m.n > 1) { transform m with \m -> m as n; } propagate n to out; }  =>  every way
        route r { wait a as m; parallel { transform m with \m -> m as n; propagate n to out; } }  =>  no message `n`
        route r { wait a as m; parallel none { wait b as n; } propagate n to out; }  =>  no message `n`
        route r { wait a as m; while (m.n > 1) { wait b as n; } propagate n to out; }  =>  no message `n`
        route r { wait a as m; filter m with \m -> m.n = later.n; wait b as later; }  =>  `later`
        route r { wait a as m; if (action n = 1) { stop; } }  =>  `action n`",
    );
}

#[test]
fn a_schema_does_not_match() {
    expect_faults(
        r#"route r { wait a as m; transform m with \m -> {id: m.id}; propagate m to out; }  =>  `n` is missing
        route r { wait a as m; transform m with \m -> {..m, more: 1}; propagate m to out; }  =>  no field `more`
        route r { wait a as m; transform m with \m -> {..m, n: "1"}; propagate m to out; }  =>  wants `int`
        route r { wait a as m; transform m with \m -> {..m, n: m.n / 2}; propagate m to out; }  =>  wants `int`
        route r { wait a as m; filter m with \m -> m.nn > 1; }  =>  `nn`
        route r { wait a as m; filter m with \m -> m.n; }  =>  true or false
        route r { wait a as m; transform m with \m -> m.n; }  =>  a record or XML
        route r { wait a as m; filter m with xpath "/x["; }  =>  test:8:
        route r { wait a as m; transform m with xslt "none.xslt"; }  =>  none.xslt
        route r { wait a.nope as m; }  =>  no schema `nope`
        route r { wait a as m; propagate m to outt; }  =>  did you mean `out`
        dependency d = forward(a.x, outt.o);  =>  did you mean `out`
        dependency d = forward(a, outt);  =>  did you mean `out`
        dependency d = forwardAs(a, out, \m -> {id: m.id});  =>  `n` is missing
        dependency d = foward(a, out);  =>  did you mean `forward`
        dependency d = forward(a);  =>  takes 2 arguments
        send a insert {id: 1};  =>  `n` is missing
        send a delete {n: 1};  =>  `id` is missing
        send a upsert {id: 1, n: 1};  =>  unknown action
        system s { schema r = {id: int} key (di); }  =>  no field `di`
        system s { schema r = xml; schema q = xml; } send s insert "<r/>";  =>  several schemas
        system a { schema r = xml; }  =>  declared twice"#,
    );
}

#[test]
fn a_branch_can_never_run_or_finish() {
    expect_faults(
        r#"route r { wait a as m; stop; propagate m to out; }  =>  never run
        route r { wait a as m; if (m.n > 1) { stop; } else { terminate; } propagate m to out; }  =>  never run
        route r { wait a as m; if (false) { propagate m to out; } }  =>  never run
        route r { wait a as m; while (true) { propagate m to out; } }  =>  never finish
        route r { wait a as m; parallel first 3 { propagate m to b; propagate m to c; } }  =>  never finish
        route r { wait a as m; parallel first 2 { propagate m to b; stop; } }  =>  never finish
        route r { wait a as m; choice { propagate m to b; propagate m to c; } }  =>  never run … always wins
        route r { wait a as m; parallel { wait b as n; sequence { propagate m to c; terminate; } } propagate m to out; }  =>  never run
        route r { wait a as m; any order { if (m.n > 1) { terminate; } else { wait b; terminate; } } stop; }  =>  never run
        route r { wait first 3 { a as m; b as n; } }  =>  never finish
        route r { wait a as m; wait b as n by n.id; }  =>  never end
        route r { wait for "1 hour"; }  =>  nothing starts
        route r { }  =>  nothing starts"#,
    );
}

#[test]
fn a_setting_is_wrong() {
    expect_faults(
        r#"route r { wait a as m; wait for "soon"; }  =>  not a length of time
        route r { wait a as m; wait until "noon"; }  =>  not a moment
        route r { wait a as m; exec "rm x"; }  =>  no shell
        route r { wait a as m; exec ["sh", "-c", "echo " ++ toString m.n]; }  =>  cannot say what to run
        route r { wait a as m; exec [toString m.n]; }  =>  cannot say what to run
        route r { wait a as m; propagate m to b on conflict newest when; }  =>  no field `when`
        route r { wait a as m; propagate m to b on conflict keep both; }  =>  unknown policy
        route r { wait a as m; if m.n > 1 { stop; } }  =>  brackets
        route r { wait a as m; forward m to b; }  =>  a step"#,
    );
}

#[test]
fn a_cycle_could_leave_its_sides_different() {
    let cycle = |(there, back): (&str, &str)| {
        format!(
            "route r {{ wait a as m; propagate m to b {there}; }} route s {{ wait b as m; propagate m to a {back}; }}  =>  different"
        )
    };
    let policies = [
        ("on conflict keep source", "on conflict keep source"),
        ("on conflict keep target", "on conflict keep target"),
        ("on conflict newest n", "on conflict keep source"),
        ("on conflict newest n", "on conflict newest id"),
    ];
    expect_faults(&policies.map(cycle).join("\n"));
}

#[test]
fn a_route_that_only_looks_faulty_is_accepted() {
    expect(
        r#"route filtered { wait a as m; parallel { sequence { filter m with \m -> m.n > 1; terminate; } } propagate m to out; }
        route lacking { wait any { a as m; b as n; } parallel { sequence { propagate n to out; terminate; } } propagate m to out; }"#,
    );
    // Nothing of `b` goes to `a`, though one route waits for the one and writes to the other.
    expect(
        "route there { wait a as m; propagate m to b on conflict keep source; }
        route apart {
          parallel {
            sequence { wait b as m; propagate m to out; }
            sequence { wait c as m; propagate m to a on conflict keep source; }
          }
        }",
    );
    expect_faults(
        r"route r { wait a as m; propagate m to b on conflict keep source; } route s { wait c as m; while (true) { propagate m to a on conflict keep source; wait b as n; transform m with \m -> {..m, n: n.n}; } }  =>  different",
    );
}
