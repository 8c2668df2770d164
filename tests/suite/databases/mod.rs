//! Sources in SQLite, and in a real PostgreSQL.

mod connecting;
mod postgres;
mod pushdown;
pub mod server;
pub mod sqlite;

use std::ops::ControlFlow;

use iql::{Answer, Options, Script, Session, Value};
use itertools::Itertools;

/// A session in which `db` is a database's location.
struct User(Session);

impl User {
    fn of(location: &str) -> Self {
        Self::with(location, Options::default())
    }

    fn with(location: &str, options: Options) -> Self {
        let mut user = Self(Session::new(options).unwrap());
        user.gives(&format!("let db = {};", Value::text(location)), "");
        user
    }

    /// A line for each result, or else the errors as they are printed. `between` is called after each result.
    fn run_with(&mut self, script: &str, mut between: impl FnMut()) -> Result<String, String> {
        let mut lines = Vec::new();
        let outcome = self.0.run(&Script::new("test", script), |outcome| {
            lines.push(shown(outcome.answer));
            between();
            ControlFlow::Continue(())
        });
        outcome.map(|()| lines.join("\n")).map_err(|errors| errors.iter().map(|it| self.0.render(it, false)).join(""))
    }

    #[track_caller]
    fn run(&mut self, script: &str) -> String {
        self.run_with(script, || ()).unwrap_or_else(|errors| panic!("{errors}"))
    }

    #[track_caller]
    fn gives(&mut self, script: &str, expected: &str) {
        assert_eq!(self.run(script), expected, "{script}");
    }

    #[track_caller]
    fn fails(&mut self, script: &str, mentions: &[&str]) -> String {
        let said = self.run_with(script, || ()).expect_err(script);
        assert!(mentions.iter().all(|mention| said.contains(mention)), "{said}");
        said
    }
}

/// A trace is shown as its pools' places.
fn shown(answer: Answer) -> String {
    match answer {
        Answer::Value(value) => value.to_string(),
        Answer::Bag(rows) => Value::Bag(rows.iter().collect()).to_string(),
        Answer::Explanation(text) => text,
        Answer::Trace(trace) => {
            assert!(trace.pools.iter().all(|pool| pool.rows.is_none()), "a database's rows have no numbers in a pool");
            trace.pools.iter().flat_map(|pool| pool.places.iter().flatten()).join("; ")
        }
        other => panic!("no test expects {other:?}"),
    }
}
