//! What a source's key saves, once it is checked. Joins of the source to itself, such as `<<R, a>>` to `<<R, b>>`,
//! become one scan, and a grouping by the key need not carry the source's other columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::DataType;
use datafusion_common::Result;
use itertools::{Either, Itertools};

use super::batch::Batch;
use super::execute::{Run, Wanted, with};
use super::flow::Flow;
use super::groups::Groups;
use super::pair::{Key, Unmatched};
use crate::optimize::{Column, Formula, Id, Measure, Node, Origin};
use crate::siql::{Aggregate, SourceId};

/// Up to so many rows, what the check of a key has decoded stays for the scan that follows.
const MOST_KEPT_KEYS: usize = 1 << 24;

/// A filtered scan of a source. A column that has no leaf is a position.
struct Reader {
    source: SourceId,
    columns: Vec<(Option<usize>, Column)>,
    conditions: Vec<Formula>,
}

impl Reader {
    fn of(node: &Node) -> Option<Self> {
        match node {
            Node::Filter(input, conditions) if matches!(**input, Node::Scan { .. }) => {
                Some(Self { conditions: conditions.clone(), ..Self::of(input)? })
            }
            Node::Scan { origin: Origin::Source(source), columns, positions } => {
                let columns = columns.iter().map(|(leaf, column)| (Some(*leaf), column.clone()));
                let columns = columns.chain(positions.iter().map(|column| (None, column.clone()))).collect();
                Some(Self { source: *source, columns, conditions: Vec::new() })
            }
            _ => None,
        }
    }

    fn leaf(&self, formula: &Formula) -> Option<Option<usize>> {
        self.columns.iter().find(|(_, column)| Some(column.id) == formula.as_column()).map(|(leaf, _)| *leaf)
    }

    fn ids(&self) -> Wanted {
        self.columns.iter().map(|(_, column)| column.id).collect()
    }

    /// Each column with its source and its leaf.
    fn homes(self) -> impl Iterator<Item = (Id, (SourceId, Option<usize>))> {
        self.columns.into_iter().map(move |(leaf, column)| (column.id, (self.source, leaf)))
    }

    /// The readers among the inputs of a join, each of whose rows is made from one row of each.
    fn all_in(node: &Node) -> Vec<Self> {
        match node {
            Node::Join(inputs, _) => inputs.iter().filter_map(Self::of).collect(),
            Node::Filter(input, _) | Node::Compute(input, _) => Self::all_in(input),
            _ => Vec::new(),
        }
    }

    /// The leaf that a condition says is equal in both.
    fn shared(&self, other: &Self, condition: &Formula) -> Option<Option<usize>> {
        let (a, b, _) = condition.as_equality()?;
        [(a, b), (b, a)].into_iter().find_map(|(a, b)| self.leaf(a).filter(|leaf| other.leaf(b) == Some(*leaf)))
    }

    /// Conditions on two columns of one leaf read only the first of them, so that they are tested together.
    fn into_node(self) -> Node {
        let mut firsts = HashMap::new();
        let same: HashMap<Id, Formula> = self
            .columns
            .iter()
            .map(|(leaf, column)| (column.id, Formula::from(*firsts.entry(*leaf).or_insert(column))))
            .collect();
        let conditions =
            self.conditions.iter().map(|it| it.substitute(&|id| same.get(&id).cloned())).unique().collect();
        let (columns, positions) = self.columns.into_iter().partition_map(|(leaf, column)| match leaf {
            Some(leaf) => Either::Left((leaf, column)),
            None => Either::Right(column),
        });
        Node::Scan { origin: Origin::Source(self.source), columns, positions }.filter(conditions)
    }
}

