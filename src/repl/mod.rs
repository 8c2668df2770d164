//! The REPL: entries and commands, one after another, in one session.

mod command;
mod completion;
mod entry;
mod input;

use std::ops::ControlFlow;

use iql::Script;

use crate::cli::{Result, Runner, Settings, Stop, terminal};
use entry::{Entry, Reader};
use input::Input;

const BANNER: &str = concat!(
    "iql ",
    env!("CARGO_PKG_VERSION"),
    "\nEnd an entry with ; or an empty line. :help tells more, Ctrl-D leaves."
);

pub fn start(settings: Settings, store: Option<std::path::PathBuf>) -> Result {
    let mut runner = Runner::new(settings, iql::Options { store, ..Default::default() }, ":limit all")?;
    let input = Input::open()?;
    let is_typed = input.is_typed();
    if is_typed {
        let control = runner.session.control();
        ctrlc::set_handler(move || control.cancel()).map_err(|error| Stop::Fault(error.to_string()))?;
        terminal::tell(BANNER);
    }
    let (mut reader, mut entries, mut has_failed) = (Reader::new(input), 0, false);
    while let Some(entry) = reader.next(&runner.session)? {
        // A prompt sets results apart well enough.
        runner.printer.follows_another &= !is_typed || terminal::width().is_none();
        let done = match entry {
            Entry::Command(line) => command::obey(&line, &mut runner),
            Entry::Statements(text) => {
                entries += 1;
                runner.run(&Script::new(format!("<entry {entries}>"), text)).map(ControlFlow::Continue)
            }
        };
        match done {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) | Err(Stop::ClosedPipe) => break,
            Err(stop) => {
                stop.report();
                has_failed = true;
            }
        }
    }
    // A person has seen each error and gone on; a program has only the exit status.
    if has_failed && !is_typed { Err(Stop::Reported) } else { Ok(()) }
}
