//! Tells the changes that an adaptor has made from its database's own. The destination writes a *marker* into the log of
//! changes ahead of them, in the same transaction, and the source gives them their `cause`.

use foldhash::HashMap;
use itertools::Itertools;

use super::Row;
use crate::adapt::{Intake, Outgoing, Result};
use crate::propagate::network::Endpoint;
use crate::propagate::{Action, Change, Incoming};

/// A `seq`, a schema, a key, and the body if it is a delete.
type Marked = (i64, String, Option<String>, Option<String>);

/// By schema and key, the messages being applied. A delete keeps its body until its change is seen.
#[derive(Default)]
pub struct Echoes(HashMap<(String, Option<String>), (i64, Option<String>)>);

/// For messages that have different keys. Without any, it says that the changes which follow are the database's own.
pub fn marker<'m>(messages: impl IntoIterator<Item = &'m Outgoing>) -> String {
    let marked = messages.into_iter().map(|Outgoing { seq, to, change, delivered }| {
        let deleted = Some(&delivered.body).filter(|_| change.action == Action::Delete && !to.key.is_empty());
        (seq, &*to.schema, to.key_of(&change.body), deleted)
    });
    serde_json::to_string(&marked.collect_vec()).expect("it is numbers and text")
}

impl Echoes {
    pub(super) fn cause(&mut self, endpoint: &Endpoint, row: Option<&Row>) -> Option<i64> {
        let row = row.filter(|_| !self.0.is_empty())?;
        let (seq, deleted) = self.0.get_mut(&(endpoint.schema.to_string(), row.key(endpoint)))?;
        *deleted = None;
        Some(*seq)
    }
}

impl Intake<'_> {
    /// The changes that follow apply the marker's messages.
    pub(in crate::adapt) fn applying(&mut self, marker: &[u8]) -> Result<()> {
        self.applied()?;
        let marked: Vec<Marked> = serde_json::from_slice(marker).unwrap_or_default();
        self.echoes.0.extend(marked.into_iter().map(|(seq, schema, key, deleted)| ((schema, key), (seq, deleted))));
        Ok(())
    }

    /// Reports the deletes that found no row, since the next system of a ring may have one.
    pub(in crate::adapt) fn applied(&mut self) -> Result<()> {
        let idle = self.echoes.0.drain().filter_map(|((schema, _), (seq, deleted))| Some((seq, schema, deleted?)));
        for (seq, schema, body) in idle.sorted() {
            let Some(endpoint) = self.side.read().find(|it| *it.schema == *schema && self.follows(it)) else {
                continue;
            };
            let mut is_partial = false;
            if let Ok(body) = endpoint.decode(&body, Some(&mut is_partial)) {
                let change = Change { action: Action::Delete, body, before: None, is_partial };
                self.add(Incoming::captured(endpoint.clone(), change, Some(seq))?)?;
            }
        }
        Ok(())
    }
}
