//! `//a[@id = $x]` and its like. Where one is asked again and again among the same nodes, those get an index.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use itertools::Itertools;

use super::evaluate::{Evaluator, Focus};
use super::expr::{Comparison, Expr, Path, Predicate, Step};
use super::value::{Nodes, Value, to_number};
use crate::xml::error::Result;
use crate::xml::tree::Node;

/// An index is built for the third search among this many nodes.
pub(super) const LEAST_INDEXED: usize = 32;
pub(super) const USES_BEFORE: u8 = 2;

/// The nodes on the `path` from its start whose `key` equals the `value`, and that then pass the `rest`.
pub struct Lookup {
    id: u64,
    path: Path,
    key: Expr,
    value: Expr,
    rest: Vec<Predicate>,
    /// Whether the rest count positions among a parent's children.
    by_parent: bool,
}

/// For each text or number, its nodes in document order.
pub type Index<T> = HashMap<Box<[u8]>, Vec<T>>;

#[derive(Clone)]
pub enum Uses<T> {
    Counted(u8),
    Indexed(Arc<Index<T>>),
}

/// A document's indexes and totals, which last as long as it does: by the id of what made each, and the node that it starts from.
#[derive(Default)]
pub struct Indexes {
    uses: Mutex<HashMap<(u64, u32), Uses<u32>>>,
    totals: Mutex<HashMap<(u64, u32), f64>>,
}

/// An id for an index of texts. The next one is for its numbers.
pub fn new_index_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(2, Relaxed)
}

impl<T: Clone> Uses<T> {
    /// Counts one more, and gives the state before it.
    fn note(&mut self) -> Self {
        let before = self.clone();
        if let Self::Counted(count) = self {
            *count = count.saturating_add(1);
        }
        before
    }
}

impl Indexes {
    /// The index, which is built once it has been asked for more than so often. No lock is held meanwhile.
    pub fn get(
        &self,
        id: (u64, u32),
        uses_before: u8,
        build: impl FnOnce() -> Result<Index<u32>>,
    ) -> Result<Option<Arc<Index<u32>>>> {
        let all = || self.uses.lock().expect("no holder panics");
        let uses = all().entry(id).or_insert(Uses::Counted(0)).note();
        Ok(match uses {
            Uses::Counted(count) if count < uses_before => None,
            Uses::Counted(_) => {
                Some(Arc::new(build()?)).inspect(|index| drop(all().insert(id, Uses::Indexed(index.clone()))))
            }
            Uses::Indexed(index) => Some(index),
        })
    }

    /// The total, which is computed the first time. No lock is held meanwhile.
    pub fn total(&self, id: (u64, u32), compute: impl FnOnce() -> Result<f64>) -> Result<f64> {
        let all = || self.totals.lock().expect("no holder panics");
        let known = all().get(&id).copied();
        known.map_or_else(|| compute().inspect(|total| _ = all().insert(id, *total)), Ok)
    }
}

pub fn add_to<T: PartialEq>(index: &mut Index<T>, key: &[u8], node: T) {
    match index.get_mut(key) {
        Some(nodes) if nodes.last() == Some(&node) => {}
        Some(nodes) => nodes.push(node),
        None => drop(index.insert(key.into(), vec![node])),
    }
}

/// The nodes that an index has for a text, or for the text of any of some nodes.
pub fn search<'a, T: Copy>(index: &Index<T>, value: &Value<'a>, node: impl Fn(T) -> Node<'a>) -> Nodes<'a> {
    let found = |key: &[u8]| index.get(key).into_iter().flatten().map(|it| node(*it));
    match value {
        Value::Nodes(nodes) if nodes.len() != 1 => {
            nodes.iter().map(|it| it.string()).unique().flat_map(|text| found(text.as_bytes())).collect()
        }
        _ => found(value.text().as_bytes()).collect(),
    }
}

/// Equal numbers have the same, and NaN has none.
fn number_key(number: f64) -> Option<[u8; 8]> {
    (!number.is_nan()).then(|| (number + 0.0).to_le_bytes())
}

