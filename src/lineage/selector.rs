//! Some rows of a step, held as the tests that exactly they pass.
//!
//! A test depends on a row's value alone, so every copy of a value is in or out together. A selector
//! can often be rewritten for a neighbouring step without computing anything; elsewhere the selected
//! rows' keys become a step, and the neighbour's selector tests for membership in it.

use crate::siql::{Expr, Matching, Membership, StepId, widest};

#[derive(Clone, PartialEq)]
pub struct Test {
    pub kind: Kind,
    /// The step of the traced view that demands this, if every trace of the view does.
    pub owner: Option<StepId>,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Holds(Expr),
    Member(Membership),
}

/// Each test guards the next.
#[derive(Clone, Default, PartialEq)]
pub struct Selector(pub Vec<Test>);

impl Selector {
    pub fn member(test: Membership) -> Self {
        Self(vec![Test { kind: Kind::Member(test), owner: None }])
    }

    pub fn among(set: StepId, probe: Expr) -> Self {
        Self::member(Membership { set, probe, matching: Matching::Same, negated: false })
    }

    pub fn all_of(conditions: &[Expr]) -> Self {
        Self(conditions.iter().map(|condition| Test { kind: Kind::Holds(condition.clone()), owner: None }).collect())
    }

    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().map(|Test { kind: Kind::Holds(expr) | Kind::Member(Membership { probe: expr, .. }), .. }| expr)
    }

    /// Whether every trace of the view selects the same rows by it, or none.
    pub fn is_all_or_nothing(&self) -> bool {
        self.0.iter().zip(self.exprs()).all(|(test, expr)| test.owner.is_some() || expr.paths().is_empty())
    }

    pub fn paths(&self) -> Vec<Expr> {
        widest(self.exprs().flat_map(Expr::paths))
    }

    /// The selector with `old`, a path of the row, replaced.
    pub fn replacing(&self, old: &Expr, new: &Expr) -> Self {
        let tests = self.0.iter().map(|Test { kind, owner }| {
            let kind = match kind {
                Kind::Holds(condition) => Kind::Holds(condition.replacing(old, new)),
                Kind::Member(test) => Kind::Member(Membership { probe: test.probe.replacing(old, new), ..*test }),
            };
            Test { kind, owner: *owner }
        });
        Self(tests.collect())
    }
}
