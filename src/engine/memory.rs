//! How the memory budget is shared out.

use std::sync::Arc;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation};
use sysinfo::{MemoryRefreshKind, System};

#[derive(Clone)]
pub struct Memory {
    budget: usize,
    /// Rows at rest draw on this, and go to disk when it is empty.
    pool: Arc<dyn MemoryPool>,
}

impl Memory {
    /// The default is four fifths of the machine's memory, or of its container's.
    pub fn new(budget: Option<usize>) -> Self {
        let budget = budget.or_else(|| usize::try_from(installed()? / 5 * 4).ok()).unwrap_or(usize::MAX);
        Self { budget, pool: Arc::new(GreedyMemoryPool::new(budget / 5 * 2)) }
    }

    pub fn reserve(&self) -> MemoryReservation {
        MemoryConsumer::new("rows").register(&self.pool)
    }

    /// The most that results and indexes may take between statements.
    pub fn for_keeping(&self) -> usize {
        self.budget / 4
    }

    /// The most that the decoded pages of sources may.
    pub fn for_pages(&self) -> usize {
        self.budget / 4
    }

    /// The most that one join, grouping or sort may build its tables in.
    pub fn for_an_operator(&self) -> usize {
        self.budget / 4
    }
}

fn installed() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    Some(system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)).filter(|bytes| *bytes > 0)
}
