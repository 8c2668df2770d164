//! The requests that show what the script defines.

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::{Value, json};

use super::catalog::{Catalog, Definition, Kind, missing};
use super::document::{Document, mentioned, routing};
use super::draft::reread;
use super::edits::highlighted;
use super::map::{self, Named};
use super::{route_graph, sample};
use crate::diagnostic::Span;
use crate::propagate::inventory::Wording;
use crate::propagate::network::{Endpoint, Field};
use crate::server::refusal::{Refusal, Result};
use crate::server::request::{most, parameters, parsed};
use crate::server::state::{Shared, aside};
use crate::syntax::route::{Call, Routing};
use crate::syntax::tree::{Expr, ExprKind, Inner};
use crate::value::Name;
use crate::web::json;

/// How many things of a kind one definition's page names.
const MOST_RELATED: usize = 50;

fn kind_named(word: &str) -> Result<Kind> {
    let word: serde::de::value::StrDeserializer<serde::de::value::Error> = word.into_deserializer();
    Kind::deserialize(word).map_err(|error| Refusal::invalid(format!("`kind`: {error:.200}")))
}

fn names(endpoints: &[Arc<Endpoint>]) -> Vec<&str> {
    endpoints.iter().take(MOST_RELATED).map(|endpoint| &*endpoint.name).collect()
}

/// What a template does with a parameter, as far as that shows: it is a `source`, a `destination`, a `filter`, a `transform`
/// or a `key`.
fn role(parameter: &str, body: &[Inner]) -> Option<&'static str> {
    let is_it = |expr: &Expr| matches!(&expr.kind, ExprKind::Name(name) if **name == *parameter);
    let is_applied = |code: &Inner| matches!(&code.expression().kind, ExprKind::Apply(function, _) if is_it(function));
    body.iter().find_map(|inner| match routing(&inner.statement) {
        Some(Routing::Arm { from, .. }) if is_it(from) => Some("source"),
        Some(Routing::Arm { by: Some(by), .. }) if is_applied(by) => Some("key"),
        Some(Routing::Propagate { to, .. }) if is_it(to) => Some("destination"),
        Some(Routing::Filter(Call { value, .. })) if is_applied(value) => Some("filter"),
        Some(Routing::Transform(Call { value, .. })) if is_applied(value) => Some("transform"),
        _ => inner.statement.blocks().find_map(|block| role(parameter, block)),
    })
}

/// What a list shows of a definition, and what a picker needs of it.
fn summary(catalog: &Catalog, key @ (kind, name): &(Kind, Name), definition: &Definition) -> Value {
    let (document, located) = (&catalog.documents[definition.document], catalog.located(definition));
    let text = document.shown(definition.range.clone());
    let (about, code): (Vec<_>, Vec<_>) = text.lines().map(str::trim).partition(|line| line.starts_with("##"));
    let mut summary = json!({
        "kind": kind, "name": **name, "file": document.name, "line": document.line(definition.range.start),
        "builtIn": document.path.is_none(), "about": about.iter().map(|line| line[2..].trim()).join(" "),
    });
    match (kind, routing(&located.statement)) {
        (Kind::System, _) => {
            summary["place"] = json!(catalog.network.attached.get(name).map(|place| place.shown()));
            summary["schemas"] = json!(names(catalog.network.systems.get(name).map_or(&[], |all| all)));
        }
        (Kind::Schema, _) if let Some(endpoint) = catalog.endpoint(name) => {
            let field = |(place, (name, field)): (usize, &(Name, Field))| {
                let ty = if let Field::OpenDecimal = field { "decimal".into() } else { field.spelling() };
                json!({"name": **name, "type": ty, "key": endpoint.key.contains(&place)})
            };
            summary["address"] = json!({"system": *endpoint.system, "schema": *endpoint.schema});
            summary["fields"] = endpoint.fields().iter().enumerate().map(field).collect();
        }
        (Kind::Template, Some(Routing::Route(route))) => {
            let parameters =
                route.parameters.iter().map(|it| json!({"name": *it.name, "role": role(&it.name, &route.body)}));
            summary["parameters"] = parameters.collect();
        }
        _ if let Some(flow) = catalog.flows.get(key) => {
            (summary["from"], summary["to"]) = (json!(names(&flow.from)), json!(names(&flow.to)));
            summary["maker"] = json!(map::maker(catalog, key));
        }
        _ => summary["code"] = highlighted(*kind, &format!("{:.160}", code.join(" "))),
    }
    summary
}

