//! Where everything in a picture is, in pixels. Data flows from left to right, and no line crosses a box.

use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;
use petgraph::graph::NodeIndex;

use super::arrange::{Align, Arrangement, Block};
use super::outline::{Line, Outline};
use super::panel::{Cell, Panel, Point, TITLE};
use super::place::Link;
use crate::graph::{EdgeKind, NodeKind, Side, Store};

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
        let block = |Panel { frame, .. }: &Panel| {
            let align = match outline.graph[frame.node].kind {
                NodeKind::Recordset(Store::Source) => Align::Right,
                NodeKind::Recordset(Store::Target) => Align::Left,
                _ => Align::Centre,
            };
            Block { width: frame.width, height: frame.height, align }
        };
        let arrangement = Arrangement::new(&board.panels.iter().map(block).collect_vec(), links);
        board.panels.iter_mut().zip(&arrangement.corners).for_each(|(panel, corner)| panel.shift(*corner));

        for (link, (_, lines)) in outer.iter().enumerate() {
            for (index, &line) in lines.iter().enumerate() {
                let mut points = arrangement.way(link, (index, lines.len()), board.exit(line), board.entry(line));
                points.push(board.end(line));
                points.dedup();
                routes.push(Route { line, points });
            }
        }
        routes.extend(inner.into_iter().flat_map(|(_, lines)| lines).map(|line| board.inside(line)));
        Self { width: arrangement.width, height: arrangement.height, panels: board.panels, routes }
    }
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
        Self { outline, panels, homes, cells }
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
