//! `iql detach`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use iql::Options;
use iql::output::escaped;

use super::queue::existing_store;
use super::run::Parameters;
use super::runner::new_session;
use super::{Result, Stop, read_script, terminal};

#[derive(Args)]
#[command(group = ArgGroup::new("whose").required(true))]
pub struct Detach {
    /// The script that says where the systems are
    file: PathBuf,
    /// Only these systems
    #[arg(value_name = "SYSTEM")]
    systems: Vec<String>,
    /// Remove what was made for this store, which no server may be using
    #[arg(long, group = "whose", value_name = "DIR")]
    store: Option<PathBuf>,
    /// Remove what was made for systems of these names with any store, such as one that is lost
    #[arg(long, group = "whose")]
    any_store: bool,
    #[command(flatten)]
    parameters: Parameters,
}

impl Detach {
    pub fn execute(self) -> Result {
        let script = read_script(&self.file)?;
        self.store.as_deref().map(existing_store).transpose()?;
        let mut session = new_session(Options { parameters: self.parameters.given, ..Options::default() })?;
        let lines = session.detach(&script, &self.systems, self.store.as_deref());
        match &lines.map_err(|errors| Stop::for_errors(&errors, &session))?[..] {
            [] => terminal::say("there was nothing to remove"),
            lines => lines.iter().try_for_each(|line| terminal::say(&escaped(line))),
        }
    }
}
