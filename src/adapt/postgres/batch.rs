//! Puts messages in groups that one statement each applies. A message joins an earlier group only if nothing in the
//! database can tell that it has overtaken the messages in between.

use foldhash::HashMap;

use crate::adapt::capture::fields;
use crate::adapt::{Fault, Outgoing, Result};
use crate::propagate::network::Endpoint;
use crate::propagate::{Action, json};
use crate::value::{Name, Value};

/// What ties a table's rows to one another, and to other tables.
pub struct Ties {
    pub oid: u32,
    /// The tables that it refers to, each with whether an update there changes it.
    pub parents: Vec<(u32, bool)>,
    pub has_triggers: bool,
    /// Whether a constraint compares its rows by anything but the key.
    pub has_other_keys: bool,
    /// Whether each of its changes is read, and so has to be made.
    pub is_read: bool,
}

/// Rows with the same columns and, if the table has a key, different keys.
pub struct Group<'m> {
    pub to: &'m Endpoint,
    ties: &'m Ties,
    pub is_delete: bool,
    /// Whether all are inserts, and so likely to be new.
    pub are_inserts: bool,
    pub rows: Vec<&'m [(Name, Value)]>,
    pub messages: Vec<&'m Outgoing>,
}

/// A message looks no further back for a group.
const REACH: usize = 32;

impl Ties {
    fn refers_to(&self, other: &Self) -> bool {
        self.parents.iter().any(|(oid, _)| *oid == other.oid)
    }

    /// Whether the order of changes to different keys makes no difference.
    fn is_loose(&self) -> bool {
        !self.has_triggers && !self.has_other_keys && !self.refers_to(self)
    }

    fn may_overtake(&self, is_delete: bool, group: &Group) -> bool {
        let other = group.ties;
        match () {
            _ if self.has_triggers || other.has_triggers => false,
            _ if self.oid == other.oid => std::ptr::eq(self, other) && self.is_loose(),
            // A child may go sooner, and a parent come sooner.
            _ if self.refers_to(other) => is_delete && !other.refers_to(self),
            _ if other.refers_to(self) => !is_delete && !other.parents.contains(&(self.oid, true)),
            _ => true,
        }
    }
}

pub fn groups<'m>(messages: &'m [Outgoing], ties: impl Fn(&Endpoint) -> &'m Ties) -> Result<Vec<Group<'m>>> {
    let mut groups: Vec<Group> = Vec::new();
    // The group and the place of the latest row with each key.
    let mut latest: HashMap<(u32, String), (usize, usize)> = HashMap::default();
    latest.reserve(messages.len());
    for message @ Outgoing { to, change, .. } in messages {
        let (ties, is_keyed) = (ties(to), !to.key.is_empty());
        let gone = (!is_keyed && change.action == Action::Update)
            .then(|| change.before.as_ref().ok_or_else(Fault::lacks_before));
        let parts = gone
            .transpose()?
            .map(|before| (true, before))
            .into_iter()
            .chain([(change.action == Action::Delete, &change.body)]);
        for (is_delete, body) in parts {
            let (row, key) = (fields(body), (ties.oid, to.key_of(body).unwrap_or_else(|| json::encode(body))));
            let earlier = latest.get(&key).copied();
            let mut found = None;
            for (place, group) in groups.iter().enumerate().rev().take(REACH) {
                let is_alike =
                    std::ptr::eq(group.ties, ties) && group.is_delete == is_delete && same_names(group.rows[0], row);
                let has_key = earlier.is_some_and(|(own, _)| own == place);
                if is_alike && (!has_key || !is_keyed || ties.is_loose() && !ties.is_read) {
                    found = Some(place);
                }
                if is_alike || has_key || !ties.may_overtake(is_delete, group) {
                    break;
                }
            }
            let place = found.unwrap_or_else(|| {
                groups.push(Group { to, ties, is_delete, are_inserts: true, rows: Vec::new(), messages: Vec::new() });
                groups.len() - 1
            });
            let group = &mut groups[place];
            match earlier.filter(|(own, _)| *own == place && is_keyed) {
                // Within one transaction, only a row's last state shows.
                Some((_, own)) => (group.rows[own], group.messages[own]) = (row, message),
                None => {
                    latest.insert(key, (place, group.rows.len()));
                    group.are_inserts &= change.action == Action::Insert;
                    group.rows.push(row);
                    group.messages.push(message);
                }
            }
        }
    }
    Ok(groups)
}

fn same_names(a: &[(Name, Value)], b: &[(Name, Value)]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|((a, _), (b, _))| Name::ptr_eq(a, b))
}
