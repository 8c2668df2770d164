//! Sources that change while a session lasts.

use std::fs;
use std::ops::ControlFlow;

use iql::{Answer, Diagnostic, Options, Script, Session};
use itertools::Itertools;
use tempfile::TempDir;

struct Desk {
    folder: TempDir,
    session: Session,
}

impl Desk {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), session: Session::new(Options::default()).unwrap() }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn script(&self, text: &str) -> Script {
        Script { folder: self.folder.path().into(), ..Script::new("entry", text) }
    }

    fn try_ask(&mut self, text: &str) -> Result<String, Vec<Diagnostic>> {
        let shown = |answer: Answer| match answer {
            Answer::Value(value) => value.to_string(),
            Answer::Bag(rows) => rows.iter().join(" "),
            Answer::Trace(trace) => {
                let pool = &trace.pools[0];
                pool.places.iter().flatten().zip(pool.values.iter()).map(|(at, row)| format!("{at} {row}")).join(" ")
            }
            other => panic!("{other:?}"),
        };
        Ok(self.session.evaluate(&self.script(text))?.into_iter().map(|outcome| shown(outcome.answer)).join("; "))
    }

    fn ask(&mut self, text: &str) -> String {
        self.try_ask(text).unwrap()
    }

    fn notes(&self) -> Vec<String> {
        self.session.control().take_notes()
    }
}

#[test]
fn a_later_script_sees_the_new_file_in_views_and_traces() {
    let mut desk = Desk::new();
    desk.write("t.csv", "k,n\na,1\nb,2\n");
    desk.ask(r#"source t from "t.csv"; let total = gc sum [(r.k, r.n) | r <- t];"#);
    for _ in 0..3 {
        assert_eq!(
            desk.ask(r#"total; trace origin ("a", _) in total;"#),
            r#"("a", 1) ("b", 2); t.csv:2 {k: "a", n: 1}"#
        );
    }
    assert_eq!(desk.notes(), [""; 0]);
    // The size is the same, and the clock may not have moved.
    desk.write("t.csv", "k,n\nb,3\na,4\n");
    assert_eq!(desk.ask(r#"trace origin ("a", _) in total; total;"#), r#"t.csv:3 {k: "a", n: 4}; ("a", 4) ("b", 3)"#);
    assert_eq!(desk.notes(), ["t.csv has changed, and was read again"]);
}

#[test]
fn views_follow_new_types_and_columns() {
    let mut desk = Desk::new();
    desk.write("t.csv", "n\n1\n2\n");
    desk.ask(r#"source t from "t.csv";"#);
    desk.ask("let doubled = [2 * r.n | r <- t];");
    desk.write("t.csv", "name,n\nx,1.5\n");
    assert_eq!(desk.ask("doubled; [r.name | r <- t];"), r#"3.0; "x""#);

    desk.write("t.csv", "name\ny\n");
    assert!(desk.try_ask("doubled;").is_err());
    assert!(desk.notes().iter().any(|note| note.contains("left out until its sources fit it again")));
    desk.write("t.csv", "n\n5\n");
    assert_eq!(desk.ask("doubled;"), "10");
}

#[test]
fn a_glob_notices_a_new_file_and_a_lost_file_stops_only_its_readers() {
    let mut desk = Desk::new();
    desk.write("b.csv", "n\n1\n");
    assert_eq!(desk.ask(r#"source t from "*.csv"; count t;"#), "1");
    desk.write("a.csv", "n\n2\n");
    assert_eq!(desk.ask("trace origin _ in t;"), "a.csv:2 {n: 2} b.csv:2 {n: 1}");
    ["a.csv", "b.csv"].iter().for_each(|name| fs::remove_file(desk.folder.path().join(name)).unwrap());
    assert_eq!(desk.ask("1 + 1;"), "2");
    assert_eq!(desk.try_ask("t;").unwrap_err()[0].title, "*.csv: no file matches");
}

#[test]
fn a_file_that_changes_between_a_query_and_its_trace_is_traced_as_it_was_read() {
    let mut desk = Desk::new();
    desk.write("t.csv", "id,name\n1,a\n2,b\n");
    let (script, mut traced) =
        (desk.script(r#"source t from "t.csv"; count t; trace origin {id: 2} in t;"#), Vec::new());
    let ran = desk.session.run(&script, |outcome| {
        fs::write(desk.folder.path().join("t.csv"), "id,name\n2,c\n").unwrap();
        if let Answer::Trace(trace) = outcome.answer {
            traced.push(format!("{:?} {}", trace.pools[0].rows, trace.pools[0].values.iter().join(" ")));
        }
        ControlFlow::Continue(())
    });
    assert_eq!((ran.is_ok(), traced), (true, vec![r#"Some([2]) {id: 2, name: "b"}"#.to_owned()]));
    assert_eq!(desk.notes(), ["t.csv has changed; this trace is of the version that was read"]);
}
