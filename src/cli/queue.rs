//! `iql queue`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use iql::output::{Style, counted, escaped, write_table};
use iql::propagate::{Provenance, Resolution, Store, plain};
use iql::server::report;
use iql::{Answer, Outcome, Rows};

use super::settings::TableOrJson;
use super::{Result, Stop, terminal};

#[derive(Args)]
pub struct Queue {
    #[command(subcommand)]
    command: Option<Command>,
    // A global flag reaches the top command too, so its id must differ from those of the REPL.
    /// The folder of the store, which a server may be using
    #[arg(id = "queue store", long = "store", value_name = "DIR", global = true)]
    store: Option<PathBuf>,
    /// How to print; `json` gives a line for each row
    #[arg(id = "queue format", long = "format", value_name = "FORMAT", global = true)]
    #[arg(value_enum, default_value_t = TableOrJson::Table)]
    format: TableOrJson,
}

#[derive(Subcommand)]
enum Command {
    /// Show how many messages wait for each system; this is the default
    #[command(alias = "list")]
    Depths,
    /// List the parked messages with their reasons, the oldest first
    Parked {
        /// List at most N
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: usize,
        /// List only those after this one
        #[arg(long, value_name = "ID", default_value_t = 0)]
        after: i64,
    },
    /// List the rows on which published views fail, the oldest first
    Faults {
        /// List at most N
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: usize,
    },
    /// Try parked messages again, and then those held behind them
    Replay(Chosen),
    /// Give parked messages up, and go on with those held behind them
    Drop(Chosen),
    /// Have a system's adaptor and views send all of their rows again, and delete those that are gone
    Snapshot { system: String },
    /// Show the messages, dependency and script version that made a delivered message
    Trace { system: String, seq: i64 },
    /// Print the files of a version of the script
    Script { version: i64 },
}

#[derive(Args)]
#[command(group = ArgGroup::new("chosen").required(true))]
struct Chosen {
    /// The ids that `iql queue parked` shows
    #[arg(group = "chosen", value_name = "ID")]
    ids: Vec<i64>,
    /// All that are parked
    #[arg(long, group = "chosen")]
    all: bool,
}

pub fn existing_store(folder: &Path) -> Result<Store> {
    if !Store::exists(folder) {
        return Err(Stop::Fault(format!("there is no store in {}", folder.display())));
    }
    Ok(Store::open(folder)?)
}

impl Queue {
    pub fn execute(self) -> Result {
        // clap cannot require a flag that may stand on either side of a subcommand.
        let Some(folder) = &self.store else {
            Self::augment_args(clap::Command::new("iql queue"))
                .error(clap::error::ErrorKind::MissingRequiredArgument, "`--store DIR` is required")
                .exit()
        };
        let store = existing_store(folder)?;
        match self.command.as_ref().unwrap_or(&Command::Depths) {
            Command::Depths => {
                self.show(&store.depths()?, report::depth, report::depth_table)?;
                if let (_, parked @ 1..) = store.waiting_and_parked()? {
                    terminal::tell(&format!(
                        "Note: {} parked; see `iql queue parked`",
                        counted(parked as usize, "message")
                    ));
                }
                for (destination, count) in store.fault_counts()?.into_iter().filter(|(_, count)| *count > 0) {
                    let (destination, rows) = (escaped(&destination), counted(count as usize, "row"));
                    terminal::tell(&format!(
                        "Note: the view for `{destination}` fails on {rows}; see `iql queue faults`"
                    ));
                }
                Ok(())
            }
            Command::Faults { limit } => self.show(&store.faults(*limit)?, report::fault, report::fault_table),
            Command::Parked { limit, after } => {
                let parked = store.parked(*after, limit.saturating_add(1))?;
                self.show(&parked[..parked.len().min(*limit)], report::parked, report::parked_table)?;
                if parked.len() > *limit {
                    terminal::tell("Note: more are parked; `--limit` and `--after` show them");
                }
                Ok(())
            }
            Command::Replay(chosen) => chosen.mark(&store, Resolution::Replay, "replayed"),
            Command::Drop(chosen) => chosen.mark(&store, Resolution::Drop, "dropped"),
            Command::Snapshot { system } if store.ask_for_snapshot(system)? => {
                terminal::say("the snapshot will start within a second, or when the adaptor next runs")
            }
            Command::Snapshot { system } => Err(Stop::Fault(format!(
                "no adaptor has read a system `{}`, and no view is published to it",
                escaped(system)
            ))),
            Command::Trace { system, seq } => {
                let provenance =
                    store.provenance(system, *seq)?.ok_or_else(|| Stop::Fault(report::not_kept(system, *seq)))?;
                if self.format == TableOrJson::Table {
                    let Provenance { message, dependency, version, at, .. } = &provenance;
                    terminal::say(&escaped(&format!(
                        "{} to {system}.{}: {}",
                        message.action,
                        message.schema,
                        plain(&message.body)
                    )))?;
                    let (dependency, at) = (escaped(dependency), report::time(*at));
                    terminal::say(&format!(
                        "made at {at} by `{dependency}` in version {version} of the script, from\n"
                    ))?;
                }
                self.show(&[provenance], report::provenance, |all| report::logged_table(&all[0].causes))
            }
            Command::Script { version } => match store.script(*version)? {
                files if files.is_empty() => Err(Stop::Fault(report::no_version(*version))),
                files if self.format == TableOrJson::Json => {
                    terminal::say(report::lines(&files, report::file).trim_end())
                }
                files => {
                    files.iter().try_for_each(|(name, text)| terminal::say(&format!("# {}\n{text}", escaped(name))))
                }
            },
        }
    }

    fn show<T>(&self, items: &[T], line: fn(&T, &mut String), table: fn(&[T]) -> Rows) -> Result {
        let mut out = BufWriter::new(io::stdout().lock());
        let written = match self.format {
            TableOrJson::Json => out.write_all(report::lines(items, line).as_bytes()),
            TableOrJson::Table => {
                let outcome =
                    Outcome { answer: Answer::Bag(table(items)), partial: Vec::new(), elapsed: Duration::ZERO };
                write_table(
                    &mut out,
                    &outcome,
                    &Style { colour: terminal::has_colour(&io::stdout()), ..Style::default() },
                )
            }
        };
        written.and_then(|()| out.flush()).map_err(Stop::of_output)
    }
}

impl Chosen {
    fn mark(&self, store: &Store, resolution: Resolution, outcome: &str) -> Result {
        let (mut count, mut missing) = (if self.all { store.resolve(None, resolution)? } else { 0 }, Ok(()));
        for id in &self.ids {
            match store.resolve(Some(*id), resolution)? {
                0 => {
                    Stop::Fault(report::not_parked(*id)).report();
                    missing = Err(Stop::Reported);
                }
                marked => count += marked,
            }
        }
        let when = "within a second, or when a server next starts";
        if count > 0 || self.all {
            terminal::say(&format!("{} will be {outcome} {when}", counted(count, "message")))?;
        }
        missing
    }
}
