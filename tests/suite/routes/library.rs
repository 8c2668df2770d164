//! The templates in `stdlib/`, and a user's own.

use super::*;

#[test]
fn changes_are_forwarded_and_fanned_out() {
    expect(
        r"dependency one = forward(a.x, b.y);
        dependency many = fanOut(a.x, [c.z, out]);
        dependency some = forwardIfAs(a, other, \m -> m.n > 1, \m -> {..m, n: -m.n});
        send a insert [{id: 1, n: 1}, {id: 2, n: 2}];
        receive b;  #> insert 1,1 | insert 2,2
        receive c;  #> insert 1,1 | insert 2,2
        receive out;  #> insert 1,1 | insert 2,2
        receive other;  #> insert 2,-2",
    );
}

#[test]
fn split_puts_each_row_on_one_side() {
    for test in [r"\m -> m.n > 5", r#"\d -> xpath "/x/n > 5" d = "true""#] {
        expect(&format!(
            "dependency d = split(a, out, other, {test});
            send a insert [{{id: 1, n: 9}}, {{id: 2, n: null}}];
            send a update {{id: 1, n: 2}} from {{id: 1, n: 9}};
            receive out;  #> insert 1,9 | delete 1,9
            receive other;  #> insert 2,null | insert 1,2"
        ));
    }
}

#[test]
fn merge_by_key_combines_two_messages() {
    expect(
        r"dependency d = mergeByKey(a, b, out, \p -> p.id, \q -> q.n, \p q -> {id: p.id, n: p.n + q.id});
        send b insert {id: 100, n: 2};
        send a insert [{id: 1, n: 1}, {id: 2, n: 2}];
        receive out;  #> insert 2,102",
    );
}

#[test]
fn enrich_keeps_the_rows_that_the_table_lacks() {
    expect_in(
        &Folder::with(&[("prices.csv", "item,price\n1,30\n")]),
        &format!(
            r#"{SYSTEMS} source prices from "prices.csv";
            dependency d = enrich(a, out, prices, \m -> m.id, \p -> p.item, \m p -> {{..m, n: m.n * p.price}});
            send a insert [{{id: 1, n: 2}}, {{id: 2, n: 2}}];
            send a update {{id: 1, n: 3}} from {{id: 1, n: 2}};
            receive out;  #> insert 1,60 | insert 2,null | update 1,90 from 1,60"#
        ),
    );
}

#[test]
fn a_user_imports_templates_and_may_replace_the_librarys() {
    let library = r"let scaled factor m = {..m, n: factor * m.n};
        route forward(from, to) { wait from as m; transform m with scaled 10; propagate m to to; }
        route delayed(from, to, time, factor) { wait from as m; wait for time; transform m with scaled factor; propagate m to to; }";
    expect_in(
        &Folder::with(&[("lib/routes.iql", library)]),
        &format!(
            r#"{SYSTEMS} import "lib/routes.iql";
            dependency d = forward(a, b);
            dependency e = delayed(a, out, "1 hour", 2);
            dependency f = delayed(a, out, "1 minute", 3);
            send a insert {{id: 1, n: 1}};
            advance "1 hour";
            receive b;  #> insert 1,10
            receive out;  #> insert 1,3 | insert 1,2"#
        ),
    );
}

#[test]
fn a_system_may_have_the_name_of_a_function_or_of_a_templates_parameter() {
    expect(
        r"system log { schema r = {id: int, n: int}; }
        system origin { schema r = {id: int, n: int}; }
        system map { schema r = {id: int, n: int}; }
        dependency d = fanOut(map, [origin, log]);
        send map insert {id: 1, n: 1};
        receive origin;  #> insert 1,1
        receive log;  #> insert 1,1",
    );
}
