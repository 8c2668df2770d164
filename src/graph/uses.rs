//! The terms that a value rests on, and the part that each plays.

use std::rc::Rc;

use itertools::Itertools;
use petgraph::graph::NodeIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Term {
    Attribute(NodeIndex),
    /// Its number among the constants that have been met.
    Constant(usize),
    Function(&'static str),
    Null,
}

/// How a term bears on a column. The first three flow into its values, and the others decide about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    Identity,
    Transformation,
    Aggregation,
    Join,
    Filter,
    GroupBy,
    Sort,
    /// It orders the rows whose sort keys are the same.
    Tie,
    Window,
    Conditional,
}

impl Role {
    pub fn is_direct(self) -> bool {
        self <= Self::Aggregation
    }

    /// A term's role once the value that it bears on has the `outer` role.
    fn within(self, outer: Self) -> Self {
        match outer.is_direct() {
            true => self.max(outer),
            false if self.is_direct() || self == Self::Conditional => outer,
            false => self,
        }
    }
}

/// A set, in ascending order.
#[derive(Clone, Debug, Default)]
pub struct Uses(Rc<[(Term, Role)]>);

impl Uses {
    pub fn of(term: Term, role: Role) -> Self {
        Self([(term, role)].into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Term, Role)> {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn and(&self, other: &Self) -> Self {
        let (less, more) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        // Along a chain of activities, most sets soon stop growing.
        let mut rest = more.0.iter();
        if Rc::ptr_eq(&less.0, &more.0) || less.0.iter().all(|used| rest.find(|it| *it >= used) == Some(used)) {
            return more.clone();
        }
        Self(self.iter().merge(other.iter()).dedup().collect())
    }

    pub fn without(&self, other: &Self) -> Self {
        self.iter().filter(|used| other.0.binary_search(used).is_err()).collect()
    }

    pub fn within(&self, outer: Role) -> Self {
        if self.iter().all(|(_, role)| role.within(outer) == role) {
            return self.clone();
        }
        self.iter().map(|(term, role)| (term, role.within(outer))).collect()
    }

    pub fn only(&self, keep: impl Fn(Role) -> bool) -> Self {
        self.iter().filter(|(_, role)| keep(*role)).collect()
    }

    pub fn attributes(&self) -> impl Iterator<Item = (NodeIndex, Role)> {
        self.iter().filter_map(|(term, role)| if let Term::Attribute(node) = term { Some((node, role)) } else { None })
    }

    /// Whether nothing but null flows into the value.
    pub fn is_unpopulated(&self) -> bool {
        self.iter().filter(|(_, role)| role.is_direct()).map(|(term, _)| term).all_equal_value() == Ok(Term::Null)
    }
}

impl FromIterator<(Term, Role)> for Uses {
    fn from_iter<I: IntoIterator<Item = (Term, Role)>>(uses: I) -> Self {
        let mut uses = Vec::from_iter(uses);
        uses.sort();
        uses.dedup();
        Self(uses.into())
    }
}

impl FromIterator<Uses> for Uses {
    fn from_iter<I: IntoIterator<Item = Uses>>(sets: I) -> Self {
        sets.into_iter().tree_reduce(|a, b| a.and(&b)).unwrap_or_default()
    }
}
