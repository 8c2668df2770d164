//! The definitions of a script, each with its place in a file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::document::{Document, defined, is_flow, routing};
use crate::diagnostic::{FileId, Span};
use crate::propagate::Network;
use crate::propagate::inventory::{File, Inventory};
use crate::propagate::network::Endpoint;
use crate::propagate::route::Step;
use crate::server::refusal::{Refusal, Result};
use crate::server::state::State;
use crate::syntax::route::Routing;
use crate::syntax::tree::{Located, Statement};
use crate::value::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    System,
    Schema,
    Dependency,
    /// A `publish`, which is named after its destination.
    View,
    Template,
    /// A function.
    Transformation,
    /// A source, a parameter or any other `let`.
    Value,
    File,
}

pub struct Definition {
    /// Its place among the documents, and its statement's in that.
    pub document: usize,
    pub statement: usize,
    pub range: Range<usize>,
}

/// The schemas that a dependency or a view reads and writes.
pub struct Flow {
    pub from: Vec<Arc<Endpoint>>,
    pub to: Vec<Arc<Endpoint>>,
}

pub struct Catalog {
    pub network: Arc<Network>,
    /// Its files have become the documents, of which the first is the script.
    pub inventory: Inventory,
    pub documents: Vec<Arc<Document>>,
    pub definitions: IndexMap<(Kind, Name), Definition>,
    pub flows: IndexMap<(Kind, Name), Flow>,
    /// For each view's destination, the name of its query.
    pub queries: HashMap<Name, Name>,
    ids: Vec<FileId>,
}

/// A server whose console nobody opens never makes one.
pub struct LazyCatalog(LazyLock<Arc<Catalog>, Box<dyn FnOnce() -> Arc<Catalog> + Send>>);

impl LazyCatalog {
    pub fn new(network: Arc<Network>, inventory: Inventory) -> Self {
        Self(LazyLock::new(Box::new(|| Arc::new(Catalog::new(network, inventory)))))
    }
}

impl Kind {
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Catalog {
    /// Of the script that runs. The first call for each version takes time.
    pub fn of(state: &State) -> Arc<Self> {
        Arc::clone(&state.current().catalog.expect("a server starts with a script").0)
    }

    pub fn new(network: Arc<Network>, mut inventory: Inventory) -> Self {
        let files = std::mem::take(&mut inventory.files);
        let document =
            |File { id, name, path, text }| (id, Arc::new(Document::new(name, path, text, &inventory.secrets)));
        let (ids, documents) = files.into_iter().map(document).unzip();
        let queries = network.live.views.iter().map(|view| (view.to.name.clone(), view.name.clone())).collect();
        let (flows, definitions) = (flows(&network), IndexMap::new());
        let mut catalog = Self { network, inventory, documents, definitions, flows, queries, ids };
        catalog.definitions = catalog.find_definitions();
        catalog
    }

    /// Of those with one name, the script's hides the library's, and a later one an earlier.
    fn find_definitions(&self) -> IndexMap<(Kind, Name), Definition> {
        let views = self.network.live.views.iter().into_group_map_by(|view| (view.span.file, view.span.start));
        let mut all = IndexMap::new();
        for (place, document) in self.documents.iter().enumerate() {
            for (index, Located { statement, span, spans }) in document.statements().iter().enumerate() {
                let mut add = |kind, name: Name, span| {
                    let definition = Definition { document: place, statement: index, range: document.extent(span) };
                    if document.path.is_some() {
                        all.insert((kind, name), definition);
                    } else if kind == Kind::Template {
                        all.entry((kind, name)).or_insert(definition);
                    }
                };
                match routing(statement) {
                    Some(Routing::System(system, _, schemas)) => {
                        add(Kind::System, system.name.clone(), *span);
                        for inner in schemas {
                            if let Some(Routing::Schema { name, .. }) = routing(&inner.statement) {
                                add(
                                    Kind::Schema,
                                    format!("{}.{}", system.name, name.name).into(),
                                    spans.at(inner.spot),
                                );
                            }
                        }
                    }
                    Some(Routing::Route(route)) => {
                        let kind = if is_flow(statement) { Kind::Dependency } else { Kind::Template };
                        add(kind, route.name.name.clone(), *span);
                    }
                    Some(Routing::Dependency(name, ..) | Routing::Xrl(name, ..)) => {
                        add(Kind::Dependency, name.name.clone(), *span)
                    }
                    Some(Routing::Publish(..)) => {
                        let own = views.get(&(self.ids[place], span.start)).into_iter().flatten();
                        own.for_each(|view| add(Kind::View, view.to.name.clone(), *span));
                    }
                    _ if matches!(**statement, Statement::Let(_) | Statement::Param(_) | Statement::Source(_)) => {
                        for name in defined(statement) {
                            let is_function = self.inventory.functions.contains(&name);
                            add(if is_function { Kind::Transformation } else { Kind::Value }, name, *span);
                        }
                    }
                    _ => {}
                }
            }
        }
        all
    }

    pub fn find(&self, kind: Kind, name: &str) -> Result<&Definition> {
        self.definitions.get(&(kind, name.into())).ok_or_else(|| missing(kind, name))
    }

    /// The place among the documents of one that can be edited.
    pub fn file(&self, name: &str) -> Option<usize> {
        self.documents.iter().position(|document| document.name == name && document.path.is_some())
    }

    pub fn located(&self, definition: &Definition) -> &Located {
        &self.documents[definition.document].statements()[definition.statement]
    }

    pub fn endpoint(&self, name: &str) -> Option<&Arc<Endpoint>> {
        let systems = name.match_indices('.').filter_map(|(dot, _)| self.network.systems.get(&name[..dot]));
        systems.flatten().find(|endpoint| *endpoint.name == *name)
    }

    /// The text at a place that the compiler has given.
    pub fn shown(&self, Span { file, start, end }: Span) -> String {
        let place = self.ids.iter().position(|id| *id == file);
        place.map(|place| self.documents[place].shown(start..end)).unwrap_or_default()
    }
}

pub fn missing(kind: Kind, name: &str) -> Refusal {
    Refusal::not_found(format!("the script has no {} `{name:.60}`", kind.word()))
}

fn flows(network: &Network) -> IndexMap<(Kind, Name), Flow> {
    let each_once = |all: Vec<&Arc<Endpoint>>| all.into_iter().unique_by(|it| it.name.clone()).cloned().collect();
    let dependencies = network.dependencies.iter().map(|(name, dependency)| {
        let to = dependency.steps.iter().filter_map(|(step, _)| match step {
            Step::Propagate { to, .. } => Some(to),
            _ => None,
        });
        let from = each_once(dependency.arms.iter().map(|arm| &arm.from).collect());
        ((Kind::Dependency, name.clone()), Flow { from, to: each_once(to.collect()) })
    });
    let views = network.live.views.iter().map(|view| {
        let from = view.sources.iter().filter_map(|name| Some(&network.live.sources.get(name)?.endpoint));
        ((Kind::View, view.to.name.clone()), Flow { from: each_once(from.collect()), to: vec![view.to.clone()] })
    });
    dependencies.chain(views).collect()
}
