//! The settings of the server that runs, and the tokens of its systems.

use axum::body::Body;
use axum::extract::State;
use clap::{Arg, Args, Command};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use super::catalog::{Kind, missing};
use crate::propagate::Bearer;
use crate::server::Settings;
use crate::server::committer::Job;
use crate::server::refusal::{Refusal, Result};
use crate::server::request::read_json;
use crate::server::state::Shared;
use crate::web::json;

/// Their meanings are those that `iql serve --help` gives.
pub async fn list(State(state): Shared) -> Result {
    let (settings, flags) = (state.settings(), Settings::augment_args(Command::new("serve")));
    let described = |argument: &Arg| {
        let flag = argument.get_long().expect("each setting is a flag");
        let (value, first) = (settings.spelled(flag), state.started_with.spelled(flag));
        json!({
            "flag": flag, "unit": argument.get_value_names().into_iter().flatten().join(""),
            "meaning": argument.get_help().map(ToString::to_string), "group": argument.get_help_heading().unwrap_or("Server"),
            "changeable": Settings::clone(&settings).set(flag, &value).is_some(), "value": value, "startedWith": first,
        })
    };
    Ok(json(json!({"settings": flags.get_arguments().map(described).collect_vec()})))
}

/// A change lasts until the server stops.
pub async fn change(State(state): Shared, body: Body) -> Result {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Change {
        flag: String,
        value: String,
    }
    let Change { flag, value } = read_json(body, &state).await?;
    state.tune(|settings| match settings.set(&flag, value.trim()) {
        Some(done) => done.map_err(|rule| Refusal::invalid(format!("`--{flag}`: {rule}"))),
        None => {
            Err(Refusal::invalid(format!("`--{flag:.60}` is no setting that can be changed while the server runs")))
        }
    })?;
    state.ask(Job::Tune).await?;
    tracing::info!(flag, value = state.settings().spelled(&flag), "the console has changed a setting");
    list(State(state)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Owner {
    system: String,
}

pub async fn new_token(State(state): Shared, body: Body) -> Result {
    let Owner { system } = read_json(body, &state).await?;
    if !state.current().network.has_system(&system) {
        return Err(missing(Kind::System, &system));
    }
    tracing::info!(system, "the console makes a token");
    Ok(json(json!({"token": state.with_store(|store| store.new_token(&Bearer::System(system))).await?})))
}

pub async fn revoke_tokens(State(state): Shared, body: Body) -> Result {
    let Owner { system } = read_json(body, &state).await?;
    tracing::info!(system, "the console revokes a system's tokens");
    Ok(json(json!({"revoked": state.with_store(|store| store.revoke_tokens(&Bearer::System(system))).await?})))
}
