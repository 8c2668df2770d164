//! Values and plain pools, of a query and of its explanation.

use iql::Options;
use itertools::Itertools;

use super::case::Case;
use super::run::{MODES, Run, by_label, positions, values_of};
use super::{BUDGET, for_seeds};
use crate::oracle::{Generator, Oracle, Size, Value, pools};

#[test]
fn values_and_pools_are_the_oracles() {
    for_seeds(0..120, |seed| Case::new(seed, Size::Small).agrees(Options::default()));
}

#[test]
fn values_and_pools_are_the_oracles_without_the_optimiser() {
    for_seeds(0..40, |seed| Case::new(seed, Size::Small).agrees(Options { optimize: false, ..Options::default() }));
}

#[test]
fn pools_of_a_view_are_the_oracles_through_its_index() {
    for_seeds(0..100, |seed| Case::of_view(seed).agrees(Options::default()));
}

#[test]
fn a_query_keeps_the_right_rows_for_the_traces_in_its_script() {
    for_seeds(0..100, |seed| {
        let (case, (word, mode)) = (Case::of_view(seed), MODES[seed as usize % 2]);
        let traces = case.fruitful_traces().map(|(pick, _)| format!("trace {word} {};", pick.within(&case.query)));
        let (script, mut run) = (format!("result; {}", traces.format(" ")), case.start()?);
        let mut answers = run.ask_all(&script).map_err(|error| run.failure(&script, &error))?.into_iter();
        run.compare(
            &script,
            values_of(answers.next().unwrap()).iter().join(" "),
            case.expected.values().iter().join(" "),
        )?;
        answers.zip(case.fruitful_traces()).try_for_each(|(answer, (_, picked))| {
            let iql::Answer::Trace(trace) = answer else { panic!("a trace gave {answer:?}") };
            run.compare(&script, positions(&trace), by_label(pools(&picked.lineage(), mode)))
        })
    });
}

#[test]
fn pools_of_a_view_are_the_oracles_on_one_thread_without_an_index() {
    let options = Options { index: false, threads: 1.try_into().ok(), ..Options::default() };
    for_seeds(0..30, |seed| Case::of_view(seed).agrees(options.clone()));
}

#[test]
fn values_and_pools_are_the_oracles_with_every_row_on_disk() {
    for_seeds(0..30, |seed| Case::of_view(seed).agrees(Options { memory: Some(0), ..Options::default() }));
}

#[test]
fn values_and_pools_are_the_oracles_over_large_files() {
    let memory = |seed| (seed % 2 == 1).then_some(200_000);
    for_seeds(0..2, |seed| Case::new(seed, Size::Large).agrees(Options { memory: memory(seed), ..Options::default() }));
}

#[test]
fn an_explanation_runs_and_gives_the_same_value() {
    for_seeds(0..100, |seed| {
        let case = Case::new(seed, Size::Small);
        let mut run = case.start()?;
        let steps = run.explain(&case.query.to_string())?;
        run.afresh().expect_values(&steps, &case.expected.values())
    });
}

#[test]
fn an_explained_trace_runs_and_gives_the_same_positions() {
    for_seeds(0..40, |seed| {
        let case = Case::new(seed, Size::Small);
        let Some((pick, picked)) = case.traces.first() else { return Ok(()) };
        let (word, mode) = MODES[seed as usize % 2];
        let mut run = case.start()?;
        let steps = run.explain(&format!("trace {word} {}", pick.within(&case.query)))?;
        let mut run = run.afresh();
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
        let mut run = Run::start(&pathway, iql::Options::default())?;
        let statement = format!("[div 6 n | n <- {divisors}]");
        let failure = run.ask(&statement).err().map(|error| error.title.contains("by zero"));
        run.compare(&statement, failure, expected.values().contains(&Value::Int(0)).then_some(true))
    });
}
