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
    View { construct: Rc<str>, position: u64, behind: Lineage },
    All(Vec<Lineage>),
    AffectOnly(Lineage),
}

impl Lineage {
    pub fn base(construct: Rc<str>, position: u64) -> Self {
        Self(Link::Base { construct, position }.into())
    }

    /// This, as the lineage of a view's row.
    pub fn through(self, construct: Rc<str>, position: u64) -> Self {
        Self(Link::View { construct, position, behind: self }.into())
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
    pools_at(lineage, mode, &[])
}

/// The pools of a trace that stops at these views.
pub fn pools_at(lineage: &Lineage, mode: Mode, stops: &[String]) -> Pools {
    follow(lineage, mode, stops).0
}

/// The rows of every construct on the way, views included.
pub fn passed(lineage: &Lineage, mode: Mode) -> Pools {
    let (ends, views) = follow(lineage, mode, &[]);
    ends.into_iter().chain(views).collect()
}

/// The rows that a trace ends at, and those that it goes through.
fn follow(lineage: &Lineage, mode: Mode, stops: &[String]) -> (Pools, Pools) {
    let (mut ends, mut views) = (Pools::new(), Pools::new());
    let (mut seen, mut pending) = (HashSet::new(), vec![lineage]);
    let note =
        |pools: &mut Pools, name: &str, position: u64| _ = pools.entry(name.into()).or_default().insert(position);
    while let Some(Lineage(link)) = pending.pop() {
        match &**link {
            _ if !seen.insert(Rc::as_ptr(link)) => {}
            Link::View { construct, position, behind } if !stops.iter().any(|stop| **stop == **construct) => {
                note(&mut views, construct, *position);
                pending.push(behind);
            }
            Link::Base { construct, position } | Link::View { construct, position, .. } => {
                note(&mut ends, construct, *position)
            }
            Link::All(parts) => pending.extend(parts),
            Link::AffectOnly(rows) => pending.extend(matches!(mode, Mode::Affect).then_some(rows)),
        }
    }
    (ends, views)
}