/// Whether its name has some lower-case text, or that of a schema which it reads or writes.
fn is_found(catalog: &Catalog, key: &(Kind, Name), search: &str) -> bool {
    let schemas = catalog.flows.get(key).into_iter().flat_map(|flow| flow.from.iter().chain(&flow.to));
    search.is_empty() || schemas.map(|it| &it.name).chain([&key.1]).any(|name| name.to_lowercase().contains(search))
}

pub async fn list(State(state): Shared, uri: Uri) -> Result {
    let [kinds, search, skip, max] = parameters(&uri, ["kind", "search", "skip", "max"])?;
    let kinds: Vec<_> = kinds.as_deref().unwrap_or("dependency").split(',').map(kind_named).try_collect()?;
    let (search, count) = (search.unwrap_or_default().to_lowercase(), most(max.as_deref())?.min(1000));
    let skip = skip.map_or(Ok(0), |text| parsed(&text, "`skip` is a number"))?;
    aside(move || {
        let catalog = Catalog::of(&state);
        let files = catalog
            .network
            .files
            .iter()
            .filter(|(name, _)| kinds.contains(&Kind::File) && name.to_lowercase().contains(&search));
        let files =
            files.map(|(name, _)| name).unique().map(|name| json!({"kind": Kind::File, "name": name})).collect_vec();
        let found =
            catalog.definitions.iter().filter(|(key, _)| kinds.contains(&key.0) && is_found(&catalog, key, &search));
        let found = found.collect_vec();
        let items = found.iter().skip(skip).take(count).map(|(key, definition)| summary(&catalog, key, definition));
        let items = items.chain(files.iter().skip(skip.saturating_sub(found.len())).cloned()).take(count).collect_vec();
        Ok(json(json!({"total": found.len() + files.len(), "items": items})))
    })
    .await
}

/// The route that an XRL file has been translated to.
fn translation(catalog: &Catalog, dependency: &str) -> Option<Document> {
    let Wording::Xrl { route, .. } = catalog.inventory.wordings.get(dependency)? else { return None };
    Some(Document::new(String::new(), None, route.to_string(), &catalog.inventory.secrets))
}

pub fn diagram(catalog: &Catalog, kind: Kind, name: &Name) -> Option<Value> {
    let of_statement = |document: &Document, statement: usize| {
        let located = document.statements().get(statement)?;
        let Routing::Route(route) = routing(&located.statement)? else { return None };
        Some(route_graph::draw(route, &located.spans, Vec::new(), &|span| document.shown(span.start..span.end)))
    };
    match (kind, catalog.inventory.wordings.get(name)) {
        (Kind::Dependency, Some(Wording::Route { route, spans, arguments })) => {
            let text = |span: Span| catalog.shown(span);
            Some(route_graph::draw(route, spans, arguments.iter().copied().map(text).collect(), &text))
        }
        (Kind::Dependency, _) => of_statement(&translation(catalog, name)?, 0),
        (Kind::Template, _) => {
            catalog.find(kind, name).ok().and_then(|it| of_statement(&catalog.documents[it.document], it.statement))
        }
        (Kind::View, _) => Some(map::draw(catalog, &[catalog.flows.get_key_value(&(kind, name.clone()))?]).0),
        _ => None,
    }
}

/// The definitions that name one, or that read or write it.
fn users<'c>(catalog: &'c Catalog, (kind, name): &(Kind, Name)) -> Vec<&'c (Kind, Name)> {
    let is_it =
        |endpoint: &Arc<Endpoint>| *name == *if *kind == Kind::System { &endpoint.system } else { &endpoint.name };
    match kind {
        Kind::System | Kind::Schema => {
            catalog.flows.iter().filter(|(_, it)| it.from.iter().chain(&it.to).any(is_it)).map(|(key, _)| key).collect()
        }
        Kind::Template | Kind::Transformation | Kind::Value => {
            let uses = |((own_kind, own), it): &(&(Kind, Name), &Definition)| {
                let (document, is_other) = (&catalog.documents[it.document], (own_kind, own) != (kind, name));
                is_other
                    && !matches!(own_kind, Kind::System | Kind::Schema)
                    && document.path.is_some()
                    && mentioned(&document.text[it.range.clone()]).contains(name)
            };
            catalog.definitions.iter().filter(uses).map(|(key, _)| key).collect()
        }
        _ => Vec::new(),
    }
}

