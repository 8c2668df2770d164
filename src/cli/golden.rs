//! `iql test`: what each script prints, against the `.out` beside it.

use std::fs;
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use iql::output::{Style, escaped, report_lines, write_table};
use iql::{Options, Script, Writes};
use itertools::Itertools;
use similar::TextDiff;

use super::runner::new_session;
use super::scripts::{EXTENSIONS, scripts_under};
use super::terminal::{has_colour, say, shown};
use super::{Result, Stop, read_script};

enum Verdict {
    Same,
    Blessed,
    Differs(String),
}

pub fn test(paths: &[PathBuf], bless: bool) -> Result {
    // Tests that were cut short have not passed, so here a closed pipe is a failure, though a quiet one.
    test_all(paths, bless).map_err(|stop| if let Stop::ClosedPipe = stop { Stop::Reported } else { stop })
}

fn test_all(paths: &[PathBuf], bless: bool) -> Result {
    let (mut passed, mut failed) = (0, 0);
    let mut record = |path: &Path, verdict: Result<Verdict>| {
        let (word, count, detail) = match verdict {
            Ok(Verdict::Same) => ("ok", &mut passed, String::new()),
            Ok(Verdict::Blessed) => ("blessed", &mut passed, String::new()),
            Ok(Verdict::Differs(diff)) => ("FAILED", &mut failed, format!("\n{diff}")),
            Err(Stop::Fault(cause)) => ("FAILED", &mut failed, format!(": {}", escaped(&cause))),
            Err(stop) => return Err(stop),
        };
        *count += 1;
        say(&format!("{word} {}{detail}", shown(path)))
    };
    for path in paths {
        match scripts_under(path, |folder| folder.ends_with("lib")) {
            Ok(scripts) if scripts.is_empty() => {
                record(path, Err(Stop::Fault("no .iql or .path script is there".into())))?
            }
            Ok(scripts) => scripts.iter().try_for_each(|script| record(script, judge(script, bless)))?,
            Err(stop) => record(path, Err(stop))?,
        }
    }
    say(&format!("{passed} passed, {failed} failed"))?;
    if failed == 0 { Ok(()) } else { Err(Stop::Reported) }
}

fn judge(script: &Path, bless: bool) -> Result<Verdict> {
    let golden = script.with_extension("out");
    if EXTENSIONS.iter().all(|extension| script.with_extension(extension).is_file()) {
        return Err(Stop::Fault(format!("an .iql and a .path script share {}; rename one", golden.display())));
    }
    let actual = transcript(script)?;
    // Version control may have changed the line ends; a table never holds a bare CR.
    match fs::read_to_string(&golden).map(|expected| expected.replace("\r\n", "\n")) {
        Ok(expected) if expected == actual => Ok(Verdict::Same),
        _ if bless => fs::write(&golden, actual)
            .map(|()| Verdict::Blessed)
            .map_err(|error| Stop::cannot("write", &golden, &error)),
        Ok(expected) => Ok(Verdict::Differs(diff(&expected, &actual))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Stop::Fault(format!("{} is missing; `--bless` writes it", golden.display())))
        }
        Err(error) => Err(Stop::cannot("read", &golden, &error)),
    }
}

/// The script's tables and then its report or its diagnostics, the same wherever it is run from.
fn transcript(path: &Path) -> Result<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    // A test must not load a warehouse.
    let options = Options { writes: Writes::Exports, ..Options::default() };
    let (script, mut session) = (Script { name, ..read_script(path)? }, new_session(options)?);
    let mut pieces = Vec::new();
    let control = session.control();
    let notes = || control.take_notes().into_iter().map(|note| format!("Note: {note}\n"));
    let ran = session.run(&script, |outcome| {
        pieces.extend(notes());
        let mut table = Vec::new();
        write_table(&mut table, &outcome, &Style::default()).expect("writing to memory cannot fail");
        pieces.push(String::from_utf8_lossy(&table).into_owned());
        ControlFlow::Continue(())
    });
    pieces.extend(notes());
    pieces.extend(session.report().map(|report| report_lines(report).join("\n") + "\n"));
    pieces.extend(ran.err().iter().flatten().map(|diagnostic| session.render(diagnostic, false)));
    Ok(pieces.join("\n"))
}

fn diff(expected: &str, actual: &str) -> String {
    let diff = TextDiff::from_lines(expected, actual).unified_diff().header("expected", "actual").to_string();
    let colour = has_colour(&io::stdout());
    let paint = |line: &str| match line.chars().next() {
        Some('-') if colour => format!("\x1b[31m{line}\x1b[0m"),
        Some('+') if colour => format!("\x1b[32m{line}\x1b[0m"),
        _ => line.to_owned(),
    };
    diff.lines().map(paint).join("\n")
}
