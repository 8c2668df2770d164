//! The handle through which another thread watches and cancels running work.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// The reasons to stop, as bits.
const CANCELLED: u8 = 1;
const OVERDUE: u8 = 2;

/// How often a wait looks whether it is cancelled.
const POLL: Duration = Duration::from_millis(20);

/// Why confined work cannot read a URL.
pub const NOT_FETCHED: &str = "an editor does not fetch it";

#[derive(Clone, Debug, Default)]
pub struct Control(Arc<State>);

#[derive(Debug, Default)]
struct State {
    stops: AtomicU8,
    is_confined: AtomicBool,
    deadline: Mutex<Option<Instant>>,
    watcher: OnceLock<Thread>,
    rows: AtomicU64,
    activity: Mutex<String>,
    notes: Mutex<Vec<String>>,
}

impl Control {
    /// Stops the running statement soon. The session and its definitions stay usable.
    pub fn cancel(&self) {
        self.0.stops.fetch_or(CANCELLED, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.stops.load(Relaxed) != 0
    }

    /// What is being done, such as `reading orders.csv`, and the rows read for it so far.
    pub fn progress(&self) -> (String, u64) {
        let activity = self.0.activity.lock().expect("no holder panics").clone();
        (activity, self.0.rows.load(Relaxed))
    }

    /// What users should hear of that is no result and no error, such as rows set aside. Each is given once.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.notes.lock().expect("no holder panics"))
    }

    pub(crate) fn note(&self, note: String) {
        self.0.notes.lock().expect("no holder panics").push(note);
    }

    /// Confined work fetches no document and keeps no cache on disk.
    pub(crate) fn confine(&self, is_confined: bool) {
        self.0.is_confined.store(is_confined, Relaxed);
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.0.is_confined.load(Relaxed)
    }

    pub(crate) fn resume(&self) {
        self.0.stops.store(0, Relaxed);
    }

    /// Waits for the work, and gives nothing if it is cancelled first.
    pub(crate) fn wait<T>(&self, runtime: &Runtime, work: impl Future<Output = T>) -> Option<T> {
        let cancelled = async {
            while !self.is_cancelled() {
                tokio::time::sleep(POLL).await;
            }
        };
        runtime.block_on(async {
            tokio::select! {
                biased;
                outcome = work => Some(outcome),
                () = cancelled => None,
            }
        })
    }

    /// Does work that is cancelled once it has taken so long. Then it gives nothing.
    pub(crate) fn within<T>(&self, time: Duration, work: impl FnOnce() -> T) -> Option<T> {
        let set = |deadline| *self.0.deadline.lock().expect("no holder panics") = deadline;
        set(Instant::now().checked_add(time));
        let state = Arc::downgrade(&self.0);
        self.0.watcher.get_or_init(|| thread::spawn(move || watch(&state)).thread().clone()).unpark();
        let done = catch_unwind(AssertUnwindSafe(work));
        set(None);
        let is_overdue = self.0.stops.fetch_and(!OVERDUE, Relaxed) == OVERDUE;
        Some(done.unwrap_or_else(|panic| resume_unwind(panic))).filter(|_| !is_overdue)
    }

    pub(crate) fn begin(&self, activity: String) {
        *self.0.activity.lock().expect("no holder panics") = activity;
        self.0.rows.store(0, Relaxed);
    }

    pub(crate) fn count_rows(&self, rows: usize) {
        self.0.rows.fetch_add(rows as u64, Relaxed);
    }
}

/// Looks at the clock for work that only looks at a flag. It sleeps between looks, since waking it for each piece of work
/// would cost more than most of them take.
fn watch(state: &Weak<State>) {
    while let Some(state) = state.upgrade() {
        let deadline = state.deadline.lock().expect("no holder panics");
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            state.stops.fetch_or(OVERDUE, Relaxed);
        }
        let is_idle = deadline.is_none();
        drop(deadline);
        drop(state);
        if is_idle {
            thread::park();
        }
        thread::sleep(Duration::from_millis(10));
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.watcher.get().into_iter().for_each(Thread::unpark);
    }
}
