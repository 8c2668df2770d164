//! The lineage of columns as an OpenLineage job event, which tells of a job without a run.

use std::collections::HashMap;
use std::io::{Result, Write};

use chrono::{SecondsFormat, Utc};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::graph::{Architecture, Dataset, EdgeKind, Graph, Lineage, NodeIndex, NodeKind, Role, Store};

const PRODUCER: &str = concat!("urn:iql:", env!("CARGO_PKG_VERSION"));
const SPECIFICATION: &str = "https://openlineage.io/spec";

/// Writes one line, with an output for each of the `lineage`. `job` is the job's name.
pub fn write_openlineage(
    out: &mut impl Write,
    architecture: &Architecture,
    lineage: &[&Lineage],
    job: &str,
) -> Result<()> {
    let (graph, types) = (&architecture.graph, types(&architecture.graph));
    let dataset = |owner: NodeIndex| {
        let in_memory = || Dataset { namespace: "inmemory://".into(), name: format!("{job}/{}", graph[owner].id) };
        architecture.datasets.get(&owner).cloned().unwrap_or_else(in_memory)
    };
    let schema = |attributes: &mut dyn Iterator<Item = NodeIndex>| {
        let fields = attributes.map(|attribute| json!({"name": *graph[attribute].label, "type": types[&attribute]}));
        facet("SchemaDatasetFacet", json!({"fields": fields.collect_vec()}))
    };
    let input_fields = |uses: &[(NodeIndex, Role)]| {
        let field = |uses: &[(NodeIndex, Role)]| {
            let attribute = &graph[uses[0].0];
            let Dataset { namespace, name } = dataset(attribute.owner.expect("an attribute has an owner"));
            // A key that also breaks ties is just a key.
            let is_key = uses.iter().any(|(_, role)| matches!(role, Role::Sort | Role::Window));
            let roles = uses.iter().map(|(_, role)| *role).filter(|role| !is_key || *role != Role::Tie);
            let transformations = roles.map(transformation).collect_vec();
            json!({"namespace": namespace, "name": name, "field": *attribute.label, "transformations": transformations})
        };
        uses.chunk_by(|a, b| a.0 == b.0).map(field).collect_vec()
    };

    let parts = graph.nodes().filter_map(|(index, node)| Some((node.owner?, index))).into_group_map();
    let sources = architecture.upstream(&lineage.iter().map(|it| it.owner).collect_vec()).into_iter();
    let sources = sources.filter(|owner| graph[*owner].kind == NodeKind::Recordset(Store::Source));
    let inputs = sources.unique_by(|source| dataset(*source)).map(|source| {
        let Dataset { namespace, name } = dataset(source);
        json!({"namespace": namespace, "name": name, "facets": {"schema": schema(&mut parts[&source].iter().copied())}})
    });
    let outputs = lineage.iter().map(|Lineage { owner, columns, rows }| {
        let fields =
            columns.iter().map(|(it, uses)| (graph[*it].label.to_string(), json!({"inputFields": input_fields(uses)})));
        let lineage = json!({"fields": fields.collect::<Map<_, _>>(), "dataset": input_fields(rows)});
        let (Dataset { namespace, name }, schema) = (dataset(*owner), schema(&mut columns.iter().map(|it| it.0)));
        let facets = json!({"schema": schema, "columnLineage": facet("ColumnLineageDatasetFacet", lineage)});
        json!({"namespace": namespace, "name": name, "facets": facets})
    });
    let event = json!({
        "eventTime": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
        "producer": PRODUCER,
        "schemaURL": format!("{SPECIFICATION}/2-0-2/OpenLineage.json#/$defs/JobEvent"),
        "job": {"namespace": "iql", "name": job},
        "inputs": inputs.collect_vec(),
        "outputs": outputs.collect_vec(),
    });
    writeln!(out, "{event}")
}

fn types(graph: &Graph) -> HashMap<NodeIndex, &str> {
    let typed = graph.edges().filter(|(.., kind)| *kind == EdgeKind::InstanceOf);
    typed.map(|(instance, ty, _)| (instance, &*graph[ty].label)).collect()
}

fn facet(name: &str, mut body: Value) -> Value {
    body["_producer"] = PRODUCER.into();
    body["_schemaURL"] = format!("{SPECIFICATION}/facets/1-2-0/{name}.json#/$defs/{name}").into();
    body
}

fn transformation(role: Role) -> Value {
    let subtype = match role {
        Role::Identity => "IDENTITY",
        Role::Transformation => "TRANSFORMATION",
        Role::Aggregation => "AGGREGATION",
        Role::Join => "JOIN",
        Role::Filter => "FILTER",
        Role::GroupBy => "GROUP_BY",
        Role::Sort | Role::Tie => "SORT",
        Role::Window => "WINDOW",
        Role::Conditional => "CONDITIONAL",
    };
    let mut transformation = json!({"type": if role.is_direct() { "DIRECT" } else { "INDIRECT" }, "subtype": subtype});
    if role == Role::Tie {
        transformation["description"] = "breaks ties".into();
    }
    transformation
}
