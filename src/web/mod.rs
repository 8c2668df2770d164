//! The pages of the explorer and the console, embedded in the binary.
//!
//! They are plain ES modules and CSS. A file's address is `/assets/` and its path in this folder, so the imports that a
//! browser follows are the ones that `tsc` checks.

mod code;

use axum::Router;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

pub use code::highlighted;

/// A file's path in this folder, and its text.
pub type Asset = (&'static str, &'static str);

/// Embeds files, by their paths from this folder.
macro_rules! embedded {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/web/", $path)))),*]
    };
}

const SHARED: &[Asset] = embedded![
    "shared/api.js",
    "shared/base.css",
    "shared/code.js",
    "shared/diagram.css",
    "shared/diagram.js",
    "shared/dom.js",
    "shared/icon.svg",
    "shared/viewer.js",
];

pub const EXPLORER: &[Asset] = embedded![
    "explorer/main.js",
    "explorer/map.js",
    "explorer/missing.js",
    "explorer/panel.js",
    "explorer/place.js",
    "explorer/rows.js",
    "explorer/save.js",
    "explorer/server.js",
    "explorer/side.js",
    "explorer/style.css",
    "explorer/table.js",
    "explorer/trace.js",
];

pub const CONSOLE: &[Asset] = embedded![
    "console/builders.js",
    "console/controls.js",
    "console/definition.js",
    "console/editor.js",
    "console/graph.js",
    "console/lists.js",
    "console/main.js",
    "console/messages.js",
    "console/monitor.js",
    "console/new.js",
    "console/parked.js",
    "console/parts.js",
    "console/server.js",
    "console/settings.js",
    "console/style.css",
    "console/terms.js",
    "console/trial.js",
    "console/visit.js",
    "console/workbench.js",
];

/// Trusted Types make the browser refuse `innerHTML` and its like, so no text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const PROTECTION: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
];

/// The page that runs `FOLDER/main.js`, with `FOLDER/style.css`. Its addresses are relative to a page at the root.
pub fn page(folder: &'static str) -> Response {
    let page = include_str!("page.html").replace("FOLDER", folder);
    protected(([(CONTENT_TYPE, "text/html; charset=utf-8")], page).into_response())
}

/// Serves `/assets/`: the shared files, and a page's `own`.
pub fn assets<S: Clone + Send + Sync + 'static>(own: &'static [Asset]) -> Router<S> {
    let file = move |Path(path): Path<String>| async move { asset(own, &path).ok_or(StatusCode::NOT_FOUND) };
    Router::new().route("/assets/{*path}", get(file))
}

fn asset(own: &[Asset], path: &str) -> Option<Response> {
    let (_, text) = SHARED.iter().chain(own).find(|(known, _)| *known == path)?;
    let kind = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Some(protected(([(CONTENT_TYPE, kind)], *text).into_response()))
}

/// An answer that is one line of JSON.
pub fn json(value: impl std::fmt::Display) -> Response {
    ([(CONTENT_TYPE, "application/json")], format!("{value}\n")).into_response()
}

/// Closes an answer to other sites' pages, and to caches.
pub fn protected(mut response: Response) -> Response {
    let headers = PROTECTION.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
