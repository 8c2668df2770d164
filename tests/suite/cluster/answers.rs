//! A cluster gives the values and pools of one process.

use iql::{Options, Script, Session, Writes};
use itertools::Itertools;

use super::processes::{Running, joined};
use crate::golden::{golden_scripts, transcript};
use crate::oracle::{Size, Value};
use crate::properties::case::Case;
use crate::properties::run::Run;
use crate::seeds::for_seeds;
use crate::sql::tpch;

#[test]
fn golden_scripts_print_the_same() {
    let running = Running::with_workers(2);
    let [usual, _, shuffling] = running.settings();
    let session = || Session::new(Options { writes: Writes::Nothing, ..Options::default() }).unwrap();
    for script in golden_scripts().iter().filter(|script| script.text.contains(" from ")) {
        let expected = transcript(script, session());
        for cluster in [&usual, &shuffling] {
            assert_eq!(transcript(script, joined(session(), cluster)), expected, "{} on {cluster:?}", script.name);
        }
    }
    assert!(running.jobs().len() > 100);
}

#[test]
fn tpch_gives_the_same_rows_and_pools() {
    let (running, data) = (Running::with_workers(2), tempfile::tempdir().unwrap());
    tpch::write_tables(data.path());
    let parameters =
        vec![("data".into(), data.path().display().to_string()), ("scale".into(), tpch::SCALE.to_string())];
    let session = || Session::new(Options { parameters: parameters.clone(), ..Options::default() }).unwrap();
    for (number, cluster) in (1..=22).zip(running.settings().iter().cycle()) {
        let text = format!("import \"{}/q{number:02}.iql\"; report; trace origin _ in report;", tpch::WORKLOAD);
        let script = Script::new("test.iql", text);
        let expected = transcript(&script, session());
        assert!(expected.contains("in the origin pool"), "{expected}");
        assert!(transcript(&script, joined(session(), cluster)) == expected, "query {number} on {cluster:?}");
    }
    let jobs = running.jobs();
    assert!(jobs.len() > 100 && jobs.iter().all(|job| job["status"] == "Completed"), "{jobs:?}");
}

#[test]
fn values_and_pools_are_the_oracles() {
    let running = Running::with_workers(2);
    let clusters = running.settings();
    for_seeds(0..24, |seed| {
        let mut case = Case::new(seed, Size::Small);
        // A blank line is no row.
        let sources = case.pathway.sources.iter_mut();
        for source in sources.filter(|it| it.rows.iter().all(|row| row.iter().any(|cell| *cell != Value::Null))) {
            source.file = Some(format!("{}.csv", source.name));
        }
        let join = |session: &mut Session| session.use_cluster(clusters[1 + seed as usize % 2].clone()).unwrap();
        case.agrees_in(Run::start_after(&case.pathway, Options::default(), join)?, 1)
    });
}

#[test]
fn both_workers_read_rows_and_delete_what_they_wrote() {
    let running = Running::with_workers(2);
    let rows = (0..50_000).map(|id| format!("{id},{},{}\n", id % 7, f64::from(id) / 3.0)).join("");
    let data = crate::cli::Folder::with(&[("t.csv", &format!("id,k,x\n{rows}"))]);
    let script =
        r#"source t(x: float) from "t.csv"; let v = gc sum [(r.k, r.x) | r <- t]; v; trace origin (3, _) in v;"#;
    let call = ["run", "-e", script, "--format", "json"];
    let alone = data.iql(&call);
    assert_eq!(alone.status, 0);
    assert_eq!(data.iql(&[&call[..], &["--cluster", &running.url()]].concat()), alone);

    let stages = running
        .jobs()
        .into_iter()
        .map(|job| running.records(&format!("job/{}/stages", job["job_id"].as_str().unwrap())));
    let stages = stages.flat_map(|job| job["stages"].as_array().unwrap().clone()).collect_vec();
    assert!(stages.iter().all(|stage| stage["tasks"].as_array().unwrap().len() == 2), "{stages:?}");
    let files = format!("{}/**/*.arrow", glob::Pattern::escape(&running.folder.0.path().display().to_string()));
    crate::server::served::eventually(|| glob::glob(&files).unwrap().next().is_none());
}

#[test]
fn long_chains_of_shuffles_and_guarded_tests_stay_on_the_workers() {
    let (running, data) = (Running::with_workers(2), crate::cli::Folder::with(&[("t.csv", "k\n0\n1\n2\n5\n")]));
    let chain = (1..=60).map(|step| format!("let v{step} = distinct [x + 1 | x <- v{}];", step - 1)).join("\n");
    let text = format!(
        r#"source t from "t.csv"; let v0 = [r.k | r <- t]; {chain} v60;
        [if x = 0 then false else member v0 (div 10 x) | x <- v0];"#
    );
    let script = Script { folder: data.0.path().into(), ..Script::new("test.iql", text) };
    let session = || Session::new(Options::default()).unwrap();
    let expected = transcript(&script, session());
    assert!(expected.contains("65") && expected.contains("true"), "{expected}");
    assert_eq!(transcript(&script, joined(session(), &running.settings()[2])), expected);
    assert!(running.jobs().iter().all(|job| job["status"] == "Completed"));
}
