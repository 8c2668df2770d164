//! The views of some imported files, in an order in which each follows those that it reads.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use petgraph::algo::{has_path_connecting, tarjan_scc};
use petgraph::graphmap::DiGraphMap;

use super::parse::{Document, Mention, Query};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::value::Name;

pub struct Model<'a> {
    pub name: Name,
    pub query: Query<'a>,
    pub reads: Vec<(Mention, Origin)>,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    /// One of the imported views, by its name.
    Model(Name),
    /// What the script had in scope before, if anything.
    Script,
}

/// `files` have the name that a bare `select` takes. `in_script` tells whether the script has a table of some name.
pub fn models<'a>(files: &'a [(Name, Document)], in_script: &dyn Fn(&str) -> bool) -> Result<Vec<Model<'a>>> {
    let (mut models, mut numbers) = (Vec::<Model>::new(), HashMap::new());
    for (file, document) in files {
        for query in document.queries()? {
            let name = query.name.map_or(file.clone(), |name| name.value.as_str().into());
            if let Some(earlier) = numbers.insert(name.to_lowercase(), models.len()) {
                return Err(Diagnostic::new(
                    Code::Name,
                    format!("two queries are named `{name}`"),
                    query.span,
                    "the second",
                )
                .label(models[earlier].query.span, "the first")
                .hint("a bare `select` is named after its file; `create view` gives it another name"));
            }
            let reads = query.mentions().into_iter().map(|mention| (mention, Origin::Script)).collect();
            models.push(Model { name, query, reads });
        }
    }

    // A name that the script has too, as `orders` in `raw.orders`, is settled by its schema's other tables.
    let (mut graph, mut doubtful) = (DiGraphMap::<usize, ()>::new(), Vec::new());
    let (mut of_models, mut of_script, mut read) = (HashSet::new(), HashSet::new(), Vec::new());
    for (reader, model) in models.iter().enumerate() {
        graph.add_node(reader);
        for (place, (mention, _)) in model.reads.iter().enumerate() {
            let is_source = mention
                .schema
                .as_ref()
                .is_some_and(|schema| mention.is_template || in_script(&format!("{schema}_{}", mention.name)));
            match numbers.get(&mention.name.to_lowercase()).filter(|other| **other != reader && !is_source) {
                None => _ = of_script.insert(mention.schema.clone()),
                Some(&other) if !mention.is_template && in_script(&mention.name) => {
                    doubtful.push((reader, place, other))
                }
                Some(&other) => {
                    of_models.insert(mention.schema.clone());
                    graph.add_edge(reader, other, ());
                    read.push((reader, place, other));
                }
            }
        }
    }
    for (reader, place, other) in doubtful {
        let Mention { name, schema, span, .. } = &models[reader].reads[place].0;
        match (of_models.contains(schema), of_script.contains(schema)) {
            _ if has_path_connecting(&graph, other, reader, None) => {}
            (false, true) if schema.is_some() => {}
            (true, true) | (false, false) if let Some(schema) = schema => {
                return Err(Diagnostic::new(
                    Code::Name,
                    format!("`{name}` is both an imported view and a table of the script"),
                    *span,
                    "which one?",
                )
                .hint(format!(
                    "if this is the script's table, call that `{schema}_{name}`; if not, give it any other name"
                )));
            }
            _ => read.push((reader, place, other)),
        }
    }
    for (reader, place, other) in read {
        graph.add_edge(reader, other, ());
        models[reader].reads[place].1 = Origin::Model(models[other].name.clone());
    }

    let order = tarjan_scc(&graph);
    if let Some(cycle) = order.iter().find(|views| views.len() > 1) {
        let names = cycle.iter().map(|view| &models[*view].name).sorted().join(", ");
        return Err(Diagnostic::new(
            Code::Name,
            format!("these views read each other in a cycle: {names}"),
            models[cycle[0]].query.span,
            "one of them",
        )
        .hint("views cannot be recursive"));
    }
    let mut models = models.into_iter().map(Some).collect_vec();
    Ok(order.into_iter().flatten().filter_map(|view| models[view].take()).collect())
}
