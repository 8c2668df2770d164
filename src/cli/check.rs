//! `iql check`.

use std::path::{Path, PathBuf};

use super::progress::Progress;
use super::runner::new_session;
use super::{Result, Stop, read_script};

/// Goes on after a faulty file, to report them all.
pub fn check(files: &[PathBuf]) -> Result {
    let faulty = files.iter().filter_map(|file| check_file(file).err()).inspect(Stop::report).count();
    if faulty == 0 { Ok(()) } else { Err(Stop::Reported) }
}

fn check_file(file: &Path) -> Result {
    let (script, mut session) = (read_script(file)?, new_session(iql::Options::default())?);
    let progress = Progress::watch(session.control());
    let diagnostics = session.check(&script);
    drop(progress);
    super::terminal::tell_notes(&session.control());
    Stop::for_any(&diagnostics, &session)
}
