//! `:save`.

use std::io::ErrorKind;
use std::path::Path;

use iql::disk::{self, Readers};
use iql::{Options, Script};

use super::Repl;
use crate::cli::terminal::{shown, tell, tell_note};
use crate::cli::{Result, Stop, new_session};

impl Repl {
    pub fn save(&self, path: &Path, may_replace: bool) -> Result {
        let saved = self.recall.script(path.parent().unwrap_or(path));
        if saved.text.is_empty() {
            return Err(Stop::Fault("there is nothing to save yet".into()));
        }
        let has_secret = self.runner.borrow().session.masked(&saved.text) != saved.text;
        let readers = if has_secret { Readers::OwnerOnly } else { Readers::Usual };
        match disk::create(path, &saved.text, readers) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !may_replace => {
                return Err(Stop::Fault(format!("{} is there already; `:save!` replaces it", path.display())));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => disk::replace(path, &saved.text, readers),
            created => created,
        }
        .map_err(|error| Stop::cannot("write", path, &error))?;
        tell(&format!("Saved {}", shown(path)));
        if has_secret {
            tell_note("it seems to hold a password, so only you can read it; `env \"NAME\"` would keep that out of it");
        }
        if saved.has_stray_path {
            tell_note("a path that it computes now starts at the script's own folder");
        }
        if saved.may_report_it {
            tell_note("in a script, `trace impact` also reports on `it`; `at` names the views to report on");
        }
        tell_errors(path)
    }
}

/// Entries may do what one script may not, such as declare a target twice.
fn tell_errors(path: &Path) -> Result {
    let script = Script::read(path).map_err(|error| Stop::cannot("read", path, &error))?;
    let mut session = new_session(Options::default())?;
    let errors = session.check(&script);
    if let Some(error) = errors.iter().find(|error| !error.code.is_warning()) {
        tell_note(&format!("it needs mending before it runs, as `iql check` shows: {}", session.masked(&error.title)));
    }
    Ok(())
}
