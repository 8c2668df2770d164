//! Live sources and published views.

use iql::{Options, Session};
use itertools::Itertools;

use super::{SYSTEMS, expect, expect_errors, expect_in, noted, notes, script};
use crate::cli::Folder;

const TOTALS: &str = "source xs from a.x; publish [{id, n} | (id, n) <- gc sum [(x.n, x.id) | x <- xs]] to out;";

/// A run on a store that lasts.
#[track_caller]
fn stored(folder: &Folder, text: &str) -> Vec<String> {
    noted(folder, Options { store: Some(folder.0.path().join("store")), ..Options::default() }, text)
}

/// Each value that the statements print, or else the first error.
fn printed(session: &mut Session, folder: &Folder, text: &str) -> String {
    let outcomes = match session.evaluate(&script(folder, text)) {
        Ok(outcomes) => outcomes,
        Err(errors) => return session.render(&errors[0], false),
    };
    let shown = |outcome: &iql::Outcome| match &outcome.answer {
        iql::Answer::Value(value) => value.to_string(),
        iql::Answer::Bag(rows) => rows.iter().join(" "),
        iql::Answer::Messages(messages) => {
            messages.delivered.iter().map(|it| format!("{} {}", it.action, it.body)).join(" ")
        }
        iql::Answer::Trace(trace) => trace.pools.iter().flat_map(|pool| pool.places.iter().flatten()).join(" "),
        other => panic!("{other:?}"),
    };
    outcomes.iter().map(shown).join("; ")
}

#[test]
fn a_source_takes_changes_that_give_only_their_key() {
    expect(&format!(
        "{TOTALS}
        send a insert [{{id: 1, n: 7}}, {{id: 2, n: 7}}, {{id: 4, n: 8}}];
        receive out; #> insert 7,3 | insert 8,4
        send a update {{id: 2, n: 8}};
        receive out; #> update 7,1 from 7,3 | update 8,6 from 8,4
        send a insert {{id: 2, n: 8}}; send a delete {{id: 99}};
        receive out; #>
        send a update {{id: 16, n: 9}} from {{id: 1, n: 7}};
        receive out; #> delete 7,1 | insert 9,16
        send a delete {{id: 4}};
        receive out; #> update 8,2 from 8,6"
    ));
}

#[test]
fn a_null_key_has_its_group() {
    expect(
        "source xs from a.x; system dw { schema t = {id: int, n: int}; }
        let groups = [{id, n} | (id, n) <- gc count [(x.n, x) | x <- xs]];
        publish groups to dw; publish [{..g, id: g.id ?? -1} | g <- groups] to out;
        send a insert [{id: 1, n: null}, {id: 2, n: null}];
        send a update {id: 1, n: 5};
        send a delete {id: 2};
        receive dw; #> insert null,2 | delete null,2 | insert 5,1 | insert null,1 | delete null,1
        receive out; #> insert -1,2 | update -1,1 from -1,2 | insert 5,1 | delete -1,1",
    );
}

#[test]
fn a_source_without_a_key_is_a_bag() {
    let told = notes(
        "system log { schema line = {n: int}; } source lines from log;
        publish {id: 0, n: count lines} to out;
        receive out; #> insert 0,0
        send log insert [{n: 1}, {n: 1}, {n: 2}]; send log delete {n: 1}; send log delete {n: 9};
        send log update {n: 3} from {n: 2}; send log update {n: 4};
        receive out; #> update 0,3 from 0,0 | update 0,2 from 0,3",
    );
    assert!(told.iter().exactly_one().unwrap().contains("its schema has no key"), "{told:?}");
}

#[test]
fn a_view_sees_what_routes_and_views_write_and_counts_its_report_once() {
    expect(
        "system log { schema line = {id: int, n: int}; }
        source ys from b.y; source lines from log; source outs from out;
        publish [{id: 0, n: sum [o.n | o <- outs]}] to other;
        publish [{id: 1, n: sum [y.n | y <- ys]}, {id: 2, n: 1000 * count lines}] to out;
        dependency d = fanOut(a, [b, log]);
        receive other; #> insert 0,0
        send a insert {id: 1, n: 5}; send a update {id: 1, n: 6} from {id: 1, n: 5}; send a delete {id: 1, n: 6};
        receive other; #> update 0,1005 from 0,0 | update 0,1006 from 0,1005 | update 0,0 from 0,1006
        send b insert {id: 1, n: 5} cause 1; send log insert {id: 1, n: 5} cause 1; send b update {id: 1, n: 6} cause 2;
        receive other; #>
        send a insert {id: 2, n: 1}; send b insert {id: 2, n: 2} cause 4;
        receive other; #> update 0,1001 from 0,0 | update 0,1002 from 0,1001",
    );
}

