//! The links from a row to the rows behind it, and the pools that following them reaches.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use iql::Mode;

/// Positions from 1, by construct.
pub type Pools = BTreeMap<String, BTreeSet<u64>>;

#[derive(Clone)]
pub struct Lineage(Rc<Link>);

enum Link {
    Base { construct: Rc<str>, position: u64 },
    All(Vec<Lineage>),
    AffectOnly(Lineage),
}

impl Lineage {
    pub fn base(construct: Rc<str>, position: u64) -> Self {
        Self(Link::Base { construct, position }.into())
    }

    pub fn none() -> Self {
        Self::from_iter([])
    }

    pub fn and(&self, other: Self) -> Self {
        Self::from_iter([self.clone(), other])
    }

    /// The same rows in the affect-pool, and none in the origin-pool.
    pub fn affect_only(self) -> Self {
        Self(Link::AffectOnly(self).into())
    }
}

impl FromIterator<Self> for Lineage {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(Link::All(parts.into_iter().collect()).into())
    }
}

pub fn pools(lineage: &Lineage, mode: Mode) -> Pools {
    let (mut pools, mut seen, mut pending) = (Pools::new(), HashSet::new(), vec![lineage]);
    while let Some(Lineage(link)) = pending.pop() {
        match &**link {
            _ if !seen.insert(Rc::as_ptr(link)) => {}
            Link::Base { construct, position } => _ = pools.entry(construct.to_string()).or_default().insert(*position),
            Link::All(parts) => pending.extend(parts),
            Link::AffectOnly(rows) => pending.extend(matches!(mode, Mode::Affect).then_some(rows)),
        }
    }
    pools
}
