//! The requests behind the console's pages, which are in `web/console`.
//!
//! The script's text is the one truth. `catalog` finds the definitions in it, and `compose` writes new ones from what has been
//! picked. An edit becomes a `draft` of one file, which is held to its `confinement`, checked, perhaps tried, and written.

mod catalog;
mod compose;
mod confinement;
mod definitions;
mod document;
mod draft;
mod edits;
mod history;
mod map;
mod monitor;
mod passwords;
mod placement;
mod problem;
mod route_graph;
mod sample;
mod trial;
mod tuning;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};

use super::state::State;
use crate::web;
pub use catalog::LazyCatalog;

pub const PAGE: &str = "/console";

/// They hold no data, so they need no token.
pub fn pages() -> Router {
    web::assets(web::CONSOLE)
        .route("/", get(async || Redirect::temporary("console")))
        .route("/console/", get(async || Redirect::temporary("../console")))
        .route(PAGE, get(async || web::page("console")))
}

/// They are for the administrator alone.
pub fn requests() -> impl Iterator<Item = (&'static str, MethodRouter<Arc<State>>)> {
    let all: [(_, MethodRouter<_>); _] = [
        ("/console/status", get(monitor::status)),
        ("/console/monitor", get(monitor::monitor)),
        ("/console/settings", get(tuning::list).post(tuning::change)),
        ("/console/token", post(tuning::new_token)),
        ("/console/revoke", post(tuning::revoke_tokens)),
        ("/console/parked", get(history::parked)),
        ("/console/messages", get(history::list)),
        ("/console/message", get(history::message)),
        ("/console/definitions", get(definitions::list)),
        ("/console/definition", get(definitions::one)),
        ("/console/map", get(definitions::map)),
        ("/console/compose", post(edits::compose)),
        ("/console/highlight", post(edits::highlight)),
        ("/console/complete", post(edits::complete)),
        ("/console/check", post(edits::check)),
        ("/console/try", post(trial::attempt)),
        ("/console/apply", post(edits::apply)),
    ];
    all.into_iter().map(|(path, methods)| (path, methods.layer(map_response(async |it| web::protected(it)))))
}
