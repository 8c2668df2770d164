//! A hub behind HTTP. One thread owns the hub and commits all that waits for it together; the others read requests, check
//! messages and read the store.

mod adaptors;
mod admin;
mod apart;
mod committer;
mod connection;
mod console;
mod gate;
mod messages;
mod metrics;
mod programs;
mod query;
mod refusal;
mod reload;
pub mod report;
mod request;
mod reserve;
mod routes;
mod settings;
mod state;
mod traffic;

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;

use crate::propagate::Hub;
use committer::{Committer, Job};
pub use reload::{Loaded, Origin};
pub use settings::{Edits, Settings};
use state::State;

/// How long a stop waits for the requests and programs under way.
const GRACE: Duration = Duration::from_secs(10);
/// How many threads may check messages and read the store.
const HELPERS: usize = 8;

pub struct Server {
    committer: Committer,
    state: Arc<State>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    runtime: Runtime,
}

impl Server {
    /// Takes the store and the address, and loads the script's network. It answers nothing until it is run.
    pub fn new(origin: Origin, loaded: Loaded, settings: Settings) -> io::Result<Self> {
        let tls = settings.tls_cert.as_deref().zip(settings.tls_key.as_deref()).map(connection::tls).transpose()?;
        let hub = Hub::open(Some(&settings.store), settings.retention()).map_err(io::Error::other)?;
        settings.max_store.map(|bytes| hub.store().limit_size(bytes)).transpose().map_err(io::Error::other)?;
        let runtime = Builder::new_multi_thread()
            .max_blocking_threads(HELPERS)
            .thread_stack_size(8 << 20)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind(&settings.listen));
        let listener =
            listener.map_err(|error| io::Error::other(format!("cannot listen on {}: {error}", settings.listen)))?;
        if tls.is_none() && !listener.local_addr()?.ip().is_loopback() {
            tracing::warn!("tokens and messages cross the network in the clear; --tls-cert and --tls-key encrypt them");
        }
        let (sender, jobs) = mpsc::channel();
        let state = Arc::new(State::new(settings, origin, sender));
        let committer = Committer::new(hub, loaded, state.clone(), jobs).map_err(io::Error::other)?;
        Ok(Self { committer, state, listener, tls, runtime })
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http{}://{}", if self.tls.is_some() { "s" } else { "" }, self.listener.local_addr()?))
    }

    pub fn console_url(&self) -> io::Result<String> {
        self.url().map(|url| url + console::PAGE)
    }

    /// A function that makes it stop, from any thread. It says whether the server was stopping already.
    pub fn stopper(&self) -> impl Fn() -> bool + Send + 'static {
        let state = self.state.clone();
        move || state.stopping.send_replace(true)
    }

    /// Serves until it is stopped, with this thread as the hub's.
    pub fn run(self) {
        let Self { committer, state, listener, tls, runtime } = self;
        runtime.spawn(reload::watch(state.clone()));
        runtime.spawn(connection::accept(listener, tls, state.clone()));
        runtime.spawn(async move {
            state.stopped().await;
            tracing::info!("stopping");
            tokio::time::sleep(GRACE).await;
            state.current().control.cancel();
            state.submit(Job::Abort);
        });
        committer.run();
        runtime.shutdown_background();
        tracing::info!("stopped");
    }
}
