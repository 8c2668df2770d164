//! The handle through which another thread watches and cancels running work.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug, Default)]
pub struct Control(Arc<State>);

#[derive(Debug, Default)]
struct State {
    cancelled: AtomicBool,
    rows: AtomicU64,
    activity: Mutex<String>,
    notes: Mutex<Vec<String>>,
}

impl Control {
    /// Stops the running statement soon. The session and its definitions stay usable.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Relaxed)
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

    pub(crate) fn resume(&self) {
        self.0.cancelled.store(false, Relaxed);
    }

    pub(crate) fn begin(&self, activity: String) {
        *self.0.activity.lock().expect("no holder panics") = activity;
        self.0.rows.store(0, Relaxed);
    }

    pub(crate) fn count_rows(&self, rows: usize) {
        self.0.rows.fetch_add(rows as u64, Relaxed);
    }
}
