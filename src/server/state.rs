//! What the threads of a server share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use tokio::sync::{Notify, Semaphore, oneshot, watch};

use super::committer::Job;
use super::console::LazyCatalog;
use super::gate::Gate;
use super::metrics::Metrics;
use super::refusal::{Refusal, Result};
use super::{Origin, Settings};
use crate::propagate::{self, Network, Store};
use crate::{Control, Script};

/// How many bytes of requests may be in memory as checked messages, which take several times as much.
pub const INTAKE_BYTES: usize = 2 << 20;

pub type Shared = axum::extract::State<Arc<State>>;

pub struct State {
    pub origin: Origin,
    pub metrics: Metrics,
    pub intake: Arc<Semaphore>,
    /// Notified while the script on disk is not the one that runs.
    pub stale: Notify,
    /// Held while a script is being loaded.
    pub loading: tokio::sync::Mutex<()>,
    /// Held while a query is being answered.
    pub querying: Arc<tokio::sync::Mutex<()>>,
    /// Held while an edit is being checked or tried.
    pub drafting: Arc<tokio::sync::Mutex<()>>,
    /// Held from the check of an edit until it runs.
    pub editing: tokio::sync::Mutex<()>,
    /// Why the script on disk is not the one that runs, if it is faulty.
    pub refusal: Mutex<Option<String>>,
    pub stopping: watch::Sender<bool>,
    /// The settings as the command line gave them.
    pub started_with: Arc<Settings>,
    settings: Mutex<Arc<Settings>>,
    jobs: mpsc::Sender<Job>,
    current: Mutex<Current>,
    /// By system; the administrator's has none.
    gates: Mutex<HashMap<Option<String>, Arc<Gate>>>,
    /// The connections to the store that are not in use.
    readers: Mutex<Vec<Store>>,
}

/// The script that runs.
#[derive(Clone, Default)]
pub struct Current {
    pub network: Arc<Network>,
    pub control: Control,
    pub script: Option<Script>,
    pub version: i64,
    pub catalog: Option<Arc<LazyCatalog>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// Does work that takes time on a thread of its own.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Refusal::internal())?
}

impl State {
    pub fn new(settings: Settings, origin: Origin, jobs: mpsc::Sender<Job>) -> Self {
        let (stale, loading, querying, stopping, current, gates, readers) = Default::default();
        let ((drafting, editing, refusal), started_with) = (Default::default(), Arc::new(settings));
        Self {
            settings: Mutex::new(started_with.clone()),
            started_with,
            origin,
            metrics: Metrics::new(),
            intake: Arc::new(Semaphore::new(INTAKE_BYTES)),
            stale,
            loading,
            querying,
            drafting,
            editing,
            refusal,
            stopping,
            jobs,
            current,
            gates,
            readers,
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        locked(&self.settings).clone()
    }

    pub fn tune(&self, change: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        change(Arc::make_mut(&mut locked(&self.settings)))
    }

    pub fn current(&self) -> Current {
        locked(&self.current).clone()
    }

    pub fn set_current(&self, current: Current) {
        *locked(&self.current) = current;
    }

    pub fn gate(&self, system: Option<&str>) -> Arc<Gate> {
        let new = || Arc::new(Gate::new(&self.settings()));
        locked(&self.gates).entry(system.map(str::to_owned)).or_insert_with(new).clone()
    }

    /// Once the hub has stopped, the job is dropped.
    pub fn submit(&self, job: Job) {
        let _ = self.jobs.send(job);
    }

    /// Gives the hub a job, and waits for its answer.
    pub async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.submit(job(reply));
        answer.await.map_err(|_| propagate::Error::Cancelled)?
    }

    pub async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Store) -> propagate::Result<T> + Send + 'static,
    ) -> Result<T> {
        let state = self.clone();
        aside(move || {
            let idle = locked(&state.readers).pop();
            let store = idle.map_or_else(|| Store::open(&state.settings().store), Ok)?;
            let outcome = work(&store);
            locked(&state.readers).push(store);
            Ok(outcome?)
        })
        .await
    }

    pub async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }
}
