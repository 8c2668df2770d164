//! A script's systems and dependencies, ready to run.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::error::{Result, invalid};

use super::live::Live;
use super::route::{Dependency, Step};
use crate::io::Request;
use crate::spelling::suggesting;
use crate::value::Name;

pub use super::record::{Field, Form};
pub use super::table::Table;

/// One schema of one system.
pub struct Endpoint {
    pub system: Name,
    pub schema: Name,
    /// `system.schema`
    pub name: Name,
    pub form: Form,
    /// The places of a record's key among its fields.
    pub key: Vec<usize>,
    pub table: Option<Table>,
}

#[derive(Default)]
pub struct Network {
    pub(crate) systems: IndexMap<Name, Vec<Arc<Endpoint>>>,
    pub(crate) dependencies: IndexMap<Name, Arc<Dependency>>,
    /// The places of the dependencies that wait for each endpoint's messages.
    pub(crate) readers: HashMap<Name, Vec<usize>>,
    /// The endpoints whose rows are kept, to tell when two changes conflict, each with the number of its cycle if it is in one.
    pub(crate) mirrored: HashMap<Name, Option<usize>>,
    /// The name and text of each file of its script.
    pub(crate) files: Vec<(String, String)>,
    pub(crate) live: Live,
    /// Where each system that has an adaptor is.
    pub(crate) attached: IndexMap<Name, Request>,
    /// Whether it only runs for a [`trial`](super::trial).
    pub(crate) is_tried: bool,
}

impl Network {
    /// Only the first dependencies, which are `active`, get new messages.
    pub(crate) fn new(
        systems: IndexMap<Name, Vec<Arc<Endpoint>>>,
        dependencies: IndexMap<Name, Arc<Dependency>>,
        active: usize,
        mirrored: HashMap<Name, Option<usize>>,
        files: Vec<(String, String)>,
    ) -> Self {
        let read = |(place, dependency): (usize, &Arc<Dependency>)| {
            dependency.arms.iter().map(|arm| (arm.from.name.clone(), place)).unique().collect_vec()
        };
        Self {
            readers: dependencies.values().take(active).enumerate().flat_map(read).into_group_map(),
            systems,
            dependencies,
            mirrored,
            files,
            live: Live::default(),
            attached: IndexMap::new(),
            is_tried: false,
        }
    }

    /// Whether anything is made of the schema's messages.
    pub(crate) fn is_read(&self, endpoint: &Endpoint) -> bool {
        self.readers.contains_key(&endpoint.name) || self.live.sources.contains_key(&endpoint.name)
    }

    pub(crate) fn is_written(&self, endpoint: &Endpoint) -> bool {
        let mut steps = self.dependencies.values().flat_map(|dependency| &dependency.steps);
        steps.any(|(step, _)| matches!(step, Step::Propagate { to, .. } if to.name == endpoint.name))
            || self.live.views.iter().any(|view| view.to.name == endpoint.name)
    }

    /// Whether an adaptor reads it.
    pub(crate) fn is_source(&self, system: &str) -> bool {
        self.attached.contains_key(system) && self.systems[system].iter().any(|endpoint| self.is_read(endpoint))
    }

    pub(super) fn share_cycle(&self, a: &Endpoint, b: &Endpoint) -> bool {
        let [a, b] = [a, b].map(|endpoint| self.mirrored.get(&endpoint.name).copied().flatten());
        a.is_some() && a == b
    }

    pub fn systems(&self) -> impl Iterator<Item = &str> {
        self.systems.keys().map(|name| &**name)
    }

    pub fn has_system(&self, name: &str) -> bool {
        self.systems.contains_key(name)
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.dependencies.keys().map(|name| &**name)
    }

    /// Without a schema, it is the system's only one.
    pub(crate) fn endpoint(&self, system: &str, schema: Option<&str>) -> Result<&Arc<Endpoint>> {
        find(&self.systems, system, schema)
    }
}

pub fn find<'a>(
    systems: &'a IndexMap<Name, Vec<Arc<Endpoint>>>,
    system: &str,
    schema: Option<&str>,
) -> Result<&'a Arc<Endpoint>> {
    let Some(endpoints) = systems.get(system) else {
        invalid!("{}", suggesting(format!("there is no system `{system}`"), system, systems.keys()));
    };
    let known = || endpoints.iter().map(|endpoint| format!("`{}`", endpoint.schema)).join(", ");
    match (schema, &endpoints[..]) {
        (None, [only]) => Ok(only),
        (_, []) => invalid!("`{system}` has no schemas"),
        (None, _) => invalid!("`{system}` has several schemas, so one has to be named: {}", known()),
        (Some(schema), _) => match endpoints.iter().find(|endpoint| &*endpoint.schema == schema) {
            Some(endpoint) => Ok(endpoint),
            None => invalid!("`{system}` has no schema `{schema:.60}`, but {}", known()),
        },
    }
}
