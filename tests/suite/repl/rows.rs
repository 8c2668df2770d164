//! The trace of a row's number picks the copies of that row, and nothing else.

use std::ops::ControlFlow;

use iql::{Answer, Options, Recall, Script, Session, Value};
use itertools::Itertools;

use crate::cli::Folder;
use crate::oracle::{Generator, Size};
use crate::seeds::{Verdict, for_seeds};

fn each_row_is_picked(folder: &Folder, statements: &str) -> Verdict {
    let (mut session, mut recall) = (Session::new(Options::default()).unwrap(), Recall::default());
    let rows_of = |session: &mut Session, recall: &mut Recall, text: &str| -> Verdict<Vec<Value>> {
        let (script, mut rows) = (Script { folder: folder.0.path().into(), ..Script::new("entry", text) }, Vec::new());
        let ran = recall.run(session, &script, |outcome| {
            match outcome.answer {
                Answer::Bag(bag) => rows = bag.iter().collect(),
                Answer::Trace(trace) => rows = trace.traced.iter().collect(),
                _ => {}
            }
            ControlFlow::Continue(())
        });
        ran.map(|()| rows).map_err(|errors| format!("{statements}\n{text}\n# {}", errors[0].title))
    };
    let rows = rows_of(&mut session, &mut recall, statements)?;
    for (row, number) in rows.iter().zip(1..=12) {
        let trace = recall.trace(&session, "affect", Some(number), "")?;
        let picked = rows_of(&mut session, &mut recall, &trace)?;
        if !picked.iter().eq(rows.iter().filter(|other| *other == row)) {
            return Err(format!("{statements}\n{trace}\n# picks {} for {row}", picked.iter().format(", ")));
        }
    }
    Ok(())
}

#[test]
fn awkward_values_are_picked_exactly() {
    let folder = Folder::with(&[
        ("f.csv", "x,n\nNaN,1\ninf,1\n-inf,1\n0.1,1\nNaN,1\n"),
        ("odd.csv", "\"a\nb\",if,a`b,\u{202e}\n1,2,3,4\n5,6,7,8\n"),
    ]);
    let long = format!("[\"{0}a\", \"{0}b\"]", "x".repeat(2000));
    let cases = [
        "[0.1e0 + 0.2e0, 0.3e0, -1e-300, 1 / 3, 5e-324, null]",
        "source f(x: float) from \"f.csv\"; f",
        "source f(x: float) from \"f.csv\"; group [(r.n, r.x) | r <- f] ++ [(1, [])]",
        "source odd from \"odd.csv\"; odd",
        "[-9223372036854775808, 0, 0]",
        "[round 1234567890123456789012345678901234567.4 0, -1]",
        "[null, (null, null), (1, null), (1, (null, null)), (1, (null, 2))]",
        "[null, {a: null}, {a: {b: null}}, {a: {b: 1}}]",
        "[{}, null]",
        "[(), null]",
        "[[], null, [null], [1, 1], [1], [1, null]]",
        "[{b: [(1, [2])]}, {b: [(1, [])]}, {b: [null]}, {b: [(null, null)]}]",
        "[(1, sortBy (\\x -> desc x) [1, 2]), (2, sortBy (\\x -> desc x) [3, 4])]",
        "[\"\", \"null\", null, \"a\\\"\\\\\\n\\0\", \"\\u{202e}\\u{9b}\", \"\\u{feff}'\"]",
        "[toXml \"<a/>\", toXml \"<b/>\"]",
        "let days = [date \"0001-01-01\", date \"9999-12-31\"]; let date = 1; days",
        "[timestamp \"2024-01-31T10:00:00.000001\", timestamp \"2024-01-31T10:00:00\"]",
        "let where = [1, 2]; where",
        "sortBy (\\x -> desc x) [(null, null), (1, 2), (3, 4), null]",
        &long,
    ];
    let failures = cases.iter().filter_map(|case| each_row_is_picked(&folder, case).err()).join("\n\n");
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn the_rows_of_random_queries_are_picked_exactly() {
    for_seeds(0..30, |seed| {
        let (mut generator, folder) = (Generator::new(seed), Folder::with(&[]));
        let (pathway, (query, _)) = (generator.pathway(Size::Small), generator.view());
        for source in &pathway.sources {
            source.file.iter().for_each(|file| folder.write(file, source.csv()));
        }
        each_row_is_picked(&folder, &format!("{pathway}{query}"))
    });
}
