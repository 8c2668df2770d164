//! Asks a session, and compares its answers with the expected ones.

use std::fmt::Debug;
use std::ops::ControlFlow;

use iql::graph::Architecture;
use iql::{Answer, Code, Diagnostic, Failure, Mode, Options, Rows, Script, Session, Trace};
use itertools::Itertools;
use tempfile::TempDir;

use super::Verdict;
use crate::oracle::{Bag, Pathway, Pools, Value, pools};

pub const MODES: [(&str, Mode); 2] = [("affect", Mode::Affect), ("origin", Mode::Origin)];

/// A session that has run a pathway.
pub struct Run {
    session: Session,
    folder: TempDir,
    definitions: String,
}

impl Run {
    pub fn start(pathway: &Pathway, options: Options) -> Verdict<Self> {
        Self::start_after(pathway, options, |_| ())
    }

    pub fn start_after(pathway: &Pathway, options: Options, set_up: impl FnOnce(&mut Session)) -> Verdict<Self> {
        let folder = TempDir::new().unwrap();
        for source in &pathway.sources {
            source.file.iter().for_each(|file| std::fs::write(folder.path().join(file), source.csv()).unwrap());
        }
        let mut run = Self::within(folder, options);
        set_up(&mut run.session);
        run.define(&pathway.to_string())?;
        Ok(run)
    }

    /// A session that has defined nothing, and can read the same files.
    pub fn afresh(self) -> Self {
        Self::within(self.folder, Options::default())
    }

    fn within(folder: TempDir, options: Options) -> Self {
        let session = Session::new(Options { threads: options.threads.or(3.try_into().ok()), ..options }).unwrap();
        Self { session, folder, definitions: String::new() }
    }

    pub fn define(&mut self, statements: &str) -> Verdict {
        self.ask_all(statements).map_err(|error| self.failure(statements, &error))?;
        self.definitions += &format!("{}\n", statements.trim_end());
        Ok(())
    }

    fn script(&self, text: &str) -> Script {
        Script { folder: self.folder.path().into(), ..Script::new("case.iql", text) }
    }

    pub fn ask(&mut self, statement: &str) -> Result<Answer, Diagnostic> {
        Ok(self.ask_all(statement)?.pop().expect("the statement has a result"))
    }

    pub fn ask_all(&mut self, statements: &str) -> Result<Vec<Answer>, Diagnostic> {
        let outcomes = self.session.evaluate(&self.script(statements)).map_err(|mut errors| errors.remove(0))?;
        Ok(outcomes.into_iter().map(|outcome| outcome.answer).collect())
    }

    /// The steps, below a comment that says what they explain.
    pub fn explain(&mut self, subject: &str) -> Verdict<String> {
        let statement = format!("explain {subject}");
        match self.answer(&statement)? {
            Answer::Explanation(steps) => Ok(format!("/*\n{}{statement};\n*/\n{steps}", self.definitions)),
            other => panic!("`explain` gave {other:?}"),
        }
    }

    pub fn answer(&mut self, statement: &str) -> Verdict<Answer> {
        self.ask(statement).map_err(|error| self.failure(statement, &error))
    }

    pub fn trace(&mut self, statement: &str) -> Verdict<Trace> {
        match self.answer(statement)? {
            Answer::Trace(trace) => Ok(trace),
            other => panic!("a trace gave {other:?}"),
        }
    }

    /// The graph of what it has defined.
    pub fn graph(&mut self) -> Verdict<Architecture> {
        self.session.graph(&self.script("")).map_err(|errors| self.failure("# its graph", &errors[0]))
    }

    pub fn verify(&mut self) -> Verdict<Vec<Failure>> {
        let mut answer = None;
        let result = self.session.run(&self.script("verify"), |outcome| {
            answer = Some(outcome.answer);
            ControlFlow::Continue(())
        });
        match answer {
            Some(Answer::Verification(failures)) if failures.is_empty() == result.is_ok() => Ok(failures),
            _ => Err(format!("{}verify;\n# gave {answer:?} and {result:?}", self.definitions)),
        }
    }

    pub fn expect_values(&mut self, statement: &str, expected: &[Value]) -> Verdict {
        let shown = |values: &[Value]| values.iter().join(", ");
        let values = values_of(self.answer(statement)?);
        self.compare(statement, shown(&values), shown(expected))
    }

    pub fn expect_pools(&mut self, statement: &str, mode: Mode, picked: &Bag) -> Verdict<Pools> {
        let trace = match self.ask(statement) {
            Ok(Answer::Trace(trace)) => trace,
            Ok(other) => panic!("a trace gave {other:?}"),
            Err(error) if error.code == Code::Trace && picked.rows.is_empty() => return Ok(Pools::new()),
            Err(error) => return Err(self.failure(statement, &error)),
        };
        self.compare(statement, sorted(&trace.traced), picked.values())?;
        let found = positions(&trace);
        self.compare(statement, &found, &by_label(pools(&picked.lineage(), mode)))?;
        Ok(found)
    }

    pub fn compare<T: Debug + PartialEq>(&self, statement: &str, found: T, expected: T) -> Verdict {
        if found == expected {
            return Ok(());
        }
        let (found, expected) = (format!("{found:?}"), format!("{expected:?}"));
        Err(format!("{}{statement};\n# found    {found:.1000}\n# expected {expected:.1000}", self.definitions))
    }

    pub fn failure(&self, statement: &str, error: &Diagnostic) -> String {
        format!("{}{statement};\n# failed: {error:?}", self.definitions)
    }
}

pub fn values_of(answer: Answer) -> Vec<Value> {
    match answer {
        Answer::Bag(rows) => rows.iter().map(Value::from).collect(),
        Answer::Value(value) => vec![value.into()],
        other => panic!("a query gave {other:?}"),
    }
}

pub fn sorted(rows: &Rows) -> Vec<Value> {
    rows.iter().map(Value::from).sorted().collect()
}

/// The pools of sources and constant bags. A view's has no positions.
pub fn positions(trace: &Trace) -> Pools {
    by_label(trace.pools.iter().filter_map(|pool| Some((pool.construct.clone(), pool.rows.clone()?))))
}

/// Merges the pools of constant bags whose texts start alike, since a trace shows only the start.
pub fn by_label(pools: impl IntoIterator<Item = (String, impl IntoIterator<Item = u64>)>) -> Pools {
    let mut merged = Pools::new();
    for (construct, positions) in pools {
        merged.entry(construct.chars().take(60).collect()).or_default().extend(positions);
    }
    merged
}
