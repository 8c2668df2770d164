//! `iql check`.

use std::path::{Path, PathBuf};

use super::runner::{new_session, watched};
use super::{Result, Stop, read_script};

/// Goes on after a faulty file, to report them all.
pub fn check(files: &[PathBuf]) -> Result {
    let faulty = files.iter().filter_map(|file| check_file(file).err()).inspect(Stop::report).count();
    if faulty == 0 { Ok(()) } else { Err(Stop::Reported) }
}

fn check_file(file: &Path) -> Result {
    let (script, mut session) = (read_script(file)?, new_session(iql::Options::default())?);
    let diagnostics = watched(&mut session, |session| session.check(&script));
    Stop::for_any(&diagnostics, &session)
}
