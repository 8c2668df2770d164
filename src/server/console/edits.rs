//! The requests of an editor: from picking and typing to writing the file.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::catalog::{Catalog, Kind};
use super::compose::Picks;
use super::definitions;
use super::document::Document;
use super::draft::{Draft, Edit, Objection, conflict};
use crate::assist;
use crate::output::counted;
use crate::propagate::{self, Store};
use crate::server::apart::apart;
use crate::server::refusal::{Refusal, Result};
use crate::server::reload::reload;
use crate::server::request::read_json;
use crate::server::state::{self, Shared, aside};
use crate::web::json;
use crate::{Script, Session, web};

/// Does something with the draft of an edit, in a session of its own.
pub async fn drafted<T: Send + 'static>(
    state: &Arc<state::State>,
    edit: Edit,
    work: impl FnOnce(Draft, &state::State, &mut Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    let own = state.clone();
    apart(state, &state.drafting, move |mut session| work(Draft::new(Catalog::of(&own), &edit)?, &own, &mut session))
        .await
}

pub async fn compose(State(state): Shared, body: Body) -> Result {
    let picks: Picks = read_json(body, &state).await?;
    let code = aside(move || Ok(picks.code())).await?;
    Ok(json(json!({"text": code.as_ref().ok(), "lacks": code.as_ref().err()})))
}

pub async fn highlight(State(state): Shared, body: Body) -> Result {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Typed {
        kind: Kind,
        text: String,
    }
    let Typed { kind, text } = read_json(body, &state).await?;
    aside(move || Ok(json(json!({"code": highlighted(kind, &text)})))).await
}

/// A schema's keywords are such only inside a system.
pub fn highlighted(kind: Kind, text: &str) -> Value {
    const HEAD: &str = "system s{";
    if kind != Kind::Schema {
        return web::highlighted(text);
    }
    let mut pieces = web::highlighted(&format!("{HEAD}{text}"));
    let skipped = web::highlighted(HEAD).as_array().map_or(0, Vec::len);
    pieces.as_array_mut().into_iter().for_each(|pieces| drop(pieces.drain(..skipped)));
    pieces
}

pub async fn complete(State(state): Shared, body: Body) -> Result {
    const MOST: usize = 50;
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Asked {
        edit: Edit,
        /// In UTF-16, as a page counts.
        offset: usize,
    }
    let Asked { mut edit, offset } = read_json(body, &state).await?;
    edit.is_unfinished = true;
    drafted(&state, edit, move |draft, state, session| {
        let Some(offset) = draft.byte_at(offset).filter(|_| !draft.exceeds(state.settings().edits)) else {
            return Ok(json(json!({"typed": 0, "items": []})));
        };
        // The check finds the fields of the schemas and sources.
        let running = state.current().script.ok_or_else(Refusal::internal)?;
        session.check(&running);
        let (path, Document { name, text, .. }) = (draft.path(), &draft.new);
        let folder = path.parent().map(Into::into).unwrap_or_default();
        let script = Script { name: name.clone(), text: text.clone(), folder, path: Some(path.into()) };
        let assist::Completions { range, items, .. } = session.complete(&script, offset);
        let items = items.into_iter().filter(|it| !matches!(it.kind, assist::Kind::File | assist::Kind::Folder));
        let items = items.take(MOST).map(|it| json!({"text": it.text, "kind": it.kind.name(), "detail": it.detail}));
        Ok(json(json!({"typed": draft.new.shown(range).encode_utf16().count(), "items": items.collect_vec()})))
    })
    .await
}

/// What loading a script in place of the one that runs would do to what is under way.
fn effects(running: &Catalog, next: &Catalog, store: &Store) -> propagate::Result<Vec<String>> {
    let (old, new, mut effects) = (&running.network, &next.network, Vec::new());
    for (name, dependency) in &old.dependencies {
        let successor = new.dependencies.get(name);
        if successor.is_none_or(|it| dependency.may_wait() && it.outline() != dependency.outline()) {
            let [waiting, parked] = <[i64; 2]>::from(store.backlog_of(name)?).map(|count| count as usize);
            if waiting > 0 {
                effects.push(format!(
                    "`{name}` has {}, whose messages will be parked.",
                    counted(waiting, "waiting instance")
                ));
            }
            if parked > 0 && successor.is_none() {
                effects.push(format!(
                    "`{name}` has {}, which it will no longer be there to replay.",
                    counted(parked, "parked message")
                ));
            }
        }
    }
    for depth in store.depths()?.iter().filter(|it| old.has_system(&it.system) && !new.has_system(&it.system)) {
        let (name, waiting) = (&depth.system, (depth.sent - depth.acked) as usize);
        effects.extend((waiting > 0).then(|| format!("`{name}` has yet to fetch {}.", counted(waiting, "message"))));
    }
    let unread = old.attached.keys().filter(|name| old.is_source(name) && !new.is_source(name));
    effects.extend(
        unread.map(|name| format!("`{name}` will no longer be read. A database keeps its changes until `iql detach`.")),
    );
    effects.truncate(20);
    Ok(effects)
}

pub async fn check(State(state): Shared, body: Body) -> Result {
    drafted(&state, read_json(body, &state).await?, |draft, state, session| {
        Ok(json(match draft.check(state, session)? {
            Err(Objection::Forbidden(problems) | Objection::Faulty(problems)) => json!({"problems": problems}),
            Ok(checked) => {
                let (effects, own) = (effects(&draft.catalog, &checked, &Store::open(&state.settings().store)?)?, draft.defines(&checked));
                let diagram = own.iter().find_map(|(kind, name)| definitions::diagram(&checked, *kind, name));
                json!({"problems": [], "effects": effects, "diagram": diagram, "samples": definitions::samples(&checked, &own)})
            }
        }))
    })
    .await
}

pub async fn apply(State(state): Shared, body: Body) -> Result {
    let edit = read_json(body, &state).await?;
    // It goes on if its client hangs up, lest a file be written and not be taken back.
    tokio::spawn(write_and_load(state, edit)).await.map_err(|_| Refusal::internal())?
}

async fn write_and_load(state: Arc<state::State>, edit: Edit) -> Result {
    let (_editing, kind, name) = (state.editing.lock().await, edit.kind.word(), edit.name.clone());
    let (draft, first) = drafted(&state, edit, |draft, state, session| {
        let first = draft.defines(&draft.check(state, session)??).first().copied().cloned();
        Ok((Arc::new(draft), first))
    })
    .await?;
    let write = async |is_undone: bool| {
        let draft = draft.clone();
        aside(move || {
            let [from, to] = if is_undone { [&draft.new, &*draft.old] } else { [&*draft.old, &draft.new] };
            match Document::write(draft.path(), &from.text, &to.text) {
                Ok(true) => Ok(()),
                Ok(false) => Err(conflict(&to.name)),
                Err(error) => Err(Refusal::new(StatusCode::CONFLICT, format!("cannot write {}: {error}", to.name))),
            }
        })
        .await
    };
    write(false).await?;
    let version = match reload(&state).await {
        Ok(version) => version,
        Err(mut refusal) => {
            let outcome = if write(true).await.is_ok() { "so the edit is taken back" } else { "though it is written" };
            refusal.reason = format!("the edited script cannot be loaded, {outcome}: {}", refusal.reason);
            return Err(refusal);
        }
    };
    tracing::info!(file = draft.new.name, kind, name, version, "the console has edited the script");
    Ok(json(json!({"version": version, "defines": first.map(|(kind, name)| json!({"kind": kind, "name": *name}))})))
}
