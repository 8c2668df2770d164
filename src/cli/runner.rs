//! A session joined to the standard streams.

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::ops::ControlFlow;

use iql::output::report_lines;
use iql::{Diagnostic, Options, Outcome, Script, Session};

use super::printer::Printer;
use super::progress::Progress;
use super::{Result, Settings, Stop, terminal};

type Emit<'a> = &'a mut dyn FnMut(Outcome) -> ControlFlow<()>;

pub struct Runner {
    /// It lives as long as the process, whose exit frees memory faster than a drop does.
    pub session: ManuallyDrop<Session>,
    pub settings: Settings,
    pub printer: Printer,
}

/// Shows the progress of work that prints nothing, and then its notes.
pub fn watched<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> T {
    let progress = Progress::watch(session.control());
    let done = work(session);
    drop(progress);
    terminal::tell_notes(&session.control());
    done
}

pub fn new_session(options: Options) -> Result<Session> {
    let session = Session::new(options);
    session.map_err(|error| Stop::Fault(format!("cannot start threads: {error}")))
}

impl Runner {
    pub fn new(settings: Settings, options: Options) -> Result<Self> {
        let session = ManuallyDrop::new(new_session(Options {
            threads: settings.resources.threads,
            memory: settings.resources.memory,
            ..options
        })?);
        let printer = Printer { control: session.control(), is_at_prompt: false, skip: 0, follows_another: false };
        Ok(Self { session, settings, printer })
    }

    pub fn run(&mut self, script: &Script) -> Result {
        self.watch(|session, emit| session.run(script, emit))
    }

    /// Prints each result of a run as soon as it is there, and then the diagnostics.
    pub fn watch(
        &mut self,
        run: impl FnOnce(&mut Session, Emit) -> std::result::Result<(), Vec<Diagnostic>>,
    ) -> Result {
        self.session.set_limit(self.settings.limit().0);
        let progress = Progress::watch(self.session.control());
        let mut printed = Ok(());
        let ran = run(&mut self.session, &mut |outcome| {
            printed = progress.make_way(|| {
                terminal::tell_notes(&self.printer.control);
                self.printer.print(&outcome, &self.settings)
            });
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        drop(progress);
        terminal::tell_notes(&self.printer.control);
        if self.session.control().is_cancelled() && io::stderr().is_terminal() {
            // The cursor stands after the echo of Ctrl-C, or within a row.
            terminal::tell("");
        }
        self.session.report().into_iter().flat_map(report_lines).for_each(|line| terminal::tell(&line));
        match printed.map_err(Stop::of_output) {
            // A reader that has seen enough is no fault, unless it has kept targets from being written.
            Err(Stop::ClosedPipe) if ran.is_err() => {}
            printed => printed?,
        }
        Stop::for_any(&ran.err().unwrap_or_default(), &self.session)
    }
}
