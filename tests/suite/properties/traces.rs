//! Traces that stop at views, go forward, are named, or ask why a row is not there.

use std::collections::{BTreeMap, BTreeSet};

use iql::{Answer, Mode, Route, Trace};
use itertools::Itertools;

use super::case::Case;
use super::for_seeds;
use super::run::{MODES, by_label, positions, sorted, values_of};
use crate::oracle::{Bag, Generator, Pools, Query, Size, Value, passed, pools, pools_at};

#[test]
fn a_trace_stops_at_views() {
    for_seeds(0..40, |seed| {
        let mut case = Case::of_view(seed);
        let on_the_way = passed(&case.expected.lineage(), Mode::Affect);
        let stops = views(&case).into_iter().filter(|view| on_the_way.contains_key(view));
        let stops = stops.filter(|view| case.generator.chance(if view == "result" { 10 } else { 70 })).collect_vec();
        if stops.is_empty() {
            return Ok(());
        }
        let mut run = case.start()?;
        for ((pick, picked), (word, mode)) in case.fruitful_traces().cartesian_product(MODES) {
            let statement = format!("trace {word} {} at {}", pick.within(&case.query), stops.join(", "));
            let trace = run.trace(&statement)?;
            let (of_views, of_bases): (Pools, Pools) =
                pools_at(&picked.lineage(), mode, &stops).into_iter().partition(|(name, _)| stops.contains(name));
            let of_views = of_views.iter().map(|(view, pool)| (view.clone(), rows_at(case.oracle.extent(view), pool)));
            run.compare(&statement, view_pools(&trace), of_views.collect())?;
            run.compare(&statement, positions(&trace), by_label(of_bases))?;
        }
        Ok(())
    });
}

#[test]
fn a_route_counts_the_rows_that_a_stop_would_give() {
    for_seeds(0..30, |seed| {
        let case = Case::of_view(seed);
        let mut run = case.start()?;
        for ((pick, picked), (word, mode)) in case.fruitful_traces().zip(MODES) {
            let statement = format!("trace {word} {} with route", pick.within(&case.query));
            let trace = run.trace(&statement)?;
            // Constant bags go by their text, which two may share.
            let is_named = |(name, _): &(String, usize)| !name.starts_with('[');
            let expected = passed(&picked.lineage(), mode).into_iter().map(|(name, pool)| (name, pool.len()));
            let found: BTreeSet<_> = counts(trace.route.as_ref().unwrap()).into_iter().filter(is_named).collect();
            run.compare(&statement, found, expected.filter(is_named).collect())?;
            run.compare(&statement, positions(&trace), by_label(pools(&picked.lineage(), mode)))?;
        }
        Ok(())
    });
}

