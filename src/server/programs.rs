//! Runs the programs of `exec` beside the hub: those of one dependency one at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::committer::Job;
use super::state::State;
use crate::Control;
use crate::propagate::{Result, Store};

const MOST_AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Programs {
    /// By dependency, until the store knows how its program ended.
    running: HashMap<String, JoinHandle<()>>,
    control: Control,
}

impl Programs {
    /// Starts those that are next, the oldest first.
    pub fn start(&mut self, store: &Store, state: &Arc<State>) -> Result<()> {
        let mut tasks = store.next_tasks()?;
        tasks.retain(|task| !self.running.contains_key(&task.dependency));
        tasks.sort_by_key(|task| task.id);
        for task in tasks.into_iter().take(MOST_AT_ONCE - self.running.len()) {
            let (dependency, state, control) = (task.dependency.clone(), state.clone(), self.control.clone());
            let thread = std::thread::spawn(move || {
                let failure = task.run(state.settings().exec_timeout, &control).err();
                state.submit(Job::Done(task, failure));
            });
            self.running.insert(dependency, thread);
        }
        Ok(())
    }

    pub fn note_done(&mut self, dependency: &str) {
        self.running.remove(dependency);
    }

    pub fn are_done(&self) -> bool {
        self.running.is_empty()
    }

    /// Those that it stops run again when the server next starts.
    pub fn stop(self) {
        self.control.cancel();
        self.running.into_values().for_each(|thread| drop(thread.join()));
    }
}
