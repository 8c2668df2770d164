//! An outline as a Mermaid flowchart, with a subgraph for each recordset, activity and schema.

use itertools::Itertools;
use petgraph::graph::NodeIndex;

use super::outline::Outline;
use crate::graph::{EdgeKind, Graph, NodeKind, Side};

/// The graph in the language of Mermaid.
pub fn mermaid(graph: &Graph) -> String {
    let outline = Outline::new(graph);
    let mut text = vec!["flowchart LR".to_string()];
    for owner in &outline.owners {
        if owner.parts().next().is_none() {
            text.push(format!("  {}", single(&outline, owner.node)));
            continue;
        }
        text.push(format!("  subgraph n{}[{}]", owner.node.index(), words(&outline, owner.node)));
        text.extend(owner.terms.iter().chain(&owner.parameters).map(|&it| format!("    {}", single(&outline, it))));
        for (&side, attributes) in &owner.schemas {
            let nodes = attributes.iter().map(|&it| single(&outline, it));
            if side == Side::Stored {
                text.extend(nodes.map(|node| format!("    {node}")));
            } else {
                text.push(format!("    subgraph n{}{side}[{side}]", owner.node.index()));
                text.extend(nodes.map(|node| format!("      {node}")));
                text.push("    end".into());
            }
        }
        text.push("  end".into());
    }
    for line in &outline.lines {
        let arrow = match line.kind {
            EdgeKind::Regulator => "-.-",
            EdgeKind::Derived => "-.->",
            _ if outline.is_rejection(*line) => "-->",
            _ => "==>",
        };
        text.push(format!("  n{} {arrow} n{}", line.from.index(), line.to.index()));
    }
    text.join("\n") + "\n"
}

fn single(outline: &Outline, node: NodeIndex) -> String {
    let (open, close) = match outline.graph[node].kind {
        NodeKind::Recordset(_) => ("[(", ")]"),
        NodeKind::Activity => ("(", ")"),
        NodeKind::Attribute(_) => ("([", "])"),
        NodeKind::Constant => ("{{", "}}"),
        NodeKind::Function => ("[[", "]]"),
        _ => ("[", "]"),
    };
    format!("n{}{open}{}{close}", node.index(), words(outline, node))
}

fn words(outline: &Outline, node: NodeIndex) -> String {
    let (label, note) = (quoted(&outline.label(node)), quoted(&outline.note(node)));
    match note.is_empty() {
        true => format!("\"{label} \""),
        false => format!("\"{label}: {note}\""),
    }
}

/// Mermaid finds HTML, Markdown, formulas, icons and even `direction TB` in labels. So spaces and punctuation are
/// written as character codes, except for an underscore inside a word.
fn quoted(text: &str) -> String {
    let padded = [' '].into_iter().chain(text.chars()).chain([' ']);
    let spell = |(before, it, after): (char, char, char)| {
        let is_in_word = it == '_' && before.is_alphanumeric() && after.is_alphanumeric();
        if it.is_alphanumeric() || is_in_word { it.into() } else { format!("#{};", u32::from(it)) }
    };
    padded.tuple_windows().map(spell).collect()
}
