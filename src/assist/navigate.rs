//! Where a name is defined, and where it is used.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::analysis::{Placed, imported};
use super::highlight::{Class, highlight};
use super::mentions::{Mention, Mentions, Role};
use super::rough::Mended;
use super::symbols::Symbol;
use super::{Analysis, Buffers, Kind, Location};
use crate::session::assist::{Space, definitions};
use crate::syntax::tree::Statement;
use crate::value::Name;

/// A mention in its script.
#[derive(Clone, Copy)]
pub(super) struct Occurrence<'a> {
    pub order: usize,
    pub placed: &'a Placed,
    pub mention: &'a Mention,
}

/// What two mentions have in common if they mean the same.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    /// The number of a statement, and the place in it where the variable is bound.
    Local(usize, usize),
    /// The number of the statement that defines it.
    Value(usize, Name),
    /// All else goes by its name, since pathways look it up only when they are applied.
    Named(Space, Name),
    Library(Space, Name),
}

/// A definition, in a script's outline.
pub struct Heading {
    pub name: Name,
    pub kind: Kind,
    pub ty: String,
    /// Where the name stands, and the whole statement.
    pub name_range: Range<usize>,
    pub range: Range<usize>,
    pub children: Vec<Heading>,
}

impl Occurrence<'_> {
    pub fn range(&self) -> Range<usize> {
        self.placed.start + self.mention.range.start..self.placed.start + self.mention.range.end
    }
}

impl Analysis {
    pub(super) fn mentions<'a>(&'a self, placed: &'a Placed) -> &'a Mentions {
        placed.unit.mentions(&self.files[placed.file].script.text[placed.start..])
    }