impl Run<'_> {
    /// The inputs of a join, with those that can only pair a row with itself made one.
    pub fn merge_scans(
        &mut self,
        inputs: Vec<Node>,
        conditions: &mut Vec<Formula>,
        wanted: &Wanted,
    ) -> Result<Vec<Node>> {
        let homes: HashMap<_, _> = inputs.iter().filter_map(Reader::of).flat_map(Reader::homes).collect();
        let links_sources =
            |it: &&Formula| !it.columns().iter().map(|id| homes.get(id).map(|(source, _)| source)).all_equal();
        let read = with(wanted, conditions.iter().filter(links_sources));
        let (mut others, mut readers) = (Vec::new(), Vec::<Reader>::new());
        for input in inputs {
            let Some(mut reader) = Reader::of(&input) else {
                others.push(input);
                continue;
            };
            let (mut index, source) = (0, reader.source);
            let is_read = |leaf| read.iter().any(|id| homes.get(id) == Some(&(source, Some(leaf))));
            while let Some(other) = readers.get(index) {
                let leaves = conditions.iter().filter_map(|condition| reader.shared(other, condition));
                if other.source != reader.source
                    || !self.is_key(&reader, leaves.sorted().dedup().collect(), &is_read)?
                {
                    index += 1;
                    continue;
                }
                let other = readers.remove(std::mem::take(&mut index));
                conditions.retain(|condition| reader.shared(&other, condition).is_none());
                reader.columns.extend(other.columns);
                reader.conditions.extend(other.conditions);
                let own = reader.ids();
                reader.conditions.extend(conditions.extract_if(.., |it| it.reads_only(|id| own.contains(&id))));
            }
            readers.push(reader);
        }
        Ok(readers.into_iter().map(Reader::into_node).chain(others).collect())
    }

    /// Groups the rows of a node, by no more of the keys than it takes to tell the groups apart.
    pub fn group_by_fewest(
        &mut self,
        input: Node,
        mut keys: Vec<(Column, Formula)>,
        mut measures: Vec<(Column, Measure)>,
        wanted: &Wanted,
    ) -> Result<Flow> {
        for reader in Reader::of(&input).into_iter().chain(Reader::all_in(&input)) {
            let source = &self.engine.sources[&reader.source];
            let is_full = |leaf| source.table.is_full(source.column_of(leaf));
            // Counting the values of a column that has no null need not read it.
            for (_, measure) in measures.iter_mut().filter(|(_, it)| it.function == Aggregate::CountValues) {
                if reader.leaf(&measure.argument).flatten().is_some_and(is_full) {
                    measure.argument = Formula::bool(true);
                }
            }
        }
        // Checking the whole source's key would cost more than grouping the rows that a filter leaves.
        if let Some(reader) = Reader::of(&input).filter(|it| measures.is_empty() && it.conditions.is_empty())
            && self.has_key(&reader, &keys)?
        {
            let rows = self.flow(input, &with(&Wanted::new(), keys.iter().map(|(_, key)| key)))?;
            return self.project(rows, &Wanted::new(), keys);
        }
        for reader in Reader::all_in(&input) {
            let (own, declared) = (reader.ids(), self.engine.sources[&reader.source].key.clone());
            let in_key = |key: &Formula| reader.leaf(key).flatten().is_some_and(|leaf| declared.contains(&leaf));
            // Only text costs more to carry than to fetch.
            let follows = |key: &Formula| {
                *key.ty() == DataType::Utf8View && !in_key(key) && key.reads_only(|id| own.contains(&id))
            };
            if keys.iter().any(|(_, key)| follows(key)) && self.has_key(&reader, &keys)? {
                let following = keys.extract_if(.., |(_, key)| follows(key)).collect();
                let link =
                    |(column, key): &(Column, Formula)| Key { probe: key.clone(), build: column.into(), nulls: false };
                let links = keys.iter().filter(|(_, key)| in_key(key)).map(link).collect_vec();
                let needed = with(wanted, links.iter().map(|link| &link.build));
                let groups = self.group_by_fewest(input, keys, measures, &needed)?;
                return self.fetch(reader, groups, &links, following, wanted);
            }
        }
        let arguments = keys.iter().map(|(_, key)| key).chain(measures.iter().map(|(_, measure)| &measure.argument));
        let input = self.flow(input, &with(&Wanted::new(), arguments))?;
        self.group(input, keys, measures)
    }

    /// Puts beside each group some formulas of the one row of the reader that it is linked to.
    fn fetch(
        &mut self,
        reader: Reader,
        groups: Flow,
        links: &[Key],
        formulas: Vec<(Column, Formula)>,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let (groups, size) = (Arc::new(self.collect(groups)?), self.engine.sources[&reader.source].size()?);
        let conditions = self.narrowing(&groups, links.iter().map(|link| (&link.build, &link.probe)), size);
        let read = with(wanted, formulas.iter().map(|(_, formula)| formula));
        let rows =
            self.flow(Reader { conditions, ..reader }.into_node(), &with(&read, links.iter().map(|link| &link.probe)))?;
        let pairs = self.pair(rows, groups, links, Unmatched::Dropped, &read)?;
        self.project(pairs, wanted, formulas)
    }

    /// Whether the key of the reader's source is among the keys of a grouping, and holds.
    fn has_key(&mut self, reader: &Reader, keys: &[(Column, Formula)]) -> Result<bool> {
        let declared = &self.engine.sources[&reader.source].key;
        let leaves =
            keys.iter().filter_map(|(_, key)| reader.leaf(key).flatten().filter(|leaf| declared.contains(leaf)));
        self.is_key(reader, leaves.sorted().dedup().map(Some).collect(), &|_| false)
    }

    /// Whether no two rows agree in these leaves, and none of them is null. Only the declared key is worth checking.
    fn is_key(
        &mut self,
        reader: &Reader,
        leaves: Vec<Option<usize>>,
        is_read_again: &dyn Fn(usize) -> bool,
    ) -> Result<bool> {
        let source = self.engine.sources[&reader.source].clone();
        if leaves.contains(&None) && leaves.len() == 1 {
            return Ok(true);
        }
        let is_declared = !source.key.is_empty() && leaves.iter().copied().eq(source.key.iter().copied().map(Some));
        if !is_declared || source.table.selectable().is_some() {
            return Ok(false);
        }
        // Checking few rows takes less than noting the outcome.
        let entry = source.key_entry.as_ref().filter(|_| source.size().is_ok_and(|rows| rows > 100_000));
        if let Some(is_key) = source.is_key.get().copied().or_else(|| entry?.load()) {
            return Ok(is_key);
        }
        let column = |leaf: &usize| {
            reader.columns.iter().find(|(own, _)| *own == Some(*leaf)).map(|(_, it)| (*leaf, it.clone()))
        };
        let columns = source.key.iter().filter_map(column).collect_vec();
        let wanted = columns.iter().map(|(_, column)| column.id).collect();
        if source.size()? <= MOST_KEPT_KEYS {
            self.engine
                .keep_pages(&source, &source.key.iter().copied().filter(|leaf| is_read_again(*leaf)).collect_vec());
        }
        let keys = self.scan(reader.source, columns, Vec::new(), Vec::new(), &wanted)?;
        let is_key = self.ascends(&keys)? || self.is_distinct(&keys)?;
        entry.into_iter().for_each(|entry| entry.store(&is_key));
        Ok(*source.is_key.get_or_init(|| is_key))
    }

    /// Whether the rows are in strictly ascending order and without nulls, as keys often are.
    fn ascends(&self, keys: &Flow) -> Result<bool> {
        let ends = self.drain(
            keys,
            || Ok(Some(Vec::new())),
            |ends, morsel, batch| {
                if ends.is_some() && !batch.ascends()? {
                    *ends = None;
                }
                let edges = UInt32Array::from_iter_values([0, batch.rows as u32 - 1].into_iter().dedup());
                ends.iter_mut()
                    .try_for_each(|ends| batch.take(&edges).map(|edges| ends.push((morsel, edges.compact()))))
            },
        )?;
        let Some(ends) = ends.into_iter().collect::<Option<Vec<_>>>() else { return Ok(false) };
        let ends = ends.into_iter().flatten().sorted_by_key(|(morsel, _)| *morsel).map(|(_, ends)| ends).collect_vec();
        Ok(ends.is_empty() || Batch::concat(&ends)?.ascends()?)
    }

    /// It gives up if the keys do not fit in memory.
    fn is_distinct(&self, keys: &Flow) -> Result<bool> {
        let (mut groups, mut assigned, mut rows) = (Groups::default(), Vec::new(), 0);
        for batch in (0..keys.morsels).flat_map(|morsel| keys.batches(morsel)) {
            let batch = super::check_cancelled(&self.engine.control).and(batch)?;
            groups.assign(&batch, &mut assigned)?;
            rows += batch.rows;
            if groups.count < rows || batch.has_nulls() || groups.bytes() > self.engine.memory.for_an_operator() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
