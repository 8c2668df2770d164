//! Puts boxes in columns, with a lane through each column that a link skips. The layered layout is dugong's.

use std::cmp::Reverse;

use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel, RankDir, WorkControl, WorkError};
use itertools::Itertools;
use twox_hash::XxHash3_128;

use super::tidy::tidy;

/// The height of a lane.
pub const LANE: i32 = 16;
/// The least room above and below a box.
pub const SPACE: i32 = 24;
/// Past these, dugong would take more than about a second. Its units of work do not depend on the machine.
const MOST_WORK: usize = 100_000_000;
/// In boxes, links and the columns that they skip.
const LARGEST: usize = 20_000;

/// All the lines from one box to another, and their usual height in each.
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub exit: i32,
    pub entry: i32,
    /// How much it matters that they are straight.
    pub weight: i64,
}

/// Room in a run of columns.
#[derive(Clone, Copy)]
pub struct Slot {
    pub first: usize,
    pub last: usize,
    pub top: i32,
    pub height: i32,
}

pub struct Places {
    pub boxes: Vec<Slot>,
    /// For each link, from left to right.
    pub lanes: Vec<Vec<Slot>>,
}

/// Where a link changes height, in the gap before a column.
pub struct Slope {
    pub column: usize,
    pub start: i32,
    pub end: i32,
    weight: i64,
}

impl Places {
    pub fn slopes(&self, links: &[Link]) -> impl Iterator<Item = Slope> {
        links.iter().zip(&self.lanes).flat_map(|(link, lanes)| {
            let stop = |slot: &Slot, y| (slot.first, slot.top + y);
            let (exit, entry) = (stop(&self.boxes[link.from], link.exit), stop(&self.boxes[link.to], link.entry));
            let stops = [exit].into_iter().chain(lanes.iter().map(move |lane| stop(lane, LANE / 2))).chain([entry]);
            stops.tuple_windows().map(|((_, start), (column, end))| Slope { column, start, end, weight: link.weight })
        })
    }

    /// How much the lines climb and cross.
    fn disorder(&self, links: &[Link]) -> i64 {
        let gaps = self.slopes(links).into_group_map_by(|slope| slope.column);
        let climbs = gaps.values().flatten().map(|slope| slope.weight * i64::from((slope.start - slope.end).abs()));
        let pairs = gaps.values().flat_map(|slopes| slopes.iter().array_combinations());
        let crossing = pairs.filter(|[a, b]| (a.start - b.start).signum() * (a.end - b.end).signum() < 0);
        climbs.chain(crossing.map(|[a, b]| 600 * a.weight.min(b.weight))).sum()
    }
}

impl Slot {
    fn new(column: usize, top: i32, height: i32) -> Self {
        Self { first: column, last: column, top, height }
    }
}

struct Budget(usize);

impl WorkControl for Budget {
    fn charge(&mut self, units: usize) -> Result<(), WorkError> {
        self.0 = self.0.checked_sub(units).ok_or(WorkError::Interrupted)?;
        Ok(())
    }
}

/// Dugong knows nothing of rows, and its result depends on the order of its input. So a small graph is given to it in
/// several orders, and the tidiest result is kept.
pub fn place(heights: &[i32], links: &[Link]) -> Places {
    let plain = stacked(heights, links);
    let skipped: usize = plain.lanes.iter().flatten().map(|lane| lane.last + 1 - lane.first).sum();
    let tries = match heights.len() + links.len() + skipped {
        size if size > LARGEST => 0,
        size => (LARGEST / 2 / size.max(1)).clamp(1, 100),
    };
    let layouts = (0..tries).map_while(|seed| layered(heights, links, seed as u64));
    layouts.min_by_key(|places| if tries > 1 { places.disorder(links) } else { 0 }).unwrap_or(plain)
}

