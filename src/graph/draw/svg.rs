//! A layout as SVG. Nodes carry their ids in `data-id`, lines their ends in `data-from` and `data-to`.

use std::fmt::{self, Write};

use itertools::Itertools;
use quick_xml::escape::escape;

use super::arrange::MARGIN;
use super::layout::{Layout, Route};
use super::outline::{Outline, harmless};
use super::panel::{CELL, Cell, MARK, PADDING, Panel, Point, TITLE, text_width};
use crate::graph::Graph;

/// The graph as a picture that needs no other file, for light and dark pages.
pub fn svg(graph: &Graph) -> String {
    let outline = Outline::new(graph);
    Picture { layout: Layout::new(&outline), outline: &outline }.to_string()
}

struct Picture<'a> {
    outline: &'a Outline<'a>,
    layout: Layout,
}

impl fmt::Display for Picture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut legend = String::new();
        let width = self.layout.width.max(360);
        let height = self.legend(&mut legend, width)?;
        let class = if self.outline.has_regulators() { "iql-graph regulated" } else { "iql-graph" };
        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" class="{class}" width="{width}" height="{height}""#)?;
        writeln!(f, r#" viewBox="0 0 {width} {height}" role="img" aria-label="Architecture graph">"#)?;
        writeln!(f, "<style>\n{}</style>\n<defs>", include_str!("style.css"))?;
        for (kind, shape) in [("provider", "M1 1L8 4L1 7z"), ("rejected", "M3 2L8 4L3 6z"), ("derived", "M2 1L8 4L2 7")]
        {
            write!(f, r#"<marker id="iql-{kind}" markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="8""#)?;
            writeln!(f, r#" refX="7.5" refY="4"><path class="{kind}-head" d="{shape}"/></marker>"#)?;
        }
        writeln!(f, "</defs>\n<rect class=\"page\" width=\"{width}\" height=\"{height}\" rx=\"6\"/>")?;

        // Lines are grouped with the node that they end at, so that pointing at it can light them up.
        let mut arriving = self.layout.routes.iter().into_group_map_by(|route| route.line.to);
        for panel in &self.layout.panels {
            self.frame(f, panel, arriving.remove(&panel.frame.node))?;
            for cell in &panel.cells {
                self.open(f, cell, arriving.remove(&cell.node))?;
                shape(f, self.outline.class(cell.node), (cell.x, cell.y), (cell.width, cell.height))?;
                words(f, cell, cell.x + PADDING, cell.y + 12)?;
                writeln!(f, "</g>")?;
            }
        }
        writeln!(f, "{legend}</svg>")
    }
}

impl Picture<'_> {
    fn open(&self, f: &mut impl Write, cell: &Cell, arriving: Option<Vec<&Route>>) -> fmt::Result {
        let id = |node| escape(harmless(&self.outline.graph[node].id));
        let (class, tooltip) = (self.outline.class(cell.node), escape(self.outline.tooltip(cell.node)));
        write!(f, r#"<g class="node {class}" data-id="{}"><title>{tooltip}</title>"#, id(cell.node))?;
        for Route { line, points } in arriving.into_iter().flatten() {
            let (kind, from, to) = (line.kind.name(), id(line.from), id(line.to));
            let rejected = if self.outline.is_rejection(*line) { " rejected" } else { "" };
            write!(f, "\n<path class=\"edge {kind}{rejected}\" data-from=\"{from}\" data-to=\"{to}\" d=\"")?;
            curve(f, points)?;
            write!(f, "\"><title>{from} → {to} ({kind})</title></path>")?;
        }
        Ok(())
    }

    fn frame(&self, f: &mut impl Write, panel: &Panel, arriving: Option<Vec<&Route>>) -> fmt::Result {
        let (frame, class) = (&panel.frame, self.outline.class(panel.frame.node));
        self.open(f, frame, arriving)?;
        shape(f, class, (frame.x, frame.y), (frame.width, frame.height))?;
        let (mut x, y) = (frame.x + PADDING + 3, frame.y + TITLE / 2 + 5);
        if class == "activity" {
            write!(f, r#"<path class="mark" d="M{x} {}l9 5l-9 5z"/>"#, y - 10)?;
            if !panel.cells.is_empty() {
                write!(f, r#"<path class="rule" d="M{} {}h{}"/>"#, frame.x, frame.y + TITLE - 1, frame.width)?;
            }
            x += MARK;
        }
        words(f, frame, x, if class == "activity" { y } else { y + 2 })?;
        for (side, (x, y)) in &panel.headings {
            write!(f, r#"<text class="note" x="{x}" y="{y}">{side}</text>"#)?;
        }
        writeln!(f, "</g>")
    }

    /// A sample of each kind of node and line that is in the picture. Gives the height of the picture with it.
    fn legend(&self, f: &mut impl Write, width: i32) -> Result<i32, fmt::Error> {
        let cells = self.layout.panels.iter().flat_map(|panel| panel.cells.iter().chain([&panel.frame]));
        let drawn = cells.map(|cell| self.outline.class(cell.node)).unique().collect_vec();
        let nodes = ["source", "activity", "target", "attribute", "parameter", "constant", "function"];
        let nodes = nodes.into_iter().filter(|class| drawn.contains(class)).map(|class| (class, true));
        let kinds =
            self.outline.lines.iter().map(|&line| (line.kind, self.outline.is_rejection(line))).unique().sorted();
        let lines = kinds.map(|(kind, is_rejection)| (if is_rejection { "rejected" } else { kind.name() }, false));
        let (mut x, mut y) = (MARGIN, self.layout.height + 4);
        writeln!(f, r#"<g class="legend">"#)?;
        for (class, is_node) in nodes.chain(lines) {
            let room = 46 + text_width(class, 11);
            if x + room > width {
                (x, y) = (MARGIN, y + CELL + 6);
            }
            write!(f, r#"<g class="{}">"#, if is_node { class } else { "line" })?;
            match is_node {
                true => shape(f, class, (x, y + 1), (24, CELL - 2))?,
                false => write!(f, r#"<path class="edge {class}" d="M{x} {}h25"/>"#, y + CELL / 2)?,
            }
            writeln!(f, r#"<text class="key" x="{}" y="{}">{class}</text></g>"#, x + 30, y + 12)?;
            x += room;
        }
        writeln!(f, "</g>")?;
        Ok(y + CELL + MARGIN)
    }
}

/// Recordsets are cylinders, attributes and constants are round, and parameters and functions square.
fn shape(f: &mut impl Write, class: &str, (x, y): Point, (width, height): Point) -> fmt::Result {
    let radius = match class {
        "source" | "target" => {
            let (arc, side) = (format!("a{} 3 0 0", f64::from(width) / 2.0), height - 3);
            write!(f, r#"<path class="shape" d="M{x} {}{arc} 1 {width} 0v{side}{arc} 1 -{width} 0z"#, y + 2)?;
            return write!(f, r#""/><path class="rule" d="M{x} {}{arc} 0 {width} 0"/>"#, y + 2);
        }
        "attribute" | "constant" => height / 2,
        "activity" => 4,
        _ => 0,
    };
    write!(f, r#"<rect class="shape" x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}"/>"#)
}

fn words(f: &mut impl Write, cell: &Cell, x: i32, y: i32) -> fmt::Result {
    write!(f, r#"<text class="name" x="{x}" y="{y}">{}</text>"#, escape(&cell.label))?;
    if !cell.note.is_empty() {
        let (x, note) = (cell.right() - PADDING, escape(&cell.note));
        write!(f, r#"<text class="note" x="{x}" y="{y}" text-anchor="end">{note}</text>"#)?;
    }
    Ok(())
}

pub(super) fn curve(f: &mut impl Write, points: &[Point]) -> fmt::Result {
    points.first().map_or(Ok(()), |(x, y)| write!(f, "M{x} {y}"))?;
    for (position, (&(left, from), &(x, y))) in points.iter().tuple_windows().enumerate() {
        if from == y {
            write!(f, "H{x}")?;
        } else {
            // The last bend ends early, so that the arrowhead sits on a level piece.
            let level = if position + 2 == points.len() { 6 } else { 0 };
            let (end, reach) = (x - level, ((x - level - left) / 2).max(10));
            write!(f, "C{} {from} {} {y} {end} {y}", left + reach, end - reach)?;
            if level > 0 {
                write!(f, "H{x}")?;
            }
        }
    }
    Ok(())
}
