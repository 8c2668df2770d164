//! The golden scripts and the examples.

use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;

use iql::output::{Style, write_table};
use iql::{Options, Script, Session, Writes};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Whether `iql` succeeded in a folder of the project, and its results followed by its diagnostics.
pub fn iql(folder: &str, arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_iql"));
    let output = command.args(arguments).current_dir(Path::new(ROOT).join(folder)).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn assert_golden(folder: &str) {
    let (passed, report) = iql(".", &["test", folder]);
    assert!(passed, "{report}");
}

#[test]
fn golden_scripts_print_their_out_files() {
    assert_golden("tests/golden");
}

#[test]
fn examples_print_their_out_files() {
    assert_golden("examples");
}

/// A script's tables and errors.
pub fn transcript(script: &Script, mut session: Session) -> String {
    let mut tables = Vec::new();
    let ran = session.run(script, |outcome| {
        write_table(&mut tables, &outcome, &Style::default()).unwrap();
        ControlFlow::Continue(())
    });
    let errors = ran.err().into_iter().flatten().map(|error| session.render(&error, false));
    format!("{}{:?}{}", String::from_utf8(tables).unwrap(), session.report(), errors.collect::<String>())
}

pub fn golden_scripts() -> Vec<Script> {
    let outputs =
        ["tests/golden", "examples"].map(|folder| format!("{}/{folder}/**/*.out", glob::Pattern::escape(ROOT)));
    let outputs = outputs.iter().flat_map(|pattern| glob::glob(pattern).unwrap().map(Result::unwrap));
    let paths = outputs.flat_map(|output| ["iql", "path"].map(|extension| output.with_extension(extension)));
    let scripts: Vec<_> = paths.filter_map(|path| Script::read(&path).ok()).collect();
    assert!(!scripts.is_empty());
    scripts
}

#[test]
fn no_setting_changes_what_a_golden_script_prints() {
    let transcript = |script: &Script, options| transcript(script, Session::new(options).unwrap());
    for script in golden_scripts() {
        let defaults = Options { writes: Writes::Exports, ..Options::default() };
        let usual = transcript(&script, defaults.clone());
        for (optimize, index, threads) in [(false, false, 1), (true, false, 8), (true, true, 1)] {
            let options = Options { optimize, index, threads: threads.try_into().ok(), ..defaults.clone() };
            assert_eq!(transcript(&script, options.clone()), usual, "{} with {options:?}", script.name);
        }
    }
}
