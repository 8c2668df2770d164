//! The constructs that exist at one point of a script, and the kinds that they can be of.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::pathway::Declared;
use super::scope::Entry;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::siql::StepId;
use crate::spelling::{nearest, suggestion};
use crate::syntax::tree::{self, scheme_name};
use crate::value::Name;

#[derive(Clone, Default)]
pub struct Schema {
    constructs: HashMap<Name, Construct>,
    /// Each construct that another rests on, and that other.
    links: BTreeSet<(Name, Name)>,
    /// The records of each relation whose bare name has been given some, until the relation changes.
    pub records: HashMap<Name, Entry>,
    gone: HashMap<Name, Gone>,
    pub kinds: HashMap<Name, Kind>,
    /// What the `del` and `contract` steps so far have promised.
    pub promises: Vec<Promise>,
    added: usize,
    /// The labels of the constructs that have come or gone, until someone takes note of them.
    pub changed: Vec<Vec<Name>>,
}

#[derive(Clone)]
pub struct Construct {
    pub kind: Name,
    pub labels: Vec<Name>,
    /// What it links or rests on. `None` stands for plain values.
    pub ends: Vec<Option<End>>,
    pub extent: Extent,
    pub added: Span,
    /// Its place among the constructs, which is a record's order of fields.
    pub order: usize,
}

#[derive(Clone)]
pub struct End {
    pub construct: Name,
    /// Which of the labels name it.
    pub labels: Vec<usize>,
}

#[derive(Clone)]
pub enum Extent {
    Rows(Entry, StepId),
    /// A constraint whose kind has its rules.
    Ruled,
    /// A constraint that its step spelled out.
    Asserted(super::verify::Assertion),
}

#[derive(Clone)]
struct Gone {
    step: Span,
    order: usize,
    renamed_to: Option<Name>,
}

#[derive(Clone)]
pub enum Kind {
    Node,
    Edge,
    Constraint,
    Declared(Declared<tree::Construct>),
}

#[derive(Clone)]
pub struct Promise {
    pub construct: Name,
    pub deleted: StepId,
    pub restored: StepId,
    /// Whether it restores all of the rows, not only some.
    pub whole: bool,
    pub step: Span,
}

impl Kind {
    /// For each end of a construct with this many labels, the labels that name it, unless the count is wrong.
    pub fn ends(&self, labels: usize) -> Option<Vec<Option<Vec<usize>>>> {
        match self {
            Self::Node | Self::Constraint => (labels == 1).then(Vec::new),
            Self::Edge => (labels > 2).then(|| (1..labels).map(|label| Some(vec![label])).collect()),
            Self::Declared(kind) => (labels == kind.syntax.labels.len()).then(|| kind.syntax.ends.clone()),
        }
    }

    /// What its schemes look like.
    pub fn example(&self) -> String {
        match self {
            Self::Node => "<<node>>".into(),
            Self::Edge => "<<edge, from, to>>".into(),
            Self::Constraint => "name".into(),
            Self::Declared(kind) => {
                scheme_name(&kind.syntax.labels.iter().map(|label| label.name.clone()).collect_vec()).to_string()
            }
        }
    }
}

/// The name of a construct: its scheme, or for a spelled-out constraint its one label.
pub fn construct_name(kind: &str, labels: &[Name]) -> Name {
    if kind == "Constraint" { labels[0].clone() } else { scheme_name(labels) }
}

/// The label that is a construct's own name rather than that of an end.
pub fn own_label(ends: impl Iterator<Item = Vec<usize>>, labels: usize) -> Option<usize> {
    let taken = ends.flatten().collect_vec();
    (0..labels).find(|label| !taken.contains(label))
}

impl Construct {
    pub fn name(&self) -> Name {
        construct_name(&self.kind, &self.labels)
    }

    pub fn step(&self) -> Option<StepId> {
        if let Extent::Rows(_, step) = self.extent { Some(step) } else { None }
    }

    pub fn own_label(&self) -> &Name {
        &self.labels
            [own_label(self.ends.iter().flatten().map(|end| end.labels.clone()), self.labels.len()).unwrap_or(0)]
    }

