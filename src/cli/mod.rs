//! The commands and their flags.

mod check;
mod cluster;
mod detach;
mod fmt;
mod golden;
mod graph;
mod init;
mod manual;
mod printer;
mod progress;
mod queue;
mod run;
mod runner;
mod screened;
pub mod scripts;
mod serve;
mod settings;
mod stop;
pub mod terminal;
mod token;
mod ui;
mod xrl;
mod xslt;

use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use iql::Script;

pub use runner::{Runner, new_session};
pub use settings::{Format, Limit, Settings};
pub use stop::{Result, Stop};

const EXAMPLES: &str = "\
Examples:
  iql                                    start the REPL
  iql orders.csv                         start it with a source `orders`
  iql run report.iql                     print a script's results as tables
  iql run -e 'sum [1, 2, 3]'             run statements
  iql run report.iql --format csv        print them for another program

Exit status: 0 done, 1 a fault in the script or its data, 2 a wrong call.";

/// A language for integrating data that can explain every row it makes. With no command, it starts the REPL.
#[derive(Parser)]
#[command(name = "iql", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Start the REPL with these data files as sources, and these scripts loaded
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "Options of the REPL")]
    settings: Settings,
    /// Keep messages and waiting instances in this folder [default: a temporary store]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a script and print its results
    Run(run::Run),
    /// Report every error and warning in scripts, without running them
    Check {
        /// The scripts; `-` is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Lay scripts out in the standard style, in place
    Fmt(fmt::Fmt),
    /// Write a small project to start from
    Init {
        /// The folder, which is made if need be
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Explore a script's views and trace their rows, in a browser
    Ui(ui::Ui),
    /// Write the graph of a script's recordsets, activities and attributes, without running it
    Graph(graph::Graph),
    /// Print how much each attribute depends on others, and how much depends on it
    Metrics(graph::Metrics),
    /// Transform an XML document with a stylesheet
    Xslt(xslt::Xslt),
    /// Carry changes between a script's systems, over HTTP
    Serve(Box<serve::Serve>),
    /// Print a new token for the server, or revoke tokens
    Token(token::Token),
    /// Show a store's queues, replay or drop parked messages, and trace delivered ones
    Queue(queue::Queue),
    /// Remove the slots, publications, triggers and tables that adaptors have made
    Detach(detach::Detach),
    /// Run a cluster's scheduler, or one of its workers
    #[command(subcommand)]
    Cluster(cluster::Process),
    /// Print an XRL+ script as a route
    Xrl(xrl::Xrl),
    /// Serve an editor, by the Language Server Protocol on standard input and output
    Lsp {
        /// Has no effect; some editors pass it
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Compare what scripts print with the .out files beside them
    Test {
        /// Scripts, or folders to search for .iql and .path files (those named `lib` are skipped)
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Write the .out files from what the scripts print now
        #[arg(long)]
        bless: bool,
    },
    /// Print a script that has a shell complete iql's commands and flags
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
    /// Print the manual page, for `iql man | man -l -`
    Man,
}

impl Arguments {
    pub fn execute(self) -> Result {
        match self.command {
            None => {
                self.files.first().into_iter().try_for_each(|file| expect_no_command(file))?;
                crate::repl::start(&self.files, self.settings, self.store)
            }
            Some(Command::Run(run)) => run.execute(),
            Some(Command::Check { files }) => check::check(&files),
            Some(Command::Fmt(fmt)) => fmt.execute(),
            Some(Command::Init { folder }) => init::init(&folder),
            Some(Command::Completions { shell }) => manual::completions(shell),
            Some(Command::Man) => manual::man(),
            Some(Command::Ui(ui)) => ui.execute(),
            Some(Command::Lsp { .. }) => crate::lsp::start(),
            Some(Command::Graph(graph)) => graph.execute(),
            Some(Command::Metrics(metrics)) => metrics.execute(),
            Some(Command::Xslt(xslt)) => xslt.execute(),
            Some(Command::Serve(serve)) => serve.execute(),
            Some(Command::Token(token)) => token.execute(),
            Some(Command::Queue(queue)) => queue.execute(),
            Some(Command::Detach(detach)) => detach.execute(),
            Some(Command::Cluster(process)) => process.execute(),
            Some(Command::Xrl(xrl)) => xrl.execute(),
            Some(Command::Test { paths, bless }) => golden::test(&paths, bless),
        }
    }
}

/// A bare word that names no file was meant as a command, and clap knows which is nearest.
fn expect_no_command(file: &Path) -> Result {
    if file.exists() || file.to_string_lossy().contains(['.', '/', ':']) {
        return Ok(());
    }
    let word = terminal::shown(file);
    let mut commands = Command::augment_subcommands(clap::Command::new("iql"));
    let error = match commands.find_subcommand(&word) {
        None => commands.try_get_matches_from(["iql", &word]).err(),
        Some(_) => Some(commands.error(ErrorKind::ArgumentConflict, format!("the options of `{word}` go after it"))),
    };
    let _ = error.map(|error| error.print());
    Err(Stop::WrongCall)
}

/// The script in a file, or on standard input for `-`.
pub fn read_script(path: &Path) -> Result<Script> {
    let script = match path.to_str() {
        Some("-") => Script::text_of(std::io::stdin()).map(|text| Script::new("<stdin>", text)),
        _ => Script::read(path),
    };
    script.map_err(|error| Stop::cannot("read", path, &error))
}