/// A body for each schema that these read or, if they are no flows, that the flows which use them read.
pub fn samples(catalog: &Catalog, keys: &[&(Kind, Name)]) -> Vec<Value> {
    let used =
        keys.first().filter(|(kind, _)| !matches!(kind, Kind::System | Kind::Schema)).map(|key| users(catalog, key));
    let flows = keys.iter().copied().chain(used.into_iter().flatten()).filter_map(|key| catalog.flows.get(key));
    let read = flows.flat_map(|flow| &flow.from).unique_by(|endpoint| &endpoint.name).take(MOST_RELATED);
    read.map(|it| json!({"schema": *it.name, "system": *it.system, "body": sample::body(catalog, it)})).collect()
}

/// A script is read from the disk, so that one which is faulty can be mended. Other files are as they were loaded.
fn file(catalog: &Catalog, name: &str) -> Result<Value> {
    let (text, revision) = match (catalog.file(name), catalog.network.files.iter().find(|(own, _)| own == name)) {
        (Some(place), _) => reread(catalog, place).map(|it| (it.shown(it.whole()), Some(it.revision())))?,
        (None, Some((_, text))) => (text.replace("\r\n", "\n"), None),
        (None, None) => return Err(missing(Kind::File, name)),
    };
    Ok(json!({"kind": Kind::File, "name": name, "file": name, "line": 1, "text": text, "revision": revision}))
}

pub async fn one(State(state): Shared, uri: Uri) -> Result {
    let [kind, name] = parameters(&uri, ["kind", "name"])?.map(|value| value.unwrap_or_default().into_owned());
    let (key, own) = ((kind_named(&kind)?, Name::from(&*name)), state.clone());
    let mut found = aside(move || {
        let (catalog, (kind, name)) = (&*Catalog::of(&own), &key);
        if *kind == Kind::File {
            return file(catalog, name);
        }
        let (definition, users) = (catalog.find(*kind, name)?, users(catalog, &key));
        let (document, mut found) = (&catalog.documents[definition.document], summary(catalog, &key, definition));
        let text = document.shown(definition.range.clone());
        let is_part = |(kind, name): &&(Kind, Name)| match kind {
            Kind::Transformation | Kind::Value | Kind::Template => key.1 != *name,
            _ => false,
        };
        let words: HashSet<_> = mentioned(&text).filter(|_| !matches!(kind, Kind::System | Kind::Schema)).collect();
        let used = catalog.definitions.keys().filter(is_part).filter(|(_, name)| words.contains(name)).collect_vec();
        let links = |keys: &[&(Kind, Name)]| -> Value {
            keys.iter().take(MOST_RELATED).map(|(kind, name)| json!({"kind": kind, "name": **name})).collect()
        };
        let route = translation(catalog, name).filter(|_| *kind == Kind::Dependency);
        let details = [
            ("revision", json!(document.path.as_ref().map(|_| document.revision()))),
            ("diagram", json!(diagram(catalog, *kind, name))),
            ("samples", json!(samples(catalog, &[&key]))),
            ("translation", json!(route.map(|it| highlighted(*kind, it.shown(it.whole()).trim_end())))),
            ("uses", links(&used)),
            ("users", links(&users)),
            ("userCount", json!(users.len())),
            ("text", json!(text)),
        ];
        details.into_iter().for_each(|(field, value)| found[field] = value);
        Ok(found)
    })
    .await?;
    if kind == "dependency" {
        let (waiting, parked) = state.with_store(move |store| store.backlog_of(&name)).await?;
        (found["waiting"], found["parked"]) = (json!(waiting), json!(parked));
    }
    Ok(json(found))
}

pub async fn map(State(state): Shared, uri: Uri) -> Result {
    let [system, search] = parameters(&uri, ["system", "search"])?.map(|value| value.map(String::from));
    aside(move || {
        let (catalog, search) = (Catalog::of(&state), search.unwrap_or_default().to_lowercase());
        let is_wanted = |(key, flow): &Named| {
            is_found(&catalog, key, &search)
                && system.as_ref().is_none_or(|name| flow.from.iter().chain(&flow.to).any(|it| *it.system == **name))
        };
        let flows = catalog.flows.iter().filter(is_wanted).collect_vec();
        let (diagram, shown) = map::draw(&catalog, &flows);
        Ok(json(json!({"diagram": diagram, "shown": shown, "total": flows.len()})))
    })
    .await
}
