//! Why a command ends early.

use std::any::Any;
use std::io::{self, ErrorKind};
use std::path::Path;

use iql::output::{cause, one_line, panic_message};
use iql::{Code, Diagnostic, Session};

use super::terminal;

pub type Result<T = ()> = std::result::Result<T, Stop>;

pub enum Stop {
    /// The reader has all that it wants, as `head` does. That is no fault.
    ClosedPipe,
    /// A fault that the user has been shown.
    Reported,
    /// A wrong call that the user has been shown.
    WrongCall,
    Fault(String),
}

impl Stop {
    pub fn cannot(verb: &str, path: &Path, error: &io::Error) -> Self {
        let cause = if error.kind() == ErrorKind::InvalidData { "it is not UTF-8 text".into() } else { cause(error) };
        Self::Fault(format!("cannot {verb} {}: {cause}", path.display()))
    }

    pub fn of_output(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Fault(format!("cannot write the output: {}", cause(&error))),
        }
    }

    pub fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let message = panic_message(panic);
        Self::Fault(format!("iql failed: {message}; this is a fault in iql, please report it"))
    }

    /// Shows the diagnostics, and stops if any is an error.
    pub fn for_any(diagnostics: &[Diagnostic], session: &Session) -> Result {
        let stop = Self::for_errors(diagnostics, session);
        if diagnostics.iter().all(|diagnostic| diagnostic.code.is_warning()) { Ok(()) } else { Err(stop) }
    }

    /// Shows the diagnostics.
    pub fn for_errors(diagnostics: &[Diagnostic], session: &Session) -> Self {
        let colour = terminal::has_colour(&io::stderr());
        diagnostics.iter().for_each(|diagnostic| terminal::tell(session.render(diagnostic, colour).trim_end()));
        if diagnostics.iter().all(|diagnostic| diagnostic.code == Code::Call) {
            Self::WrongCall
        } else {
            Self::Reported
        }
    }

    pub fn report(&self) {
        if let Self::Fault(message) = self {
            let label = if terminal::has_colour(&io::stderr()) { "\x1b[31mError:\x1b[0m" } else { "Error:" };
            terminal::tell(&format!("{label} {}", one_line(message, usize::MAX)));
        }
    }
}

impl From<iql::propagate::Error> for Stop {
    fn from(error: iql::propagate::Error) -> Self {
        Self::Fault(error.to_string())
    }
}
