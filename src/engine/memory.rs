//! How the memory budget is shared out.

use std::fmt;
use std::sync::Arc;

use datafusion_execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation};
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

    #[cfg(feature = "cluster")]
    pub fn budget(&self) -> usize {
        self.budget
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

/// The pool of DataFusion's operators. One that can spill does so past its share, which leaves room for merging: that
/// cannot spill, and holds a second copy of the keys.
#[derive(Debug)]
pub struct SpillPool {
    all: GreedyMemoryPool,
    share: usize,
}

impl SpillPool {
    pub fn new(room: usize, threads: usize) -> Self {
        Self { all: GreedyMemoryPool::new(room.saturating_mul(2)), share: room / threads }
    }
}

impl fmt::Display for SpillPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}

impl MemoryPool for SpillPool {
    fn name(&self) -> &str {
        "spilling"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.all.grow(reservation, additional)
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.all.shrink(reservation, shrink)
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> datafusion_common::Result<()> {
        if reservation.consumer().can_spill() && reservation.size() + additional > self.share {
            return datafusion_common::resources_err!("an operator needs over {} bytes", self.share);
        }
        self.all.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.all.reserved()
    }
}

fn installed() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    Some(system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)).filter(|bytes| *bytes > 0)
}
