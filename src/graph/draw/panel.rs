//! The inside of one box, in pixels from its top left corner.
//!
//! An activity has its inputs on the left, and its output and rejections on the right. Its constants, functions and
//! parameters are in a band above them, so that no line between attributes has to go round anything.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use petgraph::graph::NodeIndex;
use unicode_width::UnicodeWidthStr;

use super::outline::{Line, Outline, Owner};
use crate::graph::{EdgeKind, NodeKind, Side};

pub type Point = (i32, i32);

/// The heights of a box's title and of a cell.
pub const TITLE: i32 = 28;
pub const CELL: i32 = 16;
/// From one cell to the next one down.
const PITCH: i32 = 19;
/// Round cells, and round the text in them.
pub const PADDING: i32 = 7;
/// Room for the triangle before an activity's name.
pub const MARK: i32 = 15;
/// The least room for lines to bend.
const BEND: i32 = 22;

/// A node's rectangle and text.
pub struct Cell {
    pub node: NodeIndex,
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
    pub label: String,
    pub note: String,
}

pub struct Panel {
    pub frame: Cell,
    pub cells: Vec<Cell>,
    /// The heading of each of an activity's schemas.
    pub headings: Vec<(Side, Point)>,
    /// Where lines from outside, and from the band, pass between the band and the inputs on their way to outputs.
    pub gate: Point,
}

impl Cell {
    fn new(outline: &Outline, node: NodeIndex) -> Self {
        let (label, note) = (outline.label(node), outline.note(node));
        let width = 2 * PADDING + text_width(&label, 11) + note_width(&note);
        Self { node, x: 0, y: 0, width, height: CELL, label, note }
    }

    pub fn right(&self) -> i32 {
        self.x + self.width
    }

    pub fn middle(&self) -> i32 {
        self.y + self.height / 2
    }
}

impl Panel {
    /// `arriving` are the lines that end in this owner.
    pub fn new(outline: &Outline, owner: &Owner, arriving: &[Line]) -> Self {
        let mut frame = Cell::new(outline, owner.node);
        let is_activity = outline.graph[owner.node].kind == NodeKind::Activity;
        let mark = if is_activity { MARK } else { 0 };
        let title = 3 * PADDING + mark + text_width(&frame.label, 13) + note_width(&frame.note);

        let (mut terms, mut parameters, band) = band(outline, owner, arriving);
        let gate = TITLE + band + if is_activity { 3 } else { 0 };
        let (mut sides, mut bottoms, mut headings) = ([Vec::new(), Vec::new()], [gate; 2], Vec::new());
        for (&side, attributes) in &owner.schemas {
            let half = usize::from(side >= Side::Out);
            if side != Side::Stored {
                bottoms[half] += CELL;
                headings.push((side, bottoms[half] - 4));
            }
            for &attribute in attributes {
                sides[half].push(Cell { y: bottoms[half], ..Cell::new(outline, attribute) });
                bottoms[half] += PITCH;
            }
        }

        let [mut inputs, mut outputs] = sides;
        let widest = |cells: &[Cell]| cells.iter().map(|cell| cell.width).max().unwrap_or(0);
        let (left, middle, right) = (widest(&inputs).max(widest(&terms)), widest(&parameters), widest(&outputs));
        // The further lines have to climb, the more room they get to bend in.
        let bend = (BEND + bottoms[0].max(bottoms[1]) / 12).min(4 * BEND);
        let channel = if is_activity { middle + 2 * bend } else { 0 };
        frame.width = title.max(2 * PADDING + left + channel + right);
        let left = if is_activity { left } else { frame.width - 2 * PADDING };
        let (start, end) = (PADDING + left, frame.width - PADDING - right);
        for (cells, x, width) in [
            (&mut inputs, PADDING, left),
            (&mut parameters, (start + end - middle) / 2, middle),
            (&mut outputs, end, right),
        ] {
            cells.iter_mut().for_each(|cell| (cell.x, cell.width) = (x, width));
        }
        terms.iter_mut().for_each(|cell| cell.x = start - cell.width);

        let cells: Vec<_> = [terms, parameters, inputs, outputs].into_iter().flatten().collect();
        frame.height = bottoms[0].max(bottoms[1]) + 4;
        if cells.is_empty() {
            (frame.width, frame.height) = (title, TITLE);
        }
        let heading = |(side, y)| (side, (PADDING + if side >= Side::Out { end } else { PADDING }, y));
        Self { frame, cells, headings: headings.into_iter().map(heading).collect(), gate: (start, gate) }
    }

    pub fn shift(&mut self, (right, down): Point) {
        let corners = self.cells.iter_mut().chain([&mut self.frame]).map(|cell| (&mut cell.x, &mut cell.y));
        let points = self.headings.iter_mut().map(|(_, point)| point).chain([&mut self.gate]);
        for (x, y) in corners.chain(points.map(|(x, y)| (x, y))) {
            (*x, *y) = (*x + right, *y + down);
        }
    }
}

/// The terms, the parameters and the height that they take. A term is beside the first parameter that it regulates.
fn band(outline: &Outline, owner: &Owner, arriving: &[Line]) -> (Vec<Cell>, Vec<Cell>, i32) {
    let mut unplaced: HashSet<_> = owner.terms.iter().copied().collect();
    let mut regulators: HashMap<_, Vec<_>> = HashMap::default();
    for line in arriving.iter().filter(|line| line.kind == EdgeKind::Regulator) {
        regulators.entry(line.to).or_default().push(line.from);
    }
    let at = |node, row| Cell { y: TITLE + 6 + row * PITCH, ..Cell::new(outline, node) };
    let (mut terms, mut parameters, mut rows) = (Vec::new(), Vec::new(), 0);
    let is_own = |node: NodeIndex| outline.graph[node].owner == Some(owner.node);
    // Lines cross least with what comes from other boxes at the top, and what comes from the inputs at the bottom.
    let height = |&term: &NodeIndex| (is_own(term), matches!(outline.graph[term].kind, NodeKind::Attribute(_)), term);
    let regulated = owner.parameters.iter().map(|&it| (it, regulators.remove(&it).unwrap_or_default()));
    for (parameter, regulators) in regulated.sorted_by_key(|(_, terms)| terms.iter().map(height).min()) {
        let first = rows;
        parameters.push(at(parameter, first));
        // Lines from other boxes come straight in, so nothing may be in their way.
        rows += i32::from(!regulators.iter().all(|&term| is_own(term)));
        for term in regulators.into_iter().filter(|term| unplaced.remove(term)) {
            terms.push(at(term, rows));
            rows += 1;
        }
        rows = rows.max(first + 1);
    }
    for &term in owner.terms.iter().filter(|term| unplaced.contains(term)) {
        terms.push(at(term, rows));
        rows += 1;
    }
    (terms, parameters, if rows == 0 { 0 } else { rows * PITCH + 6 })
}

/// Monospaced fonts are all about 0.6 of their size wide, so no font has to be read.
pub fn text_width(text: &str, size: i32) -> i32 {
    (text.width() as i32 * size * 61 + 99) / 100
}

fn note_width(note: &str) -> i32 {
    if note.is_empty() { 0 } else { PADDING + text_width(note, 9) }
}
