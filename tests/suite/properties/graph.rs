//! The graph is true to the data.

use std::cell::Cell;
use std::collections::HashSet;

use iql::graph::{Architecture, EdgeKind, Lineage, NodeIndex};
use iql::{Answer, Options, Value};
use itertools::Itertools;

use super::case::Case;
use super::run::Run;
use super::{Verdict, for_seeds};
use crate::oracle::{FIELDS, Pathway, Size};

/// The cell that a column's name leads to.
fn cell(row: &Value, column: &str) -> String {
    let part = |value: Value, name: &str| match value {
        Value::Tuple(parts) => parts[name.parse::<usize>().unwrap() - 1].clone(),
        Value::Record(fields) => fields.into_iter().find(|(field, _)| **field == *name).unwrap().1,
        whole => whole,
    };
    column.split('.').fold(row.clone(), part).to_string()
}

fn cells(run: &mut Run, view: &str, column: &str) -> Verdict<Vec<String>> {
    let Answer::Bag(rows) = run.answer(view)? else { panic!("a view is a bag") };
    Ok(rows.iter().map(|row| cell(&row, column)).sorted().collect())
}

/// Whatever the lineage says flows into a column is linked to it by edges, and all else that it names is in the major flow.
fn graph_covers(architecture: &Architecture, lineage: &Lineage) -> bool {
    let (graph, flow) = (&architecture.graph, architecture.major_flow(&[lineage.owner]));
    let kept: HashSet<_> = flow.nodes().map(|(_, node)| &node.id).collect();
    let is_linked = |from: NodeIndex, to: NodeIndex| {
        let links = graph.edges().filter(|it| matches!(it.2, EdgeKind::Provider | EdgeKind::Derived));
        let reached = links.sorted_by_key(|link| link.1).fold(HashSet::from([from]), |mut reached, (from, to, _)| {
            reached.extend(reached.contains(&from).then_some(to));
            reached
        });
        reached.contains(&to)
    };
    let mut behind = lineage.columns.iter().flat_map(|(column, uses)| uses.iter().map(move |used| (*column, used)));
    behind.all(|(column, (source, role))| {
        kept.contains(&graph[*source].id) && (!role.is_direct() || is_linked(*source, column))
    }) && lineage.rows.iter().all(|(source, _)| kept.contains(&graph[*source].id))
}

#[test]
fn changing_a_column_that_another_does_not_depend_on_leaves_that_one_as_it_is() {
    let compared = Cell::new(0);
    for_seeds(0..40, |seed| {
        let mut case = Case::shaped(seed, Size::Small, |generator, _| generator.view());
        let setting = if seed % 4 == 0 { "with (onError = \"reject\")" } else { "" };
        let load = format!("activity A(R = R) {setting} = {}; let kept = A; let lost = reasons A;", case.query);
        let start = |pathway: &Pathway| {
            Run::start(pathway, Options::default()).and_then(|mut run| run.define(&load).map(|()| run))
        };
        let mut before = start(&case.pathway)?;
        let architecture = before.graph()?;
        let graph = &architecture.graph;
        let ends =
            architecture.lineage.iter().filter(|it| ["kept", "lost"].contains(&&*graph[it.owner].id)).collect_vec();
        before.compare(
            "# the graph covers the lineage",
            ends.iter().all(|it| graph_covers(&architecture, it)),
            true,
        )?;

        for lineage in ends {
            for (column, uses) in &lineage.columns {
                let depends =
                    |name: String| uses.iter().chain(&lineage.rows).any(|(source, _)| *graph[*source].id == name);
                let mut changed = case.pathway.clone();
                for source in &mut changed.sources {
                    let free =
                        (0..source.columns.len()).filter(|it| !depends(format!("{}.{}", source.name, FIELDS[*it])));
                    free.collect_vec().into_iter().for_each(|column| case.generator.redraw(source, column));
                }
                if changed.sources.iter().zip(&case.pathway.sources).all(|(new, old)| new.rows == old.rows) {
                    continue;
                }
                let (view, column, mut after) = (&*graph[lineage.owner].id, &*graph[*column].label, start(&changed)?);
                let (found, expected) = (cells(&mut after, view, column)?, cells(&mut before, view, column)?);
                compared.set(compared.get() + usize::from(!found.is_empty()));
                after.compare(&format!("{view}; # {column} has changed since\n{}", case.pathway), found, expected)?;
            }
        }
        Ok(())
    });
    assert!(compared.get() > 0);
}
