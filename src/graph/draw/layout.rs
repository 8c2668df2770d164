//! Where everything in a picture is, in pixels. Data flows from left to right, and no line crosses a box.

use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;
use petgraph::graph::NodeIndex;

use super::outline::{Line, Outline};
use super::panel::{Cell, Panel, Point, TITLE};
use super::place::{LANE, Link, Places, SPACE, place};
use crate::graph::{EdgeKind, NodeKind, Side, Store};

pub const MARGIN: i32 = 16;

pub struct Layout {
    pub width: i32,
    pub height: i32,
    pub panels: Vec<Panel>,
    pub routes: Vec<Route>,
}

/// A line, and the points that it passes. It is level at each of them.
pub struct Route {
    pub line: Line,
    pub points: Vec<Point>,
}

/// The panels, and where each node is among them.
struct Board<'a> {
    outline: &'a Outline<'a>,
    /// Those with lines to others come first.
    panels: Vec<Panel>,
    linked: usize,
    homes: Vec<usize>,
    cells: Vec<Option<usize>>,
}

impl Layout {
    pub fn new(outline: &Outline) -> Self {
        let mut board = Board::new(outline);
        let (mut routes, mut bundles) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for &line in &outline.lines {
            bundles.entry((board.homes[line.from.index()], board.homes[line.to.index()])).or_default().push(line);
        }
        let (inner, mut outer): (Vec<_>, Vec<_>) = bundles.into_iter().partition(|((from, to), _)| from == to);
        let links = outer.iter_mut().map(|(ends, lines)| board.link(*ends, lines)).collect_vec();
        let heights = board.panels[..board.linked].iter().map(|panel| panel.frame.height).collect_vec();
        let mut places = place(&heights, &links);

        let top = places.boxes.iter().chain(places.lanes.iter().flatten()).map(|slot| slot.top).min().unwrap_or(0);
        places.boxes.iter_mut().chain(places.lanes.iter_mut().flatten()).for_each(|slot| slot.top += MARGIN - top);
        let columns = columns(&board.panels, &links, &places);
        for (panel, slot) in board.panels.iter_mut().zip(&places.boxes) {
            let (left, right) = columns[slot.first];
            let x = match outline.graph[panel.frame.node].kind {
                NodeKind::Recordset(Store::Source) => right - panel.frame.width,
                NodeKind::Recordset(Store::Target) => left,
                _ => (left + right - panel.frame.width) / 2,
            };
            panel.shift((x, slot.top));
        }
        let slots = places.boxes.iter().chain(places.lanes.iter().flatten());
        let bottom = slots.map(|slot| slot.top + slot.height).max().unwrap_or(0);
        let width = columns.last().map_or(0, |&(_, right)| right).max(1200);
        shelve(&mut board.panels[board.linked..], bottom + SPACE, width);

        for (((from, to), lines), lanes) in outer.into_iter().zip(&places.lanes) {
            let (start, end) = (columns[places.boxes[from].last].1, columns[places.boxes[to].first].0);
            let count = lines.len() as i32;
            for (index, line) in (0..).zip(lines) {
                let (exit, entry) = (board.exit(line), board.entry(line));
                let track = LANE / 2 + (2 * index + 1 - count) * (LANE - 2).min(4 * count) / (2 * count);
                let mut points = vec![exit, (start, exit.1)];
                for lane in lanes {
                    points.extend([columns[lane.first].0, columns[lane.last].1].map(|x| (x, lane.top + track)));
                }
                points.extend([(end, entry.1), entry, board.end(line)]);
                points.dedup();
                routes.push(Route { line, points });
            }
        }
        routes.extend(inner.into_iter().flat_map(|(_, lines)| lines).map(|line| board.inside(line)));

        let frames = board.panels.iter().map(|panel| (panel.frame.right(), panel.frame.y + panel.frame.height));
        let (right, bottom) = frames.fold((0, bottom), |(right, bottom), (x, y)| (right.max(x), bottom.max(y)));
        Self { width: right + MARGIN, height: bottom + MARGIN, panels: board.panels, routes }
    }
}

/// Puts boxes that have no lines to others in rows, from `top` down.
fn shelve(panels: &mut [Panel], mut top: i32, width: i32) {
    let (mut left, mut bottom) = (MARGIN, top);
    for panel in panels {
        if left > MARGIN && left + panel.frame.width > width {
            (left, top) = (MARGIN, bottom + SPACE);
        }
        panel.shift((left, top));
        (left, bottom) = (panel.frame.right() + SPACE, bottom.max(top + panel.frame.height));
    }
}

