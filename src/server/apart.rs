//! Work in a session of its own, which shares nothing with the hub.

use std::num::NonZero;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::refusal::{Refusal, Result};
use super::state::{State, aside};
use crate::{Control, Options, Session};

/// Stops the work when nobody waits for it any more.
struct Waiting(Control);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// One at a time for each `turn` and on one thread, which leaves the hub its share of the machine.
pub async fn apart<T: Send + 'static>(
    state: &State,
    turn: &Arc<Mutex<()>>,
    work: impl FnOnce(Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = async {
        let turn = turn.clone().lock_owned().await;
        let options = Options { threads: NonZero::new(1), step_timeout: None, ..state.origin.options.clone() };
        let session = aside(move || Session::new(options).map_err(|_| Refusal::internal())).await?;
        let _waiting = Waiting(session.control());
        aside(move || {
            let _turn = turn;
            work(session)
        })
        .await
    };
    let time = state.settings().timeout;
    tokio::time::timeout(time, done).await.map_err(|_| {
        Refusal::invalid(format!("this takes longer than {}; see `--timeout`", humantime::format_duration(time)))
    })?
}