    /// The construct that it is an attribute of: one that it links to plain values.
    pub fn owner(&self) -> Option<&Name> {
        if let [Some(owner), None] = &self.ends[..] { Some(&owner.construct) } else { None }
    }

    /// Its entries among the schema's links.
    fn links(&self, name: &Name) -> impl Iterator<Item = (Name, Name)> {
        self.ends.iter().flatten().map(|end| (end.construct.clone(), name.clone()))
    }
}

fn in_order<'a>(constructs: impl Iterator<Item = &'a Construct>) -> Vec<&'a Construct> {
    constructs.sorted_by_key(|construct| (construct.order, &construct.labels)).collect()
}

impl Schema {
    pub fn new() -> Self {
        let kinds = [("Node", Kind::Node), ("Edge", Kind::Edge), ("Constraint", Kind::Constraint)];
        Self { kinds: kinds.into_iter().map(|(name, kind)| (name.into(), kind)).collect(), ..Self::default() }
    }

    pub fn get(&self, name: &str) -> Option<&Construct> {
        self.constructs.get(name)
    }

    /// The constructs that pass a test, in order.
    pub fn all(&self, keep: impl Fn(&Construct) -> bool) -> Vec<&Construct> {
        in_order(self.constructs.values().filter(|construct| keep(construct)))
    }

    pub fn attributes(&self, owner: &Name) -> Vec<&Construct> {
        self.dependents(owner).into_iter().filter(|construct| construct.owner() == Some(owner)).collect()
    }

    pub fn dependents(&self, name: &Name) -> Vec<&Construct> {
        let links = self.links.range((name.clone(), Name::default())..).take_while(|(end, _)| end == name);
        in_order(links.map(|(_, dependent)| &self.constructs[dependent]))
    }

    /// Puts a construct under its name, in place of any that is there.
    fn insert(&mut self, name: Name, construct: Construct) {
        self.take(&name);
        self.links.extend(construct.links(&name));
        self.constructs.insert(name, construct);
    }

    fn take(&mut self, name: &Name) -> Option<Construct> {
        let construct = self.constructs.remove(name)?;
        construct.links(name).for_each(|link| _ = self.links.remove(&link));
        Some(construct)
    }

