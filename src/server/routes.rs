//! Which requests there are, and who may make them.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Extension, Path, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{RequestExt, Router};

use super::refusal::{Refusal, Result};
use super::state::{self, Shared};
use super::{admin, console, messages, metrics, query};
use crate::propagate::{Bearer, Resolution};
use crate::web::json;

const DESCRIPTION: &str = include_str!("openapi.json");
const HEALTH: &str = "/health";

/// Who may make a request, apart from the administrator.
#[derive(Clone, Copy)]
enum Access {
    Anyone,
    /// The system that its path names.
    Owner,
    NoOne,
}

fn routes() -> impl Iterator<Item = (&'static str, Access, MethodRouter<Arc<state::State>>)> {
    let resolve = |resolution| post(move |state, id, uri| admin::resolve(state, id, uri, resolution));
    let own = [
        (HEALTH, Access::Anyone, get(async || json(r#"{"status":"ok"}"#))),
        ("/openapi.json", Access::Anyone, get(async || json(DESCRIPTION.trim_end()))),
        ("/systems/{system}/messages", Access::Owner, get(messages::receive).post(messages::send)),
        ("/systems/{system}/ack", Access::Owner, post(messages::acknowledge)),
        ("/metrics", Access::NoOne, get(metrics::scrape)),
        ("/queues", Access::NoOne, get(admin::queues)),
        ("/parked", Access::NoOne, get(admin::parked)),
        ("/parked/{id}/replay", Access::NoOne, resolve(Resolution::Replay)),
        ("/parked/{id}/drop", Access::NoOne, resolve(Resolution::Drop)),
        ("/faults", Access::NoOne, get(admin::faults)),
        ("/query", Access::NoOne, post(query::query)),
        ("/trace/{system}/{seq}", Access::NoOne, get(admin::trace)),
        ("/scripts/{version}", Access::NoOne, get(admin::script)),
        ("/reload", Access::NoOne, post(admin::reload)),
    ];
    own.into_iter().chain(console::requests().map(|(path, methods)| (path, Access::NoOne, methods)))
}

pub fn router(state: Arc<state::State>) -> Router {
    let add = |router: Router<_>, (path, access, methods): (_, _, MethodRouter<_>)| {
        let methods =
            methods.fallback(async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method"));
        router.route(path, methods.layer(from_fn(move |request, next| authorize(access, request, next))))
    };
    let router = routes().fold(Router::new(), add);
    let router = router.fallback(async || Refusal::not_found("there is no such path; /openapi.json lists them"));
    router.layer(from_fn_with_state(state.clone(), admit)).with_state(state).merge(console::pages())
}

async fn bearer(state: &Arc<state::State>, headers: &HeaderMap) -> Result<Bearer> {
    let refusal =
        || Refusal::new(StatusCode::UNAUTHORIZED, "this needs a valid token, as `Authorization: Bearer TOKEN`");
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, token) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(refusal)?;
    let token = token.trim().to_owned();
    state.with_store(move |store| store.bearer(&token)).await?.ok_or_else(refusal)
}

/// Lets in only what has a token, and notes how each request ends. The log has no path of a stranger's, and no query.
async fn admit(State(state): Shared, mut request: Request, next: Next) -> Response {
    if request.uri().path() == HEALTH {
        return next.run(request).await;
    }
    let (started, method, uri, mut known) = (Instant::now(), request.method().clone(), request.uri().clone(), None);
    let answer: Result = async {
        let bearer = known.insert(bearer(&state, request.headers()).await?);
        let gate = state.gate(bearer.system());
        let _open = gate.enter()?;
        request.extensions_mut().insert(bearer.clone());
        Ok(next.run(request).await)
    }
    .await;
    let response = answer.into_response();
    let (status, ms) = (response.status().as_u16(), started.elapsed().as_millis() as u64);
    let (system, path) = (known.as_ref().and_then(Bearer::system), known.as_ref().map(|_| uri.path()));
    state.metrics.note_request(status);
    match status {
        ..400 => tracing::debug!(%method, path, system, status, ms, "answered"),
        400..500 => tracing::info!(%method, path, system, status, ms, "refused"),
        500.. => tracing::error!(%method, path, system, status, ms, "failed"),
    }
    response
}

/// It looks at nothing but the token and the path, so a refusal cannot tell what exists.
async fn authorize(access: Access, mut request: Request, next: Next) -> Result {
    let is_allowed = match (access, request.extract_parts().await) {
        (Access::Anyone, _) | (_, Ok(Extension(Bearer::Administrator))) => true,
        (Access::Owner, Ok(Extension(Bearer::System(own)))) => {
            request.extract_parts::<Path<String>>().await.is_ok_and(|system| *system == own)
        }
        _ => false,
    };
    if !is_allowed {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "a system's token reaches only its own queue"));
    }
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    /// The integration tests hold its methods, statuses and bodies against a server.
    #[test]
    fn the_description_has_the_paths_that_are_routed() {
        let description: serde_json::Value = serde_json::from_str(super::DESCRIPTION).unwrap();
        let described = description["paths"].as_object().unwrap().keys().sorted().collect_vec();
        assert_eq!(described, super::routes().map(|(path, ..)| path).sorted().collect_vec());
    }
}
