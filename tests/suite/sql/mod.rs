//! SQL against other engines. The pools of its constructs, its refusals and its imports are in `tests/golden/sql`.

mod random;
pub mod tpch;

use iql::{Answer, Options, Script, Session, Value};
use itertools::Itertools;

use crate::seeds::Verdict;

fn answers(session: &mut Session, script: &str) -> Verdict<Vec<Answer>> {
    let outcomes = session.evaluate(&Script::new("test.iql", script));
    let outcomes = outcomes.map_err(|errors| errors.iter().map(|error| session.render(error, false)).join(""))?;
    Ok(outcomes.into_iter().map(|outcome| outcome.answer).collect())
}

/// A cell as all engines agree on it: a number has nine digits, a bool is a number, and null is empty.
fn cell(text: &str) -> String {
    match text {
        "true" => cell("1"),
        "false" => cell("0"),
        _ => text.parse::<f64>().map_or(text.to_owned(), |number| format!("{:.8e}", number + 0.0)),
    }
}

fn rows(answer: &Answer) -> Vec<String> {
    let Answer::Bag(rows) = answer else { panic!("SQL gives a bag") };
    let cells = |row| match row {
        Value::Record(fields) => {
            fields.iter().map(|(_, it)| if *it == Value::Null { String::new() } else { cell(&it.plain()) }).join("|")
        }
        other => panic!("SQL gives records, not {other}"),
    };
    rows.iter().map(cells).collect()
}

fn count(sql: &str) -> Verdict<usize> {
    let mut session = Session::new(Options::default()).unwrap();
    Ok(rows(&answers(&mut session, &format!("sql \"\"\"{sql}\"\"\""))?[0]).len())
}

#[test]
fn long_chains_and_lists_are_flat() {
    assert_eq!(count(&(0..2000).map(|n| format!("select {n}")).join(" union all ")), Ok(2000));
    assert_eq!(
        count(&format!("select 1 from range(10) where {}", (5..5000).map(|n| format!("range = {n}")).join(" or "))),
        Ok(5)
    );
    assert_eq!(count(&format!("select 1 from range(10) where range not in ({})", (3..50_000).join(", "))), Ok(3));
    let views = (1..500).map(|n| format!("v{n} as (select a + 1 as a from v{})", n - 1)).join(", ");
    assert_eq!(count(&format!("with v0 as (select 1 as a), {views} select a from v499 where a = 500")), Ok(1));
}

#[test]
fn what_is_too_large_is_refused() {
    let too_large = [
        format!("select {}1{}", "(".repeat(300), ")".repeat(300)),
        format!("select {}1", "- ".repeat(50_000)),
        format!("select 1{}", " + 1".repeat(100_000)),
        format!("select 1 from range(1) group by cube({})", (0..40).map(|n| format!("range + {n}")).join(", ")),
    ];
    for sql in too_large {
        assert!(count(&sql).is_err_and(|error| error.contains("[limit]")), "{}", &sql[..50]);
    }
}

#[test]
fn the_page_names_every_function() {
    let page = include_str!("../../../docs/sql.md").split(|it: char| !it.is_alphanumeric() && it != '_').collect_vec();
    let heads = include_str!("../../../src/sql/functions.sql")
        .lines()
        .filter_map(|line| line.strip_prefix("define ")?.split('(').next());
    let names = heads
        .flat_map(|head| head.rsplit(' ').next().unwrap().split('|'))
        .filter(|name| name.starts_with(char::is_alphabetic));
    assert_eq!(names.filter(|name| !page.contains(name)).collect_vec(), [""; 0]);
}
