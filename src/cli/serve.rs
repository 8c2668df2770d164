//! `iql serve`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use iql::server::{Loaded, Origin, Server, Settings};
use iql::{Options, Script};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::run::Parameters;
use super::runner::new_session;
use super::settings::Resources;
use super::{Result, Stop, terminal};

#[derive(Args)]
pub struct Serve {
    /// The script of systems and dependencies; it is loaded again when it changes
    file: PathBuf,
    #[command(flatten)]
    parameters: Parameters,
    #[command(flatten)]
    resources: Resources,
    /// The least that is logged: error, warn, info, or debug for every request
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// How to write the log, which goes to standard error [default: text on a terminal, else json]
    #[arg(long, value_enum, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    pub fn execute(self) -> Result {
        // Past `ulimit -f`, a write then fails instead of ending the process. The threads to come inherit this.
        #[cfg(unix)]
        let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGXFSZ).thread_block();
        // Huge pages would add a fifth to a server's memory, and nothing to its speed.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_thp_disable(true);
        self.start_log();
        let Resources { threads, memory } = self.resources;
        let (parameters, step_timeout) = (self.parameters.given, Some(self.settings.step_timeout));
        let tables_store = Some(self.settings.store.clone());
        let options = Options { parameters, threads, memory, step_timeout, tables_store, ..Options::default() };
        let script = Script::read(&self.file).map_err(|error| Stop::cannot("read", &self.file, &error))?;
        let mut session = new_session(options.clone())?;
        let network = session.network(&script).map_err(|errors| Stop::for_errors(&errors, &session))?;
        let fault = |error: io::Error| Stop::Fault(error.to_string());
        let origin = Origin { path: self.file, options };
        let server = Server::new(origin, Loaded { session, network }, self.settings).map_err(fault)?;
        let stop = server.stopper();
        // A second signal does not wait for the first to take effect. Neither loses anything.
        let _ = ctrlc::set_handler(move || {
            if stop() {
                std::process::exit(1)
            }
        });
        terminal::say(&format!("listening on {}", server.url().map_err(fault)?))?;
        // Whoever has started it may have read the first line and closed the pipe.
        let _ = terminal::say(&format!("the console is at {}", server.console_url().map_err(fault)?));
        server.run();
        Ok(())
    }

    /// What the libraries would log is left out, since it may quote a request.
    fn start_log(&self) {
        let is_text = self.log_format.map_or(io::stderr().is_terminal(), |format| format == LogFormat::Text);
        let lines =
            tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
        let lines = if is_text { lines.boxed() } else { lines.json().flatten_event(true).boxed() };
        let log = tracing_subscriber::registry().with(lines).with(Targets::new().with_target("iql", self.log_level));
        let _ = tracing::subscriber::set_global_default(log);
    }
}