#[test]
fn impact_is_the_inverse_of_a_backward_trace() {
    for_seeds(0..50, |seed| {
        let mut case = Case::of_view(seed);
        let read = passed(&case.expected.lineage(), Mode::Affect);
        let is_read = |source: &Vec<String>| source.iter().any(|construct| read.contains_key(construct));
        let records = case.pathway.sources.iter().map(|source| source.constructs()).filter(is_read);
        let is_record = |name: &String| case.pathway.sources.iter().any(|source| source.name == *name);
        let others = read.keys().filter(|name| !name.starts_with('[') && *name != "result" && !is_record(name));
        // Each start, followed by the constructs whose rows it stands for too.
        let starts = records.chain(others.map(|name| vec![name.clone()])).collect_vec();
        if starts.is_empty() {
            return Ok(());
        }
        let start = case.generator.choose(&starts);
        let (extent, mut run) = (case.oracle.extent(&start[0]), case.start()?);
        let views = views(&case).into_iter().filter(|view| *view != start[0]).collect_vec();
        for pick in case.generator.picks(&extent.values(), &case.generator.type_of(&start[0])) {
            let picked = case.oracle.pick(extent, &pick);
            let Some(places) = passed(&picked.lineage(), Mode::Affect).remove(&start[0]) else { continue };
            for (word, mode) in [("impact", Mode::Affect), ("impact origin", Mode::Origin)] {
                let reached = |view: &String| {
                    let rows = case.oracle.extent(view).rows.iter().filter(|row| {
                        let behind = passed(&row.lineage, mode);
                        start.iter().filter_map(|name| behind.get(name)).any(|pool| !pool.is_disjoint(&places))
                    });
                    let rows = rows.map(|row| row.value.clone()).sorted().collect_vec();
                    (!rows.is_empty()).then(|| (view.clone(), rows))
                };
                let subject = pick.within(&Query::Named(start[0].clone()));
                let statement = format!("trace {word} {subject} at {}", views.join(", "));
                let found = view_pools(&run.trace(&statement)?);
                run.compare(&statement, found, views.iter().filter_map(reached).collect())?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_named_trace_holds_each_sources_whole_rows() {
    for_seeds(0..30, |seed| {
        let case = Case::new(seed, Size::Small);
        let Some((pick, picked)) = case.fruitful_traces().last() else { return Ok(()) };
        let ((word, mode), mut run) = (MODES[seed as usize % 2], case.start()?);
        run.define(&format!("let found = trace {word} {};", pick.within(&case.query)))?;
        let (expected, read) = (pools(&picked.lineage(), mode), pools(&case.expected.lineage(), Mode::Affect));
        for source in &case.pathway.sources {
            let constructs = source.constructs();
            if constructs.iter().any(|name| read.contains_key(name)) {
                let places = constructs.iter().filter_map(|name| expected.get(name)).flatten().unique();
                let records = places.map(|place| Value::Record(source.rows[*place as usize - 1].clone()));
                run.expect_values(&format!("found.{}", source.name), &records.sorted().collect_vec())?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_step_over_its_affect_pool_gives_the_row_again() {
    for_seeds(0..40, |seed| {
        let case = Case::shaped(seed, Size::Small, Generator::single_step);
        let Some((pick, picked)) = case.fruitful_traces().last() else { return Ok(()) };
        let (step, mut run) = (case.query.to_string(), case.start()?);
        let inputs = ["left", "right"].into_iter().filter(|input| step.contains(input)).collect_vec();
        run.define(&format!("let pool = trace affect {} at {};", pick.within(&case.query), inputs.join(", ")))?;
        let again = inputs.iter().fold(step.clone(), |step, input| step.replace(input, &format!("pool.{input}")));
        // A pool holds every copy of a value, so `take` may give more copies than it did.
        let found = Bag::base("again", values_of(run.answer(&again)?));
        run.compare(&again, picked.monus(&found).values(), Vec::new())
    });
}

#[test]
fn there_is_a_reason_just_when_a_row_is_missing() {
    for_seeds(0..50, |seed| {
        let mut case = Case::new(seed, Size::Small);
        let mut run = case.start()?;
        for pick in case.generator.guesses(&case.ty) {
            let present = case.oracle.pick(&case.expected, &pick).rows.len();
            let statement = format!("trace missing {}", pick.within(&case.query));
            let Answer::Missing(missing) = run.answer(&statement)? else { panic!("{statement} gave no reasons") };
            run.compare(&statement, (missing.present, missing.reasons.is_empty()), (present, present > 0))?;
        }
        Ok(())
    });
}

/// The steps that are not constant bags.
fn views(case: &Case) -> Vec<String> {
    let steps = case.pathway.steps.iter().filter(|step| !matches!(step.query, Query::Constant(_)));
    steps.map(|step| step.name.clone()).collect()
}

fn view_pools(trace: &Trace) -> BTreeMap<String, Vec<Value>> {
    let pools = trace.pools.iter().filter(|pool| pool.rows.is_none());
    pools.map(|pool| (pool.construct.clone(), sorted(&pool.values))).collect()
}

fn rows_at(view: &Bag, places: &BTreeSet<u64>) -> Vec<Value> {
    places.iter().map(|place| view.rows[*place as usize - 1].value.clone()).sorted().collect()
}

fn counts(route: &Route) -> Vec<(String, usize)> {
    route.inputs.iter().flat_map(counts).chain([(route.name.clone(), route.count)]).collect()
}
