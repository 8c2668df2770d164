//! Has the one session answer one question at a time, and replaces it when the script or its data change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::ask::{Explored, Question};
use crate::session::explore::{Exploration, Problem};
use crate::{Control, Options, Script};

/// How often the files are looked at.
const WATCH: Duration = Duration::from_millis(250);

pub struct Desk {
    path: PathBuf,
    options: Options,
    /// The last version that loaded.
    explored: Arc<tokio::sync::Mutex<Option<Explored>>>,
    /// What can be told while the session is at work.
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    /// How many versions have loaded.
    version: usize,
    problem: Option<Problem>,
    /// When a script that does not load is tried again. What mends it may be in any file.
    retry: Option<Instant>,
    control: Control,
}

impl Desk {
    pub fn new(path: PathBuf, options: Options) -> Self {
        let desk = Self { path, options, explored: Arc::default(), status: Mutex::default() };
        desk.refresh(&mut desk.explored.blocking_lock());
        desk
    }

    fn known(&self) -> MutexGuard<'_, Status> {
        self.status.lock().expect("no holder panics")
    }

    pub fn problem(&self) -> Option<Problem> {
        self.known().problem.clone()
    }

    pub fn status(&self) -> Value {
        let Status { version, problem, control, .. } = &*self.known();
        let (script, problem) = (self.path.display().to_string(), problem.as_ref().map(|problem| &problem.text));
        let (doing, rows) = control.progress();
        json!({"script": script, "version": version, "problem": problem, "doing": doing, "rowsRead": rows})
    }

    fn refresh(&self, explored: &mut Option<Explored>) {
        let (retry, old) = (self.known().retry, explored.as_ref().map(|explored| &explored.exploration));
        let is_stale = retry.map_or_else(|| old.is_none_or(Exploration::is_stale), |retry| retry <= Instant::now());
        if !is_stale && (retry.is_some() || !old.is_some_and(Exploration::is_worn)) {
            return;
        }
        let started = Instant::now();
        let unreadable = |error| Problem::new(format!("cannot read {}: {error}", self.path.display()));
        let loaded = Script::read(&self.path).map_err(unreadable);
        match loaded.and_then(|script| Exploration::new(&script, self.options.clone())) {
            Ok(exploration) => {
                let (version, control) = (self.known().version + usize::from(is_stale), exploration.control());
                *explored = Some(Explored::new(exploration));
                *self.known() = Status { version, problem: None, retry: None, control };
            }
            Err(problem) => {
                let (mut status, pause) = (self.known(), (10 * started.elapsed()).min(Duration::from_secs(5)));
                (status.problem, status.retry) = (Some(problem), Some(Instant::now() + pause));
            }
        }
    }

    pub async fn watch(self: Arc<Self>) {
        loop {
            let started = Instant::now();
            if let Ok(mut explored) = self.explored.clone().try_lock_owned() {
                let desk = self.clone();
                let _ = spawn_blocking(move || desk.refresh(&mut explored)).await;
            }
            // Looking at thousands of files takes a while.
            sleep(WATCH.max(started.elapsed().min(8 * WATCH))).await;
        }
    }

    /// Dropping this, as happens when the page no longer waits, cancels the work.
    pub async fn ask(self: Arc<Self>, question: Question) -> Result<Value, Problem> {
        let (mut explored, desk) = (self.explored.clone().lock_owned().await, self.clone());
        // The turn is handed back, so that it lasts until the last cancellation.
        let mut work = spawn_blocking(move || {
            desk.refresh(&mut explored);
            let answer = explored.as_mut().map(|explored| explored.answer(question));
            (answer.unwrap_or_else(|| Err(desk.problem().expect("it loads, or there is a problem"))), explored)
        });
        let (mut reply, answer) = oneshot::channel();
        tokio::spawn(async move {
            tokio::select! {
                done = &mut work => return drop(done.map(|(answer, _)| reply.send(answer))),
                () = reply.closed() => {}
            }
            // Each statement starts afresh, so once is not enough.
            while timeout(Duration::from_millis(10), &mut work).await.is_err() {
                self.known().control.cancel();
            }
        });
        answer.await.unwrap_or_else(|_| Err(Problem::new("iql failed; this is a fault in iql, please report it")))
    }
}
