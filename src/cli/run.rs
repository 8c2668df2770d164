//! `iql run`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use iql::{Options, Script, Writes};

use super::{Result, Runner, Settings, read_script};

#[derive(Args)]
#[command(group = ArgGroup::new("script").required(true))]
pub struct Run {
    /// The script; `-` is standard input
    #[arg(group = "script")]
    file: Option<PathBuf>,
    /// Run these statements instead of a file
    #[arg(short = 'e', long = "eval", group = "script", allow_hyphen_values = true)]
    statements: Option<String>,
    #[command(flatten)]
    parameters: Parameters,
    /// Write only this target; may be repeated
    #[arg(long, value_name = "TARGET")]
    select: Vec<String>,
    /// Compute, assert and report, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Keep messages and waiting instances in this folder [default: a temporary store]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Have a cluster's workers read the files and compute, given its scheduler as df://HOST:PORT
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
pub struct Parameters {
    /// Give the script's `param NAME` another value
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    pub given: Vec<(String, String)>,
}

pub fn parameter(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

impl Run {
    pub fn execute(self) -> Result {
        let script = match self.file {
            Some(file) => read_script(&file)?,
            None => Script::new("<eval>", self.statements.unwrap_or_default()),
        };
        let writes = if self.dry_run { Writes::Nothing } else { Writes::Everything };
        let (parameters, select) = (self.parameters.given, self.select);
        let options = Options { parameters, select, writes, counts_all: true, store: self.store, ..Options::default() };
        let mut runner = Runner::new(self.settings, options)?;
        self.cluster.iter().try_for_each(|address| super::cluster::join(&mut runner.session, address))?;
        let control = runner.session.control();
        // Without the handler, Ctrl-C still ends the process.
        let _ = ctrlc::set_handler(move || {
            // A second Ctrl-C does not wait for the first to take effect.
            if control.is_cancelled() { std::process::exit(1) } else { control.cancel() }
        });
        runner.run(&script)
    }
}
