//! Runs plans on Apache DataFusion Ballista. A plan is cut into fragments at the places where rows have to change hands.
//! Ballista schedules the fragments and shuffles their rows, and a worker runs each with an engine of its own.

mod client;
mod fragment;
mod groups;
mod join;
mod operator;
mod part;
mod process;
mod spread;
mod travel;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use datafusion_common::DataFusionError;
use datafusion_physical_plan::ExecutionPlan;

use super::Engine;
use super::failure::wrap;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::io::Recipe;
use crate::siql::SourceId;
pub(crate) use client::Client;
pub use process::{Listen, scheduler, worker};
pub(crate) use spread::Away;

type Plan = Arc<dyn ExecutionPlan>;

/// The most bytes in one message between the processes, and so in the plan of a job.
const MESSAGE_BYTES: u32 = 256 << 20;

/// A cluster, and how to divide work with it. Neither number changes an answer.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The scheduler's host and port.
    pub scheduler: String,
    /// A result of at most this many rows comes back at once, since working on it costs less than another job.
    pub few_rows: usize,
    /// One side of a join goes whole to every task if it has at most this many bytes. Otherwise both sides are shuffled.
    pub broadcast_bytes: usize,
}

impl Cluster {
    /// The scheduler is `df://HOST:PORT`, or just `HOST:PORT`.
    pub fn at(address: &str) -> Result<Self, String> {
        let scheduler = address.strip_prefix("df://").unwrap_or(address).trim_end_matches('/');
        match scheduler.rsplit_once(':') {
            Some((host, port)) if !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok() => {
                Ok(Self { scheduler: scheduler.into(), few_rows: 20_000, broadcast_bytes: 16 << 20 })
            }
            _ => Err("expected a scheduler's address, such as df://127.0.0.1:50050".into()),
        }
    }
}

impl Engine {
    /// Tells the cluster, if there is one, how workers open the sources that they can read.
    pub fn share_sources(&mut self, recipes: impl FnOnce() -> HashMap<SourceId, Recipe>) {
        if let Some(client) = &mut self.cluster {
            client.recipes = recipes();
        }
    }
}

/// A failure of the cluster, which another try may not meet.
fn trouble(title: impl Display, hint: &str) -> DataFusionError {
    wrap(Diagnostic::new(Code::Cluster, title.to_string(), Span::default(), "while running this").hint(hint))
}

/// The innermost cause, which is the one in plain words.
fn root_cause(error: &dyn std::error::Error) -> String {
    crate::text::cause(std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error))
}
