//! One system's share of the server, so that it cannot crowd out the others.

use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::Settings;
use super::refusal::{Refusal, Result};
use super::state::locked;

const SECOND: Duration = Duration::from_secs(1);
/// An answer takes no further message once it has so many bytes of bodies.
pub const ANSWER_BYTES: usize = 4 << 20;

pub struct Gate {
    /// Notified when the system's queue has grown.
    pub delivered: Notify,
    /// The bodies of its requests.
    pub incoming: Room,
    /// The answers that it has yet to read.
    pub outgoing: Room,
    requests: Semaphore,
    max_requests: NonZero<u16>,
    /// When its messages so far would all have come, at its rate.
    paid_until: Mutex<Instant>,
}

/// Bytes of memory, which are waited for in turn.
pub struct Room {
    free: Arc<Semaphore>,
    patience: Duration,
}

impl Room {
    pub async fn take(&self, bytes: u32) -> Result<OwnedSemaphorePermit> {
        let taken = tokio::time::timeout(self.patience, self.free.clone().acquire_many_owned(bytes)).await;
        let refusal = |_| Refusal::too_fast("this system's earlier requests are still under way", SECOND);
        Ok(taken.map_err(refusal)?.expect("it is never closed"))
    }
}

impl Gate {
    pub fn new(settings: &Settings) -> Self {
        let Settings { max_body, max_requests, timeout, .. } = *settings;
        let room = |bytes| Room { free: Arc::new(Semaphore::new(bytes)), patience: timeout };
        Self {
            delivered: Notify::new(),
            incoming: room(2 * max_body as usize),
            outgoing: room(4 * ANSWER_BYTES),
            requests: Semaphore::new(max_requests.get().into()),
            max_requests,
            paid_until: Mutex::new(Instant::now()),
        }
    }

    pub fn enter(&self) -> Result<SemaphorePermit<'_>> {
        let reason = || format!("a system may have {} requests open at once", self.max_requests);
        self.requests.try_acquire().map_err(|_| Refusal::too_fast(reason(), SECOND))
    }

    /// A system may be a second ahead of its rate. A request of any size may take it past that, and the next one waits.
    pub fn pay_for(&self, messages: usize, max_rate: Option<NonZero<u32>>) -> Result<()> {
        let Some(rate) = max_rate else { return Ok(()) };
        let (mut paid_until, now) = (locked(&self.paid_until), Instant::now());
        let ahead = paid_until.saturating_duration_since(now);
        if ahead > SECOND {
            return Err(Refusal::too_fast(format!("a system may send {rate} messages a second"), ahead - SECOND));
        }
        *paid_until = now + ahead + SECOND.mul_f64(messages as f64 / f64::from(rate.get()));
        Ok(())
    }
}
