//! What a caller chooses for a session.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    /// How many threads to compute on. The default is one a core.
    pub threads: Option<NonZero<usize>>,
    /// How many bytes to work in. Past that, rows go to disk. The default is four fifths of the machine's memory.
    pub memory: Option<usize>,
    /// The most rows to fetch of each result and pool. Counts are always whole.
    pub limit: Option<usize>,
    /// Turning this off runs everything as written, on one thread. It never changes an answer.
    pub optimize: bool,
    /// Whether a query keeps what its trace will need, and a view that is traced again gets an index. It never changes an answer.
    pub index: bool,
    /// Values for the scripts' `param` statements, by name, as a command line spells them.
    pub parameters: Vec<(String, String)>,
    /// The names of the targets to write. Without any, a script writes all of its own.
    pub select: Vec<String>,
    pub writes: Writes,
    /// Whether the [`Report`](super::Report) has every activity that a script declares, and not just those that its targets read.
    pub counts_all: bool,
    /// The folder of the store that `send` and `receive` use. Without one, they have a temporary store.
    pub store: Option<PathBuf>,
    /// The folder of a store that keeps the columns of systems' tables, for when a database cannot be reached.
    pub tables_store: Option<PathBuf>,
    /// How long a step of a route may take for one message.
    pub step_timeout: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        let (threads, memory, limit, parameters, select, writes, counts_all) = Default::default();
        Self {
            threads,
            memory,
            limit,
            optimize: true,
            index: true,
            parameters,
            select,
            writes,
            counts_all,
            store: None,
            tables_store: None,
            step_timeout: None,
        }
    }
}

/// What a run writes. The rest is computed, and tried against its format or its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writes {
    #[default]
    Everything,
    Exports,
    Nothing,
}
