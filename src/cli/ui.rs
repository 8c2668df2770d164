//! `iql ui`.

use std::path::PathBuf;

use iql::explorer::Explorer;
use iql::{Code, Options, Script};

use super::run::Parameters;
use super::settings::Resources;
use super::{Result, Stop, terminal};

#[derive(clap::Args)]
pub struct Ui {
    /// The script; it is loaded again when it or its data change
    file: PathBuf,
    /// Listen on this port of 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    #[command(flatten)]
    parameters: Parameters,
    #[command(flatten)]
    resources: Resources,
}

impl Ui {
    pub fn execute(self) -> Result {
        Script::read(&self.file).map_err(|error| Stop::cannot("read", &self.file, &error))?;
        let Resources { threads, memory } = self.resources;
        let options = Options { parameters: self.parameters.given, threads, memory, ..Options::default() };
        let fault = |error: std::io::Error| Stop::Fault(error.to_string());
        let explorer = Explorer::new(self.file, options, self.port.unwrap_or(0)).map_err(fault)?;
        if let Some(problem) = explorer.problem() {
            terminal::tell(problem.text.trim_end());
            // Any other error can be mended in the script.
            if problem.code == Code::Call {
                return Err(Stop::WrongCall);
            }
        }
        // Nothing is written, so nothing has to be finished.
        let _ = ctrlc::set_handler(|| std::process::exit(0));
        terminal::say(&explorer.url().map_err(fault)?)?;
        terminal::tell("Open this address in a browser. Ctrl-C stops the explorer.");
        explorer.run().map_err(fault)
    }
}
