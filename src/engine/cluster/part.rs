//! A part of a plan that is still to be computed, here or on the cluster, and the ways in which its rows change hands.

use std::sync::Arc;

use datafusion_common::Result;
use datafusion_physical_plan::Partitioning;
use datafusion_physical_plan::repartition::RepartitionExec;
use itertools::Itertools;

use super::Plan;
use super::client::{Remote, counted};
use super::fragment::{Arrival, End, Fragment, Input, SharedSource};
use super::operator::FragmentExec;
use super::travel::Reads;
use crate::engine::execute::{Run, Wanted, with};
use crate::engine::external::column;
use crate::engine::stored::Stored;
use crate::optimize::{Column, Formula, Id, Node, Origin};

/// The most bytes of one stage that are sent along with a fragment.
const SENT_BYTES: usize = 8 << 20;

pub struct Part {
    pub node: Node,
    /// Whether the node is run on the cluster, for each share of its sources and of the `shared` stages. Any other stage
    /// that it reads goes whole to every share.
    pub is_away: bool,
    pub shared: Vec<(Input, Option<Plan>)>,
}

/// A computed stage.
#[derive(Clone)]
pub struct Held {
    pub stage: Id,
    pub columns: Vec<Column>,
    pub rows: usize,
    pub is_away: bool,
    /// Whether it can be had on the cluster at all, and whether that is cheap enough for every share.
    pub can_travel: bool,
    pub is_small: bool,
}

pub fn scan(stage: Id, columns: &[Column]) -> Node {
    let columns = columns.iter().map(|column| (column.id.0, column.clone())).collect();
    Node::Scan { origin: Origin::Stage(stage), columns, positions: Vec::new() }
}

/// The wanted columns of a node, as they are.
fn outputs(node: &Node, wanted: &Wanted) -> Vec<(Column, Formula)> {
    let columns = node.columns().into_iter().filter(|column| wanted.contains(&column.id));
    columns.map(|column| (column.clone(), Formula::from(&column))).collect()
}

impl Part {
    pub fn here(node: Node) -> Self {
        Self { node, is_away: false, shared: Vec::new() }
    }

    /// The `columns` of rows that come to each share.
    pub fn arriving(columns: &[Column], input: Input, plan: Option<Plan>) -> Self {
        Self { node: scan(input.stage, columns), is_away: true, shared: vec![(input, plan)] }
    }

    pub fn map(self, wrap: impl FnOnce(Node) -> Node) -> Self {
        Self { node: wrap(self.node), ..self }
    }

    /// Both are away, with rows that belong together in the same shares.
    pub fn beside(mut self, other: Self, join: impl FnOnce(Node, Node) -> Node) -> Self {
        self.shared.extend(other.shared);
        self.map(|node| join(node, other.node))
    }
}

impl Held {
    pub fn scan(&self) -> Node {
        scan(self.stage, &self.columns)
    }
}