/// Nothing if it would take too long.
fn layered(heights: &[i32], links: &[Link], seed: u64) -> Option<Places> {
    let mut graph = Graph::<NodeLabel, EdgeLabel, GraphLabel>::new(GraphOptions::default());
    let (nodesep, edgesep) = (SPACE.into(), LANE.into());
    graph.set_graph(GraphLabel { rankdir: RankDir::LR, nodesep, edgesep, ..GraphLabel::default() });
    let name = |index: usize| format!("n{index}");
    let shuffled = |count: usize| {
        let rank = |index: u64| if seed == 0 { 0 } else { XxHash3_128::oneshot_with_seed(seed, &index.to_le_bytes()) };
        (0..count).sorted_by_key(move |&index| rank(index as u64))
    };
    for index in shuffled(heights.len()) {
        graph.set_node(name(index), NodeLabel { width: 10.0, height: heights[index].into(), ..NodeLabel::default() });
    }
    for link in shuffled(links.len()).map(|index| &links[index]) {
        graph.set_edge_with_label(name(link.from), name(link.to), EdgeLabel { weight: 1.0, ..EdgeLabel::default() });
    }
    dugong::layout_controlled(&mut graph, &mut Budget(MOST_WORK)).ok()?;

    let centre = |index| graph.node(&name(index)).and_then(|node| Some((node.x? as i32, node.y? as i32)));
    let centres: Vec<_> = (0..heights.len()).map(centre).collect::<Option<_>>()?;
    let columns = centres.iter().map(|&(x, _)| x).sorted().dedup().collect_vec();
    let slot = |(x, y), height: i32| Some(Slot::new(columns.binary_search(&x).ok()?, y - height / 2, height));
    let mut slots: Vec<_> =
        centres.into_iter().zip(heights).map(|(at, &height)| slot(at, height)).collect::<Option<_>>()?;
    let mut chains = Vec::new();
    for link in links {
        let (first, between) = (slots.len(), slots[link.from].last + 1..slots[link.to].first);
        let points = graph.edge(&name(link.from), &name(link.to), None)?.points.iter();
        let lanes = points.filter_map(|point| slot((point.x as i32, point.y as i32), LANE));
        slots.extend(lanes.filter(|lane| between.contains(&lane.first)));
        chains.push(first..slots.len());
    }
    tidy(&mut slots, links, &chains);

    let join = |a: Slot, b: Slot| if a.top == b.top { Ok(Slot { last: b.last, ..a }) } else { Err((a, b)) };
    let lanes = chains.into_iter().map(|chain| slots[chain].iter().copied().coalesce(join).collect()).collect();
    slots.truncate(heights.len());
    Some(Places { boxes: slots, lanes })
}

/// Quick at any size: each box is in the column before its first consumer's, and lanes pass above all the boxes.
fn stacked(heights: &[i32], links: &[Link]) -> Places {
    let mut columns = vec![0_usize; heights.len()];
    for link in links.iter().sorted_by_key(|link| link.to) {
        columns[link.to] = columns[link.to].max(columns[link.from] + 1);
    }
    for (from, links) in &links.iter().sorted_by_key(|link| Reverse(link.from)).chunk_by(|link| link.from) {
        columns[from] = links.map(|link| columns[link.to].saturating_sub(1)).min().unwrap_or(columns[from]);
    }
    let mut bottoms = vec![0; heights.len() + links.len()];
    let stack = |(&column, &height): (&usize, &i32)| {
        let top = bottoms[column];
        bottoms[column] += height + SPACE;
        Slot::new(column, top, height)
    };
    let boxes = columns.iter().zip(heights).map(stack).collect();
    let lane = |link: &Link| {
        let (first, end) = (columns[link.from] + 1, columns[link.to]);
        let top = -LANE * (2 + (link.from % 16) as i32);
        (first < end).then(|| Slot { first, last: end - 1, top, height: LANE }).into_iter().collect()
    };
    Places { boxes, lanes: links.iter().map(lane).collect() }
}
