//! An outline as Graphviz's DOT. A schema is a table with a port for each attribute, and an activity a cluster.

use itertools::Itertools;
use petgraph::graph::NodeIndex;
use quick_xml::escape::escape;

use super::outline::{Outline, Owner};
use crate::graph::{EdgeKind, Graph, NodeKind, Side};

const START: &str = r##"digraph architecture {
  graph [rankdir=LR, nodesep=0.2, ranksep=0.7, fontname=Helvetica, fontsize=13, labeljust=l]
  node [fontname=Helvetica, fontsize=11, height=0.25, width=0.3, color="#7a8698", style=filled, fillcolor=white]
  edge [color="#39424f", arrowsize=0.6]"##;

/// The graph in the language of Graphviz.
pub fn dot(graph: &Graph) -> String {
    let outline = Outline::new(graph);
    let mut ports = graph.nodes().map(|(node, _)| name(node)).collect_vec();
    // How many columns into its activity a node is. Edges that are as long keep other boxes from hanging over it.
    let mut depths = vec![0_usize; ports.len()];
    let mut text = vec![START.to_string()];
    for owner in &outline.owners {
        for Table { rows, depth, .. } in tables(&outline, owner) {
            for &row in rows {
                (ports[row.index()], depths[row.index()]) = (format!("{}:{}", name(rows[0]), name(row)), depth);
            }
            // An edge cannot start at a cluster, so the last table stands for its owner.
            ports[owner.node.index()] = name(rows[0]);
        }
        if graph[owner.node].kind == NodeKind::Activity && owner.parts().next().is_some() {
            text.push(format!("  subgraph cluster_{} {{", name(owner.node)));
            let title = quoted(&outline.label(owner.node));
            text.push(format!(r##"    graph [label=<<b>{title} </b>>, style="rounded,filled", fillcolor="#f4f6f9"]"##));
            text.extend(parts(&outline, owner).map(|part| format!("    {part}")));
            text.push("  }".into());
        } else if owner.schemas.is_empty() {
            text.push(format!("  {}", single(&outline, owner.node)));
        } else {
            text.extend(parts(&outline, owner).map(|part| format!("  {part}")));
        }
    }
    let derived = if outline.has_regulators() { "#7b47c960" } else { "#7b47c9" };
    for line in &outline.lines {
        let style = match line.kind {
            EdgeKind::Regulator => r##"style=dotted, penwidth=1.5, color="#b35c00", arrowhead=none"##.into(),
            EdgeKind::Derived => format!(r#"style=dashed, color="{derived}", arrowhead=vee"#),
            _ if outline.is_rejection(*line) => r##"penwidth=0.8, color="#cf7a7a""##.into(),
            _ => "penwidth=1.4, weight=4".into(),
        };
        let port = |node: NodeIndex, side| {
            let port = &ports[node.index()];
            if port.contains(':') { format!("{port}:{side}") } else { port.clone() }
        };
        let is_inside = graph[line.from].owner.is_some() && graph[line.from].owner == graph[line.to].owner;
        let (start, end) = (depths[line.from.index()], depths[line.to.index()]);
        let length = if is_inside { end.saturating_sub(start).max(1) } else { end + 1 };
        let (from, to, class) = (port(line.from, 'e'), port(line.to, 'w'), line.kind.name());
        text.push(format!("  {from} -> {to} [class={class}, minlen={length}, {style}]"));
    }
    text.join("\n") + "\n}\n"
}

fn name(node: NodeIndex) -> String {
    format!("n{}", node.index())
}

/// A schema, or the parameters.
struct Table<'a> {
    heading: String,
    rows: &'a [NodeIndex],
    depth: usize,
}

fn tables<'a>(outline: &Outline, owner: &'a Owner) -> impl Iterator<Item = Table<'a>> {
    let parameters = Table { heading: "PAR".into(), rows: &owner.parameters, depth: 1 };
    let schemas = owner.schemas.iter().map(|(&side, rows)| Table {
        heading: if side == Side::Stored { words(outline, owner.node) } else { side.to_string() },
        rows,
        depth: if side >= Side::Out { 1 + owner.parameters.len().min(1) } else { 0 },
    });
    [parameters].into_iter().chain(schemas).filter(|table| !table.rows.is_empty())
}

fn parts(outline: &Outline, owner: &Owner) -> impl Iterator<Item = String> {
    let terms = owner.terms.iter().map(|&node| single(outline, node));
    terms.chain(tables(outline, owner).map(|it| table(outline, owner.node, it)))
}

fn single(outline: &Outline, node: NodeIndex) -> String {
    let shape = match outline.graph[node].kind {
        NodeKind::Recordset(_) => "shape=cylinder, height=0.45",
        NodeKind::Activity => r#"shape=box, style="rounded,filled", height=0.4"#,
        NodeKind::Constant => r#"shape=box, style="rounded,filled", fontcolor=white"#,
        _ => "shape=box",
    };
    format!(r#"{} [{shape}, fillcolor="{}", label=<{}>]"#, name(node), fill(outline, node), words(outline, node))
}

/// It is named after its first row.
fn table(outline: &Outline, owner: NodeIndex, Table { heading, rows, .. }: Table) -> String {
    let row = |&it: &NodeIndex| format!(r#"<tr><td port="{}" align="left">{}</td></tr>"#, name(it), words(outline, it));
    format!(
        r#"{} [shape=plain, label=<<table border="0" cellborder="1" cellspacing="0" cellpadding="3">{}{}</table>>]"#,
        name(rows[0]),
        format_args!(r#"<tr><td bgcolor="{}"><b>{heading}</b></td></tr>"#, fill(outline, owner)),
        rows.iter().map(row).format(""),
    )
}

fn fill(outline: &Outline, node: NodeIndex) -> &'static str {
    match outline.class(node) {
        "source" => "#e2eefc",
        "target" => "#e0f4e6",
        "activity" => "#f4f6f9",
        "constant" => "#39424f",
        "function" => "#d5dae2",
        _ => "white",
    }
}

/// The space keeps an empty name from being an empty label, which is an error.
fn words(outline: &Outline, node: NodeIndex) -> String {
    let (label, note) = (quoted(&outline.label(node)), quoted(&outline.note(node)));
    match note.is_empty() {
        true => format!("{label} "),
        false => format!(r##"{label} <font point-size="9" color="#566173">{note}</font>"##),
    }
}

/// Graphviz expands `\N` and the like even in HTML labels.
fn quoted(text: &str) -> String {
    escape(text).replace('\\', r"\\")
}
