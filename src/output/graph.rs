//! An architecture graph as JSON, and its metrics as JSON or a table.

use std::collections::HashSet;
use std::io::{Result, Write};

use itertools::Itertools;
use serde::Serialize;

use crate::graph::{Architecture, Graph, Importance, NodeIndex};
use crate::text::{escaped, width};

/// Writes the nodes and edges as one line.
pub fn write_graph(out: &mut impl Write, graph: &Graph) -> Result<()> {
    #[derive(Serialize)]
    struct Node<'a> {
        id: &'a str,
        kind: &'a str,
    }
    #[derive(Serialize)]
    struct Edge<'a> {
        from: &'a str,
        to: &'a str,
        kind: &'a str,
    }
    #[derive(Serialize)]
    struct Whole<'a> {
        nodes: Vec<Node<'a>>,
        edges: Vec<Edge<'a>>,
    }
    let nodes = graph.nodes().map(|(_, node)| Node { id: &node.id, kind: node.kind.name() }).collect();
    let edges =
        graph.edges().map(|(from, to, kind)| Edge { from: &graph[from].id, to: &graph[to].id, kind: kind.name() });
    serde_json::to_writer(&mut *out, &Whole { nodes, edges: edges.collect() })?;
    writeln!(out)
}

const MEASURES: [&str; 3] = ["dependence", "responsibility", "degree"];
const RANGES: [&str; 3] = ["local", "transitive", "total"];

/// Each of the ranges of each of the measures.
fn figures(importance: &Importance) -> impl Iterator<Item = usize> + use<> {
    let reaches = [importance.dependence, importance.responsibility, importance.degree()];
    reaches.into_iter().flat_map(|reach| [reach.local, reach.transitive, reach.total()])
}

/// Writes a line for each attribute. What is found of it or of its recordset is a further field.
pub fn write_metrics_json(out: &mut impl Write, architecture: &Architecture) -> Result<()> {
    let (graph, metrics) = (&architecture.graph, architecture.graph.metrics());
    let keys = MEASURES.iter().cartesian_product(RANGES).map(|(measure, range)| format!(r#","{range}_{measure}":"#));
    let findings = [
        ("unused", &architecture.unused),
        ("hot_spot", &metrics.hot_spots),
        ("transitive_recordset", &metrics.transitive),
    ];
    let (keys, findings) = (keys.collect_vec(), findings.map(|(name, nodes)| (name, HashSet::<_>::from_iter(nodes))));
    for importance in &metrics.attributes {
        let attribute = &graph[importance.attribute];
        out.write_all(br#"{"attribute":"#)?;
        serde_json::to_writer(&mut *out, &*attribute.id)?;
        for (key, figure) in keys.iter().zip(figures(importance)) {
            out.write_all(key.as_bytes())?;
            out.write_all(itoa::Buffer::new().format(figure).as_bytes())?;
        }
        for (name, nodes) in &findings {
            if attribute.owner.iter().chain([&importance.attribute]).any(|node| nodes.contains(node)) {
                write!(out, r#","{name}":true"#)?;
            }
        }
        out.write_all(b"}\n")?;
    }
    Ok(())
}

/// Writes a row for each attribute, the averages, and the findings.
pub fn write_metrics_table(out: &mut impl Write, architecture: &Architecture) -> Result<()> {
    let (graph, metrics) = (&architecture.graph, architecture.graph.metrics());
    let name = |node: &NodeIndex| escaped(&graph[*node].id);
    let (mut sums, mut rows) = ([0; 9], Vec::new());
    for importance in &metrics.attributes {
        sums.iter_mut().zip(figures(importance)).for_each(|(sum, figure)| *sum += figure);
        rows.push((name(&importance.attribute), importance));
    }
    let averages = sums.map(|sum| format!("{:.2}", sum as f64 / rows.len().max(1) as f64));
    let headings: [_; 9] = std::array::from_fn(|column| RANGES[column % 3]);
    // No figure is more than the number of attributes.
    let digits = rows.len().to_string().len();
    let widths: [_; 9] = std::array::from_fn(|column| headings[column].len().max(averages[column].len()).max(digits));
    let first = rows.iter().map(|(name, _)| width(name)).chain(["attribute".len()]).max().unwrap_or_default();

    let spans = MEASURES
        .iter()
        .zip(widths.chunks(3))
        .map(|(measure, widths)| format!("  {measure:0$}", widths.iter().sum::<usize>() + 4));
    writeln!(out, "{:first$}{}", "", spans.collect::<String>().trim_end())?;
    let mut line = |name: &str, cells: &mut dyn Iterator<Item = String>| {
        write!(out, "{name}{:1$}", "", first - width(name))?;
        cells.zip(widths).try_for_each(|(cell, width)| write!(out, "  {cell:>width$}"))?;
        writeln!(out)
    };
    let (rule, rules) = ("─".repeat(first), widths.map(|width| "─".repeat(width)));
    line("attribute", &mut headings.into_iter().map(String::from))?;
    line(&rule, &mut rules.iter().cloned())?;
    rows.iter().try_for_each(|(name, importance)| line(name, &mut figures(importance).map(|it| it.to_string())))?;
    line(&rule, &mut rules.into_iter())?;
    line("average", &mut averages.into_iter())?;

    writeln!(out)?;
    let findings = [
        ("Hot-spot recordsets", &metrics.hot_spots),
        ("Transitive recordsets", &metrics.transitive),
        ("Unused source attributes", &architecture.unused),
    ];
    findings.iter().try_for_each(|(title, nodes)| {
        writeln!(out, "{title}: {}", if nodes.is_empty() { "none".into() } else { nodes.iter().map(name).join(", ") })
    })
}
