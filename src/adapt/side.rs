//! What the source or the destination of one system works with.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use twox_hash::XxHash3_128;

use super::{Fault, Result};
use crate::control::Control;
use crate::propagate::network::Endpoint;
use crate::propagate::report::Report;
use crate::propagate::{Network, Request, Store};
use crate::value::Name;

/// How often a waiting thread looks up.
pub const POLL: Duration = Duration::from_millis(20);
const TAG_DIGITS: usize = 8;

#[derive(Clone)]
pub struct Side {
    pub system: Name,
    /// What it calls the things that it makes. No other store or system has it, and it needs no quotes.
    pub name: String,
    pub network: Arc<Network>,
    pub endpoints: Vec<Arc<Endpoint>>,
    pub control: Control,
    /// The store's.
    folder: PathBuf,
}

/// The names that adaptors of a system have given: with one store, or with any.
pub struct Names {
    stem: String,
    tag: Option<String>,
}

/// Waits until the hub has a request on disk.
pub type Receipt = Box<dyn FnOnce() -> Result<()>>;

/// Whatever runs the hub.
pub trait Host {
    fn submit(&mut self, request: Request) -> Receipt;

    /// Has the script loaded again, if it can.
    fn reload(&self) {}
}

/// Takes reports to the hub. An adaptor works on while one is under way, but never two.
pub struct Courier<'h> {
    pub host: &'h mut dyn Host,
    receipt: Option<Receipt>,
}

impl Side {
    pub fn new(system: &Name, network: &Arc<Network>, folder: PathBuf, identity: &str, control: Control) -> Self {
        let Names { stem, tag } = Names::new(system, Some(identity));
        let (name, endpoints) = (stem + &tag.unwrap_or_default(), network.systems[system].clone());
        Self { system: system.clone(), name, network: network.clone(), endpoints, control, folder }
    }

    pub(super) fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.folder)?)
    }

    /// The schemas whose changes are wanted.
    pub fn read(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.endpoints.iter().filter(|endpoint| self.network.is_read(endpoint))
    }

    pub fn check(&self) -> Result<()> {
        if self.control.is_cancelled() { Err(Fault::Stopped) } else { Ok(()) }
    }

    pub fn pause(&self, time: Duration) -> Result<()> {
        for _ in 0..time.as_millis().div_ceil(POLL.as_millis()) {
            self.check()?;
            std::thread::sleep(POLL);
        }
        self.check()
    }
}

/// Waits for the work until it is cancelled.
pub fn wait<T>(runtime: &Runtime, control: &Control, work: impl Future<Output = T>) -> Result<T> {
    control.wait(runtime, work).ok_or(Fault::Stopped)
}

impl Names {
    pub fn new(system: &str, identity: Option<&str>) -> Self {
        let plain: String = system.to_lowercase().chars().filter(char::is_ascii_alphanumeric).take(30).collect();
        let hash = |identity| XxHash3_128::oneshot(format!("{identity} {system}").as_bytes()) as u32;
        Self { stem: format!("iql_{plain}_"), tag: identity.map(|it| format!("{:0TAG_DIGITS$x}", hash(it))) }
    }

    /// Whether a name is one of them, perhaps with a suffix.
    pub fn has(&self, name: &str) -> bool {
        let Some(tag) = name.strip_prefix(&self.stem).and_then(|rest| rest.split('_').next()) else { return false };
        let is_tag = tag.len() == TAG_DIGITS && tag.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_tag && self.tag.as_deref().is_none_or(|own| own == tag)
    }
}

impl<'h> Courier<'h> {
    pub fn new(host: &'h mut dyn Host) -> Self {
        Self { host, receipt: None }
    }

    pub fn send(&mut self, report: Report) -> Result<()> {
        self.wait()?;
        self.receipt = Some(self.host.submit(Request::Report(report)));
        Ok(())
    }

    /// Until all that it has sent is on disk.
    pub fn wait(&mut self) -> Result<()> {
        self.receipt.take().map_or(Ok(()), |receipt| receipt())
    }
}

impl Drop for Courier<'_> {
    /// Whoever comes next must find the store as it will stay.
    fn drop(&mut self) {
        _ = self.wait();
    }
}