    /// The schemes and the bare names of relations.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        let with_rows = self.constructs.iter().filter(|(_, construct)| construct.step().is_some());
        with_rows
            .flat_map(|(name, construct)| [Some(name), construct.ends.is_empty().then(|| &construct.labels[0])])
            .flatten()
    }

    /// The construct that an end's labels name. An edge may go by its own name alone, if no other has it.
    pub fn end(&self, labels: &[Name]) -> Option<&Construct> {
        let by_name =
            || self.all(|edge| &*edge.kind == "Edge" && edge.labels[..1] == *labels).into_iter().exactly_one().ok();
        self.get(&scheme_name(labels))
            .or_else(|| self.get(&labels[0]).filter(|linked| labels.len() == 1 && linked.step().is_some()))
            .or_else(by_name)
    }

    /// A construct that comes back takes its old place.
    pub fn add(&mut self, mut construct: Construct) {
        let name = construct.name();
        self.added += 1;
        construct.order = self.gone.remove(&name).map_or(self.added, |gone| gone.order);
        self.records.remove(&construct.labels[0]);
        self.changed.push(construct.labels.clone());
        self.insert(name, construct);
    }

    /// How many constructs have been added so far.
    pub fn added(&self) -> usize {
        self.added
    }

    /// Puts the constructs that were new after `earlier` ones in the opposite order.
    pub fn reverse_since(&mut self, earlier: usize) {
        for construct in self.constructs.values_mut().filter(|construct| construct.order > earlier) {
            construct.order = earlier + 1 + self.added - construct.order;
        }
    }

    pub fn remove(&mut self, name: &Name, step: Span) -> Option<Construct> {
        let construct = self.take(name)?;
        self.records.remove(&construct.labels[0]);
        self.changed.push(construct.labels.clone());
        self.gone.insert(name.clone(), Gone { step, order: construct.order, renamed_to: None });
        Some(construct)
    }

    /// Removes a construct and all that rests on it.
    pub fn replace(&mut self, name: &Name, step: Span) {
        for dependent in self.dependents(name).iter().map(|dependent| dependent.name()).collect_vec() {
            self.replace(&dependent, step);
        }
        self.remove(name, step);
    }

    /// Gives a construct other labels, and carries along what rests on it. On failure, gives the name that is taken.
    pub fn rename(&mut self, old: &Name, labels: Vec<Name>, step: Span) -> Result<(), Name> {
        let Some(mut construct) = self.remove(old, step) else { return Ok(()) };
        let before = std::mem::replace(&mut construct.labels, labels.clone());
        let new = construct.name();
        if self.constructs.contains_key(&new) {
            return Err(new);
        }
        self.gone.entry(old.clone()).and_modify(|gone| gone.renamed_to = Some(new.clone()));
        self.gone.remove(&new);
        self.records.remove(&labels[0]);
        self.changed.push(labels.clone());
        self.insert(new.clone(), construct);
        if new == *old {
            return Ok(());
        }
        // Moving one dependent may rename another, which is then found in the next round.
        let mut waiting = Vec::new();
        loop {
            if waiting.is_empty() {
                waiting = self.dependents(old).iter().rev().map(|dependent| dependent.name()).collect();
            }
            let Some(name) = waiting.pop() else { return Ok(()) };
            let Some(mut dependent) = self.take(&name) else { continue };
            let mut moved = dependent.labels.clone();
            for end in dependent.ends.iter_mut().flatten().filter(|end| end.construct == *old) {
                end.construct = new.clone();
                for (index, label) in end.labels.iter().enumerate() {
                    moved[*label] = if moved[*label] == *old {
                        new.clone()
                    } else if moved[*label] == before[index] {
                        labels[index].clone()
                    } else {
                        moved[*label].clone()
                    };
                }
            }
            let has_moved = moved != dependent.labels;
            self.insert(name.clone(), dependent);
            if has_moved {
                self.rename(&name, moved, step)?;
            }
        }
    }

    /// The error for using a construct that a step took away, if one did.
    pub fn taken_away(&self, name: &Name, shown: &str, at: Span) -> Option<Diagnostic> {
        let Gone { step, renamed_to, .. } = self.gone.get(name)?;
        let later = |name: &&Name| self.gone.get(*name)?.renamed_to.as_ref();
        let (fate, hint) = match std::iter::successors(renamed_to.as_ref(), later).last() {
            Some(new) => ("renamed", format!("it is now `{new}`")),
            None => ("deleted", "move this before that step, or use what the step's query reads".to_owned()),
        };
        Some(
            Diagnostic::new(Code::Schema, format!("`{shown}` was {fate}"), at, "no longer in the schema")
                .label(*step, "by this step")
                .hint(hint),
        )
    }

    /// The error for using a construct that is not there.
    pub fn absent(&self, name: &Name, labels: &[Name], at: Span) -> Diagnostic {
        let alike = self.all(|other| {
            other.labels.len() == labels.len()
                && labels.iter().zip(&other.labels).all(|(label, other)| nearest(label, [other]).is_some())
        });
        let siblings = self.attributes(&scheme_name(&labels[..1]));
        let hint = match suggestion(name, alike.iter().map(|other| other.name())) {
            Some(meant) => meant,
            None if labels.len() == 2 && !siblings.is_empty() => {
                format!(
                    "the attributes of `{}` are {}",
                    labels[0],
                    siblings.iter().take(40).map(|sibling| sibling.own_label()).format(", ")
                )
            }
            None => "declare a source, or add it with a step such as `addRel`".to_owned(),
        };
        self.taken_away(name, name, at).unwrap_or_else(|| {
            Diagnostic::new(Code::Name, format!("unknown construct `{name}`"), at, "not in the schema").hint(hint)
        })
    }
}