#[test]
fn a_change_that_loses_its_conflict_leaves_no_row() {
    expect(
        "route there { wait a as m; propagate m to b on conflict keep source; }
        route back { wait b as m; propagate m to a on conflict keep target; }
        source ys from b.y; publish ys to out;
        send a insert {id: 1, n: 1}; send b insert {id: 1, n: 2};
        receive out; #> insert 1,1",
    );
}

#[test]
fn a_route_looks_rows_up_in_a_live_source() {
    expect(
        r"source ys from b.y;
        dependency d = enrich(a, out, ys, \x -> x.n, \y -> y.id, \x y -> {id: x.id, n: y.n});
        send a insert {id: 1, n: 5}; send b insert {id: 5, n: 50}; send a insert {id: 2, n: 5};
        send b update {id: 5, n: 51}; send a insert {id: 3, n: 5};
        receive out; #> insert 1,null | insert 2,50 | insert 3,51",
    );
}

#[test]
fn a_failing_row_is_told_of_and_mends() {
    let told = notes(
        "source xs from a.x; publish {id: 0, n: sum [div 12 x.n | x <- xs]} to out;
        send a insert [{id: 1, n: 3}, {id: 2, n: 0}];
        receive out; #> insert 0,0 | update 0,4 from 0,0
        send a update {id: 2, n: 2};
        receive out; #> update 0,10 from 0,4",
    );
    let told = told.iter().exactly_one().unwrap();
    assert!(
        ["`out.o` lacks", "test:7: division by zero", "{id: 2, n: 0}"].iter().all(|it| told.contains(it)),
        "{told}"
    );
}

#[test]
fn guards_keep_rows_from_failing() {
    expect(
        "source xs from a.x; source ys from b.y;
        publish [{id: x.id, n: div 12 x.n} | x <- xs; x.n - 1 != -1; y <- ys; div 12 x.n = y.id] to out;
        publish [{id: x.id, n: 1} | x <- xs; y <- ys; x.id = y.n; div 1 x.n = 0 or member [z.id | z <- ys] (div 1 (x.n - 3))] to other;
        send a insert [{id: 1, n: 3}, {id: 2, n: 0}]; send b insert {id: 4, n: 1};
        receive out; #> insert 1,4
        receive other; #> insert 1,1",
    );
}

#[test]
fn sums_stay_exact_and_recover_from_overflow() {
    let told = notes(
        "system m { schema f = {id: int, x: float} key (id); } system dw { schema t = {id: int, x: float} key (id); }
        source fs from m; publish {id: 0, x: sum [f.x | f <- fs]} to dw;
        send m insert [{id: 1, x: 1e300}, {id: 2, x: 0.1e0}]; send m delete {id: 1};
        receive dw; #> insert 0,0.0 | update 0,1e300 from 0,0.0 | update 0,0.1 from 0,1e300
        source xs from a.x; publish [{id, n} | (id, n) <- gc sum [(0, x.n) | x <- xs]] to out;
        send a insert {id: 1, n: 9223372036854775807}; send a insert {id: 2, n: 1}; send a delete {id: 1};
        receive out; #> insert 0,9223372036854775807 | delete 0,9223372036854775807 | insert 0,1",
    );
    assert!(told.iter().exactly_one().unwrap().contains("the sum is too large"), "{told:?}");
}

#[test]
fn two_rows_with_one_key_are_told_of_and_the_first_stays() {
    let told = notes(
        "source xs from a.x; publish [{id: x.n, n: x.id} | x <- xs] to out;
        send a insert {id: 5, n: 1}; send a insert {id: 4, n: 1};
        receive out; #> insert 1,5
        send a delete {id: 5};
        receive out; #> update 1,4 from 1,5",
    );
    assert!(told.iter().exactly_one().unwrap().contains("several rows have one key of `out.o`"), "{told:?}");
}

