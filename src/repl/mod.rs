//! The REPL: entries and commands, one after another, in one session.

mod command;
mod completion;
mod entry;
mod history;
mod input;
mod inspect;
mod opening;
mod paint;
mod save;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::rc::Rc;

use iql::{Recall, Script};

use crate::cli::{Result, Runner, Settings, Stop, terminal};
use entry::{Entry, Reader};
use input::Input;

const BANNER: &str = concat!(
    "iql ",
    env!("CARGO_PKG_VERSION"),
    "\nEnd an entry with ; or an empty line. :help tells more, Ctrl-D leaves."
);

struct Repl {
    /// The line editor looks into its session between entries.
    runner: Rc<RefCell<Runner>>,
    recall: Recall,
    entries: usize,
    has_failed: bool,
}

pub fn start(files: &[PathBuf], settings: Settings, store: Option<PathBuf>) -> Result {
    files.iter().try_for_each(|file| opening::expect_there(file))?;
    let runner = Rc::new(RefCell::new(Runner::new(settings, iql::Options { store, ..Default::default() })?));
    let input = Input::open(runner.clone())?;
    let is_typed = input.is_typed();
    runner.borrow_mut().printer.is_at_prompt = is_typed && terminal::width().is_some();
    if is_typed {
        let control = runner.borrow().session.control();
        ctrlc::set_handler(move || control.cancel()).map_err(|error| Stop::Fault(error.to_string()))?;
        terminal::tell(BANNER);
    }
    let mut repl = Repl { runner, recall: Recall::default(), entries: 0, has_failed: false };
    for file in files {
        let opened = repl.open(file);
        if repl.note(opened.map(ControlFlow::Continue)).is_break() {
            return Ok(());
        }
    }
    let mut reader = Reader::new(input);
    while let Some(entry) = reader.next()? {
        let done = match entry {
            Entry::Command(line) => repl.obey(&line),
            Entry::Statements(text) => repl.enter(text).map(ControlFlow::Continue),
        };
        reader.hide_new_secrets();
        if repl.note(done).is_break() {
            break;
        }
    }
    // A person has seen each error and gone on; a program has only the exit status.
    if repl.has_failed && !is_typed { Err(Stop::Reported) } else { Ok(()) }
}

impl Repl {
    /// Reports a failure, and says whether to go on.
    fn note(&mut self, done: Result<ControlFlow<()>>) -> ControlFlow<()> {
        let printer = &mut self.runner.borrow_mut().printer;
        // A prompt sets results apart well enough.
        printer.follows_another &= !printer.is_at_prompt;
        done.unwrap_or_else(|stop| {
            stop.report();
            self.has_failed |= !matches!(stop, Stop::ClosedPipe);
            if let Stop::ClosedPipe = stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }

    fn enter(&mut self, text: String) -> Result {
        self.entries += 1;
        self.run(&Script::new(format!("<entry {}>", self.entries), text))
    }

    /// Shows a statement that the user has not typed, and enters it.
    fn enter_for_user(&mut self, statement: String) -> Result {
        let masked = iql::masked(&statement);
        terminal::tell(&paint::painted("", &masked, terminal::has_colour(&std::io::stderr())));
        self.enter(statement)
    }

    fn run(&mut self, script: &Script) -> Result {
        self.runner.borrow_mut().watch(|session, emit| self.recall.run(session, script, emit))
    }

    /// Does the work with other settings, and puts the old ones back.
    fn with_settings(&mut self, change: impl FnOnce(&mut Settings), work: impl FnOnce(&mut Self) -> Result) -> Result {
        let old = self.runner.borrow().settings;
        change(&mut self.runner.borrow_mut().settings);
        let done = work(self);
        self.runner.borrow_mut().settings = old;
        done
    }
}