impl Lookup {
    pub fn expr(start: Expr, steps: Vec<Step>, [key, value]: [Expr; 2], rest: Vec<Predicate>, by_parent: bool) -> Expr {
        Expr::Lookup(Box::new(Self { id: new_index_id(), path: Path::new(start, steps), key, value, rest, by_parent }))
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn look_up(&self, lookup: &'a Lookup, focus: &Focus<'a>) -> Result<Nodes<'a>> {
        let starts = self.nodes(&lookup.path.start, focus)?;
        let mut found = Nodes::None;
        // The value may start at the root, which is not the same for all.
        if starts.first().map(|it| it.root()) == starts.last().map(|it| it.root()) {
            found = self.equal(lookup, &starts)?;
        } else {
            for starts in starts.chunk_by(|a, b| a.root() == b.root()) {
                self.equal(lookup, &Nodes::Own(starts.to_vec()))?.iter().for_each(|node| found.push(*node));
            }
        }
        if found.len() <= 1 || !lookup.by_parent || !lookup.rest.iter().any(Predicate::is_positional) {
            return self.filter(found, &lookup.rest);
        }
        let families = found.iter().copied().sorted_by_key(|node| node.parent()).collect_vec();
        let families = families.chunk_by(|a, b| a.parent() == b.parent());
        families
            .map(|family| Ok(self.filter(Nodes::Own(family.to_vec()), &lookup.rest)?.to_vec()))
            .flatten_ok()
            .collect()
    }

    fn equal(&self, lookup: &'a Lookup, starts: &Nodes<'a>) -> Result<Nodes<'a>> {
        let Some(&start) = starts.first() else { return Ok(Nodes::None) };
        let value = self.value(&lookup.value, &Focus::on(start))?;
        let is_number = matches!(value, Value::Number(_));
        let id = lookup.id + u64::from(is_number);
        let indexed = match starts {
            _ if matches!(value, Value::Bool(_)) => None,
            Nodes::Shared(set) if starts.len() > 1 => {
                let known =
                    set.lookups.borrow_mut().iter_mut().find(|(own, _)| *own == id).map(|(_, uses)| uses.note());
                match known {
                    None => set.lookups.borrow_mut().push((id, Uses::Counted(1))),
                    Some(Uses::Counted(USES_BEFORE..)) => {
                        let index = Arc::new(self.index(lookup, starts, is_number, |node| node)?);
                        set.lookups.borrow_mut().insert(0, (id, Uses::Indexed(index)));
                    }
                    _ => {}
                }
                if let Some(Uses::Indexed(index)) = known { Some(find(&index, &value, |node| node)) } else { None }
            }
            _ if starts.len() == 1
                && !lookup.path.steps.is_empty()
                && (start.record().end - start.id) as usize >= LEAST_INDEXED
                && start.binding == 0 =>
            {
                let index = start
                    .document
                    .indexes
                    .get((id, start.id), USES_BEFORE, || self.index(lookup, starts, is_number, |node| node.id))?;
                index.map(|index| find(&index, &value, |id| start.document.node(id)))
            }
            _ => None,
        };
        if let Some(found) = indexed {
            return Ok(found);
        }
        let nodes = self.follow(&lookup.path, starts)?;
        // Comparing many nodes with many is itself quadratic.
        if matches!(&value, Value::Nodes(values) if values.len().min(nodes.len()) >= LEAST_INDEXED / 4) {
            return Ok(find(&self.index(lookup, starts, false, |node| node)?, &value, |node| node));
        }
        let mut found = Nodes::None;
        for node in nodes.iter() {
            if self.compare_with(Comparison::Equal, &lookup.key, &value, &Focus::on(*node))? {
                found.push(*node);
            }
        }
        Ok(found)
    }

    fn index<T: PartialEq>(
        &self,
        lookup: &'a Lookup,
        starts: &[Node<'a>],
        is_number: bool,
        entry: impl Fn(Node<'a>) -> T,
    ) -> Result<Index<T>> {
        let mut index = Index::default();
        for node in self.follow(&lookup.path, starts)?.iter() {
            let mut add = |text: &str| match is_number {
                true => number_key(to_number(text)).iter().for_each(|key| add_to(&mut index, key, entry(*node))),
                false => add_to(&mut index, text.as_bytes(), entry(*node)),
            };
            match self.value(&lookup.key, &Focus::on(*node))? {
                Value::Nodes(keys) => keys.iter().for_each(|key| add(&key.string())),
                key => add(&key.text()),
            }
        }
        Ok(index)
    }
}

fn find<'a, T: Copy>(index: &Index<T>, value: &Value<'a>, node: impl Fn(T) -> Node<'a>) -> Nodes<'a> {
    let Value::Number(number) = value else { return search(index, value, node) };
    number_key(*number).and_then(|key| index.get(&key[..])).into_iter().flatten().map(|it| node(*it)).collect()
}
