//! Random pathways give the values and pools that the oracle gives.
//!
//! `IQL_SEEDS=1000..5000` runs those seeds in place of the usual few.

use std::fmt::Debug;
use std::ops::Range;
use std::rc::Rc;

use iql::{Answer, Code, Diagnostic, Mode, Options, Script, Session};
use itertools::Itertools;
use tempfile::TempDir;

use crate::oracle::{Bag, Generator, Oracle, Pathway, Pick, Pools, Query, Size, Value, pools};

/// How many rows the oracle may visit for a query over small sources.
const BUDGET: usize = 20_000;

/// What went wrong, as a script that shows it.
type Verdict<T = ()> = Result<T, String>;

#[test]
fn values_and_pools_are_the_oracles() {
    for_seeds(0..120, |seed| Case::new(seed, Size::Small).agrees(true));
}

#[test]
fn values_and_pools_are_the_oracles_without_the_optimiser() {
    for_seeds(0..50, |seed| Case::new(seed, Size::Small).agrees(false));
}

#[test]
fn values_and_pools_are_the_oracles_over_large_files() {
    for_seeds(0..2, |seed| Case::new(seed, Size::Large).agrees(true));
}

#[test]
fn an_explanation_runs_and_gives_the_same_value() {
    for_seeds(0..100, |seed| {
        let case = Case::new(seed, Size::Small);
        let steps = case.start(true)?.explain(&case.query.to_string())?;
        Run::start(&Pathway::default(), true)?.expect_values(&steps, &case.expected.values())
    });
}

#[test]
fn an_explained_trace_runs_and_gives_the_same_positions() {
    for_seeds(0..40, |seed| {
        let case = Case::new(seed, Size::Small);
        let Some((pick, picked)) = case.traces.first() else { return Ok(()) };
        let (word, mode) = [("affect", Mode::Affect), ("origin", Mode::Origin)][seed as usize % 2];
        let steps = case.start(true)?.explain(&format!("trace {word} {}", pick.within(&case.query)))?;
        let mut run = Run::start(&Pathway::default(), true)?;
        let mut results = run.ask_all(&steps).map_err(|error| run.failure(&steps, &error))?.into_iter().map(values_of);
        run.compare(&steps, results.next().unwrap().into_iter().sorted().collect(), picked.values())?;
        // Each later result follows a comment that names its construct.
        let constructs = steps.lines().filter_map(|line| Some(line.split_once("the pool in ")?.1.to_owned()));
        let positions =
            results.map(|values| values.iter().map(|value| value.to_string().parse().unwrap()).collect_vec());
        let found = by_label(constructs.zip(positions).filter(|(_, positions)| !positions.is_empty()));
        run.compare(&steps, found, by_label(pools(&picked.lineage(), mode)))
    });
}

#[test]
fn a_printed_quotient_fails_just_when_a_divisor_is_zero() {
    for_seeds(0..60, |seed| {
        let mut generator = Generator::new(seed);
        let (pathway, divisors) = (generator.pathway(Size::Small), generator.divisors());
        let Some(expected) = Oracle::new(&pathway, BUDGET).and_then(|oracle| oracle.evaluate(&divisors)) else {
            return Ok(());
        };
        let mut run = Run::start(&pathway, true)?;
        let statement = format!("[div 6 n | n <- {divisors}]");
        let failure = run.ask(&statement).err().map(|error| error.title.contains("by zero"));
        run.compare(&statement, failure, expected.values().contains(&Value::Int(0)).then_some(true))
    });
}

/// Tries every seed and shows the shortest failures, which stands in for shrinking.
fn for_seeds(usual: Range<u64>, property: impl Fn(u64) -> Verdict) {
    let seeds = std::env::var("IQL_SEEDS").map_or(usual, |range| {
        let bounds = range.split("..").map(|bound| bound.parse().ok()).collect_tuple();
        let Some((Some(start), Some(end))) = bounds else { panic!("IQL_SEEDS is a range such as 0..500") };
        start..end
    });
    let failures = seeds.filter_map(|seed| Some(format!("# seed {seed}\n{}", property(seed).err()?))).collect_vec();
    let shortest = failures.iter().sorted_by_key(|failure| failure.len()).take(8).join("\n\n");
    assert!(failures.is_empty(), "{} seeds failed; the shortest are\n\n{shortest}", failures.len());
}

/// A pathway, a query over it and some traces, with the oracle's answers.
struct Case {
    pathway: Pathway,
    query: Query,
    expected: Rc<Bag>,
    traces: Vec<(Pick, Bag)>,
}

impl Case {
    /// The seed's first case that is worth running and that the oracle can afford.
    fn new(seed: u64, size: Size) -> Self {
        let mut seeds = fastrand::Rng::with_seed(seed);
        std::iter::repeat_with(|| Self::attempt(Generator::new(seeds.u64(..)), size)).flatten().next().unwrap()
    }

    fn attempt(mut generator: Generator, size: Size) -> Option<Self> {
        let pathway = generator.pathway(size);
        // A trial on the first rows tells cheaply whether the work grows no faster than a large file.
        let (trial_budget, budget) = if size == Size::Large { (2_000, 500_000) } else { (BUDGET, BUDGET) };
        let trial = Oracle::new(&pathway.truncated(400), trial_budget)?;
        let (query, ty) = (0..20).find_map(|_| {
            let (query, ty) = generator.question();
            let result = trial.evaluate(&query)?;
            // An empty result tests little, and so does a large file that no row comes from.
            let telling = match size {
                Size::Small => !result.rows.is_empty() || generator.chance(20),
                Size::Large => pools(&result.lineage(), Mode::Affect).values().any(|pool| pool.last() > Some(&20)),
            };
            telling.then_some((query, ty))
        })?;
        let oracle = Oracle::new(&pathway, budget)?;
        let expected = oracle.evaluate(&query)?;
        let picks = generator.picks(&expected.values(), &ty);
        let traces = picks.into_iter().map(|pick| (pick.clone(), oracle.pick(&expected, &pick))).collect();
        oracle.is_within_budget().then_some(Self { pathway, query, expected, traces })
    }

