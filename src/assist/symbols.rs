//! The names that outermost statements define, each in force from its statement on.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use super::Analysis;
use crate::session::assist::{Fact, Kind, Location, Space};
use crate::session::{LIBRARY, Script};
use crate::value::Name;

#[derive(Clone)]
pub struct Symbol {
    pub fact: Fact,
    /// The number of its statement, from 1. What was there before the script has 0.
    pub order: usize,
    /// Where it is named, and the whole of the statement there.
    pub place: Option<(Location, Range<usize>)>,
    pub is_library: bool,
    /// The one of this name that it hides.
    hidden: Option<usize>,
}

impl Symbol {
    pub fn new(fact: Fact, order: usize, place: Option<(Location, Range<usize>)>) -> Self {
        Self { fact, order, place, is_library: false, hidden: None }
    }

    pub fn kind(&self) -> Kind {
        self.fact.kind.unwrap_or(Kind::Value)
    }
}

#[derive(Default)]
pub struct Symbols {
    /// In the order of their statements.
    pub all: Vec<Symbol>,
    latest: HashMap<(Space, Name), usize>,
    library: Option<&'static Symbols>,
}

static GIVEN: LazyLock<Symbols> = LazyLock::new(|| {
    let builtins = crate::lower::builtins().map(|(name, signature, _)| Fact {
        signature: Some(Arc::new(signature)),
        ..Fact::new(Space::Value, name.into(), Some(Kind::Function))
    });
    let kinds = ["Node", "Edge", "Constraint"].map(|name| Fact::new(Space::Kind, name.into(), Some(Kind::Type)));
    let mut symbols = Symbols::default();
    builtins.chain(kinds).for_each(|fact| symbols.add(Symbol::new(fact, 0, None)));
    let mut symbols = Analysis::symbols_of(symbols, LIBRARY.map(|(name, text)| Arc::new(Script::new(name, text))));
    symbols.all.iter_mut().for_each(|symbol| (symbol.order, symbol.is_library) = (0, true));
    symbols
});

impl Symbols {
    /// With room for so many.
    pub fn over_library(capacity: usize) -> Self {
        let latest = HashMap::with_capacity_and_hasher(capacity, Default::default());
        Self { all: Vec::with_capacity(capacity), latest, library: Some(&GIVEN) }
    }

    pub fn add(&mut self, symbol: Symbol) {
        let hidden = self.latest.insert((symbol.fact.space, symbol.fact.name.clone()), self.all.len());
        self.all.push(Symbol { hidden, ..symbol });
    }

    /// The script's last word on a name before the statement with this number, even if that was to take it away.
    pub fn last(&self, space: Space, name: &Name, order: usize) -> Option<&Symbol> {
        let latest = self.latest.get(&(space, name.clone())).map(|index| &self.all[*index]);
        std::iter::successors(latest, |symbol| Some(&self.all[symbol.hidden?])).find(|symbol| symbol.order < order)
    }

    /// What a name means in the statement with this number. A value's name may also be a relation's.
    pub fn find(&self, space: Space, name: &Name, order: usize) -> Option<&Symbol> {
        let own = |space| self.last(space, name, order).filter(|symbol| symbol.fact.kind.is_some());
        let relation = || if space == Space::Value { own(Space::Relation) } else { None };
        own(space).or_else(relation).or_else(|| self.given(space, name))
    }

    /// The library's own.
    pub fn given(&self, space: Space, name: &Name) -> Option<&'static Symbol> {
        self.library?.last(space, name, 1)
    }

    /// All that `find` can give, with the library's last.
    pub fn visible(&self, space: Space, order: usize) -> impl Iterator<Item = &Symbol> {
        let all = self.all.iter().take_while(move |symbol| symbol.order < order);
        all.chain(self.library.iter().flat_map(|library| &library.all)).filter(move |symbol| {
            (symbol.fact.space == space || (symbol.fact.space, space) == (Space::Relation, Space::Value))
                && self.find(space, &symbol.fact.name, order).is_some_and(|found| std::ptr::eq(found, *symbol))
        })
    }
}
