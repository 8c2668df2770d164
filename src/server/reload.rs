//! Loads a changed script beside the one that runs, which stays if the new one is faulty.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::committer::Job;
use super::refusal::{Refusal, Result};
use super::state::{State, aside, locked};
use crate::propagate::Network;
use crate::{Options, Script, Session};

/// How long a script has to stay as it is. One that is half written may be valid, and would retire waiting instances.
const SETTLING: Duration = Duration::from_millis(250);

/// Where a server's script comes from.
pub struct Origin {
    pub path: PathBuf,
    pub options: Options,
}

/// A network, and the session that runs its functions.
pub struct Loaded {
    pub session: Session,
    pub network: Arc<Network>,
}

impl Origin {
    /// The errors are for people to read.
    pub(super) fn read(&self) -> std::result::Result<Script, String> {
        Script::read(&self.path).map_err(|error| format!("cannot read {}: {error}", self.path.display()))
    }

    fn load(&self) -> std::result::Result<Loaded, String> {
        let script = self.read()?;
        let mut session =
            Session::new(self.options.clone()).map_err(|error| format!("cannot start threads: {error}"))?;
        match session.network(&script) {
            Ok(network) => Ok(Loaded { session, network }),
            Err(errors) => Err(errors.iter().map(|error| session.render(error, false)).collect()),
        }
    }

    fn load_settled(&self) -> Result<Loaded> {
        for _ in 0..10 {
            let loaded = self.load().map_err(Refusal::invalid)?;
            std::thread::sleep(SETTLING);
            if !loaded.session.is_stale() {
                return Ok(loaded);
            }
        }
        Err(Refusal::invalid("the script keeps changing while it is loaded"))
    }
}

/// Gives the version that runs afterwards.
pub async fn reload(state: &Arc<State>) -> Result<i64> {
    let (_loading, own) = (state.loading.lock().await, state.clone());
    let loaded = aside(move || own.origin.load_settled().map(Box::new)).await?;
    state.ask(|reply| Job::Load(loaded, reply)).await
}

/// A faulty script is tried again and again, since what mends it may be in a file or a table that the old one never read.
pub async fn watch(state: Arc<State>) {
    let mut logged = None;
    loop {
        state.stale.notified().await;
        let started = Instant::now();
        let refusal = reload(&state).await.err();
        if let Some(refusal) = &refusal {
            state.metrics.script_refused.set(1);
            *locked(&state.refusal) = Some(refusal.reason.clone());
            if logged.as_ref() != Some(&refusal.reason) {
                tracing::error!(reason = refusal.reason, "the changed script is refused, and the old one stays");
            }
            tokio::time::sleep((10 * started.elapsed()).min(Duration::from_secs(10))).await;
        }
        logged = refusal.map(|refusal| refusal.reason);
    }
}