#[test]
fn a_take_follows_its_count() {
    expect(
        r"source xs from a.x; source ys from b.y; publish take (count ys) (sortBy (\x -> desc x.n) xs) to out;
        send a insert [{id: 1, n: 1}, {id: 2, n: null}, {id: 3, n: 3}]; send b insert [{id: 1, n: 0}, {id: 2, n: 0}];
        receive out; #> insert 1,1 | insert 3,3
        send a insert {id: 4, n: 2}; send b delete {id: 1};
        receive out; #> delete 1,1 | insert 4,2 | delete 4,2",
    );
}

#[test]
fn sql_can_be_published() {
    expect(
        r#"source xs from a.x; source ys from b.y;
        publish sql "select y.id, sum(x.id) as n from ys y left join xs x on x.n = y.id group by y.id" to out;
        publish sql "select id, sum(n) over (order by id rows 1 preceding) as n from xs" to other;
        send b insert {id: 7, n: 0}; send a insert [{id: 1, n: 7}, {id: 3, n: 7}]; send a insert {id: 2, n: 1};
        receive out; #> insert 7,null | update 7,4 from 7,null
        receive other; #> insert 1,7 | insert 3,14 | insert 2,8 | update 3,8 from 3,14"#,
    );
}

#[test]
fn documents_can_be_read_and_published() {
    expect(
        r#"system docs { schema d = xml; } source ds from docs; system site { schema page = xml; }
        publish [{id: toInt (xpath "/p/@id" d.body), n: 1} | d <- ds] to out; publish [d.body | d <- ds] to site;
        send docs insert "<p id='3'/>"; send docs delete "<p id='3'/>";
        receive out; #> insert 3,1 | delete 3,1
        receive site; #> insert <p id='3'/> | delete <p id='3'/>"#,
    );
}

#[test]
fn a_changed_script_sends_the_fewest_changes() {
    let folder = Folder::with(&[]);
    let run = |text: &str| assert_eq!(stored(&folder, &format!("{SYSTEMS}{text}")), [""; 0]);
    run(
        "dependency d = forward(b, a); send a insert [{id: 1, n: 1}, {id: 2, n: 2}]; send b insert {id: 3, n: 3}; send a delete {id: 2};",
    );
    run("source xs from a.x; publish xs to out;\nreceive out; #> insert 1,1 | insert 3,3");
    run("source xs from a.x; publish xs to out;\nreceive out; #>");
    run("send a insert [{id: 4, n: 4}, {id: 5, n: 0}];");
    run(
        "source xs from a.x; publish [{..x, n: x.n * x.n} | x <- xs; x.n > 0] to out;\nreceive out; #> update 3,9 from 3,3 | insert 4,16",
    );

    let wider = "system a { schema x = {id: int, m: int, n: decimal(1)} key (id); } source xs from a.x;
        system out { schema o = {id: int, m: int} key (id); } publish [{id: x.id, m: x.m} | x <- xs; x.n > 3.5] to out;
        receive out; #> delete 1,null | delete 3,null | update 4,null";
    assert_eq!(stored(&folder, wider), [""; 0]);
    let mut session =
        Session::new(Options { store: Some(folder.0.path().join("store")), ..Options::default() }).unwrap();
    let refused =
        printed(&mut session, &folder, "system a { schema x = {id: int, m: int} key (m); } source xs from a; xs;");
    assert!(refused.contains("do not fit its new schema"), "{refused}");
}

