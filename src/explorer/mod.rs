//! The lineage explorer: a session behind pages on loopback.
//!
//! A page never sends IQL. It sends names and values, `spell` and `filter` write the statement from those, and the same
//! statement is run and shown.

mod ask;
mod column;
mod desk;
mod filter;
mod gate;
mod lines;
mod map;
mod spell;
mod table;

use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::Options;
pub use crate::session::explore::Problem;
use crate::web;
use desk::Desk;
use gate::Token;

/// Chromium takes no longer address, and a question comes from one.
const MOST_QUESTION_BYTES: usize = 2 << 20;

pub struct Explorer {
    desk: Arc<Desk>,
    token: Token,
    listener: TcpListener,
    runtime: Runtime,
}

impl Explorer {
    /// Takes a port on loopback, or any free one for 0, and loads the script. It answers nothing until it is run.
    pub fn new(script: PathBuf, options: Options, port: u16) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_stack_size(8 << 20).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port)));
        let listener = listener.map_err(|error| io::Error::other(format!("cannot listen on port {port}: {error}")))?;
        Ok(Self { token: Token::new()?, desk: Arc::new(Desk::new(script, options)), listener, runtime })
    }

    /// Why the script does not load. The page shows that until it does.
    pub fn problem(&self) -> Option<Problem> {
        self.desk.problem()
    }

    /// Whoever has it can read all that the script can.
    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}/?token={}", self.listener.local_addr()?, self.token))
    }

    /// Serves until the process ends.
    pub fn run(self) -> io::Result<()> {
        let router = web::assets(web::EXPLORER)
            .route("/", get(async || web::page("explorer")))
            .route("/status", get(async |State(desk): State<Arc<Desk>>| web::json(desk.status())))
            .route("/ask", post(ask))
            .layer(DefaultBodyLimit::max(MOST_QUESTION_BYTES))
            .layer(from_fn_with_state(self.token, gate::admit))
            .with_state(self.desk.clone());
        self.runtime.spawn(self.desk.watch());
        self.runtime.block_on(axum::serve(self.listener, router).into_future())
    }
}

/// A fault in the script, its data or a filter is an answer like any other.
async fn ask(State(desk): State<Arc<Desk>>, body: Bytes) -> Response {
    match serde_json::from_slice(&body) {
        Ok(question) => {
            let answered = desk.ask(question).await;
            web::json(answered.unwrap_or_else(|problem| json!({"problem": problem.text})))
        }
        Err(error) => {
            let refusal = json!({"error": format!("this is no question: {error}")});
            (StatusCode::BAD_REQUEST, web::json(refusal)).into_response()
        }
    }
}
