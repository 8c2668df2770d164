//! Steps that change the schema: their reversal, their verification and the records that they give.

use iql::Rows;
use itertools::Itertools;

use super::run::{Run, sorted, values_of};
use super::{BUDGET, Verdict, for_seeds};
use crate::oracle::{FIELDS, Generator, Oracle, Pathway, Size, Value};

#[test]
fn reversing_a_pathway_restores_every_extent() {
    for_seeds(0..12, |seed| {
        let change = Generator::new(seed).restructuring();
        let mut run = Run::start(&change.sources, iql::Options::default())?;
        run.define(&format!("{}\napply change;\nverify;", change.declarations))?;
        let mut target = String::new();
        for (step, construct) in &change.target {
            target += &format!("{step}({construct}, [{}]);\n", values_of(run.answer(construct)?).iter().join(", "));
        }
        expect_restored(&mut run, &change.sources)?;

        let mut run = run.afresh();
        run.define(&format!("{target}{}\n{}", change.constraints, change.declarations))?;
        expect_restored(&mut run, &change.sources)
    });
}

fn expect_restored(run: &mut Run, original: &Pathway) -> Verdict {
    run.define("apply reverse change;\nverify;")?;
    let oracle = Oracle::new(original, BUDGET).unwrap();
    for source in &original.sources {
        for scheme in &source.constructs()[1..] {
            run.expect_values(scheme, &oracle.extent(scheme).values())?;
        }
        // Attributes may come back in another order, which only printing shows.
        let fields = FIELDS[..source.columns.len()].iter().map(|field| format!("{field}: r.{field}")).join(", ");
        run.expect_values(&format!("[{{{fields}}} | r <- {}]", source.name), &oracle.extent(&source.name).values())?;
    }
    Ok(())
}

#[test]
fn verify_reports_what_a_lossy_step_loses_and_invents() {
    for_seeds(0..40, |seed| {
        let mut generator = Generator::new(seed);
        let mut pathway = generator.pathway(Size::Small);
        let (node, query) = generator.lossy(&mut pathway);
        let Some(oracle) = Oracle::new(&pathway, BUDGET) else { return Ok(()) };
        let (deleted, Some(restored)) = (oracle.extent(&node), oracle.evaluate(&query)) else { return Ok(()) };
        let step = generator.choose(&["del", "del", "contract"]);
        let missing = if step == "del" { deleted.monus(&restored).values() } else { Vec::new() };
        let expected = Some((missing, restored.monus(deleted).values())).filter(|rows| *rows != Default::default());

        let mut run = Run::start(&pathway, iql::Options::default())?;
        run.define(&format!("{step}Node({node}, {query});"))?;
        let rows = |rows: Option<Rows>| rows.as_ref().map(sorted).unwrap_or_default();
        let failure = run.verify()?.into_iter().find(|failure| failure.construct == node);
        run.compare("verify", failure.map(|failure| (rows(failure.missing), rows(failure.extra))), expected)
    });
}

#[test]
fn a_derived_relations_name_is_its_records() {
    for_seeds(0..30, |seed| {
        let mut generator = Generator::new(seed);
        let (mut pathway, attributes) = (generator.pathway(Size::Small), &FIELDS[..generator.choose(&[1, 2, 3])]);
        generator.relation(&mut pathway, attributes);
        let Some(oracle) = Oracle::new(&pathway, BUDGET) else { return Ok(()) };
        let (keys, mut run) = (oracle.extent("<<derived>>").values(), Run::start(&pathway, iql::Options::default())?);
        if keys.iter().sorted().tuple_windows().any(|(key, next)| key == next) {
            let refused = run.ask("derived").is_err_and(|error| error.title.contains("key"));
            return run.compare("derived # is an error, since a key repeats", refused, true);
        }
        let cell = |key: &Value, attribute: &str| {
            let pairs = oracle.extent(&format!("<<derived, {attribute}>>")).values();
            pairs.iter().find(|pair| pair.part(0) == key).map_or(Value::Null, |pair| pair.part(1).clone())
        };
        let record = |key| Value::Record(attributes.iter().map(|attribute| cell(key, attribute)).collect());
        run.expect_values("derived", &keys.iter().map(record).sorted().collect_vec())
    });
}
