//! How many messages have come and gone lately, for the console's rates.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Instant;

use super::state::locked;

/// It counts in so many slots, each of so many seconds.
pub const SLOTS: usize = 150;
pub const SLOT_SECONDS: u64 = 2;

#[derive(Clone, Copy)]
pub enum Direction {
    In,
    Out,
}

/// For each direction, the messages in each slot that has ended, the oldest first.
pub type Series = [[u64; SLOTS]; 2];
/// The number of each slot with any messages, and its count for each direction.
type Counts = VecDeque<(u64, [u64; 2])>;

pub struct Traffic {
    started: Instant,
    systems: Mutex<HashMap<String, Counts>>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self { started: Instant::now(), systems: Mutex::default() }
    }
}

impl Traffic {
    fn slot(&self) -> u64 {
        self.started.elapsed().as_secs() / SLOT_SECONDS
    }

    pub fn note(&self, system: &str, direction: Direction, count: u64) {
        let (slot, mut systems) = (self.slot(), locked(&self.systems));
        let counts = systems.entry(system.to_owned()).or_default();
        match counts.back_mut() {
            Some((last, counts)) if *last == slot => counts[direction as usize] += count,
            _ => counts.push_back((slot, [0, 1].map(|own| if own == direction as usize { count } else { 0 }))),
        }
        counts.drain(..counts.len().saturating_sub(SLOTS + 1));
    }

    /// Of one system, or else of all.
    pub fn series(&self, system: Option<&str>) -> Series {
        let (now, systems, mut series) = (self.slot(), locked(&self.systems), [[0; SLOTS]; 2]);
        let chosen: Vec<_> =
            system.map_or_else(|| systems.values().collect(), |it| systems.get(it).into_iter().collect());
        for (slot, counts) in chosen.into_iter().flatten() {
            if let age @ 1..=SLOTS = now.saturating_sub(*slot) as usize {
                series.iter_mut().zip(counts).for_each(|(slots, count)| slots[SLOTS - age] += count);
            }
        }
        series
    }
}