    /// Those in the statements that are `wanted`.
    pub(super) fn occurrences<'a>(
        &'a self,
        wanted: impl Fn(&Placed) -> bool + 'a,
    ) -> impl Iterator<Item = Occurrence<'a>> {
        let statements = self.statements.iter().zip(1..).filter(move |(placed, _)| wanted(placed));
        statements.flat_map(|(placed, order)| {
            self.mentions(placed).all.iter().map(move |mention| Occurrence { order, placed, mention })
        })
    }

    /// The name that a place in the script itself is in, or else just after.
    pub(super) fn occurrence(&self, offset: usize) -> Option<Occurrence<'_>> {
        let near = self.occurrences(move |placed| holds(placed, offset));
        near.filter(|it| (it.range().start..=it.range().end).contains(&offset)).last()
    }

    pub(super) fn location(&self, occurrence: &Occurrence) -> Location {
        Location { script: self.files[occurrence.placed.file].script.clone(), range: occurrence.range() }
    }

    /// A step's own scheme is not there before it, and what is in a block may be defined later.
    fn look_up(&self, space: Space, name: &Name, statement: &Statement, order: usize) -> Option<&Symbol> {
        let is_block = statement.blocks().any(|block| !block.is_empty());
        let orders = [Some(order), (space != Space::Value).then_some(order + 1), is_block.then_some(usize::MAX)];
        orders.into_iter().flatten().find_map(|order| self.symbols.find(space, name, order))
    }

    fn symbol(&self, Occurrence { order, placed, mention }: &Occurrence) -> Option<&Symbol> {
        self.meant(mention, &placed.unit.located.statement, *order)
    }

    /// What a mention means in a statement with this number.
    pub(super) fn meant(
        &self,
        Mention { name, role, .. }: &Mention,
        statement: &Statement,
        order: usize,
    ) -> Option<&Symbol> {
        let find = |space, name: &Name| self.look_up(space, name, statement, order);
        match role {
            Role::Local(_) | Role::Field(None) => None,
            Role::Own(Space::Schema) => {
                let (system, ..) = definitions(statement).pop()?;
                self.symbols.find(Space::Schema, &format!("{}.{name}", system.name).into(), order + 1)
            }
            Role::Own(space) => self.symbols.find(*space, name, order + 1),
            Role::Outer(Space::Value) => find(Space::Value, name).or_else(|| find(Space::System, name)),
            Role::Outer(space) => find(*space, name),
            Role::Label { is_first, scheme } => is_first
                .then(|| find(Space::Relation, name))
                .flatten()
                .or_else(|| find(Space::Scheme, scheme.as_ref()?)),
            Role::Field(Some(system)) => find(Space::Schema, &format!("{system}.{name}").into()),
        }
    }

    pub(super) fn identity(&self, occurrence: &Occurrence) -> Option<Identity> {
        let Mention { name, role, .. } = occurrence.mention;
        Some(match (role, self.symbol(occurrence)) {
            (Role::Local(binder), _) => Identity::Local(occurrence.order, *binder),
            (Role::Label { is_first: true, .. }, _) | (Role::Outer(Space::Value), None) => {
                Identity::Named(Space::Relation, name.clone())
            }
            (_, Some(Symbol { fact, is_library: true, .. })) => Identity::Library(fact.space, fact.name.clone()),
            (_, Some(Symbol { fact, order, .. })) if fact.space == Space::Value => {
                Identity::Value(*order, name.clone())
            }
            (_, Some(Symbol { fact, .. })) => Identity::Named(fact.space, fact.name.clone()),
            (Role::Outer(space) | Role::Own(space), None) => Identity::Named(*space, name.clone()),
            (Role::Label { scheme, .. }, None) => Identity::Named(Space::Scheme, scheme.clone()?),
            (Role::Field(_), None) => return None,
        })
    }

    /// Where the name at an offset is defined, or the start of the script that is imported there. A script of the
    /// library has no path.
    pub fn definition(&self, offset: usize, buffers: &Buffers) -> Option<Location> {
        let place = |symbol: &Symbol| symbol.place.as_ref().map(|(name, _)| name.clone());
        let binding = |mentions: &Mentions, binder| {
            mentions.all.iter().find(|it| it.range.start == binder).map(|it| it.range.clone())
        };
        if let Some(occurrence @ Occurrence { placed, mention, .. }) = self.occurrence(offset) {
            let Role::Local(binder) = mention.role else { return place(self.symbol(&occurrence)?) };
            let Range { start, end } = binding(self.mentions(placed), binder)?;
            return Some(Location { script: self.script().clone(), range: placed.start + start..placed.start + end });
        } else if let Some(Mended { stretch, repaired, .. }) = self.mended(offset) {
            let Role::Local(binder) = repaired.mention.role else {
                return place(self.meant(&repaired.mention, &repaired.located.statement, stretch.order)?);
            };
            let start = stretch.range.start + repaired.original(binder);
            let range = start..start + binding(&repaired.mentions, binder)?.len();
            return Some(Location { script: self.script().clone(), range });
        } else if let Some((_, table)) = self.table(offset) {
            return place(table);
        }
        let placed = self.statements.iter().find(|placed| holds(placed, offset))?;
        let Statement::Import(location) = &*placed.unit.located.statement else { return None };
        let script = buffers.read(&imported(self.script(), location)?).ok()?;
        Some(Location { script: Arc::new(script), range: 0..0 })
    }

    /// What the script itself defines, in order.
    pub fn outline(&self) -> Vec<Heading> {
        let mut headings: Vec<Heading> = Vec::new();
        for symbol in self.symbols.all.iter().filter(|symbol| symbol.fact.kind.is_some() && symbol.order > 0) {
            let (placed, Some((name, whole))) = (&self.statements[symbol.order - 1], &symbol.place) else { continue };
            let is_shown = match (&*placed.unit.located.statement, symbol.fact.space) {
                (Statement::Step(_), space) => space == Space::Scheme,
                (Statement::Apply(_) | Statement::For(..) | Statement::If(..) | Statement::Import(_), _) => false,
                (_, space) => space != Space::Scheme,
            };
            if placed.file == 0 && is_shown {
                let (kind, ty, children) = (symbol.kind(), self.type_of(symbol), Vec::new());
                let (name_range, range) = (name.range.clone(), whole.clone());
                let heading = Heading { name: symbol.fact.name.clone(), kind, ty, name_range, range, children };
                match headings.last_mut().filter(|_| kind == Kind::Schema) {
                    Some(system) => system.children.push(heading),
                    None => headings.push(heading),
                }
            }
        }
        headings
    }

    /// As [`highlight`] of the script, and for each name that is known, what it is.
    pub fn colours(&self) -> Vec<(Range<usize>, Class, Option<Kind>)> {
        let mut names = self.occurrences(|placed| placed.file == 0).peekable();
        let colours = highlight(&self.script().text).into_iter().map(|(range, class)| {
            let here = names.peeking_take_while(|name| name.range().start <= range.start).last();
            let kind = here.filter(|name| name.range() == range).and_then(|name| match name.mention.role {
                Role::Local(_) => Some(Kind::Variable),
                Role::Label { .. } => Some(Kind::Scheme),
                Role::Outer(Space::Kind) => Some(Kind::Keyword),
                Role::Field(_) => Some(Kind::Field),
                _ => self.symbol(&name).map(Symbol::kind),
            });
            (range, class, kind)
        });
        colours.collect()
    }
}

