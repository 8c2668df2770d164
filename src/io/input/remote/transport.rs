//! Runs requests for threads that cannot await, with bounded patience.

use std::io::{self, Read};
use std::sync::LazyLock;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};

use super::failure::Failure;
use crate::control::Control;

/// How long a server may send nothing.
pub const PATIENCE: Duration = Duration::from_secs(20);
const MOST_AT_ONCE: usize = 8;
/// The waits before each further attempt.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread starts"));

/// Callers may be workers of another runtime, which must not block on this one. These threads do it for them.
pub static WAITERS: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(MOST_AT_ONCE).build().expect("threads start"));

/// Does work that may [`wait`], and does it again after a failure that may pass.
pub fn attempt<T: Send>(work: impl Fn() -> Result<T, Failure> + Sync) -> Result<T, Failure> {
    WAITERS.install(|| {
        for pause in PAUSES {
            match work() {
                Err(failure) if failure.may_pass() => std::thread::sleep(pause),
                done => return done,
            }
        }
        work()
    })
}

pub fn wait<T>(control: &Control, future: impl Future<Output = T>) -> Result<T, Failure> {
    if control.is_cancelled() {
        return Err(Failure::Cancelled);
    }
    let patient = async { tokio::time::timeout(PATIENCE, future).await };
    control.wait(&RUNTIME, patient).ok_or(Failure::Cancelled)?.map_err(|_| Failure::Silent)
}

/// An answer's bytes as they arrive.
pub struct Body {
    chunks: BoxStream<'static, Result<Bytes, Failure>>,
    chunk: Bytes,
    control: Control,
}

impl Body {
    pub fn new(chunks: BoxStream<'static, Result<Bytes, Failure>>, control: &Control) -> Self {
        Self { chunks: chunks.fuse().boxed(), chunk: Bytes::new(), control: control.clone() }
    }

    /// The failure behind an error in reading one.
    pub fn failure(error: io::Error) -> Failure {
        error.downcast().unwrap_or_else(Failure::of)
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match wait(&self.control, self.chunks.next()).and_then(Option::transpose).map_err(io::Error::other)? {
                Some(chunk) => self.chunk = chunk,
                None => break,
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// A long download is no fault, so only [`PATIENCE`] bounds it. Without `allows_http`, no redirect leaves TLS.
pub fn options(allows_http: bool) -> ClientOptions {
    ClientOptions::new().with_allow_http(allows_http).with_timeout_disabled().with_connect_timeout(PATIENCE)
}

/// Makes clients for which an answer other than success is a [`Failure`].
#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Strict(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
pub struct Strict(pub HttpClient);

impl HttpService for Strict {
    fn call<'a: 'b, 'b>(&'a self, request: HttpRequest) -> BoxFuture<'b, Result<HttpResponse, HttpError>> {
        Box::pin(async move {
            let response = self.0.execute(request).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let region = header(&response, "x-amz-bucket-region");
            let start = response.into_body().bytes_stream().next().await.and_then(Result::ok).unwrap_or_default();
            // The rest of the page may repeat the request's secrets.
            let code = str::from_utf8(&start).ok().and_then(|page| page.split_once("<Code>")?.1.split_once('<'));
            let code = code.map(|(code, _)| code).filter(|code| code.chars().all(|it| it.is_ascii_alphanumeric()));
            let reason = code.or(status.canonical_reason()).unwrap_or_default().into();
            Err(HttpError::new(HttpErrorKind::Unknown, Failure::Refused { status: status.as_u16(), reason, region }))
        })
    }
}

pub fn header(response: &HttpResponse, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.into())
}
