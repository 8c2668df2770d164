//! Keeps out everyone but the page at the printed address.

use std::fmt;
use std::io;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

use crate::web::protected;

#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn new() -> io::Result<Self> {
        let random = generate::<[u8; 24]>(&SystemRandom::new());
        let random = random.map_err(|_| io::Error::other("the system gives no random numbers for a token"))?;
        // A terminal would leave a last `-` or `_` out of a link.
        Ok(Self(BASE64_URL_SAFE_NO_PAD.encode(random.expose()).replace(['-', '_'], "x")))
    }

    /// Digests are compared, so that the time taken tells nothing of the token.
    fn is(&self, given: &str) -> bool {
        digest(&SHA256, given.as_bytes()).as_ref() == digest(&SHA256, self.0.as_bytes()).as_ref()
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub async fn admit(State(token): State<Token>, request: Request, next: Next) -> Response {
    protected(match refusal(&token, &request) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    })
}

fn refusal(token: &Token, request: &Request) -> Option<(StatusCode, &'static str)> {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let (host, path) = (header("host").unwrap_or_default(), request.uri().path());
    // A site that points its own name at loopback still sends that name. Any port will do, since a tunnel may change it.
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    if !matches!(name, "127.0.0.1" | "localhost" | "[::1]") {
        return Some((StatusCode::FORBIDDEN, "The explorer answers only as 127.0.0.1 or localhost.\n"));
    }
    // A link elsewhere may lead to the page, but no other site may fetch anything.
    let is_opened = path == "/" && header("sec-fetch-dest") == Some("document");
    let is_foreign = header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none")) && !is_opened;
    if is_foreign || header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return Some((StatusCode::FORBIDDEN, "The explorer is closed to other sites' pages.\n"));
    }
    let given = match path {
        // These are the same in every iql.
        _ if path.starts_with("/assets/") => return None,
        "/" => request.uri().query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("token="))),
        _ => header("authorization").and_then(|value| value.strip_prefix("Bearer ")),
    };
    let refusal =
        (StatusCode::UNAUTHORIZED, "Open the address that `iql ui` printed. Its token is new at each start.\n");
    (!given.is_some_and(|given| token.is(given))).then_some(refusal)
}