fn holds(placed: &Placed, offset: usize) -> bool {
    let span = placed.unit.located.span;
    placed.file == 0 && (placed.start + span.start..=placed.start + span.end).contains(&offset)
}

/// The mentions of one thing, in scripts that may import the same files.
pub(super) struct Search<'a> {
    /// For each of the scripts, what it is there. A shared file may use a name that each of its importers defines.
    pub identities: Vec<HashSet<Identity>>,
    /// Each place once, after the number of a script that has it.
    pub found: Vec<(usize, Occurrence<'a>)>,
}

impl<'a> Search<'a> {
    /// Starts from an offset in the first script.
    pub fn new(analyses: &[&'a Analysis], offset: usize) -> Option<Self> {
        let start = analyses[0].occurrence(offset).filter(|start| analyses[0].identity(start).is_some())?;
        let place = |index: usize, it: &Occurrence| -> (&Path, usize) {
            (&analyses[index].files[it.placed.file].identity, it.range().start)
        };
        let namesakes = analyses.iter().enumerate().flat_map(|(index, analysis)| {
            let all = analysis.occurrences(|_| true).filter(|it| it.mention.name == start.mention.name);
            all.filter_map(move |it| Some((index, it, analysis.identity(&it)?)))
        });
        let (mut waiting, mut places) = (namesakes.collect_vec(), HashSet::from([place(0, &start)]));
        let mut search = Self { identities: vec![HashSet::new(); analyses.len()], found: Vec::new() };
        loop {
            let before = waiting.len();
            waiting.retain(|(index, it, identity)| {
                let is_same = places.contains(&place(*index, it)) || search.identities[*index].contains(identity);
                if is_same {
                    places.insert(place(*index, it));
                    search.identities[*index].insert(identity.clone());
                    search.found.push((*index, *it));
                }
                !is_same
            });
            if waiting.len() == before {
                search.found.sort_by_key(|(index, it)| place(*index, it));
                search.found.dedup_by_key(|(index, it)| place(*index, it));
                return Some(search);
            }
        }
    }
}

/// Every mention of the name at an offset of the first script, and whether it defines it. The other scripts are those that
/// may import the same files.
pub fn references(analyses: &[&Analysis], offset: usize) -> Vec<(Location, bool)> {
    let found = Search::new(analyses, offset).map(|search| search.found).unwrap_or_default();
    found.iter().map(|(index, it)| (analyses[*index].location(it), it.mention.defines)).collect()
}