    fn start(&self, optimize: bool) -> Verdict<Run> {
        Run::start(&self.pathway, optimize)
    }

    fn agrees(&self, optimize: bool) -> Verdict {
        let mut run = self.start(optimize)?;
        run.expect_values(&self.query.to_string(), &self.expected.values())?;
        for (pick, picked) in &self.traces {
            let subject = pick.within(&self.query);
            let affect = run.expect_pools(&format!("trace affect {subject}"), Mode::Affect, picked)?;
            let origin = run.expect_pools(&format!("trace origin {subject}"), Mode::Origin, picked)?;
            let within = origin.iter().all(|(name, rows)| affect.get(name).is_some_and(|all| rows.is_subset(all)));
            run.compare(&format!("# origin is part of affect for {subject}"), within, true)?;
        }
        Ok(())
    }
}

/// A session that has run a pathway.
struct Run {
    session: Session,
    folder: TempDir,
    definitions: String,
}

impl Run {
    fn start(pathway: &Pathway, optimize: bool) -> Verdict<Self> {
        let folder = TempDir::new().unwrap();
        for source in &pathway.sources {
            source.file.iter().for_each(|file| std::fs::write(folder.path().join(file), source.csv()).unwrap());
        }
        let session = Session::new(Options { optimize, threads: 3.try_into().ok(), ..Options::default() }).unwrap();
        let mut run = Self { session, folder, definitions: pathway.to_string() };
        match run.session.evaluate(&run.script(&run.definitions)) {
            Ok(_) => Ok(run),
            Err(errors) => Err(format!("{pathway}# failed: {errors:?}")),
        }
    }

    fn script(&self, text: &str) -> Script {
        Script { folder: self.folder.path().into(), ..Script::new("case.iql", text) }
    }

    fn ask(&mut self, statement: &str) -> Result<Answer, Diagnostic> {
        Ok(self.ask_all(statement)?.pop().expect("the statement has a result"))
    }

    fn ask_all(&mut self, statements: &str) -> Result<Vec<Answer>, Diagnostic> {
        let outcomes = self.session.evaluate(&self.script(statements)).map_err(|mut errors| errors.remove(0))?;
        Ok(outcomes.into_iter().map(|outcome| outcome.answer).collect())
    }

    /// The steps, below a comment that says what they explain.
    fn explain(&mut self, subject: &str) -> Verdict<String> {
        let statement = format!("explain {subject}");
        match self.ask(&statement).map_err(|error| self.failure(&statement, &error))? {
            Answer::Explanation(steps) => Ok(format!("/*\n{}{statement};\n*/\n{steps}", self.definitions)),
            other => panic!("`explain` gave {other:?}"),
        }
    }

    fn expect_values(&mut self, statement: &str, expected: &[Value]) -> Verdict {
        let shown = |values: &[Value]| values.iter().join(", ");
        let values = values_of(self.ask(statement).map_err(|error| self.failure(statement, &error))?);
        self.compare(statement, shown(&values), shown(expected))
    }

    fn expect_pools(&mut self, statement: &str, mode: Mode, picked: &Bag) -> Verdict<Pools> {
        let trace = match self.ask(statement) {
            Ok(Answer::Trace(trace)) => trace,
            Ok(other) => panic!("a trace gave {other:?}"),
            Err(error) if error.code == Code::Trace && picked.rows.is_empty() => return Ok(Pools::new()),
            Err(error) => return Err(self.failure(statement, &error)),
        };
        self.compare(statement, trace.traced.iter().map(Value::from).sorted().collect(), picked.values())?;
        let found = by_label(trace.pools.into_iter().map(|pool| (pool.construct, pool.rows.unwrap())));
        self.compare(statement, &found, &by_label(pools(&picked.lineage(), mode)))?;
        Ok(found)
    }

    fn compare<T: Debug + PartialEq>(&self, statement: &str, found: T, expected: T) -> Verdict {
        if found == expected {
            return Ok(());
        }
        let (found, expected) = (format!("{found:?}"), format!("{expected:?}"));
        Err(format!("{}{statement};\n# found    {found:.1000}\n# expected {expected:.1000}", self.definitions))
    }

    fn failure(&self, statement: &str, error: &Diagnostic) -> String {
        format!("{}{statement};\n# failed: {error:?}", self.definitions)
    }
}

fn values_of(answer: Answer) -> Vec<Value> {
    match answer {
        Answer::Bag(rows) => rows.iter().map(Value::from).collect(),
        Answer::Value(value) => vec![value.into()],
        other => panic!("a query gave {other:?}"),
    }
}

/// Merges the pools of constant bags whose texts start alike, since a trace shows only the start.
fn by_label(pools: impl IntoIterator<Item = (String, impl IntoIterator<Item = u64>)>) -> Pools {
    let mut merged = Pools::new();
    for (construct, positions) in pools {
        merged.entry(construct.chars().take(60).collect()).or_default().extend(positions);
    }
    merged
}
