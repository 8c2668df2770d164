//! The golden scripts, the examples, and the scripts that the documentation shows.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;

use iql::output::{Style, write_table};
use iql::{Options, Script, Session, Writes};
use similar::TextDiff;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Whether `iql` succeeded in a folder of the project, and its results followed by its diagnostics.
fn iql(folder: &str, arguments: &[&str]) -> (bool, String) {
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

/// A fenced block of a Markdown page.
pub struct Block<'a> {
    line: usize,
    pub language: &'a str,
    pub text: String,
}

pub fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut lines, mut blocks) = (page.lines().zip(1..), Vec::new());
    while let Some((language, line)) = lines.find_map(|(text, line)| Some((text.strip_prefix("```")?, line))) {
        let body = lines.by_ref().map(|(text, _)| text).take_while(|text| *text != "```");
        blocks.push(Block { line, language, text: body.flat_map(|text| [text, "\n"]).collect() });
    }
    blocks
}

pub fn pages() -> Vec<PathBuf> {
    let root = Path::new(ROOT);
    let docs = glob::glob(&format!("{}/docs/**/*.md", glob::Pattern::escape(ROOT))).unwrap().map(Result::unwrap);
    docs.chain([root.join("README.md"), root.join("LANGUAGE.md")]).collect()
}

/// Each `iql` block runs by itself in `examples/shop`. It prints the next block if that is `output` or `json`,
/// and otherwise nothing.
#[test]
fn documented_scripts_print_what_is_shown() {
    let (mut scripts, mut differences) = (0, Vec::new());
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let blocks = blocks(&page);
        for (index, script) in blocks.iter().enumerate().filter(|(_, block)| block.language == "iql") {
            let (format, shown) = match blocks.get(index + 1) {
                Some(Block { language: "output", text, .. }) => ("table", text.as_str()),
                Some(Block { language: "json", text, .. }) => ("json", text.as_str()),
                _ => ("table", ""),
            };
            let (_, printed) = iql("examples/shop", &["run", "--format", format, "-e", &script.text]);
            if printed != shown {
                let diff = TextDiff::from_lines(shown, &printed).unified_diff().header("shown", "printed").to_string();
                differences.push(format!("{}:{}\n{diff}", path.display(), script.line));
            }
            scripts += 1;
        }
    }
    assert!(scripts > 0, "no page has an `iql` block");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
