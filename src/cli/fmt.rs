//! `iql fmt`.

use std::path::{Path, PathBuf};

use iql::disk::{self, Readers};
use iql::{Options, Script};

use super::runner::new_session;
use super::scripts::{is_script, scripts_under};
use super::terminal::{put, say, shown};
use super::{Result, Stop, read_script};

#[derive(clap::Args)]
pub struct Fmt {
    /// Scripts, or folders to search for .iql and .path files; `-` formats standard input to standard output
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Change nothing; list the scripts that are not formatted, and fail if there are any
    #[arg(long)]
    check: bool,
}

impl Fmt {
    /// Goes on after a faulty file, to do all the others.
    pub fn execute(self) -> Result {
        let is_hidden =
            |folder: &Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let results = self.paths.iter().flat_map(|path| {
            match if path.is_dir() { scripts_under(path, is_hidden) } else { Ok(vec![path.clone()]) } {
                Ok(scripts) => scripts.iter().map(|script| self.format(script)).collect(),
                Err(stop) => vec![Err(stop)],
            }
        });
        let faults = results.filter_map(|result| result.err()).filter(|stop| !matches!(stop, Stop::ClosedPipe));
        if faults.inspect(Stop::report).count() == 0 { Ok(()) } else { Err(Stop::Reported) }
    }

    fn format(&self, path: &Path) -> Result {
        // A list of words or some SQL may happen to parse, and `iql fmt *` must not rewrite those.
        if path != Path::new("-") && !is_script(path) && path.exists() {
            let advice = "`iql fmt -` formats any text from standard input";
            return Err(Stop::Fault(format!("{} is not a .iql or .path file; {advice}", path.display())));
        }
        let script = read_script(path)?;
        let formatted = formatted(&script)?;
        match script.path {
            None if !self.check => put(formatted.as_bytes()),
            _ if formatted == script.text => Ok(()),
            // The script is not formatted, whether or not anyone still reads the list.
            _ if self.check => say(&shown(Path::new(&script.name))).or(Ok(())).and(Err(Stop::Reported)),
            _ => disk::replace(path, &formatted, Readers::Usual).map_err(|error| Stop::cannot("write", path, &error)),
        }
    }
}

fn formatted(script: &Script) -> Result<String> {
    iql::format::format(&script.text).or_else(|errors| {
        let mut session = new_session(Options::default())?;
        Err(Stop::for_errors(&session.adopt_errors(script, &errors), &session))
    })
}
