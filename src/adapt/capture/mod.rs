//! What the sources that are databases share: which tables are followed, and the messages that their rows make.

mod echoes;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use serde::{Deserialize, Serialize};

use super::{Intake, Result};
use crate::propagate::network::{Endpoint, Field, Table};
use crate::propagate::report::Notice;
use crate::propagate::{Action, Change, Incoming};
use crate::value::{Name, Value};
pub use echoes::{Echoes, marker};
pub use snapshot::salvaged;

#[derive(Default, Serialize, Deserialize)]
pub struct Captured {
    /// By schema, each table as it was at its last snapshot, if no change to it has been missed since.
    tables: BTreeMap<String, Version>,
    /// The queues stay held until a snapshot is whole, even if a crash has it start again.
    pub is_in_snapshot: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Version {
    shape: String,
    layout: String,
}

/// A table as it is now, and what differs once its rows may have changed without a word; or else why it is not there.
pub type Seen = std::result::Result<(Table, String), String>;

/// The snapshots to take.
pub struct Plan {
    /// Each with its layout, and after those that it refers to.
    pub tables: Vec<(Arc<Endpoint>, String)>,
    /// Whether even the rows that have not changed are sent.
    resends: bool,
}

/// A row of a table. The cells that cannot be read are null, and the first of them gives the fault.
pub struct Row {
    body: Value,
    fault: Option<String>,
}

impl Row {
    pub fn read(
        endpoint: &Endpoint,
        mut cell: impl FnMut(usize, &Field) -> std::result::Result<Value, String>,
    ) -> Self {
        let mut fault = None;
        let fields = endpoint.fields().iter().enumerate().map(|(place, (name, field))| {
            let note = |cause| _ = fault.get_or_insert_with(|| format!("column `{name}`: {cause}"));
            (name.clone(), cell(place, field).map_err(note).unwrap_or(Value::Null))
        });
        let body = Value::Record(fields.collect());
        Self { fault: fault.or_else(|| Some(endpoint.check_key(&body).err()?.to_string())), body }
    }

    pub fn key(&self, endpoint: &Endpoint) -> Option<String> {
        endpoint.check_key(&self.body).ok().and_then(|()| endpoint.key_of(&self.body))
    }

    pub fn has_key_of(&self, other: &Self, endpoint: &Endpoint) -> bool {
        !endpoint.key.is_empty() && endpoint.same_key(&self.body, &other.body)
    }
}

pub fn table_of(endpoint: &Endpoint) -> &Table {
    endpoint.table.as_ref().expect("a database's schemas are tables")
}

pub fn fields(body: &Value) -> &[(Name, Value)] {
    if let Value::Record(fields) = body { fields } else { &[] }
}

fn lane(endpoint: &Endpoint) -> Name {
    format!("from {}", endpoint.name).into()
}

/// Tables that refer to one another stay together.
pub fn parents_first<T>(mut all: Vec<T>, endpoint: impl Fn(&T) -> &Endpoint) -> Vec<T> {
    let tables = all.iter().map(|it| table_of(endpoint(it)));
    let links =
        tables.flat_map(|table| table.parents.iter().chain([&table.quoted]).map(|parent| (&table.quoted, parent)));
    let order = tarjan_scc(&DiGraphMap::<_, ()>::from_edges(links)).into_iter().flatten().cloned().collect_vec();
    all.sort_by_key(|it| order.iter().position(|name| *name == table_of(endpoint(it)).quoted));
    all
}

impl Intake<'_> {
    /// Whether a table's changes are taken. Those of the others are left to a snapshot.
    pub(super) fn follows(&self, endpoint: &Endpoint) -> bool {
        self.state.captured.tables.contains_key(&*endpoint.schema)
    }

    pub(super) fn unfollow(&mut self, endpoint: &Endpoint) {
        self.state.captured.tables.remove(&*endpoint.schema);
    }

    /// For when the database no longer has the changes since the position.
    pub(super) fn unfollow_all(&mut self) {
        if !std::mem::take(&mut self.state.captured.tables).is_empty() {
            tracing::warn!(
                system = &*self.side.system,
                "changes may have been missed, so a new snapshot is compared with the last"
            );
        }
    }

