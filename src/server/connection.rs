//! Accepts connections, and drops those whose clients are too slow.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use futures::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::committer::Job;
use super::state::State;

/// How long the rest of a refused request is read and thrown away. Closing at once would lose the client its answer.
const LINGER: Duration = Duration::from_secs(5);
/// What a connection buffers, and so the longest head of a request.
const BUFFER_BYTES: usize = 128 << 10;

pub fn tls((certificates, key): (&Path, &Path)) -> io::Result<TlsAcceptor> {
    let unreadable = |what, path: &Path, error| {
        let cause = if let pem::Error::NoItemsFound = error { "it has none in PEM".into() } else { error.to_string() };
        io::Error::other(format!("cannot read {what} from {}: {cause}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) });
    let chain = chain.map_err(|error| unreadable("a certificate", certificates, error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable("a private key", key, error))?;
    #[expect(deprecated, reason = "`ring` is the provider that the object store is built with")]
    let config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, secret).map_err(|error| {
        io::Error::other(format!("cannot use the key in {} for {}: {error}", key.display(), certificates.display()))
    })?;
    Ok(Arc::new(config).into())
}

/// Serves until the server stops, and tells the hub once the last connection is closed.
pub async fn accept(mut listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<State>) {
    let (router, most) = (super::routes::router(state.clone()), state.settings().max_connections.get());
    let places = Arc::new(Semaphore::new(most.into()));
    let accept_all = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (socket, _) = Listener::accept(&mut listener).await;
            tokio::spawn(open(socket, tls.clone(), router.clone(), state.clone()).map(|()| drop(place)));
        }
    };
    tokio::select! {
        () = accept_all => {}
        () = state.stopped() => {}
    }
    drop(listener);
    let _all = places.acquire_many(most.into()).await;
    state.submit(Job::Drain);
}

async fn open(socket: TcpStream, tls: Option<TlsAcceptor>, router: Router, state: Arc<State>) {
    let _ = socket.set_nodelay(true);
    let Some(tls) = tls else { return converse(socket, router, &state).await };
    let shaken = tokio::select! {
        shaken = timeout(state.settings().timeout, tls.accept(socket)) => shaken,
        () = state.stopped() => return,
    };
    match shaken {
        Ok(Ok(stream)) => converse(stream, router, &state).await,
        _ => tracing::debug!("a TLS handshake failed"),
    }
}

/// The client's time runs whenever no request of its is being handled.
async fn converse(mut stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, state: &State) {
    let (router, (busy, mut is_busy)) = (TowerToHyperService::new(router), watch::channel(false));
    let service = service_fn(|request| {
        busy.send_replace(true);
        router.call(request).inspect(|_| _ = busy.send_replace(false))
    });
    {
        let connection =
            http1::Builder::new().max_buf_size(BUFFER_BYTES).serve_connection(TokioIo::new(&mut stream), service);
        let (mut connection, mut stopped) = (pin!(connection), pin!(state.stopped().fuse()));
        loop {
            let waits_for_client = !*is_busy.borrow_and_update();
            tokio::select! {
                biased;
                _ = &mut connection => break,
                _ = is_busy.changed() => {}
                () = &mut stopped => connection.as_mut().graceful_shutdown(),
                () = sleep(state.settings().timeout), if waits_for_client => return,
            }
        }
    }
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut nowhere)) => {}
        () = state.stopped() => {}
    }
}
