//! `iql cluster`, and `--cluster`. A build without the feature knows them too, to say what it lacks.

use clap::{Args, Subcommand};
use iql::Session;

use super::settings::Resources;
use super::{Result, Stop};

#[derive(Subcommand)]
pub enum Process {
    /// Share out the jobs of `iql run --cluster` among workers
    Scheduler {
        /// Listen here; port 0 picks one. Whoever reaches it can read what the workers can
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50050")]
        listen: String,
        #[command(flatten)]
        name: Name,
    },
    /// Work for a scheduler
    Worker {
        /// The scheduler to work for
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50050")]
        scheduler: String,
        /// Listen here, and on one more port that it picks
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
        listen: String,
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        resources: Resources,
    },
}

#[derive(Args)]
pub struct Name {
    /// The name by which other machines reach this one [default: the address listened on]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
}

fn wrong_call(message: String) -> Stop {
    Stop::Fault(message).report();
    Stop::WrongCall
}

#[cfg(feature = "cluster")]
impl Process {
    pub fn execute(self) -> Result {
        use iql::cluster::{Cluster, Listen, scheduler, worker};
        let say = |line: String| drop(super::terminal::say(&line));
        let served = match self {
            Self::Scheduler { listen: address, name: Name { host } } => {
                scheduler(&Listen { address, host }, |address| say(format!("listening on df://{address}")))
            }
            Self::Worker {
                scheduler,
                listen: address,
                name: Name { host },
                resources: Resources { threads, memory },
            } => {
                let cluster = Cluster::at(&scheduler).map_err(|error| wrong_call(format!("--scheduler: {error}")))?;
                worker(cluster, &Listen { address, host }, threads, memory, |address| {
                    say(format!("listening on {address}"))
                })
            }
        };
        served.map_err(Stop::Fault)
    }
}

#[cfg(feature = "cluster")]
pub fn join(session: &mut Session, address: &str) -> Result {
    let cluster = iql::cluster::Cluster::at(address).map_err(|error| wrong_call(format!("--cluster: {error}")))?;
    session.use_cluster(cluster).map_err(Stop::Fault)
}

#[cfg(not(feature = "cluster"))]
const LACKING: &str = "this iql was built without the feature `cluster`; install it with `--features cluster`";

#[cfg(not(feature = "cluster"))]
impl Process {
    pub fn execute(self) -> Result {
        Err(wrong_call(LACKING.into()))
    }
}

#[cfg(not(feature = "cluster"))]
pub fn join(_: &mut Session, _: &str) -> Result {
    Err(wrong_call(LACKING.into()))
}