#[test]
fn a_view_follows_its_files_and_its_queries_the_messages() {
    let (folder, mut session) =
        (Folder::with(&[("rates.csv", "id,rate\n1,10\n")]), Session::new(Options::default()).unwrap());
    let view = r#"source xs from a.x; source rates from "rates.csv";
        let v = [{id: x.id, n: x.n * r.rate} | x <- xs; r <- rates; r.id = x.id]; publish v to out;"#;
    let mut ask = |text: &str| printed(&mut session, &folder, text);
    assert_eq!(
        ask(&format!("{SYSTEMS}{view} count xs; send a insert [{{id: 2, n: 2}}, {{id: 1, n: 1}}]; v;")),
        "0; {id: 1, n: 10}"
    );
    assert_eq!(ask("receive out; <<xs, n>>"), r#"insert {"id":1,"n":10}; (1, 1) (2, 2)"#);
    folder.write("rates.csv", "id,rate\n1,10\n2,300\n");
    assert_eq!(ask("receive out; trace origin {id: 2} in v"), r#"insert {"id":2,"n":600}; a.x row 2 rates.csv:3"#);
}

#[test]
fn a_view_without_a_live_source_is_published_once() {
    let folder = Folder::with(&[("t.csv", "id,n\n1,2\n")]);
    expect_in(
        &folder,
        &format!("{SYSTEMS} source t from \"t.csv\"; publish t to out;\nreceive out; #> insert 1,2\nreceive out; #>"),
    );
}

#[test]
fn what_cannot_be_kept_is_refused() {
    let lines = r"
        source xs from a.w;  =>  `a` has no schema `w`
        source xs from shop.orders;  =>  there is no system `shop`
        source xs key (n) from a.x;  =>  the columns and the key of its schema … source xs from a.x;
        source xs from a.x; publish [x.id | x <- xs] to out;  =>  this does not fit `out.o`
        source xs from a.x; publish xs to out; publish xs to out.o;  =>  `out.o` is declared twice
        source xs from a.x; publish xs to a;  =>  this view is in a cycle
        source xs from a.x; source os from out; publish xs to out; publish os to a;  =>  this view is in a cycle
        source xs from a.x; publish xs to out; dependency d = forward(out, a);  =>  comes back to it through `a.x`
        source xs from a.x; publish xs;  =>  publish revenue to dw.revenue
        source xs from a.x; publish [{id: 1, n: div 1 x.n} | x <- xs] to out; send a insert {id: 1, n: 0};  =>  `out.o` lacks some of its view … division by zero
        source xs from a.x; publish [{id: x.n, n: 1} | x <- xs] to out; send a insert {id: 1, n: null};  =>  the key's field `id` is null
        source xs from a.x; addRel(<<r>>, [x.n | x <- xs]); addAtt(<<r, n>>, [(1, 1)]); publish [{id: 1, n: count r}] to out; send a insert [{id: 1, n: 1}, {id: 2, n: 1}];  =>  a key repeats";
    expect_errors(lines, |session, text| {
        *session = Session::new(Options::default()).unwrap();
        session.evaluate(&iql::Script::new("test", format!("{SYSTEMS}{text}"))).err().unwrap_or_default()
    });
}

#[test]
fn a_view_keeps_its_state_past_statements_that_come_before_it() {
    let folder = Folder::with(&[]);
    let run = |before: &str, received: &str| {
        let script = format!("{SYSTEMS} source xs from a.x; {before} publish xs to out;\nreceive out; #> {received}");
        assert_eq!(stored(&folder, &script), [""; 0]);
        let store = rusqlite::Connection::open(folder.0.path().join("store/store.sqlite")).unwrap();
        store.query_row("select id from live_owners where kind = 'view'", [], |row| row.get::<_, i64>(0)).unwrap()
    };
    let first = run("send a insert {id: 1, n: 1};", "insert 1,1");
    assert_eq!(run("assert count xs = 1; send b insert {id: 1, n: 1};", ""), first);
    assert_ne!(run("send a insert [{id: 1, n: 2}, {id: 2, n: 2}];", "update 1,2 from 1,1 | insert 2,2"), first);
}

#[test]
fn a_row_that_cannot_be_held_is_parked_until_it_is_corrected() {
    let (folder, source) =
        (Folder::with(&[]), "system m { schema d = {id: int, x: decimal} key (id); } source ds from m;");
    let parked = |x: &str| {
        stored(&folder, &format!("{source} send m insert {{id: 1, x: {x}}};"));
        iql::propagate::Store::open(&folder.0.path().join("store")).unwrap().parked(0, 9).unwrap().len()
    };
    assert_eq!([parked("0.1234567890123456789012345"), parked("0.5")], [1, 0]);
}