/// The left and right of each column. The gap before one grows with the steepest line in it.
fn columns(panels: &[Panel], links: &[Link], places: &Places) -> Vec<(i32, i32)> {
    let count = places.boxes.iter().map(|slot| slot.last + 1).max().unwrap_or(0);
    let (mut widths, mut drops) = (vec![0; count], vec![0; count]);
    for (panel, slot) in panels.iter().zip(&places.boxes) {
        widths[slot.first] = panel.frame.width.max(widths[slot.first]);
    }
    for slope in places.slopes(links) {
        drops[slope.column] = (slope.start - slope.end).abs().max(drops[slope.column]);
    }
    let mut right = None;
    let column = |(width, drop): (i32, i32)| {
        let left = right.map_or(MARGIN, |right| right + 36 + (drop / 5).min(160));
        (left, *right.insert(left + width))
    };
    widths.into_iter().zip(drops).map(column).collect()
}

impl<'a> Board<'a> {
    fn new(outline: &'a Outline) -> Self {
        let count = outline.graph.nodes().count();
        let (mut homes, mut cells) = (vec![0; count], vec![None; count]);
        let owner = |node: NodeIndex| outline.graph[node].owner.unwrap_or(node);
        let ends = outline.lines.iter().map(|line| [owner(line.from), owner(line.to)]);
        let linked: HashSet<_> = ends.filter(|[from, to]| from != to).flatten().collect();
        let owners = outline.owners.iter().sorted_by_key(|owner| !linked.contains(&owner.node)).collect_vec();
        for (home, owner) in owners.iter().enumerate() {
            owner.parts().chain([owner.node]).for_each(|node| homes[node.index()] = home);
        }
        let mut arriving = vec![Vec::new(); owners.len()];
        outline.lines.iter().for_each(|&line| arriving[homes[line.to.index()]].push(line));
        let panels =
            owners.into_iter().zip(arriving).map(|(owner, lines)| Panel::new(outline, owner, &lines)).collect_vec();
        for (position, cell) in panels.iter().flat_map(|panel| panel.cells.iter().enumerate()) {
            cells[cell.node.index()] = Some(position);
        }
        Self { outline, panels, linked: linked.len(), homes, cells }
    }

    /// Also sorts the lines, so that they do not cross in a lane.
    fn link(&self, (from, to): (usize, usize), lines: &mut [Line]) -> Link {
        let heights = |&line: &Line| (self.exit(line).1, self.entry(line).1);
        lines.sort_by_key(heights);
        let drops = lines.iter().map(heights).sorted_by_key(|(exit, entry)| exit - entry).collect_vec();
        let (exit, entry) = drops[drops.len() / 2];
        // Boxes should be level with what they copy, rather than with what they consult.
        let is_copy = |line: Line| line.kind == EdgeKind::Provider && !self.outline.is_rejection(line);
        let weight = |&line: &Line| if is_copy(line) { 4 } else { 1 };
        Link { from, to, exit, entry, weight: lines.iter().map(weight).sum() }
    }

    fn panel(&self, node: NodeIndex) -> &Panel {
        &self.panels[self.homes[node.index()]]
    }

    /// A node's cell, and the height at which lines of a kind meet it. The kinds are kept apart, or one would hide another.
    fn port(&self, node: NodeIndex, kind: EdgeKind) -> (&Cell, i32) {
        let panel = self.panel(node);
        let is_attribute = matches!(self.outline.graph[node].kind, NodeKind::Attribute(_));
        let lower = i32::from(kind == EdgeKind::Derived) - i32::from(kind == EdgeKind::Regulator);
        match self.cells[node.index()].map(|position| &panel.cells[position]) {
            Some(cell) if is_attribute => (cell, cell.middle() + 3 * lower),
            Some(cell) => (cell, cell.middle()),
            None => (&panel.frame, panel.frame.y + TITLE / 2 + 7 * lower),
        }
    }

    fn exit(&self, line: Line) -> Point {
        let (cell, y) = self.port(line.from, line.kind);
        (cell.right(), y)
    }

    fn end(&self, line: Line) -> Point {
        let (cell, y) = self.port(line.to, line.kind);
        (cell.x, y)
    }

    /// Where a line from another box heads for. It reaches an output by the gate, since the inputs are in its way.
    fn entry(&self, line: Line) -> Point {
        if self.is_output(line.to) { self.panel(line.to).gate } else { self.end(line) }
    }

    fn inside(&self, line: Line) -> Route {
        let (exit, gate) = (self.exit(line), self.panel(line.to).gate);
        let must_duck = self.is_output(line.to) && exit.0 <= gate.0 && exit.1 < gate.1;
        let turn = must_duck.then_some((gate.0 + 24, gate.1));
        Route { line, points: [exit].into_iter().chain(turn).chain([self.end(line)]).collect() }
    }

    fn is_output(&self, node: NodeIndex) -> bool {
        matches!(self.outline.graph[node].kind, NodeKind::Attribute(Side::Out | Side::Rej))
    }
}