impl Run<'_> {
    /// Computes a stage wherever it is best, unless that is done.
    pub(super) fn held(&mut self, stage: Id) -> Result<Held> {
        self.place(stage)?;
        if let Some(remote) = self.away().stages.get(&stage) {
            let is_small = remote.bytes <= self.client().settings.broadcast_bytes;
            let (columns, rows) = (remote.columns.clone(), remote.rows);
            return Ok(Held { stage, columns, rows, is_away: true, can_travel: true, is_small });
        }
        let stored = self.stage(stage)?;
        let (columns, fits) = (stored.columns.clone(), stored.bytes <= SENT_BYTES);
        Ok(Held { stage, columns, rows: stored.rows, is_away: false, can_travel: fits, is_small: fits })
    }

    /// Computes the wanted columns of a part.
    pub(super) fn hold(&mut self, part: Part, wanted: &Wanted) -> Result<Held> {
        let (stage, outputs) = (Id::fresh(), outputs(&part.node, wanted));
        self.compute_part(stage, part, outputs)?;
        self.held(stage)
    }

    pub(super) fn compute_part(&mut self, stage: Id, part: Part, outputs: Vec<(Column, Formula)>) -> Result<()> {
        if !part.is_away {
            return self.compute_here(stage, part.node, outputs);
        }
        let (plan, columns) = self.fragment(part, End::Rows(outputs))?;
        let remote = self.client().run(plan, columns)?;
        if remote.rows <= self.client().settings.few_rows && remote.bytes <= SENT_BYTES {
            self.stored.insert(stage, Arc::new(self.fetch_remote(&remote)?));
        } else {
            self.away_mut().stages.insert(stage, remote);
        }
        Ok(())
    }

    pub(super) fn fetch_remote(&self, remote: &Remote) -> Result<Stored> {
        match remote.rows {
            0 => Ok(Stored::none(remote.columns.clone())),
            rows => counted(self.collect_records(self.client().fetch(remote)?, remote.columns.clone())?, rows),
        }
    }

    /// The same rows, computed first if the plan behind them would be too deep for Ballista's messages.
    pub(super) fn shallow(&mut self, part: Part, wanted: &Wanted) -> Result<Part> {
        const DEEPEST: usize = 24;
        fn depth(plan: &Plan) -> usize {
            1 + plan.children().into_iter().map(depth).max().unwrap_or(0)
        }
        if part.shared.iter().flat_map(|(_, plan)| plan).all(|plan| depth(plan) < DEEPEST) {
            return Ok(part);
        }
        let (stage, outputs) = (Id::fresh(), outputs(&part.node, wanted));
        let (plan, columns) = self.fragment(part, End::Rows(outputs))?;
        let remote = self.client().run(plan, columns)?;
        self.away_mut().stages.insert(stage, remote);
        self.held(stage).and_then(|held| self.deal(&held))
    }

    /// The stage's rows, shared out if they can travel.
    pub(super) fn deal(&mut self, held: &Held) -> Result<Part> {
        let input = |arrival| Input { stage: Id::fresh(), columns: held.columns.clone(), arrival };
        Ok(match self.away().stages.get(&held.stage) {
            Some(remote) => {
                let (reader, rows) = remote.dealt(self.away().shares)?;
                Part::arriving(&held.columns, input(Arrival::Rows(Some(rows))), Some(Arc::new(reader)))
            }
            None if held.can_travel => Part::arriving(&held.columns, input(self.sent(held.stage, false)?), None),
            None => Part::here(held.scan()),
        })
    }

    /// The part on the cluster, if its rows can travel.
    pub(super) fn send(&mut self, part: Part, wanted: &Wanted) -> Result<Part> {
        if part.is_away {
            return Ok(part);
        }
        let held = self.hold(part, wanted)?;
        self.deal(&held)
    }

    /// A node that gives the part's rows in this process.
    pub(super) fn bring_home(&mut self, part: Part, wanted: &Wanted) -> Result<Node> {
        if !part.is_away || matches!(part.node, Node::Scan { origin: Origin::Source(_), .. }) {
            return Ok(part.node);
        }
        Ok(self.hold(part, wanted)?.scan())
    }

    /// Puts the rows with equal keys in one share.
    pub(super) fn shuffle(&mut self, part: Part, keys: &[Formula], wanted: &Wanted) -> Result<Part> {
        let part = self.shallow(part, &with(wanted, keys))?;
        let mut outputs = outputs(&part.node, wanted);
        let kept = outputs.iter().map(|(column, _)| column.clone()).collect_vec();
        let mut place = |key: &Formula| {
            outputs.iter().position(|(_, formula)| formula == key).unwrap_or_else(|| {
                outputs.push((Column::fresh(key.ty().clone()), key.clone()));
                outputs.len() - 1
            })
        };
        let places = keys.iter().map(&mut place).collect_vec();
        let (plan, columns) = self.fragment(part, End::Rows(outputs))?;
        let input = Input { stage: Id::fresh(), columns, arrival: Arrival::Rows(None) };
        Ok(Part::arriving(&kept, input, Some(self.by_hash(plan, places)?)))
    }

    pub(super) fn by_hash(&self, plan: Plan, places: impl IntoIterator<Item = usize>) -> Result<Plan> {
        let keys = places.into_iter().map(|place| column(&plan.schema(), place)).collect();
        Ok(Arc::new(RepartitionExec::try_new(plan, Partitioning::Hash(keys, self.away().shares))?))
    }

    /// The operator that runs a part, and the columns that it gives.
    pub(super) fn fragment(&mut self, part: Part, mut end: End) -> Result<(Plan, Vec<Column>)> {
        let Part { mut node, mut shared, .. } = part;
        if let End::Rows(outputs) = &mut end
            && outputs.is_empty()
        {
            // A shuffle's files do not count rows that have no columns.
            outputs.push((Column::fresh(arrow::datatypes::DataType::Boolean), Formula::bool(true)));
        }
        let mut reads = Reads::below(&mut node);
        reads.note(end.formulas());
        for stage in
            reads.stages.into_iter().filter(|stage| shared.iter().all(|(input, _)| input.stage != *stage)).collect_vec()
        {
            let columns = self.held(stage)?.columns;
            shared.push(match self.away().stages.get(&stage) {
                Some(remote) => {
                    let arrival = Arrival::Rows(Some(vec![remote.rows; self.away().shares]));
                    (Input { stage, columns, arrival }, Some(Arc::new(remote.whole()?)))
                }
                None => (Input { stage, columns, arrival: self.sent(stage, true)? }, None),
            });
        }
        let sources = reads.sources.into_iter().map(|(id, leaves)| {
            let (source, recipe) = (&self.engine.sources[&id], self.client().recipes[&id].clone());
            let columns = leaves.into_iter().map(|leaf| source.column_of(leaf)).dedup().collect();
            Ok(SharedSource { id, recipe, columns, rows: source.size()? as u64, declaration: source.declaration })
        });
        let (sources, (inputs, children)): (_, (_, Vec<_>)) =
            (sources.collect::<Result<_>>()?, shared.into_iter().unzip());
        let fragment = Fragment { node, end, inputs, sources, shares: self.away().shares, last_id: Id::fresh() };
        Ok((FragmentExec::plan(&fragment, children.into_iter().flatten().collect())?, fragment.end.columns()))
    }

    fn sent(&mut self, stage: Id, to_all: bool) -> Result<Arrival> {
        let stored = self.stage(stage)?;
        Ok(Arrival::Sent { rows: stored.all()?.encode(&stored.columns)?, to_all })
    }
}