    /// Stops following the tables that are no longer as the script has them, and gives the snapshots that the others need.
    /// It is called between transactions.
    pub(super) fn plan(&mut self, mut look: impl FnMut(&Endpoint) -> Result<Seen>) -> Result<Option<Plan>> {
        let (side, mut tables, resends) = (self.side, Vec::new(), self.wants_snapshot());
        self.state.captured.tables.retain(|schema, version| {
            side.read().any(|endpoint| *endpoint.schema == **schema && table_of(endpoint).shape() == version.shape)
        });
        for endpoint in side.read() {
            let shape = table_of(endpoint).shape();
            let reason = match look(endpoint)? {
                Err(reason) => reason,
                Ok((table, _)) if table.shape() != shape => {
                    let (now, system) = (table.shape(), &side.system);
                    format!(
                        "the table's columns have changed from ({shape}) to ({now}); once the script and the destinations \
                        fit that, `iql queue snapshot {system}` or a restart goes on from a new snapshot"
                    )
                }
                Ok((Table { uncapturable: Some(error), .. }, _)) => super::Fault::from(error).to_string(),
                Ok((_, layout)) => {
                    let version = self.state.captured.tables.get(&*endpoint.schema);
                    if resends || version.is_none_or(|version| version.layout != layout) {
                        tables.push((endpoint.clone(), layout));
                    }
                    self.alarms.remove(&endpoint.name);
                    continue;
                }
            };
            self.stop_table(endpoint, reason)?;
        }
        self.health.stopped.set(self.alarms.len() as i64);
        if resends && !self.alarms.is_empty() {
            self.courier.host.reload();
        }
        let is_needed = resends || !tables.is_empty() || self.state.captured.is_in_snapshot;
        Ok(is_needed.then(|| Plan { tables: parents_first(tables, |(endpoint, _)| endpoint), resends }))
    }

    fn stop_table(&mut self, endpoint: &Endpoint, reason: String) -> Result<()> {
        self.unfollow(endpoint);
        if self.alarms.insert(endpoint.name.clone(), reason.clone()).as_ref() == Some(&reason) {
            return Ok(());
        }
        tracing::error!(schema = &*endpoint.name, reason, "a table's changes are no longer passed on");
        self.clear_notices(lane(endpoint));
        self.notify(Notice { lane: lane(endpoint), key: None, reason });
        self.save()
    }

    /// Stores the state as it is, between transactions.
    pub(super) fn save(&mut self) -> Result<()> {
        if self.is_open() {
            self.send_current()?
        } else {
            self.close()
        }
        self.flush()
    }

    /// A row has come, changed or gone.
    pub(super) fn change(&mut self, endpoint: &Arc<Endpoint>, old: Option<Row>, new: Option<Row>) -> Result<()> {
        let cause = self.echoes.cause(endpoint, new.as_ref().or(old.as_ref()));
        if self.is_new(&endpoint.schema) {
            self.put(endpoint, old, new, cause)?;
        }
        self.make_room()
    }

    /// A row that cannot be read is parked, and its destinations keep the last that could.
    fn put(&mut self, endpoint: &Arc<Endpoint>, old: Option<Row>, new: Option<Row>, cause: Option<i64>) -> Result<()> {
        let stays = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.has_key_of(new, endpoint));
        let change = match (old, new) {
            (Some(Row { body: old, fault: None }), Some(Row { body, fault: None })) => {
                Change::new(Action::Update, body, Some(old))
            }
            (Some(old), new @ Some(_)) if !stays => {
                return self.put(endpoint, Some(old), None, cause).and_then(|()| self.put(endpoint, None, new, cause));
            }
            (_, Some(Row { body, fault: None })) => {
                Change::new(if stays { Action::Update } else { Action::Insert }, body, None)
            }
            (_, Some(row)) => {
                let (key, fault) = (row.key(endpoint), row.fault.unwrap_or_default());
                let reason = format!("a row cannot be read: {fault}; mend it at the source, and drop this");
                self.notify(Notice { lane: lane(endpoint), key, reason });
                return Ok(());
            }
            (Some(old), None) if old.fault.is_none() || old.key(endpoint).is_some() => {
                Change { action: Action::Delete, is_partial: old.fault.is_some(), body: old.body, before: None }
            }
            _ => return Ok(()),
        };
        let (is_delete, message) =
            (change.action == Action::Delete, Incoming::captured(endpoint.clone(), change, cause)?);
        let (known, (body, before)) = (self.known(&endpoint.name), message.texts());
        before.into_iter().for_each(|before| known.remove(before));
        if is_delete {
            known.remove(body)
        } else {
            known.add(body)
        }
        self.push(message);
        Ok(())
    }
}
