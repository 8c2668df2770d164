//! The adaptors without a server: a run catches up with them, and a command removes what they have made.

use std::path::Path;
use std::sync::Arc;

use super::outlet::Outlet;
use super::{Fault, Health, Host, Intake, Names, Result, Side, supervisor};
use crate::control::Control;
use crate::propagate::{Network, Store};

/// A system that changes all the time, and is both written and read, never lets all be quiet.
const MOST_ROUNDS: usize = 50;

/// Passes on what has changed so far, and what follows from that. One side's fault holds up no other; all are given.
pub fn catch_up(network: &Arc<Network>, folder: &Path, host: &mut dyn Host, control: &Control) -> Result<()> {
    let (identity, mut faults) = (Store::open(folder)?.identity()?, Vec::new());
    let side = |system| Side::new(system, network, folder.into(), &identity, control.clone());
    let mut sides: Vec<_> = network.attached.keys().map(side).collect();
    let mut keeps = |side: &Side, outcome: Result<()>| {
        outcome.map_err(|fault| faults.push(format!("`{}`: {fault}", side.system))).is_ok()
    };
    for _ in 0..MOST_ROUNDS {
        let mut may_echo = false;
        sides.retain(|side| !network.is_source(&side.system) || keeps(side, read_all(side, host)));
        sides.retain(|side| {
            keeps(side, write_all(side, host).map(|any| may_echo |= any && network.is_source(&side.system)))
        });
        if !may_echo {
            break;
        }
    }
    match faults.join("\n") {
        _ if control.is_cancelled() => Err(Fault::Stopped),
        faults if faults.is_empty() => Ok(()),
        faults => Err(Fault::Broken(faults)),
    }
}

fn read_all(side: &Side, host: &mut dyn Host) -> Result<()> {
    let (adaptor, health) = (super::of(&side.network.attached[&side.system])?, Health::default());
    let (mut intake, mut source) = (Intake::new(side, host, &health)?, adaptor.source(side)?);
    while !supervisor::read(&mut *source, &mut intake)? {}
    source.close(&intake)?;
    intake.alarms.pop_first().map_or(Ok(()), |(schema, reason)| Err(Fault::Broken(format!("`{schema}`: {reason}"))))
}

/// Says whether there was anything to write.
fn write_all(side: &Side, host: &mut dyn Host) -> Result<bool> {
    let adaptor = super::of(&side.network.attached[&side.system])?;
    let (mut outlet, mut is_any) = (Outlet::new(side, &*adaptor, host)?, false);
    while outlet.step()? {
        is_any = true;
    }
    Ok(is_any)
}

/// Removes what a system's adaptor has made with this store, or without one with any. Says what that was.
pub fn detach(network: &Network, system: &str, store: Option<&Store>, control: &Control) -> Result<Vec<String>> {
    let identity = store.map(Store::identity).transpose()?;
    let removed = super::of(&network.attached[system])?.remove(&Names::new(system, identity.as_deref()), control)?;
    store.map(|store| store.forget_source(system)).transpose()?;
    Ok(removed)
}
